"""The rows that a retraining learns from and is judged on."""

from datetime import datetime

import numpy as np
import pandas as pd

from fairmon.config import Monitor
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.monitor.samples import Sample
from fairmon.registry.serving import Rule

HELD_BACK_SHARE = 0.25


def has_label(rows: Sample) -> Bools:
    return np.asarray(rows.logged["label"].notna() & (rows.logged["weight"] > 0))


def since(rows: Sample, window: datetime) -> Bools:
    return np.asarray(rows.logged["window_start"] >= window)


def column(rows: Sample, name: str) -> Floats:
    return np.asarray(rows.logged[name], np.float64)


def people(rows: Sample) -> Ints:
    """A number from 0 for each person. A row that names nobody is a person of its own."""
    person = pd.factorize(rows.logged["person"])[0]
    nobody = person < 0
    return np.asarray(np.where(nobody, person.max(initial=-1) + nobody.cumsum(), person), np.int64)


def inputs(rows: Sample, monitor: Monitor) -> pd.DataFrame:
    """What a model of this monitor is given: its features or, with none, the logged score."""
    assert monitor.retrain
    names = list(monitor.retrain.features)
    return rows.features[names] if names else rows.logged[["score"]].set_axis([monitor.score], axis=1)


def time_cut(rows: Sample, onset: datetime) -> datetime | None:
    """The time from which about a quarter of the rows since the onset stand. Rows of one time stay together."""
    recent = since(rows, onset)
    distinct, earlier = np.unique(rows.logged["time"].to_numpy()[recent], return_index=True)
    if len(distinct) < 2:
        return None
    cut: datetime = pd.Timestamp(distinct[1:][np.abs(earlier[1:] - (1 - HELD_BACK_SHARE) * recent.sum()).argmin()])
    return cut


def before(rows: Sample, time: datetime) -> Bools:
    return np.asarray(rows.logged["time"] < time)


def decision_rule(rows: Sample, monitor: Monitor) -> Rule:
    """The monitor's threshold or, where decisions are logged, the one that gives as many of each."""
    if monitor.cutoff is not None:
        return Rule(monitor.cutoff)
    scores, decisions, weights = (column(rows, name) for name in ("score", "decision", "weight"))
    rate = np.average(decisions, weights=weights)
    rising = bool(weights * (decisions - rate) @ scores >= 0)
    share_below = 1 - rate if rising else rate
    return Rule(float(np.quantile(scores, share_below, weights=weights, method="inverted_cdf")), rising)


def labels_are_selective(rows: Sample, monitor: Monitor) -> bool:
    """Whether the monitor says so, or one decision gets labels under half as often as the other."""
    labelled = has_label(rows)
    mature = rows.logged["window_start"].isin(rows.logged["window_start"][labelled])
    coverage = pd.Series(labelled)[mature].groupby(rows.logged["decision"]).mean()
    return monitor.labels_for_decision is not None or bool(coverage.min() < coverage.max() / 2)
