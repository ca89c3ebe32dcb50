"""Incidents across model versions, on simulated totals."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from fairmon.incidents.alerts.actions import Action, record, stored_standings
from fairmon.incidents.baselines import groups_without_baseline
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.update import update_incidents
from fairmon.incidents.wording import describe
from fairmon.store.private import open_store
from tests.simulation.totals import FIRST_DAY, NOW, Change, Scores, Shape, store_totals

USUAL, LOWER = Scores.logit_normal(), Scores.logit_normal(-1.7)
NEW_MODEL, NEW_MODEL_LOWER = Scores.logit_normal(0.8), Scores.logit_normal(-0.4)
FAULTS = {
    "calibration": Change("race=C", 0.12),
    "independence": Change("race=C", scores=LOWER),
    "prediction_shift": Change("race=C", scores=LOWER),
}
SHIFT_OF_C = FAULTS["prediction_shift"]


def day(number):
    return FIRST_DAY + timedelta(days=number)


class Log:
    """A monitor of one check, whose versions serve on chosen days."""

    def __init__(self, store, check):
        settings = {"checks": {"calibration" if check == "prediction_shift" else check: "auto"}}
        self.shape = Shape(rows_per_day={"A": 1500, "B": 800, "C": 500}, settings=settings)
        self.store, self.check, self.random, self.changed = store, check, np.random.default_rng(0), []

    def serve(self, version, first, stop, *changes, volume=1.0):
        (block,) = replace(self.shape, volume=volume).blocks(stop, changes, self.random)
        self.changed.append(store_totals(self.store, self.shape, block.part(first), version))
        return self

    def update(self, changed_from=None):
        changed_from, self.changed = changed_from or min(self.changed, default=None), []
        changes = update_incidents(self.store, self.shape.monitor, NOW, changed_from)
        assert not changes.withdrawn
        return [incident for incident in changes.current if incident.check_name == self.check]

    def assert_one_pass_gives_the_same(self):
        def facts(incidents):
            return [[pytest.approx(v) if isinstance(v, float) else v for v in vars(i).values()] for i in incidents]

        assert facts(self.update()) == facts(self.update(FIRST_DAY))


@pytest.fixture
def log(tmp_path, request):
    with open_store(tmp_path / "store", "m") as store:
        yield Log(store, getattr(request, "param", "prediction_shift"))


every_kind = pytest.mark.parametrize("log", FAULTS, indirect=True)


@pytest.mark.slow
@every_kind
def test_a_gap_that_outlasts_a_rename_is_one_incident_until_a_version_shows_that_it_is_gone(log):
    fault = replace(FAULTS[log.check], day=30)
    (first,) = log.serve("2.0", 0, 40, fault).update()
    (thin,) = log.serve("2.0.1", 40, 41, fault, volume=0.004).update()
    assert thin.awaiting_evidence == "new version" and "awaiting evidence" in describe(thin, log.shape.monitor)
    (lasting,) = log.serve("2.0.1", 41, 80, fault).update()
    assert (lasting.resolution, lasting.awaiting_evidence) == (None, None)
    (fixed,) = log.serve("2.1", 80, 81, volume=0.01).update()
    assert (fixed.resolution, fixed.awaiting_evidence) == (None, "new version")
    (over,) = log.serve("2.1", 81, 100).update()
    assert over.is_all_clear and (over.model_version, over.model_versions) == ("2.0", ["2.0", "2.0.1"])
    assert {(i.incident_id, i.onset_window) for i in (thin, lasting, fixed, over)} == {(first.incident_id, day(30))}
    log.assert_one_pass_gives_the_same()


@every_kind
def test_windows_that_have_lost_rows_are_no_evidence_of_recovery(log):
    log.serve("", 0, 35, replace(FAULTS[log.check], day=30)).serve("", 35, 55)
    # Too few to matter among everyone's.
    log.store.update("group_totals", "n_rejected = 15", f"window_start >= '{day(35)}' AND group_values IN (['C'], [])")
    (waiting,) = log.update()
    assert (waiting.resolution, waiting.awaiting_evidence) == (None, "lost rows")
    assert log.serve("", 55, 56, volume=0.004).update()[0].resolution is None
    assert log.serve("", 56, 70).update()[0].is_all_clear


@pytest.mark.parametrize("log", ["calibration"], indirect=True)
def test_a_group_has_not_returned_while_its_rows_are_rejected(log):
    whole, log.check = log.shape, "group_vanished"
    log.serve("", 0, 20).shape = replace(whole, rows_per_day=whole.rows_per_day | {"C": 0})
    log.serve("", 20, 25).shape = whole
    log.serve("", 25, 30).store.update("group_totals", "n_rejected = 500", f"window_start = '{day(25)}'")
    assert [incident.resolved_window for incident in log.update()] == [day(26)]


@every_kind
def test_evidence_adds_up_over_a_version_a_day(log):
    fault = replace(FAULTS[log.check], day=32)
    log.serve("first", 0, 30, volume=0.15)
    for number in range(30, 42):
        log.serve(f"build {number}", number, number + 1, fault, volume=0.15)
    (incident,) = log.update()
    assert (incident.group, incident.resolution) == ("race=C", None) and day(31) <= incident.onset_window <= day(33)


@every_kind
def test_versions_that_overlap_on_the_day_of_a_rename_open_nothing_more(log):
    fault = replace(FAULTS[log.check], day=10)
    (first,) = log.serve("a", 0, 20, fault).update()
    log.serve("a", 20, 21, fault, volume=0.5).serve("b", 20, 21, fault, volume=0.5).update()
    (incident,) = log.serve("b", 21, 40, fault).update()
    assert (incident.incident_id, incident.resolution, incident.model_versions) == (first.incident_id, None, ["a", "b"])


@pytest.mark.slow
@pytest.mark.parametrize("log", ["calibration", "independence"], indirect=True)
@pytest.mark.parametrize("then", ["rollback", "rollout"])
def test_a_broken_canary_is_found_undiluted_and_followed_when_it_ends(log, then):
    fault = FAULTS[log.check]
    (found,) = log.serve("old", 0, 20, volume=10).serve("canary", 10, 20, fault, volume=0.5).update()
    assert (found.group, found.model_versions) == ("race=C", ["canary"]) and found.clearly_worse_than(0.05)
    version, changes = ("old", []) if then == "rollback" else ("canary", [fault])
    (waiting,) = log.serve(version, 20, 21, *changes, volume=0.004).update()
    assert (waiting.resolution, waiting.awaiting_evidence) == (None, "new version")
    (incident,) = log.serve(version, 21, 40, *changes).update()
    assert (incident.incident_id, incident.is_all_clear) == (found.incident_id, then == "rollback")
    log.assert_one_pass_gives_the_same()


@pytest.mark.parametrize("log", ["calibration"], indirect=True)
def test_a_healthy_version_beside_a_broken_one_is_no_all_clear(log):
    log.serve("broken", 0, 5, FAULTS[log.check]).serve("broken", 5, 40, FAULTS[log.check], volume=0.3)
    (incident,) = log.serve("sound", 5, 40, volume=10).update()
    assert (incident.resolution, incident.model_versions) == (None, ["broken"])


@pytest.mark.slow
@pytest.mark.parametrize("log", ["calibration"], indirect=True)
def test_a_broken_canary_that_is_rebuilt_under_new_names_is_one_incident_until_it_is_mended(log):
    log.serve("stable", 0, 2, volume=10)
    for first in range(2, 42, 4):
        faults = [FAULTS[log.check]] if first < 26 else []
        log.serve("stable", first, first + 4, volume=10).serve(f"build {first}", first, first + 4, *faults, volume=0.5)
        if first in (2, 22):
            (incident,) = log.update()
            assert (incident.onset_window, incident.resolution) == (day(2), None)
    (mended,) = log.update()
    assert mended.incident_id == incident.incident_id and mended.is_all_clear
    log.assert_one_pass_gives_the_same()


@pytest.mark.parametrize("log", ["independence"], indirect=True)
@pytest.mark.parametrize(("mean", "resolution"), [(-0.5, "recovered"), (-3, "out of reach"), (-9, "out of reach")])
def test_a_gap_that_the_rates_leave_no_room_for_has_not_recovered(log, mean, resolution):
    log.serve("", 0, 10, FAULTS[log.check]).serve("", 10, 30, Change(scores=Scores.logit_normal(mean)))
    assert [incident.resolution for incident in log.update()] == [resolution]


@pytest.mark.parametrize("overlap", [0, 1, 10])
def test_a_new_model_that_moves_everyone_opens_nothing_and_is_watched_afterwards(log, overlap):
    log.serve("old", 0, 30 + overlap).serve("new", 30, 60, Change(scores=NEW_MODEL))
    assert log.update() == [] and groups_without_baseline(log.store) == []
    log.serve("new", 60, 63, Change(scores=NEW_MODEL), Change("race=B", scores=USUAL))
    assert [(incident.group, incident.onset_window) for incident in log.update()] == [("race=B", day(60))]


@pytest.mark.parametrize("who", ["race=A", "race=C"])
def test_a_new_version_that_moves_one_group_alone_is_a_shift(log, who):
    (incident,) = log.serve("old", 0, 30).serve("new", 30, 35, Change(who, scores=LOWER)).update()
    assert (incident.group, incident.onset_window, incident.model_version) == (who, day(30), "new")


@pytest.mark.parametrize("overlap", [0, 3])
def test_a_version_that_corrects_a_failing_groups_scores_is_no_shift(log, overlap):
    log.serve("old", 0, 40 + overlap, Change("race=C", -0.15, day=30)).update()
    assert log.serve("retrained", 40, 70, SHIFT_OF_C).update() == []
    assert [incident.resolution for incident in stored_incidents(log.store)] == ["recovered"]


@pytest.mark.parametrize(("others", "overlap"), [(USUAL, 0), (USUAL, 1), (NEW_MODEL, 0)])
def test_a_version_that_gives_a_group_one_score_is_neither_a_remedy_nor_a_new_model(log, others, overlap):
    log.serve("old", 0, 40 + overlap, Change("race=C", -0.15, day=30))
    log.serve("flat", 40, 50, Change(scores=others), Change("race=C", scores=Scores.of(np.full(9, 0.44))))
    found = {incident.group for incident in log.update() if not incident.resolution}
    assert found == ({"race=C"} if others is USUAL else {"race=C", "everyone"})


def test_a_remedy_is_no_shift_where_its_first_window_resolves_the_incident(log):
    log.shape = replace(log.shape, window="week")
    for version, first, stop, change in (("old", 0, 8, Change("race=C", -0.15, day=42)), ("new", 8, 11, SHIFT_OF_C)):
        (block,) = log.shape.blocks(7 * stop, [change], log.random)
        log.changed.append(store_totals(log.store, log.shape, block.part(first), version))
    assert log.update() == [] and [incident.resolved_window for incident in stored_incidents(log.store)] == [day(56)]


@pytest.mark.slow
@pytest.mark.parametrize("is_fixed", [False, True])
def test_under_a_new_model_a_shifted_group_is_judged_by_its_place_among_the_others(log, is_fixed):
    (first,) = log.serve("old", 0, 40, replace(SHIFT_OF_C, day=30)).update()
    still_lower = [] if is_fixed else [Change("race=C", scores=NEW_MODEL_LOWER)]
    (incident,) = log.serve("new", 40, 90, Change(scores=NEW_MODEL), *still_lower).update()
    assert (incident.incident_id, incident.resolution) == (first.incident_id, "recovered" if is_fixed else None)
    assert incident.observed == pytest.approx(first.observed, abs=0.05)
    log.assert_one_pass_gives_the_same()


@pytest.mark.parametrize(("scores", "resolution"), [(LOWER, None), (USUAL, "recovered"), (NEW_MODEL, "model replaced")])
def test_a_shift_of_everyone_is_cleared_only_by_a_return_to_the_baseline(log, scores, resolution):
    log.serve("a", 0, 40, Change(scores=LOWER, day=30)).serve("b", 40, 80, Change(scores=scores))
    (incident,) = log.update()
    assert (incident.resolution, incident.is_all_clear) == (resolution, resolution == "recovered")


@pytest.mark.parametrize("name", ["old", "old again"])
def test_a_rollback_to_a_faulty_model_finds_its_healthy_baseline(log, name):
    log.serve("old", 0, 35, replace(SHIFT_OF_C, day=30)).serve("new", 35, 60, Change(scores=NEW_MODEL)).update()
    fixed, again = log.serve(name, 60, 65, SHIFT_OF_C).update()
    assert fixed.is_all_clear and (again.group, again.onset_window, again.resolution) == ("race=C", day(60), None)


@pytest.mark.parametrize("log", ["calibration"], indirect=True)
def test_incidents_that_the_first_release_split_by_version_keep_their_ids(log):
    (whole,) = log.serve("a", 0, 10, FAULTS[log.check]).serve("b", 10, 20, FAULTS[log.check]).update()
    ended = {"resolved_window": day(10), "resolution": "version stopped"}
    later = {"model_version": "b", "onset_window": day(10), "opened_window": day(10)}
    log.store.clear("incidents")
    log.store.write(
        "incidents",
        [
            replace(whole, incident_id="ended", model_versions=["a"], **ended),
            replace(whole, incident_id="answered", model_versions=["b"], **later),
        ],
    )
    for changed_from in (FIRST_DAY, None, FIRST_DAY):
        log.update(changed_from)
        found = {i.incident_id: (i.resolution, i.onset_window) for i in stored_incidents(log.store)}
        assert found == {"ended": ("merged", day(0)), "answered": (None, day(0))}


@pytest.mark.parametrize("log", ["calibration"], indirect=True)
@pytest.mark.parametrize(
    ("answers", "state"),
    [
        ({"ended": "acknowledged"}, "acknowledged"),
        ({"goes on": "acknowledged", "ended": "accepted"}, "accepted"),
        ({"ended": "accepted", "goes on": "acknowledged"}, "acknowledged"),
    ],
)
def test_the_latest_answer_holds_for_the_incident_that_goes_on(log, answers, state):
    (whole,) = log.serve("a", 0, 4, FAULTS[log.check]).serve("b", 4, 8, FAULTS[log.check]).update()
    ended = replace(whole, incident_id="ended", resolved_window=day(4), resolution="version stopped")
    log.store.clear("incidents")
    log.store.write("incidents", [ended, replace(whole, incident_id="goes on")])
    for k, (key, verb) in enumerate(answers.items()):
        record(log.store, Action(incident_id=key, action=verb, actor="Ana", reason="Known", acted_at=day(5 + k)))
    for _ in range(2):
        log.update(FIRST_DAY)
        states = {found.incident.incident_id: found.state for found in stored_standings(log.store, day(8))}
        assert states == {"ended": "resolved", "goes on": state}
    assert log.store.value("SELECT count(*) FROM own(incident_actions)") <= len(answers) + 1


@pytest.mark.parametrize(("log", "gone"), [("calibration", "C"), ("independence", "A")], indirect=["log"])
def test_an_incident_whose_group_or_reference_has_gone_awaits_evidence(log, gone):
    log.shape = replace(log.shape, rows_per_day={"A": 1500, "B": 30, "C": 500})
    faults = [FAULTS[log.check]] if gone == "C" else [Change("race=A", scores=NEW_MODEL)]
    log.serve("", 0, 10, *faults)
    log.shape = replace(log.shape, rows_per_day=log.shape.rows_per_day | {gone: 0})
    incidents = log.serve("", 10, 200, *faults).update()
    assert {(incident.resolution, incident.awaiting_evidence) for incident in incidents} == {(None, "no rows")}
