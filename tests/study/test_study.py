import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairmon
from fairmon.cli.main import dispatch
from fairmon.config.read_spec import ReadSpec
from fairmon.metrics import ecce, kce, msce
from fairmon.study import StudyResult, run_study
from fairmon.study.measure import Evaluation, FitFigures, measured_groups
from fairmon.study.rows import read_study_rows
from fairmon.study.trial import split

FEW = ["--model", "xgboost", "--method", "platt", "per_group_calibrator", "--trials", "2"]


def loans(n=4000, shift=1.5):
    random = np.random.default_rng(0)
    race = random.choice(["A", "<b>B</b>", "rare"], n, p=[0.7, 0.29, 0.01])
    x = random.normal(size=n)
    label = random.random(n) < expit(x + shift * (race == "<b>B</b>"))
    return pd.DataFrame({"id": range(n), "race": race, "x": x.round(2), "outcome": np.where(label, "repaid", "lost")})


def table_of(data, max_rows=10**6, features=(), **options):
    spec = ReadSpec(label="outcome", groups=("race",), positive="repaid", **options)
    return read_study_rows(data, spec, features, (), max_rows, 0)


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans().to_csv("loans.csv", index=False, sep=";", decimal=",")

    def run(*options):
        status = dispatch(
            ["study", "loans.csv", "--label", "outcome", "--positive", "repaid", "--group", "race", *options]
        )
        return status, *capsys.readouterr()

    return run


def test_it_recommends_group_data_only_where_it_helps(study, tmp_path):
    status, out, err = study(*FEW, "--report", "study.html")
    assert status == 0 and "[6/6] trial 2, xgboost" in err
    assert "Left out as ids" in out and "race=<b>B</b>" in out and "rare" not in out
    page = (tmp_path / "study.html").read_text()
    assert "Worst-group ECCE against group data" in page and "<b>B</b>" not in page
    found = json.loads(study(*FEW, "--format", "json")[1])
    assert [r["method"] for r in found["recommendations"]] == ["tune_accuracy"] * 3 + ["per_group_calibrator"]
    assert found["features"] == ["x"] and found["complete"]
    assert study(*FEW, "--format", "csv")[1].startswith("model,group_data,method,stage,trials,ecce,ecce_sd,noise_floor")


def test_a_budget_stops_it_and_a_rerun_ends_with_the_same_figures(study, tmp_path):
    def figures(out):
        return [{k: v for k, v in trial.items() if k != "seconds"} for trial in json.loads(out)["trials"]]

    assert "ended after 1 of 6 fits" in study(*FEW, "--budget", "0s")[1]
    (journal,) = (tmp_path / ".fairmon-study").iterdir()
    journal.write_text(journal.read_text() + '\n{"model": "xgb')
    _, resumed, err = study(*FEW, "--format", "json")
    assert "1 of them done before" in err and "[1/6]" not in err
    assert journal.stat().st_mode & 0o077 == 0
    assert figures(resumed) == figures(study(*FEW, "--format", "json", "--cache", "other")[1])
    assert "0 of them done before" in study(*FEW, "--budget", "0", "--where", "x > -2")[2]


@pytest.mark.slow
@pytest.mark.needs(module="torch")
def test_every_calibration_method_runs_on_both_base_models():
    result = run_study(loans(500), label="outcome", positive="repaid", groups="race", trials=1, min_group_rows=80)
    assert result.methods.groupby("model").method.nunique().to_dict() == {"xgboost": 20, "mlp": 20}
    assert result.methods.groupby("model").pareto.any().all() and result.methods.accuracy.min() > 0.5


def test_figures_equal_the_public_metrics_and_the_floor_is_a_calibrated_models_error():
    table = table_of(loans(20_000, shift=0).assign(w=lambda rows: 1 + rows.id % 3), weight="w")
    test = split(table, 0, 0)[2]
    rows = table.groups.assign(y=table.labels, w=table.weights, s=expit(table.features.x)).iloc[test]
    found = Evaluation(table, test, measured_groups(table, 1000), 0).figures(
        "xgboost", "platt", 0, rows.s.to_numpy(), 0
    )
    parts = [rows[rows.race == name] for name in ("A", "<b>B</b>")]
    expected = [max(metric(part.y, part.s, part.w) for part in parts) for metric in (ecce, msce, kce)]
    assert [found.ecce, found.msce, found.kce] == pytest.approx(expected)
    sigma = np.sqrt((parts[1].w ** 2 * parts[1].s * (1 - parts[1].s)).sum()) / parts[1].w.sum()
    assert found.noise_floor == pytest.approx(1.6 * sigma, rel=0.3)


