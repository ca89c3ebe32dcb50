"""Gather typed rows into strata with DuckDB, and measure them in this process."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.config.options import AuditSpec
from fairmon.config.spelling import value_key
from fairmon.database import Connection
from fairmon.engines.wide_strata import BATCH_ROWS, strata_of_batches
from fairmon.ingest.amounts import LABEL_KIND
from fairmon.ingest.class_scores import has_all_scores, likeliest_class
from fairmon.ingest.decisions import above
from fairmon.ingest.typed import covariate_columns, group_column
from fairmon.ingest.vocabulary import Vocabulary, check_group_count
from fairmon.metrics.amounts.measurement import measure_amounts
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import Bools, Ints, as_numpy, distinct_rows, sum_by
from fairmon.metrics.decisions import usable_labels
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import InMemory, Measurement, measure
from fairmon.metrics.rows import NOBODY, UNLABELLED, Rows
from fairmon.metrics.treatment import treated_sums, with_treated
from fairmon.sql import query
from fairmon.text import listing


@dataclass(frozen=True)
class Strata:
    """The result of sql/strata.sql."""

    spec: AuditSpec
    table: pa.Table

    @cached_property
    def length(self) -> Ints:
        return as_numpy(self.table["length"], np.int64)

    def _texts(self, column: str) -> tuple[list[str | None], NDArray[np.int32]]:
        """A column's distinct values as text, and which of them each stratum has."""
        encoded = self.table[column].combine_chunks().dictionary_encode("encode")
        texts = [None if value is None else str(value) for value in encoded.dictionary.to_pylist()]
        return texts, as_numpy(pa.chunked_array([encoded.indices]), np.int32)

    def _counts(self, column: str) -> Counter[str | None]:
        texts, index = self._texts(column)
        counts: Counter[str | None] = Counter()
        for text, count in zip(texts, np.bincount(index, self.length, len(texts)).tolist(), strict=True):
            counts[text] += int(count)
        return counts

    def coded(self, column: str, code: Callable[[str | None], int]) -> Ints:
        texts, index = self._texts(column)
        return np.fromiter(map(code, texts), np.int64, len(texts))[index]

    def vocabulary(self, name: str = "the data") -> Vocabulary:
        groups = [self._counts(f"g{k}") for k in range(len(self.spec.attributes))]
        treated = self._counts("treated") if self.spec.treated else None
        labels = self._counts("label_kind" if self.spec.is_regression else "label")
        return Vocabulary.of_input(name, self.spec, labels, self._counts("decision"), [*groups], treated)

    def measure(
        self, vocabulary: Vocabulary, *, rescale_weights: bool = False, scale: AmountScale | None = None
    ) -> Measurement:
        """Rescaled weights cannot overflow, but their totals do not add up with another measurement's.

        Nor do sums of amounts, unless they are given one `scale`.
        """
        cells, cell = distinct_rows(self.cell_keys(vocabulary))
        groups = groups_of(self.spec, vocabulary, cells)
        rows = self.rows(vocabulary, cell)
        rows = rows.rescaled() if rescale_weights else rows
        rejected = sum_by(cell, self.length, len(cells)) - sum_by(rows.cell, rows.length, len(cells))
        if self.spec.is_regression:
            measured = measure_amounts(InMemory(rows, groups), groups, rejected, scale or AmountScale.of(rows.score))
        else:
            measured = measure(rows, groups, rejected, probabilities=not self.spec.raw_score)
        if self.spec.treated:
            measured = with_treated(measured, groups.total(treated_sums(rows, len(cells))))
        if self.spec.controls:
            from fairmon.engines.controls import with_controls

            measured = with_controls(measured, rows, self.covariates(vocabulary), self.spec)
        return measured

    def cell_keys(self, vocabulary: Vocabulary) -> Ints:
        """For each stratum: its part, then the code of each group value."""
        keys = [as_numpy(self.table["part"], np.int64)]
        for k, spellings in enumerate(vocabulary.spellings):
            code = {key: index for index, key in enumerate([*sorted(spellings), ""])}
            keys.append(self.coded(f"g{k}", lambda text, code=code: code[value_key(text)]))  # type: ignore[misc]
        return np.stack(keys, axis=1)

    def lack_only_a_decision(self, vocabulary: Vocabulary) -> Bools:
        is_blank = self.coded("decision", lambda text: (text or "") not in vocabulary.decisions)
        lacking: Bools = (is_blank == 1) & (as_numpy(self.table["usable"], np.int8) == 1)
        return lacking

    def decisions(self, vocabulary: Vocabulary) -> tuple[Ints, Bools]:
        """Each stratum's decision, and whether its rows are used."""
        if self.spec.decision or self.spec.is_multiclass:
            decision = self.coded("decision", lambda text: vocabulary.decisions.get(text or "", -1))
        else:
            decision = self.coded("decision", lambda text: text == "1")
        return decision, (as_numpy(self.table["usable"], np.int8) == 1) & (decision >= 0)

    def per_row(self, column: str, usable: Bools) -> pa.ChunkedArray:
        lists = self.table[column] if usable.all() else self.table[column].filter(usable)
        return pa.chunked_array([chunk.values for chunk in lists.chunks], lists.type.value_type)

    def rejected(self, vocabulary: Vocabulary) -> "Strata":
        """The strata that `rows` leaves out."""
        _, usable = self.decisions(vocabulary)
        return Strata(self.spec, self.table.slice(0, 0) if usable.all() else self.table.filter(~usable))

    def covariates(self, vocabulary: Vocabulary) -> dict[str, pa.ChunkedArray]:
        """Each covariate's values, in the order of `rows`."""
        _, usable = self.decisions(vocabulary)
        return {name: self.per_row(alias, usable) for name, alias in covariate_columns(self.spec).items()}

    def rows(self, vocabulary: Vocabulary, cell: Ints) -> Rows:
        """The rows that are not rejected, given each stratum's cell."""
        labels = {"0": 0, "1": 1} if self.spec.is_regression else vocabulary.labels
        label = self.coded("label", lambda text: labels.get(text or "", UNLABELLED))
        decision, usable = self.decisions(vocabulary)
        label = usable_labels(label, decision, self.spec.labels_for_decision, UNLABELLED)
        treated = None
        if self.spec.treated:
            is_treated = self.coded("treated", lambda text: vocabulary.treated.get(text or "", 0)) == 1
            label, treated = np.where(is_treated, UNLABELLED, label), is_treated[usable]

        def per_row(column: str, dtype: type[np.generic]) -> NDArray[Any] | None:
            if column not in self.table.column_names:
                return None
            return as_numpy(self.per_row(column, usable), dtype, copy=False)

        score, weight, person = (
            per_row("score", np.float64),
            per_row("weight", np.float64),
            per_row("person", np.uint64),
        )
        assert score is not None
        strata = cell[usable], label[usable], decision[usable], self.length[usable]
        return Rows(*strata, score, weight, person, treated, per_row("amount", np.float64))


