"""Rows as JSON, CSV or an aligned table."""

import json
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from fairmon.exports import plain, write_csv
from fairmon.report.terminal import table


def print_json(document: Any) -> None:
    print(json.dumps(plain(document)))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write_csv(sys.stdout, header, rows)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(cell, value))}]"
        return "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    numeric = {k for row in rows for k, value in enumerate(row) if isinstance(value, int | float | Decimal)}
    print(table(header, [[cell(value) for value in row] for row in rows], right=numeric))
