"""Which incidents of a multiclass monitor are one fault."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from fairmon.incidents.incident import MODEL_REPLACED, RECOVERED, Incident
from fairmon.incidents.same_fault import as_one, by_fault, linked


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
        ([A, incident("b", 40, "above")], ["ab"]),
        ([A, B, incident("c", 40, "below"), incident("d", 41, "above")], ["ab", "cd"]),
        ([A, incident("c", 40, "below")], ["a", "c"]),
        ([A, incident("b", 1, "above", race="D")], ["a", "b"]),
        ([A, replace(B, check_name="independence")], ["a", "b"]),
        ([replace(A, resolved_window=day(3)), incident("b", 4, "above")], ["a", "b"]),
    ],
)
def test_sides_that_began_together_or_complete_each_other_are_one_fault(incidents, faults):
    found = by_fault(linked(incidents, []))
    assert ["".join(part.incident_id for part in parts) for parts in found.values()] == faults


def test_one_that_people_know_keeps_standing_for_the_fault_and_a_part_outlives_a_withdrawn_one():
    assert [each.part_of for each in linked([A, B], [B])] == ["b", None]
    assert linked([B], linked([A, B], [])) == [B]


def test_a_fault_lasts_until_its_last_part_has_ended_and_needs_every_all_clear():
    ended = replace(A, resolved_window=day(9), resolution=RECOVERED)
    going_on = as_one([ended, B])
    assert (going_on.incident_id, going_on.class_name, going_on.resolved_window) == ("a", "b", None)
    over = as_one([ended, replace(B, resolved_window=day(12), resolution=MODEL_REPLACED)])
    assert (over.resolved_window, over.is_all_clear) == (day(12), False)
