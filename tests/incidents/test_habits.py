"""Logs with habits: weekly patterns, groups that take turns, rows that come late, and a freak weight now and then."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from fairmon.incidents.alerts.actions import Action, record
from fairmon.incidents.baselines import groups_without_baseline
from fairmon.incidents.update import update_incidents
from fairmon.metrics.totals import BIN_EDGES
from fairmon.monitor.blind_spots import late_rows
from fairmon.store.private import open_store
from tests.simulation.totals import FIRST_DAY, NOW, Change, Scores, Shape, nights, store_totals, taking_turns, weekends

SMALL = Shape(rows_per_day={"A": 1500, "B": 1000, "C": 1000}, settings={"checks": {"independence": "auto"}})
HIGHER, USUAL, LOWER, LOWEST = (Scores.logit_normal(mean) for mean in (0.4, -0.5, -1.4, -2.3))
WEEKENDS = Change(scores=LOWER, at=weekends)


def day(number):
    return FIRST_DAY + timedelta(days=number)


def episodes(shape, days, *changes, check="prediction_shift"):
    return shape.episodes(days, changes, np.random.default_rng(0), check)


def totals(shape, days, *changes):
    (block,) = shape.blocks(days, changes, np.random.default_rng(0))
    return block


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "store", "m") as opened:
        yield opened


def update(store, shape, block, version="", now=NOW):
    return update_incidents(store, shape.monitor, now, store_totals(store, shape, block, version))


@pytest.mark.parametrize(
    ("window", "pattern"),
    [
        ("day", WEEKENDS),
        ("day", replace(WEEKENDS, who="race=B")),
        ("day", Change(scores=LOWEST, at=lambda days: weekends(days + 5))),
        ("day", Change(scores=LOWEST, day=2, until=3)),
        ("hour", Change(scores=LOWEST, at=nights)),
        ("hour", WEEKENDS),
    ],
    ids=["weekends", "one group's", "starting on one", "an outage in the first week", "nights", "weekends by the hour"],
)
def test_a_weekly_pattern_is_no_shift(window, pattern):
    assert episodes(replace(SMALL, window=window), 45, pattern) == []


@pytest.mark.parametrize(("weekdays", "weekend"), [(LOWER, LOWEST), (HIGHER, USUAL)])
@pytest.mark.parametrize("first", [35, 40], ids=["Monday", "Saturday"])
def test_a_shift_on_top_of_a_pattern_is_found_at_once_measured_and_resolved(store, weekdays, weekend, first):
    fault = Change("race=C", scores=weekdays, day=first, until=50)
    block = totals(SMALL, 70, WEEKENDS, fault, replace(fault, scores=weekend, at=weekends))
    (opened,) = (i for i in update(store, SMALL, block.part(0, first + 1)).open if i.kind == "shift")
    assert (opened.group, opened.opened_window) == ("race=C", day(first))
    assert opened.observed == pytest.approx(0.25, abs=0.06) and (opened.direction == "above") == (weekdays is HIGHER)
    (over,) = (i for i in update(store, SMALL, block.part(first + 1)).current if i.kind == "shift")
    assert over.is_all_clear and over.observed == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(("rows", "first"), [(300, 3), (100, 8), (100, 15)])
def test_the_days_that_an_early_shift_takes_to_show_do_not_become_a_pattern(rows, first):
    shape = replace(SMALL, rows_per_day={"A": 2000, "C": rows})
    (episode,) = episodes(shape, 90, Change("race=C", scores=Scores.logit_normal(-1.7), day=first, until=40))
    assert abs(episode.onset - first) <= 1 and 40 <= episode.resolved <= 55


def test_a_monthly_batch_is_compared_on_whatever_weekday_it_falls(store):
    block = totals(SMALL, 61, Change("race=C", scores=LOWEST, day=60))
    found = [update(store, SMALL, block.part(first, first + 1)).opened for first in (0, 30, 60)][-1]
    assert [incident.group for incident in found if incident.kind == "shift"] == ["race=C"]


def test_a_new_model_is_watched_in_its_first_week_unless_the_old_one_had_a_pattern(store, tmp_path):
    new, fault = Change(scores=HIGHER, day=28), Change("race=C", scores=USUAL, day=31)
    steady, weekly = (
        totals(SMALL, 32, new, fault),
        totals(SMALL, 50, WEEKENDS, new, replace(new, scores=USUAL, at=weekends)),
    )
    with open_store(tmp_path / "other", "m") as other:
        for own, block, expected in ((store, steady, [("race=C", day(31))]), (other, weekly, [])):
            update(own, SMALL, block.part(0, 28), "old")
            found = update(own, SMALL, block.part(28), "new").current
            assert [(i.group, i.opened_window) for i in found if i.kind == "shift"] == expected


@pytest.mark.parametrize(
    ("who", "onset", "release"),
    [("everyone", 30, 40), ("everyone", 37, 40), ("race=C", 40, 40)],
    ids=["an old shift", "a shift of this week", "a shift that comes with it"],
)
def test_a_version_that_comes_on_a_saturday_is_no_new_model_for_the_weekends_scores(store, who, onset, release):
    fault = Change(scores=LOWER, day=onset) if who == "everyone" else Change(who, scores=LOWER, day=onset)
    block = totals(SMALL, 44, WEEKENDS, fault, replace(fault, scores=LOWEST, at=weekends))
    store_totals(store, SMALL, block.part(0, release), "2.0")
    changes = update_incidents(store, SMALL.monitor, NOW, store_totals(store, SMALL, block.part(release), "2.0.1"))
    shifts = [(i.group, i.onset_window, i.resolution) for i in changes.current if i.kind == "shift"]
    assert shifts == [(who, day(onset), None)]


def test_the_first_week_is_named_as_one_without_a_baseline(store):
    block = totals(SMALL, 8)
    update(store, SMALL, block.part(0, 6))
    assert [missing.group for missing in groups_without_baseline(store)] == ["everyone"]
    update(store, SMALL, block.part(6))
    assert groups_without_baseline(store) == []


@pytest.mark.parametrize("swing", [taking_turns(0, 1, 2, every=3), taking_turns(0, 0, 4, every=7)], ids=["3", "7"])
def test_groups_that_take_turns_are_compared(swing):
    shape = replace(SMALL, swing=swing)
    (episode,) = episodes(shape, 140, Change("race=C", scores=LOWER, day=40, until=80), check="independence")
    assert shape.name(episode) == "race=C" and 40 <= episode.opened <= 54 and 80 <= episode.resolved <= 110
    assert episodes(shape, 140, Change(scores=LOWEST, day=44), check="independence") == []


def test_a_gap_between_groups_that_take_turns_has_its_figures_from_the_first_run_that_shows_it(store):
    shape = replace(SMALL, swing=taking_turns(0, 1, 2, every=3))
    block = totals(shape, 12, Change("race=C", scores=LOWER))
    update(store, shape, block.part(0, 4))
    (incident,) = update(store, shape, block.part(4, 6)).open
    assert (incident.group, incident.observed) == ("race=C", pytest.approx(0.2, abs=0.05))


@pytest.mark.parametrize("check", ["calibration", "independence", "prediction_shift"])
@pytest.mark.parametrize(("window", "weight"), [(0, 1e5), (30, 1e5), (30, 300), (30, 1e12)])
def test_a_freak_weight_spoils_only_its_own_window(check, window, weight):
    shape = replace(SMALL, settings={"weight": "w"})
    block = totals(shape, 45, Change("race=C", 0.15, scores=LOWER, day=35))
    sums, score = block.totals, block.totals.bin_score[2, window, 18] / block.totals.bin_weight[2, window, 18]
    sums.state_rows[2, window, 1] += 1
    sums.state_weight[2, window, 1] += weight
    sums.state_squares[2, window, 1] += weight**2
    sums.bin_weight[2, window, 18] += weight
    sums.bin_score[2, window, 18] += weight * score
    sums.residual_squares[2, window] += (weight * score) ** 2
    (detector,) = shape.detectors([check])
    detector.feed(block)
    (episode,) = detector.episodes
    assert shape.name(episode) == "race=C" and 35 <= episode.opened <= 37


def accept(store, incident):
    record(
        store, Action(incident_id=incident.incident_id, action="accepted", actor="Ana", reason="Meant", acted_at=NOW)
    )


@pytest.mark.parametrize("who", ["race=A", "race=C"])
def test_a_group_that_falls_back_from_an_accepted_shift_is_named(store, who):
    shape = replace(SMALL, settings={"checks": {"calibration": "auto"}})
    back = Change(who, scores=Scores.logit_normal(-0.7), day=70, until=100)
    block = totals(shape, 150, Change(scores=Scores.logit_normal(0.05), day=30, until=125), back)
    accept(store, *update(store, shape, block.part(0, 50)).open)
    whole, part = update(store, shape, block.part(50, 99)).open
    assert (whole.group, part.group, part.onset_window, part.direction) == ("everyone", who, day(70), "below")
    assert part.observed == pytest.approx(0.21, abs=0.03)
    changes = update(store, shape, block.part(99))
    assert [(i.incident_id, i.is_all_clear) for i in changes.current] == [(i.incident_id, True) for i in (whole, part)]


def without_late_rows(block, what, n_windows):
    """As a run finds it. The declines, or race C's rows, of the last few windows have yet to come."""
    sums, late = block.totals.map(np.copy), slice(-n_windows, None)
    if what == "race C":
        for values in sums.columns.values():
            values[2, late] = 0
    else:
        for values in (sums.state_rows, sums.state_weight, sums.state_squares):
            values[:, late, ::2] = 0
        sums.bin_all_weight[:, late, BIN_EDGES <= 0.5] = 0
    return replace(block, totals=sums)


