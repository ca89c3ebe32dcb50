import stat
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.cli.main import dispatch
from fairmon.monitoring.summary import describe_run
from tests.support import COLUMNS, Project, assert_same, pick, simulated_log


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_window_equals_an_audit_of_its_rows(project):
    rows = simulated_log(6000, days=3, shift=0.5).assign(w=lambda found: np.exp(found.x / 2))
    options = {"groups": ["race", "sex"], "weight": "w"}
    project.configure(**options)
    project.write("all.csv", rows)
    project.refresh()
    for day, part in rows.groupby(rows.ts.dt.normalize()):
        result = fairmon.audit(part, **options, **COLUMNS)
        for table, expected, key in (
            ("group_metrics", result.metrics, "metric"),
            ("check_results", result.checks, "check_name"),
        ):
            stored = project.sql(f"FROM {table} WHERE window_start = '{day}'")[expected.columns]
            ordered = [
                found.assign(attributes=found.attributes.map("/".join), group_values=found.group_values.map("/".join))
                .sort_values([key, "group_values"], ignore_index=True)
                .fillna({"reference": ""})
                for found in (stored, expected)
            ]
            assert_same(*ordered)
    assert set(project.sql("FROM suite_results").check_name) == {
        "calibration",
        "independence",
        "separation",
        "four_fifths",
    }


def test_windows_include_gaps_and_count_what_was_left_out(project):
    first = simulated_log(100)
    project.write(
        "a.parquet", first.assign(score=first.score.mask(first.index < 3), label=first.label.mask(first.index >= 90))
    )
    project.write("c.parquet", simulated_log(50, day=2))
    project.refresh()
    windows = project.sql("SELECT n_rows, n_labelled, n_rejected, provisional FROM windows ORDER BY window_start")
    assert windows.values.tolist() == [[97, 87, 3, False], [0, 0, 0, False], [50, 50, 0, False]]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_the_tables_of_one_run(project, tmp_path, seed):
    # A rare outcome, so that each window's default tolerance depends on those before it.
    files = {f"{day}.parquet": simulated_log(4000, day=day, shift=4 * (day > 1)) for day in range(5)}
    files = {
        name: rows.assign(score=rows.score / 4, label=rows.label * (rows.id % 4 == 0)) for name, rows in files.items()
    }
    files["2-again.csv"] = files["2.parquet"].assign(race=files["2.parquet"].race.str.lower())
    files["9-corrected.csv"] = files["1.parquet"][:500].assign(label=0, ts=pd.Timestamp("2025-01-09"))
    clean = Project(tmp_path / "clean")
    for name, rows in files.items():
        clean.write(name, rows)
    assert len(clean.refresh().incidents.open) == 1
    for batch in np.array_split(np.random.default_rng(seed).permutation(list(files)), 4):
        for name in batch:
            project.write(name, files[name])
        project.refresh()
    project.assert_publishes_the_same_as(clean)
    assert project.sql("SELECT sum(n_rows) AS n FROM windows").n[0] == 20_000


def test_a_run_reads_only_what_changed_and_keeps_the_rows_of_a_file_that_is_gone(project):
    for day in range(3):
        project.write(f"{day}.csv", simulated_log(500, day=day))
    project.refresh()
    assert (project.refresh().loaded.n_files, project.refresh().n_computed) == (0, 0)
    (project.folder / "logs" / "0.csv").unlink()
    project.write("2.csv", simulated_log(400, day=2))
    summary = project.refresh()
    assert (summary.loaded.n_files, summary.n_computed) == (1, 1)
    assert project.sql("FROM windows ORDER BY window_start").n_rows.tolist() == [500, 500, 400]


def test_without_an_id_a_log_that_grew_and_was_renamed_counts_once(project):
    rows = simulated_log(900)
    project.configure(id=None)
    project.write("app.csv", rows[:600])
    project.refresh()
    (project.folder / "logs" / "app.csv").unlink()
    project.write("app.1.csv", rows)
    project.refresh()
    assert project.sql("FROM windows").n_rows.tolist() == [900]


def test_changing_the_files_drops_the_old_ones_and_a_typo_is_refused(project):
    project.write("staging.csv", simulated_log(100))
    project.write("prod.csv", simulated_log(200, day=1))
    project.refresh()
    project.configure(predictions="lgos/prod*")
    with pytest.raises(fairmon.InputError, match="no file matches"):
        project.refresh()
    project.configure(predictions="logs/prod*")
    project.refresh()
    assert project.sql("FROM windows").n_rows.tolist() == [200]


def test_a_change_that_would_empty_the_windows_of_deleted_files_is_refused(project):
    project.write("a.csv", simulated_log(100))
    project.refresh()
    (project.folder / "logs" / "a.csv").unlink()
    project.configure(weight="x")
    with pytest.raises(fairmon.InputError, match="weight changed"):
        project.refresh()


def test_a_log_with_no_usable_row_is_refused(project):
    project.write("a.csv", simulated_log(100).assign(score=None))
    with pytest.raises(fairmon.InputError, match="no row has a usable value"):
        project.refresh()


