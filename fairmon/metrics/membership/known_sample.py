"""Rows whose true group is recorded: they test the probabilities, and correct the estimates.

The correction is the difference estimator of survey sampling. Every row counts with its probabilities, and each known
row adds the error of its own, on behalf of all the rows in its cell with its label and decision. If the known rows are
a fair sample of those, the estimates are right whatever the probabilities are. Good ones only narrow the intervals.
"""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide, sum_by
from fairmon.metrics.estimates import ecce_pvalue
from fairmon.metrics.membership.rows import BLANK, NOT_KNOWN, UncertainRows
from fairmon.metrics.rows import STATES
from fairmon.metrics.totals import BINS, Additive, score_bin

# A smaller sample would add far more noise than it could take away bias.
FEWEST_KNOWN = 100
_FEWEST_TO_STAND_FOR_MANY = 10
# With fewer people expected in a group, the test's normal approximation fails.
_FEWEST_EXPECTED = 10
# In one list: `found`, `expected`, `variance` and `residuals`.
TEST_SUMS = 3 + BINS


@dataclass(frozen=True)
class KnownSums(Additive):
    n_rows: Ints  # for each slot: a cell and a state
    n_known: Ints
    # The rest are for each category, over the known rows that have probabilities.
    found: Ints
    expected: Floats
    residuals: Floats  # category x bin of its probability: the sum of w (membership - probability)
    variance: Floats  # the sum of w² p (1 - p)

    @classmethod
    def of(cls, uncertain: UncertainRows, n_cells: int) -> "KnownSums":
        rows = uncertain.rows
        known_length = rows.length * (uncertain.known != NOT_KNOWN)
        n_rows, n_known = (sum_by(rows.slot, length, n_cells * STATES) for length in (rows.length, known_length))
        return cls.from_tests(n_rows, n_known, sums_for_tests(uncertain, np.zeros(n_cells, np.int64))[0])

    @classmethod
    def from_tests(cls, n_rows: Ints, n_known: Ints, sums: Floats) -> "KnownSums":
        """`sums` is category x TEST_SUMS."""
        found, expected, variance = sums[:, :-BINS].T
        return cls(n_rows, n_known, found.round().astype(np.int64), expected, sums[:, -BINS:], variance)

    def stands_for(self, part: Ints | None = None) -> Floats:
        """For each slot, how many rows each known row of its part stands for. It is 0 where they correct nothing.

        That is where the sample hardly reaches, as when race is recorded for one product alone.
        """
        part = np.zeros(len(self.n_rows), np.int64) if part is None else part
        total, n_rows = (np.bincount(part, counts)[part] for counts in (self.n_known, self.n_rows))
        overall = divide(total, n_rows)
        reaches = (self.n_known >= _FEWEST_TO_STAND_FOR_MANY) | (self.n_known >= self.n_rows * overall / 2)
        is_enough = (total >= FEWEST_KNOWN) | (overall >= 0.5)
        return np.nan_to_num(divide(self.n_rows, self.n_known * (reaches & is_enough)))

    def pvalues(self, rows_per_person: float) -> Floats:
        """For each category, from the ECCE of its probabilities as forecasts of the recorded group."""
        path = np.cumsum(np.pad(self.residuals, ((0, 0), (1, 0))), axis=1)
        pvalue = ecce_pvalue(np.ptp(path, axis=1), np.sqrt(self.variance * rows_per_person))
        return np.where(np.maximum(self.expected, self.found / 2) >= _FEWEST_EXPECTED * rows_per_person, pvalue, np.nan)


def sums_for_tests(uncertain: UncertainRows, into: Ints) -> Floats:
    """Anything x category x TEST_SUMS, where `into` says what each cell adds to."""
    sums = np.zeros((into.max() + 1, uncertain.n_categories, TEST_SUMS))
    for stratum, block in uncertain.blocks():
        if (category := uncertain.known[stratum]) == NOT_KNOWN:
            continue
        some, own = uncertain.probabilities(block), sums[into[uncertain.rows.cell[stratum]]]
        (found, expected, variance), residuals, is_tested = own[:, :-BINS].T, own[:, -BINS:], 1 - some[BLANK]
        weight = uncertain.weighted(is_tested, block)
        found[category] += is_tested.sum()
        expected += some @ is_tested
        variance += (some * (1 - some)) @ weight**2
        for k, probability in enumerate(some):
            residuals[k] += np.bincount(score_bin(probability), weight * ((k == category) - probability), BINS)
    return sums


def corrected(probabilities: Floats, is_known: Floats, stands_for: float) -> Floats:
    """Signed memberships of rows that share a recorded category, or have none. `is_known` marks it, as a column."""
    return np.asarray(probabilities + stands_for * (is_known - probabilities * is_known.sum()))
