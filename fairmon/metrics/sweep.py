"""Monotonic sweep calibration error (Roelofs et al. 2022), for many groups at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from fairmon.metrics.arrays import BLOCK, Bools, Floats, Ints, batches, divide, offsets_of, ranges

MAX_BINS = 1000
# Most sweeps stop early, so bin counts are tried in growing stages.
_STAGES = (1, 4, 10, 24, 56, 128, 256, 512, MAX_BINS)
_DISTINCT_EDGES = 0.3 * MAX_BINS**2
_FALL = -1e-9
_EDGES_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Paths:
    """Running weight, positive weight and residual, straight between knots. Stretch k spans bounds[k:k + 2]."""

    knots: Floats
    bounds: Ints

    @classmethod
    def chained(cls, pieces: Sequence["Paths"], origins: Floats) -> "Paths":
        """Single stretches end to end, each moved to its origin."""
        offsets = 1 + offsets_of([piece.bounds[1] for piece in pieces])
        knots = np.empty((3, offsets[-1]))
        knots[:, 0] = 0
        for k, (a, b) in enumerate(pairwise(offsets)):
            np.add(pieces[k].knots[:, 1:], origins[:, k, None], out=knots[:, a:b])
        return cls(knots, offsets[[0, -1]] - 1)

    @property
    def position(self) -> Floats:
        return np.asarray(self.knots[0])

    @property
    def outcomes(self) -> Floats:
        return np.asarray(self.knots[1])

    @property
    def residuals(self) -> Floats:
        return np.asarray(self.knots[2])

    @cached_property
    def totals(self) -> Floats:
        """Each stretch's weight, positive weight and residual."""
        return self.knots[:, self.bounds[1:]] - self.knots[:, self.bounds[:-1]]

    def thinned(self, before: float, total: float) -> "Paths":
        """One stretch with knots only at the bin edges that a sweep could ask for, if those are far fewer."""
        mass = self.position[-1]
        if len(self.position) * total < 4 * _DISTINCT_EDGES * mass:
            return self
        first, last = np.searchsorted(_every_edge(), [before / total, (before + mass) / total])
        edges = np.concatenate([[0], (_every_edge()[first:last] * total - before).clip(0, mass), [mass]])
        steps = np.arange(len(self.position), dtype=np.float64)
        # Rows with no weights or ties are one step apart, which saves a search.
        step = edges if mass == steps[-1] and (self.position == steps).all() else np.interp(edges, self.position, steps)
        below = np.minimum(step.astype(np.intp), len(steps) - 2)
        left, knots = self.knots.take(below, axis=1), self.knots.take(below + 1, axis=1)
        knots -= left
        knots *= step - below
        knots += left
        return Paths(knots, np.array([0, len(edges) - 1]))


def sweep(paths: Paths) -> tuple[Floats, Ints]:
    """Each group's MSCE, and the number of equal-mass bins behind it."""
    start, mass = paths.position[paths.bounds[:-1]], paths.totals[0]
    bins = _most_rising_bins(paths, start, mass)
    error = np.empty(len(bins))
    for batch in batches(bins, _EDGES_AT_ONCE):
        counts = bins[batch] + 1
        width = mass[batch] / bins[batch]
        edges = np.repeat(start[batch], counts) + ranges(0 * counts, counts) * np.repeat(width, counts)
        firsts = offsets_of(counts)[:-1]
        gaps = np.diff(np.interp(edges, paths.position, paths.residuals), prepend=0.0)
        gaps[firsts] = 0
        error[batch] = np.sqrt(np.add.reduceat(gaps**2, firsts) / bins[batch]) / width
    return error, bins


def _most_rising_bins(paths: Paths, start: Floats, mass: Floats) -> Ints:
    bins = np.full(len(mass), MAX_BINS)
    undecided = _ever_falls(paths)
    for fewest, most in pairwise(_STAGES):
        active = np.flatnonzero(undecided)
        if not len(active):
            break
        share, count, comparable = _edges(fewest + 1, most)
        for batch in batches(np.full(len(active), len(share)), _EDGES_AT_ONCE):
            group = active[batch]
            outcomes = np.interp(start[group, None] + mass[group, None] * share, paths.position, paths.outcomes)
            falls = (np.diff(outcomes, n=2) * count[:-2] < _FALL * mass[group, None]) & comparable
            stopped = falls.any(axis=1)
            bins[group[stopped]] = count[falls[stopped].argmax(axis=1)] - 1
            undecided[group[stopped]] = False
    return bins


def _ever_falls(paths: Paths) -> Bools:
    """False for groups whose outcome rate never falls, as in many tiny ones: they need no sweep."""
    if len(paths.position) > 2 * BLOCK + 1:
        return np.ones(len(paths.bounds) - 1, bool)
    mass = np.diff(paths.position)
    weighed = np.flatnonzero(mass > 0)
    rate = divide(np.diff(paths.outcomes)[weighed], mass[weighed])
    group = np.searchsorted(paths.bounds, weighed, side="right") - 1
    falls = (np.diff(rate) < _FALL) & (np.diff(group) == 0)
    return np.bincount(group[1:][falls], minlength=len(paths.bounds) - 1) > 0


@cache
def _edges(fewest: int, most: int) -> tuple[Floats, Ints, Bools]:
    """The edges of each bin count end to end, their count, and where three in a row share one count."""
    counts = np.arange(fewest, most + 1)
    count = np.repeat(counts, counts + 1)
    return ranges(0 * counts, counts + 1) / count, count, count[:-2] == count[2:]


@cache
def _every_edge() -> Floats:
    counts = np.arange(MAX_BINS // 2, MAX_BINS) + 1  # every smaller count divides one of these
    edges = np.sort(ranges(0 * counts, counts) / np.repeat(counts, counts))
    return edges[1:][edges[1:] > edges[:-1]]