def test_a_rare_positive_label_need_not_appear_on_the_first_day(project):
    project.configure(positive="fraud")
    project.write("a.csv", simulated_log(100).assign(label="ok"))
    project.refresh()
    project.write("b.csv", simulated_log(100, day=1).assign(label=["Fraud", *["ok"] * 99]))
    project.refresh()
    rates = project.sql("FROM group_metrics WHERE metric = 'base_rate' AND attributes = [] ORDER BY window_start")
    assert rates.value.tolist() == [0, 0.01]


def test_without_an_id_a_file_delivered_twice_counts_once(project):
    project.configure(id=None)
    for name in ("a.csv", "copy of a.csv"):
        project.write(name, simulated_log(300))
    project.refresh()
    assert project.sql("FROM windows").n_rows.tolist() == [300]


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0.3},
        {"groups": ["sex", "race"]},
        {"window": "quarter"},
        {"where": "x > 0"},
        {"timezone": "Asia/Tokyo"},
    ],
    ids=str,
)
def test_a_changed_setting_gives_the_tables_of_a_fresh_store(project, tmp_path, change):
    fresh = Project(tmp_path / "fresh", **change)
    for each in (project, fresh):
        each.write("a.parquet", simulated_log(2000, days=3).assign(ts=lambda rows: rows.ts.dt.tz_localize("UTC")))
        each.refresh()
    project.configure(**change)
    project.refresh()
    project.assert_publishes_the_same_as(fresh)


def test_windows_are_on_the_monitors_clock(project):
    project.configure(timezone="America/New_York")
    project.write(
        "a.csv", simulated_log(3).assign(ts=["2025-07-02T03:59:00Z", "2025-07-02T04:00:00Z", "2025-07-02 00:30"])
    )
    project.refresh()
    windows = project.sql("SELECT window_start::VARCHAR, n_rows FROM windows ORDER BY 1")
    assert windows.values.tolist() == [["2025-07-01 00:00:00", 1], ["2025-07-02 00:00:00", 2]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda rows: rows.drop(columns="score"), "no column 'score'"),
        (lambda rows: rows.assign(score=rows.score.mask(rows.index == 1, 7)), r"in row 2\) is outside 0 to 1"),
        (lambda rows: rows.assign(label=rows.id % 3), "must hold two values"),
        (lambda rows: rows.assign(ts="never"), "not a time"),
        (lambda rows: pd.DataFrame(), "the file is empty"),
    ],
)
def test_bad_input_leaves_the_store_as_it_was(project, rows, message):
    project.write("bad.csv", rows(simulated_log(100, day=1)))
    with pytest.raises(fairmon.InputError, match=message):
        project.refresh()
    assert not project.store.exists()

    (project.folder / "logs" / "bad.csv").rename(project.folder / "bad.csv")
    project.write("a.csv", simulated_log(100))
    project.refresh()
    before = snapshot(project.store)
    (project.folder / "bad.csv").rename(project.folder / "logs" / "bad.csv")
    project.write("also-good.csv", simulated_log(100, day=2))
    with pytest.raises(fairmon.InputError, match=message):
        project.refresh()
    assert snapshot(project.store) == before


def test_an_incident_opens_keeps_its_id_and_is_withdrawn_when_corrected_data_disproves_it(project):
    project.write("0.parquet", simulated_log(15_000, days=5))
    assert project.refresh().incidents.current == []
    project.write("1.parquet", simulated_log(9000, day=6, days=3, shift=1.0))
    (incident,) = project.refresh().incidents.opened
    assert (incident.group, incident.direction) == ("race=C", "above")
    project.write("late.parquet", simulated_log(3000, day=5, shift=1.0))
    (backfilled,) = project.refresh().incidents.open
    assert (backfilled.incident_id, backfilled.opened_window) == (incident.incident_id, datetime(2025, 1, 11))
    project.write("1.parquet", simulated_log(9000, day=6, days=3))
    project.write("late.parquet", simulated_log(3000, day=5))
    assert f"Incident {incident.incident_id} withdrawn" in describe_run(project.refresh())
    assert project.sql("FROM incidents").empty


def test_model_versions_are_audited_apart_and_a_stopped_one_resolves(project):
    project.configure(model_version="version")
    project.write("old.parquet", simulated_log(9000, days=3, shift=1.5).assign(version="v1"))
    project.write("new.parquet", simulated_log(9000, days=3, seed=1).assign(version="v2"))
    assert [incident.model_version for incident in project.refresh().incidents.open] == ["v1"]
    assert project.sql("SELECT sum(n_rows) AS n FROM windows").n[0] == 18_000
    project.write("newer.parquet", simulated_log(3000, day=3, days=3).assign(version="v2"))
    assert [incident.resolution for incident in project.refresh().incidents.current] == ["version stopped"]


