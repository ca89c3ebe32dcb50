"""Monitors with controls: stored sums, pooled verdicts and incidents."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairmon
from fairmon.auditing.pooling.periods import pool_windows
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.explain import explain_incidents
from fairmon.incidents.update import update_incidents
from fairmon.monitor.assessment import store_assessment
from fairmon.monitor.run import open_run
from fairmon.report import write_monitor_report
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.monitor.timeline import Timeline
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from tests.support import Project, pick

PARITY = "FROM incidents WHERE kind = 'parity'"
KEYS = {"score": None, "label": None, "decision": "decision", "checks": ["conditional_four_fifths"]}


def day_of(day, ratio=1.0, n=1200):
    """Race B has the lowest grades, and `ratio` times the others' rate at any grade."""
    random = np.random.default_rng(day)
    race = random.choice(["A", "B", "C"], n, p=[0.5, 0.3, 0.2])
    x = random.normal(-0.8 * (race == "B"))
    grade = x.round().clip(-2, 1).astype(int)
    decision = random.random(n) < expit(1.2 * grade + 0.5) * np.where(race == "B", ratio, 1)
    times = pd.Timestamp("2025-01-06") + pd.to_timedelta(day * 86400 + np.arange(n), unit="s")
    columns = {"id": day * 10**6 + np.arange(n), "ts": times, "race": race, "sex": random.choice(["F", "M"], n)}
    return pd.DataFrame(columns | {"x": x, "grade": grade, "decision": decision.astype(int)})


def run(project):
    """With the headline verdicts too."""
    with open_run(load_project(project.config), "m", None) as opened:
        with opened.store.transaction():
            opened.load_logs()
            opened.compute_windows()
            update_incidents(opened.store, opened.monitor, opened.now, opened.changed_from)
            store_assessment(opened.store, opened.monitor, opened.now)
        opened.publish()


def pooled(project):
    with open_published(project.store) as published:
        monitor = load_project(project.config).monitor("m")
        return pool_windows(MonitorTables.published(published, "m"), monitor).judgement


@pytest.mark.slow
def test_a_window_has_the_audits_figures_when_its_controls_come_late(tmp_path):
    project = Project(tmp_path, **KEYS, controls=["x"], features="features/*")
    rows = day_of(0, 0.6)
    project.write("rows.csv", rows.drop(columns="x"))
    project.write("../features/first.csv", rows[["id", "x"]][:100])
    project.refresh()
    project.write("../features/rest.csv", rows[["id", "x"]][100:])
    project.refresh()
    audited = fairmon.audit(rows, groups="race", decision="decision", controls="x", checks=KEYS["checks"])
    stored, expected = (pick(each, ["B"]) for each in (project.sql("FROM check_results"), audited.checks))
    figures = ["observed", "ci_low", "ci_high"]
    assert list(stored[figures]) == pytest.approx(list(expected[figures]))
    found = pooled(project).checks["conditional_four_fifths"]
    assert [found.observed[1], found.low[1], found.high[1]] == pytest.approx(list(expected[figures]))


