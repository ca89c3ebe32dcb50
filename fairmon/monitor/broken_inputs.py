"""Which of a model's inputs broke around an onset, for whom, and when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

import numpy as np
import pandas as pd

from fairmon.auditing.arrays import GroupedRows
from fairmon.config.options import AuditSpec
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.metrics.input_faults import InputFault, ValueBins, find_fault
from fairmon.metrics.people import number_people
from fairmon.text import listing

# An onset is an estimate, so a break up to this many windows before it counts too.
_WINDOWS_BEFORE_ONSET = 7
_MOST_PERIODS, _MOST_GROUPS, _FEWEST_PEOPLE, _PEOPLE_TO_COMPARE = 24, 200, 40, 300
# A group is named when the fault reaches nearly as many of its rows as of any group's.
_NEARLY_AS_MANY = 0.8


@dataclass(frozen=True)
class BrokenInput:
    name: str
    kind: FaultKind
    groups: list[GroupKey]
    first_window: datetime
    last_window: datetime
    is_ongoing: bool

    def describe(self, everyone: str = "everyone") -> str:
        """With no figure, so that it may go into an alert."""
        names = [group_name(*group) if group[0] else everyone for group in self.groups]
        return f"{self.name} {self.kind} for {listing(names, most=3, show=str, separator='; ')}"


@dataclass(frozen=True)
class _Break:
    """In one group. `first` and `last` are periods."""

    group: GroupKey
    fault: InputFault
    first: int
    last: int
    is_ongoing: bool


def bins_of(column: pd.Series) -> ValueBins:
    if pd.api.types.is_numeric_dtype(column):
        return ValueBins.of_numbers(column.to_numpy(np.float64, na_value=np.nan))
    return ValueBins.of_codes(pd.factorize(column)[0])


def during(rows: Sample, broken: Sequence[BrokenInput]) -> Bools:
    """The rows of the windows in which any of these inputs was broken."""
    window = _windows(rows)
    return np.asarray(np.any([window.between(b.first_window, b.last_window) for b in broken] or [window.isna()], 0))


def find_broken_inputs(rows: Sample, names: Sequence[str], spec: AuditSpec, onset: datetime) -> list[BrokenInput]:
    """Each group's later periods are compared with its earlier ones. With no rows before `onset`, the first serves."""
    if not len(rows) or not names:
        return []
    window = _windows(rows)
    period, n_earlier = _periods(window, onset)
    person = number_people(rows.logged["person"])
    # A person counts once in a period, however many rows they have there.
    _, visit, n_rows = np.unique(person * (period.max() + 1) + period, return_inverse=True, return_counts=True)
    weight, groups = 1 / n_rows[visit], list(largest_groups(rows, spec, person))
    by_time = np.argsort(rows.logged["time"].to_numpy(), kind="stable")
    broken = []
    for name in names:
        bins = bins_of(rows.features[name])
        only_missing = replace(bins, of_row=bins.of_row[by_time]).follows_the_clock(period[by_time] < max(n_earlier, 1))
        slot, breaks = period * len(bins) + bins.of_row, []
        for group, members in groups:
            counts = np.bincount(slot[members], weight[members], (period.max() + 1) * len(bins)).astype(np.float64)
            breaks += _break_in(group, bins, counts.reshape(-1, len(bins)), n_earlier, only_missing=only_missing)
        if named := _most_affected(breaks):
            first, last = min(found.first for found in named), max(found.last for found in named)
            span = window[period == first].min(), window[period == last].max()
            is_ongoing = any(found.is_ongoing for found in named)
            broken.append(BrokenInput(name, named[0].fault.kind, [found.group for found in named], *span, is_ongoing))
    return broken


def _windows(rows: Sample) -> pd.Series:
    return rows.logged.get("window_start", rows.logged["time"])


