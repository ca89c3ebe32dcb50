"""Real servers on loopback: PostgreSQL, and moto's S3."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

import fairmon
from tests.support import COLUMNS, Project, assert_same, command, simulated_log, snapshot

PASSWORD = "hunter2-Zq9Xw"
ROWS = simulated_log(900, days=3).assign(product="loan")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    """PostgreSQL refuses to run as root."""
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def call(*arguments):
            subprocess.run(arguments, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call(
            "initdb", "-D", "data", "-U", "fair", "--pwfile=password", "-A", "scram-sha-256", "--no-sync", "-E", "UTF8"
        )
        call("pg_ctl", "-D", "data", "-w", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F", "-l", "log", "start")
        yield f"postgresql://fair:${{PG_PASSWORD}}@127.0.0.1:{port}/postgres"
        call("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture
def database(postgres, monkeypatch):
    monkeypatch.setenv("PG_PASSWORD", PASSWORD)
    engine = sa.create_engine(os.path.expandvars(postgres), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        ROWS.assign(updated_at=ROWS.ts.dt.tz_localize("UTC")).to_sql(
            "scored", connection, if_exists="replace", index=False
        )
        yield connection
    engine.dispose()


def same_as_file(project, rows, folder):
    clean = Project(folder)
    clean.write("a.parquet", rows)
    clean.refresh()
    for table in ("windows", "group_metrics", "check_results"):
        assert_same(*(each.sql(f"FROM {table} ORDER BY ALL") for each in (project, clean)))


@pytest.mark.needs(program="initdb", module="psycopg")
def test_a_query_is_read_by_its_cursor_with_a_look_back(project, postgres, database, tmp_path):
    query = "SELECT *, jsonb_build_object('p', score::float8) AS out FROM scored"
    query += " WHERE race LIKE '%' AND ts > '2020-01-01 00:00';"
    source = {"url": postgres, "query": query, "cursor": "Updated_At", "look_back": "2h"}
    project.configure(predictions=source, score="out.p", where="product = 'loan'")
    project.refresh()
    assert project.refresh().windows.computed == set()

    # The first two commit late, with stamps from before the cursor's place. The last is stamped far in the future.
    for change, stamp, row in [
        ("label = 1 - label", "2025-01-08 23:00Z", 0),
        ("product = 'card'", "2025-01-08 23:00Z", 1),
        ("score = 0.25", "2099-01-01 00:00Z", 2),
    ]:
        database.exec_driver_sql(f"UPDATE scored SET {change}, updated_at = '{stamp}' WHERE id = {row}")
    run = project.refresh()
    assert run.loaded.files[0].n_rows < 50 and len(run.windows.computed) == 1
    database.exec_driver_sql("UPDATE scored SET score = 0.75, updated_at = now() WHERE id = 3")
    database.exec_driver_sql("DELETE FROM scored WHERE id BETWEEN 100 AND 200")
    project.refresh()
    expected = ROWS.copy()
    expected.loc[0, "label"], expected.loc[2:3, "score"] = 1 - ROWS.label[0], [0.25, 0.75]
    same_as_file(project, expected.drop(1), tmp_path / "clean")
    assert project.sql("FROM quarantine").empty


@pytest.mark.needs(program="initdb", module="psycopg")
def test_a_secret_reaches_no_output_table_or_prefect_record(project, postgres, database, tmp_path):
    wrong = "wrong-Zq9Xw"
    project.configure(
        predictions={"url": postgres, "query": "SELECT * FROM scored", "cursor": "updated_at"},
        labels={"url": postgres.replace("${PG_PASSWORD}", wrong), "query": "SELECT id, label FROM scored"},
    )
    done = command("run", "-c", project.config, env=os.environ | {"PREFECT_HOME": str(project.folder / "prefect")})
    assert done.returncode == 3 and "the labels query: cannot connect" in done.stderr
    assert project.count() == 900
    written = {path: content for path, content in snapshot(project.folder).items() if path != project.config}
    assert any(path.name == "prefect.db" for path in written)
    assert [path for path, content in written.items() if b"Zq9Xw" in content] == []
    assert "Zq9Xw" not in done.stdout + done.stderr + project.sql("FROM runs").configuration[0]


@pytest.mark.needs(program="initdb", module="psycopg")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"query": "SELECT * FROM scord"}, 'relation "scord" does not exist'),
        ({"query": "DELETE FROM scored RETURNING *"}, "the query failed"),
        ({"cursor": "update_at"}, "Did you mean 'updated_at'"),
        ({"url": "postgresql://fair:${NOT_SET}@127.0.0.1/x"}, "NOT_SET is not set"),
    ],
)
def test_a_bad_query_names_its_cause(project, postgres, database, source, message):
    project.configure(predictions={"url": postgres, "query": "SELECT * FROM scored"} | source)
    with pytest.raises(fairmon.InputError, match=message):
        project.refresh()
    assert database.exec_driver_sql("SELECT count(*) FROM scored").scalar() == 900


@pytest.mark.parametrize("cursor", ["updated_at", "sequence", None])
def test_any_sqlalchemy_url_serves_labels(project, tmp_path, cursor):
    labels = ROWS[["id", "label"]].assign(updated_at=ROWS.ts.astype(str), sequence=ROWS.id * 10)
    source = {"url": "sqlite:///outcomes.db", "query": "SELECT * FROM outcomes"}
    project.configure(labels=source | ({"cursor": cursor} if cursor else {}))
    project.write("a.csv", ROWS.drop(columns="label"))
    correction = labels[:1].assign(label=1 - labels.label[0], updated_at="2025-02-01 00:00:00", sequence=10**6)
    for batch in (labels[:500], labels[500:], correction):
        with sqlite3.connect(project.folder / "outcomes.db") as connection:
            batch.to_sql("outcomes", connection, if_exists="append", index=False)
        project.refresh()
    same_as_file(project, ROWS.assign(label=ROWS.label.mask(ROWS.id == 0, correction.label[0])), tmp_path / "clean")


@pytest.fixture
def s3(monkeypatch):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": PASSWORD, "EC2_METADATA_DISABLED": "true"}
    for name, value in (settings | {"ENDPOINT_URL": endpoint, "DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    system = s3fs.S3FileSystem(endpoint_url=endpoint, skip_instance_cache=True, use_listings_cache=False)
    system.mkdir("bucket")
    yield system
    system.rm("bucket", recursive=True)
    server.stop()


@pytest.mark.needs(module="moto")
def test_logs_are_read_from_s3_and_tables_published_to_it(project, s3, tmp_path):
    options = {
        "key": "test",
        "secret": "${AWS_SECRET_ACCESS_KEY}",
        "client_kwargs": {"endpoint_url": "${AWS_ENDPOINT_URL}"},
    }
    project.configure(predictions={"path": "s3://bucket/logs", "options": options})
    project.config.write_text('publish_to = "s3://bucket/audit"\n' + project.config.read_text())
    s3.pipe("bucket/logs/_SUCCESS", b"")
    for race, rows in ROWS.groupby("race"):
        s3.pipe(f"bucket/logs/race={race}/part-0.parquet", rows.drop(columns="race").to_parquet())
        assert len(project.refresh().loaded.files) == 1
    assert project.refresh().loaded.files == []
    same_as_file(project, ROWS, tmp_path / "clean")
    assert_same(
        *(fairmon.audit(data, groups="race", **COLUMNS).metrics for data in ("s3://bucket/logs/*/*.parquet", ROWS))
    )
    with s3.open("bucket/audit/windows.parquet") as file:
        assert pd.read_parquet(file).n_rows.sum() == 900
    assert not any(PASSWORD.encode() in content for content in snapshot(project.store).values())

    project.config.write_text(project.config.read_text().replace("bucket/audit", "nowhere/audit"))
    (fault,) = project.refresh().faults
    assert fault.exit_status == 3 and "publish_to" in str(fault)


def test_variables_in_a_path_stay_out_of_the_tables_and_a_folder_can_be_published_to(project, monkeypatch):
    monkeypatch.setenv("LOGS", str(project.folder / "logs" / PASSWORD))
    project.configure(predictions="${LOGS}/*.csv")
    project.config.write_text('publish_to = "audit"\n' + project.config.read_text())
    project.write(f"{PASSWORD}/a.csv", ROWS)
    project.refresh()
    assert pd.read_parquet(project.folder / "audit" / "input_files.parquet").path.tolist() == ["${LOGS}/a.csv"]
    assert (project.folder / "audit" / "windows.parquet").stat().st_mode & 0o777 == 0o640
