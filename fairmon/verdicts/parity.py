"""The checks on decisions: independence, separation and four-fifths."""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.intervals import clopper_pearson, ratio_limits, wilson
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import Mean
from fairmon.verdicts.peers import GAP, RATIO, Comparison, Peers, compare
from fairmon.verdicts.verdict import FAIL, INCONCLUSIVE, NO_GROUP, PASS, Verdicts, status_of, what_would_settle

# For each check: the rates of decision 1 that it compares, and the rows that each is taken over.
_RATES = {
    "independence": {"selection_rate": ""},
    "four_fifths": {"selection_rate": ""},
    "separation": {"tpr": " among rows with a positive label", "fpr": " among rows with a negative label"},
}


@dataclass(frozen=True)
class Decisions:
    """What the parity checks work from."""

    measured: Measurement
    peers: Peers
    favorable: int
    immature: Bools

    def favourable_rate(self, name: str) -> Mean:
        rate = self.measured.means[name]
        return rate if self.favorable else rate.complement()


def impact_ratio(decisions: Decisions) -> Estimate:
    rate = decisions.favourable_rate("selection_rate")
    reference = decisions.peers.reference(rate)
    defined = (reference != NO_GROUP) & ~decisions.measured.groups.is_everyone
    ratio = np.where(defined, divide(rate.value, rate.value[reference]), np.nan)
    low, high = wilson(rate.value, rate.effective_size)
    limits = ratio_limits(rate.value, (low, high), rate.value[reference], (low[reference], high[reference]))
    exact = (reference == np.arange(len(ratio))) | np.isnan(ratio)
    return Estimate(ratio, np.where(exact, ratio, limits[0]), np.where(exact, ratio, limits[1]), rate.count)


def judge_decisions(check: str, decisions: Decisions, tolerance: float, alpha: float) -> Verdicts:
    measured, peers = decisions.measured, decisions.peers
    groups, is_ratio = measured.groups, check == "four_fifths"
    limit = -tolerance if is_ratio else tolerance
    pairs = np.bincount(groups.part, peers.pairs_in_set())[groups.part]
    tail = alpha / (2 * len(_RATES[check]) * np.maximum(pairs, 1))
    rates = [decisions.favourable_rate(name) for name in _RATES[check]]
    comparisons = []
    for rate in rates:
        low, high = clopper_pearson(rate.value, rate.effective_size, tail)
        if check == "separation":
            # A peer whose labels are still arriving could end up anywhere.
            low, high = np.where(decisions.immature, 0, low), np.where(decisions.immature, 1, high)
        comparisons.append(compare(rate, (low, high), peers, RATIO if is_ratio else GAP, limit))

    harms = np.array([comparison.harm for comparison in comparisons])
    lows = np.array([comparison.low for comparison in comparisons])
    low, high = np.fmax.reduce(lows), np.max([comparison.high for comparison in comparisons], axis=0)
    status = status_of(low, high, np.full(len(low), limit))
    # Everyone's rates of decision 1, over the rows that this check compares.
    overall = np.array([measured.means[name].value[groups.everyone] for name in _RATES[check]])
    all_selected = np.fmin.reduce(overall) == 1
    uniform = all_selected | (np.fmax.reduce(overall) == 0)
    status[uniform] = INCONCLUSIVE
    # One rate can fail a group whose other rate is undefined. Nothing else is known about such a group.
    harm = np.where(status == FAIL, np.fmax.reduce(harms), harms.max(axis=0))
    status[np.isnan(harm) & (status == PASS)] = INCONCLUSIVE
    telling = np.where(status == FAIL, np.nan_to_num(lows, nan=-np.inf).argmax(axis=0), harms.argmax(axis=0))

    group = np.flatnonzero(~groups.is_everyone)
    n = measured.means["base_rate" if check == "separation" else "selection_rate"].count
    wording = _Wording(groups.names, is_ratio, tolerance)
    reason = np.empty(len(groups), object)
    for k in group.tolist():
        rate, comparison, among = (rates[telling[k]], comparisons[telling[k]], [*_RATES[check].values()][telling[k]])
        if np.isnan(rate.value[k]):
            reason[k] = f"The group has no decisions{among}, so its rate is undefined."
        elif uniform[k]:
            who = "Everyone with a label" if check == "separation" else "Everyone"
            reason[k] = f"{who} gets decision {int(all_selected[k])}, which shows nothing about parity."
        elif np.isnan(comparison.low[k]):
            reason[k] = f"There is no reference group to compare with{among}."
        elif np.isnan(comparison.harm[k]) and status[k] != FAIL:
            reason[k] = "The reference group gets no favourable decisions, so the ratio is undefined."
        else:
            reason[k] = wording.explain(k, status[k], rate.value, comparison, among)
            if status[k] == INCONCLUSIVE:
                reason[k] += " " + what_would_settle(harm[k], low[k], high[k], limit, n[k])
    reference = np.choose(telling, [comparison.reference for comparison in comparisons])
    low, high = (np.where(uniform | np.isnan(harm), np.nan, bound) for bound in (low, high))
    observed, low, high = (-harm, -high, -low) if is_ratio else (harm, low, high)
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


def show_ratio(ratio: float, tolerance: float) -> str:
    """Three decimals, but never rounded up to the tolerance that it misses."""
    return f"{ratio - 0.0005 if ratio < tolerance <= round(ratio, 3) else ratio:.3f}"


@dataclass(frozen=True)
class _Wording:
    names: list[str]
    is_ratio: bool
    tolerance: float

    def explain(self, group: int, status: str, rates: Floats, comparison: Comparison, among: str) -> str:
        peer = comparison.against[group] if status == FAIL else comparison.reference[group]
        start = f"Gets the favourable decision {rates[group]:.1%} of the time{among}"
        if peer == group:
            doubt = "" if status == PASS else " A peer's true rate could still be well above it."
            return f"{start}, and is the reference.{doubt}"
        if self.is_ratio:
            ratio = rates[group] / rates[peer]
            under = ratio < self.tolerance
            figure = f"a ratio of {show_ratio(ratio, self.tolerance)}"
            endings = {FAIL: "clearly under {}", PASS: "clearly not under {}"}
            open_ending = "under {}, but not beyond chance" if under else "not under {}, but it could be"
            bound = f"{self.tolerance:g}"
        else:
            figure = f"a gap of {100 * (rates[peer] - rates[group]):.1f} points"
            endings = {FAIL: "clearly above {}", PASS: "clearly within {}"}
            open_ending, bound = "which could be on either side of {}", f"{100 * self.tolerance:g}"
        ending = endings.get(status, open_ending).format(bound)
        return f"{start}, against {rates[peer]:.1%} for {self.names[peer]}: {figure}, {ending}."
