"""However rows arrive, the tables are those of one clean run."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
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
    "rewritten with fewer rows": ([{"a.csv": ROWS}, {"a.csv": ROWS[5:800:2]}], ROWS[5:800:2]),
    "rewritten with other scores": ([{"a.csv": ROWS.assign(score=0.5)}, {"a.csv": ROWS}], ROWS),
    "exported again under new ids": ([{"a.csv": ROWS.assign(id=ROWS.id + 5000)}, {"a.csv": ROWS}], ROWS),
    "grown, then renamed": ([{"a.csv": ROWS[:600]}, {"a.csv": None, "a.csv.1": ROWS}], ROWS),
    "rotated out of sight": ([{"a.csv": ROWS[:400]}, {"a.csv": ROWS[400:]}], ROWS),
    "emptied, then written": ([{"a.csv": ROWS[:400]}, {"a.csv": ROWS[:0]}, {"a.csv": ROWS[400:]}], ROWS),
    "emptied, then corrected": (
        [{"a.csv": ROWS.assign(score=0.5)}, {"a.csv": ROWS[:0]}, {"a.csv": ROWS[9:]}],
        ROWS[9:],
    ),
    "rotated twice": (
        [
            {"a.csv": ROWS[:200]},
            {"a.csv.1": ROWS[:300], "a.csv": ROWS[300:500]},
            {"a.csv.2.gz": ROWS[:300], "a.csv.1": ROWS[300:600], "a.csv": ROWS[600:]},
        ],
        ROWS,
    ),
    "an export of the latest rows": ([{"a.csv": ROWS[:500]}, {"a.csv": ROWS[200:700]}, {"a.csv": ROWS[400:]}], ROWS),
}


@pytest.mark.parametrize("id_column", ["id", None])
@pytest.mark.parametrize("story", STORIES)
def test_no_row_is_lost_or_doubled(project, story, id_column):
    steps, expected = STORIES[story]
    project.configure(id=id_column, checks={"calibration": 0.02})
    for files in steps:
        for name, rows in files.items():
            (project.folder / "logs" / name).unlink() if rows is None else project.write(name, rows)
        project.refresh()
    means = project.sql("FROM group_metrics WHERE metric = 'mean_score' AND attributes = [] ORDER BY window_start")
    daily = expected.groupby(expected.ts.dt.date).score
    assert (means.n.tolist(), means.value.tolist()) == (daily.size().tolist(), pytest.approx(daily.mean().tolist()))


def test_without_an_id_files_that_only_start_alike_both_count(project):
    project.configure(id=None)
    coarse = ROWS.assign(ts="2025-01-06", score=0.5, race="A")
    project.write("a.csv", coarse[:100])
    project.write("b.csv", coarse[:100].assign(race=["A"] * 50 + ["B"] * 50))
    project.refresh()
    assert project.count() == 200


@pytest.mark.parametrize(("overwrite", "first", "count"), [("replaces", ROWS[:400], 500), ("adds", ROWS, 900)])
def test_the_meaning_of_an_overwrite_can_be_stated(project, overwrite, first, count):
    project.configure(predictions={"path": "logs/*", "overwrite": overwrite})
    for rows in (first, ROWS[400:]):
        project.write("a.csv", rows)
        project.refresh()
    assert project.count() == count


@pytest.mark.parametrize(
    ("later", "count"),
    [
        (ROWS[600:], 900),
        (ROWS[200:], 900),
        (pd.concat([ROWS[600:], ROWS[5:6]]), 900),
        (ROWS[5:6], 600),
        (ROWS[:600:2], 300),
    ],
)
def test_labels_that_are_rotated_stay_and_those_that_are_withdrawn_go(project, later, count):
    project.configure(labels="labels/*")
    project.write("a.csv", ROWS)
    for rows in (ROWS[:600], later):
        project.write("../labels/a.csv", rows[["id", "label"]])
        project.refresh()
    assert project.count("n_labelled") == count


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
