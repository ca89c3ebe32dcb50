"""The rows of one population, with each control as small whole numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints, Keys, is_first, order_of
from fairmon.metrics.rows import NOBODY

# A number with no more values than this, such as a grade, can be matched exactly.
FEW_VALUES = 30
_SLICES, _BANDS = 256, 16


@dataclass(frozen=True)
class Control:
    """Level 0 is a blank. A number's other levels are its values in rising order, or thin slices of them."""

    level: NDArray[np.uint16]
    n_levels: int
    is_number: bool

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Control":
        """Floats are numbers, with NaN for a blank. Integers number the categories, with 0 for a blank."""
        if values.dtype.kind != "f":
            is_present = np.bincount(values, minlength=1) > 0
            is_present[0] = True
            level = (np.cumsum(is_present) - 1).astype(np.uint16)
            return cls(level.take(values), int(is_present.sum()), is_number=False)
        is_blank = np.isnan(values)
        ordered = np.sort(values)[: len(values) - int(is_blank.sum())]
        starts = ordered[is_first(ordered)]
        if len(starts) > _SLICES:
            cuts = ordered[np.arange(_SLICES) * len(ordered) // _SLICES]
            # A value that fills a slice, such as a debt of 0, has that slice to itself.
            after_common = np.searchsorted(starts, cuts[~is_first(cuts)], "right").clip(max=len(starts) - 1)
            starts = np.union1d(cuts, starts[after_common])
        level = np.searchsorted(starts, values, "right").astype(np.uint16)
        level[is_blank] = 0
        return cls(level, len(starts) + 1, is_number=True)

    @property
    def is_continuous(self) -> bool:
        return self.is_number and self.n_levels - 1 > FEW_VALUES

    def take(self, index: Ints) -> "Control":
        return replace(self, level=self.level.take(index))

    def in_bands(self) -> "Control":
        """With few enough levels to be tabulated."""
        if not self.is_continuous:
            return self
        band = np.append(0, 1 + np.arange(self.n_levels - 1) * _BANDS // (self.n_levels - 1)).astype(np.uint16)
        return Control(band.take(self.level), _BANDS + 1, is_number=True)


@dataclass(frozen=True)
class Sample:
    """An entry is one row, or several that are alike in all but weight."""

    cell: Ints  # counted within the population
    outcome: NDArray[Any]  # the decision, or in floating point an amount
    controls: Sequence[Control]
    weight: Floats
    squares: Floats  # the sum of its rows' squared weights
    n_rows: Floats
    person: Keys | None

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def has_amounts(self) -> bool:
        return self.outcome.dtype.kind == "f"

    def take(self, index: Ints) -> "Sample":
        return Sample(
            self.cell.take(index),
            self.outcome.take(index),
            [control.take(index) for control in self.controls],
            self.weight[index],
            self.squares[index],
            self.n_rows[index],
            None if self.person is None else self.person.take(index),
        )

    def collapsed(self, stratum: Ints) -> tuple["Sample", Ints]:
        """With one entry for each cell, stratum and decision, and each entry's stratum."""
        entry, size = renumbered(np.asarray((self.cell * (int(stratum.max()) + 1) + stratum) * 2 + self.outcome))
        example = np.empty(size, np.int64)
        example[entry] = np.arange(len(entry))
        weight, squares, n_rows = (
            np.asarray(np.bincount(entry, x), np.float64) for x in (self.weight, self.squares, self.n_rows)
        )
        return replace(self.take(example), weight=weight, squares=squares, n_rows=n_rows), stratum[example]

    def draws(self) -> Keys:
        """A random-looking number for each row, which its place among the rows cannot change. A person has one."""
        if self.person is not None and not (self.person == NOBODY).any():
            return _mixed(self.person)
        if self.has_amounts:
            # Ranks, since amounts are in the scale's terms, which must not change a figure.
            key = _mixed(
                _mixed(self.cell.view(np.uint64)) + np.unique(self.outcome, return_inverse=True)[1].view(np.uint64)
            )
        else:
            key = _mixed((2 * self.cell + self.outcome).view(np.uint64))
        relative_weight = (self.weight / self.weight.max()).astype(np.float32).view(np.uint32)
        named = [] if self.person is None else [self.person]
        for column in (relative_weight, *named, *(control.level for control in self.controls)):
            key = _mixed(key + column)
        # Rows with one key are interchangeable, so any order among them will do.
        order = order_of(key)
        place = np.arange(len(key))
        key[order] += (place - np.maximum.accumulate(place * is_first(key[order]))).view(np.uint64)
        return _mixed(key if self.person is None else np.where(self.person == NOBODY, key, self.person))


def renumbered(code: Ints) -> tuple[Ints, int]:
    """Each code's rank among the distinct ones, and how many there are."""
    if code.max() > 4 * len(code) + 4096:
        distinct, rank = np.unique(code, return_inverse=True)
        return rank, len(distinct)
    ranks = np.cumsum(np.bincount(code) > 0)
    return (ranks - 1).take(code), int(ranks[-1])


def _mixed(keys: Keys) -> Keys:
    """Every bit of a key affects the high and the low bits of the result."""
    keys = (keys + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys ^= keys >> np.uint64(32)
    keys *= np.uint64(0xD6E8FEB86659FD93)
    keys ^= keys >> np.uint64(32)
    return keys