def test_splits_are_60_20_20_and_keep_a_person_together():
    table = table_of(loans().assign(who=lambda rows: rows.id // 4), person="who")
    parts = split(table, 0, 0)
    assert [len(part) for part in parts] == [2400, 800, 800]
    assert sum(len(set(table.people[part])) for part in parts) == 1000
    assert set(parts[2]) != set(split(table, 0, 1)[2])


def test_several_files_are_sampled_as_one_and_spellings_merge(tmp_path):
    rows = loans().assign(tags=lambda rows: [[1, 2]] * len(rows))
    rows[:2000].to_parquet(tmp_path / "a.parquet")
    rows[2000:].assign(race=rows.race.str.lower(), outcome=rows.outcome.mask(rows.id % 2 == 0)).to_csv(
        tmp_path / "b.csv"
    )
    table = table_of(tmp_path, max_rows=3000, features=("x", "tags"))
    assert table.groups.race.nunique() == 3 and list(table.features) == ["x", "tags"]
    assert "random 3,000 of 4,000" in table.notes[-1] and "1,000 rows with no usable 'outcome'" in " ".join(table.notes)


@pytest.mark.slow
def test_it_reads_rows_as_an_audit_does_and_says_what_became_of_them(study):
    rows = loans(3000).assign(
        day=(pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(3000) % 12, unit="D")).strftime("%d/%m/%Y"),
        age=np.arange(3000) % 50 + 20,
        race=lambda rows: rows.race.replace("rare", "Prefer not to say"),
        w=np.where(np.arange(3000) % 100, 1, np.nan),
    )
    rows.to_csv("loans.csv", index=False)
    options = {"where": "day >= '2025-01-04'", "date_order": "dmy", "bands": {"age": [40]}, "weight": "w"}
    options |= {"label": "outcome", "positive": "repaid", "groups": ["race", "age"]}
    flags = ["--where", options["where"], "--date-order", "dmy", "--band", "age=40", "--group", "age", "--weight", "w"]
    flags += ["--feature", "x", "--model", "xgboost", "--method", "platt", "--trials", "1"]
    found = json.loads(study(*flags, "--format", "json")[1])
    audited = fairmon.audit("loans.csv", score="x", raw_score=True, **options)
    fates = {row["fate"]: row["n"] for row in found["rows"]}
    assert fates == {count.fate: count.n for count in audited.rows}
    assert fates == {"used": 2230, "outside where": 750, "rejected": 20}
    assert found["n_rows"] == 2230 and "age=under 40" in found["groups"]
    for form in ("table", "markdown", "html", "csv"):
        said = " ".join(" ".join(study(*flags, "--format", form)[1:]).split())
        assert "750 outside" in said and "20 rejected" in said and "Prefer not to say" in said
    assert "Taken as unknown" not in study(*flags, "--known", "Prefer not to say")[1]


def result_of(**errors):
    """Three trials of each method, given as (ECCE, accuracy), with noise of about 0.003."""
    random = np.random.default_rng(0)
    fits = [
        FitFigures(
            "xgboost", name, trial, error, 0, 0, "race=A", 0.02, 0, accuracy, 0.8, 0, random.normal(0, 0.003, 20)
        )
        for trial in range(3)
        for name, (error, accuracy) in errors.items()
    ]
    return StudyResult(fits, len(fits), 1000, [], "y", ["x"], ["race=A"], 150, 0.005, [])


def test_recommendations_need_a_clear_gain_at_little_cost_and_the_frontier_does_not():
    result = result_of(
        tune_accuracy=(0.060, 0.8),
        isotonic=(0.059, 0.8),
        group_robust_calibrator=(0.061, 0.8),
        brier_heuristic=(0.020, 0.79),
        reweighing=(0.010, 0.8),
        group_robust_xgboost=(0.030, 0.798),
        group_feature=(0.029, 0.8),
    )
    assert [r.method for r in result.recommendations] == ["tune_accuracy"] * 2 + ["group_robust_xgboost"] * 2
    assert list(result.methods.method[result.methods.pareto]) == ["isotonic", "brier_heuristic"]
    binned = [replace(o, ecce=0.045, noise_floor=0.005) if o.method == "isotonic" else o for o in result.fits]
    assert replace(result, fits=binned).recommendations[0].method == "tune_accuracy"
    assert set(replace(result, fits=result.fits[:-1]).methods.trials) == {2}


def test_the_page_names_the_outcome_in_the_users_words():
    result = replace(result_of(tune_accuracy=(0.060, 0.8)), outcome_name="were readmitted")
    assert result.page().lead.startswith("The models predict who were readmitted. 1,000 rows")


def test_a_reason_names_what_kept_each_better_method_out():
    result = result_of(
        tune_accuracy=(0.060, 0.8),
        isotonic=(0.059, 0.8),
        focal_loss=(0.020, 0.78),
        brier_heuristic=(0.020, 0.79),
        independence_thresholds=(0.050, 0.81),
        separation_thresholds=(0.040, 0.81),
    )
    none, validation, training, inference = (each.reason for each in result.recommendations)
    assert "closest is isotonic" in none and "focal_loss (xgboost) by 2.00%" in none
    assert validation == "No other method at this level was fitted."
    assert "limit of 0.50%" in training and "brier_heuristic (xgboost) by 1.00%" in training
    assert "equal rates" in inference and inference.count("_thresholds") == 2 and "ccuracy" not in inference


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--feature", "race"], "cannot be one"),
        (["--exclude", "xx"], "no column 'xx'"),
        (["--exclude", "x"], "No column is left"),
        (["--method", "plat"], "Did you mean 'platt'"),
        (["--method", "group_dro_mlp", "--model", "xgboost"], "does not work with xgboost"),
        (["--budget", "soon"], "as in 90s"),
        (["--trials", "0"], "trials must be"),
        (["--max-rows", "100"], "needs 200 labelled rows"),
        (["--min-group-rows", "2000"], "Fewer than two groups"),
        (["--weight", "x"], "negative or infinite"),
        (["--band", "x=1"], "'x' is not a group"),
        (["--score", "x"], "--score"),
        (["--where", "nope > 1"], "nope"),
        (["--report", "loans.csv"], "name an HTML file"),
    ],
)
def test_bad_input_gets_one_message(study, options, message):
    status, out, err = study(*options)
    assert (status, out) == (2, "") and message in err
