"""What a file that lacks a group holds instead, since the group may be there under an earlier name."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from fairmon.config import Monitor
from fairmon.config.spelling import value_key
from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.formats.files import open_file
from fairmon.ingest.source import Source, Wanted
from fairmon.ingest.typed import read_values
from fairmon.text import fingerprint

MOST_FIELDS = 200
_MOST_VALUES, _SAMPLE_ROWS = 30, 5000


@lru_cache(maxsize=1 << 16)
def value_digest(text: str) -> str:
    """Long enough to match a group's values, and too short to find a person by."""
    return fingerprint(value_key(text), length=4)


def other_fields(
    connection: Connection, path: Path, source: Source, wanted: Wanted, monitor: Monitor
) -> Iterator[dict[str, Any]]:
    """Rows of the table `other_fields`: for each absent group and each field that is not read, its commonest values."""
    absent = [name for name in monitor.recorded if not source.has(name)]
    names = [column.name for column in source.columns if not wanted.is_named(column.name)][:MOST_FIELDS]
    if not (absent and names):
        return
    try:
        others = open_file(connection, path, replace(wanted, names=names, where=None), source.name)
    except InputError:  # A field that nobody asked for must not make the file unreadable.
        return
    for attribute in absent:
        for column in (column for column in others.columns if column.name in names):
            with suppress(InputError):
                value = read_values(connection, others, {"group": column}, {attribute: "group"}, monitor)[0]["group"]
                sample = f"SELECT {value} AS value FROM {others.relation} WHERE value <> '' LIMIT {_SAMPLE_ROWS}"
                commonest = f"SELECT value FROM ({sample}) GROUP BY ALL ORDER BY count(*) DESC, 1 LIMIT {_MOST_VALUES}"
                digests = {value_digest(text) for (text,) in connection.execute(commonest).fetchall()}
                if len(digests) > 1:
                    yield {"attribute": attribute, "field": column.name, "digests": sorted(digests)}
