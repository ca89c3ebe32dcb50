"""Estimates before labels, in a monitor and its report."""

import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fairmon.config import load_project
from fairmon.report.monitor.pages import monitors_page
from tests.pages import Report
from tests.simulation.late_labels import day, late_labels
from tests.support import Project, assert_same

pytestmark = pytest.mark.slow
ESTIMATES = "(FROM group_metrics WHERE starts_with(metric, 'estimated_'))"
TITLE = "Estimates before labels"


def labelled_until(rows, number):
    return rows.assign(label=rows.label.where(rows.day < number))


def monitored(folder, rows, now=12, **keys):
    project = Project(folder, **{"label_delay": "3d", "checks": ["calibration"]} | keys)
    project.write("log.parquet", rows)
    project.refresh(day(now))
    return project


def report_of(project):
    monitors_page(load_project(project.config), None, None, None).write(path := project.folder / "report.html")
    return Report(path)


def words_of(project):
    return report_of(project).section(TITLE).get_text(" ", strip=True)


def test_estimates_match_the_true_chances_give_no_verdict_and_are_judged_once_labels_come(tmp_path):
    rows = late_labels(4000, 12).assign(w=lambda rows: 1.0 + 3 * (rows.x > 1), shop=lambda rows: rows.id % 2)
    project = monitored(tmp_path, labelled_until(rows, 9), weight="w", segments=["shop"])
    last = rows[(rows.day == 11) & (rows.race == "C") & (rows.shop == 1)]
    found = project.sql(f"FROM performance_errors WHERE window_start = '{day(11)}' AND group_name = 'race=C'")
    found = found[found.segment == "shop=1"].set_index("metric")
    assert found.estimate["fpr"] == pytest.approx(np.average(last.x > 0, weights=last.w * (1 - last.chance)), abs=0.02)
    assert found.estimate["ppv"] == pytest.approx(np.average(last.chance, weights=last.w * (last.x > 0)), abs=0.03)
    assert set(found.n) == {len(last)} and found.actual.isna().all()
    assert set(project.sql(f"FROM check_results WHERE window_start >= '{day(9)}'").status) == {"inconclusive"}
    assert not project.sql("FROM group_history('m', 'race=C')").metric.str.startswith("estimated").any()

    before = project.in_order(ESTIMATES)
    project.write("log.parquet", rows)
    project.refresh(day(16))
    assert_same(project.in_order(ESTIMATES), before)
    record = project.sql("FROM performance_track_record").set_index("metric")
    assert set(record.n_estimates) == {11 * 12} and record.coverage.min() > 0.9
    report = report_of(project)
    assert (
        report.row(report.section(TITLE), "Accuracy")[2] == f"{100 * record.mean_absolute_error['accuracy']:.1f} points"
    )
    estimate, actual = report.chart(TITLE, "race=C", "Estimated accuracy")["series"]
    assert len(estimate["low"]) == len(actual["y"]) == 11


def test_daily_runs_publish_what_a_backfill_does_and_leave_earlier_estimates_alone(tmp_path):
    rows = late_labels(400, 9).assign(race=lambda rows: rows.race.where(rows.race != "B"))
    rows, keys = rows.assign(score=(600 + 40 * rows.x).round()), {"raw_score": True, "threshold": 600}
    daily = Project(tmp_path / "daily", label_delay="3d", labels="labels/*", checks=["calibration"], **keys)
    for first, stop in ((0, 2), (2, 7), (7, 9)):
        daily.write(f"{stop}.parquet", rows[rows.day.between(first, stop - 1)].drop(columns="label"))
        # Events come early, so young windows have misleading labels.
        known = rows[(rows.day < stop - 3) | ((rows.day < stop) & (rows.label == 1))]
        daily.write("../labels/all.parquet", known[["id", "label"]] if first else rows[:400][["id", "label"]])
        daily.refresh(day(stop))
    made_by = daily.sql("FROM performance_windows WHERE first_window NOT NULL ORDER BY window_start").run_id
    assert made_by.tolist() == [2] * 6 + [3] * 2
    backfill = monitored(tmp_path / "backfill", rows, now=30, **keys)
    assert_same(daily.in_order(ESTIMATES), backfill.in_order(ESTIMATES))

    # A correction to a mature window reaches the estimates of windows that are not computed again.
    corrected = rows.assign(label=np.where(rows.day == 1, rows.label * (rows.id % 2), rows.label))
    backfill.write("log.parquet", corrected)
    backfill.refresh(day(30))
    daily.write("../labels/fix.parquet", corrected[rows.day == 1][["id", "label"]])
    assert len(daily.refresh(day(9)).windows.computed) == 1
    assert_same(daily.in_order(ESTIMATES), backfill.in_order(ESTIMATES))


def test_without_a_delay_a_window_has_estimates_only_while_it_waits(tmp_path):
    rows = late_labels(500, 6)
    project = monitored(tmp_path, rows[rows.day < 4], label_delay=None)
    assert project.sql(f"FROM {ESTIMATES}").empty
    project.write("more.parquet", labelled_until(rows[rows.day >= 4], 0))
    project.refresh(day(12))
    assert set(project.sql(f"FROM {ESTIMATES} WHERE value NOT NULL").window_start) == {day(4), day(5)}
    assert "Set label_delay" in words_of(project)
    project.write("more.parquet", rows[rows.day >= 4])
    project.refresh(day(12))
    assert project.sql(f"FROM {ESTIMATES}").empty


def test_a_new_model_waits_for_labels_of_its_own_and_the_report_says_so(tmp_path):
    rows = late_labels(500, 12).assign(version=lambda rows: np.where(rows.day < 10, "old", "new"))
    project = monitored(tmp_path, labelled_until(rows, 9), model_version="version")
    assert set(project.sql(f"FROM {ESTIMATES}").model_version) == {"old"}
    assert "There are no estimates for 2 days of model new" in words_of(project)


