"""A row with a freak weight spoils its own window, and no other.

The detectors learn each group's noise from its recent weights. One such row would pass for weeks of great noise.
"""

from dataclasses import replace

import numpy as np

from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Floats

# A window's weight per effective row may be this many times its cell's usual one.
_HEAVIEST = 10.0
N_SUMS = 3  # rows, weights and squared weights


def without_freak_weights(block: WindowBlock, recent: Floats, decay: float) -> WindowBlock:
    """With each cell's weights scaled down in the windows where they are too heavy. Updates `recent`, cell x sum."""
    totals = block.totals
    sums = np.stack([state.sum(axis=2) for state in (totals.state_rows, totals.state_weight, totals.state_squares)], 2)
    per_row = ratio(sums[..., 2], sums[..., 1])
    lightest = np.where(totals.state_weight > 0, ratio(totals.state_weight, totals.state_rows), np.inf).min(axis=2)
    factor = np.ones(per_row.shape)
    for window in range(len(block)):
        limit = _HEAVIEST * _usual_weight_per_row(recent, lightest[:, window])
        np.divide(limit, per_row[:, window], out=factor[:, window], where=per_row[:, window] > limit)
        recent *= decay
        recent += sums[:, window] * factor[:, window, None] ** np.arange(N_SUMS)
    return replace(block, totals=_reweighted(totals, factor)) if (factor < 1).any() else block


def _usual_weight_per_row(recent: Floats, lightest: Floats) -> Floats:
    """A small cell may not have met a heavy row yet, so its weights count as no more even than the others'."""
    rows, weight, squares = recent.T
    mean, per_row = ratio(weight, rows), ratio(squares, weight)
    unevenness = max(ratio(rows @ ratio(per_row, mean), rows.sum()).item(), 1)
    if (is_new := (weight == 0) & np.isfinite(lightest)).any():
        # A new cell goes by its lightest kind of row, unless even that dwarfs the other cells' rows.
        known = np.where(is_new, lightest, mean)
        middle = np.quantile(known[known > 0], 0.5, method="lower")
        mean = np.where(is_new, np.minimum(lightest, _HEAVIEST * middle), mean)
    return np.maximum(per_row, mean * unevenness)


def _reweighted(totals: GroupTotals, factor: Floats) -> GroupTotals:
    powers: dict[str, int | list[int]] = {
        **dict.fromkeys(("state_weight", "bin_weight", "bin_positive", "bin_score", "bin_all_weight"), 1),
        **dict.fromkeys(("state_squares", "residual_squares", "forecast_variance", "bin_residual_squares"), 2),
        **{f"amount_{name}": [1, 1, 1, 1, 1, 2, 2, 2] for name in ("scores", "errors")},
        "score_sums": [1, 2, 2],
        "treated_sums": [0, 0, 1, 1, 2, 2],
    }
    changed = {
        name: values * (factor if values.ndim == 2 else factor[..., None]) ** np.array(powers[name])
        for name, values in totals.columns.items()
        if name in powers and values.size
    }
    return replace(totals, **changed)
