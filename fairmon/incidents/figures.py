"""How large an episode's gap is: now if it is open, and at its height if it is over."""

from bisect import bisect_left
from dataclasses import replace
from datetime import timedelta

import numpy as np
from scipy.special import ndtri

from fairmon.config.checks import PARITY_CHECKS
from fairmon.incidents.drift.block import Block
from fairmon.incidents.drift.calibration import Calibration
from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.drift.parity import Parity
from fairmon.incidents.drift.rates import RateSums, rate_features
from fairmon.incidents.drift.shift import SHARE_PER_DEVIATION, Shift
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.history import History
from fairmon.incidents.incident import Incident
from fairmon.metrics.arrays import Floats
from fairmon.metrics.intervals import Limits, clopper_pearson, difference_limits, range_quantile, ratio_limits
from fairmon.metrics.totals import BIN_EDGES

# The figures are looked at after every window, so their intervals are at 99%.
_MISS = 0.01
# Recent evidence is the last week, or as much of the last year as it takes to hold this many of the group's rows.
_RECENT, _LONGEST, _ENOUGH_ROWS = timedelta(days=7), timedelta(days=365), 2000
# The narrowest range with this much of the gap is named, unless it holds this much of the rows.
_MOST_OF_THE_GAP, _MOST_ROWS = 0.9, 0.75
_EDGES = np.concatenate([[0], BIN_EDGES])


def with_figures(incident: Incident, episode: Episode, signal: Signal, history: History) -> Incident:
    def over(first: int, last: int) -> Incident:
        if isinstance(signal, Parity):
            return _parity(incident, episode, signal, history, first, last)
        if isinstance(signal, Shift):
            return _shift(incident, episode, signal, history, first, last)
        assert isinstance(signal, Calibration)
        return _scores(incident, episode, signal, history, first, last)

    if episode.resolved is not None:
        return over(episode.onset, episode.peak)
    current = over(*_recent(episode, signal, history))
    if signal.check in PARITY_CHECKS or not current.is_within_tolerance:
        return current
    # What is left of a gap that has closed is noise, which has no direction or range worth naming.
    worst = over(episode.onset, episode.peak)
    if worst.metric != current.metric:
        return current
    return replace(current, direction=worst.direction, score_low=worst.score_low, score_high=worst.score_high)


def _recent(episode: Episode, signal: Signal, history: History) -> tuple[int, int]:
    last = len(history.starts) - 1
    for span in (2 * _RECENT, _LONGEST, None):
        first = max(bisect_left(history.starts, history.starts[last] - span) if span else 0, episode.onset)
        rows = history.rows_by_window(episode.group, first, last, mature=signal.needs_labels)
        starts = list(rows)
        has_enough = sum(rows.values()) >= _ENOUGH_ROWS and starts[-1] - starts[0] >= _RECENT
        if has_enough or first == episode.onset or (starts and span == _LONGEST):
            break
    if not starts:
        return episode.onset, episode.peak
    held = np.cumsum(list(rows.values())[::-1])
    needed = starts[-1 - min(int(np.searchsorted(held, _ENOUGH_ROWS)), len(starts) - 1)]
    week = next(start for start in starts if start > starts[-1] - _RECENT)
    return bisect_left(history.starts, min(needed, week)), bisect_left(history.starts, starts[-1])


def _people(block: Block, rows: Floats) -> Floats:
    """For each group of a pooled block: the people behind some of its rows."""
    people_per_row = ratio(block.columns["n_people"][:, 0, 0], block.columns["state_rows"][:, 0].sum(axis=1))
    return np.floor(rows * people_per_row + 1e-9)


def _scores(
    incident: Incident, episode: Episode, signal: Calibration, history: History, first: int, last: int
) -> Incident:
    block = history.pooled([episode.group], first, last, signal.columns, mature=True)
    weight, positive, score = (block.columns[name][0, 0] for name in ("bin_weight", "bin_positive", "bin_score"))
    path, rows = (
        ratio(np.concatenate([[0], np.cumsum(values)]), weight.sum()) for values in (positive - score, weight)
    )
    # For each range of bins: its residual and its share of the rows.
    residual, share = (np.triu(running - running[:, None]) for running in (path, rows))
    ecce, sign = np.abs(residual).max(), np.sign(residual.flat[np.abs(residual).argmax()])
    low, high = np.unravel_index(
        np.where(sign * residual >= _MOST_OF_THE_GAP * ecce, share, np.inf).argmin(), share.shape
    )
    if share[low, high] >= _MOST_ROWS or signal.is_relative:
        low, high = np.intp(0), np.intp(len(weight))

    sums = signal.features(block)
    contrast = signal.contrast(sums, np.tile(sums, (1, 2, 1)), block)
    inflation = block.inflated(np.ones((1, 1)), "residual")[0, 0]
    expected = ratio(contrast.variance[0, 0].max(), contrast.exposure[0, 0, 0] ** 2)
    seen = ratio(block.columns["residual_squares"][0, 0, 0] * inflation, weight.sum() ** 2)
    margin = range_quantile(_MISS) * np.sqrt(max(expected, seen))
    return replace(
        incident,
        metric="ecce",
        direction="above" if sign > 0 else "below",
        score_low=float(_EDGES[low]),
        score_high=float(_EDGES[high]),
        observed=float(ecce),
        observed_low=float(max(ecce - margin, 0)),
        observed_high=float(min(ecce + margin, 1)),
        tolerance=float(block.tolerance[0]),
        n_people=int(_people(block, block.columns["state_rows"][:, 0, :4].sum(axis=1))[0]),
    )


