"""Parquet. Columns go by position, since DuckDB renames those whose names differ only in letter case."""

import glob
from base64 import b64decode
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.source import Column, Source, Wanted, check_width
from fairmon.sql import literal


class _Field(NamedTuple):
    name: str
    is_instant: bool  # a time that is in UTC, though its type has no zone
    inner: list["_Field"]


def read_parquet(connection: Connection, path: Path, wanted: Wanted) -> Source:
    file = literal(glob.escape(str(path.absolute())))
    elements = connection.execute(f"SELECT name, num_children, type = 'INT96' FROM parquet_schema({file})").fetchall()
    instants = _instants(path, [name for name, _, is_int96 in elements if is_int96])
    fields = _next_field(iter(elements), instants).inner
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
    if any(column.type == "VARCHAR" and wanted.is_compared_in_size(column.name) for column in columns):
        for stored in _as_written(path)[1]:
            refuse_ordered_words(str(path), stored.name, stored.type, wanted)
    return Source(str(path), f"(SELECT {', '.join(selected)} FROM {scan})", columns, "row_number")


def typed_column(name: str, sql: str, kind: object) -> Column:
    """Some writers store text as bytes, and some a gap as NaN, which DuckDB would take for the largest number."""
    if str(kind) == "BLOB":
        return Column(name, f"coalesce(try(decode({sql})), {sql}::VARCHAR)")
    if str(kind) in ("FLOAT", "DOUBLE"):
        return Column(name, f"if(isnan({sql}), NULL, {sql})", str(kind))
    return Column(name, sql, str(kind))


def refuse_ordered_words(source: str, name: str, kind: pa.DataType, wanted: Wanted) -> None:
    if getattr(kind, "ordered", False) and wanted.is_compared_in_size(name):
        raise InputError(
            f"{source}: where would compare {name!r} as text, and not in the order of its categories. "
            "List the values that you want, with IN."
        )


def _instants(path: Path, of_int96: list[str]) -> list[str]:
    """INT96 has no zone. Spark and Hive write UTC there, and Arrow notes beside it whether it did."""
    if not of_int96:
        return []
    writer, schema = _as_written(path)
    zoned = {field.name for field in schema if getattr(field.type, "tz", None)}
    return [name for name in of_int96 if name in zoned or writer.startswith("parquet-mr")]


def _as_written(path: Path) -> tuple[str, pa.Schema]:
    """The file's writer and, if that was Arrow, the types that it was given."""
    from pyarrow.parquet import read_metadata

    footer = read_metadata(path)
    noted = (footer.metadata or {}).get(b"ARROW:schema")
    return footer.created_by or "", pa.ipc.read_schema(pa.py_buffer(b64decode(noted))) if noted else pa.schema([])


def _next_field(elements: Iterator[tuple[Any, ...]], instants: Collection[str]) -> _Field:
    name, n_children, is_int96 = next(elements)
    return _Field(
        name, is_int96 and name in instants, [_next_field(elements, instants) for _ in range(n_children or 0)]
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
