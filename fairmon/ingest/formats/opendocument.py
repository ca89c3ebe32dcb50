"""What the workbook reader leaves out of an .ods file: merged cells, and how numbers are shown."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")


def merged_ranges(path: Path, sheet: str) -> Iterator[tuple[int, int, int]]:
    """The top row, column and bottom row of each."""
    with zipfile.ZipFile(path) as archive:
        if b"number-rows-spanned" not in archive.read("content.xml"):
            return
    for rows, columns, cell in _cells(path, sheet):
        if (height := _count(cell, "rows-spanned")) > 1:
            yield from ((rows[0], column, rows[0] + height - 1) for column in columns)


def decimals_shown(path: Path, sheet: str, column: int) -> Iterator[tuple[int, int]]:
    """For each row whose cell in this column shows decimals, how many."""
    for rows, columns, cell in _cells(path, sheet):
        if column in columns and (found := re.fullmatch(r"\s*\d+[.,](\d+)\s*", "".join(cell.itertext()))):
            yield from ((row, len(found[1])) for row in rows)


def _cells(path: Path, sheet: str) -> Iterator[tuple[range, range, Element]]:
    """Each cell element, with the rows and columns that it is repeated in."""
    name, top = None, 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                name, top = element.get(f"{_TABLE}name"), 0
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                rows, left = range(top, top := top + _count(element, "rows-repeated")), 0
                for cell in (cell for cell in element if name == sheet and cell.tag in _CELLS):
                    yield rows, range(left, left := left + _count(cell, "columns-repeated")), cell
                element.clear()


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
