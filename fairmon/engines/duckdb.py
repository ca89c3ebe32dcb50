"""Gather typed rows into runs with DuckDB, and measure them in this process."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.database import Connection, first_row
from fairmon.errors import InputError, listing
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import Vocabulary, check_group_count, value_key
from fairmon.metrics.arrays import Ints, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement, measure
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.spec import AuditSpec
from fairmon.sql import query

_PREVIEW_ROWS = 100_000


@dataclass(frozen=True)
class Runs:
    """The result of sql/runs.sql."""

    spec: AuditSpec
    table: pa.Table

    def _counts(self, column: str) -> Counter[str | None]:
        counts: Counter[str | None] = Counter()
        for value, length in zip(self.table[column].to_pylist(), self.table["length"].to_pylist(), strict=True):
            counts[None if value is None else str(value)] += length
        return counts

    def vocabulary(self) -> Vocabulary:
        groups = [self._counts(f"g{k}") for k in range(len(self.spec.groups))]
        return Vocabulary.learn(self.spec, self._counts("label"), self._counts("decision"), [*groups])

    def _coded(self, column: str, code: Callable[[str | None], int]) -> Ints:
        values = self.table[column].to_pylist()
        codes = {value: code(None if value is None else str(value)) for value in set(values)}
        return np.fromiter(map(codes.__getitem__, values), np.int64, len(values))

    def measure(self, vocabulary: Vocabulary) -> Measurement:
        groups, cell = self._groups(vocabulary)
        label = self._coded("label", lambda text: vocabulary.labels.get(text or "", UNLABELLED))
        if self.spec.decision:
            decision = self._coded("decision", lambda text: vocabulary.decisions.get(text or "", -1))
        else:
            decision = self._coded("decision", lambda text: text == "1")
        if self.spec.labels_for_decision is not None:
            # The few labels that the other decision gets, as from overrides, are no fair sample of it.
            label[decision != self.spec.labels_for_decision] = UNLABELLED
        length = _numpy(self.table["length"], np.int64)
        usable = (self._coded("usable", lambda text: text == "1") == 1) & (decision >= 0)
        payload = self.table["payload"] if usable.all() else self.table["payload"].filter(usable)
        rows = Rows(cell[usable], label[usable], decision[usable], length[usable], *self._per_row(payload))
        rejected = sum_by(cell[~usable], length[~usable], groups.of_cell.shape[1])
        return measure(rows, groups, rejected, probabilities=not self.spec.raw_score)

    def _groups(self, vocabulary: Vocabulary) -> tuple[Groups, Ints]:
        values: list[Sequence[str | None]] = []
        keys = [_numpy(self.table["part"], np.int64)]
        for k, spellings in enumerate(vocabulary.spellings):
            code = {key: index for index, key in enumerate([*sorted(spellings), ""])}
            values.append([spellings.get(key) for key in code])
            keys.append(self._coded(f"g{k}", lambda text, code=code: code[value_key(text)]))  # type: ignore[misc]
        cells, cell = np.unique(np.stack(keys, axis=1), axis=0, return_inverse=True)
        check_group_count(f"Crossing {listing(self.spec.groups)}", np.bincount(cells[:, 0]).max())
        return Groups.of_cells(self.spec.groups, values, self.spec.families, cells[:, 0], cells[:, 1:]), cell

    def _per_row(self, payload: pa.ChunkedArray) -> tuple[Any, Any, Any]:
        items = pa.chunked_array([chunk.values for chunk in payload.chunks], payload.type.value_type)
        if not (self.spec.weight or self.spec.person):
            return _numpy(items, np.float64), None, None
        fields = dict(zip(items.type.names, items.flatten(), strict=True))
        weight = _numpy(fields["weight"], np.float64) if self.spec.weight else None
        person = _numpy(fields["person"], np.uint64) if self.spec.person else None
        if person is not None:
            # A row about nobody known is a person of its own.
            person = np.where(person == 0, np.arange(len(person), dtype=np.uint64), person)
        return _numpy(fields["score"], np.float64), weight, person


def gather(connection: Connection, rows: str, spec: AuditSpec, part: str = "0") -> Runs:
    """Group the typed rows in the relation `rows`. `part` numbers the sets that are audited apart."""
    score = "score" if spec.score else "0::DOUBLE"
    keys = {
        "part": f"{part}::BIGINT",
        "label": "label" if spec.label else "NULL",
        "decision": "decision" if spec.decision else above(spec.cutoff or 0),
        "usable": f"({score} IS NOT NULL AND {'weight IS NOT NULL' if spec.weight else 'true'})::TINYINT",
        **{f"g{k}": group_column(name) for k, name in enumerate(spec.groups)},
    }
    fields = {
        "weight": "weight" if spec.weight else None,
        "person": "if(person IS NULL, 0::UBIGINT, hash(person))" if spec.person else None,
    }
    extras = "".join(f", {name} := {sql}" for name, sql in fields.items() if sql)
    sql = query(
        "runs",
        keys=", ".join(f"{sql} AS {name}" for name, sql in keys.items()),
        payload=f"struct_pack(score := {score}{extras})" if extras else score,
        rows=rows,
    )
    return Runs(spec, connection.sql(sql).to_arrow_table())


def above(cutoff: float) -> str:
    """A float32 score of 0.3 is a little more than the double 0.3, yet it is at the threshold and not above it."""
    single = np.float32(cutoff)
    highest_tie = max(float(cutoff), float(single)) if float(str(single)) == cutoff else float(cutoff)
    return f"(score > '{highest_tie!r}'::DOUBLE)::TINYINT"


def refuse_unbounded_columns(connection: Connection, rows: str, spec: AuditSpec) -> None:
    """Look at the first rows, so that an id given as a group or a score given as the label fails quickly."""
    outcomes = {"label": spec.label, "decision": spec.decision}
    columns = {group_column(name): name for name in spec.groups} | {k: v for k, v in outcomes.items() if v}
    distinct = ", ".join(f"count(DISTINCT {column})" for column in columns)
    counts = first_row(connection, f"SELECT {distinct} FROM (FROM {rows} LIMIT {_PREVIEW_ROWS})")
    for (column, name), count in zip(columns.items(), counts, strict=True):
        if column not in outcomes:
            check_group_count(f"Column {name!r}", count)
        elif count > 100:
            raise InputError(f"The {column} column {name!r} must hold two values, but it has over 100.")


def _numpy(column: pa.ChunkedArray, dtype: type[np.generic]) -> NDArray[Any]:
    """A view of a column with no nulls. Arrow's own conversion would import pandas."""
    size = np.dtype(dtype).itemsize
    chunks = [np.frombuffer(c.buffers()[1], dtype, len(c), c.offset * size) for c in column.chunks if len(c)]
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0, dtype), *chunks])
