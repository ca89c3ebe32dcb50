"""Apply `where`."""

import re
from dataclasses import replace

import duckdb

from fairmon.config.options import ReadSpec
from fairmon.database import Connection, first_row, headline
from fairmon.errors import InputError, suggestion
from fairmon.ingest.numbers import natural
from fairmon.ingest.source import Source, Wanted
from fairmon.ingest.times import holds_dates, time
from fairmon.sql import identifier, literal

# The fault of a row that does not match, when such rows are kept.
OUTSIDE = "outside where"


def narrowed(
    connection: Connection, source: Source, wanted: Wanted, spec: ReadSpec, *, keep_outside: bool = False
) -> tuple[Source, int]:
    """The rows that match `where`, and how many were left out. With `keep_outside` they stay, with a fault.

    `where` sees columns under their own names, with numbers and dates as such.
    """
    if not spec.where:
        return source, 0
    columns = [replace(column, sql=f"_column_{k}") for k, column in enumerate(source.columns)]
    selected = [f"{source.row_number} AS _row_number", f"{source.fault} AS _fault"]
    for column, renamed in zip(source.columns, columns, strict=True):
        if column.name in wanted:
            selected.append(f"{column.sql} AS {renamed.sql}")
        if wanted.in_where(column.name):
            if holds_dates(connection, source, column):
                value = time(connection, source, column, spec.date_order).value
            else:
                value = natural(connection, source, column, spec.decimal)
            selected.append(f"{value} AS {identifier(column.name)}")
    # A line that cannot be read may be one that matches.
    rows, matches = f"(SELECT {', '.join(selected)} FROM {source.relation})", f"_fault NOT NULL OR ({spec.where}\n)"
    if keep_outside:
        relation = f"(SELECT * REPLACE (if({matches}, _fault, {literal(OUTSIDE)}) AS _fault) FROM {rows})"
    else:
        relation = f"(FROM {rows} WHERE {matches})"
    try:
        duckdb.SQLExpression(f"({spec.where}\n)")
        n_kept, _ = first_row(connection, f"SELECT count(*), count(_fault) FROM {relation}")
    except duckdb.Error as error:
        hint = ""
        if unknown := re.search(r'Referenced column "(.*)"', headline(error)):
            hint = f" {suggestion(unknown[1], (column.name for column in columns))} Text takes 'single quotes'."
        raise InputError(f"{source.name}: where {spec.where!r} cannot be applied. {headline(error)}{hint}") from error
    (n_rows,) = first_row(connection, f"SELECT count(*) FROM {source.relation}")
    kept = replace(source, relation=relation, columns=columns, row_number="_row_number", fault="_fault")
    return kept, n_rows - n_kept
