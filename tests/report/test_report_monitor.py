from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.report import write_monitor_report
from fairmon.store.private import open_store
from tests import retraining_support
from tests.pages import Report
from tests.simulation.year import simulated_year
from tests.support import Project, refresh, simulated_log


@pytest.fixture(scope="module")
def drifted(tmp_path_factory):
    """Twelve days from 6 January. Race C drifts from the 14th, the 9th has no rows, and race D has 4 people a day."""
    project = Project(tmp_path_factory.mktemp("drifted") / "project", alerts={"urls": ["json://u:s3cret@127.0.0.1:9"]})
    days = [simulated_log(4000, day=day, shift=-1.0 * (day >= 8)) for day in range(12) if day != 3]
    project.rows = pd.concat([day.assign(race=day.race.mask(day.index < 4, "D")) for day in days], ignore_index=True)
    project.write("all.parquet", project.rows)
    project.refresh()
    return project


def report_of(project, *options):
    path = project.folder / "report.html"
    assert dispatch(["report", "-c", str(project.config), "-o", str(path), *options]) == 0
    return Report(path)


def test_the_first_screen_says_what_failed_for_whom_and_since_when(drifted):
    with open_store(drifted.store, "m"):
        report = report_of(drifted)
    assert "1 incident is open" in report.first_screen
    assert "Scores are too high for people with race=C" in report.first_screen and "2025-01-14" in report.first_screen
    assert "What to do: Look for a change" in report.first_screen
    assert "1 with no rows" in report.text and "logs/all.parquet" in report.text
    assert "s3cret" not in str(report.soup) and str(drifted.folder) not in str(report.soup)

    chart = report.chart("One group over time", "race=A", "Calibration")
    stored = drifted.sql(
        "FROM check_results WHERE check_name = 'calibration' AND group_values = ['A'] ORDER BY window_start"
    )
    drawn = chart["series"][0]["y"]
    assert drawn.pop(3) is None
    assert drawn == pytest.approx(list(stored.observed), abs=1e-4)
    assert chart["rules"][0]["y"] == 0.02 and not chart["spans"]
    assert report.chart("One group over time", "race=C", "Calibration")["spans"][0]["start"] == "2025-01-14T00:00:00"


def test_a_period_pools_its_own_windows(drifted):
    report, rows = report_of(drifted, "--from", "2025-01-07", "--to", "2025-01-12"), drifted.rows
    own = rows[(rows.ts >= "2025-01-07") & (rows.ts < "2025-01-13") & (rows.race == "B")]
    assert "2025-01-07 to 2025-01-12" in report.first_screen and "incident" not in report.first_screen
    count, favourable = report.row(report.section("Rates"), "B")[1:3]
    assert (count, favourable.split()[0]) == (f"{len(own):,}", f"{(own.score > 0.5).mean():.1%}")
    assert "2025-01-06 to 2025-01-17" in report_of(drifted, "--from", "2025", "--to", "2025-01").first_screen


@pytest.mark.slow
@pytest.mark.parametrize("first_version", ["v1", "v2"])
def test_the_reserve_check_is_shown_where_only_one_window_needed_it(tmp_path, first_version):
    project, rows = Project(tmp_path / "project", model_version="version"), simulated_log(3 * 6000, days=3)
    is_first = rows.ts < "2025-01-07"
    refused = np.random.default_rng(1).random(len(rows)) < np.where(
        is_first, np.where(rows.race == "C", 0.08, 0.002), 0.3
    )
    rows = rows.assign(score=np.where(refused, 0.1, 0.9), version=np.where(is_first, first_version, "v2"))
    project.write("all.parquet", rows)
    project.refresh()
    chart = report_of(project).chart("One group over time", "race=C", "Unfavourable ratio")
    assert len(chart["series"][0]["y"]) == 1 and chart["series"][0]["labels"][0].endswith("fail")
    assert chart["rules"][0]["y"] == 5


@pytest.mark.slow
def test_a_small_group_is_pooled_over_longer_steps(tmp_path):
    project, rows = Project(tmp_path / "project"), simulated_log(24 * 600, days=24)
    project.write("all.parquet", rows.assign(race=rows.race.mask(rows.groupby(rows.ts.dt.date).cumcount() < 5, "D")))
    project.refresh()
    report = report_of(project)
    small, large = (report.chart("One group over time", f"race={name}", "Independence") for name in "DA")
    assert small["series"][0]["labels"][0].startswith("2025-01-06 to 2025-01-09")
    assert (len(small["series"][0]["y"]), len(large["series"][0]["y"])) == (6, 24)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--from", "March"], "write a date as in"),
        (["--to", "2025-13"], "write a date as in"),
        (["--from", "2025-02", "--to", "2025-01"], "must start before it ends"),
        (["--from", "2031"], "2025-01-06 to 2025-01-17"),
        (["--monitor", "n"], "There is no monitor 'n'"),
    ],
)
def test_bad_input_gets_one_message(drifted, capsys, options, says):
    assert dispatch(["report", "-c", str(drifted.config), *options]) == 2
    assert says in capsys.readouterr().err


