"""Of a file's rows with one key, the last counts. That is no correction if the file is not in order of time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairmon.config import Monitor
from fairmon.config.sources import Role
from fairmon.database import Connection, first_row
from fairmon.errors import InputError
from fairmon.ingest import column_names
from fairmon.ingest.formats.files import open_file
from fairmon.ingest.layout import layout_of
from fairmon.ingest.numbers import is_missing
from fairmon.ingest.source import Source, Wanted
from fairmon.ingest.times import holds_dates, time
from fairmon.sql import query
from fairmon.text import plural


def check_row_order(
    connection: Connection,
    path: Path,
    source: Source,
    wanted: Wanted,
    monitor: Monitor,
    role: Role,
    *,
    is_in_table: bool,
) -> Iterator[str]:
    """For labels and demographics. A few keys in doubt get a note, and more make the file unreadable."""
    columns = {stored: name for stored, name in layout_of(monitor, role).columns.items() if source.has(name)}
    key = columns.get("person") or columns["id"]
    answers = [name for stored, name in columns.items() if stored not in ("id", "person")]
    times = [c.name for c in source.columns if column_names.words(c.name) & column_names.TIME and c.name not in wanted]
    if not answers or (role == "labels" and (monitor.label_time or not times)):
        return
    n_keys, n_rows = first_row(
        connection,
        "SELECT count(DISTINCT {0}), count({0}) FROM {1}".format(source.column(key, "id").key, source.relation),
    )
    if n_keys == n_rows:
        return
    source = open_file(connection, path, replace(wanted, also_keeps=times.__contains__), source.name)
    stamps = {}
    for column in (column for column in source.columns if column.name in times):
        with suppress(InputError):
            if column.is_time or holds_dates(connection, source, column):
                stamps[column.name] = time(connection, source, column, monitor.date_order).value
    for answer in answers:
        column, counts = source.column(answer, role), {}
        for name, stamp in (stamps or {"": "NULL::TIMESTAMP"}).items():
            parts = {"key": source.column(key, "id").key, "row_number": source.row_number, "rows": source.relation}
            parts["has_no_order"] = str(is_in_table)
            sql = query(
                "row_order", answer=f"lower({column.trimmed})", is_blank=is_missing(column), stamp=stamp, **parts
            )
            counts[name] = first_row(connection, sql)
        name = max(counts, key=lambda name: counts[name][::-1])
        n_undated, n_misordered = counts[name]
        if n_misordered:
            advice = f'set label_time = "{name}"' if role == "labels" else f"sort the file by {name!r}"
            doubt = (
                f"the last is not the latest by {name!r}. To use the latest, {advice}. To use the last, drop {name!r}."
            )
        elif n_undated and role != "labels" and is_in_table:
            doubt = "a table's rows have no order. Keep one row for each key."
        elif n_undated and role != "labels":
            # Corrections come at the end. One row for each box that was ticked does not.
            doubt = (
                "they stand side by side. If all hold, put them in one cell, as [A, B]. If the last is a correction, "
                "give it a later date in a column such as updated_at."
            )
        else:
            continue
        n_doubtful = n_misordered or n_undated
        text = f"{source.name}: the rows of {plural(n_doubtful, 'key')} disagree on {answer!r}, and {doubt}"
        if n_doubtful > max(1, monitor.max_rejected_share * n_keys):
            raise InputError(text)
        yield f"{text} The last counts."
