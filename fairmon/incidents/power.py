"""The smallest drift that each group's volume could reveal in a month. This module is light on imports."""

from dataclasses import dataclass

from fairmon.config import Monitor
from fairmon.database import Connection, records
from fairmon.metrics.groups import group_name
from fairmon.sql import literal


@dataclass(frozen=True)
class Detectable:
    """What one check can see in one group of the newest model version."""

    check_name: str
    attributes: list[str]
    group_values: list[str | None]
    rows_per_month: float
    n_people: int  # behind these figures
    # The true ECCE, gap or ratio that opens an incident within a month, half of the time. None if no drift would.
    smallest: float | None
    is_ratio: bool
    tolerance: float

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)


def smallest_detectable(published: Connection, name: str, monitor: Monitor) -> list[Detectable]:
    """One entry for each check and group, in the order of the checks and then of the groups."""
    if monitor.score_check is None:
        return []
    sql = f"""
        SELECT attributes, group_values, max(n_people) AS people, max(tolerance) AS tolerance,
            sum(list_sum(state_rows)) AS n
        FROM group_totals JOIN (SELECT window_start, max(tolerance) AS tolerance FROM windows
            WHERE monitor = {literal(name)} GROUP BY ALL) USING (window_start)
        WHERE monitor = {literal(name)} AND window_start > (
            SELECT max(window_start) - INTERVAL 30 DAY FROM windows WHERE monitor = {literal(name)})
        GROUP BY ALL HAVING n > 0 ORDER BY ALL"""
    return [
        Detectable(
            monitor.score_check,
            row["attributes"],
            row["group_values"],
            row["n"],
            row["people"],
            row["tolerance"] + 1.6 / row["n"] ** 0.5,
            False,
            row["tolerance"],
        )
        for row in records(published, sql)
    ]
