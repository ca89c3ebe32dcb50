import json

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.monitor.alerting import AuditAlerts
from fairmon.monitor.run import open_run
from tests.monitor.test_suite import DAYS, IN_RANGE, day, expect, with_suite
from tests.report.browsers import launch_chromium, quiet_tab

pytestmark = pytest.mark.slow
MARKUP = "<img src=https://example.invalid/a.png>"
SECRETS = ("987654", "secret-town")
QUANTILES = {"quantiles": [0.5], "value_ranges": [[-1, 1]]}


def run(project):
    """The flow's stages, without a server."""
    from fairmon.flows import audit

    with open_run(load_project(project.config), "m") as running:
        alerts = AuditAlerts(running)
        with running.store.transaction():
            for stage in (audit.load_logs, audit.compute_windows, audit.run_suite, audit.detect_drift):
                stage.fn(running)
            alerts.queue()
        alerts.deliver()
        audit.publish.fn(running, alerts, is_left_to_project=False)
    return running


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    suite = [
        IN_RANGE,
        expect("column_max_to_be_between", column="income", max_value=500),
        expect("column_distinct_values_to_be_in_set", column="town", value_set=["Leeds"]),
        expect("column_values_to_be_in_set", "warning", column="town", value_set=["Leeds", MARKUP]),
        expect("column_values_to_be_between", "info", column="town", min_value=0),
        expect("column_quantile_values_to_be_between", column="x", quantile_ranges=QUANTILES),
        expect("column_values_to_not_be_null", column=MARKUP) | {"description": MARKUP},
        expect("table_columns_to_match_ordered_list", column_list=[*day(0), "town", MARKUP]),
    ]
    project = with_suite(tmp_path_factory.mktemp("docs"), *suite, checks={"independence": 0.1})
    rows = pd.concat([day(k, bad=20 * (k == 1)) for k in range(14)], ignore_index=True)
    rows = rows.assign(town=np.where(rows.index == 700, "secret-town", "Leeds"), **{MARKUP: 1})
    rows.loc[rows.race == "C", "score"] *= 0.5
    project.write("all.parquet", rows.replace({"race": {"C": MARKUP}}))
    assert not run(project).faults
    return project


def test_great_expectations_opens_the_results(project):
    context = gx.get_context(project_root_dir=project.store / "monitors/m")
    assert {suite.name: len(suite.expectations) for suite in context.suites.all()} == {
        "fairness": 1,
        "incoming_rows": 8,
    }
    results = {result.meta["run_id"]["run_name"]: result for result in context.validation_results_store.get_all()}
    assert sorted(results) == [*(f"{start:%Y-%m-%d}" for start in DAYS[4:14]), "verdicts"]
    (fairness,) = results["verdicts"].results
    assert fairness.result["details"]["failing_groups"] == [f"race={MARKUP}"]
    assert project.sql("FROM suite_results").failing_groups[0].tolist() == [f"race={MARKUP}"]


def test_nothing_that_is_kept_or_sent_holds_a_value(project):
    suite = json.loads((project.folder / "suite.json").read_text())
    del suite["expectations"][4]  # It fails on every day, which crowds out the day with the secrets.
    (project.folder / "suite.json").write_text(json.dumps(suite))
    assert not run(project).faults
    folder = project.store / "monitors/m/gx"
    (failed,) = folder.glob("uncommitted/validations/incoming_rows/2025-01-07/*/*.json")
    counts = [result["result"].get("unexpected_count") for result in json.loads(failed.read_text())["results"]]
    assert counts == [20, None, None, None, None, 0, None]
    assert len([*folder.rglob("incoming_rows/*/*/*.html")]) == len([*folder.rglob("incoming_rows/*/*/*.json")]) == 11
    texts = [path.read_text() for path in folder.rglob("*") if path.suffix in (".json", ".html")]
    texts += [project.sql(f"FROM {table}").to_csv() for table in ("expectation_results", "incidents", "alerts")]
    assert dispatch(["report", "--config", str(project.config), "-o", str(project.folder / "report.html")]) < 2
    texts.append(report := (project.folder / "report.html").read_text())
    assert not any(MARKUP in page.read_text() for page in folder.rglob("*.html"))
    assert "Your own expectations" in report and not any(secret in text for text in texts for secret in SECRETS)


@pytest.mark.needs(program="chromium", module="playwright")
def test_data_docs_call_nobody_and_can_be_read(project):
    site = project.store / "monitors/m/gx/uncommitted/data_docs/local_site"
    with launch_chromium() as browser, quiet_tab(browser) as tab:
        tab.goto((site / "index.html").as_uri())
        links = tab.eval_on_selector_all("a", "links => links.map(link => link.href)")
        assert len(links) == len([*site.rglob("*.html")]) - 1
        shown = ""
        for link in links:
            tab.goto(link)
            assert not tab.locator("img, script").count()
            shown += tab.inner_text("main")
        tab.click("nav a")
        assert tab.url == (site / "index.html").as_uri()
    assert f"race={MARKUP}" in shown and "less than or equal to 500" in shown and "Traceback" not in shown
