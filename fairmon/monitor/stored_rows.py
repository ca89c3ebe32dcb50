"""What a store holds of one monitor: its rows, the files that they came from, and what their words mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.class_monitors import ClassMonitor
from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.engines.stored.current import CurrentRows, rows_of_class
from fairmon.engines.stored.parts import PART_COLUMNS, Part, numbered
from fairmon.metrics.arrays import Ints, batches
from fairmon.monitor.loading.encodings import ValueEncodings
from fairmon.monitor.loading.ledger import Ledger
from fairmon.sql import query

_CELLS_AT_ONCE = 30_000
# With fewer batches, it is quicker for each to search a whole source.
_FEWEST_BATCHES_TO_PLACE = 8


@dataclass(frozen=True)
class StoredRows:
    rows: RowStorage
    ledger: Ledger
    encodings: ValueEncodings
    of_class: Monitor | None = None  # one of `class_monitors`, as whose rows they are selected
    # While `in_batches` is at a batch: where in each source its ids are.
    _searched: dict[Role, str] = field(default_factory=dict)

    @property
    def monitor(self) -> Monitor:
        return self.of_class or self.rows.monitor

    @property
    def keys(self) -> dict[Role, str]:
        return {role: self.ledger.join_key(role) for role in self.rows.monitor.feeds if role != "predictions"}

    def select(self, parts: pa.Table, *, features: bool = False) -> str:
        """SQL for the rows that count: see CurrentRows.select and `numbered`."""
        repeats = [file.file_id for file in self.ledger.live("predictions") if file.is_repeat]
        rejected = [file.file_id for file in self.ledger.live("predictions") if file.renamed]
        with_rivals = [role for role in self.rows.monitor.feeds if self.ledger.has_outranked_rows(role)]
        words = self.encodings.labels, self.encodings.decisions, self.encodings.treated
        current = CurrentRows(self.rows, self.keys, repeats, rejected, with_rivals, *words)
        sql = current.select(parts, self._searched, features=features)
        return rows_of_class(sql, self.monitor) if isinstance(self.monitor, ClassMonitor) else sql

    def in_batches(self, parts: Sequence[Part], n_rows: Ints) -> Iterator[Sequence[Part]]:
        """Few enough rows at once for the engine, and few enough cells: many small windows make many results.

        Until the last has been taken, `select` is only for the parts of the latest.
        """
        n_cells = np.minimum(n_rows, min(prod(len(known) + 1 for known in self.encodings.spellings), _CELLS_AT_ONCE))
        by_rows = batches(n_rows, self.rows.batch_rows(int(n_rows.sum())))
        chosen = [parts[batch][piece] for batch in by_rows for piece in batches(n_cells[batch], _CELLS_AT_ONCE)]
        # A person's rows lie in all batches.
        searched = [role for role, key in self.keys.items() if key == "id"]
        if self.rows.monitor.id and self.ledger.has_outranked_rows("predictions"):
            searched.append("predictions")
        is_worth_it = len(chosen) >= _FEWEST_BATCHES_TO_PLACE
        places = {role: self._place_ids(chosen, role) for role in searched if is_worth_it}
        try:
            for number, batch in enumerate(chosen):
                self._searched.update({role: found.get(number, "false") for role, found in places.items()})
                yield batch
        finally:
            self._searched.clear()

    def _place_ids(self, chosen: Sequence[Sequence[Part]], role: Role) -> dict[int, str]:
        """For each batch, a condition on a source's rows. One pass over both spares each batch a pass of its own."""
        rows, parts = self.rows, [part for batch in chosen for part in batch]
        numbers = np.repeat(np.arange(len(chosen), dtype=np.int32), list(map(len, chosen)))
        rows.register("batched_parts", numbered(parts, [None] * len(parts)).append_column("batch", [numbers]))
        sql = query(
            "id_places",
            hash64=rows.hash64,
            window_start=rows.window_start,
            predictions=rows.inside,
            part_columns=PART_COLUMNS,
            source=rows.table(role),
        )
        return {
            batch: f"{among(file_ids)} AND row_number BETWEEN {first} AND {last}"
            for batch, file_ids, first, last in rows.tuples(sql)
        }
