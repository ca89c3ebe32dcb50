"""Text files that span many of the chunks that they are read in."""

import json

import pytest

import fairmon
from tests.support import COLUMNS, assert_same, simulated_log


@pytest.mark.parametrize(
    ("encoding", "last_race"),
    [("utf-8", "two\nlines"), ("utf-8", 'a "quote"'), ("utf-16", "Métis"), ("utf-32", "Métis"), ("cp1252", "Métis")],
)
def test_what_only_the_last_row_holds_is_read_rightly(tmp_path, encoding, last_race):
    rows = simulated_log(5000).assign(race=lambda rows: rows.race + ", non-Hispanic")
    rows.loc[4999, "race"] = last_race
    rows.to_csv(tmp_path / "log.csv", encoding=encoding)
    found, expected = (fairmon.audit(data, groups="race", **COLUMNS) for data in (tmp_path / "log.csv", rows))
    assert_same(found.metrics, expected.metrics)


def test_a_nested_field_that_one_record_holds_is_found(tmp_path):
    records = [{"score": 0.3, "label": k % 2, "user": {"id": k} if k % 3 else None} for k in range(5000)]
    records[4000]["user"] = {"id": 4000, "race": "A"}
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    metrics = fairmon.audit(tmp_path / "log.jsonl", groups="user.race", **COLUMNS).metrics
    assert metrics.query("metric == 'base_rate'").n.tolist() == [5000, 1, 4999]
