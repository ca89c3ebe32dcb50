"""Incidents wait for the rows that usually come late.

Where declines reach the log a day after approvals, the newest window always looks shifted. That shows as an incident
which melts away when rows are added to its windows. Each check learns how old such incidents get, and is then
reported as it stood before the windows of that age.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import product
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from pydantic import TypeAdapter

from fairmon.config import Monitor
from fairmon.config.watch import GROUP_VANISHED
from fairmon.incidents.calendar import window_end
from fairmon.incidents.incident import Incident
from fairmon.incidents.versions.lanes import Lane, n_rows

if TYPE_CHECKING:
    from fairmon.store.private import Store

_SETTING = "late rows"
# Lateness is remembered for this long, and for this many windows.
_MEMORY, _FEWEST_WINDOWS = timedelta(weeks=10), 8
# Rows may come this many times as late as they have before.
_PATIENCE = 1.25
# Until runs have watched a log for this long, they wait as long for a window that has under this share of its rows.
_FIRST_WAIT, _SHORT = timedelta(days=2), 0.9
_USUAL_WINDOWS = 28
# Detectors need this long to learn a log's habits. Only then can its late rows be seen to matter.
_YOUNG_LOG = timedelta(weeks=2)


class _Watch(NamedTuple):
    check: str
    group: str | None


@dataclass(frozen=True)
class _Young:
    """A recent incident, as a run saw it."""

    incident: Incident
    age: int  # the windows that follow the first which lacks rows
    n_rows: int  # everyone's, from its onset to its opening
    was_held: bool


@dataclass
class _Seen:
    first_run: datetime
    young: list[_Young] = field(default_factory=list)
    melted: list[_Young] = field(default_factory=list)
    waiting_checks: list[str] = field(default_factory=list)


_SEEN = TypeAdapter(_Seen)


def checks_that_wait(store: "Store") -> list[str]:
    """Those whose newest windows would open, end or change an incident, if they were taken as complete."""
    of_each_class = store.tuples(f"SELECT value FROM own(settings) WHERE starts_with(purpose, '{_SETTING}')")
    return sorted({check for (saved,) in of_each_class for check in _SEEN.validate_json(saved).waiting_checks})


class LateRows:
    def __init__(self, store: "Store", monitor: Monitor, lane: Lane, now: datetime) -> None:
        self._store, self._monitor, self._lane, self._now = store, monitor, lane, now
        saved = store.setting(store.of_class(_SETTING))
        self._seen = _SEEN.validate_json(saved) if saved else _Seen(now)

    @property
    def is_holding(self) -> bool:
        """Whether the stored incidents lack something that the totals show."""
        return bool(self._seen.waiting_checks)

    def settled(
        self, found: list[Incident], stored: Sequence[Incident], found_before: Callable[[datetime], list[Incident]]
    ) -> list[Incident]:
        """Each check's incidents as they stood before the windows that may still lack rows."""
        seen, starts = self._seen, self._lane.starts
        oldest = min(starts[-1] - _MEMORY, starts[-_FEWEST_WINDOWS:][0])
        melted = [*seen.melted, *(young for young in seen.young if self._has_melted(young, found))]
        seen.melted, seen.young = [young for young in melted if young.incident.opened_window >= oldest], []
        settled = []
        for watch in dict.fromkeys(map(_watch, found)):
            own = [incident for incident in found if _watch(incident) == watch]
            doubted = max(self._first_doubted(watch), _told_until(own, stored))
            if doubted <= starts[-1] and any((incident.resolved_window or doubted) >= doubted for incident in own):
                settled += [incident for incident in found_before(doubted) if _watch(incident) == watch]
            else:
                settled += own
            # One that is over had whole windows after it. If it melts, that was a repair and no habit.
            seen.young += [
                self._young(new, doubted) for new in own if new.opened_window >= oldest and not new.resolved_window
            ]
        seen.waiting_checks = sorted({i.check_name for i in (*found, *settled) if i not in found or i not in settled})
        self._store.replace_setting(self._store.of_class(_SETTING), _SEEN.dump_json(seen).decode())
        return settled

    def _young(self, incident: Incident, doubted: datetime) -> _Young:
        # A vanished group lacks its rows from the onset. Other evidence may have begun long before the late rows.
        first = incident.onset_window if incident.check_name == GROUP_VANISHED else incident.opened_window
        age = len(self._lane.starts) - 1 - self._lane.position(first)
        return _Young(incident, age, self._n_rows(incident), was_held=incident.opened_window >= doubted)

    def _has_melted(self, young: _Young, found: Sequence[Incident]) -> bool:
        old = young.incident
        is_there = any(old.is_same_problem(new) and new.opened_window <= old.opened_window for new in found)
        return not is_there and self._n_rows(old) > young.n_rows

    def _first_doubted(self, watch: _Watch) -> datetime:
        """The first window that may still lack rows which matter to it."""
        alike = [young for young in self._seen.melted if _watch(young.incident) == watch]
        # One that melted may have been an outage, unless it was expected to. Two are a habit.
        ages = sorted(young.age for young in alike for _ in range(1 + young.was_held))
        learnt = self._lane.starts[-1 - int(_PATIENCE * ages[-2]) :][0] if len(ages) > 1 else datetime.max
        second_window = window_end(self._lane.starts[0], self._monitor)
        is_learning = self._now < max(self._seen.first_run, second_window + _YOUNG_LOG) + _FIRST_WAIT
        return min(learnt, self._first_short(watch)) if is_learning else learnt

    def _first_short(self, watch: _Watch) -> datetime:
        """Among the windows that have just ended. One without a group is always short of that group's rows."""
        starts, windows = self._lane.starts, self._lane.windows
        first = len(starts)
        while first > 1 and window_end(starts[first - 1], self._monitor) > self._now - _FIRST_WAIT:
            first -= 1
        usual = median(map(n_rows, windows[:first][-_USUAL_WINDOWS:]))
        short = (k for k in range(first, len(starts)) if watch.group or n_rows(windows[k]) < _SHORT * usual)
        return next((starts[k] for k in short), datetime.max)

    def _n_rows(self, incident: Incident) -> int:
        first, last = self._lane.position(incident.onset_window), self._lane.position(incident.opened_window)
        return sum(map(n_rows, self._lane.windows[first : last + 1]))


def _watch(incident: Incident) -> _Watch:
    """One group's late rows are no reason to wait for another that has vanished."""
    return _Watch(incident.check_name, incident.group if incident.check_name == GROUP_VANISHED else None)


def _told_until(found: Sequence[Incident], stored: Sequence[Incident]) -> datetime:
    """Just after the last opening or ending that people know of. What they have been told is not taken back."""
    told = [datetime.min]
    for old, new in product(stored, found):
        if old.is_same_problem(new) and new.opened_window <= old.opened_window:
            told.append(new.resolved_window if old.resolved_window and new.resolved_window else new.opened_window)
    return max(told) + datetime.resolution
