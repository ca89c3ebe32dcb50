"""The rows that a retraining learns from and is judged on."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from fairmon.config import Monitor
from fairmon.incidents.update import Incident
from fairmon.ingest.numbers import natural
from fairmon.ingest.source import Column, Source
from fairmon.ingest.typed import feature_column, group_column
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import Bools, Floats
from fairmon.monitoring.clock import local_time
from fairmon.sql import query
from fairmon.store.private import Store

MOST_ROWS = 1_000_000
JUDGED_SHARE = 0.25
# Rows from before the drift teach what did not change, but they also teach what did.
_WEIGHT_BEFORE_ONSET = 0.25
_HALVINGS_SINCE_ONSET = 3


@dataclass(frozen=True)
class LabelledRows:
    """In order of time. `logged` has time, window_start, score, label, weight and person."""

    logged: pd.DataFrame
    groups: pd.DataFrame
    features: pd.DataFrame

    def __len__(self) -> int:
        return len(self.logged)

    def __getitem__(self, chosen: Bools) -> "LabelledRows":
        return LabelledRows(
            *(part[chosen].reset_index(drop=True) for part in (self.logged, self.groups, self.features))
        )

    def since(self, window: datetime) -> Bools:
        return np.asarray(self.logged["window_start"] >= window)

    def in_group(self, incident: Incident) -> Bools:
        inside = np.ones(len(self), bool)
        for attribute, value in zip(incident.attributes, incident.group_values, strict=True):
            column = self.groups[attribute]
            inside &= np.asarray(column.isna() if value is None else column == value)
        return inside


def mature_windows(store: Store, incident: Incident) -> dict[datetime, int]:
    """The windows of the incident's model version whose labels are complete, and how many labels each has."""
    sql = (
        "SELECT window_start, n_labelled FROM window_totals WHERE monitor = $monitor AND model_version = $v AND mature"
    )
    return dict(store.execute(sql, v=incident.model_version).fetchall())


def labelled_rows(
    store: Store, monitor: Monitor, vocabulary: Vocabulary, version: str, windows: list[datetime]
) -> LabelledRows:
    connection = store.connection
    has_weight = "weight > 0" if monitor.weight else "true"
    sql = query("training_rows", log=store.log, local_time=local_time(monitor), has_weight=has_weight, most=MOST_ROWS)
    values = {"version": version, "labels": list(vocabulary.labels), "windows": windows}
    connection.execute(f"CREATE OR REPLACE TEMP TABLE training AS {sql}", values)
    logged = connection.execute(
        "SELECT local_time AS time, window_start, score, "
        "list_contains($positives::VARCHAR[], label)::INTEGER AS label, "
        f"{'weight' if monitor.weight else '1.0::DOUBLE'} AS weight, "
        f"{'person' if monitor.person else 'NULL::VARCHAR'} AS person FROM training",
        {"positives": vocabulary.positives},
    ).df()

    def column(sql: str) -> pd.Series:
        return connection.execute(f"SELECT {sql} AS value FROM training").df()["value"]

    groups = {}
    for k, attribute in enumerate(monitor.groups):
        written = column(group_column(attribute))
        groups[attribute] = written.map({text: vocabulary.spelled(k, text) for text in written.dropna().unique()})
    source = Source("the store", "training", [], "rowid")
    features = {
        name: column(natural(connection, source, Column(name, feature_column(name)), "."))
        for name in monitor.feature_names
    }
    connection.execute("DROP TABLE training")
    return LabelledRows(logged, pd.DataFrame(groups), pd.DataFrame(features))


def split_by_time(rows: LabelledRows, onset: datetime) -> tuple[LabelledRows, LabelledRows] | None:
    """Earlier rows to train on and strictly later ones to judge on, both holding rows from after the onset."""
    times = rows.logged["time"].to_numpy()
    distinct, earlier = np.unique(times[rows.since(onset)], return_index=True)
    if len(distinct) < 2:
        return None
    wanted = (1 - JUDGED_SHARE) * rows.since(onset).sum()
    cut = distinct[1:][np.abs(earlier[1:] - wanted).argmin()]
    return rows[times < cut], rows[times >= cut]


def training_weights(rows: LabelledRows, onset: datetime) -> Floats:
    """Sampling weights that also favour the rows since the drift began, and the latest of those."""
    recent = rows.since(onset)
    later_rows = len(rows) - rows.logged["time"].rank(method="max").to_numpy()
    recency = 0.5 ** np.minimum(_HALVINGS_SINCE_ONSET * later_rows / recent.sum(), 30)
    weights: Floats = rows.logged["weight"].to_numpy() * recency * np.where(recent, 1, _WEIGHT_BEFORE_ONSET)
    return weights
