import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.registry import load_promoted
from tests.docs.manual import PAGES, ROOT
from tests.support import assert_same, refresh

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: runpy.run_path(str(EXAMPLES / name))


def test_every_example_is_listed():
    text = "".join(page.read_text() for page in PAGES)
    assert [path.name for path in EXAMPLES.glob("*.*") if f"examples/{path.name}" not in text] == []


def test_a_suite_of_ones_own(example, capsys):
    example("own_suite.py")
    assert capsys.readouterr().out == "as scored: True\none group's scores halved: False\n"


def test_a_pipeline_in_a_grid_search(example):
    results = example("grid_search.py")["search"].cv_results_
    assert all(abs(results["mean_test_worst_group"]) < 0.05) and all(results["mean_test_accuracy"] > 0.62)


@pytest.mark.needs(module="polars")
def test_every_kind_of_table_gives_the_same_result(example):
    first, *others = example("table_inputs.py")["results"].values()
    assert len(others) == 3
    for result in others:
        assert_same(result.metrics, first.metrics)
        assert_same(result.checks, first.checks)


def test_the_gate_passes_one_candidate_and_fails_another(example):
    Path("examples").symlink_to(EXAMPLES)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "job.md"}
    script = "python examples/simulated.py > candidate.csv; examples/ci_gate.sh candidate.csv"
    assert subprocess.run(["sh", "-ec", script], env=env, capture_output=True).returncode == 0

    rows = pd.read_csv("candidate.csv")
    rows.assign(score=rows.score.where(rows.race != "Black", rows.score / 2)).to_csv("worse.csv")
    Path("job.md").unlink()
    failed = subprocess.run([EXAMPLES / "ci_gate.sh", "worse.csv"], env=env, capture_output=True, text=True)
    assert failed.returncode == 1 and failed.stdout == Path("job.md").read_text()
    assert failed.stdout.startswith("#") and "Black" in failed.stdout


def test_a_service_logs_for_its_monitor_and_follows_promotions(example, monkeypatch):
    config = Path(shutil.copy(EXAMPLES / "service.toml", "fairmon.toml")).absolute()
    config.write_text(config.read_text().replace("monitors.loans", "monitors.m") + 'intervention = "beta"\n')
    rows = example("simulated.py")["loans"](2000).rename_axis("loan_id")
    requests = rows[["income", "debt_ratio"]].to_dict("records")
    service = example("service.py")["Service"](config, lambda features: 1 - features["debt_ratio"] / 4)
    for loan_id, features in enumerate(requests):
        service.score(str(loan_id), features)
    rows.repaid.to_csv("outcomes.csv")
    rows.race.to_csv("applicants.csv")
    assert refresh(config).faults == []

    assert [dispatch(["retrain"]) < 2, dispatch(["models", "promote", "1", "--force", "--reason", "a trial"])] == [1, 0]
    service.poll()
    assert service.score("new", requests[0]) == load_promoted(config).predict_proba(rows[:1])[0, 1]
    assert dispatch(["models", "rollback", "--reason", "over"]) == 0
    service.poll()
    service.score("newer", requests[0])
    logged = pd.concat(pd.read_json(path, lines=True) for path in sorted(Path("logs").iterdir()))
    assert list(logged.model[-3:]) == ["original", "v1", "original"]
