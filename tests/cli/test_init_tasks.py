"""`init` and `check` on simulated logs of regression and multiclass models."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from fairmon.cli.main import dispatch
from fairmon.cli.onboarding.interview import Interview
from fairmon.cli.onboarding.proposal import propose
from tests.cli.test_init import LOG, counted, folder, init, refused, save  # noqa: F401
from tests.layouts import write_lines

N = 600
RANDOM = np.random.default_rng(0)
PEOPLE = LOG[["id", "ts", "race", "sex"]][::4].reset_index(drop=True)
PREDICTED = RANDOM.lognormal(9, 0.6, N).round(2)
TRUE = (PREDICTED * RANDOM.lognormal(-0.1, 0.45, N)).round(2)
P = softmax(2 * RANDOM.normal(size=(N, 3)), axis=1).round(4)
CHOSEN, TRUTH = P.argmax(axis=1), (RANDOM.random((N, 1)) > P.cumsum(axis=1)[:, :2]).sum(axis=1)
LEVELS = np.array(["low", "medium", "Very High"])
NAMED = {"p_low": P[:, 0], "p_medium": P[:, 1], "p_very_high": P[:, 2]}
BY_LEVEL = dict(zip(LEVELS, NAMED, strict=True))
YES_OR_NO = (RANDOM.random(N) < P[:, 0]).astype(int)


def proposed(*files, is_terminal=False, **given):
    interview = Interview(given, is_terminal)
    propose(interview, files, Path.cwd())
    assert interview.unsettled == []
    return interview


def assert_proposes(columns, expected, name="log.parquet"):
    interview = proposed(save(name, PEOPLE.assign(**columns)))
    assert {key: interview[key] for key in expected} == expected


def numbered(pattern):
    return {pattern.format(k): P[:, k] for k in range(3)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"y_pred": PREDICTED, "y_true": TRUE}, {"score": "y_pred", "label": "y_true", "favorable": 1}),
        ({"prediction": PREDICTED / 1e7, "label": TRUE / 1e7}, {"score": "prediction", "raw_score": None}),
        ({"prediction": PREDICTED - 9000, "target": TRUE - 9000}, {"label": "target"}),
        ({"predicted_price": PREDICTED, "price": TRUE, "churned": YES_OR_NO}, {"label": "price", "favorable": 0}),
        ({"estimated_wage": PREDICTED, "actual_wage": TRUE, "wage": TRUE}, {"label": "actual_wage", "favorable": 1}),
        ({"yhat": PREDICTED, "yhat_upper": PREDICTED * 2, "y": TRUE * YES_OR_NO}, {"score": "yhat", "label": "y"}),
        ({"predicted_log_price": np.log(PREDICTED), "actual_price": TRUE}, {"label": "actual_price"}),
        ({"predicted_limit": PREDICTED}, {"score": "predicted_limit", "label": None, "threshold": None}),
    ],
)
def test_amounts(columns, expected):
    assert_proposes(columns, {"task": "regression", **expected})


@pytest.mark.slow
@pytest.mark.parametrize(
    "columns",
    [
        {"prediction": PREDICTED, "label": YES_OR_NO},
        {"risk_score": CHOSEN * 3 + TRUTH, "defaulted": YES_OR_NO},
        {"score": P[:, 0], "label": YES_OR_NO, "expected_loss": PREDICTED, "actual_loss": TRUE},
        {"score": P[:, 0], "target_amount": TRUE},
        {"score": P[:, 0], "target_rate": P[:, 1]},
        {"score": P[:, 0], "approved": YES_OR_NO, "y": P[:, 1]},
        {"score": P[:, 0], "label": np.where(TRUTH == 2, -1, YES_OR_NO)},
        {"credit_score": PREDICTED, "defaulted": YES_OR_NO, "estimated_value": PREDICTED, "actual_value": TRUE},
        {"score": P[:, 0], "p_white": P[:, 0], "p_black": P[:, 1], "p_other": P[:, 2], "label": YES_OR_NO},
        {"score": P[:, 0], "label": YES_OR_NO, **numbered("share_{}")},
        {"score": P[:, 0], "label": YES_OR_NO, "decision": np.array(["approve", "refer", "decline"])[CHOSEN]},
    ],
)
def test_binary_logs_that_look_a_little_like_others(columns):
    interview = Interview({}, is_terminal=False)
    propose(interview, [save("log.parquet", PEOPLE.assign(**columns))], Path.cwd())
    assert interview["task"] is None and interview["score"] == next(iter(columns))


@pytest.mark.slow
@pytest.mark.parametrize(
    "columns",
    [
        {"hired": YES_OR_NO, "expected_salary": PREDICTED, "salary": TRUE},
        {"prediction": YES_OR_NO, "action": LEVELS[CHOSEN], "outcome": LEVELS[TRUTH]},
    ],
)
def test_a_decision_of_yes_or_no_keeps_its_log_binary(columns):
    assert_proposes(columns, {"task": None, "decision": next(iter(columns))})


@pytest.mark.parametrize(("values", "tasks"), [(PREDICTED, ["regression"]), (CHOSEN, ["multiclass", "regression"])])
def test_a_bare_prediction_is_asked_about(capsys, values, tasks):
    said = refused(capsys, save("log.parquet", PEOPLE.assign(prediction=values)))
    assert " or ".join(f"--task {task}" for task in [*tasks, "binary"]) in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (NAMED | {"label": LEVELS[TRUTH]}, {"class_scores": BY_LEVEL, "label": "label"}),
        (NAMED | {"p_max": P.max(axis=1), "triage": LEVELS[TRUTH]}, {"class_scores": BY_LEVEL, "label": "triage"}),
        (NAMED | {"pred": LEVELS[CHOSEN.clip(max=1)], "y": LEVELS[TRUTH]}, {"decision": "pred", "label": "y"}),
        (numbered("prob_{}") | {"y": TRUTH}, {"class_scores": {f"{k}": f"prob_{k}" for k in range(3)}}),
        (numbered("p{}") | {"y": TRUTH + 1}, {"class_scores": {f"{k + 1}": f"p{k}" for k in range(3)}}),
        (numbered("{}") | {"y": LEVELS[TRUTH]}, {"class_scores": dict(zip(LEVELS, "012", strict=True))}),
        (dict(zip(LEVELS, P.T, strict=True)) | {"y": LEVELS[TRUTH]}, {"class_scores": {x: x for x in LEVELS}}),
        (
            {"probs": list(P), "predicted": LEVELS[CHOSEN], "actual": LEVELS[TRUTH]},
            {"score": "probs", "classes": list(LEVELS), "decision": "predicted"},
        ),
        (
            {"probabilities": list(map(str, P.tolist())), "labels": str(LEVELS.tolist()), "truth": LEVELS[TRUTH]},
            {"score": "probabilities", "classes": list(LEVELS), "label": "truth"},
        ),
        (
            {"predicted_class": LEVELS[CHOSEN], "confidence": P.max(axis=1), "true_class": LEVELS[TRUTH]},
            {"score": None, "decision": "predicted_class", "classes": sorted(LEVELS)},
        ),
        (
            {"decision": np.array(["approve", "refer", "decline"])[CHOSEN]},
            {"favorable_classes": ["approve"], "unfavorable_classes": ["decline"]},
        ),
        (
            {"prediction": np.array(["low risk", "medium risk", "high risk"])[CHOSEN]},
            {"favorable_classes": ["low risk"], "unfavorable_classes": ["high risk"]},
        ),
        (NAMED | {"label": np.where(YES_OR_NO, "pending", LEVELS[TRUTH])}, {"class_scores": BY_LEVEL}),
        (
            {"probs": list(P), "label": np.where(np.arange(N) % 2, "pending", LEVELS[TRUTH])},
            {"classes": list(LEVELS)},
        ),
        *(
            ({"pred": LEVELS[CHOSEN], "y": np.where(YES_OR_NO, word, LEVELS[TRUTH])}, {"classes": sorted(LEVELS)})
            for word in ("pending", "None")
        ),
    ],
)
def test_classes(columns, expected):
    assert_proposes(columns, {"task": "multiclass", "favorable": None, **expected})


@pytest.mark.slow
@pytest.mark.parametrize("labels", [TRUTH.astype(float), LEVELS[TRUTH]], ids=["indexed", "words"])
def test_the_vectors_of_spark_ml(labels):
    def vectors(rows):
        return [{"type": 1, "size": None, "indices": None, "values": row} for row in rows]

    columns = {"rawPrediction": vectors(P * 100), "probability": vectors(P), "prediction": CHOSEN * 1.0}
    is_indexed = labels.dtype == float
    expected = {"classes": list("012" if is_indexed else LEVELS), "decision": "prediction" if is_indexed else None}
    assert_proposes(columns | {"label": labels}, {"score": "probability.values", **expected})


def sagemaker(answers, labels):
    def body(data):
        return {"data": data, "encoding": "JSON" if data[0] == "{" else "CSV"}

    capture, truth = [], []
    for row, answer, label in zip(PEOPLE.itertuples(), answers, labels, strict=True):
        request = json.dumps({"instances": [{"race": row.race, "sex": row.sex}]})
        event = {"eventId": f"e{row.id}", "inferenceTime": f"{row.ts.isoformat()}Z"}
        data = {"endpointInput": body(request), "endpointOutput": body(answer)}
        capture.append({"captureData": data, "eventMetadata": event})
        truth.append({"groundTruthData": body(str(label)), "eventMetadata": {"eventId": f"e{row.id}"}})
    return write_lines(Path("capture.jsonl"), capture), write_lines(Path("truth.jsonl"), truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "labels", "expected"),
    [
        (list(map(str, PREDICTED)), TRUE, {"task": "regression", "score": "predictions"}),
        ([",".join(map(str, row)) for row in P], TRUTH, {"score": "predictions", "classes": ["0", "1", "2"]}),
        (
            [json.dumps({"predictions": [{"score": p, "predicted_label": p.index(max(p))}]}) for p in P.tolist()],
            TRUTH,
            {"score": "predictions.score", "decision": "predictions.predicted_label"},
        ),
    ],
)
def test_sagemaker(answers, labels, expected):
    init(*sagemaker(answers, labels), **expected, label="label")


@pytest.mark.slow
def test_amounts_with_late_labels_in_another_file_run_unedited(capsys):
    known = pd.DataFrame({"id": PEOPLE.id, "settled": TRUE, "closed_on": PEOPLE.ts + pd.Timedelta(days=9)})[::2]
    files = save("log.csv", PEOPLE.assign(quoted_premium=PREDICTED)), save("claims.csv", known)
    init(*files, task="regression", label="settled", label_delay="9d", favorable=0)
    assert "GUESS, from the word 'quoted_premium': people want less" in capsys.readouterr().out
    assert dispatch(["check"]) == 0
    assert "People want lower amounts" in " ".join(capsys.readouterr().out.split())
    assert counted() == (N, N // 2)
    save("claims.csv", known.assign(settled=YES_OR_NO[::2]))
    assert dispatch(["check"]) == 2
    assert "holds only 0 and 1" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_classes_with_labels_in_another_file_run_unedited(capsys):
    known = pd.DataFrame({"id": PEOPLE.id, "final": LEVELS[TRUTH]})
    init(save("log.csv", PEOPLE.assign(**NAMED)), save("reviews.csv", known), class_scores=BY_LEVEL, label="final")
    assert "Until you set favorable_classes" in " ".join(capsys.readouterr().out.split())
    assert dispatch(["check"]) == 0
    assert "Only calibration and accuracy are checked for" in " ".join(capsys.readouterr().out.split())
    assert counted() == (N, N)


@pytest.mark.slow
def test_one_class_against_the_rest_keeps_its_label_and_decision():
    log = save("log.csv", PEOPLE.assign(prediction=LEVELS[CHOSEN], label=LEVELS[TRUTH]))
    init(log, "--positive", "low", "--against-rest", decision="prediction", label="label")
    assert counted() == (N, N)


@pytest.mark.slow
@pytest.mark.parametrize("is_joined", [False, True])
def test_classes_in_the_wrong_order_are_pointed_out(capsys, is_joined):
    rows = PEOPLE.assign(probs=list(P), label=LEVELS[TRUTH])
    tables = [rows.drop(columns="label"), rows[["id", "label"]]] if is_joined else [rows]
    files = [save(name, table) for name, table in zip(("log.parquet", "truth.csv"), tables, strict=False)]
    init(*files, "--score", "probs", "--classes", *LEVELS[::-1])
    assert "in the order 'low', 'medium', 'Very High'" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        (NAMED, "--class-order from the least wanted"),
        ({name: 100 * p for name, p in NAMED.items()}, "add up to 100"),
        ({"probs": list(P), "label": LEVELS[RANDOM.permutation(TRUTH)]}, "Add --classes"),
        ({"prediction": CHOSEN, "label": LEVELS[TRUTH]}, "Write the classes alike"),
        ({"credit_limit": PREDICTED}, "--task regression --score credit_limit"),
    ],
)
def test_what_the_rows_cannot_settle_is_named(capsys, columns, advice):
    assert advice in refused(capsys, save("log.parquet", PEOPLE.assign(**columns)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "typed", "expected"),
    [
        ({"y_pred": PREDICTED, "y_true": TRUE}, ["", "0"], {"favorable": 0}),
        (NAMED, ["low, medium", "very high, MEDIUM, low"], {"class_order": ["very_high", "medium", "low"]}),
        (NAMED, ["", "low", "low", "medium"], {"favorable_classes": ["low"], "unfavorable_classes": ["medium"]}),
    ],
)
def test_a_terminal_asks_for_the_direction_until_it_is_answered(monkeypatch, columns, typed, expected):
    settled = {"time": "ts", "groups": ["race"], "id": "id", "window": "week"}
    settled |= {"score": "y_pred", "label": "y_true"} if "y_pred" in columns else {}
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed) + "\n"))
    interview = proposed(save("log.parquet", PEOPLE.assign(**columns)), is_terminal=True, **settled)
    assert {key: interview[key] for key in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize("columns", [{"y_pred": PREDICTED, "y_true": TRUE}, NAMED | {"y": LEVELS[TRUTH]}])
def test_a_table_with_no_time_gets_an_audit_command_that_runs(capsys, columns):
    assert dispatch(["init", save("log.csv", PEOPLE.drop(columns="ts").assign(**columns))]) == 2
    assert dispatch(shlex.split(capsys.readouterr().out)[1:]) == 0
