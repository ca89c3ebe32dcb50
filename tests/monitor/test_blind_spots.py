"""A monitor that cannot see says so."""

import json

import numpy as np
import pytest

from fairmon.config import load_project
from fairmon.monitor.health import read_health
from fairmon.report.artifacts import health_page
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables


def rarely_selected(rows):
    return rows.assign(score=np.where(rows.index % 100 == 0, 0.9, 0.1))


BLIND = {
    "too few rows": ({"checks": None}, {"days": 10, "n": 6}),
    "no labels": ({"checks": None}, {"edit": lambda rows: rows.assign(label=np.nan)}),
    "one group": ({}, {"edit": lambda rows: rows.assign(race=rows["race"].where(rows["race"] == "A", "unknown"))}),
    "out of reach": ({"checks": ["independence"]}, {"edit": rarely_selected}),
    "doubtful code": (
        {"checks": ["four_fifths"]},
        {
            "n": 20000,
            "edit": lambda rows: rows.assign(score=np.where(rows["race"] == "C", 0.9, rows["score"])).replace(
                {"race": {"C": "NA"}}
            ),
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", BLIND)
def test_a_monitor_that_cannot_see_is_not_ok_anywhere(watched, cause):
    keys, log = BLIND[cause]
    watched.project.configure(**keys)
    watched.log(**log)
    watched.run()
    code, text = watched.command("status", "--exit-code")
    assert code == 3 and "it cannot see" in text.splitlines()[0] and cause in text.splitlines()[0], text
    (document,) = json.loads(watched.command("status", "--format", "json")[1])
    assert document["state"] == "blind" and cause in [spot["cause"] for spot in document["blind_spots"]]
    assert 'fairmon_blind{monitor="m"} 1.0' in watched.command("status", "--format", "prometheus")[1]
    project = load_project(watched.project.config)
    with open_published(project.store) as published:
        assert cause in health_page(read_health(MonitorTables.published(published, "m"), project)).markdown()


def test_a_pass_of_the_largest_of_some_tiny_groups_is_not_ok(watched):
    watched.project.configure(checks=["four_fifths"])
    watched.log(
        10,
        n=13,
        edit=lambda rows: rows.assign(
            race=np.where(rows.index % 13, "A", "B"), score=np.where(rows.index % 65 == 1, 0.1, 0.9)
        ),
    )
    watched.run()
    (document,) = json.loads(watched.command("status", "--format", "json")[1])
    assert document["state"] == "blind" and "cannot judge 1 of 2 groups" in document["blind_spots"][0]["text"]


def test_a_monitor_that_sees_most_groups_is_ok_and_names_what_it_leaves_out(watched):
    def add_odd_rows(rows):
        rows.loc[:1, "race"], rows.loc[2:400, "race"], rows.loc[500, "score"] = "D", "Declined", 7
        return rows

    watched.project.configure(checks={"calibration": 0.05, "independence": 0.1}, label_delay="30d")
    watched.log(2, edit=add_odd_rows)
    watched.run()
    code, text = watched.command("status", "--exit-code")
    text = " ".join(text.split())
    assert code == 0 and "calibration cannot judge any group: no recent window has its labels" in text
    assert "independence cannot judge 1 of 5 groups: there are too few rows" in text
    assert "no baseline yet" in text and "'Declined' in race" in text
    assert "5,999 of 6,000 rows used, 1 rejected" in text


def test_each_check_counts_the_groups_that_it_cannot_judge(watched):
    def tiny_d_and_unlabelled_c(rows):
        return rows.assign(race=rows["race"].mask(rows.index < 2, "D"), label=rows["label"].mask(rows["race"] == "C"))

    watched.project.configure(checks={"calibration": 0.05, "independence": 0.1}, label_delay="1h")
    watched.log(3, edit=tiny_d_and_unlabelled_c)
    watched.run()
    (text,) = watched.project.sql("FROM blind_spots WHERE cause = 'too few rows'").text
    assert "calibration cannot judge 2 of 4 groups" in text and "independence cannot judge 1 of 4 groups" in text


def with_unlabelled_group(rows):
    is_in = rows.index % 40 == 0
    return rows.assign(race=rows["race"].mask(is_in, "D"), label=rows["label"].mask(is_in))


GOES_BLIND = {
    "rejected": (["independence"], 2, lambda rows: rows.assign(score=rows["score"].mask(rows.index % 10 == 0))),
    "for race=D": ({"calibration": 0.1}, 9, with_unlabelled_group),
}


@pytest.mark.slow
@pytest.mark.parametrize("words", GOES_BLIND)
def test_a_monitor_that_goes_blind_alerts_once_and_again_when_it_sees(watched, hook, words):
    checks, days, edit = GOES_BLIND[words]
    watch = {"prediction_shift": False, "group_vanished": False}
    watched.project.configure(checks=checks, watch=watch)
    watched.log(2, n=1000)
    watched.run()
    watched.log(days, n=1000, edit=edit)
    watched.run()
    watched.run()
    (alarm,) = hook.take()
    assert alarm["title"] == "fairmon m: it cannot see" and words in alarm["message"]
    assert watched.command("status", "--exit-code")[0] == 3
    watched.days -= days
    watched.log(days, n=1000)
    watched.run()
    assert hook.titles() == ["fairmon m: watch works again"]


@pytest.mark.slow
def test_without_a_delay_labels_that_turn_partial_are_not_ok(watched):
    def partly_labelled(rows):
        return rows.assign(label=rows["label"].mask(rows.index % 7 == 0))

    watched.log(3, n=300)
    watched.run()
    watched.log(35, n=300, edit=partly_labelled)
    assert [standing.incident.check_name for standing in watched.run().standings] == ["labels_stopped"]
    assert watched.project.sql("FROM blind_spots WHERE is_blinding").cause.tolist() == ["stale labels"]


def test_windows_that_stay_short_of_labels_between_whole_ones_are_not_ok(watched):
    def thin_at_weekends(rows):
        return rows.assign(label=rows["label"].mask((rows["ts"].dt.day_of_week >= 5) & (rows.index % 5 == 0)))

    watched.project.configure(label_delay="1d")
    watched.log(11, n=500, edit=thin_at_weekends)
    watched.run()
    code, text = watched.command("status", "--exit-code")
    assert code == 3 and "stale labels" in text and "min_labelled_share" in text


@pytest.mark.slow
def test_a_url_added_while_the_monitor_is_blind_hears_of_it_once(watched, hook):
    watched.project.configure(alerts=None)
    watched.log(n=500, edit=lambda rows: rows.assign(race="A"))
    watched.run()
    watched.project.configure(alerts={"urls": [hook.url]})
    watched.run(), watched.run()
    assert hook.titles() == ["fairmon m: it cannot see"]


@pytest.mark.slow
def test_blindness_that_an_upgrade_finds_pages_nobody(watched, hook):
    watched.log(n=500, edit=lambda rows: rows.assign(race="A"))
    # As under the first release, this stores no assessment.
    watched.project.refresh()
    watched.run(), watched.run()
    assert hook.take() == [] and "it cannot see" in watched.command("status")[1]
