"""Groups that vanish from a log that goes on.

Absence is measured in the other groups' rows, so nights and weekends on which nobody has rows count for nothing.
Nor does a batch of other groups' rows at a time when a group usually rests.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from fairmon.auditing.verdicts.judge import peers_of
from fairmon.config import Monitor
from fairmon.config.probabilities import is_among
from fairmon.config.watch import GROUP_VANISHED
from fairmon.incidents.drift.block import EVERYONE, Membership, WindowBlock
from fairmon.incidents.drift.episode import Episode, WatcherState, still_open
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.incident import RETURNED
from fairmon.incidents.trickle import TRICKLE
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.segments import split_key

_HALF_LIFE_DAYS, _SHORTEST_HALF_LIFE = 28, 4
# Minus the log of the chance of so long an absence, were the group's share unchanged.
_SURPRISE = 20
# The shortest absence, in days of usual traffic: longer than a weekend, until two weeks have shown the group's habits.
_SHORTEST_AT_FIRST, _SHORTEST, _DAYS_TO_LEARN = 2.5, 0.75, 14
# A group that comes in batches must stay away for this many times its longest pause.
_PAUSES = 2
# A group is back when it has this part of its usual share of a window's rows. A stray row is no return.
_BACK = 0.25
# What a window has beyond this many times the usual number, and this many more, is a burst and sets no habit.
_BURST_FACTOR, _BURST_PEOPLE = 3, 20
# The cycles that a group's rows follow, for each length of window: how many parts they have, and how many a day.
_CYCLES = {"day": {"weekday": (7, 1)}, "hour": {"weekday": (7, 1), "hour": (24, 24)}}
# A window may count for this many times the traffic that is usual at its place in those cycles.
_CYCLE_SLACK = 1.5


@dataclass
class _Presence:
    """One value for each group. Sums have fading weights, and run up to the group's last window with rows."""

    people: Floats  # the group's
    steady_people: Floats  # the same, without bursts
    traffic: Floats  # everyone's rows
    days: Floats  # the length of the windows
    first_day: Floats
    absent_since: Floats  # a position
    missed: Floats  # everyone's rows since the group's last window
    missed_when_due: Floats  # those of them that came at times when the group usually has rows
    longest_pause: Floats  # in everyone's rows
    last_outage: Floats


