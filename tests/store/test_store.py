import hashlib
import json
import stat
import subprocess
import sys
from datetime import datetime
from importlib.metadata import version

import duckdb
import numpy as np
import pytest

import fairmon
from fairmon.cli.main import dispatch
from fairmon.sql import migrations
from tests.support import COLUMNS, assert_same, pick, simulated_log, snapshot


def test_the_published_file_is_confidential_readable_by_old_clients_and_never_blocks_a_run(project):
    project.write("a.parquet", simulated_log(500))
    project.refresh()
    modes = {path.stem: stat.S_IMODE(path.stat().st_mode) for path in project.store.rglob("*.duckdb")}
    assert modes == {"store": 0o600, "audit": 0o640}
    assert (
        project.sql("SELECT tags['storage_version'] AS v FROM duckdb_databases() WHERE NOT internal")
        .v[0]
        .startswith("v1.0")
    )
    assert not {"id", "score", "label", "person"} & set(
        project.sql("FROM duckdb_columns() WHERE NOT internal").column_name
    )

    reading = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    arguments = [sys.executable, "-c", reading, project.store / "audit.duckdb"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        project.write("b.parquet", simulated_log(500, day=1))
        project.refresh()
        reader.communicate(b"\n")
    assert len(project.sql("FROM windows")) == 2


def test_a_newer_or_lost_store_is_never_overwritten(project):
    project.write("a.parquet", simulated_log(100))
    project.refresh()
    with duckdb.connect(project.store_file) as connection:
        connection.execute("INSERT INTO migrations VALUES (999)")
    with pytest.raises(fairmon.OperationalError, match="newer fairmon"):
        project.refresh()
    project.store_file.unlink()
    with pytest.raises(fairmon.OperationalError, match="is gone"):
        project.refresh()


def test_sql_reads_the_published_tables_and_nothing_else(project, capsys, tmp_path):
    def sql(query, *options):
        return dispatch(["sql", query, "-c", str(project.config), *options]), *capsys.readouterr()

    assert "fairmon run" in sql("FROM windows")[2]
    project.write("a.parquet", simulated_log(100))
    project.refresh()
    capsys.readouterr()
    query = "SELECT window_start, n_rows, model_version, 1 / 0 AS odd, '=1+1' AS text FROM windows"
    expected = (
        '[{"window_start": "2025-01-06T00:00:00", "n_rows": 100, "model_version": null, "odd": null, "text": "=1+1"}]'
    )
    assert sql(query, "--format", "json")[:2] == (0, expected + "\n")
    assert sql(query, "--format", "csv")[1].splitlines()[1] == "2025-01-06T00:00:00,100,,,'=1+1"
    assert "group_metrics" in sql("SHOW TABLES")[1]
    assert "inconclusive" in sql("PIVOT check_results ON status USING count(*) GROUP BY check_name;")[1]
    before = snapshot(tmp_path)
    for refused in (
        "DELETE FROM windows",
        "DROP TABLE windows; SELECT 1",
        f"COPY windows TO '{tmp_path}/out.csv'; SELECT 1",
        f"ATTACH '{project.store_file}' AS private; FROM private.logs.m",
        f"FROM '{project.folder}/logs/a.parquet'",
        "SET enable_external_access = true; SELECT 1",
        f"COPY (PIVOT windows ON n_rows) TO '{project.store}/audit.duckdb' (FORMAT csv, USE_TMP_FILE false)",
        "SELEC 1",
        "FROM incidnets",
    ):
        status, out, err = sql(refused)
        assert (status, out, err.count("\n")) == (2, "", 1), refused
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_every_number_can_be_traced_to_its_run_configuration_and_files(project):
    project.configure(labels="labels/*", checks={"calibration": 0.02})
    days = [simulated_log(100, day=day) for day in range(2)]
    paths = [project.write(f"{day}.csv", rows) for day, rows in enumerate(days)]
    project.refresh()
    paths.append(project.write("../labels/a.csv", days[1][["id", "label"]][:60]))
    project.refresh()
    traced = project.sql(
        "SELECT p.run_id, path, sha256, p.n_rows, fairmon_version, configuration FROM provenance AS p "
        "JOIN runs USING (monitor, run_id) JOIN input_files USING (monitor, file_id) ORDER BY window_start, file_id"
    )
    assert traced[["run_id", "path", "n_rows"]].values.tolist() == [
        [1, "logs/0.csv", 100],
        [2, "logs/1.csv", 100],
        [2, "labels/a.csv", 60],
    ]
    assert traced.sha256.tolist() == [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    assert set(traced.fairmon_version) == {version("fairmon")}
    assert json.loads(traced.configuration[0])["checks"] == {"calibration": 0.02}


def test_a_migration_keeps_a_backup_and_one_that_fails_changes_nothing(project, monkeypatch):
    project.write("a.parquet", simulated_log(100))
    project.refresh()
    released = migrations()
    monkeypatch.setattr(
        "fairmon.store.private.migrations", lambda: released | {99: "DROP TABLE windows; SELECT error('no')"}
    )
    with pytest.raises(duckdb.Error):
        project.refresh()
    monkeypatch.setattr(
        "fairmon.store.private.migrations", lambda: released | {99: "ALTER TABLE words ADD note VARCHAR"}
    )
    assert (project.refresh().loaded.files, project.count()) == ([], 100)

    monkeypatch.undo()
    with pytest.raises(fairmon.OperationalError, match="newer fairmon"):
        project.refresh()
    backup = project.store_file.with_name(f"store.v{max(released)}.backup")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    backup.replace(project.store_file)
    assert (project.refresh().loaded.files, project.count()) == ([], 100)


def stored_rows(project, source):
    with duckdb.connect(project.store_file, read_only=True) as connection:
        return connection.sql(f'FROM logs."m/{source}"').df()


@pytest.mark.slow
def test_retention_removes_rows_and_keeps_their_results(project):
    rows, now = simulated_log(3000, days=10), datetime(2025, 1, 16)
    project.configure(labels="labels/*")
    project.write("a.csv", rows)
    project.write("../labels/a.csv", rows[["id", "label"]])
    project.refresh(now)
    history = project.in_order("group_metrics")
    project.configure(retention="4d")
    project.refresh(now)
    kept = set(rows[rows.ts >= "2025-01-12"].id.astype(str))
    assert set(stored_rows(project, "predictions").id) == set(stored_rows(project, "labels").id) == kept

    project.write("late.csv", rows[:5].assign(id=range(-5, 0)))
    assert "past the retention changed nothing" in " ".join(project.refresh(now).lines)
    project.configure(max_rejected_share=0.5)
    assert len(project.refresh(now).windows.computed) == 4
    assert_same(project.in_order("group_metrics"), history)
    assert set(stored_rows(project, "predictions").id) == kept
    project.configure(window="week")
    with pytest.raises(fairmon.InputError, match="window changed, but retention"):
        project.refresh(now)


@pytest.mark.slow
@pytest.mark.parametrize(("options", "n_left"), [(["Zq9XwLoanId"], 499), (["--person", "Zq9XwPerson"], 490)])
def test_erased_rows_leave_no_byte_behind_and_never_return(project, capsys, options, n_left):
    rows = simulated_log(500).assign(person=["Zq9XwPerson"] * 10 + [f"p{k}" for k in range(490)])
    rows = rows.assign(id=["Zq9XwLoanId", *map(str, range(499))])
    rows = rows.assign(label=["Zq9XwLoanId's own name", *rows.label[1:]])
    project.configure(labels="labels/*", demographics="people.csv", person="person")
    files = {
        "a.csv": rows.drop(columns="race"),
        "../labels/a.csv": rows[["id", "label"]],
        "../people.csv": rows[["person", "race"]],
    }
    for name, table in files.items():
        project.write(name, table)
    project.refresh()
    (project.store / "store.v1.backup").write_text("Zq9XwLoanId")
    history = project.in_order("group_metrics")
    assert dispatch(["erase", *options, "-c", str(project.config)]) == 0
    assert "Deleted 1 backup" in capsys.readouterr().out
    assert not any(b"Zq9XwLoanId" in content for content in snapshot(project.store).values())
    assert stat.S_IMODE(project.store_file.stat().st_mode) == 0o600
    project.refresh()
    assert_same(project.in_order("group_metrics"), history)
    assert len(project.sql("FROM erasures")) == 1

    for name, table in files.items():
        project.write(name, table[::-1])
    project.write("again.csv", rows)
    project.refresh()
    assert project.count() == project.count("n_labelled") == len(stored_rows(project, "labels")) == n_left
    assert (stored_rows(project, "demographics").person == "Zq9XwPerson").any() == (options[0] != "--person")


def test_views_and_macros_answer_an_auditors_questions(project):
    drifted = simulated_log(40_000, days=4, shift=1.0)
    drifted = drifted.assign(race=drifted.race.mask(drifted.id % 2000 == 0, None), w=np.exp(drifted.x / 3))
    project.configure(model_version="version", weight="w")
    project.write("a.parquet", drifted.assign(version="v1"))
    project.write("b.parquet", drifted.assign(version="v2", score=drifted.score / 2))
    project.write("c.parquet", simulated_log(100, day=4).assign(version="v1", label=None, w=1))
    project.refresh()

    worst = project.sql("FROM worst_groups WHERE check_name = 'calibration' AND model_version = 'v1'")
    assert worst.group_name.tolist() == ["race=C"] * 4
    failing = project.sql("FROM failing_now WHERE model_version = 'v1' AND check_name = 'calibration'")
    assert "race=C" in set(failing.group_name) and set(failing.window_start.astype(str)) == {"2025-01-09"}
    assert len(project.sql("FROM group_history('m', 'race=c') WHERE metric = 'ecce' AND model_version = 'v2'")) == 4

    rolled = project.sql("FROM roll_up('m', '2025-01-07', '2025-01-09') WHERE model_version = 'v1'")
    audited = fairmon.audit(drifted[drifted.ts >= "2025-01-07"], groups="race", weight="w", **COLUMNS).metrics
    assert set(rolled.group_name) == {"everyone", "race=A", "race=B", "race=C", "race=(missing)"}
    for row in rolled.itertuples():
        values = [value if isinstance(value, str) else None for value in row.group_values.tolist()]
        exact = pick(audited, values, metric=row.metric.removeprefix("binned_")).value
        if row.metric == "binned_ecce":
            assert row.value <= exact + 1e-12 and (row.value > exact - 0.003 or values == [None])
        else:
            assert row.value == pytest.approx(exact, nan_ok=True)
    change = project.sql("FROM compare_versions('m', 'v1', 'v2', last_day := '2025-01-09') WHERE metric = 'mean_score'")
    assert change.value_after.tolist() == pytest.approx((change.value_before / 2).tolist())


def test_erasure_reaches_a_monitor_that_has_left_the_configuration(project, capsys):
    project.write("a.csv", simulated_log(10))
    project.refresh()
    project.config.write_text(project.config.read_text().replace("monitors.m", "monitors.other"))
    assert dispatch(["erase", "3", "-c", str(project.config)]) == 0
    assert "m: erased 1 row" in capsys.readouterr().out
    assert len(stored_rows(project, "predictions")) == 9


@pytest.mark.slow
def test_a_published_file_that_is_damaged_or_behind_is_made_whole(project):
    project.write("a.csv", simulated_log(300, days=3))
    project.refresh()
    early = (published := project.store / "audit.duckdb").read_bytes()
    project.write("a.csv", simulated_log(200, day=1, days=3))
    project.refresh()
    expected = project.in_order("group_metrics")
    for content in (early, early[:5000]):
        published.write_bytes(content)
        project.refresh()
        assert_same(project.in_order("group_metrics"), expected)
        assert len(project.sql("FROM worst_groups")) > 0
