"""The one reader: any one-off input as typed, counted rows in DuckDB."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import duckdb

from fairmon.config.read_spec import ReadSpec
from fairmon.config.spelling import loose
from fairmon.database import Connection, connect, quick_session, reading
from fairmon.errors import InputError
from fairmon.ingest.column_names import tells_rows_apart
from fairmon.ingest.decisions import with_top_decisions
from fairmon.ingest.fates import Fate, describe_fates, one_off_counts
from fairmon.ingest.formats.files import find_files, open_located
from fairmon.ingest.formats.frames import is_small_frame, open_frame
from fairmon.ingest.narrowing import narrowed
from fairmon.ingest.nested.kserve import bundled
from fairmon.ingest.nested.sagemaker import open_together
from fairmon.ingest.repeats import comparable_files, without_repeats
from fairmon.ingest.source import Source, Wanted, common_names
from fairmon.ingest.typed import (
    audit_roles,
    group_column,
    refuse_unbounded,
    two_valued_roles,
    typed_rows,
    wanted_columns,
)
from fairmon.ingest.value_rules import ValueRule
from fairmon.text import listing


@dataclass(frozen=True)
class TypedInput:
    """`relation` has the columns of `typed_rows`, `source`, the position of each row's file, and `top`'s decision."""

    name: str  # what messages call the input
    connection: Connection
    relation: str
    features: list[str]
    n_rows: int  # before `where`. With no `where`, they are not counted, and this is 0.
    notes: list[str]
    set_aside: Counter[Fate]  # before `where`: rows that another file has too, and lines that hold no prediction

    def left_out(self, n_inside: int) -> Counter[Fate]:
        """Worked out from the rows that were taken, since a condition such as random() < 0.1 differs in each query."""
        return self.set_aside + Counter({Fate.OUTSIDE_WHERE: self.n_rows - n_inside})


@contextmanager
def open_input(
    data: Any,
    spec: ReadSpec,
    features: Sequence[str] = (),
    *,
    all_others: bool = False,
    exclude: Sequence[str] = (),
    time: str | None = None,
) -> Iterator[TypedInput]:
    """`data` is a table in memory, or one or more paths, globs or folders.

    With `all_others`, every column that has no role is a feature too. No column in `exclude` is one.
    """
    wanted = replace(wanted_columns(spec, [*features, *([time] if time else []), *exclude]), all_others=all_others)
    is_small = is_small_frame(data)
    with quick_session() if is_small else connect() as connection:
        sources, n_repeats, notes = _open_sources(connection, data, wanted, spec)
        name = sources[0].name if len(sources) == 1 else f"{len(sources)} files"
        notes += [note for source in sources for note in source.notes]
        set_aside = sum((Counter(source.set_aside_counts) for source in sources), Counter({Fate.REPEAT: n_repeats}))
        if set_aside and not any(source.has_row(connection, "true") for source in sources):
            counts = one_off_counts("predictions", 0, 0, set_aside)
            raise InputError(f"{name}: there are no rows. {describe_fates(counts)[0]}")
        excluded = {loose(sources[0].column(column, "excluded").name) for column in exclude}
        chosen = [feature for feature in features if loose(feature) not in excluded]
        if all_others:
            everywhere, elsewhere = _other_columns(sources, wanted.names)
            chosen += everywhere
            if elsewhere:
                notes.append(f"Not features, since not every file has them exactly once: {listing(elsewhere)}.")
        typed = typed_union(connection, name, sources, wanted, spec, chosen, time, is_small=is_small)
        with typed as (relation, n_rows):
            yield TypedInput(
                name, connection, with_top_decisions(connection, relation, spec), chosen, n_rows, notes, set_aside
            )


def _open_sources(
    connection: Connection, data: Any, wanted: Wanted, spec: ReadSpec
) -> tuple[list[Source], int, list[str]]:
    """Also how many rows are left out as repeats, and notes on the files as a whole."""
    patterns = data if isinstance(data, list | tuple) else [data]
    if not patterns or not all(isinstance(pattern, str | PathLike) for pattern in patterns):
        return [open_frame(connection, data, wanted)], 0, []
    files, notes = find_files(patterns)
    files = bundled(files, wanted.layout.format)
    if spec.overlap != "distinct" and (together := open_together(connection, files, wanted)):
        return [together], 0, notes
    if spec.overlap == "distinct" or not comparable_files(files):
        return [open_located(connection, file, wanted) for file in files], 0, notes
    sources = [open_located(connection, file, replace(wanted, also_keeps=tells_rows_apart)) for file in files]
    with reading(f"{len(files)} files"):
        return *without_repeats(connection, files, sources, wanted, spec), notes


@contextmanager
def typed_union(
    connection: Connection,
    name: str,
    sources: Sequence[Source],
    wanted: Wanted,
    spec: ReadSpec,
    features: Sequence[str] = (),
    time: str | None = None,
    *,
    is_small: bool = False,
) -> Iterator[tuple[str, int]]:
    """A relation of all the sources' typed rows, and how many rows `where` was applied to.

    A query over it that meets a bad value ends in that value's refusal. A small input is quick to fail anyway, so its
    first rows are looked at only once its Vocabulary, or anything else, has refused it.
    """
    selects, rules, n_rows = [], list[tuple[Source, ValueRule]](), 0
    bounded = {group_column(attribute): attribute for attribute in spec.attributes}
    bounded |= {role: column for role, column in audit_roles(spec).items() if role in two_valued_roles(spec)}
    with reading(name):
        for k, source in enumerate(sources):
            split = narrowed(connection, source, wanted, spec)
            rows, its_rules = typed_rows(connection, split.inside, spec, features, time)
            selects.append(f"SELECT *, {k} AS source FROM ({rows})")
            rules += [(split.inside, rule) for rule in its_rules]
            n_rows += split.n_inside + split.n_outside
        relation = f"({' UNION ALL '.join(selects)})"
        preview = partial(refuse_unbounded, connection, relation, {key: key for key in bounded}, bounded, name, spec)
        try:
            if not is_small:
                preview()
            yield relation, n_rows
        except (InputError, duckdb.InvalidInputException) as error:
            if is_small:
                preview()
            if isinstance(error, InputError):
                raise
            for source, rule in rules:
                if source.has_row(connection, rule.broken):
                    raise rule.refusal(connection, source) from None
            raise


def refuse_no_rows(name: str, count: int, spec: ReadSpec) -> None:
    if not count:
        raise InputError(f"{name}: there are no rows{f' where {spec.where}' if spec.where else ''}.")


def _other_columns(sources: Sequence[Source], taken: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns with no role: those that every source has exactly once, and the rest."""
    names = {loose(column.name): column.name for source in reversed(sources) for column in source.columns}
    others = [name for key, name in names.items() if key not in ("", *map(loose, taken))]
    everywhere = [name for name in common_names(sources) if name in others]
    return everywhere, [name for name in others if name not in everywhere]
