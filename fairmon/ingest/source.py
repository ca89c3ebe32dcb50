"""A table that DuckDB can read, and how its columns are found."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

from fairmon.config.sources import LogLayout
from fairmon.config.spelling import fold, loose
from fairmon.database import Connection, first_row
from fairmon.errors import InputError, suggestion
from fairmon.ingest.fates import Fate
from fairmon.ingest.nested.where_paths import paths_in
from fairmon.text import listing

MAX_COLUMNS_READ = 5_000
# Ends the text of a spreadsheet's or a database's number on its way through a text file. Unicode reserves it for that.
NUMBER_MARK = "\ufdd0"

_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_IN_SIZE = r"((<(?!>)|>)=?|(not\s+)?between\b)\s*"
# From these on, one float stands for several whole numbers.
_FIRST_INEXACT = {"FLOAT": 2**24, "DOUBLE": 2**53}
# A bare exponent, as in 12e45, may be hexadecimal.
_WITH_EXPONENT = r"-?\d([.,]\d+[eE]\+?|[eE]\+)\d\d"
# R writes a round number so whenever that is shorter, and exactly. Tools that round keep more digits, or write E.
_ROUND_NUMBER = r"[1-9](e\+0[5-9]|[.,]\d{1,3}e\+0[7-9]|([.,]\d{1,3})?e\+1[0-4])"


class EmptyFileError(InputError):
    """To a monitor, an empty file is a log that has not been written to yet."""


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader should keep."""

    names: Sequence[str]
    where: str | None = None
    lenient: bool = False  # a line that cannot be read is a row with a fault, and no error
    version: str | None = None  # the column in which the number 1.10 is not 1.1
    encoding: str | None = None
    all_others: bool = False  # every column is used
    also_keeps: Callable[[str], bool] | None = None  # columns that are only compared between files
    layout: LogLayout = field(default_factory=LogLayout)
    discovers: bool = False  # every field of JSON and of lists becomes a column
    helpers: Sequence[str] = ()  # columns from which wanted ones are made, where the input has them
    documents: Sequence[str] = ()  # fields of JSON that are read whole, even where they are objects

    def widened(self, helpers: Sequence[str], documents: Sequence[str]) -> Self:
        return replace(self, helpers=helpers, documents=[*documents, *self.layout.explode])

    @cached_property
    def paths(self) -> list[str]:
        """Every name that is asked for. Any may lead into another column."""
        layout, named = self.layout, [*self.names, *paths_in(self.where)]
        renamed = (path for name, path in layout.names.items() if self.is_used(name))
        return [*named, *renamed, *layout.explode, *filter(None, [layout.position]), *self.helpers]

    @cached_property
    def _loose_paths(self) -> frozenset[str]:
        return frozenset(map(loose, self.paths))

    @cached_property
    def _holders(self) -> frozenset[str]:
        return frozenset(loose(outer) for path in self.paths for outer in outer_names(path))

    @cached_property
    def _loose_names(self) -> frozenset[str]:
        return frozenset(map(loose, self.names))

    @property
    def is_open_ended(self) -> bool:
        """Whether columns that `names` does not list may be wanted."""
        return bool(self.where or self.layout) or self.all_others

    def is_named(self, name: str) -> bool:
        return loose(name) in self._loose_names

    def in_where(self, name: str) -> bool:
        if not (self.where and (word := fold(name)) and word in fold(self.where)):
            return False
        return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", fold(self.where)))

    def in_where_whole(self, name: str) -> bool:
        """Whether `where` uses the column itself, and not just a path into it."""
        return self.in_where(name) and (not (paths := paths_in(self.where)) or fold(name) in map(fold, paths))

    def is_version(self, name: str) -> bool:
        """Whether 1.10 is not 1.1 in this column."""
        return bool(self.version and loose(name) == loose(self.version)) or self.is_compared_with_version(name)

    def is_compared_with_version(self, name: str) -> bool:
        return bool(self._after(name, r"(==?|<>|!=|(not\s+)?in\s*\()(\s*'[^']*'\s*,)*\s*'\d+\.\d*[1-9]0*'"))

    def is_compared_with_date(self, name: str) -> bool:
        return self.is_compared_in_size(name, r"(date|timestamp\w*)?\s*'\d{4}-\d\d-\d\d[T ']")

    def is_compared_in_size(self, name: str, limit: str = "") -> bool:
        """`limit` is a pattern for what it is compared with."""
        return bool(self._after(name, _IN_SIZE + limit))

    def numeric_limits(self, name: str) -> list[float]:
        return list(map(float, self._limits(name, r"-?\d+(\.\d+)?")))

    def text_limits(self, name: str) -> list[str]:
        return [limit[1:-1] for limit in self._limits(name, "'[^']*'")]

    def _limits(self, name: str, pattern: str) -> list[str]:
        found = self._after(name, rf"{_IN_SIZE}(?P<low>{pattern})(\s+and\s+(?P<high>{pattern}))?")
        return [limit for match in found for limit in match.group("low", "high") if limit]

    def _after(self, name: str, pattern: str) -> list[re.Match[str]]:
        """The places in `where` at which a column's name is followed by this."""
        return list(re.finditer(rf'(?<!\w){re.escape(name)}"?\s*{pattern}', self.where or "", re.IGNORECASE))

    def is_used(self, name: str) -> bool:
        return self.all_others or self.is_named(name) or self.in_where(name)

    def mentions(self, name: str) -> bool:
        """Whether this column, or a field of it, is asked for by name."""
        return loose(name) in self._loose_paths or self.in_where(name) or self.names_field_of(name)

    def asks_for(self, name: str) -> bool:
        """Whether its own values are wanted."""
        is_kept = self.also_keeps and self.also_keeps(name)
        return self.is_used(name) or loose(name) in self._loose_paths or bool(is_kept)

    def __contains__(self, name: str) -> bool:
        return self.asks_for(name) or self.names_field_of(name)

    def is_document(self, name: str) -> bool:
        return loose(name) in map(loose, self.documents)

    def names_field_of(self, name: str) -> bool:
        """Whether a field nested in this column is asked for by name."""
        return loose(name) in self._holders

    def within(self, name: str) -> bool:
        """Whether a reader may need this column. Which ones a serving format needs shows only when it is read."""
        return name in self or bool(self.layout.format)

    def count_in(self, cells: Iterable[str]) -> int:
        """How many of the wanted columns these names give, by themselves or by a path into them."""
        found = set(map(loose, cells))
        if not (self._holders or self.layout):
            return len(found & self._loose_names)
        names = dict.fromkeys([*self.names, *self.layout.explode, *self.layout.names.values(), *self.helpers])
        return sum(any(loose(each) in found for each in (name, *outer_names(name))) for name in names)


