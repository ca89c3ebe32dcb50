import json
import pickle
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.wording import describe
from fairmon.monitor.assessment import store_assessment
from fairmon.monitor.samples import sample_rows
from fairmon.registry.retraining.schedule import mature_labels
from fairmon.store.private import open_store
from tests.retraining_support import CALIBRATOR, run
from tests.support import Project, assert_same, simulated_log

DAYS = [datetime(2025, 1, 6) + timedelta(days=k) for k in range(40)]
CHECKS = {"independence": 0.3}


def expect(kind, severity="critical", **kwargs):
    return {"type": f"expect_{kind}", "kwargs": kwargs, "severity": severity}


IN_RANGE = expect("column_values_to_be_between", column="income", min_value=0, max_value=500)


def save_suite(project, *expectations):
    (project.folder / "suite.json").write_text(json.dumps({"name": "mine", "expectations": expectations}))


def with_suite(folder, *expectations, **keys):
    project = Project(folder, **{"suite": "suite.json", "checks": CHECKS} | keys)
    save_suite(project, *expectations)
    return project


def day(k, n=600, *, bad=0):
    rows = simulated_log(n, day=k)
    return rows.assign(income=np.where(np.arange(n) < bad, 987654.25, 100 + rows.x.round(2)))


def outcomes(project):
    found = project.sql("FROM expectation_results ORDER BY window_start, number")
    return [None if pd.isna(success) else bool(success) for success in found.success]


def incidents(project, table="incidents"):
    with open_store(project.store, "m") as store:
        return [incident for incident in stored_incidents(store, table) if incident.kind == "suite"]


def passing_days(project):
    return list(project.sql("SELECT DISTINCT window_start AS w FROM check_results WHERE status = 'pass' ORDER BY 1").w)


def headline_causes(project):
    with open_store(project.store, "m") as store:
        store_assessment(store, load_project(project.config).monitor("m"), DAYS[-1])
        return set(store.tuples("SELECT status, cause, first_window FROM own(recent_verdicts)"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("{", "is not JSON"),
        ("[]", "not a suite"),
        ([], "empty"),
        ([{"expectation_type": "expect_column_to_exist"}], 'needs a "type"'),
        ([IN_RANGE | {"severty": "info"}], "severity"),
        ([IN_RANGE | {"severity": "fatal"}], "no severity"),
        ([expect("column_to_exist", column=3)], "names in quotes"),
        ([expect("column_values_to_be_of_type", column="x", type_="list")], "list is none of them"),
        ([expect("column_values_to_be_in_type_list", column="x", type_list="int")], "must be a list"),
        ([expect("column_values_to_match_like_pattern", column="x")], "needs a SQL database"),
        ([expect("column_max_to_be_between", column="x", max_value={"$PARAMETER": "top"})], "'top' has no value"),
    ],
)
def test_a_suite_that_cannot_serve_is_refused(tmp_path, content, message):
    project = Project(tmp_path, suite="suite.json")
    if content is not None:
        text = content if isinstance(content, str) else json.dumps({"expectations": content})
        (tmp_path / "suite.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_project(project.config)


def test_the_file_names_its_columns_and_an_edit_changes_the_settings(tmp_path):
    conditions = ['col("a")>1', "abs(`b c`) > 1 and d == 'e'", {"conditions": [{"column": {"name": "f"}}]}]
    project = with_suite(tmp_path, *(expect("column_to_exist", column="x", row_condition=c) for c in conditions))
    before = load_project(project.config).monitor("m")
    assert pickle.loads(pickle.dumps(before)).own_suite.columns == ("a", "b c", "d", "f", "x")
    save_suite(project, IN_RANGE)
    assert repr(load_project(project.config).monitor("m")) != repr(before)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        (expect("column_values_to_be_betwen", column="x"), "expect_column_values_to_be_between"),
        (expect("column_values_to_be_between", column="x", min_valu=0), "min_valu"),
        (expect("column_values_to_not_be_null", column="incme"), "no column 'incme'.*suite"),
    ],
)
def test_a_mistake_stops_the_run_and_the_check(tmp_path, capsys, expectation, message):
    project = with_suite(tmp_path, IN_RANGE, expectation)
    project.write("a.csv", day(0, 50))
    with pytest.raises(InputError, match=message):
        project.refresh()
    assert dispatch(["check", "--config", str(project.config)]) == 2
    assert "1 fault" in capsys.readouterr().out


