"""One lane's stored totals, as the detectors take them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from fairmon.auditing.pooling.amounts import stored_scale
from fairmon.auditing.pooling.pairs import allowing_for_returns, read_pairs
from fairmon.auditing.pooling.reading import Cell, ReturningPeople, Times, read_totals, with_estimate_list
from fairmon.auditing.verdicts.judge import are_too_many_lost, peers_of
from fairmon.config import Monitor
from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.incidents.drift.conditional import rivals_by_window
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.versions.lanes import Lane
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.controls.sums import PairSums
from fairmon.metrics.groups import Groups
from fairmon.metrics.totals import BIN_EDGES
from fairmon.sql import literal, literals
from fairmon.store.held_windows import held_windows
from fairmon.store.tables import MonitorTables

_GROUP_WINDOWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Population:
    """The cells that have rows, and the groups that they make up. All lanes number them alike."""

    cells: list[Cell]
    membership: Membership

    @classmethod
    def of(cls, cells: Iterable[Cell], monitor: Monitor) -> "Population":
        ordered = sorted(set(cells), key=repr)
        return cls(ordered, Membership(Groups.named(monitor.key_attributes, monitor.families, ordered)))


def stored_cells(tables: MonitorTables, monitor: Monitor, where: str) -> list[Cell]:
    rows = "expected_rows" if monitor.estimated else "state_rows"
    is_cell = f"attributes = {literals(monitor.key_attributes)} AND list_sum({rows}) > 0"
    sql = f"SELECT DISTINCT group_values FROM own(group_totals) WHERE {is_cell} AND {where}"
    return [tuple(values) for (values,) in tables.tuples(sql)]


class History:
    def __init__(self, tables: MonitorTables, monitor: Monitor, lane: Lane, population: Population) -> None:
        self.tables, self.monitor, self.lane = tables, monitor, lane
        self.starts, self.cells, self.membership = lane.starts, population.cells, population.membership
        self.groups = self.membership.groups

    @cached_property
    def returning_people(self) -> ReturningPeople:
        if self.monitor.person is None:
            return ReturningPeople({}, np.ones(len(self.cells)))
        only, *others = self.lane.last_positions
        return ReturningPeople.read(self.tables, [(None if others else only, cell) for cell in self.cells])

    @cached_property
    def held(self) -> list[datetime]:
        """The windows that the suite holds. Like those that have lost rows, they are no evidence of recovery."""
        return held_windows(self.tables) if self.monitor.suite else []

    @cached_property
    def scale(self) -> AmountScale:
        """Of a regression monitor."""
        scale = stored_scale(self.tables)
        assert scale is not None
        return scale

    @cached_property
    def edges(self) -> list[float | None]:
        """Of the score bins, from the lowest score to the highest. Amounts have neither."""
        return [None, *self.scale.edges, None] if self.monitor.is_regression else [0.0, *BIN_EDGES.tolist()]

    def days(self, first: int, stop: int) -> Floats:
        """The starts of some windows, in days since a fixed date."""
        starts = np.array(self.starts[first:stop], "datetime64[us]")
        return np.asarray((starts - np.datetime64(0, "us")) / np.timedelta64(1, "D"))

    def blocks(self, first: int, stop: int, lists: Iterable[str]) -> Iterator[WindowBlock]:
        step = max(_GROUP_WINDOWS_AT_ONCE // len(self.groups), 1)
        for begin in range(first, stop, step):
            yield self._block(begin, min(begin + step, stop), lists)

    def _block(self, first: int, stop: int, lists: Iterable[str]) -> WindowBlock:
        starts = np.array(self.starts[first:stop], "datetime64[us]")
        where = self.lane.where(first, stop - 1)
        lists = with_estimate_list(self.monitor, lists)
        stored = read_totals(self.tables, f"{where} AND list_sum(state_rows) > 0", lists=lists)
        group, window = stored.group_in(self.groups), np.searchsorted(starts, stored.period)
        mature = np.zeros((len(self.groups), len(starts)), bool)
        mature[group, window] = True
        mature[group[~stored.mature], window[~stored.mature]] = False

        cell_of = np.full(len(self.groups), -1)
        cell_of[self.groups.cells] = np.arange(len(self.cells))
        is_cell = cell_of[group] >= 0
        slot = (cell_of[group] * len(starts) + window)[is_cell]
        totals = stored.totals.map(lambda values: values[is_cell]).summed(slot, len(self.cells) * len(starts))
        totals = totals.map(lambda values: values.reshape(len(self.cells), len(starts), *values.shape[1:]))
        lost_rows = self._are_too_many(self._rejected(first, stop - 1), self.membership.total(totals.n_rows))
        return WindowBlock(
            first=first,
            days=self.days(first, stop),
            tolerance=np.array([self.lane.tolerance(position) for position in range(first, stop)]),
            mature=mature,
            totals=totals,
            inflation=self.returning_people.inflation,
            budget_share=self.lane.budget_share,
            lost_rows=lost_rows | np.isin(starts, np.array(self.held, starts.dtype)),
            rivals=self.rivals(where, starts),
        )

    def pairs(self, where: str, by: str = "0") -> tuple[PairSums, Ints]:
        """See read_pairs."""
        source = f"own(pair_totals) WHERE {where}"
        pairs, step = read_pairs(self.tables, len(self.monitor.controls), self.groups, source, by=by)
        if (of_cell := self.returning_people.inflation.get("selection_rate")) is None:
            return pairs, step
        inflation = np.ones(len(self.groups))
        np.maximum.at(inflation, self.groups.of_cell, np.broadcast_to(of_cell, self.groups.of_cell.shape))
        return allowing_for_returns(pairs, inflation), step

    def rivals(self, where: str, starts: Times | None = None) -> Floats | None:
        """For the windows with these starts, or else for all together."""
        if not self.monitor.controls:
            return None
        pairs, step = self.pairs(where, "0" if starts is None else "epoch_us(window_start)")
        known = np.zeros(1, np.int64) if starts is None else starts.view(np.int64)
        eligible = peers_of(self.groups, self.monitor).eligible
        return rivals_by_window(pairs, np.searchsorted(known, step), eligible, len(known))

    def has_lost_rows(self, groups: list[int], first: int, last: int) -> bool:
        """Whether any of these groups has, over some windows together."""
        if not (rejected := self._rejected(first, last).sum(axis=1)).any():
            return False
        kept = self.pooled(range(len(self.groups)), first, last, [], mature=False).totals.n_rows[:, 0]
        return bool(self._are_too_many(rejected, kept)[groups].any())

    def _rejected(self, first: int, last: int) -> Floats:
        """Group x window. Cells do not add up to it, since a cell or a version may have no other rows."""
        starts = np.array(self.starts[first : last + 1], "datetime64[us]")
        stored = read_totals(self.tables, f"{self.lane.where(first, last)} AND n_rejected > 0", lists=[])
        rejected = np.zeros((len(self.groups), len(starts)))
        if len(stored):
            group, window = stored.group_in(self.groups), np.searchsorted(starts, stored.period)
            is_seen = (group >= 0) & (starts[window] == stored.period)
            np.add.at(rejected, (group[is_seen], window[is_seen]), stored.totals.n_rejected[is_seen])
        return rejected

    def _are_too_many(self, rejected: Floats, kept: Floats) -> Bools:
        share = ratio(rejected, rejected + kept)
        return are_too_many_lost(share, self.groups, self.monitor)

    def rows_by_window(self, group: int, first: int, last: int, *, mature: bool) -> dict[datetime, int]:
        """The windows in which a group has rows, or has labelled rows and is mature."""
        where = f"{self.lane.where(first, last)} AND {self._is_group(group)} AND {'mature' if mature else 'true'}"
        stored = read_totals(self.tables, where, lists=["state_rows"])
        starts, window = np.unique(stored.period, return_inverse=True)
        rows = np.bincount(window, stored.totals.n_labelled if mature else stored.totals.n_rows, len(starts))
        return {start: int(n) for start, n in zip(starts.tolist(), rows, strict=True) if n}

    def pooled(
        self, groups: Sequence[int], first: int, last: int, lists: Iterable[str], *, mature: bool, where: str = "true"
    ) -> WindowBlock:
        """One window that adds up many. In place of cells it holds `groups`, and `n_people` is the fewest possible."""
        wanted = self._is_group(groups[0]) if len(groups) == 1 and self.monitor.person is None else "true"
        where = f"{where} AND {self.lane.where(first, last)} AND {wanted} AND {'mature' if mature else 'true'}"
        stored = read_totals(
            self.tables,
            f"{where} AND list_sum(state_rows) > 0",
            by=None,
            lists=with_estimate_list(self.monitor, {*lists, "state_rows"}),
        )
        totals, chosen = stored.totals.summed(stored.group_in(self.groups), len(self.groups)), list(groups)
        people: Floats = totals.n_rows
        inflation = {}
        if self.monitor.person is not None:
            cell_rows = totals.n_rows[self.groups.cells]
            people = np.maximum(self.returning_people.fewest_people(self.groups, cell_rows), totals.n_people)
            inflation = {m: v[chosen] for m, v in self.returning_people.inflation_of(self.groups, cell_rows).items()}
        totals = replace(totals, n_people=people).map(lambda values: values[chosen])
        return WindowBlock.of_one_window(totals, self.lane.tolerance(last), inflation)

    def _is_group(self, group: int) -> str:
        attributes, values = self.groups.keys[group]
        listed = ", ".join("NULL" if value is None else literal(value) for value in values)
        return f"attributes = {literals(attributes)} AND group_values IS NOT DISTINCT FROM [{listed}]::VARCHAR[]"
