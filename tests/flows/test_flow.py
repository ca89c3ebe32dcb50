"""The flows and the commands that run them, against real Prefect servers."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from subprocess import PIPE

import httpx
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.monitor.run import MonitorRun
from fairmon.report.monitor.pages import monitors_page
from tests.monitor.test_status import ROOT
from tests.receivers import recent_log
from tests.support import command, simulated_log

pytestmark = pytest.mark.slow


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def search(what, **body):
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        return client.request("POST", f"/{what}/filter", json=body).json()


def deploy_example(project, pool):
    """To a new process work pool. The result is the environment in which programs reach the server."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.settings import get_current_settings
    from prefect.workers.process import ProcessWorker

    example = (ROOT / "examples" / "prefect.yaml").read_text().replace("      name: fairmon", f"      name: {pool}")
    (project.folder / "prefect.yaml").write_text(
        example.replace("/data", str(project.folder)).replace(": loans\n      ", ": m\n      ")
    )
    env = os.environ | get_current_settings().to_environment_variables(exclude_unset=True)
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))
    subprocess.run([sys.executable, "-m", "prefect", "deploy", "--all"], cwd=project.folder, env=env, check=True)
    return env


def test_the_demo_tells_its_story_and_leaves_a_working_project(tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    demo = command("demo", "story", cwd=tmp_path, env=env)
    assert demo.returncode == 0, demo.stderr
    assert "Traceback" not in demo.stderr

    def sql(query):
        return json.loads(command("sql", query, "--format", "json", cwd=tmp_path / "story").stdout)

    (incident, warning), (model,) = sql("FROM incidents ORDER BY check_name"), sql("FROM models WHERE gate = 'passed'")
    assert incident["group_values"] == warning["group_values"] == ["18-29"]
    assert (warning["resolution"], warning["onset_window"]) == ("confirmed", incident["onset_window"])
    assert incident["opened_window"] < incident["resolved_window"]
    assert model["incident_ecce_after"] < 0.02 < model["incident_ecce_before"]
    assert command("run", cwd=tmp_path / "story", env=env).returncode == 0
    headline = monitors_page(load_project(tmp_path / "story" / "fairmon.toml"), None, None, None).badge
    assert headline.tone == "neutral" and headline.text.startswith("Scores were too high for people aged 18-29")

    with closing(sqlite3.connect(tmp_path / "prefect" / "prefect.db")) as history:
        assert set(history.execute("SELECT state_type FROM flow_run")) == {("COMPLETED",)}
        # Six tasks in each of five audits, down to the last before the server stopped.
        tasks = history.execute("SELECT state_type FROM task_run WHERE name NOT LIKE 'fairmon-retrain%'").fetchall()
        assert tasks == [("COMPLETED",)] * 30

    again = command("demo", "story", cwd=tmp_path, env=env)
    assert again.returncode == 2 and "already exists" in again.stderr


@pytest.mark.usefixtures("prefect", "one_process")
def test_no_fault_stops_another_monitor_and_the_highest_status_wins(project, hook, monkeypatch, capsys):
    def load_logs(run, original=MonitorRun.load_logs):
        original(run)
        if run.store.monitor == "buggy":
            raise KeyError("a bug")
        if run.store.monitor == "partial":
            run.faults.append(InputError("b.csv cannot be read."))

    def run(*names):
        return dispatch(["run", "-c", str(project.config), *(f"--monitor={name}" for name in names)])

    monkeypatch.setattr(MonitorRun, "load_logs", load_logs)
    project.configure(alerts={"urls": [hook.url]}, checks=["calibration"])
    project.write("a.csv", recent_log(8000, shift=1.5))
    good = project.config.read_text()
    broken, buggy, partial = (good.replace("monitors.m", f"monitors.{name}") for name in ("broken", "buggy", "partial"))
    project.config.write_text(broken.replace('"ts"', '"when"') + buggy + partial + good)

    assert run() == 3
    out, err = capsys.readouterr()
    assert "partial: 1 open incident." in out and "\nm: 1 open incident." in out
    assert "fairmon: broken: " in err and "fairmon: buggy: an unexpected KeyError" in err and "partial: b.csv" in err
    assert [run("broken", "m"), run("partial"), run("m")] == [2, 2, 1]
    assert [title.split(": ")[:2] for title in hook.titles()] == [
        ["fairmon broken", "run failed"],
        ["fairmon buggy", "run failed"],
        ["fairmon partial", "incident opened"],
        ["fairmon partial", "run left something out"],
        ["fairmon m", "incident opened"],
    ]
    (key,) = project.sql("FROM incidents WHERE monitor = 'm'")["incident_id"]
    dispatch(["incidents", "-c", str(project.config), "mute", key, "--until", "1d", "--reason", "Known"])
    assert run("m") == 0 and "m: 1 muted incident." in capsys.readouterr().out

    about_it = {"resource": {"id": [f"fairmon.incident.{key}"]}}
    (event,) = eventually(lambda: search("events", filter=about_it)["events"])
    assert event["event"] == "fairmon.incident.opened" and event["payload"]["group"] == "race=C"
    assert any(f"{key} | muted" in artifact["data"] for artifact in search("artifacts"))


@pytest.mark.usefixtures("prefect")
def test_a_run_of_the_example_deployment_stops_when_its_store_is_gone(project, hook):
    from prefect.client.orchestration import get_client
    from prefect.flow_engine import run_flow
    from prefect.flows import load_flow_from_entrypoint
    from prefect.variables import Variable

    project.configure(alerts={"urls": [hook.url]}, checks=["calibration"])
    project.write("a.csv", recent_log(2000))
    deploy_example(project, pool="fairmon")
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name("fairmon-audit/loans")
        assert client.read_deployment_by_name(deployment.parameters["retrain_deployment"])

        def run():
            flow_run = client.create_flow_run_from_deployment(deployment.id)
            flow = load_flow_from_entrypoint(deployment.entrypoint)
            return run_flow(flow, flow_run, flow_run.parameters, return_type="state")

        assert run().is_completed()
        shutil.rmtree(project.store)
        refused = run()
        assert refused.is_failed() and "is gone" in refused.message and not project.store.exists()
        assert hook.titles() == ["fairmon m: run failed"]
        Variable.unset(refused.message.split()[-1].rstrip("."))
        assert run().is_completed() and hook.titles() == ["fairmon m: run works again"]


@pytest.mark.usefixtures("prefect")
def test_our_task_gates_a_users_own_flow():
    from prefect import flow

    from fairmon.flows import CheckFailed, audit_task

    released = []

    @flow
    def check_and_release(shift):
        result = audit_task(simulated_log(shift=shift), score="score", label="label", groups=["race"])
        released.append(len(result.checks))

    check_and_release(0.0)
    with pytest.raises(CheckFailed, match="calibration") as failure:
        check_and_release(1.5)
    assert failure.value.result.failed and released == [13]
    assert any("race=C" in found["data"] for found in search("artifacts") if found["key"] == "fairmon-audit")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_serve_catches_up_schedules_retrains_apart_and_stops_everything(project, hook, tmp_path):
    def processes():
        found = []
        for path in Path("/proc").glob("[0-9]*/cwd"):
            with suppress(OSError):
                found += [path.parent.name] if path.readlink() == project.folder else []
        return found

    def runs():
        with closing(sqlite3.connect(home / "prefect.db", timeout=60)) as history:
            joined = "flow_run JOIN flow ON flow.id = flow_id WHERE deployment_id IS NOT NULL"
            return set(history.execute(f"SELECT flow.name, state_type FROM {joined}"))

    home = tmp_path / "prefect"
    project.configure(alerts={"urls": [hook.url]}, schedule="@weekly", retrain={"features": ["x", "segment"]})
    project.write("a.csv", recent_log(12000, days=4, shift=1.5))
    program, env = Path(sys.executable).with_name("fairmon"), os.environ | {"PREFECT_HOME": str(home)}
    with subprocess.Popen(
        [program, "serve"], cwd=project.folder, env=env, stdout=PIPE, stderr=PIPE, text=True
    ) as served:
        try:
            address = served.stderr.readline().split()[3].rstrip(",")
            assert address.startswith("http://127.0.0.1:")
            assert httpx.post(f"{address}/api/flow_runs/filter", trust_env=False).status_code == 401
            assert (home / "fairmon-password").stat().st_mode & 0o077 == 0
            eventually(lambda: {("fairmon-audit", "COMPLETED"), ("fairmon-audit", "SCHEDULED")} <= runs())
            eventually(
                lambda: ("fairmon-retraining", "RUNNING") in runs() or ("fairmon-retraining", "COMPLETED") in runs()
            )
            assert len(processes()) >= 2
        finally:
            served.terminate()
            out, err = served.communicate(timeout=120)
    assert served.returncode == 0 and "Traceback" not in err and "open incident" in out
    assert processes() == []
    assert not {state for _, state in runs()} & {"RUNNING", "PENDING", "CRASHED", "FAILED"}
    assert hook.accepted and not [title for title in hook.titles() if "failed" in title]


def test_a_configured_server_that_is_down_is_a_fault_and_an_alarm(project, hook):
    project.configure(alerts={"urls": [hook.url]})
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://user:secret@127.0.0.1:{unanswered.getsockname()[1]}/api"
        done = command("run", "-c", project.config, env=os.environ | {"PREFECT_API_URL": url})
    assert done.returncode == 3
    (alarm,) = hook.take()
    for text in (done.stderr, alarm["message"]):
        assert "does not answer" in text and "secret" not in text


@pytest.mark.usefixtures("prefect")
def test_the_local_server_is_on_loopback_and_wants_its_password():
    from prefect.settings import get_current_settings

    url = get_current_settings().api.url
    assert url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{url}/flow_runs/filter", trust_env=False).status_code == 401


def test_telemetry_is_off_by_default():
    env = {name: value for name, value in os.environ.items() if "ANALYTICS" not in name and name != "DO_NOT_TRACK"}
    program = (
        "import os, fairmon.flows; from prefect.settings import get_current_settings as get\n"
        "print(get().server.analytics_enabled, get().cloud.enable_orchestration_telemetry, os.environ['DO_NOT_TRACK'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], env=env, text=True) == "False False 1\n"


@pytest.mark.usefixtures("prefect")
def test_files_that_cannot_be_written_alert_once_and_clear_when_they_can(project, hook):
    project.configure(
        alerts={"urls": [hook.url], "prometheus_dir": "prom"}, report="site/m.html", checks=["calibration"]
    )
    project.write("a.csv", recent_log(500))
    blocked = [project.folder / name for name in ("prom", "site")]
    for path in blocked:
        path.write_text("a file, where a folder is needed")
    assert [project.run().health.state for _ in range(2)] == ["partial"] * 2
    (alarm,) = hook.take()
    assert "m.html: cannot be written" in alarm["message"] and "fairmon_m.prom cannot be written" in alarm["message"]
    for path in blocked:
        path.unlink()
    assert project.run().exit_status == 0 and hook.titles() == ["fairmon m: run works again"]
    assert 'fairmon_last_run_success{monitor="m"} 1.0' in (project.folder / "prom" / "fairmon_m.prom").read_text()
