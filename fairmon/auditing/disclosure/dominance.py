"""However many people a mean of amounts is over, it tells of one of them if that one holds nearly all of the total."""

import numpy as np

from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import Mean

# One row dominates when the sum of squares is worth fewer rows than this: it holds 95% of that sum,
_FEWEST_ROWS_IN_SQUARES = 1.1
# and dominates the plain total too if that is at most this many times its own amount.
_MOST_TOTAL = 1.25
# How much repeated people widen a variance is known only roughly.
_MOST_ROWS_PER_WIDENING = 1.5


def people_behind(measured: Measurement, mean: str) -> Ints:
    """For a mean that a tier of disclosure rests on. Where one row dominates, it counts as being about one person."""
    people, amounts, means = measured.means[mean].people, measured.amounts, measured.means
    if amounts is None or mean not in ("selection_rate", "base_rate"):
        return people
    if mean == "selection_rate":
        is_dominated = _holds_total(amounts.scores, means["mean_score"])
    else:
        # The root of the mean squared error gives the largest error once that holds the squares.
        is_dominated = _holds_squares(amounts.errors, means["mae"].value, means[mean].count)
        is_dominated |= _holds_total(amounts.labels, means["mean_label"])
    return np.where(is_dominated, np.minimum(people, 1), people)


def dominant(amounts: Floats, *, in_total: bool) -> int | None:
    """The same rule for amounts in hand: the place of one that holds their squares, and their total too if asked."""
    squares = amounts**2
    holds = squares.sum() ** 2 < _FEWEST_ROWS_IN_SQUARES * (squares @ squares)
    holds &= not in_total or abs(amounts.sum()) < _MOST_TOTAL * np.sqrt(squares.sum())
    return int(squares.argmax()) if holds else None


def telling_spreads(measured: Measurement) -> dict[str, Bools]:
    """By tier, the groups among whose peers one row makes nearly all of the variance, which so gives its amount.

    That variance follows from any of their intervals, and from a gap in standard deviations.
    """
    if (amounts := measured.amounts) is None:
        return {}

    def is_telling(spread: Spread, mean: str) -> Bools:
        found = (spread.deviation > 0) & (measured.means[mean].count < _FEWEST_ROWS_IN_SQUARES * spread.kurtosis)
        return np.asarray(found[measured.groups.whole])

    of_labels = is_telling(amounts.labels, "base_rate") | is_telling(amounts.errors, "base_rate")
    return {"rows": is_telling(amounts.scores, "selection_rate"), "labelled": of_labels}


def _holds_squares(spread: Spread, mean: Floats, n_rows: Ints | Floats) -> Bools:
    root = np.hypot(mean, spread.deviation)
    m, d = divide(mean, root), divide(spread.deviation, root)
    fourth = m**4 + 6 * m**2 * d**2 + 4 * m * d**3 * spread.skewness + d**4 * spread.kurtosis
    return np.asarray(n_rows / fourth < _FEWEST_ROWS_IN_SQUARES)


def _holds_total(spread: Spread, mean: Mean) -> Bools:
    """A person who holds it in several rows widens the variance by about their number, so those count as one."""
    size = mean.count / (1 + _MOST_ROWS_PER_WIDENING * np.fmax(mean.inflation - 1, 0))
    is_near_total = np.abs(mean.value) * np.sqrt(size) < _MOST_TOTAL * np.hypot(mean.value, spread.deviation)
    return np.asarray(is_near_total & _holds_squares(spread, mean.value, size))
