"""Groups that are known as probabilities, against least squares, plain audits and simulated truths."""

import json
import re
import runpy
import sys
from subprocess import run

import numpy as np
import pandas as pd
import pytest

import fairmon
from benchmarks.probabilities import outcomes
from fairmon.cli.main import dispatch
from fairmon.errors import InputError
from tests.docs.manual import ROOT
from tests.simulation.probabilities import COLUMNS, PROBABILITIES, RACES, World
from tests.support import pick

ROWS = World(ratio=0.6, place_effect=0.2).draw(6000, 0).to_pandas()
P = list(COLUMNS.values())
FLAG = ["--group-probability", "race", *(f"{race}={column}" for race, column in COLUMNS.items())]
OPTIONS = {"score": "score", "label": "label", **PROBABILITIES}


def audit(rows=ROWS, **options):
    return fairmon.audit(rows, **OPTIONS | options)


def value(result, metric, *group):
    return pick(result.metrics, group, metric=metric)["value"]


def least_squares_totals(rows, outcome, weight):
    """Each race's total of the outcome, from a regression with a dummy for each place."""
    probabilities, places = rows[P].to_numpy(), pd.get_dummies(rows.place).to_numpy(float)
    root = np.sqrt(weight)
    fit = np.linalg.lstsq(np.hstack([probabilities, places]) * root[:, None], outcome * root, rcond=1e-9)[0]
    return (weight[:, None] * probabilities * (fit[: len(P)] + (places @ fit[len(P) :])[:, None])).sum(axis=0)


def test_rates_are_those_of_least_squares_with_place_effects():
    weight = np.random.default_rng(0).uniform(0.5, 2, len(ROWS))
    result = audit(ROWS.assign(weight=weight), place="place", weight="weight", groups="sex")
    approved, label, woman = (ROWS.score > 0.5) * 1.0, ROWS.label * 1.0, (ROWS.sex == "F") * 1.0
    for metric, crossed, top, bottom in [
        ("selection_rate", (), approved, approved * 0 + 1),
        ("fpr", (), approved * (1 - label), 1 - label),
        ("mean_score", (), ROWS.score, approved * 0 + 1),
        ("tpr", ("F",), approved * label * woman, label * woman),
    ]:
        expected = np.divide(*(least_squares_totals(ROWS, x.to_numpy(), weight) for x in (top, bottom)))
        assert [value(result, metric, race, *crossed) for race in RACES] == pytest.approx(expected, abs=1e-6)
    weighted = np.average(approved, weights=weight * ROWS.p_black)
    assert value(result, "weighted_selection_rate", "Black") == pytest.approx(weighted, abs=1e-6)


@pytest.mark.parametrize("certain_by", ["probabilities", "known sample"])
def test_certain_groups_get_the_plain_audits_rates_and_ordinary_ones_stay_exact(certain_by):
    if certain_by == "probabilities":
        rows = ROWS.assign(**{column: (ROWS.race == race) * 1.0 for race, column in COLUMNS.items()})
        found = audit(rows.drop(columns="race"), groups="sex", place="place").metrics
    else:
        found = audit(groups=["race", "sex"]).metrics
    plain = fairmon.audit(ROWS, score="score", label="label", groups=["race", "sex"]).metrics
    found, plain = (each.assign(group=each.group_values.map(tuple)) for each in (found, plain))
    both = found.merge(plain, on=["group", "metric"])
    assert len(both) == len(plain) and (both.n_x == both.n_y).all()
    assert (both.estimated == both.attributes_x.map(lambda names: "race" in names)).all()
    both = both[~both.estimated | ~both.metric.str.contains("ecce|auc|kce|msce")]
    np.testing.assert_allclose(both.value_x, both.value_y, atol=1e-9)
    np.testing.assert_allclose(both.ci_low_x, both.ci_low_y, atol=0.01)
    assert not (both.ci_low_x > both.ci_low_y + 1e-9).any()


