"""The detector of prediction_shift, whose baselines and their seasons belong to one model."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.episode import Episode, WatcherState, covered_cells, still_open
from fairmon.incidents.drift.observations import Observations
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.seasons import Seasons, season_of
from fairmon.incidents.drift.shift import IN_INCIDENT, ShiftSignal
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.incident import MODEL_REPLACED
from fairmon.metrics.arrays import Bools, Floats

# A rollback finds the baselines of this many former models.
MODELS_REMEMBERED = 3
# A model had a weekly pattern if some day or hour lay this many standard errors, and half the tolerance, from the rest.
_CLEAR_PATTERN = 4.0
_CLEARLY_BEYOND = 2.0  # standard errors
_FORMER_RUNNING, _FORMER_SEASONS = "former model ", "seasons of former model "


@dataclass(frozen=True)
class _Learnt:
    """Each cell's, under one model."""

    running: Floats
    seasons: Seasons


class ShiftDetector(Detector):
    signal: ShiftSignal

    def __init__(self, signal: ShiftSignal, membership: Membership) -> None:
        super().__init__(signal, membership)
        self._seasons = Seasons.empty(membership.n_cells, signal.n_seasons, signal.shares.n_features)
        self._former: dict[str, _Learnt] = {}  # for each model, oldest first

    def seasons_of(self, group: int) -> Floats:
        """Season x feature, each weighted as one window."""
        own = Seasons(self._seasons.packed[self.membership.cells_of(group)])
        return np.asarray(own.per_window(self.signal.shares).sum(axis=0))

    def _advance(self, block: WindowBlock) -> int:
        """While seasons may be learnt, none comes twice in one step."""
        if n := len(self._seasons):
            has_room = self._seasons.n_windows[:, season_of(block.days, n)] < self.signal.weeks_to_learn
            if has_room.any() or self.signal.baselines(self.running).are_open(self.signal.period).any():
                block = block.part(0, int(np.searchsorted(block.days, block.days[0] + 7 - 1e-6)))
        return super()._advance(block)

    def _features(self, block: WindowBlock) -> Floats:
        own = self.signal.features(block)
        if not len(self._seasons):
            return own
        return np.concatenate([own, self._seasons.packed[:, season_of(block.days, len(self._seasons))]], axis=2)

    def _lasts_in_parts(self, episodes: list[Episode], seen: Observations) -> Bools:
        """A part that moves the other way can bring the whole within the tolerance, while most rows stay shifted."""
        groups, statistics, volume, lasts = self.membership.groups, seen.statistics, seen.cell_volume, []
        for episode in episodes:
            excess, variance = (values[..., episode.stream] for values in (statistics.excess, statistics.variance))
            is_beyond, cells = excess > _CLEARLY_BEYOND * np.sqrt(variance), episode.cells(self.membership)
            is_beyond[self.membership.touching(~cells)] = is_beyond[episode.group] = False
            in_such_a_part = is_beyond[groups.of_cell].any(axis=0)
            lasts.append((volume * in_such_a_part).sum(axis=0) > volume[cells].sum(axis=0) / 2)
        return np.column_stack(lasts)

    def _learn(self, features: Floats, running: Floats, block: WindowBlock) -> None:
        """Each season takes its first few windows outside incidents."""
        if not (n := len(self._seasons)):
            return
        seasons, baselines = self._seasons, self.signal.baselines(running)
        own = features[..., : self.signal.shares.n_features]
        restarts = baselines.restarts() & (baselines.rows[:, :-1] > 0)
        is_free = (running[:, 1:, IN_INCIDENT] == 0) & (baselines.rows[:, 1:] > 0)
        for window, season in enumerate(season_of(block.days, n).tolist()):
            if restarts[:, window].any():
                seasons.packed[restarts[:, window]] = 0
            if (cells := is_free[:, window] & (seasons.n_windows[:, season] < self.signal.weeks_to_learn)).any():
                seasons.add(season, block.first + window, own[:, window], cells)
        for episode in still_open(self.episodes):
            if not episode.seasons_at_opening and not episode.baseline_changed:
                cells = episode.cells(self.membership)
                seasons.take_back(cells[:, None] & (seasons.n_windows > 0) & (seasons.last_position >= episode.onset))
                self._drop_faulty_first_week(episode, own[cells, -1].sum(axis=0), season)
                episode.seasons_at_opening = self.seasons_of(episode.group).tolist()

    def _drop_faulty_first_week(self, episode: Episode, now: Floats, season: int) -> None:
        """A shift that began in the first week passed for its pattern, and shows only as the second week begins.

        The end of that week is taken out of the baseline, as far back as it is more like this window than like the
        one a week before.
        """
        shares, cells, seasons = self.signal.shares, episode.cells(self.membership), self._seasons
        n_windows, position = seasons.n_windows[cells].max(axis=0), seasons.last_position[cells].max(axis=0)
        if n_windows[season] != 1 or np.count_nonzero(n_windows > 1) * self.signal.window_days >= 1:
            return
        sums = seasons.sums[cells].sum(axis=0)
        later = np.flatnonzero((n_windows == 1) & (position > position[season]))
        newest_first = later[np.argsort(-position[later])]
        rows = np.vstack([sums[newest_first], sums[season], now])
        share = shares.of(rows, np.broadcast_to(sums.sum(axis=0), rows.shape))[0]
        share = episode.direction * share[:, episode.stream % len(shares.metrics)]
        likeness = np.cumsum([0, *RateSums(sums[newest_first]).rows * (share[:-2] - share[-2:].mean())])
        if not len(faulty := newest_first[: likeness.argmax()]):
            return
        chosen = cells[:, None] & np.isin(np.arange(len(seasons)), faulty) & (seasons.n_windows == 1)
        baselines = self.signal.baselines(self.running)
        baselines.age[:] -= chosen.sum(axis=1) * self.signal.window_days
        baselines.sums[:] -= shares.reweighted((seasons.sums * chosen[..., None]).sum(axis=1), baselines.scale)
        seasons.take_back(chosen)
        episode.onset = min(episode.onset, int(position[faulty].min()))
        episode.running_at_opening = self.membership.total(self.running)[episode.group].tolist()

    def change_model(self, previous: int, model: int, position: int, day: float, sample: Floats | None) -> None:
        """`sample` is each cell's features in the new model's first rows. Only open episodes need it."""
        episodes, known, before = still_open(self.episodes), self._former.pop(str(model), None), self._restart()
        self._former = dict([*self._former.items(), (str(previous), before)][-MODELS_REMEMBERED:])
        if sample is not None:
            self._move_with_the_others(before, covered_cells(episodes, self.membership), sample)
        if known is not None:
            self._take(known, self.signal.baselines(known.running).rows > 0)
        has_baseline = self.signal.has_baseline(self.membership.total(self.running))
        for episode in episodes:
            if has_baseline[episode.group]:
                # Its height stays the one that was measured against the first baseline.
                episode.baseline_changed, episode.peak_margin, episode.last_evidence_day = position, np.inf, day
            else:
                episode.resolve(position, MODEL_REPLACED)

    def restart_baselines(self) -> None:
        """All but those of the open episodes."""
        self._take(self._restart(), covered_cells(still_open(self.episodes), self.membership))

    def take_baseline(self, other: "ShiftDetector", cells: Bools) -> None:
        self._take(_Learnt(other.running, other._seasons), cells)

    def _restart(self) -> _Learnt:
        """Returns what it has forgotten."""
        before = _Learnt(self.running, self._seasons)
        is_steady = self.signal.has_seen_a_week(self.running) and not self._has_weekly_pattern()
        self.running = self.signal.restarted(self.running, is_steady=is_steady)
        self._seasons = Seasons(np.zeros_like(self._seasons.packed))
        self.forget_evidence()
        return before

    def _has_weekly_pattern(self) -> bool:
        if not len(self._seasons):
            return False
        sums = self.membership.total(self._seasons.sums)
        by_day = sums.reshape(len(sums), 7, -1, sums.shape[2])
        parts = np.concatenate([sums, by_day.sum(axis=1), by_day.sum(axis=2)], axis=1)
        moved, error = self.signal.shares.largest_move(parts, np.broadcast_to(sums.sum(axis=1)[:, None], parts.shape))
        return bool((moved > np.maximum(_CLEAR_PATTERN * error, self.signal.tolerance / 2)).any())

    def _take(self, learnt: _Learnt, cells: Bools) -> None:
        self.signal.copy_baselines(learnt.running, self.running, cells)
        self._seasons.packed[cells] = learnt.seasons.packed[cells]
        self._seasons.last_position[cells] = 0  # they may be another lane's

    def _move_with_the_others(self, before: _Learnt, in_incident: Bools, sample: Floats) -> None:
        """A cell in an incident would take its fault as its baseline, so it keeps its place among the other cells."""
        shares, baseline = self.signal.shares, self.signal.baselines(before.running).sums
        others = ~in_incident & (RateSums(baseline).rows > 0) & (RateSums(sample).rows > 0)
        if not others.any():
            return
        # The others are compared in the same mix before and after.
        mix = ratio(RateSums(baseline[others]).weight, RateSums(sample[others]).weight)
        old, new = baseline[others].sum(axis=0), shares.reweighted(sample[others], mix).sum(axis=0)
        self._take(before, in_incident)
        for cell in np.flatnonzero(in_incident):
            baselines, (latest, earlier) = self.signal.baselines(self.running), self._seasons.parts
            for sums in (baselines.sums[cell], baselines.first_day[cell], *latest[cell], *earlier[cell]):
                sums[:] = shares.moved(sums, old, new)

    def state(self) -> WatcherState:
        state = super().state()
        by_cell = {**state.by_cell, "seasons": self._seasons.packed}
        for model, learnt in self._former.items():
            by_cell |= {_FORMER_RUNNING + model: learnt.running, _FORMER_SEASONS + model: learnt.seasons.packed}
        return WatcherState(by_cell, state.by_group)

    def restore(self, state: WatcherState, episodes: list[Episode]) -> None:
        super().restore(state, episodes)
        arrays = state.by_cell
        models = [name.removeprefix(_FORMER_RUNNING) for name in arrays if name.startswith(_FORMER_RUNNING)]
        self._seasons = Seasons(arrays["seasons"])
        self._former = {m: _Learnt(arrays[_FORMER_RUNNING + m], Seasons(arrays[_FORMER_SEASONS + m])) for m in models}
