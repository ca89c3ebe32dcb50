"""A monitor's account of rows, as its last run stored it."""

from fairmon.config.sources import ROLES
from fairmon.ingest.fates import Fate, RowCount
from fairmon.store.tables import MonitorTables


def read_row_counts(tables: MonitorTables) -> list[RowCount]:
    """In the order of the sources, then of the fates. A fate that no row has is left out."""
    roles, fates = list[str](ROLES), list[str](Fate)
    return sorted(tables.read(RowCount, "row_counts"), key=lambda row: (roles.index(row.source), fates.index(row.fate)))
