"""Monitors of multiclass models."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import fairmon
from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.config.class_monitors import class_monitors
from fairmon.errors import InputError
from fairmon.incidents.disclosure import pooled_and_shown
from fairmon.report.monitor.classes import ReportedClasses
from fairmon.report.monitor.pages import monitors_page
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from tests.support import Project, assert_same

CLASSES = ["low", "mid", "high"]
SCORES = {name: f"p_{name}" for name in CLASSES}
KEYS = {"score": None, "favorable": None, "class_scores": SCORES, "class_order": CLASSES}
slow = pytest.mark.slow


def triage_log(n=3000, *, day=0, days=1, moved=(0, 0, 0)):
    """Simulated. Race C's true chances differ from its scores by `moved`, times the score of the class that loses."""
    random = np.random.default_rng([5, day])
    scores, race = softmax(random.normal(size=(n, 3)), axis=1), random.choice(["A", "B", "C"], n, p=[0.4, 0.3, 0.3])
    truth = scores + np.outer((race == "C") * scores[:, np.argmin(moved)], moved)
    label = np.array(CLASSES)[(random.random((n, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)]
    ts = pd.Timestamp("2025-01-06") + pd.to_timedelta(day * 86400 + random.integers(0, days * 86400, n), unit="s")
    log = pd.DataFrame({"id": day * 10**6 + np.arange(n), "ts": ts, "race": race, "label": label})
    return log.assign(**dict(zip(SCORES.values(), scores.T, strict=True)), guess=np.array(CLASSES)[scores.argmax(1)])


def pooled_confusion(project, version=""):
    with open_published(project.store) as published:
        model = load_project(project.config).monitor("m")
        return ReportedClasses.read(MonitorTables.published(published, "m"), model, None, None).under(version).audit


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"class_scores": None, "class_order": None, "task": "multiclass", "decision": "guess"}, "classes is needed"),
        ({"class_order": None, "label": None}, "nothing can be checked"),
        ({"retrain": {"features": ["x"], "train": "a.py:f"}}, "retrain.train cannot go with a multiclass model"),
    ],
)
def test_what_cannot_work_is_refused_by_name(project, keys, message):
    project.configure(**KEYS | keys)
    with pytest.raises(InputError, match=message):
        load_project(project.config).monitor("m")


def test_classes_may_be_written_as_numbers(project):
    keys = {"class_scores": None, "task": "multiclass", "decision": "guess", "classes": [1, 2, 3]}
    project.configure(**KEYS | keys | {"class_order": [3, 2, 1]})
    monitors = class_monitors(load_project(project.config).monitor("m"))
    assert [(each.class_name, each.favorable) for each in monitors[:3]] == [("1", 1), ("2", None), ("3", 0)]


def test_the_classes_share_each_budget_of_false_alarms(project):
    project.configure(**KEYS | {"class_order": None}, false_alarms_per_year=2)
    monitors = class_monitors(load_project(project.config).monitor("m"))
    assert sum(each.false_alarms_per_year for each in monitors if "accuracy_gap" in each.tolerances) == 2
    shifts = [each.watch.shift_false_alarms_per_year for each in monitors if each.watch.shift_tolerance]
    assert sum(shifts) == pytest.approx(0.1)
    assert sum(each.watch.group_vanished for each in monitors) == 1


