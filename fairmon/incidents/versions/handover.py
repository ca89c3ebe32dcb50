"""What the main detectors are told when a version's own lane ends, or another model takes over."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np

from fairmon.config.watch import PREDICTION_SHIFT
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.episode import Episode, Watcher, still_open
from fairmon.incidents.drift.shift_detector import ShiftDetector
from fairmon.incidents.history import History
from fairmon.incidents.replay import Event, Replay
from fairmon.incidents.versions.lanes import Lane, n_rows
from fairmon.incidents.versions.models import FIRST_ROWS, ModelChange


def episode_key(lane: Lane, number: int) -> str:
    """Names one of a check's episodes in a lane."""
    return f"{number} of {lane.name}"


def handovers(source: Replay, target: Lane, checks: list[str]) -> Iterator[Event]:
    """The rows that come after a version's own must show that its open episodes are over."""
    last = source.lane.starts[-1]
    position = target.position(last + datetime.resolution)
    if position == len(target.starts):
        return
    for check in checks:
        for number, episode in enumerate(source.episodes.get(check, [])):
            if episode.resolved is None:
                onset = target.position(source.lane.starts[episode.onset])
                key = episode_key(source.lane, number)
                moved = replace(episode, onset=onset, opened=position, peak=position, peak_margin=0.0, continues=[key])
                facts = [key, source.history.groups.names[episode.group], onset, episode.gap_at_opening]
                yield Event(position, check, facts, partial(_adopt, source, target, moved))


def _adopt(source: Replay, target: Lane, episode: Episode, detector: Watcher, day: float) -> None:
    assert isinstance(detector, Detector)
    is_new = detector.adopt(replace(episode, last_evidence_day=day))
    if is_new and isinstance(detector, ShiftDetector) and _serves_the_same_model(source.lane, target, episode.opened):
        # The target's own baseline may have begun after the fault did.
        origin = source.watchers[PREDICTION_SHIFT]
        assert isinstance(origin, ShiftDetector)
        detector.take_baseline(origin, episode.cells(detector.membership))


def _serves_the_same_model(source: Lane, target: Lane, position: int) -> bool:
    stretch = next(stretch for stretch in target.stretches if stretch.last >= target.starts[position])
    return stretch.versions is None or set(source.last_positions) <= set(stretch.versions)


def model_changes(history: History, changes: list[ModelChange]) -> Iterator[Event]:
    lane = history.lane
    for change, stretch in zip(changes, lane.stretches[1:], strict=True):
        first = lane.position(change.window)
        rows = np.cumsum([n_rows(window) for window in lane.windows[first : lane.position(stretch.last) + 1]])
        last = first + min(int(np.searchsorted(rows, FIRST_ROWS)), len(rows) - 1)
        facts = [change.previous, change.model, int(rows[last - first])]
        yield Event(first, PREDICTION_SHIFT, facts, partial(_change_model, history, change, first, last))


def _change_model(history: History, change: ModelChange, first: int, last: int, detector: Watcher, day: float) -> None:
    assert isinstance(detector, ShiftDetector)
    sample = None
    if still_open(detector.episodes):
        pooled = history.pooled(history.groups.cells.tolist(), first, last, detector.lists, mature=False)
        sample = detector.signal.features(detector.signal.of_cells(pooled))[:, 0]
    detector.change_model(change.previous, change.model, first, day, sample)
