"""Excel and OpenDocument workbooks."""

import csv
import io
from pathlib import Path

from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.formats.delimited import HEADER_SEARCH_LINES, read_text_table
from fairmon.ingest.source import Source, Wanted
from fairmon.text import listing


def read_workbook(connection: Connection, path: Path, wanted: Wanted) -> Source:
    """The one sheet that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook. {error}") from error
    matches = {
        name: max((wanted.count_in(map(str, row)) for row in rows[:HEADER_SEARCH_LINES]), default=-1)
        for name, rows in sheets.items()
    }
    best = [name for name in sheets if matches[name] == max(matches.values())]
    if len(best) > 1 and matches[best[0]] == len(wanted.names):
        raise InputError(f"{path}: sheets {listing(best)} all have these columns. Save the one to audit alone.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in sheets[best[0]])
    text.seek(0)
    return read_text_table(connection, str(path), text, wanted)


def _cell(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
