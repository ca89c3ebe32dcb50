"""Incidents, from logs to the published tables."""

import re
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.config import load_project
from fairmon.incidents import history
from fairmon.incidents.baselines import groups_without_baseline
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.power import smallest_detectable
from fairmon.incidents.update import update_incidents
from fairmon.incidents.wording import describe
from fairmon.store.private import open_store
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from tests.simulation.totals import FIRST_DAY, NOW, Change, Scores, Shape, store_totals
from tests.support import COLUMNS, pick, simulated_log


def day(number, hour=0):
    """simulated_log starts on a Monday."""
    return FIRST_DAY + timedelta(days=number, hours=hour)


def open_now(project, now=None):
    return [(incident.check_name, incident.group) for incident in project.refresh(now).incidents.open]


@pytest.mark.slow
def test_an_incident_opens_keeps_its_id_and_is_withdrawn_when_corrected_data_disproves_it(project):
    project.write("0.parquet", simulated_log(15_000, days=5))
    assert project.refresh().incidents.current == []
    drifted = simulated_log(9000, day=6, days=3, shift=1.0)
    project.write("1.parquet", drifted)
    run = project.refresh()
    (incident,) = run.incidents.opened
    assert (incident.kind, incident.group, incident.direction) == ("scores", "race=C", "above")
    exact = pick(fairmon.audit(drifted, groups=["race"], **COLUMNS).metrics, ["C"], metric="ecce")
    assert incident.observed == pytest.approx(exact.value, abs=0.002) and incident.n_people == exact.n
    assert incident.observed_low < incident.observed < incident.observed_high
    own = drifted[drifted.race == "C"]
    assert re.fullmatch(
        r"calibration for race=C\. Since about 2025-01-12, scores are too low for people with race=C\. "
        rf"Lately, {own.label.mean():.1%} had label=1, against {own.score.mean():.1%} predicted\. "
        r"The gap \(ECCE\) is 0\.1\d\d \(99% interval 0\.1\d\d to 0\.\d+; tolerance 0\.02\)\.",
        describe(incident, run.monitor),
    )

    project.write("late.parquet", simulated_log(3000, day=5, shift=1.0))
    (backfilled,) = project.refresh().incidents.open
    assert (backfilled.incident_id, backfilled.opened_window) == (incident.incident_id, day(5))
    project.write("1.parquet", simulated_log(9000, day=6, days=3))
    project.write("late.parquet", simulated_log(3000, day=5))
    assert project.refresh().incidents.withdrawn == [backfilled]
    assert project.sql("FROM incidents").empty
    assert project.sql("FROM withdrawn_incidents").incident_id.tolist() == [incident.incident_id]


@pytest.mark.slow
def test_labels_count_only_once_they_are_complete(project):
    rows = simulated_log(12_000, days=3)
    project.write("a.parquet", rows.assign(label=rows.label.where((rows.label == 1) | (rows.id % 2 == 0))))
    assert open_now(project) == []
    project.configure(label_delay="7d", watch={"logs_stopped": False})
    project.write("a.parquet", simulated_log(9000, days=3, shift=1.5))
    assert open_now(project, day(3)) == []
    assert open_now(project, day(9)) == [("calibration", "race=C")]


def test_a_window_of_rejected_rows_takes_nothing_from_its_neighbours(project):
    rows = simulated_log(9000, days=3, shift=1.5)
    project.configure(max_rejected_share=1)
    project.write("a.parquet", rows.assign(score=rows.score.mask(rows.ts.dt.normalize() == day(1))))
    (incident,) = project.refresh().incidents.open
    assert incident.n_people == ((rows.race == "C") & (rows.ts.dt.normalize() != day(1))).sum()


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, "ts_day"])
def test_people_who_return_every_day_are_not_fresh_evidence(project, version):
    project.configure(model_version=version)
    people = simulated_log(200, seed=3).assign(person=range(200))
    days = [people.assign(id=people.id + 1000 * k, ts=people.ts + timedelta(days=k), ts_day=f"v{k}") for k in range(60)]
    project.write("a.parquet", pd.concat(days))
    assert open_now(project)
    project.configure(person="person")
    assert project.refresh().incidents.current == []


