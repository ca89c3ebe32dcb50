"""A score that is the confidence in whichever class was predicted."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.cli.main import dispatch
from fairmon.config.options import spec_from
from fairmon.ingest.sample import read_rows
from tests.support import assert_same

OPTIONS = {"groups": "sex", "score": "score", "label": "label"}


def simulated(n, a=2, b=3, seed=0):
    chance = np.random.default_rng(seed)
    score = chance.beta(a, b, n)
    columns = {"score": score, "label": (chance.random(n) < score) * 1, "prediction": (score > 0.5) * 1}
    return pd.DataFrame(
        {"ts": pd.date_range("2025-01-01", periods=n, freq="h"), "sex": chance.choice([*"FM"], n), **columns}
    )


def as_confidence(rows):
    return rows.assign(score=np.maximum(rows.score, 1 - rows.score))


@pytest.mark.parametrize(
    ("n", "a", "b", "decision"),
    [(150, 2, 3, "prediction"), (5000, 3, 1, "prediction"), (500, 0.2, 0.2, "prediction"), (2000, 2, 3, None)],
)
def test_it_is_refused_until_it_is_declared(n, a, b, decision):
    rows = as_confidence(simulated(n, a, b))
    with pytest.raises(fairmon.InputError, match=r"--score-of predicted.*--score-of positive"):
        fairmon.audit(rows, decision=decision, **OPTIONS)
    with pytest.raises(fairmon.InputError, match="--score-of predicted"):
        read_rows(rows, spec_from(decision=decision, **OPTIONS))
    assert fairmon.audit(rows, decision=decision, score_of="positive", **OPTIONS).rows[0].n == n


@pytest.mark.parametrize(
    ("labels", "decisions", "options"),
    [
        ([0, 1], [False, True], {}),
        (["ok", "fraud"], ["OK", "Fraud"], {"positive": "fraud"}),
        (["ok", "fraud"], [0, 1], {"positive": "fraud"}),
        ([1, 0], [1, 0], {"positive": 0}),
        ([0, 1], ["pass", "stop"], {"selected": "stop"}),
        ([0, 1], [None, "X"], {"missing_decision": 0}),
        ([0, 1], ["no", None], {"missing_decision": 1}),
    ],
)
def test_declared_it_gives_the_probabilitys_figures(labels, decisions, options):
    rows = simulated(300)
    coded = rows.assign(label=[labels[k] for k in rows.label], prediction=[decisions[k] for k in rows.prediction])
    found = fairmon.audit(as_confidence(coded), decision="prediction", score_of="predicted", **OPTIONS, **options)
    assert_same(found.metrics, fairmon.audit(rows, **OPTIONS).metrics)


@pytest.mark.parametrize("seed", range(3))
def test_honest_scores_that_are_never_under_a_half_are_audited(seed):
    chance, rows = np.random.default_rng(seed), simulated([100, 1000, 8000][seed], seed=seed)
    approved = rows[rows.score > 0.5]
    overrated = approved.assign(label=(chance.random(len(approved)) < approved.score - 0.2) * 1)
    reviewed = approved.assign(prediction=approved.label ^ (chance.random(len(approved)) < 0.1))
    common = simulated(len(rows), 60, 5, seed).assign(prediction=lambda rows: (rows.score > 0.9) * 1)
    for log in (approved, overrated, reviewed, common):
        for decision in (None, "prediction"):
            assert fairmon.audit(log, decision=decision, **OPTIONS).rows[0].n == len(log)


def test_init_declares_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_confidence(simulated(600)).to_csv("a.csv", index=False)
    assert not dispatch(["init", "a.csv", "--no-input"])
    monitor = tomllib.loads((tmp_path / "fairmon.toml").read_text())["monitors"]["a"]
    assert monitor["score_of"] == "predicted" and not monitor.keys() & {"positive", "selected"}
