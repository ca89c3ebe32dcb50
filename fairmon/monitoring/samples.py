"""A bounded sample of a monitor's stored rows, for retraining and explanations."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from fairmon.config import Monitor
from fairmon.engines.duckdb import above
from fairmon.ingest.numbers import natural
from fairmon.ingest.source import Column, Source
from fairmon.ingest.typed import feature_column, group_column
from fairmon.metrics.arrays import Bools
from fairmon.monitoring.clock import local_time
from fairmon.monitoring.vocabulary import stored_vocabulary
from fairmon.store.private import Store

MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Sample:
    """Rows in order of time. `logged` has time, window_start, score, decision, label, weight and person.

    A label is NaN where there is none, or where its window is not mature. Weights make up for the sampling.
    """

    logged: pd.DataFrame
    groups: pd.DataFrame
    features: pd.DataFrame

    def __len__(self) -> int:
        return len(self.logged)

    def __getitem__(self, chosen: Bools) -> "Sample":
        return Sample(*(part[chosen].reset_index(drop=True) for part in (self.logged, self.groups, self.features)))

    def in_group(self, attributes: list[str], group_values: list[str | None]) -> Bools:
        inside = np.ones(len(self), bool)
        for attribute, value in zip(attributes, group_values, strict=True):
            column = self.groups[attribute]
            inside &= np.asarray(column.isna() if value is None else column == value)
        return inside


def sample_rows(
    store: Store,
    monitor: Monitor,
    version: str,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    most: int = MOST_ROWS,
) -> Sample:
    """One model version's rows in the windows that start from `start` and before `end`.

    Beyond about `most` rows, the largest crossings of all attributes are thinned, and small ones stay whole.
    """
    connection, (vocabulary, _) = store.connection, stored_vocabulary(store, monitor)
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE sampled AS SELECT *, {local_time(monitor)} AS local_time FROM {store.log} "
        "WHERE NOT superseded AND score IS NOT NULL AND model_version = $1 AND window_start >= $2 "
        f"AND window_start < $3 ORDER BY local_time DESC, id LIMIT {most}",
        [version, start or datetime.min, end or datetime.max],
    )
    rows = connection.execute(
        f"SELECT local_time AS time, window_start, score, {'decision' if monitor.decision else above(monitor.cutoff or 0)}"
        f" AS decision, label, {'weight' if monitor.weight else '1.0::DOUBLE'} AS weight, person FROM sampled"
    ).df()
    if monitor.decision:
        rows["decision"] = rows["decision"].map(vocabulary.decisions)
    mature = store.records("FROM window_totals WHERE monitor = $monitor AND model_version = $v AND mature", v=version)
    rows["label"] = (
        rows["label"]
        .map(vocabulary.labels)
        .where(rows["window_start"].isin([m["window_start"] for m in mature]))
        .astype(float)
    )

    def column(sql: str) -> pd.Series:
        return connection.execute(f"SELECT {sql} AS value FROM sampled").df()["value"]

    groups = {}
    for k, attribute in enumerate(monitor.groups):
        written = column(group_column(attribute))
        groups[attribute] = written.map({text: vocabulary.spelled(k, text) for text in written.dropna().unique()})
    source = Source("the store", "sampled", [], "rowid")
    features = {
        n: column(natural(connection, source, Column(n, feature_column(n)), ".")) for n in monitor.feature_names
    }
    order = np.argsort(rows["time"].to_numpy(), kind="stable")
    parts = (rows, pd.DataFrame(groups), pd.DataFrame(features, index=rows.index))
    return Sample(*(part.iloc[order].reset_index(drop=True) for part in parts))
