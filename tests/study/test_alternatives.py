import json

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import fairmon
from fairmon.cli.main import dispatch
from fairmon.config.read_spec import ReadSpec
from fairmon.errors import InputError
from fairmon.interventions import load_model
from fairmon.study import run_study
from fairmon.study.parity import run as parity
from fairmon.study.rows import read_study_rows
from fairmon.study.trial import split
from tests.support import pick

ROLES = {"goal": "parity", "label": "repaid", "groups": "race", "favorable": 1}
QUICK = {"params": {"max_depth": 2, "learning_rate": 0.4}, "drop_attempts": 2}
LOOSE = {"max_accuracy_loss": 0.03, "max_auc_loss": 0.03}


def loans(n=6000, seed=0):
    """`area` says a little about repayment, and nearly gives race B away."""
    random = np.random.default_rng(seed)
    race = random.choice(["A", "<b>B</b>", "rare"], n, p=[0.6, 0.397, 0.003])
    area = np.where(random.random(n) < np.where(race == "<b>B</b>", 0.9, 0.1), "south", "north")
    income = random.normal(size=n).round(3)
    repaid = random.random(n) < expit(2 * income - 0.7 * (area == "south"))
    return pd.DataFrame(
        {"race": race, "income": income, "area": area, "age": random.integers(20, 70, n), "repaid": repaid * 1}
    )


def held_back(data, **roles):
    rows = read_study_rows(data, ReadSpec(label="repaid", groups=("race",), **roles), (), (), 300_000, 0)
    frame = pd.concat([rows.features, rows.groups], axis=1).assign(repaid=rows.labels, weight=rows.weights)
    return frame.iloc[split(rows, 0, 0)[2]]


@pytest.fixture(scope="module")
def found():
    return run_study(loans(), **ROLES, **QUICK, **LOOSE)


def test_it_drops_the_proxy_and_shows_the_other_kind_apart(found):
    assert found.aim.target == "race=<b>B</b>" and "area" not in found.recommended.features
    assert [each.leans_on_proxies for each in found.finalists] == [False, True]
    assert not found.recommended.leans_on_proxies and "only with --allow-proxies" in " ".join(str(found).split())
    for each in found.search.tried:
        assert each.outcome.approvals.rate == pytest.approx(each.outcome.baseline.rate, abs=0.01)
    assert set(found.candidates.method) == {"dropped_features", "other_settings", "reweighed_rows", "adjusted_scores"}


def test_the_figures_of_the_test_are_those_of_an_audit(found):
    rows = held_back(loans())
    for finalist in found.finalists:
        scored = rows.assign(score=finalist.model.predict_proba(rows)[:, 1])
        audit = fairmon.audit(scored, score="score", label="repaid", groups="race", threshold=finalist.threshold)
        ratio = pick(audit.metrics, ["<b>B</b>"], metric="impact_ratio")["value"]
        figures = found.test_figures(finalist)
        assert figures["target_ratio"] == pytest.approx(ratio, abs=1e-9)
        assert figures["accuracy"] == pytest.approx(np.mean((scored.score > finalist.threshold) == rows.repaid))
        assert figures["auc"] == pytest.approx(roc_auc_score(rows.repaid, scored.score))


@pytest.mark.slow
def test_the_record_and_the_page_leave_a_tiny_group_out(found):
    record = json.dumps(found.to_dict(), allow_nan=False)
    assert "rare" not in record and "rare" not in str(found) and found.n_withheld
    assert "<b>B</b>" not in found.page().html()


@pytest.mark.parametrize("kind", [0, 1])
def test_a_model_of_either_kind_gives_the_same_scores_in_plain_xgboost(found, kind, tmp_path, monkeypatch):
    finalist = found.finalists[kind]
    monkeypatch.setattr(type(found), "recommended", finalist)
    found.save(tmp_path / "model.json")
    rows = loans(300, seed=1)
    # The categories stand in another order than in training.
    table = rows.assign(area=pd.Categorical(rows.area, ["south", "north"]))[finalist.features]
    plain = xgb.XGBClassifier()
    plain.load_model(tmp_path / "model.json")
    expected = finalist.model.predict_proba(rows)
    assert plain.predict_proba(table) == pytest.approx(expected, abs=1e-6)
    assert load_model(tmp_path / "model.json").predict_proba(rows) == pytest.approx(expected, abs=1e-6)
    assert float(plain.get_booster().attr("threshold")) == finalist.threshold
    assert json.loads((tmp_path / "model.study.json").read_text())["recommended"] == finalist.name


