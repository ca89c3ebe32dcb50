"""The default tolerance of calibration for amounts: a share of the outcome's standard deviation in recent windows."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairmon.config import Monitor
from fairmon.engines.stored.parts import Part
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.tolerance import DEFAULT_SHARE_OF_DEVIATION
from fairmon.sql import query
from fairmon.store.private import Store

# Amounts grow with the years, so only the last quarter counts, or as long as it takes to hold this many rows.
_SPAN, _ENOUGH_ROWS = np.timedelta64(91, "D"), 5000
# The most varied windows may hold a freak amount. The first √n of n count as at most this many times the next.
_MOST_VARIED = 3.0
# Scores have changed their unit when their size, over this many windows and rows, is this many times another.
_UNIT_WINDOWS, _UNIT_ROWS, _OTHER_UNIT = 3, 100, 3.0
# After this many windows, the tolerance is set once a day.
_FIRST_WINDOWS = 48


class _Amounts(NamedTuple):
    """For each window."""

    rows: Floats
    weight: Floats
    mean: Floats
    deviation: Floats


def amount_tolerances(store: Store, monitor: Monitor) -> dict[Part, tuple[float, float]]:
    """For each stored window: the tolerance that it and earlier ones give, and the one that it was judged by."""
    history, stated = store.tuples(query("amount_history")), monitor.tolerances.get("calibration")
    if stated is not None or not history:
        return {Part(row[1], row[0]): (stated or 0.0, row[2]) for row in history}
    starts, (is_settled, *sums) = (
        np.array([row[1] for row in history], "M8[us]"),
        np.array([row[3:] for row in history], float).T,
    )
    labels, scores = _Amounts(*sums[:4]), _Amounts(*sums[4:])
    # Until labels are in, those that have come stand in, and until any have, the scores do.
    choices = [
        (labels, (labels.weight > 0) & (is_settled == 1)),
        (labels, labels.weight > 0),
        (scores, scores.weight > 0),
    ]
    found, tolerance, day, stop = dict[Part, tuple[float, float]](), 0.0, None, 0
    for start, rows in groupby(history, lambda row: row[1]):
        stop += len(of_window := list(rows))
        if stop <= _FIRST_WINDOWS or start.date() != day:
            deviations = (_deviation(amounts, scores, starts[:stop], usable[:stop]) for amounts, usable in choices)
            tolerance, day = DEFAULT_SHARE_OF_DEVIATION * next(filter(None, deviations), 0.0), start.date()
        found |= {Part(start, row[0]): (tolerance, row[2]) for row in of_window}
    return found


def _deviation(amounts: _Amounts, scores: _Amounts, starts: np.ndarray, usable: Bools) -> float:
    """Over the latest of the `usable` windows. It is 0 if there are none."""
    if not len(chosen := np.flatnonzero(usable)):
        return 0.0
    is_needed = np.cumsum(amounts.rows[chosen][::-1])[::-1] - amounts.rows[chosen] < _ENOUGH_ROWS
    chosen = _in_latest_unit(chosen[is_needed | (starts[chosen] > starts[chosen[-1]] - _SPAN)], scores, len(starts))
    if not len(chosen):
        return 0.0
    weight, mean = amounts.weight[chosen], amounts.mean[chosen]
    within, middle = amounts.deviation[chosen] ** 2, np.sort(mean)[(len(mean) - 1) // 2]
    squares = within + (mean - middle) ** 2
    varied = np.sort(squares[squares > 0])
    n_doubted = min(round(len(varied) ** 0.5), len(varied) // 2)
    most = _MOST_VARIED * varied[-1 - n_doubted] if len(varied) else np.inf
    kept = np.sqrt(np.divide(most, squares, out=np.ones(len(squares)), where=squares > most))
    moved = kept * (mean - middle)
    return float(np.sqrt(weight @ (kept**2 * within + (moved - weight @ moved / weight.sum()) ** 2) / weight.sum()))


def _in_latest_unit(chosen: np.ndarray, scores: _Amounts, stop: int) -> np.ndarray:
    """Without the windows from before a change of unit."""
    known = chosen[0] + np.flatnonzero(scores.weight[chosen[0] : stop] > 0)

    def size(windows: np.ndarray) -> Floats:
        return np.asarray(np.hypot(scores.mean[windows], scores.deviation[windows]))

    def size_at_start(windows: np.ndarray) -> float:
        n = max(int(np.searchsorted(np.cumsum(scores.rows[windows]), _UNIT_ROWS)) + 1, _UNIT_WINDOWS)
        return float(np.median(size(windows[:n])))

    first, last = size_at_start(known), size_at_start(known[::-1])
    if max(first, last) <= _OTHER_UNIT * min(first, last):
        return chosen
    return np.asarray(chosen[(size(chosen) > np.sqrt(first * last)) == (last > first)])
