"""A monitor's headline verdicts, each over as many recent windows as its group needs.

That is a month, or a longer span where the group's size calls for one. The figure has no say in that, so a pass gets
one look. A failure stands in any shorter span too, and the spans share the chance of a false one. Old windows cannot
hide a fresh breach: where a shorter span looks bad, it stands in place of a good figure. The shortest is the last week,
or the time since the onset of an open incident.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from fairmon.auditing.pooling.periods import Pooled, Summed
from fairmon.auditing.pooling.reading import StoredTotals, all_lists, between, read_totals
from fairmon.auditing.verdicts.error_rates import ALPHA
from fairmon.auditing.verdicts.judge import are_too_many_lost
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import BY_INTERVAL, ENOUGH_PRECISION, FAIL, PASS, Cause, Verdicts
from fairmon.config.checks import CHECKS, PARITY_CHECKS, RESERVE_CHECK
from fairmon.config.monitor import Monitor
from fairmon.metrics.arrays import Bools, Ints
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.store.held_windows import held_windows
from fairmon.store.tables import MonitorTables
from fairmon.text import plural

_WEEK_DAYS, _MONTH_DAYS, _FEWEST_WINDOWS = 7, 30, 3
_SECOND = timedelta(seconds=1)
_LONGER = (3, 6)  # in months
# The places of spans, from the shortest.
_SINCE_ONSET, _WEEK, _MONTH, _NONE = 0, 1, 2, -1
# Of the chance of a false failure. The month has the rest.
_SHARE_OF_OTHER_SPAN = 0.1
_SHORT_OF_LABELS = "Its latest windows are short of their usual labels, and older ones cannot pass it."


class Headline(NamedTuple):
    """One check's verdicts from one span. The spans of a check number their groups alike."""

    pooled: Pooled
    verdicts: Verdicts


def _span_lengths(monitor: Monitor) -> list[int]:
    """In windows."""
    month = max(round(_MONTH_DAYS / monitor.window_days), _FEWEST_WINDOWS)
    return [max(round(_WEEK_DAYS / monitor.window_days), 1), month, *(month * times for times in _LONGER)]


def month_start(monitor: Monitor, last: datetime) -> datetime:
    return _starts(monitor, last)[_MONTH]


def describe_horizon(monitor: Monitor) -> str:
    _, month, *_, horizon = (plural(length, monitor.window) for length in _span_lengths(monitor))
    return (
        f"A verdict pools the last {month}, and up to {horizon} where a group is small. "
        "If the latest rows look worse, it covers only those."
    )


def headlines(
    tables: MonitorTables, monitor: Monitor, newest: datetime, mature: datetime | None, onsets: Mapping[str, datetime]
) -> list[Headline]:
    """Up to the `newest` window or, for checks that need labels, the newest that is `mature`.

    `onsets` has the latest of each check's open incidents.
    """
    checks_up_to: dict[datetime, list[str]] = {}
    for name in monitor.tolerances:
        checks_up_to.setdefault(mature if mature and CHECKS[name].needs_labels else newest, []).append(name)
    starts = {
        last: _starts(monitor, last, max(onsets.get(name, datetime.min) for name in checks))
        for last, checks in checks_up_to.items()
    }
    held = held_windows(tables) if monitor.suite else []
    clean_from = {
        last: max([starts[last][-1], *(start + _SECOND for start in held if start <= last)]) for last in starts
    }
    cuts = sorted({cut for last in starts for cut in (*starts[last], clean_from[last], last + _SECOND)})
    stored = read_totals(tables, between(cuts[0], cuts[-1]), by=cuts, lists=all_lists(monitor))
    found: list[Headline] = []
    for last, checks in checks_up_to.items():
        so_far = stored.only(stored.last_window <= np.datetime64(last))
        if pooled := _spans(tables, monitor, so_far, starts[last], checks, clean_from[last]):
            spans, clean = pooled
            lacks_labels = _is_short_of_labels(so_far, spans[_WEEK], starts[last][_WEEK])
            chosen = (each for headline in _choose_spans(spans) for each in _since_held_windows(headline, clean))
            found += (each for headline in chosen for each in _without_stale_passes(headline, lacks_labels))
    return found


