"""The detectors' state after chosen windows. A run resumes from the last one that its changes leave true."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.incidents.drift.episode import Episode, State, Watcher
from fairmon.incidents.history import Cell, History
from fairmon.metrics.arrays import Ints

# Raise this whenever the detectors would compute or keep anything differently.
_FORMAT = 1
_SETTINGS = (
    *("tolerances", "false_alarms_per_year", "window", "groups", "families", "reference", "unknown", "favorable"),
    *("raw_score", "score", "has_decision", "labels_for_decision", "known"),
)
# The last two multiples of each of these are kept, so late data replays a few times its own lateness at most.
_SPACINGS = (1, 8, 64, 512, 4096)
_THIS_VERSION = "model_version IS NOT DISTINCT FROM $version"


@dataclass(frozen=True)
class Checkpoint:
    position: int  # of the last window that it has seen
    cells: list[Cell]


class Checkpoints:
    def __init__(self, history: History, changed_from: datetime | None) -> None:
        """Drops those that changed totals or settings have made untrue."""
        self.history, self.store = history, history.store
        monitor, n_windows = history.monitor, len(history.starts)
        settings = [_FORMAT, asdict(monitor.watch), history.inflations, *(getattr(monitor, key) for key in _SETTINGS)]
        self._settings = hashlib.sha256(json.dumps(settings).encode()).hexdigest()
        self._wanted = sorted(
            {at - 1 for step in _SPACINGS for back in (0, 1) if (at := (n_windows // step - back) * step) > 0}
        )
        dropped = self.store.execute(
            f"DELETE FROM detector_states WHERE monitor = $monitor AND {_THIS_VERSION} "
            "AND (settings <> $settings OR window_start >= $changed)",
            version=history.version,
            settings=self._settings,
            changed=changed_from or datetime.max,
        ).fetchall()
        kept = self.store.records(
            f"SELECT position, cells FROM detector_states WHERE monitor = $monitor AND {_THIS_VERSION} "
            "ORDER BY position DESC LIMIT 1",
            version=history.version,
        )
        self.latest = Checkpoint(kept[0]["position"], list(map(tuple, json.loads(kept[0]["cells"])))) if kept else None
        self.first_unseen = self.latest.position + 1 if self.latest else 0
        self.are_current = dropped == [(0,)] and self.first_unseen == n_windows

    def catch_up(self, watchers: Sequence[Watcher]) -> None:
        """Bring new watchers to the last window, leaving checkpoints on the way."""
        if self.latest:
            self._restore(watchers, self.latest)
        first, columns = self.first_unseen, [name for watcher in watchers for name in watcher.columns]
        for block in self.history.blocks(first, len(self.history.starts), columns):
            saves = {at + 1 - block.first for at in self._wanted if 0 <= at - block.first < len(block)}
            for begin, end in pairwise(sorted({0, *saves, len(block)})):
                for watcher in watchers:
                    watcher.feed(block.part(begin, end))
                if end in saves:
                    self._save(watchers, block.first + end - 1)
        unwanted = f"{_THIS_VERSION} AND NOT list_contains($wanted, position)"
        self.store.clear("detector_states", unwanted, version=self.history.version, wanted=self._wanted)

    def _save(self, watchers: Sequence[Watcher], position: int) -> None:
        states, packed = {watcher.check: watcher.state() for watcher in watchers}, io.BytesIO()
        # As numpy.savez_compressed, at a level that takes a fifth of the time.
        with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for check, state in states.items():
                for axis, arrays in (("cell", state.by_cell), ("group", state.by_group)):
                    for name, values in arrays.items():
                        with archive.open(f"{check} {axis} {name}.npy", "w", force_zip64=True) as file:
                            np.save(file, values, allow_pickle=False)
        row = {
            "model_version": self.history.version,
            "settings": self._settings,
            "position": position,
            "window_start": self.history.starts[position],
            "cells": json.dumps(self.history.cells),
            "episodes": json.dumps({check: list(map(vars, state.episodes)) for check, state in states.items()}),
            "arrays": packed.getvalue(),
        }
        self.store.append("detector_states", pa.Table.from_pylist([row]))

    def _restore(self, watchers: Sequence[Watcher], checkpoint: Checkpoint) -> None:
        history = self.history
        (row,) = self.store.records(
            f"SELECT episodes, arrays FROM detector_states WHERE monitor = $monitor AND {_THIS_VERSION} "
            "AND position = $position",
            version=history.version,
            position=checkpoint.position,
        )
        # Cells that have appeared since then change the numbers of the others.
        cell_number = {cell: k for k, cell in enumerate(history.cells)}
        cells = np.array([cell_number[cell] for cell in checkpoint.cells])
        before = history.groups_of(checkpoint.cells)
        groups = np.empty(len(before), np.int64)
        groups[before.of_cell] = history.layout.groups.of_cell[:, cells]
        archive, episodes = np.load(io.BytesIO(row["arrays"]), allow_pickle=False), json.loads(row["episodes"])

        def arrays(prefix: str, number: Ints, size: int) -> dict[str, NDArray[Any]]:
            names = [name for name in archive.files if name.startswith(prefix)]
            return {name.removeprefix(prefix): _spread(archive[name], number, size) for name in names}

        for watcher in watchers:
            by_cell = arrays(f"{watcher.check} cell ", cells, len(history.cells))
            by_group = arrays(f"{watcher.check} group ", groups, len(history.layout))
            still_open = [Episode(**episode).renumbered(groups) for episode in episodes[watcher.check]]
            watcher.restore(State(by_cell, by_group, still_open))


def _spread(values: NDArray[Any], number: Ints, size: int) -> NDArray[Any]:
    spread = np.zeros((size, *values.shape[1:]), values.dtype)
    spread[number] = values
    return spread
