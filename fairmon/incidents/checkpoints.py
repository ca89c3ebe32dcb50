"""The detectors' state after chosen windows. A run resumes from the last one that its changes leave true."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import NDArray

from fairmon.auditing.pooling.reading import Cell
from fairmon.config import Monitor
from fairmon.config.declaration import Invalidates, settings_behind
from fairmon.incidents.drift.episode import Episode, Watcher, WatcherState
from fairmon.incidents.history import Population
from fairmon.metrics.arrays import Ints
from fairmon.sql import literal
from fairmon.store.private import Store
from fairmon.text import fingerprint

# Raise this whenever the detectors would compute or keep anything differently.
_FORMAT = 9
# The last two multiples of each of these are kept, so late data replays a few times its own lateness at most.
_SPACINGS = (1, 8, 64, 512, 4096)
_TABLE = "detector_states"


@dataclass(frozen=True)
class Checkpoint:
    lane: str
    position: int  # of the last window that it has seen
    window_start: datetime
    settings: str  # a digest of the monitor's
    inputs: str  # a digest of what else the lane's detectors had been given by then
    episodes: str  # JSON, for each check


@dataclass(frozen=True)
class _Saved(Checkpoint):
    cells: str  # JSON
    arrays: bytes  # a NumPy archive


def digest(value: object) -> str:
    return fingerprint(json.dumps(value, default=str), length=64)


def positions_to_keep(n_windows: int) -> list[int]:
    return sorted({at - 1 for step in _SPACINGS for back in (0, 1) if (at := (n_windows // step - back) * step) > 0})


class Checkpoints:
    def __init__(self, store: Store, monitor: Monitor, changed_from: datetime | None) -> None:
        """Drops those that changed totals or settings have made untrue."""
        self._store, self._monitor = store, monitor
        limits = [monitor.tolerances, monitor.max_rejected_share]
        self._settings = digest([_FORMAT, limits, settings_behind(Invalidates.DETECTORS, monitor)])
        self._by_lane: dict[str, list[Checkpoint]] = {}
        self._kept: list[Checkpoint] = []
        saved = store.read(Checkpoint, _TABLE, "ORDER BY position")
        is_untrue = f"settings <> '{self._settings}' OR window_start >= {literal(changed_from or datetime.max)}"
        store.clear(_TABLE, is_untrue)
        for checkpoint in saved:
            if checkpoint.settings == self._settings and checkpoint.window_start < (changed_from or datetime.max):
                self._by_lane.setdefault(checkpoint.lane, []).append(checkpoint)
        self.are_current = changed_from is None and bool(self._by_lane)

    def latest(self, lane: str, is_true: Callable[[Checkpoint], bool] = lambda _: True) -> Checkpoint | None:
        return next(filter(is_true, reversed(self._by_lane.get(lane, []))), None)

    def cells(self, checkpoint: Checkpoint) -> list[Cell]:
        return [tuple(cell) for cell in json.loads(self._column("cells", checkpoint))]

    def keep(self, lane: str, positions: Sequence[int]) -> None:
        """Spare these from `drop_the_rest`."""
        self._kept += [checkpoint for checkpoint in self._by_lane.get(lane, []) if checkpoint.position in positions]

    def drop_the_rest(self) -> None:
        kept = [f"{checkpoint.position} {checkpoint.inputs} {checkpoint.lane}" for checkpoint in self._kept]
        self._store.clear(_TABLE, "concat_ws(' ', position, inputs, lane) NOT IN (SELECT unnest($kept))", kept=kept)

    def save(
        self, lane: str, position: int, start: datetime, inputs: str, watchers: Sequence[Watcher], cells: list[Cell]
    ) -> None:
        packed = io.BytesIO()
        # As numpy.savez_compressed, at a level that takes a fifth of the time.
        with ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for watcher in watchers:
                state = watcher.state()
                for axis, arrays in (("cell", state.by_cell), ("group", state.by_group)):
                    for name, values in arrays.items():
                        with archive.open(f"{watcher.check} {axis} {name}.npy", "w", force_zip64=True) as file:
                            np.save(file, values, allow_pickle=False)
        episodes = json.dumps({w.check: list(map(vars, w.episodes)) for w in watchers if w.episodes})
        checkpoint = Checkpoint(lane, position, start, self._settings, inputs, episodes)
        self._store.write(_TABLE, [_Saved(**vars(checkpoint), cells=json.dumps(cells), arrays=packed.getvalue())])
        self._kept.append(checkpoint)

    def episodes(self, checkpoint: Checkpoint, population: Population) -> Mapping[str, list[Episode]]:
        """For each check that has any."""
        if not (saved := json.loads(checkpoint.episodes)):
            return {}
        _, groups = self._new_numbers(checkpoint, population)
        return {check: [Episode(**fields).renumbered(groups) for fields in found] for check, found in saved.items()}

    def restore(self, checkpoint: Checkpoint, watchers: Sequence[Watcher], population: Population) -> None:
        cells, groups = self._new_numbers(checkpoint, population)
        archive = np.load(io.BytesIO(self._column("arrays", checkpoint)), allow_pickle=False)
        episodes = json.loads(checkpoint.episodes)

        def arrays(prefix: str, number: Ints, size: int) -> dict[str, NDArray[Any]]:
            names = [name for name in archive.files if name.startswith(prefix)]
            return {name.removeprefix(prefix): _renumbered(archive[name], number, size) for name in names}

        for watcher in watchers:
            by_cell = arrays(f"{watcher.check} cell ", cells, len(population.cells))
            by_group = arrays(f"{watcher.check} group ", groups, len(population.membership))
            found = [Episode(**fields).renumbered(groups) for fields in episodes.get(watcher.check, [])]
            watcher.restore(WatcherState(by_cell, by_group), found)

    def _new_numbers(self, checkpoint: Checkpoint, population: Population) -> tuple[Ints, Ints]:
        """Of its cells and groups, as those that came later change them. One that never had rows may be gone: -1."""
        saved = self.cells(checkpoint)
        if saved == population.cells:
            return np.arange(len(saved)), np.arange(len(population.membership))
        number = {cell: k for k, cell in enumerate(population.cells)}
        cells = np.array([number.get(cell, -1) for cell in saved])
        before = Population.of(saved, self._monitor).membership.groups
        groups = np.full(len(before), -1)
        groups[before.of_cell[:, cells >= 0]] = population.membership.groups.of_cell[:, cells[cells >= 0]]
        return cells, groups

    def _column(self, name: str, checkpoint: Checkpoint) -> Any:
        is_it = (
            f"lane = {literal(checkpoint.lane)} AND position = {checkpoint.position} AND inputs = '{checkpoint.inputs}'"
        )
        return self._store.value(f"SELECT {name} FROM own({_TABLE}) WHERE {is_it}")


def _renumbered(values: NDArray[Any], number: Ints, size: int) -> NDArray[Any]:
    placed = np.zeros((size, *values.shape[1:]), values.dtype)
    placed[number[number >= 0]] = values[number >= 0]
    return placed
