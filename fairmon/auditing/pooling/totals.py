"""A measurement as sums that add up over windows, and back. The fields are the columns of `group_totals`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from fairmon.metrics.amounts.totals import AMOUNT_LENGTHS, AmountTotals
from fairmon.metrics.arrays import Floats, Ints, divide, sum_by
from fairmon.metrics.curves import Curves
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Calibration, Measurement
from fairmon.metrics.means import ALL, LABELLED, UNLABELLED_0, means_of
from fairmon.metrics.rows import STATES
from fairmon.metrics.totals import BINS, QUANTITIES, Moments, Totals, residual_path
from fairmon.metrics.treatment import by_decision, share_and_size, with_treated

_AVERAGED = ("score", "brier", "log_loss")
LIST_LENGTHS = {
    **dict.fromkeys(("state_rows", "state_weight", "state_squares"), STATES),
    **{f"{quantity}_sums": 3 for quantity in _AVERAGED},
    **dict.fromkeys(("bin_weight", "bin_positive", "bin_score", "bin_all_weight"), BINS),
}
# Only a monitor that names `treated` has this list.
TREATED_LENGTHS = {"treated_sums": 6}
# The column that holds each field of `AmountTotals`. Only a regression monitor has those that LIST_LENGTHS lacks.
_AMOUNT_COLUMNS = {name: name if name.startswith("bin_") else f"amount_{name}" for name in AMOUNT_LENGTHS}
_AMOUNT_COLUMNS["bin_label"] = "bin_positive"
AMOUNT_LIST_LENGTHS = {
    column: AMOUNT_LENGTHS[name] for name, column in _AMOUNT_COLUMNS.items() if column not in LIST_LENGTHS
}


@dataclass(frozen=True, kw_only=True)
class GroupTotals:
    """Sums for any array of groups or windows. A list column has one more axis, which is empty if it was not read."""

    n_people: Floats  # it does not add up: over several windows it is the most in any one
    n_rejected: Floats
    # For each state, as in metrics/means.py: rows, their weight, and their squared weights.
    state_rows: Floats
    state_weight: Floats
    state_squares: Floats
    # The sums of w x, w² x and w² x². Scores are over all rows, and the other two over labelled ones.
    score_sums: Floats
    brier_sums: Floats
    log_loss_sums: Floats
    residual_squares: Floats  # the sum of w² (y - s)²
    forecast_variance: Floats  # the sum of w² s (1 - s)
    # For each score bin: the weight of labelled rows, of positive ones, the sum of w s, and the weight of all rows.
    bin_weight: Floats
    bin_positive: Floats
    bin_score: Floats
    bin_all_weight: Floats
    treated_sums: Floats | None = None  # `Treated.sums`, in one list
    estimate_sums: Floats | None = None  # see EstimateSums
    # For regression, see `AmountTotals`. Amounts count from the scale's origin, in these and in the bins.
    amount_scores: Floats | None = None
    amount_labels: Floats | None = None
    amount_residuals: Floats | None = None
    amount_errors: Floats | None = None
    bin_residual_squares: Floats | None = None
    bin_residual_cubes: Floats | None = None

    @classmethod
    def of(cls, measured: Measurement) -> "GroupTotals":
        groups, totals, calibration = measured.groups, measured.totals, measured.calibration
        moments, squared_weight = groups.total(totals.moments), calibration.residual.weight**2
        weights = Moments.of(moments, "one")
        bin_weight, bin_positive, bin_score = np.moveaxis(calibration.bins, -1, 0)
        return cls(
            n_people=measured.means["selection_rate"].people.astype(np.float64),
            n_rejected=measured.rejected.astype(np.float64),
            state_rows=groups.total(totals.count).astype(np.float64),
            state_weight=weights.weighted,
            state_squares=weights.squares,
            score_sums=np.stack(Moments.of(moments, "score", ALL), axis=-1),
            brier_sums=np.stack(Moments.of(moments, "brier", LABELLED), axis=-1),
            log_loss_sums=np.stack(Moments.of(moments, "log_loss", LABELLED), axis=-1),
            residual_squares=np.nan_to_num(calibration.squared_residuals * squared_weight),
            forecast_variance=np.nan_to_num(calibration.forecast_variance * squared_weight),
            bin_weight=bin_weight,
            bin_positive=bin_positive,
            bin_score=bin_score,
            bin_all_weight=groups.total(totals.histogram),
            treated_sums=None if measured.treated is None else measured.treated.sums.reshape(len(groups), -1),
        ).with_amounts(measured.amounts.totals if measured.amounts else None)

    def with_amounts(self, amounts: AmountTotals | None) -> "GroupTotals":
        if amounts is None:
            return self
        return replace(self, **{_AMOUNT_COLUMNS[name]: values for name, values in amounts.columns.items()})

    @property
    def amounts(self) -> AmountTotals:
        return AmountTotals(**{name: getattr(self, column) for name, column in _AMOUNT_COLUMNS.items()})

    @property
    def columns(self) -> dict[str, Floats]:
        return {each.name: values for each in fields(self) if (values := getattr(self, each.name)) is not None}

    def map(self, change: Callable[[Floats], Floats]) -> "GroupTotals":
        """With the same change to each field's leading axes, such as an index or a reshape."""
        return GroupTotals(**{name: change(values) for name, values in self.columns.items()})

    def summed(self, index: Ints, size: int) -> "GroupTotals":
        """Entry k of the result adds up the entries whose `index` is k."""
        most_people = np.zeros(size)
        np.maximum.at(most_people, index, self.n_people)
        sums = self.map(lambda v: sum_by(index, v, size) if v.size else np.zeros((size, *v.shape[1:])))
        return replace(sums, n_people=most_people)

    @property
    def n_rows(self) -> Floats:
        return np.asarray(self.state_rows.sum(axis=-1))

    @property
    def n_labelled(self) -> Floats:
        return np.asarray(self.state_rows[..., LABELLED].sum(axis=-1))

    @property
    def treated_by_decision(self) -> Floats:
        assert self.treated_sums is not None
        return self.treated_sums.reshape(*self.treated_sums.shape[:-1], -1, 2)

    @property
    def all_by_decision(self) -> Floats:
        return by_decision(self.state_rows, self.state_weight, self.state_squares)

    @property
    def residual_path(self) -> Floats:
        return residual_path(self.bin_weight, self.bin_positive, self.bin_score)

    @property
    def binned_ecce(self) -> Floats:
        """ECCE at the edges of the score bins, which is a lower bound on the exact one."""
        return np.asarray(np.ptp(self.residual_path, axis=-1))


