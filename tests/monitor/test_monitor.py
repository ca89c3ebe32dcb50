from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import fairmon
from tests.support import COLUMNS, Project, assert_same, pick, simulated_log, snapshot


def test_each_window_equals_an_audit_of_its_rows(project):
    rows = simulated_log(6000, days=3, shift=0.5).assign(w=lambda found: np.exp(found.x / 2))
    options = {"groups": ["race", "sex"], "weight": "w"}
    project.configure(**options)
    project.write("all.csv", rows)
    project.refresh()
    for day, part in rows.groupby(rows.ts.dt.normalize()):
        result = fairmon.audit(part, **options, **COLUMNS)
        # A window gets no more rows, so it asks for none.
        reasons = result.checks.reason.str.replace(r" [^.]*more rows[^.]*\.", "", case=False, regex=True)
        for table, expected, key in (
            ("group_metrics", result.metrics, "metric"),
            ("check_results", result.checks.assign(reason=reasons), "check_name"),
        ):
            stored = project.sql(f"FROM {table} WHERE window_start = '{day}'")[expected.columns]
            ordered = [
                found.assign(attributes=found.attributes.map("/".join), group_values=found.group_values.map("/".join))
                .sort_values([key, "group_values"], ignore_index=True)
                .fillna({"reference": ""})
                for found in (stored, expected)
            ]
            assert_same(*ordered)


def test_windows_include_gaps_and_count_what_was_left_out(project):
    first = simulated_log(100)
    project.write(
        "a.parquet", first.assign(score=first.score.mask(first.index < 3), label=first.label.mask(first.index >= 90))
    )
    project.write("c.parquet", simulated_log(50, day=2))
    project.refresh()
    windows = project.sql("SELECT n_rows, n_labelled, n_rejected, provisional FROM windows ORDER BY window_start")
    assert windows.values.tolist() == [[97, 87, 3, False], [0, 0, 0, False], [50, 50, 0, False]]


def test_changing_the_files_drops_the_old_ones_and_a_typo_is_refused(project):
    project.write("staging.csv", simulated_log(100))
    project.write("prod.csv", simulated_log(200, day=1))
    project.refresh()
    project.configure(predictions="lgos/prod*")
    with pytest.raises(fairmon.InputError, match="no file matches"):
        project.refresh()
    project.configure(predictions="logs/prod*")
    project.refresh()
    assert project.sql("FROM windows").n_rows.tolist() == [200]


def test_a_change_that_would_empty_the_windows_of_deleted_files_is_refused(project):
    project.write("a.csv", simulated_log(100))
    project.refresh()
    (project.folder / "logs" / "a.csv").unlink()
    project.configure(weight="x")
    with pytest.raises(fairmon.InputError, match="weight changed"):
        project.refresh()


def test_a_log_with_no_usable_row_is_refused(project):
    project.write("a.csv", simulated_log(100).assign(score=None))
    with pytest.raises(fairmon.InputError, match="no row has a usable value"):
        project.refresh()


def test_a_rare_positive_label_need_not_appear_on_the_first_day(project):
    project.configure(positive="fraud")
    project.write("a.csv", simulated_log(100).assign(label="ok"))
    project.refresh()
    project.write("b.csv", simulated_log(100, day=1).assign(label=["Fraud", *["ok"] * 99]))
    project.refresh()
    rates = project.sql("FROM group_metrics WHERE metric = 'base_rate' AND attributes = [] ORDER BY window_start")
    assert rates.value.tolist() == [0, 0.01]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0.3},
        {"groups": ["sex", "race"]},
        {"window": "quarter"},
        {"where": "x > 0"},
        {"timezone": "Asia/Tokyo"},
    ],
    ids=str,
)
def test_a_changed_setting_gives_the_tables_of_a_fresh_store(project, tmp_path, change):
    fresh = Project(tmp_path / "fresh", **change)
    for each in (project, fresh):
        each.write("a.parquet", simulated_log(2000, days=3).assign(ts=lambda rows: rows.ts.dt.tz_localize("UTC")))
        each.refresh()
    project.configure(**change)
    project.refresh()
    project.assert_publishes_the_same_as(fresh)