def outer_names(path: str) -> list[str]:
    """The columns that a path may lead into, longest first: `a.b[1]` gives `a.b` and `a`."""
    return [path[: step.start()] for step in re.finditer(r"(?<=.)[.\[]", path)][::-1]


def is_inside(path: str, outer: str) -> bool:
    """Whether it is that column, or leads into it."""
    return loose(outer) in map(loose, (path, *outer_names(path)))


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "VARCHAR"
    # JSON and spreadsheets mix numbers and text in one column. This is SQL for whether a cell was a number.
    was_number: str | None = None

    def aliased(self, alias: str) -> tuple[list[str], Self]:
        """Items of a SELECT that carry the column through it, and the column as it is seen from outside."""
        if self.was_number is None:
            return [f"{self.sql} AS {alias}"], replace(self, sql=alias)
        flag = f"{alias}_was_number"
        return [f"{self.sql} AS {alias}", f"{self.was_number} AS {flag}"], replace(self, sql=alias, was_number=flag)

    @property
    def is_numeric(self) -> bool:
        return bool(_NUMERIC.fullmatch(self.type))

    @property
    def may_nest(self) -> bool:
        """Whether its cells can hold lists or objects, if only as JSON."""
        is_nested = self.type.endswith("]") or self.type.startswith(("MAP", "STRUCT"))
        return self.sql != "NULL" and (is_nested or self.type in ("VARCHAR", "JSON", "VARIANT"))

    @property
    def has_decimals(self) -> bool:
        return self.is_numeric and self.type.startswith(("FLOAT", "DOUBLE", "DECIMAL"))

    @property
    def is_time(self) -> bool:
        return self.type.startswith(("TIMESTAMP", "DATE")) and not self.type.endswith("]")

    @property
    def text(self) -> str:
        """The value as text. A whole number reads the same whether it was stored as 7 or 7.0."""
        if self.has_decimals:
            return f"regexp_replace({self.sql}::VARCHAR, '\\.0+$', '')"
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
        """An id. A column with gaps is often saved with 7.0 for 7, and R writes 1e+05, but 007 is another id."""
        if self.is_numeric:
            return self.text
        in_full = f"replace({self.text}, ',', '.')::DOUBLE::BIGINT::VARCHAR"
        return (
            f"CASE WHEN {self._is_round_number} THEN {in_full} "
            f"WHEN contains({self.text}, '.0') THEN regexp_replace({self.trimmed}, '^(\\d+)\\.0+$', '\\1') "
            f"ELSE {self.trimmed} END"
        )

    @property
    def _is_round_number(self) -> str:
        return f"if(contains({self.text}, '+'), regexp_full_match({self.text}, '{_ROUND_NUMBER}'), false)"

    @property
    def inexact_key(self) -> str:
        """SQL for an id that has lost digits as a floating-point number, so that it may be another's too."""
        if self.type in _FIRST_INEXACT:
            return f"coalesce(abs({self.sql}) >= {_FIRST_INEXACT[self.type]}, false)"
        if self.type != "VARCHAR":
            return "false"
        is_long = f"regexp_full_match({self.trimmed}, '-?\\d{{16,}}\\.0')"
        is_beyond = f"abs(TRY_CAST({self.sql} AS DOUBLE)) >= {_FIRST_INEXACT['DOUBLE']}"
        is_rounded = f"regexp_full_match({self.trimmed}, '{_WITH_EXPONENT}') OR ({is_long} AND {is_beyond})"
        may_be = f"contains({self.sql}, '.') OR contains({self.sql}, '+')"
        return f"if({may_be}, ({is_rounded}) AND NOT {self._is_round_number}, false)"

    @property
    def version(self) -> str:
        """A model version as it was written: 2.0 is not 2, and 1.10 is not 1.1."""
        return f"{self.sql}::VARCHAR" if self.has_decimals else self.trimmed


