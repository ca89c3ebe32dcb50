import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fairmon
from fairmon.auditing.compliance.two_rates import Selected, fisher_pvalue, two_sided, z_score
from fairmon.cli.main import dispatch
from fairmon.errors import InputError
from tests.support import from_counts, pick

# The worked example of 6 RCNY 5-301: selected, applicants and impact ratio, for men and then women.
NEW_YORK = {
    "Hispanic or Latino": (90, 205, 0.841, 82, 190, 0.827),
    "White": (215, 412, 1.000, 197, 385, 0.981),
    "Black or African American": (95, 226, 0.806, 75, 164, 0.876),
    "Native Hawaiian or Pacific Islander": (37, 87, 0.815, 15, 32, 0.898),
    "Asian": (167, 321, 0.997, 135, 295, 0.877),
    "Native American or Alaska Native": (11, 24, 0.878, 7, 17, 0.789),
    "Two or more races": (52, 115, 0.866, 44, 98, 0.860),
}


def applicants():
    sexes = {"Male": slice(0, 2), "Female": slice(3, 5)}
    tables = [from_counts({k: v[part] for k, v in NEW_YORK.items()}).assign(sex=sex) for sex, part in sexes.items()]
    return pd.concat(tables, ignore_index=True)


def impact(counts, **options):
    return fairmon.audit(from_counts(counts), groups="race", decision="decision", **options).adverse_impact().to_frame()


def row_of(table, *values, **equal):
    return pick(table[~table.unknown], values, **equal)


def test_new_yorks_worked_example(tmp_path, capsys):
    unknown = pd.DataFrame({"race": ["Declined", None], "sex": "Male", "decision": 1})
    pd.concat([applicants(), unknown]).to_csv(tmp_path / "a.csv", index=False)
    command = ["compliance", str(tmp_path / "a.csv"), "--decision", "decision", "--group", "sex", "--group", "race"]
    assert dispatch([*command, "--rule", "local-law-144", "--format", "csv"]) == 0
    printed = capsys.readouterr()
    rows = {row["group_values"]: row for row in csv.DictReader(io.StringIO(printed.out))}
    for race, figures in NEW_YORK.items():
        for sex, (selected, n, ratio) in (("Male", figures[:3]), ("Female", figures[3:])):
            row = rows[json.dumps([sex, race])]
            assert (int(row["n_selected"]), int(row["n"])) == (selected, n)
            assert round(float(row["impact_ratio"]), 3) == ratio
    assert (rows[""]["n"], rows[""]["unknown"], rows[""]["impact_ratio"]) == ("2", "True", "")
    assert "not legal advice" in printed.err


def test_a_category_under_two_percent_can_be_left_out_of_ratios_but_is_still_counted():
    rows = pd.concat([applicants(), from_counts({"Tiny": (2, 2)}).assign(sex="Male")])
    result = fairmon.audit(rows, groups=["sex", "race"], decision="decision")
    assert row_of(result.local_law_144().to_frame(), "Male", "White").reference == ["Male", "Tiny"]
    table = result.local_law_144(exclude_small=True).to_frame()
    tiny = row_of(table, "Male", "Tiny")
    assert (tiny.n, tiny.rate, np.isnan(tiny.impact_ratio)) == (2, 1, True)
    assert row_of(table, "Male", "White").impact_ratio == 1
    # Against two people, no test could ever find anything.
    assert row_of(result.adverse_impact().to_frame(), "Male", "Tiny").reference == ["Male", "White"]


