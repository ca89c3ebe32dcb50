"""The result of sql/strata.sql for rows of many columns, grouped here as they stream by.

DuckDB holds several copies of each `list()`. With six probabilities a row, that takes longer than reading them.
"""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.engines.arrow import as_arrow
from fairmon.metrics.arrays import Ints, as_numpy, in_parallel, offsets_of

# Few enough to be reordered within the processor's cache.
BATCH_ROWS = 1 << 17
_BATCHES_AT_ONCE = 4
_MOST_CODES, _MOST_UNHASHED = 1 << 32, 8


def strata_of_batches(batches: pa.RecordBatchReader, keys: Sequence[str]) -> pa.Table | None:
    """The keys, `length`, and a list of each other column. None if there are no rows."""
    grouped, tables = list[pa.Table](), (pa.Table.from_batches([batch]) for batch in batches if batch.num_rows)
    while some := list(islice(tables, _BATCHES_AT_ONCE)):
        grouped += in_parallel(partial(_grouped, keys=keys), some, sum(map(len, some)))
    if not grouped:
        return None
    pieces = pa.concat_tables(grouped)
    del grouped
    order, runs = _runs(pieces, keys)
    length = as_numpy(pieces["length"], np.int64)
    starts, sizes = as_arrow(offsets_of(length)[order]), as_arrow(length[order])
    offsets = offsets_of(length[order])[runs]
    strata = _keys_and_length(pieces, keys, order[runs[:-1]], offsets)
    lists = {name: pieces[name] for name in pieces.column_names[len(keys) + 1 :]}
    del pieces

    def joined(name: str) -> pa.Array:
        """Each column's pieces are let go as soon as they are copied."""
        values = pa.concat_arrays([chunk.values for chunk in lists.pop(name).chunks])
        values = pa.LargeListViewArray.from_arrays(starts, sizes, values).flatten()
        return pa.LargeListArray.from_arrays(as_arrow(offsets), values)

    for name, column in zip(names := list(lists), in_parallel(joined, names, offsets[-1]), strict=True):
        strata = strata.append_column(name, column)
    return strata


def _grouped(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    order, offsets = _runs(rows, keys)
    strata, listed = _keys_and_length(rows, keys, order[offsets[:-1]], offsets), rows.drop_columns(list(keys))
    for name, values in zip(listed.column_names, listed.take(as_arrow(order)).columns, strict=True):
        strata = strata.append_column(name, pa.LargeListArray.from_arrays(as_arrow(offsets), values.chunk(0)))
    return strata


def _keys_and_length(rows: pa.Table, keys: Sequence[str], first: Ints, offsets: Ints) -> pa.Table:
    return rows.select(keys).take(as_arrow(first)).append_column("length", as_arrow(np.diff(offsets)))


def _runs(rows: pa.Table, keys: Sequence[str]) -> tuple[Ints, Ints]:
    """An order that brings equal keys together, and the offsets of their runs in it."""
    code, size = np.zeros(rows.num_rows, np.int64), 1
    for key in keys:
        own, n_values = _key_codes(rows[key])
        if n_values > 1:
            code *= n_values
            code += own
            size *= n_values
        if size > _MOST_CODES:
            code, size = _numbered(pa.chunked_array([as_arrow(code)]))
    if size > rows.num_rows:
        code, size = _numbered(pa.chunked_array([as_arrow(code)]))
    lengths = np.bincount(code)
    # NumPy sorts 16 bits or fewer by radix.
    return code.astype(np.min_scalar_type(size)).argsort(kind="stable"), offsets_of(lengths[lengths > 0])


def _key_codes(column: pa.ChunkedArray) -> tuple[NDArray[Any] | int, int]:
    """Codes from 0, and a number that they stay under. Most keys are blank or small numbers, and need no hashing."""
    if column.null_count == len(column):
        return 0, 1
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        values = as_numpy(column, np.dtype(f"i{column.type.byte_width}").type, copy=False)
        if values.min() >= 0 and (highest := int(values.max())) < _MOST_UNHASHED:
            return values, highest + 1
    return _numbered(column)


def _numbered(column: pa.ChunkedArray) -> tuple[Ints, int]:
    """Each value's number, and how many values there are. Null is one of them."""
    encoded = column.dictionary_encode("encode")
    numbers = as_numpy(pa.chunked_array([chunk.indices for chunk in encoded.chunks]), np.int32, copy=False)
    return numbers.astype(np.int64), len(encoded.chunks[-1].dictionary)
