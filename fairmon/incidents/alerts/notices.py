"""Alerts about incidents and models. They follow from what is stored and what was said, so a crash loses none."""

from dataclasses import replace

from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.pooling import pool
from fairmon.config.clock import show_window
from fairmon.database import Connection
from fairmon.incidents.alerts.actions import Action, Standing, read_standings, record
from fairmon.incidents.alerts.message import ALARMS, Alert, compose
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.receivers import Receiver
from fairmon.incidents.alerts.text import some
from fairmon.incidents.incident import Incident, read_incidents
from fairmon.text import plural

_MOST_SEPARATE_ALERTS = 3
_MOST_WITH_ADVICE = 5
_HEADLINES = {
    "opened": "incident opened",
    "reopened": "incident open again",
    "worsened": "accepted incident has worsened",
    "unmuted": "incident still open",
    "resolved": "incident resolved",
    "withdrawn": "incident withdrawn",
    "past": "past incident found",
}


class Notices:
    def __init__(self, outbox: Outbox, published: Connection) -> None:
        self.outbox, self.published = outbox, published
        self.store, self.monitor, self.now = outbox.store, outbox.monitor, outbox.now
        self.name = self.store.monitor

    def queue(self, *, is_backfill: bool) -> list[tuple[Alert, Incident]]:
        """Queue what has not been said yet, and return it."""
        self._end_outgrown_acceptances()
        standings, history = read_standings(self.store.connection, self.name, self.now), self.outbox.history()
        last = {subject: alerts[-1] for subject, alerts in history.items()}
        news = [
            (self._alert(kind, standing), standing.incident)
            for standing in standings
            if (kind := _what_is_new(standing, last.get(standing.incident.incident_id)))
        ]
        current = {standing.incident.incident_id for standing in standings}
        withdrawn = {i.incident_id: i for i in read_incidents(self.store.connection, self.name, "withdrawn_incidents")}
        news += [
            (self._alert("withdrawn", Standing(incident)), incident)
            for key, incident in withdrawn.items()
            if key not in current and key in last and last[key].kind in ALARMS
        ]
        alarming = [standing.incident for standing in standings if standing.is_alarming]
        newcomers = self.outbox.enrol()
        alerts = [alert for alert, _ in news]
        if len(alerts) > (1 if is_backfill else _MOST_SEPARATE_ALERTS) or any(a.kind == "past" for a in alerts):
            summary = self._summary(alarming, news)
            self.outbox.add(summary)
            alerts = [replace(alert, summary_id=summary.alert_id) for alert in alerts]
        else:
            told_now = {alert.subject for alert in alerts}
            self._catch_up(newcomers, [i for i in alarming if i.incident_id not in told_now], last)
        for alert in alerts:
            self.outbox.add(alert)
        return news

    def _end_outgrown_acceptances(self) -> None:
        # On record, so that a gap which hovers at the accepted level alerts once.
        for standing in read_standings(self.store.connection, self.name, self.now):
            if standing.has_outgrown_acceptance:
                key, reason = standing.incident.incident_id, "The gap is clearly worse than what was accepted."
                record(
                    self.store,
                    Action(incident_id=key, action="lapsed", actor="fairmon", reason=reason, acted_at=self.now),
                )

    def _catch_up(self, newcomers: list[Receiver], incidents: list[Incident], last: dict[str, Alert]) -> None:
        """A URL that was added, or corrected, hears of what is open."""
        if newcomers and len(incidents) > 1:
            self.outbox.add(self._summary(incidents, []), newcomers)
        elif incidents:
            self.outbox.address(last[incidents[0].incident_id], newcomers)

    def _alert(self, kind: str, standing: Standing) -> Alert:
        incident, key = standing.incident, standing.incident.incident_id
        if kind == "withdrawn":
            lines = [f"Incident {key} is withdrawn: corrected data or settings no longer show it. {_about(incident)}."]
        elif incident.resolved_window:
            lines = [self._resolution(incident)]
        else:
            lines = [f"Incident {key}: {self._description(incident)}"]
            if kind == "worsened":
                lines.append("It is clearly worse than what was accepted, so the acceptance has lapsed.")
            if kind == "unmuted" and standing.expired:
                lines.append(f"It was {standing.expired.action} until {standing.expired.ends_at:%Y-%m-%d %H:%M}.")
            if incident.explains:
                lines.append(f"Overlapping groups that it explains: {some(incident.explains)}.")
            lines += [f"Next: {incident.next_step(self.monitor)}", f"To take it on: fairmon incidents ack {key}"]
        return compose(self.name, key, kind, f"{_HEADLINES[kind]}: {_about(incident)}", lines, self.now)

    def _summary(self, alarming: list[Incident], news: list[tuple[Alert, Incident]]) -> Alert:
        lines = []
        for incident in sorted(alarming, key=_severity, reverse=True):
            lines += [f"Incident {incident.incident_id}: {self._description(incident)}"]
            lines += [f"Next: {incident.next_step(self.monitor)}"] if len(alarming) <= _MOST_WITH_ADVICE else []
        for kind, label in (("resolved", "Resolved"), ("withdrawn", "Withdrawn")):
            if ended := [f"{i.incident_id} ({_about(i)})" for alert, i in news if alert.kind == kind]:
                lines.append(f"{label}: {some(ended)}.")
        if n_past := sum(alert.kind == "past" for alert, _ in news):
            lines.append(f"{plural(n_past, 'incident')} opened and resolved in the history that was just read.")
        lines.append("To see them all: fairmon incidents --all")
        headline = f"summary: {plural(len(alarming), 'open incident') if alarming else 'no incident needs an answer'}"
        # It pages only for what it is the first to tell.
        is_news = not news or any(alert.kind in ALARMS for alert, _ in news)
        kind = "summary" if is_news else "quiet summary"
        return compose(self.name, f"summary {self.now:%Y-%m-%d %H:%M:%S}", kind, headline, lines, self.now)

    def _resolution(self, incident: Incident) -> str:
        assert incident.resolved_window
        when = f"{self.monitor.window} of {show_window(incident.resolved_window, self.monitor)}"
        return f"Incident {incident.incident_id} resolved ({incident.resolution}) in the {when}: {_about(incident)}."

    def _description(self, incident: Incident) -> str:
        return incident.describe(self.monitor, figures=self._may_show_figures(incident))

    def _may_show_figures(self, incident: Incident) -> bool:
        if incident.observed is None or incident.n_people < self.monitor.min_cell:
            return False
        pooled = pool(self.published, self.name, self.monitor, start=incident.onset_window)
        if pooled is None:
            return False
        groups = pooled.judgement.groups
        shown = disclose(pooled.measured, pooled.judgement, self.monitor.min_cell)
        may = shown.metric(incident.metric or incident.check_name) if incident.kind != "shift" else shown.tiers["rows"]
        allowed = {
            name
            for name, part, ok in zip(groups.names, groups.part, may, strict=True)
            if ok and (pooled.periods[part].model_version or "") == incident.model_version
        }
        return {incident.group, incident.reference or incident.group} <= allowed


