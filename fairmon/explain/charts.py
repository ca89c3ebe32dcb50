"""Findings and traces as charts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairmon.explain.finding import Finding
from fairmon.explain.trace import Line, Trace
from fairmon.report.page import Axis, Block, Chart, Comparison, Details, Estimate, Grid, Marker, Section, Series, Tone

_MOST_BARS, _MOST_ROWS = 10, 100
_ON_PERIODS = "Each point is the period that starts then. A period with too few people has none."
_SECTIONS = {
    "changes": "What changed",
    "reference_changes": "What changed for the reference",
    "score_changes": "How the scores moved",
    "slices": "Hidden slices",
    "group_slices": "Hidden slices within the group",
    "mean_gap_slices": "Where the amounts differ",
    "error_ratio_slices": "Where the errors differ",
    "qpd": "Outcomes at the same score",
    "qdd": "Scores by quantile",
    "anti_classification": "Swapping the attribute",
    "proxies": "Proxies",
    "thresholds": "Thresholds",
}


def trace_blocks(trace: Trace) -> list[Block]:
    """The gap with and without the suspect, and then the two over time."""
    blocks: list[Block] = [] if len(trace.contrasts) < 2 else [_comparison(trace)]
    onset = [] if trace.since is None else [Marker("compared from here", x=trace.since)]
    charts = []
    if trace.suspect_lines:
        axis = Axis("", ".0%", zero=True) if trace.suspect_is_share else Axis()
        charts.append(Chart(trace.suspect_measure, _series(trace, trace.suspect_lines), y=axis, rules=onset))
    if trace.gap_lines:
        axis = Axis("Gap", "+.1%", zero=True) if trace.units else Axis()
        title = "The gap over time" if trace.units else trace.measure
        charts.append(Chart(title, _series(trace, trace.gap_lines), y=axis, rules=onset, note=_ON_PERIODS))
    return [*blocks, Grid(charts)] if charts else blocks


def _comparison(trace: Trace) -> Comparison:
    tones: dict[str, Tone] = {"with": "fail"}
    scale = 100 if trace.units else 1
    rows = [
        Estimate(
            each.name, scale * each.value, scale * each.ci_low, scale * each.ci_high, tones.get(each.role, "neutral")
        )
        for each in trace.contrasts
    ]
    figure, style = ("Gap, in points", f"+z.{trace.units.decimals}f") if trace.units else ("Figure", ".3g")
    note = "With 95% intervals." if rows[0].has_interval else "Chance alone makes it larger on fewer rows."
    if trace.is_amount:
        return Comparison(trace.measure, rows, "Amount", trace.show, [Marker("", x=0)], note, subject="Rows")
    return Comparison(trace.measure, rows, figure, style, [Marker("", x=0)], note, subject="Rows")


def _series(trace: Trace, lines: Sequence[Line]) -> list[Series]:
    plain = [Series(line.name, trace.periods, np.array(line.values)) for line in lines]
    return [
        replace(series, low=np.array(line.ci_low), high=np.array(line.ci_high))
        if np.isfinite(line.ci_low).any()
        else series
        for series, line in zip(plain, lines, strict=True)
    ]


def charted_section(found: Finding, part: str) -> Section:
    summary, tables, charts = " ".join(found.summary), found.table_blocks(_MOST_ROWS), list(_charts(found))
    figures = [Grid(charts), Details("The figures", tables)] if charts else tables
    return Section(_SECTIONS[found.name], [summary, *figures], part)


def _charts(found: Finding) -> Iterator[Block]:
    if "quantiles" in found.tables:
        frame, name = found["quantiles"], "qpd" if "qpd" in found.figures else "qdd"
        gap = Axis("Gap in outcome rate", "+.1%", zero=True) if name == "qpd" else Axis("Gap in score", zero=True)
        who = f"{found.figures['group']} minus {found.figures['against']}"
        limits = {"low": frame["ci_low"].tolist(), "high": frame["ci_high"].tolist()}
        series = Series(who, frame["quantile"].tolist(), frame[name].tolist(), "points", **limits)
        yield Chart(who, [series], Axis("Score quantile", "d"), gap, [Marker("", y=0)], note="With 95% intervals.")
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
            rules=[Marker("chance", x=0.5)],
        )
    if found.name == "thresholds":
        yield from _threshold_charts(found)


def _threshold_charts(found: Finding) -> Iterator[Chart]:
    current, rates, along = found.figures["current"], found["thresholds"], Axis("Threshold")
    now = [] if current is None else [Marker("now", x=current)]
    lines = [
        Series(words, rates["threshold"].tolist(), rates[name].tolist())
        for name, (words, _) in found.tables["overview"].shown.items()
        if name in ("favourable", "accuracy") and rates[name].notna().any()
    ]
    if lines:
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
            name, [line], along, Axis("Most harmed group"), [*now, Marker("tolerance", y=rows["tolerance"].iloc[0])]
        )