def test_an_accepted_gap_stays_in_the_report(project):
    project.write("all.parquet", simulated_log(12_000, days=3, shift=-1.2))
    key = next(iter(project.refresh().incidents.open)).incident_id
    assert (
        dispatch(["incidents", "accept", key, "-c", str(project.config), "--reason", "Agreed <b>by</b> counsel"]) == 0
    )
    screen = report_of(project).first_screen
    assert "Accepted" in screen and "race=C" in screen and "Agreed <b>by</b> counsel" in screen


def test_new_tolerances_apply_at_once_but_a_new_threshold_needs_a_run(project, capsys):
    project.write("all.parquet", simulated_log(2000))
    project.refresh()
    project.configure(checks={"independence": 0.3})
    assert "Every check passes" in report_of(project).first_screen
    project.configure(threshold=0.7)
    assert dispatch(["report", "-c", str(project.config)]) == 2
    assert "threshold has changed" in capsys.readouterr().err
    project.configure(threshold=None, model_version="segment")
    assert dispatch(["report", "-c", str(project.config)]) == 2
    assert "model_version has changed" in capsys.readouterr().err


def test_a_log_that_stopped_and_a_parity_gap_lead_the_report(project):
    project.configure(watch={"logs_stopped": "2d"}, checks=["four_fifths"])
    rows = simulated_log(12_000, days=4)
    project.write("all.parquet", rows.assign(score=rows.score * np.where(rows.race == "B", 0.7, 1)))
    project.refresh(datetime(2025, 1, 20))
    screen = report_of(project).first_screen
    assert "2 incidents are open" in screen and "Logs stopped" in screen
    assert "People with race=B get the favourable decision less often" in screen


def test_model_versions_are_judged_apart_and_a_monitor_without_rows_is_not_healthy(project):
    before, after = simulated_log(12_000, days=3, shift=-1.2), simulated_log(16_000, day=3, days=4)
    project.configure(model_version="v", timezone="Asia/Tokyo")
    project.write("all.parquet", pd.concat([before.assign(v="old"), after.assign(v="new")]))
    project.refresh()
    text = project.config.read_text()
    project.config.write_text(text + text.replace("monitors.m", "monitors.idle"))
    path = project.folder / "both.html"
    write_monitor_report(load_project(project.config), None, path, datetime.fromisoformat("2025-01-06T15:00Z"))
    report = Report(path)
    assert "No data idle" in report.first_screen and "race=C under model old" in report.text
    assert "2025-01-07 to 2025-01-12" in report.text
    chart = report.chart("m One group over time", "race=C", "Calibration")
    assert (chart["rules"][1]["label"], chart["rules"][1]["x"]) == ("model new", "2025-01-09T00:00:00")
    old, new = report.chart("m Models", "Calibration", "The latest two versions")["series"]
    assert np.argmax(old["x"]) == old["y"].index("race=C") and max(old["x"]) > 5 * max(new["x"])


@pytest.mark.slow
def test_a_retrained_model_is_shown_before_and_after_without_its_path(project, capsys):
    rows = retraining_support.drifted(project, retraining_support.CALIBRATOR)
    retraining_support.run(project)
    report, model = report_of(project), project.sql("FROM models").iloc[0]
    before, after = report.charts[int(report.section("Models").select_one(".plot")["data-chart"])]["series"]
    k = before["y"].index("race=C")
    assert [before["x"][k], after["x"][k]] == pytest.approx([model.incident_ecce_before, model.incident_ecce_after])
    assert str(project.store) not in str(report.soup)

    # The report, the terminal and the saved card are renderings of one card.
    capsys.readouterr()
    assert retraining_support.fairmon(project, "models", "show") == 0
    printed, saved = capsys.readouterr().out, (project.store / "models/m/v1/card.md").read_text()
    folded = next(d for d in report.section("Models").select("details") if "error rates" in d.summary.text)
    cells = report.row(folded, "race=C")
    assert cells in [line.split() for line in printed.splitlines()] and f"| {' | '.join(cells)} |" in saved
    healthy = rows[(rows.race == "C") & (rows.ts < "2025-01-08")]
    figures = dict(zip((cell.text for cell in folded.select("th")), cells, strict=True))
    assert figures["FPR healthy"] == f"{(healthy.score[healthy.label == 0] > 0.5).mean():.1%}"
    assert all("Retrained model 1" in text for text in (report.text, printed, saved))


