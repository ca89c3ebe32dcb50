"""The newest steps, which `input_shift` does not judge while their inputs may still come."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

from fairmon.config import Monitor
from fairmon.config.inputs import input_step, step_length
from fairmon.store.private import Store

_LONGEST_WAIT = 7
# Shares of matched rows that differ by less than this are alike.
_SLACK = 0.03
_STEPS_FOR_THE_USUAL, _STEPS_TO_LEARN_FROM = 60, 7
_LATENESS = "days that features were late"


def first_unfinished(monitor: Monitor, now: datetime) -> datetime:
    """Steps that start after this are still too young. A morning is unlike a whole day, and a weekend unlike a week."""
    return now - min(step_length(monitor), timedelta(days=7)) + datetime.resolution


@dataclass(frozen=True)
class FeatureArrivals:
    """How the source `features` keeps up with the predictions. Its days are those of the log, and not of the clock."""

    matched: dict[datetime, float]  # each step's share of rows that have features, the newest first
    short: frozenset[datetime]  # the steps that have fewer than usual
    lateness: dict[datetime, int]  # for each step that a run saw arrive: for how many days it was short
    step: timedelta

    @classmethod
    def of(cls, store: Store, monitor: Monitor) -> "FeatureArrivals":
        shares = (
            f"SELECT date_trunc('{input_step(monitor)}', window_start)::TIMESTAMP, sum(n_matched) / sum(n_rows) "
            f"FROM own(join_coverage) WHERE source = 'features' AND n_rows > 0 GROUP BY 1 ORDER BY 1 DESC "
            f"LIMIT {_STEPS_FOR_THE_USUAL}"
        )
        matched: dict[datetime, float] = dict(store.tuples(shares)) if monitor.features else {}
        if not matched:
            return cls({}, frozenset(), {}, step_length(monitor))
        usual, newest = median([share for share in matched.values() if share] or [1]), max(matched)
        short = frozenset(start for start, share in matched.items() if share < usual - _SLACK)
        seen = json.loads(store.setting(_LATENESS) or "{}")
        lateness = {newest: 0} | {start: seen[str(start)] for start in matched if str(start) in seen}
        lateness |= {start: (newest - start).days + 1 for start in short}
        return cls(matched, short, lateness, step_length(monitor))

    def remember(self, store: Store) -> None:
        if self.matched:
            store.replace_setting(_LATENESS, json.dumps({str(start): n for start, n in sorted(self.lateness.items())}))

    @property
    def days_to_wait(self) -> int:
        """A day more than the features have lately taken, once that is known."""
        known = self._of_complete_steps
        return min(max(known) + 1, _LONGEST_WAIT) if len(known) >= _STEPS_TO_LEARN_FROM else _LONGEST_WAIT

    @property
    def first_awaited(self) -> datetime | None:
        """The first step that the features have yet to catch up with. After the wait, its rows are missing."""
        best_later, first, longest = 0.0, None, max(self._of_complete_steps, default=0)
        for start, share in self.matched.items():
            waited = self.lateness.get(start, 0) - self.step.days
            # Once a later step has as many, the rest are not just late, unless some have been as late before.
            may_come = not best_later or best_later < share - _SLACK or waited < longest
            if start in self.short and waited < self.days_to_wait and may_come:
                first = start
            best_later = max(best_later, share)
        return first

    @property
    def _of_complete_steps(self) -> list[int]:
        return [days for start, days in self.lateness.items() if start not in self.short]
