import great_expectations as gx
import numpy as np
import pytest

import fairmon
from fairmon import checks
from fairmon.auditing.verdicts.stored import statuses_at
from fairmon.checks.suites import check_stored_verdicts
from fairmon.config.checks import CHECKS
from fairmon.errors import InputError
from tests.support import COLUMNS, simulated_log

ROWS = simulated_log(30_000, shift=0.3).assign(score=lambda rows: rows.score * np.where(rows.race == "B", 0.9, 1))
OPTIONS = {"groups": ["race"], "favorable": 1, **COLUMNS}


def audited(check, tolerance, rows=ROWS, **options):
    return fairmon.audit(rows, checks={check: tolerance}, **OPTIONS | options).checks


@pytest.mark.parametrize(
    ("check", "stored", "asked"),
    [
        ("calibration", 0.02, (0.002, 0.09)),
        ("independence", 0.05, (0.02, 0.2)),
        ("four_fifths", 0.85, (0.95, 0.6)),
        ("fnr_ratio", 0.8, (0.95, 1.05, 0.5)),
    ],
)
def test_another_tolerance_gives_what_an_audit_at_that_tolerance_would(check, stored, asked):
    verdicts, seen = audited(check, stored), set()
    for tolerance in (stored, *asked):
        found = statuses_at(CHECKS[check], tolerance, verdicts).tolist()
        assert found == audited(check, tolerance).status.tolist()
        seen.add(tuple(found))
    assert len(seen) > 1


def test_a_looser_tolerance_widens_both_ends_of_a_calibration_interval():
    rows = simulated_log(400, shift=3)
    verdicts, tolerances = audited("calibration", 0.02, rows), np.linspace(0.1, 0.3, 9)
    found = [statuses_at(CHECKS["calibration"], tolerance, verdicts) == "fail" for tolerance in tolerances]
    fresh = [audited("calibration", tolerance, rows).status.to_numpy() == "fail" for tolerance in tolerances]
    assert np.any(found) and not (np.array(found) & ~np.array(fresh)).any()


@pytest.mark.parametrize(("check", "tolerance"), [("four_fifths", 0), ("four_fifths", 1), ("fnr_ratio", 1)])
def test_the_ends_of_a_ratios_range_keep_their_verdicts(check, tolerance):
    verdicts = audited(check, tolerance)
    assert statuses_at(CHECKS[check], tolerance, verdicts).tolist() == verdicts.status.tolist()


@pytest.mark.parametrize(
    ("column", "may_fail"), [pytest.param("label", False, id="immature"), pytest.param("score", True, id="lost rows")]
)
def test_an_obstacle_bars_a_pass_at_any_tolerance(column, may_fail):
    verdicts = audited("calibration", 0.02, ROWS.assign(**{column: ROWS[column].where(ROWS.id % 10 > 0)}))
    assert set(statuses_at(CHECKS["calibration"], 0.3, verdicts)) == {"inconclusive"}
    assert ("fail" in statuses_at(CHECKS["calibration"], 0.001, verdicts)) == may_fail
    assert "pass" not in statuses_at(CHECKS["calibration"], 0.3, verdicts.drop(columns="obstacle"))


def test_questions_that_the_intervals_cannot_answer_are_refused():
    verdicts = audited("four_fifths", 0.7)
    for check, tolerance, message in [
        ("four_fifths", 1.25, "at most 1"),
        ("conditional_four_fifths", 0.9, "hold only"),
    ]:
        with pytest.raises(InputError, match=message):
            statuses_at(CHECKS[check], tolerance, verdicts)
    with pytest.raises(InputError, match="without the column obstacle"):
        statuses_at(CHECKS["independence"], 0.01, audited("independence", 0.06).drop(columns="obstacle"))


def test_an_expectation_lists_the_groups_that_fail_its_own_tolerance():
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(audited("independence", 0.2))
    assert batch.validate(checks.ExpectIndependence(tolerance=0.2, stored=True, strict=True)).success
    result = batch.validate(checks.ExpectIndependence(tolerance=0.02, stored=True))
    failing = [{"group": "race=B", "attributes": ["race"], "group_values": ["B"], "n_fail": 1}]
    assert not result.success and result.result["details"]["failing_groups"] == failing


def test_a_monitors_suite_notices_a_status_that_its_interval_does_not_give():
    result = fairmon.audit(ROWS, checks={"independence": 0.02}, **OPTIONS)
    (sound,) = check_stored_verdicts("m", result.spec, result.checks)
    (altered,) = check_stored_verdicts("m", result.spec, result.checks.replace({"status": {"fail": "pass"}}))
    assert (sound["failing_groups"], sound["n_changed"], altered["n_changed"]) == (["race=B"], 0, 1)
