"""Performance estimates on Spark, against the DuckDB engine."""

import pytest

from tests.simulation.late_labels import day, late_labels
from tests.support import Project

pytestmark = [pytest.mark.slow, pytest.mark.needs(program="java", module="pyspark"), pytest.mark.xdist_group("spark")]


def test_a_monitor_of_points_estimates_the_same_on_both_engines(tmp_path):
    rows = late_labels(400, 4).assign(score=lambda rows: (600 + 40 * rows.x).round(), w=lambda rows: rows.id % 4 / 10)
    keys = {"master": "local[2]", "label_delay": "1d", "raw_score": True, "threshold": 600, "weight": "w"}
    projects = [Project(tmp_path / engine, engine=engine, **keys) for engine in ("duckdb", "spark")]
    for project in projects:
        project.write("log.parquet", rows)
        project.refresh(day(4))
    assert projects[1].sql("FROM performance_errors").estimate.notna().sum() == 3 * 4 * 8
    projects[1].assert_publishes_the_same_as(projects[0])
