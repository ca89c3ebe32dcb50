"""One input's episodes. With the totals they are the whole state, so a run resumes from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairmon.incidents.inputs.comparison import Comparison, last_steps
from fairmon.incidents.inputs.coverage import Coverage
from fairmon.incidents.inputs.episode import Figures, InputEpisode
from fairmon.incidents.inputs.history import InputHistory
from fairmon.incidents.inputs.naming import Alarm, affected_groups
from fairmon.incidents.inputs.rules import Rules
from fairmon.incidents.inputs.shares import Shares, coverage_of
from fairmon.metrics.arrays import Bools, Ints
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.metrics.input_counts import InputCounts
from fairmon.metrics.input_faults import find_fault

_Z_OF_RECOVERY = 2.33
_PEOPLE_FOR_FIGURES = 200


@dataclass(frozen=True)
class _Look:
    """A comparison, and the positions of its steps."""

    steps: Ints
    comparison: Comparison
    tested: Bools  # cell x step

    def between(self, first: int, last: int) -> Bools:
        return np.asarray((self.steps >= first) & (self.steps <= last))

    def spans(self, ends: range, length: int) -> Bools:
        return last_steps(len(self.steps), length)[np.searchsorted(self.steps, ends)]


class InputWatcher:
    def __init__(self, history: InputHistory, feature: str, rules: Rules, episodes: Sequence[InputEpisode]) -> None:
        self._history, self.feature, self.rules, self._groups = history, feature, rules, history.groups
        self.episodes, self.coverage = list(episodes), Coverage.NO_BASELINE
        self._loaded: tuple[Ints, InputCounts] | None = None

    def advance(self, first: int, stop: int) -> None:
        """Judge the steps from `first` again, and those that follow, up to `stop`."""
        # The step after an opening says what kind of fault it is.
        first = max(min(first, stop) - 1, 0)
        self.episodes = [
            replace(old, resolved=old.resolved if old.resolved is not None and old.resolved < first else None)
            for old in self.episodes
            if old.opened < first
        ]
        # Blocks are counted from the latest opening or ending.
        start = max(((old.resolved or old.opened) + 1 for old in self.episodes), default=0)
        start += (first - start) // self.rules.block * self.rules.block
        while start < stop:
            start = self._judge(range(start, min(start + self.rules.block, stop)))

    def current_figures(self, episode: InputEpisode, last: int) -> Figures | None:
        """Over as few of the latest steps as have enough people. None if the group has had no rows lately."""
        look = self._look_back(episode, range(last, last + 1))
        earliest = max(last - self.rules.block + 1, min(episode.onset + 1, last))
        found = None
        for first in range(last, earliest - 1, -1):
            if (found := self._figures(look, episode, first, last)) and found.n_people >= _PEOPLE_FOR_FIGURES:
                break
        return found

    def _judge(self, block: range) -> int:
        """Up to the first step at which an episode opens or ends. The result is the step after that."""
        ongoing = [episode for episode in self.episodes if episode.resolved is None]
        for episode in (episode for episode in ongoing if episode.opened + 1 == block.start):
            self._describe(episode, self._look_back(episode, block[:1]), episode.onset + 1, block.start)
        endings = [(self._recovery(episode, block), episode) for episode in ongoing]
        onsets = [found for look, kind in self._looks(block) if (found := self._openings(look, kind, block))]
        last = min([block[-1], *(step for step, _ in endings), *(found[0].opened for found in onsets)])
        for step, episode in endings:
            episode.resolved = last if step == last else None
        # When values go missing, those that are left are no fair sample.
        for found in (found for found in onsets if found[0].opened == last):
            gone = [self._groups.may_hold(new.group) for new in self.episodes if new.opened == last]
            self.episodes += [
                new for new in found if not any((self._groups.may_hold(new.group) <= g).all() for g in gone)
            ]
        return last + 1

    def _looks(self, block: range) -> Iterator[tuple[_Look, FaultKind]]:
        look = self._look(block, block.start, Coverage.ONLY_MISSING)
        if not look.comparison.has_baseline.any():
            self.coverage = Coverage.NO_BASELINE
        else:
            self.coverage = Coverage.ONLY_MISSING
            yield look, FaultKind.MISSING
        sound, _ = self._baseline(block.start, block.stop, is_about_values=True, within_episodes=False)
        steps, counts = self._counts(block, [sound])
        if (coverage := coverage_of(counts, sound[:, steps])) != Coverage.ONLY_MISSING:
            self.coverage = coverage
            yield self._look(block, block.start, coverage), FaultKind.SHIFTED

    def _baseline(self, at: int, stop: int, *, is_about_values: bool, within_episodes: bool) -> tuple[Bools, Bools]:
        """Cell x step, twice: the baseline of the block that starts `at`, and the steps that may be set against it.

        No baseline has a step of an episode, unless it is `within_episodes`: then it has only steps of the open ones.
        """
        rules, steps = self.rules, np.arange(stop)
        is_alike = np.ones((len(self._groups.cells), stop), bool)
        for episode in self.episodes:
            if episode.opened < at and (is_about_values or not episode.is_about_values):
                cells = self._groups.may_hold(episode.group)
                if not episode.was_open(at):
                    is_alike[cells, episode.onset : (episode.resolved or 0) + 1] = False
                else:
                    is_alike[cells] &= steps > episode.opened if within_episodes else steps < episode.onset
        rank = np.cumsum(is_alike, axis=1)
        # The steps just before the block are left out, since a fault may have begun in them.
        last = np.maximum(is_alike[:, : max(at - rules.block + 1, 0)].sum(axis=1), rules.shortest_baseline)[:, None]
        baseline = is_alike & (steps < at) & (rank <= last) & (rank > last - rules.longest_baseline)
        return baseline, is_alike & (rank > last)

    def _counts(self, block: range, baselines: Sequence[Bools]) -> tuple[Ints, InputCounts]:
        """Of the steps in these baselines, and in the block's spans."""
        is_needed = np.asarray(np.any(baselines, axis=(0, 1)))
        is_needed[max(block.start - self.rules.block + 1, 0) :] = True
        steps = np.flatnonzero(is_needed)
        if self._loaded is None or not np.array_equal(self._loaded[0], steps):
            self._loaded = steps, self._history.counts(self.feature, steps)
        return self._loaded

    def _look(self, block: range, at: int, coverage: Coverage, *, within_episodes: bool = True) -> _Look:
        """At the missing values alone, or else at the others as far as `coverage` goes."""
        baseline_of = partial(self._baseline, at, block.stop, is_about_values=coverage != Coverage.ONLY_MISSING)
        baseline, tested = baseline_of(within_episodes=within_episodes)
        baselines = [baseline]
        # A step back towards the time before an open episode is no new fault.
        if within_episodes and any(episode.was_open(at) for episode in self.episodes):
            baselines.append(baseline_of(within_episodes=False)[0])
        steps, counts = self._counts(block, baselines)
        baselines = [each[:, steps] for each in baselines]
        if coverage == Coverage.ONLY_MISSING:
            shares = Shares.of_missing(counts)
        else:
            usual = np.tensordot(1.0 * np.any(baselines, axis=0), counts.people)
            is_whole = coverage == Coverage.WATCHED
            shares = (
                Shares.of_values(counts, usual, self.rules.tolerance) if is_whole else Shares.of_sizes(counts, usual)
            )
        comparison = Comparison(counts, shares, baselines, self._groups.membership, self.rules.shortest_baseline)
        return _Look(steps, comparison, tested[:, steps] & comparison.has_baseline[:, None])

    def _look_back(self, episode: InputEpisode, block: range, *, within_episodes: bool = True) -> _Look:
        """At the baseline that an episode left, however long ago."""
        coverage = Coverage.WATCHED if episode.is_about_values else Coverage.ONLY_MISSING
        look = self._look(block, episode.block, coverage, within_episodes=within_episodes)
        return replace(look, tested=np.ones_like(look.tested) & (look.steps >= episode.onset))

    def _openings(self, look: _Look, kind: FaultKind, block: range) -> list[InputEpisode]:
        """Those of the first step that has any."""
        comparison, rules, groups = look.comparison, self.rules, self._groups
        threshold = rules.threshold(int((groups.membership.touching(comparison.has_baseline) & groups.has_name).sum()))
        spans, habits, evidence = [], [], []
        for length in rules.spans:
            spans.append(look.spans(block, length))
            excess, habit = comparison.excess(look.tested, spans[-1]), np.zeros(1)
            # Habits take long to work out, and seldom matter.
            if (found := excess.evidence(rules.tolerance)).max(initial=0) > threshold:
                # A span that reaches back before the tested steps has the habits of a shorter one.
                is_short = (look.tested @ spans[-1].T.astype(float) < length) & look.tested.any(1, keepdims=True)
                is_cut = groups.membership.touching(is_short)[..., None]
                # A small group may have had no rows on the days that show a habit.
                habit = groups.at_least_as_wider(np.where(is_cut, comparison.habit(1), comparison.habit(length)))
                found = excess.evidence(rules.tolerance + habit)
            habits.append(np.broadcast_to(habit, found.shape))
            evidence.append(found[groups.has_name].max(axis=(0, 2), initial=0))
        for k in np.flatnonzero(np.max(evidence, axis=0) > threshold):
            best = int(np.argmax(evidence, axis=0)[k])
            alarm = Alarm(comparison, look.tested, spans[best][k], habits[best][:, [k]], rules.tolerance, threshold)
            named = affected_groups(alarm, groups)
            opened = [self._episode(look, kind, group, block.start, block[k]) for group in named]
            if new := [episode for episode in opened if not self._is_known(episode)]:
                return new
        return []

    def _episode(self, look: _Look, kind: FaultKind, group: int, block: int, opened: int) -> InputEpisode:
        firsts = look.steps[look.between(opened - self.rules.block + 1, opened)][::-1]
        excess = look.comparison.excess(look.tested, np.array([look.between(first, opened) for first in firsts]))
        onset = int(firsts[excess.evidence(self.rules.tolerance / 2)[group].max(axis=1).round(6).argmax()])
        attributes, values = self._groups.groups.keys[group]
        episode = InputEpisode(attributes, values, kind, block, onset, opened, Figures(0, 0, 0, 0))
        self._describe(episode, look, onset, opened)
        return episode

    def _is_known(self, new: InputEpisode) -> bool:
        """An open fault that has grown is still that fault."""
        return any(
            old.resolved is None
            and old.group == new.group
            and (old.kind == new.kind or (old.is_about_values and new.kind == FaultKind.SHIFTED))
            for old in self.episodes
        )

    def _describe(self, episode: InputEpisode, look: _Look, first: int, last: int) -> None:
        """Take its kind and figures from these steps, if they show more of it. It may have begun late in its first."""
        figures, comparison = self._figures(look, episode, first, last), look.comparison
        if figures is None or (episode.figures.n_people and figures.size <= episode.figures.size):
            return
        episode.figures = figures
        if episode.is_about_values:
            cells = self._groups.membership.cells_of(self._groups.number(episode.group)) & comparison.has_baseline
            now = np.tensordot(
                1.0 * (look.tested & cells[:, None] & look.between(first, last)), comparison.counts.people
            )
            fault = find_fault(comparison.counts.bins, cells @ comparison.usual, now, only_values=True)
            episode.kind = fault.kind if fault else FaultKind.SHIFTED

    def _figures(self, look: _Look, episode: InputEpisode, first: int, last: int) -> Figures | None:
        """Of the share that has grown most."""
        group, span = self._groups.number(episode.group), look.between(first, last)
        excess = look.comparison.excess(look.tested, span[None])
        if not excess.people[group].any():
            return None
        most = group, 0, int(excess.size[group, 0].round(9).argmax())
        # The same people may come in every step.
        n_people = look.comparison.excess(look.tested, np.diag(span)[span]).people[group].max()
        return Figures(
            float(excess.share[most]), float(excess.expected[most]), float(excess.error[most]), int(n_people)
        )

    def _recovery(self, episode: InputEpisode, block: range) -> int:
        """The first step that shows the group back at its baseline, or else the one after the block."""
        rules, group = self.rules, self._groups.number(episode.group)
        is_nested = any(other.was_open(episode.block) for other in self.episodes)
        is_back = np.zeros(len(block), bool)
        for within_episodes in (True, False) if is_nested else (True,):
            look = self._look_back(episode, block, within_episodes=within_episodes)
            for length in rules.spans[-2:]:
                excess = look.comparison.excess(look.tested, look.spans(block, length))
                habit = look.comparison.habit(length)[group] if length == rules.block else 0
                size, error = excess.size[group] - habit, excess.error[group]
                is_small = size <= np.maximum(rules.tolerance / 2, np.minimum(2 * error, rules.tolerance))
                is_sure = size + _Z_OF_RECOVERY * error < max(rules.tolerance, episode.figures.size / 2)
                has_rows = excess.people[group, :, 0] > 0
                is_back |= (is_small & is_sure).all(axis=1) & has_rows & (np.array(block) >= episode.opened + length)
        return block[int(is_back.argmax())] if is_back.any() else block.stop
