"""The flag --format, and printing in the format that it names."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, Literal

import click

from fairmon.cli.grammar import Function, OneOf
from fairmon.exports import plain, write_csv
from fairmon.report.page import RENDERERS, Block, Page, Table, terminal

HeaderAndRows = tuple[Sequence[str], Iterable[Sequence[Any]]]


def format_flag(*data_formats: Literal["json", "csv", "prometheus"]) -> Callable[[Function], Function]:
    """Every format that a page has, and those that the command has data for."""
    return click.option("--format", "form", type=OneOf((*RENDERERS, *data_formats)), default="table")


def print_as(
    form: str,
    page: Callable[[], Page],
    *,
    json: Callable[[], Any] | None = None,
    csv: Callable[[], HeaderAndRows] | None = None,
) -> None:
    """Only what `form` needs is made."""
    if form == "json" and json:
        print_json(json())
    elif form == "csv" and csv:
        print_csv(*csv())
    elif form in RENDERERS:
        print_page(page(), form)
    else:
        raise click.UsageError(f"there is no format {form} for this.")


def print_page(page: Page, form: str = "table") -> None:
    on_screen = form == "table" and sys.stdout.isatty()
    text = terminal.render(page, _drawn) if on_screen else page.render(form)
    print(text.removesuffix("\n"), flush=True)


def say(*blocks: Block) -> None:
    """Print paragraphs, lists or tables for a person to read."""
    print_page(Page.of(*blocks))


def say_aside(*blocks: Block) -> None:
    """On standard error, beside data that a program reads."""
    print(Page.of(*blocks).text(), file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(plain(document)))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write_csv(sys.stdout, header, rows)


def query_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
    """Values as a database shell shows them."""

    def cell(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(cell, value))}]"
        return "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    numeric = {k for row in rows for k, value in enumerate(row) if isinstance(value, int | float | Decimal)}
    return Table(header, [[cell(value) for value in row] for row in rows], right=numeric)


def _drawn(table: Table) -> str:
    from fairmon.report.page.screen import drawn

    return drawn(table)