def _since_held_windows(headline: Headline, clean: Pooled | None) -> list[Headline]:
    """Where held windows bar a pass, the windows that follow them speak by themselves. They add no failure."""
    pooled, verdicts = headline
    if clean is None or not (later := clean.judgement.checks.get(verdicts.check.name)):
        return [headline]
    is_barred = np.isin(later.group, verdicts.group[verdicts.cause == Cause.HELD])
    later = later.only(is_barred & (later.status != FAIL) & _is_unhindered(later))
    both = [Headline(pooled, verdicts.only(~np.isin(verdicts.group, later.group))), Headline(clean, later)]
    return [each for each in both if len(each.verdicts.group)]


def _is_short_of_labels(stored: StoredTotals, week: Pooled, start: datetime) -> Bools:
    """The groups that have rows in the week, but no window whose labels count."""
    groups, recent = week.judgement.groups, stored.only(stored.first_window >= np.datetime64(start))
    counting = {
        (recent.versions[v], recent.keys[k])
        for v, k in zip(recent.version[recent.mature], recent.key[recent.mature], strict=True)
    }
    keys = (
        (week.periods[part].model_version, (tuple(key[0]), tuple(key[1])))
        for part, key in zip(groups.part, groups.keys, strict=True)
    )
    return np.asarray(np.array([key not in counting for key in keys]) & (week.measured.n_rows >= FEWEST_PEOPLE))


def _without_stale_passes(headline: Headline, lacks_labels: Bools) -> list[Headline]:
    """Such a pass would rest on older windows alone, under today's date."""
    pooled, verdicts = headline
    is_stale = lacks_labels[verdicts.group] & (verdicts.status == PASS) & verdicts.check.needs_labels
    if not is_stale.any():
        return [headline]
    advised = replace(pooled, judgement=replace(pooled.judgement, immature_advice=_SHORT_OF_LABELS))
    stale = verdicts.undecided(is_stale, Cause.LABELS_INCOMPLETE).only(is_stale)
    return [Headline(pooled, verdicts.only(~is_stale)), Headline(advised, stale)]


def _starts(monitor: Monitor, last: datetime, onset: datetime = datetime.min) -> list[datetime]:
    # Months differ in length, so each cut lies in the middle of a window.
    week, *longer = (last - (length - 0.5) * monitor.window_length for length in _span_lengths(monitor))
    return [max(min(onset, last), week), week, *longer]


def _spans(
    tables: MonitorTables,
    monitor: Monitor,
    stored: StoredTotals,
    cuts: list[datetime],
    checks: list[str],
    clean_from: datetime,
) -> tuple[list[Pooled], Pooled | None] | None:
    """For the model versions of the month, and all at the month's tolerance. Then any that follows held windows."""
    starts = np.array(cuts, "M8[us]")
    is_current = np.isin(stored.version, stored.version[stored.first_window >= starts[_MONTH]])
    stored = stored.only(is_current & (stored.first_window >= starts[-1]))
    if not len(stored):
        return None
    summed = Summed.of(tables, monitor, replace(stored, period=np.full(len(stored), starts[-1])))
    sums = [summed.since(start) for start in starts]
    # A span with the same windows as its neighbour is no further look.
    sizes = [len(each.stored) for each in sums]
    distinct = {size: each for size, each in zip(sizes, sums, strict=True) if size != sizes[_MONTH]}
    risk = ALPHA * len(checks) / len(monitor.tolerances)
    tolerance = sums[_MONTH].tolerances
    pooled = {size: each.judged(tolerance, checks, risk * _SHARE_OF_OTHER_SPAN) for size, each in distinct.items()}
    pooled[sizes[_MONTH]] = sums[_MONTH].judged(tolerance, checks, risk * (1 - _SHARE_OF_OTHER_SPAN * len(distinct)))
    clean = summed.since(np.datetime64(clean_from))
    follows_held = 0 < len(clean.stored) < len(stored)
    return [pooled[size] for size in sizes], clean.judged(tolerance, checks, risk) if follows_held else None


