"""Each cell's labelled rows in score order. They are sorted once, and every group's order is merged from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import BLOCK, Floats, Ints, Keys, batches, in_parallel, is_first, offsets_of, ranges
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.stretches import LABEL_BIT, pack, put_in_order

_SAMPLE_EVERY = 64
# Pieces of this length are quicker to copy whole than row by row.
_LONG_PIECE = 256


@dataclass(frozen=True)
class SortedCells:
    cell: Ints  # those with labelled weight, in rising order
    total_weight: Floats
    offsets: Ints
    keys: Keys  # see `pack`
    weight: Floats | None

    @classmethod
    def of(cls, rows: Rows, carried: Floats | None = None) -> "SortedCells":
        """Any `carried` values, which may be negative, go with the rows in place of their weights."""
        carried = rows.weight if carried is None else carried
        stratum_weight = rows.length * 1.0 if rows.weight is None else np.add.reduceat(rows.weight, rows.offsets[:-1])
        strata = np.flatnonzero((rows.label != UNLABELLED) & (stratum_weight > 0))
        strata = strata[rows.cell[strata].argsort(kind="stable")]
        firsts = np.flatnonzero(is_first(rows.cell[strata]))
        stratum_offsets = np.append(firsts, len(strata))
        offsets = offsets_of(rows.length[strata])[stratum_offsets]
        keys, weight = np.empty(offsets[-1], np.uint64), None if carried is None else np.empty(offsets[-1])

        def fill(batch: slice) -> None:
            some = strata[stratum_offsets[batch.start] : stratum_offsets[batch.stop]]
            own = slice(offsets[batch.start], offsets[batch.stop])
            scores, weights = _pieces(rows.score, carried, rows.offsets[some], rows.offsets[some + 1])
            keys[own] = pack(scores, np.repeat(rows.label[some] == 1, rows.length[some]))
            put_in_order(keys[own], weights, (offsets[batch.start : batch.stop + 1] - own.start).tolist())
            if weight is not None:
                weight[own] = weights

        list(in_parallel(fill, batches(np.diff(offsets), BLOCK), len(keys)))
        total_weight = np.add.reduceat(stratum_weight[strata], firsts)
        return cls(rows.cell[strata[firsts]], total_weight, offsets, keys, weight)._with_common_ties_pooled()

    def _with_common_ties_pooled(self) -> "SortedCells":
        """If that saves much: the rows of one cell, score and label as one weighted row."""
        first = is_first(self.keys)
        first[self.offsets[:-1]] = True
        if np.count_nonzero(first) >= len(first) / 2:
            return self
        firsts = np.flatnonzero(first)
        weight = (
            np.diff(firsts, append=len(first)) * 1.0 if self.weight is None else np.add.reduceat(self.weight, firsts)
        )
        return replace(self, offsets=np.searchsorted(firsts, self.offsets), keys=self.keys[firsts], weight=weight)

    def collect(self, starts: Ints, ends: Ints) -> tuple[Keys, Floats | None]:
        """A copy of some ranges of rows."""
        return _pieces(self.keys, self.weight, starts, ends)

    def cuts(self, cells: Ints, size: int = BLOCK) -> Ints:
        """Boundary x cell: where these cells, by their place in `cell`, pass from one block of scores to the next."""
        keys, starts, ends = self.keys, self.offsets[cells], self.offsets[cells + 1]
        offsets = offsets_of(ends - starts)
        sampled = np.arange(0, offsets[-1], _SAMPLE_EVERY)
        sample = np.sort(keys[sampled + (starts - offsets[:-1])[np.searchsorted(offsets, sampled, "right") - 1]])
        tops = sample[size // _SAMPLE_EVERY :: size // _SAMPLE_EVERY] | LABEL_BIT
        inner = np.array([a + keys[a:b].searchsorted(tops, "right") for a, b in zip(starts, ends, strict=True)])
        return np.vstack([starts, inner.T, ends])


def _pieces(
    values: NDArray[Any], weights: Floats | None, starts: Ints, ends: Ints
) -> tuple[NDArray[Any], Floats | None]:
    if (lengths := ends - starts).sum() < _LONG_PIECE * len(starts):
        index = ranges(starts, lengths)
        return values.take(index), None if weights is None else weights.take(index)
    pieces = list(map(slice, starts.tolist(), ends.tolist()))
    joined = np.concatenate([values[piece] for piece in pieces])
    return joined, None if weights is None else np.concatenate([weights[piece] for piece in pieces])
