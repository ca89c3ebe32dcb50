"""One fault from its first day to its repair, through the real watches, to a paging service."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairmon.config import load_project
from fairmon.registry.retraining.by_hand import request_by_hand
from fairmon.store.private import open_store
from tests.monitor.test_suite import expect, save_suite
from tests.receivers import FIRST_DAY

pytestmark = pytest.mark.slow
PAGERDUTY = "pagerduty://integration@apikey"
INCOME = ["income"]


def loans(day, n=2000, *, broken=()):
    """A calibrated model, which takes a missing income for a low one. `broken` are the columns that women lack."""
    random = np.random.default_rng(day)
    sex, (x, income) = random.choice(["F", "M"], n), random.normal(size=(2, n))
    seconds = np.sort(random.integers(0, 86400, n)) + day * 86400
    about = {"id": day * 10**6 + np.arange(n), "ts": FIRST_DAY + pd.to_timedelta(seconds, unit="s"), "sex": sex}
    rows = pd.DataFrame(about | {"race": random.choice(["A", "B"], n), "x": x, "income": income})
    rows.loc[sex == "F", list(broken)] = np.nan
    return rows.assign(score=expit(x + rows.income.fillna(-1.5)), label=(random.random(n) < expit(x + income)) * 1)


class Lender:
    def __init__(self, watched, pager):
        self.watched, self.pager = watched, pager
        self.configure(groups=["sex", "race"], keep=["x", "income"], label_delay="10d", threshold=0.5)
        self.configure(checks=["calibration", "independence"], alerts={"urls": [PAGERDUTY]})

    def configure(self, **keys):
        self.watched.project.configure(**keys)

    def run(self, days=1, rows=loans, **fault):
        """Log some days, and run once. The result is what the pager was sent."""
        watched, end = self.watched, self.watched.days + days
        for day in range(watched.days, end):
            watched.project.write(f"{day}.parquet", rows(day, **fault))
        watched.days, watched.now = end, max(watched.now, FIRST_DAY + timedelta(days=end))
        ran = watched.run()
        self.standings, self.events = ran.standings, [(alert.kind, about.check_name) for alert, about in ran.news]
        return [(sent["event_action"], sent["dedup_key"].split("-")[1]) for sent in self.pager.take()]

    @property
    def alerts(self):
        return self.watched.project.sql("FROM alerts ORDER BY number")

    @property
    def last_alert(self):
        return self.alerts.body.iloc[-1]

    @property
    def exit_status(self):
        return self.watched.command("status", "--exit-code")[0]


@pytest.fixture
def lender(watched, stand_in):
    return Lender(watched, stand_in)


def test_a_broken_input_is_one_page_from_its_first_day_to_its_repair(lender):
    lender.configure(label_delay="3d", retrain={"features": ["x", "income"]})
    assert lender.run(21) == []

    ((_, key),) = lender.run(broken=INCOME)
    assert "income is missing for 100% of women" in lender.last_alert
    assert "independence for sex=F; prediction_shift for sex=F" in lender.last_alert
    assert sorted(lender.events) == [("opened", check) for check in ("independence", "input_shift", "prediction_shift")]
    assert [lender.run(broken=INCOME) for _ in range(3)] == [[], [], [("trigger", key)]]
    assert "New: calibration for sex=F" in lender.last_alert
    assert lender.events == [("updated", "input_shift"), ("opened", "calibration")]

    (listed,) = json.loads(lender.watched.command("incidents", "--format", "json")[1])
    parts = {part["check_name"]: part["incident_id"] for part in listed["other_parts"]}
    assert listed["column_name"] == "income" and parts.keys() == {"calibration", "independence", "prediction_shift"}
    gauges = lender.watched.command("status", "--format", "prometheus")[1].splitlines()
    series = [line for line in gauges if line.startswith("fairmon_incident_info")]
    assert sorted("part_of" in line for line in series) == [False, True, True, True]
    project = load_project(lender.watched.project.config)
    with open_store(project.store, "m") as store:
        for given in (key, parts["calibration"]):
            request = request_by_hand(store, project.monitor("m"), "me", incident_id=given)
            assert request.incident_id == parts["calibration"]

    assert lender.run(4) == [] and lender.exit_status == 1
    assert "The input has recovered" in lender.watched.command("incidents")[1]
    assert lender.run(14) == [("resolve", key)] and lender.exit_status == 0
    assert list(lender.alerts.kind) == ["opened", "updated", "resolved"]
    assert sorted(lender.events) == [("resolved", check) for check in sorted([*parts, "input_shift"])]


def test_findings_that_come_before_the_week_is_over_and_their_cause_are_one_page(lender):
    lender.configure(window="week")
    lender.run(35, n=600)
    ((_, key),) = lender.run(3, n=600, broken=INCOME)
    assert "income" not in lender.last_alert and "prediction_shift for sex=F" in lender.last_alert
    assert lender.run(4, n=600, broken=INCOME) == [("trigger", key)]
    assert "income is missing for 100% of women" in lender.last_alert


def test_a_backfill_with_two_broken_columns_and_a_failed_suite_is_one_page_that_names_them_all(lender):
    save_suite(lender.watched.project, expect("column_values_to_not_be_null", column="income"))
    lender.configure(suite="suite.json")
    assert len(lender.run(17, lambda day: loans(day, broken=["x", "income"] if day >= 15 else []))) == 1
    assert "x changed for women; the values of income fail the suite" in lender.last_alert


def test_harm_that_follows_a_muted_input_pages_by_itself_and_names_it(lender):
    lender.configure(label_delay="2d")
    ((_, key),) = lender.run(16, lambda day: loans(day, broken=INCOME if day == 15 else []))
    lender.watched.command("incidents", "mute", key, "--until", "9d", "--reason", "A fix is on its way")
    assert lender.exit_status == 0
    ((_, other),) = lender.run(2, broken=INCOME)
    assert other != key and lender.exit_status == 1
    assert f"The likely cause is incident {key}, which is muted: input_shift of income" in lender.last_alert
