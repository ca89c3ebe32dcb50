"""Which incidents are one fault."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from fairmon.incidents.alerts.actions import Action, Standing
from fairmon.incidents.incident import CONFIRMED, MODEL_REPLACED, NOT_CONFIRMED, RECOVERED, Incident
from fairmon.incidents.same_fault import as_one, by_fault, linked
from fairmon.monitor.recent_verdict import RecentVerdict, without_incident
from fairmon.report.monitor.story import told_elsewhere


def day(number):
    return datetime(2025, 1, 1) + timedelta(number)


def incident(name, onset, direction, race="C", **fields):
    about = {"kind": "scores", "check_name": "calibration", "attributes": ["race"], "group_values": [race]}
    times = {"onset_window": day(onset), "opened_window": day(onset + 2)}
    return Incident(incident_id=name, class_name=name, direction=direction, **about | times | fields)


A, B = incident("a", 0, "below"), incident("b", 1, "above")


@pytest.mark.parametrize(
    ("incidents", "faults"),
    [
        ([A, B, incident("c", 5, "above")], ["abc"]),
        ([A, incident("b", 30, "above")], ["ab"]),
        ([A, incident("b", 40, "above")], ["a", "b"]),
        ([A, B, incident("c", 40, "below"), incident("d", 41, "above")], ["ab", "cd"]),
        ([A, incident("c", 40, "below")], ["a", "c"]),
        ([A, incident("b", 1, "above", race="D")], ["a", "b"]),
        ([A, replace(B, check_name="independence")], ["a", "b"]),
        ([replace(A, resolved_window=day(3)), incident("b", 4, "above")], ["a", "b"]),
    ],
)
def test_sides_that_began_together_or_complete_each_other_are_one_fault(incidents, faults):
    found = by_fault(linked(incidents, [], {}))
    assert ["".join(part.incident_id for part in parts) for parts in found.values()] == faults


def test_one_that_people_know_keeps_standing_for_the_fault_and_a_part_outlives_a_withdrawn_one():
    assert [each.part_of for each in linked([A, B], [B], {})] == ["b", None]
    assert linked([B], linked([A, B], [], {}), {}) == [B]


@pytest.mark.parametrize(
    ("new", "part_of"),
    [(B, "a"), (incident("b", 5, "above"), None), (replace(B, attributes=[], group_values=[]), None)],
)
def test_a_silenced_fault_takes_in_nothing_that_began_after_the_answer_or_is_wider(new, part_of):
    assert linked([A, new], [A], {})[1].part_of == "a"
    assert linked([A, new], [A], {"a": day(4)})[1].part_of == part_of


@pytest.mark.parametrize(
    ("answer", "end", "left"),
    [(None, None, ""), ("acknowledged", None, ""), ("muted", None, "c"), ("accepted", None, "c"), (None, day(9), "c")],
)
def test_a_fault_accounts_for_a_failing_verdict_of_a_further_class_only_while_it_alarms(answer, end, left):
    about = {"model_version": "", "check_name": "calibration", "attributes": ["race"], "group_values": ["C"]}
    figures = {"observed": 0.1, "ci_low": 0.05, "ci_high": 0.15, "tolerance": 0.02, "n": 900, "group_rank": 0}
    rest = {"first_window": day(5), "last_window": day(30), "status": "fail", "cause": "", "reason": ""}
    verdicts = [RecentVerdict(**about, **figures, **rest, class_name=name) for name in "abc"]
    parts = [replace(part, resolved_window=end) for part in (A, B)]
    action = answer and Action(incident_id="a", action=answer, actor="me", reason="known", acted_at=day(4))
    found = without_incident(verdicts, [Standing(as_one(parts), action, parts=parts)])
    assert "".join(verdict.class_name for verdict in found) == left


def test_a_report_tells_a_groups_fault_under_one_class_whichever_class_each_check_found_first():
    first = [A, B]
    second = [replace(part, check_name="independence") for part in (B, A)]
    of_another_group = [replace(part, group_values=["D"]) for part in (B, A)]
    faults = [Standing(parts[0], parts=parts) for parts in (first, second, of_another_group)]
    assert told_elsewhere(faults) == [B, second[0], of_another_group[1]]


def test_a_fault_lasts_until_its_last_part_has_ended_and_needs_every_all_clear():
    ended = replace(A, resolved_window=day(9), resolution=RECOVERED)
    going_on = as_one([ended, B])
    assert (going_on.incident_id, going_on.class_name, going_on.resolved_window) == ("a", "b", None)
    over = as_one([ended, replace(B, resolved_window=day(12), resolution=MODEL_REPLACED)])
    assert (over.resolved_window, over.is_all_clear) == (day(12), False)


def found(name, kind, onset, sex="F", **fields):
    check = {"input": "input_shift", "scores": "calibration", "parity": "independence"}.get(kind, kind)
    group = {"attributes": ["sex"], "group_values": [sex]} if sex else {}
    times = {"onset_window": day(onset), "opened_window": day(onset + 1)}
    column = {"column_name": name} if kind in ("input", "suite") else {}
    return Incident(incident_id=name, kind=kind, check_name=check, **group | times | column | fields)


BROKEN, SHIFT, GAP = found("i", "input", 10), found("s", "shift", 10), found("p", "parity", 9, opened_window=day(14))
MENDED = replace(BROKEN, resolved_window=day(12), resolution=RECOVERED)
WARNING, PROOF = found("e", "early", 10, opened_window=day(40)), found("c", "scores", 12)
RACE_A = {"attributes": ["race"], "group_values": ["A"]}
MEN_OF_A = {"attributes": ["sex", "race"], "group_values": ["M", "A"]}


def stories(incidents, stored=(), silenced=None, unjudged_from=datetime.max):
    faults = by_fault(linked(incidents, stored, silenced or {}, unjudged_from))
    return sorted("".join(part.incident_id for part in parts) for parts in faults.values())


@pytest.mark.parametrize(
    ("incidents", "expected"),
    [
        ([BROKEN, SHIFT, GAP, PROOF], ["ispc"]),
        ([SHIFT, GAP], ["p", "s"]),
        ([BROKEN, found("j", "input", 11), found("k", "input", 30)], ["ij", "k"]),
        ([BROKEN, found("j", "input", 10, sex="M")], ["i", "j"]),
        ([BROKEN, found("p", "parity", 10, sex="M")], ["i", "p"]),
        ([BROKEN, found("p", "parity", 10, sex="M", reference="sex=F")], ["ip"]),
        ([BROKEN, found("p", "parity", 10, **MEN_OF_A, reference="sex=F, race=A")], ["ip"]),
        ([BROKEN, found("p", "parity", 10, **MEN_OF_A, reference="sex=M, race=B")], ["i", "p"]),
        ([BROKEN, found("c", "scores", 10, **RACE_A)], ["c", "i"]),
        ([BROKEN, found("j", "input", 10, **RACE_A)], ["i", "j"]),
        ([found("i", "input", 10, sex=None), found("c", "scores", 10, **RACE_A)], ["ic"]),
        ([BROKEN, found("p", "parity", 5)], ["i", "p"]),
        ([BROKEN, found("p", "parity", 30)], ["i", "p"]),
        ([MENDED, found("p", "parity", 14)], ["i", "p"]),
        ([BROKEN, found("u", "suite", 10, sex=None)], ["iu"]),
        ([found("u", "suite", 10, sex=None), GAP], ["p", "u"]),
        ([WARNING, PROOF], ["ec"]),
        ([replace(WARNING, resolved_window=day(130), resolution=NOT_CONFIRMED), PROOF], ["c", "e"]),
        ([WARNING, replace(PROOF, direction="above")], ["c", "e"]),
        ([BROKEN, WARNING, found("c", "scores", 30)], ["iec"]),
    ],
)
def test_what_begins_with_a_broken_input_for_the_same_people_is_its_story(incidents, expected):
    for order in (incidents, incidents[::-1]):
        assert [(story[0], set(story)) for story in stories(order)] == [(story[0], set(story)) for story in expected]


def test_a_cause_that_is_found_late_leads_under_the_id_that_people_know():
    (parts,) = by_fault(linked([SHIFT, BROKEN], [SHIFT], {})).values()
    assert (as_one(parts).incident_id, as_one(parts).column_name) == ("s", "i")


def test_silencing_a_broken_input_silences_no_harm_that_is_found_later():
    assert stories([BROKEN, SHIFT, GAP, PROOF], [BROKEN], {"i": day(12)}) == ["c", "is", "p"]


def test_an_answer_silences_no_column_that_is_found_broken_later():
    assert stories([SHIFT, BROKEN], [SHIFT], {"s": day(12)}) == ["i", "s"]
    assert stories([BROKEN, found("j", "input", 11)], [BROKEN], {"i": day(12)}) == ["i", "j"]
    assert stories([BROKEN, found("u", "suite", 11, sex=None, column_name="i")], [BROKEN], {"i": day(12)}) == ["iu"]


def test_findings_share_a_page_until_the_inputs_prove_sound_or_while_one_answer_covers_them():
    both = [SHIFT, found("p", "parity", 10)]
    together = linked(both, [], {}, day(11))
    assert stories(both, together, unjudged_from=day(11)) == ["sp"]
    assert stories(both, together, unjudged_from=day(12)) == ["p", "s"]
    assert stories(both, together, {"s": day(11)}, day(12)) == ["sp"]
    assert stories([SHIFT, found("p", "parity", 10, **RACE_A)], unjudged_from=day(11)) == ["p", "s"]


def test_a_story_outlasts_its_cause_and_a_confirmed_warning_ends_as_its_confirmation_does():
    assert (as_one([MENDED, GAP]).check_name, as_one([MENDED, GAP]).resolved_window) == ("independence", None)
    confirmed = replace(WARNING, resolved_window=day(41), resolution=CONFIRMED)
    assert as_one([confirmed, PROOF]).check_name == "calibration"
    assert as_one([confirmed, replace(PROOF, resolved_window=day(60), resolution=RECOVERED)]).is_all_clear
    assert not as_one([confirmed]).is_all_clear
