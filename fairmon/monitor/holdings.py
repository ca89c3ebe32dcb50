"""What a store holds of one monitor: its rows, the files that they came from, and what their words mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pyarrow as pa

from fairmon.config.sources import Role
from fairmon.engines.stored.base import Rows
from fairmon.engines.stored.current import CurrentRows, Part
from fairmon.metrics.arrays import Ints, batches
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.loader import join_key
from fairmon.monitor.loading.vocabulary import Meanings

_CELLS_AT_ONCE = 30_000


@dataclass(frozen=True)
class Holdings:
    rows: Rows
    ledger: Ledger
    meanings: Meanings

    @property
    def keys(self) -> dict[Role, str]:
        return {role: join_key(self.ledger, role) for role in self.rows.monitor.feeds if role != "predictions"}

    def select(self, parts: pa.Table, *, features: bool = False) -> str:
        """SQL for the rows that count: see CurrentRows.select and `numbered`."""
        repeats = [file.file_id for file in self.ledger.live("predictions") if file.is_repeat]
        current = CurrentRows(self.rows, self.keys, repeats, self.meanings.labels, self.meanings.decisions)
        return current.select(parts, features=features)

    def in_batches(self, parts: Sequence[Part], n_rows: Ints) -> Iterator[Sequence[Part]]:
        """Few enough rows at once for the engine, and few enough cells: many small windows make many results."""
        n_cells = np.minimum(n_rows, min(prod(len(known) + 1 for known in self.meanings.spellings), _CELLS_AT_ONCE))
        for batch in batches(n_rows, self.rows.batch_rows(int(n_rows.sum()))):
            yield from (parts[batch][piece] for piece in batches(n_cells[batch], _CELLS_AT_ONCE))


def numbered(parts: Sequence[Part], labels_complete: Sequence[bool | None]) -> pa.Table:
    return pa.table(
        {
            "model_version": pa.array([part.model_version for part in parts], pa.string()),
            "window_start": pa.array([part.window_start for part in parts], pa.timestamp("us")),
            "part": np.arange(len(parts)),
            "labels_complete": pa.array(labels_complete, pa.bool_()),
        }
    )
