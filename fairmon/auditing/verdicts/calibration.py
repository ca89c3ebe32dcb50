"""The checks on scores: calibration, and predictive parity for raw scores."""

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, NO_GROUP, PASS, Verdicts, status_of, what_would_settle
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.intervals import MEAN_RANGE, range_quantile
from fairmon.metrics.kernel import Measurement

LARGEST_DEFAULT_TOLERANCE = 0.02


def default_tolerance(outcome_rate: Floats, mean_score: Floats) -> Floats:
    """A tenth of the rarer outcome's share, and 0.02 at most. With one class, the mean score stands in."""
    share = np.where((outcome_rate > 0) & (outcome_rate < 1), outcome_rate, mean_score)
    return np.asarray(np.fmin(LARGEST_DEFAULT_TOLERANCE, np.minimum(share, 1 - share) / 10))


def judge_scores(measured: Measurement, tolerance: Floats, alpha: float, *, raw: bool) -> Verdicts:
    groups, calibration = measured.groups, measured.calibration
    # Raw scores are compared with everyone's outcomes, which everyone matches by construction.
    group = np.flatnonzero(~groups.is_everyone) if raw else np.arange(len(groups))
    margin = _quantiles(groups.part[group], alpha) * calibration.sigma(tolerance)[group]
    ecce, tolerance, n = calibration.curves.ecce[group], tolerance[group], calibration.residual.count[group]
    low, high = ecce - margin, ecce + margin
    status = status_of(low, high, tolerance)
    alone = raw & (np.bincount(groups.peer_set, calibration.residual.count > 0)[groups.peer_set[group]] < 2)
    status[alone] = INCONCLUSIVE

    noise = MEAN_RANGE * calibration.null_sigma[group]
    outcome_rate, residual = measured.means["base_rate"].value[group], calibration.residual.value[group]
    figure, source = ("The gap in outcomes at equal scores", "everyone's") if raw else ("ECCE", "the predicted")
    reason = np.empty(len(group), object)
    for k, verdict in enumerate(status):
        start = f"{figure} is {ecce[k]:.4f} (noise level {noise[k]:.4f})"
        if np.isnan(ecce[k]):
            reason[k] = "The group has no labelled rows."
        elif alone[k]:
            reason[k] = "There is no other group to compare with."
        elif verdict == PASS:
            reason[k] = f"{start}, clearly within {tolerance[k]:.3g}."
        elif verdict == FAIL:
            reason[k] = f"{start}, clearly above {tolerance[k]:.3g}. " + (
                f"The outcome rate is {outcome_rate[k]:.1%}, against {source} {outcome_rate[k] - residual[k]:.1%}."
                if abs(residual[k]) > ecce[k] / 2
                else "Outcomes are more frequent than expected at some scores, and less at others."
            )
        else:
            settle = what_would_settle(ecce[k], low[k], high[k], tolerance[k], n[k])
            reason[k] = f"{start}, and could be on either side of {tolerance[k]:.3g}. {settle}"
    no_reference = np.full(len(group), NO_GROUP)
    return Verdicts(group, ecce, low.clip(0, 1), high.clip(0, 1), tolerance, status, reason, no_reference, n)


def _quantiles(part: Ints, alpha: float) -> Floats:
    sharers, inverse = np.unique(np.bincount(part)[part], return_inverse=True)
    return np.array([range_quantile(alpha / count) for count in sharers.tolist()])[inverse]
