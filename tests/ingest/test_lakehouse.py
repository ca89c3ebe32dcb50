"""Delta and Iceberg tables, checked against the rows that their own libraries read."""

import json
import pickle
import shutil
import struct
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairmon
from fairmon.database import connect
from fairmon.ingest.formats.files import open_located
from fairmon.ingest.locations import locate
from fairmon.ingest.source import Wanted
from tests.support import COLUMNS, assert_same, simulated_log

ROWS = simulated_log(600)[["id", "ts", "race", "score", "label"]].astype({"ts": "datetime64[us]"})
delta, iceberg = pytest.mark.needs(module="deltalake"), pytest.mark.needs(module="pyiceberg")


def rows_in(pattern, names=("id", "race", "score", "label")):
    """As an executor reads them: each part is pickled first."""
    found = []
    with connect() as connection:
        for file in pickle.loads(pickle.dumps(locate(str(pattern)))):
            source = open_located(connection, file, Wanted(names))
            cells = ", ".join(source.column(name, "test").sql for name in names)
            found += connection.sql(f"SELECT {cells} FROM {source.relation}").fetchall()
    return sorted(found)


def as_tuples(rows, names=("id", "race", "score", "label")):
    return sorted(tuple(row[name] for name in names) for row in pa.table(rows).to_pylist())


def write_delta(path, rows=ROWS, **options):
    from deltalake import DeltaTable, write_deltalake

    for part in range(3):
        write_deltalake(path, pa.table(rows[part::3].reset_index(drop=True)), mode="append", **options)
    return DeltaTable(path)


def commit(path, *actions):
    log = path / "_delta_log"
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def logged(path, kind):
    lines = (line for file in sorted(path.glob("_delta_log/*.json")) for line in file.read_text().splitlines())
    return [action[kind] for action in map(json.loads, lines) if kind in action]


@delta
@pytest.mark.parametrize(
    "options",
    [{}, {"partition_by": "race"}, {"partition_by": "race", "configuration": {"delta.columnMapping.mode": "name"}}],
)
def test_a_delta_table_is_its_live_rows_however_it_is_reached(tmp_path, options):
    rows = ROWS.replace({"race": {"A": "a/b é%", "B": None}})
    table = write_delta(path := tmp_path / "lake" / "t", rows, **options)
    table.update({"label": "1 - label"}, predicate="id < 100")
    table.delete("id % 7 = 0")
    rows = rows.assign(label=rows.label.where(rows.id >= 100, 1 - rows.label)).query("id % 7 > 0")
    for pattern in (path, path.parent, path.parent / "*", path / "*.parquet", tmp_path / "**" / "*.parquet"):
        assert rows_in(pattern) == as_tuples(rows)
    assert_same(*(fairmon.audit(data, groups="race", **COLUMNS).metrics for data in (path, rows)))


@delta
def test_a_partition_of_a_compacted_table_and_an_emptied_table(tmp_path):
    table = write_delta(tmp_path, partition_by="race")
    table.optimize.compact()
    assert rows_in(tmp_path / "race=B") == as_tuples(ROWS.query("race == 'B'"))
    assert rows_in(tmp_path / "race=[AC]" / "*") == as_tuples(ROWS.query("race != 'B'"))
    table.delete()
    (file,) = locate(str(tmp_path))
    assert file.table == str(tmp_path) and rows_in(tmp_path) == []