def measurement_from(
    groups: Groups,
    everything: GroupTotals,
    mature: GroupTotals,
    inflation: Mapping[str, Floats],
    people: Ints,
    *,
    probabilities: bool,
) -> Measurement:
    """From each group's sums over all windows, and over those whose labels are in. The rest count as unlabelled."""
    count = _with_labels_of(mature.state_rows, everything.state_rows).round().astype(np.int64)
    weight = _with_labels_of(mature.state_weight, everything.state_weight)
    squares = _with_labels_of(mature.state_squares, everything.state_squares)
    moments = np.zeros((len(groups), STATES, len(QUANTITIES), 3))
    moments[:, :, QUANTITIES.index("one")] = np.stack([weight, squares, squares], axis=2)
    # These are only ever summed over all states, or all labelled ones, so any labelled state can hold them.
    for quantity, sums in zip(_AVERAGED, (everything.score_sums, mature.brier_sums, mature.log_loss_sums), strict=True):
        moments[:, LABELLED[0], QUANTITIES.index(quantity)] = sums
    people_per_row = np.nan_to_num(divide(people, count.sum(axis=1)))
    means = {
        name: replace(mean, inflation=inflation[name], people=(mean.count * people_per_row + 1e-9).astype(np.int64))
        for name, mean in means_of(count, moments).items()
    }

    path, labelled = mature.residual_path, means["residual"]
    mean_residual = path[:, -1]
    variance = divide(mature.residual_squares, labelled.weight**2) - mean_residual**2 * labelled.share_squares
    residual = replace(labelled, value=mean_residual, row_variance=np.maximum(variance, 0))
    undefined = np.full(len(groups), np.nan)
    curves = Curves(mature.binned_ecce, np.abs(path).max(axis=1), undefined, undefined, undefined, undefined)
    bins, cells = np.stack([mature.bin_weight, mature.bin_positive, mature.bin_score], axis=2), groups.cells
    measured = Measurement(
        groups=groups,
        means=means | ({"residual": residual} if probabilities else {}),
        auc=undefined,
        calibration=Calibration(curves, bins, residual, divide(mature.forecast_variance, labelled.weight**2)),
        rejected=everything.n_rejected.astype(np.int64),
        totals=Totals(count[cells], moments[cells], bins[cells], everything.bin_all_weight[cells]),
    )
    if everything.treated_sums is None:
        return measured
    among_mature = share_and_size(mature.treated_by_decision, mature.all_by_decision)
    return with_treated(measured, everything.treated_by_decision, among_mature)


def _with_labels_of(mature: Floats, everything: Floats) -> Floats:
    """Sums by state, in which rows outside `mature` keep their decision and lose their label."""
    states = mature.copy()
    states[:, UNLABELLED_0:] += (everything - mature).reshape(len(states), -1, 2).sum(axis=1).clip(0)
    return states
