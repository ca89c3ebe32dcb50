"""Spark against the DuckDB engine, on the same rows."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairmon
from fairmon.config.options import AuditSpec
from fairmon.database import connect
from fairmon.engines.duckdb import gather
from fairmon.engines.spark import measure_frame, session
from fairmon.errors import InputError
from tests.docs.manual import blocks
from tests.support import COLUMNS, assert_same, simulated_log

pytestmark = [pytest.mark.slow, pytest.mark.needs(program="java", module="pyspark"), pytest.mark.xdist_group("spark")]


@pytest.fixture
def on_spark():
    spark = session("local[2]")

    def frame_of(rows, rows_per_task=10**6):
        spark.conf.set("spark.fairmon.rowsPerTask", rows_per_task)
        return spark.createDataFrame(pa.Table.from_pandas(rows, preserve_index=False)).coalesce(2)

    yield frame_of
    spark.conf.unset("spark.fairmon.rowsPerTask")
    assert not spark.sparkContext._jsc.getPersistentRDDs(), "rows were left in the executors' cache"


def untidy_log():
    """Ties that outgrow a task, gaps in every column, two spellings, and people in several groups."""
    rows = simulated_log(3000, shift=1.0).rename(columns={"sex": "s.ex"})
    random = np.random.default_rng(0)

    def some(share):
        return random.random(len(rows)) < share

    return rows.assign(
        score=rows.score.mask(some(0.4), 0.25).mask(some(0.005)),
        label=rows.label.map({0: "repaid", 1: "Default"}).mask(some(0.002)),
        race=rows.race.mask(some(0.1), rows.race.str.lower()).mask(some(0.02)),
        w=np.exp(rows.x / 2).mask(some(0.05), 0),
        person=pd.Series(random.integers(0, 900, len(rows))).astype(str).mask(some(0.1)),
    )


def assert_same_audit(frame, rows, **options):
    expected, found = (fairmon.audit(data, **options) for data in (rows, frame))
    assert_same(found.metrics, expected.metrics)
    assert_same(found.checks, expected.checks)
    assert (str(found), found.rows) == (str(expected), expected.rows)
    assert sum(count.n for count in found.rows) == len(rows)


def test_controls_equal_one_machine_or_are_refused_by_name(on_spark):
    rows = untidy_log().assign(grade=lambda rows: rows.x.round().where(rows.x < 2))
    options = {"groups": "race", "score": "score", "weight": "w"}
    assert_same_audit(on_spark(rows), rows, **options, controls=["x", "segment"])
    assert_same_audit(on_spark(rows, 2000), rows, **options, controls=["grade", "segment"])
    with pytest.raises(InputError, match="rowsPerTask is 2,000"):
        fairmon.audit(on_spark(rows, 2000), **options, controls="grade", person="person")


def test_amounts_equal_one_machine(on_spark):
    rows = untidy_log()
    amounts = 1e6 + 1000 * rows.score * np.random.default_rng(0).lognormal(0, 1, len(rows))
    rows = rows.assign(score=1e6 + 1000 * rows.score, label=amounts.mask(rows.label.isna()), grade=rows.x.round())
    options = {"task": "regression", "groups": ["race", "s.ex"], "score": "score", "label": "label"}
    assert_same_audit(on_spark(rows), rows, **options, controls="grade")
    assert_same_audit(on_spark(rows, 1000), rows, **options, weight="w", person="person", threshold=1_000_400)
    with pytest.raises(InputError, match="a regression model needs all the rows"):
        fairmon.audit(on_spark(rows, 1000), **options, controls="grade")


def test_segments_equal_one_machine(on_spark):
    rows, options = untidy_log(), {"groups": "race", "segments": "s.ex", "positive": "Default", **COLUMNS}
    assert_same_audit(on_spark(rows, rows_per_task=1000), rows, **options)
    assert_same_audit(on_spark(rows), rows, raw_score=True, **options)


def test_a_frame_split_by_score_range_equals_one_machine(on_spark):
    rows = untidy_log().eval("w = w * 1e200")
    options = {"groups": ["race", "s.ex"], "positive": "default", "weight": "w", "person": "person"}
    assert_same_audit(on_spark(rows, 700), rows, **options, **COLUMNS)


def test_raw_scores_split_by_range_equal_one_machine(on_spark):
    rows = untidy_log().eval("score = score * 800 - 300")
    options = {"groups": "race", "positive": "default", "raw_score": True, "threshold": 100}
    assert_same_audit(on_spark(rows, 1000), rows, **options, **COLUMNS)


def test_raw_scores_with_no_labels_split_too(on_spark):
    rows = simulated_log(300).assign(person=None)[["race", "x", "person"]].astype({"person": "string"})
    assert_same_audit(on_spark(rows, 200), rows, groups="race", score="x", raw_score=True, person="person")


def test_a_frame_that_fits_one_task_takes_every_option(on_spark):
    rows = simulated_log(600).assign(
        offer=lambda rows: np.where(rows.score > 0.4, "Hire", "Reject"),
        score=lambda rows: (rows.score * 100).map("{:.1f}%".format),
    )
    options = {"decision": "offer", "selected": "Hire", "where": "segment = 'old'", "reference": {"race": "B"}}
    assert_same_audit(on_spark(rows), rows, groups=["race", "sex"], **options, **COLUMNS)


def test_the_documented_example_runs(on_spark, capsys):
    frame = on_spark(simulated_log(300))
    frame.createOrReplaceTempView("scores")
    exec(*blocks("guides/spark.md", "python"), {"spark": frame.sparkSession})
    assert "300 rows in 11 groups" in " ".join(capsys.readouterr().out.split())


def test_each_part_is_measured_once_whole(on_spark):
    rows = simulated_log(1500).assign(part=np.minimum(np.arange(1500) // 100, 6))
    rows = rows.assign(g0=rows.race, label=rows.label.astype(str))[["part", "score", "label", "g0"]]
    spec = AuditSpec(groups=("race",), **COLUMNS)
    with connect() as connection:
        connection.register("log", rows.rename(columns={"g0": "group:race"}))
        runs = gather(connection, "log", spec, part="part")

    def table(measured):
        rates = {name: mean.value for name, mean in measured.means.items()}
        names = {"part": measured.groups.part, "group": measured.groups.names}
        return pd.DataFrame(names | rates | asdict(measured.calibration.curves))

    found = [table(measured) for measured in measure_frame(on_spark(rows, 500), spec, runs.vocabulary())]
    assert len(found) > 2
    together = pd.concat(found).sort_values("part", kind="stable", ignore_index=True)
    assert_same(together, table(runs.measure(runs.vocabulary())))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "scor"}, "no column 'scor' .* Did you mean 'score'"),
        ({"score": "x"}, r"partition \d of the data: \d+ values in column 'x' .* outside 0 to 1"),
        ({"label": "race"}, "must hold two values"),
        ({"where": "x > 100"}, "no rows where x > 100"),
    ],
)
def test_bad_input_gets_the_usual_message(on_spark, options, message):
    with pytest.raises(fairmon.InputError, match=message):
        fairmon.audit(on_spark(simulated_log(100)), groups="sex", **COLUMNS | options)


def test_the_times_that_spark_writes_are_instants(on_spark, tmp_path):
    hours = pd.date_range("2025-01-01", periods=24, freq="h", tz="UTC", unit="us")
    on_spark(pd.DataFrame({"ts": hours, "g": "A", "d": 1})).write.parquet(str(tmp_path / "a"))
    assert pq.ParquetFile(next(tmp_path.glob("a/*.parquet"))).schema[0].physical_type == "INT96"
    result = fairmon.audit(tmp_path, groups="g", decision="d", where="ts >= '2025-01-02'", timezone="Asia/Tokyo")
    assert {count.fate: count.n for count in result.rows} == {"used": 9, "outside where": 15}
