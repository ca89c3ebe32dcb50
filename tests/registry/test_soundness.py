"""Recoded inputs and swapped labels are kept out of retraining, and honest drift is not. All rows are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairmon.config import Monitor
from fairmon.config.retrain import Retrain
from fairmon.ingest.sample import Sample
from fairmon.registry.retraining import history
from fairmon.registry.retraining.rows import StoredHistory
from fairmon.registry.retraining.soundness.labels import find_broken_labels
from fairmon.registry.retraining.soundness.moved_inputs import find_moved_inputs
from fairmon.registry.retraining.soundness.screening import InputsBroken, LabelCopied, screen
from tests.retraining_support import FEATURES, events, fairmon, run, statuses
from tests.support import simulated_log

N, RANDOM = 15_000, np.random.default_rng(0)
DAY = np.arange(N) * 30 // N
WINDOW = pd.Series(pd.Timestamp("2025-01-01") + pd.to_timedelta(DAY, unit="D"))
GROUPS = pd.DataFrame(
    {"race": RANDOM.choice(list("ABCD"), N, p=[0.6, 0.3, 0.09, 0.01]), "sex": RANDOM.choice(["F", "M"], N)}
)
X, OTHER, LUCK = RANDOM.normal(size=N), RANDOM.normal(size=N), RANDOM.random(N)
JOB = RANDOM.choice(3, N, p=[0.6, 0.3, 0.1])
LATER, SLOWLY, WOMEN = DAY >= 15, (DAY / 30), (GROUPS.sex == "F").to_numpy()
CROSSING, TINY = (GROUPS.race == "B").to_numpy() & WOMEN, (GROUPS.race == "D").to_numpy()
COLUMNS = {"score": "score", "label": "label", "predictions": "", "time": "ts", "groups": ("race", "sex")}
MONITOR = Monitor(**COLUMNS, favorable=1, retrain=Retrain(features=("x", "other", "job")))


def margin(x, job=JOB):
    return x + 0.5 * OTHER + 0.7 * job - 0.5


def screened(
    x=X, job=JOB, *, truth=None, swapped=False, lost=False, new_version=False, error=0, accepted=(), other=OTHER
):
    """The model is given `x` and `job`, and is off by `error`. Outcomes follow X and JOB, or else `truth`."""
    label = ((expit(margin(X) if truth is None else truth) > LUCK) != swapped) & ~np.asarray(lost)
    # The version before a new one did not read x.
    score = expit(np.where(new_version & (DAY < 22), margin(0), margin(x, job) + error))
    logged = pd.DataFrame({"time": WINDOW, "window_start": WINDOW, "person": None, "weight": 1.0, "score": score})
    logged = logged.assign(label=1.0 * label, model_version=np.where(new_version & (DAY < 22), "1", "2"))
    rows = Sample(logged, GROUPS, pd.DataFrame({"x": x, "other": other, "job": np.take(["a", "b", "c"], job)}))
    return screen(StoredHistory(rows, rows[DAY < 0]), MONITOR, "2", WINDOW.iloc[-N // 4], accepted, 500)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"x": X + 0.6 * LATER}, "x has moved the scores but not the outcomes for everyone since 2025-01-16"),
        ({"x": X - 0.8 * LATER * WOMEN}, "x .* for sex=F since 2025-01-16"),
        ({"x": X * (1 + 0.8 * LATER)}, "x .* for everyone"),
        ({"x": X + 1.0 * SLOWLY}, "x .* for everyone"),
        ({"x": X - 1.5 * SLOWLY * WOMEN}, "x .* for sex=F"),
        ({"x": X + 1.0 * LATER * CROSSING}, "x .* for race=B, sex=F"),
        ({"x": X - 2.5 * LATER * TINY}, "x .* for race=D"),
        ({"x": X + 0.8 * (DAY >= 8) * WOMEN, "new_version": True}, "x .* for sex=F since 2025-01-09"),
        ({"job": np.where(LATER, np.take([1, 0, 2], JOB), JOB)}, "job .* for everyone"),
        ({"swapped": True}, "label runs opposite to the scores for everyone since 2025-01-01.*--accept-input label"),
        ({"swapped": CROSSING}, "label .* for race=B, sex=F since 2025-01-01"),
        ({"swapped": DAY >= 28}, "label .* for everyone since 2025-01-29"),
        ({"swapped": True, "truth": margin(X) - 4, "error": -4}, "label .* for everyone"),
        ({"lost": LATER & WOMEN}, "label is nearly always the same for sex=F since 2025-01-1[56].*Correct the labels"),
        ({"lost": LATER & (np.arange(N) % 20 > 0)}, "label is nearly always the same for everyone"),
        ({"lost": CROSSING}, "label is nearly always the same for race=B, sex=F since 2025-01-01"),
        ({"truth": margin(X) + 20 * (DAY >= 28)}, "label is nearly always the same for everyone"),
    ],
)
def test_a_fault_that_goes_on_is_named_and_can_be_accepted(change, named):
    with pytest.raises(InputsBroken, match=f"on hold: {named}") as held:
        screened(**change)
    assert len(screened(**change, accepted=held.value.names).rows) == N


@pytest.mark.slow
@pytest.mark.parametrize(
    "written", [lambda y: 1.0 * y, lambda y: y * (5 + LUCK), lambda y: np.where(y, "closed", None)]
)
def test_an_input_that_is_filled_in_after_the_outcome_holds_retraining_until_it_is_accepted(written):
    copy = written(expit(margin(X)) > LUCK)
    with pytest.raises(LabelCopied, match=r"on hold: other can tell the label .*--accept-input other"):
        screened(other=copy)
    assert len(screened(other=copy, accepted=["other"]).rows) == N


@pytest.mark.parametrize(
    "change",
    [
        {"truth": margin(X) + 1.0 * LATER * WOMEN},
        {"truth": margin(X) * (1 - 0.9 * SLOWLY)},
        {"truth": margin(X) * ~LATER},
        {"x": X + SLOWLY, "truth": margin(X + SLOWLY)},
        {"x": X + 0.6 * LATER, "truth": margin(X + 0.6 * LATER) + 0.8 * LATER * WOMEN},
        {"x": X + 0.6 * LATER, "truth": margin(X + 0.6 * LATER), "error": 0.7},
        {"x": X + 0.8 * (DAY >= 8), "new_version": True, "error": -0.8, "truth": margin(X) + 0.8 * (DAY >= 25)},
        {"new_version": True, "error": 0.8},
        {"x": X - 4 * SLOWLY, "truth": margin(X - 4 * SLOWLY)},
        {"truth": margin(X) - 4 * WOMEN},
        {"truth": margin(X) - 4 * ~LATER},
        {"x": X - 5 * WOMEN, "lost": WOMEN},
    ],
    ids=[
        "outcomes drift",
        "the model decays",
        "the model becomes useless",
        "people change",
        "people change and outcomes drift",
        "people change under a model that was always off",
        "the new version knows the new coding",
        "a bad release",
        "events become rare, as the scores say",
        "a group's scores were always far too high",
        "events become common",
        "a group never has the event, as the scores say",
    ],
)
@pytest.mark.slow
def test_honest_drift_keeps_every_row(change):
    assert len(screened(**change).rows) == N


def test_the_order_of_rows_within_a_day_is_no_stretch_of_time():
    rows = screened().rows
    logged = rows.logged.sort_values(["time", "label"], ignore_index=True)
    assert find_broken_labels(Sample(logged, rows.groups, rows.features), MONITOR) == []


def test_an_outcome_rate_that_halves_has_lost_no_label():
    rows = screened().rows
    for seed in range(1, 11):
        has_event = np.random.default_rng(seed).random(N) < np.where(LATER & WOMEN, 0.15, 0.36)
        logged = rows.logged.assign(score=0.36, label=1.0 * has_event, time=WINDOW + pd.to_timedelta(range(N), "s"))
        assert find_broken_labels(Sample(logged, rows.groups, rows.features), MONITOR) == []


@pytest.mark.parametrize(("move", "is_held"), [(SLOWLY, False), (LATER, True)])
def test_many_inputs_that_move_together_are_a_population_unless_they_jump(move, is_held):
    inputs = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 5))).add_prefix("x")
    label, inputs = expit(inputs.sum(axis=1) / 2) > LUCK, inputs.add(0.4 * move, axis=0)
    logged = pd.DataFrame({"time": WINDOW, "window_start": WINDOW, "person": None, "weight": 1.0, "label": 1.0 * label})
    scores = expit(inputs.sum(axis=1) / 2).to_numpy()
    assert bool(find_moved_inputs(Sample(logged, GROUPS, inputs), inputs, scores, MONITOR)) == is_held


def days(*spans):
    return np.any([(first <= DAY) & (last >= DAY) for first, last in spans], axis=0)


@pytest.mark.parametrize(
    ("change", "spans"),
    [
        ({"x": X + 1.2 * days((10, 17))}, [(10, 17)]),
        ({"swapped": days((0, 5))}, [(0, 5)]),
        ({"swapped": days((4, 6), (20, 20))}, [(4, 6), (20, 20)]),
        ({"swapped": days((12, 18)) & WOMEN}, [(12, 18)]),
        ({"lost": days((0, 3), (12, 14))}, [(0, 3), (12, 14)]),
    ],
)
def test_a_fault_that_was_repaired_is_left_out(change, spans):
    kept = screened(**change).rows.logged.window_start.unique()
    assert not WINDOW[days(*spans)].isin(kept).any()
    assert len(kept) >= len(set(DAY[~days(*spans)])) - 2 * len(spans)


def test_a_swap_within_the_only_window_leaves_nothing_to_train_on(project):
    project.configure(retrain=FEATURES, checks={"calibration": 0.02})
    rows = simulated_log(3000, shift=2)
    project.write("a.parquet", rows.assign(label=rows.label ^ (rows.index < 1000)))
    assert (run(project).faults, events(project)) == ([], ["held"])


@pytest.mark.slow
def test_an_input_that_a_bad_release_first_logs_is_not_taken_as_recoded(project, monkeypatch):
    monkeypatch.setattr(history, "_EARLIER_ROWS", 0)
    project.configure(retrain=FEATURES, checks={"calibration": 0.02}, model_version="model")
    later = simulated_log(4000, day=8, days=4)
    project.write("a.parquet", simulated_log(12_000, days=8).assign(model="1", x=None))
    project.write("b.parquet", later.assign(model="2", score=expit(1.4 * later.x + 0.7)))
    assert len(run(project).models) == 1


@pytest.mark.slow
def test_labels_that_were_always_swapped_hold_retraining_until_a_person_accepts_them(project):
    project.configure(retrain=FEATURES | {"promote": "auto"}, checks={"calibration": 0.02})
    rows = simulated_log(6000, days=4)
    project.write("a.parquet", rows.assign(label=1 - rows.label))
    assert (run(project).models, events(project)) == ([], ["held"])
    assert (fairmon(project, "retrain", "--accept-input", "label"), statuses(project)) == (0, ["promoted"])


@pytest.mark.slow
def test_a_model_is_trained_without_the_days_on_which_labels_were_swapped(project):
    project.configure(retrain=FEATURES, checks={"calibration": 0.02})
    rows = simulated_log(24_000, days=8, shift=1.2)
    project.write("a.parquet", rows.assign(label=rows.label ^ rows.ts.dt.day.isin([9, 10])))
    (model,) = run(project).models
    assert (model["gate"], model["auc_after"] > 0.78) == ("passed", True)
    assert "label runs opposite to the scores" in json.loads(model["card"])["notes"][0]


@pytest.mark.slow
def test_an_input_that_was_recoded_long_before_the_serving_version_holds_retraining(project, monkeypatch):
    monkeypatch.setattr(history, "_EARLIER_ROWS", 0)
    project.configure(retrain=FEATURES, checks={"calibration": 0.02}, model_version="model")
    rows = simulated_log(16_000, days=8)
    day = rows.ts.dt.day - 6
    x = rows.x + 0.8 * (day >= 2)
    version = np.select([day < 3, day < 6], ["1", "2"], "3")
    project.write("a.parquet", rows.assign(x=x, model=version, score=expit(1.4 * x).where(day >= 6, rows.score)))
    assert (run(project).models, events(project)) == ([], ["held"])
    assert "x has moved the scores" in project.sql("FROM model_events").text.item()
