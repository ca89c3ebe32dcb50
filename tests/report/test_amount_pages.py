"""The pages of a regression audit, on simulated credit limits."""

import re

import numpy as np
import pandas as pd
import pytest

import fairmon
from tests.pages import Report

OPTIONS = {"task": "regression", "score": "predicted_limit", "groups": ["sex", "race"]}
# Whatever speaks of outcomes that are 0 or 1.
OF_YES_OR_NO = re.compile(r"outcome rate|probabilit|\d points|false (positive|negative)|\b(nan|inf)\b|e\+\d", re.I)


def limits(n=6000, seed=0):
    """Women get lower limits, partly by their income. Black people's true limits are above the predicted ones."""
    random = np.random.default_rng(seed)
    sex, race = random.choice(["F", "M"], n), random.choice(["White", "Black", "Asian"], n, p=[0.6, 0.3, 0.1])
    band = random.binomial(3, np.where(sex == "F", 0.4, 0.6))
    score = 40_000 * (1 + band / 2) * random.lognormal(0, 0.3, n) * np.where(sex == "F", 0.7, 1)
    true = score * random.lognormal(-0.02, 0.2, n) * np.where(race == "Black", 1.2, 1)
    return pd.DataFrame({"sex": sex, "race": race, "band": band, "predicted_limit": score, "limit": true})


def report_of(folder, rows, **options):
    result = fairmon.audit(rows, **(OPTIONS | options))
    result.write_report(folder / "report.html")
    return Report(folder / "report.html"), result


def charts_titled(report, start):
    return [chart for chart in report.charts if chart["title"].startswith(start)]


def test_findings_and_tables_are_in_the_amounts_units(tmp_path):
    rows = limits()
    report, result = report_of(tmp_path, rows, label="limit")
    women, men = rows.groupby("sex").predicted_limit.mean()
    black = rows[rows.race == "Black"]
    true, predicted = black.limit.mean(), black.predicted_limit.mean()
    for text in (report.first_screen, " ".join(repr(result).split()), result.to_markdown()):
        assert "Women get a lower predicted limit than men" in text
        assert f"The predicted limit averages {women:,.0f} for women, against {men:,.0f} for men." in text
        assert f"the true limit averages {true:,.0f}, against {predicted:,.0f} predicted" in text
        assert not OF_YES_OR_NO.search(text)
    assert not OF_YES_OR_NO.search(report.text)
    error = black.predicted_limit - black.limit
    expected = [len(black), predicted, true, error.mean(), error.abs().mean(), np.sqrt((error**2).mean())]
    cells = report.row(report.section("Amounts"), "Black")[1:]
    assert [cell.split()[0] for cell in cells] == [f"{value:,.0f}" for value in expected]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "n", "min_cell"), [(0, 6000, 11), (1, 400, 11), (2, 1500, 50)])
def test_charts_are_exact_and_no_point_is_about_few_people(tmp_path, seed, n, min_cell):
    rows = limits(n, seed)
    report, _ = report_of(tmp_path, rows, label="limit", min_cell=min_cell)
    lines = [line for chart in charts_titled(report, "The predicted limit, by") for line in chart["series"]]
    assert len(lines) >= 4
    for line in lines:
        scores = rows.predicted_limit[(rows.sex == line["name"]) | (rows.race == line["name"])]
        counts = np.array([(scores <= x).sum() for x in line["x"]])
        assert np.allclose(line["y"], counts / len(scores), atol=1e-4)
        assert np.diff([0, *counts, len(scores)]).min() >= min_cell
    own = rows[rows.race == "White"].sort_values("predicted_limit")
    shares = np.array(report.chart("Calibration", "race=White", "Cumulative calibration")["series"][0]["x"])
    cuts = np.round(shares * len(own)).astype(int)
    assert np.diff(cuts).min() >= min_cell
    runs = np.array([own[a:b][["predicted_limit", "limit"]].mean() for a in cuts for b in cuts[cuts > a]])
    points = report.chart("Calibration", "race=White", "True against predicted")["series"][0]
    for point in zip(points["x"], points["y"], strict=True):
        assert np.isclose(runs, point, rtol=1e-4).all(axis=1).any()


