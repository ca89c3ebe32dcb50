"""Tables for someone at a terminal, drawn by Rich: verdicts in colour, and long text folded to the screen's width."""

from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from fairmon.report.page.blocks import Badge, Cell, Table
from fairmon.report.page.terminal import aligned, cell_text

_STYLES = {"fail": "bold red", "inconclusive": "yellow", "pass": "green", "neutral": ""}
# Rich takes about 40 microseconds a cell.
_MOST_CELLS = 2000
# Figures and names are never folded. Longer text is, but no narrower than this.
_NARROWEST_PROSE = 60
_GAP = 2
_MARGIN = 2


def drawn(table: Table) -> str:
    if len(table.rows) * len(table.header) > _MOST_CELLS:
        return aligned(table)
    header, *rows = ([_text(cell) for cell in row] for row in (table.header, *table.rows))
    console = Console()
    widest = [max(row[k].cell_len for row in (header, *rows) if k < len(row)) for k in range(len(header))]
    widths = _folded(widest, console.width - _MARGIN - _GAP * len(header))
    columns = (
        Column(heading, width=width, justify="right" if right else "left", overflow="fold")
        for heading, width, right in zip(header, widths, table.flush_right, strict=True)
    )
    drawing = RichTable(*columns, box=None, padding=(0, _GAP, 0, 0), pad_edge=False)
    drawing.add_row(*("-" * width for width in widths), style="dim")
    for row in rows:
        drawing.add_row(*row, style="bold" if len(row) < len(header) else None)
    # Given less room, Rich would cut figures short.
    console.width = sum(widths) + _GAP * len(header)
    with console.capture() as capture:
        console.print(drawing)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _text(cell: Cell) -> Text:
    """Rich reads no markup or emoji codes in a Text."""
    return Text(cell_text(cell), _STYLES[cell.tone] if isinstance(cell, Badge) else "")


def _folded(widths: list[int], room: int) -> list[int]:
    """The widest column gives up what the screen lacks."""
    widest = max(widths)
    if widest <= _NARROWEST_PROSE or sum(widths) <= room:
        return widths
    narrowed = max(widest - (sum(widths) - room), _NARROWEST_PROSE)
    return [narrowed if width == widest else width for width in widths]