@pytest.mark.slow
def test_the_check_tries_each_expectation(tmp_path, capsys):
    project = with_suite(tmp_path, IN_RANGE, expect("column_mean_to_be_between", column="sex", min_value=0))
    project.write("a.csv", day(0, 50))
    assert dispatch(["check", "--config", str(project.config)]) == 2
    assert "expectation 2, expect_column_mean_to_be_between of sex" in capsys.readouterr().out


@pytest.mark.slow
def test_a_failure_holds_its_window_until_the_rows_or_the_suite_change(tmp_path):
    project = with_suite(tmp_path, IN_RANGE)
    project.write("0.csv", day(0))
    project.write("1.csv", day(1, bad=20))
    project.refresh()
    (opened,) = incidents(project)
    assert (opened.column_name, opened.onset_window, opened.resolved_window) == ("income", DAYS[1], None)
    monitor = load_project(project.config).monitor("m")
    assert "the values of income fail the suite" in describe(opened, monitor)
    assert passing_days(project) == [DAYS[0]]
    assert headline_causes(project) == {("inconclusive", "held by the suite", DAYS[0])}
    with open_store(project.store, "m") as store:
        assert mature_labels(store, [""]) == {DAYS[0]: 600}
        assert set(sample_rows(store, monitor, "", with_held=False).logged.window_start) == {DAYS[0]}

    project.write("2.csv", day(2))
    project.refresh()
    (ended,) = incidents(project)
    assert (ended.incident_id, ended.resolved_window, ended.resolution) == (opened.incident_id, DAYS[2], "recovered")
    assert passing_days(project) == [DAYS[0], DAYS[2]]
    assert headline_causes(project) == {("pass", "interval", DAYS[2])}

    save_suite(project, IN_RANGE | {"severity": "warning"})
    assert {part.window_start for part in project.refresh().windows.computed} == {DAYS[1]}
    assert passing_days(project) == DAYS[:3]
    assert [each.metric for each in incidents(project)] == ["expect_column_values_to_be_between (a warning)"]

    save_suite(project, IN_RANGE)
    project.write("corrected.parquet", day(1)[:20])
    project.refresh()
    assert passing_days(project) == DAYS[:3]
    assert not incidents(project) and len(incidents(project, "withdrawn_incidents")) == 1


@pytest.mark.slow
def test_held_windows_show_failures_but_no_recovery(tmp_path):
    project = with_suite(tmp_path, IN_RANGE, checks={"independence": 0.1})
    rows = pd.concat([day(k, 1500, bad=k >= 4) for k in range(24)])
    rows.loc[(rows.race == "C") & (rows.ts < DAYS[5]), "score"] *= 0.5
    project.write("all.parquet", rows)
    project.refresh()
    state = "SELECT resolution, awaiting_evidence FROM incidents WHERE check_name = 'independence'"
    assert project.sql(state).fillna("").to_numpy().tolist() == [["", "held rows"]]
    assert project.sql("SELECT max(window_start) AS w FROM check_results WHERE status = 'fail'").w[0] >= DAYS[4]
    project.configure(suite=None)
    project.refresh()
    assert project.sql(state).resolution.tolist() == ["recovered"]
    assert not incidents(project) and not outcomes(project)


