"""The gap among comparable people in plain words, and what a reader must know of the controls."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from fairmon.auditing.amount_words import subject
from fairmon.auditing.group_words import peers, people
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import FAIL, PASS
from fairmon.config.checks import CONDITIONAL_CHECKS, AmountCheck
from fairmon.config.terms import amount
from fairmon.metrics.arrays import Bools
from fairmon.metrics.controls.sums import MOST_UNMATCHED
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.report.findings.amounts import GroupAmounts, GroupErrors
from fairmon.report.findings.rates import GroupRates, touched
from fairmon.text import joined

STRONG_PROXY_AUC = 0.8
_MOST_NAMED = 3


@dataclass(frozen=True)
class AdjustedRates(GroupRates):
    """The sentences give the gap, and not the rates: beside a group's own, those would tell of the people left out."""

    def harm(self, group: int, peer: int | None, *, past: bool = False) -> str:
        return f"{super().harm(group, peer, past=past)} who are alike in {_controls(self.judgement)}"

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        groups, side = self.judgement.groups, "more" if self.high_is_harm else "less"
        clause = self._said(past).clause("they" if again else people(*groups.keys[group]))
        gap = f"{100 * self._gap(group, reference):.1f} points {side} often than {people(*groups.own_key(reference))}"
        return f"Among people who are alike in {_controls(self.judgement)}, {clause} {gap}."

    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        metrics, other = self.judgement.metrics, peers(*self.judgement.groups.own_key(peer))
        # Where a report withholds how many are left out, the size is the whole group's.
        which = "" if np.isnan(metrics["unmatched_share"].value[group]) else " with a comparable peer"
        n_rows = metrics["adjusted_gap"].n[group]
        among, count = touched(self.judgement, group, self._gap(group, peer), n_rows, "the group's", which)
        more = "more" if self.high_is_harm else "fewer"
        return f"{among}, about {count} {more} {self._said(past).event} than at the rates for {other}."

    def largest_beside(self, group: int, reference: int) -> int | None:
        """No other peer's raw rate says anything of comparable people."""
        return None

    def _gap(self, group: int, peer: int) -> float:
        checks = (verdicts for name, verdicts in self.judgement.checks.items() if name in CONDITIONAL_CHECKS)
        gaps = [(v.peer_rate - v.own_rate)[(v.group == group) & (v.peer == peer)] for v in checks]
        return float(np.concatenate(gaps)[0])


class AdjustedAmounts(GroupAmounts):
    """As for rates, the sentences give only the gap."""

    @property
    def heading(self) -> str:
        side = "higher" if self.high_is_harm else "lower"
        return f"how much {side} the predicted {subject(self.judgement.spec)} is than for comparable people"

    @property
    def charted(self) -> Estimate:
        gap, deviation = self.judgement.metrics["adjusted_smd"], self.judgement.score_deviation
        assert deviation is not None
        return Estimate(gap.value * deviation, gap.low * deviation, gap.high * deviation, gap.n)

    def harm(self, group: int, peer: int | None, *, past: bool = False) -> str:
        return f"{super().harm(group, peer, past=past)} who are alike in {_controls(self.judgement)}"

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        groups, verdicts = self.judgement.groups, self.judgement.checks["mean_gap"]
        gap = float((verdicts.own_rate - verdicts.peer_rate)[verdicts.group == group][0])
        what = f"the predicted {subject(self.judgement.spec)} {'was' if past else 'is'} on average"
        who = "them" if again else people(*groups.keys[group])
        return (
            f"Among people who are alike in {_controls(self.judgement)}, {what} {amount(abs(gap))} "
            f"{'higher' if gap > 0 else 'lower'} for {who} than for {peers(*groups.own_key(reference))}."
        )

    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        raw = self._figures(group, peer, again=True)
        return f"With no controls, it {'averaged' if past else 'averages'} {raw}."

    def largest_beside(self, group: int, reference: int) -> int | None:
        return None


