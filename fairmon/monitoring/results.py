"""Measurements and judgements as rows of the store's tables. `keys` names the window of each part."""

import numpy as np
import pyarrow as pa

from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.pooling.sums import sums_of
from fairmon.verdicts.judge import Judgement
from fairmon.verdicts.tables import Columns, check_columns, metric_columns

_TEXT_LIST = pa.list_(pa.string())


def _with_keys(columns: Columns, groups: Groups, keys: pa.Table) -> pa.Table:
    group = columns["group"]
    table = {name: keys[name].take(groups.part[group]) for name in ("model_version", "window_start")}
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


def window_totals(measured: Measurement, keys: pa.Table, labels_complete: Bools | None) -> pa.Table:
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
        "positive_weight": total(labels.weight, labels.value),
        "score_sum": total(scores.weight, scores.value),
    }
    if labels_complete is not None:
        columns["labels_complete"] = labels_complete[measured.groups.part[everyone]]
    return _with_keys(columns, measured.groups, keys).drop_columns(["attributes", "group_values"])


def group_totals(measured: Measurement, keys: pa.Table, mature: Bools) -> pa.Table:
    columns: Columns = {"group": np.arange(len(mature)), "mature": mature, **sums_of(measured)}
    return _with_keys(columns, measured.groups, keys)
