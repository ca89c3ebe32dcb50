"""One check's CUSUMs, window by window. docs/methods/incidents.md gives the formulas under "Evidence".

For each group, stream and size of drift:

    level = max(0, level + evidence)
    margin = level - threshold

A group's margin is its largest. An episode opens when that is above 0 both on all of the group's rows and on those that
open episodes leave unexplained. It ends when `Recovery` shows that the gap is gone, or has turned the other way.
"""

from dataclasses import replace

import numpy as np

from fairmon.incidents.drift import heavy_rows
from fairmon.incidents.drift.attribution import Attribution
from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.incidents.drift.cusum import Cusum, evidence, group_margins
from fairmon.incidents.drift.episode import Episode, WatcherState, covered_cells, still_open
from fairmon.incidents.drift.observations import Observations
from fairmon.incidents.drift.recovery import Recovery
from fairmon.incidents.drift.signal import Signal
from fairmon.incidents.drift.unexplained import unexplained_statistics
from fairmon.metrics.arrays import Bools, Floats

# Windows are computed many at a time, up to the first at which an episode changes. These bound the memory and waste.
_LEVELS_AT_ONCE, _WINDOWS_AT_ONCE = 400_000, 256


class Detector:
    def __init__(self, signal: Signal, membership: Membership) -> None:
        self.signal, self.membership = signal, membership
        self.check, self.lists = signal.check, signal.lists
        self.episodes: list[Episode] = []
        self.running = np.zeros((membership.n_cells, signal.n_running))
        self._recent_weights = np.zeros((membership.n_cells, heavy_rows.N_SUMS))
        self._all_rows = Cusum.empty(len(signal.sizes), len(signal.tiers), len(membership))
        self._unexplained = self._all_rows.copy()  # equal to it, and not kept up, while no episode is open
        self._recovery = Recovery(signal)

    def feed(self, block: WindowBlock) -> None:
        block = self._prepared(block)
        most = int(np.clip(_LEVELS_AT_ONCE // self._all_rows.level.size, 1, _WINDOWS_AT_ONCE))
        done = 0
        while done < len(block):
            done += self._advance(block.part(done, done + most))

    def _advance(self, block: WindowBlock) -> int:
        """Move up to the first window at which an episode changes, or to the end. Returns the number of windows."""
        signal, episodes = self.signal, still_open(self.episodes)
        attribution = Attribution(signal, self.membership, self.episodes, self._all_rows, self._unexplained)
        features = self._features(block)
        seen = Observations.of(
            signal, self.membership, block, features, self._accumulate(self.running, features, block)
        )

        levels = self._all_rows.path(evidence(seen.statistics, signal.sizes))
        margins = group_margins(levels, seen.thresholds, signal.tiers)
        opens = margins > 0
        changes = attribution.may_rename(margins)
        if episodes:
            rest = unexplained_statistics(signal, self.membership, episodes, seen)
            unexplained_levels = self._unexplained.path(evidence(rest, signal.sizes))
            opens &= group_margins(unexplained_levels, seen.thresholds, signal.tiers) > 0
            recovery = self._recovery.follow(episodes, seen, margins, self._lasts_in_parts(episodes, seen))
            changes |= recovery.ends.any(axis=1)
        changes |= opens.any(axis=1)

        n = int(changes.argmax()) + 1 if changes.any() else len(block)
        self._all_rows.follow(levels[:n], block.first)
        endings = []
        if episodes:
            self._unexplained.follow(unexplained_levels[:n], block.first)
            endings = recovery.stop_at(n - 1, episodes)
            for episode in episodes:
                attribution.note_evidence(episode, margins[:n], block.first, seen.cell_volume[:, :n])
        running = seen.cell_running[:, : n + 1]
        if changes[n - 1]:
            last = seen.at(n - 1)
            attribution.update(last, endings)
            # The window that opens an episode must not become part of the group's baseline.
            running[:, -1] = self._accumulate(running[:, -2], last.cell_features, last.block)[:, -1]
        self.running = running[:, -1].copy()
        self._learn(features[:, :n], running, block.part(0, n))
        return n

    def _accumulate(self, before: Floats, features: Floats, block: WindowBlock) -> Floats:
        in_incident = covered_cells(still_open(self.episodes), self.membership)
        return self.signal.accumulate(before, features, block, in_incident)

    def _prepared(self, block: WindowBlock) -> WindowBlock:
        """As the signal takes it. Each window comes here once."""
        block = self.signal.of_cells(block)
        if not self.signal.is_weighted:
            return block
        return heavy_rows.without_freak_weights(block, self._recent_weights, self.signal.decay)

    def _features(self, block: WindowBlock) -> Floats:
        return self.signal.features(block)

    def _lasts_in_parts(self, episodes: list[Episode], seen: Observations) -> Bools:
        """Window x episode: whether it goes on in its group's parts, whatever the group as a whole shows."""
        return np.zeros((len(seen.block), len(episodes)), bool)

    def _learn(self, features: Floats, running: Floats, block: WindowBlock) -> None:
        """Keep whatever else is needed of the windows that have just been passed."""

    def adopt(self, episode: Episode) -> bool:
        """Follow an episode that another detector found, unless one of this detector's is the same problem.

        The result is whether it is new here.
        """
        episodes = still_open(self.episodes)
        if own := episode.explained_by(episodes, self.membership):
            own.continues = [*own.continues, *episode.continues]
            return False
        if not episodes:
            self._unexplained.set_to(self._all_rows)
        self._unexplained.level[..., self.membership.touching(episode.cells(self.membership))] = 0
        self.episodes.append(replace(episode, alternatives=[], recovery_cusum=[], reversal_cusum=[]))
        return True

    def forget_evidence(self) -> None:
        """Start every CUSUM again, as what they compared with no longer holds. Open episodes stay open."""
        self._all_rows.level[:] = self._unexplained.level[:] = 0
        for episode in still_open(self.episodes):
            episode.alternatives, episode.recovery_cusum, episode.reversal_cusum = [], [], []

    def state(self) -> WatcherState:
        arrays = self._all_rows.by_group("all_rows")
        if still_open(self.episodes):
            arrays |= self._unexplained.by_group("unexplained")
        return WatcherState({"running": self.running, "weights": self._recent_weights}, arrays)

    def restore(self, state: WatcherState, episodes: list[Episode]) -> None:
        self.running, self.episodes = state.by_cell["running"], episodes
        self._recent_weights = state.by_cell["weights"]
        self._all_rows = Cusum.from_groups(state.by_group, "all_rows")
        if still_open(episodes):
            self._unexplained = Cusum.from_groups(state.by_group, "unexplained")
