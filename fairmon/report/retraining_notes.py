"""What retraining asks of a person now. Light on imports."""

from shlex import quote

from fairmon.config.retrain import retrained_model
from fairmon.store.tables import MonitorTables

_RECOMMENDED = "SELECT version FROM own(models) WHERE recommended"
_HOLDS = """
WITH last_attempts AS (
    FROM own(retrainings) WHERE incident_id IN (SELECT incident_id FROM own(incidents) WHERE resolved_window IS NULL)
    QUALIFY started_at = max(started_at) OVER (PARTITION BY model_version)
)
SELECT DISTINCT reason FROM last_attempts WHERE outcome = 'held' ORDER BY ALL
"""


def retraining_notes(published: MonitorTables) -> list[str]:
    """Why retraining is on hold, and which retrained model to promote."""
    holds = [reason for (reason,) in published.tuples(_HOLDS)]
    return holds + [_recommendation(number, published.monitor) for (number,) in published.tuples(_RECOMMENDED)]


def _recommendation(number: int, monitor: str) -> str:
    name = retrained_model(number)
    return f"Recommended: {name}, the newest that passed the gate. {how_to_promote(number, monitor)}"


def how_to_promote(number: int, monitor: str) -> str:
    return f"To promote it: fairmon models promote {number} --monitor {quote(monitor)}"
