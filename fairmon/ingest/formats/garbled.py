"""Refuse text that is neither UTF-8 nor Windows-1252, in whose words accented letters stand among plain ones."""

import re
from collections.abc import Mapping
from encodings.cp1252 import decoding_table

from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.source import Source, Wanted

_ROWS_LOOKED_AT = 100_000
# These signs also stand alone. The five bytes that Windows-1252 lacks are read as escapes.
_UPPER_HALF = "".join(sorted(set(decoding_table[128:]) - set("€£\u2013\u2014\u00d7\u00a0«»")))
_STRAY = re.compile(rf"[{_UPPER_HALF}]|\\x(?:81|8d|8f|90|9d)")
_PLAIN_WORD = re.compile(r"(?<!\\)[A-Za-z]{2}")


def refuse_garbled(connection: Connection, source: Source, wanted: Wanted) -> None:
    """Only what is used matters: the wanted columns, and the names of all if a wanted one is not found."""
    is_missed = any(not name.isascii() and not source.has(name) for name in wanted.names)
    if is_missed and any(
        _STRAY.search(column.name) and not _PLAIN_WORD.search(column.name) for column in source.columns
    ):
        raise _refusal(source, "its header")
    for column in (column for column in source.columns if column.name in wanted):
        cells = f"SELECT {column.text} AS cell FROM {source.relation} LIMIT {_ROWS_LOOKED_AT}"
        is_accented = "strlen(cell) > length(cell)"
        sql = f"SELECT if({is_accented}, cell, 'x'), count(*) FROM ({cells}) WHERE cell <> '' GROUP BY 1"
        if _is_garbled(dict(connection.execute(sql).fetchall())):
            raise _refusal(source, f"column {column.name!r}")


def _is_garbled(counts: Mapping[str, int]) -> bool:
    """Whether stray bytes make up whole words in several cells, or most of a text that has several such values."""
    n_words = balance = 0
    for text, count in counts.items():
        rest, n_stray = _STRAY.subn("", text)
        n_plain = sum(map(str.isalnum, rest))
        n_words += count * (n_stray >= max(n_plain, 4))
        balance += count * (n_stray - n_plain)
    return n_words > 1 or (balance > 0 and sum(not text.isascii() for text in counts) > 1)


def _refusal(source: Source, part: str) -> InputError:
    return InputError(
        f"{source.name}: the text in {part} is not UTF-8, UTF-16 or Windows-1252. It seems to be in another encoding, "
        "such as Shift-JIS, GBK, KOI8 or Windows-1251. Save the file as UTF-8, or convert it with iconv."
    )
