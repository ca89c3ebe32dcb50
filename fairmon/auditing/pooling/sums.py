"""A measurement as sums that add up over windows, and back. The names are the columns of `group_totals`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.curves import Curves
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Calibration, Measurement
from fairmon.metrics.means import LABELLED, UNLABELLED_0, means_of
from fairmon.metrics.rows import STATES
from fairmon.metrics.totals import BINS, QUANTITIES, Totals

_STATE_LISTS = ("state_rows", "state_weight", "state_squares")
_BIN_LISTS = ("bin_weight", "bin_positive", "bin_score")
_AVERAGED = ("score", "brier", "log_loss")
LIST_LENGTHS = {
    **dict.fromkeys(_STATE_LISTS, STATES),
    **{f"{quantity}_sums": 3 for quantity in _AVERAGED},
    **dict.fromkeys((*_BIN_LISTS, "bin_all_weight"), BINS),
}
SCALARS = ("n_rejected", "residual_squares", "forecast_variance")


def summed_lists(columns: Iterable[str]) -> str:
    """SQL that adds up these list columns, entry by entry."""
    return ", ".join(f"[{', '.join(f'sum({c}[{k + 1}])' for k in range(LIST_LENGTHS[c]))}] AS {c}" for c in columns)


def sums_of(measured: Measurement) -> dict[str, NDArray[Any]]:
    groups, totals, calibration = measured.groups, measured.totals, measured.calibration
    moments, scale = groups.total(totals.moments), calibration.residual.weight**2
    return {
        "n_people": measured.means["selection_rate"].people,
        "n_rejected": measured.rejected,
        "state_rows": groups.total(totals.count),
        "state_weight": moments[:, :, 0, 0],
        "state_squares": moments[:, :, 0, 1],
        "score_sums": moments[:, :, QUANTITIES.index("score")].sum(axis=1),
        **{f"{q}_sums": moments[:, LABELLED, QUANTITIES.index(q)].sum(axis=1) for q in ("brier", "log_loss")},
        "residual_squares": np.nan_to_num(calibration.squared_residuals * scale),
        "forecast_variance": np.nan_to_num(calibration.forecast_variance * scale),
        **{name: calibration.bins[:, :, k] for k, name in enumerate(_BIN_LISTS)},
        "bin_all_weight": groups.total(totals.histogram),
    }


def measurement_from(
    groups: Groups,
    everything: Mapping[str, Floats],
    settled: Mapping[str, Floats],
    inflation: Mapping[str, Floats],
    people: Ints,
    *,
    probabilities: bool,
) -> Measurement:
    """From each group's sums over all windows, and over those whose labels are in. The rest count as unlabelled."""
    rows, weight, squares = (_with_labels_of(settled[name], everything[name]) for name in _STATE_LISTS)
    moments = np.zeros((len(groups), STATES, len(QUANTITIES), 3))
    moments[:, :, 0] = np.stack([weight, squares, squares], axis=2)
    # These are only ever summed over all states, or all labelled ones, so any labelled state can hold them.
    for quantity in _AVERAGED:
        sums = everything if quantity == "score" else settled
        moments[:, 0, QUANTITIES.index(quantity)] = sums[f"{quantity}_sums"]
    count = rows.round().astype(np.int64)
    people_per_row = np.nan_to_num(divide(people, count.sum(axis=1)))
    means = {
        name: replace(mean, inflation=inflation[name], people=(mean.count * people_per_row + 1e-9).astype(np.int64))
        for name, mean in means_of(count, moments).items()
    }

    bins = np.stack([settled[name] for name in _BIN_LISTS], axis=2)
    labelled = means["residual"]
    path = divide(np.cumsum(bins[:, :, 1] - bins[:, :, 2], axis=1), labelled.weight[:, None])
    spread = divide(settled["residual_squares"], labelled.weight**2) - path[:, -1] ** 2 * labelled.share_squares
    residual = replace(labelled, value=path[:, -1], row_variance=np.maximum(spread, 0))
    undefined = np.full(len(groups), np.nan)
    ecce = np.maximum(path.max(axis=1), 0) - np.minimum(path.min(axis=1), 0)
    curves = Curves(ecce, np.abs(path).max(axis=1), undefined, undefined, undefined, undefined)
    variance = divide(settled["forecast_variance"], labelled.weight**2)
    cells = groups.cells
    return Measurement(
        groups=groups,
        means=means | ({"residual": residual} if probabilities else {}),
        auc=undefined,
        calibration=Calibration(curves, bins, residual, variance),
        rejected=everything["n_rejected"].astype(np.int64),
        totals=Totals(count[cells], moments[cells], bins[cells], everything["bin_all_weight"][cells]),
    )


def _with_labels_of(settled: Floats, everything: Floats) -> Floats:
    states = settled.copy()
    states[:, UNLABELLED_0:] += (everything - settled).reshape(len(states), -1, 2).sum(axis=1).clip(0)
    return states
