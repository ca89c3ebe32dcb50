"""Strata that are grouped from a stream, against DuckDB's own."""

from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import fairmon
from fairmon.engines.wide_strata import BATCH_ROWS, strata_of_batches
from fairmon.errors import InputError


@pytest.mark.parametrize(("n_keys", "n_values", "batch_rows"), [(1, 1, 500), (3, 3, 37), (12, 200, 300)])
def test_they_hold_the_same_rows_as_a_group_by(n_keys, n_values, batch_rows):
    random, n, keys = np.random.default_rng(n_keys), 400, [f"k{k}" for k in range(n_keys)]

    def with_nulls(values):
        return pa.array(values, mask=random.random(n) < 0.1)

    columns = {key: with_nulls(random.integers(n_values, size=n).astype(str)) for key in keys}
    columns |= {"blank": pa.nulls(n, pa.string()), "small": random.integers(2, size=n), "signed": -(np.arange(n) % 2)}
    keys = list(columns)
    rows = pa.table(columns | {"x": with_nulls(random.random(n)), "text": with_nulls(np.arange(n).astype(str))})
    found = strata_of_batches(rows.to_reader(batch_rows), keys)
    grouped = duckdb.from_arrow(rows).aggregate(f"{', '.join(keys)}, count(*), list(x), list(text)").fetchall()

    def in_any_order(strata):
        return {(*key, length): Counter(zip(x, text, strict=True)) for *key, length, x, text in strata}

    assert len(found) == len(grouped)
    assert in_any_order(row.values() for row in found.to_pylist()) == in_any_order(grouped)


@pytest.mark.slow
def test_a_bad_value_late_in_the_stream_is_named():
    n = 20 * BATCH_ROWS
    rows = pa.table({"decision": np.arange(n) % 2, "p": np.append(np.full(n - 1, 0.5), 7)})
    with pytest.raises(InputError, match=f"in row {n:,}.*outside 0 to 1"):
        fairmon.audit(rows, decision="decision", group_probabilities={"race": {"Black": "p"}})
