from dataclasses import dataclass

from fairmon.store.private import open_store
from fairmon.store.published import open_published, publish
from fairmon.store.tables import NO_VERSION, MonitorTables


@dataclass
class WindowSize:
    model_version: str
    n_rows: int | None


def test_each_monitor_reads_and_writes_only_its_own_rows_in_both_files(tmp_path):
    written = {"it's": [WindowSize(NO_VERSION, 1), WindowSize("own(x)", None)], "other": [WindowSize("v2", 3)]}
    for name, rows in written.items():
        with open_store(tmp_path, name) as store:
            store.write("windows", [*rows, WindowSize("gone", 0)])
            assert store.update("windows", "n_rows = $n", "model_version = 'gone'", n=-1) == 1
            store.clear("windows", "n_rows < 0")
            assert store.read(WindowSize, "windows") == rows
            publish(store.connection, tmp_path)
    with open_published(tmp_path) as published:
        tables = {name: MonitorTables.published(published, name) for name in written}
        assert {name: own.read(WindowSize, "windows", "ORDER BY 1") for name, own in tables.items()} == written
        assert published.sql("SELECT n_rows FROM windows WHERE model_version IS NULL").fetchall() == [(1,)]
