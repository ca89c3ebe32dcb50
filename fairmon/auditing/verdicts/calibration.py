"""The checks on scores: calibration, and predictive parity for raw scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairmon.auditing.verdicts.error_rates import PASS_Z, FailureBudget, claim_of_one
from fairmon.auditing.verdicts.verdict import NO_GROUP, PASS, Cause, Verdicts, interval_causes, status_of
from fairmon.config.checks import Check
from fairmon.metrics.amounts.estimates import ecce_margin
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.intervals import range_quantiles
from fairmon.metrics.kernel import Measurement


@dataclass(frozen=True)
class Scores:
    """What a check on scores works from.

    Noise can raise ECCE in any range of scores, so a failure allows for the range of a Brownian motion. To hide a true
    error it must lower the sum over that error's own range, so a pass allows only for one normal variable.
    """

    measured: Measurement
    tolerance: Floats  # for each group
    immature: Bools
    raw: bool
    hidden_ecce: Floats | float  # how far under the exact ECCE the measured one may be

    @cached_property
    def claim(self) -> Floats:
        is_open = self._is_judged & ~self.immature & (self._high > self.tolerance)
        return is_open * claim_of_one(self.measured.groups)

    @property
    def _is_judged(self) -> Bools:
        """Raw scores are compared with everyone's outcomes, which everyone matches by construction."""
        return ~(self.measured.groups.is_whole & self.raw)

    def _margin(self, z: Floats | float) -> Floats:
        return z * self.measured.calibration.sigma(self.tolerance)

    def _failing_margin(self, z: Floats) -> Floats:
        return self._margin(z)

    @property
    def _outcomes(self) -> Floats:
        return self.measured.means["base_rate"].value

    @property
    def _variance_at_tolerance(self) -> Floats:
        calibration = self.measured.calibration
        residual = calibration.residual
        return (calibration.forecast_variance + self.tolerance * residual.share_squares) * residual.inflation

    def _within_reach(self, verdicts: Verdicts) -> Verdicts:
        largest_possible = np.maximum(verdicts.peer_rate, 1 - verdicts.peer_rate)
        verdicts = replace(verdicts, low=verdicts.low.clip(max=1), high=verdicts.high.clip(max=1))
        return verdicts.undecided(
            (verdicts.status == PASS) & (largest_possible <= verdicts.tolerance), Cause.OUT_OF_REACH
        )

    @cached_property
    def _high(self) -> Floats:
        return self.measured.calibration.curves.ecce + self.hidden_ecce + self._margin(PASS_Z)

    def judge(self, check: Check, budget: FailureBudget) -> Verdicts:
        groups, calibration = self.measured.groups, self.measured.calibration
        group, residual = np.flatnonzero(self._is_judged), calibration.residual
        ecce, high, tolerance = calibration.curves.ecce[group], self._high[group], self.tolerance[group]
        low = ecce - self._failing_margin(range_quantiles(budget.share(self.claim, claim_of_one(groups))))[group]
        outcome_rate = self._outcomes[group]
        expected_rate = outcome_rate - residual.value[group]
        status, nobody = status_of(low, high, tolerance), np.full(len(group), NO_GROUP)
        verdicts = Verdicts(
            check=check,
            fails_under=False,
            group=group,
            observed=ecce,
            low=low.clip(0),
            high=high.clip(0),
            margin=np.where(ecce > tolerance, ecce - low, high - ecce),
            tolerance=tolerance,
            status=status,
            cause=interval_causes(check, status, ecce, high, tolerance, residual.count[group]),
            reference=nobody,
            n=residual.count[group],
            rate=np.zeros(len(group), np.int64),
            peer=nobody,
            own_rate=outcome_rate,
            peer_rate=expected_rate,
            prover=nobody,
            precision=np.nan_to_num(divide(tolerance, np.sqrt(self._variance_at_tolerance[group]))),
        )
        verdicts = self._within_reach(verdicts)
        if self.raw:
            labelled_peers = np.bincount(groups.peer_set, residual.count > 0)[groups.peer_set[group]]
            verdicts = verdicts.undecided(labelled_peers < 2, Cause.NO_PEER)
        return verdicts.undecided(np.isnan(ecce), Cause.NO_ROWS)


@dataclass(frozen=True)
class AmountScores(Scores):
    """Calibration of amounts. No formula gives their variance, so it comes from the rows of the group and its peers."""

    # Otherwise the tolerance follows the outcomes' standard deviation, which may be larger than it looks.
    is_stated: bool

    def _margin(self, z: Floats | float) -> Floats:
        return ecce_margin(self.measured, z)

    def _failing_margin(self, z: Floats) -> Floats:
        amounts, groups = self.measured.amounts, self.measured.groups
        assert amounts is not None
        margin = np.hypot(self._margin(z), amounts.residuals.unseen_shift[groups.whole])
        larger = amounts.labels.deviation_doubt(groups).take(groups.everyone).margins(PASS_Z)[1]
        return margin if self.is_stated else np.hypot(margin, self.tolerance * larger)

    @property
    def _outcomes(self) -> Floats:
        return self.measured.means["mean_label"].value

    @property
    def _variance_at_tolerance(self) -> Floats:
        return (self._margin(PASS_Z) / PASS_Z) ** 2

    def _within_reach(self, verdicts: Verdicts) -> Verdicts:
        """Outcomes that are all alike say nothing of how far they can stray."""
        assert self.measured.amounts is not None
        is_flat = self.measured.amounts.labels.deviation[self.measured.groups.everyone[verdicts.group]] == 0
        return verdicts.undecided(is_flat, Cause.ONE_DECISION)
