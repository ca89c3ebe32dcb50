"""Each problem is told once, in the user's words."""

import re

import numpy as np
import pandas as pd
import pytest

import fairmon
from tests.pages import Report
from tests.report.test_report_monitor import report_of
from tests.support import COLUMNS, from_counts, simulated_log

NAMES = {"outcome_name": "repaid", "decision_names": ["approved", "declined"]}


def printed(result):
    """What stands above the table, with its lines joined."""
    return " ".join(str(result).partition("\ngroup ")[0].split())


def titles(result):
    return [line for line in str(result).splitlines() if line[:1].isdigit() and line[1:3] == ". "]


def test_a_finding_has_the_group_the_harm_its_size_its_reach_and_what_to_do():
    rows = from_counts({"F": (820, 2000), "M": (1950, 3000)}).rename(columns={"race": "sex"})
    result = fairmon.audit(rows, groups="sex", decision="decision", **NAMES)
    assert titles(result) == ["1. Women are approved less often than men."]
    assert (
        "Women are approved 41.0% of the time, against 65.0% for men. Of the group's 2,000 people, about 480 fewer are "
        "approved than at the rate for men. sex=F fails independence (24.0 points, limit 10 points), four_fifths "
        "(0.631, limit 0.8). What to do:"
    ) in printed(result)


def test_a_harmful_decision_is_named_as_what_happens_to_people():
    rows = from_counts({"Black": (600, 1000), "White": (300, 1000)})
    result = fairmon.audit(rows, groups="race", decision="decision", favorable=0, decision_names=["flagged"])
    assert "Black people are flagged 60.0% of the time, against 30.0% for White people" in printed(result)


