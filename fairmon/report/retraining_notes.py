"""What retraining asks of a person now. Light on imports."""

import json
from shlex import quote

from fairmon.config.retrain import retrained_model
from fairmon.store.tables import MonitorTables

_RECOMMENDED = "SELECT version, model_version, card FROM own(models) WHERE recommended"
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
    return holds + [_recommendation(published.monitor, *row) for row in published.tuples(_RECOMMENDED)]


def _recommendation(monitor: str, number: int, model_version: str, card: str) -> str:
    text = f"Recommended: {retrained_model(number)}, the newest that passed the gate."
    if promoted := json.loads(card).get("not_compared_with"):
        text += f" {not_compared(model_version, promoted)}"
    return f"{text} {how_to_promote(number, monitor)}"


def not_compared(model_version: str, promoted: int) -> str:
    return (
        f"It was compared with model version {model_version or '(unnamed)'} only, which the log does not show to be "
        f"the promoted one, {retrained_model(promoted)}."
    )


def how_to_promote(number: int, monitor: str) -> str:
    return f"To promote it: fairmon models promote {number} --monitor {quote(monitor)}"
