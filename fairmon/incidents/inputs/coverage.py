"""How far each kept feature is watched. This module is light on imports."""

from dataclasses import dataclass
from enum import StrEnum

from fairmon.store.tables import MonitorTables


class Coverage(StrEnum):
    WATCHED = "watched"
    ONLY_MISSING = "only missing values"
    ONLY_SIZE = "only missing values and size"
    NO_BASELINE = "no baseline"
    NOT_LOGGED = "not logged"


@dataclass(frozen=True)
class InputCoverage:
    """A row of the table `input_coverage`."""

    feature: str
    coverage: str


def stored_coverage(tables: MonitorTables) -> list[InputCoverage]:
    return tables.read(InputCoverage, "input_coverage")
