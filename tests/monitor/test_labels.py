from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import fairmon
from tests.support import pick, simulated_log


def test_outstanding_labels_raise_nothing(project):
    rows = simulated_log(30_000, days=3)
    project.write("a.parquet", rows.assign(label=rows.label.where((rows.label == 1) | (rows.id % 2 == 0))))
    summary = project.refresh()
    assert summary.incidents.current == []
    assert "3 windows awaiting labels" in " ".join(summary.lines)
    assert project.sql("FROM check_results WHERE status = 'fail'").empty


def test_a_window_matures_when_the_label_delay_has_passed(project, monkeypatch):
    today = datetime.now(UTC).replace(tzinfo=None)
    project.configure(label_delay="7d")
    project.write("a.parquet", simulated_log(10_000, shift=1.5).assign(ts=today))
    monkeypatch.setattr("fairmon.monitor.run.local_now", lambda monitor: today)
    assert project.refresh().incidents.current == []
    assert project.sql("FROM windows").provisional.all()
    assert "label_delay" in pick(project.sql("FROM check_results"), ["C"], check_name="calibration").reason
    monkeypatch.setattr("fairmon.monitor.run.local_now", lambda monitor: today + timedelta(days=8))
    assert [incident.check_name for incident in project.refresh().incidents.open].count("calibration") == 1
    assert pick(project.sql("FROM check_results"), ["C"], check_name="calibration").status == "fail"


def test_separation_never_passes_when_only_one_decision_gets_labels(project):
    rows = simulated_log(30_000)
    project.configure(label_delay="1d")
    project.write("a.parquet", rows.assign(label=rows.label.where(rows.score > 0.5)))
    project.refresh()
    verdicts = project.sql("FROM check_results WHERE check_name = 'separation'")
    assert set(verdicts.status) == {"inconclusive"}
    assert verdicts.reason.str.contains("Everyone with a label gets decision 1").all()


NOW = datetime(2025, 2, 15)


def calibrated(n=60_000):
    """Forty days of a perfect model, up to NOW. Bad outcomes are known within five days, and good ones within ten."""
    rows = simulated_log(n, days=40, seed=5)
    days = np.random.default_rng(0).random(n) * 5 + 5 * (rows.label == 0)
    return rows.assign(known_at=rows.ts + pd.to_timedelta(days, unit="D"))


def assert_no_failure(project, run):
    assert [incident for incident in run.incidents.current if incident.check_name == "calibration"] == []
    assert project.sql("FROM check_results WHERE status = 'fail'").empty


def label_metric(project, metric):
    return project.sql(f"FROM group_metrics WHERE metric = '{metric}' AND attributes = [] ORDER BY window_start")


@pytest.mark.parametrize("delay", [None, "10d"])
@pytest.mark.slow
def test_late_labels_fail_no_calibrated_model(project, delay):
    rows = calibrated()
    project.configure(labels="labels/*", label_delay=delay)
    project.write("a.parquet", rows.drop(columns="label"))
    project.write("../labels/a.csv", rows[rows.known_at < NOW][["id", "label"]])
    assert_no_failure(project, project.refresh(NOW))
    assert project.sql("FROM windows ORDER BY window_start").mature.tolist() == [True] * 30 + [False] * 10


@pytest.mark.slow
def test_selective_labels_fail_no_calibrated_model_and_leave_error_rates_undefined(project):
    rows = calibrated()
    # A few refusals are overridden, and only those that go badly are ever recorded.
    has_label = (rows.score > 0.5) | ((rows.id % 50 == 0) & (rows.label == 0))
    project.write("a.parquet", rows.assign(label=rows.label.where(has_label)))
    assert "set labels_for_decision = 1" in " ".join(project.refresh().lines)
    project.configure(labels_for_decision=1)
    assert_no_failure(project, project.refresh())
    assert project.sql("FROM windows").mature.all()
    assert all(label_metric(project, name).value.isna().all() for name in ("tpr", "fpr", "fnr", "npv", "accuracy"))
    first = rows[(rows.ts < "2025-01-07") & (rows.score > 0.5)]
    assert label_metric(project, "ecce").value[0] == pytest.approx(fairmon.metrics.ecce(first.label, first.score))
    reasons = project.sql("SELECT DISTINCT check_name, reason FROM check_results").groupby("check_name").reason
    assert reasons.get_group("calibration").str.contains("only rows with decision 1, whose scores are above 0.5").all()
    assert reasons.get_group("separation").str.contains("error rates are undefined").all()