def _limits(sums: RateSums, rate: Floats) -> Limits:
    # Both rates' limits at this tail give their difference or ratio about the same.
    return clopper_pearson(rate, np.maximum(sums.weight * sums.rows_per_weight, 1e-9), np.array(_MISS / 2))


def _parity(incident: Incident, episode: Episode, signal: Parity, history: History, first: int, last: int) -> Incident:
    """Against the peer, and in the rate, that shows the harm most surely."""
    groups, check = history.layout.groups, PARITY_CHECKS[signal.check]
    peers = np.flatnonzero(signal.eligible & (groups.family == groups.family[episode.group])).tolist()
    chosen = [episode.group, *(peer for peer in peers if peer != episode.group)]
    block = history.pooled([0, *chosen], first, last, signal.columns, mature=signal.needs_labels)
    incident = replace(
        incident,
        direction="above" if signal.swapped else "below",
        is_ratio=check.is_ratio,
        tolerance=history.monitor.tolerances[signal.check],
    )
    found = []
    for metric in signal.metrics:
        sums = RateSums(rate_features(block, metric, complement=signal.complemented)[:, 0])
        rate, (low, high), people = sums.rate, _limits(sums, sums.rate), _people(block, sums.rows)
        own, others = (rate[1:2], (low[1:2], high[1:2])), (rate[2:], (low[2:], high[2:]))
        if check.is_ratio:
            with np.errstate(divide="ignore", invalid="ignore"):
                observed, limits = rate[1] / rate[2:], ratio_limits(*own, *others)
        else:
            upper, lower = (own, others) if signal.swapped else (others, own)
            observed, limits = upper[0] - lower[0], difference_limits(*upper, *lower)
        sureness = -limits[1] if incident.smaller_is_worse else limits[0]
        for k in np.flatnonzero((sums.rows[1] > 0) & (sums.rows[2:] > 0) & ~np.isnan(observed)):
            figures = [float(values[k]) for values in (observed, *limits)]
            found.append(
                (float(sureness[k]), metric, groups.names[chosen[k + 1]], figures, min(people[1], people[k + 2]))
            )
    if not found:
        return replace(incident, metric=signal.metrics[0])
    _, metric, reference, (size, least, most), n_people = max(found, key=lambda entry: round(entry[0], 9))
    return replace(
        incident,
        metric=metric,
        reference=reference,
        observed=size,
        observed_low=least,
        observed_high=most,
        n_people=int(n_people),
    )


def _shift(incident: Incident, episode: Episode, signal: Shift, history: History, first: int, last: int) -> Incident:
    """The share of rows that has moved the most."""
    block = history.pooled([episode.group], first, last, signal.columns, mature=False)
    now, baseline = signal.features(block)[:, 0], signal.baseline(np.array([episode.memory]))
    share, usual = (values[0] for values in signal.shares(now, baseline))
    k = int(np.abs(share - usual).round(9).argmax())
    moved, metric = share[k] - usual[k], signal.metrics[k]
    sides = [(RateSums(now), share[k]), (RateSums(baseline), usual[k])]
    variance = sum(ratio(np.maximum(p * (1 - p), 0.01), sums.weight * sums.rows_per_weight)[0] for sums, p in sides)
    margin, unit = -ndtri(_MISS / 2) * np.sqrt(variance), SHARE_PER_DEVIATION if metric == "mean_score" else 1
    if metric == "score_distribution":
        edge = float(_EDGES[signal.cuts(baseline)[0, k - signal.metrics.index(metric)]])
        incident = replace(incident, score_low=edge, score_high=1.0)
    return replace(
        incident,
        metric=metric,
        direction="above" if moved > 0 else "below",
        observed=float(abs(moved) / unit),
        observed_low=float(max(abs(moved) - margin, 0) / unit),
        observed_high=float((abs(moved) + margin) / unit),
        tolerance=signal.tolerance / unit,
        n_people=int(min(_people(block, sums.rows)[0] for sums, _ in sides)),
    )
