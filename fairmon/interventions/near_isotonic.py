"""The path of near-isotonic regression (Tibshirani et al. 2011), in O(n log n)."""

from heapq import heapify, heappop, heappush
from math import log

import numpy as np
from scipy.special import softmax, xlogy

from fairmon.metrics.arrays import Floats, Ints

# A model whose BIC is this much above the best has under a millionth of its weight.
_NEGLIGIBLE = 28.0


def near_isotonic_ensemble(events: Floats, mass: Floats) -> tuple[Ints, Floats]:
    """Where each step begins, and its value. The inputs are totals by distinct score, in order."""
    starts = np.flatnonzero(np.diff(events / mass, prepend=-1))
    events, mass = np.add.reduceat(events, starts), np.add.reduceat(mass, starts)
    # Each fall between neighbours is penalised until they merge, and merged blocks never part.
    falls = np.concatenate([[0], np.diff(events / mass) < 0, [0]])
    merges, penalties, best_fits = _path(events, mass, falls)
    merged_at = np.full(len(mass) + 1, len(merges) + 1)
    merged_at[merges] = np.arange(1, len(merges) + 1)
    totals, price = np.pad(np.cumsum([events, mass], axis=1), ((0, 0), (1, 0))), log(max(mass.sum(), 2))

    def model(step: int) -> tuple[float, Ints, Floats]:
        bounds = np.flatnonzero(merged_at > step)
        hits, count = np.diff(totals[:, bounds])
        values = ((hits - penalties[step] * np.diff(falls[bounds])) / count.clip(1e-300)).clip(0, 1)
        inside = values.clip(1e-12, 1 - 1e-12)
        return len(values) * price - 2 * np.sum(xlogy(hits, inside) + xlogy(count - hits, 1 - inside)), bounds, values

    # Block means fit at least as well as any penalised values, which rules out nearly all of the path unseen.
    lowest = (len(mass) - np.arange(len(merges) + 1)) * price - 2 * best_fits
    is_breakpoint = np.diff(penalties, append=np.inf) > 1e-9
    likely = is_breakpoint & (penalties > 0) & (lowest < model(len(merges))[0] + _NEGLIGIBLE)
    models = [model(step) for step in np.union1d(np.flatnonzero(likely), [len(merges)])]
    finest = models[0][1][:-1]
    spread = [values[np.searchsorted(bounds, finest, side="right") - 1] for _, bounds, values in models]
    return starts[finest], (softmax([-bic / 2 for bic, _, _ in models]) @ np.array(spread)).clip(0, 1)


def _path(events: Floats, mass: Floats, falls: Ints) -> tuple[list[int], Floats, Floats]:
    """The boundaries in the order they vanish; and before and after each, the penalty and the block means' fit."""
    size, hits, count, fall = len(mass), events.tolist(), mass.tolist(), falls.tolist()
    before, after = list(range(-1, size)), list(range(1, size + 2))
    due = [np.inf] * (size + 1)

    def meeting(right: int) -> float:
        """The penalty at which the blocks on either side of a boundary reach one value."""
        left = before[right]
        closing = (fall[right] - fall[left]) / count[left] - (fall[after[right]] - fall[right]) / count[right]
        gap = hits[left] / count[left] - hits[right] / count[right]
        due[right] = gap / closing if closing else 0.0 if abs(gap) < 1e-12 else np.inf
        return due[right]

    def fit(k: int) -> float:
        rate = hits[k] / count[k]
        return hits[k] * log(rate) + (count[k] - hits[k]) * log(1 - rate) if 0 < rate < 1 else 0.0

    heap = [(meeting(k), k) for k in range(1, size)]
    heapify(heap)
    fits = [fit(k) for k in range(size)]
    merges, penalties, best_fits = [], [0.0], [sum(fits)]
    while heap and heap[0][0] < np.inf:
        penalty, right = heappop(heap)
        if penalty != due[right]:
            continue
        left, beyond = before[right], after[right]
        hits[left] += hits[right]
        count[left] += count[right]
        after[left], before[beyond], due[right] = beyond, left, np.inf
        parted, fits[left] = fits[left] + fits[right], fit(left)
        merges.append(right)
        penalties.append(max(penalty, penalties[-1]))
        best_fits.append(best_fits[-1] + fits[left] - parted)
        for boundary in (left, beyond):
            if 0 < boundary < size:
                heappush(heap, (meeting(boundary), boundary))
    return merges, np.array(penalties), np.array(best_fits)
