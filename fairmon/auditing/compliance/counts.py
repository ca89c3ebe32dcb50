"""Head counts for each crossing of all attributes: all that the tables need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata
from fairmon.ingest.fates import RowCount
from fairmon.metrics.arrays import Ints, distinct_rows, sum_by
from fairmon.metrics.kernel import Measurement


class Scoring(NamedTuple):
    median: float  # of the whole sample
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

    @classmethod
    def of(
        cls, spec: AuditSpec, measured: Measurement, part: int = 0, strata: Strata | None = None
    ) -> "SelectionCounts":
        groups = measured.groups
        inside = groups.part[groups.cells] == part
        by_decision = measured.totals.count[inside].reshape(inside.sum(), -1, 2).sum(axis=1)
        selected = by_decision[:, spec.favorable_decision] if spec.has_decision else None
        cells, blank = groups.cells[inside], None
        if spec.decision and spec.missing_decision is None and measured.rejected[cells].any():
            blank = _blank_decisions(strata) if strata else measured.rejected[cells]
        return cls(spec, [groups.keys[g][1] for g in cells], by_decision.sum(axis=1), selected, strata, blank=blank)

    def with_blanks(self, *, as_selected: bool) -> "SelectionCounts":
        assert self.blank is not None and self.selected is not None
        return replace(self, n=self.n + self.blank, selected=self.selected + as_selected * self.blank, blank=None)

    @cached_property
    def scoring(self) -> Scoring | None:
        if self.strata is None or self.spec.score is None:
            return None
        vocabulary = self.strata.vocabulary()
        rows = self.strata.rows(vocabulary, distinct_rows(self.strata.cell_keys(vocabulary))[1])
        median = float(np.median(rows.score))
        beyond = rows.score > median if self.spec.favorable_decision else rows.score < median
        return Scoring(
            median, sum_by(rows.cell, np.add.reduceat(beyond, rows.offsets[:-1], dtype=np.int64), len(self.n))
        )


def _blank_decisions(strata: Strata) -> Ints:
    vocabulary = strata.vocabulary()
    cells, cell = distinct_rows(strata.cell_keys(vocabulary))
    return sum_by(cell, strata.length * strata.lack_only_a_decision(vocabulary), len(cells))
