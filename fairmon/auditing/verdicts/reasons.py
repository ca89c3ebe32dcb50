"""Verdicts in plain words, a column at a time. Every window stores them, so they are short."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairmon.auditing.group_words import people, reference_words
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import BY_INTERVAL, ENOUGH_PRECISION, FAIL, INCONCLUSIVE, PASS, Cause, Verdicts
from fairmon.config.checks import AmountCheck, ConditionalCheck, ParityCheck
from fairmon.config.terms import amount, is_one_way
from fairmon.metrics.arrays import Bools, Floats, Ints, distinct_rows
from fairmon.metrics.controls.sums import MOST_UNMATCHED
from fairmon.metrics.groups import ANY, Groups, group_name
from fairmon.sentences import Texts, fill, first_of, for_distinct
from fairmon.text import capitalized

# Within this many margins of the tolerance, a figure's distance from it is noise, and so is a count of rows from that.
_NEAREST_TO_SETTLE = 0.1
_DOUBTS = {Cause.TOO_FEW: "Too few people to tell.", Cause.CLOSE_TO_LIMIT: "Close to the limit."}
_SMALL_PEER = "A peer has too few people to tell."


class Reasons(NamedTuple):
    """For each verdict."""

    figures: Texts  # the comparison, or "" where there is none
    remarks: Texts  # what the figures do not show


def reasons_of(judgement: Judgement, verdicts: Verdicts) -> Texts:
    reasons = _side_by_side(*reasons_in_parts(judgement, verdicts))
    if judgement.estimation:
        reasons[judgement.estimation.is_estimated[verdicts.group]] += " The group is estimated from probabilities."
    return reasons


def reason_for(judgement: Judgement, verdicts: Verdicts, k: int) -> str:
    """For the verdict at position `k`."""
    return str(reasons_of(judgement, verdicts.only(np.arange(len(verdicts.group)) == k))[0])


def reasons_in_parts(judgement: Judgement, verdicts: Verdicts) -> Reasons:
    figures, remarks = np.full((2, len(verdicts.group)), "", object)
    check, spec = verdicts.check, judgement.spec
    for cause in set(verdicts.cause.tolist()):
        chosen = verdicts.cause == cause
        some = verdicts.only(chosen)
        if cause is Cause.DISPUTED:
            continue
        if cause not in BY_INTERVAL:
            remarks[chosen] = _obstacle(judgement, some, cause)
            if cause is Cause.NO_ROWS:
                remarks[chosen & (judgement.rejected_share[verdicts.group] == 1)] = "All of its rows were rejected."
            continue
        is_parity = isinstance(check, ParityCheck)
        of_others = _on_amounts if spec.is_regression else _on_scores
        figures[chosen] = _on_rates(judgement, some) if is_parity else of_others(judgement, some)
        if INCONCLUSIVE in some.status:
            is_retired = np.isin(judgement.groups.part[some.group], list(judgement.retired_parts))
            advice = first_of((is_retired, "This model gets no more rows."), otherwise=_what_would_settle(some))
            doubt = first_of((waits_for_peer(judgement, some), _SMALL_PEER), otherwise=_DOUBTS.get(cause, ""))
            remark = doubt if judgement.is_by_window else _side_by_side(doubt, advice)
            remarks[chosen] = first_of((some.status == INCONCLUSIVE, remark))
    if check.name in judgement.disputes:
        remarks = _side_by_side(remarks, both_readings(judgement, check.name)[verdicts.group])
    if (decision := spec.labels_for_decision) is not None and not isinstance(check, ParityCheck):
        scores = "" if spec.cutoff is None else f", whose scores are {'above' if decision else 'up to'} {spec.cutoff:g}"
        covered = f"This covers only rows with decision {decision}{scores}."
        remarks = _side_by_side(remarks, first_of((verdicts.cause != Cause.WITHHELD, covered)))
    if spec.treated and check.metrics in (("ecce",), ("npv",)):
        is_shown = verdicts.cause != Cause.WITHHELD
        remarks = _side_by_side(remarks, first_of((is_shown, "This covers only untreated rows.")))
    return Reasons(figures, remarks)


def both_readings(judgement: Judgement, check: str) -> Texts:
    """For each group: how a known sample and the regression alone disagree about this check, or "" if they do not."""
    said, dispute = np.full(len(judgement.groups), "", object), judgement.disputes.get(check)
    if dispute and judgement.spec.estimated:
        said[dispute.corrected.group] = fill(
            "Two readings of {check} disagree beyond chance for {who}. With the known sample {corrected}, and by "
            "regression alone {uncorrected}. If the rows that give {name} are a fair sample, say so with "
            "--fair-sample (fair_sample = true). Otherwise leave {name} out of --group (groups).",
            check=check,
            who=_for_groups(group_name, judgement.groups, dispute.corrected.group),
            corrected=_one_reading(judgement, dispute.corrected),
            uncorrected=_one_reading(judgement, dispute.uncorrected),
            name=judgement.spec.estimated.name,
        )
    return said


def _one_reading(judgement: Judgement, verdicts: Verdicts) -> Texts:
    status = verdicts.status
    verdict = first_of((status == PASS, "it passes"), (status == FAIL, "it fails"), otherwise="it is inconclusive")
    if not isinstance(verdicts.check, ParityCheck):
        figure = fill(" at {ecce:.4f}", ecce=verdicts.observed)
    else:
        figure = fill(
            " at {ratio:.3f} against {peer}" if verdicts.check.is_ratio else " at {gap:.1f} points against {peer}",
            ratio=_clear_of(verdicts.observed, float(verdicts.tolerance[0])),
            gap=100 * verdicts.observed,
            peer=_for_groups(reference_words, judgement.groups, verdicts.peer),
        )
    return np.asarray(verdict + first_of((np.isfinite(verdicts.observed), figure)))


def waits_for_peer(judgement: Judgement, verdicts: Verdicts) -> Bools:
    """Where there are too few people to tell, though the group's own rates are known to half the tolerance."""
    check, group, tolerance = verdicts.check, verdicts.group, verdicts.tolerance
    waits: Bools = np.asarray(verdicts.cause == Cause.TOO_FEW) & isinstance(check, ParityCheck)
    waits &= not isinstance(check, ConditionalCheck)
    for rate in (judgement.metrics[name] for name in check.metrics):
        room = verdicts.own_rate * np.abs(np.log(tolerance)) if check.is_ratio else tolerance
        waits &= (rate.high - rate.low)[group] <= room
    return waits


