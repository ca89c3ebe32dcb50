"""Acknowledging, muting and accepting."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest

from fairmon.incidents.alerts.actions import Action, Standing, accepted_level
from fairmon.incidents.incident import Incident


def states(told):
    return [(standing.state, standing.is_alarming) for standing in told.standings]


@pytest.mark.slow
def test_the_ledger_keeps_who_and_why_and_only_mute_and_accept_silence(watched, hook):
    key = watched.open_incident()
    hook.take()
    steps = [
        (["ack"], ("acknowledged", True)),
        (["mute", "--until", "7d"], ("muted", False)),
        (["ack"], ("muted", False)),
        (["accept"], ("accepted", False)),
        (["reopen"], ("open", True)),
    ]
    for (verb, *options), expected in steps:
        assert watched.command("incidents", verb, key[:5], *options, "--by", "Ann", "--reason", f"it's {verb}")[0] == 0
        assert json.loads(watched.command("incidents", "--format", "json")[1])[0]["state"] == expected[0]
        assert states(watched.run()) == [expected]
    ledger = watched.project.sql("FROM incident_actions")
    assert list(ledger["action"]) == ["acknowledged", "muted", "acknowledged", "accepted", "reopened"]
    assert list(ledger["reason"]) == [f"it's {verb}" for (verb, *_), _ in steps]
    assert set(ledger["actor"]) == {"Ann"} and set(ledger["incident_id"]) == {key}
    assert hook.take() == []


@pytest.mark.slow
def test_a_mute_that_ends_alerts_once(watched, hook):
    key = watched.open_incident()
    hook.take()
    watched.command(
        "incidents", "mute", key, "--until", f"{watched.now + timedelta(days=2):%Y-%m-%d}", "--reason", "Soon"
    )
    for expected in ("muted", "open", "open"):
        watched.log(shift=1.0)
        assert watched.run().standings[0].state == expected
    assert hook.titles() == ["fairmon m: incident still open: calibration for race=C"]


@pytest.mark.slow
def test_an_accepted_gap_is_quiet_until_it_clearly_worsens(watched, hook):
    watched.log(4, shift=0.5)
    key = watched.open_incident(shift=0.5)
    hook.take()
    assert (
        "alerts again once it is clearly above" in watched.command("incidents", "accept", key, "--reason", "Known")[1]
    )
    for _ in range(4):
        watched.log(3, shift=0.5)
        assert states(watched.run()) == [("accepted", False)]
    assert watched.command("status", "--exit-code")[0] == 0 and hook.take() == []
    for _ in range(3):
        watched.log(4, shift=2.0)
        told = watched.run()
    assert states(told) == [("open", True)]
    assert hook.titles() == ["fairmon m: accepted incident has worsened: calibration for race=C"]
    assert list(watched.project.sql("FROM incident_actions")["action"]) == ["accepted", "lapsed"]


@pytest.mark.parametrize(
    ("is_ratio", "accepted", "later", "is_worse"),
    [
        (False, (0.08, 0.10, 0.12), (0.11, 0.13, 0.15), False),
        (False, (0.08, 0.10, 0.12), (0.125, 0.14, 0.155), True),
        (False, (0.0999, 0.10, 0.1001), (0.1029, 0.103, 0.1031), False),
        (True, (0.55, 0.60, 0.65), (0.70, 0.72, 0.74), False),
        (True, (0.55, 0.60, 0.65), (0.45, 0.50, 0.54), True),
    ],
)
def test_worse_means_beyond_both_intervals_and_by_more_than_a_trifle(is_ratio, accepted, later, is_worse):
    def incident(interval):
        figures = dict(zip(("observed_low", "observed", "observed_high"), interval, strict=True))
        return Incident(
            kind="parity",
            direction="below",
            check_name="c",
            onset_window=day,
            opened_window=day,
            is_ratio=is_ratio,
            **figures,
        )

    day = datetime(2025, 1, 1)
    level = accepted_level(incident(accepted))
    action = Action(incident_id="", action="accepted", actor="a", reason="r", acted_at=day, level=level)
    assert Standing(incident(later), action).has_outgrown_acceptance == is_worse


@pytest.mark.slow
def test_bad_answers_are_refused_and_leave_no_record(watched):
    key = watched.open_incident()
    for arguments, cause in [
        (["ack", f"{key[:-1]}z"], f"Did you mean '{key}'"),
        (["mute", key, "--reason", "x"], "--until"),
        (["mute", key, "--reason", "x", "--until", "2024-01-01"], "has passed"),
        (["mute", key, "--reason", "x", "--until", "soon"], "write a date"),
        (["accept", key], "--reason"),
        (["accept", key, "--reason", " "], "cannot be blank"),
        (["accept", key, "--reason", "x", "--up-to", "0.03"], "already clearly worse"),
    ]:
        status, text = watched.command("incidents", *arguments)
        assert status == 2 and cause in text
    assert watched.project.sql("FROM incident_actions").empty


@pytest.mark.slow
def test_an_acceptance_lapses_when_a_group_within_it_worsens_and_holds_once_that_is_accepted(watched, hook):
    def serve(days, women, men):
        def with_gaps(rows):
            gap = (rows["race"] == "C") * np.where(rows["sex"] == "F", women, men)
            score = rows["score"] / 2
            chance = np.random.default_rng([1, watched.days]).random(len(rows))
            return rows.assign(score=score, label=(chance < score + gap).astype(int))

        watched.log(days, n=1500, edit=with_gaps)
        return states(watched.run())

    watched.project.configure(groups=["race", "sex"], window="week")
    serve(28, 0.15, 0.15)
    (key,) = watched.project.sql("FROM incidents WHERE group_values = ['C']")["incident_id"]
    watched.command("incidents", "accept", key, "--reason", "Known")
    hook.take()
    assert serve(28, 0.28, 0.02) == [("open", True)]
    (alarm,) = hook.take()
    assert "The gap for race=C, sex=F is clearly worse" in alarm["message"]
    watched.command("incidents", "accept", key, "--reason", "Known too")
    assert serve(7, 0.28, 0.02) == [("accepted", False)]
