"""Parquet. Columns go by position, since DuckDB renames those whose names differ only in letter case."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fairmon.database import Connection, first_row
from fairmon.ingest.source import Column, Source, Wanted, check_width
from fairmon.sql import literal


class _Field(NamedTuple):
    name: str
    is_instant: bool  # a time that is in UTC, though its type has no zone
    inner: list["_Field"]


def read_parquet(connection: Connection, path: Path, wanted: Wanted) -> Source:
    file = literal(glob.escape(str(path.absolute())))
    elements = connection.execute(f"SELECT name, num_children, type = 'INT96' FROM parquet_schema({file})").fetchall()
    # Spark and Hive write instants as INT96. Other writers put the time on the clock there.
    is_by_spark = f"SELECT starts_with(created_by, 'parquet-mr') FROM parquet_file_metadata({file})"
    has_instants = any(is_int96 for *_, is_int96 in elements) and first_row(connection, is_by_spark)[0]
    fields = _next_field(iter(elements), has_instants).inner
    aliases = [f"p{k}" for k in range(len(fields))]
    # Parquet's statistics leave NaN out, and DuckDB would conclude from them that there is none.
    scan = f"read_parquet({file}, hive_partitioning = false, can_have_nan = true) AS file({', '.join(aliases)})"
    columns, selected = list[Column](), ["file_row_number + 1 AS row_number"]
    for field, alias, kind in zip(fields, aliases, connection.sql(f"FROM {scan}").types, strict=True):
        for leaf in _leaves(field.name, field, alias, kind):
            items, column = leaf.aliased(f"c{len(columns)}")
            columns.append(column)
            selected += items if column.name in wanted else []
    check_width(str(path), len(selected) - 1)
    return Source(str(path), f"(SELECT {', '.join(selected)} FROM {scan})", columns, "row_number")


def typed_column(name: str, sql: str, kind: object) -> Column:
    """Some writers store text as bytes, and some a gap as NaN, which DuckDB would take for the largest number."""
    if str(kind) == "BLOB":
        return Column(name, f"coalesce(try(decode({sql})), {sql}::VARCHAR)")
    if str(kind) in ("FLOAT", "DOUBLE"):
        return Column(name, f"if(isnan({sql}), NULL, {sql})", str(kind))
    return Column(name, sql, str(kind))


def _next_field(elements: Iterator[tuple[Any, ...]], has_instants: bool) -> _Field:
    name, n_children, is_int96 = next(elements)
    return _Field(
        name, has_instants and is_int96, [_next_field(elements, has_instants) for _ in range(n_children or 0)]
    )


def _leaves(name: str, field: _Field, sql: str, kind: Any) -> Iterator[Column]:
    """Nested fields are named `outer.inner`."""
    if kind.id == "struct":
        for position, (inner, (_, inner_kind)) in enumerate(zip(field.inner, kind.children, strict=True), 1):
            yield from _leaves(f"{name}.{inner.name}", inner, f"struct_extract_at({sql}, {position})", inner_kind)
    elif field.is_instant and kind.id != "list":
        yield Column(name, f"make_timestamptz(epoch_us({sql}))", "TIMESTAMP WITH TIME ZONE")
    else:
        yield typed_column(name, sql, kind)
