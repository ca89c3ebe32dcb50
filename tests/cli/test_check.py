import json
import sqlite3
import tomllib
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from jsonschema import Draft202012Validator

from fairmon import InputError
from fairmon.cli.main import dispatch
from fairmon.config import Monitor
from fairmon.config.project import project_from
from fairmon.config.schema import json_schema
from fairmon.ingest.fates import RowCount, describe_fates
from tests.support import simulated_log, snapshot

LOG = simulated_log(600)
BASE = {"predictions": "a", "id": "id", "time": "t", "score": "s", "label": "y", "groups": ["race"], "favorable": 1}


@pytest.fixture
def check(project, capsys, monkeypatch):

    def checked(*options):
        before = snapshot(project.folder)
        status = dispatch(["check", "-c", str(project.config), *options])
        assert snapshot(project.folder) == before and not project.store.exists()
        return status, " ".join(" ".join(capsys.readouterr()).split())

    return checked


def test_a_sound_project(project, check):
    project.configure(labels="labels.csv", schedule="@daily", alerts={"urls": ["json://127.0.0.1:9/hook"]})
    project.write("a.csv", LOG.assign(score=LOG.score.where(LOG.id > 2, 7)))
    project.write("../labels.csv", LOG[:300])
    status, said = check()
    assert status == 0
    for text in ("read 600 rows from 1 file", "outside 0 to 1 (3)", "matches 50.0%", "next at", "race has 3 values"):
        assert text in said


@pytest.mark.slow
def test_it_gives_the_account_of_rows_that_a_run_gives(project, check):
    rows = LOG.assign(race=LOG.race.mask(LOG.id % 9 == 0, "Declined"), label=LOG.label.mask(LOG.id == 50, 7))
    project.configure(where="id < 500")
    project.write("a.csv", rows.assign(score=rows.score.mask(rows.id < 5, 7)))
    project.write("b.csv", pd.concat([rows[:2], rows[100:120], rows[200:207].assign(score=0.5)]))
    status, said = check()
    assert status == 0 and "'Declined' in race" in said
    project.refresh()
    counts = [RowCount(*row) for row in project.sql("SELECT source, fate, n FROM row_counts").to_numpy()]
    assert {count.fate: count.n for count in counts} == {
        "used": 496,
        "repeat": 20,
        "superseded": 9,
        "outside where": 100,
        "rejected": 4,
    }
    assert describe_fates(counts)[0] in said


def test_different_rows_under_one_id_and_blank_decisions_are_faults(project, check):
    project.write("a.csv", LOG.assign(id=LOG.id // 10))
    status, said = check()
    assert status == 2 and "540 rows would be lost" in said
    project.configure(decision="hired")
    project.write("a.csv", LOG.assign(hired=["Yes", "", ""] * 200))
    status, said = check()
    assert status == 2 and "400 blanks" in said


def test_one_monitors_typo_does_not_hide_the_others(project, check):
    project.write("a.csv", LOG)
    project.config.write_text('[monitors.broken]\ngrups = ["race"]\n' + project.config.read_text())
    status, said = check()
    assert status == 2 and "grups" in said and "read 600 rows" in said and "1 fault." in said


def test_every_fault_is_listed_and_no_secret(project, check, monkeypatch):
    monkeypatch.setenv("HOOK", "nonsense://hunter2secret")
    project.configure(
        alerts={"urls": ["${HOOK}", "${UNSET_URL}"]},
        labels="labels.csv",
        demographics="people.csv",
        groups=["race", "religion"],
        retrain={"features": ["x"], "train": "fit.py:fit"},
    )
    project.write("a.csv", LOG)
    project.write("b.csv", LOG.rename(columns={"score": "scores"}))
    project.write("../labels.csv", LOG.assign(id=LOG.id.map("{:05d}".format)))
    project.write("../people.csv", LOG.assign(id=LOG.id + 1000))
    status, said = check()
    assert status == 2 and "7 faults" in said and "hunter2" not in said
    expected = ("URL 1", "UNSET_URL is not set", "fit.py", "Did you mean 'scores'?", "leading zeros")
    assert [text for text in (*expected, "matches 0.0%", "no column 'religion'") if text not in said] == []


def test_queries_words_and_missing_files(project, check):
    assert "no file matches 'logs/*'" in check()[1]
    with sqlite3.connect(project.folder / "log.db") as database:
        LOG.assign(label=LOG.label.map({0: "bad", 1: "good"})).to_sql("scored", database)
    project.configure(predictions={"url": "sqlite:///log.db", "query": "SELECT * FROM scored"})
    assert "Say which counts as 1" in check()[1]
    project.configure(positive="good", reference="race=Z")
    assert "no row has race=Z" in check()[1]
    project.configure(reference=None)
    assert check()[0] == 0


def test_a_long_series_is_sampled_unless_all_is_asked_for(project, check, monkeypatch):
    monkeypatch.setattr("fairmon.cli.onboarding.patterns._MOST_FILES", 3)
    for k in range(5):
        project.write(f"{k}.parquet", LOG.drop(columns=["score"] * (k == 2)))
    assert "from 3 of 5 files" in check()[1]
    assert check("--all")[0] == 2


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("stauts", "Did you mean 'status'?"),
        ("audit a.csv --grop race", "Did you mean --group?"),
        ("audit a.csv --group race -score s", "Did you mean --score?"),
        ("run --monitr=m", "Did you mean --monitor?"),
        ("sql q --format jsn", "Did you mean 'json'?"),
        ("models promot 1", "Did you mean 'promote'?"),
        ("incidents mutte 1", "Did you mean 'mute'?"),
        ("status --zzz", "See `fairmon status --help`"),
    ],
)
def test_a_mistyped_word_gets_the_nearest(line, advice, capsys):
    assert dispatch(line.split()) == 2
    assert advice in capsys.readouterr().err


