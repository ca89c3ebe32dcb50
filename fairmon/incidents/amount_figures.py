"""How large an episode's `mean_gap` or `error_ratio` is, and the noise of a calibration of amounts."""

from dataclasses import replace

import numpy as np

from fairmon.incidents.drift.amount_parity import AmountParitySignal
from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.history import History
from fairmon.incidents.incident import Incident
from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.distributions import ndtri
from fairmon.metrics.intervals import difference_limits, ratio_limits


def _spread(block: WindowBlock, column: str, metric: str) -> Spread:
    """For each group of a pooled block."""
    return Spread.of(getattr(block.totals, column)[:, 0], 1.0, block.inflation.get(metric, 1.0))


def residual_margin(block: WindowBlock, z: float) -> float:
    """For a pooled block of one group."""
    return float(np.max(_spread(block, "amount_residuals", "residual").margins(np.zeros(1, np.int64), z)))


def against_peers(
    incident: Incident, group: int, signal: AmountParitySignal, history: History, span: tuple[int, int], miss: float
) -> Incident:
    """Against the peer that shows the harm most surely."""
    groups, (metric,) = history.groups, signal.metrics
    family = np.flatnonzero(signal.peers.eligible & (groups.peer_set == groups.peer_set[group]))
    peers = family[family != group].tolist()
    block = history.pooled([int(groups.whole[group]), group, *peers], *span, signal.lists, mature=signal.needs_labels)
    incident = replace(
        incident,
        metric=metric,
        direction="above" if signal.high_is_harm else "below",
        is_ratio=signal.is_ratio,
        tolerance=history.monitor.tolerances[signal.check],
    )
    spread, own, others = _spread(block, signal.column, metric), slice(1, 2), slice(2, None)
    z = -ndtri(miss / 2 / max(int(np.count_nonzero(spread.size[others] > 0)), 1))
    mean, (below, above) = spread.mean, spread.margins(np.zeros(len(peers) + 2, np.int64), z)
    low = np.maximum(mean - below, 0 if signal.is_ratio else -np.inf)
    of_group, of_peers = ((mean[side], (low[side], (mean + above)[side])) for side in (own, others))
    upper, lower = (of_group, of_peers) if signal.high_is_harm else (of_peers, of_group)
    if signal.is_ratio:
        with np.errstate(divide="ignore", invalid="ignore"):
            figures: list[Floats] = [upper[0] / lower[0], *ratio_limits(*upper, *lower)]
    else:
        figures = [divide(x, spread.deviation[0]) for x in (upper[0] - lower[0], *difference_limits(*upper, *lower))]
    observed, least, most = figures
    if np.isnan(observed).all():
        return incident
    k = int(np.nanargmax(np.where(np.isnan(observed), np.nan, np.nan_to_num(least).round(9))))
    totals, origin = block.totals.map(lambda values: values[:, 0]), 0.0 if signal.is_ratio else history.scale.origin
    people = divide((totals.n_labelled if signal.needs_labels else totals.n_rows) * totals.n_people, totals.n_rows)
    return replace(
        incident,
        reference=groups.own_names[peers[k]],
        observed=float(observed[k]),
        observed_low=float(least[k]),
        observed_high=float(most[k]),
        group_rate=origin + mean[own].item(),
        compared_rate=origin + float(mean[others][k]),
        n_people=int(min(people[own].item(), people[others][k]) + 1e-9),
    )