def show_ratio(ratio: float, tolerance: float) -> str:
    """Three decimals, but never rounded to the tolerance that it misses."""
    return f"{_clear_of(np.array(ratio), tolerance):.3f}"


def withheld(min_cell: int) -> str:
    return f"The figures are withheld, since they could reveal fewer than {min_cell} people."


def _clear_of(ratio: Floats, tolerance: float) -> Floats:
    if tolerance > 1:
        return np.where((ratio.round(3) <= tolerance) & (tolerance < ratio), ratio + 0.0005, ratio)
    return np.where((ratio < tolerance) & (tolerance <= ratio.round(3)), ratio - 0.0005, ratio)


def _side_by_side(first: Texts, second: Texts) -> Texts:
    joined, has_first = second.copy(), first != ""
    joined[has_first] = first[has_first]
    has_both = has_first & (second != "")
    joined[has_both] += " " + second[has_both]
    return joined


def _for_groups(say: Callable[[Sequence[str], Sequence[str | None]], str], groups: Groups, chosen: Ints) -> Texts:
    """`say` of each group's attributes and values, called once for all the windows in which the group occurs."""
    distinct, inverse = distinct_rows(groups.codes[chosen])
    fixed = ([(k, code) for k, code in enumerate(codes) if code != ANY] for codes in distinct.tolist())
    said = [say([groups.attributes[k] for k, _ in f], [groups.values[k][code] for k, code in f]) for f in fixed]
    return np.array(said, object)[inverse]


