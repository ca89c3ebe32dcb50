"""From one check's evidence to episodes: one for each problem, however many groups overlap it."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fairmon.incidents.drift.block import Block, Layout
from fairmon.incidents.drift.cusum import Contrast, Cusum, Levels, evidence
from fairmon.incidents.drift.episode import Episode, State
from fairmon.incidents.drift.recovery import Recovery
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.metrics.arrays import Bools, Floats

# Windows are weighed many at a time, up to the first at which something happens. These bound the memory and waste.
_LEVELS_AT_ONCE, _WINDOWS_AT_ONCE = 400_000, 256
# A group within an open episode gets one of its own when its gap is clearly this many times as large.
_MUCH_WORSE = 2.0
# Drifts that begin this close together may be one problem.
_SAME_START_DAYS, _SAME_START_WINDOWS = 7, 2
# The further evidence that another group needs to take an episode's name.
_RENAMING_LEAD = 1.0
# Two drifts are one group's when they hold this share of its rows.
_NEARLY_ALL = 0.9
# A reference has pulled away when this many of its peers, and this share of them, are falling behind together.
_FEWEST_BEHIND, _SHARE_BEHIND = 3, 0.6


@dataclass(frozen=True)
class _Moment:
    """The window at which something happens. A strength is the evidence beyond the threshold, for each group."""

    position: int
    day: float
    strength: Floats
    unexplained: Floats
    volume: Floats  # each cell's recent weight
    now: Floats  # the signal's totals for this window
    memory: Floats  # before and after it


class Detector:
    """`whole` sees all rows. `unexplained` sees what the open episodes leave over, and a new one needs both."""

    def __init__(self, signal: Signal, layout: Layout) -> None:
        self.signal, self.layout = signal, layout
        self.check, self.columns = signal.check, signal.columns
        self.episodes: list[Episode] = []
        self._memory: Floats | None = None
        self._whole = self._unexplained = Cusum.empty(len(signal.sizes), len(signal.tiers), len(layout))
        self._recovery = Recovery(signal)
        self._same_start = max(_SAME_START_DAYS * signal.windows_per_day, _SAME_START_WINDOWS)

    @property
    def open(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.resolved is None]

    def feed(self, block: Block) -> None:
        most = int(np.clip(_LEVELS_AT_ONCE // self._whole.level.size, 1, _WINDOWS_AT_ONCE))
        done = 0
        while done < len(block):
            done += self._advance(block.part(done, done + most))

    def state(self) -> State:
        assert self._memory is not None
        cusums = {"whole": self._whole} | ({"unexplained": self._unexplained} if self.open else {})
        levels = {f"{name}_level": cusum.level.T for name, cusum in cusums.items()}
        # Only where it matters, as zeros take no space.
        since = {f"{name}_since": (cusum.since * (cusum.level > 0)).T for name, cusum in cusums.items()}
        return State({"memory": self._memory}, {**levels, **since}, self.open)

    def restore(self, state: State) -> None:
        def cusum(name: str) -> Cusum:
            return Cusum(*(np.ascontiguousarray(state.by_group[f"{name}_{part}"].T) for part in ("level", "since")))

        self._memory, self.episodes, self._whole = state.by_cell["memory"], state.episodes, cusum("whole")
        self._unexplained = cusum("unexplained") if self.episodes else self._whole

    def _advance(self, block: Block) -> int:
        """Move up to the first window at which something happens, or to the end. Returns the number of windows."""
        signal, total, episodes = self.signal, self.layout.total, self.open
        features = signal.features(block)
        remembered = signal.remember(self._memory, features, block, self._covered())
        now, memory = total(features), total(remembered)
        contrast = signal.contrast(now, memory, block)
        thresholds = signal.thresholds(contrast, memory[:, 1:, 0])
        path = self._whole.path(evidence(contrast, signal.sizes))
        strength = unexplained = self._strength(path, thresholds)
        if episodes:
            rest = self._left_over(contrast, features, remembered, block)
            rest_path = self._unexplained.path(evidence(rest, signal.sizes))
            unexplained = self._strength(rest_path, thresholds)
            course = self._recovery.follow(contrast, strength, block.days, episodes)

        happens = np.minimum(strength, unexplained).max(axis=1) > 0
        for k, episode in enumerate(episodes):
            peak = np.maximum(np.maximum.accumulate(strength[:, episode.group]), episode.peak_strength)
            is_outdone = (strength[:, episode.rivals] > peak[:, None] + _RENAMING_LEAD).any(axis=1)
            happens |= course.recovered[:, k] | is_outdone
        last = int(happens.argmax()) if happens.any() else len(block) - 1
        n, volume = last + 1, remembered[:, last + 1, 0]

        self._memory = remembered[:, n].copy()
        self._whole.follow(path[:n], block.first)
        if episodes:
            self._unexplained.follow(rest_path[:n], block.first)
            course.apply(last, episodes)
        for episode in episodes:
            self._observe(episode, strength[:n], block.first, remembered[:, 1 : n + 1, 0])
        if happens[last]:
            window = (now[:, last:n], memory[:, last : n + 1])
            moment = _Moment(
                block.first + last, block.days[last], strength[last], unexplained[last].copy(), volume, *window
            )
            self._act(moment, [episode for k, episode in enumerate(episodes) if course.recovered[last, k]])
            # The window that opens an episode must not become part of the group's baseline.
            again = signal.remember(remembered[:, last], features[:, last:n], block.part(last, n), self._covered())
            self._memory = again[:, 1]
        return n

    def _strength(self, path: Levels, thresholds: Floats) -> Floats:
        """Window x group."""
        highest = [path[:, :, self.signal.tiers == tier].max(axis=2) for tier in range(thresholds.shape[2])]
        return np.asarray((np.stack(highest, axis=2) - thresholds).max(axis=(1, 2)))

    def _cells(self, episode: Episode) -> Bools:
        return self.layout.cells_of(episode.group) if episode.ahead is None else ~self.layout.cells_of(episode.ahead)

    def _covered(self, but: Episode | None = None) -> Bools:
        covered = np.zeros(self.layout.n_cells, bool)
        for episode in self.open:
            if episode is not but:
                covered |= self._cells(episode)
        return covered

    def _left_over(self, whole: Contrast, features: Floats, remembered: Floats, block: Block) -> Contrast:
        """Each group's rows outside the open episodes. A group with none must be much worse than those episodes."""
        outside, total = ~self._covered()[:, None, None], self.layout.total
        memory = total(remembered * outside)
        rest = self.signal.contrast(total(features * outside), memory, block)
        known_gap = np.zeros((len(self.layout), len(block), 1))
        for episode in self.open:
            g = episode.group
            gap = ratio(whole.excess[g] + whole.allowance[g], whole.exposure[g]).max(axis=1)
            # With no rows of its own in a window, an episode cannot say how much is its doing.
            gap[whole.exposure[g].max(axis=1) == 0] = np.nan
            overlaps = total(remembered[:, 1:, 0] * self._cells(episode)[:, None]) > 0
            known_gap[..., 0] = np.maximum(known_gap[..., 0], np.where(overlaps, gap, 0))
        raised = np.maximum(_MUCH_WORSE * np.nan_to_num(known_gap) * whole.exposure - whole.allowance, 0)
        counts = ~np.isnan(known_gap)
        within = replace(whole, excess=(whole.excess - raised) * counts, variance=whole.variance * counts)
        is_within = memory[:, 1:, :1] == 0
        return Contrast(
            *(np.where(is_within, getattr(within, f.name), getattr(rest, f.name)) for f in fields(Contrast))
        )

    def _observe(self, episode: Episode, strength: Floats, first: int, volume: Floats) -> None:
        own = strength[:, episode.group]
        if own.max() > episode.peak_strength:
            episode.peak, episode.peak_strength = first + int(own.argmax()), float(own.max())
        overlaps = self.layout.total(volume * self._cells(episode)[:, None]).T > 0
        shown = np.flatnonzero((overlaps & (strength > 0)).any(axis=0))
        episode.explains = sorted({*episode.explains, *shown.tolist()})

    def _act(self, moment: _Moment, recovered: list[Episode]) -> None:
        if self._unexplained is self._whole:
            self._unexplained = self._whole.copy()
        for episode in recovered:
            episode.resolved = moment.position
            overlapping = self._overlapping(episode, moment)
            overlapping[[other.group for other in self.open]] = False
            self._whole.level[..., overlapping] = 0
            self._forget(overlapping, moment)
        for episode in self.open:
            self._follow_strongest(episode, moment)
        while (crossed := (moment.strength > 0) & (moment.unexplained > 0)).any():
            self._explain(self._strongest(np.where(crossed, moment.unexplained, -np.inf)), moment)
        if not self.open:
            self._whole = self._unexplained

    def _overlapping(self, episode: Episode, moment: _Moment) -> Bools:
        return self.layout.touching(self._cells(episode) & (moment.volume > 0))

    def _forget(self, groups: Bools, moment: _Moment) -> None:
        """Their evidence so far is explained."""
        groups = groups | self.signal.is_relative
        self._unexplained.level[..., groups] = 0
        moment.unexplained[groups] = -np.inf

    def _strongest(self, strength: Floats) -> int:
        """Of groups with the very same rows, the one with the shortest name."""
        return int(np.lexsort((self.layout.depth, -strength.round(3)))[0])

    def _began_with(self, episode: Episode, onset: int) -> bool:
        return onset <= episode.opened + max(self._same_start, episode.opened - episode.onset)

    def _follow_strongest(self, episode: Episode, moment: _Moment) -> None:
        """The first group to pass the threshold may be only a part of the one that drifted, or hold it."""
        stronger = [g for g in episode.rivals if moment.strength[g] > episode.peak_strength + _RENAMING_LEAD]
        if not stronger:
            return
        others = self.layout.touching(self._covered(but=episode) & (moment.volume > 0))
        reaches_out = self.layout.touching(~self._covered() & (moment.volume > 0))
        strength = np.full(len(self.layout), -np.inf)
        for rival in stronger:
            rest_is_new = reaches_out[rival] and not self._began_with(episode, self._unexplained.onset(rival))
            if others[rival] or rest_is_new or self._whole.onset(rival) > episode.opened:
                episode.rivals.remove(rival)
            else:
                strength[rival] = moment.strength[rival]
        if np.isfinite(strength).any():
            self._name(episode, self._strongest(strength), moment)

    def _explain(self, group: int, moment: _Moment) -> None:
        """Widen an episode that this group's drift is a part of, or else open one."""
        onset, cells, total = self._unexplained.onset(group), self.layout.cells_of(group), self.layout.total
        for episode in self.open:
            is_outside = (cells & ~self._cells(episode) & (moment.volume > 0)).any()
            if not (is_outside and episode.ahead is None and self._began_with(episode, onset)):
                continue
            both = moment.volume * (cells | self._cells(episode))
            holds_both = total(both) >= np.maximum(both.sum() * (1 - 1e-9), _NEARLY_ALL * total(moment.volume))
            holds_both[[other.group for other in self.open]] = False
            if (wider := holds_both & (moment.strength > 0)).any():
                self._name(episode, self._strongest(np.where(wider, moment.strength, -np.inf)), moment)
                episode.rivals = []
                return
            family = self.layout.groups.family
            if family[episode.group] == family[group] and (ahead := self._ahead_of(group, moment)) is not None:
                episode.ahead, episode.rivals = ahead, []
                self._take_in(episode, moment)
                moment.unexplained[group] = -np.inf
                return
        self.episodes.append(Episode(group, onset, moment.position))
        self._name(self.episodes[-1], group, moment)
        self.episodes[-1].onset = onset

    def _name(self, episode: Episode, group: int, moment: _Moment) -> None:
        episode.group, episode.ahead = group, None
        episode.onset = min(self._whole.onset(group), episode.opened)
        episode.peak, episode.peak_strength = moment.position, float(moment.strength[group])
        episode.is_beyond, episode.stirred = True, float(moment.day)
        episode.memory, episode.credit, episode.explains = moment.memory[group, 0].tolist(), [], []
        episode.rivals = np.flatnonzero(self._overlapping(episode, moment)).tolist()
        episode.ahead = self._ahead_of(group, moment)
        self._take_in(episode, moment)
        moment.unexplained[group] = -np.inf

    def _take_in(self, episode: Episode, moment: _Moment) -> None:
        self._forget(self._overlapping(episode, moment), moment)
        self._observe(episode, moment.strength[None], moment.position, moment.volume[:, None])

    def _ahead_of(self, group: int, moment: _Moment) -> int | None:
        """The group's reference, if most of its peers are falling behind too. That is one problem, not one each."""
        level, family = self._whole.level.max(axis=0), self.layout.groups.family
        stream = int(level[:, group].argmax())
        peers = (family == family[group]) & (moment.memory[:, 1, 0] > 0)
        n_behind = np.count_nonzero(peers & (level[stream] > level[stream, group] / 2))
        if n_behind < max(_FEWEST_BEHIND, _SHARE_BEHIND * (np.count_nonzero(peers) - 1)):
            return None
        return self.signal.reference(group, stream, moment.now, moment.memory)
