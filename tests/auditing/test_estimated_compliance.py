"""Tables of adverse impact for groups that are known as probabilities."""

import io

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.cli.main import dispatch
from fairmon.errors import InputError
from tests.simulation.probabilities import COLUMNS, PROBABILITIES, World
from tests.support import pick

ROWS = World(ratio=0.6, known_share=0.1).draw(4000, 0).to_pandas()
ROWS = ROWS.assign(hired=(ROWS.score > 0.5) * 1.0, job=ROWS.person % 2)
FLAG = ["--group-probability", "race", *(f"{race}={column}" for race, column in COLUMNS.items())]
NEED_COUNTS = ["n_selected", "z", "z_pvalue", "fisher_pvalue", "flip_flop", "shortfall", "shortfall_to_four_fifths"]


def audit(rows=ROWS, **options):
    return fairmon.audit(rows, **{"decision": "hired", **PROBABILITIES} | options)


@pytest.mark.parametrize("favorable", [1, 0])
def test_figures_are_the_audits_and_no_test_takes_expected_rows_for_counts(favorable):
    result = audit(place="place", favorable=favorable, reference={"race": "White"})
    table = result.adverse_impact().to_frame()
    row, ratio = pick(table, ["Black"]), pick(result.metrics, ["Black"], metric="impact_ratio")
    assert [row.impact_ratio, row.impact_ratio_low, row.impact_ratio_high] == [ratio.value, ratio.ci_low, ratio.ci_high]
    assert row.rate_low < row.rate < row.rate_high
    assert row.rate == pytest.approx(row.impact_ratio * pick(table, ["White"]).rate)
    assert row.n == pytest.approx(ROWS.p_black.sum(), abs=1)
    assert row.weighted_rate == pytest.approx(np.average(ROWS.hired == favorable, weights=ROWS.p_black))
    assert (row.reference, row.under_four_fifths) == (["White"], favorable == 1)
    assert table.estimated.all()
    assert table[NEED_COUNTS].isna().all(axis=None)


def test_certain_probabilities_give_the_counted_tables_and_recorded_groups_keep_their_tests():
    certain = ROWS.assign(**{column: (ROWS.race == race) * 1.0 for race, column in COLUMNS.items()})
    certain.loc[:40, "sex"] = None
    options = {"segments": "job", "reference": {"race": "White", "sex": "F"}}
    found = audit(certain, groups="sex", **options).adverse_impact().rows
    counted = audit(certain, groups=["race", "sex"], group_probabilities=None, **options).adverse_impact().rows
    expected = {str([row["segment"], row["attributes"], row["group_values"]]): row for row in counted}
    assert len(found) == len(expected)
    for row in found:
        same = ["n"] if row["unknown"] else ["n", "rate", "impact_ratio", "under_four_fifths", "under_2_percent"]
        same += [] if row["estimated"] else NEED_COUNTS
        other = expected[str([row["segment"], row["attributes"], row["group_values"]])]
        assert [row[name] for name in same] == pytest.approx([other[name] for name in same])
        assert row["estimated"] == ("race" in row["attributes"])


@pytest.mark.slow
def test_a_group_that_cannot_be_told_apart_has_no_rate_and_no_finding(tmp_path):
    rows = ROWS.assign(p_white=ROWS.p_white + ROWS.p_asian)
    rows = rows.assign(**{column: 0.95 * rows[column] for column in COLUMNS.values()}).assign(p_asian=0.05)
    table = audit(rows).adverse_impact()
    row = next(row for row in table.rows if row["group_values"] == ["Asian"])
    assert (row["n"], row["rate"], row["impact_ratio"], row["under_four_fifths"]) == (200, None, None, None)
    table.write_report(tmp_path / "tables.html")
    page = (tmp_path / "tables.html").read_text()
    assert "cannot tell from the others" in page
    assert "Groups of race are estimated from probabilities" in page


@pytest.mark.slow
@pytest.mark.parametrize("groups", [(), "sex"])
def test_blank_decisions_are_refused_only_where_they_decide(groups):
    rows = ROWS.assign(hired=ROWS.hired.mask(ROWS.person < 2))
    assert audit(rows, groups=groups).adverse_impact().rows
    with pytest.raises(InputError, match="2,400 blanks"):
        audit(rows.assign(hired=ROWS.hired.mask(ROWS.person < 2400)), groups=groups).adverse_impact()


@pytest.mark.slow
def test_the_command_says_what_is_estimated_and_refuses_local_law_144(tmp_path, capsys):
    ROWS.assign(race=ROWS.recorded).to_csv(path := tmp_path / "rows.csv", index=False)
    start = ["compliance", str(path), "--decision", "hired", "--group", "sex", "--group", "race", *FLAG]
    assert dispatch(start) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for words in ("Estimated selection rate by race", "Expected rows", "Weighted ratio", "Uncorrected ratio"):
        assert words in printed
    assert "may not use imputed or inferred" in printed
    assert dispatch([*start, "--format", "csv"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(table.uncorrected_rate.notna()) == list(table.estimated)
    for flags in (["--rule", "local-law-144"], ["--employer", "Example"], ["--race", "race"]):
        assert dispatch([*start, *flags]) == 2
        assert "may not use imputed or inferred" in " ".join(capsys.readouterr().err.split())


@pytest.mark.slow
def test_a_report_does_not_call_expected_rows_people(tmp_path):
    result = audit(groups="sex")
    result.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for race in ("White", "Black"):
        n = pick(result.metrics, [race], metric="selection_rate").n
        assert f"{n:,} expected rows" in page
        assert f"{n:,} people" not in page
