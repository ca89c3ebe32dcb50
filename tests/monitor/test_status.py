"""`fairmon status` and the Prometheus file."""

import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families

from fairmon.config import load_project
from fairmon.config.schedule import cron
from fairmon.errors import InputError
from fairmon.monitor.alarms import raise_alarm
from tests.support import simulated_log

ROOT = Path(__file__).parents[2]


def status(watched):
    (document,) = json.loads(watched.command("status", "--format", "json")[1])
    return document


def gauges(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_verdicts_are_pooled_over_the_last_month_whose_labels_are_in(watched):
    watched.project.configure(checks={"calibration": 0.05, "independence": 0.1}, label_delay="10d")
    watched.log(45, n=300)
    watched.run()
    daily = watched.project.sql("FROM check_results WHERE check_name = 'calibration' AND group_values = ['B']")
    assert set(daily["status"]) == {"inconclusive"}
    found = status(watched)
    pooled = {verdict["check_name"]: verdict for verdict in found["verdicts"] if verdict["group"] == "race=B"}
    rows = simulated_log(13500, days=45)
    day = (rows["ts"] - pd.Timestamp("2025-01-06")).dt.days
    assert pooled["calibration"]["n"] == (day.between(5, 34) & (rows["race"] == "B")).sum()
    rates = (rows["score"] > 0.5)[day >= 15].groupby(rows["race"]).mean()
    assert pooled["independence"]["observed"] == pytest.approx(rates.max() - rates["B"])
    assert pooled["calibration"]["status"] == "pass" and found["state"] == "ok"
    smallest = {
        d["group_values"][0]: d["smallest"]
        for d in found["detectable"]
        if d["group_values"] and d["check_name"] == "calibration"
    }
    assert 0.05 < smallest["A"] < smallest["C"]
    assert f"[{smallest['C']:.3f}]" in watched.command("status")[1]


def test_status_names_an_overdue_run_and_a_monitor_that_never_ran(watched):
    watched.project.configure(schedule="0 6 * * *")
    watched.log()
    watched.run()
    assert status(watched)["state"] == "ok"
    watched.now += timedelta(hours=8)
    assert status(watched)["headline"] == "a run was due at 2025-01-07 06:00"
    config = watched.project.config
    config.write_text(config.read_text().replace("monitors.m", "monitors.new"))
    assert watched.command("status") == (0, "new: it has never run.\n")


@pytest.mark.slow
def test_status_is_light_and_does_not_wait_for_a_run(watched):
    watched.open_incident()
    program = (
        "import sys; from fairmon.cli.main import dispatch; dispatch(['status']); dispatch(['incidents'])\n"
        "assert not {'pandas', 'prefect', 'great_expectations', 'xgboost', 'apprise'} & set(sys.modules)"
    )
    with FileLock(watched.project.store_file.with_suffix(".lock")):
        shown = subprocess.check_output([sys.executable, "-c", program], cwd=watched.project.folder, timeout=120)
    assert shown.startswith(b"m: 1 open incident.")


@pytest.mark.parametrize("schedule", ["every day", "0 6 * *", "61 * * * *", "0 0 30 2 *", "* * * * * *", ""])
def test_a_bad_schedule_stops_everything_before_it_starts(watched, schedule):
    with pytest.raises(InputError, match="not a cron schedule"):
        cron(schedule)
    watched.project.configure(schedule=schedule)
    for name in ("run", "serve"):
        code, text = watched.command(name)
        assert code == 2 and "schedule" in text and not watched.project.store.exists()


def test_prometheus_follows_answers_and_hides_a_small_group_and_its_cover(watched):
    def add_five_of_d(rows):
        return rows.assign(race=np.where(rows.index >= len(rows) - 5, "D", rows["race"]))

    watched.project.configure(alerts={"prometheus_dir": "prom"})
    watched.log(2, shift=1.0, edit=add_five_of_d)
    (standing,) = watched.run().standings
    watched.command("incidents", "ack", standing.incident.incident_id)
    text = (watched.project.folder / "prom" / "fairmon_m.prom").read_text()
    assert text.partition("\n")[2] == watched.command("status", "--format", "prometheus")[1]
    counts = {s.labels["state"]: s.value for s in gauges(text) if s.name == "fairmon_incidents"}
    assert counts == {"open": 0, "acknowledged": 1, "muted": 0, "accepted": 0}
    observed = {s.labels["group"]: s.value for s in gauges(text) if s.name == "fairmon_check_observed"}
    assert "race=D" not in text and len(observed) == 3
    exact = watched.project.sql("FROM check_results WHERE group_values = ['C'] ORDER BY window_start")["observed"]
    assert observed["race=C"] == round(exact.iloc[-1], 4)


def test_prometheus_hears_of_a_failure_without_a_store(watched):
    watched.project.configure(alerts={"prometheus_dir": "prom"})
    raise_alarm(load_project(watched.project.config), "m", OSError("The disk is full."))
    assert 'fairmon_last_run_success{monitor="m"} 0.0' in (watched.project.folder / "prom/fairmon_m.prom").read_text()


@pytest.mark.needs(program="promtool")
def test_the_example_rules_fire_on_real_metrics(watched, tmp_path):
    watched.project.configure(schedule="0 6 * * *")
    watched.open_incident()
    text = watched.command("status", "--format", "prometheus")[1]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    # promtool's clock starts at 0, which is taken to be the time of the run.
    ran = next(s.value for s in gauges(text) if s.name == "fairmon_last_run_timestamp_seconds")
    series = [
        {
            "series": s.name + "{" + ",".join(f'{key}="{value}"' for key, value in s.labels.items()) + "}",
            "values": f"{s.value - ran * s.name.endswith('_seconds'):.0f}+0x600",
        }
        for s in gauges(text)
    ]
    firing = {"5h": ["FairmonIncident"], "8h": ["FairmonIncident", "FairmonRunOverdue"]}
    expectations = [
        {
            "expr": "count by (alertname) (ALERTS)",
            "eval_time": time,
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
        }
        for time, names in firing.items()
    ]
    rules = str(ROOT / "examples" / "prometheus-rules.yaml")
    test = {
        "rule_files": [rules],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": expectations}],
    }
    (tmp_path / "test.yaml").write_text(json.dumps(test))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], check=True)


