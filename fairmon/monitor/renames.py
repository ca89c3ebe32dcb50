"""A monitor's history under an earlier name."""

from dataclasses import dataclass

from fairmon.config import Project
from fairmon.sql import literal, literals, query
from fairmon.store.tables import MonitorTables


@dataclass(frozen=True)
class PossibleRename:
    earlier_name: str
    has_answers: bool

    @property
    def text(self) -> str:
        lost = ", with the acceptances and mutes that are on record for it" if self.has_answers else ""
        return (
            f"The store has the history of a monitor that is gone, {self.earlier_name}{lost}. If this is that "
            f'monitor under a new name, add renamed_from = "{self.earlier_name}" to keep it.'
        )


def possible_renames(tables: MonitorTables, project: Project) -> list[PossibleRename]:
    """Monitors that left the configuration as this one came."""
    sql = query("possible_renames", monitor=literal(tables.monitor), configured=literals(project.names))
    return [PossibleRename(*row) for row in tables.tuples(sql)]