@pytest.mark.parametrize(
    ("keys", "metrics"),
    [
        ({"labels_for_decision": 1}, {"ppv", "fdr"}),
        ({"treated": "treated", "top": 0.3}, {"npv"}),
        ({"raw_score": True}, {"auc"}),
    ],
)
def test_figures_that_labels_will_never_give_are_not_estimated(tmp_path, keys, metrics):
    rows = late_labels(1000, 8).assign(treated=lambda rows: (rows.x > 1.5) * 1)
    found = monitored(tmp_path, rows, **keys).sql("FROM performance_errors")
    assert set(found.metric) == metrics and found.covered.mean() > 0.85


def test_a_feed_of_events_and_decisions_that_know_more_than_the_score(tmp_path):
    rows = late_labels(1500, 10)
    rows["decision"] = (rows.x + 2 * rows.label + np.random.default_rng(1).normal(size=len(rows)) > 1) * 1
    keys = {"labels": "labels/*", "missing_label": 0, "label_time": "at", "decision": "decision"}
    project = Project(tmp_path, label_delay="3d", checks=["calibration"], **keys)
    project.write("log.parquet", rows.drop(columns="label"))
    project.write("../labels/events.parquet", rows[rows.label == 1].assign(at=rows.ts)[["id", "label", "at"]])
    project.refresh(day(10))
    found = project.sql(
        f"FROM performance_errors WHERE window_start = '{day(9)}' AND attributes = [] AND metric = 'ppv'"
    )
    assert found.actual.isna().all()
    assert found.estimate[0] == pytest.approx(rows[(rows.day == 9) & (rows.decision == 1)].label.mean(), abs=0.03)


def test_the_report_hides_what_would_give_a_few_people_away_by_subtraction(tmp_path):
    rows = late_labels(1000, 12)
    rows.loc[rows.day == 11, "race"] = ["C"] * 2 + ["A", "B"] * 499
    report = report_of(monitored(tmp_path, labelled_until(rows, 9)))
    latest = report.section(TITLE).select("table")[0]
    assert [row.td.text for row in latest.select("tbody tr")] == ["race=A", "race=B"]
    assert [series["name"] for series in report.chart(TITLE, "race=A", "Estimated AUC")["series"]] == ["Estimate"]


def _bunched(rows, _):
    return rows.assign(score=0.5 + rows.x / 200), {}


def _skewed(rows, _):
    return rows.assign(score=np.exp(3 * rows.x)), {"raw_score": True, "threshold": 1}


def _labelled_by_score(rows, random):
    return rows.assign(label=rows.label.where(random.random(len(rows)) < expit(rows.x + 1))), {}


@pytest.mark.parametrize(("change", "metric"), [(_bunched, "auc"), (_skewed, "auc"), (_labelled_by_score, "fpr")])
def test_estimates_are_of_the_figure_that_the_labels_will_give(tmp_path, change, metric):
    rows, keys = change(late_labels(4000, 8), np.random.default_rng(1))
    project = monitored(tmp_path, labelled_until(rows, 7), **keys)
    last = rows[rows.day == 7].dropna()
    real = roc_auc_score(last.label, last.score) if metric == "auc" else (last.x[last.label == 0] > 0).mean()
    found = project.sql(f"FROM performance_errors WHERE window_start = '{day(7)}' AND attributes = []")
    assert found.set_index("metric").estimate[metric] == pytest.approx(real, abs=0.04)


def test_a_group_that_seldom_gets_a_label_has_a_range_to_match(tmp_path):
    rows = late_labels(2000, 20, offset=0)
    rows["label"] = rows.label.where((rows.race != "C") | (rows.id % 5 == 0))
    found = monitored(tmp_path, rows, now=30).sql("FROM performance_errors WHERE group_name = 'race=C'")
    assert found.covered.mean() > 0.9


def test_ranges_widen_when_logged_decisions_are_made_in_a_new_way(tmp_path):
    rows = late_labels(2000, 12)
    known = rows.x + 2 * rows.label + np.random.default_rng(1).normal(size=len(rows))
    rows["decision"] = (known > np.where(rows.day < 10, 1, 2.5)) * 1
    found = monitored(tmp_path, rows, now=30, decision="decision").sql("FROM performance_errors WHERE metric = 'npv'")
    assert found.covered[found.window_start >= day(10)].all()
    before = found[(found.window_start == day(9)) & (found.group_name == "everyone")]
    assert (before.ci_high - before.ci_low).item() < 0.08


def test_a_window_that_the_suite_holds_neither_teaches_nor_gets_estimates(tmp_path):
    rows, keys = late_labels(500, 10).assign(income=1), {"raw_score": True, "threshold": 0.5}
    is_bad = rows.day.isin([0, 8])
    broken = rows.assign(income=np.where(is_bad, -1, 1), score=rows.score.mask(is_bad, 1000 * (1 - rows.score)))
    rule = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "income", "min_value": 0}}
    (tmp_path / "suite.json").write_text(json.dumps({"name": "mine", "expectations": [rule]}))
    project = monitored(tmp_path / "held", broken, **keys)
    project.configure(suite="../suite.json")
    project.refresh(day(12))
    assert_same(project.in_order(ESTIMATES), monitored(tmp_path / "rest", rows[~is_bad], **keys).in_order(ESTIMATES))
    assert "A window that the suite holds gets no estimates" in words_of(project)
    project.write("log.parquet", rows)
    project.refresh(day(12))
    assert_same(project.in_order(ESTIMATES), monitored(tmp_path / "all", rows, **keys).in_order(ESTIMATES))
