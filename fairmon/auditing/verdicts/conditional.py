"""The checks among comparable people: a group's favourable rate, against a peer's with the same mix of controls.

The totals can hide who is better off, so every qualifying peer is compared. The figures are against the reference of
the impact ratio, unless the group is beyond a tolerance only against another peer. A pass needs them all.
"""

from collections.abc import Collection, Mapping
from typing import Protocol

import numpy as np

from fairmon.auditing.verdicts.benefits import Decisions, Rule
from fairmon.auditing.verdicts.error_rates import PASS_Z, FailureBudget, claim_of_one
from fairmon.auditing.verdicts.judgement import ControlFigures
from fairmon.auditing.verdicts.peers import Peers
from fairmon.auditing.verdicts.verdict import FAIL, NO_GROUP, PASS, Cause, Verdicts, interval_causes, status_of
from fairmon.config.checks import CONDITIONAL_CHECKS
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.controls.sums import MOST_UNMATCHED, Adjusted
from fairmon.metrics.distributions import ndtri
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.intervals import Z95, Limits
from fairmon.metrics.means import Mean

_NO_PAIR = -1


class Paired(Protocol):
    """What each pair's group gets, and what it would at the peer's rates. Higher is better."""

    @property
    def own(self) -> Floats: ...

    @property
    def expected(self) -> Floats: ...

    def limits(self, z: Floats | float, *, is_ratio: bool) -> Limits: ...


class Rivals:
    """Each group's pairs with the peers that qualify. Arrays have one value for each pair, or else each group."""

    def __init__(self, decisions: Decisions, peers: Peers, tolerances: Mapping[str, float | None]) -> None:
        measured, favorable = decisions.measured, decisions.favorable
        assert measured.adjusted is not None
        raw = decisions.benefits(CONDITIONAL_CHECKS["conditional_four_fifths"])[0].rate
        self._pair_up(decisions, peers, measured.adjusted, raw)
        self.rules = {
            name: decisions.rule(check, check.tolerance(tolerances.get(name), favorable))
            for name, check in CONDITIONAL_CHECKS.items()
        }
        self.rates: Paired = self.pairs.rates if favorable else self.pairs.rates.complement()

    def _pair_up(self, decisions: Decisions, peers: Peers, adjusted: Adjusted, raw: Mean) -> None:
        self.groups, self.peers, self.favorable = decisions.measured.groups, peers, decisions.favorable
        self.read_as, self.raw, self.reference = adjusted.read_as, raw, peers.reference(raw)
        qualifies = peers.qualifying(raw)[adjusted.pairs.peer]
        self.pairs = adjusted.pairs.map(lambda values: values[qualifies])

    @property
    def has_one_outcome(self) -> Bools:
        return np.isin(self.raw.value[self.groups.whole], (0, 1))

    @property
    def worst_outcome(self) -> float:
        return 0.0

    @property
    def accounted(self) -> Floats:
        """As in `PairSums`, but of the peer's lead in what people want."""
        return self.pairs.accounted * (1 if self.favorable else -1)

    def claim(self, names: Collection[str]) -> Floats:
        """The gap and the ratio err together, so they take one share of the chance of error."""
        is_open = np.zeros(len(self.groups), bool)
        for rule in map(self.rules.__getitem__, names):
            is_open |= self.worst(self.harm_limits(rule, PASS_Z)[1]) > rule.most_harm
        return np.asarray(is_open * claim_of_one(self.groups))

    def harm(self, rule: Rule) -> Floats:
        return rule.scale.harm(self.rates.own, self.rates.expected)

    def harm_limits(self, rule: Rule, z: Floats | float) -> Limits:
        low, high = self.rates.limits(z, is_ratio=rule.check.is_ratio)
        return (-high, -low) if rule.check.is_ratio else (low, high)

    def worst(self, values: Floats) -> Floats:
        """Each group's largest, or NaN."""
        worst = np.full(len(self.groups), np.nan)
        np.fmax.at(worst, self.pairs.group, values)
        return worst

    def any(self, where: Bools) -> Bools:
        return np.bincount(self.pairs.group, where, len(self.groups)) > 0


