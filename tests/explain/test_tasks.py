"""Explanations of regression and multiclass models."""

import json

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon import explain
from fairmon.cli.main import dispatch
from fairmon.errors import InputError
from tests.simulation.applicants import FEATURES, OPTIONS, applicants, with_amounts
from tests.simulation.classes import CLASSES, by_class, triage
from tests.support import Project

ROWS = applicants(8000)
AMOUNTS = OPTIONS | {"task": "regression"}
IS_B, ISLANDS, LATER = ROWS.race == "B", ROWS.region == "islands", ROWS.ts >= "2026-01-31"
PERIODS = {"time": "ts", "since": "2026-01-31"}
slow = pytest.mark.slow


def amounts(**changes):
    return with_amounts(ROWS, **{"sigma": 0.4} | changes)


def gaps_of(problem):
    return {each.role: each for each in problem.trace.contrasts}


def of_b(audit, metric):
    metrics = audit.metrics
    return metrics[(metrics["group_values"].str[0] == "B") & (metrics["metric"] == metric)].iloc[0]


@slow
def test_a_miscalibrated_slice_of_amounts_has_the_audits_figures(tmp_path):
    rows, options = amounts(label=1 + 1.0 * ISLANDS * IS_B), {"weight": "weight", "checks": ["calibration"]}
    found = explain.explain(rows, **AMOUNTS, **options)
    audit = fairmon.audit(rows, groups="race", score="score", label="label", task="regression", **options)
    assert "region = islands" in found.problems[0].causes[0]
    assert gaps_of(found.problems[0])["with"].value == pytest.approx(-of_b(audit, "bias")["value"], rel=1e-9)
    assert found["slices"].figures["tolerance"] == pytest.approx(audit.checks["tolerance"].iloc[0], rel=1e-9)
    assert "Not run (not available for a regression model): qpd, qdd" in repr(found) and "points" not in repr(found)
    found.write_report(tmp_path / "why.html")
    json.dumps(found.to_dict(), allow_nan=False)


@slow
@pytest.mark.parametrize(
    ("check", "metric", "changes"),
    [
        ("mean_gap", "mean_score", {"score": 1 - 0.7 * IS_B * (ROWS.channel == "broker")}),
        ("error_ratio", "mae", {"noise": 1 + 2.0 * IS_B * (ROWS.channel == "broker")}),
    ],
)
def test_a_gap_between_groups_is_traced_to_its_slice(check, metric, changes):
    rows = amounts(**changes)
    found = explain.explain(rows, **AMOUNTS, checks={check: 0.2 if check == "mean_gap" else 1.25})
    means = (rows.score if metric == "mean_score" else (rows.label - rows.score).abs()).groupby(rows.race).mean()
    gaps = gaps_of(found.problems[0])
    assert found[f"{check}_slices"]["slices"]["slice"].tolist() == ["channel = broker"]
    assert gaps["with"].value == pytest.approx(means["B"] - means["A"], rel=1e-9)
    assert gaps["without"].ci_low < 0 < gaps["without"].ci_high


@slow
@pytest.mark.parametrize("column", ["label", "score"])
def test_one_freak_amount_makes_no_slice_hides_none_and_is_in_no_figure(column):
    for planted in (0, 1):
        rows = amounts(label=1 + planted * ISLANDS)
        rows.loc[rows.index[IS_B & (rows.region == "north")][0], column] = 1e12
        found = explain.hidden_slices(rows, **AMOUNTS)
        assert found["slices"]["slice"].tolist() == ["region = islands"] * planted
        assert found.figures["tolerance"] < 1000 and "Left out: 1 row" in repr(found)


@slow
def test_an_amount_that_dominates_only_a_period_or_a_slice_has_no_figure():
    rows = amounts(label=1 + 1.0 * ISLANDS * LATER)
    # Two alike dominate neither the earlier rows nor their total, but each dominates its own region.
    rows.loc[[rows.index[~LATER & IS_B & (rows.region == name)][0] for name in ("islands", "north")], "label"] = 1e7
    found = explain.hidden_slices(rows, **AMOUNTS, **PERIODS)["slices"]
    assert found["slice"].tolist() == ["region = islands"] and found["gap_before"].isna().all()


@slow
@pytest.mark.parametrize(
    ("changes", "kinds"),
    [({}, []), ({"label": 1 + 0.3 * LATER}, ["outcomes", "errors"]), ({"noise": 1 + 0.5 * LATER}, ["errors"])],
)
def test_what_changed_in_amounts(changes, kinds):
    rows = amounts(**changes)
    found = explain.what_changed(rows, **AMOUNTS, **PERIODS)
    assert list(found.figures["kinds"]) == kinds
    assert found["rates"].loc[0, ["before", "after"]].tolist() == pytest.approx(
        rows.label.groupby(LATER).mean().tolist()
    )