@pytest.mark.parametrize(("columns", "label_time"), [(["id"], None), (["id", "label", "known_at"], "known_at")])
@pytest.mark.slow
def test_a_feed_of_events_fails_no_calibrated_model(project, columns, label_time):
    rows = calibrated()
    project.configure(labels="labels/*", label_delay="5d", missing_label=0, label_time=label_time)
    project.write("a.parquet", rows.drop(columns="label"))
    project.write("../labels/a.csv", rows[(rows.label == 1) & (rows.known_at < NOW)][columns])
    assert_no_failure(project, project.refresh(NOW))
    rates = rows.groupby(rows.ts.dt.date).label.mean()
    assert label_metric(project, "base_rate").value[:34].tolist() == pytest.approx(rates[:34].tolist())
    assert not project.sql("FROM windows ORDER BY window_start").mature[35:].any()
    assert label_metric(project, "base_rate").value[35:].isna().all()


@pytest.mark.parametrize("label_time", [None, "known_at"])
@pytest.mark.slow
def test_a_feed_of_events_that_has_stopped_makes_no_row_negative(project, label_time):
    rows, stopped = calibrated(), datetime(2025, 1, 26)
    project.configure(labels="labels/*", label_delay="5d", missing_label=0, label_time=label_time)
    project.write("a.parquet", rows.drop(columns="label"))
    events = rows[(rows.label == 1) & (rows.known_at < stopped)][["id", "known_at"]]
    project.write("../labels/a.csv", events)
    project.write("../labels/mistyped.csv", events[:1].assign(known_at="2036-01-01"))
    assert_no_failure(project, project.refresh(NOW + timedelta(days=60)))
    assert project.sql("FROM windows").mature.sum() == 14


def test_a_feed_of_one_class_is_refused_by_the_name_of_the_setting(project):
    rows = simulated_log(500)
    project.configure(labels="labels/*")
    project.write("a.parquet", rows.drop(columns="label"))
    project.write("../labels/a.csv", rows[rows.label == 1][["id", "label"]])
    with pytest.raises(fairmon.InputError, match="missing_label = 0"):
        project.refresh()


def test_the_latest_label_time_wins_then_the_last_path_then_the_last_row(project):
    project.configure(labels="labels/*", label_time="at")
    project.write("a.csv", simulated_log(4).drop(columns="label").assign(race=list("ABCD")))
    files = {
        "b.csv": [(0, 0, "2025-03-01"), (1, 1, "2025-03-01"), (2, 0, "2025-03-01"), (2, 1, "2025-03-01"), (3, 0, None)],
        "a.csv": [(0, 1, "2025-03-02"), (1, 0, "2025-03-01")],
    }
    for name, labels in files.items():
        project.write(f"../labels/{name}", pd.DataFrame(labels, columns=["id", "label", "at"]))
        project.refresh()
    rates = project.sql("FROM group_metrics WHERE metric = 'base_rate' AND attributes = ['race'] ORDER BY group_values")
    assert rates.value.tolist() == [1, 1, 1, 0]


def test_a_file_of_events_that_cannot_be_read_makes_no_row_negative(project):
    rows = calibrated(20_000)
    project.configure(labels="labels/*", label_delay="5d", missing_label=0)
    project.write("a.parquet", rows.drop(columns="label"))
    project.write("../labels/a.csv", rows[rows.label == 1][::2][["id"]])
    (project.folder / "labels" / "b.parquet").write_text("half")
    run = project.refresh()
    assert len(run.faults) == 1
    assert_no_failure(project, run)


def test_time_alone_matures_no_window_that_has_no_labels(project):
    rows = simulated_log(900, days=3)
    project.configure(labels="labels/*", label_delay="1d")
    project.write("a.csv", rows.drop(columns="label"))
    for known, mature in ((rows[rows.ts < "2025-01-08"], [True, True, False]), (rows, [True] * 3)):
        project.write("../labels/a.csv", known[["id", "label"]])
        project.refresh()
        assert project.sql("FROM windows ORDER BY window_start").mature.tolist() == mature


