"""Explanations in the report's look."""

from collections.abc import Iterator, Sequence

from fairmon.explain import finding
from fairmon.explain.explanation import NOTHING_FAILED, Explanation
from fairmon.report.page import (
    Axis,
    Badge,
    Block,
    Chart,
    Details,
    Figure,
    Finding,
    Grid,
    Items,
    Page,
    Rule,
    Section,
    Series,
    Table,
)
from fairmon.text import plural

_MOST_BARS, _MOST_ROWS = 10, 100
_SECTIONS = {
    "changes": "What changed",
    "reference_changes": "What changed for the reference",
    "score_changes": "How the scores moved",
    "slices": "Hidden slices",
    "group_slices": "Hidden slices within the group",
    "qpd": "Outcomes at the same score",
    "qdd": "Scores by quantile",
    "anti_classification": "Swapping the attribute",
    "proxies": "Proxies",
    "thresholds": "Thresholds",
}


def page_of(explanations: Sequence[Explanation]) -> Page:
    leads: list[Block] = []
    sections = []
    for explanation in explanations:
        for problem in explanation.problems:
            first, *rest = explanation.causes_of(problem) or [""]
            leads.append(
                Finding(Badge("fail", "Fails"), problem.statement, [f"Likely cause: {first}", *rest] if first else [])
            )
        if not explanation.problems:
            leads.append(Finding(Badge("neutral", "No failure"), NOTHING_FAILED, explanation.other_finds))
        part = explanation.subject.capitalize() if len(explanations) > 1 else ""
        sections += [Section(_SECTIONS[name], _blocks(found), part) for name, found in explanation.findings.items()]
        if explanation.footnotes:
            sections.append(Section("Notes", [Items(explanation.footnotes)], part))
    problems = [(explanation, problem) for explanation in explanations for problem in explanation.problems]
    if len(problems) == 1 and problems[0][1].causes:
        lead = "Likely cause: " + " ".join(problems[0][1].causes[:2])
        leads = [Finding(Badge("fail", "Fails"), problems[0][1].statement, problems[0][1].causes[2:])]
    else:
        lead = f"{plural(len(problems), 'problem')} to explain." if explanations else "No incident is open."
    caveat = "Associations in the logged rows: they say where to look, and prove no cause."
    return Page("Why it fails" if problems else "What stands out", lead, [Section("", leads), *sections], caveat)


def _blocks(found: finding.Finding) -> list[Block]:
    tables: list[Block] = []
    for table in found.shown_tables:
        rows = [[Figure(cell) if k in table.numeric else cell for k, cell in enumerate(row)] for row in table.cells]
        left_out = len(rows) - _MOST_ROWS
        tables.append(Table(table.header, rows[:_MOST_ROWS], note=f"And {left_out:,} more." * (left_out > 0)))
    summary = " ".join(found.summary)
    if not (charts := list(_charts(found))):
        return [summary, *tables]
    return [summary, Grid(charts), Details("The figures", tables)]


def _charts(found: finding.Finding) -> Iterator[Block]:
    if "quantiles" in found.tables:
        frame, name = found["quantiles"], "qpd" if "qpd" in found.figures else "qdd"
        gap = Axis("Gap in outcome rate", "+.1%", zero=True) if name == "qpd" else Axis("Gap in score", zero=True)
        who = f"{found.figures['group']} minus {found.figures['against']}"
        limits = {"low": frame["ci_low"].tolist(), "high": frame["ci_high"].tolist()}
        series = Series(who, frame["quantile"].tolist(), frame[name].tolist(), "points", **limits)
        yield Chart(who, [series], Axis("Score quantile", "d"), gap, [Rule("", y=0)], note="With 95% intervals.")
        if found.found and "attributions" in found.tables:
            frame = found["largest_attributions"]
            bars = Series("Part of the gap", frame["attribution"].tolist(), frame["feature"].tolist(), "bar")
            yield Chart("The gap, by feature", [bars], gap)
    if found.name == "proxies":
        frame = found["features"].head(_MOST_BARS)
        names = frame["feature"] if frame["group"].nunique() == 1 else frame["feature"] + " for " + frame["group"]
        limits = {"low": frame["ci_low"].tolist(), "high": frame["ci_high"].tolist()}
        bars = Series("AUC", frame["auc"].tolist(), names.tolist(), "bar", **limits)
        yield Chart(
            "How well each feature reveals the group",
            [bars],
            Axis("AUC on held-out rows", range=(0, 1)),
            rules=[Rule("chance", x=0.5)],
        )
    if found.name == "thresholds":
        yield from _threshold_charts(found)


def _threshold_charts(found: finding.Finding) -> Iterator[Chart]:
    current, rates, along = found.figures["current"], found["thresholds"], Axis("Threshold")
    now = [] if current is None else [Rule("now", x=current)]
    lines = [
        Series(words, rates["threshold"].tolist(), rates[name].tolist())
        for name, words in (("favourable", "Favourable decisions"), ("accuracy", "Accuracy"))
        if rates[name].notna().any()
    ]
    yield Chart("Everyone", lines, along, Axis("", ".0%"), now)
    for name, rows in found["checks"].groupby("check_name", sort=False):
        # A ratio's upper limit can be vast, and would flatten the line.
        top = 2 * max(rows["tolerance"].iloc[0], rows["observed"].where(rows["observed"] < float("inf")).max())
        limits = {
            "low": rows["ci_low"].tolist(),
            "high": rows["ci_high"].clip(upper=top).tolist(),
            "labels": rows["group"].tolist(),
        }
        line = Series("Most harmed group", rows["threshold"].tolist(), rows["observed"].tolist(), **limits)
        yield Chart(
            name, [line], along, Axis("Most harmed group"), [*now, Rule("tolerance", y=rows["tolerance"].iloc[0])]
        )