@slow
def test_a_threshold_on_amounts_gives_rates_of_the_amounts_above_it():
    rows = amounts(score=1 - 0.4 * IS_B)
    found = explain.explain(rows, **AMOUNTS, threshold=15_000, checks=["tpr_gap"])
    rates = (rows.score > 15_000)[rows.label > 15_000].groupby(rows.race).mean()
    assert gaps_of(found.problems[0])["with"].value == pytest.approx(rates["B"] - rates["A"])
    assert found.problems[0].trace.show(0.1) == "+10.0 points"


@slow
def test_an_incident_of_amounts_is_traced_to_a_broken_input(tmp_path):
    rows = amounts(score=1 - 0.6 * (IS_B & LATER)).assign(id=ROWS.person, income=ROWS.income.mask(IS_B & LATER))
    project = Project(tmp_path, task="regression", keep=FEATURES, window="week")
    project.write("a.parquet", rows)
    project.refresh()
    found = {each.problems[0].check: each for each in explain.explain_incidents(project.config)}
    for check in ("calibration", "mean_gap", "error_ratio"):
        assert found[check].problems[0].causes[0].startswith("An input broke: income")
        found[check].write_report(tmp_path / "why.html")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (AMOUNTS | {"only": "qpd"}, "qpd is not available for a regression model"),
        (AMOUNTS | {"model": "model.json"}, "--model .* cannot go with a regression model"),
        (AMOUNTS | {"class_name": "soon"}, "--class .* is for a multiclass model"),
        (by_class() | {"only": "thresholds"}, "thresholds is not available for a multiclass model"),
        (by_class() | {"features": "p_soon"}, "is a class's score"),
    ],
)
def test_what_a_task_lacks_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        explain.explain(ROWS, **options)


@slow
def test_the_worst_class_is_explained_as_a_binary_model_of_it_would_be(tmp_path, capsys):
    rows = triage(8000, shift=2).drop(columns=["w", "who"])
    found = explain.explain(rows, **by_class())
    binary = rows.assign(y=rows.y == "urgent", given=rows.given == "urgent")
    same = explain.qpd(binary, groups="race", score="p_urgent", label="y", decision="given", features=["sex", "age"])
    assert found.class_name == "urgent" and found.problems[0].statement.startswith("Class urgent: calibration fails")
    assert "inputs: 'sex', 'age'." in repr(found)
    pd.testing.assert_frame_equal(found["qpd"]["quantiles"], same["quantiles"])

    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = [str(path), "--group", "race", "--label", "y", "--class-score", *(f"{k}=p_{k}" for k in CLASSES)]
    assert dispatch(["explain", *flags, "--class", "SOON", "--only", "slices"]) == 0
    assert "Class soon is explained against the rest, as asked" in capsys.readouterr().out
    assert dispatch(["explain", *flags, "--class", "son"]) == 2
    assert "there is no class 'son'" in capsys.readouterr().err


@slow
def test_a_failure_of_accuracy_over_all_classes_alone_is_not_passed_over():
    random, n = np.random.default_rng(0), 8000
    race, truth = random.choice(["A", "B"], n), random.integers(0, 10, n)
    is_wrong = random.random(n) < 0.1 + (race == "B") * np.where(truth == 7, 0.4, 0.15)
    rows = pd.DataFrame({"race": race, "y": truth, "given": (truth + is_wrong * random.integers(1, 10, n)) % 10})
    found = explain.explain(rows, groups="race", task="multiclass", label="y", decision="given")
    assert found.class_name == "7" and found.problems[0].statement.startswith(
        "All classes: accuracy_gap fails for race=B"
    )


@slow
def test_an_incident_is_explained_in_its_own_class(tmp_path):
    rows = pd.concat([triage(4000), triage(4000, shift=2.5, seed=1)], ignore_index=True).assign(
        id=ROWS.person, ts=ROWS.ts
    )
    project = Project(tmp_path, **by_class(), score=None, favorable=None, keep=["age"], window="week")
    project.write("a.parquet", rows)
    opened = {each.incident_id: each.class_name for each in project.refresh().incidents.current}
    found = explain.explain_incidents(project.config)
    assert {each.subject.split()[1]: each.class_name for each in found}.items() >= opened.items()
    urgent = next(each for each in found if each.class_name == "urgent" and each.problems[0].check == "calibration")
    assert "the mean score of class urgent went from" in " ".join(urgent.problems[0].causes)
