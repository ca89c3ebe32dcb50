"""Mend a delimited file whose lines cannot all be split into its columns."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress

from fairmon.errors import InputError
from fairmon.ingest.formats.headers import MAX_LINE_BYTES, Header

# Starts a line that stands for a broken one. The reason follows.
BROKEN = "#fairmon:broken:"
# How the first byte of an accented letter reads, when the file ends before its second.
_HALF_A_LETTER = re.compile(r"[a-z][\xc2-\xc5]\Z")
_QUOTING = "Put quotes around values that hold a quote or the separator, and double the quotes in them."


def is_cut_short(last_line: str, header: Header) -> bool:
    """Whether a line that no line end follows may be one that its writer has not finished."""
    if not last_line.strip():
        return False
    lacks_cells = last_line.count(header.delimiter) < len(header.cells) - 1
    return lacks_cells or last_line.count('"') % 2 == 1 or bool(_HALF_A_LETTER.search(last_line))


def mended(name: str, lines: Iterator[str], header: Header, named: Collection[int], *, lenient: bool) -> Iterator[str]:
    """The lines below the header again. One that cannot be read is refused, or marked if `lenient`.

    A stray quote never takes in the lines that follow. It is plain text, except in the `named` columns.
    """
    number = header.end + 1
    for text, cells in _records(lines, header):
        line = text.removesuffix("\n")
        if cells is None and (cells := _with_quotes_as_text(line, header, named)):
            line = header.delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        fault = _fault(text, cells, header)
        is_unfinished = 1 < len(cells or ()) < len(header.cells) or _HALF_A_LETTER.search(text)
        if lenient and not text.endswith("\n") and is_unfinished:
            fault = "the last line is cut short"
        if fault and not lenient:
            raise InputError(f"{name}: line {number:,} cannot be read, as {fault}. {_QUOTING}")
        if len(cells or ()) > len(header.cells):
            line = line.rstrip(f"{header.delimiter} ")
        yield f"{BROKEN}{fault}\n" if fault else f"{line}\n"
        number += text.count("\n")


def _records(lines: Iterator[str], header: Header) -> Iterator[tuple[str, list[str] | None]]:
    """Each record's text and cells. A line with a stray quote stands alone, and has no cells."""
    taken: list[str] = []
    put_back: deque[str] = deque()

    def next_line() -> str:
        if line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
        return line

    while True:
        reader = csv.reader(iter(next_line, ""), delimiter=header.delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            for cells in reader:
                ends_at_escaped_quote = len(cells) > len(header.cells) and '\\"' in taken[0]
                if ends_at_escaped_quote or (len(taken) > 1 and header.are_rows(taken)):
                    break
                yield "".join(taken), cells
                taken.clear()
        if not taken:
            return
        yield taken[0], None
        put_back.extendleft(reversed(taken[1:]))
        taken.clear()


def _with_quotes_as_text(line: str, header: Header, named: Collection[int]) -> list[str] | None:
    if len(line) > MAX_LINE_BYTES or header.likeness_to_rows(line) <= 0.5:
        return None
    cells = header.split_alone(line)
    is_used = '\\"' not in line and any(cells[k].lstrip().startswith('"') for k in named)
    return None if is_used else cells


def _fault(text: str, cells: list[str] | None, header: Header) -> str | None:
    if len(text) > MAX_LINE_BYTES:
        return "the line is too long"
    if cells is None:
        return (
            "a cell is too long" if len(text) > csv.field_size_limit() else "a quote is not closed where its cell ends"
        )
    if any(cell.strip() for cell in cells[len(header.cells) :]):
        return "the line has more cells than the header"
    return None