def _on_scores(judgement: Judgement, verdicts: Verdicts) -> Texts:
    terms, fails = judgement.spec.terms, verdicts.status == FAIL
    sentences = fill(
        "{figure} is {ecce:.4f} (noise level {noise:.4f}), {side} {tolerance}.",
        figure="The gap in outcomes at equal scores" if terms.raw_score else "ECCE",
        ecce=verdicts.observed,
        noise=judgement.noise[verdicts.group],
        side=_sides(verdicts),
        tolerance=for_distinct("{:.3g}".format, verdicts.tolerance),
    )
    if fails.any():
        failed = verdicts.only(fails)
        one_way = fill(
            "Among {who}, {own:.1%} {had}, against {theirs:.1%} {expected}. ",
            who=_for_groups(lambda *key: people(*key) if key[0] else "everyone", judgement.groups, failed.group),
            own=failed.own_rate,
            had=terms.had(1),
            theirs=failed.peer_rate,
            expected=terms.expected,
        )
        both_ways = "Outcomes are more frequent than expected at some scores, and less at others. "
        where = is_one_way(failed.observed, failed.own_rate, failed.peer_rate)
        sentences[fails] = first_of((where, one_way), otherwise=both_ways) + sentences[fails]
    return sentences


def _on_amounts(judgement: Judgement, verdicts: Verdicts) -> Texts:
    check, groups, sides = verdicts.check, judgement.groups, _sides(verdicts)
    who = _for_groups(lambda *key: people(*key) if key[0] else "everyone", groups, verdicts.group)
    gaps = np.abs(verdicts.own_rate - verdicts.peer_rate)
    own, theirs = (np.array(list(map(amount, x, gaps)), object) for x in (verdicts.own_rate, verdicts.peer_rate))
    if not isinstance(check, AmountCheck):
        one_way = fill(
            "Among {who}, the mean outcome is {own}, against {theirs} predicted. ", who=who, own=own, theirs=theirs
        )
        both_ways = "Outcomes are higher than predicted at some scores, and lower at others. "
        where = is_one_way(verdicts.observed, verdicts.own_rate, verdicts.peer_rate)
        ecce = fill(
            "ECCE is {ecce} (noise level {noise}), {side} {tolerance}.",
            ecce=for_distinct(amount, verdicts.observed),
            noise=for_distinct(amount, judgement.noise[verdicts.group]),
            side=sides,
            tolerance=for_distinct(amount, verdicts.tolerance),
        )
        return np.asarray(first_of((verdicts.status == FAIL, first_of((where, one_way), otherwise=both_ways))) + ecce)
    tolerance = float(verdicts.tolerance[0])
    if check.is_ratio:
        ratios = fill("a ratio of {ratio:.3f}", ratio=_clear_of(verdicts.observed, tolerance))
        size = first_of((np.isinf(verdicts.observed), "an unbounded ratio"), otherwise=ratios)
    else:
        size = fill("a gap of {gap:.3f} standard deviations", gap=verdicts.observed)
    start = fill(
        "Among {who}, the mean {what} is {own}", who=who, own=own, what="absolute error" if check.is_ratio else "score"
    )
    comparisons = fill(
        ", against {theirs} for {peer}{alike}: {size}, {side} {limit:.4g}.",
        theirs=theirs,
        peer=_for_groups(reference_words, groups, verdicts.peer),
        alike=" with the same mix of controls" if judgement.amount_controls and not check.is_ratio else "",
        size=size,
        side=sides,
        limit=tolerance,
    )
    doubt = first_of((verdicts.status != PASS, " A peer could still prove far better off."))
    is_reference = verdicts.peer == verdicts.group
    return np.asarray(start + first_of((is_reference, ". They are the reference." + doubt), otherwise=comparisons))


def _sides(verdicts: Verdicts) -> Texts:
    """Where a figure lies, in words that go before its tolerance."""
    beyond = "under" if verdicts.fails_under else "above"
    return first_of(
        (verdicts.status == FAIL, f"clearly {beyond}"),
        (verdicts.status == PASS, f"clearly not {beyond}" if verdicts.check.is_ratio else "clearly within"),
        (verdicts.excess > 0, f"not yet clearly {beyond}"),
        otherwise=f"but could be {beyond}",
    )


