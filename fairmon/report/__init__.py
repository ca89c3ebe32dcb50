"""Reports: one HTML file that works offline and prints well. `fairmon.report.page` builds any page in their look."""

from collections.abc import Sequence
from datetime import datetime
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairmon.config import Project


def write_monitor_report(
    project: "Project",
    names: Sequence[str] | None,
    path: str | PathLike[str],
    start: datetime | None = None,
    end: datetime | None = None,
) -> None:
    """For the monitors in `names`, or all: the windows that start from `start` and before `end`.

    Times without a zone are on each monitor's own clock. Only the published tables are read.
    """
    from fairmon.report.monitor import monitors_page

    monitors_page(project, names, start, end).write(path)
