"""The section "Inputs"."""

from datetime import datetime

from fairmon.auditing.group_words import peers
from fairmon.config.class_monitors import model_of
from fairmon.config.inputs import input_step, watched_inputs
from fairmon.incidents import wording
from fairmon.incidents.incident import Incident
from fairmon.incidents.inputs.coverage import Coverage, stored_coverage
from fairmon.incidents.inputs.wording import fault_of
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.report.monitor.incidents import ReportedIncidents, badge_of
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Axis, Badge, Block, Cell, Chart, Details, Figure, Grid, Marker, Section, Series, Table
from fairmon.report.sections import words
from fairmon.sql import literal
from fairmon.text import plural

_MOST_CHARTS = 4
_QUIET = {
    Coverage.WATCHED: Badge("neutral", "No incident"),
    Coverage.ONLY_MISSING: Badge("neutral", "Watched only for missing values"),
    Coverage.ONLY_SIZE: Badge("neutral", "Watched only for missing values and size"),
    Coverage.NO_BASELINE: Badge("inconclusive", "No baseline yet"),
    Coverage.NOT_LOGGED: Badge("inconclusive", "Not logged"),
}


def inputs_section(reported: ReportedPeriod) -> Section:
    monitor = model_of(reported.monitor)
    if not watched_inputs(monitor) or not (coverage := stored_coverage(reported.tables)):
        return Section("Inputs", [])
    incidents = ReportedIncidents(reported, by_part=True)
    found = [standing for standing in incidents.standings if standing.incident.kind == "input"]
    blocks: list[Block] = [
        "Each kept feature is compared with its own recent past, within each group. An incident opens when it goes "
        f"missing or changes for clearly more than {monitor.watch.input_tolerance:.0%} of a group."
    ]
    if found:
        rows: list[list[Cell]] = [
            [
                wording.harm(standing.incident, monitor, figures=incidents.may_show(standing.incident)),
                reported.when(standing.incident.onset_window),
                badge_of(standing),
            ]
            for standing in found
        ]
        blocks.append(Table(["Fault", "Since about", "State"], rows))
    gone = [s.incident for s in found if fault_of(s.incident) == FaultKind.MISSING and incidents.may_show(s.incident)]
    if charts := [_chart(reported, incident) for incident in gone[:_MOST_CHARTS]]:
        blocks.append(Grid(charts))
    faulty = {standing.incident.column_name: badge_of(standing) for standing in reversed(found)}
    missing = _missing_shares(reported, [each.feature for each in coverage])
    rows = [
        [each.feature, faulty.get(each.feature) or _QUIET[Coverage(each.coverage)], share]
        for each, share in zip(coverage, missing, strict=True)
    ]
    table = Table(["Feature", "State", "Missing in this period"], rows)
    return Section("Inputs", [*blocks, Details(f"All {plural(len(rows), 'kept feature')}", [table])])


def _n_missing(feature: str) -> str:
    return f"coalesce(n_missing[{literal(feature)}], 0)"


def _missing_shares(reported: ReportedPeriod, features: list[str]) -> list[Figure]:
    sums = ", ".join(f"coalesce(sum({count}), 0)" for count in ["n_people", *map(_n_missing, features)])
    ((n_people, *n_missing),) = reported.tables.tuples(f"SELECT {sums} FROM own(input_cells) WHERE {reported.inside}")
    fewest = reported.monitor.min_cell
    return [
        Figure(
            words.percent(n / n_people)
            if n_people >= max(fewest, 1) and _singles_nobody_out(n, n_people, fewest)
            else words.WITHHELD
        )
        for n in n_missing
    ]


def _singles_nobody_out(n_missing: int, n_people: int, fewest: int) -> bool:
    return not (0 < n_missing < fewest or 0 < n_people - n_missing < fewest)


def _chart(reported: ReportedPeriod, incident: Incident) -> Chart:
    """Small groups leave gaps. A pooled cell that may hold both members and others is in neither line."""
    pairs = zip(incident.attributes, incident.group_values, strict=True)
    tests = [
        f"if(list_contains(attributes, {literal(name)}), group_values[list_position(attributes, {literal(name)})] "
        f"IS NOT DISTINCT FROM {'NULL' if value is None else literal(value)}, NULL)"
        for name, value in pairs
    ]
    counted: list[tuple[datetime, bool | None, int, int]] = reported.tables.tuples(
        f"SELECT window_start, {' AND '.join(tests) or 'true'}, sum({_n_missing(incident.column_name or '')}), "
        f"sum(n_people) FROM own(input_cells) WHERE {reported.inside} GROUP BY 1, 2 ORDER BY 1"
    )
    series, fewest = [], reported.monitor.min_cell
    for name, is_member in ((peers(incident.attributes, incident.group_values), True), ("others", False)):
        if own := [
            (start, n / total if total >= fewest else None) for start, its, n, total in counted if its == is_member
        ]:
            series.append(Series(name, [start for start, _ in own], [share for _, share in own]))
    title = f"{incident.column_name}: share missing, by {input_step(model_of(reported.monitor))}"
    return Chart(title, series, y=Axis(format=".0%", zero=True), rules=[Marker("Onset", x=incident.onset_window)])