@slow
def test_each_class_equals_a_binary_monitor_through_late_labels_and_rows_count_once(project, tmp_path):
    rows = triage_log(1500, days=2)
    rows = rows.assign(w=1 + rows.id % 3, who=rows.id // 2, v=np.where(rows.id % 4, "1", "2"), site=rows.id % 2)
    keys = {"weight": "w", "person": "who", "model_version": "v", "segments": ["site"], "labels": "labels/*"}
    project.configure(**KEYS, **keys)
    binary = Project(tmp_path / "binary", **keys, score="p_low", decision="guess", favorable=0)
    as_low = rows.assign(label=rows.label == "low", guess=rows.guess == "low")
    for each, log in ((project, rows), (binary, as_low)):
        each.write("a.parquet", log.drop(columns="label"))
        for k, arrived in enumerate([log[log.ts < "2025-01-07"], log]):
            each.write(f"../labels/{k}.csv", arrived[["id", "label"]])
            assert each.refresh().faults == []
    orders = {"group_metrics": "window_start, metric, segment", "returning_people": "metric"}
    orders |= {"group_totals": "window_start, segment", "roll_up('m', '2025-01-01', '2025-02-01')": "metric, segment"}
    for table, order in orders.items():
        sql = f"SELECT * EXCLUDE (class_name) FROM {table} WHERE class_name {{}} "
        sql += f"ORDER BY model_version, group_values, {order}"
        assert_same(project.sql(sql.format("= 'low'")), binary.sql(sql.format("IS NULL")))
    for table in ("join_coverage", "provenance", "row_counts", "joins", "(SELECT * EXCLUDE (tolerance) FROM windows)"):
        assert_same(*(each.in_order(table) for each in (project, binary)))
    assert project.sql("SELECT sum(n_rows) AS n FROM confusion_totals").n[0] == len(rows)
    worst = project.sql("FROM worst_groups WHERE check_name = 'calibration' AND segment IS NULL")
    assert len(worst) == 2 * 2 * 3

    # The report's table and the accuracy over all classes, against pandas.
    own = rows[(rows.v == "2") & (rows.race == "B")]
    confusion = pooled_confusion(project, "2").confusion
    confusion = confusion[confusion.group_values.map(list).map(["B"].__eq__) & confusion.segment.isna()]
    expected = pd.crosstab(own.label, own.guess, own.w, aggfunc="sum", normalize="index").stack()
    assert confusion.set_index(["true_class", "predicted_class"]).share.to_dict() == pytest.approx(expected.to_dict())
    overall = project.sql(
        "FROM roll_up('m', '2025-01-01', '2025-02-01') WHERE class_name IS NULL AND value NOT NULL "
        "AND model_version = '2' AND group_name = 'race=B' AND segment IS NULL"
    )
    accuracy = np.average(own.label == own.guess, weights=own.w)
    assert dict(zip(overall.metric, overall.value, strict=True)) == pytest.approx({"accuracy": accuracy})


@slow
def test_a_window_has_the_verdicts_of_an_audit_from_a_list_of_scores(project):
    rows, order = triage_log(2000, moved=(-0.5, 0, 0.5)), [*CLASSES, "top"]
    rows = rows.assign(probs=[[a, b, c / 2, c / 2] for a, b, c in rows[list(SCORES.values())].to_numpy()])
    rows = rows.assign(label=rows.label.mask((rows.label == "high") & (rows.id % 2 == 0), "top"))
    keys = {"task": "multiclass", "score": "probs", "classes": order, "class_order": order}
    project.configure(**keys, favorable=None)
    project.write("a.jsonl", rows)
    project.refresh()
    columns = ["class_name", "check_name", "observed", "ci_low", "ci_high", "status"]
    audit = fairmon.audit(rows, label="label", groups=["race"], **keys).checks
    stored = project.sql("FROM check_results")
    assert "high or better" in set(stored.class_name)
    assert_same(
        *(
            each[columns].fillna({"class_name": ""}).sort_values(columns, ignore_index=True).astype(object)
            for each in (audit, stored)
        )
    )


@slow
def test_one_fault_is_one_page_with_one_answer_and_a_later_fault_is_another(watched):
    project, hook = watched.project, watched.hook
    project.configure(**KEYS)

    def log(days, moved):
        watched.log(days, n=1, edit=lambda _: triage_log(3000 * days, day=watched.days, days=days, moved=moved))
        return watched.run().standings

    (standing,) = log(3, (-0.4, 0, 0.4))
    ((message,), key) = hook.take(), standing.incident.incident_id
    assert "calibration of class" in message["title"] and "The same fault shows in class" in message["message"]
    parts = project.sql("FROM incidents ORDER BY part_of NULLS FIRST")
    assert set(parts.class_name) == {"low", "high"} and parts.part_of[1] == key
    gauges = watched.command("status", "--format", "prometheus")[1]
    assert 'fairmon_incidents{monitor="m",state="open"} 1.0' in gauges
    assert 'fairmon_verdicts{check="calibration",class="mid",monitor="m",status="fail"} 0.0' in gauges
    assert f"Class {standing.incident.class_name} is explained" in watched.command("explain", key)[1]

    assert f"Incident {key}," in watched.command("incidents", "accept", parts.incident_id[1], "--reason", "known")[1]
    assert [each.state for each in log(9, (-0.4, 0, 0.4))] == ["accepted"] and hook.take() == []
    assert [each.state for each in log(14, (0, 0, 0))] == ["resolved"]
    assert ["resolved" in title for title in hook.titles()] == [True]
    assert [each.state for each in log(2, (0.4, -0.4, 0))] == ["resolved", "open"]
    assert len(hook.take()) == 1


@slow
def test_accepting_a_fault_up_to_a_level_gives_each_of_its_classes_that_room(watched):
    watched.project.configure(**KEYS)

    def log(days, share):
        watched.log(
            days, n=1, edit=lambda _: triage_log(4000 * days, day=watched.days, days=days, moved=(-share, 0, share))
        )
        return watched.run().standings

    (standing,) = log(2, 0.3)
    assert len(standing.parts) == 2
    watched.command("incidents", "accept", standing.incident.incident_id, "--reason", "known", "--up-to", "0.5")
    (standing,) = log(5, 0.9)
    assert standing.state == "accepted" and all(0.2 < part.observed < 0.3 for part in standing.parts)


@slow
def test_gauges_and_alerts_withhold_what_other_classes_would_give_away(watched):
    watched.project.configure(**KEYS, checks=["separation", "independence"])
    rows = triage_log(1500)
    few = rows.index[(rows.race == "C") & (rows.label == "mid")][3:]
    watched.log(1, n=1, edit=lambda _: rows.drop(few))
    watched.run()
    lines = watched.command("status", "--format", "prometheus")[1].splitlines()
    shown = {line.split(",model")[0].partition("{")[2] for line in lines if line.startswith("fairmon_check_observed")}
    of_c = {
        (check, name)
        for check in ("separation", "independence")
        for name in ("low", "high")
        if f'check="{check}",class="{name}",group="race=C"' in shown
    }
    assert {("independence", "low"), ("independence", "high")} <= of_c
    # With both, the true positives of one class and the false ones of the other tell of the three people.
    assert not {("separation", "low"), ("separation", "high")} <= of_c
    with open_published(watched.project.store) as published:
        tables, model = MonitorTables.published(published, "m"), load_project(watched.project.config).monitor("m")
        in_alerts = pooled_and_shown(tables, model, datetime(2025, 1, 6))
        for period in ReportedClasses.read(tables, model, None, None).periods:
            assert (in_alerts[period.monitor.class_name][1].metric("tpr") == period.disclosure.metric("tpr")).all()


@slow
def test_a_word_that_is_no_class_is_rejected_and_what_all_classes_share_is_said_once(watched):
    project = watched.project
    project.configure(
        **KEYS | {"class_scores": None}, task="multiclass", classes=CLASSES, decision="guess", checks=None
    )
    rows = triage_log(12_000, days=24)
    is_new = (rows.id % 20 == 0) & (rows.ts > "2025-01-10")
    rows = rows.assign(label=rows.label.mask(is_new, "urgent").str.upper())[
        (rows.race != "B") | (rows.ts < "2025-01-22")
    ]
    watched.log(24, n=1, edit=lambda _: rows)
    (standing,) = watched.run().standings
    assert (standing.incident.check_name, standing.incident.class_name) == ("group_vanished", None)
    n_new = (rows.label == "URGENT").sum()
    assert project.fates() == {"used": len(rows) - n_new, "rejected": n_new}
    assert set(project.sql("FROM quarantine").reason) == {"label is none of the classes"}
    assert project.sql("FROM blind_spots WHERE cause = 'lost rows'").is_blinding.tolist() == [True]
    assert watched.command("report", "-o", str(project.folder / "report.html"))[0] == 0


@slow
def test_predicted_classes_alone_are_reported_though_some_have_no_check(project):
    keys = {"task": "multiclass", "classes": CLASSES, "decision": "guess", "favorable_classes": ["high"]}
    project.configure(**keys, score=None, label=None, favorable=None)
    project.write("a.parquet", triage_log(600, days=2))
    project.refresh()
    assert set(project.sql("FROM check_results").class_name) == {"high"}
    assert "Predicted classes" in monitors_page(load_project(project.config), None, None, None).markdown()


@slow
def test_results_count_each_row_once_after_a_change_of_task_an_erasure_and_retention(project):
    rows = triage_log(900, days=3)
    project.write("a.parquet", rows.assign(is_low=rows.label == "low"))
    project.configure(score="p_low", label="is_low")
    project.refresh()
    project.configure(**KEYS, label="label")
    project.refresh()
    assert dispatch(["erase", "1", "2", "-c", str(project.config)]) == 0
    project.configure(retention="2d")
    project.refresh(datetime(2025, 1, 9, 12))
    n_expired = ((rows.ts < "2025-01-07") & ~rows.id.isin([1, 2])).sum()
    n_rows = "SELECT sum(list_sum(state_rows)) AS n FROM group_totals WHERE attributes = [] GROUP BY class_name"
    assert project.sql(n_rows).n.tolist() == [900] * 4
    assert project.count() == project.sql("SELECT sum(n_rows) AS n FROM confusion_totals").n[0] == 900
    assert project.fates() == {"erased": 2, "expired": n_expired, "used": 898 - n_expired}


@slow
@pytest.mark.needs(program="java", module="pyspark")
@pytest.mark.xdist_group("spark")
def test_spark_publishes_the_same_tables(project, tmp_path):
    keys = KEYS | {"class_scores": {"low": "p_low", "other": "rest"}, "class_order": ["low", "other"], "weight": "w"}
    rows = triage_log(600, days=2)
    rows = rows.assign(rest=1 - rows.p_low, label=rows.label.where(rows.label == "low", "other"), w=1 + rows.id % 3)
    project.configure(**keys)
    spark = Project(tmp_path / "spark", **keys, engine="spark", master="local[1]")
    for each in (project, spark):
        each.write("a.parquet", rows.assign(label=rows.label.mask(rows.id % 50 == 0)))
        each.refresh()
    orders = {"group_metrics": "class_name, metric", "check_results": "class_name, check_name"}
    for table, order in (orders | {"confusion_totals": "true_class, predicted_class"}).items():
        sql = f"FROM {table} ORDER BY window_start, group_values, {order}"
        assert_same(spark.sql(sql), project.sql(sql))
