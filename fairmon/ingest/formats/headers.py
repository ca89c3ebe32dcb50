"""Find the header of a delimited file, and tell rows from other lines by the look of their cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from fairmon.errors import InputError
from fairmon.ingest.source import NUMBER_MARK, EmptyFileError, Wanted
from fairmon.text import listing, plural

MAX_LINE_BYTES = 2_000_000
HEADER_SEARCH_LINES = 200
MAX_COLUMNS = 20_000
# The cells further right say no more about what kind of line this is.
TELLING_COLUMNS = 200
_HEAD_BYTES = 8 << 20
_DIGITS = re.compile(r"[-+]?\d+([.,]\d+)*")
_HEXADECIMAL = re.compile(r"(?=[a-f-]*\d)[0-9a-f-]{12,}")


def shape(cell: str) -> str:
    """What the values of a column tend to share: L-17 and L-2045 have one shape."""
    return _DIGITS.sub("9", _HEXADECIMAL.sub("9", cell.removesuffix(NUMBER_MARK).strip().lower()))


@dataclass(frozen=True)
class Header:
    cells: list[str]
    delimiter: str
    head: Sequence[str]  # the first lines of the file
    start: int
    end: int

    @cached_property
    def names(self) -> list[str]:
        return [cell.removesuffix(NUMBER_MARK).strip() for cell in self.cells]

    @cached_property
    def _first_rows(self) -> list[list[str]]:
        names = {name.strip("# ").lower() for name in self.names[:TELLING_COLUMNS]}
        return [
            row
            for row in self._split(self.head[self.end :])
            if _count_filled(row) >= min(len(self.names), 2)
            and {cell.strip("# ").lower() for cell in row} - names - {""}
        ]

    @cached_property
    def shapes(self) -> list[set[str]]:
        """For each column, the shapes of its cells in the first rows."""
        positions = range(len(self.names[:TELLING_COLUMNS]))
        return [set(map(shape, {row[k] for row in self._first_rows if k < len(row)})) for k in positions]

    @cached_property
    def _usual_shapes(self) -> dict[int, set[str]]:
        """Of the columns that are no free text. A stray quote could hide the first rows, so each line is read alone."""
        rows = [row for row in map(self.split_alone, self.head[self.end :]) if self._has_width(row)]
        usual = {}
        for k in range(min(self._n_named, TELLING_COLUMNS)):
            repeated = {each: n for each, n in Counter(shape(row[k]) for row in rows).items() if n > 1}
            if sum(repeated.values()) > len(rows) / 2:
                usual[k] = set(repeated)
        return usual

    def split_alone(self, line: str) -> list[str]:
        """A line's cells, where a quote that does not close its cell on this line is plain text."""
        mark, text = re.escape(self.delimiter), line.rstrip("\n") + self.delimiter
        space = "" if self.delimiter == " " else " *"
        # Spark and MySQL put a backslash before a quote, where others double it.
        escape = r"\\[\"\\]" if '\\"' in line else '""'
        found = re.findall(rf'{space}"((?:{escape}|[^"])*+)"{space}{mark}|([^{mark}]*){mark}', text)
        return [re.sub(escape, lambda pair: pair[0][1], quoted) if quoted else plain for quoted, plain in found]

    def likeness_to_rows(self, line: str) -> float:
        """The share of a line's cells that have a usual shape of their column. Those with quotes do not count."""
        cells = self.split_alone(line)
        if not self._has_width(cells):
            return 0
        fits = [shape(cells[k]) in shapes for k, shapes in self._usual_shapes.items() if '"' not in cells[k]]
        return sum(fits) / max(len(fits), 1)

    @cached_property
    def _n_named(self) -> int:
        """A header may end in separators that its rows lack."""
        return max((k for k, name in enumerate(self.names, 1) if name), default=1)

    def _has_width(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self._n_named and not any(cells[len(self.cells) :])

    def are_rows(self, lines: Sequence[str]) -> bool:
        """Whether the lines of what reads as one record are each a row. A true record has one row's cells in all."""
        filled = [line for line in lines if line.strip()]
        return len(filled) > 1 and sum(map(self.likeness_to_rows, filled)) - 1 > (len(filled) - 1) / 2

    @property
    def has_words_beyond_first(self) -> bool:
        """Whether rows have a word in some later column, as a line of sums has not."""
        later = (shapes for k, shapes in self._usual_shapes.items() if k)
        return any(re.search(r"[^\W\d]", each) for shapes in later for each in shapes)

    @property
    def has_numbers_below(self) -> bool:
        """Whether a column holds only numbers or dates, and its name is none. No row can then equal the header."""
        return any(
            (filled := shapes - {""}) and all("9" in each for each in filled) and shape(name) not in filled
            for name, shapes in zip(self.names, self.shapes, strict=False)
        )

    def check(self, name: str, wanted: Wanted) -> list[str]:
        """Refuse a header that is really a row, or that has rows above it. Returns notes on what is set aside."""
        if len(self.cells) > MAX_COLUMNS:
            raise InputError(f"{name}: it has {len(self.cells):,} columns, and the limit is {MAX_COLUMNS:,}.")
        above = [row for row in self._split(self.head[: self.start]) if _count_filled(row) >= min(len(self.cells), 2)]
        filled = [(cell, shapes) for cell, shapes in zip(self.names, self.shapes, strict=False) if cell]
        is_numbered = [cell for cell, _ in filled] == [*map(str, range(len(filled)))]
        is_row = not is_numbered and all(shape(cell) in shapes for cell, shapes in filled)
        if wanted.count_in(self.names):
            # Hired,Minority may name two columns that hold those words. Nobody names one 0.37 above 0.52.
            is_no_header = is_row and any("9" in shape(cell) for cell in self.names)
        else:
            is_no_header = not is_numbered and self._is_like_a_row(self.names)
        if is_no_header:
            raise InputError(
                f"{name}: it has no header, since line {self.start + 1} reads like the rows below it. "
                f"Add a first line that names the columns, such as {listing(wanted.names, most=4)}."
            )
        if any(self._is_like_a_row(row) for row in above):
            raise InputError(
                f"{name}: there are rows above line {self.start + 1}, the first that names the columns. "
                "Put a header on the first line of the table."
            )
        notes = [f"{name}: line {self.start + 1} is taken as the header, though it reads like a row."] if is_row else []
        if above and len(self.cells) > 1:
            notes.append(f"{name}: ignored {plural(len(above), 'line')} above the header.")
        return notes

    def _is_like_a_row(self, cells: Sequence[str]) -> bool:
        """Whether most cells have a shape of their column, and the others are in columns of free text."""
        pairs = [(shape(cell), shapes) for cell, shapes in zip(cells, self.shapes, strict=False) if cell.strip()]
        unlike = [shapes for own, shapes in pairs if own not in shapes]
        is_mostly_alike = len(pairs) - len(unlike) > len(self.shapes) / 2
        return is_mostly_alike and all(len(shapes) > len(self._first_rows) / 2 for shapes in unlike)

    def _split(self, lines: Sequence[str]) -> Iterator[list[str]]:
        with suppress(csv.Error):
            for row in csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True):
                yield row[:TELLING_COLUMNS]


