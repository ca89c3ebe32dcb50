import json
import pickle
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from fairmon import explain
from fairmon.cli.main import dispatch
from fairmon.config.options import spec_from
from fairmon.explain.case import Case
from fairmon.explain.onsets import old_gap
from fairmon.ingest.sample import read_rows
from fairmon.registry import load_promoted
from tests import retraining_support as retraining
from tests.explain.test_explain import trained
from tests.simulation.applicants import FEATURES, OPTIONS, applicants, scored
from tests.support import simulated_log

ROWS = applicants(3000)
COLUMNS = ["--score", "score", "--label", "label", "--group", "race"]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = dispatch(["explain", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_messy_files_give_what_the_clean_frame_does(tmp_path):
    rows = scored(ROWS, missed=-2.0 * (ROWS.channel == "web"))
    messy = rows.assign(
        label=rows.label.map({1: "Repaid", 0: "Default"}),
        race=rows.race.mask(rows.index % 5 == 4, rows.race.str.lower() + " "),
    )
    for name, part in (("a.csv", messy[:1000]), ("b.csv", messy[1000:])):
        part.rename(columns=str.upper).to_csv(tmp_path / name, sep=";", decimal=",", index=False, encoding="utf-16")
    options = OPTIONS | {"weight": "weight", "only": ["slices", "qpd"], "focus": {"race": "b"}}
    found = explain.explain(tmp_path, positive="Repaid", where="income > 30", **options)
    clean = explain.explain(rows[rows.income > 30], **options)
    assert list(map(str, found.findings.values())) == list(map(str, clean.findings.values()))
    assert "channel = web" in str(found)


def test_a_sample_keeps_small_groups_whole_and_their_shares():
    rows = applicants(40_000).assign(race=lambda frame: frame.race.mask(frame.index % 200 == 0, "small"))
    read = read_rows(rows, spec_from(score="score", groups="race"), [], all_others=False, time=None, most=6000)
    race = read.sample.groups.race
    assert len(read.sample) == pytest.approx(6000, rel=0.05) and (race == "small").sum() == 200
    assert read.sample.logged.weight.groupby(race).sum().to_dict() == pytest.approx(
        rows.race.value_counts().to_dict(), rel=0.06
    )


def test_unnamed_features_leave_out_ids_and_copies():
    rows = ROWS.drop(columns=["luck", "weight"]).assign(
        reference="r" + ROWS.person.astype(str), approved=ROWS.score > 0.5, bad=1 - ROWS.label, points=ROWS.score * 800
    )
    found = explain.proxies(rows, score="score", label="label", groups="race")
    assert set(found["features"].feature) == {*FEATURES, "(all together)"}


def test_json_and_the_report_keep_text_as_text(tmp_path, run):
    markup = "<img src=x onerror=alert(1)>"
    rows = scored(ROWS.assign(income=ROWS.income - 15 * (ROWS.race == "B")))
    rows.replace({"B": markup}).rename(columns={"income": "<b>[income]"}).to_parquet(tmp_path / "log.parquet")
    options = ["--feature", "<b>[income]", "debt", "--format", "json", "--report", tmp_path / "why.html"]
    status, out, _ = run(tmp_path / "log.parquet", *COLUMNS, *options)
    (found,) = json.loads(out)["explanations"]
    assert (
        status == 0
        and markup in found["problems"][0]["statement"]
        and "<b>[income]" in found["problems"][0]["causes"][0]
    )
    page = (tmp_path / "why.html").read_text()
    assert "Likely cause" in page and markup not in page and "<b>[income]" not in page


def test_a_plain_xgboost_file_with_categories_that_look_like_numbers(tmp_path, run):
    rows = scored(ROWS.assign(band=(ROWS.person % 4).astype(str)), missed=ROWS.person % 4 - 1.5)
    model, inputs = trained(rows, ["income", "band", "race"])
    model.save_model(tmp_path / "model.json")
    rows.assign(score=model.predict_proba(inputs)[:, 1]).to_csv(tmp_path / "log.csv")
    options = ["--model", tmp_path / "model.json", "--only", "qdd", "anti-classification", "--format", "json"]
    (found,) = json.loads(run(tmp_path / "log.csv", *COLUMNS, *options)[1])["explanations"]
    assert "differ" not in " ".join(found["notes"]) and set(found["findings"]) == {"qdd", "anti_classification"}
    rows.assign(income="high").to_csv(tmp_path / "log.csv")
    assert "takes 'income' as numbers" in run(tmp_path / "log.csv", *COLUMNS, *options)[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["log.csv"], "name its columns"),
        (COLUMNS, "Name the file"),
        (["log.csv", "--group", "race"], "Name a score column"),
        (["--score", "score"], "--score is for files"),
        (["log.csv", *COLUMNS, "--model", "model.pkl"], "Pickles are never loaded"),
        (["log.csv", *COLUMNS, "--feature", "incom"], "Did you mean 'income'"),
        (["log.csv", *COLUMNS, "--feature", "label"], "is the label"),
        (["log.csv", *COLUMNS, "--focus", "race=Z"], "no row has race=Z"),
        (["log.csv", *COLUMNS, "--focus", "race=B", "--against", "race=b"], "the group being explained"),
        (["log.csv", *COLUMNS, "--only", "slice"], "Did you mean 'slices'"),
        (["log.csv", *COLUMNS, "--since", "2026-02-01"], "go together"),
        (["log.csv", *COLUMNS, "--time", "ts", "--since", "01/02/2026"], "as in 2026-03-31"),
        (["log.csv", *COLUMNS, "--time", "ts", "--since", "2030-01-01"], "no row is from 2030-01-01"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, monkeypatch, run, arguments, message):
    monkeypatch.chdir(tmp_path)
    ROWS[::20].to_csv("log.csv", index=False)
    Path("model.pkl").write_bytes(pickle.dumps({"learner": 1}))
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


@pytest.mark.parametrize(
    "rows",
    [
        ROWS[:1],
        ROWS[:150],
        ROWS.assign(score=0.5),
        ROWS.assign(label=0),
        ROWS.assign(race="A"),
        ROWS.assign(noise=None, debt=float("inf")),
    ],
)
def test_rows_with_little_to_say_still_get_an_answer(rows):
    result = explain.explain(rows, **OPTIONS)
    assert len(result.findings) + len(result.skipped) == 6 and "nan" not in str(result)
    assert json.dumps(result.to_dict(), allow_nan=False) and result._repr_html_()


@pytest.mark.slow
def test_an_incident_is_traced_to_the_segment_that_drifted(project, run):
    project.configure(keep=["x", "segment"], checks=["calibration"])
    assert "holds no store yet" in run("-c", project.config)[2] and not project.store.exists()
    project.write("before.parquet", simulated_log(20_000, days=5))
    project.refresh()
    assert run("-c", project.config)[:2] == (0, "No incident is open.\n")
    project.write("after.parquet", simulated_log(20_000, day=5, days=5, shift=-1))
    (incident,) = project.refresh().incidents.open

    status, out, _ = run("-c", project.config)
    lead = " ".join(out.split("\n\n")[0].split())
    assert status == 0 and incident.incident_id in lead
    assert "Likely cause: - Outcomes changed for race=C" in lead and "Where segment = new" in lead
    (found,) = json.loads(run(incident.incident_id, "-c", project.config, "--format", "json")[1])["explanations"]
    assert found["findings"]["slices"]["tables"]["slices"][0]["gap_before"] == pytest.approx(0, abs=0.04)
    assert run(incident.incident_id[:4], "-c", project.config)[0] == 0
    assert f"Did you mean '{incident.incident_id}'" in run(incident.incident_id[:-1] + "z", "-c", project.config)[2]


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "words"), [(float("nan"), "has gone missing"), (-1.0, "is stuck at one value")])
def test_a_broken_input_leads_where_outcomes_are_flat(project, run, fault, words):
    project.configure(keep=["x", "segment"], checks=["calibration"], where="id > 9", unknown=["B"])
    rows = simulated_log(16_000, days=10)
    is_hit = (rows.race == "C") & (rows.ts >= "2025-01-12")
    project.write("log.parquet", rows.assign(x=rows.x.mask(is_hit, fault), score=rows.score.mask(is_hit, 0.2)))
    project.refresh()
    with project.config.open("a") as config:
        config.write("[monitors.other]\ntreshold = 0.4\n")
    status, out, _ = run("-c", project.config, "--monitor", "m", "--only", "changes", "--format", "json")
    assert status == 0 and ": calibration for race=C" in out and "Outcomes changed" not in out
    for found in json.loads(out)["explanations"]:
        (cause,) = found["problems"][0]["causes"]
        assert cause.startswith(f"An input broke: x {words} for race=C.") and "did not follow" in cause
    assert "10 outside `where`" in " ".join(found["notes"]) and "'B' in race" in " ".join(found["notes"])
    status, out, err = run("-c", project.config, "--only", "changes")
    assert (status, "An input broke" in out, "treshold" in err) == (2, True, True)
    assert retraining.fairmon(project, "models", "--monitor", "m") == 0


