"""A table that DuckDB can read, and how its columns are found."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairmon.config.spelling import fold, loose
from fairmon.database import Connection, first_row
from fairmon.errors import InputError, suggestion
from fairmon.sql import identifier
from fairmon.text import listing

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_EXACT_BITS = {"FLOAT": 24, "DOUBLE": 53}


class EmptyFileError(InputError):
    """To a monitor, an empty file is a log that has not been written to yet."""


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader should keep."""

    names: Sequence[str]
    where: str | None = None
    lenient: bool = False  # a line that cannot be read is a row with a fault, and no error

    def in_where(self, name: str) -> bool:
        word = rf"(?<!\w){re.escape(fold(name))}(?!\w)"
        return bool(self.where and fold(name) and re.search(word, fold(self.where)))

    def __contains__(self, name: str) -> bool:
        return loose(name) in map(loose, self.names) or self.in_where(name)

    def within(self, name: str) -> bool:
        """Whether this column is wanted, or holds a nested field that is."""
        return name in self or any(loose(wanted).startswith(f"{loose(name)}.") for wanted in self.names)

    def count_in(self, cells: Iterable[str]) -> int:
        return len(set(map(loose, cells)) & set(map(loose, self.names)))


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "VARCHAR"
    # JSON and spreadsheets mix numbers and text in one column. This is SQL for whether a cell was a number.
    was_number: str | None = None

    def aliased(self, alias: str) -> "tuple[list[str], Column]":
        """Items of a SELECT that carry the column through it, and the column as it is seen from outside."""
        if self.was_number is None:
            return [f"{self.sql} AS {alias}"], replace(self, sql=alias)
        flag = f"{alias}_was_number"
        return [f"{self.sql} AS {alias}", f"{self.was_number} AS {flag}"], replace(self, sql=alias, was_number=flag)

    @property
    def is_numeric(self) -> bool:
        return bool(_NUMERIC.fullmatch(self.type))

    @property
    def text(self) -> str:
        """The value as text. A whole number reads the same whether it was stored as 7 or 7.0."""
        if self.type in ("FLOAT", "DOUBLE"):
            return f"CASE WHEN NOT isnan({self.sql}) THEN regexp_replace({self.sql}::VARCHAR, '\\.0$', '') END"
        return f"{self.sql}::VARCHAR"

    @property
    def typed_number(self) -> str | None:
        """The cells of a text column that were numbers in their source, to which no rule for text applies."""
        return self.was_number and f"if({self.was_number}, TRY_CAST({self.sql} AS DOUBLE), NULL)"

    @property
    def written(self) -> str:
        """The cells that were text in their source."""
        return f"if({self.was_number}, NULL, {self.text})" if self.was_number else self.text

    @property
    def trimmed(self) -> str:
        # Trimming is slow, and few cells need it.
        is_tidy = f"ascii({self.text}) BETWEEN 33 AND 126 AND ascii(right({self.text}, 1)) BETWEEN 33 AND 126"
        trimmed = f"nullif(trim({self.text}, ' \t\u00a0\u202f\u200b\ufeff'), '')"
        return f"if({is_tidy}, {self.text}, {trimmed})"

    @property
    def key(self) -> str:
        """An id. A column with gaps is often saved with 7.0 for 7, but 007 is another id."""
        if self.is_numeric and not self.type.startswith("DECIMAL"):
            return self.text
        return (
            f"if(contains({self.text}, '.0'), regexp_replace({self.trimmed}, '^(\\d+)\\.0+$', '\\1'), {self.trimmed})"
        )

    @property
    def inexact_key(self) -> str:
        """SQL for an id that has lost digits as a floating-point number, so that it may be another's too."""
        if bits := _EXACT_BITS.get(self.type):
            return f"coalesce(abs({self.sql}) >= {2**bits} AND NOT isnan({self.sql}), false)"
        if self.type != "VARCHAR":
            return "false"
        # A bare exponent, as in 12e4567, may be hexadecimal.
        rounded = (
            f"regexp_full_match({self.trimmed}, '-?\\d([.,]\\d+[eE]\\+?|[eE]\\+)\\d\\d') "
            f"OR (regexp_full_match({self.trimmed}, '-?\\d{{16,}}\\.0') "
            f"AND abs(TRY_CAST({self.sql} AS DOUBLE)) >= {2**53})"
        )
        return f"if(contains({self.sql}, '.') OR contains({self.sql}, '+'), {rounded}, false)"

    @property
    def version(self) -> str:
        """A model version as it was written: 2.0 is not 2, and 1.10 is not 1.1."""
        if self.type in _EXACT_BITS:
            return f"CASE WHEN NOT isnan({self.sql}) THEN {self.sql}::VARCHAR END"
        return self.trimmed


@dataclass(frozen=True)
class Source:
    name: str
    relation: str
    columns: Sequence[Column]
    row_number: str  # from 1, below the header
    notes: Sequence[str] = ()
    fault: str = "NULL::VARCHAR"  # why a row's line cannot be read; its cells are then null
    is_sparse: bool = False  # writers leave out a field that has no value, so a whole file may lack it

    def has_row(self, connection: Connection, condition: str) -> bool:
        return bool(first_row(connection, f"SELECT 1 FROM {self.relation} WHERE {condition} LIMIT 1"))

    def has(self, name: str) -> bool:
        return any(loose(column.name) == loose(name) for column in self.columns)

    def column(self, name: str, role: str) -> Column:
        found = [column for column in self.columns if column.name == name] or [
            column for column in self.columns if loose(column.name) == loose(name)
        ]
        if not found:
            choices = suggestion(name, (column.name for column in self.columns))
            raise InputError(f"{self.name}: there is no column {name!r} ({role}). {choices}")
        if len(found) > 1:
            names = listing(column.name for column in found)
            raise InputError(f"{self.name}: {len(found)} columns could be {name!r}: {names}. Rename one.")
        return found[0]


def numbering(connection: Connection, table: str) -> str:
    """SQL for a new table's row numbers. Its row ids start far from 0 inside a transaction."""
    (first,) = first_row(connection, f"SELECT coalesce(min(rowid), 0) FROM {table}")
    return f"(rowid - {first} + 1)"


def described(connection: Connection, relation: str) -> list[Column]:
    """A typed relation's columns, with nested fields as `outer.inner`."""
    table = connection.sql(f"FROM {relation}")
    pending: list[tuple[str, str, Any]] = [
        (name, identifier(name), kind) for name, kind in zip(table.columns, table.types, strict=True)
    ]
    columns = []
    while pending:
        name, sql, kind = pending.pop(0)
        if kind.id == "struct":
            pending += [(f"{name}.{key}", f"({sql}).{identifier(key)}", inner) for key, inner in kind.children]
        else:
            columns.append(Column(name, sql, str(kind)))
    return columns