def amounts_for(judgement: Judgement, check: AmountCheck) -> GroupAmounts:
    """The figures that a check's verdicts are about."""
    kind = GroupErrors if check.is_ratio else AdjustedAmounts if judgement.amount_controls else GroupAmounts
    return kind.of(judgement, check)


def advice_with_controls(judgement: Judgement, group: int, harms: Collection[str]) -> str:
    """For a problem with rates of selection or with mean amounts, or else ""."""
    names = ["mean_gap"] if "mean_score" in harms and judgement.amount_controls else CONDITIONAL_CHECKS
    checks = (verdicts for name, verdicts in judgement.checks.items() if name in names)
    statuses = {status for verdicts in checks for status in verdicts.status[verdicts.group == group]}
    if not statuses or not set(harms) <= {"selection_rate", "adjusted_gap", "mean_score"}:
        return ""
    # A finding can list other groups too, whose gaps the controls may treat otherwise.
    name = peers(*judgement.groups.keys[group])
    if FAIL in statuses:
        return f"For {name}, the controls do not account for the gap. Look into how comparable people are decided."
    if statuses == {PASS}:
        return (
            f"Among comparable people, {name} passes. Make sure that deciding by {_controls(judgement)} is justified."
        )
    return (
        f"For {name}, it is not yet clear whether the controls account for the gap. See the figures among comparable "
        "people."
    )


def control_rules(judgement: Judgement) -> list[str]:
    """How the controls were read and used."""
    if (figures := judgement.amount_controls or judgement.controls) is None:
        return []
    kinds = [f" ({kind})" for kind in figures.read_as]
    read = joined(list(map("".join, zip_longest(judgement.spec.controls, kinds, fillvalue=""))), None)
    used = set(figures.is_modelled[~np.isnan(figures.proxy_auc[:, 0])].tolist())
    methods = ["a cross-fitted doubly robust estimate" if each else "direct standardisation" for each in sorted(used)]
    how = f" The adjusted figures come from {' or '.join(methods)}." if methods else ""
    strays = "" if kinds else " A word among many numbers or dates counts as a blank."
    return [f"Controls: {read}. A blank is a value of its own.{strays}{how}"]


def control_warnings(judgement: Judgement, among: Bools | bool = True) -> list[str]:
    """Crossings repeat what their whole groups say, so they are left to the tables."""
    if (figures := judgement.amount_controls or judgement.controls) is None:
        return []
    size, keys = judgement.metrics["selection_rate"].n, judgement.groups.keys
    is_telling = (judgement.groups.n_attributes == 1) & (np.minimum(size, size[figures.reference]) >= FEWEST_PEOPLE)

    def largest_first(chosen: Bools) -> list[int]:
        return sorted(np.flatnonzero(chosen & is_telling & among).tolist(), key=lambda group: -size[group])

    lines = []
    for name, auc in zip(judgement.spec.controls, figures.proxy_auc.T, strict=True):
        if revealed := largest_first(auc >= STRONG_PROXY_AUC):
            group = revealed[0]
            other = peers(*judgement.groups.own_key(figures.reference[group]))
            lines.append(
                f"Warning: the control {name} is a strong proxy. It tells {peers(*keys[group])} from {other} with an "
                f"AUC of {auc[group]:.2f}, where 0.5 is chance. Adjusting for it can explain away unfairness."
            )
    share = figures.unmatched_share
    if lacking := largest_first(share > MOST_UNMATCHED):
        shares = joined([f"{share[group]:.0%} of {people(*keys[group])}" for group in lacking], _MOST_NAMED)
        lines.append(
            f"Warning: {shares} have no comparable peer. The adjusted figures leave them out, so the group cannot pass."
        )
    return lines


def _controls(judgement: Judgement) -> str:
    return joined(judgement.spec.controls, _MOST_NAMED)