def test_an_incident_of_a_few_people_is_stated_without_figures(project):
    project.configure(checks=["independence"], person="who")
    rows = simulated_log(9000, days=30)
    is_few = rows.race == "C"
    project.write(
        "log.parquet", rows.assign(who=rows.id.mask(is_few, -1 - rows.id % 14), score=rows.score.mask(is_few, 0.1))
    )
    (incident,) = project.refresh().incidents.open
    (found,) = explain.explain_incidents(project.config, only="changes")
    assert incident.n_people == 14 and "race=C" in str(found) and "%" not in found.problems[0].statement


@pytest.mark.slow
def test_a_files_unused_rows_and_unknown_values_are_shown_in_every_format(tmp_path, run):
    rows = ROWS[:600].assign(
        score=ROWS.score.mask(ROWS.index < 7), race=ROWS.race.mask(ROWS.index % 9 == 0, "Declined")
    )
    rows.to_csv(tmp_path / "log.csv", index=False)
    options = [tmp_path / "log.csv", *COLUMNS, "--only", "thresholds", "--where", "person < 500", "--format"]
    for form in ("table", "markdown", "html", "json"):
        text = " ".join(run(*options, form)[1].split())
        assert "493 of 600 rows used" in text and "7 rejected" in text and "Declined" in text
    counts = {row["fate"]: row["n"] for row in json.loads(text)["explanations"][0]["rows"]}
    assert counts == {"used": 493, "rejected": 7, "outside where": 100}


