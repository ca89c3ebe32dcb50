"""Set aside the lines of a delimited file that cannot be split into its columns."""

import csv
from collections.abc import Iterator, Sequence

# Starts a line that stands for a broken one. The reason follows.
BROKEN = "#fairmon:broken:"


def is_cut_short(last_line: str, delimiter: str, n_columns: int) -> bool:
    """Whether a line that no line end follows may be one that its writer has not finished."""
    return bool(last_line.strip()) and (last_line.count(delimiter) < n_columns - 1 or last_line.count('"') % 2 == 1)


def with_broken_lines_marked(lines: Sequence[str], delimiter: str, n_columns: int) -> Iterator[str]:
    """The lines again, each with its line end. A stray quote costs its own line, and not those that follow."""
    start = 0
    while start < len(lines):
        first = start
        reader = csv.reader(map(lines.__getitem__, range(first, len(lines))), delimiter=delimiter, strict=True)
        try:
            for cells in reader:
                end = first + reader.line_num
                if any(cell.strip() for cell in cells[n_columns:]):
                    yield f"{BROKEN}the line has more cells than the header\n"
                elif 1 < len(cells) < n_columns and not lines[end - 1].endswith("\n"):
                    yield f"{BROKEN}the last line is cut short\n"
                else:
                    text = "".join(lines[start:end]).removesuffix("\n")
                    yield (text.rstrip(f"{delimiter} ") if len(cells) > n_columns else text) + "\n"
                start = end
        except csv.Error:
            yield f"{BROKEN}a quote is not closed where its cell ends\n"
            start += 1