def _on_rates(judgement: Judgement, verdicts: Verdicts) -> Texts:
    check, spec, groups = verdicts.check, judgement.spec, judgement.groups
    assert isinstance(check, ParityCheck)
    tolerance, complemented = float(verdicts.tolerance[0]), check.complemented(spec.favorable_decision)
    starts = np.empty(len(verdicts.group), object)
    for index in np.unique(verdicts.rate).tolist():
        rate, chosen = spec.terms.rate(check.metrics[index], complemented=complemented), verdicts.rate == index
        starts[chosen] = _for_groups(
            lambda *key, rate=rate: capitalized(rate.clause(people(*key))), groups, verdicts.group[chosen]
        )
    if check.is_ratio:
        ratios = fill("a ratio of {ratio:.3f}", ratio=_clear_of(verdicts.observed, tolerance))
        size = first_of((np.isinf(verdicts.observed), "an unbounded ratio"), otherwise=ratios)
    else:
        size = fill("a gap of {gap:.1f} points", gap=100 * verdicts.observed)
    sentences = fill(
        "{start} {own:.1%} of the time, against {theirs:.1%} for {peer}{alike}: {size}, {side} {limit}.",
        alike=" with the same mix of controls" if isinstance(check, ConditionalCheck) else "",
        start=starts,
        own=verdicts.own_rate,
        theirs=verdicts.peer_rate,
        peer=_for_groups(reference_words, groups, verdicts.peer),
        size=size,
        side=_sides(verdicts),
        limit=f"{tolerance:.4g}" if check.is_ratio else f"{100 * tolerance:g}",
    )
    is_reference = verdicts.peer == verdicts.group
    sentences[is_reference] = fill(
        "{start} {own:.1%} of the time, and are the reference.{doubt}",
        start=starts[is_reference],
        own=verdicts.own_rate[is_reference],
        doubt=first_of((verdicts.status[is_reference] != PASS, " A peer could still prove far better off.")),
    )
    return sentences


def rows_to_settle(verdicts: Verdicts) -> Floats:
    """About how many more rows would shrink the interval to one side if the figure held, or 0 if none would.

    Among too few people a figure that could be a fair group's is mostly noise, and will not hold. The answer is then
    the rows with which a fair group passes, which follow from sizes alone.
    """
    margin, distance = verdicts.margin, np.abs(verdicts.excess)
    can_settle = np.isfinite(margin) & (distance > _NEAREST_TO_SETTLE * margin)
    with np.errstate(divide="ignore", invalid="ignore"):
        is_noise = (verdicts.cause == Cause.TOO_FEW) & verdicts.could_be_fair & np.isfinite(margin)
        is_noise &= (verdicts.precision > 0) & (verdicts.precision < ENOUGH_PRECISION)
        too_wide = np.where(is_noise, ENOUGH_PRECISION / verdicts.precision, margin / distance)
        can_settle |= is_noise
        more = np.where(can_settle, np.maximum(verdicts.n * (too_wide**2 - 1), 1), 1)
    step = 10 ** np.maximum(np.floor(np.log10(more)) - 1, 0)
    return np.where(can_settle, np.ceil(more / step) * step, 0)


def _what_would_settle(verdicts: Verdicts) -> Texts:
    more = rows_to_settle(verdicts)
    return first_of(
        (more > 0, for_distinct("About {:,.0f} more rows would settle it.".format, more)),
        (np.isfinite(verdicts.margin), "The figure is on the tolerance, so more rows may not settle it."),
        otherwise="There are too few rows to bound it.",
    )