@pytest.mark.slow
def test_heavy_weights_on_positives_raise_no_incident(project):
    rows = simulated_log(200_000, days=50)
    rows = rows.assign(score=rows.score / 5, label=rows.label * (np.random.default_rng(1).random(len(rows)) < 0.2))
    kept = (rows.label == 0) | (np.random.default_rng(2).random(len(rows)) < 1 / 40)
    project.configure(weight="w")
    project.write("a.parquet", rows[kept].assign(w=1 + 39 * rows.label))
    assert project.refresh().incidents.current == []


@pytest.mark.slow
def test_with_raw_scores_the_other_groups_mirror_image_opens_nothing(project):
    project.configure(score="x", raw_score=True)
    project.write("a.parquet", simulated_log(40_000, days=10, shift=1.2))
    assert open_now(project) == [("predictive_parity", "race=C")]
    moved = simulated_log(12_000, day=10, days=3, shift=1.2)
    project.write("b.parquet", moved.assign(x=moved.x + (moved.race == "B")))
    run = project.refresh()
    (shift,) = (incident for incident in run.incidents.open if incident.kind == "shift")
    assert (shift.group, shift.metric, shift.observed) == ("race=B", "mean_score", pytest.approx(1, abs=0.07))
    assert "scores have risen for race=B" in describe(shift, run.monitor)


def test_parity_incidents_carry_the_figures_of_an_audit_and_can_keep_them_back(project):
    rows = simulated_log(12_000, days=3)
    rows = rows.assign(score=rows.score ** np.where(rows.race == "C", 0.4, 1), race=rows.race.mask(rows.id % 50 == 0))
    options = {
        "favorable": 0,
        "reference": {"race": "A"},
        "checks": dict.fromkeys(("independence", "four_fifths", "fpr_ratio"), "auto"),
    }
    project.configure(**options)
    project.write("a.parquet", rows)
    run, audit = project.refresh(), fairmon.audit(rows, groups=["race"], **COLUMNS, **options).checks
    incidents = {incident.check_name: incident for incident in run.incidents.open}
    assert len(run.incidents.open) == len(incidents) == 3
    for check, incident in incidents.items():
        assert (incident.group, incident.reference) == ("race=C", "race=A")
        assert incident.observed == pytest.approx(pick(audit, ["C"], check_name=check).observed)
        assert incident.clearly_worse_than(incident.tolerance) and not incident.clearly_worse_than(incident.observed)
        assert not re.search(
            r"\d", describe(incident, run.monitor, figures=False).replace("2025-01-06", "").replace("label=0", "")
        )
    assert "unfavourable decision more often than people with race=A" in describe(incidents["fpr_ratio"], run.monitor)


def test_scores_are_watched_before_any_label_arrives(project):
    rows = simulated_log(24_000, days=12).assign(label=np.nan)
    moved = (rows.race == "B") & (rows.ts >= day(9))
    project.configure(checks=["calibration"])
    project.write("a.parquet", rows.assign(score=rows.score.mask(moved, 0.5 + (rows.score - 0.5) / 5)))
    run = project.refresh()
    (incident,) = run.incidents.open
    assert (incident.check_name, incident.group, incident.onset_window) == ("prediction_shift", "race=B", day(9))
    assert incident.metric == "score_distribution" and incident.observed == pytest.approx(0.3, abs=0.07)
    assert "cannot tell whether the scores are still right" in describe(incident, run.monitor)
    project.configure(watch={"prediction_shift": 0.5})
    assert project.refresh().incidents.withdrawn == [incident]


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "store", "m") as opened:
        yield opened


def simulated_totals(shape, days, *changes):
    (block,) = shape.blocks(days, changes, np.random.default_rng(0))
    return block


