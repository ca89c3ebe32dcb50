"""The section "Estimates before labels"."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from fairmon.auditing.disclosure.policy import shown_groups
from fairmon.auditing.pooling.periods import Summed
from fairmon.auditing.pooling.reading import between, read_totals
from fairmon.config.checks import RATES
from fairmon.config.performance import estimable_metrics
from fairmon.metrics.groups import FEWEST_PEOPLE, group_name
from fairmon.metrics.performance import FEWEST_LABELS, MOST_UNKNOWN
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Axis, Block, Cell, Chart, Choice, Figure, Grid, Items, Section, Series, Table
from fairmon.report.page.blocks import span
from fairmon.report.sections import words
from fairmon.sql import literals, query
from fairmon.text import capitalized, joined, plural

_TITLE = "Estimates before labels"
_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_GROUP_WINDOWS, _MOST_GROUPS = 180, 12, 20_000, 20
_FEWEST_TO_JUDGE = 3
_COMPLEMENTS = ("fnr", "fdr")
_DASHED, _SOLID = 1, 0
_MEANING = (
    "These figures are estimates, and no verdict or incident rests on them. They are what each group's scores and "
    "decisions would give if outcomes at each score stayed as they were in earlier windows. So they cannot show that "
    "calibration has changed, which only labels can, and a broken input makes them wrong."
)


class _Window(NamedTuple):
    start: datetime
    version: str
    first: datetime | None  # of the windows that its estimates are learned from
    last: datetime | None
    n_labelled: int | None
    is_waiting: bool


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float
    actual: float


_NONE = _Estimate(np.nan, np.nan, np.nan, np.nan)


def performance_section(reported: ReportedPeriod) -> Section:
    if not estimable_metrics(reported.monitor):
        return Section(_TITLE, [])
    listed = reported.tables.tuples(
        "SELECT window_start, model_version, first_window, last_window, made.n_labelled, NOT mature "
        "FROM own(performance_windows) AS made JOIN own(windows) USING (window_start, model_version) "
        f"WHERE {reported.inside} ORDER BY 1, 2"
    )
    windows = [_Window(*row) for row in listed]
    lacking = _without_history(reported, [window for window in windows if window.is_waiting and not window.first])
    if not (estimated := [window for window in windows if window.first]):
        return Section(_TITLE, lacking)
    shown = _ShownEstimates(reported, estimated)
    gaps = Items([*lacking, *shown.gaps()], "What is not estimated")
    return Section(_TITLE, [_MEANING, *shown.latest(), *shown.charts(), _track_record(reported), gaps])


def _without_history(reported: ReportedPeriod, windows: Sequence[_Window]) -> list[str]:
    if not windows:
        return []
    versions = joined([words.version_name(version) for version in dict.fromkeys(w.version for w in windows)], 3)
    whose = f" of model {versions}" if reported.monitor.model_version else ""
    text = (
        f"There are no estimates for {plural(len(windows), reported.monitor.window)}{whose} awaiting labels. They need "
        f"earlier windows whose labels are complete, with {FEWEST_LABELS} labels and some of each outcome."
    )
    if whose:
        text += " Another model's labels do not count, because its scores may mean something else."
    return [text]


def _metric_name(metric: str) -> str:
    return "AUC" if metric == "auc" else capitalized(RATES[metric].words)


def _main_metrics(reported: ReportedPeriod) -> list[str]:
    return [name for name in estimable_metrics(reported.monitor) if name not in _COMPLEMENTS]


def _may_show(reported: ReportedPeriod, name: str, version: str, metric: str) -> bool:
    """Whether the group's figure over the whole period may travel."""
    return (group := reported.find(name, version)) is not None and bool(reported.view.shown.metric(metric)[group])


