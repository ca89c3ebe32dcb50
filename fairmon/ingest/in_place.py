"""A CSV file in which every line is a row, read where it lies by one query, with no copy of its text in memory.

Lines that are no plain rows are left out without a word. So a result stands only if it has a row for each line.
"""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fairmon.config.read_spec import ReadSpec
from fairmon.database import connect
from fairmon.ingest.decisions import with_top_decisions
from fairmon.ingest.formats.delimited import plain_rows
from fairmon.ingest.formats.headers import MAX_LINE_BYTES, find_header, read_head
from fairmon.ingest.formats.text import lines, open_text
from fairmon.ingest.inputs import TypedInput, typed_union
from fairmon.ingest.source import Source
from fairmon.ingest.typed import wanted_columns

_SUFFIXES = (".csv", ".tsv")
_BLOCK = 1 << 16
_LINE_FEED, _CARRIAGE_RETURN = b"\n\r"


class PlainFile(NamedTuple):
    source: Source
    n_lines: int  # below the header, and above any empty ones at the end


def find_plain_file(data: Any, spec: ReadSpec) -> PlainFile | None:
    """If the input is one file on this machine, whose first line names each column and whose bytes need no mending."""
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    wanted = wanted_columns(spec)
    if not isinstance(only, str | PathLike) or wanted.is_open_ended or wanted.encoding:
        return None
    path = Path(only)
    try:
        if path.suffix.lower() not in _SUFFIXES or not path.is_file():
            return None
        with open_text(path) as text:
            header = find_header(str(path), read_head(str(path), lines(text, MAX_LINE_BYTES)), wanted)
        if header.end != 1 or not all(header.names.count(name) == 1 for name in wanted.names):
            return None
        with path.open("rb") as file:
            first = file.readline(MAX_LINE_BYTES).decode("utf-8-sig")
            line_end = "\r\n" if first.endswith("\r\n") else "\n"
            n_lines = _count_plain_lines(file, line_end) if first == header.head[0][:-1] + line_end else 0
        source = plain_rows(str(path), path, header, line_end, wanted) if n_lines else None
    except (OSError, UnicodeDecodeError):
        return None
    return PlainFile(source, n_lines) if source else None


@contextmanager
def open_in_place(file: PlainFile, spec: ReadSpec) -> Iterator[TypedInput]:
    """As `open_input`."""
    source, wanted = file.source, wanted_columns(spec)
    with connect() as connection, typed_union(connection, source.name, [source], wanted, spec) as (relation, _):
        decided = with_top_decisions(connection, relation, spec)
        yield TypedInput(source.name, connection, decided, [], 0, [*source.notes], Counter())


def _count_plain_lines(file: BinaryIO, line_end: str) -> int:
    """0 if some line ends in another way, or holds what `as_utf8_file` takes out."""
    n_ends, last = 0, b""
    while block := file.read(_BLOCK) + file.readline(MAX_LINE_BYTES):
        # A search for one byte is ten times as fast as one for three.
        if b"\0" in block or (BOM_UTF8[:1] in block and BOM_UTF8 in block):
            return 0
        codes = np.frombuffer(block, np.uint8)
        is_end = codes == _LINE_FEED
        if line_end == "\r\n":
            if is_end[0] or not np.array_equal(codes == _CARRIAGE_RETURN, np.append(is_end[1:], False)):
                return 0
        elif b"\r" in block:
            return 0
        n_ends, last = n_ends + int(np.count_nonzero(is_end)), block
    rows = last.rstrip(b"\r\n")
    return n_ends - last.count(b"\n", len(rows)) + bool(rows)
