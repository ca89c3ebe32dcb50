"""The checks on decisions: each compares a group's rates with its peers' (see fairmon.config.checks)."""

from dataclasses import dataclass

import numpy as np

from fairmon.auditing.verdicts.peers import COMPLEMENT_RATIO, GAP, RATIO, Comparison, Peers, compare
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, NO_GROUP, PASS, Verdicts, status_of, what_would_settle
from fairmon.config.checks import PARITY_CHECKS, ParityCheck, Rate, fails_under
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.intervals import clopper_pearson, ratio_limits, wilson
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import Mean


@dataclass(frozen=True)
class Decisions:
    """What the parity checks work from."""

    measured: Measurement
    peers: Peers
    favorable: int
    immature: Bools

    def benefits(self, check: ParityCheck) -> list[Mean]:
        """The check's rates, turned so that higher is better."""
        turned = check.complemented(self.favorable) != check.high_is_harm(self.favorable)
        means = [self.measured.means[name] for name in check.metrics]
        return [mean.complement() for mean in means] if turned else means


def impact_ratio(decisions: Decisions) -> Estimate:
    (rate,) = decisions.benefits(PARITY_CHECKS["four_fifths"])
    reference = decisions.peers.reference(rate)
    defined = (reference != NO_GROUP) & ~decisions.measured.groups.is_everyone
    ratio = np.where(defined, divide(rate.value, rate.value[reference]), np.nan)
    low, high = wilson(rate.value, rate.effective_size)
    limits = ratio_limits(rate.value, (low, high), rate.value[reference], (low[reference], high[reference]))
    exact = (reference == np.arange(len(ratio))) | np.isnan(ratio)
    return Estimate(ratio, np.where(exact, ratio, limits[0]), np.where(exact, ratio, limits[1]), rate.count)


def judge_decisions(name: str, decisions: Decisions, tolerance: float, alpha: float) -> Verdicts:
    check, measured, peers = PARITY_CHECKS[name], decisions.measured, decisions.peers
    groups, negated = measured.groups, fails_under(name, decisions.favorable)
    scale = RATIO if negated else COMPLEMENT_RATIO if check.is_ratio else GAP
    limit = -tolerance if negated else tolerance
    pairs = np.bincount(groups.part, peers.pairs_in_set())[groups.part]
    tail = alpha / (2 * len(check.rates) * np.maximum(pairs, 1))
    rates = decisions.benefits(check)
    comparisons = []
    for rate in rates:
        low, high = clopper_pearson(rate.value, rate.effective_size, tail)
        if check.needs_labels:
            # A peer whose labels are still arriving could end up anywhere.
            low, high = np.where(decisions.immature, 0, low), np.where(decisions.immature, 1, high)
        comparisons.append(compare(rate, (low, high), peers, scale, limit))

    harms = np.array([comparison.harm for comparison in comparisons])
    lows = np.array([comparison.low for comparison in comparisons])
    low, high = np.fmax.reduce(lows), np.max([comparison.high for comparison in comparisons], axis=0)
    status = status_of(low, high, np.full(len(low), limit))
    uniform, all_selected = _one_decision(measured, check)
    status[uniform] = INCONCLUSIVE
    # One rate can fail a group whose other rate is undefined. Nothing else is known about such a group.
    harm = np.where(status == FAIL, np.fmax.reduce(harms), harms.max(axis=0))
    status[np.isnan(harm) & (status == PASS)] = INCONCLUSIVE
    telling = np.where(status == FAIL, np.nan_to_num(lows, nan=-np.inf).argmax(axis=0), harms.argmax(axis=0))

    group = np.flatnonzero(~groups.is_everyone)
    n = np.sum([rate.count for rate in rates], axis=0)
    wording = _Wording(groups.names, check, check.high_is_harm(decisions.favorable), tolerance)
    reason = np.empty(len(groups), object)
    for k in group.tolist():
        rate, comparison, compared = rates[telling[k]], comparisons[telling[k]], check.rates[telling[k]]
        among = compared.among
        if np.isnan(rate.value[k]):
            reason[k] = f"The group has no decisions{among}, so its rate is undefined."
        elif uniform[k]:
            who = "Everyone with a label" if check.needs_labels else "Everyone"
            reason[k] = f"{who} gets decision {int(all_selected[k])}, which shows nothing about parity."
        elif np.isnan(comparison.low[k]):
            reason[k] = f"There is no reference group to compare with{among}."
        elif np.isnan(comparison.harm[k]) and status[k] != FAIL:
            nothing = "gets no favourable decisions" if check.of_favourable else f"has a {compared.words} of 0"
            reason[k] = f"The reference group {nothing}, so the ratio is undefined."
        else:
            reason[k] = wording.explain(k, status[k], rate.value, comparison, compared)
            if status[k] == INCONCLUSIVE:
                reason[k] += " " + what_would_settle(harm[k], low[k], high[k], limit, n[k])
    reference = np.choose(telling, [comparison.reference for comparison in comparisons])
    low, high = (np.where(uniform | np.isnan(harm), np.nan, bound) for bound in (low, high))
    observed, low, high = (-harm, -high, -low) if negated else (harm, low, high)
    return Verdicts(
        group,
        observed[group] + 0.0,
        low[group] + 0.0,
        high[group] + 0.0,
        np.full(len(group), tolerance),
        status[group],
        reason[group],
        reference[group],
        n[group],
    )


