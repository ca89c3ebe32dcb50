"""The watch `early_calibration`."""

import json
from dataclasses import replace
from datetime import datetime

import duckdb
import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.incidents.early.curve import ArrivalCurve
from fairmon.incidents.early.evidence import YoungVintages
from fairmon.incidents.early.replay import ProvenGap
from fairmon.incidents.early.steps import Steps
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.wording import describe, next_step
from fairmon.monitor.early_blind_spots import early_blind_spots
from fairmon.store.private import open_store
from tests.simulation.vintages import FIRST_DAY, Book, gamma_curve, loans
from tests.support import Project

USUAL, SOONER, LATER = (gamma_curve(mean, delay=30) for mean in (10, 6, 15))
EVENTS = {"labels": "events/*", "missing_label": 0}


def book(days=130, **changes):
    return Book(**{"days": days, "delay": 30, "curve": lambda *_: USUAL} | changes)


def drift(gap, start=100, race="B"):
    return lambda cell, day: gap * (day >= start and race in (None, cell["race"]))


def day(number):
    return (FIRST_DAY + pd.Timedelta(days=number)).to_pydatetime()


@pytest.mark.parametrize("unit", ["hour", "day", "week", "month", "quarter", "year"])
def test_steps_are_those_of_date_trunc(unit):
    times = [datetime(2023, 12, 31, 23, 59), datetime(2024, 1, 1), datetime(2024, 2, 29, 7, 30), datetime(2025, 8, 17)]
    steps = Steps(unit, 3)
    for time in times:
        ((start,),) = duckdb.sql(f"SELECT date_trunc('{unit}', TIMESTAMP '{time}')::TIMESTAMP").fetchall()
        assert steps.start(steps.number(time)) == start


def test_each_group_has_its_own_curve_and_the_stated_uncertainty_is_true():
    simulated = book(100, curve=lambda cell, *_: LATER if cell["race"] == "B" else USUAL)
    vintages = simulated.vintages(0)
    curve = ArrivalCurve.learn(vintages, 99, 1, np.ones((8, 100), bool), np.zeros(8, int))
    truth = np.array([np.cumsum(simulated.curve(cell, 0, 0)) for cell in simulated.cells])[:, None, 5:20]
    z = (curve.share[..., 5:20] - truth) / np.sqrt(truth * (1 - truth) / curve.n_events[..., 5:20])
    assert 0.7 < np.sqrt(np.mean(z**2)) < 1.3


@pytest.mark.parametrize(("gap", "race"), [(0.06, "B"), (-0.06, "B"), (0.06, None), (-0.06, None)])
def test_a_drift_is_one_warning_long_before_its_labels_are_complete(gap, race):
    simulated = book(gap=drift(gap, race=race))
    (warning,) = found = simulated.warnings(0)
    assert simulated.named(found) == [("race=B" if race else "everyone", np.sign(gap))]
    assert abs(warning.onset - 100) <= 2 and 100 <= warning.opened < 115
    assert abs(warning.figures.gap - 0.06) < 0.015


def test_nothing_later_changes_when_a_warning_opens():
    simulated = book(gap=drift(0.06))
    (warning,), vintages = simulated.warnings(1), simulated.vintages(1)
    assert simulated.warnings_on(warning.opened - 1, vintages, lambda *_: 1) == []
    assert [each.opened for each in simulated.warnings_on(warning.opened, vintages, lambda *_: 1)] == [warning.opened]


@pytest.mark.parametrize("race", ["A", None])
def test_labels_with_true_times_that_are_still_on_their_way_raise_no_warning(race):
    def delivered(cell, days):
        return min((days + 1) / 5, 1) if race in (None, cell["race"]) else 1

    assert book().warnings_on(120, book().vintages(0), delivered) == []


def backlog(cell, day):
    return 110 + (day - 100) // 2 if 100 <= day < 120 else day