def _choose_spans(spans: Sequence[Pooled]) -> Iterator[Headline]:
    """For the groups that have rows in the month."""
    month, judgements = spans[_MONTH], [span.judgement for span in spans]
    is_present = month.measured.n_rows + month.measured.rejected > 0
    for name in dict.fromkeys(name for judgement in judgements for name in judgement.checks):
        # The reserve check runs only in spans where it overrules independence, so it keeps in step with that.
        is_reserve = name == RESERVE_CHECK and name not in month.judgement.spec.tolerances
        chosen = _standing_span(judgements, name, _needed_span(judgements, "independence" if is_reserve else name))
        for k in np.unique(chosen[is_present & (chosen != _NONE)]).tolist():
            verdicts = judgements[k].checks[name]
            yield Headline(spans[k], verdicts.only(((chosen == k) & is_present)[verdicts.group]))


def _needed_span(spans: Sequence[Judgement], name: str) -> Ints:
    """For each group: the shortest that is large enough, or else the longest. Older rows remove no other obstacle."""
    month = spans[_MONTH]
    lost = month.rejected_share
    may_grow = ~are_too_many_lost(lost, month.groups, month.spec)
    needed = np.full(len(month.groups), _MONTH)
    for k in range(_MONTH + 1, len(spans)):
        shorter, longer = spans[k - 1].checks[name], spans[k].checks[name]
        # More rows may tell an estimated group apart.
        is_too_small = (shorter.precision < ENOUGH_PRECISION) & _is_unhindered(shorter) & _is_unhindered(longer)
        may_grow[shorter.group] &= is_too_small | (shorter.cause == Cause.INDISTINCT)
        needed[may_grow] = k
    return needed


def _standing_span(spans: Sequence[Judgement], name: str, needed: Ints) -> Ints:
    """For each group: the span whose verdict is shown."""
    exists, passes, fails, looks_fine, looks_bad, is_clear = np.zeros((6, len(spans), len(needed)), bool)
    for k, span in enumerate(spans):
        if found := span.checks.get(name):
            exists[k, found.group] = True
            passes[k, found.group] = (found.status == PASS) | (found.cause == Cause.HELD)
            fails[k, found.group] = found.status == FAIL
            is_clear[k, found.group] = (found.cause == Cause.CLOSE_TO_LIMIT) | (found.excess > found.margin / 2)
            looks_fine[k, found.group] = _is_unhindered(found) & (found.excess <= 0)
            # Noise alone often takes a week's gap past the tolerance, and a small group's ECCE in any span.
            is_telling = is_clear[k, found.group] | (k >= _MONTH and name in PARITY_CHECKS)
            looks_bad[k, found.group] = found.is_suspect & _is_unhindered(found) & is_telling
    group = np.arange(len(needed))
    chosen = np.where(exists[needed, group], needed, np.where(exists[_MONTH], _MONTH, _NONE))
    for k in reversed(range(len(spans))):
        would_hide = passes[needed, group] | (looks_fine[needed, group] & is_clear[k])
        chosen[would_hide & looks_bad[k] & (k < needed)] = k
    # The last of these stands. A month that passes has put an older failure behind it.
    has_recovered = passes[_MONTH] & ~looks_bad[:_MONTH].any(axis=0)
    for k in reversed(range(_MONTH + 1, len(spans))):
        chosen = np.where(fails[k] & (k <= needed), np.where(has_recovered, _MONTH, k), chosen)
    for k in (_SINCE_ONSET, _WEEK, _MONTH):
        chosen[fails[k]] = k
    return chosen


def _is_unhindered(verdicts: Verdicts) -> Bools:
    """Nothing stands in the way of its interval. A held verdict would have passed by it."""
    return np.isin(verdicts.cause, np.array((*BY_INTERVAL, Cause.HELD), object))
