"""A page's text and tables as GitHub-flavoured Markdown, for a pull request or a job's summary."""

from collections.abc import Iterable, Iterator
from html import escape

from fairmon.report.escaping import escaped
from fairmon.report.page import Badge, Block, Cell, Details, Figure, Finding, Label, Page, Table
from fairmon.report.words import DASH

_SYMBOLS = {
    "fail": "\N{CROSS MARK}",
    "inconclusive": "\N{WHITE QUESTION MARK ORNAMENT}",
    "pass": "\N{WHITE HEAVY CHECK MARK}",
}


def markdown(page: Page) -> str:
    lead = f"{_badge(page.badge)} {escaped(page.lead)}" if page.badge else escaped(page.lead)
    blocks = (block for section in page.sections for block in section.blocks)
    return "\n\n".join([f"## {escaped(page.title)}", lead, escaped(page.subtitle), *_blocks(blocks)]) + "\n"


def _badge(badge: Badge) -> str:
    return f"{_SYMBOLS.get(badge.tone, '')} **{escaped(badge.text)}**"


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, str):
            yield escaped(block)
        elif isinstance(block, Finding):
            yield f"- {_badge(block.badge)}: **{escaped(block.title)}.** {escaped(' '.join(block.lines))}"
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, Details):
            yield from (f"<details><summary>{escape(block.summary)}</summary>", *_blocks(block.blocks), "</details>")


def _table(table: Table) -> Iterator[str]:
    rules = ["--:" if right else "---" for right in table.flush_right]
    rows = ([f"**{_cell(row[0])}**"] if len(row) == 1 else list(map(_cell, row)) for row in table.rows)
    yield "\n".join(f"| {' | '.join(row)} |" for row in (map(escaped, table.header), rules, *rows))
    if table.note:
        yield escaped(table.note)


def _cell(cell: Cell) -> str:
    if isinstance(cell, Badge):
        return _badge(cell)
    if isinstance(cell, Figure | Label):
        return escaped(cell.text) + (f"<br><sub>{escaped(cell.detail)}</sub>" if cell.detail else "")
    return escaped(cell) if isinstance(cell, str) else f"{cell:,}" if isinstance(cell, int | float) else DASH
