"""A new version that moves the scores of a group which fails a check is a remedy, and no shift.

It is none if it gives some group nearly one score.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

import numpy as np

from fairmon.config.watch import GROUP_VANISHED, PREDICTION_SHIFT
from fairmon.incidents.drift.episode import Watcher, covered_cells, still_open
from fairmon.incidents.drift.shift_detector import ShiftDetector
from fairmon.incidents.history import History
from fairmon.incidents.replay import Event, Replay
from fairmon.incidents.versions.lanes import Lane, n_rows
from fairmon.sql import literals

# A rollout moves scores in steps: when a version's share of the rows first passes each of these.
_ROLLOUT_SHARES = (0.0, 0.25, 0.5, 0.9)
# The rows on each side of a step are this long a time's, or this many if that is sooner.
_SAMPLE_TIME, _SAMPLE_ROWS = timedelta(days=7), 20_000


def remedies(history: History, checks: Replay) -> Iterator[Event]:
    """`history` is the shift's lane, and `checks` the main lane."""
    lane, starts = history.lane, checks.lane.starts
    failing = [
        (episode.group, starts[episode.opened], datetime.max if episode.resolved is None else starts[episode.resolved])
        for check, episodes in checks.episodes.items()
        for episode in episodes
        if check != GROUP_VANISHED
    ]
    steps = _rollout_steps(lane)
    for step, next_step in zip(steps, [*list(steps)[1:], len(lane.starts)], strict=False):
        if groups := sorted({group for group, opened, ended in failing if opened < lane.starts[step] <= ended}):
            first, last = _sample_end(lane, range(step - 1, -1, -1)), _sample_end(lane, range(step, next_step))
            facts = [[history.groups.names[group] for group in groups], sum(map(n_rows, lane.windows[step : last + 1]))]
            restart = partial(_restart_if_moved, history, groups, steps[step], first, step, last)
            yield Event(step, PREDICTION_SHIFT, facts, restart)


def _rollout_steps(lane: Lane) -> dict[int, list[str]]:
    """In order of position, with the versions that take each."""
    passed: dict[str, int] = {part.model_version: len(_ROLLOUT_SHARES) for part in lane.windows[0]}
    steps: dict[int, list[str]] = {}
    for position, window in enumerate(lane.windows):
        for part in window:
            n_passed = sum(part.n_rows > share * n_rows(window) for share in _ROLLOUT_SHARES)
            if n_passed > passed.get(part.model_version, 0):
                passed[part.model_version] = n_passed
                steps.setdefault(position, []).append(part.model_version)
    return steps


def _sample_end(lane: Lane, positions: range) -> int:
    rows = 0
    for position in positions:
        rows += n_rows(lane.windows[position])
        if rows >= _SAMPLE_ROWS or abs(lane.starts[position] - lane.starts[positions[0]]) >= _SAMPLE_TIME:
            break
    return position


def _restart_if_moved(
    history: History,
    groups: list[int],
    versions: list[str],
    first: int,
    step: int,
    last: int,
    detector: Watcher,
    day: float,
) -> None:
    assert isinstance(detector, ShiftDetector)
    signal, membership = detector.signal, detector.membership
    before, after = (
        signal.features(history.pooled(groups, start, end, signal.lists, mature=False)).squeeze(axis=1)
        for start, end in ((first, step - 1), (step, last))
    )
    has_moved = ~signal.shares.agree(after, before) & (
        signal.shares.largest_move(after, before)[0] > signal.tolerance / 2
    )
    # Where its scores had shifted too, the remedy is a return to the baseline.
    has_own_baseline = membership.touching(~covered_cells(still_open(detector.episodes), membership))[groups]
    if not np.any(has_moved & has_own_baseline):
        return
    pooled = partial(history.pooled, range(len(membership)), lists=signal.lists, mature=False)
    old, new = pooled(first, step - 1), pooled(step, last, where=f"model_version IN {literals(versions)}")
    if not signal.shares.flattens_a_group(signal.features(new)[:, 0], signal.features(old)[:, 0]):
        detector.restart_baselines()
