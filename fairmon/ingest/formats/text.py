"""Bytes to text."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from fairmon.errors import InputError
from fairmon.ingest.source import EmptyFileError
from fairmon.scratch import scratch_file

# Small enough to stay in the processor's cache.
_CHUNK = 1 << 16
_ALL_BUT_QUOTES_AND_LINE_ENDS = bytes(set(range(256)) - set(b'"\n'))
# It would print a warning of its own beside the error that open_text raises.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def open_text(path: Path) -> TextIO:
    """The file, uncompressed and decoded, with plain line ends."""
    from bs4.dammit import UnicodeDammit

    try:
        with pa.input_stream(path) as stream:
            content = stream.read()
    except OSError as error:
        raise InputError(f"{path}: cannot be read. {error}") from error
    # A byte order mark, then these in order. Statistical detectors misread short files and rare letters.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if not decoded.markup:
        raise EmptyFileError(f"{path}: the file is empty.")
    if decoded.contains_replacement_characters or not (decoded.original_encoding or "").startswith(
        ("utf", "windows-1252")
    ):
        raise InputError(f"{path}: this is not Parquet, a workbook, or text in UTF-8, UTF-16 or Windows-1252.")
    return io.TextIOWrapper(io.BytesIO(decoded.markup), decoded.original_encoding)


@contextmanager
def as_utf8_file(*parts: TextIO) -> Iterator[Path]:
    """A private copy that DuckDB can read, without NUL padding."""
    with scratch_file() as path:
        with path.open("w", encoding="utf-8", newline="") as copy:
            for part in parts:
                while text := part.read(_CHUNK):
                    copy.write(text.replace("\0", ""))
        yield path


def has_unpaired_quote(path: Path) -> bool:
    """Whether some line holds an odd number of quotes, as when a quoted cell holds a line break."""
    with path.open("rb") as file:
        while lines := file.read(_CHUNK) + file.readline():
            if b'"' in lines and b'"' in lines.translate(None, _ALL_BUT_QUOTES_AND_LINE_ENDS).replace(b'""', b""):
                return True
    return False
