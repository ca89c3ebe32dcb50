"""Confidence limits and the distributions behind them."""

from functools import cache

import numpy as np

from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.distributions import betaincinv, ndtr

Z95, Z99 = 1.959963984540054, 2.5758293035489004
# The mean range of a standard Brownian motion: ECCE of calibrated scores, in sigmas.
MEAN_RANGE = float(np.sqrt(8 / np.pi))

Limits = tuple[Floats, Floats]


def range_tail(x: Floats) -> Floats:
    """The chance that a standard Brownian motion's range exceeds x (Feller 1951)."""
    k = np.arange(1, 33)  # the next term is below 1e-20 from x = 0.3 on
    series = 8 * ((-1.0) ** (k - 1) * k * ndtr(-k * x[..., None])).sum(axis=-1)
    return np.where(x < 0.3, 1.0, series.clip(0, 1))


def range_quantiles(tail: Floats) -> Floats:
    """The ranges that are exceeded with these chances."""
    return np.interp(np.log(tail), *_range_table())


def range_quantile(tail: float) -> float:
    return float(range_quantiles(np.array(tail)))


@cache
def _range_table() -> tuple[Floats, Floats]:
    grid = np.linspace(9, 1, 801)
    return np.log(range_tail(grid)), grid


def clopper_pearson(rate: Floats, size: Floats, tail: Floats) -> Limits:
    """Exact binomial limits, each missed with chance `tail` at most. They hold far out in the tails."""
    hits, misses = rate * size, (1 - rate) * size
    low = np.where(hits == 0, 0, betaincinv(hits, misses + 1, tail))
    high = np.where(misses == 0, 1, 1 - betaincinv(misses, hits + 1, tail))
    return low, high


def binomial_limits(rate: Floats, size: Floats, z: Floats | float) -> Limits:
    """Clopper and Pearson's limits in closed form, each missed as often as a normal variable exceeds `z`.

    The cube root of an F ratio is nearly normal (Paulson's approximation), even for a handful of events.
    """

    def lower(hits: Floats, misses: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            a, b = 1 / (9 * hits), 1 / (9 * (misses + 1))
            room = (1 - a) ** 2 - z * z * a
            root = room / ((1 - a) * (1 - b) + z * np.sqrt(a * (1 - b) ** 2 + b * room))
            odds = np.where((a >= 1) | (room <= 0), 0, root * root * root * hits / (misses + 1))
        return np.asarray(odds / (1 + odds))

    hits, misses = rate * size, (1 - rate) * size
    return lower(hits, misses), 1 - lower(misses, hits)


def wilson(rate: Floats, size: Floats) -> Limits:
    """95% limits with a continuity correction: close to the exact ones, at a hundredth of their cost."""

    def lower(share: Floats) -> Floats:
        share = np.maximum(share - 0.5 / size, 0)
        spread = Z95 * np.sqrt(share * (1 - share) * size + Z95**2 / 4)
        return np.maximum((share * size + Z95**2 / 2 - spread) / (size + Z95**2), 0)

    return np.minimum(lower(rate), rate), np.maximum(1 - lower(1 - rate), rate)


def difference_limits(
    a: Floats, a_limits: Limits, b: Floats, b_limits: Limits, correlation: Floats | float = 0.0
) -> Limits:
    """Limits of a - b from those of two rates (MOVER, Newcombe 1998)."""

    def combined(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0)))

    (a_low, a_high), (b_low, b_high) = a_limits, b_limits
    return a - b - combined(a - a_low, b_high - b), a - b + combined(a_high - a, b - b_low)


def ratio_limits(a: Floats, a_limits: Limits, b: Floats, b_limits: Limits, correlation: Floats | float = 0.0) -> Limits:
    """Limits of a / b: the ratios r for which the limits of a - r b hold zero (Donner and Zou 2012)."""

    def lower(top: Floats, top_low: Floats, bottom: Floats, bottom_high: Floats) -> Floats:
        near, far = top_low * (2 * top - top_low), bottom_high * (2 * bottom - bottom_high)
        product = top * bottom - correlation * (top - top_low) * (bottom_high - bottom)
        root = np.sqrt(np.maximum(product**2 - near * far, 0))
        return np.where(near == 0, 0, divide(near, product + root))

    with np.errstate(divide="ignore"):
        return lower(a, a_limits[0], b, b_limits[1]), 1 / lower(b, b_limits[0], a, a_limits[1])
