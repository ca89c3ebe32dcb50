from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.interventions import load_model
from tests.support import simulated_log

pytestmark = pytest.mark.usefixtures("prefect")
RETRAIN = {"features": ["x", "segment"]}


@pytest.mark.parametrize("model", ["xgboost", pytest.param("mlp", marks=pytest.mark.needs(module="torch"))])
def test_an_incident_gets_one_model_judged_on_later_rows(project, model):
    rows = pd.concat([simulated_log(10_000, days=5), simulated_log(16_000, day=5, days=4, shift=1.2)])
    project.configure(retrain=RETRAIN | {"model": model})
    project.write("a.csv", rows)
    project.run()
    project.run()
    (record,) = project.sql("FROM models").itertuples()
    assert (record.version, record.status, record.gate) == (1, "candidate", "passed")
    assert record.trained_until < record.judged_from
    assert record.n_trained + record.n_judged == len(rows)

    later = rows[(rows.ts >= record.judged_from) & (rows.race == "C")]
    scores = load_model(record.artifact).predict_proba(later)[:, 1]
    assert record.incident_ecce_before == pytest.approx(fairmon.metrics.ecce(later.label, later.score))
    assert record.incident_ecce_after == pytest.approx(fairmon.metrics.ecce(later.label, scores), abs=1e-6)
    assert record.incident_ecce_after < record.incident_ecce_before / 3


def test_a_model_that_loses_accuracy_is_rejected_and_tried_again_only_with_more_rows(project):
    project.configure(retrain={"features": ["segment"]})
    project.write("a.parquet", simulated_log(8000, days=2, shift=1.2))
    (model,) = project.run().models
    assert (model["status"], model["gate"]) == ("rejected", "failed")
    assert "accuracy falls" in model["reason"]
    project.write("b.parquet", simulated_log(1000, day=2, shift=1.2))
    assert project.run().models == []
    project.write("c.parquet", simulated_log(4000, day=3, shift=1.2))
    assert [model["version"] for model in project.run().models] == [2]
    project.configure(retrain=RETRAIN)
    assert [model["gate"] for model in project.run().models] == ["passed"]


def test_a_drift_that_no_feature_shows_does_not_pass_the_gate(project):
    project.configure(retrain={"features": ["x"]})
    rows = simulated_log(12_000, days=3, shift=2)
    project.write("a.parquet", rows[(rows.race != "C") | (rows.id % 12 == 0)])
    assert project.run().models[0]["gate"] != "passed"


def test_retraining_waits_for_rows_later_than_those_it_would_train_on(project):
    project.configure(retrain=RETRAIN)
    project.write("a.parquet", simulated_log(8000, shift=1.2).assign(ts=datetime(2025, 1, 6)))
    summary = project.run()
    assert (len(summary.incidents.open), summary.models) == (1, [])


def test_windows_that_await_labels_are_not_trained_on(project):
    project.configure(retrain=RETRAIN)
    project.write("a.parquet", simulated_log(8000, days=2, shift=1.2))
    project.write("b.parquet", simulated_log(8000, day=2).assign(label=lambda rows: rows.label.replace(0, np.nan)))
    (model,) = project.run().models
    assert model["n_trained"] + model["n_judged"] == 8000
