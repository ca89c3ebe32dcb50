"""Alerts about incidents. They follow from what is stored and what was said, so a crash loses none."""

from dataclasses import replace

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.incidents.alerts.actions import Action, Standing, record, stored_standings
from fairmon.incidents.alerts.message import ALARMS, Alert, compose
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.subgroups import worsened_part, worsened_subgroup
from fairmon.incidents.causes import are_one_story
from fairmon.incidents.disclosure import may_show_figures
from fairmon.incidents.incident import NOT_CONFIRMED, Incident, stored_incidents
from fairmon.incidents.same_fault import is_story
from fairmon.incidents.wording import about, all_clear, caveats, describe, next_step, other_parts
from fairmon.text import listing, plural

_MOST_SEPARATE_ALERTS = 3
_MOST_WITH_ADVICE = 5
_MOST_NAMED = 5
_HEADLINES = {
    "opened": "incident opened",
    "reopened": "incident open again",
    "updated": "incident has more findings",
    "worsened": "accepted incident has worsened",
    "unmuted": "incident still open",
    "resolved": "incident resolved",
    "closed": "incident closed with no all-clear",
    "withdrawn": "incident withdrawn",
    "past": "past incident found",
}

IncidentAlert = tuple[Alert, Incident]


class Notices:
    def __init__(self, outbox: Outbox, monitor: Monitor) -> None:
        self.outbox, self.monitor = outbox, monitor
        self.store, self.name, self.now = outbox.store, outbox.store.monitor, outbox.now

    def queue(self, *, is_backfill: bool) -> list[IncidentAlert]:
        """Queue what has not been said yet, and return it as events, in which each part of a story has its own."""
        self._end_outgrown_acceptances()
        standings = stored_standings(self.store, self.now)
        last = {subject: alerts[-1] for subject, alerts in self.outbox.history().items()}
        standing_alarms = {subject: alert for subject, alert in last.items() if alert.kind in ALARMS}
        news = [
            (self._alert(kind, standing, last.get(standing.incident.incident_id)), standing.incident)
            for standing in standings
            if (kind := _what_is_new(standing, last.get(standing.incident.incident_id)))
        ]
        current = {standing.incident.incident_id for standing in standings}
        withdrawn = {incident.incident_id: incident for incident in stored_incidents(self.store, "withdrawn_incidents")}
        news += [
            (self._alert("withdrawn", Standing(incident)), incident)
            for key, incident in withdrawn.items()
            if key not in current and key in standing_alarms
        ]
        alarming = [standing for standing in standings if standing.is_alarming]
        alerts = [alert for alert, _ in news]
        if len(alerts) > (1 if is_backfill else _MOST_SEPARATE_ALERTS) or any(a.kind == "past" for a in alerts):
            summary = self._summary(alarming, news)
            self.outbox.add(summary)
            alerts = [replace(alert, summary_id=summary.alert_id) for alert in alerts]
        for alert in alerts:
            self.outbox.add(alert)
        stories = {s.incident.incident_id: s for s in standings if is_story(s.parts)}
        return [
            event
            for alert, incident in news
            for event in _by_part(alert, stories.get(alert.subject), last.get(alert.subject)) or [(alert, incident)]
        ]

    def catch_up(self) -> None:
        """Tell each URL what it has missed, but for silenced incidents, and a failed run, which this run may mend."""
        standings = stored_standings(self.store, self.now)
        alarming = {s.incident.incident_id: s for s in standings if s.is_alarming}
        silenced = {s.incident.incident_id for s in standings if s.is_silenced}
        self.outbox.shared.stop_telling(silenced)
        for subject in (key for key, standing in alarming.items() if standing.incident.kind == "silence"):
            self.outbox.repeat_if_untold(subject)
        far_behind = []
        for receiver, untold in self.outbox.untold().items():
            missed = [a for a in untold if a.kind not in ALARMS or a.subject not in (*silenced, "run")]
            if len(incidents := [a for a in missed if a.subject in alarming and a.kind in ALARMS]) > 1:
                far_behind.append(receiver)
                missed = [alert for alert in missed if alert not in incidents]
            for alert in missed:
                self.outbox.address(alert, [receiver])
        if far_behind:
            self.outbox.add(self._summary(list(alarming.values()), []), far_behind)

    def _end_outgrown_acceptances(self) -> None:
        # On record, so that a gap which hovers at the accepted level alerts once.
        for standing in stored_standings(self.store, self.now):
            key, group = standing.incident.incident_id, standing.incident.group
            worse = group if standing.has_outgrown_acceptance else worsened_subgroup(self.store, standing)
            if worse := worse or worsened_part(self.store, standing):
                reason = f"The gap for {worse} is clearly worse than what was accepted."
                record(
                    self.store,
                    Action(incident_id=key, action="lapsed", actor="fairmon", reason=reason, acted_at=self.now),
                )

    def _alert(self, kind: str, standing: Standing, last: Alert | None = None) -> Alert:
        incident, key = standing.incident, standing.incident.incident_id
        if kind == "withdrawn":
            lines = [describe_withdrawal(incident)]
        elif incident.resolved_window:
            lines = [describe_end(incident, self.monitor)]
            lines += other_parts(incident, standing.other_parts, self.monitor) if is_story(standing.parts) else []
            if self._awaits_labels(standing):
                lines.append("The labels of that time are not all in yet. If they show harm, it opens again.")
        else:
            lines = [self._description(standing)]
            if kind == "updated":
                new = [part for part in _untold_parts(standing, last) if part in standing.other_parts]
                lines += [f"New: {self._in_full(part)}" for part in new[:_MOST_NAMED]]
            if kind == "worsened" and standing.action:
                lines.append(f"{standing.action.reason} So the acceptance has lapsed.")
            if kind == "unmuted" and standing.expired:
                lines.append(f"It was {standing.expired.action} until {standing.expired.ends_at:%Y-%m-%d %H:%M}.")
            lines += self._silenced_causes(incident)
            if incident.explains:
                lines.append(f"Overlapping groups that it explains: {_some(incident.explains)}.")
            lines += [f"Next: {next_step(incident, self.monitor, standing.other_parts)}"]
            lines += [f"To take it on: fairmon incidents ack {key}"]
        named = [part.incident_id for part in standing.parts] or None
        return compose(self.name, key, kind, f"{_HEADLINES[kind]}: {about(incident)}", lines, self.now, named)

    def _silenced_causes(self, incident: Incident) -> list[str]:
        """Harm pages by itself once its cause has been answered, and must still lead people to it."""
        return [
            f"The likely cause is incident {fault.incident.incident_id}, which is {fault.state}: {about(causes[0])}."
            for fault in ([] if incident.is_of_data else stored_standings(self.store, self.now))
            if fault.is_silenced
            and (causes := [p for p in fault.parts or [fault.incident] if p.is_of_data and are_one_story(p, incident)])
        ]

    def _awaits_labels(self, standing: Standing) -> bool:
        parts = standing.parts or [standing.incident]
        mended = [part.resolved_window for part in parts if part.kind == "input" and part.resolved_window]
        delay, is_judged = self.monitor.delay, any(part.kind == "scores" for part in parts)
        return bool(mended and delay and not is_judged and self.now < max(mended) + delay)

    def _summary(self, alarming: list[Standing], news: list[IncidentAlert]) -> Alert:
        lines = []
        for standing in sorted(alarming, key=lambda each: each.incident.severity, reverse=True):
            lines.append(self._description(standing))
            if len(alarming) <= _MOST_WITH_ADVICE:
                lines.append(f"Next: {next_step(standing.incident, self.monitor, standing.other_parts)}")
        for kind, label in {"resolved": "Resolved", "closed": "Closed, no all-clear", "withdrawn": "Withdrawn"}.items():
            if ended := [f"{i.incident_id} ({about(i)})" for alert, i in news if alert.kind == kind]:
                lines.append(f"{label}: {_some(ended)}.")
        if n_past := sum(alert.kind == "past" for alert, _ in news):
            lines.append(f"{plural(n_past, 'incident')} opened and resolved in the history that was just read.")
        lines.append("To see them all: fairmon incidents --all")
        headline = f"summary: {plural(len(alarming), 'open incident') if alarming else 'no incident needs an answer'}"
        # It is an alarm only for what it is the first to tell.
        is_news = not news or any(alert.kind in ALARMS for alert, _ in news)
        kind = "summary" if is_news else "quiet summary"
        named = [standing.incident.incident_id for standing in alarming]
        return compose(self.name, f"summary {self.now:%Y-%m-%d %H:%M:%S}", kind, headline, lines, self.now, named)

    def _description(self, standing: Standing) -> str:
        incident = standing.incident
        text = f"Incident {incident.incident_id}: {self._in_full(incident)}"
        return " ".join([text, *other_parts(incident, standing.other_parts, self.monitor)])

    def _in_full(self, incident: Incident) -> str:
        return describe(incident, self.monitor, figures=may_show_figures(incident, self.store, self.monitor))


