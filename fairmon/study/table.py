"""The rows that a study runs on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.options import AuditSpec, Value
from fairmon.config.spelling import loose
from fairmon.database import Connection, connect, reading
from fairmon.errors import InputError
from fairmon.ingest.formats.files import open_files
from fairmon.ingest.formats.frames import open_frame
from fairmon.ingest.numbers import natural, number
from fairmon.ingest.source import Source, Wanted
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.interventions.features import Features
from fairmon.metrics.arrays import Floats, Ints
from fairmon.sql import identifier
from fairmon.text import listing, plural

FEWEST_ROWS, FEWEST_OF_EACH_CLASS = 200, 25


@dataclass(frozen=True, kw_only=True)
class Columns:
    label: str
    groups: tuple[str, ...]
    features: tuple[str, ...]  # none means all the other columns
    exclude: tuple[str, ...]
    positive: Value | None
    weight: str | None
    person: str | None
    where: str | None
    decimal: Any

    @property
    def roles(self) -> list[str]:
        return [name for name in (self.label, *self.groups, self.weight, self.person) if name]


@dataclass(frozen=True)
class Table:
    features: pd.DataFrame
    labels: Floats
    groups: pd.DataFrame
    weights: Floats
    people: Ints  # one person's rows stay on one side of every split
    notes: list[str]


class _Everything(Wanted):
    def __contains__(self, name: str) -> bool:
        return True


def read_table(data: Any, columns: Columns, max_rows: int, seed: int) -> Table:
    for name in columns.features:
        if loose(name) in map(loose, columns.roles):
            raise InputError(f"feature: {name!r} is the label, a group, the weight or the person, so it cannot be one.")
    rows, n_rows = _read(data, columns, max_rows, seed)
    notes = [f"The study uses a random {len(rows):,} of {n_rows:,} rows."] if len(rows) < n_rows else []
    # A Vocabulary reads labels and groups as an audit does. It has no use for the score.
    spec = AuditSpec(groups=columns.groups, score="", label=columns.label, positive=columns.positive)
    written = [rows[f"group:{name}"].astype(object).replace(np.nan, None) for name in spec.groups]
    counts = Counter(rows["role:label"].dropna())
    vocabulary = Vocabulary.learn(spec, counts, {}, [Counter(column) for column in written])
    labels = rows["role:label"].map(vocabulary.labels).to_numpy(np.float64, na_value=np.nan)
    weights = rows["role:weight"].to_numpy(np.float64, na_value=np.nan)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(f"weight: {plural(int(bad.sum()), 'row')} of {columns.weight!r} hold no number from 0 up.")
    kept = ~np.isnan(labels) & (weights > 0)
    if not kept.all():
        notes.append(f"{plural(int((~kept).sum()), 'row')} with no label or no weight are left out.")
    _check_size(labels[kept])
    groups = {
        name: column.map({text: vocabulary.spelled(k, text) for text in set(column)}).astype("category")
        for k, (name, column) in enumerate(zip(spec.groups, written, strict=True))
    }
    features = rows.filter(regex="^feature:").rename(columns=lambda name: name.removeprefix("feature:"))[kept]
    if not columns.features and (ids := [name for name, column in features.items() if _is_id(column)]):
        features = features.drop(columns=ids)
        notes.append(f"Left out as ids, since no two rows share a value: {listing(ids)}.")
    if not features.shape[1]:
        raise InputError("No column is left to serve as a feature.")
    people = pd.factorize(rows["role:person"][kept])[0]
    people[people < 0] = people.max() + 1 + np.arange((people < 0).sum())
    # Text as categories is several times quicker to encode, and it is encoded for every fit.
    text = [name for name, column in features.select_dtypes(["object", "string"]).items() if _is_words(column)]
    return Table(
        features.astype(dict.fromkeys(text, "category")).reset_index(drop=True),
        labels[kept],
        pd.DataFrame(groups)[kept].reset_index(drop=True),
        weights[kept] / weights[kept].mean(),
        people,
        notes,
    )


def _read(data: Any, columns: Columns, max_rows: int, seed: int) -> tuple[pd.DataFrame, int]:
    """At most `max_rows` rows, and how many there were."""
    wanted = _Everything([*columns.roles, *columns.features])
    patterns = data if isinstance(data, list | tuple) else [data]
    with connect() as connection, reading("the data"):
        if patterns and all(isinstance(pattern, str | PathLike) for pattern in patterns):
            sources = open_files(connection, patterns, wanted)
        else:
            sources = [open_frame(connection, data, wanted)]
        selects = [_select(connection, source, columns, k) for k, source in enumerate(sources)]
        rows = connection.sql(" UNION ALL BY NAME ".join(selects))
        sample = rows.order(f'hash("role:file", "role:row", {int(seed)})').limit(int(max_rows))
        return sample.df(), len(rows)


def _select(connection: Connection, source: Source, columns: Columns, file: int) -> str:
    taken = {source.column(name, "excluded").name for name in columns.exclude}
    selected = {"role:file": str(file), "role:row": source.row_number, "role:weight": "1", "role:person": "NULL"}
    selected["role:label"] = source.column(columns.label, "label").text
    selected |= {f"group:{name}": source.column(name, "group").text for name in columns.groups}
    if columns.weight:
        selected["role:weight"] = number(connection, source, source.column(columns.weight, "weight"), columns.decimal)
    if columns.person:
        selected["role:person"] = source.column(columns.person, "person").trimmed
    taken |= {source.column(name, "role").name for name in columns.roles}
    named = [source.column(name, "feature") for name in columns.features] or source.columns
    features = [column.name for column in named if column.name not in taken and column.name.strip()]
    in_where = Wanted([], columns.where).in_where
    for column in source.columns:
        if column.name in features or in_where(column.name):
            # Lists and maps are no feature as they are.
            is_nested = column.type.endswith("]") or column.type.startswith("MAP")
            selected[column.name] = column.text if is_nested else natural(connection, source, column, columns.decimal)
    inner = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in selected.items())
    outer = [identifier(name) for name in selected if name.startswith(("role:", "group:"))]
    outer += [f"{identifier(name)} AS {identifier('feature:' + name)}" for name in features]
    return f"SELECT {', '.join(outer)} FROM (SELECT {inner} FROM {source.relation}) WHERE ({columns.where or 'true'}\n)"


def _check_size(labels: Floats) -> None:
    if len(labels) < FEWEST_ROWS or min(labels.sum(), (1 - labels).sum()) < FEWEST_OF_EACH_CLASS:
        raise InputError(
            f"A study needs {FEWEST_ROWS} labelled rows and {FEWEST_OF_EACH_CLASS} of each label. "
            f"There are {len(labels):,}, of which {int(labels.sum()):,} are positive."
        )


def _is_id(column: pd.Series) -> bool:
    could_be = pd.api.types.is_integer_dtype(column) or pd.api.types.is_string_dtype(column)
    is_whole = pd.api.types.is_float_dtype(column) and bool((column % 1 == 0).all())
    return bool((could_be or is_whole) and column.is_unique)


def _is_words(column: pd.Series) -> bool:
    return Features.learn(column.to_frame("x")).categories["x"] is not None


def as_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))
