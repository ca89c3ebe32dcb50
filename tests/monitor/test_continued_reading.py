"""Work that has been done is not done again: a log's earlier lines, an interrupted first load, another's parse."""

from contextlib import suppress

import duckdb
import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.engines.stored import local
from fairmon.ingest import parsed_copies, reading
from fairmon.ingest.reading import SourceReader
from fairmon.monitor import people
from fairmon.monitor.loading import additions, read_ahead
from fairmon.monitor.loading.listing import Listings
from fairmon.monitor.run import open_run
from fairmon.monitor.stored_rows import StoredRows
from tests.support import Project, assert_same, simulated_log, snapshot, toml


@pytest.fixture(autouse=True)
def short_logs_are_continued(monkeypatch):
    monkeypatch.setattr(additions, "SHORTEST_LOG", 0)


def n_read(run):
    return sum(file.n_read for file in run.loaded.files)


def assert_as_if_read_at_once(project, tmp_path):
    fresh = Project(tmp_path / "fresh", **project.keys)
    for path in (project.folder / "logs").iterdir():
        (fresh.folder / "logs" / path.name).write_bytes(path.read_bytes())
    fresh.refresh()
    project.assert_publishes_the_same_as(fresh)
    for query in (
        "FROM row_counts",
        "SELECT file, row_number, reason FROM quarantine",
        "SELECT path, size, sha256, n_rows FROM input_files WHERE status = 'current'",
    ):
        assert_same(*(each.in_order(f"({query})") for each in (project, fresh)))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "keys"), [("app.jsonl", {"where": "sex = 'F'"}), ("app.csv", {"id": None})])
def test_only_appended_lines_are_read(tmp_path, name, keys):
    project, rows = Project(tmp_path / "grown", **keys), simulated_log(900, days=3)
    rows.loc[[100, 450, 700], ["score", "sex"]] = 7, "F"
    log = project.write(name, rows)
    lines, n_header = log.read_bytes().splitlines(keepends=True), name.endswith(".csv")
    half = b"".join(lines[: 600 + n_header]) + lines[600 + n_header][:30]
    counts = []
    for content in (b"".join(lines[: 400 + n_header])[:-1], half, b"".join(lines)):
        log.write_bytes(content)
        counts.append(n_read(project.refresh()))
    assert counts == [400, 201, 300]
    assert_as_if_read_at_once(project, tmp_path)


@pytest.mark.slow
def test_appended_lines_repeat_and_correct_earlier_ones(tmp_path):
    project, rows = Project(tmp_path / "grown"), simulated_log(600, days=3)
    project.write("app.jsonl", rows[:500])
    project.refresh()
    project.write("app.jsonl", pd.concat([rows, rows[:5], rows[5:12].assign(score=0.5)]))
    assert n_read(project.refresh()) == 112
    assert project.fates() == {"used": 600, "repeat": 5, "superseded": 7}
    assert_as_if_read_at_once(project, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["one digit", "a copy", "a renamed score"])
def test_a_log_that_did_more_than_grow_is_read_whole(tmp_path, change):
    project, rows = Project(tmp_path / "grown", id=None if change == "a copy" else "id"), simulated_log(600, days=3)
    log = project.write("app.jsonl", rows[:500])
    project.refresh()
    if change == "one digit":
        rows.loc[250, "label"] ^= 1
    if change == "a copy":
        project.write("backup.jsonl", rows[:500])
    lines = project.write("app.jsonl", rows).read_text().splitlines(keepends=True)
    if change == "a renamed score":
        log.write_text("".join(lines[:500]) + "".join(lines[500:]).replace('"score"', '"p"'))
    assert n_read(project.refresh()) >= 600
    assert_as_if_read_at_once(project, tmp_path)


