"""Measure a problem's gap with and without its suspect, and follow both over time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np
import pandas as pd

from fairmon.auditing.group_words import peers
from fairmon.explain.bins import Binned, binned, column_of
from fairmon.explain.case import Case, GroupPair, Unanswerable
from fairmon.explain.changes import median, most_changed
from fairmon.explain.finding import Units
from fairmon.explain.gaps import Gap
from fairmon.explain.measures import Measure, measure_of
from fairmon.explain.releases import Releases
from fairmon.explain.suspects import Condition, Suspect, SuspectInput, SuspectSlices
from fairmon.explain.trace import Contrast, Line, Role, Trace
from fairmon.metrics.arrays import Bools, Floats, Ints, divide

_LENGTHS = [pd.Timedelta(hours=1), *(pd.Timedelta(days=days) for days in (1, 7, 14, 28, 91, 364))]
_MOST_PERIODS, _ROWS_PER_PERIOD = 60, 200
# Rows are reweighted only if they have nearly all the values that they are to stand for.
_LEAST_COVERAGE = 0.9
_NO_FIGURE = Gap(nan, nan, nan)


@dataclass(frozen=True)
class Tracing:
    case: Case
    pair: GroupPair
    since: pd.Timestamp | None
    when: str

    def trace(self, check: str, suspect: Suspect | None) -> Trace:
        measure = measure_of(self.case, check, self.pair, self.since)
        case, sides = measure.case, measure.sides
        now, period = case.since(self.since), self._period_of(case)
        inside = suspect.holds(case) if isinstance(suspect, SuspectSlices) else np.zeros(len(case), bool)
        releases = Releases(case, [*sides, inside, now], period)

        def gap(chosen: Bools) -> Gap:
            return measure.on(chosen) if releases.allow(*(side & chosen for side in sides)) else _NO_FIGURE

        gaps: list[tuple[Role, str, Gap]] = [("with", f"Since {self.when}" if self.when else "As it is", gap(now))]
        if np.isnan(gaps[0][2].value):
            raise Unanswerable("its figures could reveal a few people")
        lines, blamed = {"All rows": np.ones(len(case), bool)}, ""
        if isinstance(suspect, SuspectSlices):
            blamed, without = f"the rows where {suspect}", gap(now & ~inside)
            gaps += [("only", f"Only where {suspect}", gap(now & inside)), ("without", "Without those rows", without)]
            lines |= {f"Where {suspect}": inside, "Without those rows": ~inside}
        elif suspect:
            blamed = f"{'the change in ' if suspect.has_changed else ''}{suspect.name}"
            gaps += self._reweighted(measure, suspect)
        gaps.insert(0, ("before", f"Before {self.when}", gap(~now)))
        contrasts = [Contrast(role, name, g.value, **g.limits) for role, name, g in gaps if not np.isnan(g.value)]
        is_amount = case.spec.is_regression and not measure.is_share
        # A threshold on amounts gives rates too.
        units = None if not measure.is_share else Units() if case.spec.is_regression else self.case.units
        trace = Trace(measure.title, units, contrasts, blamed, self.since, is_amount=is_amount)
        if len(self._starts) < 2:
            return trace
        gap_lines = [self._line(name, gap, rows, period) for name, rows in lines.items()]
        trace = replace(trace, periods=list(self._starts), gap_lines=list(filter(None, gap_lines)))
        return self._with_suspect_lines(trace, suspect) if suspect else trace

    @cached_property
    def _starts(self) -> pd.DatetimeIndex:
        """Of periods of one length, none of which straddles `since`. They are the shortest that have enough rows."""
        time = self.case.rows.logged["time"]
        if time.isna().any():
            return pd.DatetimeIndex([])
        moments, origin = pd.DatetimeIndex(time.unique()), self.since or time.min().normalize()
        most = np.clip(self.case.rows.in_group(*self.pair.focus).sum() // _ROWS_PER_PERIOD, 4, _MOST_PERIODS)
        length = next((each for each in _LENGTHS if ((moments - origin) // each).nunique() <= most), _LENGTHS[-1])
        step = (moments - origin) // length
        # A monitor's rows have their window's start as their time, and months differ in length.
        first = pd.DatetimeIndex(moments.to_series().groupby(step).min()).floor(min(length, _LENGTHS[1]))
        return pd.DatetimeIndex(np.maximum(first, origin + step.unique().sort_values() * length))

    def _period_of(self, case: Case) -> Ints:
        if not len(self._starts):
            return np.zeros(len(case), np.int64)
        return np.asarray(self._starts.searchsorted(case.rows.logged["time"], side="right") - 1)

    def _line(self, name: str, figure: Callable[[Bools], Gap], rows: Bools, period: Ints) -> Line | None:
        gaps = [figure(rows & (period == k)) for k in range(len(self._starts))]
        low, high = ([gap.limits[end] for gap in gaps] for end in ("ci_low", "ci_high"))
        values = [gap.value for gap in gaps]
        return None if np.isnan(values).all() else Line(name, values, low, high)

    def _reweighted(self, measure: Measure, suspect: SuspectInput) -> Iterator[tuple[Role, str, Gap]]:
        """The gap if the input were spread as it was before, or else as it is for the others."""
        case = measure.case
        now, feature = case.since(self.since), binned(suspect.name, column_of(case, suspect.name), case.fewest)
        weight = case.weight.copy()
        with suppress(Unanswerable):
            if suspect.has_changed:
                like, moves = "before", [(side & now, side & ~now) for side in measure.sides]
            else:
                others = self.pair.sides(case)
                target = measure.sides[1] if len(measure.sides) > 1 else others.other
                like, moves = f"for {others.whom}", [(measure.sides[0] & now, target & now)]
            for rows, target in moves:
                weight[rows] *= _factors(case, feature, rows, target)[feature.codes[rows]]
            yield "without", f"With {suspect.name} spread as {like}", measure.on(now & (weight > 0), weight)

    def _with_suspect_lines(self, trace: Trace, suspect: Suspect) -> Trace:
        case, period = self.case, self._period_of(self.case)
        sides = {peers(*self.pair.focus): case.rows.in_group(*self.pair.focus)}
        with suppress(Unanswerable):
            compared = self.pair.sides(case)
            sides[compared.whom] = compared.other
        told = self._condition(suspect) if isinstance(suspect, SuspectInput) else suspect
        if isinstance(told, str):
            title, values = f"The median {told}", column_of(case, told).to_numpy(np.float64)
        else:
            title, values = f"The share of rows where {told}", told.holds(case).astype(np.float64)
        known = ~np.isnan(values)
        releases = Releases(case, [side & known for side in sides.values()], period)

        def figure(chosen: Bools) -> Gap:
            if not releases.allow(chosen):
                return _NO_FIGURE
            return Gap(median(case, values, chosen) if isinstance(told, str) else case.mean(values, chosen), 0, nan)

        lines = filter(None, (self._line(name, figure, side & known, period) for name, side in sides.items()))
        return replace(trace, suspect_measure=title, suspect_is_share=not isinstance(told, str), suspect_lines=[*lines])

    def _condition(self, suspect: SuspectInput) -> Condition | str:
        """The values whose share is followed, or the input's name if its median is."""
        if suspect.has_changed:
            return suspect.condition or suspect.name
        case = self.case
        feature = binned(suspect.name, column_of(case, suspect.name), case.fewest)
        chosen, _ = most_changed(case, self.pair.sides(case), feature)
        is_amount = feature.categories is None and not feature.exact and not chosen[-1]
        return suspect.name if is_amount else Condition.of(feature, chosen)


