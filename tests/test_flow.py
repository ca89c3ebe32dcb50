"""The commands that run flows, each in a process of its own with no server set up."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from tests.support import Project, command, simulated_log


def test_the_demo_tells_its_story_and_leaves_a_working_project(tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    demo = command("demo", "story", cwd=tmp_path, env=env)
    assert demo.returncode == 0, demo.stderr
    assert "Traceback" not in demo.stderr

    def sql(query):
        return json.loads(command("sql", query, "--format", "json", cwd=tmp_path / "story").stdout)

    (incident,), (model,) = sql("FROM incidents"), sql("FROM models")
    assert incident["group_values"] == ["18-29"]
    assert incident["opened_window"] < incident["resolved_window"]
    assert model["incident_ecce_after"] < 0.02 < model["incident_ecce_before"]
    assert command("run", cwd=tmp_path / "story", env=env).returncode == 0

    with closing(sqlite3.connect(tmp_path / "prefect" / "prefect.db")) as history:
        assert history.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)] * 4
        # Five tasks a run, and two more for the run that retrained.
        assert history.execute("SELECT state_type FROM task_run").fetchall() == [("COMPLETED",)] * 22

    again = command("demo", "story", cwd=tmp_path, env=env)
    assert again.returncode == 2 and "already exists" in again.stderr


def test_exit_statuses_and_one_monitors_bad_input_does_not_stop_another(tmp_path):
    project = Project(tmp_path / "project")
    project.write("a.csv", simulated_log(8000, shift=1.5))
    healthy = project.config.read_text()
    project.config.write_text(healthy.replace("monitors.m", "monitors.broken").replace('"ts"', '"when"') + healthy)
    both = command("run", "-c", project.config)
    assert both.returncode == 2
    assert both.stderr.startswith("fairmon: broken: ") and both.stderr.count("\n") == 1
    assert both.stdout.startswith("m: 1 open incident.")
    assert command("run", "-c", project.config, "--monitor", "m").returncode == 1


def test_a_configured_server_that_is_down_is_an_operational_fault(tmp_path):
    project = Project(tmp_path / "project")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://user:secret@127.0.0.1:{unanswered.getsockname()[1]}/api"
        done = command("run", "-c", project.config, env=os.environ | {"PREFECT_API_URL": url})
    assert done.returncode == 3
    assert "does not answer" in done.stderr and "secret" not in done.stderr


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
