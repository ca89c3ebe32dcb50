"""The stored totals of a monitor's inputs, step by step."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import numpy as np

from fairmon.auditing.pooling.reading import Cell
from fairmon.config import Monitor
from fairmon.incidents.history import Population
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import ANY, GroupKey
from fairmon.metrics.input_counts import InputCounts
from fairmon.sql import literal
from fairmon.store.tables import MonitorTables

# The value of an attribute that a pooled cell has lost. Unicode reserves it for such a use.
POOLED = "\ufdd2"


class InputGroups:
    """The cells of all steps, and the groups that they make up."""

    def __init__(self, cells: Sequence[Cell], monitor: Monitor) -> None:
        population = Population.of(cells, monitor)
        self.cells, self.membership, self._attributes = population.cells, population.membership, monitor.key_attributes
        self.groups = self.membership.groups
        self.has_name = np.array([POOLED not in values for _, values in self.groups.keys])

    def number(self, key: GroupKey) -> int:
        return self.groups.keys.index(key)

    def at_least_as_wider(self, per_group: Floats) -> Floats:
        """For each group, the largest value of any group that holds it."""
        groups, largest = self.groups, per_group.copy()
        one_cell = np.empty(len(groups), np.int64)
        one_cell[groups.of_cell] = np.arange(len(self.cells))
        for wider in groups.of_cell[:, one_cell]:
            holds = ((groups.codes[wider] == ANY) | (groups.codes != ANY)).all(axis=1)
            largest[holds] = np.maximum(largest[holds], per_group[wider[holds]])
        return largest

    def may_hold(self, key: GroupKey) -> Bools:
        """The cells in which people of this group can be."""
        fixed = [(self._attributes.index(name), value) for name, value in zip(*key, strict=True)]
        return np.array([all(cell[k] in (value, POOLED) for k, value in fixed) for cell in self.cells])


class InputHistory:
    """A model version counts for a feature from the first step in which it has a value of it."""

    def __init__(self, tables: MonitorTables, monitor: Monitor) -> None:
        self._tables, self._monitor = tables, monitor
        listed = tables.tuples("SELECT DISTINCT window_start FROM own(input_cells) ORDER BY 1")
        self.starts: list[datetime] = [start for (start,) in listed]
        logged = "SELECT feature, model_version, min(window_start) FROM own(input_totals) WHERE has_values GROUP BY ALL"
        self._logged_from = {(feature, version): start for feature, version, start in tables.tuples(logged)}
        self._cells: dict[tuple[datetime, str], Ints] = {}
        self._feature = ""
        self._packed: dict[int, list[tuple[str, int, bytes]]] = {}
        self._unpacked: dict[int, list[tuple[Ints, InputCounts]]] = {}

    @cached_property
    def groups(self) -> InputGroups:
        listed = self._tables.tuples("SELECT DISTINCT attributes, group_values FROM own(input_cells)")
        return InputGroups([self._cell(*key) for key in listed], self._monitor)

    def position(self, start: datetime) -> int:
        """Of the first step that starts no earlier."""
        return bisect_left(self.starts, start)

    def is_logged(self, feature: str, step: int) -> bool:
        """Whether any model version of that step has ever had a value of it."""
        return bool(self.counts(feature, np.array([step])).people.any())

    def counts(self, feature: str, steps: Ints) -> InputCounts:
        """Cell x step x bin. It is quickest for one feature after another, forwards in time."""
        if feature != self._feature:
            self._feature, self._packed, self._unpacked = feature, {}, {}
        if absent := [step for step in steps.tolist() if step not in self._packed]:
            self._read(absent)
        self._unpacked = {step: self._unpacked.get(step) or self._unpack(step) for step in steps.tolist()}
        pieces = [(k, *piece) for k, of_step in enumerate(self._unpacked.values()) for piece in of_step]
        return InputCounts.stacked(pieces, len(self.groups.cells), len(steps))

    def _read(self, absent: list[int]) -> None:
        """These steps, and some that will be asked for next."""
        steps = {*absent, *range(absent[-1], min(absent[-1] + 128, len(self.starts)))} - self._packed.keys()
        self._packed |= {step: [] for step in steps}
        found = f"SELECT window_start, model_version, n_bins, counts FROM own(input_totals) WHERE {self._among(steps)}"
        for start, version, *packed in self._tables.tuples(f"{found} AND feature = {literal(self._feature)}"):
            if start >= self._logged_from.get((self._feature, version), datetime.max):
                self._packed[self.position(start)].append((version, *packed))
        if unplaced := {s for s in steps for v, *_ in self._packed[s] if (self.starts[s], v) not in self._cells}:
            number, cells = {cell: k for k, cell in enumerate(self.groups.cells)}, defaultdict(list)
            listed = "SELECT window_start, model_version, attributes, group_values FROM own(input_cells)"
            for start, version, *key in self._tables.tuples(f"{listed} WHERE {self._among(unplaced)} ORDER BY place"):
                cells[start, version].append(number[self._cell(*key)])
            self._cells |= {part: np.array(numbers) for part, numbers in cells.items()}

    def _unpack(self, step: int) -> list[tuple[Ints, InputCounts]]:
        return [
            (self._cells[self.starts[step], version], InputCounts.unpacked(packed, n_bins))
            for version, n_bins, packed in self._packed[step]
        ]

    def _among(self, steps: set[int]) -> str:
        ordered = np.array(sorted(steps))
        runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
        spans = (f"window_start BETWEEN '{self.starts[run[0]]}' AND '{self.starts[run[-1]]}'" for run in runs)
        return f"({' OR '.join(spans)})"

    def _cell(self, attributes: list[str], values: list[str | None]) -> Cell:
        known = dict(zip(attributes, values, strict=True))
        return tuple(known.get(name, POOLED) for name in self._monitor.key_attributes)
