"""Real servers on loopback: PostgreSQL, and moto's S3."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

import fairmon
from fairmon.ingest.databases import pull
from fairmon.ingest.locations import locate
from tests.ingest.reading import read
from tests.support import COLUMNS, Project, assert_same, command, pick, simulated_log, snapshot

pytestmark = pytest.mark.slow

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
        assert_same(*(each.in_order(table) for each in (project, clean)))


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


def pulled(url, query, folder, timeout=60):
    pull(os.path.expandvars(url), query, folder, folder / "rows.jsonl", None, None, None, timeout)
    return folder / "rows.jsonl"


@pytest.mark.needs(program="initdb", module="psycopg")
def test_a_query_cannot_write_and_its_numbers_stay_numbers(postgres, database, tmp_path):
    database.exec_driver_sql("CREATE SEQUENCE IF NOT EXISTS counter")
    with pytest.raises(fairmon.InputError, match="read-only transaction"):
        pulled(postgres, "SELECT nextval('counter')", tmp_path)
    query = "SELECT 12.125 AS a, 12.125::float8 AS b, '12.125' AS c, 1.10 AS v, 12345678901234567890123 AS id, 'A' AS g"
    path = pulled(postgres, query, tmp_path)
    assert read(path, None, "v", "id")[0] == [("1.10", "12345678901234567890123")]
    for score, expected in (("a", 12.125), ("b", 12.125), ("c", 12125)):
        found = fairmon.audit(path, score=score, groups="g", raw_score=True, threshold=1, decimal=",").metrics
        assert pick(found, [], metric="mean_score").value == expected


@pytest.mark.needs(program="initdb", module="psycopg")
@pytest.mark.parametrize(
    ("query", "timeout"), [("SELECT pg_sleep(600)", 0.3), ("SELECT pg_terminate_backend(pg_backend_pid())", 60)]
)
def test_a_hung_query_or_a_lost_connection_is_operational(postgres, database, tmp_path, query, timeout):
    with pytest.raises(fairmon.OperationalError):
        pulled(postgres, query, tmp_path, timeout)


@pytest.mark.needs(module="psycopg")
def test_a_server_that_never_answers_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(fairmon.OperationalError, match="no answer"):
        pulled(f"postgresql://fair@127.0.0.1:{silent.getsockname()[1]}/x", "SELECT 1", tmp_path, 0.2)


def test_an_endless_query_in_sqlite_is_given_up(tmp_path):
    endless = "WITH RECURSIVE n(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM n) SELECT max(k) FROM n"
    with pytest.raises(fairmon.OperationalError):
        pulled("sqlite://", endless, tmp_path, 0.1)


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


@pytest.mark.needs(module="moto")
def test_an_object_that_is_archived_has_not_changed_and_a_forbidden_prefix_is_an_error(s3, monkeypatch):
    from moto.s3.exceptions import AccessForbidden
    from moto.s3.responses import S3Response

    s3.pipe({"bucket/logs/day=1/a.csv": b"a\n1\n", "bucket/logs/day=2/a.csv": b"a\n2\n"})
    before = [file.signature for file in locate("s3://bucket/logs")]
    same = {"Bucket": "bucket", "Key": "logs/day=1/a.csv"}
    s3.call_s3("copy_object", CopySource=same, StorageClass="GLACIER", **same)
    s3.pipe("bucket/logs/day=2/a.csv", b"a\n3\n")
    for pattern in ("s3://bucket/logs", "s3://bucket/*/*/a.csv"):
        assert [file.signature in before for file in locate(pattern)] == [True, False]

    allowed = S3Response.list_objects_v2

    def list_objects(response):
        if response.querystring.get("prefix", [""])[0].startswith("logs/day=2"):
            raise AccessForbidden("Access Denied")
        return allowed(response)

    monkeypatch.setattr(S3Response, "list_objects_v2", list_objects)
    for pattern in ("s3://bucket/logs/*/*.csv", "s3://bucket/logs/day=2", "s3://bucket/logs/day=2/**/*.csv"):
        with pytest.raises(fairmon.OperationalError, match=r"day=2.*Denied"):
            locate(pattern)


@pytest.mark.needs(module="moto")
@pytest.mark.needs(module="deltalake")
@pytest.mark.needs(module="pyiceberg")
def test_lakehouse_tables_are_read_from_s3(project, s3, tmp_path):
    from deltalake import DeltaTable, write_deltalake
    from pyiceberg.catalog.sql import SqlCatalog

    rows = pa.table(ROWS.astype({"ts": "datetime64[us]"}))
    write_deltalake(tmp_path / "lake" / "delta", rows, partition_by="race")
    DeltaTable(tmp_path / "lake" / "delta").delete("id < 100")
    with SqlCatalog("test", uri="sqlite://", warehouse=f"file://{tmp_path}") as catalog:
        catalog.create_namespace("lake")
        table = catalog.create_table("lake.iceberg", rows.schema)
        table.append(rows)
        table.delete("id >= 100")
    s3.put(str(tmp_path / "lake"), "bucket/lake", recursive=True)
    options = {"key": "test", "secret": "${AWS_SECRET_ACCESS_KEY}", "endpoint_url": "${AWS_ENDPOINT_URL}"}
    paths = ["s3://bucket/lake/delta/race=*/*.parquet", "s3://bucket/lake/iceberg/data"]
    project.configure(predictions={"path": paths, "options": options}, id=None)
    project.refresh()
    assert project.count() == 900 and project.refresh().loaded.files == []


def test_variables_in_a_path_stay_out_of_the_tables_and_a_folder_can_be_published_to(project, monkeypatch):
    monkeypatch.setenv("LOGS", str(project.folder / "logs" / PASSWORD))
    project.configure(predictions="${LOGS}/*.csv")
    project.config.write_text('publish_to = "audit"\n' + project.config.read_text())
    project.write(f"{PASSWORD}/a.csv", ROWS)
    project.refresh()
    assert pd.read_parquet(project.folder / "audit" / "input_files.parquet").path.tolist() == ["${LOGS}/a.csv"]
    assert (project.folder / "audit" / "windows.parquet").stat().st_mode & 0o777 == 0o640
