"""The noise of amounts. No formula gives it, so it is learnt from recent rows, and no single amount can teach much.

A signal of amounts remembers its sums twice. In the *own* memory a window adds no more than its cell's past allows. In
the *shared* one it adds what everyone's past allows, so that holds the large amounts which a small group has not met.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.cusum import AmountStatistics, WindowStatistics
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats

# Sums begin as a rate's do: of w, w x, w², w² x, rows, and w times what returning people multiply the variance by.
# The next two are a weight and a weighted sum, whose ratio is the usual size of a deviation.
WEIGHT, TOTAL, SQUARES, CROSS, ROWS, INFLATED, SIZE_WEIGHT, SIZE, N_COMMON = range(9)
# A window may add this many times the squares that its rows usually bring, and this share of those remembered.
_USUAL_TIMES, _OWN_SHARE, _SHARED_SHARE = 2.0, 0.5, 0.25
# A cell's past counts as at least this many of everyone's rows.
_FEWEST_OWN_ROWS = 20
# The shared memory has a half-life of at least this many rows, since a tail takes that many to show.
_SHARED_HALF_LIFE = 5000
# A memory starts again once this many rows running have been this many times smaller, as after a change of unit.
# Both do once everyone's have been as many times larger, in two windows at least.
_CHANGED_ROWS, _CHANGE = 100, 3.0
# A window's variance is no longer the usual one when it is this many times as large.
_GROWN = 2.0
# With only this many rows to go by, a variance counts double.
_DOUBTFUL_ROWS = 200
_LARGEST = 1e12  # in standard deviations: its square must fit single precision

# From a window's sums and those remembered, both cell x sum. Each of the two results is cell x part.
Scatter = Callable[[Floats, Floats], tuple[Floats, Floats]]
# The window's sums, were each part's squared deviations only this share of what they are.
Tamed = Callable[[Floats, Floats, Floats], Floats]


def as_features(sums: Floats) -> Floats:
    """In the form of running sums: once for each memory, and then each one's `_changed_rows`."""
    return np.concatenate([sums, sums, np.zeros((*sums.shape[:-1], 2))], axis=-1)


