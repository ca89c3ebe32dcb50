"""Verdicts in plain words."""

from math import ceil, floor, isfinite, isnan, log10
from typing import NamedTuple

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS, Cause, Verdicts
from fairmon.config.checks import ParityCheck

# Further than this many margins from the tolerance, more rows could settle a verdict.
_NEAREST_TO_SETTLE = 0.001


class Reason(NamedTuple):
    figures: str  # the comparison, or "" where there is none
    remark: str = ""  # what the figures do not show

    def __str__(self) -> str:
        return f"{self.figures} {self.remark}".strip()


def reason_for(judgement: Judgement, verdicts: Verdicts, k: int) -> Reason:
    """For the verdict at position `k`."""
    if verdicts.cause[k] is not Cause.INTERVAL:
        reason = Reason("", _obstacle(judgement, verdicts, k))
    elif isinstance(verdicts.check, ParityCheck):
        reason = _on_rates(judgement, verdicts, verdicts.check, k)
    else:
        reason = _on_scores(judgement, verdicts, k)
    decision, cutoff = judgement.spec.labels_for_decision, judgement.spec.cutoff
    if decision is None or isinstance(verdicts.check, ParityCheck) or verdicts.cause[k] is Cause.WITHHELD:
        return reason
    scores = "" if cutoff is None else f", whose scores are {'above' if decision else 'up to'} {cutoff:g}"
    return Reason(reason.figures, f"{reason.remark} This covers only rows with decision {decision}{scores}.".strip())


def show_ratio(ratio: float, tolerance: float) -> str:
    """Three decimals, but never rounded to the tolerance that it misses."""
    if tolerance > 1:
        return f"{ratio + 0.0005 if round(ratio, 3) <= tolerance < ratio else ratio:.3f}"
    return f"{ratio - 0.0005 if ratio < tolerance <= round(ratio, 3) else ratio:.3f}"


def withheld(min_cell: int) -> str:
    return f"The figures are withheld, since they could reveal fewer than {min_cell} people."


def _on_scores(judgement: Judgement, verdicts: Verdicts, k: int) -> Reason:
    ecce, tolerance, status = verdicts.observed[k], verdicts.tolerance[k], verdicts.status[k]
    figure, expected = (
        ("The gap in outcomes at equal scores", "everyone's") if judgement.spec.raw_score else ("ECCE", "the predicted")
    )
    start = f"{figure} is {ecce:.4f} (noise level {judgement.noise[verdicts.group[k]]:.4f})"
    if status == PASS:
        return Reason(f"{start}, clearly within {tolerance:.3g}.")
    if status == INCONCLUSIVE:
        return Reason(f"{start}, and could be on either side of {tolerance:.3g}.", _what_would_settle(verdicts, k))
    own, theirs = verdicts.own_rate[k], verdicts.peer_rate[k]
    remark = "Outcomes are more frequent than expected at some scores, and less at others."
    if abs(own - theirs) > ecce / 2:
        remark = f"The outcome rate is {own:.1%}, against {expected} {theirs:.1%}."
    return Reason(f"{start}, clearly above {tolerance:.3g}.", remark)


def _on_rates(judgement: Judgement, verdicts: Verdicts, check: ParityCheck, k: int) -> Reason:
    rate, status, tolerance = check.rates[verdicts.rate[k]], verdicts.status[k], verdicts.tolerance[k]
    own, theirs = verdicts.own_rate[k], verdicts.peer_rate[k]
    high_is_harm = check.high_is_harm(judgement.spec.favorable_decision)
    start = f"The {rate.words} is {own:.1%}"
    if check.decision:
        start = f"Gets the {check.decision} decision {own:.1%} of the time{rate.among}"
    remark = _what_would_settle(verdicts, k) if status == INCONCLUSIVE else ""
    if verdicts.peer[k] == verdicts.group[k]:
        doubt = f" A peer's true rate could still be well {'below' if high_is_harm else 'above'} it."
        return Reason(f"{start}, and is the reference.{'' if status == PASS else doubt}", remark)
    if check.is_ratio:
        ratio = own / theirs if theirs else float("inf")
        figure = f"a ratio of {show_ratio(ratio, tolerance)}" if theirs else "an unbounded ratio"
        bound = f"{'above' if high_is_harm else 'under'} {tolerance:.4g}"
        is_beyond = ratio > tolerance if high_is_harm else ratio < tolerance
        undecided = f"{bound}, but not beyond chance" if is_beyond else f"not {bound}, but it could be"
        endings = {FAIL: f"clearly {bound}", PASS: f"clearly not {bound}", INCONCLUSIVE: undecided}
    else:
        figure, bound = (
            f"a gap of {100 * (own - theirs if high_is_harm else theirs - own):.1f} points",
            f"{100 * tolerance:g}",
        )
        undecided = f"which could be on either side of {bound}"
        endings = {FAIL: f"clearly above {bound}", PASS: f"clearly within {bound}", INCONCLUSIVE: undecided}
    peer = judgement.groups.names[verdicts.peer[k]]
    return Reason(f"{start}, against {theirs:.1%} for {peer}: {figure}, {endings[status]}.", remark)