@pytest.mark.slow
def test_parity_shift_and_silence_incidents_each_get_their_own_answer(project):
    project.configure(keep=FEATURES, checks=["four_fifths"], id="person", watch={"logs_stopped": "3d"})
    rows = applicants(40_000)
    later = rows.ts >= "2026-02-10"
    project.write("log.parquet", scored(rows.assign(income=rows.income - 15 * (later & (rows.race == "B")))))
    project.refresh(now=datetime(2026, 3, 20))
    explained = {found.problems[0].check: found for found in explain.explain_incidents(project.config)}
    assert explained.keys() == {"four_fifths", "logs_stopped", "prediction_shift"}
    parity = explained["four_fifths"]
    assert "the median income went from" in parity.problems[0].causes[0]
    assert parity["qdd"].figures["against"] == "race=A" and not parity["reference_changes"].found
    assert explained["logs_stopped"].notes and "Likely cause" not in str(explained["logs_stopped"])
    assert explained["prediction_shift"]["score_changes"]["attributions"].feature[0] == "income"


@pytest.mark.slow
def test_a_monitor_of_decisions_alone(project):
    project.configure(keep=FEATURES, checks=["four_fifths"], id="person", score=None, label=None, decision="made")
    rows = applicants(20_000)
    rows = scored(rows.assign(income=rows.income - 15 * ((rows.ts >= "2026-02-10") & (rows.race == "B"))))
    project.write("log.parquet", rows.assign(made=rows.score > 0.5))
    project.refresh()
    (key,) = project.sql("FROM incidents WHERE kind = 'parity'").incident_id
    (found,) = explain.explain_incidents(project.config, key)
    assert "the median income went from" in found.problems[0].causes[0]
    assert "comes mostly from income" in found["qdd"].cause