@pytest.mark.slow
def test_joined_trees_give_the_scores_that_the_search_judged(found):
    rows = read_study_rows(loans(), ReadSpec(label="repaid", groups=("race",)), (), (), 300_000, 0)
    validation = rows.features.iloc[split(rows, 0, 0)[1]]
    for each in found.search.tried:
        assert each.candidate.model().predict_proba(validation)[:, 1] == pytest.approx(each.candidate.scores, abs=1e-5)


@pytest.mark.slow
def test_the_test_rows_choose_nothing_and_can_refuse_what_was_chosen(found, monkeypatch):
    def with_other_test_rows(*arguments):
        rows = read_study_rows(*arguments)
        test = split(rows, 0, 0)[2]
        rows.groups.iloc[test] = rows.groups.iloc[test[::-1]].to_numpy()
        return rows

    monkeypatch.setattr(parity, "read_study_rows", with_other_test_rows)
    other = run_study(loans(), **ROLES, **QUICK, **LOOSE, allow_proxies=True)
    pd.testing.assert_frame_equal(other.candidates, found.candidates)
    assert other.recommended is None and "Not confirmed" in str(other)
    with pytest.raises(InputError, match="no model to save"):
        other.save("model.json")


@pytest.mark.slow
def test_a_risk_flag_mirrors_an_approval(found):
    flagged = run_study(loans().eval("repaid = 1 - repaid"), **ROLES | {"favorable": 0}, **QUICK, **LOOSE)
    assert flagged.aim.target == found.aim.target and flagged.recommended.name == found.recommended.name
    assert list(flagged.candidates.target_ratio) == pytest.approx(list(found.candidates.target_ratio), abs=0.02)


@pytest.mark.slow
def test_weights_count_and_a_person_stays_on_one_side(monkeypatch):
    people = loans(3000).assign(who=range(3000), w=lambda x: np.where(x.income > 0, 3.0, 1.0))
    data, sides, sample = pd.concat([people, people], ignore_index=True), [], parity._sample
    monkeypatch.setattr(parity, "_sample", lambda rows, k: sides.append(set(rows.people[k])) or sample(rows, k))
    result = run_study(data, **ROLES, **QUICK, weight="w", person="who", max_accuracy_loss=1, max_auc_loss=1)
    assert not sides[0] & sides[1] and result.search.full.features == ["income", "area", "age"]
    assert result.aim.approval_rate == pytest.approx(np.average(data.repaid, weights=data.w), abs=0.01)
    rows, best = held_back(data, weight="w", person="who"), result.recommended
    scores = best.model.predict_proba(rows)[:, 1]
    assert np.average(scores > best.threshold, weights=rows.weight) == pytest.approx(result.aim.approval_rate, abs=0.01)
    assert best.test.auc.after == pytest.approx(roc_auc_score(rows.repaid, scores, sample_weight=rows.weight))


@pytest.mark.slow
def test_logged_points_can_be_the_baseline_and_monotone_constraints_hold():
    data = loans().assign(points=lambda x: 600 + 50 * x.income - 60 * (x.area == "south"))
    params = {"max_depth": 2, "monotone_constraints": {"income": 1}}
    result = run_study(data, **ROLES, score="points", raw_score=True, threshold=620, params=params)
    assert result.aim.approval_rate == pytest.approx(np.mean(data.points > 620), abs=0.01)
    assert result.candidates.name[0] == "all features" and "points" not in result.search.full.features
    assert "adjusted_scores" not in set(result.candidates.method) and "monotone" in result.notes[-1]
    rising = pd.DataFrame({"income": np.linspace(-3, 3, 200), "area": "south", "age": 40})
    assert (np.diff(result.recommended.model.predict_proba(rising)[:, 1]) >= 0).all()


