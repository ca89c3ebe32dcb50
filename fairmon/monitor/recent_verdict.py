"""One check of one group, pooled over recent windows."""

from dataclasses import dataclass
from datetime import datetime

from fairmon.metrics.groups import group_name


@dataclass(frozen=True, kw_only=True)
class RecentVerdict:
    """A row of the table `recent_verdicts`."""

    model_version: str
    first_window: datetime
    last_window: datetime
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

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)