def without(block, cells, windows):
    totals = block.totals.map(np.copy)
    for values in totals.columns.values():
        values[cells, windows] = 0
    return replace(block, totals=totals)


@pytest.mark.slow
def test_resuming_from_checkpoints_gives_what_one_pass_does(store, tmp_path):
    shape, lower = Shape(groups=("race", "sex")), Scores.logit_normal(-1.5)
    changes = (Change("race=C", 0.1, scores=lower, day=5, until=20), Change("race=E", 0.1, day=50))
    # Race A comes late, which changes every group's number, and race F goes.
    block = without(without(simulated_totals(shape, 80, *changes), slice(2), slice(30)), slice(10, 12), slice(60, 70))
    for first, stop in ((0, 10), (10, 29), (29, 31), (31, 65), (67, 72), (65, 67), (72, 80)):
        update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block.part(first, stop)))
    with open_store(tmp_path / "fresh", "m") as fresh:
        expected = update_incidents(fresh, shape.monitor, NOW, store_totals(fresh, shape, block)).current

    def facts(incidents):
        return sorted(
            repr([round(v, 9) if isinstance(v, float) else v for v in vars(replace(i, incident_id="")).values()])
            for i in incidents
        )

    assert facts(stored_incidents(store)) == facts(expected)
    assert {incident.kind for incident in expected} == {"scores", "parity", "shift", "silence"}
    assert not store.records("FROM own(withdrawn_incidents)")


def test_a_new_day_reads_one_window_and_the_state_stays_small(store, monkeypatch):
    shape, read = Shape(), []
    block = simulated_totals(shape, 365)
    update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block.part(0, 364)))
    blocks = history.History.blocks
    monkeypatch.setattr(history.History, "blocks", lambda *a: (read.append(a[2] - a[1]), blocks(*a))[1])
    update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block.part(364)))
    update_incidents(store, shape.monitor, NOW, None)
    assert read == [1]
    assert len(store.records("FROM own(detector_states)")) <= 12


def test_an_open_incident_follows_the_current_size_of_its_gap(store):
    shape = Shape(settings={"checks": {"calibration": 0.02}})
    block = simulated_totals(shape, 108, Change("race=C", 0.05), Change("race=C", 0.1, day=100))
    (before,) = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block.part(0, 100))).open
    (after,) = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block.part(100))).open
    assert before.observed_low < 0.05 < before.observed_high and after.observed_low < 0.1 < after.observed_high
    assert after.incident_id == before.incident_id and after.clearly_worse_than(before.observed_high)


def test_an_incident_names_the_scores_at_which_a_slope_is_wrong(store):
    shape = Shape(settings={"checks": {"calibration": 0.02}})
    block = simulated_totals(shape, 10, Change("race=A", 0.05, "slope"))
    (incident,) = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block)).open
    assert incident.direction == "above" and incident.score_low <= 0.1 and 0.35 <= incident.score_high <= 0.5
    assert "mostly at scores from" in describe(incident, shape.monitor)


def vanished(store, shape, block):
    incidents = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block)).current
    return [(i.group, i.onset_window, i.resolved_window, len(i.explains)) for i in incidents if i.kind == "silence"]


def test_a_group_that_vanishes_is_one_incident_until_it_returns(store):
    shape = Shape(groups=("race", "sex"))
    block = without(simulated_totals(shape, 40), slice(12, 14), slice(20, 30))
    assert vanished(store, shape, block) == [("race=G", day(20), day(30), 2)]


def test_rare_groups_and_those_that_rest_at_weekends_do_not_vanish(store):
    shape = Shape(rows_per_day={"A": 3000, "B": 1000, "C": 0.2})
    assert vanished(store, shape, without(simulated_totals(shape, 200), 1, np.arange(200) % 7 >= 5)) == []


