"""A multiclass model on Spark, against the DuckDB engine."""

import fairmon
from tests.engines.test_spark_audit import on_spark, pytestmark  # noqa: F401
from tests.simulation.classes import CLASSES, triage
from tests.support import assert_same


def test_spark_gives_the_same_classes_and_confusion(on_spark):  # noqa: F811
    options = {"score": "probs", "classes": CLASSES, "label": "y", "weight": "w", "class_order": CLASSES}
    rows = triage(1000, shift=2)
    rows["probs"] = [None, [0.5, None, 0.5], *rows.filter(like="p_").to_numpy().tolist()[2:]]
    rows = rows.assign(y=rows.y.mask(rows.index % 300 == 5))
    expected, found = (
        fairmon.audit(data, groups="race", task="multiclass", **options) for data in (rows, on_spark(rows))
    )
    for table in ("metrics", "checks", "confusion"):
        assert_same(getattr(found, table), getattr(expected, table))
    assert (str(found), found.rows) == (str(expected), expected.rows)