class _ShownEstimates:
    """Those of the latest windows and of the groups with one attribute, as far as they may travel."""

    def __init__(self, reported: ReportedPeriod, windows: Sequence[_Window]) -> None:
        self._reported, self._metrics, view = reported, _main_metrics(reported), reported.view
        most = np.clip(_MOST_GROUP_WINDOWS // len(set(view.groups.names)), _FEWEST_WINDOWS, _MOST_WINDOWS)
        since = sorted({window.start for window in windows})[-most:][0]
        self._windows, inside = [w for w in windows if w.start >= since], between(since, reported.end)
        allowed, self._shows_actuals = self._allowed(inside), self._has_no_small_cell()
        self._found: dict[tuple[str, str, datetime], dict[str, _Estimate]] = defaultdict(dict)
        figures = ", ".join(f"coalesce({name}, 'nan')" for name in ("estimate", "ci_low", "ci_high"))
        actual = "coalesce(actual, 'nan')" if self._shows_actuals else "'nan'::DOUBLE"
        for attributes, values, version, start, metric, *estimate in reported.tables.tuples(
            f"SELECT attributes, group_values, model_version, window_start, metric, {figures}, {actual} "
            f"FROM own(performance_errors) WHERE {inside} AND len(attributes) <= 1"
        ):
            if (key := (group_name(attributes, values), version, start)) in allowed:
                self._found[key][metric] = _Estimate(*estimate)
        present = {name for name, _, _ in self._found}
        by_size = np.argsort(-view.measured.n_rows, kind="stable")
        names = [name for name in dict.fromkeys(view.groups.names[group] for group in by_size) if name in present]
        self._names, self._n_groups = sorted(names[:_MOST_GROUPS]), len(names)

    def _allowed(self, inside: str) -> set[tuple[str, str, datetime]]:
        """An estimate adds up the rows of each decision, so each decision needs enough people, even by subtraction."""
        reported, monitor = self._reported, self._reported.monitor
        summed = Summed.of(reported.tables, monitor, read_totals(reported.tables, inside, lists=["state_rows"]))
        groups, totals, periods = summed.groups, summed.stored.totals, summed.periods
        people = np.zeros((len(groups), 2), np.int64)
        by_decision = totals.state_rows.reshape(len(summed.group), -1, 2).sum(axis=1)
        in_proportion = by_decision * totals.n_people[:, None] // totals.n_rows.clip(1)[:, None]
        people[summed.group] = np.maximum(in_proportion, by_decision > 0)
        single = np.flatnonzero(groups.depth <= 1).tolist()
        of_group = {g: periods[groups.part[g]] for g in single}
        keys = {g: (groups.names[g], period.model_version, period.first_window) for g, period in of_group.items()}
        shown = np.zeros(len(groups), bool)
        shown[single] = [_may_show(reported, name, version, "selection_rate") for name, version, _ in keys.values()]
        for of_decision in people.T:
            shown = shown_groups(groups, of_decision, monitor.min_cell, among=shown)
        return {key for group, key in keys.items() if shown[group]}

    def _has_no_small_cell(self) -> bool:
        """Otherwise single windows' real rates could be subtracted from those that other sections show."""
        reported, monitor = self._reported, self._reported.monitor
        cell = literals(monitor.key_attributes)
        return not reported.tables.value(
            query("report_small_cells", inside=reported.inside, cell=cell, min_cell=monitor.min_cell)
        )

    def latest(self) -> list[Block]:
        """The last window of each model version that is still serving, if it awaits labels."""
        reported, view, blocks = self._reported, self._reported.view, list[Block]()
        last = {window.version: window for window in self._windows}
        for part in view.serving:
            if not ((window := last.get(view.versions[part])) and window.is_waiting and window.first and window.last):
                continue
            rows: list[list[Cell]] = [
                [name, *(_cell(found.get(metric, _NONE)) for metric in self._metrics)]
                for name in self._names
                if (found := self._found.get((name, window.version, window.start)))
            ]
            title = f"Estimated for {reported.window_of(window.start)}{view.under_model(part)}"
            note = (
                "Under each estimate is the range in which the real figure should fall, 19 times in 20. They are "
                f"learned from the labels of {reported.when(window.first)} to {reported.when(window.last)}."
            )
            header = ["Group", *map(_metric_name, self._metrics)]
            blocks.append(Table(header, rows, title, note, empty="No group has enough people to show."))
        return blocks

    def charts(self) -> list[Block]:
        if len({window.start for window in self._windows}) < 2:
            return []
        note = "The dashed line is the estimate, and the band is its range."
        if self._shows_actuals:
            note += " The dots are the real figures, once their labels are complete."
        else:
            note += " The real figures of single windows are withheld, because some are about very few people."
        if self._n_groups > len(self._names):
            note += words.menu_note(len(self._names), self._n_groups)
        options = [(name, [Grid(charts)]) for name in self._names if (charts := self._charts_of(name))]
        return [note, Choice("Group", options)] if options else []

    def _charts_of(self, name: str) -> list[Block]:
        charts: list[Block] = []
        for metric in self._metrics:
            series = []
            for version in dict.fromkeys(window.version for window in self._windows):
                starts = [window.start for window in self._windows if window.version == version]
                found = (self._found.get((name, version, start), {}).get(metric, _NONE) for start in starts)
                (value, low, high, actual), labels = np.array(list(found)).T, list(map(self._reported.when, starts))
                whose = f", model {words.version_name(version)}" if len(self._reported.view.versions) > 1 else ""
                if not np.isnan(value).all():
                    series.append(Series(f"Estimate{whose}", starts, value, "line", low, high, labels, _DASHED))
                if not np.isnan(actual).all():
                    series.append(Series(f"With labels{whose}", starts, actual, "points", labels=labels, style=_SOLID))
            if series:
                title = f"Estimated {'AUC' if metric == 'auc' else RATES[metric].words}"
                charts.append(Chart(title, series, y=Axis("", ".1%")))
        return charts

    def gaps(self) -> list[str]:
        monitor, lines = self._reported.monitor, []
        blank = {
            name for (name, _, _), found in self._found.items() if np.isnan([e.value for e in found.values()]).any()
        }
        if blank:
            lines.append(
                f"Some estimates are missing for {joined(sorted(blank), 5)}. Either no row has the decision that the "
                f"figure is about, or over {MOST_UNKNOWN:.0%} of the rows have a score, a decision or a group that had "
                "no labels in earlier windows."
            )
        if monitor.labels_for_decision is not None:
            lines.append(f"Only decision {monitor.labels_for_decision} gets labels, so no figure covers the other.")
        if monitor.suite:
            lines.append("A window that the suite holds gets no estimates, and none are learned from it.")
        if monitor.treated:
            lines.append("Treated rows have no usable outcome, so figures that need one are left out.")
        lines.append(
            f"A group gets no estimate in a window in which it has fewer than {FEWEST_PEOPLE} people. Crossings, and "
            "figures that could tell of very few people, are only in the table group_metrics."
        )
        return lines


def _cell(estimate: _Estimate) -> Cell:
    if np.isnan(estimate.value):
        return None
    return Figure(f"\N{ALMOST EQUAL TO} {words.percent(estimate.value)}", span(*map(words.percent, estimate[1:3])))


def _track_record(reported: ReportedPeriod) -> Block:
    monitor = reported.monitor
    if monitor.delay is None:
        return "Set label_delay to keep these estimates once the labels come, and to see here how good they were."
    sums: dict[str, list[Sequence[float]]] = defaultdict(list)
    for attributes, values, version, metric, *found in reported.tables.tuples(
        "SELECT attributes, group_values, model_version, metric, count(*), sum(abs(error)), count_if(covered) "
        f"FROM own(performance_errors) WHERE {reported.inside} AND error NOT NULL AND n_actual >= {monitor.min_cell} "
        "GROUP BY ALL"
    ):
        if _may_show(reported, group_name(attributes, values), version, metric):
            sums[metric].append(found)
    rows: list[list[Cell]] = []
    for metric in filter(sums.__contains__, _main_metrics(reported)):
        count, error, covered = np.sum(sums[metric], axis=0, dtype=float)
        if count >= _FEWEST_TO_JUDGE:
            figures = Figure(f"{100 * error / count:.1f} points"), Figure(f"{covered / count:.1%}")
            rows.append([_metric_name(metric), int(count), *figures])
    return Table(
        ["Figure", "Estimates", "Average error", "Within their range"],
        rows,
        "How good the estimates were",
        "Each group in each window whose labels have since come is one estimate, unless its real figure is about very "
        "few people. Far fewer than 95% within their range means that outcomes at a given score have been changing.",
        empty="Too few of their labels have come to tell.",
    )