@pytest.mark.slow
def test_a_feed_that_loses_some_labels_stops_labels_and_fails_no_calibrated_model(project):
    rows, now = simulated_log(40_000, days=12), datetime(2025, 1, 18, 6)
    project.configure(labels="labels/*", label_delay="2d")
    project.write("a.parquet", rows.drop(columns="label"))
    is_lost = (rows.ts >= "2025-01-11") & (rows.label == 1) & (rows.id % 5 == 0)
    project.write("../labels/a.csv", rows[~is_lost][["id", "label"]])
    run = project.refresh(now)
    assert_no_failure(project, run)
    assert [(i.check_name, i.onset_window) for i in run.incidents.open] == [("labels_stopped", datetime(2025, 1, 11))]
    assert project.sql("FROM windows ORDER BY window_start").mature.tolist() == [True] * 5 + [False] * 7
    assert not project.refresh(now).windows.computed
    project.write("../labels/b.csv", rows[is_lost][["id", "label"]])
    assert [incident.resolution for incident in project.refresh(now).incidents.current] == ["resumed"]
    assert project.sql("FROM windows").mature.sum() == 10


@pytest.mark.slow
def test_labels_that_are_always_partial_mature_and_the_share_can_be_stated(project):
    rows = simulated_log(6000, days=12)
    share = np.array([0.5, 0.6, 0.4, 0.55, 0.3, 0.5, 0.7, 0.35, 0.5, 0.1, 0.1, 0.1])[rows.ts.dt.day - 6]
    project.write("a.parquet", rows.assign(label=rows.label.where(np.random.default_rng(0).random(6000) < share)))
    for stated, n_mature in ((None, 9), (0.05, 12), (None, 9)):
        project.configure(label_delay="1d", min_labelled_share=stated)
        project.refresh()
        assert project.sql("FROM windows ORDER BY window_start").mature.tolist() == [k < n_mature for k in range(12)]


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "delay"), [(30_000, "1d"), (3000, "1d"), (1500, None)])
def test_a_small_group_that_loses_half_its_positive_labels_waits_for_them(project, n_rows, delay):
    rows = simulated_log(n_rows, days=150 if delay is None else 60)
    rows["race"] = rows.race.mask(rows.id % (4 if delay is None else 8) == 0, "D")
    middle = rows.ts.median().floor("D")
    is_lost = (rows.race == "D") & (rows.ts >= middle) & (rows.label == 1) & (rows.id % 16 < 8)
    project.configure(labels="labels/*", label_delay=delay)
    project.write("a.parquet", rows.drop(columns="label"))
    project.write("../labels/1.csv", rows[~is_lost][["id", "label"]])
    run = project.refresh()
    assert [incident for incident in run.incidents.current if incident.kind != "silence"] == []
    waiting = project.sql("FROM group_totals WHERE attributes = ['race'] AND NOT mature")
    assert {values[0] for values in waiting.group_values} == {"D"} and waiting.window_start.min() >= middle
    assert sum(map(sum, waiting.state_rows)) > 0.75 * ((rows.race == "D") & (rows.ts >= middle)).sum()
    project.write("../labels/2.csv", rows[is_lost][["id", "label"]])
    project.refresh()
    assert project.sql("FROM group_totals").mature.all()


def test_groups_whose_labels_are_always_partial_are_not_short_of_them(project):
    rows = simulated_log(30_000, days=100)
    is_labelled = np.random.default_rng(0).random(len(rows)) < rows.race.map({"A": 0.99, "B": 0.9, "C": 0.4})
    project.configure(label_delay="1d", groups=["race", "sex"])
    project.write("a.parquet", rows.assign(label=rows.label.where(is_labelled)))
    project.refresh()
    assert project.sql("FROM group_totals").mature.all()


@pytest.mark.parametrize("n_healthy_days", [0, 5])
def test_high_scores_that_labels_do_not_follow_are_refused_only_if_they_never_did(project, n_healthy_days):
    rows = simulated_log(20_000, days=20).query("score > 0.5")
    is_healthy = rows.ts < pd.Timestamp("2025-01-06") + pd.Timedelta(days=n_healthy_days)
    project.write("a.parquet", rows.assign(label=rows.label.where(is_healthy, rows.id % 3 == 0).astype(int)))
    if n_healthy_days:
        assert "calibration" in [incident.check_name for incident in project.refresh().incidents.open]
    else:
        with pytest.raises(fairmon.InputError, match="score_of"):
            project.refresh()
