"""One input's people by cell and bin. The bins depend on no other window, so the order of arrival cannot matter."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.input_faults import BINS_PER_DOUBLING, ValueBins

# No cell, value or band of values is stored for fewer people than this.
FEWEST_TO_STORE = 5
# Added to a band's number to keep it above 0. The fraction puts a power of two in the same band in every engine.
BAND_OFFSET = 5000 + 1e-9


class BinKind(IntEnum):
    MISSING = 0
    RARE = 1  # values that are not kept
    BAND = 2  # numbers of about one size
    NUMBER = 3
    WORD = 4


def band_of(numbers: Floats) -> Ints:
    """Bands are numbered in the order of their values, and 0 is for zero."""
    size = np.floor(BINS_PER_DOUBLING * np.log2(np.where(numbers, np.abs(numbers), 1)) + BAND_OFFSET)
    return np.asarray(np.sign(numbers) * size, np.int64)


def middle_of(bands: Ints) -> Floats:
    return np.asarray(np.sign(bands) * 2 ** ((np.abs(bands) - int(BAND_OFFSET) + 0.5) / BINS_PER_DOUBLING))


@dataclass(frozen=True)
class InputCounts:
    """The first two bins are always those of missing and of rare values."""

    kinds: Ints
    values: Floats  # for each bin: its number, the middle of its band, or the digest of its word
    people: Floats  # cell x bin, or cell x step x bin

    @classmethod
    def of(cls, kinds: Ints, values: Floats, cells: Ints, people: Ints, n_cells: int) -> "InputCounts":
        """From entries that each have a bin, a cell and its people there."""
        kinds, values, place = _distinct_bins(kinds, values)
        counts = np.bincount(cells * len(kinds) + place, people, n_cells * len(kinds))
        return cls(kinds, values, counts.reshape(n_cells, -1).astype(np.float64))

    @classmethod
    def stacked(cls, pieces: Sequence[tuple[int, Ints, "InputCounts"]], n_cells: int, n_steps: int) -> "InputCounts":
        """Each piece comes with its step, and the numbers of its cells."""
        kinds, values, place = _distinct_bins(
            np.concatenate([np.zeros(0, np.int64), *(piece.kinds for *_, piece in pieces)]),
            np.concatenate([np.zeros(0), *(piece.values for *_, piece in pieces)]),
        )
        people, first = np.zeros((n_cells, n_steps, len(kinds))), 0
        for step, cells, piece in pieces:
            people[:, step][cells[:, None], place[first : first + len(piece.kinds)]] += piece.people
            first += len(piece.kinds)
        return cls(kinds, values, people)

    @classmethod
    def unpacked(cls, packed: bytes, n_bins: int) -> "InputCounts":
        raw = zlib.decompress(packed)
        whole = np.frombuffer(raw, "<i4", offset=8 * n_bins).reshape(-1, n_bins)
        return cls(whole[0].astype(np.int64), np.frombuffer(raw, "<f8", n_bins), whole[1:].astype(np.float64))

    def packed(self) -> bytes:
        whole = np.vstack([self.kinds, self.people]).astype("<i4")
        return zlib.compress(self.values.astype("<f8").tobytes() + whole.tobytes(), 1)

    def without_rare_bands(self) -> "InputCounts":
        """Neighbouring bands are joined until each has enough people, and take the value of their median."""
        sizes, runs = self.people.sum(axis=0).tolist(), list[list[int]]()
        run, n_people = list[int](), 0.0
        for band in np.flatnonzero(self.kinds == BinKind.BAND).tolist():
            run.append(band)
            if (n_people := n_people + sizes[band]) >= FEWEST_TO_STORE:
                runs.append(run)
                run, n_people = [], 0
        target = np.arange(len(sizes))
        if runs:
            runs[-1] += run
        else:
            target[run] = BinKind.RARE
        for run in (run for run in runs if len(run) > 1):
            below_half = sum(sizes[band] for band in run) / 2
            target[run] = next(band for band in run if (below_half := below_half - sizes[band]) <= 0)
        kept = np.unique(target)
        return InputCounts(self.kinds[kept], self.values[kept], self.people @ (target[:, None] == kept))

    @property
    def is_number(self) -> Bools:
        return np.asarray((self.kinds == BinKind.BAND) | (self.kinds == BinKind.NUMBER))

    @property
    def is_exact(self) -> Bools:
        return np.asarray(self.kinds >= BinKind.NUMBER)

    @property
    def bins(self) -> ValueBins:
        """As `find_fault` takes them."""
        return ValueBins(np.zeros(0, np.int64), self.is_exact, np.where(self.is_number, self.values, np.nan))


def _distinct_bins(kinds: Ints, values: Floats) -> tuple[Ints, Floats, Ints]:
    """In order of kind and value, with each given bin's place. NumPy sorts complex numbers as such pairs."""
    pairs, place = np.unique(np.append([BinKind.MISSING, BinKind.RARE], kinds + 1j * values), return_inverse=True)
    return pairs.real.astype(np.int64), pairs.imag, place[2:]
