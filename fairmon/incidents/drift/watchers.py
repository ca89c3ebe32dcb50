"""What a monitor watches."""

from fairmon.config import Monitor
from fairmon.config.checks import PARITY_CHECKS
from fairmon.incidents.drift.calibration import Calibration
from fairmon.incidents.drift.parity import Parity
from fairmon.incidents.drift.shift import Shift
from fairmon.incidents.drift.signal import Signal
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import DEFINITIONS, LABELLED


def signals_of(monitor: Monitor, groups: Groups) -> list[Signal]:
    signals: list[Signal] = []
    for check in monitor.tolerances:
        if check not in PARITY_CHECKS:
            signals.append(Calibration(check, monitor))
        elif all(_is_knowable(metric, monitor.labels_for_decision) for metric in PARITY_CHECKS[check].metrics):
            signals.append(Parity(check, monitor, groups))
    if (tolerance := monitor.watch.shift_tolerance) is not None:
        signals.append(Shift(monitor, tolerance))
    return signals


def _is_knowable(metric: str, labelled_decision: int | None) -> bool:
    """Where only one decision gets labels, a rate over labelled rows must keep to that decision."""
    states = set(DEFINITIONS[metric][2])
    return labelled_decision is None or not states <= set(LABELLED) or {s % 2 for s in states} == {labelled_decision}
