"""Rows with the probability of each group, and the passes over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import BLOCK, Floats, Ints
from fairmon.metrics.kernel import InMemory, Passes
from fairmon.metrics.rows import Rows

NOT_KNOWN = -1
# The last two categories: what the named probabilities leave over, and rows that have none.
LEFT_OVER, BLANK = -2, -1
# What rounding to two decimals can add to one probability, or take from it.
_ROUNDING = 0.005 + 1e-6
# A block holds a few arrays with a line for each category.
_BLOCK = BLOCK // 4

Result = TypeVar("Result")


@dataclass(frozen=True)
class UncertainRows:
    """Here a cell crosses the ordinary attributes alone. A category is one group of the estimated attribute."""

    rows: Rows
    columns: Sequence[NDArray[np.float32]]  # each named category's probabilities as written, with NaN for a blank
    place: Ints | None  # of each row
    known: Ints  # of each stratum: the category that is recorded for it, or NOT_KNOWN

    def blocks(self) -> Iterator[tuple[int, slice]]:
        """Runs of rows, each with the one stratum that holds it."""
        offsets = self.rows.offsets.tolist()
        for stratum in range(len(offsets) - 1):
            for begin in range(offsets[stratum], offsets[stratum + 1], _BLOCK):
                yield stratum, slice(begin, min(begin + _BLOCK, offsets[stratum + 1]))

    @property
    def n_categories(self) -> int:
        return len(self.columns) - LEFT_OVER

    def n_overlapping(self) -> int:
        """The rows whose probabilities add up to more than rounding explains."""
        totals = (
            reduce(add, (np.fmax(column[begin : begin + BLOCK], 0) for column in self.columns))
            for begin in range(0, len(self.rows.score), BLOCK)
        )
        return sum(int(np.count_nonzero(total > most_total(len(self.columns)))) for total in totals)

    def probabilities(self, block: slice) -> Floats:
        return completed([column[block] for column in self.columns])

    def weighted(self, values: Floats, block: slice) -> Floats:
        return values if self.rows.weight is None else values * self.rows.weight[block]


def most_total(n_columns: int) -> float:
    """What a row's probabilities can add up to by rounding alone."""
    return 1 + _ROUNDING * n_columns


def completed(columns: Sequence[NDArray[np.float32]]) -> Floats:
    """Category x row. With LEFT_OVER and BLANK, and rounding undone, each row's probabilities add up to 1."""
    found, least = np.zeros((len(columns) - LEFT_OVER, len(columns[0]))), 1 - _ROUNDING * len(columns)
    named = found[:LEFT_OVER]
    for line, column in zip(named, columns, strict=True):
        line[:] = column
    total = named.sum(axis=0)
    if not total.min() >= least:
        has_blank = np.isnan(total)
        total = np.nan_to_num(named, copy=False).sum(axis=0)
        is_short = total < least
        # A blank is 0 only where the others prove it. Zeros throughout are how some tools write "not found".
        is_blank = is_short & (has_blank | ((total == 0) & (len(named) > 2)))
        named[:, is_blank] = 0
        found[BLANK], found[LEFT_OVER] = is_blank, (1 - total) * (is_short & ~is_blank)
        total[is_short] = 1
    named *= 1 / total
    return found


class UncertainPasses(Passes, Protocol):
    @property
    def names_people(self) -> bool: ...

    def each(self, task: Callable[[UncertainRows], Result], *, whole_people: bool = False) -> Iterable[Result]:
        """The task's results on pieces that hold each row once. With `whole_people`, no person is in two."""

    def at_pooled_rates(self, family: int) -> "UncertainPasses": ...


@dataclass(frozen=True)
class UncertainInMemory(InMemory):
    uncertain: UncertainRows

    @property
    def names_people(self) -> bool:
        return self.rows.person is not None

    def each(self, task: Callable[[UncertainRows], Result], *, whole_people: bool = False) -> Iterable[Result]:
        return [task(replace(self.uncertain, rows=self.rows))]