@pytest.mark.slow
def test_a_year_of_70_groups_stays_under_5_mb(project):
    project.configure(id=None, groups=["race", "sex", "age"], window="week")
    project.write("year.parquet", simulated_year(500_000).to_pandas())
    project.refresh()
    write_monitor_report(load_project(project.config), ["m"], path := project.folder / "year.html")
    page = path.read_text()
    assert "69 groups" in page and "Each point is one week" in page
    assert path.stat().st_size < 5e6


@pytest.mark.slow
def test_a_shared_report_is_written_though_other_monitors_are_stale_or_mistyped(project, capsys):
    project.configure(checks={"independence": 0.3})
    project.write("all.parquet", simulated_log(2000))
    table = project.config.read_text()
    project.config.write_text(table + table.replace("monitors.m", "monitors.stale"))
    for name in ("m", "stale"):
        refresh(project.config, name=name)
    stale, typo = (table.replace("monitors.m", f"monitors.{name}") for name in ("stale", "typo"))
    project.config.write_text(f'{table}{stale}threshold = 0.7\n{typo}window = "s3cret"\n')

    write_monitor_report(load_project(project.config), ["m", "stale", "typo"], path := project.folder / "shared.html")
    report = Report(path)
    assert "2 of 3 monitors cannot be shown" in report.first_screen and "m: Every check passes" in report.first_screen
    assert "threshold has changed" in report.first_screen and "configuration has a mistake" in report.first_screen
    assert "s3cret" not in report.text

    path.unlink()
    assert dispatch(["report", "-c", str(project.config), "-o", str(path)]) == 2
    assert path.exists() and "monitors.typo.window" in capsys.readouterr().err
    assert "Every check passes" in report_of(project, "--monitor", "m").first_screen


def test_rows_that_a_monitor_did_not_use_are_counted_under_the_disclosure_policy(project):
    rows = simulated_log(2000)
    rows.loc[:99, "race"], rows.loc[100:103, "score"] = "Declined to answer", None
    project.configure(where="id < 1700")
    project.write("all.parquet", pd.concat([rows, rows[200:250]]))
    project.refresh()
    quality = report_of(project).section("Data quality").get_text(" ", strip=True)
    assert "50 repeating another row, 300 outside where, fewer than 11 rejected" in quality
    assert "'Declined to answer' in race" in quality and "2,050" not in quality


@pytest.mark.slow
def test_a_monitor_that_cannot_see_never_reads_as_a_pass(project):
    project.configure(checks={"calibration": 0.05, "independence": 0.3})
    healthy = simulated_log(9000, days=3)
    project.write("all.parquet", pd.concat([healthy, simulated_log(30, day=60, days=10)]))
    project.refresh()
    report = report_of(project)
    assert "The monitor needs attention: it cannot see" in report.first_screen and "too few rows" in report.first_screen
    assert "pass" not in report.soup.select_one(".lead")["class"]
    assert "cannot see" not in report_of(project, "--to", "2025-01-08").first_screen


@pytest.mark.slow
def test_an_incident_reads_as_resolved_only_on_evidence(project):
    def badges():
        report = report_of(project)
        return [badge.text for badge in report.section("Incidents").select(".badge")], report.first_screen

    project.configure(model_version="v", checks={"calibration": 0.02})
    project.write("a.parquet", simulated_log(9000, days=3, shift=-1.2).assign(v="1"))
    project.write("b.parquet", simulated_log(60, day=3, days=3).assign(v="2"))
    project.refresh()
    states, screen = badges()
    assert states == ["Awaiting evidence"] and "1 incident is open" in screen and "esolved" not in screen

    project.write("c.parquet", simulated_log(40_000, day=6, days=5).assign(v="2"))
    project.refresh()
    assert badges()[0] == ["Resolved"]


def test_an_incident_that_gave_way_to_another_is_not_resolved(project):
    project.configure(checks={"calibration": 0.02})
    project.write("a.parquet", simulated_log(9000, days=3, shift=-1.2))
    project.write("b.parquet", simulated_log(12_000, day=3, days=4, shift=1.2))
    project.refresh()
    report = report_of(project)
    assert [badge.text for badge in report.section("Incidents").select(".badge")] == ["Open", "Ended"]
    assert "1 incident ended with no all-clear" in report.first_screen and "esolved" not in report.first_screen
