"""A page's text and tables as GitHub-flavoured Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from fairmon.report.page import Badge, Block, Cell, Details, Figure, Finding, Label, Page, Table
from fairmon.report.words import DASH
from fairmon.terminal import printable

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# Hosts turn these into mentions, links and emoji after Markdown is read, so an escape does not stop them.
_ACTIVE = re.compile(r"[@#](?=\w)|:(?=[\w/+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)
_SYMBOLS = {
    "fail": "\N{CROSS MARK}",
    "inconclusive": "\N{WHITE QUESTION MARK ORNAMENT}",
    "pass": "\N{WHITE HEAVY CHECK MARK}",
}


def markdown(page: Page) -> str:
    lead = f"{_badge(page.badge)} {_text(page.lead)}" if page.badge else _text(page.lead)
    blocks = (block for section in page.sections for block in section.blocks)
    return "\n\n".join([f"## {_text(page.title)}", lead, _text(page.subtitle), *_blocks(blocks)]) + "\n"


def _text(text: str) -> str:
    return _ACTIVE.sub(r"\g<0>&NoBreak;", _MARKUP.sub(r"\\\g<0>", escape(printable(text), quote=False)))


def _badge(badge: Badge) -> str:
    return f"{_SYMBOLS.get(badge.tone, '')} **{_text(badge.text)}**"


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, str):
            yield _text(block)
        elif isinstance(block, Finding):
            yield f"- {_badge(block.badge)}: **{_text(block.title)}.** {_text(' '.join(block.lines))}"
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, Details):
            yield from (f"<details><summary>{escape(block.summary)}</summary>", *_blocks(block.blocks), "</details>")


def _table(table: Table) -> Iterator[str]:
    rules = ["--:" if right else "---" for right in table.flush_right]
    rows = ([f"**{_cell(row[0])}**"] if len(row) == 1 else list(map(_cell, row)) for row in table.rows)
    yield "\n".join(f"| {' | '.join(row)} |" for row in (map(_text, table.header), rules, *rows))
    if table.note:
        yield _text(table.note)


def _cell(cell: Cell) -> str:
    if isinstance(cell, Badge):
        return _badge(cell)
    if isinstance(cell, Figure | Label):
        return _text(cell.text) + (f"<br><sub>{_text(cell.detail)}</sub>" if cell.detail else "")
    return _text(cell) if isinstance(cell, str) else f"{cell:,}" if isinstance(cell, int | float) else DASH
