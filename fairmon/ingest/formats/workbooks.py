"""Excel and OpenDocument workbooks."""

import csv
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.formats.delimited import read_text_table
from fairmon.ingest.formats.headers import HEADER_SEARCH_LINES
from fairmon.ingest.formats.text import check_expansion
from fairmon.ingest.source import NUMBER_MARK, Source, Wanted
from fairmon.scratch import scratch_file
from fairmon.text import listing

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

# A sheet is held as a full grid, however few of its cells are filled.
MAX_CELLS = 100_000_000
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
    with scratch_file() as copy, copy.open("w+", encoding="utf-8") as text:
        if (sheet := sheets[best[0]]).height:
            csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in _unmerged_rows(sheet))
        text.seek(0)
        source = read_text_table(connection, str(path), text, wanted, marks_numbers=True)
    if others := [name for name, other in sheets.items() if name != best[0] and min(other.height, other.width) > 1]:
        note = f"{path}: only the sheet {best[0]!r} is read, and not the rows in {listing(others)}."
        return replace(source, notes=[*source.notes, note])
    return source


def _sheet(book: "CalamineWorkbook", name: str) -> "CalamineSheet":
    from python_calamine import MergedCellsNotSupported

    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _unmerged_rows(sheet: "CalamineSheet") -> Iterator[list[Any]]:
    """A cell that is merged down its column gives its value to each of those rows that has other cells."""
    from python_calamine import MergedCellsNotSupported

    first_column, starting = (sheet.start or (0, 0))[1], defaultdict(list)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            starting[top].append((left - first_column, bottom))
    carried: dict[int, tuple[int, Any]] = {}
    for k, row in enumerate(sheet.iter_rows()):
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
            if last and _column_number(last[1].decode()) * int(last[2]) > MAX_CELLS:
                raise InputError(
                    f"{path}: a sheet reaches to cell {last[1].decode()}{last[2].decode()}, and the limit is "
                    f"{MAX_CELLS:,} cells. Delete the rows and columns beyond the table, or save it as CSV."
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
