"""The groups that prediction_shift cannot watch yet. This module is light on imports."""

from dataclasses import dataclass

from fairmon.metrics.groups import group_name
from fairmon.store.tables import MonitorTables

# A group is compared with its baseline once that has this many rows.
FEWEST_BASELINE_ROWS = 100


@dataclass(frozen=True)
class MissingBaseline:
    """A row of the table `missing_baselines`."""

    attributes: list[str]
    group_values: list[str | None]

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)


def groups_without_baseline(tables: MonitorTables) -> list[MissingBaseline]:
    """The widest first, so everyone leads if nothing at all is watched."""
    return tables.read(MissingBaseline, "missing_baselines", "ORDER BY len(attributes), attributes, group_values")