def test_windows_are_on_the_monitors_clock(project):
    project.configure(timezone="America/New_York")
    project.write(
        "a.csv", simulated_log(3).assign(ts=["2025-07-02T03:59:00Z", "2025-07-02T04:00:00Z", "2025-07-02 00:30"])
    )
    project.refresh()
    windows = project.sql("SELECT window_start::VARCHAR, n_rows FROM windows ORDER BY 1")
    assert windows.values.tolist() == [["2025-07-01 00:00:00", 1], ["2025-07-02 00:00:00", 2]]


@pytest.mark.slow
def test_a_changed_setting_says_what_it_recomputes(project):
    project.write("a.parquet", simulated_log(300, days=3))
    project.refresh()
    project.configure(threshold=0.4)
    run = project.refresh()
    assert "because of a change to threshold" in " ".join(run.lines)
    assert (len(run.loaded.files), len(run.windows.computed)) == (0, 3)
    project.configure(groups=["race", "x"], bands={"x": [0]})
    assert "everything is read again" in " ".join(project.refresh().lines)
    assert pick(project.sql("FROM group_metrics WHERE window_start = '2025-01-06'"), ["under 0"], metric="tpr").n > 0


def test_versions_that_serve_at_once_share_ids_and_labels_and_are_audited_apart(project):
    rows = simulated_log(2000)
    shadow = rows.assign(score=rows.score / 2)
    project.configure(model_version="version", labels="labels/*")
    project.write(
        "a.parquet", pd.concat([rows.assign(version="v1"), shadow.assign(version="v2")]).drop(columns="label")
    )
    project.write("../labels/a.csv", rows[["id", "label"]])
    project.refresh()
    found = project.sql("FROM group_metrics WHERE metric = 'ecce' AND attributes = [] ORDER BY model_version")
    assert found.value.tolist() == pytest.approx([fairmon.metrics.ecce(rows.label, r.score) for r in (rows, shadow)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (lambda rows: rows.drop(columns="score"), {}, "no column 'score'"),
        (lambda rows: rows.assign(score=rows.score * 100), {}, "are outside 0 to 1.*% sign"),
        (lambda rows: rows.assign(label=rows.id % 3), {}, "must hold two values"),
        (lambda rows: rows.assign(ts="never"), {}, "column 'ts'.*not a time"),
        (lambda rows: rows.assign(ts="1970-01-01 00:29:00"), {}, "column 'ts'.*not a time from 1971"),
        (lambda rows: rows.assign(ts="01/02/2025"), {}, "date_order"),
        (lambda rows: pd.DataFrame(), {}, "the file is empty"),
        (lambda rows: rows, {"groups": ["id"]}, "column 'id' gives more than 10,000 groups"),
        (lambda rows: rows, {"model_version": "id"}, "column 'id' has over 1,000 model versions"),
        (
            lambda rows: rows.assign(ts=rows.ts.mask(rows.index < 5000, datetime(1990, 1, 1))),
            {"window": "hour"},
            "'ts' runs from 1990",
        ),
    ],
)
def test_a_first_run_on_bad_input_makes_no_store(project, rows, keys, message):
    project.configure(**keys)
    project.write("bad.csv", rows(simulated_log(11_000)))
    with pytest.raises(fairmon.InputError, match=message):
        project.refresh()
    assert not project.store.exists()


def test_a_mistyped_column_leaves_the_store_as_it_was(project):
    project.write("a.csv", simulated_log(100))
    project.refresh()
    before = snapshot(project.store)
    project.configure(score="scor")
    with pytest.raises(fairmon.InputError, match="Did you mean 'score'"):
        project.refresh()
    assert snapshot(project.store) == before


def test_an_overlong_line_costs_one_row(project):
    rows = simulated_log(1000)
    project.write("a.csv", rows.assign(segment=rows.segment.mask(rows.index == 900, "x" * 3_000_000)))
    project.refresh()
    assert project.fates() == {"used": 999, "rejected": 1}