@delta
def test_a_deletion_vector_removes_rows_and_changes_only_its_parts_signature(tmp_path):
    from deltalake import DeltaTable
    from pyroaring import BitMap

    rows = ROWS.replace({"race": {"A": "a b%"}})
    write_delta(tmp_path, rows, partition_by="race", configuration={"delta.enableDeletionVectors": "true"})
    before = {file.address: file.signature for file in locate(str(tmp_path))}
    add = next(action for action in logged(tmp_path, "add") if action["partitionValues"]["race"] == "a b%")
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + BitMap([0, 3, 40]).serialize()
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.iter_unpack(">I", bitmap + b"\0" * (-len(bitmap) % 4))
    z85 = "".join(digits[word // 85**k % 85] for (word,) in words for k in range(4, -1, -1))
    vector = {"storageType": "i", "pathOrInlineDv": z85, "sizeInBytes": len(bitmap), "cardinality": 3}
    commit(tmp_path, {"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}})
    assert len(found := rows_in(tmp_path)) == 597 and found == as_tuples(DeltaTable(tmp_path).scan())
    assert sum(file.signature != before[file.address] for file in locate(str(tmp_path))) == 1


@delta
def test_delta_columns_that_were_added_or_renamed(tmp_path):
    from deltalake import write_deltalake

    write_delta(tmp_path / "added", ROWS.drop(columns="label"))
    write_deltalake(tmp_path / "added", pa.table(ROWS[:1].assign(id=-1)), mode="append", schema_mode="merge")
    assert rows_in(tmp_path / "added", ["id", "label"])[:2] == [(-1, ROWS.label[0]), (0, None)]

    nested = pa.table({"id": [1, 2], "out": [{"p": 0.25}, None], "at": [datetime(2025, 1, 1, tzinfo=UTC)] * 2})
    write_deltalake(path := tmp_path / "renamed", nested, configuration={"delta.columnMapping.mode": "name"})
    (metadata,) = logged(path, "metaData")
    commit(path, {"metaData": metadata | {"schemaString": metadata["schemaString"].replace('"p"', '"score"')}})
    assert rows_in(path, ["id", "out.score"]) == [(1, 0.25), (2, None)]


@delta
def test_a_delta_feature_that_cannot_be_read_is_named(tmp_path):
    write_delta(tmp_path)
    features = {"readerFeatures": ["timestampNtz", "rowShuffling"], "writerFeatures": ["timestampNtz", "rowShuffling"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(fairmon.InputError, match=r"Delta table cannot be read.*rowShuffling"):
        locate(str(tmp_path))


@pytest.fixture
def iceberg_table(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite://", warehouse=f"file://{tmp_path}/lake")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", pa.table(ROWS).schema)
    table.append(pa.table(ROWS[:300]))
    with table.update_spec() as spec:
        spec.add_identity("race")
    table.append(pa.table(ROWS[300:]))
    yield table
    catalog.close()


def add_delete_file(table, content, rows, **facts):
    from pyiceberg.manifest import DataFile, FileFormat, ManifestContent, ManifestWriterV2
    from pyiceberg.typedef import Record

    pq.write_table(rows, path := f"{table.location().removeprefix('file://')}/data/deletes.parquet")
    facts |= {"file_path": f"file://{path}", "file_format": FileFormat.PARQUET, "partition": Record("A")}
    file = DataFile.from_args(content=content, record_count=len(rows), file_size_in_bytes=1, **facts)
    file.spec_id = 1
    # pyiceberg writes only manifests of data.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ManifestWriterV2, "content", lambda self: ManifestContent.DELETES)
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)


@iceberg
def test_an_iceberg_table_is_its_live_rows_wherever_it_is_copied(tmp_path, iceberg_table):
    iceberg_table.delete("id < 50")
    iceberg_table.overwrite(pa.table(ROWS[500:].assign(label=0)), "id >= 500")
    with iceberg_table.update_schema() as schema:
        schema.rename_column("score", "p")
    names = ("id", "race", "p", "label")
    expected = as_tuples(ROWS.assign(p=ROWS.score, label=ROWS.label.where(ROWS.id < 500, 0))[50:], names)
    shutil.move(tmp_path / "lake", tmp_path / "moved")
    path = tmp_path / "moved" / "db" / "t"
    latest = path / "metadata" / iceberg_table.metadata_location.rpartition("/")[2]
    for pattern in (path, tmp_path, path / "data", path / "data" / "**" / "*.parquet", latest):
        assert rows_in(pattern, names) == expected
    shutil.copy(latest, latest.with_name(f"{latest.name[:5]}-0000.metadata.json"))
    with pytest.raises(fairmon.InputError, match="only its catalog knows"):
        locate(str(path))


@iceberg
def test_iceberg_position_deletes_apply_and_equality_deletes_are_refused(tmp_path, iceberg_table):
    from pyiceberg.manifest import DataFileContent

    (task,) = (task for task in iceberg_table.scan().plan_files() if "race=A" in task.file.file_path)
    positions = pa.table({"file_path": [task.file.file_path] * 2, "pos": [0, 5]})
    add_delete_file(iceberg_table, DataFileContent.POSITION_DELETES, positions)
    assert rows_in(tmp_path) == as_tuples(ROWS.drop(ROWS[300:].query("race == 'A'").index[[0, 5]]))
    add_delete_file(iceberg_table, DataFileContent.EQUALITY_DELETES, pa.table({"id": [1]}), equality_ids=[1])
    with pytest.raises(fairmon.InputError, match=r"Iceberg table cannot be read.*equality deletes"):
        locate(str(tmp_path))


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        (".hoodie/hoodie.properties", "a Hudi table"),
        ("schema/schema-0", "a Paimon table"),
        ("_versions/1.manifest", "a Lance table"),
        ("_delta_log/00000000000000000000.json", r"Delta table needs the delta extra"),
        ("metadata/v1.metadata.json", r"Iceberg table needs the iceberg extra"),
    ],
)
def test_a_table_that_cannot_be_read_is_never_loose_parquet(tmp_path, monkeypatch, marker, message):
    monkeypatch.setattr("fairmon.config.extras.find_spec", lambda name: None)
    for name in (marker, "day=1/a.parquet"):
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        ROWS.to_parquet(tmp_path / "t" / name)
    for pattern in ("", "t", "*/*/*.parquet", "t/day=1", "t/day=1/a.parquet"):
        with pytest.raises(fairmon.InputError, match=message):
            locate(str(tmp_path / pattern))


def test_a_folder_named_metadata_makes_no_table(tmp_path):
    (tmp_path / "metadata").mkdir()
    pd.DataFrame({"a": [1]}).to_csv(tmp_path / "metadata" / "a.csv")
    assert [file.table for file in locate(str(tmp_path))] == [None]
