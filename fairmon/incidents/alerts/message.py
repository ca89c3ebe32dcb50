"""An alert."""

from dataclasses import dataclass
from datetime import datetime

from fairmon.incidents.alerts.text import inert
from fairmon.text import fingerprint

# The kinds that ask someone to act, and those that say there is no more need to.
ALARMS = ("opened", "reopened", "updated", "worsened", "unmuted", "summary", "failed", "model failed")
ALL_CLEARS = ("resolved", "withdrawn", "past", "quiet summary", "recovered")
# Paging services get these alone. What is "closed" is over without evidence that the problem has gone.
OPENS_PAGE = ("opened", "reopened", "updated", "worsened", "unmuted", "failed")
CLOSES_PAGE = ("resolved", "closed", "withdrawn", "recovered")
# These name every incident that needs an answer.
SUMMARIES = ("summary", "quiet summary")


@dataclass(frozen=True, kw_only=True)
class Alert:
    """A row of the table `alerts`."""

    alert_id: str
    created_at: datetime
    subject: str
    kind: str
    title: str
    body: str
    causes: list[str] | None = None  # the keys of an alarm's causes, or the ids of the incidents that it names
    summary_id: str | None = None


def compose(
    monitor: str,
    subject: str,
    kind: str,
    headline: str,
    lines: list[str],
    now: datetime,
    causes: list[str] | None = None,
) -> Alert:
    alert_id = fingerprint(monitor, subject, kind, now)
    title = inert(f"fairmon {monitor}: {headline}")
    body = "\n".join([*map(inert, lines), f"Alert id: {alert_id}"])
    return Alert(alert_id=alert_id, created_at=now, subject=subject, kind=kind, title=title, body=body, causes=causes)
