"""`fairmon incidents`: list them, and put on record what was done about one."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from math import inf, isfinite
from pathlib import Path
from typing import Any

import click

from fairmon.cli.formats import format_flag, print_as, say
from fairmon.cli.grammar import OneOf, by_flag, command, config_flag, given, monitors_flag
from fairmon.cli.monitors import chosen_monitors
from fairmon.cli.output import print_error
from fairmon.config import Monitor, Project, load_project
from fairmon.config.clock import local_now
from fairmon.config.dates import parse_time
from fairmon.config.durations import duration
from fairmon.errors import FairmonError, InputError
from fairmon.incidents.alerts.actions import Action, Standing, Verb, accepted_level, record, stored_standings
from fairmon.incidents.incident import Incident, stored_incidents, whole_id
from fairmon.incidents.wording import about
from fairmon.report.incident_list import incident_document, incident_item
from fairmon.report.page import Items, Page
from fairmon.store.exports import update_copies
from fairmon.store.layout import has_store
from fairmon.store.published import open_published, publish
from fairmon.store.tables import MonitorTables
from fairmon.text import plural

_VERBS: dict[str, Verb] = {
    "ack": "acknowledged",
    "acknowledge": "acknowledged",
    "mute": "muted",
    "accept": "accepted",
    "reopen": "reopened",
}
# What each answer needs, and what else it takes.
_FLAGS: dict[Verb, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "acknowledged": ((), ("reason", "by")),
    "muted": (("reason", "until"), ("by",)),
    "accepted": (("reason",), ("by", "until", "up_to")),
    "reopened": (("reason",), ("by",)),
}


@command
@click.argument("verb", metavar="[ACTION", type=OneOf(_VERBS), required=False)
@click.argument("incident_id", metavar="ID]", required=False)
@config_flag
@monitors_flag
@format_flag("json", "csv")
@click.option("--all", "with_resolved", is_flag=True, help="List resolved incidents too.")
@click.option("--reason", metavar="TEXT", help="Why, for the record. Only ack needs none.")
@by_flag
@click.option(
    "--until",
    metavar="WHEN",
    help="When a mute ends, or an acceptance is reviewed: a date, a time, or a length such as 7d.",
)
@click.option(
    "--up-to", metavar="GAP", type=float, help="The gap to accept. The default is the far end of its interval."
)
def incidents(
    verb: str | None,
    incident_id: str | None,
    config: Path,
    monitor_names: list[str] | None,
    form: str,
    with_resolved: bool,
    **answer: Any,
) -> int:
    """List incidents, or answer one. ID is an incident's id, or its first four characters or more.

    \b
    ack     say that you are working on it
    mute    silence it --until a date
    accept  accept a justified gap, which alerts again if it clearly worsens
    reopen  undo any of these
    """
    _check_answer(verb, incident_id, given(answer))
    project = load_project(config)
    monitors, status = chosen_monitors(project, monitor_names)
    if not monitors:
        return status
    if verb and incident_id:
        _act(project, *_find(project, list(monitors), incident_id), _VERBS[verb], **answer)
        return max(map(print_error, update_copies(project)), default=0)
    shown = {}
    with open_published(project.store) as published:
        for name, monitor in monitors.items():
            standings = stored_standings(MonitorTables.published(published, name), local_now(monitor))
            shown[name] = [standing for standing in standings if with_resolved or standing.state != "resolved"]
    rows = [{"monitor": name, **incident_document(s, monitors[name])} for name, found in shown.items() for s in found]
    if rows or form != "csv":
        print_as(
            form,
            lambda: Page.of(*(_listed(name, monitors[name], found, with_resolved) for name, found in shown.items())),
            json=lambda: rows,
            csv=lambda: (list(rows[0]), [list(row.values()) for row in rows]),
        )
    return status


def _check_answer(verb: str | None, incident_id: str | None, answer: dict[str, Any]) -> None:
    if verb and not incident_id:
        raise InputError(f"Name the incident, as in `fairmon incidents {verb} ID`.")
    needed, allowed = _FLAGS[_VERBS[verb]] if verb else ((), ())
    if lacking := [name for name in needed if name not in answer]:
        raise InputError(f"`fairmon incidents {verb}` needs --{lacking[0]}.")
    if stray := [name for name in answer if name not in (*needed, *allowed)]:
        raise InputError(f"`fairmon incidents{f' {verb}' if verb else ''}` takes no --{stray[0].replace('_', '-')}.")


def _listed(name: str, monitor: Monitor, standings: list[Standing], with_resolved: bool) -> Items:
    noun = "incident" if with_resolved else "open incident"
    items = [incident_item(standing, monitor, with_advice=standing.is_alarming) for standing in standings]
    return Items(items, f"{name}: {plural(len(standings), noun) if standings else f'no {noun}'}.")


def _find(project: Project, names: list[str], start: str) -> tuple[str, str]:
    """The monitor and the whole id of an incident. The store has it from the moment of its alert."""
    from fairmon.store.private import open_store

    if not has_store(project.store):
        raise InputError(f"There is no store in {project.store} yet. Make it with `fairmon run`.")
    owner: dict[str, str] = {}
    with suppress(FairmonError), open_published(project.store) as published:
        owner = {i.incident_id: n for n in names for i in stored_incidents(MonitorTables.published(published, n))}
    # Only an id that is not published yet is worth waiting for other monitors' stores.
    for name in () if any(key.startswith(start) for key in owner) else names:
        with open_store(project.store, name) as store:
            owner |= {incident.incident_id: name for incident in stored_incidents(store)}
        if start in owner:
            break
    key = whole_id(start, owner, "`fairmon incidents` lists them.")
    return owner[key], key


def _act(
    project: Project,
    name: str,
    key: str,
    verb: Verb,
    *,
    reason: str | None,
    by: str | None,
    until: str | None,
    up_to: float | None,
) -> None:
    from fairmon.monitor.prometheus import write_metrics
    from fairmon.registry.records import this_user
    from fairmon.store.private import open_store

    monitor = project.monitor(name)
    actor, reason = (by or this_user()).strip(), (reason or "").strip()
    if not actor or not (reason or verb == "acknowledged"):
        raise InputError("--by and --reason go on record, so they cannot be blank.")
    ends_at = None if until is None else _end(until, monitor)
    with open_store(project.store, name) as store:
        # A run may have ended while this waited for the store.
        now = local_now(monitor)
        key = next((i.part_of for i in stored_incidents(store) if i.incident_id == key and i.part_of), key)
        found = {s.incident.incident_id: s for s in stored_standings(store, now)}.get(key)
        if found is None or found.state == "resolved":
            raise InputError(f"Incident {key} has {'resolved' if found else 'been withdrawn'}, and needs no answer.")
        action = Action(incident_id=key, action=verb, actor=actor, reason=reason, acted_at=now, ends_at=ends_at)
        if verb == "accepted":
            level = _level(found.incident, up_to)
            level = level and min(level, _largest(found.incident, monitor))
            action = replace(action, level=level, direction=found.incident.direction)
        record(store, action)
        publish(store.connection, store.folder)
    write_metrics(project, name)
    say(f"Incident {key}, {about(found.incident)}. {action.describe()}")
    if others := [about(part) for part in found.other_parts if not part.resolved_window]:
        say(f"The answer also covers {'; '.join(others)}.")
    if action.level is not None and action.level != _largest(found.incident, monitor):
        size, side = found.incident.observed, "below" if found.incident.smaller_is_worse else "above"
        print(f"It stands at {size:.3g}, and alerts again once it is clearly {side} {action.level:.3g}.")


def _largest(incident: Incident, monitor: Monitor) -> float:
    """No gap between two shares is over 1."""
    is_in_deviations = incident.metric == "mean_score" or monitor.is_regression
    return inf if incident.is_ratio or (is_in_deviations and not incident.is_of_data) else 1


def _level(incident: Incident, asked: float | None) -> float | None:
    if asked is None:
        return accepted_level(incident)
    if incident.observed is None:
        raise InputError(f"--up-to: an incident of {incident.check_name} has no size.")
    if not isfinite(asked) or asked < 0:
        raise InputError(f"--up-to must be a gap or a ratio, such as {incident.observed:.3g}.")
    if incident.clearly_worse_than(asked):
        raise InputError(f"--up-to: at {incident.observed:.3g}, the gap is already clearly worse than {asked:g}.")
    return asked


def _end(text: str, monitor: Monitor) -> datetime:
    now = local_now(monitor)
    try:
        end = now + duration(text, "--until")
    except InputError:
        try:
            end = parse_time(text, "--until", monitor.timezone)
        except InputError as error:
            raise InputError(f"{error} A length such as 7d works too.") from None
    if end <= now:
        raise InputError(f"--until: {end:%Y-%m-%d %H:%M} has passed. It is {now:%Y-%m-%d %H:%M} in {monitor.timezone}.")
    return end
