"""Rows as JSON, CSV or an aligned table."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from math import isfinite
from typing import Any

from fairmon.terminal import table


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float):
        return value if isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def print_json(document: Any) -> None:
    print(json.dumps(_plain(document)))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False)
        # A spreadsheet would run this text as a formula.
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, header))
    writer.writerows([cell(_plain(value)) for value in row] for row in rows)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(cell, value))}]"
        return "NULL" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    numeric = {k for row in rows for k, value in enumerate(row) if isinstance(value, int | float | Decimal)}
    print(table(header, [[cell(value) for value in row] for row in rows], right=numeric))