@pytest.mark.slow
def test_results_agree_with_great_expectations_whatever_the_files(tmp_path):
    import great_expectations as gx

    suite = [
        IN_RANGE,
        expect("column_values_to_be_between", column="income", max_value=101, mostly=0.84),
        expect("column_mean_to_be_between", column="income", max_value=100.02),
        expect("column_values_to_not_be_null", column="children", mostly=0.9),
        expect("column_values_to_be_in_set", column="children", value_set=[0, 1, 2]),
        expect("column_values_to_be_of_type", column="whole", type_="float64"),
        expect("column_values_to_match_regex", column="zip", regex=r"^\d{5}$"),
        expect("column_values_to_be_in_set", column="owner", value_set=[True, False]),
        expect("column_values_to_be_between", column="ts", min_value="2025-01-07T00:00:00"),
        expect("column_values_to_be_increasing", column="ts"),
        expect("column_values_to_be_between", column="score", max_value=1),
        expect(
            "column_max_to_be_between", column="x", max_value=2.4, row_condition='sex=="F"', condition_parser="pandas"
        ),
        expect("column_pair_values_a_to_be_greater_than_b", column_A="income", column_B="x"),
        expect("table_row_count_to_be_between", min_value=300),
    ]
    random = np.random.default_rng(0)
    rows = pd.concat([day(k, 290 + 10 * k, bad=k == 2) for k in range(4)], ignore_index=True)
    rows["children"] = random.choice([0, 1, 2, 3, np.nan], len(rows), p=[0.3, 0.3, 0.298, 0.002, 0.1])
    rows = rows.assign(whole=7.0, zip=random.choice(["01234", "98765"], len(rows)), owner=rows.x > 0)
    rows.loc[5, "score"] = 1.5  # fairmon rejects this row.
    whole, split = (with_suite(tmp_path / name, *suite) for name in ("whole", "split"))
    whole.write("all.parquet", rows)
    whole.refresh()
    for k, piece in rows.sample(frac=1, random_state=0).groupby(lambda position: position % 2):
        split.write(f"{k}.csv", piece)
        split.refresh()
    assert_same(split.in_order("expectation_results"), whole.in_order("expectation_results"))

    source, expected = gx.get_context(mode="ephemeral").data_sources.pandas_default, []
    for _, of_day in rows.groupby(rows.ts.dt.date):
        numbered = [each | {"meta": {"k": k}} for k, each in enumerate(suite)]
        results = source.read_dataframe(of_day).validate(gx.ExpectationSuite("oracle", numbered)).results
        expected += [each.success for each in sorted(results, key=lambda each: each.expectation_config.meta["k"])]
    assert outcomes(whole) == expected and 10 < sum(expected) < len(expected) - 5


@pytest.mark.slow
def test_nothing_passes_for_want_of_values(tmp_path):
    project = with_suite(tmp_path, IN_RANGE)
    written = [day(0), day(1).assign(income="NA"), day(2).drop(columns="income"), day(3).assign(income="high")]
    written += [day(4, 5).assign(income=None), day(5).assign(income="12,5 €")]
    for k, rows in enumerate(written):
        project.write(f"{k}.csv", rows)
    project.refresh()
    causes = project.sql("FROM expectation_results ORDER BY window_start").cause.fillna("").tolist()
    assert causes == ["", "no values", "column missing", "could not be evaluated", "no values", ""]
    assert outcomes(project) == [True, False, False, False, None, True]
    assert [(each.onset_window, each.resolved_window) for each in incidents(project)] == [(DAYS[1], DAYS[5])]


def where(column, operator, parameter):
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": parameter}