def queue_model_events(outbox: Outbox) -> list[Alert]:
    """One alert for each thing that happened to a model."""
    store, alerts = outbox.store, []
    for event in store.records(
        "FROM model_events WHERE monitor = $monitor AND 'model ' || event_id NOT IN "
        "(SELECT subject FROM alerts WHERE monitor = $monitor) ORDER BY occurred_at, rowid"
    ):
        what = "retraining" if event["version"] is None else f"model v{event['version']}"
        subject, kind = f"model {event['event_id']}", f"model {event['kind']}"
        alerts.append(compose(store.monitor, subject, kind, f"{what} {event['kind']}", [event["text"]], outbox.now))
        outbox.add(alerts[-1])
    return alerts


def _what_is_new(standing: Standing, last: Alert | None) -> str | None:
    if last is None:
        return "past" if standing.state == "resolved" else "opened"
    if standing.state == "resolved":
        return "resolved" if last.kind in ALARMS else None
    if not standing.is_alarming:
        return None
    if last.kind not in ALARMS:
        return "reopened"
    if standing.action and standing.action.action == "lapsed" and last.created_at < standing.action.acted_at:
        return "worsened"
    if standing.expired and standing.expired.ends_at and last.created_at < standing.expired.ends_at:
        return "unmuted"
    return None


def _about(incident: Incident) -> str:
    return f"{incident.check_name} for {incident.group}"


def _severity(incident: Incident) -> float:
    """How many times its tolerance a gap is. Silence comes first, since it hides everything else."""
    if incident.observed is None or incident.tolerance is None:
        return float("inf")
    none = float(incident.is_ratio)
    return abs(incident.observed - none) / max(abs(incident.tolerance - none), 1e-9)
