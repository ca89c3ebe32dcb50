"""Failures of a user's own suite: its incidents, one for each column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby

from fairmon.config import Monitor
from fairmon.config.suite import INFO, WARNING
from fairmon.config.watch import SUITE
from fairmon.incidents.incident import NO_LONGER_WATCHED, RECOVERED, Incident
from fairmon.incidents.suite.causes import UNEXPECTED
from fairmon.store.private import Store


@dataclass(frozen=True)
class _Result:
    window_start: datetime
    column_name: str | None
    expectation: str
    severity: str
    success: bool | None
    cause: str | None


def suite_failures(store: Store, monitor: Monitor, stored: Sequence[Incident]) -> list[Incident]:
    """They are found afresh from the stored results, so a failure that was corrected leaves no incident."""
    if not monitor.own_suite:
        return []
    counts = f"severity <> '{INFO}'"
    first_failure = f"min(window_start) FILTER (NOT success AND {counts}) OVER (PARTITION BY column_name)"
    clauses = f"WHERE {counts} QUALIFY window_start >= {first_failure} ORDER BY column_name, window_start, number"
    if not (results := store.read(_Result, "expectation_results", clauses)):
        return []
    filling = {start for (start,) in store.tuples("SELECT window_start FROM own(validated_windows) WHERE is_filling")}
    watched = {each.column_name for each in monitor.own_suite.expectations if each.severity != INFO}
    found = []
    for column, own in groupby(results, lambda result: result.column_name):
        for incident in _incidents(list(own), filling):
            # Its windows have expired, so the edited suite could not see them.
            is_dropped = column not in watched and not incident.resolved_window
            ended = replace(incident, resolved_window=incident.opened_window, resolution=NO_LONGER_WATCHED)
            found.append(ended if is_dropped else incident)
    return found


def _incidents(results: Sequence[_Result], filling: set[datetime]) -> Iterator[Incident]:
    """One ends with the first whole window in which nothing fails, and what had failed is met."""
    failures: list[_Result] = []
    for start, of_window in groupby(results, lambda result: result.window_start):
        own = list(of_window)
        undecided = {result.expectation for result in own if result.success is None}
        if failed := [result for result in own if result.success is False]:
            failures += failed
        elif failures and start not in filling and undecided.isdisjoint(result.expectation for result in failures):
            yield replace(_incident(failures), resolved_window=start, resolution=RECOVERED)
            failures = []
    if failures:
        yield _incident(failures)


def _named(failure: _Result) -> str:
    notes = [note for note in (failure.cause, failure.severity == WARNING and "a warning") if note]
    said = "; ".join(note for note in notes if note != UNEXPECTED)
    return f"{failure.expectation} ({said})" if said else failure.expectation


def _incident(failures: Sequence[_Result]) -> Incident:
    """It is about the log, and so of no model version."""
    first = failures[0]
    return Incident(
        kind="suite",
        check_name=SUITE,
        column_name=first.column_name,
        metric=", ".join(dict.fromkeys(map(_named, failures))),
        onset_window=first.window_start,
        opened_window=first.window_start,
    )
