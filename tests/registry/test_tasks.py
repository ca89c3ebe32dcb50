"""Retraining for regression and multiclass models."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.interventions.means import Link, Recalibration, Refit
from fairmon.registry import load_promoted
from fairmon.registry.retraining.amounts import PairedAmounts, rmse_change
from fairmon.registry.retraining.paired import ErrorRange, PairedScores, calibration_gain, mean_auc_change
from tests.retraining_support import fairmon, run, statuses
from tests.simulation.task_candidates import CLASSES, amount_gate, class_gate, doubling, draw_amounts, rows_to_pass

SCORES = {name: f"p_{name}" for name in CLASSES}
TASKS = {
    "regression": {"task": "regression", "checks": ["calibration"]},
    "multiclass": {"score": None, "favorable": None, "class_scores": SCORES, "checks": {"calibration": 0.03}},
}
MODELS = {"scores": {"group_data": "inference"}, "xgboost": {"features": ["x", "segment"]}}
slow = pytest.mark.slow


def task_log(task, n, *, day=0, days=2, drift=0.0):
    """Simulated, with the true means in `truth`. Race C alone is in the segment "new", whose outcomes drift."""
    random = np.random.default_rng([7, day])
    x, race = random.normal(size=n), random.choice(["A", "B", "C"], n, p=[0.4, 0.3, 0.3])
    ts = pd.Timestamp("2025-01-06") + pd.to_timedelta(day * 86400 + random.integers(0, days * 86400, n), unit="s")
    log = pd.DataFrame({"id": day * 10**6 + np.arange(n), "ts": ts, "race": race, "x": x})
    log, moved = log.assign(segment=np.where(race == "C", "new", "old")), drift * (race == "C")
    if task == "regression":
        score = 20_000 * np.exp(0.4 * x)
        truth = score * np.exp(moved / 3)
        return log.assign(score=score, truth=truth, label=truth * random.lognormal(-0.08, 0.4, n))
    margins = np.outer(x, [-1, 0, 1])
    truth = softmax(margins + np.outer(moved, [-0.5, 0, 0.5]), axis=1)
    label = np.array(CLASSES)[(random.random((n, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)]
    scores = dict(zip(SCORES.values(), softmax(margins, axis=1).T, strict=True))
    return log.assign(**scores, truth=truth[:, 2], label=label)


@pytest.mark.parametrize(
    ("task", "retrain", "message"),
    [
        ("regression", {"features": ["x"], "model": "mlp"}, '"mlp" cannot go with a regression model'),
        ("multiclass", {"alternatives": "no_proxies"}, "alternatives cannot go with a multiclass model"),
        ("regression", {"intervention": "isotonic"}, "'isotonic' cannot go with a regression model"),
        ("regression", {"intervention": "per_group_recalibration"}, "group_data = 'training'"),
        ("regression", {"max_accuracy_loss": 0.1}, "Set max_rmse_rise"),
        ("multiclass", {"max_rmse_rise": 0.1}, "is for a regression model"),
        ("regression", {"features": ["x"], "params": {"objective": "reg:absoluteerror"}}, "must predict means"),
        ("multiclass", {"model": "scores", "features": ["x"]}, "each class's column"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(project, task, retrain, message):
    project.configure(**TASKS[task], retrain=retrain)
    with pytest.raises(InputError, match=message):
        load_project(project.config).monitor("m")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_recalibration_keeps_the_sign_of_amounts_and_gives_each_group_its_mean(sign):
    random = np.random.default_rng(0)
    drawn, groups = draw_amounts("90% zeros", 20_000, random, 1, 1), pd.DataFrame({"race": ["A", "B"] * 10_000})
    amounts, scores = sign * drawn.labels * np.where(groups.race == "B", 1.5, 1), sign * (drawn.before[:, None] - 400)
    model = Recalibration.fit(Link.of_amounts(amounts), scores, amounts[:, None], drawn.weights, groups)
    means = pd.DataFrame({"predicted": model.means(scores, groups)[:, 0], "true": amounts})
    assert (sign * scores).min() < 0 < (sign * means.predicted).min()
    by_race = means.groupby(groups.race).mean()
    assert list(by_race.predicted) == pytest.approx(list(by_race.true), rel=0.05)
    assert np.isfinite(model.means(scores[:1], pd.DataFrame({"race": ["unseen"]}))).all()
    with pytest.raises(InputError, match="finite number"):
        model.means([[None]], groups[:1])


@slow
@pytest.mark.parametrize("offset", [0, -30_000])
def test_a_refit_predicts_the_latest_means_and_keeps_its_constraints(offset):
    rows = pd.concat([task_log("regression", 4000), task_log("regression", 2000, day=2, drift=1.2)], ignore_index=True)
    amounts, latest, X = rows.label.to_numpy() + offset, np.arange(6000) >= 4000, rows[["x", "segment"]]
    params = {"monotone_constraints": {"x": 1}}
    model = Refit.fit(Link.of_amounts(amounts), X, amounts[:, None], np.ones(6000), np.arange(6000), latest, params)
    found = rows.assign(found=model.means(X)[:, 0] - offset)[latest]
    by_segment = found.groupby("segment")[["found", "truth"]].mean()
    assert list(by_segment.found) == pytest.approx(list(by_segment.truth), rel=0.05)
    assert found[found.segment == "new"].sort_values("x").found.is_monotonic_increasing


def test_the_error_and_the_mean_auc_match_scikit_learn():
    random = np.random.default_rng(1)
    drawn = draw_amounts("log-normal", 500, random, 0.7, 1)
    p = PairedScores(drawn.labels, drawn.before, drawn.after, random.uniform(0.5, 2, 500), drawn.person)
    change = rmse_change(PairedAmounts.of_everyone(p), 2)
    expected = [root_mean_squared_error(p.labels, s, sample_weight=p.weights) for s in (p.before, p.after)]
    assert [change.before, change.after] == pytest.approx(expected)
    truth, scores = random.integers(0, 3, 500), softmax(random.normal(size=(500, 3)), axis=1)
    by_class = [PairedScores(1.0 * (truth == k), s, s, drawn.weights, p.person) for k, s in enumerate(scores.T)]
    assert mean_auc_change(by_class, 2).after == pytest.approx(roc_auc_score(truth, scores, multi_class="ovr"))


def test_the_evidence_is_the_same_in_any_unit_and_zeros_alone_give_none():
    p, downwards = draw_amounts("log-normal", 500, np.random.default_rng(2), 1.6, 1), ErrorRange(-np.inf, np.inf, -1)

    def evidence(labels, unit):
        pairs = PairedScores(labels * unit, p.before * unit, p.after * unit, p.weights, p.person)
        return calibration_gain(PairedAmounts.of_everyone(pairs), downwards)

    assert evidence(p.labels, 1e-15) == pytest.approx(evidence(p.labels, 1e15))
    assert np.isnan(evidence(0 * p.labels, 1))


@slow
def test_amounts_as_far_off_the_other_way_seldom_pass_though_large_ones_are_rare():
    assert np.isfinite(rows_to_pass("very skewed", 1.4, 0.6, 60, doubling(200, 4))).mean() <= 0.05


@slow
def test_the_gate_rejects_harm_to_another_group_to_another_class_and_to_the_error():
    assert amount_gate(0, "log-normal", [30_000])[0].gate == "passed"
    assert "calibration clearly worse for race=B" in amount_gate(0, "log-normal", [30_000], harm=1.4)[0].reason
    assert "Its RMSE rises" in amount_gate(0, "log-normal", [30_000], noise=0.5)[0].reason
    assert class_gate(0, [30_000])[0].gate == "passed"
    harmed = class_gate(0, [30_000], harm=0.08)[0]
    assert harmed.gate == "failed"
    assert "race=B in the class mid" in harmed.reason


@slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("task", TASKS)
def test_from_a_drift_to_a_promoted_model_that_predicts_the_true_means(project, capsys, task, model):
    project.configure(**TASKS[task], retrain=MODELS[model])
    project.write("a.parquet", pd.concat([task_log(task, 4000), task_log(task, 40_000, day=2, days=4, drift=1.2)]))
    (made,) = run(project).models
    assert (made["gate"], made["task"]) == ("passed", task), made["reason"]
    assert made["class_name"] in (("low", "high") if task == "multiclass" else (None,))
    assert set(project.sql("FROM model_checks").class_name.dropna()) == set(CLASSES if task == "multiclass" else ())
    json.loads(made["card"], parse_constant=pytest.fail)
    assert fairmon(project, "models") == fairmon(project, "models", "show") == 0
    assert ("RMSE" in capsys.readouterr().out) == (task == "regression")
    assert fairmon(project, "models", "promote", 1) == 0
    served, rows = load_promoted(project.config), task_log(task, 3000, day=9, drift=1.2).query("race == 'C'")
    if task == "regression":
        assert served.predict(rows).mean() == pytest.approx(rows.truth.mean(), rel=0.03)
        with pytest.raises(InputError, match="no probabilities"):
            served.predict_proba(rows)
    else:
        chances = served.predict_proba(rows)
        assert chances.sum(axis=1) == pytest.approx(1)
        assert chances[:, 2].mean() == pytest.approx(rows.truth.mean(), abs=0.02)
        assert list(served.predict(rows)) == [CLASSES[k] for k in chances.argmax(axis=1)]
    assert fairmon(project, "models", "rollback") == 0
    assert statuses(project) == ["retired"]


@slow
def test_by_hand_the_worst_class_is_the_aim_and_an_undecided_model_is_judged_again(project):
    project.configure(**TASKS["multiclass"] | {"checks": {"calibration": 0.3}}, retrain=MODELS["scores"])
    project.write("a.parquet", task_log("multiclass", 1000, drift=1.2))
    project.refresh()
    assert fairmon(project, "retrain", "--group", "race=C") == 0
    assert project.sql("FROM models").class_name[0] in ("low", "high")
    project.write("b.parquet", task_log("multiclass", 9000, day=2, drift=1.2))
    assert [(model["n_looks"], model["gate"]) for model in run(project).models] == [(2, "passed")]


@slow
def test_true_amounts_in_another_unit_hold_retraining(project):
    project.configure(**TASKS["regression"], retrain=MODELS["scores"])
    in_cents = task_log("regression", 3000, day=4).eval("label = label * 100")
    project.write("a.parquet", pd.concat([task_log("regression", 4000, days=4), in_cents]))
    assert not run(project).models
    assert "Correct the labels" in project.sql("FROM retrainings").reason[0]
