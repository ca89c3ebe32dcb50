"""One check of one group, pooled over recent windows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.class_specs import checks_in_use
from fairmon.incidents.alerts.actions import Standing
from fairmon.incidents.incident import Incident
from fairmon.metrics.groups import group_name
from fairmon.metrics.segments import split_key
from fairmon.text import listing, plural

_MOST_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class RecentVerdict:
    """A row of the table `recent_verdicts`."""

    model_version: str
    first_window: datetime
    last_window: datetime
    n_windows: int | None = None  # those with rows; None until a store from an earlier release has had a run
    check_name: str
    attributes: list[str]
    group_values: list[str | None]
    status: str
    observed: float | None
    ci_low: float | None
    ci_high: float | None
    tolerance: float
    n: int
    cause: str
    reason: str
    group_rank: int  # within its check, from 0 for the worst
    class_name: str | None = None
    estimated: bool = False  # the group is known only as probabilities

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)

    @property
    def is_of_crossing(self) -> bool:
        return len(split_key(self.attributes, self.group_values).own[0]) > 1

    def is_about(self, incident: Incident) -> bool:
        """Whether it pools rows that the incident accounts for, whatever the class of either."""
        values = dict(zip(incident.attributes, incident.group_values, strict=True))
        shares_rows = all(values.get(k, v) == v for k, v in zip(self.attributes, self.group_values, strict=True))
        return (
            self.check_name == incident.check_name
            and (shares_rows or self.group in incident.explains)
            and self.first_window < (incident.resolved_window or datetime.max)
        )


def checks_of(verdicts: Sequence[RecentVerdict]) -> list[str]:
    return list(dict.fromkeys(verdict.check_name for verdict in verdicts))


def without_incident(verdicts: Sequence[RecentVerdict], standings: Sequence[Standing]) -> list[RecentVerdict]:
    """What one class loses another gains, so a fault stands for all classes while it alarms. Then only for its own."""

    def accounts_for(standing: Standing, verdict: RecentVerdict) -> bool:
        parts = standing.parts or [standing.incident]
        return any(verdict.is_about(p) and (standing.is_alarming or p.class_name == verdict.class_name) for p in parts)

    return [verdict for verdict in verdicts if not any(accounts_for(standing, verdict) for standing in standings)]


def _span(counts: Collection[int], monitor: Monitor) -> str:
    fewest, most = min(counts), max(counts)
    if not fewest:
        return "the last month"
    return f"the last {'' if fewest == most else f'{fewest:,} to '}{plural(most, monitor.window)}"


def describe_failing(verdicts: Sequence[RecentVerdict], monitor: Monitor) -> dict[str, str]:
    """A sentence for each check, on its verdicts that fail with no incident. It has no figure, so it may travel."""
    groups: dict[str, dict[str, int]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: (len(verdict.attributes), verdict.group_rank)):
        name = f"{verdict.group} in class {verdict.class_name}" if verdict.class_name else verdict.group
        groups.setdefault(verdict.check_name, {})[name] = verdict.n_windows or 0
    return {
        check: f"{check} fails over {_span(names.values(), monitor)} for {listing(list(names), _MOST_NAMED, str, '; ')}"
        + (
            ", though no incident has opened."
            if check in checks_in_use(monitor)
            else ". List it in checks, to get incidents."
        )
        for check, names in groups.items()
    }
