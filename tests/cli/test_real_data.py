"""Published figures on public data, through the installed command."""

import json

import pandas as pd
import pytest

from fairmon.interventions import load_model
from fairmon.metrics import ecce
from tests.simulation.bank import write_project
from tests.support import OPTIONS, command, pick

pytestmark = pytest.mark.slow


def audit(shared, name, *options):
    done = command("audit", shared / "data" / f"{name}.parquet", *options, "--format", "json")
    document = json.loads(done.stdout)
    return done.returncode, pd.DataFrame(document["metrics"]), pd.DataFrame(document["checks"])


def test_compas_gives_propublicas_error_rates(shared):
    options = "--score decile_score --raw-score --threshold 4 --favorable 0 --label label --group race"
    status, metrics, checks = audit(shared, "compas", *options.split())
    rates = [
        pick(metrics, [race], metric=m).value for race in ("African-American", "Caucasian") for m in ("fpr", "fnr")
    ]
    assert rates == pytest.approx([0.4485, 0.2799, 0.2345, 0.4772], abs=5e-5)
    for check in ("separation", "four_fifths"):
        assert pick(checks, ["African-American"], check_name=check).status == "fail"
    assert status == 1


def test_employment_scores_separate_evidence_from_noise(shared):
    _, _, checks = audit(shared, "acs_employment_ma_scored", *OPTIONS)
    checks = checks[checks.check_name == "calibration"]
    for race, value in (("Other", 0.028147), ("Black", 0.021668), ("Pacific Islander", 0.082682)):
        found = pick(checks, [race])
        assert (found.observed, found.status) == (pytest.approx(value, abs=5e-7), "inconclusive")
    assert pick(checks, ["White"]).status == "pass"
    assert checks[checks.n >= 10].nlargest(1, "observed").n.item() == 96


def test_mortgages_are_never_compared_with_not_applicable(shared):
    options = ["--decision", "label", "--group", "race"]
    assert set(audit(shared, "hmda_2017", *options)[2].reference) == {"race=White"}
    _, metrics, _ = audit(shared, "hmda_2017", *options, "--reference", "race=White")
    assert pick(metrics, ["Black"], metric="impact_ratio").value == pytest.approx(0.755, abs=5e-4)


def test_bank_marketing_drifts_and_is_retrained(shared, tmp_path):
    config = write_project(shared / "data", tmp_path)
    assert command("run", "-c", config).returncode == 1
    query = "SELECT models.*, check_name, resolved_window FROM models JOIN incidents USING (incident_id)"
    (model,) = json.loads(command("sql", query, "-c", config, "--format", "json").stdout)
    assert (model["check_name"], model["resolved_window"]) == ("calibration", None)

    later = pd.read_parquet(tmp_path / "log.parquet").query(f"period > '{model['trained_until']}'")
    later["retrained"] = load_model(model["artifact"]).predict_proba(later)[:, 1]
    for column, side in (("score", "before"), ("retrained", "after")):
        worst = max(ecce(rows.label, rows[column]) for _, rows in later.groupby("age_group"))
        assert model[f"worst_ecce_{side}"] == pytest.approx(worst, abs=1e-6)
    assert model["worst_ecce_after"] < model["worst_ecce_before"]
