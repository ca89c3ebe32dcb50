import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import expit

from fairmon import InputError
from fairmon.interventions import GroupRobustXGBClassifier, PlainXGBClassifier, build, save_model
from fairmon.metrics import ecce

SMALL = {"n_estimators": 60, "learning_rate": 0.3, "max_depth": 3, "random_state": 0}


def sample(seed, n=30_000, shift=1.0, slope=1.0, share=0.06, proxy=2.0, intercept=0.0):
    """A minority whose outcomes differ, and a feature that partly tells who is in it."""
    random = np.random.default_rng(seed)
    minority = random.random(n) < share
    X = pd.DataFrame({"x": random.normal(size=n), "proxy": random.normal(size=n) + proxy * minority})
    X["kind"] = pd.Categorical(random.choice(["a", "b", "c"], n))
    truth = expit(intercept + np.where(minority, slope * X.x + shift, X.x))
    return X, random.random(n) < truth, minority, truth


def fitted(settings=None, **shape):
    X, y, minority, _ = sample(0, **shape)
    return GroupRobustXGBClassifier(**SMALL, **settings or {}).fit(X, y, sensitive_features=minority)


def errors(model, **shape):
    """Each group's ECCE, and the expected accuracy, on new rows."""
    X, y, minority, truth = sample(1, n=150_000, **shape)
    scores = model.predict_proba(X)[:, 1]
    accuracy = np.where(scores > 0.5, truth, 1 - truth).mean()
    return ecce(y[minority], scores[minority]), ecce(y[~minority], scores[~minority]), accuracy


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.mark.parametrize(
    "shape", [{}, {"shift": 0.0, "slope": 0.0}, {"intercept": -3.5}], ids=["shift", "slope", "rare outcome"]
)
def test_it_cuts_the_worst_error_and_keeps_accuracy(shape):
    *plain, plain_accuracy = errors(fitted({"robust_rounds": 0}, **shape), **shape)
    *robust, accuracy = errors(fitted(**shape), **shape)
    assert max(robust) < 0.7 * max(plain)
    assert accuracy > plain_accuracy - 0.003


def test_the_accuracy_limit_holds_when_the_group_can_hardly_be_told():
    shape = {"proxy": 0.5, "share": 0.2, "shift": 1.5}
    limits = (0, 0.002, 0.02)
    plain, tight, loose = (
        errors(fitted({"max_accuracy_loss": limit, "tolerance": np.inf}, **shape), **shape) for limit in limits
    )
    assert plain[2] - 0.003 < tight[2] and plain[2] - 0.025 < loose[2] < tight[2]
    assert loose[0] < tight[0] < plain[0]


@pytest.mark.parametrize(("intercept", "tolerance"), [(0, 0.02), (-3, 0.007)])
def test_by_default_it_takes_no_calibrated_population_past_the_tolerance(intercept, tolerance):
    shape = {"proxy": 0.3, "share": 0.04, "intercept": intercept}
    X, y, minority, _ = sample(1, n=200_000, **shape)

    def everyone_and_majority(**settings):
        scores = fitted(settings, **shape).predict_proba(X)[:, 1]
        return ecce(y, scores), ecce(y[~minority], scores[~minority])

    assert max(everyone_and_majority()) < tolerance < min(everyone_and_majority(tolerance=np.inf))


def test_with_nothing_to_fix_it_is_plain_xgboost():
    X, y, minority, _ = sample(0, n=8000, shift=0.0)
    held_out = np.arange(len(y)) % 5 == 0
    model = GroupRobustXGBClassifier(**SMALL).fit(X, y, sensitive_features=minority, held_out=held_out)
    assert not model.corrected_
    plain = PlainXGBClassifier(**SMALL).fit(X, y, held_out=held_out)
    assert np.array_equal(model.predict_proba(X), plain.predict_proba(X))


