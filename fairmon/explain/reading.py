"""Rows and their features, from files or a table in memory, read as `audit` reads them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from fairmon.auditing.api import open_sources
from fairmon.config.options import AuditSpec
from fairmon.config.spelling import loose
from fairmon.database import Connection, connect, headline
from fairmon.engines.duckdb import above
from fairmon.errors import InputError
from fairmon.explain.case import UNLOGGED
from fairmon.ingest import times
from fairmon.ingest.numbers import natural
from fairmon.ingest.source import Column, Source, Wanted
from fairmon.ingest.typed import group_column, typed_rows, wanted_columns
from fairmon.ingest.vocabulary import Vocabulary, check_group_count
from fairmon.monitor.samples import MOST_ROWS, Sample, cell_cap
from fairmon.sql import query
from fairmon.text import plural


class _Everything(Wanted):
    def __contains__(self, name: str) -> bool:
        return True


@dataclass(frozen=True)
class Read:
    rows: Sample
    notes: list[str]


def read_rows(
    data: Any, spec: AuditSpec, features: Sequence[str], *, all_others: bool, time: str | None, most: int = MOST_ROWS
) -> Read:
    """With `all_others`, every column that has no role is a feature too."""
    roles = [*wanted_columns(spec).names, *([time] if time else [])]
    wanted = (_Everything if all_others else Wanted)([*roles, *features], spec.where)
    with connect() as connection:
        sources = open_sources(connection, data, wanted)
        names = sources[0].name if len(sources) == 1 else f"{len(sources)} files"
        if all_others:
            features = [*features, *_other_columns(sources, [*roles, *features])]
        try:
            selects = [_select(connection, k, source, spec, features, time) for k, source in enumerate(sources)]
            frame = _thinned(connection, " UNION ALL ".join(f"({select})" for select in selects), spec, most)
        except (duckdb.DataError, duckdb.ProgrammingError, duckdb.IOException) as error:
            raise InputError(f"{names}: cannot be read. {headline(error)}") from error
    if not len(frame):
        raise InputError(f"{names}: there are no rows{f' where {spec.where}' if spec.where else ''}.")
    rows = _understood(frame, spec, features)
    needed = ["score", "decision", "weight", *(["time"] if time else [])]
    usable = np.asarray(rows.logged[needed].notna().all(axis=1))
    notes = [note for source in sources for note in source.notes]
    if not usable.all():
        columns = " or ".join(repr(name) for name in [*spec.required_columns, time] if name and name != UNLOGGED)
        notes.append(f"Left out: {plural(round(frame['stands_for'][~usable].sum()), 'row')} with no usable {columns}.")
    if (frame["stands_for"] > 1).any():
        notes.append(f"The largest groups were sampled, to {len(frame):,} rows in all. `audit` has exact figures.")
    rows = rows[usable & np.asarray(rows.logged["weight"] > 0)]
    if not len(rows):
        raise InputError(f"{names}: no row can be used. {' '.join(notes) or 'Every weight is zero.'}")
    return Read(rows, notes)


def _other_columns(sources: list[Source], taken: list[str]) -> list[str]:
    """Those that every source has exactly once."""
    counts = [Counter(loose(column.name) for column in source.columns) for source in sources]
    return [
        column.name
        for column in sources[0].columns
        if loose(column.name) not in ["", *map(loose, taken)]
        and all(count[loose(column.name)] == 1 for count in counts)
        and (column.is_numeric or column.type.startswith(("VARCHAR", "ENUM")))
        and not column.type.endswith("]")
    ]


def _select(
    connection: Connection, k: int, source: Source, spec: AuditSpec, features: Sequence[str], time: str | None
) -> str:
    source = replace(source, columns=[*source.columns, Column(UNLOGGED, "0.5::DOUBLE", "DOUBLE")])
    further = {"row_number": source.row_number, "source": str(k), "time": "NULL::TIMESTAMP"}
    for position, name in enumerate(features):
        further[f"f{position}"] = natural(connection, source, source.column(name, "feature"), spec.decimal)
    if time:
        further["time"] = times.time(connection, source, source.column(time, "time"), spec.date_order).value
    values = ", ".join(f"{sql} AS {name}" for name, sql in further.items())
    typed = typed_rows(connection, source, spec)
    return f"FROM ({typed}) JOIN (SELECT {values} FROM {source.relation}) USING (row_number)"


def _thinned(connection: Connection, rows: str, spec: AuditSpec, most: int) -> pd.DataFrame:
    keys = ", ".join(map(group_column, spec.groups))
    sizes = connection.sql(f"SELECT count(*) AS n FROM ({rows}) GROUP BY {keys}").fetchnumpy()["n"].tolist()
    check_group_count("Crossing the groups", len(sizes))
    decision = "" if spec.decision else f", {above(spec.cutoff or 0)} AS decision"
    return connection.sql(query("thinned_rows", rows=rows, keys=keys, cap=cell_cap(sizes, most), further=decision)).df()


def _understood(frame: pd.DataFrame, spec: AuditSpec, features: Sequence[str]) -> Sample:
    """Labels, decisions and group values as the vocabulary reads them."""
    written = {}
    for name in ("label", "decision", *(f"group:{attribute}" for attribute in spec.groups)):
        codes, values = pd.factorize(frame[name] if name in frame else np.full(len(frame), np.nan))
        written[name] = codes, [str(value) for value in values]

    def counts(name: str) -> Counter[str | None]:
        codes, texts = written[name]
        return Counter(dict(zip([None, *texts], np.bincount(codes + 1).tolist(), strict=True)))

    def coded(name: str, meanings: dict[str, int]) -> Any:
        codes, texts = written[name]
        return np.array([*(meanings.get(text, np.nan) for text in texts), np.nan])[codes]

    decisions = counts("decision") if spec.decision else Counter[str | None]()
    vocabulary = Vocabulary.learn(spec, counts("label"), decisions, [counts(f"group:{a}") for a in spec.groups])
    vocabulary.check_reference(spec)
    groups = {}
    for k, attribute in enumerate(spec.groups):
        codes, texts = written[f"group:{attribute}"]
        spelled, values = pd.factorize(np.array([*(vocabulary.spelled(k, text) for text in texts), None], object))
        if not len(values):
            raise InputError(f"The group column {attribute!r} is empty in every row.")
        groups[attribute] = pd.Categorical.from_codes(spelled[codes], values)
    logged = {
        "time": frame["time"],
        "score": frame.get("score", 0.0),
        "decision": coded("decision", vocabulary.decisions) if spec.decision else frame["decision"],
        "label": coded("label", vocabulary.labels),
        "weight": frame["stands_for"] * frame.get("weight", 1.0),
        "person": frame.get("person"),
    }
    found = pd.DataFrame({name: frame[f"f{k}"] for k, name in enumerate(features)}, index=frame.index)
    return Sample(pd.DataFrame(logged), pd.DataFrame(groups), found)
