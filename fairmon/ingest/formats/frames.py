"""Tables that are already in memory."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from fairmon.database import Connection, temporary_name
from fairmon.errors import InputError
from fairmon.ingest.source import Column, Source, Wanted, described


def open_frame(connection: Connection, data: Any, wanted: Wanted) -> Source:
    """A pandas frame, or anything that Arrow can take: Polars, Arrow, a DuckDB relation, a dict of columns."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        names = [str(name) for name in data.columns]
        arrays = {k: _from_pandas(data.iloc[:, k]) for k, name in enumerate(names) if wanted.within(name)}
    else:
        try:
            table = pa.table(data)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Expected a path or a table of rows, not {type(data).__name__}. If it is lazy, collect it first."
            ) from error
        names = table.column_names
        arrays = {k: table.column(k) for k, name in enumerate(names) if wanted.within(name)}
    relation, columns = temporary_name(), [Column(name, "NULL") for k, name in enumerate(names) if k not in arrays]
    if arrays:
        # Columns go by position, since a frame's names may repeat or differ only in letter case.
        connection.register(relation, pa.table({str(k): array for k, array in arrays.items()}))
        for column in described(connection, relation):
            position, dot, field = column.name.partition(".")
            columns.append(replace(column, name=names[int(position)] + dot + field))
    return Source("the data", relation, columns, "row_number() OVER ()")


def _from_pandas(series: Any) -> pa.Array:
    # Object columns may mix types, and categories may be intervals, as from pandas.cut. Periods would be numbers.
    if series.dtype == "category":
        series = series.cat.rename_categories(str)
    elif series.dtype == "float16":
        series = series.astype("float32")
    elif series.dtype == object or series.dtype.name.startswith(("period", "interval")):
        series = series.astype("string")
    return pa.array(series, from_pandas=True)
