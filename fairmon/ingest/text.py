"""Bytes to text."""

import codecs
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from fairmon.errors import InputError
from fairmon.ingest.source import EmptyFileError

# Small enough to stay in the processor's cache.
_CHUNK = 1 << 16
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKED = {"\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}
_ALL_BUT_QUOTES_AND_LINE_ENDS = bytes(set(range(256)) - set(b'"\n'))


def open_text(path: Path) -> TextIO:
    """The file, uncompressed and decoded, with plain line ends. It is never held in memory whole."""

    def stream(skipped: int) -> Any:
        opened = pa.input_stream(path)
        opened.read(skipped)
        return opened

    def decodes(encoding: str) -> bool:
        decoder = codecs.getincrementaldecoder(encoding)()
        with stream(len(mark)) as content, suppress(UnicodeDecodeError):
            while chunk := content.read(_CHUNK):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
            return True
        return False

    try:
        with stream(0) as content:
            start = content.read(5)
        mark = next(filter(start.startswith, _MARKED), b"")
        if start == mark:
            raise EmptyFileError(f"{path}: the file is empty.")
        # A byte order mark, then these in order. Statistical detectors misread short files and rare letters.
        for encoding in filter(decodes, dict.fromkeys([_MARKED.get(mark, "utf-8"), "utf-8", "windows-1252"])):
            # A log may have grown since, and end in half a character.
            return io.TextIOWrapper(stream(len(mark)), encoding, errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read. {error}") from error
    raise InputError(f"{path}: this is not Parquet, a workbook, or text in UTF-8, UTF-16 or Windows-1252.")


@contextmanager
def as_utf8_file(*parts: TextIO) -> Iterator[Path]:
    """A private copy that DuckDB can read, without NUL padding."""
    with tempfile.TemporaryDirectory(prefix="fairmon-") as folder:
        path = Path(folder, "rows")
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
