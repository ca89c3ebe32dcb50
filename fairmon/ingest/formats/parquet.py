"""Parquet. Columns go by position, since DuckDB renames those whose names differ only in letter case."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairmon.database import Connection
from fairmon.ingest.source import Column, Source, Wanted, check_width
from fairmon.sql import literal

# A field's name, and the fields in it.
_Field = tuple[str, list["_Field"]]


def read_parquet(connection: Connection, path: Path, wanted: Wanted) -> Source:
    file = literal(glob.escape(str(path.absolute())))
    elements = connection.execute(f"SELECT name, num_children FROM parquet_schema({file})").fetchall()
    _, fields = _next_field(iter(elements))
    aliases = [f"p{k}" for k in range(len(fields))]
    scan = f"read_parquet({file}, hive_partitioning = false) AS file({', '.join(aliases)})"
    columns, selected = list[Column](), ["file_row_number + 1 AS row_number"]
    for field, alias, kind in zip(fields, aliases, connection.sql(f"FROM {scan}").types, strict=True):
        for leaf in _leaves(field[0], field[1], alias, kind):
            items, column = leaf.aliased(f"c{len(columns)}")
            columns.append(column)
            selected += items if column.name in wanted else []
    check_width(str(path), len(selected) - 1)
    return Source(str(path), f"(SELECT {', '.join(selected)} FROM {scan})", columns, "row_number")


def typed_column(name: str, sql: str, kind: object) -> Column:
    """Some writers store text as bytes."""
    if str(kind) == "BLOB":
        return Column(name, f"coalesce(try(decode({sql})), {sql}::VARCHAR)")
    return Column(name, sql, str(kind))


def _next_field(elements: Iterator[tuple[Any, ...]]) -> _Field:
    name, n_children = next(elements)
    return name, [_next_field(elements) for _ in range(n_children or 0)]


def _leaves(name: str, fields: list[_Field], sql: str, kind: Any) -> Iterator[Column]:
    """Nested fields are named `outer.inner`."""
    if kind.id != "struct":
        yield typed_column(name, sql, kind)
        return
    for position, ((key, inner), (_, inner_kind)) in enumerate(zip(fields, kind.children, strict=True), 1):
        yield from _leaves(f"{name}.{key}", inner, f"struct_extract_at({sql}, {position})", inner_kind)
