"""Which versions are one model as far as their scores show, and so share a baseline of prediction_shift.

A name says nothing: 2.0.1 may be 2.0 again, faults and all. A version is a new model when it moves everyone's scores.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

import numpy as np

from fairmon.auditing.pooling.reading import read_totals
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.shift import ShiftSignal
from fairmon.incidents.drift.shift_detector import MODELS_REMEMBERED
from fairmon.incidents.versions.lanes import Lane, Stretch, VersionWindow, n_rows
from fairmon.metrics.arrays import Floats
from fairmon.sql import literal
from fairmon.store.tables import MonitorTables

# A version is judged on its first rows, beside a model's first rows and its latest.
FIRST_ROWS, _LATEST_ROWS = 2000, 500
_LARGEST_GROUPS = 30
# A group has stayed when it has hardly moved, and by less than this share of the largest move.
_STAYED = 1 / 3
_STANDARD_ERRORS = 3.0
# A model hands over to the largest one when it has less than this share of a window's rows.
_LEADING_SHARE = 0.25
_WEEK = timedelta(weeks=1)


@dataclass(frozen=True)
class _Likeness:
    """A version is like some rows unless everyone has moved by this share of the tolerance, and few have stayed."""

    move: float
    staying: float  # the share of rows in groups that have stayed


# Beside a model's latest rows, one group that has stayed shows that the others' move is no new model. Beside its first,
# that could be a faulty group which a new model has moved back by chance.
_LIKE_LATEST, _LIKE_FIRST = _Likeness(move=0.2, staying=0.0), _Likeness(move=0.5, staying=0.5)


@dataclass(frozen=True)
class ModelChange:
    window: datetime
    previous: int
    model: int


def leading_model_lane(tables: MonitorTables, main: Lane, signal: ShiftSignal) -> tuple[Lane, list[ModelChange]]:
    """The rows of the model that serves most of them, and when that changes."""
    model_of = _models_of_versions(tables, main, signal)
    leader, changes = 0, []
    for window in main.windows:
        rows = np.bincount(
            [model_of[part.model_version] for part in window], [part.n_rows for part in window], leader + 1
        )
        if rows[leader] < _LEADING_SHARE * n_rows(window) and rows[leader] < rows.max() / 2:
            changes.append(ModelChange(window[0].window_start, leader, leader := int(rows.argmax())))
    firsts = [main.starts[0], *(change.window for change in changes)]
    lasts = [*(main.starts[main.position(change.window) - 1] for change in changes), main.starts[-1]]
    stretches = [
        Stretch(first, last, tuple(version for version, own in model_of.items() if own == model))
        for first, last, model in zip(firsts, lasts, [0, *(change.model for change in changes)], strict=True)
    ]
    return main.narrowed("leading model", stretches), changes


def _models_of_versions(tables: MonitorTables, main: Lane, signal: ShiftSignal) -> dict[str, int]:
    """Models are numbered in the order in which they appear."""
    parts_of: dict[str, list[VersionWindow]] = {}
    for window in main.windows:
        for part in window:
            parts_of.setdefault(part.model_version, []).append(part)
    first_rows = {version: list(_holding(FIRST_ROWS, parts)) for version, parts in parts_of.items()}
    rows_before = {version: _rows_before(main, parts[0]) for version, parts in parts_of.items()}
    wanted = [*first_rows.values(), *rows_before.values()]
    week_before = dict(zip((start + _WEEK for start in main.starts), main.windows, strict=True))
    samples = _Samples(tables, signal, wanted, week_before if signal.n_seasons else {})

    model_of: dict[str, int] = {}
    first_rows_of_model: list[list[VersionWindow]] = []
    for version, own in first_rows.items():
        latest: dict[int, list[VersionWindow]] = {}
        for part in rows_before[version]:
            if part.model_version in model_of:
                latest.setdefault(model_of[part.model_version], []).append(part)
        former = list(reversed(range(len(first_rows_of_model))))[: MODELS_REMEMBERED + 1]
        comparisons = chain(
            ((model, samples.sum(parts), _LIKE_LATEST) for model, parts in latest.items()),
            (
                (model, expected, _LIKE_LATEST)
                for model, parts in latest.items()
                for expected in samples.at_that_time_of_week(own, parts, model_of)
            ),
            ((model, samples.sum(first_rows_of_model[model]), _LIKE_FIRST) for model in [*latest, *former]),
        )
        alike = (model for model, sums, likeness in comparisons if samples.are_alike(own, sums, likeness))
        model = model_of[version] = next(alike, len(first_rows_of_model))
        if model == len(first_rows_of_model):
            first_rows_of_model.append([])
        first_rows_of_model[model] = list(_holding(FIRST_ROWS, [*first_rows_of_model[model], *own]))
    return model_of


def _rows_before(main: Lane, first: VersionWindow) -> list[VersionWindow]:
    """The other versions' latest, up to a version's first window."""
    positions = range(main.position(first.window_start), -1, -1)
    return list(_holding(_LATEST_ROWS, (part for k in positions for part in main.windows[k] if part != first)))


def _holding(enough: int, parts: Iterable[VersionWindow]) -> Iterator[VersionWindow]:
    for part in parts:
        yield part
        if (enough := enough - part.n_rows) <= 0:
            return


class _Samples:
    """The features of everyone and of the largest groups, in chosen windows."""

    def __init__(
        self,
        tables: MonitorTables,
        signal: ShiftSignal,
        wanted: list[list[VersionWindow]],
        week_before: dict[datetime, list[VersionWindow]],
    ) -> None:
        self._signal, self._week_before = signal, week_before
        wanted = [*wanted, *map(self._a_week_before, wanted)]
        starts = ", ".join(map(literal, sorted({part.window_start for parts in wanted for part in parts})))
        largest = (
            "row_number() OVER (PARTITION BY model_version, window_start "
            f"ORDER BY list_sum(state_rows) DESC, attributes, group_values) <= {_LARGEST_GROUPS}"
        )
        where = f"window_start IN ({starts}) AND len(attributes) <= 1 QUALIFY {largest}"
        stored = read_totals(tables, where, lists=signal.lists)
        self._features = signal.features(WindowBlock.of_one_window(stored.totals))[:, 0]
        self._group = np.argsort(np.argsort([len(attributes) for attributes, _ in stored.keys]))[stored.key]
        self._n_groups = len(stored.keys)
        self._entries: dict[tuple[str, datetime], list[int]] = {}
        for k, (version, start) in enumerate(zip(stored.version, stored.period.tolist(), strict=True)):
            self._entries.setdefault((stored.versions[version], start), []).append(k)

    def at_that_time_of_week(
        self, new: list[VersionWindow], latest: list[VersionWindow], model_of: dict[str, int]
    ) -> Iterator[Floats]:
        """What the model of `latest` would score in the windows of `new`, since a weekend moves everyone's scores too.

        That is what it scored a week before, either as it was or moved as its scores have moved since.
        """
        model = model_of[latest[0].model_version]
        then, before_then = (
            self.sum([part for part in self._a_week_before(parts) if model_of.get(part.model_version) == model])
            for parts in (new, latest)
        )
        if then[EVERYONE].any():
            yield then
            if before_then[EVERYONE].any():
                move = partial(self._signal.shares.moved, old=before_then[EVERYONE], new=self.sum(latest)[EVERYONE])
                yield np.array([move(group) for group in then])

    def _a_week_before(self, parts: list[VersionWindow]) -> list[VersionWindow]:
        starts = sorted({part.window_start for part in parts})
        return [part for start in starts for part in self._week_before.get(start, [])]

    def are_alike(self, new: list[VersionWindow], before: Floats, likeness: _Likeness) -> bool:
        after, tolerance = self.sum(new), self._signal.tolerance
        # That is a fault in one group, which new baselines would hide.
        if likeness is _LIKE_LATEST and self._signal.shares.flattens_a_group(after, before):
            return True
        moved, error = self._signal.shares.largest_move(after, before)
        n_after = RateSums(after).rows
        is_known = (n_after > 0) & (RateSums(before).rows > 0)
        if not is_known[EVERYONE] or moved[EVERYONE] - _STANDARD_ERRORS * error[EVERYONE] <= likeness.move * tolerance:
            return True
        small_move = _STAYED * (moved - error)[is_known].max()
        may_be_still = moved < np.minimum(np.maximum(tolerance / 2, 2 * error), small_move)
        has_stayed = is_known & may_be_still & (moved + 2 * error < max(tolerance, small_move))
        return bool(n_after[has_stayed].sum() > likeness.staying * n_after[EVERYONE])

    def sum(self, parts: list[VersionWindow]) -> Floats:
        entries = [k for part in parts for k in self._entries.get((part.model_version, part.window_start), [])]
        sums = np.zeros((self._n_groups, self._features.shape[1]))
        np.add.at(sums, self._group[entries], self._features[entries])
        return sums
