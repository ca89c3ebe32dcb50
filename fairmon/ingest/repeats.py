"""Count once the rows that several files of a one-off input share."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from fairmon.config.read_spec import ReadSpec
from fairmon.config.spelling import loose
from fairmon.database import Connection, first_row, temporary_name
from fairmon.errors import InputError
from fairmon.ingest import column_names
from fairmon.ingest.formats.files import open_located
from fairmon.ingest.locations import Located, partition_values, population_of
from fairmon.ingest.numbers import is_missing
from fairmon.ingest.overlaps import HashedFile, Hashes, Overlap, find_hidden_overlap, find_overlaps
from fairmon.ingest.source import Column, Source, Wanted, common_names
from fairmon.metrics.arrays import Ints, as_numpy
from fairmon.text import plural

# The row numbers that pandas and R write differ from one export to the next.
_ROW_NUMBERS = re.compile(r"unnamed:\d+|index|(index)?level\d+|rownames")
_MOST_FURTHER_COLUMNS = 20


def comparable_files(files: Sequence[Located]) -> list[list[int]]:
    """The positions of files that may share rows. The parts of a Delta or Iceberg table do not."""
    partitions = defaultdict(list)
    for k, file in enumerate(files):
        partitions[str(population_of(file.address))].append(k)
    return [some for some in partitions.values() if len({files[k].table or files[k].address for k in some}) > 1]


def without_repeats(
    connection: Connection, files: Sequence[Located], sources: Sequence[Source], wanted: Wanted, spec: ReadSpec
) -> tuple[list[Source], int]:
    """The sources without the rows that a later one has, and how many those are."""
    kept, n_repeats = list(sources), 0
    for some in comparable_files(files):
        for k, positions in _repeats(connection, [(files[k], sources[k]) for k in some], wanted, spec).items():
            kept[some[k]] = _without(connection, sources[some[k]], positions)
            n_repeats += len(positions)
    return kept, n_repeats


def _repeats(
    connection: Connection, opened: Sequence[tuple[Located, Source]], wanted: Wanted, spec: ReadSpec
) -> dict[int, Ints]:
    """The positions of each file's repeats. A few columns find them, and all columns must then agree."""
    files, sources = zip(*opened, strict=True)
    is_one_form = len({PurePath(file.address).suffix.lower() for file in files}) == 1
    # A later export may have more labels, and a folder of its own.
    folders = {name for file in files for name in partition_values(file.address) if _has_no_role(name, spec)}
    names = [name for name in common_names(sources) if loose(name) != loose(spec.label or "") and name not in folders]
    keys = [name for name in names if column_names.tells_rows_apart(name) and _has_no_role(name, spec)]
    # Each format writes times in its own way.
    keys = [name for name in keys if is_one_form or not column_names.words(name) & column_names.TIME]
    cells = [name for name in names if wanted.is_named(name) and name not in keys]
    alike = _stored_alike(sources) if is_one_form else set()
    if _ranges_lie_apart(connection, sources, [name for name in keys if name in alike]):
        return {}
    hashed = {}
    for k, source in enumerate(sources):
        read = partial(_hashes, connection, source, alike)
        if len((file := HashedFile(read(keys) if keys else None, partial(read, cells))).marks):
            hashed[k] = file
    ids = [name for name in keys if column_names.words(name) & column_names.ID and not wanted.is_named(name)]
    overlaps = find_overlaps(list(hashed.values()), has_ids=bool(ids), may_be_counts=bool(spec.weight))
    whole = cache(lambda k: open_located(connection, files[k], replace(wanted, also_keeps=lambda _: True)))

    def is_confirmed(overlap: Overlap, pair: list[int]) -> bool:
        both = [whole(k) for k in pair]
        every = [name for name in common_names(both) if not _ROW_NUMBERS.fullmatch(loose(name))]
        one, other = (_hashes(connection, source, alike, every) for source in both)
        return np.array_equal(np.sort(one[overlap.in_earlier]), np.sort(other[overlap.in_later]))

    found, numbers = dict[int, Ints](), list(hashed)
    for overlap in overlaps:
        earlier, later = pair = [numbers[overlap.earlier], numbers[overlap.later]]
        if files[earlier].table and files[earlier].table == files[later].table:
            continue
        if spec.overlap != "repeats" and not (overlap.is_proved and is_confirmed(overlap, pair)):
            raise InputError(
                f"{sources[later].name}: {plural(len(overlap.in_later), 'row')} may also be in "
                f"{sources[earlier].name}, but the files do not prove it. If they are the same rows, give --overlap "
                "repeats to use those of the first file named here. If they are not, give --overlap distinct."
            )
        found[earlier] = np.union1d(found.get(earlier, overlap.in_earlier), overlap.in_earlier)
    if not _are_often_alike(hashed.values()):
        return found
    # These few columns leave many rows alike, so only the others can show an overlap in another order.
    further = [name for name in names if name not in keys + cells and _stays_in_each_export(name)]
    further = further[:_MOST_FURTHER_COLUMNS]
    rest = []
    for k, file in hashed.items():
        marks = np.zeros_like(file.cells) if file.keys is None else file.keys
        if further:
            wider = open_located(connection, files[k], replace(wanted, also_keeps=Wanted(further).is_named))
            marks = marks + _hashes(connection, wider, alike, further)
        marks, own = (np.delete(each, found.get(k, [])) for each in (marks, file.cells))
        rest.append(HashedFile(marks, own.copy))
    if hidden := find_hidden_overlap(rest):
        one, other = (sources[numbers[k]].name for k in hidden)
        raise InputError(
            f"{other}: it seems to share rows with {one}, and no id tells which. Leave one file out, or export them "
            "with an id. If they are different rows, give --overlap distinct."
        )
    return found


