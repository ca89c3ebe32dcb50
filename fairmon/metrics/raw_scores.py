"""Scores that are not probabilities: only their order counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide, offsets_of, ranges
from fairmon.metrics.rows import UNLABELLED, Rows

_FEWEST_LEVELS, _MOST_LEVELS, _ROWS_PER_LEVEL = 20, 100, 100


@dataclass(frozen=True)
class Levels:
    """Ranges of one part's labelled scores, in rising order."""

    top: Floats
    sums: Floats  # (distinct scores, rows, weight, positive weight) x range

    @classmethod
    def of(cls, score: Floats, n_rows: Floats, weight: Floats, positive: Floats) -> "Levels":
        """One for each distinct score."""
        top, index = np.unique(score, return_inverse=True)
        return cls(top, np.array([np.ones(len(top)), *(np.bincount(index, x) for x in (n_rows, weight, positive))]))

    @classmethod
    def chained(cls, pieces: Sequence["Levels"]) -> "Levels":
        return cls(np.hstack([piece.top for piece in pieces]), np.hstack([piece.sums for piece in pieces]))

    def pooled(self, rows_before: int, n_rows: int) -> "Levels":
        """Levels of about equal size. Pooling some score ranges first, and then all, gives the same levels."""
        wanted = int(np.clip(n_rows // _ROWS_PER_LEVEL, _FEWEST_LEVELS, _MOST_LEVELS))
        distinct, counts = self.sums[:2]
        if distinct.sum() <= wanted:
            return self
        level = ((rows_before + np.cumsum(counts) - counts / 2) * wanted / n_rows).astype(np.int64)
        firsts = np.flatnonzero(np.diff(level, prepend=-1))
        return Levels(np.maximum.reduceat(self.top, firsts), np.add.reduceat(self.sums, firsts, axis=1))

    def rate_at(self, scores: Floats) -> Floats:
        rates = np.append(np.nan_to_num(divide(self.sums[3], self.sums[2])).clip(0, 1), 0)
        return rates[np.searchsorted(self.top, scores)]


def ranked(rows: Rows) -> Rows:
    """The same order of scores, mapped into 0 to 1."""
    distinct, rank = np.unique(rows.score, return_inverse=True)
    return replace(rows, score=rank / max(len(distinct), 1))


def pooled_outcome_rates(rows: Rows, cell_part: Ints) -> Rows:
    """Replace each labelled row's score by everyone's outcome rate at that score, within its part.

    A group that is calibrated against these rates has the outcomes that others have at the same score.
    """
    rates = np.zeros(len(rows.score))
    runs = np.flatnonzero(rows.label != UNLABELLED)
    runs = runs[np.argsort(cell_part[rows.cell[runs]], kind="stable")]
    run_counts = np.unique(cell_part[rows.cell[runs]], return_counts=True)[1]
    for part_runs in np.split(runs, offsets_of(run_counts)[1:])[:-1]:
        index = ranges(rows.offsets[part_runs], rows.length[part_runs])
        weights = np.ones(len(index)) if rows.weight is None else rows.weight[index]
        labels = np.repeat(rows.label[part_runs], rows.length[part_runs])
        levels = Levels.of(rows.score[index], np.ones(len(index)), weights, weights * labels).pooled(0, len(index))
        rates[index] = levels.rate_at(rows.score[index])
    return replace(rows, score=rates)
