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
from fairmon.incidents.drift.attribution import Attribution, Snapshot
from fairmon.incidents.drift.block import Block, Membership
from fairmon.incidents.drift.cusum import Cusum, WindowStatistics, evidence, group_margins
from fairmon.incidents.drift.episode import Episode, WatcherState, still_open
from fairmon.incidents.drift.recovery import Recovery
from fairmon.incidents.drift.signal import Signal
from fairmon.incidents.drift.unexplained import unexplained_statistics
from fairmon.incidents.incident import OUT_OF_REACH, RECOVERED
from fairmon.metrics.arrays import Bools, Floats

# Windows are computed many at a time, up to the first at which an episode changes. These bound the memory and waste.
_LEVELS_AT_ONCE, _WINDOWS_AT_ONCE = 400_000, 256


class Detector:
    def __init__(self, signal: Signal, membership: Membership) -> None:
        self.signal, self.membership = signal, membership
        self.check, self.lists = signal.check, signal.lists
        self.episodes: list[Episode] = []
        self.running = np.zeros((membership.n_cells, signal.n_running))
        self._all_rows = Cusum.empty(len(signal.sizes), len(signal.tiers), len(membership))
        self._unexplained = self._all_rows.copy()  # equal to it, and not kept up, while no episode is open
        self._recovery = Recovery(signal)
        self._recent_weights = np.zeros((membership.n_cells, heavy_rows.N_SUMS))

    def feed(self, block: Block) -> None:
        if self.signal.is_weighted:
            block = heavy_rows.without_freak_weights(block, self._recent_weights, self.signal.decay)
        block = self._prepared(block)
        most = int(np.clip(_LEVELS_AT_ONCE // self._all_rows.level.size, 1, _WINDOWS_AT_ONCE))
        done = 0
        while done < len(block):
            done += self._advance(block.part(done, done + most))

    def _advance(self, block: Block) -> int:
        """Move up to the first window at which an episode changes, or to the end. Returns the number of windows."""
        signal, membership, episodes = self.signal, self.membership, still_open(self.episodes)
        attribution = Attribution(signal, membership, self.episodes, self._all_rows, self._unexplained)

        features = self._features(block)
        running = signal.accumulate(self.running, features, block, attribution.covered())
        group_features, group_running = membership.total(features), membership.total(running)
        statistics = signal.statistics(group_features, group_running, block)
        volume = signal.volume(running[:, 1:])
        thresholds = signal.thresholds(statistics, signal.volume(group_running[:, 1:]), block)
        levels = self._all_rows.path(evidence(statistics, signal.sizes))
        margins = group_margins(levels, thresholds, signal.tiers)

        if episodes:
            rest = unexplained_statistics(signal, membership, episodes, statistics, features, running, block)
            unexplained_levels = self._unexplained.path(evidence(rest, signal.sizes))
            opens = np.minimum(margins, group_margins(unexplained_levels, thresholds, signal.tiers)).max(axis=1) > 0
            is_present = signal.volume(group_features).T > 0
            if block.turns:
                is_present |= block.turns.is_waiting.T
            lasts = self._lasts_in_parts(episodes, statistics, volume)
            recovery = self._recovery.follow(episodes, statistics, thresholds, margins, is_present, lasts, block.days)
            changes = opens | recovery.ends.any(axis=1) | attribution.may_rename(margins)
        else:
            changes = margins.max(axis=1) > 0

        last = int(changes.argmax()) if changes.any() else len(block) - 1
        passed = slice(last + 1)
        self.running = running[:, last + 1].copy()
        self._all_rows.follow(levels[passed], block.first)
        if episodes:
            self._unexplained.follow(unexplained_levels[passed], block.first)
            recovery.save(last, episodes)
            for episode in episodes:
                attribution.note_evidence(episode, margins[passed], block.first, volume[:, passed])
        if changes[last]:
            window = slice(last, last + 1)
            snapshot = Snapshot(
                block=block.part(last, last + 1),
                thresholds=thresholds[window],
                statistics=statistics.take(np.s_[:, window]),
                volume=volume[:, last],
                features=group_features[:, window],
                running=group_running[:, last : last + 2],
            )
            endings = recovery.endings(last, episodes) if episodes else []
            attribution.update(snapshot, [self._ending(*ending, snapshot) for ending in endings])
            # The window that opens an episode must not become part of the group's baseline.
            again = signal.accumulate(running[:, last], features[:, window], snapshot.block, attribution.covered())
            self.running = running[:, last + 1] = again[:, 1]
        self._learn(features[:, passed], running[:, : last + 2], block.part(0, last + 1))
        return last + 1

    def _prepared(self, block: Block) -> Block:
        """With whatever else the signal needs to know. Each window comes here once."""
        return block

    def _features(self, block: Block) -> Floats:
        return self.signal.features(block)

    def _lasts_in_parts(self, episodes: list[Episode], statistics: WindowStatistics, volume: Floats) -> Bools:
        """Window x episode: whether it goes on in its group's parts, whatever the group as a whole shows."""
        return np.zeros((volume.shape[1], len(episodes)), bool)

    def _learn(self, features: Floats, running: Floats, block: Block) -> None:
        """Keep whatever else is needed of the windows that have just been passed."""

    def _ending(self, episode: Episode, resolution: str, snapshot: Snapshot) -> tuple[Episode, str]:
        """To be within a tolerance that nothing could exceed is no recovery."""
        where = (episode.group, episode.stream, snapshot.features, snapshot.running, snapshot.block)
        return episode, OUT_OF_REACH if resolution == RECOVERED and self.signal.is_out_of_reach(*where) else resolution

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