def _one_decision(measured: Measurement, check: ParityCheck) -> tuple[Bools, Bools]:
    """Whether everyone gets one decision, among the rows that the check reads, and whether that decision is 1."""
    everyone = measured.groups.everyone
    overall = measured.means["selection_rate"].value[everyone]
    lowest = highest = overall
    if check.needs_labels:
        by_label = [measured.means[name].value[everyone] for name in ("tpr", "fpr")]
        lowest, highest = np.fmin(*by_label), np.fmax(*by_label)
    all_selected = (lowest == 1) | (overall == 1)
    return all_selected | (highest == 0) | (overall == 0), all_selected


def show_ratio(ratio: float, tolerance: float) -> str:
    """Three decimals, but never rounded to the tolerance that it misses."""
    if tolerance > 1:
        return f"{ratio + 0.0005 if round(ratio, 3) <= tolerance < ratio else ratio:.3f}"
    return f"{ratio - 0.0005 if ratio < tolerance <= round(ratio, 3) else ratio:.3f}"


@dataclass(frozen=True)
class _Wording:
    names: list[str]
    check: ParityCheck
    high_is_harm: bool
    tolerance: float

    def explain(self, group: int, status: str, benefits: Floats, comparison: Comparison, rate: Rate) -> str:
        peer = comparison.against[group] if status == FAIL else comparison.reference[group]
        own, theirs = 1 - benefits[[group, peer]] if self.high_is_harm else benefits[[group, peer]]
        start = f"The {rate.words} is {own:.1%}"
        if self.check.of_favourable:
            start = f"Gets the favourable decision {own:.1%} of the time{rate.among}"
        if peer == group:
            better = "below" if self.high_is_harm else "above"
            doubt = "" if status == PASS else f" A peer's true rate could still be well {better} it."
            return f"{start}, and is the reference.{doubt}"
        if self.check.is_ratio:
            ratio = own / theirs if theirs else np.inf
            side, beyond = ("above", ratio > self.tolerance) if self.high_is_harm else ("under", ratio < self.tolerance)
            figure = f"a ratio of {show_ratio(ratio, self.tolerance)}" if theirs else "an unbounded ratio"
            bound = f"{side} {self.tolerance:.4g}"
            endings = {FAIL: f"clearly {bound}", PASS: f"clearly not {bound}"}
            open_ending = f"{bound}, but not beyond chance" if beyond else f"not {bound}, but it could be"
        else:
            figure, bound = (
                f"a gap of {100 * (benefits[peer] - benefits[group]):.1f} points",
                f"{100 * self.tolerance:g}",
            )
            endings = {FAIL: f"clearly above {bound}", PASS: f"clearly within {bound}"}
            open_ending = f"which could be on either side of {bound}"
        return f"{start}, against {theirs:.1%} for {self.names[peer]}: {figure}, {endings.get(status, open_ending)}."
