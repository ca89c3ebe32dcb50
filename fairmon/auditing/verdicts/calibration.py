"""The checks on scores: calibration, and predictive parity for raw scores."""

import numpy as np

from fairmon.auditing.verdicts.verdict import NO_GROUP, PASS, Cause, Verdicts, decided_by_intervals, status_of
from fairmon.config.checks import Check
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.intervals import range_quantile
from fairmon.metrics.kernel import Measurement


def judge_scores(check: Check, measured: Measurement, tolerance: Floats, alpha: float, *, raw: bool) -> Verdicts:
    """The interval is ECCE plus and minus sigma times a quantile of the range of a Brownian motion."""
    groups, calibration = measured.groups, measured.calibration
    # Raw scores are compared with everyone's outcomes, which everyone matches by construction.
    group = np.flatnonzero(~groups.is_everyone) if raw else np.arange(len(groups))
    margin = _quantiles(groups.part[group], alpha) * calibration.sigma(tolerance)[group]
    ecce, outcome_rate = calibration.curves.ecce[group], measured.means["base_rate"].value[group]
    expected_rate = outcome_rate - calibration.residual.value[group]
    verdicts = Verdicts(
        check=check,
        fails_under=False,
        group=group,
        observed=ecce,
        low=(ecce - margin).clip(0, 1),
        high=(ecce + margin).clip(0, 1),
        margin=margin,
        tolerance=tolerance[group],
        status=status_of(ecce - margin, ecce + margin, tolerance[group]),
        cause=decided_by_intervals(len(group)),
        reference=np.full(len(group), NO_GROUP),
        n=calibration.residual.count[group],
        rate=np.zeros(len(group), np.int64),
        peer=np.full(len(group), NO_GROUP),
        own_rate=outcome_rate,
        peer_rate=expected_rate,
    )
    largest_possible = np.maximum(expected_rate, 1 - expected_rate)
    verdicts = verdicts.undecided(
        (verdicts.status == PASS) & (largest_possible <= verdicts.tolerance), Cause.OUT_OF_REACH
    )
    if raw:
        labelled_peers = np.bincount(groups.peer_set, calibration.residual.count > 0)[groups.peer_set[group]]
        verdicts = verdicts.undecided(labelled_peers < 2, Cause.NO_PEER)
    return verdicts.undecided(np.isnan(ecce), Cause.NO_ROWS)


def _quantiles(part: Ints, alpha: float) -> Floats:
    """The groups of one part share `alpha` equally."""
    n_groups, inverse = np.unique(np.bincount(part)[part], return_inverse=True)
    return np.array([range_quantile(alpha / count) for count in n_groups.tolist()])[inverse]
