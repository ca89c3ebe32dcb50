"""Head counts for each crossing of all attributes: all that the tables need.

With an estimated attribute they are expected rows, which add up to head counts over that attribute.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata
from fairmon.ingest.fates import RowCount
from fairmon.metrics.arrays import Bools, Ints, distinct_rows, sum_by
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.segments import is_segment, segment_name


class Scoring(NamedTuple):
    median: float  # of the whole sample, or of its segment
    beyond: Ints  # scored on its favourable side


@dataclass(frozen=True)
class SelectionCounts:
    spec: AuditSpec
    cells: Sequence[Sequence[str | None]]
    n: Ints
    selected: Ints | None  # got the favourable decision
    strata: Strata | None = None  # the rows themselves, which only the scoring rate needs
    rows: Sequence[RowCount] = ()  # what became of each row of the input
    blank: Ints | None = None  # left out for a blank decision. Without `strata`, every rejected row may have been.
    segment: str | None = None  # the cells outside it count nobody

    @classmethod
    def of(
        cls, spec: AuditSpec, measured: Measurement, part: int = 0, strata: Strata | None = None
    ) -> "SelectionCounts":
        groups = measured.groups
        inside = groups.part[groups.cells] == part
        by_decision = measured.totals.count[inside].reshape(inside.sum(), -1, 2).sum(axis=1)
        selected = by_decision[:, spec.favorable_decision] if spec.has_decision else None
        cells, blank = groups.cells[inside], None
        if spec.decision and spec.missing_decision is None and measured.rejected[groups.everyone[cells]].any():
            blank = _blank_decisions(strata, len(cells)) if strata else measured.rejected[cells]
        return cls(spec, [groups.keys[g][1] for g in cells], by_decision.sum(axis=1), selected, strata, blank=blank)

    def with_blanks(self, *, as_selected: bool) -> "SelectionCounts":
        assert self.blank is not None and self.selected is not None
        return replace(self, n=self.n + self.blank, selected=self.selected + as_selected * self.blank, blank=None)

    @cached_property
    def with_segments(self) -> list["SelectionCounts"]:
        """These counts, and then those of each segment."""
        found, columns = [self], self.spec.key_attributes
        for family in self.spec.families[1:]:
            if all(is_segment(columns[k]) for k in family):
                names = [segment_name([columns[k] for k in family], [cell[k] for k in family]) for cell in self.cells]
                present = sorted({name for name, n in zip(names, self.n, strict=True) if name and n})
                found += [self._within(name, np.array(names, object) == name) for name in present]
        return found

    def _within(self, segment: str, inside: Bools) -> "SelectionCounts":
        selected, blank = (None if counts is None else counts * inside for counts in (self.selected, self.blank))
        return replace(self, n=self.n * inside, selected=selected, blank=blank, segment=segment)

    @cached_property
    def scoring(self) -> Scoring | None:
        if self.strata is None or self.spec.score is None or (self.spec.is_regression and self.selected is None):
            return None
        vocabulary = self.strata.vocabulary()
        rows = self.strata.rows(vocabulary, distinct_rows(self.strata.cell_keys(vocabulary))[1])
        median = float(np.median(rows.score[rows.per_row(self.n[rows.cell]) > 0] if self.segment else rows.score))
        beyond = rows.score > median if self.spec.favorable_decision else rows.score < median
        per_cell = sum_by(rows.cell, np.add.reduceat(beyond, rows.offsets[:-1], dtype=np.int64), len(self.n))
        return Scoring(median, per_cell * (self.n > 0))


def _blank_decisions(strata: Strata, n_cells: int) -> Ints:
    """An estimated attribute splits each cell into several, side by side. The first of those gets all its blanks."""
    spec, vocabulary = strata.spec, strata.vocabulary()
    keys = strata.cell_keys(vocabulary)
    if spec.estimated:
        keys[:, 1 + spec.attributes.index(spec.estimated.name)] = 0
    cells, cell = distinct_rows(keys)
    return sum_by(cell * (n_cells // len(cells)), strata.length * strata.lack_only_a_decision(vocabulary), n_cells)