def test_outstanding_labels_raise_nothing(project):
    rows = simulated_log(30_000, days=3)
    project.write("a.parquet", rows.assign(label=rows.label.where((rows.label == 1) | (rows.id % 2 == 0))))
    summary = project.refresh()
    assert (summary.incidents.current, summary.n_waiting_for_labels) == ([], 3)
    assert project.sql("FROM check_results WHERE status = 'fail'").empty


def test_a_window_matures_when_the_label_delay_has_passed(project, monkeypatch):
    today = datetime.now(UTC).replace(tzinfo=None)
    project.configure(label_delay="7d")
    project.write("a.parquet", simulated_log(10_000, shift=1.5).assign(ts=today))
    monkeypatch.setattr("fairmon.monitoring.run.local_now", lambda monitor: today)
    assert project.refresh().incidents.current == []
    assert project.sql("FROM windows").provisional.all()
    assert "label_delay" in pick(project.sql("FROM check_results"), ["C"], check_name="calibration").reason
    monkeypatch.setattr("fairmon.monitoring.run.local_now", lambda monitor: today + timedelta(days=8))
    assert len(project.refresh().incidents.open) == 1
    assert pick(project.sql("FROM check_results"), ["C"], check_name="calibration").status == "fail"


def test_separation_never_passes_when_only_one_decision_gets_labels(project):
    rows = simulated_log(30_000)
    project.configure(label_delay="1d")
    project.write("a.parquet", rows.assign(label=rows.label.where(rows.score > 0.5)))
    project.refresh()
    verdicts = project.sql("FROM check_results WHERE check_name = 'separation'")
    assert set(verdicts.status) == {"inconclusive"}
    assert verdicts.reason.str.contains("Everyone with a label gets decision 1").all()


def test_people_who_return_every_day_are_not_fresh_evidence(project):
    people = simulated_log(200, seed=3).assign(person=range(200))
    days = [people.assign(id=people.id + 1000 * day, ts=people.ts + timedelta(days=day)) for day in range(80)]
    project.write("a.parquet", pd.concat(days))
    assert project.refresh().incidents.open
    project.configure(person="person")
    assert project.refresh().incidents.current == []


def test_heavy_weights_on_positives_raise_no_incident(project):
    rows = simulated_log(400_000, days=100)
    rows = rows.assign(score=rows.score / 5, label=rows.label * (np.random.default_rng(1).random(len(rows)) < 0.2))
    kept = (rows.label == 0) | (np.random.default_rng(2).random(len(rows)) < 1 / 40)
    project.configure(weight="w")
    project.write("a.parquet", rows[kept].assign(w=1 + 39 * rows.label))
    assert project.refresh().incidents.current == []


def test_raw_scores_open_a_predictive_parity_incident(project):
    project.configure(score="x", raw_score=True)
    project.write("a.parquet", simulated_log(20_000, days=4, shift=1.2))
    first = project.refresh().incidents.open[0]
    assert (first.check_name, first.group) == ("predictive_parity", "race=C")


def test_a_log_of_decisions_alone_is_checked(project):
    project.configure(score=None, label=None, decision="label")
    project.write("a.parquet", simulated_log(10_000, shift=-2))
    assert "checks neither" in describe_run(project.refresh())
    assert pick(project.sql("FROM check_results"), ["C"], check_name="four_fifths").status == "fail"


def test_the_published_file_is_confidential_readable_by_old_clients_and_never_blocks_a_run(project):
    project.write("a.parquet", simulated_log(500))
    project.refresh()
    modes = {name: stat.S_IMODE((project.store / f"{name}.duckdb").stat().st_mode) for name in ("store", "audit")}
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
    with duckdb.connect(project.store / "store.duckdb") as connection:
        connection.execute("INSERT INTO migrations VALUES (999)")
    with pytest.raises(fairmon.OperationalError, match="newer fairmon"):
        project.refresh()
    (project.store / "store.duckdb").unlink()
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
        f"ATTACH '{project.store}/store.duckdb' AS private; FROM private.logs.m",
        f"FROM '{project.folder}/logs/a.parquet'",
        "SET enable_external_access = true; SELECT 1",
        f"COPY (PIVOT windows ON n_rows) TO '{project.store}/audit.duckdb' (FORMAT csv, USE_TMP_FILE false)",
        "SELEC 1",
        "FROM incidnets",
    ):
        status, out, err = sql(refused)
        assert (status, out, err.count("\n")) == (2, "", 1), refused
    assert snapshot(tmp_path) == before


@pytest.mark.needs(program="java", module="pyspark")
def test_spark_publishes_what_duckdb_does(project, tmp_path):
    options = {"groups": ["race", "s.ex"], "weight": "w", "person": "person"}
    project.configure(**options)
    spark = Project(tmp_path / "spark", engine="spark", master="local[2]", **options)
    rows = simulated_log(12_000, days=4, shift=1.0).rename(columns={"sex": "s.ex"})
    for each in (project, spark):
        each.write("a.parquet", rows.assign(w=np.exp(rows.x / 3), person=rows.id // 2))
        each.refresh()
    spark.assert_publishes_the_same_as(project)
    assert len(spark.sql("FROM windows")) == 4
