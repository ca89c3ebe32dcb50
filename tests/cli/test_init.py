import json
import os
import pty
import select
import shlex
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from tests.support import refresh, simulated_log, snapshot

LOG = simulated_log(2400, days=12)
LOG["race"] = LOG.race.map({"A": "White", "B": "Black", "C": "Asian"})
PLAIN = {"id": "id", "time": "ts", "score": "score", "label": "label", "groups": ["race", "sex"], "favorable": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(name) if name.endswith(".parquet") else rows.to_csv(name, index=False)
    return name


def written():
    return tomllib.loads(Path("fairmon.toml").read_text())["monitors"]["m"]


def init(*arguments, **expected):
    assert dispatch(["init", *map(str, arguments), "--name", "m"]) == 0
    keys = written()
    assert {key: keys.get(key) for key in expected} == expected
    return keys


def refused(capsys, *arguments):
    assert dispatch(["init", *map(str, arguments)]) == 2
    assert not Path("fairmon.toml").exists()
    return " ".join(capsys.readouterr().err.split())


def counted():
    """The rows and labels that the file, as it was written, gives a run."""
    assert refresh("fairmon.toml").faults == []
    with duckdb.connect("store/audit.duckdb", read_only=True) as published:
        return published.sql("SELECT sum(n_rows), sum(n_labelled) FROM windows").fetchall()[0]


@pytest.mark.slow
def test_a_plain_log_runs_unedited_and_the_guesses_are_said(capsys):
    init(save("log.parquet", LOG), **PLAIN, predictions="log.parquet", window="week", threshold=0.5, label_delay=None)
    assert "favorable = 1" in (said := capsys.readouterr().out) and "GUESS, with nothing to go on" in said
    assert counted() == (2400, 2400)

    before = snapshot(Path())
    assert dispatch(["init", "log.parquet"]) == 2
    assert "never overwrites" in capsys.readouterr().err and snapshot(Path()) == before


@pytest.mark.slow
def test_a_lender_with_daily_files_selective_labels_and_demographics():
    log = LOG.assign(customer_id=np.arange(2400) % 800, loan_id="L" + LOG.id.astype(str), model_version="v3")
    log["decided_at"] = log.ts.dt.strftime("%d/%m/%Y %H:%M")
    columns = ["loan_id", "customer_id", "decided_at", "model_version", "score"]
    days = [save(f"logs/loans_{day}.csv", rows[columns]) for day, rows in log.groupby(log.ts.dt.date)]
    known = log[(log.score > 0.5) & (log.id % 10 > 0)]
    outcomes = {"loan": known.loan_id, "status": known.label.map({1: "Repaid", 0: "Charged off"})}
    save("outcomes.csv", pd.DataFrame(outcomes | {"closed_on": known.ts + pd.Timedelta(days=20)}))
    people = log[:800].assign(applicant_age=18 + np.arange(800) % 60, account_age=np.arange(800) % 30)
    save("people.csv", people[["customer_id", "race", "sex", "applicant_age", "account_age"]])
    init(
        *("people.csv", *days[:-1], "outcomes.csv"),
        predictions="logs/loans_*.csv",
        labels={"path": "outcomes.csv", "id": "loan"},
        demographics="people.csv",
        id="loan_id",
        person="customer_id",
        date_order="dmy",
        model_version="model_version",
        positive="Repaid",
        label_time="closed_on",
        labels_for_decision=1,
        label_delay="21d",
        groups=["race", "sex", "applicant_age"],
        bands={"applicant_age": [25, 60]},
        favorable=1,
    )
    assert counted() == (2400, len(known))


@pytest.mark.parametrize(
    ("files", "others", "expected"),
    [
        (["logs/2025-01-06.csv"], [], "logs/*.csv"),
        (["logs/2025-01-06.csv"], ["logs/notes.csv"], "logs/[0-9]*.csv"),
        (["v2/2025/01/06.csv", "v2/2025/01/07.csv"], [], "v2/*/*/*.csv"),
        (["logs/day=2025-01-06/part-0.parquet"], [], "logs/day=*/part-*.parquet"),
        (["a [b]/log_1.csv", "a [b]/log_2.csv"], [], "a [[]b]/log_*.csv"),
        (["loans-jan.csv", "loans-feb.csv"], [], "loans-*.csv"),
        (["jan.csv", "feb.csv"], [], ["feb.csv", "jan.csv"]),
        (["hmda_2017.csv"], [], "hmda_2017.csv"),
    ],
)
def test_the_glob_matches_later_files_and_no_strangers(files, others, expected):
    for k, name in enumerate([*files, *others]):
        save(name, LOG[k * 100 : k * 100 + 100])
    init(*files, predictions=expected)


def test_a_folder_is_split_into_its_tables_and_paths_are_relative_to_the_configuration():
    save("data/log.csv", LOG.drop(columns="label"))
    save("data/truth.csv", LOG[["id", "label"]])
    Path("data/logo.png").write_bytes(b"\x89PNG\0\xff\x81")
    Path("conf").mkdir()
    assert dispatch(["init", "data", "-c", "conf/f.toml"]) == 0
    monitor = load_project("conf/f.toml").monitor("log")
    assert [feed.path for feed in monitor.feeds.values()] == [("../data/log.csv",), ("../data/truth.csv",)]


def test_ties_are_all_named_and_options_settle_them(capsys):
    rows = LOG.assign(score_v2=LOG.score**2, target=1 - LOG.label, updated_at=LOG.ts)
    said = refused(capsys, save("log.csv", rows))
    assert all(text in said for text in ("--score score or --score score_v2", "--label target", "--time updated_at"))
    assert "Did you mean 'score_v2'?" in refused(capsys, "log.csv", "--score", "score_v3")
    init("log.csv", "--score", "score_v2", "--time", "ts", "--label", "none", score="score_v2", label=None)


def test_a_weaker_candidate_is_mentioned(capsys):
    init(save("log.csv", LOG.assign(credit_score=300 + LOG.id % 500)), score="score")
    assert "it could also be 'credit_score'" in capsys.readouterr().out


def test_decision_1_is_the_one_that_predicts_the_positive_label():
    rows = LOG.rename(columns={"score": "pd", "label": "defaulted"})
    save("log.csv", rows.assign(decision=np.where(rows.pd > 0.4, "Declined", "Approved")))
    init("log.csv", score="pd", decision="decision", selected="Declined", favorable=0, threshold=None)


def test_decisions_alone_and_a_ratio_is_not_taken_for_a_score():
    rows = LOG.assign(hired=np.where(LOG.score > 0.6, "Yes", "No")).rename(columns={"score": "debt_ratio"})
    init(save("log.csv", rows.drop(columns="label")), decision="hired", score=None, favorable=1)
    assert counted() == (2400, 0)


@pytest.mark.parametrize("outcome", [np.where(LOG.label, "Hired", "Rejected"), None])
def test_an_outcome_beside_a_score_is_the_label_even_while_it_is_empty(outcome):
    init(save("log.csv", LOG.drop(columns="label").assign(outcome=outcome)), label="outcome", decision=None)


def test_points_need_a_threshold_only_when_nothing_else_can_be_checked(capsys):
    rows = LOG.assign(score=(300 + 550 * LOG.score).round())
    assert "--threshold" in refused(capsys, save("bare.csv", rows.drop(columns="label")))
    init(save("log.csv", rows), raw_score=True, threshold=None, favorable=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "event", "expected"),
    [
        ({}, 1, {"label": "chargebacks", "missing_label": 0, "favorable": 0}),
        ({}, 0, {"missing_label": 1, "favorable": 1}),
        ({"outcome": "fraud"}, 1, {"positive": "fraud", "missing_label": 0, "favorable": 0}),
        ({"fraud": 1}, 0, {"positive": 0, "missing_label": 1, "favorable": 1}),
    ],
)
def test_a_feed_of_events(columns, event, expected):
    save("chargebacks.csv", LOG.loc[LOG.label == event, ["id"]].assign(**columns))
    init(save("log.csv", LOG.drop(columns="label")), "chargebacks.csv", "--label-delay", "1d", **expected)
    assert counted()[1] > 2000
    with duckdb.connect("store/audit.duckdb", read_only=True) as published:
        assert published.sql("SELECT min(value) FROM group_metrics WHERE metric = 'auc' AND n > 900").fetchall() > [
            (0.7,)
        ]


