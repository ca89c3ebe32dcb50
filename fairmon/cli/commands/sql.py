"""`fairmon sql`."""

from pathlib import Path

import click

from fairmon.cli.formats import print_csv, print_json, print_table
from fairmon.cli.grammar import (
    command,
    config_flag,
    format_flag,
)
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.store.published import ask


@command
@click.argument("query")
@config_flag
@format_flag("json", "csv")
def sql(query: str, config: Path, form: str) -> int:
    header, rows = ask(load_project(config, tolerant=True).store, query)
    if form == "json":
        if repeated := [name for name in header if header.count(name) > 1]:
            raise InputError(f"Two columns are named {repeated[0]!r}, and JSON would lose one. Rename it with AS.")
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        (print_csv if form == "csv" else print_table)(header, rows)
    return 0
