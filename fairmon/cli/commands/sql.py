"""`fairmon sql`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fairmon.cli.formats import format_flag, print_as, query_table
from fairmon.cli.grammar import command, config_flag
from fairmon.config.document import naming, read_document, store_folder
from fairmon.errors import InputError
from fairmon.report.page import Page
from fairmon.store.published import ask


@command
@click.argument("query")
@config_flag
@format_flag("json", "csv")
def sql(query: str, config: Path, form: str) -> int:
    document = read_document(config)
    with naming(config):
        store = store_folder(config.parent.resolve(), document)
    header, rows = ask(store, query)
    print_as(
        form, lambda: Page.of(query_table(header, rows)), json=lambda: _named(header, rows), csv=lambda: (header, rows)
    )
    return 0


def _named(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    if repeated := [name for name in header if header.count(name) > 1]:
        raise InputError(f"Two columns are named {repeated[0]!r}, and JSON would lose one. Rename it with AS.")
    return [dict(zip(header, row, strict=True)) for row in rows]