def test_a_comparison_allows_for_the_correlation_of_two_estimates():
    """With two groups, the gap is the slope of one regression, whose robust error is known."""
    result = audit(group_probabilities={"race": {"Black": "p_black"}}, checks=["independence"])
    x, y = ROWS.p_black - ROWS.p_black.mean(), (ROWS.score > 0.5) * 1.0
    slope = (x * y).sum() / (x * x).sum()
    error = np.sqrt((x**2 * (y - y.mean() - slope * x) ** 2).sum()) / (x * x).sum()
    verdict = pick(result.checks, ["Black"])
    assert verdict.observed == pytest.approx(-slope, abs=2e-4) and verdict.reference == "race=(others)"
    assert 1 <= (verdict.ci_high - verdict.observed) / (1.645 * error) < 1.1


def test_segments_within_places_get_a_regression_each():
    rows = ROWS.assign(site=np.where(ROWS.place < 10, "north", "south"))
    whole, alone = audit(rows, place="place", segments="site"), audit(rows[rows.site == "north"], place="place")
    in_north = pick(whole.metrics, ["Black"], metric="fpr", segment="site=north")
    assert in_north.value == pytest.approx(value(alone, "fpr", "Black"))


def test_geography_alone_with_place_effects_tells_no_group_apart():
    rows = ROWS.assign(**ROWS.groupby("place")[P].transform("mean"))
    result = audit(rows, place="place")
    estimated = result.checks[result.checks.estimated]
    assert set(estimated.status) == {"inconclusive"} and estimated.reason.str.contains("cannot tell").all()
    assert np.isnan(value(result, "selection_rate", "Black")) and value(result, "weighted_selection_rate", "Black") > 0


def test_a_group_that_is_shut_out_fails_and_no_rate_leaves_0_to_1():
    rows = ROWS.assign(score=ROWS.score.where(ROWS.race != "Black", 0.1))
    flat = rows[P] / 2 + 0.125
    result = audit(rows.assign(**flat.div(flat.sum(axis=1), axis=0)), groups="sex")
    rates = result.metrics[result.metrics.metric.str.contains("rate|pr|nr|pv$")][["value", "ci_low", "ci_high"]]
    assert rates.min().min() == 0 and rates.max().max() <= 1
    assert pick(result.checks, ["Black"], check_name="four_fifths").status == "fail"
    assert "clearly below 0 or above 1 for race=Black" in " ".join(result.rules)
    withheld = audit(rows.assign(**flat.div(flat.sum(axis=1), axis=0)), min_cell=2000).to_markdown()
    assert "above 1 for a withheld group" in withheld


def test_a_known_sample_exposes_bad_probabilities_and_corrects_the_ratio():
    rows = World(sharpness=0.4, known_share=0.25).draw(20_000, 1)
    result = audit(rows, group_probabilities={"recorded": COLUMNS}, groups="Recorded", reference={"Recorded": "White"})
    ratio = pick(result.metrics, ["Black"], metric="impact_ratio")
    assert value(result, "uncorrected_impact_ratio", "Black") < ratio.ci_low < 0.8 < ratio.ci_high
    tests = {test["group"]: test for test in result.to_dict()["known_sample"]}
    assert tests["White"]["is_off"] and tests["White"]["n_recorded"] == (rows["recorded"].to_pandas() == "White").sum()


def with_sample(rows, **options):
    known = {"group_probabilities": {"recorded": COLUMNS}, "groups": "recorded", "reference": {"recorded": "White"}}
    return audit(rows, **known | options)


def test_an_unfair_sample_passes_no_group_unless_the_user_vouches_for_it():
    rows = World(ratio=0.75, known_share=0.3, unfair_sample=True).draw(20_000, 0)
    result, vouched = with_sample(rows), with_sample(rows, fair_sample=True)
    verdict = pick(result.checks, ["Black"], check_name="four_fifths")
    alone = value(audit(rows, reference={"race": "White"}), "impact_ratio", "Black")
    assert verdict.status == "inconclusive"
    for text in (verdict.reason, " ".join(repr(result).split()), result.to_markdown()):
        assert f"known sample it passes at {verdict.observed:.3f} against" in text and "by regression alone it" in text
        assert f"at {alone:.3f}" in text and "--fair-sample" in text
    assert pick(vouched.checks, ["Black"], check_name="four_fifths").status == "pass"
    withheld = with_sample(rows, min_cell=5000).to_markdown()
    assert "regression alone" in withheld and f"{alone:.3f}" not in withheld