@pytest.mark.slow
def test_a_gap_among_comparable_people_opens_one_incident_and_a_raw_one_does_not(tmp_path):
    project = Project(tmp_path, **KEYS, controls=["grade"], groups=["race", "sex"], reference={"race": "A"})
    rows = pd.concat([day_of(day) for day in range(20)])
    project.write("fair.parquet", rows)
    run(project)
    assert project.sql("FROM incidents").empty
    assert pick(project.sql("FROM recent_verdicts"), ["B"]).status == "pass"
    judgement = pooled(project)
    group = judgement.groups.names.index("race=B")
    assert judgement.metrics["impact_ratio"].high[group] < 0.8
    by_day = fairmon.audit(
        rows.assign(stratum=rows.ts.dt.date.astype(str) + "/" + rows.grade.astype(str)),
        groups="race",
        decision="decision",
        controls="stratum",
        reference={"race": "A"},
    )
    expected, found = pick(by_day.metrics, ["B"], metric="adjusted_ratio"), judgement.metrics["adjusted_ratio"]
    assert found.value[group] == pytest.approx(expected.value)
    assert found.low[group] == pytest.approx(expected.ci_low, abs=1e-3)

    project.write("unfair.parquet", pd.concat([day_of(day, 0.5) for day in range(20, 26)]))
    run(project)
    (incident,) = project.sql(PARITY).itertuples()
    assert (list(incident.group_values), incident.reference) == (["B"], "race=A")
    assert incident.observed_low < 0.5 < incident.observed_high < 0.8
    assert incident.opened_window <= pd.Timestamp("2025-01-28")
    write_monitor_report(load_project(project.config), None, tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "Like with like" in report
    assert "who are alike in grade" in report
    assert "of the raw gap" in " ".join(explain_incidents(project.config, incident.incident_id)[0].notes)

    project.write("mended.parquet", pd.concat([day_of(day) for day in range(26, 45)]))
    project.refresh()
    assert list(project.sql(PARITY).resolution) == ["recovered"]


@pytest.mark.slow
def test_pooled_figures_follow_segments_versions_weights_people_and_the_favourable_decision(tmp_path):
    options = {"groups": ["race"], "segments": ["sex"], "weight": "w", "person": "person", "favorable": 0}
    project = Project(tmp_path, **KEYS, **options, controls=["grade"], model_version="version")
    rows = pd.concat([day_of(day, 0.5).assign(version=f"v{day // 2}") for day in range(4)])
    rows = rows.assign(decision=1 - rows.decision, w=np.exp(rows.x / 3), person=rows.id // 2)
    project.write("rows.csv", rows)
    run(project)
    latest = rows[rows.version == "v1"].assign(stratum=lambda rows: rows.ts.dt.day * 10 + rows.grade)
    audited = fairmon.audit(latest, **options, decision="decision", controls="stratum").metrics
    expected, judgement = pick(audited, ["B"], metric="adjusted_gap", segment="sex=F"), pooled(project)
    groups, found = judgement.groups, judgement.metrics["adjusted_gap"]
    (group,) = (g for g in range(len(groups)) if groups.part[g] and groups.keys[g][1] == ["B", "F"])
    assert found.value[group] == pytest.approx(expected.value)
    assert found.low[group] == pytest.approx(expected.ci_low, abs=0.01)


@pytest.mark.slow
def test_a_stray_word_is_read_as_in_an_audit_and_changes_no_other_window(tmp_path):
    project = Project(tmp_path, **KEYS, controls=["x", "grade"])
    days = [day_of(day, 0.6, 400) for day in range(2)]
    days[1] = days[1].assign(x=days[1].x.map("{:.2f} €".format).str.replace(".", ","), grade=days[1].grade.astype(str))
    days[1].loc[5, ["x", "grade"]] = "unknown"
    paths = [project.write(f"{k}.csv", rows) for k, rows in enumerate(days)]
    project.refresh()
    stored = project.sql("SELECT observed FROM check_results WHERE group_values = ['B'] ORDER BY window_start")
    options = {"groups": "race", "decision": "decision", "controls": ["x", "grade"], "checks": KEYS["checks"]}
    audited = [pick(fairmon.audit(path, **options).checks, ["B"]).observed for path in paths]
    assert list(stored.observed) == pytest.approx(audited)


@pytest.mark.slow
def test_features_that_have_not_arrived_give_neither_an_alarm_nor_a_pass(tmp_path):
    project = Project(tmp_path, **KEYS, controls=["grade"], features="features/*", reference={"race": "A"})
    rows = pd.concat([day_of(day) for day in range(14)])
    project.write("rows.parquet", rows.drop(columns="grade"))
    has_arrived = (rows.id % 8 == 0) & (rows.id < 12 * 10**6)
    project.write("../features/first.parquet", rows[has_arrived][["id", "grade"]])
    run(project)
    assert project.sql(PARITY).empty
    assert pick(project.sql("FROM recent_verdicts"), ["B"]).status == "inconclusive"
    assert "pass" not in set(project.sql("FROM check_results WHERE group_values = ['B']").status)
    judgement = pooled(project)
    share = judgement.metrics["unmatched_share"].value[judgement.groups.names.index("race=B")]
    assert share == pytest.approx(1 - has_arrived[rows.race == "B"].mean(), abs=0.005)
    project.write("../features/rest.parquet", rows[~has_arrived][["id", "grade"]])
    run(project)
    assert pick(project.sql("FROM recent_verdicts"), ["B"]).status == "pass"


@pytest.mark.slow
def test_a_chart_takes_longer_steps_where_each_window_leaves_out_a_few(tmp_path):
    project = Project(tmp_path, **KEYS, controls=["grade"], reference={"race": "A"})
    rows = pd.concat([day_of(day, 0.5, 400) for day in range(12)])
    rows.loc[rows.index < 7, ["race", "grade"]] = "B", 9
    project.write("rows.parquet", rows)
    project.refresh()
    with open_published(project.store) as published:
        tables, monitor = MonitorTables.published(published, "m"), load_project(project.config).monitor("m")
        timeline = Timeline(ReportedPeriod.read(tables, monitor, None, None), [])
    points, are_longer = timeline.drawable("conditional_four_fifths", "race=B")
    assert are_longer
    assert np.mean([point.value for point in points]) == pytest.approx(0.5, abs=0.1)


def test_retraining_is_refused_beside_controls(tmp_path):
    project = Project(tmp_path, controls=["x"], retrain={"features": ["x"]})
    with pytest.raises(InputError, match="controls cannot go with retrain"):
        load_project(project.config).monitor("m")


@pytest.mark.slow
def test_pair_totals_hold_no_control_and_the_few_who_are_unmatched_do_not_travel(tmp_path):
    rows = day_of(0, 0.5, 600)
    rows.loc[rows.index < 3, ["race", "grade"]] = "B", 9
    sums = []
    for name, grade in (("plain", rows.grade), ("moved", 1000 + 7 * rows.grade)):
        project = Project(tmp_path / name, **KEYS, controls=["grade"], reference={"race": "A"})
        project.write("rows.csv", rows.assign(grade=grade.map("{} EUR".format)))
        run(project)
        sums.append(project.sql("FROM pair_totals ORDER BY group_values"))
    for column in sums[0].columns[sums[0].columns.get_loc("all_weight") :]:
        if not column.startswith("segment"):
            assert np.stack(sums[0][column]) == pytest.approx(np.stack(sums[1][column]))
    assert pick(sums[1], ["B"]).unmatched_people == 3
    with open_published(project.store) as published:
        tables, monitor = MonitorTables.published(published, "m"), load_project(project.config).monitor("m")
        view = ReportedPeriod.read(tables, monitor, None, None).view
    b, c = map(view.groups.names.index, ("race=B", "race=C"))
    for name in ("adjusted_gap", "adjusted_ratio", "unmatched_share"):
        assert list(np.isnan(view.judgement.metrics[name].value[[b, c]])) == [True, False]
