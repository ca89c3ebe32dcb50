"""What a monitor watches."""

from fairmon.config import Monitor
from fairmon.config.checks import AMOUNT_CHECKS, CONDITIONAL_CHECKS, PARITY_CHECKS
from fairmon.incidents.drift.amount_calibration import AmountCalibrationSignal
from fairmon.incidents.drift.amount_parity import AmountParitySignal
from fairmon.incidents.drift.block import Membership
from fairmon.incidents.drift.calibration import CalibrationSignal
from fairmon.incidents.drift.conditional import ConditionalSignal
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.estimated.calibration import EstimatedCalibrationSignal
from fairmon.incidents.drift.estimated.parity import EstimatedParitySignal
from fairmon.incidents.drift.estimated.shift import ShiftOfOrdinaryGroups
from fairmon.incidents.drift.parity import ParitySignal
from fairmon.incidents.drift.parity_detector import ParityDetector
from fairmon.incidents.drift.shift import ShiftSignal
from fairmon.incidents.drift.shift_detector import ShiftDetector
from fairmon.incidents.drift.signal import Signal
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import unknowable_rates


def signals_of(monitor: Monitor, groups: Groups) -> list[Signal]:
    signals: list[Signal] = []
    for check in monitor.tolerances:
        if check in AMOUNT_CHECKS:
            signals.append(AmountParitySignal(check, monitor, groups))
        elif check not in PARITY_CHECKS and monitor.estimated:
            signals.append(EstimatedCalibrationSignal(check, monitor, groups))
        elif check not in PARITY_CHECKS:
            signals.append((AmountCalibrationSignal if monitor.is_regression else CalibrationSignal)(check, monitor))
        elif check in CONDITIONAL_CHECKS:
            signals.append(ConditionalSignal(check, monitor, groups))
        elif set(PARITY_CHECKS[check].metrics).isdisjoint(unknowable_rates(monitor.labels_for_decision)):
            signals.append((EstimatedParitySignal if monitor.estimated else ParitySignal)(check, monitor, groups))
    if (tolerance := monitor.watch.shift_tolerance) is not None:
        signals.append(
            ShiftOfOrdinaryGroups(monitor, tolerance, groups) if monitor.estimated else ShiftSignal(monitor, tolerance)
        )
    return signals


def detector_of(signal: Signal, membership: Membership) -> Detector:
    if isinstance(signal, ShiftSignal):
        return ShiftDetector(signal, membership)
    if isinstance(signal, ParitySignal) and not isinstance(signal, ConditionalSignal):
        return ParityDetector(signal, membership)
    return Detector(signal, membership)
