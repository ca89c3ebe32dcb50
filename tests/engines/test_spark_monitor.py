"""Both engines, on the same arrivals."""

from datetime import datetime

import duckdb
import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.monitor.samples import sample_rows
from fairmon.store.private import open_store
from tests.monitor.test_account import play_arrivals, play_exports
from tests.support import Project, assert_same, simulated_log

pytestmark = [pytest.mark.slow, pytest.mark.needs(program="java", module="pyspark"), pytest.mark.xdist_group("spark")]
SPARK = {"engine": "spark", "master": "local[2]"}
ROWS = simulated_log(9000, days=4, shift=1.5).rename(columns={"sex": "s.`ex"})
ROWS = ROWS.assign(w=np.exp(ROWS.x / 3), person=ROWS.id // 2, ts=ROWS.ts.dt.tz_localize("UTC"))


def sample(project):
    with open_store(project.store, "m") as store:
        drawn = sample_rows(store, load_project(project.config).monitor("m"), "", most=2000)
    return pd.concat([drawn.logged, drawn.groups, drawn.features], axis=1)


def assert_same_tables(spark, local):
    spark.assert_publishes_the_same_as(local)
    for table in ("quarantine", "provenance", "returning_people", "joins", "row_counts"):
        assert_same(*(each.in_order(table) for each in (spark, local)))


def test_late_labels_repeats_and_bad_rows_give_the_same_tables(project, tmp_path):
    keys = {"groups": ["race", "s.`ex"], "weight": "w", "person": "person", "controls": ["x"], "timezone": "Asia/Tokyo"}
    keys |= {"labels": "labels/*", "demographics": "people.csv", "segments": ["segment"]}
    project.configure(**keys)
    spark = Project(tmp_path / "spark", **keys, **SPARK)
    logged, labels = ROWS.drop(columns=["label", "race"]), ROWS[["id", "label"]]
    people = ROWS.drop_duplicates("person")[["person", "race"]].replace({"race": {"A": "O'Brien \\ ${x}"}})
    arrivals = [
        {
            "a.parquet": logged[:5000],
            "b.csv": logged[4000:7000],
            "../labels/1.csv": labels[:3000],
            "../people.csv": people,
        },
        {
            "b.csv": logged[6000:].assign(score=logged.score.mask(logged.id % 1000 == 0, 7)),
            "../people.csv": pd.concat([people, people[:50].assign(race=None)]),
            "../labels/2.csv": labels[2000:].assign(label=labels.label.mask(labels.id < 2100, 1)),
        },
    ]
    for files in arrivals:
        for each in (project, spark):
            for name, rows in files.items():
                each.write(name, rows)
            assert each.refresh().faults == []
        assert_same_tables(spark, project)
    assert (spark.count(), spark.count("n_rejected")) == (8997, 3)
    assert_same(sample(spark), sample(project))
    with duckdb.connect(spark.store_file, read_only=True) as connection:
        assert connection.sql("FROM duckdb_tables() WHERE schema_name = 'logs'").fetchall() == []


def test_rows_follow_a_change_of_engine_and_can_be_expired_and_erased(project, tmp_path):
    local, now = Project(tmp_path / "local"), datetime(2025, 1, 10)
    for each in (project, local):
        each.write("a.parquet", ROWS[:8000])
        each.refresh(now)
        (each.folder / "logs" / "a.parquet").unlink()
        each.write("b.parquet", ROWS[8000:])
        each.configure(retention="2d", **(SPARK | {"warehouse": "lake"} if each is project else {}))
        each.refresh(now)
        assert dispatch(["erase", "8999", "-c", str(each.config)]) == 0
    assert_same_tables(project, local)
    kept = duckdb.sql(f"SELECT id FROM '{project.folder}/lake/**/*.parquet'").df().id
    assert sorted(kept) == sorted(ROWS[ROWS.ts >= "2025-01-08"].id.astype(str)[:-1])


@pytest.mark.parametrize("id_column", ["id", None])
def test_spark_gives_the_account_that_the_arrivals_call_for(project, id_column):
    project.configure(**SPARK)
    play_arrivals(project, 0, id_column, run_every=4)


@pytest.mark.parametrize(("layout", "id_column"), [("rolling", None), ("whole", "id"), ("table", "id")])
def test_spark_keeps_every_row_that_was_delivered_in_the_account(project, layout, id_column):
    project.configure(**SPARK)
    play_exports(project, 0, layout, {"id": id_column, "person": "person"}, n_runs=2)
