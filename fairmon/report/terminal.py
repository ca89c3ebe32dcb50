"""Text for terminals. Users' text cannot move the cursor or break a layout."""

import textwrap
from collections.abc import Container, Sequence

from fairmon.text import printable

WIDTH = 110


def paragraph(text: str, indent: int = 0, hanging: int = 0) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """Aligned columns. Those numbered in `right` are flush right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(k: int, cell: str) -> str:
        gap = " " * (widths[k] - _width(cell))
        return gap + cell if k in right else cell + gap

    return "\n".join("  ".join(padded(k, cell) for k, cell in enumerate(row)).rstrip() for row in cells)
