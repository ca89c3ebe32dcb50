"""CSV and its relatives. Every cell is read as text, because guessed types misread silently."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb

from fairmon.database import Connection, first_row, temporary_name
from fairmon.errors import InputError
from fairmon.ingest.formats.broken_lines import BROKEN, is_cut_short, with_broken_lines_marked
from fairmon.ingest.formats.text import as_utf8_file, has_unpaired_quote, open_text
from fairmon.ingest.source import Column, EmptyFileError, Source, Wanted, numbering
from fairmon.sql import literal, literals, query

HEADER_SEARCH_LINES = 200
MAX_LINE_BYTES = 2_000_000
# DuckDB silently drops all that follows a quote that is never closed. This line then goes missing too.
_END = "#fairmon:end"


@dataclass(frozen=True)
class _Header:
    cells: list[str]
    delimiter: str
    lines: int  # from the top of the file to the header's end


def read_delimited(connection: Connection, path: Path, wanted: Wanted) -> Source:
    return read_text_table(connection, str(path), open_text(path), wanted)


def read_text_table(connection: Connection, name: str, text: TextIO, wanted: Wanted) -> Source:
    head = list(islice(text, HEADER_SEARCH_LINES))
    header = _find_header(name, head, wanted)
    columns = [Column(cell.strip(), f"c{k}") for k, cell in enumerate(header.cells)]
    kept = [column for column in columns if column.name in wanted] or columns[:1]
    body, ending = io.StringIO("".join(head[header.lines :])), f"\n{_END}\n"
    with as_utf8_file(body, text, io.StringIO(ending)) as copy:
        table = None
        if not (wanted.lenient and is_cut_short(_last_line(copy, ending), header.delimiter, len(columns))):
            try:
                table = _load(connection, name, copy, header, columns, kept)
            except InputError:
                if not wanted.lenient:
                    raise
        if table is None:
            _mark_broken_lines(name, copy, ending, header)
            table = _load(connection, name, copy, header, columns, kept)
    last, footers = first_row(connection, query("delimited_footer", table=table))
    notes = [f"{name}: ignored {footers} line(s) of notes or totals below the table."] if footers else []
    first = "REPLACE (if(kind = 'broken', NULL, c0) AS c0)" if kept[0] is columns[0] else ""
    relation = (
        f"(SELECT * {first}, {numbering(connection, table)} AS row_number FROM {table} "
        f"WHERE rowid <= {last} AND kind IN ('data', 'note', 'broken'))"
    )
    fault = f"if(kind = 'broken', spare[{len(BROKEN) + 1}:], NULL)"
    return Source(name, relation, [column for column in columns if column.name], "row_number", notes, fault)


def _load(
    connection: Connection,
    name: str,
    copy: Path,
    header: _Header,
    columns: Sequence[Column],
    kept: Sequence[Column],
) -> str:
    table, later_cells = temporary_name(), [*(column.sql for column in columns[1:]), "spare"]
    sql = query(
        "read_delimited",
        table=table,
        path=literal(copy),
        delimiter=literal(header.delimiter),
        declared=", ".join(f"c{k}: 'VARCHAR'" for k in range(len(columns))),
        second_cell=later_cells[0],
        later_cells=", ".join(later_cells),
        kept=", ".join(column.sql for column in kept),
        is_header=" AND ".join(f"{c.sql} IN {literals({c.name, f' {c.name}'})}" for c in kept),
        max_line_bytes=MAX_LINE_BYTES,
        end=literal(_END),
        broken=literal(BROKEN),
        parallel=not has_unpaired_quote(copy),
    )
    try:
        connection.execute(sql)
    except duckdb.InvalidInputException as error:
        raise InputError(f"{name}: {_csv_fault(str(error), header.lines)}") from error
    n_rows, ended, overflows = first_row(
        connection, f"SELECT count(*), bool_or(kind = 'end'), bool_or(spare <> '' AND kind <> 'broken') FROM {table}"
    )
    if not ended:
        raise InputError(f"{name}: a quote at about row {n_rows + 1:,} is never closed.")
    if overflows:
        row, cell = first_row(
            connection, f"SELECT {numbering(connection, table)}, spare FROM {table} WHERE spare <> ''"
        )
        raise InputError(
            f"{name}: row {row:,} has more cells than the header's {len(columns)} ({cell!r} is left over). "
            f"Put quotes around values that hold {header.delimiter!r}."
        )
    return table


def _last_line(copy: Path, ending: str) -> str:
    with copy.open("rb") as file:
        file.seek(max(copy.stat().st_size - (1 << 16), 0))
        return file.read().decode(errors="ignore").removesuffix(ending).rpartition("\n")[2]


def _mark_broken_lines(name: str, copy: Path, ending: str, header: _Header) -> None:
    lines = io.StringIO(copy.read_text(encoding="utf-8").removesuffix(ending)).readlines()
    if long := next((k for k, line in enumerate(lines, header.lines + 1) if len(line) > MAX_LINE_BYTES), None):
        raise InputError(f"{name}: line {long:,} is longer than {MAX_LINE_BYTES:,} bytes, which is the limit.")
    with copy.open("w", encoding="utf-8") as file:
        file.writelines(with_broken_lines_marked(lines, header.delimiter, len(header.cells)))
        file.write(ending)


def _find_header(name: str, head: Sequence[str], wanted: Wanted) -> _Header:
    """The line and separator that give the most wanted columns: titles above it do not matter."""
    if any(len(line) > MAX_LINE_BYTES for line in head) or "\0" in "".join(head[:1]):
        raise InputError(
            f"{name}: this is not a table of text with lines of at most {MAX_LINE_BYTES:,} bytes. "
            "Use Parquet, CSV, JSON Lines or Excel."
        )
    candidates = []
    for start, line in enumerate(head):
        for delimiter in ",;\t|" if line.strip() else "":
            reader = csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            cells[0] = cells[0].removeprefix("# ")
            candidates.append(_Header(cells, delimiter, start + reader.line_num))
        if candidates and wanted.count_in(max(candidates[-4:], key=lambda h: len(h.cells)).cells) == len(wanted.names):
            break
    if not candidates:
        raise EmptyFileError(f"{name}: the file is empty.")
    return max(candidates, key=lambda header: (wanted.count_in(header.cells), sum(map(bool, header.cells))))


def _csv_fault(message: str, lines_above: int) -> str:
    line = re.search(r"Line: (\d+)", message)
    where = f"line {int(line[1]) + lines_above:,}" if line else "a line"
    if "Maximum line size" in message:
        return f"{where} is longer than {MAX_LINE_BYTES:,} bytes, or a quote on it is never closed."
    if "Expected Number of Columns" in message:
        return f"{where} has more cells than the header. Put quotes around values that hold the separator."
    return f"{where} has a quote that is not closed where its cell ends."