@pytest.mark.slow
def test_history_is_not_silence(project):
    project.write("b.parquet", simulated_log(900, day=10, days=10))
    assert open_now(project, NOW) == []
    project.write("a.parquet", simulated_log(900, days=10))
    assert open_now(project, NOW + timedelta(days=30)) == []
    project.write("c.parquet", simulated_log(900, day=20, days=10).assign(label=np.nan))
    assert open_now(project, NOW + timedelta(days=60)) == []
    assert open_now(project, NOW + timedelta(days=400)) == []


@pytest.mark.slow
def test_a_live_log_that_stops_is_an_incident_until_it_resumes(project):
    project.write("a.parquet", simulated_log(1500, days=15))
    assert open_now(project, day(15, 6)) == open_now(project, day(16, 6)) == []
    project.write("older.parquet", simulated_log(100, day=0, seed=1).assign(ts=day(-1), id=-1 - np.arange(100)))
    (incident,) = project.refresh(day(17, 6)).incidents.opened
    assert (incident.check_name, incident.kind, incident.onset_window) == ("logs_stopped", "silence", day(15))
    project.write("stray.parquet", simulated_log(1, day=17).assign(ts=day(17)))
    assert project.refresh(day(17, 7)).incidents.open == [incident]
    project.write("b.parquet", simulated_log(500, day=15, days=5))
    (resolved,) = project.refresh(day(20, 6)).incidents.current
    assert (resolved.incident_id, resolved.resolution) == (incident.incident_id, "resumed")


def test_a_stop_is_seen_although_the_run_also_finds_rows_from_before_it(project):
    project.write("a.parquet", simulated_log(1500, days=15))
    assert open_now(project, day(15, 6)) == []
    project.write("b.parquet", simulated_log(200, day=15, days=2))
    assert open_now(project, day(30)) == [("logs_stopped", "everyone")]


@pytest.mark.parametrize("keys", [{"schedule": "0 6 * * *"}, {"watch": {"logs_stopped": "2d"}}], ids=str)
def test_where_rows_are_expected_even_history_must_go_on(project, keys):
    project.configure(**keys)
    project.write("a.parquet", simulated_log(1500, days=15))
    assert open_now(project, NOW) == []
    assert open_now(project, NOW + timedelta(days=3)) == [("logs_stopped", "everyone")]


def test_nights_and_weekends_are_not_silence(project):
    rows = simulated_log(5000, days=12)
    project.configure(window="hour", watch={"logs_stopped": "3h"}, checks=["independence"])
    project.write("a.parquet", rows[rows.ts.dt.hour.between(9, 16) & (rows.ts.dt.day_of_week < 5)])
    assert open_now(project, day(11, 17)) == open_now(project, day(14, 11)) == []
    assert open_now(project, day(14, 13)) == [("logs_stopped", "everyone")]


@pytest.mark.slow
def test_labels_that_are_overdue_are_an_incident_until_they_come(project):
    rows = simulated_log(3000, days=30)
    project.configure(label_delay="5d")
    project.write("a.parquet", rows[rows.ts < day(25)].assign(label=rows.label.where(rows.ts < day(20))))
    assert open_now(project, day(25, 6)) == []
    project.write("a.parquet", rows.assign(label=rows.label.where(rows.ts < day(20))))
    (incident,) = project.refresh(day(30, 6)).incidents.open
    assert (incident.check_name, incident.onset_window) == ("labels_stopped", day(20))
    project.write("a.parquet", rows.assign(label=rows.label.where(rows.ts < day(25))))
    assert [incident.resolution for incident in project.refresh(day(30, 7)).incidents.current] == ["resumed"]


@pytest.mark.slow
def test_without_a_delay_labels_have_stopped_when_they_fall_behind_their_own_pace(project):
    rows = simulated_log(4000, days=40)

    def deliver(today, labelled):
        project.write("a.parquet", rows.assign(label=rows.label.where(rows.ts < day(labelled)))[rows.ts < day(today)])
        return open_now(project, day(today, 6))

    assert deliver(20, 8) == deliver(30, 18) == []
    assert deliver(40, 18) == [("labels_stopped", "everyone")]


