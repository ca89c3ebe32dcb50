"""Retraining holds on an input that has broken, and goes on through ordinary drift. All rows are simulated."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairmon.config.options import spec_from
from fairmon.ingest.sample import Sample
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.monitor.broken_inputs import find_broken_inputs
from fairmon.report.retraining_notes import retraining_notes
from fairmon.sql import migrations
from fairmon.store.private import open_store
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from tests.retraining_support import CALIBRATOR, FEATURES, events, fairmon, is_due, run, statuses
from tests.support import simulated_log

N, ONSET = 12_000, pd.Timestamp("2025-01-26")
RANDOM = np.random.default_rng(0)
DAY = pd.Series(pd.Timestamp("2025-01-06") + pd.to_timedelta(np.arange(N) * 30 // N, unit="D"))
GROUPS = pd.DataFrame({"race": RANDOM.choice(list("ABC"), N, p=[0.6, 0.3, 0.1]), "sex": RANDOM.choice(["F", "M"], N)})
INCOME, LATE = pd.Series(RANDOM.lognormal(10.8, 0.5, N).round()), pd.Series(RANDOM.poisson(0.8, N))
JOB, NORMAL = (
    pd.Series(RANDOM.choice(["salaried", "hourly", "gig"], N, p=[0.6, 0.3, 0.1])),
    pd.Series(RANDOM.normal(size=N)),
)
LUCK, LATER = RANDOM.random(N), DAY >= ONSET
HOURS = pd.Series(RANDOM.integers(10, 80, N)).mask(RANDOM.random(N) < 0.45, 40.0).astype(float)
WHOM = {
    "everyone": LATER,
    "sex=F": LATER & (GROUPS.sex == "F"),
    "race=C": LATER & (GROUPS.race == "C"),
    "race=B, sex=M": LATER & (GROUPS.race == "B") & (GROUPS.sex == "M"),
}


def broken(values, onset=ONSET, person=None):
    rows = Sample(pd.DataFrame({"time": DAY, "window_start": DAY, "person": person}), GROUPS, values.to_frame("it"))
    return find_broken_inputs(rows, ["it"], spec_from(score="score", groups=["race", "sex"]), onset)


@pytest.mark.slow
@pytest.mark.parametrize("whom", WHOM)
@pytest.mark.parametrize(
    ("values", "fault", "kind"),
    [
        (INCOME, np.nan, FaultKind.MISSING),
        (JOB, None, FaultKind.MISSING),
        (INCOME, 0, FaultKind.STUCK),
        (INCOME, INCOME.median(), FaultKind.STUCK),
        (LATE, 0, FaultKind.STUCK),
        (JOB, "UNKNOWN", FaultKind.STUCK),
        (INCOME, INCOME / 12, FaultKind.UNIT),
        (HOURS, HOURS / 5, FaultKind.UNIT),
        (NORMAL, NORMAL * 100, FaultKind.UNIT),
        (INCOME, -INCOME, FaultKind.RANGE),
        (JOB, JOB.replace("salaried", "SAL"), FaultKind.NEW_CODE),
    ],
)
def test_a_break_is_named_with_its_group(values, fault, kind, whom):
    (found,) = broken(values.mask(WHOM[whom], fault))
    assert (found.describe(), found.is_ongoing) == (f"it {kind} for {whom}", True)
    assert found.first_window == pytest.approx(ONSET, abs=pd.Timedelta(days=2))


@pytest.mark.parametrize(
    "values",
    [
        INCOME.mask(LATER & (LUCK < 0.3)),
        INCOME.mask(LATER & (LUCK < 0.3), -999),
        INCOME.mask(LATER & (LUCK < 0.3), INCOME * 100),
        JOB.mask(LATER & (JOB == "gig"), "GIG_WORKER"),
    ],
)
def test_a_break_in_some_rows_is_found(values):
    assert [found.groups for found in broken(values)] == [[([], [])]]


@pytest.mark.parametrize(
    "values",
    [
        INCOME,
        INCOME.mask(LATER, INCOME * 0.7),
        NORMAL + 1.5 * LATER,
        LATE.mask(LATER, LATE + (LUCK < 0.5)),
        JOB.mask(LATER & (LUCK < 0.7), "gig"),
        JOB.mask(LATER & (LUCK < 0.15), "retired"),
        INCOME.mask(np.where(LATER, 0.2, 0.1) > LUCK),
        INCOME.mask(DAY.dt.day_of_week == 0),
        DAY.dt.day_name(),
        DAY.dt.month_name(),
        5.0 / (1 + 3 * LATER) + DAY.dt.day / 100,
        pd.Series(np.arange(N)).astype(str),
        INCOME.mask(DAY >= "2025-01-09", INCOME / 1000),
        INCOME * np.nan,
    ],
)
def test_drift_calendars_habits_and_old_changes_are_no_break(values):
    assert broken(values) == []


def test_a_break_is_found_wherever_the_onset_was_estimated_and_its_end_is_seen():
    values = INCOME.mask(DAY.between("2025-01-26", "2025-01-29"))
    for onset in ("2025-01-06", "2025-01-20", "2025-01-30"):
        (found,) = broken(values, pd.Timestamp(onset))
        assert (found.first_window, found.last_window.day, found.is_ongoing) == (ONSET, 29, False)


def test_a_few_people_with_many_rows_are_no_stuck_input():
    is_regular = LATER & (LUCK < 0.4)
    assert broken(INCOME.mask(is_regular, 31_000), person=np.where(is_regular, -1, np.arange(N))) == []


def outage(day, days, n, *, is_logged=True, shift=0):
    """The serving model gets no x for race C, and scores it as if it were low."""
    rows = simulated_log(n, day=day, days=days, shift=shift)
    is_hit = rows.race == "C"
    return rows.assign(x=rows.x.mask(is_hit & is_logged), score=rows.score.mask(is_hit, 0.25))


def notes(project):
    with open_published(project.store) as connection:
        return retraining_notes(MonitorTables.published(connection, "m"))


@pytest.mark.slow
@pytest.mark.parametrize(("retrain", "keep"), [(FEATURES, None), (CALIBRATOR, ["x"])])
def test_an_outage_holds_retraining_and_is_told_once(project, capsys, retrain, keep):
    project.configure(retrain=retrain | {"promote": "auto"}, keep=keep, checks={"calibration": 0.02})
    project.write("a.parquet", pd.concat([simulated_log(6000, days=6), outage(6, 4, 8000)]))
    assert (run(project).models, is_due(project)) == ([], False)
    project.write("b.parquet", outage(10, 1, 2000))
    run(project)
    assert (list(project.sql("FROM retrainings").outcome), events(project)) == (["held", "held"], ["held"])
    (note,) = notes(project)
    assert "x has gone missing for race=C since 2025-01-12" in note == project.sql("FROM model_events").text.item()
    assert (fairmon(project, "retrain"), note in capsys.readouterr().err) == (2, True)

    assert (fairmon(project, "retrain", "--accept-input", "x"), statuses(project)) == (1, ["rejected"])
    model = project.sql("FROM models").iloc[0]
    card = json.loads(model.card)
    assert "worse than the model was before the onset, in AUC for" in model.reason
    c = next(group for group in card["groups"] if group["group"] == "race=C")
    assert (c["auc_healthy"], c["auc_after"]) == pytest.approx((0.8, 0.5), abs=0.06)
    if keep is None:
        expected = {"input": "x", "group": "race=C", "auc_healthy": 0.5, "auc_now": 1}
        assert card["revealing"][0] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("keep", "expected"), [(["x"], "held"), (None, "passed")])
@pytest.mark.slow
def test_a_fault_that_a_model_could_undo_is_never_promoted_automatically(project, keep, expected):
    project.configure(retrain=CALIBRATOR | {"promote": "auto"}, keep=keep, checks={"calibration": 0.02})
    later = simulated_log(16_000, day=6, days=4)
    later["x"] -= 0.8 * (later.race == "C")
    project.write("a.parquet", pd.concat([simulated_log(6000, days=6), later.assign(score=expit(1.4 * later.x))]))
    run(project)
    assert events(project) == [expected]
    assert ("x has moved the scores" if keep else "so a person must decide") in project.sql(
        "FROM model_events"
    ).text.item()


@pytest.mark.slow
def test_a_candidate_that_the_first_release_passed_on_an_outage_is_judged_again_and_retired(project):
    project.configure(retrain=FEATURES | {"promote": "auto"}, checks={"calibration": 0.02})
    project.write("a.parquet", pd.concat([simulated_log(6000, days=6), outage(6, 4, 8000)]))
    project.refresh()
    fairmon(project, "retrain", "--accept-input", "x")
    (upgrade,) = re.findall(r"^UPDATE models\b.*?;", migrations()[6], re.DOTALL | re.MULTILINE)
    with open_store(project.store, "m") as store:
        as_released = "status = 'candidate', gate = 'passed', onset_window = NULL, accepted_inputs = []"
        store.connection.execute(f"UPDATE models SET {as_released}; {upgrade}")
    assert fairmon(project, "models", "promote", 1) == 2
    assert [(model["status"], model["gate"]) for model in run(project).models] == [("retired", "undecided")]
    assert (events(project)[-1], project.sql("FROM models").recommended.item()) == ("held", False)


@pytest.mark.parametrize("older_gap", [0, 0.7])
@pytest.mark.slow
def test_an_outage_that_no_kept_input_shows_does_not_pass_the_gate(project, older_gap):
    project.configure(retrain=CALIBRATOR | {"promote": "auto"}, checks={"calibration": 0.02})
    healthy = simulated_log(6000, days=6, shift=older_gap)
    project.write("a.parquet", pd.concat([healthy, outage(6, 4, 16_000, is_logged=False, shift=older_gap)]))
    (model,) = run(project).models
    assert (model["gate"], "so look for a broken input" in model["reason"]) == ("failed", True)


def test_outcomes_that_are_harder_to_predict_still_pass_for_a_person_to_promote(project):
    project.configure(retrain=CALIBRATOR | {"promote": "auto"}, checks={"calibration": 0.02})
    later = simulated_log(16_000, day=6, days=4)
    later["label"] = 1 * (np.random.default_rng(1).random(len(later)) < expit(0.5 * later.x))
    project.write("a.parquet", pd.concat([simulated_log(6000, days=6), later]))
    assert [(model["status"], model["gate"]) for model in run(project).models] == [("candidate", "passed")]
    assert "short of the healthy period, so a person" in project.sql("FROM model_events").text.item()


def test_a_model_that_has_learnt_a_misaligned_join_is_rejected(project):
    project.configure(retrain=CALIBRATOR, checks={"calibration": 0.02})
    later = simulated_log(8000, day=3, days=3)
    later["label"] = later.label.to_numpy()[::-1]
    project.write("a.parquet", pd.concat([simulated_log(3000, days=3), later]))
    (model,) = run(project).models
    assert (model["gate"], "joined to their own features and labels" in model["reason"]) == ("failed", True)


@pytest.mark.slow
def test_a_real_drift_is_trained_for_without_the_windows_of_a_past_outage(project):
    project.configure(retrain=FEATURES, checks={"calibration": 0.02})
    drift = simulated_log(16_000, day=4, days=8, shift=1.2)
    is_out = drift.ts.dt.day == 12
    project.write("a.parquet", pd.concat([simulated_log(4000, days=4), drift.assign(x=drift.x.mask(is_out))]))
    (model,) = run(project).models
    assert (model["gate"], model["n_trained"] + model["n_judged"]) == ("passed", 20_000 - is_out.sum())
    assert "2025-01-12 to 2025-01-12 were left out" in json.loads(model["card"])["notes"][0]
    assert notes(project) == [
        "Recommended: retrained model 1, the newest that passed the gate. "
        "To promote it: fairmon models promote 1 --monitor m"
    ]