def verdicts(document):
    """Whether the schema accepts it, and whether the loader does."""
    is_valid = Draft202012Validator(json_schema()).is_valid(document)
    try:
        project_from(Path(), document)
    except InputError:
        return is_valid, False
    return is_valid, True


def test_the_printed_schema_is_one_and_has_every_key(capsys):
    assert dispatch(["schema"]) == 0
    Draft202012Validator.check_schema(schema := json.loads(capsys.readouterr().out))
    assert list(schema["$defs"]["Monitor"]["properties"]) == [key.name for key in fields(Monitor)]


@pytest.mark.parametrize(
    ("line", "is_right"),
    [
        ('groups = "race"', True),
        ('checks = ["calibration"]', True),
        ('checks = { calibration = "auto", four_fifths = 0.9 }', True),
        ('reference = "race=A"', True),
        ("reference = { race = 1 }", True),
        ('labels = ["a", "b"]', True),
        ('labels = { path = "a", id = "k" }', True),
        ('alerts.urls = "${URL}"', True),
        ('retrain.features = "x"', True),
        ('label_delay = "3 Weeks"', True),
        ('watch = { prediction_shift = false, logs_stopped = "2d" }', True),
        ("groups = []", False),
        ("grups = []", False),
        ('crossings = "race"', False),
        ('checks = ["calibraton"]', False),
        ("checks = {}", False),
        ('reference = "A"', False),
        ('labels = { paht = "a" }', False),
        ('label_delay = "3m"', False),
        ('window = "daily"', False),
        ('purpose = "loans"', False),
        ("favorable = 2", False),
        ("min_cell = 0", False),
        ("watch.prediction_shift = 1.5", False),
        ('retrain.intervention = "magic"', False),
        ("retrain.min_rows = 5", False),
    ],
)
def test_the_schema_agrees_with_the_loader(line, is_right):
    keys = BASE | tomllib.loads(line)
    for document in ({"monitors": {"m": keys}}, {"defaults": keys, "monitors": {"m": {}}}):
        assert verdicts(document) == (is_right, is_right)


@pytest.mark.parametrize("key", ["predictions", "time", "groups", "score"])
def test_a_needed_key_may_come_from_defaults(key):
    rest = {name: value for name, value in BASE.items() if name != key}
    assert verdicts({"monitors": {"m": rest}}) == (False, False)
    assert verdicts({"defaults": {key: BASE[key]}, "monitors": {"m": rest}}) == (True, True)


def test_rows_that_two_exports_share_are_repeats(project, capsys):
    rows = simulated_log(400).sort_values("ts").drop(columns="id")
    project.write("a.csv", rows[:300])
    project.write("b.csv", rows[200:])
    project.configure(id=None)
    assert dispatch(["check", "-c", str(project.config)]) == 0
    assert "400 of 500 rows used, 100 repeating" in " ".join(capsys.readouterr().out.split())
