"""The rows that a retraining learns from and is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from fairmon.auditing.verdicts.judge import score_tolerance
from fairmon.config import Monitor
from fairmon.config.class_monitors import model_of
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.steps import sharpest_rise
from fairmon.metrics.tolerance import DEFAULT_SHARE_OF_DEVIATION
from fairmon.registry.serving import NO_RULE, DecisionRule

HELD_BACK_SHARE = 0.25
_EVIDENCE_OF_A_STEP = 5  # as a z, at the best of all windows


class TooFewRows(Exception):
    """The rows allow no model so far. The message says what is lacking."""


@dataclass(frozen=True)
class StoredHistory:
    rows: Sample  # to train and judge on. They may start with the previous model version's, to compare with.
    older: Sample  # a thin sample of any version's, which shows what the inputs used to be


def has_label(rows: Sample) -> Bools:
    return np.asarray(rows.logged["label"].notna() & (rows.logged["weight"] > 0))


def since(rows: Sample, window: datetime) -> Bools:
    return np.asarray(rows.logged["window_start"] >= window)


def column(rows: Sample, name: str) -> Floats:
    return np.asarray(rows.logged[name], np.float64)


def of_versions(rows: Sample, model_versions: Sequence[str]) -> Bools:
    return np.array(rows.logged["model_version"].isin(model_versions))


def effective_people(person: Ints, weights: Floats) -> float:
    """How many people of equal weight, with one row each, would give a mean as precise at worst."""
    return float(weights.sum() ** 2 / np.sum(np.bincount(person, weights) ** 2))


def calibration_tolerance(rows: Sample, monitor: Monitor) -> float:
    """Of labelled rows."""
    if monitor.is_regression and monitor.tolerances["calibration"] is None:
        variance = np.cov(column(rows, "label"), aweights=column(rows, "weight"), ddof=0)
        return DEFAULT_SHARE_OF_DEVIATION * float(np.sqrt(variance))
    outcome_rate = np.average(column(rows, "label"), weights=column(rows, "weight"), keepdims=True)
    return float(score_tolerance(monitor, outcome_rate, np.array([np.nan]))[0])


def window_of_step(rows: Sample, *series: Floats) -> datetime | None:
    """The window in which the mean of any of these steps up most clearly, or None if none does."""
    period, windows = pd.factorize(rows.logged["window_start"], sort=True)
    if len(windows) < 2:
        return None
    steps = (sharpest_rise(period, values, column(rows, "weight")) for values in series)
    first, evidence = max(steps, key=lambda step: step[1])
    return pd.Timestamp(windows[first]) if evidence > _EVIDENCE_OF_A_STEP else None


def residuals(rows: Sample) -> Floats:
    return column(rows, "label") - column(rows, "score")


def inputs(rows: Sample, monitor: Monitor) -> pd.DataFrame:
    """What a model of this monitor is given: its features or, with none, the logged score."""
    assert monitor.retrain
    names = list(monitor.retrain.features)
    return rows.features[names] if names else logged_scores(rows, monitor)


def logged_scores(rows: Sample, monitor: Monitor) -> pd.DataFrame:
    """Under their names in the log. One class's monitor gets those of all classes."""
    names = model_of(monitor).class_score_roles or {"score": monitor.score or ""}
    return rows.logged[list(names)].set_axis(list(names.values()), axis=1)


def n_uncommon(labels: Floats) -> int:
    """How many differ from the commonest one. Where nearly all amounts are zero, only the others say much."""
    return len(labels) - int(np.unique(labels, return_counts=True)[1].max(initial=0))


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


def to_hold_out(rows: Sample, cut: datetime) -> float:
    """The share of people to keep out of training. It is nothing unless people come back after the `cut`."""
    person, is_earlier = rows.logged["person"], before(rows, cut)
    has_returned = person[~is_earlier].isin(person[is_earlier].dropna())
    return HELD_BACK_SHARE * float(has_returned.mean())


def split_by_person(rows: Sample, is_earlier: Bools, held_out_share: float, use: str) -> tuple[Sample, Sample]:
    """Earlier rows with labels to train on, and the later rows of everyone who is not in those.

    A person's id and the `use` decide whether they are held out, so that every look draws the same people.
    """
    person, is_training = rows.logged["person"], is_earlier & has_label(rows)
    if held_out_share:
        luck = pd.util.hash_array(person.astype(str).to_numpy(object), hash_key=use.ljust(16)) / 2**64
        is_training &= np.asarray(person.isna()) | (luck >= held_out_share)
    return rows[is_training], rows[~is_earlier & ~np.asarray(person.isin(person[is_training].dropna()))]


def decision_rule(rows: Sample, monitor: Monitor) -> DecisionRule:
    """The monitor's threshold or, where decisions are logged, the one that gives as many of each."""
    if monitor.cutoff is not None:
        return DecisionRule(monitor.cutoff)
    if model_of(monitor).task != "binary":
        return NO_RULE
    scores, decisions, weights = (column(rows, name) for name in ("score", "decision", "weight"))
    rate = np.average(decisions, weights=weights)
    rising = bool(weights * (decisions - rate) @ scores >= 0)
    share_below = 1 - rate if rising else rate
    return DecisionRule(float(np.quantile(scores, share_below, weights=weights, method="inverted_cdf")), rising)


def labels_are_selective(rows: Sample, monitor: Monitor) -> bool:
    """Whether the monitor says so, or one decision gets labels under half as often as the other."""
    labelled = has_label(rows)
    mature = rows.logged["window_start"].isin(rows.logged["window_start"][labelled])
    coverage = pd.Series(labelled)[mature].groupby(rows.logged["decision"]).mean()
    return monitor.labels_for_decision is not None or bool(coverage.min() < coverage.max() / 2)