class ConditionalJudge:
    def __init__(self, rivals: Rivals, budget: FailureBudget, claim: Floats) -> None:
        self._rivals, groups, pairs = rivals, rivals.groups, rivals.pairs
        self._n_rivals = np.bincount(pairs.group, minlength=len(groups))
        z = -ndtri(budget.share(claim, claim_of_one(groups))[pairs.group] / self._n_rivals[pairs.group])
        self._least_harm = {name: rivals.harm_limits(rule, z)[0] for name, rule in rivals.rules.items()}
        # A reference has figures of its own only beside other groups.
        has_others = rivals.peers.per_set(~np.isnan(rivals.raw.value)) > 1
        is_reference = rivals.reference == np.arange(len(groups))
        self._is_reference = is_reference & ((self._n_rivals > 0) | (rivals.peers.named & has_others))
        self._gravity = np.max([self._gravity_under(name) for name in rivals.rules], axis=0)

    def _gravity_under(self, name: str) -> Ints:
        """2 where a pair proves a failure, and 1 where its figure is beyond the tolerance."""
        rule = self._rivals.rules[name]
        return np.where(self._least_harm[name] > rule.most_harm, 2, self._rivals.harm(rule) > rule.most_harm)

    def _chosen(self, gravity: Ints) -> Ints:
        """The pair that each group's figures come from. A reference that is nowhere beyond a tolerance has none."""
        rivals, pairs = self._rivals, self._rivals.pairs
        is_reference = pairs.peer == rivals.reference[pairs.group]
        gap = np.nan_to_num(rivals.rates.expected - rivals.rates.own, nan=-2)
        order = np.lexsort((gap, is_reference, gravity))
        order = order[(gravity[order] > 0) | ~self._is_reference[pairs.group[order]]]
        chosen = np.full(len(rivals.groups), _NO_PAIR)
        chosen[pairs.group[order]] = order
        return chosen

    def _at(self, chosen: Ints, values: Floats | Ints, of_reference: Floats | Ints | float = np.nan) -> Floats:
        # _NO_PAIR is -1, which picks the NaN at the end.
        found = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[chosen]
        return np.where((chosen == _NO_PAIR) & self._is_reference, of_reference, found.T).T

    def _peer(self, chosen: Ints) -> Ints:
        peer = self._at(chosen, self._rivals.pairs.peer, self._rivals.reference)
        return np.nan_to_num(peer, nan=NO_GROUP).astype(np.int64)

    def _n(self, chosen: Ints) -> Ints:
        n = self._at(chosen, self._rivals.pairs.n_matched, self._rivals.raw.count)
        return np.nan_to_num(n).round().astype(np.int64)

    def metrics(self) -> dict[str, Estimate]:
        rivals, chosen, found = self._rivals, self._chosen(self._gravity), {}
        own, expected = rivals.rates.own, rivals.rates.expected
        for name, value, none in (("adjusted_gap", expected - own, 0), ("adjusted_ratio", divide(own, expected), 1)):
            limits = (np.where(np.isnan(value), np.nan, x) for x in rivals.rates.limits(Z95, is_ratio=bool(none)))
            value, low, high = (self._at(chosen, x, none) for x in (value, *limits))
            found[name] = Estimate(value, low, high, self._n(chosen))
        return found | {
            "unmatched_share": Estimate.bare(self._at(chosen, rivals.pairs.unmatched_share, 0), rivals.raw.count)
        }

    def figures(self) -> ControlFigures:
        rivals, pairs, chosen = self._rivals, self._rivals.pairs, self._chosen(self._gravity)
        reference, weight = self._peer(chosen), pairs.all_weight[:, None]
        return ControlFigures(
            reference=reference,
            raw_gap=np.where(reference == NO_GROUP, np.nan, rivals.raw.value[reference] - rivals.raw.value),
            accounted=self._at(chosen, rivals.accounted / weight),
            proxy_auc=self._at(chosen, pairs.proxy_auc / weight),
            unmatched_share=self._at(chosen, pairs.unmatched_share, 0),
            most_unmatched=rivals.worst(pairs.unmatched_share),
            is_modelled=self._at(chosen, pairs.modelled_weight) > 0,
            read_as=rivals.read_as,
            matched_people=self._at(chosen, np.minimum(pairs.matched_people, pairs.peer_size.round(6))),
            unmatched_people=self._at(chosen, pairs.unmatched_people),
        )

    def verdicts(self, name: str) -> Verdicts:
        rivals, rule = self._rivals, self._rivals.rules[name]
        check, none, rates, fails_under = rule.check, rule.scale.none, rivals.rates, rule.fails_under
        chosen = self._chosen(np.where(self._gravity_under(name) == 2, 3, self._gravity))
        group, peer = np.flatnonzero(~rivals.groups.is_whole), self._peer(chosen)
        harm, low = self._at(chosen, rivals.harm(rule), none), self._at(chosen, self._least_harm[name], none)
        high = np.fmax(rivals.worst(rivals.harm_limits(rule, PASS_Z)[1]), harm)
        own, expected = (self._at(chosen, rate, rivals.raw.value) for rate in (rates.own, rates.expected))
        has_one_decision = rivals.has_one_outcome
        low, high = (np.where(has_one_decision | np.isnan(harm), np.nan, limit) for limit in (low, high))
        status, n = status_of(low, high, rule.most_harm), self._n(chosen)
        margin = rule.margin(harm, low, high)
        precision = np.nan_to_num(divide(PASS_Z * (rule.most_harm - none), high - harm))
        observed, low, high = rule.figures(harm, low, high)
        verdicts = Verdicts(
            check=check,
            fails_under=fails_under,
            group=np.arange(len(n)),
            observed=observed,
            low=low,
            high=high,
            margin=margin,
            tolerance=np.full(len(n), rule.tolerance),
            status=status,
            cause=interval_causes(check, status, observed, low if fails_under else high, rule.tolerance, n),
            reference=peer,
            n=n,
            rate=np.zeros(len(n), np.int64),
            peer=peer,
            own_rate=own,
            peer_rate=expected,
            prover=peer,
            precision=precision,
        )
        lacks_peers = rivals.any(rivals.pairs.unmatched_share > MOST_UNMATCHED)
        # Where several causes hold, the last one stands.
        for where, cause in (
            (
                (status == PASS) & (rule.scale.harm(rivals.worst_outcome + 0 * own, expected) <= rule.most_harm),
                Cause.OUT_OF_REACH,
            ),
            (np.isnan(harm), Cause.ZERO_REFERENCE),
            (lacks_peers & ((status == PASS) | np.isnan(own)), Cause.FEW_COMPARABLE),
            (peer == NO_GROUP, Cause.NO_PEER),
            (has_one_decision, Cause.ONE_DECISION),
            (np.isnan(rivals.raw.value), Cause.NO_ROWS),
        ):
            verdicts = verdicts.undecided(where & (status != FAIL), cause)
        return verdicts.only(np.isin(verdicts.group, group))