def _periods(window: pd.Series, onset: datetime) -> tuple[Ints, int]:
    """Each row's period, of one window or more, and how many periods come before those that are examined."""
    index, starts = pd.factorize(window, sort=True)
    n_before_onset = int(starts.searchsorted(onset))
    n_earlier = n_before_onset - min(_WINDOWS_BEFORE_ONSET, n_before_onset // 2)
    earlier, later = (np.arange(n) * min(n, _MOST_PERIODS) // max(n, 1) for n in (n_earlier, len(starts) - n_earlier))
    n_earlier_periods = min(n_earlier, _MOST_PERIODS)
    return np.append(earlier, n_earlier_periods + later)[index], n_earlier_periods


def largest_groups(rows: Sample, spec: AuditSpec, person: Ints) -> Iterator[tuple[GroupKey, Ints]]:
    """The audited groups that have enough people to test, each with its rows."""
    grouped = GroupedRows.of(spec, rows.attributes)
    groups = grouped.groups
    for group in np.argsort(-groups.total(np.bincount(grouped.cell)), kind="stable")[:_MOST_GROUPS]:
        members = np.flatnonzero(grouped.members(group))
        if len(pd.unique(person[members])) >= _FEWEST_PEOPLE:
            yield groups.keys[group], members


def _break_in(group: GroupKey, bins: ValueBins, counts: Floats, n_earlier: int, *, only_missing: bool) -> list[_Break]:
    """One group's break, or none. `counts` is period x bin."""
    spans = [*_spans(counts, 0, n_earlier), *_spans(counts, n_earlier, len(counts))]
    totals = [counts[span].sum(axis=0) for span in spans]
    n_sound = max(sum(span.stop <= n_earlier for span in spans), 1)
    if len(spans) <= n_sound:
        return []
    sound, faults = totals[:n_sound], dict[int, InputFault]()
    for k in range(n_sound, len(spans)):
        # The newest sound span is left out, since a break may have begun within it.
        settled = sound[: max(len(sound) - 1, n_sound)]
        fault = find_fault(bins, np.sum(settled, axis=0), totals[k], only_missing=only_missing)
        # Drift gets far from the past too, but by small steps.
        is_drift = fault and fault.kind != FaultKind.MISSING and not find_fault(bins, _latest(settled), totals[k])
        if fault and (k - 1 in faults or not is_drift):
            faults[k] = fault
        else:
            sound.append(totals[k])
    if not faults:
        return []
    worst = max(faults.values(), key=lambda fault: fault.share - 2 * fault.error)
    if _is_habit(bins, totals[:n_sound], worst.kind):
        return []
    return [_Break(group, worst, spans[min(faults)].start, spans[max(faults)].stop - 1, max(faults) == len(spans) - 1)]


def _latest(totals: Sequence[Floats]) -> Floats:
    """The sum of the last spans: as few as hold enough people to compare with."""
    running = np.cumsum(totals[::-1], axis=0)
    return np.asarray(running[min(int(np.searchsorted(running.sum(axis=1), _PEOPLE_TO_COMPARE)), len(totals) - 1)])


def _spans(counts: Floats, start: int, stop: int) -> list[slice]:
    """Consecutive periods, joined until each span has enough people to test."""
    spans, people = list[slice](), counts.sum(axis=1)
    for end in range(start + 1, stop + 1):
        if people[start:end].sum() >= _FEWEST_PEOPLE and not 0 < people[end:stop].sum() < _FEWEST_PEOPLE:
            spans.append(slice(start, end))
            start = end
    return spans


def _is_habit(bins: ValueBins, earlier: Sequence[Floats], kind: FaultKind) -> bool:
    """Whether it came and went repeatedly before, as when a branch's code is absent every Sunday."""
    everything = np.sum(earlier, axis=0)
    faults = (find_fault(bins, everything - counts, counts) for counts in earlier if len(earlier) > 2)
    return sum(is_same for is_same, _ in groupby(bool(fault and fault.kind == kind) for fault in faults)) > 1


def _most_affected(breaks: Sequence[_Break]) -> list[_Break]:
    """When an input is gone for all women, it is gone for half of each race too. Only the women are named."""
    proven = max((found.fault.share - 3 * found.fault.error for found in breaks), default=0)
    affected = [found for found in breaks if found.fault.share >= _NEARLY_AS_MANY * proven]
    values = [set(zip(*found.group, strict=True)) for found in affected]
    return [found for found, own in zip(affected, values, strict=True) if not any(other < own for other in values)]
