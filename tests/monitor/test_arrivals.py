"""However rows arrive, the tables are those of one clean run."""

import gzip
import os
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.cli.main import dispatch
from tests.support import Project, simulated_log

JOINED = {"labels": "labels/*", "demographics": "people/*", "person": "person", "label_time": "known_at"}


def deliveries():
    """A rare outcome, so that each window's default tolerance depends on those before it, and a drift."""
    days = [simulated_log(3000, day=day, shift=4 * (day > 0)) for day in range(4)]
    days = [
        rows.assign(score=rows.score / 3, label=rows.label * (rows.id % 3 == 0), known_at=rows.ts, person=rows.id // 2)
        for rows in days
    ]
    logged, outcome = ["id", "ts", "score", "person"], ["id", "label", "known_at"]
    files = {}
    for day, rows in enumerate(days):
        files[f"{day}.{('csv', 'parquet', 'jsonl', 'csv')[day]}"] = rows[logged]
        files[f"../labels/{day}.csv"] = rows[outcome]
    people = pd.concat(days).drop_duplicates("person")[["person", "race"]]
    files["../people/a.parquet"] = people[:4000]
    files["../people/b.csv"] = people[3000:].assign(race=people.race[3000:].str.lower())
    files["1-again.csv"] = days[1][logged]
    files["9-moved.csv"] = days[0][logged][:500].assign(ts=pd.Timestamp("2025-01-09"))
    files["9-bad.csv"] = days[0][logged][:30].assign(id=range(-30, 0), score=[7] * 5 + [None] * 25)
    files["../labels/0-corrected.csv"] = days[3][outcome][:400].assign(label=0, known_at=pd.Timestamp("2025-06-01"))
    return files


FILES = deliveries()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("clean"), **JOINED)
    for name, rows in FILES.items():
        project.write(name, rows)
    assert project.refresh().incidents.open
    assert (project.count(), project.count("n_rejected")) == (12_000, 30)
    return project


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_order_and_batching_of_arrivals_gives_the_tables_of_one_run(clean, tmp_path_factory, seed):
    project, random = Project(tmp_path_factory.mktemp("any"), **JOINED), np.random.default_rng(seed)
    steps = []
    for name, rows in FILES.items():
        # A file may first come half written, or with wrong values.
        draft = random.choice(["none", "half", "wrong"])
        wrong = rows.assign(
            **{column: rows[column].to_numpy()[::-1] for column in ("score", "label", "race") if column in rows}
        )
        versions = {"none": [rows], "half": [rows[: len(rows) // 2], rows], "wrong": [wrong, rows]}[draft]
        steps += zip(np.sort(random.random(len(versions))), [name] * 2, versions, strict=False)
    steps.sort(key=lambda step: step[0])
    runs_after = {*random.choice(len(steps), 4), len(steps) - 1}
    for k, (_, name, rows) in enumerate(steps):
        project.write(name, rows)
        if k in runs_after and any((project.folder / "logs").iterdir()):
            project.refresh()
    project.assert_publishes_the_same_as(clean)
    listed = "SELECT file, row_number, reason, window_start FROM quarantine ORDER BY ALL"
    assert project.sql(listed).equals(clean.sql(listed))
    assert project.fates() == clean.fates()


@pytest.mark.slow
def test_a_run_reads_only_what_changed_and_computes_only_what_that_touches(project):
    project.configure(checks={"calibration": 0.02})
    rows = simulated_log(3000, days=6)
    project.write("old.csv", rows[rows.ts < "2025-01-08"])
    project.write("growing.csv", rows[(rows.ts >= "2025-01-08") & (rows.ts < "2025-01-11")])
    project.refresh()
    (project.folder / "logs" / "old.csv").touch()
    run = project.refresh()
    assert (run.loaded.files, run.windows.computed) == ([], set())
    (project.folder / "logs" / "old.csv").unlink()
    project.write("growing.csv", rows[rows.ts >= "2025-01-08"])
    run = project.refresh()
    assert [file.path for file in run.loaded.files] == ["logs/growing.csv"]
    assert [str(part.window_start.date()) for part in run.windows.computed] == ["2025-01-11"]
    assert project.count() == 3000


def test_a_rewrite_that_keeps_size_and_time_of_modification_is_seen(project):
    path = project.write("a.csv", simulated_log(100).assign(label=0))
    project.refresh()
    before = path.stat()
    project.write("a.csv", simulated_log(100).assign(label=1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.refresh()
    assert set(project.sql("FROM group_metrics WHERE metric = 'base_rate'").value) == {1}


ROWS = simulated_log(900, days=3)
STORIES = {
    "delivered twice": ([{"a.csv": ROWS}, {"copy of a.csv": ROWS}], ROWS),
    "delivered again in another format": ([{"a.csv": ROWS, "a.parquet": ROWS}], ROWS),
    "rewritten with other scores": ([{"a.csv": ROWS.assign(score=0.5)}, {"a.csv": ROWS}], ROWS),
    "exported again under new ids": ([{"a.csv": ROWS.assign(id=ROWS.id + 5000)}, {"a.csv": ROWS}], ROWS),
    "grown, then renamed": ([{"a.csv": ROWS[:600]}, {"a.csv": None, "a.csv.1": ROWS}], ROWS),
    "rotated out of sight": ([{"a.csv": ROWS[:400]}, {"a.csv": ROWS[400:]}], ROWS),
    "emptied, then written": ([{"a.csv": ROWS[:400]}, {"a.csv": ROWS[:0]}, {"a.csv": ROWS[400:]}], ROWS),
    "emptied, then corrected": (
        [{"a.csv": ROWS.assign(score=0.5)}, {"a.csv": ROWS[:0]}, {"a.csv": ROWS}],
        ROWS,
    ),
    "rotated twice": (
        [
            {"a.csv": ROWS[:200]},
            {"a.csv.1": ROWS[:300], "a.csv": ROWS[300:500]},
            {"a.csv.2.gz": ROWS[:300], "a.csv.1": ROWS[300:600], "a.csv": ROWS[600:]},
        ],
        ROWS,
    ),
    "exports in the wrong order": ([{"a.csv": ROWS[400:][::-1]}, {"a.csv": ROWS[:600][::-1]}], ROWS),
    "compacted": (
        [{"1.csv": ROWS[::2], "2.csv": ROWS[1::2]}, {"1.csv": None, "2.csv": None, "all.parquet": ROWS}],
        ROWS,
    ),
    "deleted after reading, from two hosts": ([{"a.csv": ROWS[::2]}, {"a.csv": None, "b.csv": ROWS[1::2]}], ROWS),
    "a partition overwritten": (
        [{"day=1/z.parquet": ROWS.assign(score=0.5)}, {"day=1/z.parquet": None, "day=1/a.parquet": ROWS}],
        ROWS,
    ),
    "an export of the latest rows": ([{"a.csv": ROWS[:500]}, {"a.csv": ROWS[200:700]}, {"a.csv": ROWS[400:]}], ROWS),
}


@pytest.mark.slow
@pytest.mark.parametrize("id_column", ["id", None])
@pytest.mark.parametrize("story", STORIES)
def test_no_row_is_lost_or_doubled(project, story, id_column):
    steps, expected = STORIES[story]
    project.configure(predictions="logs", id=id_column, checks={"calibration": 0.02})
    for files in steps:
        for name, rows in files.items():
            (project.folder / "logs" / name).unlink() if rows is None else project.write(name, rows)
        project.refresh()
    means = project.sql("FROM group_metrics WHERE metric = 'mean_score' AND attributes = [] ORDER BY window_start")
    daily = expected.groupby(expected.ts.dt.date).score
    assert (means.n.tolist(), means.value.tolist()) == (daily.size().tolist(), pytest.approx(daily.mean().tolist()))
    assert project.fates()["used"] == len(expected)


def test_without_an_id_files_that_only_start_alike_both_count(project):
    project.configure(id=None)
    coarse = ROWS.assign(ts="2025-01-06", score=0.5, race="A")
    project.write("a.csv", coarse[:100])
    project.write("b.csv", coarse[:100].assign(race=["A"] * 50 + ["B"] * 50))
    project.refresh()
    assert project.count() == 200


@pytest.mark.slow
@pytest.mark.parametrize(("overwrite", "first", "count"), [("replaces", ROWS[:400], 500), ("adds", ROWS, 900)])
def test_the_meaning_of_an_overwrite_can_be_stated(project, overwrite, first, count):
    project.configure(predictions={"path": "logs/*", "overwrite": overwrite})
    for rows in (first, ROWS[400:]):
        project.write("a.csv", rows)
        project.refresh()
    assert project.count() == count


@pytest.mark.parametrize(("id_column", "count"), [("id", 900), (None, 398)])
@pytest.mark.slow
def test_rows_that_a_rewrite_lacks_stay_if_they_have_an_id_until_it_is_said_to_replace(project, id_column, count):
    project.configure(id=id_column)
    for rows in (ROWS, ROWS[5:800:2]):
        project.write("a.csv", rows)
        run = project.refresh()
    assert project.count() == count and "502" in " ".join(run.lines) and "overwrite" in " ".join(run.lines)
    project.configure(predictions={"path": "logs/*", "overwrite": "replaces"})
    project.refresh()
    assert (project.count(), project.fates()) == (398, {"used": 398})


@pytest.mark.slow
def test_absence_from_a_file_of_labels_deletes_none(project):
    project.configure(labels="labels/*")
    project.write("a.csv", ROWS)
    for rows in (ROWS[:600], ROWS[200:][::-1], ROWS[5:6]):
        project.write("../labels/a.csv", rows[["id", "label"]])
        project.refresh()
    assert (project.count("n_labelled"), project.fates("labels")) == (900, {"used": 900})


@pytest.mark.slow
def test_compaction_of_rows_that_nothing_tells_apart_does_not_double_them(project):
    project.configure(id=None)
    coarse = ROWS.assign(ts="2025-01-06", score=ROWS.score.round())
    parts = [project.write(f"{k}.csv", coarse[k:600:2]) for k in range(2)]
    project.refresh()
    for path in parts:
        path.unlink()
    for rows in (coarse[:600][::-1], coarse[:600]):
        project.write("all.csv", rows)
        project.refresh()
        assert project.count() == 600


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time", "name", "overwrite", "count"),
    [
        ("2025-01-06", "a.csv", "replaces", 400),
        ("2025-01-06", "b.csv", "adds", 700),
        ("2025-01-06 02:13:45", "b.csv", "replaces", 400),
    ],
)
def test_an_overwrite_that_nothing_proves_stops_the_run_until_its_meaning_is_stated(
    project, time, name, overwrite, count
):
    project.configure(id=None)
    coarse = ROWS.assign(ts=time, score=ROWS.score.round())
    first = project.write("a.csv", coarse[:300])
    project.refresh()
    first.unlink()
    project.write(name, coarse[100:500])
    for _ in range(2):
        with pytest.raises(fairmon.InputError, match=r'300 rows.*a\.csv.*overwrite = "replaces"'):
            project.refresh()
    assert project.count() == 300
    project.configure(predictions={"path": "logs/*", "overwrite": overwrite})
    project.refresh()
    assert project.count() == count


@pytest.mark.slow
@pytest.mark.parametrize("id_column", ["id", None])
def test_a_log_is_followed_to_the_names_that_rotation_gives_it(project, id_column):
    project.configure(predictions="logs/*.csv", id=id_column)
    for files, count in [
        ({"a.csv": ROWS[:100]}, 100),
        ({"a.csv.1": ROWS[:200], "a.csv": ROWS[:0]}, 200),
        ({"a.csv": ROWS[200:300]}, 300),
        (
            {"a.csv.3.gz": ROWS[:200], "a.csv.2.gz": ROWS[200:400], "a.csv.1": ROWS[400:500], "a.csv": ROWS[500:600]},
            600,
        ),
    ]:
        for name, rows in files.items():
            project.write(name, rows)
        assert "are lost" not in " ".join(project.refresh().lines)
        assert (project.count(), project.fates()) == (count, {"used": count})
    project.write("a.csv", ROWS[700:])
    assert "are lost" in " ".join(project.refresh().lines)


@pytest.mark.slow
@pytest.mark.parametrize("names", [["a.csv"], ["1.csv", "2.csv"], ["a.csv", "a.csv"]])
def test_different_rows_under_one_id_are_refused_with_their_count(project, names):
    first, second = simulated_log(300), simulated_log(300, day=1).assign(id=range(300))
    if len(names) == 1:
        project.write("a.csv", first.assign(id=first.id // 10))
        with pytest.raises(fairmon.InputError, match="270 rows would be lost"):
            project.refresh()
        return
    for name, rows in zip(names, (first, second), strict=True):
        project.write(name, rows)
        run = project.refresh()
    assert [("300 rows would be lost" in str(fault), fault.exit_status) for fault in run.faults] == [(True, 2)]
    assert project.sql("FROM windows").n_rows.tolist() == [300]


def test_one_shared_id_costs_one_row_and_is_reported_while_it_lasts(project):
    project.write("a.csv", ROWS.assign(id=ROWS.id.replace(7, 8)))
    for _ in range(2):
        (fault,) = project.refresh().faults
        assert "1 row would be lost" in str(fault)
    assert (project.fates(), project.count("n_rejected")) == ({"used": 899, "rejected": 1}, 1)


def test_a_file_with_one_ancient_row_costs_an_hourly_monitor_that_row(project):
    project.configure(window="hour")
    project.write("old.csv", ROWS[:1].assign(id=-1, ts="2000-01-01 00:00"))
    project.write("a.csv", ROWS[:100])
    project.refresh()
    assert project.fates() == {"used": 100, "rejected": 1} and len(project.sql("FROM windows")) < 24


@pytest.mark.slow
@pytest.mark.needs(module="deltalake")
@pytest.mark.parametrize("id_column", ["id", None])
def test_a_tables_snapshot_says_which_rows_there_are(project, id_column):
    from deltalake import DeltaTable, write_deltalake

    project.configure(predictions="table", id=id_column)
    table = project.folder / "table"
    for k in range(2):
        write_deltalake(table, ROWS[k::2].reset_index(drop=True), mode="append")
        assert len(project.refresh().loaded.files) == 1
    DeltaTable(table).optimize.compact()
    DeltaTable(table).delete("race = 'C'")
    DeltaTable(table).update({"score": "0.25"})
    project.refresh()
    assert project.fates() == {"used": (ROWS.race != "C").sum()} == {"used": project.count()}
    assert set(project.sql("FROM group_metrics WHERE metric = 'mean_score'").value) == {0.25}


@pytest.mark.slow
def test_another_database_is_read_from_its_start(project):
    for name, rows in (("staging.db", ROWS[800:]), ("production.db", ROWS[:800])):
        with closing(sqlite3.connect(project.folder / name)) as database:
            rows.to_sql("t", database, index=False)
        source = {"url": f"sqlite:///{name}", "query": "SELECT * FROM t", "cursor": "ts"}
        project.configure(predictions=source, where="race <> 'C'")
        project.refresh()
    project.refresh()
    assert project.fates() == {"used": (ROWS.race != "C").sum(), "outside where": (ROWS.race == "C").sum()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.csv.gz"])
def test_a_line_that_is_still_being_written_is_never_averaged_in(project, name):
    rows = ROWS[["id", "ts", "race", "score", "label", "segment"]].assign(race='A, "B"')
    project.write("0.csv", simulated_log(10, day=9))
    whole = project.write(name, rows).read_bytes()
    text = gzip.decompress(whole) if name.endswith(".gz") else whole
    for cut in (text.rindex(b"0.") + 3, text.rindex(b"A, ") + 2):
        (project.folder / "logs" / name).write_bytes(gzip.compress(text[:cut]) if name.endswith(".gz") else text[:cut])
        project.refresh()
        assert (project.count(), project.count("n_rejected")) == (909, 1)
    (project.folder / "logs" / name).write_bytes(whole)
    project.refresh()
    assert (project.count(), project.count("n_rejected"), len(project.sql("FROM quarantine"))) == (910, 0, 0)


def test_a_log_that_comes_again_with_its_zeros_dropped_is_refused(project):
    project.write("b.csv", ROWS.assign(id=ROWS.id.map("{:07}".format)))
    project.refresh()
    project.write("a-resaved.csv", ROWS.round({"score": 3}))
    (fault,) = project.refresh().faults
    assert "a-resaved.csv: it repeats the predictions in logs/b.csv" in str(fault)
    assert project.count() == 900


@pytest.mark.parametrize(("size", "n_faults"), [(100, 1), (10, 3)])
@pytest.mark.slow
def test_a_group_that_is_renamed_between_files_does_not_become_the_missing_group(project, size, n_faults):
    project.write("a.jsonl", ROWS[:300])
    project.refresh()
    for k in range(n_faults):
        project.write(f"b{k}.jsonl", ROWS[300 + k * size :][:size].rename(columns={"race": "ethnicity"}))
    for _ in range(2):
        assert ["no row has the group 'race'" in str(fault) for fault in project.refresh().faults] == [True] * n_faults
        assert project.count() == 300


def test_a_group_that_is_renamed_between_files_of_demographics_is_refused(project):
    project.configure(demographics="people/*", groups=["race", "sex"])
    project.write("a.csv", ROWS.drop(columns=["race", "sex"]))
    project.write("../people/1.csv", ROWS[:300])
    project.write("../people/2.csv", ROWS[300:].rename(columns={"race": "ethnicity"}))
    assert "people/2.csv: no row has the group 'race'" in str(project.refresh().faults[0])


def test_a_group_that_is_new_or_rare_may_be_left_out_of_a_file(project):
    project.write("a.jsonl", ROWS[:300].drop(columns="race"))
    project.write("b.jsonl", ROWS[300:600].assign(race=["A"] * 5 + [""] * 295))
    project.write("c.jsonl", ROWS[600:].drop(columns="race"))
    assert (project.refresh().faults, project.count()) == ([], 900)


DECIDED = ROWS.assign(decision=(ROWS.score > 0.5).astype(int))
NO_SCORE = {"score": None, "decision": "decision"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "rows"), [({}, ROWS), (NO_SCORE, DECIDED), (NO_SCORE, DECIDED.assign(ts=ROWS.ts.dt.date))]
)
def test_exports_that_overlap_and_have_no_id_do_not_count_twice(project, keys, rows):
    project.configure(id=None, **keys)
    project.write("1.csv", rows[:600])
    project.refresh()
    project.write("2.csv", rows[400:800])
    project.write("3.parquet", rows[500:].astype({"score": "float32"}))
    project.refresh()
    assert (project.count(), project.fates()) == (900, {"used": 900, "repeat": 500})
    project.configure(overlap="distinct")
    project.refresh()
    assert (project.count(), project.fates()) == (1400, {"used": 1400})


def test_an_overlap_that_is_not_proved_stops_the_run_until_its_meaning_is_stated(project, capsys):
    project.configure(id=None)
    project.write("1.csv", ROWS[:600])
    project.write("2.csv", ROWS[400:].assign(race=ROWS.race.mask(ROWS.id == 500, "D")))
    with pytest.raises(fairmon.InputError, match=r'200 rows of logs/1\.csv may also be in logs/2\.csv.*"distinct"'):
        project.refresh()
    assert dispatch(["check", "--config", str(project.config)]) == 2
    assert "may also be in" in " ".join("".join(capsys.readouterr()).split())
    project.configure(overlap="repeats")
    project.refresh()
    assert project.count() == 900


def test_hosts_that_log_decisions_at_the_same_times_share_no_row(project):
    project.configure(id=None, **NO_SCORE)
    random = np.random.default_rng(0)
    for host in range(8):
        project.write(
            f"{host}.csv", DECIDED[:100].assign(race="A", decision=[host % 2] * 9 + [*random.integers(0, 2, 91)])
        )
    project.write("0.csv", DECIDED[:100])
    project.refresh()
    assert project.fates() == {"used": 800}


@pytest.mark.parametrize("folder", ["", "../side/"])
@pytest.mark.slow
def test_a_blank_corrects_nothing_and_file_10_corrects_file_9(project, folder):
    if folder:
        project.configure(labels="side/*", demographics="side/*")
        project.write("a.csv", ROWS.drop(columns=["label", "race"]))
    project.write(f"{folder}open.csv", ROWS.assign(label=None, race=None if folder else ROWS.race))
    project.refresh()
    project.write(f"{folder}9.csv", ROWS.assign(label=0))
    project.write(f"{folder}10.csv", ROWS)
    project.refresh()
    rates = project.sql("FROM group_metrics WHERE metric = 'base_rate' AND group_values = ['A']")
    assert (rates.n * rates.value).sum() == pytest.approx(ROWS.label[ROWS.race == "A"].sum())
    assert project.count("n_labelled") == 900


@pytest.mark.parametrize("cursor", ["ts", "epoch"])
@pytest.mark.slow
def test_a_row_in_the_future_does_not_move_a_cursor(project, cursor):
    rows = ROWS.assign(ts=ROWS.ts.mask(ROWS.id == 5, pd.Timestamp("2162-01-01")))
    rows["epoch"] = (rows.ts - pd.Timestamp(0)).dt.total_seconds()
    project.configure(predictions={"url": "sqlite:///a.db", "query": "SELECT * FROM t", "cursor": cursor})
    for part in (rows[:400], rows[400:]):
        with closing(sqlite3.connect(project.folder / "a.db")) as database:
            part.to_sql("t", database, index=False, if_exists="append")
        project.refresh()
    assert project.count() == 899


def test_an_erasure_names_the_ids_that_matched_nothing(project, capsys):
    project.write("a.csv", ROWS[:50])
    project.refresh()
    assert dispatch(["erase", "1", "2", "x3", "--config", str(project.config)]) == 0
    assert "1 of 3 ids matched no stored row: 'x3'" in " ".join(capsys.readouterr().out.split())


def test_a_table_whose_sequence_starts_over_is_read_again(project):
    project.configure(predictions={"url": "sqlite:///a.db", "query": "SELECT * FROM t", "cursor": "n"})
    for rows, start in ((ROWS[:400], 5000), (ROWS[400:], 0)):
        with closing(sqlite3.connect(project.folder / "a.db")) as database:
            rows.assign(n=rows.id + start).to_sql("t", database, index=False, if_exists="replace")
        project.refresh()
    assert project.count() == 900


def test_labels_under_another_name_are_not_all_taken_for_events(project):
    project.configure(labels="labels/*", missing_label=0, label_delay="1h")
    project.write("a.csv", ROWS.drop(columns="label"))
    project.write("../labels/1.csv", ROWS[:400][["id", "label"]])
    project.write("../labels/2.csv", ROWS[400:][["id"]].assign(outcome=ROWS.label))
    assert "labels/2.csv: there is no column 'label'" in str(project.refresh().faults[0])
    project.configure(label="lable")
    with pytest.raises(fairmon.InputError, match="no column 'lable'"):
        project.refresh()


def positives(project):
    return project.sql("SELECT sum(state_rows[3] + state_rows[4]) AS n FROM group_totals WHERE attributes = []").n[0]


def rows_by_group(project, attribute):
    sql = "SELECT coalesce(group_values[1], '') AS name, sum(list_sum(state_rows)) AS n FROM group_totals"
    return dict(project.sql(f"{sql} WHERE attributes = ['{attribute}'] GROUP BY 1 HAVING n > 0").to_numpy())


@pytest.mark.parametrize("layout", ["files", "table"])
@pytest.mark.slow
def test_a_later_row_of_demographics_changes_only_the_groups_that_it_gives(project, layout):
    table = {"url": "sqlite:///a.db", "query": "SELECT * FROM t", "cursor": "n", "look_back": 0}
    project.configure(demographics="people/*" if layout == "files" else table, groups=["race", "sex"])
    project.write("a.csv", ROWS.drop(columns=["race", "sex"]))
    people = ROWS[["id", "race", "sex"]]
    for k, rows in enumerate((people, people[:300].assign(race=None, sex="X"))):
        project.write(f"../people/{k}.csv", rows)
        with closing(sqlite3.connect(project.folder / "a.db")) as database:
            rows.assign(n=rows.id + 1000 * k).to_sql("t", database, index=False, if_exists="append")
        assert project.refresh().faults == []
    assert rows_by_group(project, "race") == ROWS.race.value_counts().to_dict()
    assert rows_by_group(project, "sex") == {"X": 300, **ROWS.sex[300:].value_counts()}
    assert project.fates("demographics") == {"used": 1200}


@pytest.mark.slow
def test_each_group_may_have_a_file_of_its_own_and_outlives_it(project):
    project.configure(demographics="people/*", groups=["race", "sex"])
    project.write("a.csv", ROWS.drop(columns=["race", "sex"]))
    paths = [project.write(f"../people/{name}.csv", ROWS[["id", name]]) for name in ("race", "sex")]
    assert project.refresh().faults == []
    paths[0].unlink()
    assert project.refresh().faults == []
    assert all(rows_by_group(project, name) == ROWS[name].value_counts().to_dict() for name in ("race", "sex"))


@pytest.mark.slow
@pytest.mark.parametrize(("other_field", "n_rejected"), [("ethnicity", 300), ("spouse_race", 0)])
def test_earlier_files_that_have_a_group_under_another_name_are_rejected(project, other_field, n_rejected):
    rows = ROWS.assign(spouse_race=ROWS.race.to_numpy()[::-1], ethnicity=ROWS.race)
    old = project.write("old.jsonl", rows[:300][["id", "ts", "score", "label", "segment", other_field]])
    project.write("new.jsonl", rows[300:].drop(columns="ethnicity"))
    for _ in range(2):
        faults = [str(fault) for fault in project.refresh().faults]
        assert ["race seems to be named ethnicity" in f and "300 rows" in f for f in faults] == [True] * bool(
            n_rejected
        )
    old.unlink()
    assert project.refresh().faults == []
    assert (rows_by_group(project, "race").get("", 0), project.fates().get("rejected", 0)) == (
        300 - n_rejected,
        n_rejected,
    )
    project.write("old.jsonl", ROWS[:300])
    project.refresh()
    assert rows_by_group(project, "race") == ROWS.race.value_counts().to_dict()


def test_a_correction_wins_whatever_its_name_if_anything_shows_that_it_is_later(project):
    project.configure(labels="labels/**")
    project.write("a.csv", ROWS)
    cases = [
        ("m.csv.2", "m.csv.1", 0),
        ("m.csv.1", "m.csv", 0),
        ("app-2025-01-07.csv", "app.csv", 0),
        ("labels_2025-03-01.csv", "adjusted_20250302.csv", 0),
        ("outcomes_March_2025.csv", "outcomes_April_2025.csv", 0),
        ("labels.csv", "corrections.csv", 0),
        ("part-0-f3a1.csv", "part-0-1b2c.csv", 3600),
        ("31-01-2025.csv", "01-02-2025.csv", 3600),
    ]
    for k, (original, correction, seconds_later) in enumerate(cases):
        rows = ROWS[k :: len(cases)][["id", "label"]]
        for name, labels, written in ((correction, rows, seconds_later), (original, rows.assign(label=0), 0)):
            os.utime(project.write(f"../labels/{'abcdefgh'[k]}/{name}", labels), (1.75e9 + written,) * 2)
    assert (project.refresh().faults, positives(project)) == ([], ROWS.label.sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "seconds_later", "is_fault"),
    [("march", "april", 5, True), ("week52", "week01", 86400, True), ("labels_a", "labels_b", 5, False)],
)
def test_labels_that_disagree_in_no_known_order_are_a_fault_until_one_is_given(
    project, old, new, seconds_later, is_fault
):
    project.configure(labels="labels/*")
    project.write("a.csv", ROWS)
    labels = ROWS[["id", "label"]].assign(at="2025-04-01")
    drafts = labels.assign(label=labels.label.mask(labels.id < 7, 1 - labels.label), at="2025-03-01")
    os.utime(project.write(f"../labels/{old}.csv", drafts), (1.75e9,) * 2)
    os.utime(
        project.write(f"../labels/{new}.parquet", labels[:50].astype({"label": bool})), (1.75e9 + seconds_later,) * 2
    )
    run = project.refresh()
    assert "label of 7 rows" in " ".join(map(str, run.faults if is_fault else run.lines))
    assert ["label_time" in str(fault) for fault in project.refresh().faults] == [True] * is_fault
    project.configure(label_time="at" if is_fault else None)
    assert (project.refresh().faults, positives(project)) == ([], ROWS.label.sum())


@pytest.mark.parametrize("words", [{1: 1, 0: 0}, {1: "Repaid", 0: "Defaulted"}])
def test_a_file_with_other_words_for_the_labels_is_unreadable(project, words):
    project.configure(labels="labels/*", positive="Repaid")
    project.write("a.csv", ROWS.drop(columns="label"))
    project.write("../labels/1.csv", ROWS[:100][["id"]].assign(label=ROWS.label.map({1: "Repaid", 0: "Default"})))
    project.write("../labels/2.csv", ROWS[100:][["id"]].assign(label=ROWS.label.map(words)))
    (fault,) = project.refresh().faults
    assert "labels/2.csv" in str(fault) and "Use the same two words" in str(fault)
    assert (project.count("n_labelled"), positives(project)) == (100, ROWS.label[:100].sum())


@pytest.mark.slow
def test_rows_of_one_file_that_disagree_are_refused_unless_the_last_is_the_latest(project):
    project.configure(labels="labels.csv", demographics="people.csv")
    project.write("a.csv", ROWS.drop(columns="race"))
    drafts = ROWS[:20].assign(label=1 - ROWS.label, race="D", known_at="2025-02-01")
    history = pd.concat([ROWS.assign(known_at="2025-03-01"), drafts])
    project.write("../labels.csv", history[["id", "label", "known_at"]])
    project.write("../people.csv", history[["id", "race"]].sort_values("id"))
    of_labels, of_groups = map(str, project.refresh().faults)
    assert "20 keys disagree on 'label'" in of_labels and 'label_time = "known_at"' in of_labels
    assert "20 keys disagree on 'race'" in of_groups
    for name, column in (("labels", "label"), ("people", "race")):
        project.write(f"../{name}.csv", history[["id", column, "known_at"]][::-1])
    assert (project.refresh().faults, positives(project)) == ([], ROWS.label.sum())
    assert rows_by_group(project, "race") == ROWS.race.value_counts().to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["", "../labels/"])
def test_corrections_outlast_the_next_version_of_their_file_but_not_its_deletion(project, folder):
    if folder:
        project.configure(labels="labels/*")
        project.write("a.csv", ROWS)
    project.write(f"{folder}all.csv", ROWS.assign(label=(ROWS.id >= 800).astype(int)))
    for start in (0, 30):
        changes = project.write(f"{folder}fixes.csv", ROWS[start : start + 30].assign(label=1))
        project.refresh()
    assert positives(project) == 160
    assert project.fates("labels" if folder else "predictions") == {"used": 900, "superseded": 60}
    changes.unlink()
    assert "fixes.csv undid 60 corrections" in " ".join(project.refresh().lines)
    assert positives(project) == 100


@pytest.mark.parametrize("name", ["dt=2025-01-06/part-0-c.csv", "backfill.csv"])
def test_a_compacted_file_counts_once_beside_its_parts_and_after_them(project, name):
    project.configure(predictions="logs", id=None)
    rows = ROWS.assign(ts=pd.date_range("2025-01-06", periods=900, freq="77s"))
    parts = [project.write(f"dt=2025-01-06/part-{k}-b.csv", rows[k::3]) for k in range(3)]
    project.write(name, rows)
    project.refresh()
    assert (project.count(), project.fates()) == (900, {"used": 900, "repeat": 900})
    for path in parts:
        path.unlink()
    project.refresh()
    assert (project.count(), project.fates()) == (900, {"used": 900})


@pytest.mark.parametrize(("key", "count"), [("export_date", 900), ("site", 1500)])
def test_partitions_share_rows_only_if_they_are_deliveries(project, key, count):
    project.configure(predictions="logs", id=None)
    project.write(f"{key}=1/a.csv", ROWS[:600])
    project.write(f"{key}=2/a.csv", ROWS)
    project.refresh()
    assert project.count() == count


def test_a_log_that_is_empty_after_its_rotation_counts_its_rows_once(project):
    log = project.write("a.jsonl", ROWS[:100])
    project.refresh()
    project.write("a.jsonl.1", ROWS[:200])
    log.write_text("")
    project.refresh()
    assert project.fates() == {"used": 200}


@pytest.mark.needs(module="deltalake")
@pytest.mark.parametrize(("role", "column"), [("labels", "label"), ("demographics", "race")])
def test_the_order_of_rows_in_a_table_picks_no_correction(project, role, column):
    from deltalake import write_deltalake

    project.configure(**{role: "table"})
    project.write("a.csv", ROWS)
    rows = pd.concat([ROWS[:30].assign(label=1 - ROWS.label, race="D"), ROWS], ignore_index=True)
    write_deltalake(project.folder / "table", rows[["id", column]])
    (fault,) = project.refresh().faults
    assert " 30 " in str(fault) and "a table's rows have no order" in str(fault)
