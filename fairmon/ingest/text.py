"""Bytes to text."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from fairmon.errors import InputError


def open_text(path: Path) -> TextIO:
    """The file, uncompressed and decoded, with plain line ends."""
    import charset_normalizer

    try:
        with pa.input_stream(path) as stream:
            content = stream.read()
    except OSError as error:
        raise InputError(f"{path}: cannot be read. {error}") from error
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(
            f"{path}: this is not Parquet, a workbook, or text in UTF-8, UTF-16 or Windows-1252. Save it as one."
        )
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig" if match.encoding == "utf_8" else match.encoding)


@contextmanager
def as_utf8_file(*parts: TextIO) -> Iterator[tuple[Path, bool]]:
    """A private copy that DuckDB can read, without NUL padding, and whether it holds a quote."""
    with tempfile.TemporaryDirectory(prefix="fairmon-") as folder:
        path, has_quote = Path(folder, "rows"), False
        with path.open("w", encoding="utf-8", newline="") as copy:
            for part in parts:
                while text := part.read(1 << 20):
                    has_quote = has_quote or '"' in text
                    copy.write(text.replace("\0", ""))
        yield path, has_quote