@pytest.mark.parametrize("favorable", [1, 0])
def test_the_scoring_rate_uses_the_exact_median_of_everyone(favorable):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"gender": rng.choice(["F", "M", None], 900), "ethnicity": rng.choice([*"abc"], 900)})
    rows["points"] = rng.integers(300, 312, 900) + 3.0 * (rows.gender == "M")
    rows.loc[:9, "points"] = np.nan
    result = fairmon.audit(rows, groups=["ethnicity", "gender"], score="points", raw_score=True, favorable=favorable)
    table, rows = result.local_law_144().to_frame(), rows.dropna(subset="points")
    beyond = rows.points > rows.points.median() if favorable else rows.points < rows.points.median()
    assert set(table.measure) == {"scoring_rate"}
    for columns in (["gender"], ["ethnicity"], ["ethnicity", "gender"]):
        rates = rows.assign(beyond=beyond).groupby(columns).beyond.mean().reset_index()
        for *values, rate in rates.itertuples(index=False):
            found = row_of(table, *values)
            assert (found.rate, found.impact_ratio) == pytest.approx((rate, rate / rates.beyond.max()))
    assert table[table.unknown].n.tolist() == [rows.gender.isna().sum(), 0, rows.gender.isna().sum()]


@pytest.mark.parametrize(
    ("group", "reference", "expected"),
    [
        ((2, 10), (15, 25), (0.333333, -2.138963, 0.059908, False, 2.857143, 3)),
        ((1, 10), (3, 20), (0.666667, -0.379777, 1.0, True, 0.333333, 1)),
    ],
)
def test_published_small_samples(group, reference, expected):
    row = row_of(impact({"a": group, "b": reference}), "a")
    columns = ["impact_ratio", "z", "fisher_pvalue", "flip_flop", "shortfall", "shortfall_to_four_fifths"]
    assert row[columns].tolist() == pytest.approx(expected, abs=1e-6)
    assert row.under_four_fifths


def test_tests_equal_scipys():
    rng = np.random.default_rng(0)
    for size in [3, 8, 30, 500] * 25 + [200_000] * 5:
        n, rate = rng.integers(1, size, 2), rng.choice([0.01, 0.3, 0.5])
        a, b = (Selected(int(rng.binomial(k, rate * rng.choice([1, 1.05]))), int(k)) for k in n)
        table = [[found.chosen, found.of - found.chosen] for found in (a, b)]
        assert fisher_pvalue(a, b) == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-7)
        if (z := z_score(a, b)) is not None:
            assert two_sided(z) == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue)


def test_edges_of_adverse_impact():
    # In floats, 0.6 / 0.75 is under 0.8.
    exact = row_of(impact({"a": (3, 5), "b": (3, 4)}), "a")
    assert (exact.under_four_fifths, exact.shortfall_to_four_fifths) == (False, 0)
    assert row_of(impact({"a": (0, 5), "b": (0, 9)}), "a")[["impact_ratio", "z", "under_four_fifths"]].isna().all()
    counts = {"a": (20, 100), "b": (50, 100), "c": (40, 100), "Not provided": (90, 100)}
    assert row_of(impact(counts), "a").impact_ratio == 0.4
    assert row_of(impact(counts, reference={"race": "C"}), "a").impact_ratio == 0.5
    assert row_of(impact(counts, favorable=0), "b").impact_ratio == 0.625


def test_small_categories_and_markup_are_shown_as_text(tmp_path, capsys):
    from_counts({"<b>=1+1</b>": (1, 3), "b": (9, 20)}).to_csv(tmp_path / "a.csv")
    command = ["compliance", str(tmp_path / "a.csv"), "--decision", "decision", "--group", "race"]
    assert dispatch([*command, "--report", str(tmp_path / "a.html")]) == 0
    page = (tmp_path / "a.html").read_text()
    assert "&lt;b&gt;=1+1" in page and "33.3%" in page and "can reveal individuals" in page
    assert "33.3%" in capsys.readouterr().out
    assert dispatch([*command, "--rule", "local-law-144"]) == 2
    assert "--sex and --race" in capsys.readouterr().err


