"""How large an episode's gap is: lately if it is open, and until it began to fade if it is over."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
from scipy.special import ndtri

from fairmon.config.checks import PARITY_CHECKS
from fairmon.incidents.amount_figures import against_peers, residual_margin
from fairmon.incidents.conditional_figures import among_comparable
from fairmon.incidents.drift.amount_parity import AmountParitySignal
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.calibration import ALL_SCORES, CalibrationSignal
from fairmon.incidents.drift.conditional import ConditionalSignal
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.drift.parity import ParitySignal
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.seasons import season_of, seasonal_effect
from fairmon.incidents.drift.shares import SHARE_PER_DEVIATION
from fairmon.incidents.drift.shift import ShiftSignal
from fairmon.incidents.drift.shift_detector import ShiftDetector
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.history import History
from fairmon.incidents.incident import Awaited, Incident
from fairmon.incidents.versions.lanes import Lane
from fairmon.metrics.arrays import Floats
from fairmon.metrics.intervals import difference_limits, range_quantile, ratio_limits

# The figures are looked at after every window, so their intervals are at 99%.
_MISS = 0.01
# Recent evidence is the last week, or as much of the last year as it takes to hold this many of the group's rows.
_RECENT, _LONGEST, _ENOUGH_ROWS = timedelta(days=7), timedelta(days=365), 2000
# A group has had no rows lately after this long. With no label_delay, labels are missed after this long.
_LONGEST_PAUSE, _SLOWEST_LABELS = timedelta(days=3), timedelta(days=90)
# The narrowest range with this much of the gap is named, unless it holds this much of the rows.
_MOST_OF_THE_GAP, _MOST_ROWS = 0.9, 0.75


def with_figures_at_height(incident: Incident, episode: Episode, signal: Signal, history: History) -> Incident:
    """Pooled from its onset to the window at which the evidence was strongest, after which the gap had begun to go."""
    running, seasons = np.array(episode.running_at_opening), np.array(episode.seasons_at_opening)
    measure = _Measure(incident, episode, signal, history, running, seasons)
    return measure.over(episode.onset, episode.peak)


def with_current_figures(incident: Incident, episode: Episode, detector: Detector, history: History) -> Incident:
    """With what it is waiting for, too, if recent rows cannot say whether the gap is still there."""
    signal, running = detector.signal, history.membership.total(detector.running)[episode.group]
    seasons = detector.seasons_of(episode.group) if isinstance(detector, ShiftDetector) else np.empty(0)
    measure = _Measure(incident, episode, signal, history, running, seasons)
    changed = _version_change(incident, episode, history.lane)
    recent = _recent(episode.group, changed or episode.onset, signal, history)
    if recent is None:
        earlier = _recent(episode.group, episode.onset, signal, history) if not episode.baseline_changed else None
        current = measure.over(*earlier) if earlier else with_figures_at_height(incident, episode, signal, history)
        return replace(current, awaiting_evidence="new version" if changed else "no rows")
    current = measure.over(*recent)
    if changed and not (current.tolerance is not None and current.clearly_worse_than(current.tolerance)):
        current = replace(current, awaiting_evidence="new version")
    else:
        current = replace(current, awaiting_evidence=_missing_data(episode, recent[1], signal, history))
    if signal.kind == "parity" or not current.is_within_tolerance:
        return current
    # What is left of a gap that has closed is noise, which has no direction or range worth naming.
    worst = with_figures_at_height(incident, episode, signal, history)
    if worst.metric != current.metric:
        return current
    if current.metric == "score_distribution" and current.score_low != worst.score_low:
        current = replace(current, group_rate=None, compared_rate=None)
    return replace(current, direction=worst.direction, score_low=worst.score_low, score_high=worst.score_high)


@dataclass(frozen=True)
class _Measure:
    incident: Incident
    episode: Episode
    signal: Signal
    history: History
    running: Floats  # the group's running sums, which hold a shift's baseline
    seasons: Floats  # season x feature: its weekly pattern, if it has one

    def over(self, first: int, last: int) -> Incident:
        incident, group, signal = self.incident, self.episode.group, self.signal
        if isinstance(signal, ConditionalSignal):
            return among_comparable(incident, group, signal, self.history, self.history.lane.where(first, last), _MISS)
        if isinstance(signal, ParitySignal):
            # Where groups take turns, the peers' last one may lie further back.
            while (found := _parity(incident, group, signal, self.history, first, last)).observed is None and first:
                first = max(2 * first - last - 1, 0)
            return found
        block = self.history.pooled([group], first, last, signal.lists, mature=signal.needs_labels)
        if isinstance(signal, ShiftSignal):
            baseline = expected = signal.baselines(self.running[None]).sums
            if n := len(self.seasons):
                times_seen = np.bincount(season_of(self.history.days(first, last + 1), n), minlength=n)
                expected = signal.shares.reweighted(self.seasons, times_seen.astype(np.float64)).sum(axis=0)[None]
            return _shift(incident, signal, block, baseline, expected, self.history.edges)
        assert isinstance(signal, CalibrationSignal)
        return _scores(incident, signal, block, self.history)


def _version_change(incident: Incident, episode: Episode, lane: Lane) -> int | None:
    """The first window after a version that served the incident has stopped. Changes in one week count as one."""
    opened = lane.position(incident.opened_window)
    changes = [last + 1 for last in lane.last_positions.values() if opened <= last < len(lane.starts) - 1]
    changes += [episode.opened] if episode.opened > opened and episode.continues else []
    if not changes:
        return episode.baseline_changed or None
    first = min(change for change in changes if lane.starts[change] > lane.starts[max(changes)] - _RECENT)
    return max(first, episode.baseline_changed)


def _missing_data(episode: Episode, last_usable: int, signal: Signal, history: History) -> Awaited | None:
    starts, monitor = history.starts, history.monitor
    pause = max(_LONGEST_PAUSE, 2 * monitor.window_length)
    first, last = history.lane.position(starts[-1] - pause), len(starts) - 1
    if not all(history.rows_by_window(group, first, last, mature=False) for group in episode.needs_rows_of):
        return "no rows"
    if history.has_lost_rows(episode.needs_rows_of, first, last):
        return "lost rows"
    if starts[last] in history.held:
        return "held rows"
    is_overdue = starts[-1] - starts[last_usable] > (monitor.delay or _SLOWEST_LABELS) + max(_RECENT, pause)
    return "no labels" if signal.needs_labels and is_overdue else None


def _recent(group: int, earliest: int, signal: Signal, history: History) -> tuple[int, int] | None:
    """The first and last windows of the group's recent evidence, if it has any from `earliest` on."""
    last = len(history.starts) - 1
    for span in (2 * _RECENT, _LONGEST, None):
        first = max(history.lane.position(history.starts[last] - span) if span else 0, earliest)
        rows = history.rows_by_window(group, first, last, mature=signal.needs_labels)
        starts = list(rows)
        has_enough = sum(rows.values()) >= _ENOUGH_ROWS and starts[-1] - starts[0] >= _RECENT
        if has_enough or first == earliest or (starts and span == _LONGEST):
            break
    if not starts:
        return None
    held = np.cumsum(list(rows.values())[::-1])
    needed = starts[-1 - min(int(np.searchsorted(held, _ENOUGH_ROWS)), len(starts) - 1)]
    week = next(start for start in starts if start > starts[-1] - _RECENT)
    return history.lane.position(min(needed, week)), history.lane.position(starts[-1])