def _are_often_alike(files: Collection[HashedFile]) -> bool:
    """Whether over one row in a hundred is like another of its file. The keys alone often settle that."""
    few = sum(len(file.marks) for file in files) / 100
    by_rows = (file if file.keys is None else HashedFile(None, file.rows.copy) for file in files)
    return sum(file.n_alike for file in files) > few and sum(file.n_alike for file in by_rows) > few


def _stays_in_each_export(name: str) -> bool:
    return not (_ROW_NUMBERS.fullmatch(loose(name)) or column_names.is_of_the_export(name))


def _ranges_lie_apart(connection: Connection, sources: Sequence[Source], keys: Sequence[str]) -> bool:
    """Whether each file has its own stretch of some key, as the files of a log have. Parquet tells that unread."""
    for name in keys:
        columns = ((source.column(name, "compared").sql, source.relation) for source in sources)
        ranges = " UNION ALL ".join(
            f"SELECT min({sql}) AS low, max({sql}) AS high FROM {rows}" for sql, rows in columns
        )
        is_above = "low NOT NULL AND coalesce(low > lag(high) OVER (ORDER BY low), true) AS is_above"
        if first_row(connection, f"SELECT bool_and(is_above) FROM (SELECT {is_above} FROM ({ranges}))")[0]:
            return True
    return False


def _has_no_role(name: str, spec: ReadSpec) -> bool:
    return loose(name) not in map(loose, [*spec.attributes, *spec.required_columns, spec.decision or ""])


def _stored_alike(sources: Sequence[Source]) -> set[str]:
    types = {(loose(column.name), column.type) for source in sources for column in source.columns}
    n_types = Counter(name for name, _ in types)
    return {column.name for source in sources for column in source.columns if n_types[loose(column.name)] == 1}


def _meaning(column: Column) -> str:
    """Spreadsheets and single precision round a number's last digits."""
    text = f"lower({column.trimmed})"
    truth = f"CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"
    number = f"coalesce(TRY_CAST(replace({text}, ',', '.') AS DOUBLE), {truth})"
    rounded = f"if({number} = trunc({number}), {number}, TRY_CAST({number} AS FLOAT))"
    time = f"TRY_CAST({column.text} AS TIMESTAMP)"
    return f"if({is_missing(column)}, NULL, coalesce({rounded}::VARCHAR, {time}::VARCHAR, {text}))"


def _hashes(connection: Connection, source: Source, alike: Collection[str], names: Sequence[str]) -> Hashes:
    """One for each row. Columns that are not `alike` in every file are compared by their meaning, which is slower."""
    cells = []
    for name in names:
        column = source.column(name, "compared")
        cells.append(column.sql if name in alike else _meaning(column))
    sql = f"SELECT hash(row({', '.join(cells) or 0})) FROM {source.relation}"
    return as_numpy(connection.sql(sql).to_arrow_table()[0], np.uint64)


def _without(connection: Connection, source: Source, positions: Ints) -> Source:
    numbers = connection.sql(f"SELECT {source.row_number}::BIGINT FROM {source.relation}").to_arrow_table()[0]
    # Arrow's own conversion imports pandas.
    repeats = pa.Array.from_buffers(
        pa.int64(), len(positions), [None, pa.py_buffer(as_numpy(numbers, np.int64)[positions])]
    )
    connection.register(table := temporary_name(), pa.table({"repeat": repeats}))
    return replace(source, relation=f"(FROM {source.relation} WHERE {source.row_number} NOT IN (FROM {table}))")