def test_an_id_that_repeats_is_never_proposed(capsys):
    init(save("log.csv", LOG.assign(id=LOG.id % 600, user_id=LOG.id)), id=None, person="user_id")
    assert counted() == (2400, 2400)


@pytest.mark.parametrize("batch", [2, 10])
def test_the_id_of_a_batch_is_not_that_of_its_rows(batch):
    rows = LOG.assign(id=LOG.id // batch, ts=LOG.ts.groupby(LOG.id // batch).transform("first"))
    init(save("log.csv", rows), id=None)


def test_an_id_that_a_few_different_rows_share_is_left_out(capsys):
    init(save("log.csv", LOG.assign(id=LOG.id % 2390)), id=None)
    assert "different rows share" in " ".join(capsys.readouterr().out.split())


def test_an_id_is_proposed_however_often_its_rows_were_copied():
    for k in range(4):
        save(f"table/part-{k}.parquet", LOG)
    init("table", id="id")
    assert counted() == (2400, 2400)


@pytest.mark.needs(module="deltalake")
def test_a_delta_table_is_named_by_its_folder(capsys):
    from deltalake import DeltaTable, write_deltalake

    for part in range(3):
        write_deltalake("scored", LOG[part::3].reset_index(drop=True), mode="append")
    DeltaTable("scored").optimize.compact()
    init("scored", **PLAIN, predictions="scored")
    assert dispatch(["check"]) == 0 and "2,400 rows" in capsys.readouterr().out


@pytest.mark.needs(module="pyiceberg")
def test_an_iceberg_table_is_read_by_its_live_rows(tmp_path, capsys):
    from pyiceberg.catalog.sql import SqlCatalog

    with closing(SqlCatalog("test", uri="sqlite://", warehouse=f"file://{tmp_path}/lake")) as catalog:
        catalog.create_namespace("db")
        table = catalog.create_table("db.scored", pa.table(LOG).schema)
        table.append(pa.table(LOG))
        table.delete("id < 400")
    init("lake", **PLAIN, predictions="lake/db/scored")
    assert dispatch(["check"]) == 0 and "2,000 rows" in capsys.readouterr().out


@pytest.mark.parametrize("outcome", ["outcome", "hired", "result"])
def test_a_score_of_0_or_1_is_the_decision(outcome):
    rows = LOG.assign(score=(LOG.score > 0.5).astype(int), label=LOG.label.map({1: "Hired", 0: "Rejected"}))
    init(save("log.csv", rows.rename(columns={"label": outcome})), decision="score", score=None)


@pytest.mark.parametrize(
    ("name", "is_taken"),
    [("outreach", (LOG.score > 0.6) & (LOG.race == "White")), ("visit", LOG.score > 0.7), ("vip", LOG.id % 2 == 0)],
)
def test_a_logged_action_is_the_decision_and_any_other_0_or_1_is_mentioned(capsys, name, is_taken):
    init(save("log.csv", LOG.assign(**{name: is_taken.astype(int)})), decision=None if name == "vip" else name)
    assert ("If it is 'vip', name it with --decision" in capsys.readouterr().out) == (name == "vip")


def test_an_unnamed_outcome_is_not_taken_for_an_action():
    rows = LOG.drop(columns="label").assign(lapsed=(LOG.score + LOG.id % 7 / 30 > 0.6).astype(int))
    init(save("log.csv", rows), decision=None)


def test_what_init_writes_keeps_its_meaning_in_a_run():
    rows = LOG.assign(label=1 - LOG.label, approved=(LOG.score > 0.5).astype(int))
    init(save("log.csv", rows), positive="0", selected=1)
    Path("fairmon.toml").unlink()
    init(save("log.csv", LOG.assign(hired=np.where(LOG.score > 0.5, "Yes", ""))), decision="hired", missing_decision=0)
    assert counted() == (2400, 2400)


def test_a_bare_id_in_demographics_may_be_the_person(capsys):
    save("log.csv", LOG.drop(columns=["race", "sex"]).assign(customer_id=LOG.id % 500))
    save("people.csv", LOG[["id", "race"]][:500])
    assert "--demographics-key id=customer_id or --demographics-key id=id" in refused(capsys, "log.csv", "people.csv")
    joined = {"path": "people.csv", "person": "id"}
    init("log.csv", "people.csv", "--demographics-key", "id=customer_id", demographics=joined, person="customer_id")


def test_nothing_is_written_that_would_not_run(capsys):
    save("log.csv", LOG.drop(columns="label"))
    save("labels.csv", LOG[["label"]].assign(id=LOG.id.map("{:08d}".format)))
    assert "leading zeros" in refused(capsys, "log.csv", "labels.csv")
    save("log.csv", LOG[:100].assign(ts="01/02/2025"))
    assert "--date-order dmy or --date-order mdy" in refused(capsys, "log.csv")
    save("log.csv", LOG[["ts", "race"]].assign(decision=np.resize(["approved", "denied", "withdrawn"], 2400)))
    assert "keep two with --where" in refused(capsys, "log.csv")
    save("log.csv", LOG.drop(columns=["race", "sex"]))
    assert "--group COL for each, perhaps from 'segment'" in refused(capsys, "log.csv")


def test_a_table_with_no_time_gets_an_audit_command_that_runs(capsys):
    rows = LOG.assign(**{"Offer made": np.where(LOG.score > 0.5, "Hired", "Rejected"), "Age": 20 + LOG.id % 50})
    assert dispatch(["init", save("my hires.csv", rows[["race", "Age", "Offer made"]])]) == 2
    command = capsys.readouterr().out
    assert command == (
        "fairmon audit 'my hires.csv' --group race --group Age --decision 'Offer made' --selected Hired "
        "--band Age=25,60 --favorable 1"
        " --decision-names hired,rejected\n"
    )
    assert dispatch(shlex.split(command)[1:]) == 0 and not Path("fairmon.toml").exists()


def test_a_messy_export_a_workbook_and_nested_json():
    rows = LOG[:300].rename(columns={"score": 'Risk "Score"', "ts": "Scored At", "race": "Ethnicité race"})
    table = rows.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M")
    Path("export.csv").write_bytes(
        f"Risk report;;;\nMade on 1.2.2025, by date\n\n{table}\nTotal;300\n".encode("cp1252")
    )
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"About": ["Read me"]}).to_excel(book, sheet_name="Notes", index=False)
        rows.to_excel(book, sheet_name="Data", index=False, startrow=2)
    records = (
        {"requestId": r.id, "ts": r.ts.timestamp(), "model": {"version": 2, "score": r.score}, "user": {"sex": r.sex}}
        for r in LOG[:300].itertuples()
    )
    Path("log.jsonl").write_text("\n".join(map(json.dumps, records)) + '\n{"requestId": 3')
    named = {"score": 'Risk "Score"', "time": "Scored At", "groups": ["Ethnicité race", "sex"], "favorable": 0}
    nested = {"id": "requestId", "score": "model.score", "model_version": "model.version", "groups": ["user.sex"]}
    for name, expected in (("export.csv", named | {"date_order": "dmy"}), ("book.xlsx", named), ("log.jsonl", nested)):
        init(name, **expected)
        Path("fairmon.toml").unlink()


