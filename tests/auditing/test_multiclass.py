"""Multiclass audits: figures against oracles, verdicts, and what pages say and withhold."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import fairmon
from fairmon.cli.main import dispatch
from fairmon.config.class_specs import class_specs, overall_spec
from fairmon.errors import InputError
from fairmon.report.multiclass.view import ModelView
from tests.simulation.classes import CLASSES, Setting, by_class, errors, triage
from tests.support import COLUMNS, assert_same, simulated_log

ROWS = triage(shift=2)
PREDICTED = {"groups": ["race"], "task": "multiclass", "decision": "given"}
FLAGS = ["--group", "race", "--label", "y", "--class-score", *(f"{name}=p_{name}" for name in CLASSES)]


def of_class(table, name):
    return table[table.class_name == name].drop(columns="class_name").reset_index(drop=True)


def figure(result, name, metric, race):
    table = result.metrics[result.metrics.class_name.isna() if name is None else result.metrics.class_name == name]
    (value,) = table[(table.metric == metric) & table.group_values.map([race].__eq__)].value
    return value


def from_confusion(tables):
    """Rows with these counts of (true, predicted) classes, by group."""
    return pd.DataFrame(
        [(race, f"c{j}", f"c{k}") for race, n in tables.items() for (j, k), m in np.ndenumerate(n) for _ in range(m)],
        columns=["race", "y", "given"],
    )


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"weight": "w", "person": "who", "segments": "sex", "controls": "age"}, marks=pytest.mark.slow)],
)
def test_each_class_has_the_figures_of_a_binary_audit(options):
    classes = ["a", "b", "c", "d"]
    rows = triage(1500, classes, shift=1).assign(y=lambda rows: rows.y.mask(rows.index % 400 == 0))
    result = fairmon.audit(rows, **by_class(classes), class_order=classes, **options)
    for name, members, favorable in (("a", "a", 0), ("d", "d", 1), ("c or better", "cd", 1)):
        binary = rows.assign(
            s=rows[[f"p_{each}" for each in members]].sum(axis=1).clip(upper=1),
            y=rows.y.isin(list(members)).astype(float).mask(rows.y.isna()),
            d=rows.given.isin(list(members)),
        )
        alone = fairmon.audit(binary, groups="race", score="s", label="y", decision="d", favorable=favorable, **options)
        assert alone.metrics.class_name.isna().all() and alone.checks.class_name.isna().all()
        assert_same(of_class(result.metrics, name), alone.metrics.drop(columns="class_name"))
        kept = ["check_name", "group_values", "observed", "tolerance", "reference", "n"]
        assert_same(of_class(result.checks, name)[kept], alone.checks[kept])
        assert_same(of_class(result.controls, name), alone.controls.drop(columns="class_name"))
    assert [(count.fate, count.n) for count in result.rows] == [("used", len(rows))]


@pytest.mark.parametrize("weight", [None, "w"])
def test_rates_accuracy_and_confusion_equal_scikit_learn(weight):
    result, own = fairmon.audit(ROWS, **by_class(), weight=weight), ROWS[ROWS.race == "B"]
    weights = {"sample_weight": own[weight] if weight else None}
    exactly = lambda expected: pytest.approx(expected, abs=1e-9)  # noqa: E731
    precision, recall, *_ = sk.precision_recall_fscore_support(own.y, own.given, labels=CLASSES, **weights)
    assert [figure(result, name, "ppv", "B") for name in CLASSES] == exactly(precision)
    assert [figure(result, name, "tpr", "B") for name in CLASSES] == exactly(recall)
    assert figure(result, "soon", "auc", "B") == exactly(sk.roc_auc_score(own.y == "soon", own.p_soon, **weights))
    assert figure(result, None, "accuracy", "B") == exactly(sk.accuracy_score(own.y, own.given, **weights))
    table = result.confusion[result.confusion.group_values.map(["B"].__eq__)]
    n, share = (table.pivot(index="true_class", columns="predicted_class", values=name) for name in ("n", "share"))
    assert (n.to_numpy() == sk.confusion_matrix(own.y, own.given)).all()
    assert share.to_numpy() == exactly(sk.confusion_matrix(own.y, own.given, normalize="true", **weights))


@pytest.mark.slow
def test_rates_from_predicted_classes_alone_equal_fairlearn():
    fairlearn = pytest.importorskip("fairlearn.metrics")
    result = fairmon.audit(ROWS, **PREDICTED, label="y", favorable_classes=["urgent"])
    rates = {"selection_rate": fairlearn.selection_rate, "fpr": fairlearn.false_positive_rate}
    for name in CLASSES:
        frame = fairlearn.MetricFrame(
            metrics=rates, y_true=(ROWS.y == name) * 1, y_pred=(ROWS.given == name) * 1, sensitive_features=ROWS.race
        )
        for metric, race in product(rates, "ABC"):
            assert figure(result, name, metric, race) == pytest.approx(frame.by_group[metric][race], abs=1e-9)


def test_directions_choose_the_checks_and_all_share_one_budget():
    result = fairmon.audit(ROWS, **by_class(), favorable_classes=["URGENT"])
    checks = result.checks.fillna({"class_name": ""}).groupby("class_name").check_name.agg(set)
    assert checks["soon"] == {"calibration", "accuracy_gap"} and checks[""] == {"accuracy_gap"}
    assert checks["urgent"] == {"calibration", "independence", "separation", "four_fifths"}
    assert sum(spec.budget_share for spec in [*class_specs(result.spec), overall_spec(result.spec)]) == pytest.approx(1)
    said = " ".join(str(result).split())
    assert result.failed and "no stated direction" in said and "routine and soon. Say which" in said
    assert said.count("What to do") == 1 and "1. Class urgent: " in said and "urgent as " in said
    with pytest.raises(InputError, match=r"four_fifths needs a class with a direction.*--favorable-class"):
        fairmon.audit(ROWS, **by_class(), checks=["four_fifths"])


def test_checking_nothing_is_no_pass():
    result = fairmon.audit(ROWS, **PREDICTED)
    assert str(result).startswith("NOTHING CHECKED: give a label, or a direction") and result.checks.empty
    assert "Nothing was checked" in result.to_markdown() and fairmon.audit(ROWS, **PREDICTED, strict=True).failed


def test_errors_that_are_spread_over_many_classes_fail_overall_accuracy():
    rows = from_confusion({"A": np.eye(10, dtype=int) * 180 + 2, "B": np.eye(10, dtype=int) * 120 + 8})
    result = fairmon.audit(rows, **PREDICTED, label="y")
    assert set(result.checks.dropna(subset="class_name").status) == {"pass"}
    assert result.failed and "All classes: " in str(result) and figure(result, None, "accuracy", "B") == 0.64


def test_a_rare_class_that_is_missed_for_one_group_is_told():
    rows = from_confusion(
        {"A": [[1500, 9, 0], [9, 1500, 0], [3, 3, 54]], "B": [[1500, 9, 0], [9, 1500, 0], [50, 4, 6]]}
    )
    said = " ".join(str(fairmon.audit(rows, **PREDICTED, label="y")).split())
    assert "leave out 1 large gap" in said and "are classed as c2 10.0% of the time, against 90.0%" in said


@pytest.mark.slow
def test_false_failures_stay_within_one_budget():
    found = errors(Setting("every class", 4, 1000, 2, "independent"), 4e5)
    assert found["fail"] <= 0.05 * found["audits"]
    assert 0 < found["pass, independence"] <= 0.07 * found["verdicts, independence"]


def people_whom_subtraction_reveals(rows, view):
    """The fewest people about whom some combination of the shown figures tells, among one or two lines of the table."""
    classes, races = view.audit.spec.classes, sorted(set(rows.race))
    race, true, given = np.indices((len(races), len(classes), len(classes))).reshape(3, -1)
    sums = []
    for group, (_, values) in enumerate(view.groups.keys):
        inside = race == races.index(values[0]) if values else race >= 0
        if view.overall.shown.metric("accuracy")[group]:
            sums.append(inside & (true == given))
        for k, each in enumerate(view.by_class):
            if each.shown.metric("selection_rate")[group]:
                sums.append(inside & (given == k))
            if each.shown.metric("tpr")[group]:
                sums += [inside & (given == k) & (true == k), inside & (given == k) & (true != k)]
            if view.shown_lines[group, k]:
                sums += [inside & (true == k) & (given == j) for j in range(len(classes))]
    sums = np.array(sums, float).reshape(-1, len(race))
    line = race * len(classes) + true
    people = pd.crosstab(rows.race, rows.y).reindex(columns=classes, fill_value=0).to_numpy().ravel()
    exists = people[line] > 0
    revealed = [
        people[list({a, b})].sum()
        for a, b in product(np.flatnonzero(people), repeat=2)
        if a <= b and people[list({a, b})].sum() < 11
        if np.linalg.matrix_rank(sums[:, exists & (line != a) & (line != b)]) < np.linalg.matrix_rank(sums[:, exists])
    ]
    return min(revealed, default=np.inf)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 25))])
def test_no_figures_that_travel_combine_into_one_about_a_few_people(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([0.6, 20], (3, 4, 1), p=[0.25, 0.75])
    rows = from_confusion(dict(zip("ABC", random.poisson(sizes * np.ones(4)), strict=True)))
    view = ModelView.of(fairmon.audit(rows, **PREDICTED, label="y", classes=["c0", "c1", "c2", "c3"]), exact=False)
    assert view.shown_lines.any() and people_whom_subtraction_reveals(rows, view) >= 11


def test_a_small_line_is_withheld_with_its_cover_but_exact_in_the_terminal():
    rows = from_confusion({"A": [[90, 6, 4], [8, 70, 2], [5, 5, 50]], "B": [[90, 6, 4], [3, 31, 3], [4, 0, 3]]})
    result = fairmon.audit(rows, **PREDICTED, label="y")
    assert all(share in str(result) and share not in result.page("html").html() for share in ("57.1%", "83.8%"))
    assert "\N{DAGGER}" in result.to_markdown() and "90.0%" in result.to_markdown()
    # Seventy rows about seven people are as few.
    many = pd.concat([rows.assign(who=rows.index)] * 10)
    assert "57.1%" not in fairmon.audit(many, **PREDICTED, label="y", person="who").to_markdown()


@pytest.mark.parametrize(
    "form", ["json", "csv", *(pytest.param(x, marks=pytest.mark.slow) for x in ("markdown", "html"))]
)
def test_every_format_names_the_class(form, tmp_path, capsys):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    assert dispatch(["audit", str(tmp_path / "rows.csv"), *FLAGS, "--format", form]) == 1
    out = capsys.readouterr().out
    if form == "json":
        found = json.loads(out)
        assert {row["class_name"] for row in found["checks"]} == {*CLASSES, None}
        assert (
            sum(row["n"] for row in found["confusion"] if not row["attributes"]) == found["rows"][0]["n"] == len(ROWS)
        )
    else:
        assert ("segment,class_name" if form == "csv" else "Class urgent: Scores are too low") in out


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [3, 30])
@pytest.mark.parametrize("options", [{}, {"label": None}, {"segments": "sex", "controls": "age", "weight": "w"}])
def test_a_report_stays_one_page(n_classes, options, tmp_path):
    classes = [f"<c{k}>" for k in range(n_classes)]
    rows = triage(4000, classes, shift=4)
    result = fairmon.audit(rows, **by_class(classes) | options, favorable_classes=classes[-1])
    result.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 5e6 and "&lt;c0&gt;" in page and len(str(result).splitlines()) < 200


def test_what_is_for_binary_models_is_refused_by_name(tmp_path, capsys):
    with pytest.raises(InputError, match="compliance tables cannot go with a multiclass model"):
        fairmon.audit(ROWS, **PREDICTED).adverse_impact()
    assert dispatch(["compliance", "rows.csv", "--group", "race", "--task", "multiclass", "--decision", "given"]) == 2
    assert "compliance tables cannot go with a multiclass model" in capsys.readouterr().err


@pytest.mark.slow
def test_studies_refuse_it_by_name(capsys):
    assert dispatch(["study", "rows.csv", *FLAGS]) == 2
    assert "cannot go with a multiclass model" in capsys.readouterr().err


@pytest.mark.slow
def test_an_expectation_judges_every_class():
    from fairmon import checks
    from tests.checks.test_expectations import validate

    found = validate(checks.ExpectGroupCalibration(tolerance="auto", **by_class()), ROWS)
    expected = fairmon.audit(ROWS, **by_class()).checks.query("check_name == 'calibration'").status.value_counts()
    assert not found.success and {k: n for k, n in found.result["observed_value"].items() if n} == expected.to_dict()
    assert "race=B, class urgent" in " ".join(found.result["details"]["reasons"])
    assert not validate(checks.ExpectFourFifths(tolerance=0.8, **PREDICTED, favorable_classes="urgent"), ROWS).success
    assert validate(checks.ExpectFourFifths(tolerance=0.8, **PREDICTED, favorable_classes="soon"), triage()).success


def test_other_tasks_have_no_class():
    found = fairmon.audit(simulated_log(300), groups="race", **COLUMNS).to_dict()
    assert {row["class_name"] for name in ("metrics", "checks") for row in found[name]} == {None}
