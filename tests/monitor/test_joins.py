from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.config import load_project
from fairmon.monitor.samples import sample_rows
from fairmon.store.private import open_store
from tests.support import Project, assert_same, pick, simulated_log

PEOPLE = simulated_log(400)[["id", "race"]].rename(columns={"id": "customer"})
ROWS = simulated_log(2000, days=2).drop(columns="race").assign(customer=np.arange(2000) % 400).merge(PEOPLE)


def sample(project, **options):
    with open_store(project.store, "m") as store:
        return sample_rows(store, load_project(project.config).monitor("m"), "", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"demographics": "people.csv", "person": "customer"},
        {"demographics": {"path": "people.csv", "person": "customer"}},
    ],
)
def test_split_sources_give_the_result_of_one_table(project, tmp_path, keys):
    common = {"groups": ["race", "sex"], "keep": ["x", "segment"]}
    whole = Project(tmp_path / "whole", person="customer", **common)
    whole.write("a.parquet", ROWS)
    whole.refresh()
    project.configure(labels={"path": "labels/*", "id": "Loan"}, features="features/*", **keys, **common)
    project.write("a.parquet", ROWS[["id", "ts", "score", "sex", "customer", "segment"]])
    assert "labels: no file matches 'labels/*' yet." in project.refresh().lines
    project.write("../people.csv", PEOPLE)
    # A column of ids with gaps is saved as 7.0.
    project.write(
        "../labels/a.csv", pd.DataFrame({"loan": ROWS.id * 1.0, "label": ROWS.label.map({1: "yes", 0: "no"})})
    )
    project.write("../features/a.jsonl", ROWS[["id", "x"]])
    project.refresh()
    for table in ("windows", "group_metrics", "check_results"):
        assert_same(*(each.in_order(table) for each in (project, whole)))
    assert_same(sample(project).features, ROWS.sort_values("ts", kind="stable", ignore_index=True)[["x", "segment"]])


def test_coverage_is_published_and_the_unmatched_are_the_missing_group(project):
    project.configure(demographics="people.csv")
    project.write("a.csv", ROWS.drop(columns="race"))
    project.write("../people.csv", ROWS[["id", "race"]][::4])
    assert "Demographics match 500 of 2,000 predictions (25.0%)." in project.refresh().lines
    assert project.sql("FROM join_coverage").n_matched.sum() == 500
    missing = project.sql(
        "FROM group_metrics WHERE metric = 'base_rate' AND group_values[1] IS NULL AND attributes != []"
    )
    assert missing.n.sum() == 1500


@pytest.mark.parametrize("width", [3, 9])
@pytest.mark.slow
def test_ids_that_differ_in_leading_zeros_are_reported_and_make_no_event_negative(project, width):
    project.configure(labels="events.csv", missing_label=0, label_delay="1d")
    project.write("a.csv", ROWS.drop(columns="label"))
    project.write("../events.csv", ROWS[ROWS.label == 1][["id"]].map(f"{{:0{width}}}".format))
    (fault,) = project.refresh().faults
    assert "as 007 does from 7" in str(fault) and "007" in project.sql("FROM joins").problem[0]
    assert set(project.sql("FROM check_results WHERE check_name = 'calibration'").status) == {"inconclusive"}
    project.write("../events.csv", ROWS[ROWS.label == 1][["id"]])
    assert project.refresh().faults == []
    assert project.count("n_labelled") == 2000


def test_a_join_that_matches_almost_nothing_says_so(project):
    project.configure(labels="labels.csv")
    project.write("a.csv", ROWS)
    project.write("../labels.csv", ROWS[["id", "label"]].assign(id="L" + ROWS.id.astype(str)))
    assert "almost nothing" in " ".join(project.refresh().lines)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"groups": ["race", "region"]}, "no column 'region' in the predictions or the demographics"),
        ({"id": None}, "name the predictions' id column"),
        ({"demographics": {"pth": "people.csv"}}, "Did you mean 'path'"),
        ({"demographics": {"path": "people.csv", "overwrite": "no"}}, "demographics.overwrite should be 'auto'"),
        ({"missing_label": 0}, "needs label_delay"),
    ],
)
def test_a_source_that_cannot_work_is_refused(project, keys, message):
    project.configure(**{"demographics": "people.csv", **keys})
    project.write("a.csv", ROWS)
    project.write("../people.csv", ROWS[["id", "race"]])
    with pytest.raises(fairmon.InputError, match=message):
        project.refresh()


def test_people_who_return_widen_the_noise_by_their_number_of_rows(project):
    people = simulated_log(300).assign(person=range(300))
    project.configure(person="person")
    days = [people.assign(id=people.id + 1000 * day, ts=people.ts + pd.Timedelta(days=day)) for day in range(8)]
    project.write("a.parquet", pd.concat(days))
    project.refresh()
    assert set(project.sql("SELECT inflation, most_rows FROM returning_people").itertuples(index=False)) == {(8, 8)}


def test_a_sample_keeps_small_groups_whole_and_weighs_up_the_large(project):
    rows = simulated_log(20_000, days=2).assign(race=lambda found: found.race.mask(found.id % 100 == 0, "rare"))
    project.write("a.parquet", rows.assign(label=rows.label.where((rows.ts < "2025-01-07") | (rows.id % 2 == 0))))
    project.refresh()
    drawn = sample(project, most=3200)
    assert drawn.groups.race.value_counts()["rare"] == 200
    assert (len(drawn), drawn.logged.weight.sum()) == pytest.approx((3200, 20_000), rel=0.06)
    assert drawn.logged.groupby("window_start").label.count().tolist() == [(drawn.logged.time < "2025-01-07").sum(), 0]
    assert len(sample(project, start=datetime(2030, 1, 1))) == 0
    assert pick(project.sql("FROM group_metrics WHERE window_start < '2025-01-07'"), ["rare"], metric="tpr").n > 0