def own(running: Floats) -> Floats:
    return running[..., : running.shape[-1] // 2 - 1]


def shared(running: Floats) -> Floats:
    return running[..., running.shape[-1] // 2 - 1 : -2]


def known_before(running: Floats) -> Floats:
    """For each window: the sums before it, so that its luck does not set its own noise. A first window has no such."""
    before, after = running[:, :-1], running[:, 1:]
    return np.where(before[..., [SIZE]] > 0, before, after)


def doubt(sums: Floats) -> Floats:
    """What a variance from so few rows is multiplied by."""
    return 1 + ratio(np.array(_DOUBTFUL_ROWS), sums[..., ROWS])


def growth(seen: Floats, usual: Floats) -> Floats:
    """Of a window's variance: 1, unless it has clearly grown."""
    factor = ratio(seen, usual)
    return np.where(factor > _GROWN, factor, 1)


@dataclass(frozen=True)
class Memory:
    """`scatter` gives the squared deviations and the squared weights behind them, in parts such as score bins."""

    scatter: Scatter
    tamed: Tamed
    decay: float

    def accumulate(self, before: Floats, features: Floats, is_shared: Bools) -> Floats:
        """As `Signal.accumulate`. Only the cells that are `is_shared` add to the shared memory."""
        running = np.empty((features.shape[1] + 1, *before.shape))
        running[0] = before
        for window, now in enumerate(own(features).swapaxes(0, 1), 1):
            after = running[window]
            after[:] = running[window - 1]
            of_cells, of_all, new = own(after), shared(after), now * is_shared[:, None]
            by_cell = _changed_rows(after[:, -2], now, of_cells)
            overall = _changed_rows(after[np.abs(after[:, -1]).argmax(), -1], new.sum(axis=0), of_all.sum(axis=0))
            after[:, -2], after[:, -1] = by_cell, overall
            if abs(overall) >= _CHANGED_ROWS:
                after[:] = 0
            elif (has_fallen := by_cell <= -_CHANGED_ROWS).any():
                of_cells[has_fallen], after[has_fallen, -2] = 0, 0
            usual = self._add_shared(of_all, new)
            self._add_own(of_cells, now, usual)
        return running.transpose(1, 0, 2)

    def _add_shared(self, known: Floats, now: Floats) -> Floats:
        """The result is the usual variance of a row."""
        (squares, mass), (known_squares, known_mass) = self.scatter(now, known), self.scatter(known, known)
        remembered, all_mass = known_squares.sum(), mass.sum()
        usual = ratio(remembered, known_mass.sum())
        if remembered <= 0 or known_mass.sum() < all_mass:
            # With so little past, the window's other parts say what is usual.
            is_other = np.arange(squares.size).reshape(squares.shape) != squares.argmax()
            usual = np.maximum(usual, ratio(squares[is_other].sum(), mass[is_other].sum()))
        limit = _USUAL_TIMES * usual * all_mass + _SHARED_SHARE * remembered
        if squares.sum() > limit > 0:
            now = self.tamed(now, known, _kept_shares(squares.reshape(1, -1), np.array([limit])).reshape(squares.shape))
        known *= max(self.decay, 0.5 ** (now[:, ROWS].sum() / _SHARED_HALF_LIFE))
        known += now
        return usual

    def _add_own(self, known: Floats, now: Floats, usual_of_all: Floats) -> None:
        squares, mass = self.scatter(now, known)
        remembered, known_mass = (values.sum(axis=1) for values in self.scatter(known, known))
        usual, mass = np.maximum(ratio(remembered, known_mass), usual_of_all), mass.sum(axis=1)
        least = _FEWEST_OWN_ROWS * usual * ratio(mass, now[:, ROWS])
        limit = _USUAL_TIMES * usual * mass + _OWN_SHARE * np.maximum(remembered, least)
        if (squares.sum(axis=1) > limit).any():
            now = self.tamed(now, known, _kept_shares(squares, np.where(limit > 0, limit, squares.sum(axis=1))))
        known *= self.decay
        known += now


def _changed_rows(so_far: Floats, now: Floats, known: Floats) -> Floats:
    """How many rows running have been far larger than usual or, under 0, far smaller."""
    size, usual, rows = (
        now[..., SIZE] * known[..., SIZE_WEIGHT],
        known[..., SIZE] * now[..., SIZE_WEIGHT],
        now[..., ROWS],
    )
    larger = (size > _CHANGE * usual) * (np.maximum(so_far, 0) + np.minimum(rows, _CHANGED_ROWS / 2))
    smaller = (_CHANGE * size < usual) * (np.minimum(so_far, 0) - rows)
    return np.where(now[..., SIZE_WEIGHT] > 0, larger + smaller, so_far)


def _kept_shares(squares: Floats, limit: Floats) -> Floats:
    """Of each row's parts, so that they add up to its limit at most. The largest give way first."""
    clipped = np.minimum(squares, limit[:, None])
    clipped *= np.minimum(ratio(limit, clipped.sum(axis=1)), 1)[:, None]
    return np.where(squares > 0, ratio(clipped, squares), 1)


def allowing_for_tails(statistics: WindowStatistics, seen: Floats, grown: Floats) -> AmountStatistics:
    """`seen` is the variance that a window's own rows show, and `grown` how many times noisier they are in general."""
    expected, is_evidence = statistics.variance, statistics.excess > 0
    noise = np.maximum(np.minimum(seen, expected * grown), expected)
    # The tilts suit the usual noise, so evidence from a noisier window is scaled to that.
    kept = np.where(is_evidence, np.sqrt(ratio(expected, noise)), 1)
    return AmountStatistics(
        excess=(statistics.excess * kept).clip(-_LARGEST, _LARGEST),
        variance=np.minimum(noise * kept**2, _LARGEST**2),
        skew=statistics.skew,
        usual_variance=statistics.usual_variance,
        exposure=statistics.exposure * kept,
        allowance=statistics.allowance * kept,
        surplus=((seen - noise) * kept**2).clip(0, _LARGEST**2),
    )
