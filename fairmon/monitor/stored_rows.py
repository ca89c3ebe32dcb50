"""What a store holds of one monitor: its rows, the files that they came from, and what their words mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pyarrow as pa

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage
from fairmon.engines.stored.current import CurrentRows
from fairmon.engines.stored.parts import Part
from fairmon.metrics.arrays import Ints, batches
from fairmon.monitor.loading.encodings import ValueEncodings
from fairmon.monitor.loading.ledger import Ledger

_CELLS_AT_ONCE = 30_000


@dataclass(frozen=True)
class StoredRows:
    rows: RowStorage
    ledger: Ledger
    encodings: ValueEncodings

    @property
    def keys(self) -> dict[Role, str]:
        return {role: self.ledger.join_key(role) for role in self.rows.monitor.feeds if role != "predictions"}

    def select(self, parts: pa.Table, *, features: bool = False) -> str:
        """SQL for the rows that count: see CurrentRows.select and `numbered`."""
        repeats = [file.file_id for file in self.ledger.live("predictions") if file.is_repeat]
        rejected = [file.file_id for file in self.ledger.live("predictions") if file.renamed]
        with_rivals = [role for role in self.rows.monitor.feeds if self.ledger.has_outranked_rows(role)]
        labels, decisions = self.encodings.labels, self.encodings.decisions
        current = CurrentRows(self.rows, self.keys, repeats, rejected, with_rivals, labels, decisions)
        return current.select(parts, features=features)

    def in_batches(self, parts: Sequence[Part], n_rows: Ints) -> Iterator[Sequence[Part]]:
        """Few enough rows at once for the engine, and few enough cells: many small windows make many results."""
        n_cells = np.minimum(n_rows, min(prod(len(known) + 1 for known in self.encodings.spellings), _CELLS_AT_ONCE))
        for batch in batches(n_rows, self.rows.batch_rows(int(n_rows.sum()))):
            yield from (parts[batch][piece] for piece in batches(n_cells[batch], _CELLS_AT_ONCE))
