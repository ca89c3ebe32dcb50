"""What holds for every method, and what each is for."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fairmon import InputError, interventions
from fairmon.interventions import (
    METHODS,
    CalibratedClassifier,
    GroupCalibrator,
    LoggedScores,
    MulticalibratedClassifier,
    PlainXGBClassifier,
    WorstGroupTunedClassifier,
    allowed,
    build,
    load_model,
    save_model,
    worst_group_ecce,
    worst_group_scorer,
)
from fairmon.metrics import ecce
from tests.support import simulated_log

QUICK = {"xgboost": {"n_estimators": 8, "learning_rate": 0.5}, "mlp": {"max_epochs": 2, "learning_rate": 0.02}}
LOG = simulated_log(20_000, shift=1.0)
ROWS = LOG[:1000].set_axis(np.arange(1000)[::-1] * 2)
MESSY = pd.DataFrame(
    {"x": ROWS.x.mask(ROWS.id % 9 == 0), "segment": ROWS.segment, "kind [<]": ROWS.sex.astype("category"), "none": None}
)
GROUPS = ROWS[["race", "sex"]].mask(ROWS.id % 10 == 0).mask(ROWS.id == 1, "tiny")
CASES = [
    pytest.param(
        method, model, id=f"{method.name}-{model}", marks=[pytest.mark.needs(module="torch")] * (model == "mlp")
    )
    for model in ("xgboost", "mlp", "scores")
    for method in allowed("inference", model)
]


def groups_for(model, groups):
    return {"sensitive_features": groups} if model.group_data == "inference" else {}


def on_scores(name, rows=LOG, groups="race", **settings):
    model = build(name, model="scores").set_params(**settings)
    return model.fit(rows.score, rows.label, sensitive_features=rows[groups])


@pytest.mark.slow
@pytest.mark.parametrize(("method", "base"), CASES)
def test_every_method_keeps_its_declaration_on_messy_rows_and_through_saving(method, base, tmp_path):
    X, y = ROWS[["score"]] if base == "scores" else MESSY, ROWS.label.map({0: "bad", 1: "good"})
    model = build(method.name, model=base, params=QUICK.get(base))
    assert (model.intervention, model.group_data) == (method.name, method.group_data)
    assert model.stage == method.stage or method.name == "group_dro_mlp_temperature"
    if method.group_data != "none":
        with pytest.raises(InputError, match="pass sensitive_features"):
            model.fit(X, y)
    model.fit(X, y, sensitive_features=GROUPS, sample_weight=ROWS.id % 4)
    unseen = groups_for(model, GROUPS.mask(ROWS.id % 7 == 0, "never seen"))
    with pytest.raises(InputError if unseen else TypeError, match="sensitive_features"):
        model.predict_proba(X, **({} if unseen else {"sensitive_features": GROUPS}))
    save_model(model, tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert np.array_equal(loaded.predict_proba(X, **unseen), model.predict_proba(X, **unseen))
    assert loaded.score(X, y, **unseen) > 0.65
    assert all(json.loads(file.read_text()) for file in tmp_path.iterdir())


@pytest.mark.parametrize("method", allowed("inference", "xgboost"), ids=lambda method: method.name)
def test_weights_count_and_groups_are_read_only_where_declared(method):
    held_out = (ROWS.id % 2 == 0).to_numpy()

    def scores(groups, weights=None):
        model = build(method.name, params=QUICK["xgboost"] | {"max_depth": 2})
        model.fit(
            ROWS[["x", "segment"]], ROWS.label, sensitive_features=groups, sample_weight=weights, held_out=held_out
        )
        return model.predict_proba(ROWS[["x", "segment"]], **groups_for(model, ROWS.race))[:, 1]

    plain = scores(ROWS.race)
    assert scores(ROWS.race, 1 + 3 * ROWS.label).mean() > plain.mean() + 0.1
    if method.group_data in ("none", "validation"):
        assert np.array_equal(scores(ROWS.race.where(held_out & (method.group_data != "none"), ROWS.sex)), plain)


def test_the_catalogue_loads_no_modelling_library():
    program = (
        "import sys, fairmon.config.methods as m; m.allowed('none'); assert not {'sklearn', 'numpy'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_misuse_of_the_catalogue_is_named():
    for call, message in (
        (lambda: build("isotonik"), "Did you mean 'isotonic'"),
        (lambda: build("group_feature", model="scores"), "does not work with 'scores'"),
        (lambda: build("focal_loss", model=LogisticRegression()), "a classifier of your own"),
        (lambda: build("platt", model="mlp", params={"hiden_units": 3}), "Did you mean 'hidden_units'"),
        (lambda: allowed("train"), "Did you mean 'training'"),
        (lambda: build("platt", model="scores").fit(ROWS[["x", "score"]], ROWS.label), "one column"),
        (lambda: build("platt", model="scores").fit(ROWS.x, ROWS.label), "probabilities"),
        (
            lambda: CalibratedClassifier(build("group_feature")).fit(MESSY, ROWS.label, sensitive_features=GROUPS),
            "base",
        ),
        (lambda: on_scores("per_group_calibrator").predict(LOG.score, sensitive_features=LOG.sex), "must hold 'race'"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert {method.group_data for method in allowed("validation")} == {"none", "validation"}
    assert len(allowed("inference", "xgboost") + allowed("inference", "mlp")) == 2 * len(METHODS) - 4


def test_a_group_gets_its_own_calibrator_unless_it_is_tiny_or_unseen():
    rows = LOG.assign(race=LOG.race.mask(LOG.id < 20, "tiny"))
    model, everyone = on_scores("per_group_calibrator", rows), on_scores("platt", rows).predict_proba(LOG.score)
    scores = model.predict_proba(LOG.score, sensitive_features=LOG.race.str.lower())[:, 1]
    errors = [worst_group_ecce(LOG.label, s, sensitive_features=LOG.race) for s in (scores, everyone[:, 1])]
    assert errors[0] < 0.02 < 0.1 < errors[1]
    for name in ("tiny", "never seen", None):
        assert np.array_equal(model.predict_proba(LOG.score, sensitive_features=[name] * len(LOG)), everyone)


def test_the_robust_calibrator_serves_the_worst_group_with_one_rising_map():
    unlimited = interventions.GroupRobustCalibrator(LoggedScores(), tolerance=np.inf)
    unlimited.fit(LOG.score, LOG.label, sensitive_features=LOG.race)
    robust, plain = (model.predict_proba(LOG.score)[:, 1] for model in (unlimited, on_scores("platt")))
    errors = [worst_group_ecce(LOG.label, scores, sensitive_features=LOG.race) for scores in (robust, plain)]
    assert errors[0] < 0.8 * errors[1]
    assert np.diff(robust[np.argsort(LOG.score)]).min() >= 0
    fair = simulated_log(20_000)
    kept = on_scores("group_robust_calibrator", fair).predict_proba(fair.score)[:, 1]
    assert np.abs(kept - fair.score).mean() < 0.01


def test_rows_with_known_groups_are_the_ones_held_out():
    volunteers = LOG.race.where(LOG.id % 10 == 0)
    base, X = FrozenEstimator(LogisticRegression().fit(LOG[["x"]], LOG.label)), LOG[["x"]]
    few, all_rows = (
        interventions.GroupRobustCalibrator(estimator, random_state=0).fit(X, LOG.label, sensitive_features=volunteers)
        for estimator in (LogisticRegression(), base)
    )
    assert np.abs(few.predict_proba(X) - all_rows.predict_proba(X)).mean() < 0.02


@pytest.mark.needs(module="fairlearn")
@pytest.mark.parametrize("constraint", ["independence", "separation"])
def test_thresholds_equalise_rates_on_new_rows(constraint):
    from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference

    def lending(seed):
        random = np.random.default_rng(seed)
        group = random.random(30_000) < 0.3
        label = random.random(30_000) < np.where(group, 0.3, 0.6)
        return pd.DataFrame({"race": group, "label": label, "score": expit(random.normal(2.0 * label - group))})

    gap = demographic_parity_difference if constraint == "independence" else equalized_odds_difference
    model, new = on_scores(f"{constraint}_thresholds", lending(0), threshold=0.7), lending(1)
    decisions = model.predict(new.score, sensitive_features=new.race)
    gaps = [gap(new.label, d, sensitive_features=new.race) for d in (decisions, new.score > 0.7)]
    assert gaps[0] < 0.03 < 0.2 < gaps[1]
    assert np.array_equal(model.predict_proba(new.score, sensitive_features=new.race)[:, 1] > 0.7, decisions)
    assert np.array_equal(model.predict(new.score, sensitive_features=["new"] * len(new)), new.score > 0.7)


def test_reweighing_brings_mean_scores_together_and_the_group_feature_calibrates():
    def scores(name, columns):
        model = build(name, params={"max_depth": 2, "learning_rate": 0.5}).fit(
            LOG[columns], LOG.label, sensitive_features=LOG.race
        )
        return pd.Series(model.predict_proba(LOG[columns], **groups_for(model, LOG.race))[:, 1])

    plain, reweighed = (np.ptp(scores(n, ["x", "segment"]).groupby(LOG.race).mean()) for n in ("platt", "reweighing"))
    assert reweighed < plain / 2
    assert worst_group_ecce(LOG.label, scores("group_feature", ["x"]), sensitive_features=LOG.race) < 0.02


@pytest.mark.parametrize("update", ["additive", "multiplicative"])
@pytest.mark.parametrize(
    "options",
    [
        {"learner": ["ridge"], "sampling": ["none"], "partition_by": ["width"]},
        {"learner": ["tree"], "sampling": ["bootstrap"], "partition_by": ["quantile"]},
        {"learner": ["ridge"], "sampling": ["split"], "partition_by": ["quantile"]},
    ],
)
def test_multicalibration_finds_a_group_through_a_feature_that_the_model_ignores(update, options, tmp_path):
    class Blind:
        def fit(self, X, y): ...

        def predict_proba(self, X):
            return LoggedScores().predict_proba(X.score)

    X, race_c = LOG[["score", "segment"]], LOG.race == "C"
    model = MulticalibratedClassifier(
        FrozenEstimator(Blind()), update=update, options=options, n_trials=4, random_state=0
    )
    scores = model.fit(X[:10_000], LOG.label[:10_000]).predict_proba(X)[:, 1]
    assert ecce(LOG.label[race_c], scores[race_c]) < ecce(LOG.label[race_c], LOG.score[race_c]) / 2
    with pytest.raises(InputError, match="cannot be saved without pickle"):
        save_model(model, tmp_path / "model.json")


def test_tuning_for_the_worst_group_picks_the_calibrated_candidate():
    candidates = [PlainXGBClassifier(n_estimators=rounds, max_depth=2, learning_rate=0.3) for rounds in (1, 30)]
    model = WorstGroupTunedClassifier(candidates, random_state=0)
    assert model.fit(LOG[["x", "segment"]], LOG.label, sensitive_features=LOG.race).best_index_ == 1


@pytest.mark.parametrize("name", ["group_robust_calibrator", "per_group_calibrator"])
def test_grid_search_routes_groups_through_a_pipeline_to_the_scorer(name):
    pipeline = make_pipeline(StandardScaler(), build(name, model=LogisticRegression()))
    step, X = pipeline.steps[-1][0], np.c_[LOG.x, LOG.segment == "new"][:4000]
    search = GridSearchCV(
        pipeline, {f"{step}__estimator__l1_ratio": [0.0]}, scoring=worst_group_scorer(above_noise=False), cv=2
    )
    groups = LOG[["race", "sex"]][:4000]
    with sklearn.config_context(enable_metadata_routing=True):
        search.set_params(error_score="raise").fit(X, LOG.label[:4000], sensitive_features=groups)
    assert -0.15 < search.best_score_ < 0
    with pytest.raises(InputError, match="enable_metadata_routing"):
        worst_group_scorer()(search.best_estimator_, X, LOG.label[:4000])


def test_the_worst_group_is_taken_over_attributes_and_crossings():
    by_hand = [ecce(p.label, p.score) for by in ("race", "sex", ["race", "sex"]) for _, p in LOG.groupby(by)]
    assert worst_group_ecce(LOG.label, LOG.score, sensitive_features=LOG[["race", "sex"]]) == max(by_hand)
    fair, many = simulated_log(20_000), np.arange(20_000) % 100
    raw, net = (worst_group_ecce(fair.label, fair.score, sensitive_features=many, above_noise=b) for b in (False, True))
    assert raw - net == pytest.approx(1.6 * np.sqrt(np.mean(fair.score * (1 - fair.score)) / 200), rel=0.1)


@pytest.mark.needs(module="lightgbm")
def test_a_lightgbm_model_is_saved_as_text_alone_or_under_a_calibrator(tmp_path):
    import lightgbm

    X = ROWS[["x", "segment"]].rename(columns={"x": "x value"})
    categories = X.astype({"segment": "category"})
    own = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(categories, ROWS.label)
    save_model(own, tmp_path / "own.txt")
    expected = own.predict_proba(categories)
    assert lightgbm.Booster(model_file=tmp_path / "own.txt").predict(categories) == pytest.approx(expected[:, 1])
    assert load_model(tmp_path / "own.txt").predict_proba(X.iloc[:, ::-1]) == pytest.approx(expected)
    for base in (own, FrozenEstimator(own)):
        model = GroupCalibrator(base, random_state=0).fit(X, ROWS.label, sensitive_features=ROWS.race)
        save_model(model, tmp_path / "model.json")
        found = (m.predict_proba(X, sensitive_features=ROWS.race) for m in (model, load_model(tmp_path / "model.json")))
        assert np.array_equal(*found)


def test_damaged_and_foreign_files_are_refused(tmp_path):
    path, manifest = tmp_path / "model.json", tmp_path / "model.fairmon.json"
    save_model(build("platt", params=QUICK["xgboost"]).fit(MESSY, ROWS.label), path)
    saved = manifest.read_text()
    for text, message in (
        (saved[:-9], "damaged"),
        (saved.replace('"format": 3', '"format": 4'), "has format 4"),
        (saved.replace('"Sigmoid"', '"Popen"'), "damaged"),
    ):
        manifest.write_text(text)
        with pytest.raises(InputError, match=message):
            load_model(path)
    manifest.write_text(saved)
    (tmp_path / "model.xgboost.json").write_text("{}")
    with pytest.raises(InputError, match="not the file that was saved"):
        load_model(path)


def with_groups_supplied(model):
    """scikit-learn's checks know nothing of groups, so every row gets the same one."""
    kind = type(model)

    def rows(X):
        return np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)))

    def fit(self, X, y, sample_weight=None):
        return kind.fit(self, X, y, sensitive_features=rows(X), sample_weight=sample_weight)

    def predict_proba(self, X, sensitive_features=None):
        return kind.predict_proba(self, X, **groups_for(self, rows(X)))

    name = f"Checked{kind.__name__}"
    globals()[name] = type(name, (kind,), {"fit": fit, "predict_proba": predict_proba, "__module__": __name__})
    return globals()[name](**model.get_params(deep=False))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("name", "base"),
    [
        *((name, "xgboost") for name in ("group_robust_xgboost", "brier_heuristic", "tune_worst_group")),
        pytest.param("group_dro_mlp", "mlp", marks=pytest.mark.needs(module="torch")),
        *(
            (name, PlainXGBClassifier(n_estimators=3, learning_rate=1, xgb_params={"min_child_weight": 0}))
            for name in ("platt", "multiaccuracy", "group_robust_calibrator", "reweighing", "group_feature")
        ),
        *((name, PlainXGBClassifier(n_estimators=3)) for name in ("per_group_calibrator", "separation_thresholds")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_scikit_learns_checks(name, base):
    params = {"xgboost": {"n_estimators": 3, "max_depth": 2, "learning_rate": 1}, "mlp": QUICK["mlp"]}
    model = build(name, model=base, params=params.get(base) if isinstance(base, str) else None)
    split = "the held-out rows are drawn at random, so a repeated row may fall on both sides"
    exempt = dict.fromkeys((f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")), split)
    results = check_estimator(with_groups_supplied(model), expected_failed_checks=exempt, on_fail=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []
    assert len(results) > 40
