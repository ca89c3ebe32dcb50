"""What a monitor with group_probabilities cannot see."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from fairmon.auditing.estimated_groups import are_off
from fairmon.auditing.pooling.reading import ESTIMATE_SUMS, read_totals
from fairmon.auditing.verdicts.verdict import Cause
from fairmon.config import Monitor
from fairmon.config.watch import PREDICTION_SHIFT
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.membership.estimate_sums import EstimateSums
from fairmon.metrics.membership.known_sample import KnownSums
from fairmon.metrics.membership.limits import MOST_UNSEEN, MOST_WITHOUT_PLACE
from fairmon.monitor.blind_spots import BlindSpot
from fairmon.sql import literal, literals
from fairmon.store.tables import MonitorTables
from fairmon.text import joined

NO_PROBABILITIES, NO_PLACES, PROBABILITIES_OFF = "no probabilities", "no places", "probabilities are off"
NOT_WATCHED = "not watched"
_LATELY, _TESTED = timedelta(days=7), timedelta(days=180)
# The test is looked at after every window, so its p-values count this many times as large.
_LOOKS = 50


def estimated_blind_spots(tables: MonitorTables, monitor: Monitor, newest: datetime) -> Iterator[BlindSpot]:
    """From the week up to the `newest` window."""
    if not monitor.estimated:
        return
    name, checks = monitor.estimated.name, list(monitor.tolerances)
    values, rows, sums = _sums_since(tables, name, newest - _LATELY)
    if rows[[value is None for value in values]].sum() > rows.sum() / 2:
        text = f"Most of the latest rows have no probabilities, so they say nothing of {name}."
        yield BlindSpot(NO_PROBABILITIES, checks, True, text)
    elif (is_unseen := sums.unseen_rows > MOST_UNSEEN * rows).any():
        names = _named(values, is_unseen)
        within = f" within each {monitor.place}" if monitor.place else ""
        text = f"The latest probabilities do not vary{within} in a way that tells {names} from the others."
        yield BlindSpot(Cause.INDISTINCT, checks, True, text)
    if sums.rows_without_place.sum() > MOST_WITHOUT_PLACE * rows.sum():
        text = (
            f"Most of the latest rows have no {monitor.place}, so differences between places can be read as "
            f"differences by {name}. Such windows open no incident for its groups, and end none."
        )
        yield BlindSpot(NO_PLACES, checks, True, text)
    if monitor.estimated.is_recorded and sums.corrected_rows.sum() < rows.sum() / 2:
        yield from _against_known_sample(tables, monitor, name, newest)
    if monitor.watch.shift_tolerance is not None:
        text = f"{PREDICTION_SHIFT} does not watch groups of {name}, which are estimated. The checks do."
        yield BlindSpot(NOT_WATCHED, [PREDICTION_SHIFT], False, text)


def _against_known_sample(tables: MonitorTables, monitor: Monitor, name: str, newest: datetime) -> Iterator[BlindSpot]:
    values, _, sums = _sums_since(tables, name, newest - _TESTED)
    most_rows = tables.value("SELECT max(most_rows) FROM own(returning_people)") or 1
    known = KnownSums.from_tests(np.zeros(0, np.int64), np.zeros(0, np.int64), sums.tests)
    if (is_off := are_off(known.pvalues(most_rows) * _LOOKS)).any():
        text = (
            f"Among the rows with a recorded {name}, the probabilities are off for {_named(values, is_off)}. Either "
            f"they are wrong, and so are the estimates, or the sample is no fair one and {name} should leave groups."
        )
        yield BlindSpot(PROBABILITIES_OFF, list(monitor.tolerances), True, text)


def _sums_since(tables: MonitorTables, name: str, start: datetime) -> tuple[list[str | None], Floats, EstimateSums]:
    """The estimated groups, their expected rows, and their sums, over all model versions."""
    where = f"attributes = {literals([name])} AND window_start > {literal(start)}"
    stored = read_totals(tables, where, by=None, lists=["state_rows", ESTIMATE_SUMS])
    totals = stored.totals.summed(stored.key, len(stored.keys))
    assert totals.estimate_sums is not None
    return [value for _, (value,) in stored.keys], totals.n_rows, EstimateSums(totals.estimate_sums)


def _named(values: list[str | None], chosen: Bools) -> str:
    return joined(sorted(str(values[k]) for k in np.flatnonzero(chosen)))
