"""Inputs that have come to reveal a group, so that a model which reads them is no longer blind to it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from fairmon.config import Monitor
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Bools, Ints
from fairmon.metrics.delong import auc_with_influence
from fairmon.metrics.groups import FEWEST_PEOPLE, group_name
from fairmon.metrics.people import number_people
from fairmon.metrics.proxies import membership_by_bin
from fairmon.monitor.broken_inputs import bins_of
from fairmon.registry.retraining.rows import since

_MOST_ROWS, _MOST_VALUES = 40_000, 10
_LEAST_AUC, _LEAST_RISE, _STANDARD_ERRORS = 0.6, 0.05, 4


def newly_revealing(rows: Sample, names: Sequence[str], monitor: Monitor, onset: datetime) -> list[dict[str, Any]]:
    """For a card: each input's AUC for a group, before the onset and since, where it has clearly risen."""
    periods = [_thinned(rows[chosen]) for chosen in (~since(rows, onset), since(rows, onset))]
    if not all(map(len, periods)):
        return []
    people = [number_people(period.logged["person"]) for period in periods]
    groups = [
        (group_name([attribute], [value]), [period.in_group([attribute], [value]) for period in periods])
        for attribute in monitor.groups
        for value in _values_to_try(rows, attribute)
    ]
    found, fewest = [], max(FEWEST_PEOPLE, monitor.min_cell)
    for name in names:
        bins = [bins_of(period.features[name]).of_row for period in periods]
        for group, members in groups:
            (old, old_error), (new, new_error) = (
                _auc(*each, fewest) for each in zip(bins, members, people, strict=True)
            )
            if new > _LEAST_AUC and new - old > max(_LEAST_RISE, _STANDARD_ERRORS * np.hypot(old_error, new_error)):
                found.append({"input": name, "group": group, "auc_healthy": old, "auc_now": new})
    return sorted(found, key=lambda row: -row["auc_now"])


def _thinned(rows: Sample) -> Sample:
    return rows[np.arange(len(rows)) % (1 + len(rows) // _MOST_ROWS) == 0]


def _values_to_try(rows: Sample, attribute: str) -> list[str]:
    values = rows.groups[attribute].value_counts().index.tolist()
    # Of two values, each reveals the other.
    return list(values[1:] if len(values) == 2 else values[:_MOST_VALUES])


def _auc(bin_of_row: Ints, is_member: Bools, person: Ints, fewest: int) -> tuple[float, float]:
    """On the half of the people that it was not learnt from, with its standard error."""
    tested = np.random.default_rng(list(b"revealing")).random(person.max() + 1)[person] < 0.5
    if min(len(np.unique(person[tested & side])) for side in (is_member, ~is_member)) < fewest or tested.all():
        return np.nan, np.nan
    guess = membership_by_bin(bin_of_row, is_member, 1.0 * ~tested)
    auc, influence = auc_with_influence(guess[tested], is_member[tested], np.ones(tested.sum()))
    return min(auc, 1), float(np.linalg.norm(np.bincount(person[tested], influence)))