def test_a_failure_that_rests_on_the_sample_alone_stands_and_names_both_readings():
    rows = World(ratio=1, known_share=0.5).draw(20_000, 0).to_pandas()
    is_shy = (rows.race == "Black") & (rows.score > 0.5) & (rows.index % 4 > 0)
    result = with_sample(rows.assign(recorded=rows.recorded.mask(is_shy)), checks=["four_fifths"])
    verdict = pick(result.checks, ["Black"])
    assert verdict.status == "fail" and "by regression alone it passes" in verdict.reason
    assert "by regression alone it passes" in " ".join(repr(result).split())


def test_a_rare_refusal_that_only_the_regression_sees_is_no_all_clear():
    rows, random = World(known_share=0.5).draw(40_000, 0).to_pandas(), np.random.default_rng(1)
    is_black = rows.race == "Black"
    refused = random.random(len(rows)) < np.where(is_black, 0.08, 0.01)
    is_shy = is_black & refused & (random.random(len(rows)) < 0.9)
    rows = rows.assign(approved=~refused, recorded=rows.recorded.mask(is_shy))
    checks = with_sample(rows, score=None, label=None, decision="approved").checks
    verdict = pick(checks, ["Black"], check_name="unfavorable_ratio")
    assert verdict.status == "inconclusive" and "by regression alone it fails" in verdict.reason


def test_nothing_is_disputed_where_every_row_is_known_or_the_readings_agree():
    rows = World(ratio=0.95, known_share=0.3).draw(10_000, 0).to_pandas()
    misleading = rows.assign(recorded=rows.race, p_black=rows.p_black * np.where(rows.score > 0.5, 0.5, 1))
    for each in (rows, misleading):
        result = with_sample(each, checks=["four_fifths"])
        assert pick(result.checks, ["Black"]).status == "pass" and not result.judgement.disputes


def test_a_group_that_loses_its_refused_rows_cannot_pass():
    """Under 1% of all rows are lost, but they are nearly all this group's."""
    index = np.arange(20_000)
    share = np.where(index < 1000, 0.9, 0.002)
    approved = np.where(index < 1000, index % 2, index % 10 < 7).astype(float)
    approved[:360:2] = np.nan
    rows = pd.DataFrame({"p": share, "approved": approved})
    result = fairmon.audit(rows, decision="approved", group_probabilities={"race": {"Black": "p"}})
    verdict = pick(result.checks, ["Black"], check_name="four_fifths")
    assert verdict.status == "inconclusive"
    told = re.search(r"([\d.]+)% of the group's rows could not be used", verdict.reason)
    assert float(told[1]) / 100 == pytest.approx(share[:360:2].sum() / share.sum(), abs=0.002)


def test_reports_give_no_count_of_a_few_people_in_the_known_sample():
    rows = ROWS[:1500].assign(race=ROWS.race.where(ROWS.index < 100))
    nobody_recorded = audit(rows.assign(race=rows.race.mask(rows.race == "Asian")), groups="race", min_cell=8)
    repeated = audit(pd.concat([rows] * 10), groups="race", person="person")
    for result in (nobody_recorded, repeated):
        assert "Recorded" in repr(result) and "Recorded" not in result.to_markdown()
    assert "Recorded" in audit(groups="race").to_markdown()


def test_blank_places_are_told_and_an_untold_regression_gives_no_figure():
    rows = ROWS.assign(**ROWS.groupby("place")[P].transform("mean"))
    result = audit(rows.assign(place=rows.place.where(rows.place > 0)), place="place", groups="race")
    assert "blank place count as one place" in " ".join(result.rules)
    assert np.isnan(value(result, "uncorrected_impact_ratio", "Black")) and value(result, "impact_ratio", "Black") > 0


def test_a_sample_that_is_too_small_or_misses_a_product_leaves_those_rows_to_the_regression():
    few = audit(ROWS.assign(race=ROWS.race.where(ROWS.index < 50, "Prefer not to say")), groups="race")
    assert value(few, "fpr", "Black") == pytest.approx(value(audit(), "fpr", "Black"))
    assert "too few to correct" in " ".join(few.rules)
    partly = audit(ROWS.assign(race=ROWS.race.where(ROWS.sex == "F")), groups=["race", "sex"])
    women = ROWS[(ROWS.sex == "F") & (ROWS.race == "Black")]
    assert value(partly, "selection_rate", "Black", "F") == pytest.approx((women.score > 0.5).mean())
    assert value(partly, "fpr", "Black", "M") == pytest.approx(value(audit(groups="sex"), "fpr", "Black", "M"))


