"""`top` and `treated` in a monitor."""

from datetime import timedelta

import numpy as np
import pytest

import fairmon
from fairmon.config import load_project
from fairmon.errors import InputError
from tests.simulation.programme import PROGRAMME, START, simulated_programme, simulated_window
from tests.support import COLUMNS, Project, assert_same

KEYS = {"window": "week", **PROGRAMME}


def after(n_weeks):
    return START.to_pydatetime() + timedelta(weeks=n_weeks)


def opened(project):
    return project.sql("SELECT check_name, group_values[1], opened_window FROM incidents ORDER BY ALL").values.tolist()


@pytest.mark.slow
def test_each_window_and_version_is_ranked_apart_whenever_its_rows_come(tmp_path):
    rows = simulated_programme(1200, 2, holdout=0.4).assign(version=lambda rows: np.where(rows.id % 3, "1", "2"))
    rows = rows.assign(score=(rows.score * np.where(rows.version == "1", 1, 0.5)).round(2), w=rows.id % 4)
    options = {"weight": "w", "random_holdout": True}
    project = Project(tmp_path, model_version="version", **options, **KEYS)
    project.write("early.csv", rows[rows.score < 0.3].assign(treated=None))
    project.refresh(after(2))
    # The highest scores come late, and so does word of who was treated.
    project.write("late.csv", rows[(rows.score >= 0.3) | (rows.treated == 1)])
    assert any("were selected in the latest week" in line for line in project.refresh(after(2)).lines)
    for (week, version), part in rows.groupby([rows.id // 10**7, "version"]):
        expected = fairmon.audit(part, groups="race", **COLUMNS, **PROGRAMME, **options).metrics
        chosen = f"model_version = '{version}' AND window_start = '{after(week)}'"
        stored = project.sql(f"SELECT group_values, metric, value, n FROM group_metrics WHERE {chosen}")
        found, wanted = (
            each.assign(group_values=each.group_values.map("".join))[list(stored)].sort_values(list(stored)[:2])
            for each in (stored, expected)
        )
        assert_same(found.reset_index(drop=True), wanted.reset_index(drop=True))


@pytest.mark.slow
def test_outreach_that_works_opens_no_incident_in_a_year(tmp_path):
    project = Project(tmp_path, **KEYS)
    project.write("log.parquet", simulated_programme(3000, 52))
    project.refresh(after(52))
    assert opened(project) == []
    assert project.sql("FROM windows").mature.all()
    assert project.sql("FROM roll_up('m', '2025-01-01', '2026-02-01') WHERE metric = 'fnr'").value.isna().all()
    project.configure(treated=None)
    project.refresh(after(52))
    assert "calibration" in [check for check, _, _ in opened(project)]


@pytest.mark.slow
@pytest.mark.parametrize(("shut_out", "check"), [("scores", "four_fifths"), ("treatment", "treatment_ratio")])
def test_shutting_a_group_out_opens_an_incident_at_once(tmp_path, shut_out, check):
    # Neither needs a label, so neither waits for one.
    project = Project(tmp_path, label_delay="90d", **KEYS)
    project.write("log.parquet", simulated_programme(3000, 7, 6, shut_out=shut_out))
    project.refresh(after(7))
    assert [check, "C", after(6)] in opened(project)
    assert {group for _, group, _ in opened(project)} == {"C"}


@pytest.mark.slow
def test_missed_cases_open_an_incident_only_with_a_random_holdout(tmp_path):
    project = Project(tmp_path, checks=["tpr_ratio"], random_holdout=True, **KEYS)
    project.write("log.parquet", simulated_programme(6000, 14, 6, holdout=0.3, hidden_risk=0.4))
    project.refresh(after(14))
    ((_, group, window),) = opened(project)
    assert group == "C" and window >= after(6)
    project.configure(random_holdout=None)
    project.refresh(after(14))
    assert set(project.sql("FROM check_results").status) == {"inconclusive"}


@pytest.mark.slow
def test_a_programme_that_grows_loses_no_labels_but_a_real_loss_shows(tmp_path):
    rows = simulated_programme(1500, 12)
    # From the seventh week, most people are treated, and all of one race.
    rows["treated"] |= (rows.ts >= after(6)) & ((rows.score > 0.06) | (rows.race == "C"))
    project = Project(tmp_path, labels="labels/*", label_delay="7d", checks=["calibration"], **KEYS)
    project.write("log.parquet", rows.drop(columns="label"))
    labels = rows.loc[rows.treated == 0, ["id", "label"]]
    is_late = (labels.id >= 9 * 10**7) & (labels.id % 3 > 0)
    project.write("../labels/first.csv", labels[~is_late])
    project.refresh(after(13))
    assert project.sql("FROM windows ORDER BY window_start").mature.tolist() == [True] * 9 + [False] * 3
    project.write("../labels/late.csv", labels[is_late])
    project.refresh(after(13))
    assert project.sql("FROM incidents WHERE resolved_window IS NULL").empty
    assert project.sql("FROM group_totals").mature.all()


@pytest.mark.slow
def test_a_row_with_a_stray_word_for_treated_is_rejected_and_not_ranked(tmp_path):
    rows = simulated_window(1001).sort_values("score", ascending=False)
    project = Project(tmp_path, **KEYS)
    project.write("log.csv", rows.assign(treated=["maybe", *rows.treated.map({1: "Yes", 0: "no"})[1:]]))
    project.refresh(after(1))
    assert project.fates() == {"used": 1000, "rejected": 1}
    assert project.sql("FROM quarantine").reason.tolist() == ["treated is neither of its two values"]
    assert project.sql("FROM group_metrics WHERE metric = 'selection_rate' AND attributes = []").value[0] == 0.1


@pytest.mark.slow
def test_status_the_report_and_an_explanation_tell_of_a_group_that_is_not_treated(watched):
    from fairmon.explain import explain_incidents

    project, watched.now = watched.project, after(8)
    project.configure(checks=None, **KEYS)
    project.write("log.parquet", simulated_programme(2000, 8, 6, shut_out="treatment"))
    watched.run()
    assert "no random untreated sample" in " ".join(watched.command("status")[1].split())
    watched.command("report", "-o", str(project.folder / "report.html"))
    page = (project.folder / "report.html").read_text()
    assert "are treated less often" in page and "10.0% of the rows were selected" in page
    assert "reached or enrolled" in " ".join(explain_incidents(project.config)[0].notes)


@pytest.mark.parametrize("key", PROGRAMME)
def test_retraining_is_refused(tmp_path, key):
    project = Project(tmp_path, retrain={"features": ["x"]}, **{key: PROGRAMME[key]})
    with pytest.raises(InputError, match=f"retrain cannot go with {key}"):
        load_project(project.config)


def test_a_monitors_own_rule_for_decisions_replaces_the_default_one(tmp_path):
    for default, own, expected in [
        ("threshold = 0.3", {"top": 0.1}, (None, 0.1)),
        ("top = 0.1", {"threshold": 0.3}, (0.3, None)),
    ]:
        project = Project(tmp_path / default[:3], **own)
        project.add_monitors(top=f"[defaults]\n{default}")
        monitor = load_project(project.config).monitor("m")
        assert (monitor.cutoff, monitor.top) == expected


def _with_a_large_tie(rows):
    return rows.assign(score=rows.score.mask((rows.ts >= after(5)) & (rows.race == "A"), 0.99))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "keys", "expected"),
    [
        # The last week has only just begun, and has too few rows to select anyone.
        (lambda rows: rows.iloc[:-1996], {}, {"treated rows": False}),
        (_with_a_large_tie, {"label": None}, {"tied scores": True}),
        (lambda rows: rows.assign(treated=rows.treated * (rows.ts < after(1))), {}, {"nobody treated": False}),
        (lambda rows: rows, {"purpose": "assistive"}, {"treated rows": True}),
        (lambda rows: rows, {"purpose": "risk_score", "favorable": None}, {"treatment unchecked": False}),
    ],
)
def test_a_programme_says_what_it_cannot_see(watched, edit, keys, expected):
    project, watched.now = watched.project, after(6)
    project.configure(checks=None, **KEYS, **keys)
    project.write("log.parquet", edit(simulated_programme(2000, 6)))
    watched.run()
    found = dict(project.sql("SELECT cause, is_blinding FROM blind_spots").values.tolist())
    causes = {"treated rows", "tied scores", "nobody treated", "treatment unchecked"}
    assert {cause: found[cause] for cause in causes & found.keys()} == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [({1: "x"}, [("'x' and blanks", True)]), ({0: "x", 1: "x"}, [("'x', so", False)]), ({1: "called"}, [])],
)
def test_a_treated_value_that_no_row_has_is_met_with_the_word_that_they_have(watched, words, expected):
    project, watched.now, rows = watched.project, after(1), simulated_programme(400, 1)
    project.configure(checks=None, **KEYS, treated_value="called")
    project.write("log.csv", rows.assign(treated=rows.treated.astype(int).map(words)))
    watched.run()
    found = project.sql("SELECT text, is_blinding FROM blind_spots WHERE cause = 'nobody treated'").values.tolist()
    for (text, is_blinding), (held, should_blind) in zip(found, expected, strict=True):
        assert f"has no 'called'. It holds {held}" in text
        assert is_blinding == should_blind
