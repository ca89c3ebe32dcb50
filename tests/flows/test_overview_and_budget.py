"""What a project has over its monitors, without running them together."""

from datetime import datetime

import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.monitor.last_run import note_unpublished_failure
from tests.support import simulated_log


def allowed(project):
    monitors = load_project(project.config).monitors.values()
    return [m.false_alarms_per_year * len(m.tolerances) + m.watch.shift_false_alarms_per_year for m in monitors]


@pytest.mark.parametrize(("budget", "each"), [(1.5, 0.5), (100, 2.1)])
def test_a_projects_budget_lowers_its_monitors_and_never_raises_them(project, budget, each):
    project.configure(checks=["calibration", "independence"])
    project.add_monitors("b", "c", top=f"false_alarms_per_year = {budget}")
    assert allowed(project) == pytest.approx([each] * 3)


def test_the_watches_that_are_on_share_a_projects_budget(project):
    project.configure(checks=["calibration"], keep=["x"], label_time="known", label_delay="90d")
    project.add_monitors(top="false_alarms_per_year = 0.17")
    watch = load_project(project.config).monitor("m").watch
    assert (watch.input_false_alarms_per_year, watch.early_false_alarms_per_year) == pytest.approx((0.01, 0.05))


@pytest.mark.parametrize("budget", ["0", "true", "inf", "nan", '"2"'])
def test_a_budget_must_be_a_positive_number(project, budget):
    project.add_monitors(top=f"false_alarms_per_year = {budget}")
    with pytest.raises(InputError, match="must be a number above 0"):
        load_project(project.config)


def test_status_opens_with_a_line_for_each_monitor_worst_first(project, capsys):
    project.write("a.parquet", simulated_log(300))
    project.add_monitors("failed", "new", "typo")
    project.config.write_text(f"{project.config.read_text()}windo = 1\n")
    project.refresh()
    note_unpublished_failure(project.store, "failed", datetime(2025, 1, 7), "The disk is full.")
    assert dispatch(["status", "-c", str(project.config)]) == 0
    *lines, gap = capsys.readouterr().out.splitlines()[:5]
    assert [line.partition(":")[0] for line in lines] == ["typo", "new", "failed", "m"] and not gap