def _factors(case: Case, feature: Binned, rows: Bools, target: Bools) -> Floats:
    """For each bin, what to multiply the weights of `rows` by, so that they are spread as those of `target` are."""
    if not case.has_enough(target):
        raise Unanswerable("too few people to compare with")
    stratum = _strata(case, feature, rows)
    own, wanted = (
        np.bincount(stratum[feature.codes[each]], case.weight[each], stratum.max() + 1) for each in (rows, target)
    )
    is_present = np.bincount(feature.codes[rows], minlength=feature.size) > 0
    if case.mean(is_present[feature.codes], target) < _LEAST_COVERAGE:
        raise Unanswerable("too few values in common")
    return np.asarray(np.nan_to_num(divide(wanted, own))[stratum])


def _strata(case: Case, feature: Binned, rows: Bools) -> Ints:
    """For each bin. One with few people is joined to others, so that no few people get a weight of their own."""
    codes, person = feature.codes[rows], case.person[rows]
    stratum, waiting = np.arange(feature.size), list[int]()

    def has_enough(bins: list[int]) -> bool:
        return len(pd.unique(person[np.isin(codes, bins)])) >= case.fewest

    for k in range(feature.size):
        if not has_enough([k]):
            waiting.append(k)
            stratum[k] = waiting[0]
            if has_enough(waiting):
                waiting = []
    if waiting and len(rest := np.setdiff1d(np.arange(feature.size), waiting)):
        stratum[waiting] = stratum[rest[np.abs(rest - waiting[0]).argmin()]]
    return stratum