def opened_by_daily_runs(store, days, arrived):
    opened = []
    for today in days:
        for table in ("window_totals", "group_totals"):
            store.clear(table)
        changes = update(store, SMALL, arrived(today), now=day(today + 0.25))
        opened += [(i.check_name, i.group, i.onset_window, today) for i in changes.opened]
    return opened


@pytest.mark.slow
@pytest.mark.parametrize(("what", "lateness"), [("declines", 1), ("declines", 2), ("race C", 2)])
def test_rows_that_are_always_late_open_nothing_and_a_shift_is_found_once_they_are_in(store, what, lateness):
    block = totals(SMALL, 30, Change("race=B", scores=HIGHER, day=22))
    opened = opened_by_daily_runs(
        store, range(20, 24 + lateness), lambda n: without_late_rows(block.part(0, n), what, lateness)
    )
    shifts = [found for found in opened if found[0] != "independence"]
    assert shifts == [("prediction_shift", "race=B", day(22), 23 + lateness * (what == "declines"))]


@pytest.mark.slow
@pytest.mark.parametrize("what", ["declines", "race C"])
def test_late_rows_open_nothing_in_a_log_that_is_watched_from_its_start(store, what):
    block = totals(SMALL, 21)
    days = (2, 8, 9, 15, 16, 20, 21)
    assert opened_by_daily_runs(store, days, lambda n: without_late_rows(block.part(0, n), what, 1)) == []


