"""Groups side by side, on the figure that a finding is about."""

import re
from collections.abc import Callable, Collection

import numpy as np

from fairmon.auditing.amount_words import subject
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.checks import AMOUNT_CHECKS, PARITY_CHECKS
from fairmon.metrics.arrays import Floats
from fairmon.metrics.estimates import Estimate as Figures
from fairmon.metrics.segments import in_segment
from fairmon.report.findings.amounts import GroupAmounts, amounts_like
from fairmon.report.findings.controls import AdjustedRates
from fairmon.report.findings.problems import BOTH_WAYS
from fairmon.report.findings.rates import GroupFigures, GroupRates, count_of
from fairmon.report.findings.wording import Finding
from fairmon.report.page import Comparison, Estimate, Marker
from fairmon.report.sections.words import row_name
from fairmon.text import capitalized, joined, plural

_MOST_BARS = 7
_NOTE = "The thin line shows how far chance alone could move each figure (a 95% interval)."


def finding_chart(finding: Finding, scope: str) -> Comparison:
    """`scope` follows the title, as in " under model 2"."""
    judgement, problem, harm = finding.judgement, finding.problem, finding.harms[0]
    groups = judgement.groups
    failing = [f.group for f in (*problem.own, *problem.folded) if f.harm == harm.failure.harm]
    group = problem.group
    if groups.is_whole[group]:
        # It has no peers, so the first attribute's groups stand in.
        group = int(np.argmax((groups.whole == group) & ~groups.is_whole))
    if isinstance(harm.rates, AdjustedRates):
        rows, note = _bars(judgement, judgement.metrics["adjusted_gap"], [group, harm.reference], failing)
        title = (
            f"The shortfall in favourable decisions among comparable people, {by_attributes(judgement, group)}{scope}"
        )
        return Comparison(title, rows, "Shortfall", ".1%", [Marker("", x=0.0)], note)
    if harm.rates:
        return figure_chart(harm.rates, [group, harm.reference], failing, scope)
    return _score_chart(judgement, harm.failure.check, group, failing, scope, one_way=harm.failure.harm != BOTH_WAYS)


def overview_chart(judgement: Judgement, part: int, scope: str) -> Comparison | None:
    """Where nothing stands out: the first attribute's groups."""
    groups, check = judgement.groups, judgement.spec.score_check
    group = int(np.argmax((groups.part == part) & (groups.n_attributes == 1)))
    if judgement.spec.is_regression:
        return figure_chart(GroupAmounts.of(judgement, AMOUNT_CHECKS["mean_gap"]), [group], (), scope)
    if judgement.spec.has_decision:
        return figure_chart(GroupRates.of(judgement, PARITY_CHECKS["independence"], 0), [group], (), scope)
    return _score_chart(judgement, check, group, (), scope, one_way=True) if check else None


def figure_chart(rates: GroupFigures, kept: list[int], failing: Collection[int], scope: str) -> Comparison:
    """The peers of the first group in `kept`. Those in `kept` are drawn however many there are."""
    rows, note = _bars(rates.judgement, rates.charted, kept, failing)
    title = f"{capitalized(rates.heading)}, {by_attributes(rates.judgement, kept[0])}{scope}"
    if isinstance(rates, GroupAmounts):
        return Comparison(title, rows, "Average", _format(rates.judgement, rows), note=note)
    return Comparison(title, rows, "Share", note=note)


def _score_chart(
    judgement: Judgement, check: str, group: int, failing: Collection[int], scope: str, *, one_way: bool
) -> Comparison:
    verdicts, spec = judgement.checks[check], judgement.spec
    outcomes = judgement.metrics["mean_label" if spec.is_regression else "base_rate"]

    def spread(values: Floats) -> Floats:
        by_group = np.full(len(judgement.groups), np.nan)
        by_group[verdicts.group] = values
        return by_group

    by = by_attributes(judgement, group) + scope
    if not one_way:
        found = Figures(spread(verdicts.observed), spread(verdicts.low), spread(verdicts.high), outcomes.n)
        rows, note = _bars(judgement, found, [group], failing)
        limit = Marker("Limit", x=float(spread(verdicts.tolerance)[group]))
        note = note.replace(" (a 95% interval)", "")
        title = f"How far {'predictions' if spec.is_regression else 'scores'} are off, {by}"
        return Comparison(title, rows, "Error", _format(judgement, rows), [limit], note)
    if spec.is_regression:
        rows, note = _bars(judgement, judgement.metrics["bias"], [group], failing)
        title = f"How far the predicted {subject(spec)} lies above or below the true one on average, {by}"
        return Comparison(title, rows, "Difference", _format(judgement, rows), [Marker("", x=0.0)], note)
    expected = spread(verdicts.peer_rate)
    found = Figures(outcomes.value - expected, outcomes.low - expected, outcomes.high - expected, outcomes.n)
    rows, note = _bars(judgement, found, [group], failing)
    title = f"The share who {spec.terms.had(1)}, above or below what their scores predict, {by}"
    return Comparison(title, rows, "Difference", "+.1%", [Marker("", x=0.0)], note)


def _format(judgement: Judgement, rows: list[Estimate]) -> str | Callable[[float], str]:
    return amounts_like([row.value for row in rows]) if judgement.spec.is_regression else ".1%"


def by_attributes(judgement: Judgement, group: int) -> str:
    return in_segment(f"by {joined(judgement.groups.own_key(group)[0])}", *judgement.groups.keys[group])


def _bars(
    judgement: Judgement, found: Figures, kept: list[int], failing: Collection[int]
) -> tuple[list[Estimate], str]:
    groups = judgement.groups
    peers = np.flatnonzero(groups.peer_set == groups.peer_set[kept[0]])
    usable = [group for group in peers.tolist() if not np.isnan(found.value[group])]
    drawn = sorted(usable, key=lambda group: (group not in kept, -found.n[group]))[:_MOST_BARS]
    names = {group: row_name(groups, group) for group in sorted(drawn, key=lambda group: -found.n[group])}
    # Bands, such as those of age, keep their own order.
    starts = {group: float(start[0]) for group, name in names.items() if (start := re.match(r"\d+", name))}
    rows = [
        Estimate(
            names[group],
            float(found.value[group]),
            float(found.low[group]),
            float(found.high[group]),
            "fail" if group in failing else "neutral",
            count_of(judgement, group, found.n[group]),
        )
        for group in (sorted(names, key=starts.__getitem__) if len(starts) == len(names) else names)
    ]
    rest = f" Not drawn: {plural(len(peers) - len(drawn), 'more group')}." if len(peers) > len(drawn) else ""
    return rows, _NOTE + rest