@pytest.mark.parametrize(
    "case",
    [
        {"stamp": lambda cell, day: day + -day % 7},
        {"stamp": lambda cell, day: day + 5 * (day > 100)},
        {"stamp": backlog, "curve": lambda cell, *_: LATER if cell["race"] == "B" else SOONER},
        {"stamp": lambda cell, day: backlog(cell, day) if cell["race"] == "B" else day},
        {"stamp": lambda cell, day: backlog(cell, day) if cell["product"] == "x" else day, "products": ("x", "y")},
        {"gap": drift(0.05, start=0)},
    ],
    ids=["batches", "late", "backlog", "one group's backlog", "one segment's backlog", "shown by mature labels"],
)
def test_neither_the_feed_nor_old_news_raises_a_warning(case):
    assert book(**case).warnings(0) == []


@pytest.mark.slow
def test_a_lasting_change_of_timing_is_withdrawn_and_does_not_come_back():
    simulated = book(260, curve=lambda cell, band, day: SOONER if cell["race"] == "B" and day >= 100 else USUAL)
    (warning,) = simulated.warnings(0)
    assert warning.resolution == "not confirmed" and warning.ended >= warning.opened + 30


@pytest.mark.slow
def test_only_a_related_incident_confirms_and_a_gap_that_goes_on_gets_no_all_clear():
    simulated = book(200, gap=drift(0.06))
    race, sex = (simulated.groups.names.index(name) for name in ("race=B", "race=D, sex=F"))
    (confirmed,) = simulated.warnings(0, proven=[ProvenGap(race, (1,), 133, np.inf)])
    assert (confirmed.resolution, confirmed.ended) == ("confirmed", 133)
    # The rest of the group is no new drift.
    part = simulated.groups.names.index("race=B, sex=F")
    assert len(book(160, gap=drift(0.06)).warnings(0, proven=[ProvenGap(part, (1,), 133, np.inf)])) == 1
    (unproven,) = simulated.warnings(0, proven=[ProvenGap(sex, (1,), 133, np.inf)])
    assert unproven.resolution == "unproven"


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_whole_feed_that_speeds_up_blames_no_group(seed):
    simulated = book(stamp=lambda cell, day: day + int(np.clip((114 - day) / 2, 0, 7)))
    assert simulated.named(simulated.warnings(seed)) == [("everyone", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(("gap", "groups"), [(0.06, ["race=B"]), (0.3, ["race=B, sex=F", "race=B, sex=M"])])
def test_two_halves_of_a_group_are_one_warning_if_they_drift_alike(monkeypatch, gap, groups):
    def gaps(cell, day):
        return (day >= 100 and cell["race"] == "B") * (gap if cell["sex"] == "F" else 0.06)

    def blind_to_wider_groups(young, *arguments, evidence=YoungVintages.evidence):
        found = evidence(young, *arguments)
        return replace(found, strength=found.strength * (simulated.groups.depth == 2)[:, None])

    # By chance, a half can be stronger than the whole.
    monkeypatch.setattr(YoungVintages, "evidence", blind_to_wider_groups)
    simulated = book(gap=gaps)
    assert simulated.named(simulated.warnings(0)) == [(group, 1) for group in groups]


@pytest.mark.slow
def test_a_gap_the_other_way_is_no_all_clear():
    sooner = book(160, curve=lambda cell, band, day: SOONER if cell["race"] == "B" and day >= 100 else USUAL)
    opposite = ProvenGap(sooner.groups.names.index("race=B"), (-1,), 125, np.inf)
    assert [warning.resolution for warning in sooner.warnings(0)] == ["not confirmed"]
    assert [warning.resolution for warning in sooner.warnings(0, proven=[opposite])] == [None]
    sooner.gap = drift(-0.04)
    assert sooner.warnings(0)[0].resolution is None


def monitor(folder, **keys):
    return Project(folder, **{"label_time": "at", "label_delay": "20d", "checks": {"calibration": 0.02}} | keys)


def drifting(days, **keys):
    return loans(days, 1200, delay=20, mean=6, gap=0.15, start=45, **keys)


def deliver(project, rows, first, stop):
    """What is known of some days, in the form that the project asks for."""
    logged, is_known = rows[rows.ts.between(day(first), day(stop), "left")], rows["at"] < day(stop)
    if "labels" not in project.keys:
        project.write("all.parquet", rows.assign(label=rows.label.where(is_known), at=rows["at"].where(is_known)))
    else:
        labels = rows[is_known & (rows["at"] >= day(first)) & (rows.label != project.keys.get("missing_label"))]
        project.write(f"{first}.parquet", logged.drop(columns=["label", "at"]))
        project.write(f"../events/{first}.parquet", labels[["id", "label", "at"]])
    return warnings_by(project, stop)


def warnings_by(project, stop):
    """A confirmed warning is one part of its fault, so the run's own list does not show it."""
    project.refresh(day(stop))
    with open_store(project.store, "m") as store:
        return [incident for incident in stored_incidents(store) if incident.kind == "early"]


def blind_spots(project):
    with open_store(project.store, "m") as store:
        return [spot.text for spot in early_blind_spots(store, load_project(project.config).monitor("m"))]


@pytest.mark.slow
def test_runs_in_order_give_what_a_backfill_gives_from_the_warning_to_its_confirmation(tmp_path):
    rows, live, backfill = drifting(80), monitor(tmp_path / "live", **EVENTS), monitor(tmp_path / "all", **EVENTS)
    assert deliver(live, rows, 0, 22) == []
    assert "has not yet learnt" in blind_spots(live)[0]
    (warning,) = deliver(live, rows, 22, 55)
    assert (warning.group, warning.direction, warning.resolution) == ("race=B", "above", None)
    assert abs((warning.onset_window - day(45)).days) <= 1 and warning.observed_low < 0.15 < warning.observed_high
    settings = load_project(live.config).monitor("m")
    assert "a change in how soon labels come would look the same" in describe(warning, settings)
    assert "%" not in describe(warning, settings, figures=False) and "no retraining" in next_step(warning, settings)
    assert blind_spots(live) == []

    curves = live.sql("FROM vintage_curves WHERE group_values = ['B']")
    for point in curves.iloc[::7].itertuples():
        own = rows[(rows.race == "B") & rows.ts.between(point.vintage_start, point.vintage_end, "left")]
        ages = (own["at"].dt.floor("D") - own.ts.dt.floor("D")).dt.days
        assert point.observed == pytest.approx(((own.label == 1) & (ages < point.age_days)).mean())

    (ended,) = deliver(live, rows, 55, 80)
    assert (ended.incident_id, ended.opened_window) == (warning.incident_id, warning.opened_window)
    assert ended.resolution == "confirmed"
    deliver(backfill, rows, 0, 80)
    live.assert_publishes_the_same_as(backfill)

    backfill.configure(watch={"early_calibration": False})
    assert [incident.kind for incident in backfill.refresh(day(80)).incidents.current] == ["scores"]
    assert backfill.sql("FROM vintage_curves").empty


def with_provisional_zeros(rows):
    """Each loan is first listed as 0, and a later row corrects that."""
    return pd.concat(
        [rows[rows.label == 1].assign(label=0, at=rows.ts), rows.assign(at=rows["at"].where(rows.label == 1, rows.ts))]
    )


def listed_again(rows):
    """Half of the events are repeated a week later."""
    again = rows[(rows.label == 1) & (rows.id % 2 == 0)]
    return pd.concat([rows, again.assign(at=again["at"] + pd.Timedelta(days=7))])


FORMS = {
    "repeated events": (EVENTS, listed_again),
    "both labels": ({"labels": "events/*"}, lambda rows: rows),
    "in the log": ({}, lambda rows: rows),
    "corrected labels": ({"labels": "events/*"}, with_provisional_zeros),
    "dates, zones and hours": (
        {**EVENTS, "window": "hour", "timezone": "Asia/Tokyo"},
        lambda rows: rows.assign(at=rows["at"].dt.floor("D")),
    ),
    "weeks, weights and versions": (
        {**EVENTS, "window": "week", "weight": "w", "model_version": "v"},
        lambda rows: rows.assign(w=1 + rows.id % 3, v=np.where(rows.ts < day(30), "old", "new")),
    ),
    "selective and treated": (
        {**EVENTS, "threshold": 0.15, "labels_for_decision": 1, "treated": "t"},
        lambda rows: rows.assign(t=rows.id % 4 == 0, label=rows.label * (rows.score > 0.15) * (rows.id % 4 > 0)),
    ),
    "labels later than the delay": ({**EVENTS, "label_delay": "14d"}, lambda rows: rows),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_labels_warns_of_the_drift_and_of_nothing_else(tmp_path, form):
    keys, change = FORMS[form]
    rows = change(drifting(57))
    project = monitor(tmp_path, **keys)
    (warning,) = deliver(project, rows, 0, 57)
    assert (warning.group, warning.direction) == ("race=B", "above")
    assert day(42) <= warning.onset_window <= day(49) and warning.opened_window >= day(42)
    assert warning.model_version == ("new" if "model_version" in keys else "")


@pytest.mark.slow
def test_old_events_without_times_teach_no_curve(tmp_path):
    rows, project = loans(50, 600, delay=20, mean=6), monitor(tmp_path, **EVENTS)
    events = rows[(rows.label == 1) & (rows["at"] < day(50))]
    project.write("all.parquet", rows.drop(columns=["label", "at"]))
    project.write("../events/all.parquet", events[["id", "label"]].assign(at=events["at"].where(events.ts > day(19))))
    assert project.refresh(day(50)).incidents.current == []


@pytest.mark.slow
def test_held_windows_neither_teach_the_curve_nor_give_an_all_clear(tmp_path):
    def warnings(first_held, stop):
        project.write("all.parquet", logged.assign(x=rows.ts.between(day(first_held), day(stop), "left").astype(int)))
        return warnings_by(project, 70)

    rows, project = loans(70, 800, delay=20, mean=9), monitor(tmp_path, **EVENTS, suite="suite.json")
    zero = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "x", "max_value": 0}}
    (tmp_path / "suite.json").write_text(json.dumps({"name": "mine", "expectations": [zero]}))
    rows["at"] = rows["at"].where(rows.ts < day(40), rows.ts)
    project.write("../events/all.parquet", rows.loc[(rows.label == 1) & (rows["at"] < day(70)), ["id", "label", "at"]])
    logged = rows.drop(columns=["label", "at"])
    (cleared,) = warnings(0, 0)
    assert (cleared.group, cleared.resolution) == ("everyone", "not confirmed")
    # Events that come at once project a rate of over 100%.
    assert cleared.group_rate == 1 and cleared.observed_high == pytest.approx(1 - cleared.compared_rate)
    assert "the timing is in doubt" in describe(cleared, load_project(project.config).monitor("m"))
    assert [warning.resolution for warning in warnings(40, 70)] == [None]
    assert warnings(0, 48) == [] and "has not yet learnt" in blind_spots(project)[0]


@pytest.mark.slow
def test_the_report_draws_vintages_but_not_those_that_would_expose_a_few_people(tmp_path):
    for name, races in {"large": {"A": 0.7, "B": 0.3}, "tiny rest": {"A": 0.0005, "B": 0.9995}}.items():
        project = monitor(tmp_path / name, **EVENTS)
        deliver(project, drifting(55, races=races), 0, 55)
        page = project.folder / "report.html"
        assert dispatch(["report", "-c", str(project.config), "--output", str(page)]) in (0, 1)
        section = page.read_text().partition("A vintage is the predictions")[2].partition("</section>")[0]
        assert ("race=B" in section and "everyone" in section) == (name == "large")


@pytest.mark.slow
def test_a_monitor_that_it_cannot_serve_says_so(tmp_path):
    project = monitor(tmp_path, **EVENTS, raw_score=True, threshold=0.2, checks=None)
    assert deliver(project, drifting(3), 0, 3) == []
    assert "scores that are probabilities" in blind_spots(project)[0]
