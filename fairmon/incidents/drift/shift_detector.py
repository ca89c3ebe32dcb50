"""The detector of prediction_shift, whose baselines belong to one model."""

import numpy as np

from fairmon.incidents.drift.block import Membership
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.episode import Episode, WatcherState, covered_cells, still_open
from fairmon.incidents.drift.shift import MODELS_REMEMBERED, ShiftSignal
from fairmon.incidents.incident import MODEL_REPLACED
from fairmon.metrics.arrays import Bools, Floats

_FORMER = "former model "


class ShiftDetector(Detector):
    signal: ShiftSignal

    def __init__(self, signal: ShiftSignal, membership: Membership) -> None:
        super().__init__(signal, membership)
        self._former: dict[str, Floats] = {}  # the running sums under each, oldest first

    def change_model(self, previous: int, model: int, position: int, day: float, sample: Floats | None) -> None:
        """`sample` is each cell's features in the new model's first rows. Only open episodes need it."""
        episodes, total = still_open(self.episodes), self.membership.total
        known = self._former.pop(f"{_FORMER}{model}", None)
        self._former = dict([*self._former.items(), (f"{_FORMER}{previous}", self.running)][-MODELS_REMEMBERED:])
        self.running = self.signal.under_new_model(self.running, covered_cells(episodes, self.membership), sample)
        if known is not None:
            self.running = self.signal.with_baseline_of(self.running, known, self.signal.baseline_rows(known) > 0)
        self.forget_evidence()
        has_baseline = self.signal.has_baseline(total(self.running))
        for episode in episodes:
            if has_baseline[episode.group]:
                # Its height stays the one that was measured against the first baseline.
                episode.baseline_changed, episode.peak_margin, episode.last_evidence_day = position, np.inf, day
            else:
                episode.resolve(position, MODEL_REPLACED)

    def restart_baselines(self) -> None:
        """All but those of the open episodes."""
        covered = covered_cells(still_open(self.episodes), self.membership)
        restarted = self.signal.under_new_model(self.running, covered, None)
        self.running = self.signal.with_baseline_of(restarted, self.running, covered)
        self.forget_evidence()

    def take_baseline(self, other: "ShiftDetector", cells: Bools) -> None:
        self.running = self.signal.with_baseline_of(self.running, other.running, cells)

    def state(self) -> WatcherState:
        state = super().state()
        return WatcherState({**state.by_cell, **self._former}, state.by_group)

    def restore(self, state: WatcherState, episodes: list[Episode]) -> None:
        super().restore(state, episodes)
        self._former = {name: running for name, running in state.by_cell.items() if name.startswith(_FORMER)}