def test_a_misaligned_join_is_told_from_an_older_gap(project):
    project.configure(checks=["calibration"], groups=["race"])
    earlier, later = (simulated_log(9000, day=day, days=3, shift=-1) for day in (0, 3))
    is_c = later.race == "C"
    later.loc[is_c, "label"] = later.label[is_c].to_numpy()[::-1]
    project.write("log.parquet", pd.concat([earlier, later]))
    project.refresh()
    problems = [found.problems[0] for found in explain.explain_incidents(project.config, only="changes")]
    when, what = next(problem.causes for problem in problems if "for race=C" in problem.statement)
    assert when.startswith("The gap grew sharply from 2025-01-09") and "joined to their own" in what


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shifts", "told"),
    [((-0.45, -2), "The gap grew sharply from 2025-01-12"), ((-1, -1), "The gap goes back to this model's earliest")],
)
def test_an_older_gap_is_told_from_a_drift(project, shifts, told):
    project.configure(keep=["x", "segment", "unfilled"], checks=["calibration"], groups=["race"])
    rows = pd.concat(simulated_log(18_000, day=6 * k, days=6, shift=shift) for k, shift in enumerate(shifts))
    project.write("log.parquet", rows.assign(unfilled=float("nan")))
    project.refresh()
    (found,) = explain.explain_incidents(project.config, only="changes")
    assert found.problems[0].causes[0].startswith(told)
    assert "no values of 'unfilled' for these rows yet" in found.notes[0]


def test_a_gap_that_was_there_before_the_onset_is_not_new():
    def told(*shifts):
        rows = pd.concat(simulated_log(10_000, day=k, shift=shift) for k, shift in enumerate(shifts))
        spec = spec_from(score="score", label="label", groups="race")
        case = Case(read_rows(rows, spec, [], all_others=False, time="ts").sample, spec, [], [])
        return old_gap(case, (["race"], ["C"]), pd.Timestamp("2025-01-07"), "then", -1)

    assert told(-1, -1).startswith("The gap is not new")
    assert told(0, -1) is told(-0.5, -2) is None


@pytest.mark.slow
@pytest.mark.parametrize(("version", "is_its_own"), [("1", True), ("v1", True), ("1", False), ("other", True)])
def test_the_promoted_model_explains_the_rows_that_it_scored(project, version, is_its_own):
    rows = retraining.drifted(project, retraining.FEATURES, model_version="version")
    project.write("a.parquet", rows.assign(version="old"))
    retraining.run(project)
    assert retraining.fairmon(project, "models", "promote", 1) == 0
    rows = simulated_log(12_000, day=6, days=4, shift=-1.5).assign(version=version)
    if is_its_own:
        rows["score"] = load_promoted(project.config).predict_proba(rows)[:, 1]
    project.write("b.parquet", rows)
    incident = next(found for found in project.refresh().incidents.open if found.model_version == version)
    (found,) = explain.explain_incidents(project.config, incident.incident_id, only="anti_classification")
    is_loaded = is_its_own and version != "other"
    assert ("anti_classification" not in found.skipped) == ("from the registry" in " ".join(found.notes)) == is_loaded