def test_an_underfitted_model_is_rescaled_for_everyone():
    X, y, minority, _ = sample(0, n=8000, shift=0.0, intercept=-1)
    timid, model = (
        GroupRobustXGBClassifier(n_estimators=3, robust_rounds=rounds, random_state=0)
        .fit(X, y, sensitive_features=minority)
        .predict_proba(X)[:, 1]
        for rounds in (0, 8)
    )
    assert ecce(y, model) < ecce(y, timid) / 2


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0.0005, 0.002])
def test_spending_what_shallow_trees_save_keeps_the_limits_against_plain_xgboost(limit):
    X, y, minority, _ = sample(0, n=20_000, share=0.2, shift=1.5)
    new_X, _, new_minority, truth = sample(1, n=50_000, share=0.2, shift=1.5)

    def losses(**settings):
        model = GroupRobustXGBClassifier(learning_rate=0.3, tolerance=np.inf, random_state=0, **settings)
        scores = model.fit(X, y, sensitive_features=minority).predict_proba(new_X)[:, 1]
        log_loss = -np.mean(truth * np.log(scores) + (1 - truth) * np.log1p(-scores))
        return log_loss, np.where(scores > 0.5, 1 - truth, truth).mean(), (truth - scores)[new_minority].mean()

    plain, robust = losses(robust_rounds=0), losses(max_accuracy_loss=limit)
    assert robust[0] < plain[0] * (1 + 5 * limit) + 0.001
    assert robust[1] < plain[1] + limit + 0.001
    assert robust[2] < 0.9 * plain[2]


def test_crossed_attributes_find_a_group_that_neither_shows_alone():
    random, n = np.random.default_rng(0), 30_000
    groups = pd.DataFrame({"a": random.random(n) < 0.5, "b": random.random(n) < 0.5})
    X = groups + random.normal(scale=0.3, size=(n, 2))
    y = random.random(n) < expit(np.where(groups.a == groups.b, 0.8, -0.8))
    assert not GroupRobustXGBClassifier(**SMALL).fit(X, y, sensitive_features=groups.a).corrected_
    assert GroupRobustXGBClassifier(**SMALL).fit(X, y, sensitive_features=groups).corrected_


def test_tiny_and_missing_groups_do_not_disturb_the_correction(model):
    X, y, minority, _ = sample(0)
    groups = pd.Series(minority, dtype=object)
    groups[:600], groups[600:3000] = np.arange(600) // 2 + 2, None
    weights = np.where(np.arange(len(y)) % 50, 1.0, 0.0)
    other = GroupRobustXGBClassifier(**SMALL).fit(X, y, sensitive_features=groups, sample_weight=weights)
    assert errors(other) == pytest.approx(errors(model), abs=0.02)


def test_monotone_constraints_hold_through_the_correction():
    X, y, minority, _ = sample(0, slope=-1.0)
    params = SMALL | {"monotone_constraints": {"x": 1, "proxy": 1}}
    model = build("group_robust_xgboost", params=params).fit(X, y, sensitive_features=minority)
    assert model.corrected_
    for name in ("x", "proxy"):
        scores = [model.predict_proba(X[:200].assign(**{name: value}))[:, 1] for value in np.linspace(-3, 4, 25)]
        assert np.diff(scores, axis=0).min() > -1e-6


def test_it_loads_in_plain_xgboost_with_no_fairmon(model, tmp_path):
    X = sample(2, n=500)[0]
    save_model(model, tmp_path / "model.json")
    X.to_parquet(tmp_path / "rows.parquet")
    program = (
        "import sys; sys.modules['fairmon'] = None; import numpy, pandas, xgboost;"
        "model = xgboost.XGBClassifier(); model.load_model('model.json');"
        "numpy.save('scores', model.predict_proba(pandas.read_parquet('rows.parquet')))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert model.corrected_
    assert np.load(tmp_path / "scores.npy") == pytest.approx(model.predict_proba(X), abs=1e-6)


def test_xgboosts_attributions_add_up_for_the_merged_trees(model):
    rows = xgb.DMatrix(sample(2, n=50)[0], enable_categorical=True)
    total = model.booster_.predict(rows, pred_contribs=True).sum(1)
    assert total == pytest.approx(model.booster_.predict(rows, output_margin=True), abs=1e-4)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"monotone_constraints": {"X": 1}}, "'X' is not a feature"),
        ({"monotone_constraints": {"kind": 1}}, "column of numbers"),
        ({"objective": "reg:squarederror"}, "binary:logistic"),
        ({"subsample": 7}, "XGBoost refused.*subsample"),
        ({"strength": -1}, "from 0 up"),
    ],
)
def test_bad_parameters_are_named(params, message):
    X, y, minority, _ = sample(0, n=200)
    with pytest.raises(InputError, match=message):
        build("group_robust_xgboost", params=params).fit(X, y, sensitive_features=minority)


@pytest.mark.slow
def test_many_rounds_keep_the_limits_where_a_ceiling_binds():
    shape = {"proxy": 0.5, "share": 0.06, "shift": 1.5}
    plain, robust = (errors(fitted({"robust_rounds": rounds}, **shape), **shape) for rounds in (0, 400))
    assert robust[0] < plain[0]
    assert robust[1] < max(plain[1], 0.02) + 0.002
    assert robust[2] > plain[2] - 0.003
