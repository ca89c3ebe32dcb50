"""Measured windows, judged and made into rows of the store's tables. `keys` names the window of each part."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.auditing.estimated_groups import hidden_in_bins, on_expected_groups, with_estimation
from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.auditing.verdicts.judge import as_share, judge, labels_incomplete
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.tables import Columns, check_columns, metric_columns
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config import Monitor
from fairmon.config.checks import CHECKS
from fairmon.config.class_specs import OverallSpec
from fairmon.config.clock import show_window
from fairmon.config.sources import Role
from fairmon.database import Connection
from fairmon.engines.stored.parts import PART_COLUMNS, Part
from fairmon.engines.window_membership import EstimatedWindows
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.controls.sums import PairSums
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.treatment import untreated_weight
from fairmon.monitor.estimated_results import totals_of_windows, with_estimates
from fairmon.monitor.labelled_share import Shortage, are_short
from fairmon.store.private import Store

_NEED_NO_LABELS = (
    *("selection_rate", "impact_ratio", "mean_score", "smd", "treatment_rate"),
    *("adjusted_gap", "adjusted_ratio", "unmatched_share"),
    *("weighted_selection_rate", "weighted_impact_ratio"),
)
_TEXT_LIST = pa.list_(pa.string())


class JudgedWindows(NamedTuple):
    windows: pa.Table  # each one's key, `tolerance` and `mature`
    tables: dict[str, pa.Table]  # new rows, under the name of their table


def judge_windows(
    measured: Measurement,
    monitor: Monitor,
    keys: pa.Table,
    tolerance: Floats,
    shortages: set[Shortage],
    held: set[datetime],
) -> JudgedWindows:
    groups, starts, complete = measured.groups, keys["window_start"].to_pylist(), _labels_complete(monitor, keys)
    everyone = groups.is_everyone
    part = groups.part[everyone]
    if complete is not None and monitor.label:
        # Time alone brings no labels: a window that has none is still waiting, however old it is.
        has_none = measured.means["base_rate"].count == 0
        complete[part] &= ~(has_none & (_labellable_weight(measured, monitor) > 0))[everyone]
        complete &= np.array([Shortage(start) not in shortages for start in starts])
    short, advice = are_short(shortages, groups, starts), _immature_advice(monitor)
    judgement = judge(
        measured,
        monitor,
        tolerance,
        labels_complete=complete,
        short_of_labels=short,
        held=np.array([start in held for start in starts]),
        immature_advice=advice,
        hidden_ecce=hidden_in_bins(measured, monitor),
    )
    if monitor.estimated:
        judgement = on_expected_groups(with_estimation(judgement, measured), measured)
    # A loss that is too slight to show in one window leaves it mature, so that its labels have not stopped.
    unlabelled = judgement.unlabelled_share[everyone]
    mature = ~labels_incomplete(
        unlabelled, as_share(measured, tolerance[groups.part])[everyone], None if complete is None else complete[part]
    )
    if monitor.missing_label is not None:
        judgement = _without_figures_on_labels(judgement)
    estimates = judgement
    if isinstance(monitor, OverallSpec):
        estimates = replace(judgement, metrics={"accuracy": judgement.metrics["accuracy"]})
    sums = totals_of_windows(measured) if isinstance(measured, EstimatedWindows) else GroupTotals.of(measured)
    totals = {"group": np.arange(len(groups)), "mature": ~judgement.immature, **sums.columns}
    judged = JudgedWindows(
        windows=keys.take(part).append_column("tolerance", [tolerance[part]]).append_column("mature", [mature]),
        tables={
            "group_estimates": _group_estimates(estimates, keys),
            "check_results": _with_keys(check_columns(replace(judgement, is_by_window=True)), groups, keys),
            "group_totals": _with_keys(totals, groups, keys),
            **({"pair_totals": _pair_totals(measured.adjusted.pairs, groups, keys)} if measured.adjusted else {}),
        },
    )
    if isinstance(measured, EstimatedWindows):
        return judged._replace(tables=with_estimates(judged.tables, measured, judgement))
    return judged


def _pair_totals(pairs: PairSums, groups: Groups, keys: pa.Table) -> pa.Table:
    sums = {name: values for name, values in vars(pairs).items() if name != "peer"}
    table = _with_keys(sums | {"products": pairs.products.reshape(-1, 9)}, groups, keys)
    return table.append_column("peer_values", _with_keys({"group": pairs.peer}, groups, keys)["group_values"])


def _labels_complete(monitor: Monitor, keys: pa.Table) -> Bools | None:
    return None if monitor.delay is None else np.array(keys["labels_complete"].to_pylist())


def _immature_advice(monitor: Monitor) -> str:
    if monitor.delay is None:
        return "Set label_delay to say when a window's labels are complete."
    if monitor.missing_label is not None:
        return f"The feed of events does not yet reach the label_delay of {monitor.label_delay} past this window."
    return f"The label_delay of {monitor.label_delay} has not passed, or too few of its usual labels have come."


def _with_keys(columns: Columns, groups: Groups, keys: pa.Table) -> pa.Table:
    group = columns["group"]
    table = {name: keys[name].take(groups.part[group]) for name in Part._fields}
    distinct, key = groups.distinct_keys
    for k, name in enumerate(("attributes", "group_values")):
        table[name] = pa.array([each[k] for each in distinct], _TEXT_LIST).take(key[group])
    return pa.table(table | {name: _as_arrow(values) for name, values in columns.items() if name != "group"})


def _as_arrow(values: NDArray[Any]) -> pa.Array:
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(_as_arrow(values.ravel()), values.shape[1])
    return pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)


def _group_estimates(judgement: Judgement, keys: pa.Table) -> pa.Table:
    """One row for each group, with a list in place of each column of `metric_columns`."""
    n_groups = len(judgement.groups)
    lists = {name: values.reshape(n_groups, -1) for name, values in metric_columns(judgement).items()}
    names = pa.array([lists.pop("metric")[0]], _TEXT_LIST).take(np.zeros(n_groups, np.int32))
    return _with_keys(lists | {"group": np.arange(n_groups)}, judgement.groups, keys).append_column("metric", names)


def _without_figures_on_labels(judgement: Judgement) -> Judgement:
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


def window_totals(measured: Measurement, monitor: Monitor, keys: pa.Table) -> pa.Table:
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
        "labellable_weight": _labellable_weight(measured, monitor)[everyone],
        "positive_weight": total(labels.weight, labels.value),
        "score_sum": total(scores.weight, scores.value),
    }
    if measured.amounts:
        columns["label_mean"] = measured.means["mean_label"].value[everyone]
        columns["label_deviation"] = measured.amounts.labels.deviation[everyone]
        columns["score_deviation"] = measured.amounts.scores.deviation[everyone]
    if measured.treated is not None:
        columns["n_treated"] = measured.treated.rows.sum(axis=1)[everyone]
    if (labels_complete := _labels_complete(monitor, keys)) is not None:
        columns["labels_complete"] = labels_complete[measured.groups.part[everyone]]
    return _with_keys(columns, measured.groups, keys).drop_columns(["attributes", "group_values"])


def _labellable_weight(measured: Measurement, monitor: Monitor) -> Floats:
    """Each group's weight in rows that can get a label."""
    labelled = monitor.labels_for_decision
    if measured.treated is not None:
        return untreated_weight(measured, labelled)
    if labelled is None:
        return measured.means["mean_score"].weight
    by_state = measured.groups.total(measured.totals.state_weight)
    return np.asarray(by_state.reshape(len(by_state), -1, 2).sum(axis=1)[:, labelled])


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
