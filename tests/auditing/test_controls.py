"""Audits among comparable people."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import fairmon
from fairmon.errors import InputError
from tests.support import assert_same, command, pick

BERKELEY = {
    "Male": [(512, 825), (353, 560), (120, 325), (138, 417), (53, 191), (22, 373)],
    "Female": [(89, 108), (17, 25), (202, 593), (131, 375), (94, 393), (24, 341)],
}
CONDITIONAL = ["conditional_independence", "conditional_four_fifths"]


def from_strata(counts):
    """Rows from {group: [(selected, total) for each department]}."""
    rows = [
        (group, "ABCDEF"[place], int(k < selected))
        for group, strata in counts.items()
        for place, (selected, total) in enumerate(strata)
        for k in range(total)
    ]
    return pd.DataFrame(rows, columns=["sex", "dept", "decision"])


def simulated(n=1500, seed=0, ratio=1.0):
    """Group b has lower incomes, and `ratio` times the rate of group a at any income."""
    random = np.random.default_rng(seed)
    group = random.choice(["a", "b"], n)
    x, dept = random.normal(-0.8 * (group == "b")), random.choice(list("ABCD"), n)
    rate = expit(1.5 * x + (dept == "A")) * np.where(group == "b", ratio, 1)
    columns = {"sex": group, "income": np.exp(x), "dept": dept, "decision": (random.random(n) < rate).astype(int)}
    return pd.DataFrame(columns | {"weight": random.lognormal(0, 0.5, n), "person": np.arange(n)})


def audit(rows, controls="dept", groups="sex", **options):
    return fairmon.audit(rows, groups=groups, decision="decision", controls=controls, **options)


def metric(result, name, group="b"):
    return pick(result.metrics, [group], metric=name)


def verdict(result, name, group="b"):
    return pick(result.checks, [group], check_name=name)


def test_berkeley_fails_four_fifths_and_passes_within_departments():
    result = audit(from_strata(BERKELEY))
    raw, adjusted = (verdict(result, name, "Female") for name in ("four_fifths", "conditional_four_fifths"))
    assert (round(raw.observed, 3), raw.status) == (0.682, "fail")
    assert (round(adjusted.observed, 3), adjusted.status, adjusted.reference) == (1.004, "pass", "sex=Male")
    assert metric(result, "adjusted_ratio", "Female").value == adjusted.observed
    assert metric(result, "adjusted_ratio", "Male").value == 1
    assert result.controls.accounts_for.item() == pytest.approx(0.1416 + 0.0011, abs=2e-4)
    assert "Warning" not in repr(result)


def test_a_gap_that_the_totals_hide_is_found_even_in_the_best_group(tmp_path):
    result = audit(from_strata({"a": [(180, 200), (240, 800)], "b": [(480, 800), (20, 200)]}))
    assert verdict(result, "four_fifths").observed == 1
    found = verdict(result, "conditional_four_fifths")
    assert (found.observed, found.status, found.reference) == (pytest.approx(0.5 / 0.78), "fail", "sex=a")
    assert metric(result, "adjusted_gap").value == pytest.approx(0.28)
    result.write_report(tmp_path / "report.html")
    for text in (repr(result), result.to_markdown(), (tmp_path / "report.html").read_text()):
        assert "28.0 points less often" in " ".join(text.split())


@pytest.mark.parametrize("favorable", [0, 1])
def test_standardisation_matches_pandas_with_weights_blanks_and_spellings(favorable):
    rows = simulated(ratio=0.8)
    rows.loc[::7, "dept"] = None
    rows.loc[rows.index[rows.sex == "b"][:40], "dept"] = "only b"
    good = rows.assign(good=rows.weight * (rows.decision == favorable), dept=rows.dept.fillna("blank"))
    sums = good.pivot_table(["good", "weight"], "dept", "sex", "sum").dropna()
    own, expected = sums.good.b.sum(), (sums.good.a / sums.weight.a) @ sums.weight.b
    rows.loc[::2, "dept"] = " " + rows.dept[::2].str.lower()
    result = audit(rows, weight="weight", favorable=favorable, reference={"sex": "A"})
    assert metric(result, "adjusted_ratio").value == pytest.approx(own / expected, rel=1e-9)
    assert metric(result, "adjusted_gap").value == pytest.approx((expected - own) / sums.weight.b.sum(), rel=1e-9)
    unmatched = 1 - sums.weight.b.sum() / rows.weight[rows.sex == "b"].sum()
    assert metric(result, "unmatched_share").value == pytest.approx(unmatched, rel=1e-9)


def test_numbers_account_for_a_gap_and_leave_a_planted_one():
    fair, unfair = (audit(simulated(6000, ratio=ratio), ["income", "dept"]) for ratio in (1, 0.65))
    assert [verdict(fair, name).status for name in ("four_fifths", "conditional_four_fifths")] == ["fail", "pass"]
    found = metric(unfair, "adjusted_ratio")
    assert found.ci_low < 0.65 < found.ci_high < 0.8
    raw_gap = verdict(fair, "independence").observed
    assert list(fair.controls.accounts_for) == pytest.approx([raw_gap, 0], abs=0.03)


@pytest.mark.parametrize("options", [{}, {"weight": "weight", "person": "person"}])
def test_row_order_units_and_the_scale_of_weights_change_nothing(options):
    rows = simulated(600).assign(person=lambda rows: (rows.person // 2).where(rows.person % 5 > 0))
    rows = pd.concat([rows, rows[:100]]).assign(income=lambda rows: rows.income.where(rows.income < 5))
    changed = rows.sample(frac=1, random_state=1).assign(
        income=lambda r: np.log(r.income), weight=lambda r: 7 * r.weight
    )
    first, second = (audit(each, ["income", "dept"], **options) for each in (rows, changed))
    assert_same(first.metrics, second.metrics)
    assert_same(first.controls, second.controls)


def test_full_width_digits_are_numbers():
    rows = simulated(200).assign(income=lambda rows: (1000 * rows.income).astype(int))
    wide = rows.income.astype(str).str.translate({ord(str(k)): 0xFF10 + k for k in range(10)})
    assert_same(audit(rows.assign(income=wide), "income").metrics, audit(rows, "income").metrics)


@pytest.mark.slow
@pytest.mark.parametrize("stray", ["unknown", "n.a.", "00"])
@pytest.mark.parametrize("written", ["{:.2f}".format, "${:,.2f}".format, lambda x: f"{x:.2f} €".replace(".", ",")])
def test_a_stray_among_numbers_counts_as_a_blank_and_the_output_says_so(written, stray):
    rows = simulated(300).assign(income=lambda rows: (2000 * rows.income).round(2).mask(rows.person < 9))
    cells = [stray, *["NA"] * 8, *map(written, rows.income[9:])]
    found = audit(rows.assign(income=cells), "income")
    assert_same(found.metrics, audit(rows, "income").metrics)
    assert "income (a number, whose words count as blanks)" in " ".join(found.rules)


@pytest.mark.slow
@pytest.mark.parametrize(("form", "stray"), [("%m/%d/%Y", "NA"), ("%d.%m.%Y", "unknown"), ("%Y-%m-%d", "2001-02-30")])
def test_dates_are_numbers_however_they_are_written(form, stray):
    rows = simulated(300)
    days = (pd.Timestamp("2000-01-01") + pd.to_timedelta((200 * rows.income).round(), unit="D")).mask(rows.person < 9)
    found, expected = (audit(rows.assign(day=each), "day") for each in (days.dt.strftime(form).fillna(stray), days))
    assert_same(found.metrics, expected.metrics)


def test_codes_with_leading_zeros_are_categories():
    rows = simulated(300).assign(code=lambda rows: (rows.person % 50 * 7).map("{:03}".format))
    found = audit(rows, "code")
    assert "code (a category)" in " ".join(found.rules)
    assert_same(found.metrics, audit(rows.assign(code="c" + rows.code), "code").metrics)


def test_a_control_with_no_values_proves_nothing():
    result = audit(simulated(ratio=0.5).assign(income=np.nan), "income", checks=CONDITIONAL)
    assert set(result.checks.status) == {"inconclusive"}
    assert "the controls have no values" in verdict(result, CONDITIONAL[0]).reason
    assert "income (blank in every row)" in " ".join(result.rules)


def test_a_report_neither_counts_the_few_who_are_left_out_nor_gives_their_rate():
    def report(counts):
        return audit(from_strata(counts), checks=CONDITIONAL, reference={"sex": "a"}).to_markdown()

    assert "53.0" not in report({"a": [(900, 1000)], "b": [(370, 1000), (3, 3)]})
    large = report({"a": [(900, 1000)], "b": [(1850, 5000), (3, 3)]})
    assert "53.0" in large
    assert "5,003 people" in large
    assert "5,000 people" not in large
    counts = {"a": [(900, 1000), (90, 100)], "b": [(52, 52), (8, 8)], "c": [(900, 1000)]}
    result = audit(from_strata(counts), checks=CONDITIONAL)
    assert "13% of the group" in verdict(result, CONDITIONAL[0]).reason
    assert "13% of" not in result.to_markdown()


def test_advice_names_the_group_that_it_is_about():
    counts = {"a": [(720, 800), (40, 200)], "b": [(180, 200), (160, 800)], "c": [(200, 800), (10, 200)]}
    assert "For sex=c, the controls do not account" in audit(from_strata(counts)).to_markdown()


def test_copies_of_a_person_add_no_certainty():
    rows = simulated(800)
    once, copied = audit(rows), audit(pd.concat([rows] * 5), person="person")
    widths = [metric(each, "adjusted_gap").ci_high - metric(each, "adjusted_gap").ci_low for each in (once, copied)]
    assert widths[1] == pytest.approx(widths[0], rel=0.02)


def test_no_pass_rests_on_a_small_overlap_and_a_proxy_is_named():
    rows = from_strata({"a": [(500, 1000), (0, 0), (900, 2000)], "b": [(500, 1000), (0, 3000)]})
    result = audit(rows, reference={"sex": "a"})
    found = verdict(result, "conditional_four_fifths")
    assert (found.observed, found.status, found.n) == (1, "inconclusive", 1000)
    assert "75% of the group have nobody like them" in found.reason
    share = (rows.sex == "b").groupby(rows.dept).transform("mean")
    assert result.controls.proxy_auc.item() == pytest.approx(roc_auc_score(rows.sex == "b", share), abs=0.01)
    for text in (" ".join(result.rules), result.to_markdown()):
        assert "the control dept is a strong proxy" in text
        assert "have no comparable peer" in text


@pytest.mark.parametrize("control", ["income", "dept"])
def test_groups_with_nobody_comparable_have_no_figure(control):
    rows = simulated(400).assign(income=lambda rows: rows.income + 100 * (rows.sex == "b"), dept=lambda rows: rows.sex)
    result = audit(rows, control, checks=CONDITIONAL)
    assert set(result.checks.status) == {"inconclusive"}
    assert np.isnan(metric(result, "adjusted_ratio").value)
    assert metric(result, "unmatched_share").value == 1
    assert "have no comparable peer" in repr(result)


def test_a_category_with_many_values_and_no_meaning_is_no_proxy():
    rows = simulated(2000).assign(code=np.char.add("c", np.random.default_rng(1).integers(0, 400, 2000).astype(str)))
    assert abs(audit(rows, "code").controls.proxy_auc.item() - 0.5) < 0.06


def test_a_report_withholds_what_would_reveal_the_few_who_are_left_out():
    rows = from_strata({"a": [(90, 100)], "b": [(37, 100), (3, 3)]})
    assert "53.0" in repr(audit(rows))
    assert "53.0" not in audit(rows).to_markdown()
    assert "53.0" in audit(rows, min_cell=3).to_markdown()


def test_conditional_verdicts_share_the_chance_of_a_false_failure():
    rows = simulated(ratio=0.8)
    alone, beside = (audit(rows, checks=checks) for checks in (CONDITIONAL, [*CONDITIONAL, "four_fifths"]))
    alone, beside = (verdict(each, "conditional_four_fifths") for each in (alone, beside))
    assert alone.ci_low == beside.ci_low
    assert alone.ci_high < beside.ci_high


def test_each_segment_is_adjusted_as_if_it_were_audited_alone():
    rows = simulated(800)
    found = audit(rows, "income", segments="dept", reference={"sex": "a"}).metrics
    alone = audit(rows[rows.dept == "B"], "income", reference={"sex": "a"})
    within = pick(found, ["b"], metric="adjusted_gap", segment="dept=B")
    assert within.value == pytest.approx(metric(alone, "adjusted_gap").value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": "Sex"}, "is a group"),
        ({"controls": "decision"}, "the decision's source"),
        ({"controls": "absent"}, "absent"),
        ({"controls": (), "checks": CONDITIONAL}, "--control"),
        ({"controls": "name"}, "over 1,000 categories"),
        ({"groups": "person"}, "limit with controls is 500"),
    ],
)
def test_what_cannot_be_compared_is_refused_by_name(options, message):
    rows = simulated(1100).assign(name=[f"n{k}" for k in range(1100)])
    with pytest.raises(InputError, match=message):
        audit(rows.assign(person=rows.person // 2), **options)


@pytest.mark.slow
def test_intervals_cover_the_truth_with_curved_and_interacting_controls():
    from benchmarks.controls import WORLDS

    (world,) = (world for world in WORLDS if world.name == "an interaction")
    random, covered = np.random.default_rng(0), 0
    for _ in range(60):
        rows, controls = world.rows(random, 0.8)
        found = metric(audit(rows, controls, "group", reference={"group": "a"}), "adjusted_ratio")
        covered += found.ci_low < 0.8 < found.ci_high
    assert covered >= 53


@pytest.mark.slow
def test_the_command_reads_files_as_people_save_them_and_stays_light(tmp_path):
    rows = simulated().assign(income=lambda rows: (rows.income * 10_000).round(2))
    path = tmp_path / "rows.csv"
    rows.assign(income=rows.income.map("${:,.2f}".format)).to_csv(path, index=False)
    options = [str(path), "--group", "sex", "--decision", "decision", "--control", "Income", "--control", "dept"]
    found = json.loads(command("audit", *options, "--format", "json").stdout)
    expected = audit(rows, ["income", "dept"])
    assert pick(pd.DataFrame(found["metrics"]), ["b"], metric="adjusted_gap").value == pytest.approx(
        metric(expected, "adjusted_gap").value
    )
    assert [row["control"] for row in found["controls"]] == ["Income", "dept"]
    script = (
        f"import sys, fairmon; repr(fairmon.audit({str(path)!r}, groups='sex', decision='decision', "
        "controls=['income', 'dept'])); assert not {'pandas', 'xgboost', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_segment_that_lacks_the_named_reference_is_still_adjusted():
    rows = simulated(800, ratio=0.5).assign(site=lambda rows: rows.person % 2)
    rows.loc[(rows.site == 1) & (rows.sex == "a"), "sex"] = "c"
    found = audit(rows, segments="site", reference={"sex": "a"}).metrics
    within = pick(found, ["b"], metric="adjusted_gap", segment="site=1")
    assert within.value == pytest.approx(metric(audit(rows[rows.site == 1]), "adjusted_gap").value)


@pytest.mark.slow
@pytest.mark.parametrize("written", ["{} EUR", "chf{}", "US${:,}", "${:,}", "¥{}"])
def test_amounts_in_one_currency_are_numbers(written):
    rows = simulated(200).assign(income=lambda rows: (1000 * rows.income).astype(int))
    found = audit(rows.assign(income=rows.income.map(written.format)), "income", decimal=".")
    assert "income (a number)" in " ".join(found.rules)
    assert_same(found.metrics, audit(rows, "income").metrics)


@pytest.mark.slow
def test_amounts_that_are_not_read_as_numbers_say_why():
    rows = simulated(200).assign(income=lambda rows: (1000 * rows.income).astype(int))
    found = audit(rows.assign(income=rows.income.map("{} kg".format)), "income")
    assert "income (a category, since its numbers have units)" in " ".join(found.rules)
    with pytest.raises(InputError, match="could mark decimals or thousands"):
        audit(rows.assign(income=rows.income.map("${:,}".format)), "income")
    for n_dollars, read_as in ((2, "a number, whose words count as blanks"), (100, "a category, since")):
        mixed = rows.income.astype(str) + np.where(rows.person < n_dollars, " USD", " EUR")
        assert f"income ({read_as}" in " ".join(audit(rows.assign(income=mixed), "income").rules)
