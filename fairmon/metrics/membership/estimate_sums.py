"""What a monitor stores of an estimated group beside the usual totals. All of it adds up over windows and cells."""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Floats
from fairmon.metrics.membership.known_sample import TEST_SUMS
from fairmon.metrics.rows import STATES
from fairmon.metrics.totals import BINS

# sql/auditor_views.sql reads the first.
_UNSEEN, _WITHOUT_PLACE, _CORRECTED, _N_COUNTS = range(4)
_WEIGHTED = slice(_N_COUNTS, _N_COUNTS + STATES)
_TESTS = slice(_WEIGHTED.stop, _WEIGHTED.stop + TEST_SUMS)
_BIN_SQUARES = slice(_TESTS.stop, _TESTS.stop + BINS)


@dataclass(frozen=True)
class EstimateSums:
    """The last axis is the list `estimate_sums`. It is all 0 for an ordinary group."""

    packed: Floats

    @classmethod
    def of(
        cls,
        *,
        unseen_rows: Floats,
        rows_without_place: Floats,
        corrected_rows: Floats,
        weighted: Floats,
        tests: Floats,
        bin_squares: Floats,
        products: Floats,
    ) -> "EstimateSums":
        counts = [unseen_rows, rows_without_place, corrected_rows]
        return cls(np.column_stack([*counts, weighted, tests, bin_squares, products.reshape(len(products), -1)]))

    @property
    def unseen_rows(self) -> Floats:
        """The expected rows in windows whose regression could not tell the group from the others."""
        return self.packed[..., _UNSEEN]

    @property
    def rows_without_place(self) -> Floats:
        return self.packed[..., _WITHOUT_PLACE]

    @property
    def corrected_rows(self) -> Floats:
        """The expected rows that a known sample stands for."""
        return self.packed[..., _CORRECTED]

    @property
    def tests(self) -> Floats:
        """For the test of the group's probabilities against a known sample: see `sums_for_tests`."""
        return self.packed[..., _TESTS]

    @property
    def weighted(self) -> Floats:
        """For each state: the weight, if rows are shared out by their probabilities."""
        return self.packed[..., _WEIGHTED]

    @property
    def bin_squares(self) -> Floats:
        """For each score bin: the squared signed weights of labelled rows."""
        return self.packed[..., _BIN_SQUARES]

    @property
    def products(self) -> Floats:
        """State x category: the sum of the group's signed weight times that category's."""
        return self.packed[..., _BIN_SQUARES.stop :].reshape(*self.packed.shape[:-1], STATES, -1)