@pytest.mark.slow
def test_ordinary_expectations_see_dates_codes_and_decimal_commas(tmp_path):
    no_reason = {"type": "nullity", "column": {"name": "reason"}, "is_null": True}
    filled = partial(expect, "column_values_to_not_be_null", column="x")
    negative = partial(expect, "column_values_to_be_between", column="age", max_value=0)
    as_pandas = {"condition_parser": "pandas"}
    cases = [
        (expect("column_values_to_be_between", column="born", min_value="1980-01-02"), True),
        (expect("column_max_to_be_between", column="born", max_value="1980-01-01"), False),
        (expect("column_min_to_be_between", column="ts", max_value="2025-01-06T23:00:00-05:00"), True),
        (expect("column_values_to_be_in_type_list", column="age", type_list=["int64"]), True),
        (expect("column_values_to_be_in_type_list", column="rate", type_list=["INTEGER", "bool"]), False),
        (expect("column_values_to_be_of_type", column="born", type_="date"), True),
        (expect("column_values_to_be_in_set", column="rate", value_set=[1.5]), True),
        (
            expect("column_pair_values_to_be_in_set", column_A="code", column_B="age", value_pairs_set=[["11", 30]]),
            True,
        ),
        (negative(row_condition=where("code", "==", "11")), False),
        (negative(row_condition='code in ["11"] and abs(x) > 0.5', **as_pandas), False),
        (negative(row_condition='col("code")=="11"', condition_parser="great_expectations"), False),
        (filled(row_condition=where("score", ">", 0.5)), True),
        (filled(row_condition=no_reason), True),
        (filled(row_condition=where("sex", "==", "female")), None),
        (expect("column_mean_to_be_between", column="x", min_value=0, row_condition=where("age", ">", 99)), None),
        (negative(column="reason", row_condition=where("age", ">", 99)), None),
        (negative(column="reason", row_condition=where("age", "<", 99)), False),
    ]
    project = with_suite(tmp_path, *(expectation for expectation, _ in cases))
    rows = day(0, 50).assign(born="1980-01-02", age=30, rate=1.5, code="11", reason=None)
    rows.to_csv(tmp_path / "logs/0.csv", sep=";", decimal=",", index=False)
    lines = project.refresh().lines
    assert outcomes(project) == [outcome for _, outcome in cases]
    assert any("left 3 expectations undecided in 2025-01-06" in line for line in lines)


@pytest.mark.slow
def test_an_id_that_stands_twice_in_a_file_is_not_unique_but_a_correction_is(tmp_path):
    unique = expect("column_values_to_be_unique", column="id")
    pairs = expect("compound_columns_to_be_unique", column_list=["id", "income"])
    project = with_suite(tmp_path, unique, pairs, expect("table_row_count_to_equal", value=50))
    project.write("0.csv", pd.concat([day(0, 50), day(0, 50)[:3]]))
    project.write("1.csv", pd.concat([day(1, 50), day(1, 50)[:1].assign(income=1)]))
    project.write("2.csv", day(2, 50))
    project.refresh()
    assert outcomes(project) == [False, False, True, False, True, True, True, True, True]
    assert project.sql("FROM expectation_results ORDER BY window_start, number").n_unexpected[0] == 6
    project.write("0.csv", day(0, 50))
    project.write("3.csv", pd.concat([day(k, 50)[:1].assign(income=2) for k in (1, 2)]))
    project.refresh()
    assert outcomes(project) == [True] * 9


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_file_must_have_the_columns_that_the_suite_lists(tmp_path, suffix):
    days = [day(k, 20).assign(**{"income.log": 1}) for k in range(8)]
    names = list(days[0])
    project = with_suite(
        tmp_path,
        expect("table_columns_to_match_ordered_list", column_list=names),
        expect("table_columns_to_match_set", column_set=names),
        expect("table_column_count_to_equal", value=len(names)),
        expect("column_to_exist", column="id", column_index=0),
        IN_RANGE,
    )
    days[4:7] = days[4][names[::-1]], days[5].assign(extra=1), days[6][:10]
    for k, rows in enumerate([*days, day(6, 20)[10:].rename(columns={"income": "pay"})]):
        project.write(f"{k}.{suffix}", rows)
    project.refresh()
    met = np.reshape(outcomes(project), (8, 5)).astype(int).tolist()
    assert met == [*[[1] * 5] * 4, [0, 1, 1, 0, 1], [0, 0, 0, 1, 1], [0, 0, 0, 1, 0], [1] * 5]
    assert load_project(project.config).monitor("m").own_suite.columns == ("income",)

    project.write(f"5.{suffix}", days[5].drop(columns="extra"))
    project.refresh()
    assert outcomes(project)[25:30] == [True] * 5


@pytest.mark.slow
def test_json_has_no_header_to_compare(tmp_path):
    project = with_suite(tmp_path, expect("table_column_count_to_equal", value=9))
    project.write("0.jsonl", day(0, 20))
    with pytest.raises(InputError, match="expect_table_column_count_to_equal needs a header"):
        project.refresh()


