"""The rows that a retraining learns from and is judged on."""

from datetime import datetime

import numpy as np

from fairmon.config import Monitor
from fairmon.incidents.update import Incident
from fairmon.metrics.arrays import Bools, Floats
from fairmon.monitoring.samples import Sample, sample_rows
from fairmon.store.private import Store

JUDGED_SHARE = 0.25
# Rows from before the drift teach what did not change, but they also teach what did.
_WEIGHT_BEFORE_ONSET = 0.25
_HALVINGS_SINCE_ONSET = 3


def mature_windows(store: Store, incident: Incident) -> dict[datetime, int]:
    """The windows of the incident's model version whose labels are complete, and how many labels each has."""
    sql = (
        "SELECT window_start, n_labelled FROM window_totals WHERE monitor = $monitor AND model_version = $v AND mature"
    )
    return dict(store.execute(sql, v=incident.model_version).fetchall())


def labelled_rows(store: Store, monitor: Monitor, version: str) -> Sample:
    rows = sample_rows(store, monitor, version)
    return rows[np.asarray(rows.logged["label"].notna() & (rows.logged["weight"] > 0))]


def since(rows: Sample, window: datetime) -> Bools:
    return np.asarray(rows.logged["window_start"] >= window)


def split_by_time(rows: Sample, onset: datetime) -> tuple[Sample, Sample] | None:
    """Earlier rows to train on and strictly later ones to judge on, both holding rows from after the onset."""
    times = rows.logged["time"].to_numpy()
    distinct, earlier = np.unique(times[since(rows, onset)], return_index=True)
    if len(distinct) < 2:
        return None
    wanted = (1 - JUDGED_SHARE) * since(rows, onset).sum()
    cut = distinct[1:][np.abs(earlier[1:] - wanted).argmin()]
    return rows[times < cut], rows[times >= cut]


def training_weights(rows: Sample, onset: datetime) -> Floats:
    """Sampling weights that also favour the rows since the drift began, and the latest of those."""
    recent = since(rows, onset)
    later_rows = len(rows) - rows.logged["time"].rank(method="max").to_numpy()
    recency = 0.5 ** np.minimum(_HALVINGS_SINCE_ONSET * later_rows / recent.sum(), 30)
    weights: Floats = rows.logged["weight"].to_numpy() * recency * np.where(recent, 1, _WEIGHT_BEFORE_ONSET)
    return weights
