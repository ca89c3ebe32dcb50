"""Scores that are not probabilities: only their order counts."""

from dataclasses import replace

import numpy as np

from fairmon.metrics.arrays import Ints, divide, offsets_of, ranges
from fairmon.metrics.rows import UNLABELLED, Rows

_FEWEST_LEVELS, _MOST_LEVELS, _ROWS_PER_LEVEL = 20, 100, 100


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
        _, level, counts = np.unique(rows.score[index], return_inverse=True, return_counts=True)
        levels = int(np.clip(len(index) // _ROWS_PER_LEVEL, _FEWEST_LEVELS, _MOST_LEVELS))
        if len(counts) > levels:
            level = ((np.cumsum(counts) - counts / 2) * levels / len(index)).astype(np.int64)[level]
        weights = np.ones(len(index)) if rows.weight is None else rows.weight[index]
        labels = np.repeat(rows.label[part_runs], rows.length[part_runs])
        rate = divide(np.bincount(level, weights * labels), np.bincount(level, weights))
        rates[index] = np.nan_to_num(rate).clip(0, 1)[level]
    return replace(rows, score=rates)