def _people(block: WindowBlock, rows: Floats) -> Floats:
    """For each group of a pooled block: the people behind some of its rows."""
    people_per_row = ratio(block.totals.n_people, block.totals.n_rows).ravel()
    return np.floor(rows * people_per_row + 1e-9)


def _scores(incident: Incident, signal: CalibrationSignal, block: WindowBlock, history: History) -> Incident:
    totals = block.totals.map(np.squeeze)
    weight, path = totals.bin_weight, np.nan_to_num(totals.residual_path)
    rows = ratio(np.cumsum([0, *weight]), weight.sum())
    # For each range of bins: its residual and its share of the rows.
    residual, share = (np.triu(running - running[:, None]) for running in (path, rows))
    ecce, sign = np.abs(residual).max(), np.sign(residual.flat[np.abs(residual).argmax()])
    low, high = np.unravel_index(
        np.where(sign * residual >= _MOST_OF_THE_GAP * ecce, share, np.inf).argmin(), share.shape
    )
    if share[low, high] >= _MOST_ROWS or signal.is_relative:
        low, high = np.intp(0), np.intp(len(weight))

    if history.monitor.is_regression:
        origin, margin, least, most = (
            history.scale.origin,
            residual_margin(block, range_quantile(_MISS)),
            -np.inf,
            np.inf,
        )
    else:
        origin, margin, least, most = 0.0, range_quantile(_MISS) * _noise_of_outcomes(signal, block), 0.0, 1.0
    return replace(
        incident,
        metric="ecce",
        direction="above" if sign > 0 else "below",
        score_low=history.edges[low],
        score_high=history.edges[high],
        observed=float(ecce),
        observed_low=float(max(ecce - margin, 0)),
        observed_high=float(min(ecce + margin, most)),
        group_rate=origin + ratio(totals.bin_positive.sum(), weight.sum()).clip(least, most).item(),
        compared_rate=origin + ratio(totals.bin_score.sum(), weight.sum()).clip(least, most).item(),
        tolerance=float(block.tolerance[0]),
        n_people=int(_people(block, totals.n_labelled).item()),
    )


