"""What an engine hands to the kernel."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import frexp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Bools, Floats, Ints, offsets_of

UNLABELLED = 2
# A row's state is 2 * label + decision.
STATES = 6
# A row about nobody known is a person of its own.
NOBODY = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Rows:
    """Rows in strata, each of one cell, label and decision.

    A cell is one combination of all attributes within one window. Strata are never empty, and come in any order.
    """

    cell: Ints
    label: Ints
    decision: Ints
    length: Ints
    score: Floats
    weight: Floats | None = None
    person: NDArray[np.uint64] | None = None  # or NOBODY
    treated: Bools | None = None  # for each stratum. A treated one is unlabelled.
    amount: Floats | None = None  # for regression, the true one. An unlabelled row has any finite number.

    @classmethod
    def in_strata(
        cls,
        slot: Ints,
        score: Floats,
        weight: Floats | None = None,
        person: NDArray[np.uint64] | None = None,
        amount: Floats | None = None,
    ) -> "Rows":
        """From rows in any order, each with its `slot`."""
        order = np.argsort(slot, kind="stable")
        slots, length = np.unique(slot, return_counts=True)
        cell, state = np.divmod(slots, STATES)
        weight, person = (None if weight is None else weight[order]), (None if person is None else person[order])
        amount = None if amount is None else amount[order]
        return cls(cell, state // 2, state % 2, length, score[order], weight, person, amount=amount)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.length)

    @property
    def state(self) -> Ints:
        return 2 * self.label + self.decision

    @property
    def slot(self) -> Ints:
        """Cell and state in one number."""
        return self.cell * STATES + self.state

    def per_row(self, per_stratum: Ints) -> Ints:
        return np.repeat(per_stratum, self.length)

    def rescaled(self) -> "Rows":
        """With weights whose squares cannot overflow."""
        if self.weight is None:
            return self
        unit = weight_unit(self.weight.min(where=self.weight > 0, initial=np.inf), self.weight.max(initial=0))
        return self if unit == 1 else replace(self, weight=self.weight / unit)


class Treated(NamedTuple):
    """Each group's treated rows. They are among its unlabelled ones, but no label is awaited for them."""

    sums: Floats  # group x (rows, weight, squared weights) x decision
    # Group x decision, over the rows whose labels are in: the share that was treated, and the rows that it is worth.
    share: Floats
    size: Floats

    @property
    def rows(self) -> Floats:
        return self.sums[:, 0]

    @property
    def weight(self) -> Floats:
        return self.sums[:, 1]


def weight_unit(smallest: float, largest: float) -> float:
    """The power of two to divide weights by so that their squares stay in range, given those above zero."""
    low, high = frexp(smallest)[1], frexp(largest)[1]
    if max(-low, high) < 100:
        return 1.0
    return 2.0 ** (max((low + high) // 2, high - 350) - 1)
