"""Class scores and the words for classes, as users save them, and one class against the rest."""

import json

import numpy as np
import pytest

import fairmon
from fairmon.errors import InputError
from tests.simulation.classes import CLASSES, by_class, triage
from tests.support import assert_same, simulated_log

ROWS = triage(600)
SCORES = [f"p_{name}" for name in CLASSES]
LISTED = {"groups": "race", "label": "y", "task": "multiclass", "score": "probs", "classes": CLASSES}
PREDICTED = {"groups": "race", "label": "y", "task": "multiclass", "decision": "given"}
URGENT = {"groups": "race", "label": "y", "score": "p_urgent", "positive": "urgent"}
CODES = {name: k for k, name in enumerate(CLASSES)}


def with_lists(rows, write=list):
    return rows.assign(probs=[write(each) for each in rows[SCORES].to_numpy().tolist()])


def with_first(column, *values):
    return ROWS.assign(**{column: [*values, *ROWS[column][len(values) :]]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.parquet", list),
        ("rows.jsonl", list),
        ("rows.csv", json.dumps),
        ("rows.csv", np.array),
        ("rows.csv", lambda each: list(np.array(each))),
        (None, np.array),
    ],
)
def test_a_list_of_scores_reads_as_its_columns_do(name, write, tmp_path):
    rows = ROWS.round(6)
    data = listed = with_lists(rows, write)
    if name:
        save = {"parquet": listed.to_parquet, "csv": listed.to_csv}.get(name.split(".")[1])
        save(data := tmp_path / name) if save else listed.to_json(data := tmp_path / name, orient="records", lines=True)
    assert_same(fairmon.audit(data, **LISTED).metrics, fairmon.audit(rows, **by_class()).metrics)


@pytest.mark.parametrize("odd", [[0.5, 0.5], [0.5, 0.5, 0.0, 0.0]])
@pytest.mark.parametrize("write", [list, pytest.param(json.dumps, marks=pytest.mark.slow)])
def test_a_list_of_another_length_is_refused(odd, write):
    rows = with_lists(ROWS, write)
    with pytest.raises(InputError, match=r"1 value in column 'probs' .* row 600\) is not a list of 3 probabilities"):
        fairmon.audit(rows.assign(probs=[*rows.probs[:-1], write(odd)]), **LISTED)


def test_spellings_and_codes_name_the_same_classes():
    expected = fairmon.audit(ROWS, **by_class(), decision="given").metrics.value
    untidy = ROWS.assign(y=ROWS.y.mask(ROWS.index % 2 == 0, ROWS.y.str.upper() + " "), given=ROWS.given.str.title())
    coded = ROWS.assign(y=ROWS.y.map(CODES) * 1.0, given=ROWS.given.map(CODES).map("{:.3e}".format))
    for rows, options in ((untidy, {}), (coded, {"class_scores": dict(enumerate(SCORES))})):
        found = fairmon.audit(rows, **by_class() | options, decision="given").metrics.value
        assert np.allclose(found, expected, rtol=0, atol=1e-12, equal_nan=True)


def test_none_is_a_class_among_words():
    rows = ROWS.replace("routine", "none")
    assert fairmon.audit(rows, **PREDICTED).spec.classes == ("none", "soon", "urgent")
    assert_same(*(fairmon.audit(each, **URGENT, against_rest=True).metrics for each in (rows, ROWS)))


def test_a_tie_goes_to_the_first_class_and_a_blank_score_rejects_its_row_once():
    rows = ROWS.assign(p_routine=0.2, p_soon=0.4, p_urgent=[None, np.nan, *[0.4] * 598])
    result = fairmon.audit(rows, **by_class())
    assert set(result.confusion.predicted_class) == {"soon"} and "in a tie the first listed" in result.rules[0]
    assert {count.fate: count.n for count in result.rows} == {"used": 598, "rejected": 2}