def _noise_of_outcomes(signal: CalibrationSignal, block: WindowBlock) -> float:
    sums, totals = signal.features(block), block.totals
    statistics = signal.statistics(sums, np.tile(sums, (1, 2, 1)), block)
    expected = ratio(statistics.variance.max(), statistics.exposure[..., ALL_SCORES] ** 2).item()
    seen = ratio(block.inflated(totals.residual_squares, "residual"), totals.bin_weight.sum() ** 2).item()
    return float(np.sqrt(max(expected, seen)))


def _parity(incident: Incident, group: int, signal: ParitySignal, history: History, first: int, last: int) -> Incident:
    """Against the peer, and in the rate, that shows the harm most surely."""
    if isinstance(signal, AmountParitySignal):
        return against_peers(incident, group, signal, history, (first, last), _MISS)
    groups, check = history.groups, PARITY_CHECKS[signal.check]
    family = np.flatnonzero(signal.peers.eligible & (groups.peer_set == groups.peer_set[group]))
    peers = family[family != group].tolist()
    block = history.pooled([EVERYONE, group, *peers], first, last, signal.lists, mature=signal.needs_labels)
    own, others = slice(1, 2), slice(2, None)
    incident = replace(
        incident,
        direction="above" if signal.high_is_harm else "below",
        is_ratio=check.is_ratio,
        tolerance=history.monitor.tolerances[signal.check],
    )
    surest, most_sure = replace(incident, metric=signal.metrics[0]), -np.inf
    for metric in signal.metrics:
        sums = RateSums(signal.rate_features(block, metric).squeeze(axis=1))
        rate, people = sums.rate, _people(block, sums.rows)
        # Both rates' limits at this tail give their difference or ratio about the same, against any of the peers.
        tail = _MISS / 2 / max(int(np.count_nonzero(sums.rows[others])), 1)
        (low, high), correlation = signal.pooled_limits(sums, [EVERYONE, group, *peers], tail)
        of_group, of_peers = ((rate[side], (low[side], high[side])) for side in (own, others))
        if check.is_ratio:
            with np.errstate(divide="ignore", invalid="ignore"):
                observed, (least, most) = rate[own] / rate[others], ratio_limits(*of_group, *of_peers, correlation)
        else:
            upper, lower = (of_group, of_peers) if signal.high_is_harm else (of_peers, of_group)
            observed, (least, most) = upper[0] - lower[0], difference_limits(*upper, *lower, correlation)
        sureness = (-most if incident.smaller_is_worse else least).round(9)
        for k in np.flatnonzero((sums.weight[own] > 0) & (sums.weight[others] > 0) & ~np.isnan(observed)):
            if surest.observed is None or sureness[k] > most_sure:
                most_sure = sureness[k]
                surest = replace(
                    incident,
                    metric=metric,
                    reference=groups.own_names[peers[k]],
                    observed=float(observed[k]),
                    observed_low=float(least[k]),
                    observed_high=float(most[k]),
                    group_rate=rate[own].item(),
                    compared_rate=float(rate[others][k]),
                    n_people=int(min(people[own].item(), people[others][k])),
                )
    return surest


def _shift(
    incident: Incident,
    signal: ShiftSignal,
    block: WindowBlock,
    baseline: Floats,
    expected: Floats,
    edges: list[float | None],
) -> Incident:
    """The share of rows that has moved the most. `expected` is the part of the baseline at the same times of week."""
    now = signal.features(block).squeeze(axis=1)
    share, usual = (values[0] for values in signal.shares.of(now, baseline))
    effect, effect_variance = seasonal_effect(signal.shares, expected, baseline)
    usual = usual + effect[0]
    k = int(np.abs(share - usual).round(9).argmax())
    moved, metric = share[k] - usual[k], signal.shares.metrics[k]
    sides = [RateSums(now), RateSums(baseline)]
    # A few rows that all fall on one side have no spread of their own.
    spread = max(share[k] * (1 - share[k]), usual[k] * (1 - usual[k]), 0.01)
    variance = (
        np.sum([ratio(np.array(spread), sums.effective_rows) for sums in sides]) + spread * effect_variance.item()
    )
    margin, unit = -ndtri(_MISS / 2) * np.sqrt(variance), SHARE_PER_DEVIATION if metric == "mean_score" else 1
    if metric == "score_distribution":
        edge = edges[signal.shares.cuts(baseline)[0, k - signal.shares.metrics.index(metric)]]
        incident = replace(incident, score_low=edge, score_high=edges[-1])
    if metric != "mean_score":
        incident = replace(incident, group_rate=float(share[k]), compared_rate=float(usual[k]))
    return replace(
        incident,
        metric=metric,
        direction="above" if moved > 0 else "below",
        observed=float(abs(moved) / unit),
        observed_low=float(max(abs(moved) - margin, 0) / unit),
        observed_high=float((abs(moved) + margin) / unit),
        tolerance=signal.tolerance / unit,
        n_people=int(min(_people(block, sums.rows)[0] for sums in sides)),
    )