@pytest.mark.slow
def test_a_failing_verdict_is_never_ok_and_alerts_if_no_incident_follows(watched, hook, monkeypatch):
    monkeypatch.setattr("fairmon.incidents.update.detect", lambda *_: [])
    watched.log(2, shift=1.0, n=1500)
    watched.run()
    code, text = watched.command("status", "--exit-code")
    assert (code, status(watched)["state"]) == (1, "failing") and "race=C" in text and hook.take() == []
    readings = gauges(watched.command("status", "--format", "prometheus")[1])
    assert [reading.value > 0 for reading in readings if reading.name == "fairmon_failing_verdicts"] == [True]
    watched.log(7, shift=1.0, n=500)
    watched.run(), watched.run()
    (alarm,) = hook.take()
    assert "calibration fails over the last 9 days for" in alarm["message"] and "race=C" in alarm["message"]


def test_a_verdict_that_still_pools_an_ended_incident_says_so(watched):
    watched.log(8, shift=1.5)
    watched.log(16)
    assert [standing.state for standing in watched.run().standings] == ["resolved"]
    code, text = watched.command("status", "--exit-code")
    assert code == 0 and "FAIL" in text and "an incident that has ended" in " ".join(text.split())


def test_an_old_ok_is_dated(watched):
    watched.log(n=1000)
    watched.project.configure(checks={"calibration": 0.1})
    watched.run()
    assert status(watched)["headline"] == "ok, no open incident"
    watched.now += timedelta(days=3)
    assert status(watched)["headline"] == "ok, no open incident up to 2025-01-07, when it last ran"


def test_a_group_that_is_singled_out_under_the_default_checks_alerts_at_once(watched, hook):
    def flag(rows):
        return rows.assign(approved=(rows.index % np.where(rows["race"] == "C", 12, 250) > 0).astype(int))

    watched.project.configure(checks=None, score=None, label=None, decision="approved")
    watched.log(2, n=5000, edit=flag)
    watched.run(), watched.run()
    (alarm,) = hook.take()
    assert "unfavorable_ratio fails over the last 2 days for race=C. List it in checks" in alarm["message"]
    assert status(watched)["state"] == "failing"
