"""Add up published totals over windows, and judge the sums as an audit would judge the rows."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from fairmon.auditing.pooling.sums import LIST_LENGTHS, SCALARS, measurement_from, summed_lists
from fairmon.auditing.verdicts.judge import Judgement, judge, score_tolerance
from fairmon.config import Monitor
from fairmon.config.monitor import Window
from fairmon.database import Connection, records
from fairmon.errors import InputError
from fairmon.metrics.arrays import Floats, Ints, divide, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import DEFINITIONS
from fairmon.sql import literal, query


class Period(NamedTuple):
    model_version: str | None
    first_window: datetime
    last_window: datetime


@dataclass(frozen=True)
class Pooled:
    """`judgement.groups.part` numbers the periods.

    Labels count only from windows in which the group is mature. ECCE is taken at the edges of the score bins, so it
    is a lower bound. AUC, KCE and MSCE do not add up, and are undefined.
    """

    periods: list[Period]
    measured: Measurement
    judgement: Judgement


def pool(
    published: Connection,
    name: str,
    monitor: Monitor,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    by: Window | None = None,
) -> Pooled | None:
    """The windows that start from `start` and before `end`, or None if they have no rows.

    Each model version is a period of its own, and with `by`, so is each week, month and so on.
    """
    chosen = f"window_start >= {literal(start or datetime.min)} AND window_start < {literal(end or 'infinity')}"
    sums = summed_lists(LIST_LENGTHS)
    period = f"date_trunc('{by}', window_start)" if by else "0"
    sql = query("pooled_totals", monitor=literal(name), chosen=chosen, period=period, list_sums=sums)
    if not (rows := records(published, sql)):
        return None
    spans: dict[tuple[str, Any], list[datetime]] = {}
    for row in rows:
        spans.setdefault(_period(row), []).extend((row["first_window"], row["last_window"]))
    periods = [Period(key[0] or None, min(spans[key]), max(spans[key])) for key in sorted(spans)]
    number = {key: k for k, key in enumerate(sorted(spans))}
    groups, index = _groups(rows, [number[_period(row)] for row in rows], monitor)

    mature = np.array([row["mature"] for row in rows])
    columns = {column: np.array([row[column] for row in rows], float) for column in (*LIST_LENGTHS, *SCALARS)}
    everything = {column: sum_by(index, values, len(groups)) for column, values in columns.items()}
    settled = {column: sum_by(index[mature], values[mature], len(groups)) for column, values in columns.items()}
    n_rows = everything["state_rows"].sum(axis=1)
    inflation, people = _returning_people(published, name, groups, periods, n_rows)
    np.maximum.at(people, index, [row["n_people"] for row in rows])
    measured = measurement_from(groups, everything, settled, inflation, people, probabilities=not monitor.raw_score)

    everyone = (measured.means[metric].value[groups.is_everyone] for metric in ("base_rate", "mean_score"))
    judgement = judge(
        measured,
        monitor,
        score_tolerance(monitor, *everyone),
        labels_complete=np.bincount(groups.part[index], mature) > 0,
        immature_advice="No window in this period has all its labels yet.",
    )
    return Pooled(periods, measured, judgement)


def _period(row: dict[str, Any]) -> tuple[str, Any]:
    return row["model_version"] or "", row["period"]


def _groups(rows: list[dict[str, Any]], parts: list[int], monitor: Monitor) -> tuple[Groups, Ints]:
    """The groups, and the one that each row belongs to."""
    published = {tuple(row["attributes"]) for row in rows}
    if published != {tuple(monitor.groups[k] for k in family) for family in monitor.families}:
        raise InputError("The monitor's groups have changed since its tables were published. Run `fairmon run`.")
    keys = [(part, tuple(row["attributes"]), tuple(row["group_values"])) for part, row in zip(parts, rows, strict=True)]
    cells = sorted({(part, values) for part, names, values in keys if names == monitor.groups}, key=json.dumps)
    groups = Groups.named(monitor.groups, monitor.families, [values for _, values in cells], [p for p, _ in cells])
    position = {(int(groups.part[g]), tuple(a), tuple(v)): g for g, (a, v) in enumerate(groups.keys)}
    return groups, np.array([position[key] for key in keys])


def _returning_people(
    published: Connection, name: str, groups: Groups, periods: list[Period], n_rows: Floats
) -> tuple[dict[str, Floats], Ints]:
    """For each group: each mean's inflation, and the fewest people that its rows can be about."""
    known = {
        (row["model_version"], tuple(row["group_values"]), row["metric"]): (row["inflation"], row["most_rows"])
        for row in records(published, f"FROM returning_people WHERE monitor = {literal(name)}")
    }
    cells = groups.cells
    keys = [(periods[groups.part[g]].model_version, tuple(groups.keys[g][1])) for g in cells]
    spread = {metric: np.array([known.get((*key, metric), (1, 1)) for key in keys]).T for metric in DEFINITIONS}
    inflation = {m: np.fmax(divide(groups.total(s[0] * n_rows[cells]), n_rows), 1) for m, s in spread.items()}
    return inflation, groups.total(np.ceil(n_rows[cells] / spread["selection_rate"][1])).astype(np.int64)