def describe_end(incident: Incident, monitor: Monitor) -> str:
    assert incident.resolved_window
    verb = "resolved" if incident.is_all_clear else "closed"
    when = f"{monitor.window} of {show_window(incident.resolved_window, monitor)}"
    end = f"Incident {incident.incident_id} {verb} ({incident.resolution}) in the {when}: {about(incident)}."
    return " ".join([end, *([all_clear(incident)] if incident.resolution == NOT_CONFIRMED else caveats(incident))])


def describe_withdrawal(incident: Incident) -> str:
    return (
        f"Incident {incident.incident_id} is withdrawn: corrected data or settings no longer show it. "
        f"{about(incident)}. If its check was loosened or turned off, this is no all-clear."
    )


def _what_is_new(standing: Standing, last: Alert | None) -> str | None:
    if last is None:
        return "past" if standing.state == "resolved" else "opened"
    if standing.state == "resolved":
        if last.kind not in ALARMS:
            return "past" if _untold_parts(standing, last) else None
        return "resolved" if standing.incident.is_all_clear else "closed"
    if not standing.is_alarming:
        return None
    if last.kind not in ALARMS:
        # Nothing has shown yet that it is back.
        return None if standing.incident.awaiting_evidence else "reopened"
    if standing.action and standing.action.action == "lapsed" and last.created_at < standing.action.acted_at:
        return "worsened"
    if standing.expired and standing.expired.ends_at and last.created_at < standing.expired.ends_at:
        return "unmuted"
    return "updated" if _untold_parts(standing, last) else None


def _untold_parts(standing: Standing, last: Alert | None) -> list[Incident]:
    """Another class's side of a gap is no news. Another check's finding is."""
    told = (last and last.causes) or [standing.incident.incident_id]
    return [part for part in standing.parts if part.incident_id not in told] if is_story(standing.parts) else []


def _by_part(alert: Alert, story: Standing | None, last: Alert | None) -> list[IncidentAlert]:
    """A program that waits for an incident of one check must hear of it, whichever fault it is part of."""
    if story is None:
        return []
    if alert.kind in ("resolved", "closed"):
        return [(replace(alert, kind="resolved" if part.is_all_clear else "closed"), part) for part in story.parts]
    new = _untold_parts(story, last) if last else story.parts
    events = [(replace(alert, kind="past" if part.resolved_window else "opened"), part) for part in new]
    return events if alert.kind in ("opened", "past") else [(alert, story.incident), *events]


def _some(names: list[str]) -> str:
    # Group names hold commas.
    return listing(names, _MOST_NAMED, str, "; ")