@dataclass(frozen=True)
class Source:
    name: str
    relation: str
    columns: Sequence[Column]  # only those that were wanted can be selected
    row_number: str  # from 1, below the header
    notes: Sequence[str] = ()
    fault: str = "NULL::VARCHAR"  # why a row's line cannot be read; its cells are then null
    is_sparse: bool = False  # writers leave out a field that has no value, so a whole file may lack it
    dead_ends: frozenset[str] = frozenset()  # paths that lead nowhere in too many rows to have been left out
    line_number: str | None = None  # where a line gives several rows or none: SQL for the line of each row
    is_unread: str | None = None  # where some faults lie inside a cell and spare the others: SQL for those that do not
    set_aside: str | None = None  # like `relation`, for the lines that hold no prediction. Their fault is their fate.
    set_aside_counts: Mapping[Fate, int] = field(default_factory=dict)
    header: Sequence[str] = ()  # the file's own columns, without those that come from paths or folders

    # What so many rows have in common comes from the file's form or from a setting, and not from chance.
    ROWS_THAT_TELL: ClassVar[int] = 20

    def needs_one_file(self) -> None:
        """Call this before all rows together settle how each is read, other than by `has_row`."""

    def has_row(self, connection: Connection, condition: str) -> bool:
        return bool(first_row(connection, f"SELECT 1 FROM {self.relation} WHERE {condition} LIMIT 1"))

    def has(self, name: str) -> bool:
        return bool(self._matching(name))

    def column(self, name: str, role: str) -> Column:
        """The column of exactly this name, or else the only one that is spelled nearly so."""
        if not (found := self._matching(name)):
            choices = self.describe_inside(name) or suggestion(name, (column.name for column in self.columns))
            raise InputError(" ".join([f"{self.name}: there is no column {name!r} ({role}).", choices, *self.notes]))
        if len(found) > 1:
            names = listing(column.name for column in found)
            raise InputError(
                f"{self.name}: {len(found)} columns could be {name!r}, and their values differ: {names}. Rename one."
            )
        return found[0]

    def fields_of(self, outer: str) -> list[str]:
        return [c.name for c in self.columns if is_inside(c.name, outer) and loose(c.name) != loose(outer)]

    def describe_inside(self, path: str) -> str:
        """What is there, at the last step of a path that leads anywhere."""
        for outer in (path, *outer_names(path)):
            if inside := self.fields_of(outer):
                is_list = any(loose(name).startswith(loose(f"{outer}[")) for name in inside)
                advice = " If it holds a batch, name it with explode." if is_list and f"{outer}[" not in path else ""
                return f"In {outer!r} there are {listing(inside, most=30)}.{advice}"
        return ""

    def without_copies(self, connection: Connection, wanted: Wanted) -> Self:
        """Columns that share a name and all their values are one."""
        alike: dict[str, list[Column]] = {}
        for column in self.columns:
            if column.name in wanted:
                alike.setdefault(loose(column.name), []).append(column)
        copies: set[Column] = set()
        for columns in (columns for columns in alike.values() if len(columns) > 1):
            # The name of a copy must stay while a third column could be taken for it.
            for same in (columns, *([c for c in columns if c.name == name] for name in {c.name for c in columns})):
                differ = " OR ".join(f"{same[0].text} IS DISTINCT FROM {other.text}" for other in same[1:])
                if differ and not self.has_row(connection, differ):
                    copies.update(same[1:])
        return replace(self, columns=[column for column in self.columns if column not in copies])

    def _matching(self, name: str) -> list[Column]:
        return [self.columns[k] for k in positions_named(name, [column.name for column in self.columns])]


def positions_named(name: str, names: Sequence[str]) -> list[int]:
    """Those of exactly this name, or else those that are spelled nearly so."""
    key, exact = loose(name), [k for k, other in enumerate(names) if other == name]
    return exact or [k for k, other in enumerate(names) if loose(other) == key]


def common_names(sources: Sequence[Source]) -> list[str]:
    """Of the columns that every source has exactly once."""
    counts = [Counter(loose(column.name) for column in source.columns) for source in sources]
    named = (column.name for column in sources[0].columns if loose(column.name))
    return [name for name in named if all(count[loose(name)] == 1 for count in counts)]


def check_width(name: str, n_wanted: int) -> None:
    if n_wanted > MAX_COLUMNS_READ:
        raise InputError(
            f"{name}: {n_wanted:,} columns would be read, and the limit is {MAX_COLUMNS_READ:,}. "
            "Name the ones to use, or save a copy with fewer."
        )


def numbering(connection: Connection, table: str) -> str:
    """SQL for a new table's row numbers. Its row ids start far from 0 inside a transaction."""
    (first,) = first_row(connection, f"SELECT coalesce(min(rowid), 0) FROM {table}")
    return f"(rowid - {first} + 1)"
