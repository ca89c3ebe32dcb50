"""What keeps a monitor from seeing, so that a quiet report is not taken for a healthy one."""

from fairmon.monitor.health import Health
from fairmon.report.page import Badge, Callout

# The problems of a monitor's health that the period's figures and incidents may not show.
_GAPS = ("failed", "overdue", "partial", "blind", "failing")


def health_statements(health: Health) -> list[Badge]:
    """For the headline."""
    gaps = [text for state, text in health.problems.items() if state in _GAPS]
    return [Badge("inconclusive", f"The monitor needs attention: {'; '.join(gaps)}.")] if gaps else []


def health_callouts(health: Health, *, blinding: bool) -> list[Callout]:
    """For the blind spots that blind the whole monitor, or for the others."""
    if not (lines := [spot.text for spot in health.blind_spots if spot.is_blinding == blinding]):
        return []
    if blinding:
        return [Callout(Badge("inconclusive", "Cannot see"), "A quiet report proves nothing here", lines)]
    return [Callout(Badge("neutral", "Blind spots"), "What the monitor cannot see now", lines)]
