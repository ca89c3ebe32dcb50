"""The tables in a user's files, and what a sample shows of each column."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import Interview
from fairmon.cli.onboarding.layouts import propose_layouts
from fairmon.cli.onboarding.patterns import some_of
from fairmon.config.classes import MOST_CLASSES
from fairmon.config.read_spec import ReadSpec, check_encoding
from fairmon.config.sources import LogLayout
from fairmon.config.spelling import loose
from fairmon.database import Connection, first_row, reading, temporary_name
from fairmon.errors import InputError
from fairmon.ingest import column_names
from fairmon.ingest.formats.files import open_located
from fairmon.ingest.locations import Located
from fairmon.ingest.narrowing import narrowed
from fairmon.ingest.nested.kserve import bundled
from fairmon.ingest.nested.sagemaker import open_together
from fairmon.ingest.nested.serving import stack_of
from fairmon.ingest.numbers import is_missing, number
from fairmon.ingest.source import Column, EmptyFileError, Source, Wanted, positions_named
from fairmon.ingest.times import time
from fairmon.ingest.vocabulary import ranked_values, stray_words
from fairmon.progress import logger
from fairmon.text import listing

SAMPLE_ROWS = 50_000
MOST_VALUES = 60
# A column is of a kind when this share of its values is. A run puts the rest in quarantine.
_NEARLY_ALL = 0.9
_MOST_STRAYS = 0.02
_SHARED_COLUMNS = 0.75
_SLOW_BYTES = 100 << 20
_MOST_READ_TOGETHER = 10_000


class _AnyColumn(Wanted):
    """With no names to look for, the header is the line that reads most like one."""

    def count_in(self, cells: Iterable[str]) -> int:
        named = [column_names.words(cell) for cell in set(cells) if re.match(r"\W*[^\W\d]", cell)]
        return len(named) + sum(len(found) <= 4 and bool(found & names.KNOWN) for found in named)


@dataclass(frozen=True)
class Numbers:
    sql: str
    low: float
    high: float
    is_ambiguous: bool  # as 1,234 is


@dataclass(eq=False)
class SampledColumn:
    """A column. Its SQL holds both for the table's `whole` and for its `sample`."""

    table: "SampledTable"
    column: Column

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def words(self) -> frozenset[str]:
        return column_names.words(self.name)

    @cached_property
    def counts(self) -> Counter[str | None]:
        """The commonest values in the sample."""
        return self.table.counts(self.column, self.table.sample)

    @cached_property
    def all_counts(self) -> Counter[str | None]:
        """The same over all rows, since a sample may miss a rare outcome. It has room for every class."""
        return self.table.counts(self.column, self.table.whole, 2 * MOST_CLASSES)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of its numbers."""
        assert self.numbers
        finite = f"FILTER (abs({self.numbers.sql}) < 1e100)"
        mean, spread = self.table.ask(f"avg({self.numbers.sql}) {finite}, stddev_pop({self.numbers.sql}) {finite}")
        return mean or 0.0, spread or 0.0

    @cached_property
    def n_present(self) -> int:
        return int(self.table.ask(f"count(*) FILTER (NOT {is_missing(self.column)})")[0])

    @cached_property
    def n_distinct(self) -> int:
        return int(self.table.ask(f"count(DISTINCT {self.column.sql})")[0])

    @cached_property
    def outcomes(self) -> dict[str, str]:
        """If it has one or two values, apart from a few strays: the key and the spelling of each."""
        return {} if self.n_distinct >= MOST_VALUES else two_values(self.counts)

    @cached_property
    def numbers(self) -> Numbers | None:
        if not self.column.is_numeric and not self._mostly(f"regexp_matches({self.column.text}, '^[^\\pL]*\\d')"):
            return None
        table, is_ambiguous = self.table, False
        try:
            sql = number(table.connection, table.sample, self.column, table.decimal)
        except InputError:
            sql, is_ambiguous = number(table.connection, table.sample, self.column, "."), True
        if not self._mostly(f"{sql} NOT NULL"):
            return None
        # Without the extremes, which may be codes such as -1 and 999.
        low, high = table.ask(f"quantile_disc({sql}, [0.02, 0.98])")[0]
        return Numbers(sql, low, high, is_ambiguous)

    @cached_property
    def holds_times(self) -> bool:
        if not self.column.is_time:
            written = r"\d[-/.]\w+[-/.]\d|^\d{4}[-/]\d\d$|\pL{3}.* \d{4}\b"
            if not (self.words & column_names.TIME or self._mostly(f"regexp_matches({self.column.text}, '{written}')")):
                return False
        return any(self._mostly(f"year({self.time(order)}) BETWEEN 1971 AND 2100") for order in ("dmy", "mdy"))

    def time(self, date_order: str | None) -> str:
        return time(self.table.connection, self.table.sample, self.column, date_order).value

    def _mostly(self, condition: str) -> bool:
        return bool(self.table.ask(f"count(*) FILTER ({condition})")[0] >= _NEARLY_ALL * max(self.n_present, 1))


class SampledTable:
    """Files with the same columns. `whole` holds the rows of those that were opened."""

    def __init__(self, connection: Connection, series: "_Series", given: dict[str, Any]):
        files, opened = series.files, series.opened
        self.connection, self.files, self.layout = connection, files, series.layout
        self.decimal = given.get("decimal")
        self.name = listing(dict.fromkeys(file.table or file.address for file in files), most=1, show=str)
        with reading(self.name):
            self.whole = _filtered(connection, _stacked(self.name, opened), given)
            self.n_opened_rows = int(first_row(connection, f"SELECT count(*) FROM {self.whole.relation}")[0])
            step, sample = max(self.n_opened_rows // SAMPLE_ROWS, 1), temporary_name()
            chosen = f"hash({self.whole.row_number}) % {step} = 0"
            connection.execute(f"CREATE TEMP TABLE {sample} AS FROM {self.whole.relation} WHERE {chosen}")
        self.sample = Source(self.name, sample, self.whole.columns, self.whole.row_number)
        self.fields = [SampledColumn(self, column) for column in self.whole.columns]
        share = series.opened_size / max(sum(file.size for file in files), 1)
        self.n_rows = round(self.n_opened_rows / (share or 1))

    def field(self, name: str) -> SampledColumn | None:
        return next((self.fields[k] for k in positions_named(name, [field.name for field in self.fields])), None)

    def ask(self, selected: str) -> tuple[Any, ...]:
        return first_row(self.connection, f"SELECT {selected} FROM {self.sample.relation}")

    def counts(self, column: Column, rows: Source, most: int = MOST_VALUES) -> Counter[str | None]:
        tally = f"SELECT {column.sql}, count(*) AS n FROM {rows.relation} GROUP BY ALL"
        sql = f"SELECT {column.text}, n FROM ({tally}) ORDER BY n DESC, 1 LIMIT {most}"
        return Counter(dict(self.connection.execute(sql).fetchall()))


def two_values(counts: Counter[str | None]) -> dict[str, str]:
    strays = stray_words(counts, None)
    _, rows, spellings = ranked_values({text: n for text, n in counts.items() if text not in strays})
    return spellings if sum(counts[text] for text in strays) <= _MOST_STRAYS * rows.total() else {}


@dataclass
class _Series:
    files: list[Located]
    opened: list[Source]
    opened_size: int
    layout: LogLayout

    def is_like(self, other: "_Series") -> bool:
        ours, theirs = ({loose(column.name) for column in each.opened[0].columns} for each in (self, other))
        return len(ours & theirs) > _SHARED_COLUMNS * len(ours | theirs)


def open_tables(
    connection: Connection, all_series: Sequence[list[Located]], named: Sequence[str], interview: Interview
) -> tuple[list[SampledTable], list[InputError]]:
    """The tables, and why other files were passed over. A folder may hold anything, but a `named` file must open."""
    check_encoding(encoding := interview.given.get("encoding"))
    wanted = _AnyColumn(sorted(names.KNOWN), lenient=True, encoding=encoding, all_others=True, discovers=True)
    alike, passed_over = list[_Series](), []
    for files in all_series:
        try:
            series = _open(connection, files, wanted)
        except InputError as error:
            if len(files) > 1 or Path(files[0].table or files[0].address) in map(Path, named):
                raise
            passed_over.append(error)
            continue
        if other := next(filter(series.is_like, alike), None):
            other.files, other.opened = [*other.files, *files], [*other.opened, *series.opened]
            other.opened_size += series.opened_size
        else:
            alike.append(series)
    if not alike:
        raise passed_over[0]
    layouts = propose_layouts(
        connection, [_stacked(series.opened[0].name, series.opened) for series in alike], interview
    )
    alike = [
        _open(connection, series.files, replace(wanted, layout=layout)) if layout else series
        for series, layout in zip(alike, layouts, strict=True)
    ]
    return [SampledTable(connection, series, interview.given) for series in alike], passed_over


def _open(connection: Connection, files: list[Located], wanted: Wanted) -> _Series:
    # A serving stack's files are small, so a sample needs many.
    many = some_of(files, _MOST_READ_TOGETHER)
    if together := open_together(connection, many, wanted):
        return _Series(files, [together], sum(file.size for file in many), wanted.layout)
    chosen = bundled(many, "kserve") if wanted.layout.format == "kserve" else some_of(files)
    if (size := sum(file.size for file in chosen)) > _SLOW_BYTES:
        logger.info("Reading %s MB.", f"{size >> 20:,}")
    opened = list[Source]()
    for file in chosen:
        # Today's log may not have been written to yet.
        with suppress(*([EmptyFileError] if opened or file is not chosen[-1] else [])):
            opened.append(open_located(connection, file, wanted))
        if opened and not wanted.layout and stack_of(opened[0]):
            break  # They will be opened again, as that stack's.
    return _Series(files, opened, size, wanted.layout)


def _stacked(name: str, sources: list[Source]) -> Source:
    """The columns that every file has, or that JSON may have left out of it."""
    found = [{loose(column.name): column for column in reversed(source.columns)} for source in sources]
    spelled = {loose(column.name): column.name for source in sources for column in source.columns}
    keys = [key for key in spelled if all(key in own or s.is_sparse for own, s in zip(found, sources, strict=True))]
    if not keys:
        raise InputError(f"{name}: these files have no column in common.")
    columns, selected = [], [[f"hash({k}, {source.row_number}) AS _row"] for k, source in enumerate(sources)]
    for k, key in enumerate(keys):
        types = {own[key].type for own in found if key in own}
        is_mixed = len(types) > 1 or any(own[key].was_number for own in found if key in own)
        kind = min(types) if len(types) == 1 else "VARCHAR"
        columns.append(Column(spelled[key], f"_c{k}", kind, f"_n{k}" if is_mixed else None))
        for own, cells in zip(found, selected, strict=True):
            column = own.get(key, Column(key, "NULL"))
            cells.append(f"{column.sql if len(types) == 1 else column.text} AS _c{k}")
            if is_mixed:
                cells.append(f"{column.was_number or column.is_numeric} AS _n{k}")
    parts = (
        f"SELECT {', '.join(cells)} FROM {source.relation} WHERE {source.fault} IS NULL"
        for cells, source in zip(selected, sources, strict=True)
    )
    return Source(name, f"({' UNION ALL '.join(parts)})", columns, "_row")


def _filtered(connection: Connection, source: Source, given: dict[str, Any]) -> Source:
    wanted = Wanted((), given.get("where"), all_others=True)
    if not any(wanted.in_where(column.name) for column in source.columns):
        return source
    options: dict[str, Any] = {
        key: given[key] for key in ("where", "decimal", "date_order", "timezone") if key in given
    }
    # A joined file may have just some of the columns. If the log lacks one, the closing check says so.
    with suppress(InputError):
        return narrowed(connection, source, wanted, ReadSpec(groups=("any",), **options)).inside
    return source
