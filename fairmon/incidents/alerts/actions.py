"""The ledger of what people did about incidents, and where that leaves each one. Light on imports."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from math import isfinite
from typing import TYPE_CHECKING, Literal

from fairmon.incidents.incident import Incident, stored_incidents
from fairmon.incidents.same_fault import as_one, by_fault, is_story, leading
from fairmon.store.tables import MonitorTables

if TYPE_CHECKING:
    from fairmon.store.private import Store

# Only fairmon writes "lapsed": an accepted gap got worse.
Verb = Literal["acknowledged", "muted", "accepted", "reopened", "lapsed"]
STATES = ("open", "acknowledged", "muted", "accepted")
SILENCING = ("muted", "accepted")
# However narrow its interval, a gap must grow by this share to count as worse.
_LEAST_WORSENING = 0.1


@dataclass(frozen=True, kw_only=True)
class Action:
    """A row of the table `incident_actions`."""

    incident_id: str
    action: Verb
    actor: str
    reason: str
    acted_at: datetime
    ends_at: datetime | None = None
    level: float | None = None
    direction: str | None = None

    def describe(self) -> str:
        until = f" until {self.ends_at:%Y-%m-%d %H:%M}" if self.ends_at else ""
        level = "" if self.level is None else f" up to {self.level:.3g}"
        reason = f": {self.reason}" if self.reason else "."
        return f"{self.action.capitalize()}{level}{until} by {self.actor} on {self.acted_at:%Y-%m-%d}{reason}"


@dataclass(frozen=True)
class Standing:
    """An incident, with the action that is in force, and the mute or acceptance that ran out, if any."""

    incident: Incident
    action: Action | None = None
    expired: Action | None = None
    parts: Sequence[Incident] = ()  # if it stands for several checks or classes, each one's own

    @property
    def other_parts(self) -> list[Incident]:
        shown = leading(self.parts) if self.parts else None
        return [part for part in self.parts if part is not shown]

    @property
    def state(self) -> str:
        if self.incident.resolved_window:
            return "resolved"
        return self.action.action if self.action and self.action.action in STATES else "open"

    @property
    def is_alarming(self) -> bool:
        return self.state in ("open", "acknowledged")

    @property
    def is_silenced(self) -> bool:
        return self.state in SILENCING

    @property
    def has_outgrown_acceptance(self) -> bool:
        if self.state != "accepted" or not self.action or self.action.level is None:
            return False
        if self.parts and (leading(self.parts) is not self.parts[0] or is_story(self.parts)):
            return False  # The level may be that of another part. See subgroups.py for each one's own.
        # A calibration gap that changes sign is not the one that was justified.
        has_turned = self.incident.kind == "scores" and self.incident.direction != self.action.direction
        limit = self.incident.tolerance if has_turned else None
        return self.incident.clearly_worse_than(self.action.level if limit is None else limit)


def stored_standings(tables: MonitorTables, now: datetime, *, by_part: bool = False) -> list[Standing]:
    """Every incident of a monitor, from the store or the published file. A fault of several parts has one.

    With `by_part`, or while `tables` show one class, each part stands as the fault does that it is part of.
    """
    history: dict[str, list[Action]] = {}
    for action in tables.read(Action, "incident_actions", "ORDER BY number"):
        history.setdefault(action.incident_id, []).append(action)
    incidents = stored_incidents(tables)
    if by_part or tables.class_name is not None:
        return [_standing(found, history.get(found.fault_id, []), now) for found in incidents]
    return [
        replace(_standing(as_one(parts), history.get(key, []), now), parts=parts if len(parts) > 1 else ())
        for key, parts in by_fault(incidents).items()
    ]


def _standing(incident: Incident, history: list[Action], now: datetime) -> Standing:
    # Taking an incident on does not end its mute, so these are followed apart.
    attention: Action | None = None
    silence: Action | None = None
    for action in history:
        if action.action == "acknowledged":
            attention = action
        elif action.action in SILENCING:
            attention, silence = None, action
        else:
            attention, silence = action, None
    if silence and silence.ends_at and silence.ends_at <= now:
        return Standing(incident, attention, expired=silence)
    return Standing(incident, silence or attention)


def accepted_level(incident: Incident) -> float | None:
    """The worst that the gap can be taken to be now. Noise in either estimate then cannot pass for worsening."""
    observed = incident.observed
    if observed is None or not isfinite(observed):
        return None
    grown = observed + _LEAST_WORSENING * (observed - incident.is_ratio)
    far_end = incident.observed_low if incident.smaller_is_worse else incident.observed_high
    levels = [level for level in (grown, far_end, incident.tolerance) if level is not None and isfinite(level)]
    return max(min(levels), 0) if incident.smaller_is_worse else max(levels)


def record(store: "Store", action: Action) -> None:
    import pyarrow as pa

    number = store.value("SELECT count(*) + 1 FROM own(incident_actions)")
    store.append("incident_actions", pa.Table.from_pylist([asdict(action) | {"number": number}]))


def hand_on_answers(store: "Store", merged: Sequence[Incident], ongoing: Sequence[Incident], now: datetime) -> None:
    """Put what is in force for each merged incident on record for the one that goes on, unless that has a later word.

    `merged` are as they stood before they were merged.
    """
    for old in merged:
        actions = store.read(Action, "incident_actions", "ORDER BY number")
        answer = _standing(old, [action for action in actions if action.incident_id == old.incident_id], now).action
        if answer is None or answer.action not in STATES:
            continue
        answered_since = {action.incident_id for action in actions if action.acted_at > answer.acted_at}
        for heir in (new for new in ongoing if new.overlaps(old) and new.incident_id not in answered_since):
            # Nobody agreed to silence another group's gap, or the opposite one.
            if answer.action == "acknowledged" or (heir.group, heir.direction) == (old.group, old.direction):
                record(store, replace(answer, incident_id=heir.incident_id))
