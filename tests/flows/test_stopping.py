"""Runs that hang, are told to stop, die or fail, against a real Prefect server."""

import os
import signal
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from fairmon.cli.main import dispatch
from fairmon.config import Monitor, load_project
from fairmon.errors import InputError
from fairmon.flows.stopping import time_limit
from fairmon.monitor.alarms import raise_alarm
from fairmon.monitor.run import MonitorRun, open_run
from tests.flows.test_flow import eventually, search
from tests.receivers import recent_log, webhook
from tests.support import command

pytestmark = pytest.mark.slow

ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000000)"


@pytest.fixture
def project(project, hook):
    project.configure(alerts={"urls": [hook.url]}, checks=["calibration"])
    project.write("a.csv", recent_log(600))
    return project


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("hang", [lambda run: run.store.execute(ENDLESS), lambda run: threading.Event().wait()])
def test_a_run_that_hangs_ends_at_its_time_limit(project, hook, monkeypatch, capsys, hang):
    monkeypatch.setattr(MonitorRun, "load_logs", hang)
    monkeypatch.setattr(Monitor, "longest_run", timedelta(seconds=0.3))
    monkeypatch.setattr("fairmon.flows.stopping.CANCEL_SECONDS", 0.2)
    assert dispatch(["run", "-c", str(project.config)]) == 3
    (alarm,) = hook.take()
    assert "time limit of 2h" in alarm["message"] and "time limit" in capsys.readouterr().err


@pytest.mark.usefixtures("prefect")
def test_sigterm_during_a_query_sends_no_alarm(project, hook, monkeypatch):
    from prefect.exceptions import TerminationSignal

    def load_logs(run):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
        run.store.execute(ENDLESS)

    monkeypatch.setattr(MonitorRun, "load_logs", load_logs)
    # Prefect passes the signal on to the handler that it found.
    previous = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with pytest.raises(TerminationSignal):
            project.run()
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert hook.take() == [] and not list(project.store.glob("m.*"))


def test_the_flow_that_work_pools_deploy_raises_the_alarm_for_a_dead_process(project, hook):
    from prefect.client.schemas import FlowRun
    from prefect.states import Crashed

    from fairmon.flows import audit_flow

    state = Crashed(message="Process exited with status code: -9.")
    flow_run = FlowRun(flow_id=state.id, parameters={"config": str(project.config), "monitor": "m"})
    for crash_hook in audit_flow.on_crashed_hooks:
        crash_hook(flow=audit_flow, flow_run=flow_run, state=state)
    (alarm,) = hook.take()
    assert "process died" in alarm["message"]


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("kind", [InputError, ValueError, OSError])
def test_a_failure_leaves_no_cell_or_signature_in_prefect_or_in_alerts(project, hook, monkeypatch, capsys, kind):
    cell, signature = f"Jane{kind.__name__}", f"sig{kind.__name__}"

    def load_logs(run):
        quoted = repr(f'O\' {cell} "x"')
        raise kind(f"https://127.0.0.1/a.csv?X-Amz-Signature={signature}: odd value {quoted}") from KeyError(cell)

    monkeypatch.setattr(MonitorRun, "load_logs", load_logs)
    assert dispatch(["run", "-c", str(project.config)]) == (2 if kind is InputError else 3)
    assert cell in capsys.readouterr().err
    (flow_run,) = search("flow_runs", sort="START_TIME_DESC", limit=1)
    its_own = {"flow_run_id": {"any_": [flow_run["id"]]}}
    eventually(
        lambda: any(
            log["message"].startswith("Finished in state") and not log["task_run_id"]
            for log in search("logs", logs=its_own)
        )
    )
    stored = f"{flow_run} {search('task_runs', task_runs=its_own)} {search('logs', logs=its_own)} {hook.accepted}"
    assert "Traceback" in stored and hook.accepted and cell not in stored and signature not in stored


def test_the_private_server_needs_neither_the_proxy_nor_a_newer_prefects_database(project, tmp_path):
    (home := tmp_path / "prefect").mkdir()
    with closing(sqlite3.connect(home / "prefect.db")) as newer:
        newer.executescript("CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('f00')")
    plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with webhook() as proxy:
        address = f"http://127.0.0.1:{proxy.server_port}"
        env = plain | {"PREFECT_HOME": str(home), "HTTP_PROXY": address, "ALL_PROXY": address}
        done = command("run", "-c", project.config, env=env)
    assert done.returncode == 0 and proxy.paths == [], done.stderr
    with closing(sqlite3.connect(home / "prefect.db")) as newer:
        assert newer.execute("SELECT * FROM alembic_version").fetchall() == [("f00",)]


def test_a_run_that_heeds_no_signal_raises_the_alarm_and_ends_the_process(project, hook, monkeypatch):
    statuses, ended = [], threading.Event()
    monkeypatch.setattr(Monitor, "longest_run", timedelta(microseconds=1))
    monkeypatch.setattr("fairmon.flows.stopping.CANCEL_SECONDS", 0)
    monkeypatch.setattr("fairmon.flows.stopping.UNWIND_SECONDS", 0)
    monkeypatch.setattr(signal, "pthread_kill", lambda *_: None)
    monkeypatch.setattr(os, "_exit", lambda status: (statuses.append(status), ended.set()))
    loaded = load_project(project.config)
    with open_run(loaded, "m") as run, time_limit(run, partial(raise_alarm, loaded, "m", is_locked=True)):
        ended.wait()
    assert statuses == [3] and hook.titles() == ["fairmon m: run failed"]
