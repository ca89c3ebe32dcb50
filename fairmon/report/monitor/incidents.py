"""The incidents that touch a period, and what people did about them."""

from dataclasses import replace

from fairmon.config.clock import local_now
from fairmon.incidents import wording
from fairmon.incidents.alerts.actions import Action, Standing, stored_standings
from fairmon.incidents.disclosure import may_show_beside
from fairmon.incidents.incident import Incident, stored_incidents
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Badge, Block, Callout, Cell, Details, Section, Table
from fairmon.report.sections import words
from fairmon.text import joined, plural

_MOST_IN_FULL, _MOST_LISTED = 20, 300
# In the order of the report. An incident that ended without evidence of recovery is not "resolved".
_BADGES = {
    "open": Badge("fail", "Open"),
    "acknowledged": Badge("fail", "Open"),
    "awaiting evidence": Badge("fail", "Awaiting evidence"),
    "muted": Badge("fail", "Muted"),
    "accepted": Badge("inconclusive", "Accepted"),
    "ended": Badge("inconclusive", "Ended"),
    "resolved": Badge("neutral", "Resolved"),
}


class ReportedIncidents:
    def __init__(self, reported: ReportedPeriod, *, by_part: bool = False) -> None:
        self._reported = reported
        standings = stored_standings(reported.tables, local_now(reported.monitor), by_part=by_part)
        touching = [standing for standing in reversed(standings) if self._touches(standing.incident)]
        self.standings = sorted(touching, key=lambda standing: list(_BADGES).index(_state(standing)))
        self.all = [standing.incident for standing in self.standings]

    def _touches(self, incident: Incident) -> bool:
        # A log that has stopped is an incident after its last window.
        began = incident.onset_window < self._reported.end or self._reported.is_latest
        return began and (incident.resolved_window is None or incident.resolved_window > self._reported.start)

    def count(self, *states: str) -> int:
        return sum(_state(standing) in states for standing in self.standings)

    def callout(self, standing: Standing, *more: str) -> Callout:
        incident, monitor = standing.incident, self._reported.monitor
        text = wording.finding(incident, monitor, figures=self.may_show(incident))
        ending = f" {wording.all_clear(incident)}" if incident.is_all_clear else ""
        return Callout(badge_of(standing), _about(incident) + wording.under_versions(incident), [text + ending, *more])

    def section(self) -> Section:
        reported = self._reported
        actions = reported.tables.read(Action, "incident_actions", "ORDER BY number")
        blocks: list[Block] = [
            "An incident opens when evidence that adds up over windows shows a group beyond its tolerance. So it can "
            "find a short spell that the whole period's verdict averages away. States and sizes are as of the last run."
            if self.all
            else "No incident touches this period."
        ]
        ended: list[Block] = []
        for standing in self.standings[:_MOST_IN_FULL]:
            incident = standing.incident
            more = [f"Incident {incident.incident_id} opened in {reported.window_of(incident.opened_window)}."]
            if incident.part_of:
                more[0] += f" It is one fault with incident {incident.part_of}."
            if incident.explains:
                more[0] += f" It also explains {joined(incident.explains, 4)}."
            more += [
                self.describe_action(action, incident) for action in actions if action.incident_id == incident.fault_id
            ]
            (ended if incident.resolved_window else blocks).append(self.callout(standing, *more))
        if ended:
            blocks.append(Details(f"{plural(len(ended), 'incident')} that ended", ended))
        if rest := self.standings[_MOST_IN_FULL:]:
            blocks.append(self._table(f"{plural(len(rest), 'more incident')}", [(s.incident, _state(s)) for s in rest]))
        if withdrawn := list(filter(self._touches, stored_incidents(reported.tables, "withdrawn_incidents"))):
            summary = f"{plural(len(withdrawn), 'withdrawn incident')}, which corrected data or settings no longer show"
            blocks.append(self._table(summary, [(incident, "withdrawn") for incident in withdrawn]))
        return Section("Incidents", blocks)

    def _table(self, summary: str, entries: list[tuple[Incident, str]]) -> Details:
        when = self._reported.when
        rows: list[list[Cell]] = [
            [
                _about(i),
                state,
                when(i.onset_window),
                when(i.resolved_window) if i.resolved_window else "",
                i.incident_id,
            ]
            for i, state in entries[:_MOST_LISTED]
        ]
        note = "The table incidents has the rest." if len(entries) > _MOST_LISTED else ""
        return Details(summary, [Table(["Incident", "State", "Since about", "Ended", "Id"], rows, note=note)])

    def describe_action(self, action: Action, incident: Incident) -> str:
        return (action if self.may_show(incident) else replace(action, level=None)).describe()

    def may_show(self, incident: Incident) -> bool:
        return may_show_beside(incident, self._reported.pooled, self._reported.view.shown)


def badge_of(standing: Standing) -> Badge:
    return _BADGES[_state(standing)]


def _state(standing: Standing) -> str:
    incident = standing.incident
    if incident.resolved_window:
        return "resolved" if incident.is_all_clear else "ended"
    return "awaiting evidence" if incident.awaiting_evidence and standing.is_alarming else standing.state


def _about(incident: Incident) -> str:
    return f"{words.title(incident.check_name)}{wording.for_whom(incident)}"
