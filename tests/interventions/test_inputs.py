"""What `fit`, the scorer and served models take, and what they refuse."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairmon
from fairmon import InputError
from fairmon.config.read_spec import ReadSpec
from fairmon.ingest.sample import read_rows
from fairmon.interventions import (
    MulticalibratedClassifier,
    PlainXGBClassifier,
    allowed,
    as_classifier,
    build,
    multicalibration,
    worst_group_ecce,
    worst_group_scorer,
)
from fairmon.registry.serving import DecisionRule, ServedModel
from tests.support import simulated_log

ROWS = simulated_log(600, shift=1.5)
X, Y = ROWS[["x"]], ROWS.label
PEOPLE = ROWS.id % 100


def on_scores(name, groups=ROWS.race, **settings):
    return build(name, model="scores").set_params(**settings).fit(ROWS.score, Y, sensitive_features=groups)


def calls():
    """Each public function that takes several columns, with those columns."""
    plain, grouped = on_scores("platt"), on_scores("per_group_calibrator")
    trees = PlainXGBClassifier(n_estimators=1).fit(X, Y)
    served = ServedModel(1, grouped, ["score"], ["race"], DecisionRule(0.5), {})
    weights, groups = {"sample_weight": ROWS.id + 1}, {"sensitive_features": ROWS.race}
    on_x, on_score = {"X": X, "y": Y, **weights}, {"X": ROWS.score, "y": Y, **weights}
    splits = {"person": PEOPLE, "held_out": PEOPLE < 30}
    return [
        (build("per_group_calibrator", model="scores").fit, on_score | groups | splits),
        (build("reweighing", model=LogisticRegression()).fit, on_x | groups | splits),
        (build("brier_heuristic", params={"n_estimators": 1}).fit, on_x | groups | splits),
        (plain.score, on_score),
        (trees.score, on_x),
        (as_classifier(trees.booster_).score, on_x),
        (grouped.score, on_score | groups),
        *((call, {"X": ROWS.score} | groups) for call in (grouped.predict, grouped.predict_proba, served.predict)),
        (worst_group_ecce, {"y_true": Y, "y_prob": ROWS.score} | weights | groups),
        (lambda **columns: worst_group_scorer()(plain, **columns), on_score | groups),
    ]


def test_any_argument_in_another_index_order_is_refused():
    for call, columns in calls():
        call(**columns)
        for name, column in columns.items():
            for reordered in [column[::-1], *([{"race": column[::-1]}] if name == "sensitive_features" else [])]:
                with pytest.raises(InputError, match="different indexes"):
                    call(**columns | {name: reordered})


def test_what_has_no_index_is_paired_by_position():
    shuffled = ROWS.set_axis(ROWS.index[::-1])
    model = build("brier_heuristic", params={"n_estimators": 2})
    expected = model.fit(X, Y, sensitive_features=ROWS.race).predict_proba(X)
    model.fit(pa.table({"x": X.x}), shuffled.label, sensitive_features={"race": shuffled.race})
    assert np.array_equal(model.predict_proba(X), expected)


BOTH = ROWS[["race", "sex"]]


@pytest.mark.parametrize(
    "groups",
    [
        BOTH.to_dict("list"),
        dict(BOTH),
        BOTH.to_numpy(),
        BOTH.to_numpy().tolist(),
        BOTH.to_dict("records"),
        pa.Table.from_pandas(BOTH),
        BOTH.astype("category"),
    ],
    ids=lambda groups: type(groups).__name__,
)
def test_the_scorer_takes_the_groups_that_fit_takes(groups):
    expected = worst_group_scorer()(on_scores("per_group_calibrator", BOTH), ROWS.score, Y, sensitive_features=BOTH)
    model = on_scores("per_group_calibrator", groups)
    assert worst_group_scorer()(model, ROWS.score, Y, sensitive_features=groups) == expected


def test_the_scorer_refuses_labels_that_the_model_does_not_have():
    with pytest.raises(InputError, match="two classes of the model"):
        worst_group_scorer()(on_scores("platt"), ROWS.score, Y.map({0: "no", 1: "yes"}), sensitive_features=ROWS.race)


def listed(kind):
    """The race C as two races, in either order."""
    pairs = [["Asian", "White"], ["White", "Asian"]]
    return [kind(pairs[k % 2] if race == "C" else [race]) for k, race in enumerate(ROWS.race)]


@pytest.mark.parametrize(
    "groups",
    [
        *(listed(kind) for kind in (list, set)),
        *(pd.Series(listed(kind)) for kind in (list, tuple, np.array, str)),
        pd.Series(listed(list), dtype=pd.ArrowDtype(pa.list_(pa.string()))),
        pa.array(listed(list)),
        {"race": listed(list)},
    ],
)
def test_a_list_is_one_group_in_any_order(groups):
    expected = on_scores("per_group_calibrator").predict_proba(ROWS.score, sensitive_features=ROWS.race)
    model = on_scores("per_group_calibrator", groups)
    assert np.array_equal(model.predict_proba(ROWS.score, sensitive_features=groups), expected)
    as_audits_name_them = ROWS.race.replace("C", "[Asian, White]").to_numpy()
    assert np.array_equal(model.predict_proba(ROWS.score, sensitive_features=as_audits_name_them), expected)


def test_a_served_model_takes_records_and_columns_with_lists_as_groups():
    model = on_scores("per_group_calibrator", listed(list))
    served = ServedModel(1, model, ["score"], ["race"], DecisionRule(0.5), {})
    expected = model.predict_proba([0.3], sensitive_features=["[Asian, White]"])
    assert expected[0, 1] > model.predict_proba([0.3], sensitive_features=["A"])[0, 1]
    for X in (
        {"score": 0.3, "race": ["White", "Asian"]},
        [{"score": 0.3, "race": ["White", "Asian"]}],
        {"score": [0.3], "race": '["White", "Asian"]'},
        pa.table({"score": [0.3], "race": [["White", "Asian"]]}),
    ):
        assert np.array_equal(served.predict_proba(X), expected)


def test_a_served_model_bands_numbers_ranges_and_codes_as_the_reader_does():
    written = ROWS.race.map({"A": "30", "B": "65-74", "C": "8888"}).mask(ROWS.id % 9 == 0, "Declined")
    rows = ROWS.assign(age=written.mask(ROWS.id % 50 == 0))
    read = read_rows(rows, ReadSpec(groups=("age",), score="score", bands={"age": (62,)})).sample
    assert read.groups.age.nunique() == 4
    model = on_scores("per_group_calibrator", read.groups)
    served = ServedModel(1, model, ["score"], ["age"], DecisionRule(0.5), {"age": [62]})
    assert np.array_equal(served.predict_proba(rows), model.predict_proba(ROWS.score, sensitive_features=read.groups))


@pytest.mark.parametrize("nested", [False, True])
def test_a_pipeline_fits_alike_with_metadata_routing_on_and_off(nested):
    def scores(routing):
        last = make_pipeline(LogisticRegression()) if nested else LogisticRegression()
        with sklearn.config_context(enable_metadata_routing=routing):
            model = build("reweighing", model=make_pipeline(StandardScaler(), last))
            return model.fit(X, Y, sensitive_features=ROWS.race, sample_weight=1 + 3 * Y).predict_proba(X)[:, 1]

    assert np.array_equal(scores(True), scores(False)) and scores(True).mean() > Y.mean() + 0.1


def test_a_pipelines_own_requests_are_kept_and_its_intervention_gets_the_groups():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        base = make_pipeline(scaler, build("brier_heuristic", params={"n_estimators": 2}))
        model = build("platt", model=base).fit(X, Y, sensitive_features=ROWS.race, sample_weight=X.x > 0)
    assert model.group_data == "training" and model.estimator_[0].mean_[0] > 0.5


class Remembering(LogisticRegression):
    """Its one feature is the person."""

    def fit(self, X, y, sample_weight=None):
        self.trained_on_, self.scored_ = set(X.iloc[:, 0]), set()
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        self.scored_ |= set(X.iloc[:, 0])
        return super().predict_proba(X)


@pytest.mark.parametrize("method", allowed("validation", LogisticRegression()), ids=lambda method: method.name)
def test_no_person_is_both_trained_on_and_held_out(method):
    model = build(method.name, model=Remembering())
    base = model.fit(PEOPLE.to_frame(), Y, sensitive_features=ROWS.race, person="P" + PEOPLE.astype(str)).estimator_
    assert not base.trained_on_ & base.scored_
    assert (len(base.trained_on_), len(base.scored_)) == pytest.approx((80, 20), abs=1)


def test_multicalibration_keeps_people_whole_in_its_folds_and_its_final_pick(monkeypatch):
    fit, folds = multicalibration._residual_model, []

    def remember(inputs, *others):
        folds.append(np.unique(inputs[:, 0], return_counts=True)[1])
        return fit(inputs, *others)

    monkeypatch.setattr(multicalibration, "_residual_model", remember)
    options = {"partitions": [1], "sampling": ["split"], "tolerance": [-1], "max_iterations": [8]}
    base = FrozenEstimator(LogisticRegression().fit(PEOPLE.to_frame(), Y))
    MulticalibratedClassifier(base, options=options, n_trials=1).fit(PEOPLE.to_frame(), Y, person=PEOPLE)
    assert len(folds) == 8 and np.concatenate(folds).tolist() == [6] * 70


def test_a_base_models_group_folds_get_the_people():
    class Folds(GroupKFold):
        def split(self, X, y, groups):
            for training, test in super().split(X, y, groups):
                assert not set(X.id.iloc[training]) & set(X.id.iloc[test])
                yield training, test

    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=Folds(2))
    assert build("platt", model=search).fit(PEOPLE.to_frame(), Y, person=PEOPLE).estimator_.n_splits_ == 2


def test_a_mask_that_divides_a_person_is_refused():
    with pytest.raises(InputError, match="divides the rows of 100 of the people"):
        build("platt").fit(X, Y, person=PEOPLE, held_out=ROWS.id < 100)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.5, 0.7])
def test_decisions_break_ties_as_the_audit_does(threshold):
    single = np.float32(threshold)
    scores = np.array([threshold, single, np.nextafter(single, np.float32(1)), np.nextafter(single, np.float32(0))])
    rows = pd.DataFrame({"score": scores, "case": list("abcd")})
    metrics = fairmon.audit(rows, score="score", groups="case", threshold=threshold).metrics
    expected = metrics[metrics.metric == "selection_rate"].value.tolist()[1:]
    assert expected == [0, 0, 1, 0]
    served = ServedModel(1, fairmon.interventions.LoggedScores(), ["score"], [], DecisionRule(threshold), {})
    assert served.predict(scores).tolist() == expected
    by_group = on_scores("independence_thresholds", threshold=threshold)
    assert by_group.predict(scores, sensitive_features=["unseen"] * 4).tolist() == expected
