from dataclasses import dataclass

import pytest

from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.monitor.alarms import raise_alarm
from fairmon.store.private import open_store
from fairmon.store.published import open_published, publish
from fairmon.store.renaming import first_run, first_run_of, rename_monitor
from fairmon.store.tables import NO_VERSION, MonitorTables
from tests.support import assert_same, simulated_log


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


@pytest.mark.slow
def test_a_renamed_monitor_takes_its_rows_and_results_with_it(project):
    project.write("a.csv", simulated_log(300, days=2))
    project.refresh()
    before = project.sql("SELECT * EXCLUDE (monitor) FROM group_metrics ORDER BY ALL")
    (project.store / "models/m/v1").mkdir(parents=True)
    with open_store(project.store, "m") as store:
        store.connection.execute("INSERT INTO models (monitor, artifact) VALUES ('m', 'models/m/v1/model.json')")
    with open_store(project.store, "new name") as store:
        rename_monitor(store, "m")
        assert first_run(store) and not first_run_of(project.store, "m")
        assert store.value('SELECT count(*) FROM logs."new name/predictions"') == 300
        assert (project.store / store.value("SELECT artifact FROM own(models)")).parent.is_dir()
        publish(store.connection, project.store)
    assert not (project.store / "models/m").exists()
    assert set(project.sql("FROM group_metrics").monitor) == {"new name"}
    assert_same(project.sql("SELECT * EXCLUDE (monitor) FROM group_metrics ORDER BY ALL"), before)


def test_auditors_can_enter_a_new_folder_of_copies(project):
    project.write("a.csv", simulated_log(100))
    project.config.write_text('publish_to = "shared/audit"\n' + project.config.read_text())
    project.refresh()
    for path, mode in (("shared", 0o750), ("shared/audit", 0o750), ("shared/audit/windows.parquet", 0o640)):
        assert (project.folder / path).stat().st_mode & 0o777 == mode


@pytest.mark.slow
def test_the_copies_show_an_answer_an_erasure_and_a_failed_run(watched):
    def copied(table, column):
        return list(project.sql(f"FROM '{project.folder}/copies/{table}.parquet'")[column])

    project = watched.project
    project.add_monitors(top='publish_to = "copies"')
    watched.command("incidents", "ack", watched.open_incident())
    assert copied("incident_actions", "action") == ["acknowledged"]
    watched.command("erase", "nobody")
    assert copied("erasures", "n_keys") == [1]
    raise_alarm(load_project(project.config), "m", InputError("The log is unreadable."))
    assert copied("last_runs", "outcome") == ["failed"]


@pytest.mark.slow
def test_a_damaged_store_is_published_as_failed_until_it_is_restored(watched):
    project = watched.project
    watched.log(n=200)
    watched.run()
    whole = project.store_file.read_bytes()
    project.store_file.write_text("damaged")
    raise_alarm(load_project(project.config), "m", InputError("The store is damaged."))
    assert project.sql("SELECT outcome, cause FROM last_runs").values.tolist() == [["failed", "The store is damaged."]]
    project.store_file.write_bytes(whole)
    watched.run()
    assert list(project.sql("FROM last_runs").outcome) == ["completed"]
