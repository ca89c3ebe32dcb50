"""`fairmon incidents`: list them, and put on record what was done about one."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from math import isfinite
from zoneinfo import ZoneInfo

from fairmon.cli.formats import print_csv, print_json
from fairmon.config import Monitor, Project, load_project
from fairmon.config.clock import local_now
from fairmon.config.durations import duration
from fairmon.errors import InputError
from fairmon.incidents.alerts.actions import Action, Standing, Verb, accepted_level, read_standings, record
from fairmon.incidents.incident import Incident, whole_id
from fairmon.report.terminal import paragraph
from fairmon.store.published import open_published, publish
from fairmon.text import plural

_VERBS: dict[str, Verb] = {
    "ack": "acknowledged",
    "acknowledge": "acknowledged",
    "mute": "muted",
    "accept": "accepted",
    "reopen": "reopened",
}


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config)
    monitors = {name: project.monitor(name) for name in arguments.monitor or project.monitors}
    with open_published(project.store) as published:
        standings = {name: read_standings(published, name, local_now(monitor)) for name, monitor in monitors.items()}
    if arguments.verb:
        _act(project, *_find(standings, arguments.id), arguments)
        return 0
    listed = {name: [s for s in found if arguments.all or s.state != "resolved"] for name, found in standings.items()}
    if arguments.format == "table":
        print("\n\n".join(_describe(name, monitors[name], found, arguments.all) for name, found in listed.items()))
        return 0
    rows = [{"monitor": name, **s.document(monitors[name])} for name, found in listed.items() for s in found]
    if arguments.format == "json":
        print_json(rows)
    elif rows:
        print_csv(list(rows[0]), [list(row.values()) for row in rows])
    return 0


def _describe(name: str, monitor: Monitor, standings: list[Standing], with_resolved: bool) -> str:
    noun = "incident" if with_resolved else "open incident"
    lines = [f"{name}: {plural(len(standings), noun) if standings else f'no {noun}'}."]
    for standing in standings:
        first, *rest = standing.describe(monitor)
        rest += [f"Next: {standing.incident.next_step(monitor)}"] if standing.is_alarming else []
        lines += [paragraph(first, indent=2, hanging=2), *(paragraph(line, indent=4) for line in rest)]
    return "\n".join(lines)


def _find(standings: dict[str, list[Standing]], given: str) -> tuple[str, str]:
    """The monitor and the whole id of an incident."""
    owner = {standing.incident.incident_id: name for name, found in standings.items() for standing in found}
    key = whole_id(given, owner, "`fairmon incidents` lists them.")
    return owner[key], key


def _act(project: Project, name: str, key: str, arguments: Namespace) -> None:
    from fairmon.monitor.prometheus import write_metrics
    from fairmon.registry.records import this_user
    from fairmon.store.private import open_store

    monitor, verb = project.monitor(name), _VERBS[arguments.verb]
    actor, reason = (arguments.by or this_user()).strip(), arguments.reason.strip()
    if not actor or not (reason or verb == "acknowledged"):
        raise InputError("--by and --reason go on record, so they cannot be blank.")
    ends_at = None if arguments.until is None else _end(arguments.until, monitor)
    with open_store(project.store, name) as store:
        # A run may have ended while this waited for the store.
        now = local_now(monitor)
        found = {s.incident.incident_id: s for s in read_standings(store.connection, name, now)}.get(key)
        if found is None or found.state == "resolved":
            raise InputError(f"Incident {key} has {'resolved' if found else 'been withdrawn'}, and needs no answer.")
        action = Action(incident_id=key, action=verb, actor=actor, reason=reason, acted_at=now, ends_at=ends_at)
        if verb == "accepted":
            action = replace(action, level=_level(found.incident, arguments.up_to), direction=found.incident.direction)
        record(store, action)
        publish(store.connection, store.folder)
    write_metrics(project, name)
    print(paragraph(f"Incident {key}, {found.incident.check_name} for {found.incident.group}. {action.describe()}"))
    if action.level is not None:
        size, side = found.incident.observed, "below" if found.incident.smaller_is_worse else "above"
        print(f"It stands at {size:.3g}, and alerts again once it is clearly {side} {action.level:.3g}.")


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
    now, end = local_now(monitor), None
    with suppress(InputError, OverflowError):
        end = now + duration(text, "--until")
    with suppress(ValueError):
        end = datetime.fromisoformat(text)
        end = end.astimezone(ZoneInfo(monitor.timezone)).replace(tzinfo=None) if end.tzinfo else end
    if end is None:
        raise InputError(
            f"--until: write a date, a time or a length, as in 2030-01-31, 2030-01-31T09:00 or 7d, not {text!r}."
        )
    if end <= now:
        raise InputError(f"--until: {end:%Y-%m-%d %H:%M} has passed. It is {now:%Y-%m-%d %H:%M} in {monitor.timezone}.")
    return end