def _obstacle(judgement: Judgement, verdicts: Verdicts, cause: Cause) -> Texts | str:
    check, spec, group = verdicts.check, judgement.spec, verdicts.group
    match cause:
        case Cause.WITHHELD:
            return withheld(spec.min_cell)
        case Cause.INDISTINCT:
            return "The probabilities cannot tell the group from the others well enough to give its rate."
        case Cause.SELECTIVE_LABELS:
            return f"Only decision {spec.labels_for_decision} gets labels, so error rates are undefined."
        case Cause.TREATED if spec.random_holdout:
            return "The untreated rows are too few, or too unevenly spread, to be a random sample of the treated."
        case Cause.TREATED:
            return "Treatment hides outcomes, so error rates are undefined without a random untreated sample."
        case Cause.SPARSE_AMOUNTS:
            return (
                "Nearly everyone has 0 or their group's usual amount, or a few rows outweigh all others. That is too "
                "little to know how far amounts can stray."
            )
        case Cause.LABELS_INCOMPLETE:
            return fill(
                "Labels may be incomplete: {share:.1%} of the group's rows have none. {advice}",
                share=np.nan_to_num(judgement.unlabelled_share[group]),
                advice=judgement.immature_advice,
            )
        case Cause.FEW_COMPARABLE:
            figures = judgement.amount_controls if isinstance(check, AmountCheck) else judgement.controls
            assert figures is not None
            return fill(
                "Too few are comparable: {share} of the group have nobody like them in some peer group, and a pass "
                "allows {most:.0%}.",
                share=for_distinct(
                    lambda share: "too many" if np.isnan(share) else f"{share:.0%}",
                    figures.most_unmatched[group],
                ),
                most=MOST_UNMATCHED,
            )
        case Cause.DOUBTFUL_CODE:
            return fill(
                "It passes only if {peer} is no real group. If it is one, say so with --known (known = [...]), and "
                "otherwise with --unknown (unknown = [...]).",
                peer=_for_groups(group_name, judgement.groups, verdicts.peer),
            )
        case Cause.HELD:
            return "It would pass, but it rests on rows that failed a critical expectation of the monitor's suite."
        case Cause.LOST_ROWS:
            groups = judgement.groups
            own, around, overall = judgement.rejected_share[[group, groups.whole[group], groups.everyone[group]]]
            is_own, is_overall = own > spec.max_rejected_share, overall > spec.max_rejected_share
            return fill(
                "It would pass, but {share:.1%} of {whose} rows could not be used, above the max_rejected_share of "
                "{limit:g}.",
                share=np.select([is_own, is_overall], [own, overall], around),
                whose=first_of((is_own, "the group's"), (is_overall, "all"), otherwise="the segment's"),
                limit=spec.max_rejected_share,
            )
    if isinstance(check, ParityCheck):
        return _obstacle_to_parity(judgement, verdicts, check, cause)
    if cause is Cause.ONE_DECISION and check.needs_labels:
        return "Every outcome is the same amount, which shows nothing about how far outcomes can stray."
    if cause is Cause.ONE_DECISION:
        return "Everyone gets the same amount, which shows nothing about parity."
    if cause is Cause.ZERO_REFERENCE:
        return "The reference group's predictions have no error, so the ratio is undefined."
    if cause is Cause.NO_ROWS and not check.needs_labels:
        return "The group has no scores, so its mean is undefined."
    if cause is Cause.OUT_OF_REACH:
        return for_distinct("No outcomes could fail these scores at a tolerance of {:.3g}.".format, verdicts.tolerance)
    return "The group has no labelled rows." if cause is Cause.NO_ROWS else "There is no other group to compare with."


def _obstacle_to_parity(judgement: Judgement, verdicts: Verdicts, check: ParityCheck, cause: Cause) -> Texts | str:
    among = np.array([rate.among for rate in check.rates], object)[verdicts.rate]
    match cause:
        case Cause.NO_ROWS:
            return fill("The group has no decisions{among}, so its rate is undefined.", among=among)
        case Cause.NO_PEER if isinstance(check, ConditionalCheck):
            return "There is no reference group to compare with, or the controls have no values yet."
        case Cause.NO_PEER:
            return fill("There is no reference group to compare with{among}.", among=among)
        case Cause.ONE_DECISION:
            return fill(
                "{who} gets {decision}, which shows nothing about parity.",
                who="Everyone with a label" if check.needs_labels else "Everyone",
                decision=_the_one_decision(judgement, check, verdicts.group),
            )
        case Cause.ZERO_REFERENCE:
            nothing = f"gets no {check.decision} decisions" if check.decision else f"has a {check.rates[0].words} of 0"
            return f"The reference group {nothing}, so the ratio is undefined."
    assert cause is Cause.OUT_OF_REACH
    return fill(
        "With the reference at {theirs:.1%}, no group could fail at a tolerance of {tolerance:.4g}, so this "
        "check shows nothing here. A ratio of the rarer decision would.",
        theirs=verdicts.peer_rate,
        tolerance=verdicts.tolerance[0],
    )


def _the_one_decision(judgement: Judgement, check: ParityCheck, group: Ints) -> Texts:
    names = ("tpr", "fpr", "selection_rate") if check.needs_labels else ("selection_rate",)
    rates = [judgement.metrics[name].value[judgement.groups.whole[group]] for name in names]
    cases = [(rate == decision, f"decision {decision}") for rate in rates for decision in (0, 1)]
    return first_of(*cases, otherwise="the same decision")