@pytest.mark.parametrize(("best", "n", "is_minor"), [("Other", 900, True), ("Asian", 300, True), ("Asian", 900, False)])
def test_a_small_or_residual_reference_brings_in_the_largest_group(best, n, is_minor):
    rows = from_counts({"White": (1400, 2000), "Black": (400, 1000), best: (n * 3 // 4, n)})
    result = fairmon.audit(rows, groups="race", decision="decision", **NAMES)
    assert titles(result) == [f"1. Black people are approved less often than {'White' if is_minor else best} people."]
    assert ("and 70.0% for White people, the largest group" in printed(result)) == is_minor


def test_scores_that_are_off_for_one_group_or_for_all_are_one_problem():
    rows = simulated_log(40_000, shift=-1.5)
    options = {"groups": ["race", "sex"], "checks": ["calibration"], **COLUMNS}
    result = fairmon.audit(rows, **options)
    assert {"F", "M"} <= {values[0] for values in result.checks.query("status == 'fail'").group_values if values}
    assert titles(result) == ["1. Scores are too high for people with race=C."]
    rows = simulated_log(40_000)
    assert titles(fairmon.audit(rows.assign(score=rows.score * 0.8), **options)) == [
        "1. Scores are too low for everyone."
    ]


def test_a_harm_to_one_crossing_alone_leads_with_that_crossing():
    k = np.arange(8000)
    rows = pd.DataFrame({"race": np.where(k % 4, "White", "Black"), "sex": np.where(k // 4 % 4, "M", "F")})
    chance = np.where((rows.race == "Black") & (rows.sex == "F"), 0.5, 0.8)
    rows["decision"] = np.random.default_rng(0).random(len(rows)) < chance
    (title,) = titles(fairmon.audit(rows, groups=["race", "sex"], decision="decision", **NAMES))
    assert title.startswith("1. Black women are approved less often")


def test_people_who_did_not_answer_are_one_problem_which_follows_those_of_real_groups():
    rows = from_counts({"White": (8000, 10_000), "Black": (600, 1000), "Not provided": (1500, 3000)})
    is_silent = rows.race == "Not provided"
    rows = rows.assign(sex=np.where(is_silent, "Unknown", "M"), religion=np.where(is_silent, "Refused", "None"))
    result = fairmon.audit(rows, groups=["religion", "sex", "race"], decision="decision", **NAMES)
    first, second = titles(result)
    assert first == "1. Black people are approved less often than White people."
    assert "religion=Refused" in second and "Checks also fail for sex=Unknown" in printed(result)


def test_compas_has_three_problems(shared):
    rows = pd.read_parquet(shared / "data" / "compas.parquet")
    options = {"score": "decile_score", "label": "label", "raw_score": True, "threshold": 4, "favorable": 0}
    result = fairmon.audit(rows, groups=["race", "sex", "age_cat"], decision_names=["flagged"], **options)
    assert titles(result) == [
        "1. African-American people are flagged more often than Caucasian people.",
        "2. People aged under 25 are flagged more often than people aged over 45.",
        "3. The same score means a different outcome for women.",
    ]


@pytest.mark.parametrize("checks", [["accuracy_gap"], ["independence"]])
def test_half_the_rate_is_mentioned_where_no_chosen_check_sees_it(tmp_path, checks):
    rows = from_counts({"White": (800, 10_000), "Black": (200, 5000)})
    options = {"groups": "race", "decision": "decision", "label": "label", "decision_names": ["offered outreach"]}
    result = fairmon.audit(rows.assign(label=rows.decision), checks=checks, **options)
    result.write_report(tmp_path / "a.html")
    gap = "Black people are offered outreach 4.0% of the time, against 8.0% for White people."
    assert not result.failed and gap in printed(result) and gap in Report(tmp_path / "a.html").first_screen
    covered = fairmon.audit(rows.assign(label=rows.decision), checks=["four_fifths"], **options)
    assert "no chosen check" not in printed(covered)


def test_the_headline_counts_a_gap_in_the_rare_decision_that_four_fifths_cannot_see():
    rows = from_counts({"White": (9900, 10_000), "Black": (4600, 5000)})
    result = fairmon.audit(rows, groups="race", decision="decision", checks=["four_fifths"], **NAMES)
    headline = " ".join(str(result).partition("\n\n")[0].split())
    assert headline.startswith("PASSED.") and headline.endswith("The chosen checks leave out 1 large gap.")


def test_a_weighted_gap_is_not_counted_in_rows():
    rows = from_counts({"Black": (500, 1000), "White": (500, 1000)})
    rows["w"] = np.where((rows.race == "Black") & (rows.decision == 0), 3, 1)
    result = fairmon.audit(rows, groups="race", decision="decision", weight="w", **NAMES)
    assert "Of every 1,000 people, counted by weight, about 250 fewer are approved" in printed(result)


def test_a_folded_peer_with_more_people_harmed_gets_its_figure():
    rows = from_counts({"White": (8000, 10_000), "Black": (2500, 5000), "Asian": (60, 400)})
    text = printed(fairmon.audit(rows, groups="race", decision="decision", **NAMES))
    assert "Asian people are approved 15.0%" in text and "group's 5,000 people, about 1,500 fewer" in text


def test_a_folded_crossing_that_is_far_worse_off_gets_its_figure():
    counts = {"White M": (2400, 3000), "White F": (2400, 3000), "Black M": (1950, 3000), "Black F": (50, 500)}
    rows = from_counts(counts)
    rows[["race", "sex"]] = rows.race.str.split(expand=True)
    result = fairmon.audit(rows, groups=["race", "sex"], decision="decision", **NAMES)
    assert "Black women are approved 10.0% of the time" in printed(result)


@pytest.mark.parametrize("n", [2, 12])
def test_a_few_people_of_whom_none_is_selected_are_not_close_to_the_limit(n):
    rows = from_counts({"A": (220, 1000), "few": (0, n)})
    checks = fairmon.audit(rows, groups="race", decision="decision", checks=["independence"]).checks
    assert "Too few people to tell." in checks.reason[checks.n == n].item()


def test_a_default_tolerance_does_not_give_away_a_withheld_outcome_rate(tmp_path):
    def tolerances(n_hidden_outcomes):
        rows = from_counts({"A": (74, 600), "B": (50, 400), "few": (n_hidden_outcomes, 4)}).assign(score=0.12)
        result = fairmon.audit(rows, groups="race", score="score", label="decision", checks=["calibration"])
        result.write_report(tmp_path / "a.html")
        return set(re.findall(r"[Tt]olerance: [a-z ]+([\d.]*\d)", Report(tmp_path / "a.html").text))

    assert tolerances(1) == tolerances(3) == {"0.01"}


def test_too_few_people_and_close_to_the_limit_are_different_messages():
    rows = from_counts({"A": (6000, 10_000), "near": (5020, 10_000), "small": (11, 20)})
    result = fairmon.audit(rows, groups="race", decision="decision", checks=["independence"])
    assert "Close to the limit: race=near." in printed(result)
    assert "race=small" in printed(result).partition("Too few people to tell:")[2]
    (reason,) = result.checks.reason[result.checks.n == 20]
    assert f"For race=small, about {reason.partition('About ')[2].split()[0]} more rows" in printed(result)


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "says"), [(0, "The change to model new worked"), (-1.2, "new did not fix it")])
def test_a_report_says_whether_a_new_model_fixed_it_and_asks_the_old_one_for_no_rows(project, shift, says):
    before, after = simulated_log(9000, days=3, shift=-1.2), simulated_log(40_000, day=3, days=12, shift=shift)
    project.configure(model_version="v", checks={"calibration": 0.03}, **NAMES)
    project.write("all.parquet", pd.concat([before.assign(v="old"), after.assign(v="new")]))
    project.refresh()
    report = report_of(project)
    assert says in report.first_screen and "2025-01-09: model new began to serve" in report.first_screen
    assert len(report.soup.select("#section-1 .badge.fail")) == (1 if shift else 0)
    assert "would settle" not in report.option("Verdicts", "Calibration under model old").text


def test_the_count_and_the_chart_are_of_the_harm_in_the_title_though_the_period_fails_only_another(project):
    rows = pd.concat([simulated_log(9000, days=6), simulated_log(6000, day=6, days=4)], ignore_index=True)
    rows["score"] *= np.where((rows.race == "B") & (rows.ts >= "2025-01-12"), 0.7, 1)
    project.configure(checks={"calibration": 0.02, "independence": 0.15}, **NAMES)
    project.write("all.parquet", rows)
    project.refresh()
    report = report_of(project)
    finding = report.soup.select_one(".finding")
    assert finding.h3.text.startswith("People with race=B are approved less often")
    assert "fewer are approved than" in finding.p.text and "The share who are approved" in finding.figure.text
    assert "Scores are too low for people with race=B." in finding.text


def test_peers_that_fall_behind_one_group_are_one_finding_which_the_largest_leads(project):
    rows = simulated_log(9000, days=3)
    project.configure(checks=["independence"], **NAMES)
    project.write("all.parquet", rows.assign(score=rows.score.mask(rows.race == "C", rows.score**0.4)))
    project.refresh()
    screen = report_of(project).first_screen
    assert len(project.sql("FROM incidents")) == 2
    assert "race=A are approved less often than people with race=C. No other problem is proved." in screen
    assert "The same comparison has opened incidents for race=B." in screen


def test_a_new_model_is_not_blamed_before_its_own_rows_show_the_gap(project):
    before, after = simulated_log(9000, days=3, shift=-1.2), simulated_log(90, day=3, days=4)
    project.configure(model_version="v", checks={"calibration": 0.02})
    project.write("all.parquet", pd.concat([before.assign(v="old"), after.assign(v="new")]))
    project.refresh()
    assert report_of(project).first_screen.count("Scores were too high for people with race=C under model old") == 2


def test_a_new_model_gets_no_credit_for_a_gap_that_went_on_under_it(project):
    old, new = simulated_log(6000, days=2, shift=-1.5), simulated_log(15_000, day=2, days=5, shift=-1.5)
    mended = simulated_log(24_000, day=7, days=8)
    project.configure(model_version="v", checks={"calibration": 0.03})
    project.write("all.parquet", pd.concat([old.assign(v="old"), new.assign(v="new"), mended.assign(v="new")]))
    project.refresh()
    screen = report_of(project).first_screen
    assert "It has since" in screen and "worked" not in screen
