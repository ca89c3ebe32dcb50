"""Excel and OpenDocument workbooks."""

import csv
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.formats import opendocument
from fairmon.ingest.formats.delimited import read_text_table
from fairmon.ingest.formats.headers import HEADER_SEARCH_LINES
from fairmon.ingest.formats.text import check_expansion
from fairmon.ingest.source import NUMBER_MARK, Source, Wanted
from fairmon.scratch import scratch_file
from fairmon.text import listing

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# A sheet is held as a full grid, however few of its cells are filled.
_MOST_CELLS = 100_000_000
_DECIMALS = re.compile(r"[#,0]*\.(0+)(?![0%E])")
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_workbook(connection: Connection, path: Path, wanted: Wanted) -> Source:
    """The one sheet that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: _sheet(book, name) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read as a workbook. {error}") from error
    matches = {name: _count_wanted(sheet, wanted) for name, sheet in sheets.items()}
    best = [name for name in sheets if matches[name] == max(matches.values())]
    if len(best) > 1 and matches[best[0]] >= min(len(wanted.names), 2):
        raise InputError(f"{path}: sheets {listing(best)} all have these columns. Save the one to audit alone.")
    notes = []
    with scratch_file() as copy, copy.open("w+", encoding="utf-8") as text:
        if (sheet := sheets[best[0]]).height:
            rows: Iterable[list[Any]] = sheet.iter_rows()
            if wanted.version or wanted.where:
                rows = list(rows)
                notes += _show_versions(path, sheet, rows, wanted)
            rows = _unmerged(rows, _merged_ranges(path, sheet), (sheet.start or (0, 0))[1])
            csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
        text.seek(0)
        source = read_text_table(connection, str(path), text, wanted, marks_numbers=True)
    if others := [name for name, other in sheets.items() if name != best[0] and min(other.height, other.width) > 1]:
        notes.append(f"{path}: only the sheet {best[0]!r} is read, and not the rows in {listing(others)}.")
    return replace(source, notes=[*source.notes, *notes])


def _sheet(book: "CalamineWorkbook", name: str) -> "CalamineSheet":
    from python_calamine import MergedCellsNotSupported

    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(path: Path, sheet: "CalamineSheet") -> Iterator[tuple[int, int, int]]:
    """The top row, column and bottom row of each."""
    from python_calamine import MergedCellsNotSupported

    try:
        yield from ((top, left, bottom) for (top, left), (bottom, _) in sheet.merged_cell_ranges)
    except MergedCellsNotSupported:
        yield from opendocument.merged_ranges(path, sheet.name)


def _show_versions(path: Path, sheet: "CalamineSheet", rows: list[list[Any]], wanted: Wanted) -> list[str]:
    """The version 1.10 is stored as the number 1.1, and only its cell's format has the zero.

    Writes it into `rows`, and returns a note where formats cannot be read.
    """
    first_column, notes = (sheet.start or (0, 0))[1], []
    texts = {(k, cell) for row in rows[:HEADER_SEARCH_LINES] for k, cell in enumerate(row) if isinstance(cell, str)}
    for k, name in {k: text for k, text in texts if text in wanted and wanted.is_version(text.strip())}.items():
        if any(isinstance(row[k], float) and not row[k].is_integer() for row in rows):
            if (shown := _decimals_shown(path, sheet.name, first_column + k)) is None:
                notes.append(
                    f"{path}: in {name!r}, the numbers 1.1 and 1.10 would be one version, since only the cell formats "
                    "of .xlsx and .ods files are read. Save it as one of those, or write versions as text."
                )
            for position, n_decimals in shown or ():
                value = rows[position][k] if position < len(rows) else None
                if isinstance(value, float) and round(value, n_decimals) == value:
                    rows[position][k] = f"{value:.{n_decimals}f}{NUMBER_MARK}"
    return notes


def _decimals_shown(path: Path, sheet: str, column: int) -> Iterable[tuple[int, int]] | None:
    """For each row whose cell in this column shows decimals, how many. None for the binary formats."""
    with path.open("rb") as file:
        members = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []
        if "content.xml" in members:
            return opendocument.decimals_shown(path, sheet, column)
        if "xl/workbook.xml" not in members:
            return None
        from openpyxl import load_workbook  # type: ignore[import-untyped]

        with warnings.catch_warnings(action="ignore"):
            cells = load_workbook(file, read_only=True)[sheet]
            cells.reset_dimensions()
            formats = [cell.number_format for (cell,) in cells.iter_rows(min_col=column + 1, max_col=column + 1)]
    return [(k, len(found[1])) for k, form in enumerate(formats) if (found := _DECIMALS.match(form or ""))]


def _unmerged(
    rows: Iterable[list[Any]], ranges: Iterable[tuple[int, int, int]], first_column: int
) -> Iterator[list[Any]]:
    """A cell that is merged down its column gives its value to each of those rows that has other cells."""
    starting = defaultdict(list)
    for top, left, bottom in ranges:
        starting[top].append((left - first_column, bottom))
    carried: dict[int, tuple[int, Any]] = {}
    for k, row in enumerate(rows):
        if carried and any(cell != "" for cell in row):
            carried = {column: (bottom, value) for column, (bottom, value) in carried.items() if bottom >= k}
            row = [carried[column][1] if column in carried else cell for column, cell in enumerate(row)]
        carried |= {column: (bottom, row[column]) for column, bottom in starting.get(k, ()) if 0 <= column < len(row)}
        yield row


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_expansion(path, path.stat().st_size, sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
            with archive.open(name) as member:
                last = _LAST_CELL.search(member.read(4096))
            if last and _column_number(last[1].decode()) * int(last[2]) > _MOST_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches to cell {last[1].decode()}{last[2].decode()}, and the limit is "
                    f"{_MOST_CELLS:,} cells. Delete the rows and columns beyond the table, or save it as CSV."
                )


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _count_wanted(sheet: "CalamineSheet", wanted: Wanted) -> int:
    rows = islice(sheet.iter_rows(), HEADER_SEARCH_LINES) if sheet.height else ()
    names = ({str(_cell(value)).removesuffix(NUMBER_MARK) for value in row} for row in rows)
    return max(map(wanted.count_in, names), default=-1)


def _cell(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    # A number too long to be exact keeps its exponent, which shows that it is no id.
    is_whole = float(value).is_integer() and abs(value) < 2**53
    return f"{int(value) if is_whole else float(value)}{NUMBER_MARK}"
