"""The incidents that the stored totals show. They depend on nothing else, so the order of arrival cannot matter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from fairmon.config import Monitor
from fairmon.config.watch import GROUP_VANISHED
from fairmon.incidents.checkpoints import Checkpoints
from fairmon.incidents.drift.absence import Absence
from fairmon.incidents.drift.calibration import Calibration
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.drift.parity import Parity
from fairmon.incidents.drift.shift import Shift
from fairmon.incidents.drift.signal import Signal
from fairmon.incidents.drift.watchers import signals_of
from fairmon.incidents.figures import with_figures
from fairmon.incidents.history import History
from fairmon.incidents.incident import Incident, Kind
from fairmon.store.private import Store

_KINDS: dict[type[Signal], Kind] = {Calibration: "scores", Parity: "parity", Shift: "shift"}
_VERSION_STOPPED = "version stopped"
# A model version has stopped when this many later windows, over this long, have rows, and none of them are its own.
_WINDOWS_TO_RETIRE, _TIME_TO_RETIRE = 3, timedelta(days=1)


def detect(
    store: Store, monitor: Monitor, stored: Sequence[Incident], changed_from: datetime | None
) -> Iterator[Incident]:
    """Those of `stored` that the changes cannot have touched come back as they are, and the rest without an id."""
    windows: dict[str, dict[datetime, float]] = {}
    sql = "SELECT model_version, window_start, coalesce(tolerance, 0) FROM window_totals WHERE monitor = $monitor"
    for version, start, tolerance in store.execute(f"{sql} AND n_rows > 0 ORDER BY ALL").fetchall():
        windows.setdefault(version, {})[start] = tolerance
    everyone = dict.fromkeys(sorted({start for starts in windows.values() for start in starts}), 0.0)
    unwatched = "NOT coalesce(list_contains($versions::VARCHAR[], model_version), $vanished)"
    store.clear("detector_states", unwatched, versions=list(windows), vanished=monitor.watch.group_vanished)

    for version, own in windows.items():
        last = next(reversed(own))
        later = [start for start in everyone if start > last]
        has_stopped = len(later) >= _WINDOWS_TO_RETIRE and later[-1] - last >= _TIME_TO_RETIRE
        known = [incident for incident in stored if incident.kind != "silence" and incident.model_version == version]
        for incident in _update(History(store, monitor, version, own), known, changed_from):
            if incident.resolution in (None, _VERSION_STOPPED):
                ending = (later[0], _VERSION_STOPPED) if has_stopped else (None, None)
                incident = replace(incident, resolved_window=ending[0], resolution=ending[1])
            yield incident
    if monitor.watch.group_vanished and everyone:
        known = [incident for incident in stored if incident.check_name == GROUP_VANISHED]
        yield from _update(History(store, monitor, None, everyone), known, changed_from)


def _update(history: History, known: list[Incident], changed_from: datetime | None) -> Iterator[Incident]:
    checkpoints = Checkpoints(history, changed_from)
    if checkpoints.are_current:
        yield from known
        return
    if latest := checkpoints.latest:
        over = [incident for incident in known if incident.resolution != _VERSION_STOPPED]
        yield from (i for i in over if i.resolved_window and i.resolved_window <= history.starts[latest.position])
    history.find_cells(latest.cells if latest else [], checkpoints.first_unseen)
    if history.version is None:
        absence = Absence(history.monitor, history.layout)
        checkpoints.catch_up([absence])
        yield from (_incident("silence", GROUP_VANISHED, episode, "returned", history) for episode in absence.episodes)
        return
    detectors = [Detector(signal, history.layout) for signal in signals_of(history.monitor, history.layout.groups)]
    checkpoints.catch_up(detectors)
    for detector in detectors:
        for episode in detector.episodes:
            incident = _incident(_KINDS[type(detector.signal)], detector.check, episode, "recovered", history)
            yield with_figures(incident, episode, detector.signal, history)


def _incident(kind: Kind, check: str, episode: Episode, resolution: str, history: History) -> Incident:
    groups, starts = history.layout.groups, history.starts
    attributes, values = groups.keys[episode.group]
    return Incident(
        model_version=history.version or "",
        model_versions=[] if history.version is None else [history.version],
        kind=kind,
        check_name=check,
        attributes=attributes,
        group_values=values,
        onset_window=starts[episode.onset],
        opened_window=starts[episode.opened],
        resolved_window=None if episode.resolved is None else starts[episode.resolved],
        resolution=None if episode.resolved is None else resolution,
        explains=[groups.names[group] for group in episode.explains if group != episode.group],
    )