@pytest.mark.slow
def test_the_command_saves_a_model_or_says_that_it_found_none(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("loans.csv", index=False, sep=";", decimal=",")

    def study(*options):
        roles = ["--goal", "parity", "--label", "repaid", "--group", "race", "--save", "model.json"]
        return dispatch(["study", "loans.csv", *roles, *options]), *capsys.readouterr()

    status, out, err = study("--feature", "income", "--format", "csv")
    assert status == 0 and out.startswith("name,method,leans_on_proxies,standing") and "--favorable 0" in err
    assert "Did not write" in err and [path.name for path in tmp_path.iterdir()] == ["loans.csv"]
    status, out, err = study("--max-accuracy-loss", "0.03", "--max-auc-loss", "0.03", "--format", "json")
    assert status == 0 and json.loads(out) == json.loads((tmp_path / "model.study.json").read_text())
    assert xgb.Booster(model_file="model.json").feature_names == json.loads(out)["tests"][0]["features"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "party"}, "Did you mean"),
        ({"trials": 3}, "trials.* is an option of the goal calibration"),
        ({"goal": "calibration"}, "favorable.* is an option of the goal parity"),
        ({"approval_rate": 30}, "between 0 and 1"),
        ({"max_auc_loss": 2}, "from 0 to 1"),
        ({"threshold": 0.4}, "--score"),
        ({"segments": "area"}, "no option 'segments'"),
        ({"reference": {"race": "Z"}}, "no row has 'Z'"),
        ({"reference": {"race": "rare"}}, "the reference group has 11"),
        ({"min_group_rows": 500}, "two known groups"),
        ({"score": "income", "raw_score": True, "positive": 0}, "does not rise with the positive label"),
        ({"score": "income", "raw_score": True, "threshold": 9}, "is 0%"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_study(loans(600), **ROLES | options)


@pytest.mark.slow
def test_no_model_reads_a_copy_of_the_group():
    data = loans(3000).assign(code=lambda x: pd.factorize(x.race)[0])
    result = run_study(data, **ROLES, params={"max_depth": 2, "monotone_constraints": {"code": 1}})
    assert not any("code" in each.candidate.features for each in result.search.tried)
    assert "reads 'code', since it tells people's 'race'" in result.notes[0]
    with pytest.raises(InputError, match="No other feature is left"):
        run_study(data, **ROLES, features="code")


@pytest.mark.slow
def test_the_record_says_how_plain_xgboost_spells_odd_names_and_categories(tmp_path):
    data = loans().rename(columns={"income": "reçu [k<5]"})
    data["métier"] = np.array(["café", "cafè", "日本", None])[np.digitize(data["reçu [k<5]"], [-1, 0, 1])]
    data["reçu [k<5]"] = data["reçu [k<5]"].abs()
    result = run_study(data, **ROLES, **QUICK, max_accuracy_loss=1, max_auc_loss=1, allow_proxies=True)
    result.save(tmp_path / "model.json")
    record = json.loads((tmp_path / "model.study.json").read_text())
    (inputs,) = (test["inputs"] for test in record["tests"] if test["name"] == record["recommended"])
    table = pd.DataFrame({each["name"]: data[each["feature"]] for each in inputs})
    for each in inputs:
        if known := each["categories"]:
            table[each["name"]] = table[each["name"]].map(known).astype(pd.CategoricalDtype(known.values()))
    scores = xgb.Booster(model_file=tmp_path / "model.json").inplace_predict(table)
    assert scores == pytest.approx(result.recommended.model.predict_proba(data)[:, 1], abs=1e-6)
    assert "other spellings" in result.notes[0] and "'métier'" in result.notes[0]


@pytest.mark.slow
def test_it_says_when_ties_keep_the_baseline_from_the_approval_rate(found):
    data = loans(3000).assign(grade=lambda x: np.digitize(x.income, [-1, 1]))
    result = run_study(data, **ROLES, **QUICK, score="grade", raw_score=True, approval_rate=0.4)
    assert "cannot approve 40.0%" in result.notes[0] and not found.notes
