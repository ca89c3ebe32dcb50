"""A problem in plain words: the group, the harm, its size, how many people it touches, and what to do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairmon.auditing.amount_words import calibration_harm
from fairmon.auditing.group_words import peers, people
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.reasons import both_readings, withheld
from fairmon.auditing.verdicts.verdict import Cause
from fairmon.config.checks import AMOUNT_CHECKS, CONDITIONAL_CHECKS, PARITY_CHECKS
from fairmon.config.terms import percent
from fairmon.report.findings.amounts import miscalibration_reach, miscalibration_size
from fairmon.report.findings.controls import AdjustedRates, advice_with_controls, amounts_for
from fairmon.report.findings.problems import BOTH_WAYS, Failure, Problem, rows_touched, unknown_groups
from fairmon.report.findings.rates import GroupFigures, GroupRates, touched
from fairmon.report.findings.segments import describe_segments
from fairmon.text import capitalized, joined, plural

_MOST_NAMED = 3
# A folded group gets its own figure if it is clearly this many times as far past the tolerance.
_TIMES_WORSE = 1.5
_ADVICE_ON_DECISIONS = "Find out whether a legitimate factor explains the gap, with `fairmon explain`."
_ADVICE_ON_ESTIMATES = "Check the assumptions behind the estimate, and then look for the cause."
_ADVICE_ON_SCORES = "Check the inputs and labels with `fairmon explain`. If they are right, recalibrate or retrain."
_ADVICE_ON_AMOUNTS = {
    "mean_score": "Find out whether a legitimate factor explains the gap, by naming it as a control.",
    "mae": "Errors tend to grow with amounts. If that is not the cause, look for inputs that are poorer for the group.",
    "ecce": "Check the inputs and the true amounts with `fairmon explain`. If they are right, recalibrate or retrain.",
}


@dataclass(frozen=True)
class Harm:
    """One failure, with only the figures that `judgement` holds."""

    judgement: Judgement
    failure: Failure
    past: bool = False

    @cached_property
    def rates(self) -> GroupFigures | None:
        """None for a check of scores."""
        if self.failure.check in AMOUNT_CHECKS:
            return amounts_for(self.judgement, AMOUNT_CHECKS[self.failure.check])
        check, verdicts = PARITY_CHECKS.get(self.failure.check), self.judgement.checks[self.failure.check]
        kind = AdjustedRates if self.failure.check in CONDITIONAL_CHECKS else GroupRates
        return kind.of(self.judgement, check, verdicts.rate[self.failure.k]) if check else None

    @property
    def is_withheld(self) -> bool:
        return self.judgement.checks[self.failure.check].cause[self.failure.k] is Cause.WITHHELD

    @property
    def reference(self) -> int:
        return int(self.judgement.checks[self.failure.check].peer[self.failure.k])

    @property
    def n_touched(self) -> float:
        return rows_touched(self.judgement, self.failure)

    @property
    def title(self) -> str:
        group, harm = self.failure.group, self.failure.harm
        if self.rates:
            peer = None if self.is_withheld else self.rates.clearest_peer(group, self.reference)
            return self.rates.harm(group, peer, past=self.past)
        direction = None if self.is_withheld or harm == BOTH_WAYS else harm
        who = people(*self.judgement.groups.keys[group])
        if self.judgement.spec.is_regression:
            return capitalized(calibration_harm(self.judgement.spec, who, direction, past=self.past))
        return capitalized(self.judgement.spec.terms.score_harm(who, direction, past=self.past))

    def size(self, *, again: bool = False) -> str:
        """`again` follows a sentence on the same group."""
        judgement, (check, k, group, harm) = self.judgement, self.failure
        verdicts, terms = judgement.checks[check], judgement.spec.terms
        if self.is_withheld:
            return withheld(judgement.spec.min_cell)
        if self.rates:
            return self.rates.size(group, self.reference, past=self.past, again=again)
        among = "Overall" if judgement.groups.is_everyone[group] else f"Among {people(*judgement.groups.keys[group])}"
        if judgement.spec.is_regression:
            return miscalibration_size(judgement, self.failure, among)
        if harm == BOTH_WAYS:
            return f"{among}, more {terms.had(1)} than expected at some scores, and fewer at others."
        own, expected = percent(verdicts.own_rate[k]), percent(verdicts.peer_rate[k])
        return f"{among}, {own} {terms.had(1)}, against {expected} {terms.expected}."

    @property
    def wrongly_refused(self) -> str:
        """A check of both errors quotes the larger gap. This is the other, if it clearly wrongs the deserving."""
        (name, k, group, _), spec = self.failure, self.judgement.spec
        check, verdicts = PARITY_CHECKS.get(name), self.judgement.checks[name]
        deserving = "tpr" if spec.favorable_decision else "fpr"
        if not check or self.is_withheld or deserving not in check.metrics or self.failure.harm == deserving:
            return ""
        rates = GroupRates.of(self.judgement, check, check.metrics.index(deserving))
        is_clear = rates.least_gap(group, self.reference) > verdicts.tolerance[k]
        return rates.size(group, self.reference, past=self.past, again=True) if is_clear else ""

    @property
    def reach(self) -> str:
        (check, k, group, harm), spec = self.failure, self.judgement.spec
        verdicts = self.judgement.checks[check]
        if self.is_withheld:
            return ""
        if self.rates:
            return self.rates.reach(group, self.rates.clearest_peer(group, self.reference), past=self.past)
        whose = "all" if self.judgement.groups.is_everyone[group] else "the group's"
        if spec.is_regression:
            return miscalibration_reach(self.judgement, self.failure, whose)
        gap = verdicts.observed[k] if harm == BOTH_WAYS else verdicts.own_rate[k] - verdicts.peer_rate[k]
        among, count = touched(self.judgement, group, gap, verdicts.n[k], whose, " with a known outcome")
        if harm == BOTH_WAYS:
            return f"{among}, the worst range of scores is off by about {count}."
        return f"{among}, about {count} {'more' if harm == 'above' else 'fewer'} {spec.terms.had(1)} than expected."


@dataclass(frozen=True)
class Finding:
    judgement: Judgement
    problem: Problem
    past: bool = False

    @cached_property
    def harms(self) -> list[Harm]:
        """Those with figures come first, and of those a gap in amounts."""
        harms = (Harm(self.judgement, failure, self.past) for failure in self.problem.harms)
        return sorted(harms, key=lambda harm: (harm.is_withheld, harm.failure.harm != "mean_score"))

    @property
    def title(self) -> str:
        return self.harms[0].title

    @property
    def lines(self) -> list[str]:
        first, *others = self.harms
        sizes = [f"{harm.title}." if harm.is_withheld else harm.size(again=True) for harm in others]
        more = " ".join(filter(None, dict.fromkeys([*sizes, *(harm.wrongly_refused for harm in self.harms)])))
        return list(filter(None, [f"{first.size()} {first.reach}".strip(), more, self.by_segment, self.folded]))

    @property
    def by_segment(self) -> str:
        return describe_segments(self.judgement, self.harms[0].failure, past=self.past)

    @property
    def advice(self) -> str:
        if self.harms[0].failure.harm == "treatment_rate":
            return "What to do: Find out how selected people are reached or enrolled. The model does not decide that."
        if advice := advice_with_controls(self.judgement, self.problem.group, [h.failure.harm for h in self.harms]):
            return f"What to do: {advice}"
        if self.judgement.estimation and self.judgement.estimation.is_estimated[self.problem.group]:
            disputes = (both_readings(self.judgement, own.check)[own.group] for own in self.problem.own)
            return f"What to do: {next(filter(None, disputes), _ADVICE_ON_ESTIMATES)}"
        if self.judgement.spec.is_regression:
            if self.harms[0].failure.harm == "mean_score" and self.judgement.amount_controls:
                return f"What to do: {advice_with_controls(self.judgement, self.problem.group, ['mean_score'])}"
            otherwise = _ADVICE_ON_AMOUNTS["mean_score" if self.harms[0].rates else "ecce"]
            return f"What to do: {_ADVICE_ON_AMOUNTS.get(self.harms[0].failure.harm, otherwise)}"
        return f"What to do: {_ADVICE_ON_DECISIONS if self.harms[0].rates else _ADVICE_ON_SCORES}"

    @property
    def folded(self) -> str:
        """Whole groups are named, and those that only cut across them are counted."""
        groups, lead = self.judgement.groups, self.problem.group
        others = np.array(list(dict.fromkeys(failure.group for failure in self.problem.folded)), int)
        in_segments, check = groups.in_each_segment(lead), self.harms[0].failure.check
        told = [f.group for f in self.problem.folded if f.check == check and f.group in in_segments]
        others = others[~np.isin(others, told)]
        is_named = (groups.family[others] == groups.family[lead]) & ~groups.is_everyone[others]
        is_named |= np.isin(others, in_segments)
        is_named |= (groups.n_attributes[others] == 1) & unknown_groups(self.judgement)[others]
        wider = [lead, *others[is_named]]
        # A crossing that shares nobody with those is news too.
        for k in np.flatnonzero((groups.n_attributes[others] > 1) & ~is_named):
            is_named[k] = not any((groups.cells_of(others[k]) & groups.cells_of(g)).any() for g in wider[:_MOST_NAMED])
            is_named[k] &= len(wider) <= _MOST_NAMED
        names = [peers(*groups.keys[group]) for group in others[is_named]]
        parts = [joined(names, _MOST_NAMED)] if names else []
        if n_overlapping := int((~is_named).sum()):
            parts.append(plural(n_overlapping, "overlapping group"))
        also = f"Checks also {'failed' if self.past else 'fail'} for {', and for '.join(parts)}." if parts else ""
        return " ".join(filter(None, [also, *self._standouts]))

    @property
    def _standouts(self) -> list[str]:
        """Folded failures that the group's own figures do not tell of.

        They are a peer with more people harmed, a crossing that is clearly worse off, and a harm of the other kind.
        """
        judgement, groups, lead = self.judgement, self.judgement.groups, self.harms[0]
        harms = [Harm(judgement, failure, self.past) for failure in self.problem.folded]
        alike = [harm for harm in harms if harm.failure.check == lead.failure.check and not harm.is_withheld]
        said: dict[Failure, str] = {}
        family = [harm for harm in alike if groups.family[harm.failure.group] == groups.family[self.problem.group]]
        widest = max(family if lead.is_withheld else [lead, *family], key=lambda harm: harm.n_touched, default=lead)
        if widest is not lead and lead.failure.harm != "mae":
            said[widest.failure] = f"{widest.size()} {widest.reach}"
        verdicts = judgement.checks[lead.failure.check]
        worst = max(alike, key=lambda harm: verdicts.proven_excess[harm.failure.k], default=lead)
        if alike and verdicts.proven_excess[worst.failure.k] > verdicts.excess[lead.failure.k] * _TIMES_WORSE:
            said.setdefault(worst.failure, worst.size())
        kinds = {harm.rates is None for harm in self.harms}
        if other := next((harm for harm in harms if (harm.rates is None) not in kinds), None):
            said[other.failure] = other.size() if other.rates and not other.is_withheld else f"{other.title}."
        return list(said.values())
