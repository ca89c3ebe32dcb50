"""CSV and its relatives. Every cell is read as text, because guessed types misread silently."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TextIO

import duckdb

from fairmon.database import Connection, first_row, temporary_name
from fairmon.errors import InputError
from fairmon.ingest.formats.broken_lines import BROKEN, MAX_LINE_BYTES, is_cut_short, with_broken_lines_marked
from fairmon.ingest.formats.headers import TELLING_COLUMNS, Header, find_header, read_head, shape
from fairmon.ingest.formats.text import as_utf8_file, chunks, has_unpaired_quote, lines, open_text
from fairmon.ingest.source import NUMBER_MARK, Column, Source, Wanted, check_width, numbering
from fairmon.sql import literal, literals, query
from fairmon.text import plural

# DuckDB silently drops all that follows a quote that is never closed. This line then goes missing too.
_END = "#fairmon:end"
_ENDING = f"\n{_END}\n"
_LONGEST_FOOTER, _MOST_COLUMNS_IN_PARALLEL = 100, 2000
_SET_ASIDE = {"header": "repeated header", "rule": "ruled line", "comment": "comment", "footer": "closing line"}


def read_delimited(connection: Connection, path: Path, wanted: Wanted) -> Source:
    with open_text(path, wanted.encoding) as text:
        return read_text_table(connection, str(path), text, wanted)


def read_text_table(
    connection: Connection, name: str, text: TextIO, wanted: Wanted, *, marks_numbers: bool = False
) -> Source:
    """With `marks_numbers`, a cell that was a number ends in NUMBER_MARK."""
    head = read_head(name, lines(text, MAX_LINE_BYTES))
    header = find_header(name, head, wanted)
    notes = header.check(name, wanted)
    columns = [Column(cell, f"c{k}") for k, cell in enumerate(header.names)]
    kept = [column.sql for column in columns if column.name in wanted] or ["c0"]
    check_width(name, len(kept))
    with (
        as_utf8_file(chain(head[header.end :], chunks(text), [_ENDING])) as copy,
        _loaded(connection, _Body(name, copy, header, kept), wanted.lenient) as (body, table),
    ):
        _refuse_quoted_rows(connection, body)
        set_aside = _sort_odd_lines(connection, body, table)
    if set_aside:
        counts = ", ".join(plural(set_aside[kind], noun) for kind, noun in _SET_ASIDE.items() if set_aside[kind])
        notes.append(f"{name}: ignored {counts}{' (notes or totals below the table)' if set_aside['footer'] else ''}.")
    cells = kept
    if marks_numbers:
        mark = literal(NUMBER_MARK)
        cells = [f"rtrim({cell}, {mark}) AS {cell}, ends_with({cell}, {mark}) AS {cell}_was_number" for cell in kept]
        columns = [replace(column, was_number=f"{column.sql}_was_number") for column in columns]
    relation = (
        f"(SELECT {', '.join(cells)}, if(kind = 'broken', remark, NULL) AS fault, "
        f"{numbering(connection, table)} AS row_number FROM {table} WHERE kind IN ('data', 'lone', 'total', 'broken'))"
    )
    return Source(name, relation, [column for column in columns if column.name], "row_number", notes, "fault")


@dataclass(frozen=True)
class _Body:
    """The lines below a header."""

    name: str
    copy: Path
    header: Header
    kept: list[str]

    @property
    def telling(self) -> list[str]:
        return [f"c{k}" for k in range(len(self.header.cells[:TELLING_COLUMNS]))]

    @cached_property
    def has_unpaired_quote(self) -> bool:
        return has_unpaired_quote(self.copy)

    @property
    def scan(self) -> str:
        return query(
            "delimited/scan",
            path=literal(self.copy),
            delimiter=literal(self.header.delimiter),
            declared=", ".join(f"c{k}: 'VARCHAR'" for k in range(len(self.header.cells))),
            max_line_bytes=MAX_LINE_BYTES,
            # Each thread sets aside 32 kB for every column.
            parallel=len(self.header.cells) <= _MOST_COLUMNS_IN_PARALLEL and not self.has_unpaired_quote,
        )

    @property
    def as_names(self) -> tuple[str, str]:
        """SQL for a line's cells and for the header's, in the form in which they are compared."""
        cells = f"[{', '.join(self.telling)}]"
        names = literals(self.header.cells[:TELLING_COLUMNS])
        form = "list_transform({}, lambda cell: lower(trim(concat(cell), '# ')))"
        return form.format(cells), form.format(names)


@contextmanager
def _loaded(connection: Connection, body: _Body, lenient: bool) -> Iterator[tuple[_Body, str]]:
    """A table of the lines, and the text that it was read from."""
    header, table = body.header, None
    if not (lenient and is_cut_short(_last_line(body.copy), header.delimiter, len(header.cells))):
        try:
            table = _load(connection, body)
        except InputError:
            if not lenient:
                raise
    if table:
        yield body, table
        return
    with body.copy.open("r+", encoding="utf-8") as text:
        text.truncate(body.copy.stat().st_size - len(_ENDING))
        marked = with_broken_lines_marked(lines(text, MAX_LINE_BYTES), header.delimiter, len(header.cells))
        with as_utf8_file(chain(marked, [_ENDING])) as copy:
            mended = replace(body, copy=copy)
            yield mended, _load(connection, mended)


def _load(connection: Connection, body: _Body) -> str:
    table, name, header = temporary_name(), body.name, body.header
    later_cells = [*dict.fromkeys([*body.telling, *body.kept]), "spare"][1:]
    cells, names = body.as_names
    initials = {char for each in header.cells[:TELLING_COLUMNS] for char in (each[:1] + each.strip()[:1].swapcase())}
    sql = query(
        "delimited/load",
        table=table,
        scan=body.scan,
        kept=", ".join(
            f"if(starts_with(c0, {literal(BROKEN)}), NULL, c0) AS c0" if c == "c0" else c for c in body.kept
        ),
        second_cell=later_cells[0],
        later_cells=", ".join(later_cells),
        initials=", ".join(str(ord(char)) for char in sorted(initials | set("\0 #"))),
        names_are_words=not any(each[:1].isdigit() for each in header.cells),
        cells=cells,
        names=names,
        end=literal(_END),
        broken=literal(BROKEN),
        reason_start=len(BROKEN) + 1,
    )
    try:
        connection.execute(sql)
    except duckdb.InvalidInputException as error:
        raise InputError(f"{name}: {_csv_fault(str(error), header.end)}") from None
    n_rows, ended, overflow = first_row(
        connection,
        f"SELECT count(*), bool_or(kind = 'end'), min({numbering(connection, table)}) FILTER (kind = 'overflow') "
        f"FROM {table}",
    )
    if ended and not overflow:
        return table
    connection.execute(f"DROP TABLE {table}")
    if not ended:
        raise InputError(f"{name}: a quote at about row {n_rows + 1:,} is never closed.")
    raise InputError(
        f"{name}: row {overflow:,} has more cells than the header's {len(header.cells)}. "
        f"Put quotes around values that hold {header.delimiter!r}."
    )


def _refuse_quoted_rows(connection: Connection, body: _Body) -> None:
    """Where nothing is quoted, a cell that starts with a quote takes in all rows up to one that ends with a quote."""
    delimiter, n_cells = body.header.delimiter, len(body.header.cells)
    if delimiter == "," or not 2 < n_cells <= TELLING_COLUMNS or not body.has_unpaired_quote:
        return
    n_lines = "(len(string_split(cell, chr(10))) - 1)"
    holds_rows = f"len(string_split(cell, {literal(delimiter)})) - 1 = {n_lines} * {n_cells - 1}"
    fewest = 1 if delimiter == "\t" else 3
    cells = f"(SELECT unnest([{', '.join(body.telling)}]) AS cell FROM {body.scan})"
    (n_rows,) = first_row(
        connection,
        f"SELECT sum({n_lines}) FROM {cells} WHERE contains(cell, chr(10)) AND {n_lines} >= {fewest} AND {holds_rows}",
    )
    if n_rows:
        raise InputError(
            f"{body.name}: {plural(n_rows, 'row')} would be lost inside a cell that starts with a quote and is closed "
            "only lines later. Put quotes around values that hold a quote, and double it."
        )


def _sort_odd_lines(connection: Connection, body: _Body, table: str) -> Counter[str]:
    """Settle which of the lines that are no plain rows are data. Returns how many of each kind are set aside."""

    def count_kinds() -> Counter[str]:
        return Counter(dict(connection.execute(f"SELECT kind::VARCHAR, count(*) FROM {table} GROUP BY 1").fetchall()))

    def change(condition: str, kind: str) -> None:
        connection.execute(f"UPDATE {table} SET kind = '{kind}' WHERE {condition}")

    kinds = count_kinds()
    if kinds["header"] or kinds["other header"]:
        if _can_rows_read_like_the_header(connection, body, kinds):
            change("kind IN ('header', 'other header')", "data")
        elif kinds["other header"]:
            (row,) = first_row(
                connection, f"SELECT min({numbering(connection, table)}) FROM {table} WHERE kind = 'other header'"
            )
            raise InputError(
                f"{body.name}: row {row:,} is another header, with its columns in another order. "
                "Keep files with different headers apart."
            )
    if kinds["comment"]:
        # Ids such as #1042 start as comments do.
        has_such_ids = len(body.header.cells) == 1 or any(each.startswith("#") for each in body.header.shapes[0])
        change(f"kind = 'comment' AND {has_such_ids} AND NOT starts_with(remark, '# ')", "data")
    if (kinds["lone"] or kinds["total"]) and (footer := _first_footer_line(connection, body, table)) is not None:
        change(f"rowid >= {footer} AND kind IN ('lone', 'total')", "footer")
    is_plain = not kinds.keys() - {"data", "blank", "broken", "end"}
    return Counter({kind: n for kind, n in (kinds if is_plain else count_kinds()).items() if kind in _SET_ASIDE})


def _can_rows_read_like_the_header(connection: Connection, body: _Body, kinds: Counter[str]) -> bool:
    """They can if, in the other rows, each column holds its own name as a value, or holds a single other word."""
    if body.header.has_numbers_below:
        return False
    cells, names = body.as_names
    evidence = query("delimited/names_as_values", scan=body.scan, cells=cells, names=names, end=literal(_END))
    n_columns, n_with_name, n_varied_without = first_row(connection, evidence)
    # Joined files have a header for each, and a category has many rows.
    is_common = kinds["header"] + kinds["other header"] > max(kinds.total() / 10, 5)
    return bool(n_columns and (not n_varied_without or (is_common and n_with_name)))


def _first_footer_line(connection: Connection, body: _Body, table: str) -> int | None:
    """Where the notes below the table begin. A row whose later cells are empty has a first cell like other rows'."""
    if len(body.header.cells) == 1:
        return None
    closing = connection.execute(
        query("delimited/closing_lines", table=table, first_cell="c0" if "c0" in body.kept else "NULL::VARCHAR")
        + f" LIMIT {_LONGEST_FOOTER + 1}"
    ).fetchall()
    first = None
    for row, cell, is_lone, is_value in closing:
        if is_value or (is_lone and shape(cell) in body.header.shapes[0]):
            return first
        first = row
    return first if len(closing) <= _LONGEST_FOOTER else None


def _last_line(copy: Path) -> str:
    with copy.open("rb") as file:
        file.seek(max(copy.stat().st_size - (1 << 16), 0))
        return file.read().decode(errors="ignore").removesuffix(_ENDING).rpartition("\n")[2]


def _csv_fault(message: str, lines_above: int) -> str:
    line = re.search(r"Line: (\d+)", message)
    where = f"line {int(line[1]) + lines_above:,}" if line else "a line"
    if "Maximum line size" in message:
        return f"{where} is longer than {MAX_LINE_BYTES:,} bytes, or a quote on it is never closed."
    if "Expected Number of Columns" in message:
        return f"{where} has more cells than the header. Put quotes around values that hold the separator."
    return f"{where} has a quote that is not closed where its cell ends."