@pytest.mark.slow
def test_a_model_neither_learns_from_held_windows_nor_is_judged_on_them(tmp_path):
    project = with_suite(tmp_path, IN_RANGE, checks={"calibration": 0.02}, retrain=CALIBRATOR)
    rows = pd.concat([simulated_log(2000, days=2), simulated_log(10_000, day=2, days=5, shift=1.2)])
    is_bad = rows.ts.dt.day.isin([9, 12])
    project.write("all.parquet", rows.assign(income=np.where(is_bad, 999, 100)))
    run(project)
    (model,) = project.sql("FROM models").itertuples()
    is_judged = ~is_bad & (rows.ts >= model.judged_from)
    assert (model.n_trained, model.n_judged) == ((~is_bad & ~is_judged).sum(), is_judged.sum())


@pytest.mark.slow
def test_a_window_that_is_filling_fails_only_what_more_rows_cannot_mend(tmp_path):
    mostly = expect("column_values_to_be_between", column="income", max_value=500, mostly=0.9)
    project = with_suite(tmp_path, IN_RANGE, mostly, expect("table_row_count_to_be_between", min_value=500))
    project.write("0.csv", day(0))
    project.write("1.csv", day(1, bad=20)[:100])
    for now in (DAYS[1] + timedelta(hours=4), DAYS[2] + timedelta(hours=4)):
        project.refresh(now)
        assert outcomes(project)[3:] == [False, None, None]
    project.refresh(DAYS[4])
    assert outcomes(project)[3:] == [False, False, False]
    project.write("rest.csv", day(1, bad=20)[100:])
    project.refresh(DAYS[4])
    assert outcomes(project)[3:] == [False, True, True]


@pytest.mark.slow
def test_joined_columns_are_judged_as_they_arrive_and_lost_files_are_not(tmp_path):
    filled = expect("column_values_to_not_be_null", column="income")
    project = with_suite(tmp_path, filled, features="features/*")
    for k in range(2):
        project.write(f"{k}.csv", day(k).drop(columns="income"))
    project.write("../features/0.csv", day(0)[["id", "income"]][:400])
    project.refresh()
    assert outcomes(project) == [True, None]
    project.write("../features/1.csv", day(1)[["id", "income"]].assign(income=lambda rows: rows.income.shift()))
    (tmp_path / "logs/0.csv").unlink()
    save_suite(project, filled, expect("column_values_to_not_be_null", column="sex"))
    project.refresh()
    assert outcomes(project) == [True, None, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_other_tasks_are_held_too(tmp_path, task):
    rows = pd.concat([day(0), day(1, bad=1)]).assign(threshold=None)
    keys = {"task": "regression", "threshold": None, "checks": {"mean_gap": 1.0}}
    if task == "multiclass":
        rows = rows.assign(label=np.where(rows.label, "a", "b"), p_b=0.9 * (1 - rows.score), p_c=0.1 * (1 - rows.score))
        keys = {"class_scores": {"a": "score", "b": "p_b", "c": "p_c"}, "classes": [*"abc"], "favorable_classes": ["a"]}
        keys |= {"score": None, "threshold": None, "favorable": None}
    project = with_suite(tmp_path, IN_RANGE, **keys)
    project.write("all.parquet", rows)
    project.refresh()
    assert passing_days(project) == [DAYS[0]] and len(incidents(project)) == 1


@pytest.mark.slow
@pytest.mark.needs(program="java", module="pyspark")
@pytest.mark.xdist_group("spark")
def test_spark_holds_the_same_windows(tmp_path):
    unique = expect("column_values_to_be_unique", column="id")
    project = with_suite(tmp_path, IN_RANGE, unique, engine="spark", master="local[1]")
    project.write("all.parquet", pd.concat([day(0), day(1, bad=20), day(1)[-1:]]))
    project.refresh()
    assert project.sql("FROM expectation_results ORDER BY window_start, number").n_unexpected.tolist() == [0, 0, 20, 2]
    assert passing_days(project) == [DAYS[0]]
