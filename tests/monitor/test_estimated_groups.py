"""Monitors whose groups are estimated from probabilities. All logs are simulated."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.auditing.pooling.periods import pool_windows
from fairmon.config import load_project
from fairmon.engines.stored.parts import Part
from fairmon.errors import InputError
from fairmon.explain import explain_incidents
from fairmon.monitor import estimated_windows
from fairmon.monitor.estimated_windows import FITTED_ROWS, fitted_spans
from fairmon.report import write_monitor_report
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from tests.monitor.test_controls import run
from tests.simulation.probabilities import COLUMNS, FIRST_DAY, PROBABILITIES, World
from tests.support import Project, assert_same, command, pick

FAIR = World(ratio=1, ecce=0, place_effect=0.3)
OPTIONS = {**PROBABILITIES, "place": "place", "groups": ["sex"], "checks": ["four_fifths", "calibration"]}
ESTIMATING = [*COLUMNS.values(), "place"]


def monitored(folder, log, **keys):
    project = Project(folder, **OPTIONS | keys)
    project.write("log.parquet", log)
    run(project)
    return project


def pooled(project):
    with open_published(project.store) as published:
        return pool_windows(MonitorTables.published(published, "m"), load_project(project.config).monitor("m"))


def blind_spots(project):
    return set(project.sql("FROM blind_spots WHERE is_blinding").cause)


def test_a_span_is_the_fewest_windows_that_hold_enough_rows_and_the_first_share_theirs():
    sizes = np.random.default_rng(0).integers(1, FITTED_ROWS // 3, 60).tolist()
    spans = fitted_spans([Part(FIRST_DAY + timedelta(days=k), "") for k in range(60)], sizes)
    for k, span in enumerate(spans):
        rows = sizes[span.start : span.stop]
        assert k in span
        assert sum(rows) >= FITTED_ROWS > sum(rows[:-1] if span == spans[0] else rows[1:])
    sparse = fitted_spans([Part(FIRST_DAY + timedelta(days=200 * k), "") for k in range(4)], [5] * 4)
    assert sparse == [range(2), range(2), range(1, 3), range(2, 4)]


@pytest.mark.parametrize(
    ("keys", "named"), [({"retrain": {"model": "scores"}}, "retrain"), ({"raw_score": True}, "predictive_parity")]
)
def test_what_needs_each_rows_own_group_is_refused_by_name(tmp_path, keys, named):
    project = Project(tmp_path, **PROBABILITIES, groups=None, threshold=0.5, **keys)
    with pytest.raises(InputError, match=f"group_probabilities cannot go with .*{named}"):
        load_project(project.config).monitor("m")


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"weight": "weight", "place": None, "segments": ["sex"], "groups": []}])
def test_windows_that_share_one_fit_add_up_to_the_audit_of_their_rows(tmp_path, keys):
    log = World(weighted=bool(keys)).log(20, 400, 0)
    log.loc[::50, list(COLUMNS.values())] = np.nan
    project = monitored(tmp_path, log, **keys)
    found = pooled(project).judgement
    audit = fairmon.audit(log, score="score", label="label", **OPTIONS | keys).judgement
    order = [found.groups.names.index(name) for name in audit.groups.names]
    for name in ("selection_rate", "impact_ratio", "tpr", "fpr", "weighted_impact_ratio"):
        for field in ("value", "low", "high"):
            ours, theirs = (getattr(each.metrics[name], field) for each in (found, audit))
            np.testing.assert_allclose(ours[order], theirs, atol=1e-7)
    assert abs(found.metrics["selection_rate"].n[order] - audit.metrics["selection_rate"].n).max() <= 2
    in_sql = project.sql("FROM roll_up('m', '2020-01-01', '2021-01-01') WHERE segment IS NULL AND metric = 'tpr'")
    black = pick(in_sql, ["Black"])
    assert black.estimated
    assert black.value == pytest.approx(audit.metrics["tpr"].value[audit.groups.names.index("race=Black")])
    marks = project.sql("SELECT DISTINCT list_contains(attributes, 'race') = estimated AS ok FROM group_metrics")
    assert marks.ok.all()


@pytest.mark.slow
def test_arrival_order_changes_nothing_and_erasure_takes_the_probabilities_too(tmp_path, monkeypatch):
    monkeypatch.setattr(estimated_windows, "FITTED_ROWS", 1000)
    log = FAIR.log(12, 300, 0)
    log["place"] = np.where(log.id == 1000, "the only one here", log.place.astype(str))
    whole = monitored(tmp_path / "whole", log)
    late = monitored(tmp_path / "late", log[(log.id // 300 != 6) & (log.id >= 150)])
    late.write("rest.csv", log[(log.id // 300 == 6) | (log.id < 150)])
    run(late)
    assert command("erase", "1000", cwd=late.folder).returncode == 0
    run(late)
    late.assert_publishes_the_same_as(whole)
    assert b"the only one here" in whole.store_file.read_bytes()
    assert b"the only one here" not in late.store_file.read_bytes()


@pytest.mark.slow
def test_a_drop_for_one_estimated_group_opens_one_incident_and_small_days_stay_within_bounds(tmp_path):
    log = pd.concat([FAIR.log(30, 300, 0), replace(FAIR, ratio=0.4).log(30, 300, 1, 30)])
    project = monitored(tmp_path, log.drop(columns="race"))
    (incident,) = project.sql("FROM incidents WHERE kind <> 'shift'").itertuples()
    assert (incident.check_name, list(incident.group_values)) == ("four_fifths", ["Black"])
    assert incident.opened_window >= FIRST_DAY + timedelta(days=30)
    assert incident.observed_low < 0.4 < incident.observed_high < 0.8
    rates = project.sql("FROM group_metrics WHERE estimated AND metric IN ('selection_rate', 'tpr')").value
    assert rates.isna().any()
    assert rates.dropna().between(0, 1).all()
    (explanation,) = explain_incidents(project.config)[:1]
    assert "explain needs each row's own group" in explanation.notes[0]
    write_monitor_report(load_project(project.config), None, tmp_path / "report.html")
    assert "Weighted ratio" in (tmp_path / "report.html").read_text()
    assert "estimated from probabilities" in " ".join(command("status", cwd=tmp_path).stdout.split())
    assert ". Check too whether the group probabilities" in " ".join(command("incidents", cwd=tmp_path).stdout.split())


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "spot"), [(list(COLUMNS.values()), "no probabilities"), (["place"], "no places")])
def test_a_fair_model_whose_probabilities_or_places_stop_is_a_blind_spot_and_no_incident(tmp_path, lost, spot):
    log = replace(FAIR, place_effect=0.7).log(24, 2000, 1).astype({"place": str})
    log.loc[log.id >= 24_000, lost] = None
    project = monitored(tmp_path, log)
    assert spot in blind_spots(project)
    assert project.sql("FROM incidents").empty


@pytest.mark.slow
def test_probabilities_come_by_person_and_bad_ones_are_accounted_for(tmp_path):
    log = replace(FAIR, rows_per_person=4).log(10, 400, 0)
    people = log.drop_duplicates("person")[["person", *ESTIMATING]].reset_index(drop=True)
    people.loc[0, "p_white"], people.loc[1, ["p_white", "p_black"]] = 7, 0.9
    project = monitored(tmp_path, log.drop(columns=ESTIMATING), person="person", demographics="people/*")
    assert "no probabilities" in blind_spots(project)
    project.write("../people/all.csv", people)
    run(project)
    assert "no probabilities" not in blind_spots(project)
    assert project.fates("demographics")["rejected"] == 2
    rate, names = (found := pooled(project).measured).means["selection_rate"], found.groups.names
    black = names.index("race=Black")
    assert rate.count[names.index("race=(missing)")] == 8
    assert 3 < rate.inflation[black] < 5
    assert rate.people[black] == pytest.approx(log.groupby("person").p_black.first().sum(), abs=2)


@pytest.mark.slow
def test_probabilities_that_come_from_the_place_alone_give_no_rate_and_blind_the_monitor(tmp_path):
    log = replace(FAIR, ratio=0.5).log(10, 400, 0)
    log[list(COLUMNS.values())] = log.groupby("place")[list(COLUMNS.values())].transform("mean")
    project = monitored(tmp_path, log)
    assert "indistinct" in blind_spots(project)
    assert set(project.sql("FROM recent_verdicts WHERE attributes = ['race']").status) == {"inconclusive"}
    assert project.sql("FROM roll_up('m', '2020-01-01', '2021-01-01') WHERE estimated").value.isna().all()
    assert project.sql("FROM incidents").empty


@pytest.mark.slow
def test_a_known_sample_objects_to_poor_probabilities_and_corrects_them_if_it_is_fair(tmp_path):
    log = World(ratio=0.6, sharpness=2.5, known_share=0.3).log(10, 2000, 0)
    keys = {
        "group_probabilities": {"recorded": COLUMNS},
        "groups": ["sex", "recorded"],
        "reference": {"recorded": "White"},
    }
    project, ratios = monitored(tmp_path, log, **keys), []
    for is_fair in (False, True):
        project.configure(fair_sample=is_fair)
        run(project)
        assert ("probabilities are off" in blind_spots(project)) != is_fair
        found = pooled(project).judgement
        ratio, black = found.metrics["impact_ratio"], found.groups.names.index("recorded=Black")
        ratios.append(ratio.low[black] < 0.6 < ratio.high[black])
    assert ratios == [False, True]


@pytest.mark.slow
@pytest.mark.needs(program="java", module="pyspark")
@pytest.mark.xdist_group("spark")
def test_spark_stores_the_same_figures(tmp_path):
    log = World().log(4, 300, 0)
    local, on_spark = (
        monitored(tmp_path / engine, log, engine=engine, master="local[2]") for engine in ("duckdb", "spark")
    )
    assert_same(*(each.in_order("group_metrics") for each in (local, on_spark)))
