"""What an engine hands to the kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints, offsets_of

UNLABELLED = 2
# A row's state is 2 * label + decision.
STATES = 6


@dataclass(frozen=True)
class Rows:
    """Rows in runs, each of one cell, label and decision.

    A cell is one combination of all attributes within one window. Runs are never empty, and come in any order.
    """

    cell: Ints
    label: Ints
    decision: Ints
    length: Ints
    score: Floats
    weight: Floats | None = None
    person: NDArray[np.uint64] | None = None

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.length)

    @property
    def state(self) -> Ints:
        return 2 * self.label + self.decision

    def per_row(self, per_run: Ints) -> Ints:
        return np.repeat(per_run, self.length)
