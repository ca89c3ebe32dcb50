"""A regression monitor on Spark, against the DuckDB engine."""

import pytest

from tests.monitor.test_amounts import amounts_log, project_with

pytestmark = [pytest.mark.slow, pytest.mark.needs(program="java", module="pyspark"), pytest.mark.xdist_group("spark")]


def test_a_monitor_publishes_the_same_on_both_engines(tmp_path):
    log = amounts_log(2).assign(who=lambda rows: rows.id % 200, label=lambda rows: rows.label.where(rows.id % 50 > 0))
    keys = {"master": "local[2]", "person": "who", "threshold": 50_000, "label_delay": "1d"}
    local, spark = (project_with(tmp_path / engine, log, engine=engine, **keys) for engine in ("duckdb", "spark"))
    local.refresh(), spark.refresh()
    spark.assert_publishes_the_same_as(local)
    assert list(spark.sql("FROM amount_scales").edges[0]) == list(local.sql("FROM amount_scales").edges[0])
