"""The checks of a regression model that compare a group with its peers: `mean_gap` and `error_ratio`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairmon.auditing.verdicts.benefits import Benefit, Decisions, OpenComparisons, Rule
from fairmon.auditing.verdicts.error_rates import PASS_Z
from fairmon.auditing.verdicts.peers import Rivalry
from fairmon.auditing.verdicts.verdict import FAIL, NO_GROUP, Cause, Verdicts, interval_causes, status_of
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.intervals import Z95, Limits
from fairmon.metrics.kernel import Measurement

# As good as no limit, as where labels are still arriving. Limits on a ratio need a finite one.
_ANY_ERROR = 1e12
# Under this share of the amounts, a difference is rounding error.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class AmountBenefit(Benefit):
    """A mean over `unit`, turned so that higher is better."""

    spread: Spread
    unit: Floats
    is_turned: bool

    @cached_property
    def size(self) -> Floats:
        return self.spread.size

    def margins(self, z: Floats | float) -> Limits:
        below, above = (margin / self.unit for margin in self.spread.margins(self.groups.whole, z))
        return (above, below) if self.is_turned else (below, above)

    def precision(self, rule: Rule, peer_size: Floats) -> Floats:
        whole = self.groups.whole
        error = self.spread.deviation[whole] / self.unit * np.sqrt(1 / self.size + 1 / peer_size)
        return np.nan_to_num(divide(rule.scale.room(self.rate.value[whole], rule.most_harm), error))


@dataclass(frozen=True, eq=False)
class MeanScore(AmountBenefit):
    """In standard deviations of the scores of all its peers together."""

    gap: float  # at which the doubt about that standard deviation is allowed for

    @cached_property
    def pass_limits(self) -> Limits:
        return self._limits(PASS_Z, side=0)

    def limits(self, z: Floats | float) -> Limits:
        return self._limits(z, side=1)

    def _limits(self, z: Floats | float, side: int) -> Limits:
        """A smaller deviation would undo a pass, and a larger one a failure. A pair's two groups share that doubt."""
        doubt = self.gap * self.spread.deviation_doubt(self.groups).margins(z)[side] / np.sqrt(2)
        below, above = (np.hypot(margin, doubt) for margin in self.margins(z))
        return self.rate.value - below, self.rate.value + above


class Accuracy(AmountBenefit):
    """One minus the mean absolute error, as a share of that of all its peers together."""

    def limits(self, z: Floats | float) -> Limits:
        (below, above), value = self.margins(z), self.rate.value
        return np.where(self.waits, -_ANY_ERROR, value - below), np.where(self.waits, 1, np.minimum(value + above, 1))


def amount_comparisons(name: str, tolerance: float, decisions: Decisions) -> OpenComparisons:
    rule = Rule(AMOUNT_CHECKS[name], tolerance, fails_under=False)
    benefit = _accuracy(decisions) if rule.check.is_ratio else mean_score(decisions, tolerance)
    return OpenComparisons(benefit, decisions.peers, [rule])


def mean_score(decisions: Decisions, gap: float) -> MeanScore:
    measured, groups, is_turned = decisions.measured, decisions.measured.groups, not decisions.favorable
    assert measured.amounts is not None
    scores = measured.amounts.scores
    unit = _or_one(scores.deviation[groups.whole])
    value = (scores.mean - scores.mean[groups.whole]) / unit
    rate = replace(measured.means["mean_score"], value=-value if is_turned else value)
    return MeanScore(rate, groups, np.zeros(len(groups), bool), scores, unit, is_turned, gap)


def _accuracy(decisions: Decisions) -> Accuracy:
    measured, groups = decisions.measured, decisions.measured.groups
    assert measured.amounts is not None
    errors = measured.amounts.errors
    unit = _or_one(errors.mean[groups.whole])
    rate = replace(measured.means["mae"], value=1 - errors.mean / unit)
    # A handful of errors can be alike by chance, and then nothing shows how large others may be.
    is_unbounded = decisions.immature | (rate.people[groups.whole] < FEWEST_PEOPLE)
    return Accuracy(rate, groups, is_unbounded, errors, unit, is_turned=True)


def _or_one(unit: Floats) -> Floats:
    return np.where(unit > 0, unit, 1)


def smd(decisions: Decisions) -> Estimate:
    """Each group's distance from its reference towards harm."""
    benefit = mean_score(decisions, gap=0)
    value, whole, reference = benefit.rate.value, benefit.groups.whole, decisions.peers.reference(benefit.rate)
    defined = (reference != NO_GROUP) & ~benefit.groups.is_whole & (benefit.spread.deviation[whole] > 0)
    gap, (below, above) = np.where(defined, value[reference] - value, np.nan), benefit.margins(Z95)
    smaller, larger = benefit.spread.deviation_doubt(benefit.groups).margins(Z95)
    down, up = np.abs(gap) * np.where(gap > 0, [larger, smaller], [smaller, larger])
    is_other = reference != np.arange(len(gap))
    low = gap - is_other * np.sqrt(above**2 + below[reference] ** 2 + down**2)
    high = gap + is_other * np.sqrt(below**2 + above[reference] ** 2 + up**2)
    return Estimate(gap, low, high, benefit.rate.count)


def judge_amounts(compared: OpenComparisons, rivalry: Rivalry, measured: Measurement) -> Verdicts:
    (rule,), benefit, groups = compared.rules, compared.benefit, measured.groups
    assert isinstance(benefit, AmountBenefit)
    check, found, mean = rule.check, rivalry.compare(rule.scale, rule.most_harm), measured.means[rule.check.metrics[0]]
    # With no spread at all there is no unit for a gap, and with no errors at all no ratio.
    unit = benefit.spread.mean if check.is_ratio else benefit.spread.deviation
    is_flat = (unit <= _ROUNDING * np.abs(measured.means["mean_score"].value))[groups.whole]
    harm = np.where(is_flat, np.nan, found.harm)
    low, high = (np.where(np.isnan(harm), np.nan, limit) for limit in (found.low, found.high))
    status, reference = status_of(low, high, rule.most_harm), found.reference
    smallest = -rivalry.peers.most_in_set(np.where(rivalry.qualifying, -benefit.size, -np.inf))
    verdicts = Verdicts(
        check=check,
        fails_under=False,
        group=np.arange(len(groups)),
        observed=harm + 0.0,
        low=low,
        high=high,
        margin=rule.margin(harm, low, high),
        tolerance=np.full(len(groups), rule.tolerance),
        status=status,
        cause=interval_causes(check, status, harm, high, rule.tolerance, mean.count),
        reference=reference,
        n=mean.count,
        rate=np.zeros(len(groups), np.int64),
        peer=reference,
        own_rate=mean.value,
        peer_rate=np.where(reference == NO_GROUP, np.nan, mean.value[reference]),
        prover=np.where(status == FAIL, found.prover, reference),
        precision=benefit.precision(rule, smallest),
    )
    # Where several causes hold, the last one stands.
    for where, cause in (
        (np.isnan(found.low), Cause.NO_PEER),
        (np.isnan(harm) & (reference != NO_GROUP), Cause.ZERO_REFERENCE if check.is_ratio else Cause.ONE_DECISION),
        (np.isnan(mean.value), Cause.NO_ROWS),
    ):
        verdicts = verdicts.undecided(where, cause)
    return verdicts.only(~groups.is_whole)