def groups_of(spec: AuditSpec, vocabulary: Vocabulary, cells: Ints) -> Groups:
    """From the distinct rows of `Strata.cell_keys`."""
    check_group_count(f"Crossing {listing(spec.attributes)}", np.bincount(cells[:, 0]).max())
    values = [[*(spellings[key] for key in sorted(spellings)), None] for spellings in vocabulary.spellings]
    return Groups.of_cells(spec.key_attributes, values, spec.families, cells[:, 0], cells[:, 1:])


def gather(connection: Connection, rows: str, spec: AuditSpec, part: str = "0") -> Strata:
    """Group the typed rows in the relation `rows`. `part` numbers the sets that are audited apart.

    Under `top` the rows must have their decision already, since that takes all the rows of a part.
    """
    score = "score" if spec.score else "0::DOUBLE"
    keys = {
        "part": f"{part}::BIGINT",
        "label": "label" if spec.label else "NULL",
        "decision": "decision" if spec.decision or spec.top else above(spec.cutoff or 0),
        **({"treated": "treated"} if spec.treated else {}),
        "usable": f"({score} IS NOT NULL AND {'weight IS NOT NULL' if spec.weight else 'true'})::TINYINT",
        **{f"g{k}": group_column(name) for k, name in enumerate(spec.attributes)},
    }
    if spec.is_regression:
        # Without a threshold, no amount is above it.
        cutoff = np.inf if spec.cutoff is None else spec.cutoff
        keys |= {"decision": above(cutoff), "label": above(cutoff, "label::DOUBLE") if spec.label else "NULL"}
        keys["label_kind"] = LABEL_KIND if spec.label else "NULL"
    per_row = {
        "score": score,
        "amount": spec.is_regression and spec.label and "coalesce(label::DOUBLE, score)",
        "weight": spec.weight and "weight",
        "person": spec.person and f"if(person IS NULL, {NOBODY}::UBIGINT, hash(person))",
        # Seven digits are plenty for a probability, and take half the memory.
        **{
            alias: f"{alias}::FLOAT" if spec.covariates[name] == "probability" else alias
            for name, alias in covariate_columns(spec).items()
        },
    }
    if roles := spec.class_score_roles:
        keys["decision"] = "decision" if spec.decision else likeliest_class(spec)
        keys["usable"] = f"({has_all_scores(spec)} AND {'weight IS NOT NULL' if spec.weight else 'true'})::TINYINT"
        per_row |= {"score": None, **{role: role for role in roles}}
    if spec.estimated:
        columns = ", ".join(f"{sql} AS {name}" for name, sql in (keys | per_row).items() if sql)
        # Arrow hides the kind of an error in the stream. The query below meets it again, and raises it as DuckDB's.
        with suppress(OSError), connection.sql(f"SELECT {columns} FROM {rows}").to_arrow_reader(BATCH_ROWS) as batches:
            if table := strata_of_batches(batches, list(keys)):
                return Strata(spec, table)
    sql = query(
        "strata",
        keys=", ".join(f"{sql} AS {name}" for name, sql in keys.items()),
        lists=", ".join(f"list({sql}) AS {name}" for name, sql in per_row.items() if sql),
        rows=rows,
    )
    return Strata(spec, connection.sql(sql).to_arrow_table())