def test_a_known_sample_stands_for_rows_without_probabilities_too():
    rows = ROWS.assign(**ROWS[P].where(ROWS.race != "Black"))
    result = audit(rows, groups="race")
    assert value(result, "selection_rate", "Black") == pytest.approx((rows.score[rows.race == "Black"] > 0.5).mean())
    assert [None] not in result.checks.group_values.tolist()


def test_repeating_every_person_adds_no_certainty_and_no_people():
    rows = ROWS[:2000]
    once, thrice = audit(rows), audit(pd.concat([rows] * 3), person="person")
    a, b = (pick(result.metrics, ["Black"], metric="impact_ratio") for result in (once, thrice))
    assert [b.value, b.ci_low] == pytest.approx([a.value, a.ci_low], abs=5e-3)
    people = thrice.measured.means["selection_rate"].people[thrice.judgement.groups.names.index("race=Black")]
    assert people == pytest.approx(rows.p_black.sum(), abs=1.5)


def test_rows_without_probabilities_change_no_estimate():
    blank = ROWS[ROWS.place < 5].assign(score=0.1, **dict.fromkeys(P, np.nan))
    alone, beside = (audit(rows, place="place").metrics for rows in (ROWS, pd.concat([ROWS, blank])))
    a, b = (pick(found, ["Black"], metric="impact_ratio") for found in (alone, beside))
    assert [b.value, b.ci_low, b.ci_high] == pytest.approx([a.value, a.ci_low, a.ci_high])


