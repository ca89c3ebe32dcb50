"""A multiclass model on Spark, against the DuckDB engine."""

import pytest

import fairmon
from tests.engines.test_spark_audit import on_spark, pytestmark  # noqa: F401
from tests.simulation.classes import CLASSES, triage
from tests.support import assert_same


@pytest.mark.parametrize(
    "options",
    [
        {"score": "probs", "classes": CLASSES, "label": "y", "weight": "w", "class_order": CLASSES},
        {"decision": "given", "favorable_classes": "urgent"},
    ],
)
def test_spark_gives_the_same_classes_and_confusion(on_spark, options):  # noqa: F811
    rows = triage(1000, shift=2)
    rows["probs"] = [None, [0.5, None, 0.5], *rows.filter(like="p_").to_numpy().tolist()[2:]]
    rows = rows.assign(y=rows.y.mask(rows.index % 300 == 5), given=rows.given.mask(rows.index == 7))
    expected, found = (
        fairmon.audit(data, groups="race", task="multiclass", **options) for data in (rows, on_spark(rows))
    )
    for table in ("metrics", "checks", "confusion"):
        assert_same(getattr(found, table), getattr(expected, table))
    assert (str(found), found.rows) == (str(expected), expected.rows)