@pytest.mark.slow
def test_lines_that_come_during_a_read_wait_for_the_next_run(tmp_path, monkeypatch):
    project, rows, open_file = Project(tmp_path / "grown", id=None), simulated_log(600, days=3), reading.open_file
    project.write("app.jsonl", rows[:500])
    with monkeypatch.context() as patched:
        patched.setattr(reading, "open_file", lambda *given: project.write("app.jsonl", rows) and open_file(*given))
        assert n_read(project.refresh()) == 500
    assert n_read(project.refresh()) == 100
    assert_as_if_read_at_once(project, tmp_path)


def run_whole(project, name="m", parsed=None):
    with open_run(load_project(project.config), name, parsed=parsed) as run:
        run.read_ahead()
        with run.store.transaction():
            run.load_logs()
            run.compute_windows()
        run.publish()
    return run


@pytest.mark.slow
def test_an_interrupted_first_load_keeps_the_files_that_have_not_changed(tmp_path, monkeypatch):
    project, names, read = Project(tmp_path / "cut"), [], SourceReader.read
    for day in range(6):
        project.write(f"{day}.csv", simulated_log(200, day=day))

    def read_until_the_fifth(reader, file, *rest):
        names.append(file.name)
        if len(names) == 5:
            raise KeyboardInterrupt
        return read(reader, file, *rest)

    monkeypatch.setattr(read_ahead, "_FILES_TO_COMMIT", 2)
    monkeypatch.setattr(SourceReader, "read", read_until_the_fifth)
    with suppress(KeyboardInterrupt):
        run_whole(project)
    assert not (project.store / "audit.duckdb").exists()
    (project.folder / "logs/0.csv").unlink()
    project.write("1.csv", simulated_log(150, day=1, seed=1))
    run_whole(project)
    assert names[5:] == ["logs/1.csv", "logs/4.csv", "logs/5.csv"]
    assert project.fates() == {"used": 950}
    project.refresh()
    assert_as_if_read_at_once(project, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("has_bad_field", [False, True])
def test_monitors_share_a_parse_and_no_fault(tmp_path, monkeypatch, has_bad_field):
    rows, n_parses = simulated_log(600, days=2).astype({"sex": object}), []
    if has_bad_field:
        rows.at[7, "sex"] = {"value": "F"}
    shared, apart = Project(tmp_path / "shared"), Project(tmp_path / "apart")
    for project in (shared, apart):
        project.write("app.jsonl", rows)
        other = project.keys | {"groups": ["sex"], "where": "x > -9"}
        with project.config.open("a") as config:
            config.write("[monitors.other]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in other.items()))
    for name in ("m", "other"):
        run_whole(apart, name)
    for module in (reading, parsed_copies):
        monkeypatch.setattr(module, "open_file", lambda *given, f=module.open_file: n_parses.append(1) or f(*given))
    (parsed := tmp_path / "parsed").mkdir()
    for name in ("m", "other"):
        run_whole(shared, name, parsed)
    assert len(n_parses) == (3 if has_bad_field else 1)
    assert shared.fates() == {"used": 600}
    shared.assert_publishes_the_same_as(apart)


def test_a_signature_changes_with_any_file(tmp_path):
    project, signatures = Project(tmp_path, labels="labels/*"), []

    def signature():
        loaded = load_project(project.config)
        return Listings(loaded).signature(loaded.monitor("m"))

    for name, n_rows in (("a.csv", 5), ("../labels/a.csv", 5), ("a.csv", 6)):
        path = project.write(name, simulated_log(n_rows))
        signatures.append(signature())
        assert signature() == signatures[-1]
    path.unlink()
    assert len({*signatures, signature()} - {None}) == 4


@pytest.mark.slow
def test_many_batches_search_only_where_their_ids_are(tmp_path, monkeypatch):
    rows = simulated_log(2400, days=12)
    shuffled, moved = rows.sample(frac=0.9, random_state=0), rows[:40].assign(ts=rows.ts[:40] + pd.Timedelta(days=9))
    projects = [Project(tmp_path / name, labels="labels/*", demographics="people.csv") for name in ("one", "many")]
    for project in projects:
        project.write("a.parquet", rows.drop(columns=["label", "race"]))
        project.write("b.parquet", moved.drop(columns=["label", "race"]))
        project.write("../people.csv", rows[["id", "race"]])
        project.write("../labels/2025-01-20.csv", shuffled[["id", "label"]])
        project.write("../labels/2025-01-21.csv", shuffled[:99].assign(label=1)[["id", "label"]])
        project.refresh()
        monkeypatch.setattr(local, "_ROWS_TO_MEASURE", 200)
        monkeypatch.setattr(local, "_HASHES_TO_SORT", 500)
    assert projects[1].fates() == {"used": 2400, "superseded": 40}
    projects[1].assert_publishes_the_same_as(projects[0])


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["come daily", "come in bursts", "come at random"])
def test_a_new_day_follows_people_through_its_own_month_only(tmp_path, monkeypatch, habit):
    random = np.random.default_rng(0)
    days = np.repeat(np.arange(100), 300)
    person = {
        "come daily": np.tile(np.arange(300), 100),
        "come in bursts": np.arange(len(days)) // 3,
        "come at random": random.integers(3000, size=len(days)),
    }[habit]
    rows = simulated_log(len(days)).iloc[person].reset_index(drop=True)
    rows = rows.assign(id=rows.index, person=person, ts=pd.Timestamp("2025-01-06") + pd.to_timedelta(days, unit="D"))
    exact, at_once, daily = (Project(tmp_path / name, person="person") for name in ("exact", "at once", "daily"))
    for project in (exact, at_once):
        project.write("a.parquet", rows)
        project.refresh()
        monkeypatch.setattr(people, "_FEWEST_ROWS_TO_KEEP", 0)
    daily.write("a.parquet", rows[days < 99].assign(score=rows.score.mask(days == 0, 0.5)))
    daily.refresh()
    daily.write("a.parquet", rows[days < 99])
    daily.refresh()
    daily.write("b.parquet", rows[days == 99])
    selected, select = [], StoredRows.select
    monkeypatch.setattr(StoredRows, "select", lambda self, parts: selected.append(parts) or select(self, parts))
    daily.refresh()
    assert min(min(parts["window_start"].to_pylist()) for parts in selected) == pd.Timestamp("2025-04-01")
    truth, fresh, found = (each.in_order("returning_people") for each in (exact, at_once, daily))
    assert_same(found, fresh)
    assert found.inflation.tolist() == pytest.approx(truth.inflation.tolist(), rel=0.2)  # one step
    assert (found.most_rows >= truth.most_rows).all()


@pytest.mark.slow
@pytest.mark.parametrize("is_renamed", [False, True])
def test_erase_reaches_the_rows_of_an_interrupted_first_load(project, capsys, is_renamed):
    rows = simulated_log(300).assign(id=lambda rows: "row" + rows.id.astype(str), person="others")
    rows.loc[7, ["id", "person"]] = "Zq9xWv", "Kj3mPy"
    project.configure(person="person", labels="labels.csv")
    project.write("a.csv", rows.drop(columns="label"))
    project.write("../labels.csv", rows[["id", "label"]])
    with open_run(load_project(project.config), "m") as run:
        run.read_ahead()
    name = "n" if is_renamed else "m"
    if is_renamed:
        project.config.write_text(project.config.read_text().replace("monitors.m", "monitors.n"))
        run_whole(project, name)

    def n_stored():
        with duckdb.connect(project.store_file, read_only=True) as store:
            tables = " UNION ALL ".join(f'SELECT id FROM logs."m/{role}"' for role in ("predictions", "labels"))
            return len(store.sql(f"FROM ({tables}) WHERE id = 'Zq9xWv'"))

    assert n_stored() == 2
    assert dispatch(["erase", "--person", "Kj3mPy", "-c", str(project.config)]) == 0
    assert f"{name}: erased 2 rows" in capsys.readouterr().out
    assert n_stored() == 0
    assert not any(key in content for content in snapshot(project.store).values() for key in (b"Zq9xWv", b"Kj3mPy"))
    run_whole(project, name)
    assert project.fates(monitor=name) == project.fates("labels", name) == {"used": 299, "erased": 1}