def test_blanks_rounding_and_percent_signs(tmp_path):
    rows = ROWS.assign(**ROWS[P].round(2))
    rows.loc[:99, P], rows.loc[100:149, P], rows.loc[150, "score"] = np.nan, 0, np.nan
    result = audit(rows)
    missing = pick(result.metrics, [None], metric="selection_rate")
    assert (missing.n, result.n_rejected) == (150, 1) and missing.value == pytest.approx(
        (rows.score[:150] > 0.5).mean()
    )
    assert "race=(others)" not in result.judgement.groups.names
    written = rows[P].map(lambda p: f"{100 * p:.0f} %" if p > 0 else "")
    rows.assign(**written).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    np.testing.assert_allclose(audit(tmp_path / "rows.csv").metrics.value, result.metrics.value, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"p_black": 40}, {}, "outside 0 to 1.*% sign"),
        ({"p_black": 0.9}, {}, "add up to more than 1 in"),
        (dict.fromkeys(P, np.nan), {}, "no row has probabilities"),
        ({"race": "Caucasian"}, {"groups": "race"}, "holds 'Caucasian', but the probabilities are for 'White'"),
        ({"place": None}, {"place": "place"}, "'place' is empty in every row"),
        ({}, {"reference": {"race": "Whte"}}, "no race=Whte.*White"),
        ({"place": "3.6061E+11"}, {"place": "place"}, "Two places may now look alike"),
        ({}, {"reference": {"race": "(others)"}}, "nobody is in"),
        ({}, {"fair_sample": True}, "needs a known sample"),
        ({}, {"segments": "race"}, "is a group too"),
        ({}, {"group_probabilities": {"race": COLUMNS, "sex": {"F": "x"}}}, "only one attribute"),
        ({}, {"group_probabilities": {"race": {"A": "p_black", "B": "P Black"}}}, "named twice"),
        ({}, {"group_probabilities": COLUMNS}, "group_probabilities maps"),
        ({}, {"group_probabilities": None, "groups": "sex", "place": "place"}, "needs those too"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        audit(ROWS[:200].assign(**change), **options)


def test_what_needs_each_rows_own_group_refuses_by_name():
    result = audit(ROWS[:200])
    with pytest.raises(InputError, match="group_probabilities"):
        result.local_law_144()


def test_reports_withhold_a_group_of_few_expected_people():
    rows = ROWS.assign(p_white=ROWS.p_white + ROWS.p_asian, p_asian=0.0)
    rows.loc[:15, P] = [0.5, 0, 0, 0.5]
    result = audit(rows)
    assert pick(result.metrics, ["Asian"], metric="selection_rate").n == 8
    assert "Asian" in repr(result) and "| Asian" not in result.to_markdown() and "| Black" in result.to_markdown()


@pytest.mark.slow
def test_every_output_says_that_the_groups_are_estimated_and_the_command_stays_light(tmp_path, capsys):
    ROWS.drop(columns="race").to_csv(path := tmp_path / "rows.csv", index=False)
    arguments = ["audit", str(path), "--score", "score", "--label", "label", "--place", "place", *FLAG]
    for form in ("table", "markdown", "html", "csv"):
        assert dispatch([*arguments, "--format", form, "--group", "sex", "--report", str(tmp_path / "r.html")]) == 1
        assert "estimated from probabilities" in " ".join(capsys.readouterr().out.split())
    assert "Weighted ratio" in (tmp_path / "r.html").read_text()
    code = (
        "import sys; from fairmon.cli.main import dispatch; dispatch(sys.argv[1:]); assert 'pandas' not in sys.modules"
    )
    done = run([sys.executable, "-c", code, *arguments, "--format", "json"], capture_output=True, check=True)
    assert {row["estimated"] for row in json.loads(done.stdout)["checks"] if row["attributes"]} == {True}


@pytest.mark.slow
def test_expectations_take_probabilities_and_explanations_refuse_them():
    from fairmon.checks import ExpectFourFifths
    from fairmon.explain import explain
    from tests.checks.test_expectations import validate

    found = validate(ExpectFourFifths(tolerance=0.8, score="score", place="place", **PROBABILITIES), ROWS)
    assert not found.success and "race=Black" in found.result["details"]["reasons"][0]
    assert "estimated from probabilities" in found.result["details"]["reasons"][0]
    with pytest.raises(InputError, match="group_probabilities cannot go with explain"):
        explain(ROWS, groups="sex", **OPTIONS)


@pytest.mark.slow
def test_intervals_cover_the_truth_and_calibration_is_judged():
    found = np.mean([outcomes(World(place_effect=0.3), True, 5000, seed) for seed in range(60)], axis=0)
    ratio, weighted, _, covers_ratio, covers_tpr, fails, passes, _, _ = found
    assert abs(ratio - 0.8) < 0.02 < weighted - 0.85
    assert min(covers_ratio, covers_tpr) >= 0.88 and max(fails, passes) <= 0.1
    off = audit(World(ecce=0.09).draw(100_000, 0), checks={"calibration": 0.04}).checks
    assert pick(off, ["Black"]).observed == pytest.approx(0.09, abs=0.02)
    assert [pick(off, [race]).status for race in ("Black", "White")] == ["fail", "pass"]


@pytest.mark.slow
def test_public_datasets_without_their_race(shared):
    columns = COLUMNS | {"Native American": "p_native_american"}
    loans = shared / "data/hmda_2017_proxy.parquet"
    found = fairmon.audit(loans, decision="approved", group_probabilities={"race": columns}, place="state")
    assert value(found, "impact_ratio", "Black") == pytest.approx(0.753, abs=0.03)

    found = fairmon.audit(
        shared / "data/compas_proxy.parquet",
        score="decile_score",
        raw_score=True,
        threshold=4,
        favorable=0,
        label="label",
        group_probabilities={"race": columns | {"Other": "p_other"}},
    )
    verdict = pick(found.checks, ["Black"], check_name="four_fifths")
    assert verdict.status == "fail" and verdict.ci_low < 0.632 < verdict.ci_high
    assert value(found, "weighted_impact_ratio", "Black") == pytest.approx(0.85, abs=0.001)
    assert set(found.checks[found.checks.group_values.str[0] == "Native American"].status) == {"inconclusive"}


@pytest.mark.slow
@pytest.mark.needs(module="surgeo")
def test_the_example_finds_its_planted_gap():
    ratio = pick(
        runpy.run_path(str(ROOT / "examples/bisg_probabilities.py"))["result"].metrics, ["Black"], metric="impact_ratio"
    )
    assert ratio.ci_low < 0.45 / 0.7 < ratio.ci_high < 0.8