@pytest.mark.slow
@pytest.mark.parametrize("delay", ["2d", None])
def test_labels_that_stop_in_one_segment_name_it_until_they_stop_in_all(project, delay):
    rows = simulated_log(6000, days=50).assign(site=lambda rows: np.where(rows.index % 2, "north", "south"))
    project.configure(label_delay=delay, segments=["site"], checks=["calibration"])

    def deliver(today, north_until, south_until):
        has_label = rows.ts < np.where(rows.site == "north", day(north_until), day(south_until))
        project.write("a.parquet", rows.assign(label=rows.label.where(has_label))[rows.ts < day(today)])
        return project.refresh(day(today, 6)).incidents.open

    assert deliver(17, 15, 15) == []
    (incident,) = deliver(30, 15, 27)
    assert describe(incident, load_project(project.config).monitor("m")).startswith("labels_stopped in site=north.")
    assert list(project.sql("SELECT segment FROM incidents").segment) == ["site=north"]
    (later,) = deliver(50, 15, 27)
    assert later.segment is None
    assert later.incident_id != incident.incident_id
    assert deliver(50, 15, 27) == [later]
    assert list(project.sql("SELECT resolution FROM incidents WHERE segment NOT NULL").resolution) == ["merged"]


def test_a_feed_of_events_that_goes_stale_is_an_incident(project):
    rows = simulated_log(3000, days=30)
    project.configure(labels="events/*", missing_label=0, label_delay="2d", label_time="at")
    project.write("a.parquet", rows.drop(columns="label"))
    events = rows[(rows.label == 1) & (rows.ts < day(20))]
    project.write("../events/a.parquet", events[["id", "label"]].assign(at=events.ts))
    assert open_now(project, day(30, 6)) == [("labels_stopped", "everyone")]


def test_a_feed_of_events_may_rest_at_weekends(project):
    rows = simulated_log(3000, days=26)
    rows = rows[rows.ts.dt.day_of_week < 5]
    project.configure(labels="events/*", missing_label=0, label_delay="3d", label_time="at")
    project.write("a.parquet", rows.drop(columns="label"))
    project.write("../events/a.parquet", rows.loc[rows.label == 1, ["id", "label"]].assign(at=rows.ts))
    assert open_now(project, day(28, 6)) == []


@pytest.mark.slow
def test_in_history_labels_are_due_by_the_logs_own_clock(project):
    rows = simulated_log(3000, days=30)
    project.configure(label_delay="10d")
    project.write("a.parquet", rows.assign(label=rows.label.where(rows.ts < day(20))))
    assert open_now(project, NOW) == []
    project.write("a.parquet", rows.assign(label=rows.label.where(rows.ts < day(10))))
    assert open_now(project, NOW) == [("labels_stopped", "everyone")]
    project.write("a.parquet", rows)
    assert project.refresh(NOW).incidents.current == []


def test_the_smallest_detectable_drift_is_found_within_a_month_about_half_of_the_time(store):
    shape = Shape()
    store_totals(store, shape, simulated_totals(shape, 40))
    store.append_query("windows", "SELECT model_version, window_start, n_rows, tolerance FROM own(window_totals)")
    found = {(entry.check_name, entry.group): entry for entry in smallest_detectable(store, shape.monitor)}
    for race in "AG":
        drift = Change(f"race={race}", found["calibration", f"race={race}"].smallest, day=10)
        assert 0.35 < np.mean([bool(shape.episodes(40, [drift], np.random.default_rng(k))) for k in range(100)]) < 0.7
    assert 0.1 < found["independence", "race=B"].smallest < found["independence", "race=G"].smallest < 0.16
    assert 0.8 > found["four_fifths", "race=B"].smallest > found["four_fifths", "race=G"].smallest > 0.65
    assert found["calibration", "race=G"].rows_per_month == pytest.approx(3000, rel=0.06)


