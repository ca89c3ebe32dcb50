"""What earlier runs saw of a log or its labels: how far it reached, and how late it usually is."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from fairmon.incidents.calendar import Calendar

if TYPE_CHECKING:
    from fairmon.store.private import Store

# Labels are missed when this many are wanting.
LABELS_MISSED = 20
_ARRIVALS_KEPT = 8


@dataclass
class FeedProgress:
    reach: datetime  # the end of its newest window
    amount: int  # changes when something arrives
    arrived: datetime  # the run that last found something new
    checked: datetime  # the last run
    lag: timedelta  # how far behind the clock it is when all is well
    waits: list[timedelta] = field(default_factory=list)  # how long runs found nothing, before each recent arrival
    is_live: bool = False
    idle_days: int = 0  # since its last arrival, the later days on which a run found nothing new

    def follow(self, reach: datetime, amount: int, now: datetime, calendar: Calendar) -> None:
        if (reach, amount) != (self.reach, self.amount):
            self.waits = [*self.waits, calendar.busy_time(self.arrived, self.checked)][-_ARRIVALS_KEPT:]
            # One late arrival may only mean that the run came late. History is as old as it is.
            lag = min(now - reach, self.arrived - self.reach) if self.is_live else now - reach
            self.reach, self.amount, self.arrived, self.lag = reach, amount, now, max(lag, timedelta(0))
            self.idle_days = 0
        elif now.date() > self.checked.date():
            self.idle_days += 1
        self.checked = now

    @property
    def usual_wait(self) -> timedelta:
        """The longest wait may have been an outage, so the second longest counts, once there are two."""
        return min(sorted(self.waits)[-2:], default=timedelta(0))

    def overdue(self, calendar: Calendar) -> timedelta:
        return calendar.busy_time(min(self.reach, self.arrived), self.checked - self.lag)


_FEEDS = TypeAdapter(dict[str, FeedProgress])


def stored_feeds(store: "Store") -> dict[str, FeedProgress]:
    return _FEEDS.validate_json(store.setting("feeds") or "{}")


def save_feeds(store: "Store", feeds: dict[str, FeedProgress]) -> None:
    store.replace_setting("feeds", _FEEDS.dump_json(feeds).decode())