class Absence:
    check = GROUP_VANISHED
    lists: tuple[str, ...] = ("state_rows",)

    def __init__(self, monitor: Monitor, membership: Membership) -> None:
        self.membership = membership
        self.episodes: list[Episode] = []
        self._window_days = monitor.window_days
        self._decay = 0.5 ** (1 / max(_HALF_LIFE_DAYS / self._window_days, _SHORTEST_HALF_LIFE))
        # Rows without a known value are no group of people, and their end is good news.
        groups = membership.groups
        is_whole_segment = groups.is_whole & groups.is_in_segment
        self._watched = peers_of(groups, replace(monitor, reference={})).eligible | is_whole_segment
        # A blank segment that vanishes is a log that was mended.
        self._watched &= [None not in split_key(*key).segment[1] for key in groups.keys]
        # An estimated group has a part of nearly every row, so it cannot be missed.
        self._watched &= [not is_among(monitor.estimated, attributes) for attributes, _ in groups.keys]
        self._presence = _Presence(*np.zeros((len(fields(_Presence)), len(membership))))
        self._cycles = _CYCLES.get(monitor.window, {})
        # Group x part: `steady_people`, by the part of the cycle in which they came.
        self._habits = {name: np.zeros((len(membership), n_parts)) for name, (n_parts, _) in self._cycles.items()}

    def state(self) -> WatcherState:
        return WatcherState({}, vars(self._presence) | self._habits)

    def restore(self, state: WatcherState, episodes: list[Episode]) -> None:
        arrays = dict(state.by_group)
        self._habits = {name: arrays.pop(name) for name in self._cycles}
        self._presence, self.episodes = _Presence(**arrays), episodes

    def feed(self, block: WindowBlock) -> None:
        people = self.membership.total(block.totals.n_people).T
        traffic = block.totals.n_rows.sum(axis=0)
        for k in np.flatnonzero(traffic).tolist():
            self._step(block, k, people[k], traffic[k])

    def _step(self, block: WindowBlock, window: int, people: Floats, rows: float) -> None:
        past, position, day = self._presence, block.first + window, block.days[window]
        usual_number = self._window_days * ratio(past.steady_people, past.days)
        usual = np.minimum(rows * ratio(past.people, past.traffic), usual_number)
        rows_per_day = ratio(past.traffic, past.days)[EVERYONE]
        present = (people > 0) & (people + 1 >= TRICKLE * usual)
        for episode in still_open(self.episodes):
            gone = np.array([episode.group, *episode.explains])
            is_back = people[episode.group] > _BACK * rows * past.people[episode.group] / past.traffic[episode.group]
            if is_back and not block.has_lost_rows([episode.group])[window]:
                episode.resolve(position, RETURNED)
                # One outage is no habit, but a second as long is.
                back = gone[present[gone]]
                outage = past.missed[back]
                past.missed[back], past.last_outage[back] = np.minimum(outage, past.last_outage[back]), outage
            else:
                present[gone] = False
        known = past.people > 0
        np.copyto(past.first_day, day, where=~known & present)
        np.copyto(past.absent_since, position, where=known & (past.missed_when_due == 0))
        np.copyto(past.longest_pause, np.maximum(past.longest_pause, past.missed), where=present)
        np.copyto(past.people, past.people * self._decay + people, where=present)
        steady = np.minimum(people, _BURST_FACTOR * usual_number + _BURST_PEOPLE)
        np.copyto(past.steady_people, past.steady_people * self._decay + steady, where=present)
        np.copyto(past.days, past.days * self._decay + self._window_days, where=present)
        np.copyto(past.traffic, past.traffic * self._decay + past.missed + rows, where=present)
        parts = {name: int(day * per_day + 1e-6) % n_parts for name, (n_parts, per_day) in self._cycles.items()}
        for name, habit in self._habits.items():
            habit *= np.where(present, self._decay, 1)[:, None]
            habit[:, parts[name]] += steady * present
        if not (absent := known & ~present).any():
            past.missed[:] = past.missed_when_due[:] = 0
            return

        usual_rows = self._window_days * rows_per_day
        due_rows = _CYCLE_SLACK * usual_rows * self._activity(parts, day)
        past.missed = (past.missed + np.minimum(rows, np.maximum(due_rows, usual_rows))) * absent
        past.missed_when_due = (past.missed_when_due + np.minimum(rows, due_rows)) * absent
        shortest = np.where(day - past.first_day < _DAYS_TO_LEARN, _SHORTEST_AT_FIRST, _SHORTEST)
        is_long = past.missed_when_due >= np.maximum(shortest, _SHORTEST * self._window_days) * rows_per_day
        is_unlikely = past.people * np.log1p(ratio(past.missed, past.traffic)) > _SURPRISE
        vanished = self._watched & is_long & is_unlikely & (past.missed > _PAUSES * past.longest_pause)
        if vanished.any():
            self._open(vanished, position)

    def _activity(self, parts: dict[str, int], day: float) -> Floats:
        """Each group's usual rows at this weekday and hour, beside its average. It is 1 in the group's first week."""
        past = self._presence
        activity = np.ones(len(past.people))
        for name, habit in self._habits.items():
            activity *= habit.shape[1] * ratio(habit[:, parts[name]], past.steady_people)
        return np.where(day - past.first_day < 7, 1, activity)

    def _open(self, vanished: Bools, position: int) -> None:
        episodes = still_open(self.episodes)
        for episode in episodes:
            vanished[[episode.group, *episode.explains]] = False
        candidates = np.flatnonzero(vanished)
        widest_first = np.lexsort((-self._presence.people[candidates], self.membership.groups.depth[candidates]))
        for group in candidates[widest_first].tolist():
            if cause := next((episode for episode in episodes if self._goes_with(group, episode)), None):
                cause.explains = sorted([*cause.explains, group])
            else:
                episodes.append(Episode(group, int(self._presence.absent_since[group]), position))
                self.episodes.append(episodes[-1])

    def _goes_with(self, group: int, episode: Episode) -> bool:
        """Whether the group lies within the episode's, or vanished at the same time."""
        is_within = any(self.membership.groups.is_within(group, wider) for wider in [episode.group, *episode.explains])
        return bool(is_within or self._presence.absent_since[group] == episode.onset)
