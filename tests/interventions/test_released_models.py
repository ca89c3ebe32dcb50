"""Models that the first release saved, from simulated rows: see write_released_models.py."""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from scipy import sparse

from fairmon.interventions import artifacts, load_model, save_model
from fairmon.registry import mlflow_copy
from fairmon.registry.serving import ServedModel


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).with_name("released_models.zip"), folder)
    return folder, pd.read_csv(folder / "rows.csv"), json.loads((folder / "expected.json").read_text())


def test_each_gives_the_same_scores_also_when_it_is_saved_again(released, tmp_path):
    folder, rows, expected = released
    inputs = {"features": rows[["x", "count", "kind"]], "numbers": rows[["x", "count"]], "scores": rows[["score"]]}
    inputs["sparse"] = sparse.csr_matrix(inputs["numbers"])
    for name, saved in expected.items():
        if "LGBM" in name and not find_spec("lightgbm"):
            continue
        save_model(load_model(folder / name / "model.json"), tmp_path / name / "model.json")
        for model in (load_model(home / name / "model.json") for home in (folder, tmp_path)):
            groups = {"sensitive_features": rows.race} if model.group_data == "inference" else {}
            scores = model.predict_proba(inputs[saved["input"]], **groups)[:, 1]
            assert scores.tolist() == pytest.approx(saved["scores"], rel=1e-12, abs=0), name


def test_they_hold_every_class_that_a_released_file_can_name(released):
    unreleased = {"Link", "Recalibration", "Refit"}
    texts = " ".join(path.read_text() for path in released[0].glob("*/*.fairmon.json"))
    assert set(re.findall(r'"kind": "(\w+)"', texts)) == set(artifacts._KINDS) - unreleased


def test_a_registry_version_is_served_directly_and_through_the_module_that_mlflow_copies_name(released):
    folder, rows, expected = released
    scores = expected["group_feature-xgboost"]["scores"]
    assert ServedModel.load(folder / "served").predict(rows).tolist() == [score > 0.4 for score in scores]
    assert mlflow_copy.__name__ == "fairmon.registry.mlflow_copy"
    assert mlflow_copy._load_pyfunc(str(folder / "served")).predict(rows).tolist() == pytest.approx(scores)
