"""Each check over time, with its tolerance, incidents and model changes."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from itertools import product

import numpy as np

from fairmon.auditing.pooling.periods import Period
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.checks import CHECKS
from fairmon.incidents.incident import Incident
from fairmon.metrics.segments import in_segment, split_key
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.monitor.timeline import ROWS, Point, Timeline
from fairmon.report.page import Axis, Block, Chart, Choice, Grid, Marker, Section, Series, Span, Values
from fairmon.report.sections import words
from fairmon.text import joined, plural

_MOST_LINES, _MOST_PRINTED = 8, 3


class OverTime:
    def __init__(self, reported: ReportedPeriod, incidents: Sequence[Incident], changes: Sequence[Marker]) -> None:
        self._reported, self._view, self._incidents, self._changes = reported, reported.view, incidents, changes
        self._x = Axis(range=(reported.start, reported.end))
        self._successions, self._label = _successions(reported), cache(self._period_name)
        view, groups = reported.view, reported.view.groups
        self._keys = dict(zip(groups.names, groups.keys, strict=True))
        # The checks and groups that have an incident or fail, most telling first.
        failing = [
            (i.check_name, i.group) for i in incidents if i.check_name in view.position and i.group in self._keys
        ]
        for check, verdicts in view.judgement.checks.items():
            failing += [(check, groups.names[group]) for group in verdicts.group[view.failures(check)]]
        self._failing = dict.fromkeys(failing)
        self._names = list(dict.fromkeys([*(name for _, name in failing), *(groups.names[g] for g in view.by_concern)]))
        self._charted = view.charted(self._names)
        self._timeline = Timeline(reported, self._charted)

    def since(self, check: str, group: int) -> str:
        """When a failure over the whole period showed in single steps."""
        view, step = self._view, self._timeline.step
        version = view.versions[view.groups.part[group]]
        points = [point for point in self._timeline.points(check, view.groups.names[group]) if point.version == version]
        failed = [self._reported.when(point.start) for point in points if point.status == FAIL]
        first = self._reported.when(points[0].start)
        if len(points) == 1:
            return f"That is in the {step} of {first}."
        if not failed:
            return f"No single {step} shows it clearly, but those since {first} do together."
        if len(failed) == len(points):
            return f"It has failed in every {step} since {failed[0]}."
        last = f", and last in that of {failed[-1]}" if len(failed) > 1 else ""
        return f"It failed in {len(failed)} of {plural(len(points), step)}, first in that of {failed[0]}{last}."

    def sections(self) -> list[Section]:
        if len(self._timeline) < 2:
            return []
        step = self._timeline.step
        options = [(name, [Grid(charts)]) for name in self._charted if (charts := self._charts_of(name))]
        note = (
            f"Each point is one {step}, and the band is the interval behind its verdict. A break in a line means no "
            "rows, labels that are not in yet, or too few people to show."
        )
        if len(options) < len(self._names):
            note += words.menu_note(len(options), len(self._names))
        printed = min(max(len({name for _, name in self._failing}), 1), _MOST_PRINTED)
        comparisons = self._comparisons()
        return [
            Section("Groups over time", [Choice("Show", comparisons)] if comparisons else []),
            Section("One group over time", [note, Choice("Group", options, printed)] if options else []),
        ]

    def volume(self) -> list[Block]:
        points = self._timeline.points(ROWS, "everyone")
        if len(self._timeline) < 2 or all(np.isnan(point.value) for point in points):
            return []
        # Steps differ in length, and the first and last may be cut short.
        edges, window, step = self._reported.window_edges, self._reported.monitor.window, self._timeline.step
        means = [p._replace(value=p.value / (bisect_left(edges, p.end) - bisect_left(edges, p.start))) for p in points]
        title = f"Rows per {window}" if step == window else f"Rows per {window}, as the mean of each {step}"
        series = self._series(means, "Rows", bounded=False)
        return [Chart(title, series, self._x, Axis("", ",.0f", zero=True), self._changes)]

    def _comparisons(self) -> list[tuple[str, Sequence[Block]]]:
        """Each check by each attribute, starting with those that have most to show."""
        pairs = [(check, name) for check, group in self._failing for name in self._comparisons_of(group)]
        pairs += product(self._timeline.checks, self._view.spec.compared)
        charts = {pair: self._comparison(*pair) for pair in dict.fromkeys(pairs)}
        return [(f"{words.title(check)} by {name}", [chart]) for (check, name), chart in charts.items() if chart.series]

    def _comparisons_of(self, group: str) -> list[str]:
        """Such as "race" and "sex", or "race in product=classic"."""
        key = self._keys[group]
        return [in_segment(attribute, *key) for attribute in split_key(*key).own[0]]

    def _comparison(self, check: str, attribute: str) -> Chart:
        names = [name for name in self._names if self._comparisons_of(name) == [attribute]]
        failing = {name for name in names if (check, name) in self._failing}
        drawn, series = sorted(names[:_MOST_LINES], key=lambda name: (name not in failing, name)), []
        for style, name in enumerate(drawn):
            points, label = self._timeline.drawable(check, name)[0], words.values_name(self._keys[name][1][:1])
            faint = bool(failing) and name not in failing
            series += [replace(line, faint=faint) for line in self._series(points, label, bounded=False, style=style)]
        note = (
            f"Each point is one {self._timeline.step}, or longer for a small group. Small groups cross the tolerance "
            "by chance: the next section has their intervals."
        )
        if len(drawn) < len(names):
            note += f" These are {len(drawn)} of {len(names):,} groups."
        concerned = [name for name in self._names if attribute in self._comparisons_of(name)]
        return self._chart(f"{CHECKS[check].figure} by {attribute}", check, series, concerned, note)

    def _charts_of(self, name: str) -> list[Block]:
        charts: list[Block] = []
        for check in self._timeline.checks:
            points, is_long = self._timeline.drawable(check, name)
            if series := self._series(points, name, bounded=True):
                note = f"Each point pools several {self._timeline.step}s, as the group is small." if is_long else ""
                charts.append(self._chart(words.title(check), check, series, [name], note, CHECKS[check].figure))
        return charts

    def _chart(
        self, title: str, check: str, series: list[Series], names: list[str], note: str, axis: str = ""
    ) -> Chart:
        view, reported, verdicts = self._view, self._reported, self._timeline.checks[check]
        tolerance = view.tolerance(check, view.latest_first[0]) if check in view.position else verdicts.tolerance[0]
        limit = Marker(words.rule(verdicts, tolerance), y=tolerance)
        spans = [
            Span("incident", max(i.onset_window, reported.start), min(i.resolved_window or reported.end, reported.end))
            for i in sorted(self._incidents, key=lambda incident: incident.onset_window)
            if i.check_name == check and not {i.group, *i.explains}.isdisjoint(names)
        ]
        y = Axis(axis, ".1%" if words.is_gap(check) else "", zero=not CHECKS[check].is_ratio)
        return Chart(title, series, self._x, y, [limit, *self._changes], spans, note)

    def _series(self, points: list[Point], name: str, *, bounded: bool, style: int | None = None) -> list[Series]:
        """One line, or one for each of the model versions that served side by side."""
        found = []
        for succession, versions in enumerate(self._successions):
            own = [point for point in points if point.version in versions]
            if all(np.isnan(point.value) for point in own):
                continue
            drawn = own[:1]
            for point in own[1:]:
                if point.step > drawn[-1].step + 1:
                    drawn.append(drawn[-1]._replace(value=np.nan, low=np.nan, high=np.nan))
                drawn.append(point)
            value, low, high = np.array([(point.value, point.low, point.high) for point in drawn]).T
            label = name
            if style is None and len(self._successions) > 1:
                label = f"model {joined(list(map(words.version_name, versions)), 2)}"
            x = [point.start + (point.end - point.start) / 2 for point in drawn]
            bounds: tuple[Values, Values] = (low, high) if bounded else ((), ())
            labels = [
                self._label(point.start, point.end, point.version) + (f": {point.status}" if bounded else "")
                for point in drawn
            ]
            found.append(Series(label, x, value, "line", *bounds, labels, succession if style is None else style))
        return found

    def _period_name(self, start: datetime, end: datetime, version: str) -> str:
        first, last = self._reported.when(start), self._reported.when(end - timedelta(minutes=1))
        span = first if last == first else f"{first} to {last}"
        return f"{span}, model {words.version_name(version)}" if len(self._view.versions) > 1 else span


def _successions(reported: ReportedPeriod) -> list[list[str]]:
    """Model versions in lists, such that those in one list served one after another."""
    successions: list[list[Period]] = []
    for period in sorted(reported.pooled.periods, key=lambda period: period.first_window):
        earlier = (succession for succession in successions if succession[-1].last_window <= period.first_window)
        if succession := next(earlier, None):
            succession.append(period)
        else:
            successions.append([period])
    return [[period.model_version for period in succession] for succession in successions]