@pytest.mark.parametrize(
    ("times", "window"),
    [
        (pd.date_range("2024-01-01", periods=2400, freq="2min"), "day"),
        (pd.date_range("2024-01-01", periods=2400, freq="7h"), "month"),
        (np.repeat(["2024-01", "2024-02", "2024-03"], 800), "month"),
        (np.repeat([2021, 2022], 1200), "year"),
    ],
)
def test_the_window_suits_the_volume_and_the_stamps(times, window):
    init(save("log.parquet", LOG.assign(ts=times)), window=window)


def test_the_questions_on_a_terminal():
    save("log.csv", LOG.assign(score_v2=LOG.score**2))
    ours, theirs = pty.openpty()
    program = Path(sys.executable).with_name("fairmon")
    process = subprocess.Popen([program, "init", "log.csv", "--name", "m"], stdin=theirs, stdout=theirs, stderr=theirs)
    dialogue = [
        ("2. score_v2", ""),
        ("no safe guess", "2"),
        ("[ts]", ""),
        ("[label]", "lable"),
        ("Did you mean 'label'?", "label"),
        ("[race, sex]", "race, segment"),
        ("[id]", ""),
        ("[0.5]", "7"),
        ("from 0 to 1", "0.3"),
        ("a score above 0.3", "0"),
    ]
    try:
        for expected, answer in dialogue:
            shown = ""
            while not shown.endswith("> "):
                assert select.select([ours], [], [], 120)[0], shown
                shown += os.read(ours, 4096).decode()
            assert expected in shown
            os.write(ours, f"{answer}\n".encode())
        assert process.wait(120) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    answers = {"score": "score_v2", "groups": ["race", "segment"], "threshold": 0.3, "favorable": 0}
    assert written().items() >= (PLAIN | answers).items()


@pytest.mark.slow
def test_public_datasets(shared, capsys):
    compas, hmda = shared / "data/compas.parquet", shared / "data/hmda_2017.parquet"
    assert "--score decile_score or --score v_decile_score" in refused(capsys, compas)
    assert "--decision label" in refused(capsys, hmda)
    assert dispatch(["init", str(hmda), "--decision", "label"]) == 2
    assert "--group race --group sex --group ethnicity --decision label" in capsys.readouterr().out
    init(compas, "--score", "decile_score", time="screening_date", raw_score=True, groups=["race", "sex", "age_cat"])
    assert counted() == (7214, 7214)
