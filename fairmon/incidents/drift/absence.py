"""Groups that vanish from a log that goes on.

Absence is measured in the other groups' rows, so nights and weekends on which nobody has rows count for nothing.
"""

from dataclasses import replace

import numpy as np

from fairmon.auditing.verdicts.judge import peers_of
from fairmon.config import Monitor
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.config.watch import GROUP_VANISHED
from fairmon.incidents.drift.block import Block, Layout
from fairmon.incidents.drift.episode import Episode, State
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import ANY

_HALF_LIFE_DAYS, _SHORTEST_HALF_LIFE = 28, 4
# Minus the log of the chance of so long an absence, were the group's share unchanged.
_SURPRISE = 20
# The shortest absence, in days of usual traffic: longer than a weekend, until two weeks have shown the group's habits.
_SHORTEST_AT_FIRST, _SHORTEST, _DAYS_TO_LEARN = 2.5, 0.75, 14
# A group that comes in batches must stay away for this many times its longest pause.
_PAUSES = 2
_FIELDS = (
    "people",  # the group's, with fading weights, up to its last window
    "traffic",  # everyone's rows, likewise
    "days",  # the length of the windows with rows, likewise
    "first_day",
    "absent_since",  # a position
    "missed",  # everyone's rows since the group's last window
    "longest_pause",
    "last_outage",
)


class Absence:
    check = GROUP_VANISHED
    columns: tuple[str, ...] = ("n_people", "state_rows")

    def __init__(self, monitor: Monitor, layout: Layout) -> None:
        self.layout = layout
        self.episodes: list[Episode] = []
        self._window_days = WINDOWS_PER_YEAR["day"] / WINDOWS_PER_YEAR[monitor.window]
        self._decay = 0.5 ** (1 / max(_HALF_LIFE_DAYS / self._window_days, _SHORTEST_HALF_LIFE))
        # Rows without a known value are no group of people, and their end is good news.
        self._watched = peers_of(layout.groups, replace(monitor, reference={})).eligible
        self._table = np.zeros((len(_FIELDS), len(layout)))

    @property
    def open(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.resolved is None]

    def state(self) -> State:
        return State({}, {"table": self._table.T}, self.open)

    def restore(self, state: State) -> None:
        self._table, self.episodes = state.by_group["table"].T.copy(), state.episodes

    def feed(self, block: Block) -> None:
        people = self.layout.total(block.columns["n_people"][..., 0]).T
        traffic = block.columns["state_rows"].sum(axis=(0, 2))
        for k in np.flatnonzero(traffic).tolist():
            self._step(block.first + k, block.days[k], people[k], traffic[k])

    def _step(self, position: int, day: float, present_people: Floats, rows: float) -> None:
        people, traffic, days, first_day, absent_since, missed, longest, last_outage = self._table
        present, known = present_people > 0, people > 0
        for episode in self.open:
            if present[episode.group]:
                episode.resolved = position
                # One outage is no habit, but a second as long is.
                gone = [episode.group, *(g for g in episode.explains if present[g])]
                missed[gone], last_outage[gone] = np.minimum(missed[gone], last_outage[gone]), missed[gone]
        np.copyto(first_day, day, where=~known & present)
        np.copyto(absent_since, position, where=known & (missed == 0))
        np.copyto(longest, np.maximum(longest, missed), where=present)
        np.copyto(people, people * self._decay + present_people, where=present)
        np.copyto(days, days * self._decay + self._window_days, where=present)
        np.copyto(traffic, traffic * self._decay + missed + rows, where=present)
        missed[:] = (missed + rows) * (known & ~present)
        if not missed.any():
            return

        shortest = np.where(day - first_day < _DAYS_TO_LEARN, _SHORTEST_AT_FIRST, _SHORTEST)
        is_long = missed >= np.maximum(shortest, _SHORTEST * self._window_days) * ratio(traffic[0], days[0])
        is_unlikely = people * np.log1p(ratio(missed, traffic)) > _SURPRISE
        vanished = self._watched & is_long & is_unlikely & (missed > _PAUSES * longest)
        if vanished.any():
            self._explain(vanished, position)

    def _explain(self, vanished: Bools, position: int) -> None:
        people, absent_since = (self._table[_FIELDS.index(name)] for name in ("people", "absent_since"))
        for episode in self.open:
            vanished[[episode.group, *episode.explains]] = False
        candidates = np.flatnonzero(vanished)
        for group in candidates[np.lexsort((-people[candidates], self.layout.depth[candidates]))].tolist():
            cause = next((episode for episode in self.open if self._goes_with(group, episode)), None)
            if cause:
                cause.explains = sorted([*cause.explains, group])
            else:
                self.episodes.append(Episode(group, int(absent_since[group]), position))

    def _goes_with(self, group: int, episode: Episode) -> bool:
        """Whether the group lies within the episode's, or vanished at the same time."""
        codes, absent_since = self.layout.groups.codes, self._table[_FIELDS.index("absent_since")]
        wider = codes[[episode.group, *episode.explains]]
        return bool(
            ((wider == ANY) | (wider == codes[group])).all(axis=1).any() or absent_since[group] == episode.onset
        )
