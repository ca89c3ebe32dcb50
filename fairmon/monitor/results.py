"""Measurements and judgements as rows of the store's tables. `keys` names the window of each part."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.tables import Columns, check_columns, metric_columns
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config import Monitor
from fairmon.config.checks import CHECKS
from fairmon.config.clock import show_window
from fairmon.config.sources import Role
from fairmon.database import Connection
from fairmon.engines.stored.parts import PART_COLUMNS, Part
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.store.private import Store

_NEED_NO_LABELS = ("selection_rate", "impact_ratio", "mean_score")
_TEXT_LIST = pa.list_(pa.string())


def _with_keys(columns: Columns, groups: Groups, keys: pa.Table) -> pa.Table:
    group = columns["group"]
    table = {name: keys[name].take(groups.part[group]) for name in Part._fields}
    for k, name in enumerate(("attributes", "group_values")):
        table[name] = pa.array([key[k] for key in groups.keys], _TEXT_LIST).take(group)
    for name, values in columns.items():
        if values.ndim == 2:
            table[name] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        elif name != "group":
            table[name] = pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)
    return pa.table(table)


def judged_tables(judgement: Judgement, keys: pa.Table) -> dict[str, pa.Table]:
    return {
        "group_metrics": _with_keys(metric_columns(judgement), judgement.groups, keys),
        "check_results": _with_keys(check_columns(judgement), judgement.groups, keys),
    }


def without_figures_on_labels(judgement: Judgement) -> Judgement:
    """Until a feed of events is complete, its labels are all of one class, and any figure on them would mislead."""

    def blanked(figures: Any, rows: Bools, *names: str) -> Any:
        return replace(figures, **{name: np.where(rows, np.nan, getattr(figures, name)) for name in names})

    waiting = judgement.immature
    metrics = {
        name: estimate if name in _NEED_NO_LABELS else blanked(estimate, waiting, "value", "low", "high")
        for name, estimate in judgement.metrics.items()
    }
    checks = {
        name: blanked(verdicts, waiting[verdicts.group], "observed", "low", "high")
        if CHECKS[name].needs_labels
        else verdicts
        for name, verdicts in judgement.checks.items()
    }
    return replace(judgement, metrics=metrics, checks=checks)


def window_totals(
    measured: Measurement, keys: pa.Table, labels_complete: Bools | None, labelled: int | None
) -> pa.Table:
    """`labelled` is the only decision that gets labels, if there is one."""
    everyone = np.flatnonzero(measured.groups.is_everyone)
    labels, scores = measured.means["base_rate"], measured.means["mean_score"]

    def total(weight: Floats, value: Floats) -> Floats:
        return (weight * np.nan_to_num(value))[everyone]

    columns: Columns = {
        "group": everyone,
        "n_rows": measured.n_rows[everyone],
        "n_labelled": labels.count[everyone],
        "n_rejected": measured.rejected[everyone],
        "weight": scores.weight[everyone],
        "labelled_weight": labels.weight[everyone],
        "labellable_weight": labellable_weight(measured, labelled)[everyone],
        "positive_weight": total(labels.weight, labels.value),
        "score_sum": total(scores.weight, scores.value),
    }
    if labels_complete is not None:
        columns["labels_complete"] = labels_complete[measured.groups.part[everyone]]
    return _with_keys(columns, measured.groups, keys).drop_columns(["attributes", "group_values"])


def labellable_weight(measured: Measurement, labelled: int | None) -> Floats:
    """Each group's weight in rows that can get a label. `labelled` is the only decision that does, if there is one."""
    if labelled is None:
        return measured.means["mean_score"].weight
    by_state = measured.groups.total(measured.totals.state_weight)
    return np.asarray(by_state.reshape(len(by_state), -1, 2).sum(axis=1)[:, labelled])


def group_totals(measured: Measurement, keys: pa.Table, mature: Bools) -> pa.Table:
    columns: Columns = {"group": np.arange(len(mature)), "mature": mature, **GroupTotals.of(measured).columns}
    return _with_keys(columns, measured.groups, keys)


def origins(
    connection: Connection, tally: pa.Table, keys: pa.Table, roles: Sequence[Role], run_id: int
) -> dict[str, pa.Table]:
    """`tally` counts rows by part, `is_broken`, and each source's file."""
    connection.register("tally", tally)
    connection.register("tally_keys", keys)
    pieces = (
        f"SELECT part, is_broken, n_rows, n_bad_labels, '{role}' AS source, {role}_file AS file_id FROM tally"
        for role in roles
    )
    rows = f"({' UNION ALL '.join(pieces)}) JOIN tally_keys USING (part)"
    selected = {
        "provenance": f"{run_id} AS run_id, file_id, sum(n_rows)::BIGINT AS n_rows FROM {rows} WHERE file_id NOT NULL",
        "join_coverage": "source, sum(n_rows)::BIGINT AS n_rows, sum(n_rows * (file_id NOT NULL)::INTEGER)::BIGINT "
        "AS n_matched, sum(if(source = 'labels', n_bad_labels, 0))::BIGINT AS n_rejected "
        f"FROM {rows} WHERE source <> 'predictions' AND NOT is_broken",
    }
    return {
        table: connection.sql(f"SELECT {PART_COLUMNS}, {sql} GROUP BY ALL").to_arrow_table()
        for table, sql in selected.items()
    }


def describe_latest_window(store: Store, monitor: Monitor, now: datetime) -> str:
    latest = store.value("SELECT max(window_start) FROM own(window_totals)")
    sql = "SELECT status, count(*) FROM own(check_results) WHERE window_start = $latest GROUP BY ALL"
    verdicts = dict(store.tuples(sql, latest=latest))
    counts = ", ".join(f"{verdicts.get(status, 0):,} {status}" for status in (FAIL, INCONCLUSIVE, PASS))
    ahead = f" That is in the future: check {monitor.time!r}." if latest > now + timedelta(days=1) else ""
    return f"Verdicts in the latest {monitor.window}, {show_window(latest, monitor)}: {counts}.{ahead}"