@pytest.mark.slow
def test_the_smallest_detectable_drift_needs_no_pandas_and_knows_when_there_is_none(project):
    rows = simulated_log(3000, days=10)
    project.write("a.parquet", rows.assign(race=rows.race.mask(rows.id == 0)))
    monitor = project.refresh().monitor
    with open_published(project.store) as published:
        found = smallest_detectable(MonitorTables.published(published, "m"), monitor)
    missing = [entry for entry in found if entry.group_values == [None]]
    assert [entry.smallest for entry in missing] == [None] * 4
    program = (
        "import sys; from fairmon.config import load_project; from fairmon.incidents.power import smallest_detectable\n"
        "from fairmon.store.published import open_published; project = load_project(sys.argv[1])\n"
        "from fairmon.store.tables import MonitorTables as T\n"
        "with open_published(project.store) as c:\n"
        "    assert smallest_detectable(T.published(c, 'm'), project.monitor('m'))\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, project.config], check=True)


@pytest.mark.parametrize(
    ("watch", "message"),
    [
        ({"prediction_shift": 10}, "between 0 and 1"),
        ({"logs_stopped": "soon"}, "watch.logs_stopped: write hours"),
        ({"baseline": "0d"}, "must be longer"),
        ({"shift_false_alarms_per_year": 0}, "greater than 0"),
        ({"log_stopped": "2d"}, "logs_stopped"),
    ],
)
def test_bad_settings_are_named(project, watch, message):
    project.configure(watch=watch)
    with pytest.raises(fairmon.InputError, match=message):
        load_project(project.config)


def shifts(project):
    return [(i.group, i.onset_window) for i in project.refresh().incidents.current if i.kind == "shift"]


def without_baseline(project):
    with open_published(project.store) as published:
        return [missing.group for missing in groups_without_baseline(MonitorTables.published(published, "m"))]


@pytest.mark.parametrize(("n", "days"), [(6, 1), (330, 1), (120, 40)], ids=["six", "a load test", "a trickle"])
def test_requests_before_launch_do_not_become_the_baseline(project, n, days):
    project.configure(label=None, checks=["independence"], watch={"group_vanished": False})
    trial, rows = simulated_log(n, days=days).assign(score=0.99), simulated_log(24_000, day=50, days=40)
    project.write("a.parquet", pd.concat([trial, rows.assign(score=rows.score / np.where(rows.ts < day(85), 1, 2))]))
    assert shifts(project) == [("everyone", day(85))]


@pytest.mark.slow
def test_a_new_small_group_is_listed_until_it_has_a_baseline_and_is_watched_from_then(project):
    project.configure(label=None, checks=["independence"])
    project.write("a.parquet", simulated_log(6))
    assert shifts(project) == [] and without_baseline(project)[0] == "everyone"
    small = simulated_log(300, day=10, days=100, seed=1).assign(race="D", id=-1 - np.arange(300))
    project.write("b.parquet", pd.concat([simulated_log(6000, day=1, days=39), small[small.ts < day(40)]]))
    assert shifts(project) == [] and without_baseline(project) == ["race=D"]
    small = small.assign(score=small.score / np.where(small.ts < day(80), 1, 10))
    project.write("c.parquet", pd.concat([simulated_log(6000, day=40, days=70), small[small.ts >= day(40)]]))
    assert [group for group, _ in shifts(project)] == ["race=D"] and without_baseline(project) == []


@pytest.mark.slow
@pytest.mark.parametrize("capacity", [0.01, 0.99])
@pytest.mark.parametrize("purpose", ["assistive", "punitive", "hiring"])
def test_each_purpose_opens_an_incident_for_a_group_that_never_gets_the_good_decision(project, purpose, capacity):
    rows = simulated_log(30_000, days=6)
    is_favoured = (np.random.default_rng(5).random(len(rows)) < capacity) & (rows.race != "B")
    project.configure(purpose=purpose, decision="d", favorable=int(purpose != "punitive"))
    project.write("a.parquet", rows.assign(d=(is_favoured != (purpose == "punitive")).astype(int)))
    assert {incident.group for incident in project.refresh().incidents.open} == {"race=B"}


@pytest.mark.slow
def test_a_silence_that_only_the_settings_end_is_no_all_clear(project):
    project.write("a.parquet", simulated_log(1500, days=15))
    assert open_now(project, day(15, 6)) == [] and open_now(project, day(20)) == [("logs_stopped", "everyone")]
    project.configure(watch={"logs_stopped": "30d"})
    run = project.refresh(day(21))
    (incident,) = run.incidents.resolved
    assert not incident.is_all_clear and "no all-clear" in describe(incident, run.monitor)


def test_a_stray_row_of_a_vanished_group_is_no_return(store):
    shape = Shape(rows_per_day={"A": 3000, "B": 1000})
    store_totals(store, shape, without(simulated_totals(shape, 25), 1, slice(20, 25)))
    trickle = simulated_totals(Shape(rows_per_day={"A": 3000, "B": 2}), 60).part(25)
    assert vanished(store, shape, trickle) == [("race=B", day(20), None, 0)]


@pytest.mark.parametrize(("rows_per_day", "expected"), [({"A": 1970, "B": 30}, ["race=B"]), ({"A": 50_000}, [])])
def test_a_group_that_falls_to_a_trickle_has_vanished_but_not_one_that_is_outgrown(store, rows_per_day, expected):
    shape = Shape(rows_per_day={"A": 1000, "B": 1000})
    store_totals(store, shape, simulated_totals(shape, 20))
    later = Shape(rows_per_day=shape.rows_per_day | rows_per_day)
    update_incidents(store, shape.monitor, NOW, store_totals(store, shape, simulated_totals(later, 30).part(20)))
    assert [i.group for i in stored_incidents(store) if i.kind == "silence"] == expected


def test_an_opposite_fault_within_an_open_incident_is_one_incident(store):
    shape = Shape(rows_per_day={"A": 900, "B": 450, "C": 150}, settings={"checks": {"calibration": 0.02}})
    block = simulated_totals(shape, 100, Change(ecce=0.08, day=10), Change("race=C", -0.1, day=60))
    found = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block)).current
    assert [(i.group, i.direction, i.resolution) for i in found] == [
        ("everyone", "above", None),
        ("race=C", "below", None),
    ]


