"""What a monitor cannot see. Where it cannot, no incident opens, so quiet proves nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from fairmon.auditing.pooling.headline import month_start
from fairmon.auditing.verdicts.verdict import BY_INTERVAL, INCONCLUSIVE, PASS, Cause
from fairmon.config import Monitor
from fairmon.config.checks import CHECKS, PARITY_CHECKS, TREATMENT_CHECK
from fairmon.config.watch import LOGS_STOPPED
from fairmon.incidents.amount_wording import is_about_amounts
from fairmon.incidents.baselines import FEWEST_BASELINE_ROWS, groups_without_baseline
from fairmon.incidents.feeds import LABELS_MISSED, stored_feeds
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.late_rows import checks_that_wait
from fairmon.incidents.power import Detectable
from fairmon.metrics.groups import group_name
from fairmon.metrics.segments import as_segment, segment_name, split_key
from fairmon.monitor.labelled_share import treated_rows
from fairmon.monitor.recent_verdict import RecentVerdict, checks_of
from fairmon.sql import literal, query
from fairmon.store.tables import MonitorTables
from fairmon.text import listing, plural

if TYPE_CHECKING:
    from fairmon.store.private import Store

TOO_FEW_ROWS, NO_LABELS, NO_BASELINE, AWAITING_EVIDENCE = (
    "too few rows",
    "no labels",
    "no baseline",
    "awaiting evidence",
)
STALE_LABELS, ONE_GROUP, LOG_ENDED, LATE_ROWS = "stale labels", "one group", "log ended", "late rows"
OUTGROWN, WIDE_TOLERANCE = "scores out of range", "wide tolerance"
# Without a label_delay, a window's labels may take this long.
_LONGEST_LABEL_WAIT = timedelta(days=30)
# The share of recent rows that may lie in windows which are short of labels, among later ones that are not.
_MOST_PASSED_OVER, _MOST_OF_A_GROUP_PASSED_OVER = 0.05, 0.5
# A group is too small for a check if a month of its rows would miss a gap this far beyond the tolerance.
_GROSS_EXCESS = 0.1
# For amounts that is, at the default tolerances, about a quarter of a standard deviation, or of the errors.
_GROSS_IN_TOLERANCES = {"calibration": 5.0, "mean_gap": 1.0, "error_ratio": 0.25}
_MOST_NAMED = 5
_WHY: dict[str, str] = {
    TOO_FEW_ROWS: "there are too few rows to reveal even a large gap within a month",
    NO_LABELS: "no recent window has its labels",
    Cause.INDISTINCT: "the probabilities do not tell them from the others in so few rows",
    Cause.NO_PEER: "there is no group to compare with",
    Cause.FEW_COMPARABLE: "many have nobody comparable in their window. Use fewer controls, or a longer window",
    Cause.ONE_DECISION: "everyone gets the same decision",
    Cause.SPARSE_AMOUNTS: "too few rows differ from the usual amount",
    Cause.ZERO_REFERENCE: "the reference's rate is zero",
    Cause.OUT_OF_REACH: "at these rates, no gap could exceed the tolerance",
    Cause.DOUBTFUL_CODE: "a code such as NA may be a real group. Settle that with `known` or `unknown`",
    Cause.LOST_ROWS: "more rows were rejected than max_rejected_share allows",
    Cause.HELD: "recent rows failed a critical expectation of the suite",
    Cause.SELECTIVE_LABELS: "only one decision has labels",
    Cause.TREATED: "treatment hides outcomes, and there is no random untreated sample",
}


@dataclass(frozen=True)
class BlindSpot:
    """A row of the table `blind_spots`. Its text has no figure about people, so it may travel."""

    cause: str
    checks: list[str]
    is_blinding: bool  # the monitor as a whole cannot be called ok
    text: str
    class_name: str | None = None  # if it is that of one class alone


def find_blind_spots(
    tables: MonitorTables,
    monitor: Monitor,
    verdicts: Sequence[RecentVerdict],
    detectable: Sequence[Detectable],
    now: datetime,
) -> list[BlindSpot]:
    current = _current(verdicts)
    spots = [
        *_unjudged_groups(tables, monitor, current, detectable, now),
        *_unjudged_estimates(tables, monitor, current, detectable, now),
        *_stale_labels(tables, monitor, current),
        *_missing_baselines(tables),
        *_small_amounts(tables, monitor),
    ]
    known = {(v.attributes[0], v.group_values[0]) for v in current if v.group_values[0] not in monitor.unknown_values}
    if current and len(known) == len({attribute for attribute, _ in known}):
        text = "No group column has two known values, so no unfairness can show."
        spots.append(BlindSpot(ONE_GROUP, list(monitor.tolerances), True, text))
    if awaiting := [incident for incident in stored_incidents(tables) if incident.awaiting_evidence]:
        ids = listing([incident.incident_id for incident in awaiting], _MOST_NAMED, str)
        text = f"No evidence has come yet on the end of {plural(len(awaiting), 'incident')}: {ids}."
        spots.append(BlindSpot(AWAITING_EVIDENCE, sorted({i.check_name for i in awaiting}), False, text))
    return sorted(spots, key=lambda spot: not spot.is_blinding)


def ended_log(store: "Store", monitor: Monitor) -> list[BlindSpot]:
    """Only the store knows whether any run has found the log up to date."""
    log = stored_feeds(store).get(LOGS_STOPPED)
    if log is None or log.is_live:
        return []
    text = "No run has found the log up to date. It is taken as history, which says nothing of today."
    return [BlindSpot(LOG_ENDED, list(monitor.tolerances), False, text)]


def late_rows(store: "Store") -> list[BlindSpot]:
    if not (checks := checks_that_wait(store)):
        return []
    text = f"The newest windows may still lack rows, so incidents of {', '.join(checks)} do not reflect them yet."
    return [BlindSpot(LATE_ROWS, checks, False, text)]


def outgrown_scale(store: "Store", monitor: Monitor) -> list[BlindSpot]:
    if not (monitor.is_regression and store.value("SELECT is_outgrown FROM own(amount_scales)")):
        return []
    text = (
        "The latest scores have left the range of the score bins, so a wrong slope or a further shift would not show. "
        "Retention has removed the rows that new bins would need. Go on under a new monitor name."
    )
    return [BlindSpot(OUTGROWN, [*filter(None, [monitor.score_check]), "prediction_shift"], True, text)]


def _current(verdicts: Sequence[RecentVerdict]) -> list[RecentVerdict]:
    """Those on groups, under the model versions that were last seen. Everyone together shows no unfairness."""
    last_seen: dict[str, datetime] = {}
    for verdict in verdicts:
        last_seen[verdict.check_name] = max(verdict.last_window, last_seen.get(verdict.check_name, datetime.min))
    return [
        v
        for v in verdicts
        if split_key(v.attributes, v.group_values).own[0] and v.last_window == last_seen[v.check_name]
    ]


def _unjudged_groups(
    tables: MonitorTables,
    monitor: Monitor,
    verdicts: Sequence[RecentVerdict],
    detectable: Sequence[Detectable],
    now: datetime,
) -> Iterator[BlindSpot]:
    too_small = {(found.check_name, found.group) for found in detectable if _misses_a_gross_gap(found, monitor)}
    labelled = {v.check_name for v in verdicts if v.n and v.cause != Cause.LABELS_INCOMPLETE}
    unjudged: dict[str, list[RecentVerdict]] = {}
    judged = []
    for verdict in verdicts:
        is_too_small = (verdict.check_name, verdict.group) in too_small
        # Months of rows can show that a small group has been treated fairly, but not that it still is.
        if is_too_small and verdict.status == PASS and verdict.first_window < month_start(monitor, verdict.last_window):
            unjudged.setdefault(TOO_FEW_ROWS, []).append(verdict)
        elif cause := _cause(verdict, is_too_small=is_too_small, has_labels=verdict.check_name in labelled):
            unjudged.setdefault(cause, []).append(verdict)
        else:
            judged.append(verdict)
    # The best of some tiny groups can pass, which says nothing of the others.
    is_one_pass = len({v.group for v in judged}) == 1 and all(
        v.status == PASS and (v.check_name, v.group) in too_small for v in judged
    )
    seeing = set() if is_one_pass else set(checks_of(judged))
    for cause, found in unjudged.items():
        checks = checks_of(found)
        if cause == NO_LABELS:
            is_blinding = seeing.isdisjoint(checks) and _labels_are_due(tables, monitor, now)
        elif cause == Cause.OUT_OF_REACH:
            is_blinding = seeing.isdisjoint(PARITY_CHECKS)
        elif cause == Cause.TREATED:
            # Equal treatment of the selected says nothing of who is selected.
            is_blinding = monitor.tolerances.keys() <= {*checks, TREATMENT_CHECK} and seeing <= {TREATMENT_CHECK}
        else:
            is_blinding = cause in (Cause.DOUBTFUL_CODE, Cause.LOST_ROWS, Cause.HELD)
        why = _WHY.get(cause, cause)
        if cause == Cause.ONE_DECISION and any(is_about_amounts(check, monitor) for check in checks):
            why = "everyone has the same amount"
        text = f"{_who_cannot_judge_whom(found, verdicts)}: {why}."
        if cause == Cause.TREATED and is_blinding:
            text += " To watch who is selected, add the check four_fifths, or unfavorable_ratio if selection harms."
        yield BlindSpot(cause, checks, is_blinding or not seeing, text)


def _unjudged_estimates(
    tables: MonitorTables,
    monitor: Monitor,
    verdicts: Sequence[RecentVerdict],
    detectable: Sequence[Detectable],
    now: datetime,
) -> Iterator[BlindSpot]:
    """That other attributes can be judged says nothing of an estimated one."""
    if not (monitor.estimated and len(monitor.compared) > 1):
        return
    own = [v for v in verdicts if v.attributes == [monitor.estimated.name] and v.group_values != [None]]
    spots = _unjudged_groups(tables, monitor, own, detectable, now)
    if any(spot.is_blinding and spot.cause in (TOO_FEW_ROWS, Cause.INDISTINCT) for spot in spots):
        text = f"The probabilities tell too little, in so few rows, to judge {monitor.estimated.name}."
        yield BlindSpot(Cause.INDISTINCT, checks_of(own), True, text)


def _who_cannot_judge_whom(unjudged: Sequence[RecentVerdict], verdicts: Sequence[RecentVerdict]) -> str:
    """Checks that miss as many groups share a clause."""
    checks_by_count: dict[str, list[str]] = {}
    for check in checks_of(unjudged):
        n_missed, n_groups = (len({v.group for v in some if v.check_name == check}) for some in (unjudged, verdicts))
        count = "any group" if n_missed == n_groups else f"{n_missed:,} of {plural(n_groups, 'group')}"
        checks_by_count.setdefault(count, []).append(check)
    return "; ".join(f"{', '.join(checks)} cannot judge {count}" for count, checks in checks_by_count.items())


def _cause(verdict: RecentVerdict, *, is_too_small: bool, has_labels: bool) -> str | None:
    """Why a verdict tells nothing, if it does not."""
    if verdict.status != INCONCLUSIVE:
        return None
    if verdict.cause == Cause.LABELS_INCOMPLETE:
        return NO_LABELS
    if verdict.cause == Cause.NO_ROWS:
        return TOO_FEW_ROWS if has_labels or not CHECKS[verdict.check_name].needs_labels else NO_LABELS
    if verdict.cause in BY_INTERVAL:
        return TOO_FEW_ROWS if is_too_small else None
    return verdict.cause


def _misses_a_gross_gap(found: Detectable, monitor: Monitor) -> bool:
    gross = _GROSS_EXCESS * max(found.tolerance, 1)
    if is_about_amounts(found.check_name, monitor):
        gross = _GROSS_IN_TOLERANCES[found.check_name] * found.tolerance
    return found.smallest is None or abs(found.smallest - found.tolerance) > gross


def _labels_are_due(tables: MonitorTables, monitor: Monitor, now: datetime) -> bool:
    first_window: datetime = tables.value("SELECT min(window_start) FROM own(windows) WHERE n_rows > 0")
    return monitor.delay is None or first_window + monitor.window_length + monitor.delay < now


def _stale_labels(tables: MonitorTables, monitor: Monitor, verdicts: Sequence[RecentVerdict]) -> Iterator[BlindSpot]:
    """Labels still come, so they have not stopped, but they no longer reach every window or group."""
    if not (on_labels := [verdict for verdict in verdicts if CHECKS[verdict.check_name].needs_labels]):
        return
    checks = checks_of(on_labels)
    ((mature, labelled),) = tables.tuples(
        "SELECT max(window_start) FILTER (mature), max(window_start) FILTER (n_labelled > 0) FROM own(windows)"
    )
    longest = max(_LONGEST_LABEL_WAIT, 3 * monitor.window_length)
    if monitor.delay is None and mature and labelled and labelled - mature > longest:
        text = f"{', '.join(checks)} cannot judge the windows after {mature:%Y-%m-%d}: they lack some of their labels."
        yield BlindSpot(STALE_LABELS, checks, True, f"{text} If some rows never get one, set label_delay.")
    start = literal(month_start(monitor, max(verdict.last_window for verdict in on_labels)))
    if monitor.delay is not None and mature:
        sql = query("groups_short_of_labels", start=start, end=literal(mature))
        shares = {group_name(attributes, values): share for attributes, values, share in tables.tuples(sql)}
        advice = "If that is meant, set min_labelled_share."
        if shares.pop(group_name([], []), 0) > _MOST_PASSED_OVER:
            text = f"{', '.join(checks)} cannot judge some recent windows: they are short of their usual labels."
            yield BlindSpot(STALE_LABELS, checks, True, f"{text} {advice}")
        elif short := [group for group, share in shares.items() if share > _MOST_OF_A_GROUP_PASSED_OVER]:
            text = f"Most recent windows are short of their usual labels for {listing(short, _MOST_NAMED, str, '; ')}."
            yield BlindSpot(STALE_LABELS, checks, True, f"{text} {advice}")
    sql = query(
        "groups_without_labels",
        start=start,
        decisions=str([int(monitor.labels_for_decision in (None, decision)) for decision in (0, 1)] * 3),
        treated=treated_rows(monitor),
        fewest=str(LABELS_MISSED),
    )
    if groups := [group_name(*key) for key in tables.tuples(sql)]:
        names = listing(groups, _MOST_NAMED, str, "; ")
        yield BlindSpot(
            STALE_LABELS, checks, True, f"Labels come for others, but have not come for a week for {names}."
        )


def _small_amounts(tables: MonitorTables, monitor: Monitor) -> Iterator[BlindSpot]:
    """The default tolerance is the same for all segments."""
    if not (monitor.is_regression and monitor.segments and monitor.tolerances.get("calibration", 0) is None):
        return
    segments = ", ".join(literal(as_segment(column)) for column in monitor.segments)
    sql = query("segments_of_small_amounts", segments=f"[{segments}]", fewest=str(max(monitor.min_cell, 100)))
    if names := [segment_name(*key) for key in tables.tuples(sql)]:
        text = (
            f"calibration would pass a large error in {listing(names, _MOST_NAMED, str, '; ')}: the default tolerance "
            "follows everyone's amounts, which are far larger. State a tolerance, or use a monitor for each segment."
        )
        yield BlindSpot(WIDE_TOLERANCE, ["calibration"], False, text)


def _missing_baselines(tables: MonitorTables) -> Iterator[BlindSpot]:
    if missing := groups_without_baseline(tables):
        names = listing([found.group for found in missing], _MOST_NAMED, str, "; ")
        who, week = (names, "") if missing[0].attributes else ("any group", " and a week")
        text = f"prediction_shift has no baseline yet for {who}. A baseline needs {FEWEST_BASELINE_ROWS} rows{week}."
        yield BlindSpot(NO_BASELINE, ["prediction_shift"], False, text)