@pytest.mark.slow
def test_a_lone_claim_among_zeros_gets_no_step_of_its_own(tmp_path):
    rows = limits().sort_values("predicted_limit", ignore_index=True).assign(predicted_limit=lambda r: r.index / 100)
    rows["limit"] = np.where((rows.index > 3000) & (rows.index % 20 == 0) | (rows.index == 1000), 5000.0, 0)
    report, _ = report_of(tmp_path, rows, label="limit", groups=["sex"])
    path = report.chart("Calibration", "everyone", "Cumulative calibration")["series"][0]
    cuts = np.round(np.array(path["x"]) * len(rows)).astype(int)
    claims = np.diff(np.append(0, (rows.limit > 0).cumsum())[cuts])
    assert len(claims) > 5 and 1 not in claims


@pytest.mark.slow
def test_a_small_groups_amounts_are_nowhere_on_the_page(tmp_path):
    rows = limits()
    rows.loc[:4, ["race", "predicted_limit", "limit"]] = "Other", 777_777.0, 888_888.0
    report, _ = report_of(tmp_path, rows, label="limit")
    assert not re.search(r"777,?777|778,?000|888,?888", report.text + str(report.charts))
    assert "Other" not in {line["name"] for chart in report.charts for line in chart["series"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "plus", "figure"),
    [
        (1e-8, 0, r"0\.000\d{3}"),
        (1e5, 0, r"\d\.\d\d billion"),
        (1, -1e5, r"-\d\d,\d{3}"),
        (1e-3, 1e9, r"1,000,000,0\d\d"),
    ],
)
def test_amounts_of_any_size_read_well(tmp_path, times, plus, figure):
    rows = limits()
    rows[["predicted_limit", "limit"]] = rows[["predicted_limit", "limit"]] * times + plus
    report, result = report_of(tmp_path, rows, label="limit")
    assert re.search(f"averages {figure} for women, against {figure} for men", report.first_screen)
    assert not OF_YES_OR_NO.search(report.text + repr(result))


@pytest.mark.slow
def test_controls_show_the_raw_gap_and_what_is_left(tmp_path):
    rows = limits()
    report, _ = report_of(tmp_path, rows, controls=["band"], groups=["sex"])
    means, women = rows.groupby(["sex", "band"]).predicted_limit.mean(), rows[rows.sex == "F"]
    raw = rows[rows.sex == "M"].predicted_limit.mean() - women.predicted_limit.mean()
    left = women.band.map(means["M"]).mean() - women.predicted_limit.mean()
    assert f"alike in band, the predicted limit is on average {left:,.0f} lower for women than" in report.first_screen
    cells = report.row(report.section("Like with like"), "F")[2:5]
    shown = [float(cell.split()[0].replace(",", "")) for cell in cells]
    assert shown == pytest.approx([raw, raw - left, left], abs=10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"favorable": 0}, "Men get a higher predicted limit than women"),
        ({"label": "limit", "checks": ["calibration"]}, "The chosen checks leave out 1 large gap"),
        ({"label": "limit", "checks": ["error_ratio"]}, "Predictions are less accurate for"),
        ({"label": "limit", "threshold": 50_000, "controls": ["band"]}, "Decisions among comparable people"),
        ({"label": "limit", "segments": ["band"], "weight": "limit"}, "Within segments, the same check fails"),
    ],
)
def test_other_options(tmp_path, options, sentence):
    report, result = report_of(tmp_path, limits(), **options)
    assert sentence in report.text and sentence in " ".join(repr(result).split())
    assert not re.search(r"\bnan\b", report.text + repr(result))


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"predicted_limit": 5.0}, {"limit": 0.0}, {"limit": np.nan}])
@pytest.mark.parametrize("n", [8, 600])
def test_rows_with_little_to_show(tmp_path, change, n):
    report, result = report_of(tmp_path, limits(n).assign(**change), label="limit", controls=["band"])
    assert not OF_YES_OR_NO.search(report.text + repr(result) + result.to_markdown())
