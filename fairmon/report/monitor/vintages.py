"""The section "Early outcomes": vintage curves, for everyone and for the groups that have had an early warning."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from fairmon.incidents.disclosure import pooled_and_shown
from fairmon.incidents.early.steps import has_vintages
from fairmon.incidents.incident import stored_incidents
from fairmon.metrics.groups import group_name
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Axis, Block, Chart, Choice, Grid, Marker, Section, Series

_TITLE = "Early outcomes"
_MOST_GROUPS = 5
_INTRODUCTION = (
    "A vintage is the predictions of one period. Each line follows one as its labels come in, so it can show a drift "
    "before the labels are complete. Late labels pull a line down, and labels that come in batches give it steps."
)


@dataclass(frozen=True)
class _Point:
    attributes: list[str]
    group_values: list[str | None]
    vintage_start: datetime
    vintage_end: datetime
    n_rows: int
    event_label: int
    age_days: float
    observed: float
    expected: float


def vintages_section(reported: ReportedPeriod) -> Section:
    monitor, tables = reported.monitor, reported.tables
    # The stored curves reach to the last run, which is no part of an earlier period.
    if not (has_vintages(monitor) and reported.is_latest):
        return Section(_TITLE, [])
    points = tables.read(_Point, "vintage_curves", "ORDER BY vintage_start, age_days")
    points = [point for point in points if point.vintage_end > reported.start]
    spans = {(point.vintage_start, point.vintage_end) for point in points}
    shown = {start: _shown_groups(reported, start, end) for start, end in spans}
    warned = [incident.group for incident in reversed(stored_incidents(tables)) if incident.kind == "early"]
    # Where only some rows can get a label, a curve and the rest of everyone's are about fewer than the group's rows.
    in_all = {point.vintage_start: point.n_rows for point in points if not point.attributes}
    sizes = ((point, (point.n_rows, in_all[point.vintage_start] - point.n_rows)) for point in points)
    points = [point for point, counts in sizes if not any(0 < n < monitor.min_cell for n in counts)]
    options = []
    for name in dict.fromkeys([*warned[:_MOST_GROUPS], "everyone"]):
        own = [p for p in points if name in shown[p.vintage_start] and group_name(p.attributes, p.group_values) == name]
        if own:
            options.append((name, [Grid(_charts(reported, own))]))
    return Section(_TITLE, [_INTRODUCTION, Choice("Group", options)] if options else [])


def _shown_groups(reported: ReportedPeriod, start: datetime, end: datetime) -> set[str]:
    """Those whose figures may travel, both for this vintage and for the whole period."""
    if (found := pooled_and_shown(reported.tables, reported.monitor, start, end).get(None)) is None:
        return set()
    (pooled, disclosure), view = found, reported.view
    hidden: set[str] = set()
    for groups, shown in ((pooled.judgement.groups, disclosure), (view.groups, view.shown)):
        may = shown.metric("selection_rate") & shown.metric("base_rate")
        hidden.update(name for name, is_shown in zip(groups.names, may, strict=True) if not is_shown)
    return set(pooled.judgement.groups.names) - hidden


def _charts(reported: ReportedPeriod, points: Sequence[_Point]) -> list[Block]:
    curves, gaps, expected = [], [], dict[float, list[float]]()
    for (start, end), of_vintage in groupby(points, lambda point: (point.vintage_start, point.vintage_end)):
        own, name = list(of_vintage), reported.when(start)
        ages, labels = [p.age_days for p in own], [f"{name} to {reported.when(end - timedelta(minutes=1))}"] * len(own)
        curves.append(Series(name, ages, [p.observed for p in own], labels=labels))
        gaps.append(Series(name, ages, [p.observed - p.expected for p in own], labels=labels))
        for point in own:
            expected.setdefault(point.age_days, []).append(point.expected)
    ages = sorted(expected)
    guide = Series("expected", ages, [sum(expected[age]) / len(expected[age]) for age in ages], "guide")
    x, outcome = Axis("Days since the prediction", zero=True), reported.monitor.terms.had(points[0].event_label)
    return [
        Chart(
            f"Share who {outcome}, so far",
            [*curves, guide],
            x,
            Axis("", ".1%", zero=True),
            note="Vintages are named by their start. The grey line is what their scores say on average.",
        ),
        Chart(
            "The same, less what its own scores say",
            gaps,
            x,
            Axis("", "+.1%", zero=True),
            [Marker("", y=0)],
            note="A vintage with right scores and the usual timing stays near zero.",
        ),
    ]