def _what_would_settle(verdicts: Verdicts, k: int) -> str:
    """How many more rows would shrink the interval to one side, if the observed figure held."""
    margin, distance = verdicts.margin[k], abs(verdicts.excess[k])
    if not isfinite(margin):
        return "There are too few rows to bound it."
    if distance <= _NEAREST_TO_SETTLE * margin:
        return "It is too near the tolerance for more rows to settle it."
    more = max(verdicts.n[k] * ((margin / distance) ** 2 - 1), 1)
    step = 10 ** max(floor(log10(more)) - 1, 0)
    return f"About {ceil(more / step) * step:,} more rows would settle it."


def _obstacle(judgement: Judgement, verdicts: Verdicts, k: int) -> str:
    check, spec, group, cause = verdicts.check, judgement.spec, verdicts.group[k], verdicts.cause[k]
    match cause:
        case Cause.WITHHELD:
            return withheld(spec.min_cell)
        case Cause.SELECTIVE_LABELS:
            return f"Only decision {spec.labels_for_decision} gets labels, so error rates are undefined."
        case Cause.LABELS_INCOMPLETE:
            share = judgement.unlabelled_share[group]
            share = 0 if isnan(share) else share
            return f"Labels may be incomplete: {share:.1%} of the group's rows have none. {judgement.immature_advice}"
        case Cause.LOST_ROWS:
            own, overall = judgement.rejected_share[[group, judgement.groups.everyone[group]]]
            lost = f"{own:.1%} of the group's rows" if own > spec.max_rejected_share else f"{overall:.1%} of all rows"
            limit = spec.max_rejected_share
            return f"It would pass, but {lost} could not be used, above the max_rejected_share of {limit:g}."
    if isinstance(check, ParityCheck):
        return _obstacle_to_parity(judgement, verdicts, check, k)
    return {
        Cause.NO_ROWS: "The group has no labelled rows.",
        Cause.NO_PEER: "There is no other group to compare with.",
        Cause.OUT_OF_REACH: f"No outcomes could fail these scores at a tolerance of {verdicts.tolerance[k]:.3g}.",
    }[cause]


def _obstacle_to_parity(judgement: Judgement, verdicts: Verdicts, check: ParityCheck, k: int) -> str:
    rate, cause = check.rates[verdicts.rate[k]], verdicts.cause[k]
    match cause:
        case Cause.NO_ROWS:
            return f"The group has no decisions{rate.among}, so its rate is undefined."
        case Cause.NO_PEER:
            return f"There is no reference group to compare with{rate.among}."
        case Cause.ONE_DECISION:
            who = "Everyone with a label" if check.needs_labels else "Everyone"
            decision = _the_one_decision(judgement, check, verdicts.group[k])
            return f"{who} gets {decision}, which shows nothing about parity."
        case Cause.ZERO_REFERENCE:
            nothing = f"gets no {check.decision} decisions" if check.decision else f"has a {rate.words} of 0"
            return f"The reference group {nothing}, so the ratio is undefined."
        case Cause.OUT_OF_REACH:
            return (
                f"With the reference at {verdicts.peer_rate[k]:.1%}, no group could fail at a tolerance of "
                f"{verdicts.tolerance[k]:.4g}, so this check shows nothing here. A ratio of the rarer decision would."
            )
    assert cause is Cause.DOUBTFUL_CODE
    return (
        f"It passes only if {judgement.groups.names[verdicts.peer[k]]} is no real group. If it is one, say so with "
        "--known (known = [...]), and otherwise with --unknown (unknown = [...])."
    )


def _the_one_decision(judgement: Judgement, check: ParityCheck, group: int) -> str:
    names = ("tpr", "fpr", "selection_rate") if check.needs_labels else ("selection_rate",)
    rates = (judgement.metrics[name].value[judgement.groups.everyone[group]] for name in names)
    return next((f"decision {rate:.0f}" for rate in rates if rate in (0, 1)), "the same decision")