@pytest.mark.parametrize("digits", [1, 2])
def test_rounded_probabilities_are_fine(digits):
    assert fairmon.audit(ROWS.round(digits), **by_class()).rows[0].n == len(ROWS)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS.assign(**np.log(ROWS[SCORES])), by_class(), "outside 0 to 1. .* softmax"),
        (ROWS.assign(**ROWS[SCORES] * 100), by_class(), "outside 0 to 1. .* % sign"),
        (ROWS, by_class(CLASSES[:2]), r"'p_routine \+ p_soon' .* are not 1. .* Is a class left out"),
        (with_first("p_soon", "high").astype(str), by_class(), r"\('high' in row 1\) is not a number"),
        (ROWS.rename(columns={"p_soon": "p_urgent", "p_urgent": "p_soon"}), by_class(), "'soon' follows p_urgent"),
        (with_lists(ROWS), LISTED | {"classes": ["soon", "urgent", "routine"]}, "order 'routine', 'soon', 'urgent'"),
        (with_lists(ROWS, lambda each: each[:2]), LISTED, "'probs' is not a list of 3 probabilities"),
        (ROWS.assign(y=ROWS.y.map(CODES)), by_class(), "classes are 'routine'.* --class-score 0=COL"),
        (with_first("y", "urgnet", "urgnet"), by_class(), r"'urgnet' \(2 rows\).* Is 'urgent' meant"),
        (with_first("given", "later"), by_class() | {"decision": "given"}, r"decision column .* 'later' \(1 row\)"),
        (with_first("y", "later"), PREDICTED, r"'later' \(1 row\), which may be no class"),
        (with_first("given", *["unknown"] * 50), PREDICTED, r"'unknown' \(50 rows\), which may be no class"),
        (ROWS.assign(y=ROWS.y.map(CODES)), PREDICTED, "Write the classes alike"),
        (ROWS.assign(given=ROWS.index), PREDICTED, "over 100 classes"),
        (ROWS, PREDICTED | {"favorable_classes": "urgnet"}, "no class 'urgnet'. Did you mean 'urgent'"),
        (ROWS, URGENT, "audit 'urgent' against the rest with --against-rest .* --task multiclass"),
        (ROWS, {"groups": "race", "decision": "given"}, "Correct them.* If these are classes.* --task multiclass"),
        (with_first("y", "declined to say"), URGENT | {"against_rest": True}, "which may be no class"),
        (ROWS.assign(y=ROWS.index % 12), URGENT | {"positive": 3}, "audit 3 against the rest"),
        (with_first("y", "unknown"), URGENT | {"against_rest": True}, r"'unknown' \(1 row\), which may be no class"),
        (with_first("y", "urgnet"), URGENT | {"against_rest": True}, r"'urgnet' \(1 row\), which may be no class"),
        (ROWS, URGENT | {"against_rest": True, "positive": "later"}, "has no 'later'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, options, message):
    with pytest.raises(InputError, match=message):
        fairmon.audit(rows, **options)


def test_scores_that_seem_swapped_can_be_vouched_for():
    swapped = ROWS.rename(columns={"p_soon": "p_urgent", "p_urgent": "p_soon"})
    assert fairmon.audit(swapped, **by_class(), score_of="positive").failed


@pytest.mark.parametrize("stray", [["urgnet"] * 2, ["unknown"] * 100])
def test_a_stray_third_value_is_not_offered_as_a_class(stray):
    with pytest.raises(InputError, match="Correct them") as error:
        fairmon.audit(with_first("y", *stray).replace("soon", "routine"), **URGENT)
    assert "against" not in str(error.value)


def test_one_class_against_the_rest_is_a_binary_audit_of_it():
    found = fairmon.audit(ROWS, **URGENT, decision="given", against_rest=True)
    binary = ROWS.assign(y=ROWS.y == "urgent", given=ROWS.given == "urgent")
    assert_same(found.metrics, fairmon.audit(binary, **URGENT | {"positive": None}, decision="given").metrics)
    assert "The label is 1 when y is 'urgent', and 0 for every other class: 'routine', 'soon'." in found.rules


@pytest.mark.parametrize(
    ("word", "options"),
    [("Declined", {}), ("not_selected", {}), pytest.param("NA", {"known": "NA"}, marks=pytest.mark.slow)],
)
def test_a_class_may_read_like_a_refusal_to_answer(word, options):
    rows = ROWS.replace("routine", word)
    found = fairmon.audit(rows, **PREDICTED | {"label": None}, **options).confusion
    assert found.n[(found.predicted_class == word) & (found.attributes.str.len() == 0)].sum() == sum(rows.given == word)
    assert_same(*(fairmon.audit(each, **URGENT, against_rest=True, **options).metrics for each in (rows, ROWS)))


@pytest.mark.slow
def test_a_class_that_an_option_names_is_real():
    rows = ROWS.replace("urgent", "NA")
    assert_same(
        fairmon.audit(rows, **URGENT | {"positive": "NA"}, against_rest=True).metrics,
        fairmon.audit(ROWS, **URGENT, against_rest=True).metrics,
    )
    assert fairmon.audit(rows, **PREDICTED, favorable_classes="NA").spec.classes == ("NA", "routine", "soon")


@pytest.mark.slow
def test_pending_is_a_class_only_if_the_model_predicts_it():
    for options in (PREDICTED, URGENT | {"against_rest": True}):
        with pytest.raises(InputError, match=r"'pending' \(100 rows\), which may be no class"):
            fairmon.audit(with_first("y", *["pending"] * 100), **options)
    for label in ("y", None):
        assert "pending" in fairmon.audit(ROWS.replace("soon", "pending"), **PREDICTED | {"label": label}).spec.classes


@pytest.mark.slow
def test_a_monitor_takes_one_class_against_the_rest(project):
    rest = np.array(["routine", "soon", "later"])
    for day in (0, 1):
        rows = simulated_log(900, day=day, seed=day)
        label = np.where(rows.label == 1, "urgent", rest[np.arange(900) % (2 + day)]).astype(object)
        label[:day] = "urgnet"
        project.configure(positive="urgent", against_rest=True)
        project.write(f"{day}.csv", rows.assign(label=label))
        project.refresh()
    rates = project.sql("SELECT value, n FROM group_metrics WHERE metric = 'base_rate' AND attributes = [] ORDER BY n")
    assert list(rates.n) == [899, 900] and rates.value[0] == pytest.approx(rows.label[1:].mean())


@pytest.mark.slow
def test_a_study_takes_one_class_against_the_rest(tmp_path):
    options = {"groups": "race", "label": "y", "features": SCORES, "models": "xgboost", "methods": [], "trials": 1}
    rows = triage(2000)
    found, expected = (
        fairmon.study.compare_methods(data, **options, cache=tmp_path, **reading)
        for data, reading in (
            (rows, {"positive": "urgent", "against_rest": True}),
            (rows.assign(y=rows.y == "urgent"), {}),
        )
    )
    assert found.n_rows == len(rows) and list(found.methods.accuracy) == list(expected.methods.accuracy)
