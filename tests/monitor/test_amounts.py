"""Monitors of regression models, from their files to their incidents."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.pooling.periods import pool_windows
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.explain.incidents import explain_incidents
from fairmon.incidents.wording import describe
from fairmon.monitor.assessment import store_assessment
from fairmon.monitor.erasure import erase
from fairmon.store.private import open_store
from tests.support import Project, command, pick

FIRST_DAY = pd.Timestamp("2025-01-06")


def amounts_log(days, per_day=300, *, first=0, seed=0):
    """Right predictions of a skewed amount."""
    random, n = np.random.default_rng([seed, first]), days * per_day
    score = np.round(40_000 * np.exp(0.5 * random.normal(size=n)), 2)
    day = first + np.arange(n) // per_day
    return pd.DataFrame(
        {
            "id": first * 10**6 + np.arange(n),
            "ts": FIRST_DAY + pd.to_timedelta(day * 86400 + random.integers(0, 86400, n), unit="s"),
            "race": random.choice(["A", "B", "C"], n, p=[0.5, 0.3, 0.2]),
            "score": score,
            "label": np.round(score * np.exp(0.5 * random.normal(size=n) - 0.125), 2),
        }
    )


def since(log, day):
    return log.ts >= FIRST_DAY + pd.Timedelta(days=day)


def project_with(folder, log, **keys):
    project = Project(folder, task="regression", **keys)
    project.write("a.parquet", log)
    return project


def found(run):
    return {(incident.check_name, incident.group): incident for incident in run.incidents.current}


@pytest.mark.slow
def test_pooled_windows_and_roll_up_give_the_figures_of_the_rows(tmp_path):
    log = amounts_log(4).assign(w=lambda rows: 1 + rows.id % 3, who=lambda rows: rows.id % 500)
    project = project_with(tmp_path, log, weight="w", person="who", threshold=50_000)
    project.refresh()
    rows = log[log.race == "C"]
    error = rows.score - rows.label
    expected = {"mean_score": rows.score, "mean_label": rows.label, "bias": error, "mae": error.abs()}
    expected = {name: np.average(values, weights=rows.w) for name, values in expected.items()}
    expected["rmse"] = np.sqrt(np.average(error**2, weights=rows.w))
    above = rows[rows.label > 50_000]
    expected["tpr"] = np.average(above.score > 50_000, weights=above.w)
    rolled = project.sql("FROM roll_up('m', '2025-01-01', '2025-02-01')")
    with open_store(project.store, "m") as store:
        judgement = pool_windows(store, load_project(project.config).monitor("m")).judgement
    for name, value in expected.items():
        assert pick(rolled, ["C"], metric=name).value == pytest.approx(value, rel=1e-9)
        assert judgement.metrics[name].value[judgement.groups.names.index("race=C")] == pytest.approx(value, rel=1e-9)
    in_order = rows.sort_values("score")
    exact = np.ptp(np.cumsum([0, *((in_order.label - in_order.score) * in_order.w)])) / rows.w.sum()
    assert 0.7 * exact < pick(rolled, ["C"], metric="binned_ecce").value <= exact * (1 + 1e-9)


def test_a_monitor_refuses_controls_with_mean_gap_by_name(tmp_path):
    with pytest.raises(InputError, match="controls cannot go with the check mean_gap"):
        load_project(Project(tmp_path, task="regression", controls=["x"]).config).monitor("m")


@pytest.mark.slow
def test_a_window_equals_an_audit_of_its_rows(tmp_path):
    log = amounts_log(2)
    project = project_with(tmp_path, log)
    project.refresh()
    audited = fairmon.audit(
        log[since(log, 1)], task="regression", score="score", label="label", groups=["race"], favorable=1
    )
    stored = project.sql("FROM group_metrics WHERE window_start = '2025-01-07'")
    for metric in ("ecce", "mae", "smd", "bias"):
        one, other = (pick(table, ["B"], metric=metric).value for table in (stored, audited.metrics))
        assert one == pytest.approx(other, rel=1e-9)
    assert project.sql("FROM windows ORDER BY 3").tolerance[1] == pytest.approx(0.05 * log.label.std(ddof=0))


@pytest.mark.slow
def test_late_corrected_and_missing_amounts_end_as_if_they_had_been_logged(tmp_path):
    log = amounts_log(5)
    log.loc[log.id % 3 > 0, "label"] = 0
    whole, late = project_with(tmp_path / "whole", log, label_delay="1d"), tmp_path / "late"
    project = project_with(late, log.drop(columns="label"), labels="labels/*", missing_label=0, label_delay="1d")
    events = log.loc[log.label > 0, ["id", "label"]]
    project.write("../labels/2025-01-10.csv", events[:200].assign(label=lambda rows: rows.label * 100))
    project.refresh()
    written = events.assign(label=events.label.map("{:,.2f}".format))
    project.write("../labels/2025-01-12.csv", written)
    project.refresh(), whole.refresh()
    query = (
        "SELECT value FROM group_metrics WHERE metric IN ('mae', 'ecce') ORDER BY window_start, group_values, metric"
    )
    np.testing.assert_allclose(project.sql(query).value, whole.sql(query).value, rtol=1e-9)
    assert project.fates("labels") == {"used": len(events), "superseded": 200}

    project.write("../labels/2025-01-13.csv", pd.DataFrame({"id": [1, 2], "label": ["pending review", "12"]}))
    project.refresh()
    assert project.sql("FROM quarantine").reason.tolist() == ["label is not a number"]


@pytest.mark.slow
def test_drifts_open_incidents_in_the_amounts_units_and_a_freak_does_not(tmp_path):
    log = amounts_log(45)
    log.loc[log.index[log.race == "B"][[0, 1500]], "label"] *= 1000
    log.loc[log.index[log.race == "A"][2000], "score"] *= 1000
    project = project_with(tmp_path, log)
    assert not found(project.refresh())
    tolerances = project.sql("FROM windows ORDER BY window_start").tolerance
    assert tolerances[5:].between(1500, 2200).all()

    log.loc[since(log, 25) & (log.race == "C"), "score"] *= 0.5
    project.write("a.parquet", log)
    run = project.refresh()
    said = {key[0]: describe(incident, run.monitor) for key, incident in found(run).items() if key[1] == "race=C"}
    assert set(said) == {check for check, _ in found(run)} >= {"calibration", "mean_gap", "prediction_shift"}
    assert "the predicted amount is too low for" in said["calibration"]
    assert "the true amount averages 4" in said["calibration"]
    assert "get a lower predicted amount than" in said["mean_gap"]
    incident = found(run)["calibration", "race=C"]
    assert incident.observed_low < 0.5 * 45_325 < incident.observed_high
    assert abs((incident.onset_window - datetime(2025, 1, 31)).days) <= 2

    assert command("report", "-o", "report.html", cwd=tmp_path).returncode == 0
    assert "too low" in (tmp_path / "report.html").read_text()
    assert all(explanation.problems[0].causes for explanation in explain_incidents(project.config))


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["label"], ["score", "label"]])
def test_one_groups_wrong_unit_does_not_end_anothers_incident(tmp_path, columns):
    log = amounts_log(45)
    log.loc[log.race == "B", "label"] *= 1.2
    log.loc[since(log, 15) & (log.race == "C"), columns] *= 100
    project = project_with(tmp_path, log, checks=["calibration"])
    assert not found(project.refresh())["calibration", "race=B"].resolved_window
    before = 0.05 * log.label[~since(log, 15)].std()
    assert before < project.sql("FROM windows").tolerance.max() < 2.5 * before


@pytest.mark.slow
@pytest.mark.parametrize("factor", [100, 0.01])
def test_after_a_change_of_unit_a_wrong_slope_is_still_found(tmp_path, factor):
    project = project_with(tmp_path, amounts_log(20))
    project.refresh()
    later = amounts_log(25, first=20)
    is_hit = since(later, 30) & (later.race == "B")
    later.loc[is_hit, "label"] += 0.6 * (45_325 - later.score[is_hit])
    project.write("b.parquet", later.assign(score=later.score * factor, label=later.label * factor))
    run = project.refresh()
    assert any("left the score bins" in line for line in run.lines)
    assert set(found(run)) == {("prediction_shift", "everyone"), ("calibration", "race=B")}
    assert 1500 < project.sql("FROM windows ORDER BY window_start").tolerance.iloc[-1] / factor < 2200


@pytest.mark.slow
def test_bins_that_retention_has_fixed_are_a_blind_spot_once_scores_leave_them(tmp_path):
    project = project_with(tmp_path, amounts_log(12), retention="5d")
    project.refresh(datetime(2025, 1, 18))
    later = amounts_log(3, first=12)
    project.write("b.parquet", later.assign(score=later.score * 100, label=later.label * 100))
    project.refresh(datetime(2025, 1, 21))
    with open_store(project.store, "m") as store:
        store_assessment(store, load_project(project.config).monitor("m"), datetime(2025, 1, 21))
        assert store.value("SELECT is_blinding FROM blind_spots WHERE cause = 'scores out of range'")


@pytest.mark.slow
def test_an_erased_amount_stays_out_of_windows_that_are_computed_again(tmp_path):
    log = amounts_log(3).assign(who=lambda rows: "p" + rows.id.astype(str))
    log.loc[5, "label"] = 987_654_321.5
    project = project_with(tmp_path, log, person="who")
    project.refresh()
    erase(project.store, {"m": load_project(project.config).monitor("m")}, "person", {"p5"}, is_narrowed=False)
    project.configure(window="week")
    project.refresh()
    rolled = project.sql("FROM roll_up('m', '2025-01-01', '2025-02-01')")
    assert pick(rolled, [], metric="mean_label").value == pytest.approx(log.label.drop(5).mean(), rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"label": None, "favorable": 0, "segments": ["product"]}, "get a higher predicted amount than"),
        ({"model_version": "version", "checks": {"error_ratio": "auto"}}, "predictions are less accurate for"),
        (
            {"threshold": 50_000, "favorable": 0, "controls": ["product"], "checks": {"conditional_independence": 0.1}},
            "who are alike in product",
        ),
    ],
)
def test_segments_versions_and_controls_lead_to_incidents_and_verdicts(tmp_path, keys, expected):
    log = amounts_log(16).assign(product=lambda rows: np.where(rows.id % 2, "x", "y"))
    log.loc[since(log, 9) & (log.race == "C"), "score"] *= 2
    project = project_with(tmp_path, log.assign(version=np.where(since(log, 5), "2", "1")), **keys)
    run = project.refresh()
    assert {incident.group_values[0] for incident in run.incidents.current} == {"C"}
    assert any(expected in describe(incident, run.monitor) for incident in run.incidents.current)
    with open_store(project.store, "m") as store:
        store_assessment(store, run.monitor, datetime(2025, 1, 22))
        assert store.value("SELECT count(*) FROM recent_verdicts WHERE status = 'fail' AND group_values[1] = 'C'")


@pytest.mark.slow
def test_incidents_name_the_amount_as_an_audit_does(tmp_path):
    log = amounts_log(6)
    log.loc[log.race == "C", "score"] *= 0.5
    log = log.rename(columns={"score": "predicted_pay", "label": "pay"})
    run = project_with(tmp_path, log, score="predicted_pay", label="pay").refresh()
    said = {check: describe(incident, run.monitor) for (check, _), incident in found(run).items()}
    assert "the predicted pay is too low for people with race=C" in said["calibration"]
    assert "the true pay averages" in said["calibration"]
    assert "get a lower predicted pay than" in said["mean_gap"]


@pytest.mark.slow
def test_a_segment_of_small_amounts_is_a_blind_spot_until_a_tolerance_is_stated(tmp_path):
    log = amounts_log(2).assign(product=lambda rows: np.where(rows.id % 2, "card", "home"))
    log.loc[log["product"] == "card", ["score", "label"]] /= 100
    project = project_with(tmp_path, log, segments=["product"])
    for checks, expected in ((None, ["product=card"]), ({"calibration": 20}, [])):
        project.configure(checks=checks)
        monitor = project.refresh().monitor
        with open_store(project.store, "m") as store:
            store_assessment(store, monitor, datetime(2025, 1, 8))
            texts = store.tuples("SELECT text FROM blind_spots WHERE cause = 'wide tolerance'")
        assert [name for (text,) in texts for name in ("product=card", "product=home") if name in text] == expected


@pytest.mark.slow
@pytest.mark.parametrize(("column", "metric"), [("score", "mean_score"), ("label", "mean_label")])
def test_a_mean_that_one_person_holds_in_many_rows_is_withheld(tmp_path, column, metric):
    log = amounts_log(4).assign(who=lambda rows: rows.id % 600)
    log.loc[log.index[log.race == "C"][::12], ["who", column]] = -1, 1e9
    project = project_with(tmp_path, log, person="who")
    monitor = project.refresh().monitor
    with open_store(project.store, "m") as store:
        pooled = pool_windows(store, monitor)
    shown = disclose(pooled.measured, pooled.judgement, 11).metric(metric)
    assert [name for name, may in zip(pooled.judgement.groups.names, shown, strict=True) if may] == ["race=A", "race=B"]