def test_one_late_delivery_makes_nothing_wait_later(store):
    block = totals(SMALL, 30)

    def arrived(today):
        return without_late_rows(block.part(0, today), "declines", 1) if today in (23, 25) else block.part(0, today)

    assert [found[-1] for found in opened_by_daily_runs(store, (20, 23, 24, 25), arrived)] == [23, 25]


def test_repairs_of_old_windows_make_nothing_wait(store):
    block, lacking = totals(SMALL, 64, Change("race=B", scores=HIGHER, day=63)), {45: 30, 60: 45}

    def arrived(today):
        part = block.part(0, today)
        sums = part.totals.map(np.copy)
        if outage := lacking.get(today):
            for name, values in without_late_rows(part, "declines", today).totals.columns.items():
                sums.columns[name][:, outage] = values[:, outage]
        return replace(part, totals=sums)

    opened = opened_by_daily_runs(store, (25, 45, 46, 60, 61, 64), arrived)
    assert [found[-1] for found in opened if found[0] == "prediction_shift"] == [45, 60, 64]


def test_a_group_that_is_missing_at_the_first_run_has_vanished_if_its_rows_do_not_come(store):
    update(store, SMALL, without_late_rows(totals(SMALL, 20), "race C", 2), now=day(20.25))
    assert "group_vanished" in late_rows(store)[0].checks
    waits, found = (update_incidents(store, SMALL.monitor, day(today), None).open for today in (20.5, 22.1))
    assert waits == [] and ("group_vanished", "race=C") in [(i.check_name, i.group) for i in found]
    assert late_rows(store) == []
