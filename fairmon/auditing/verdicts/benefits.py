"""The rates that parity checks compare, turned so that higher is better, and the share of error that each gets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairmon.auditing.verdicts.error_rates import PASS_Z, FailureBudget, claim_of_one
from fairmon.auditing.verdicts.peers import COMPLEMENT_RATIO, GAP, RATIO, Peers, Rivalry, Scale
from fairmon.config.checks import Check, ParityCheck
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.distributions import ndtri
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import Limits, binomial_limits
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import Mean

_COMPLEMENT_OF = {"fnr": "tpr", "fdr": "ppv"}
# No comparison fails at fewer standard errors than this, where several share the chance of error.
_LEAST_FAILING_Z = 2


@dataclass(frozen=True)
class Rule:
    """A check with its tolerance. Harm is larger when it is worse, so a ratio that fails under it is negated."""

    check: Check
    tolerance: float
    fails_under: bool

    @property
    def scale(self) -> Scale:
        return RATIO if self.fails_under else COMPLEMENT_RATIO if self.check.is_ratio else GAP

    @property
    def most_harm(self) -> float:
        return -self.tolerance if self.fails_under else self.tolerance

    def margin(self, harm: Floats, low: Floats, high: Floats) -> Floats:
        """From the harm to its limit on the tolerance's side."""
        with np.errstate(invalid="ignore"):  # a ratio and its limit can both be infinite
            return np.where(harm > self.most_harm, harm - low, high - harm)

    def figures(self, harm: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
        """A harm and its limits, as the check states them. Adding 0 turns -0 into 0."""
        return (0.0 - harm, 0.0 - high, 0.0 - low) if self.fails_under else (harm + 0.0, low + 0.0, high + 0.0)


@dataclass(frozen=True, eq=False)
class Benefit:
    rate: Mean
    groups: Groups
    waits: Bools  # its labels are still arriving, so it could end up anywhere

    @cached_property
    def size(self) -> Floats:
        return self.rate.effective_size

    @cached_property
    def pass_limits(self) -> Limits:
        return self.limits(PASS_Z)

    def limits(self, z: Floats | float) -> Limits:
        low, high = self.rate.widened(binomial_limits(self.rate.value, self.size, z), z)
        return np.where(self.waits, 0, low), np.where(self.waits, 1, high)

    def precision(self, rule: Rule, peer_size: Floats) -> Floats:
        """The tolerance in standard errors, against peers of this size. It rests on sizes and everyone's rate alone."""
        overall = self.rate.value[self.groups.whole]
        error = np.sqrt(overall * (1 - overall) * (1 / self.size + 1 / peer_size))
        return np.nan_to_num(divide(rule.scale.room(overall, rule.most_harm), error))


@dataclass(frozen=True)
class Decisions:
    """What the parity checks work from."""

    measured: Measurement
    peers: Peers
    favorable: int
    immature: Bools
    _benefits: dict[tuple[str, bool], Benefit] = field(default_factory=dict, init=False)

    def rule(self, check: ParityCheck, tolerance: float) -> Rule:
        return Rule(check, tolerance, check.fails_under(self.favorable))

    def benefits(self, check: ParityCheck) -> list[Benefit]:
        """Checks that rest on one rate get the same object."""
        is_turned = check.complemented(self.favorable) != check.high_is_harm(self.favorable)
        keys = [(_COMPLEMENT_OF.get(name, name), is_turned != (name in _COMPLEMENT_OF)) for name in check.metrics]
        for name, key in zip(check.metrics, keys, strict=True):
            if key not in self._benefits:
                mean, waits = self.measured.means[name], self.immature & check.needs_labels
                self._benefits[key] = Benefit(mean.complement() if is_turned else mean, self.measured.groups, waits)
        return [self._benefits[key] for key in keys]


@dataclass(frozen=True)
class OpenComparisons:
    """Those of one benefit that could fail. A gap and a ratio of one rate err together, so they take one share."""

    benefit: Benefit
    peers: Peers
    rules: Sequence[Rule]

    @classmethod
    def of(cls, decisions: Decisions, rules: Iterable[Rule]) -> list["OpenComparisons"]:
        rules_of: dict[Benefit, list[Rule]] = {}
        for rule in rules:
            assert isinstance(rule.check, ParityCheck)
            for benefit in decisions.benefits(rule.check):
                rules_of.setdefault(benefit, []).append(rule)
        return [cls(benefit, decisions.peers, its_rules) for benefit, its_rules in rules_of.items()]

    @cached_property
    def claim(self) -> Floats:
        return self._is_open * self._claim_of_one

    def rivalry(self, budget: FailureBudget) -> Rivalry:
        """The open groups of a peer set pool their shares, and its comparisons divide that equally."""
        share = budget.share(self.peers.per_set(self.claim), self._claim_of_one)
        benefit = self.benefit
        return Rivalry(benefit.rate, self.peers, benefit.pass_limits, benefit.limits(-ndtri(share / self._count())))

    @cached_property
    def _claim_of_one(self) -> Floats:
        return claim_of_one(self.benefit.groups) / min(len(rule.check.metrics) for rule in self.rules)

    @cached_property
    def _can_fail(self) -> Bools:
        return np.asarray(~np.isnan(self.benefit.rate.value) & ~self.benefit.waits & ~self.benefit.groups.is_whole)

    @cached_property
    def _is_peer(self) -> Bools:
        return self._can_fail & self.peers.eligible

    @cached_property
    def _is_open(self) -> Bools:
        """It would not pass against the highest rate and upper limit among all its peers, however small, and itself."""
        value, limits = self.benefit.rate.value, self.benefit.pass_limits
        best, highest = (self.peers.most_in_set(np.where(self._is_peer, x, -np.inf)) for x in (value, limits[1]))
        shared = self.benefit.rate.shared
        correlation = 0.0 if shared is None else shared.correlation.min(axis=1).clip(max=0)
        with np.errstate(invalid="ignore"):  # a set may have no peer
            highs = [rule.scale.limits(value, limits, best, (best, highest), correlation)[1] for rule in self.rules]
        is_within = np.logical_and.reduce(
            [high <= rule.most_harm for high, rule in zip(highs, self.rules, strict=True)]
        )
        return np.asarray(self._can_fail & ~is_within & (self.peers.per_set(self._is_peer) > self._is_peer))

    def _count(self) -> Floats:
        """For each group, how many comparisons at the tolerance its peer set is worth, at the least favourable truth.

        That truth has some peers at one rate, and the other open groups exactly a tolerance below. The remaining pairs
        are a tolerance from failing, so they count only as far as noise could bridge it.
        """
        per_set, is_open = self.peers.per_set, self._is_open
        n_peers, n_open = per_set(self._is_peer), np.maximum(per_set(is_open), 1)
        n_outsiders = per_set(is_open & ~self._is_peer)
        fewest_above = np.maximum(n_peers - (n_open - n_outsiders), 1)
        n_above = np.minimum(np.maximum((n_peers + n_outsiders) // 2, fewest_above), n_peers)
        at_tolerance = n_above * (n_peers + n_outsiders - n_above)
        in_all = n_open * (n_peers - 1) + n_outsiders
        distance = np.minimum.reduce([self.benefit.precision(rule, self.benefit.size) for rule in self.rules])
        bridged = per_set(is_open * np.exp(-distance * (_LEAST_FAILING_Z + distance / 2))) / n_open
        return np.maximum(at_tolerance + bridged * (in_all - at_tolerance), 1)
