"""JSON Lines, or one array of records. Nested fields are named `outer.inner`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from fairmon.config.spelling import loose
from fairmon.database import Connection, first_row, headline, temporary_name
from fairmon.errors import InputError
from fairmon.ingest.formats.text import as_utf8_file, open_text
from fairmon.ingest.source import Column, Source, Wanted, numbering
from fairmon.sql import literal, literals, query


def read_json_lines(connection: Connection, path: Path, wanted: Wanted) -> Source:
    records, table = temporary_name(), temporary_name()
    with as_utf8_file(open_text(path)) as copy:
        try:
            connection.execute(f"CREATE TEMP TABLE {records} AS FROM read_json_objects({literal(copy)})")
        except duckdb.InvalidInputException as error:
            if not wanted.lenient or "maximum_object_size" in str(error):
                raise InputError(f"{path}: {headline(error).replace(str(copy), path.name)}") from error
            lines = f"read_json_objects({literal(copy)}, format = 'newline_delimited', ignore_errors = true)"
            connection.execute(f"CREATE TEMP TABLE {records} AS FROM {lines}")
    is_record = "starts_with(json, '{')" if wanted.lenient else "true"
    structure, n_records = first_row(connection, query("json_structure", records=records, is_record=is_record))
    if not isinstance(fields := json.loads(structure or "null"), dict):
        raise InputError(f"{path}: the file is empty, or does not hold one JSON object for each row.")
    if n_records == 1 and all(isinstance(inner, dict) for inner in fields.values()):
        raise InputError(f'{path}: this holds one object, not rows. In pandas, save it with orient="records".')

    # A field may be spelled differently from one record to the next.
    spellings: dict[str, list[tuple[str, ...]]] = {}
    for keys in _leaves(fields):
        spellings.setdefault(loose(".".join(keys)), []).append(keys)
    fault = f"if({is_record}, NULL, 'the line is not a JSON object') AS fault"
    pointers: list[str] = []
    columns, selected = [], ["row_number", "fault"]
    for k, paths in enumerate(spellings.values()):
        columns.append(Column(".".join(paths[0]), f"c{k}"))
        if columns[-1].name in wanted:
            values = (f"cells[{len(pointers) + position}]" for position in range(1, len(paths) + 1))
            selected.append(f"coalesce({', '.join(values)}) AS c{k}")
            pointers += map(_pointer, paths)
    # One list of paths parses each record once.
    cells = f"json ->> {literals(pointers)}" if pointers else "NULL"
    parsed = f"SELECT {numbering(connection, records)} AS row_number, {fault}, ({cells}) AS cells FROM {records}"
    connection.execute(f"CREATE TEMP TABLE {table} AS SELECT {', '.join(selected)} FROM ({parsed})")
    connection.execute(f"DROP TABLE {records}")
    return Source(str(path), table, columns, "row_number", fault="fault", is_sparse=True)


def _leaves(fields: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for key, inner in fields.items():
        if isinstance(inner, dict):
            yield from ((key, *rest) for rest in _leaves(inner))
        else:
            yield (key,)


def _pointer(keys: tuple[str, ...]) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
