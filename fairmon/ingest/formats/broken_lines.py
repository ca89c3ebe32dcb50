"""Set aside the lines of a delimited file that cannot be split into its columns."""

import csv
import re
from collections import deque
from collections.abc import Iterator

MAX_LINE_BYTES = 2_000_000
# Starts a line that stands for a broken one. The reason follows.
BROKEN = "#fairmon:broken:"
# How the first byte of an accented letter reads, when the file ends before its second.
_HALF_A_LETTER = re.compile(r"[a-z][\xc2-\xc5]\Z")


def is_cut_short(last_line: str, delimiter: str, n_columns: int) -> bool:
    """Whether a line that no line end follows may be one that its writer has not finished."""
    if not last_line.strip():
        return False
    lacks_cells = last_line.count(delimiter) < n_columns - 1
    return lacks_cells or last_line.count('"') % 2 == 1 or bool(_HALF_A_LETTER.search(last_line))


def with_broken_lines_marked(lines: Iterator[str], delimiter: str, n_columns: int) -> Iterator[str]:
    """The lines again, each with its line end. A stray quote costs its own line, and not those that follow."""
    row_lines: list[str] = []
    put_back: deque[str] = deque()

    def next_line() -> str:
        line = put_back.popleft() if put_back else next(lines, "")
        row_lines.append(line)
        return line

    while True:
        try:
            for cells in csv.reader(iter(next_line, ""), delimiter=delimiter, strict=True):
                yield _marked("".join(row_lines), cells, delimiter, n_columns)
                row_lines.clear()
        except csv.Error as error:
            is_long = "field limit" in str(error) and len(row_lines) == 1
            yield f"{BROKEN}{'a cell is too long' if is_long else 'a quote is not closed where its cell ends'}\n"
            put_back.extendleft(reversed([line for line in row_lines[1:] if line]))
            row_lines.clear()
        else:
            return


def _marked(text: str, cells: list[str], delimiter: str, n_columns: int) -> str:
    if len(text) > MAX_LINE_BYTES:
        return f"{BROKEN}the line is too long\n"
    if any(cell.strip() for cell in cells[n_columns:]):
        return f"{BROKEN}the line has more cells than the header\n"
    if not text.endswith("\n") and (1 < len(cells) < n_columns or _HALF_A_LETTER.search(text)):
        return f"{BROKEN}the last line is cut short\n"
    text = text.removesuffix("\n")
    return (text.rstrip(f"{delimiter} ") if len(cells) > n_columns else text) + "\n"