def test_adverse_impact_needs_decisions():
    with pytest.raises(InputError, match="needs decisions"):
        fairmon.audit(applicants(), groups="race", score="decision", raw_score=True).adverse_impact()


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("ethnicity", "Hispanic or Latino", "Not Hispanic or Latino"),
        ("Ethnic group", "Latino", "NON_HISPANIC"),
        ("is_hispanic", True, False),
        ("non_hispanic", 0, 1),
        ("ethnicity", "Mexican", "Irish"),
    ],
)
def test_race_and_ethnicity_are_combined_as_the_rule_combines_them(tmp_path, column, yes, no):
    parts = {
        yes: {"White": (5, 50), "Black": (5, 30), "Declined": (0, 20)},
        no: {"White": (60, 100), "Black": (30, 100), "Declined": (1, 7)},
        None: {"White": (3, 3)},
    }
    rows = pd.concat([from_counts(counts).assign(**{column: value}) for value, counts in parts.items()])
    rows["sex"] = np.resize(["F", "M"], len(rows))
    result = fairmon.audit(rows, groups=["sex", "race", column], decision="decision")
    table = result.local_law_144().to_frame()
    by_race = table[[attributes == [f"race/{column}"] for attributes in table.attributes]]
    found = {(row.group_values or [None])[0]: (row.n_selected, row.n) for row in by_race.itertuples()}
    assert found == {
        "Hispanic or Latino": (10, 100),
        "White (Not Hispanic or Latino)": (60, 100),
        "Black (Not Hispanic or Latino)": (30, 100),
        None: (4, 10),
    }
    assert row_of(table, "Hispanic or Latino").impact_ratio == pytest.approx(1 / 6)
    assert row_of(table, "F", "Hispanic or Latino").n == 50
    result.write_report(tmp_path / "a.html")
    assert "White (Not Hispanic or Latino)" in (tmp_path / "a.html").read_text()


def test_an_ethnicity_that_cannot_be_combined_has_tables_of_its_own():
    rows = applicants().assign(ethnicity=np.resize([1, 2], 2571))
    table = fairmon.audit(rows, groups=["sex", "race", "ethnicity"], decision="decision").local_law_144()
    assert row_of(table.to_frame(), "1").n == 1286 and "tables of its own" in table.notes[0]


def test_a_doubtful_code_is_a_category_where_leaving_it_out_would_hide_adverse_impact():
    others = {"EU": (300, 1000), "APAC": (300, 1000)}
    assert row_of(impact(others | {"NA": (800, 1000)}), "EU").impact_ratio == 0.375
    assert row_of(impact(others | {"NA": (3, 30)}), "NA").under_four_fifths
    for counts, options in (((800, 1000), {"unknown": "NA"}), ((310, 1000), {}), ((5, 5), {})):
        table = impact(others | {"NA": counts}, **options)
        assert (row_of(table, "EU").impact_ratio, table[table.unknown].n.item()) == (1, counts[1])


def hirings(**counts):
    """Rows from each race's numbers of Yes, No and blank."""
    rows = [(race, word) for race, each in counts.items() for word in np.repeat(["Yes", "No", ""], each)]
    return pd.DataFrame(rows, columns=["race", "hired"]).assign(sex="F", score=0.5)


@pytest.mark.parametrize(("b", "ratio"), [((50, 1, 449), 0.2), ((0, 0, 500), 0), ((250, 250, 0), 1)])
def test_blank_decisions_that_would_change_a_finding_must_be_given_a_meaning(tmp_path, b, ratio):
    rows, options = hirings(A=(250, 2, 248), B=b), {"groups": ["sex", "race"], "decision": "hired"}
    result = fairmon.audit(rows, **options)
    for table in (result.adverse_impact, result.local_law_144):
        with pytest.raises(InputError, match=f"{248 + b[2]} blanks.*missing_decision"):
            table()
    result.write_report(tmp_path / "a.html")
    assert "Set missing_decision" in (tmp_path / "a.html").read_text()
    table = fairmon.audit(rows, **options, missing_decision=0).adverse_impact().to_frame()
    assert pick(table, ["B"]).impact_ratio == pytest.approx(ratio)


def test_blank_decisions_that_change_no_finding_are_left_out():
    rows = hirings(A=(200, 200, 3), B=(300, 100, 2))
    rows.loc[(rows.race == "B") & (rows.hired == "Yes") & (rows.index < 603), "score"] = None
    table = fairmon.audit(rows, groups="race", decision="hired", score="score").adverse_impact().to_frame()
    assert pick(table, ["B"]).impact_ratio == 1