def test_an_old_incident_keeps_its_group_when_part_of_it_mends(store):
    shape = Shape(rows_per_day={"A": 600, "B": 600, "C": 600}, settings={"checks": {"calibration": 0.02}})
    block = simulated_totals(shape, 200, Change(ecce=0.08, day=10), Change("race=C", -0.015, day=45))
    found = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, block)).current
    assert [(i.group, i.resolution) for i in found] == [("everyone", None)]


def test_a_fault_that_begins_after_a_corrected_one_is_another_incident(store):
    shape = Shape(settings={"checks": {"calibration": 0.02}})
    mistaken = simulated_totals(shape, 5, Change("race=C", 0.1))
    (old,) = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, mistaken)).open
    for table in ("window_totals", "group_totals"):
        store.clear(table)
    corrected = simulated_totals(shape, 20, Change("race=C", 0.1, day=15))
    changes = update_incidents(store, shape.monitor, NOW, store_totals(store, shape, corrected))
    assert changes.withdrawn == [old] and [incident.onset_window for incident in changes.opened] == [day(15)]


def test_a_group_has_not_vanished_when_its_burst_is_over(store):
    usual, burst = (Shape(rows_per_day={"A": 1000, "B": rows}) for rows in (30, 20_000))
    for shape, first, stop in ((usual, 0, 20), (burst, 20, 21), (usual, 21, 40)):
        store_totals(store, shape, simulated_totals(shape, stop).part(first))
    assert [i for i in update_incidents(store, usual.monitor, NOW, day(0)).current if i.kind == "silence"] == []