def read_head(name: str, lines: Iterator[str]) -> list[str]:
    head, size = list[str](), 0
    for line in islice(lines, HEADER_SEARCH_LINES):
        if len(line) > MAX_LINE_BYTES or (not head and "\0" in line):
            raise InputError(
                f"{name}: this is not a table of text with lines of at most {MAX_LINE_BYTES:,} bytes. "
                "Use Parquet, CSV, JSON Lines or Excel."
            )
        head.append(line.removeprefix("\ufeff"))
        if (size := size + len(line)) > _HEAD_BYTES:
            break
    return head


def find_header(name: str, head: Sequence[str], wanted: Wanted) -> Header:
    """The line and separator that give the most wanted columns: titles above it do not matter."""
    best: tuple[tuple[int, int], Header] | None = None
    for start, line in enumerate(head):
        # R's default is a space between quoted names.
        delimiters = ",;\t| " if re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', line) else ",;\t|"
        for delimiter in delimiters if line.strip() else "":
            reader = csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            cells[0] = cells[0].removeprefix("# ")
            header = Header(cells, delimiter, head, start, start + reader.line_num)
            # With a name misspelled, a header that has an unnamed index must still beat the rows below it.
            n_words = sum(bool(cell) and not cell[0].isdigit() for cell in header.names)
            rank = wanted.count_in(set(header.names)), n_words
            if best is None or rank > best[0]:
                best = rank, header
        if best and (best[0][0] == len(wanted.names) or len(best[1].cells) > MAX_COLUMNS):
            break
    if best is None:
        raise EmptyFileError(f"{name}: the file is empty.")
    return _with_row_names(best[1])


def _with_row_names(header: Header) -> Header:
    """R's write.table starts each row with its number in quotes, and gives that column no cell in the header."""
    lines = [line for line in header.head[header.end :] if line.strip()]
    if not (lines and all(re.match(r'"\d+"', line) for line in lines)):
        return header
    rows = [header.split_alone(line) for line in lines]
    is_one_short = {len(row) for row in rows} == {len(header.cells) + 1} and any(row[-1] for row in rows)
    has_row_names = is_one_short and len({row[0] for row in rows}) == len(rows)
    return replace(header, cells=["", *header.cells]) if has_row_names else header


def _count_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
