"""`fairmon erase`."""

import json
from pathlib import Path

import click

from fairmon.cli.grammar import (
    command,
    config_flag,
    monitors_flag,
)
from fairmon.config import Monitor, Project, load_project
from fairmon.config.clock import local_now
from fairmon.engines.stored.opening import open_rows
from fairmon.errors import InputError, suggestion
from fairmon.ingest.formats.text import open_text
from fairmon.monitor.erasure import erase as erase_rows
from fairmon.store.private import open_store, rewrite_store
from fairmon.store.published import open_published, publish
from fairmon.text import plural


@command
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--person", "by_person", is_flag=True, help="The ids are people's, not predictions'.")
@click.option("--file", metavar="FILE", type=Path, help="More ids, one to a line.")
@config_flag
@monitors_flag
def erase(
    ids: tuple[str, ...], by_person: bool, file: Path | None, config: Path, monitor_names: list[str] | None
) -> int:
    project, role = load_project(config, tolerant=True), "person" if by_person else "id"
    if file and not file.is_file():
        raise InputError(f"{file}: there is no such file.")
    written = [*ids, *(open_text(file) if file else ())]
    if not (keys := {key.strip() for key in written} - {""}):
        raise InputError("Give the ids to erase, or a file of them with --file.")
    monitors = _stored_monitors(project)
    for name in monitor_names or ():
        if name not in monitors:
            raise InputError(f"The store has no monitor {name!r}. {suggestion(name, monitors)}")
    if not (names := [name for name in monitor_names or monitors if getattr(monitors[name], role)]):
        raise InputError(f"No monitor has the key {role}, so no stored row has one.")
    an_id = "a person" if by_person else "an id. It must be written exactly as in the log; for people, add --person"
    for name in names:
        monitor = monitors[name]
        with open_store(project.store, name) as store:
            with store.transaction():
                rows = open_rows(store, monitor)
                n_rows = erase_rows(store, rows, keys, by_person=by_person, now=local_now(monitor))
            rows.release()
            publish(store.connection, store.folder)
            backups = rewrite_store(store) if name == names[-1] else []
        print(f"{name}: erased {plural(n_rows, 'row')}." if n_rows else f"{name}: no stored row has such {an_id}.")
    if backups:
        print(f"Deleted {plural(len(backups), 'backup')} of the store, which held those rows too.")
    print("From now on, no row with these ids is read.")
    print("The published results stay. Your own source files are untouched.")
    return 0


def _stored_monitors(project: Project) -> dict[str, Monitor]:
    """A monitor that has left the configuration still has its rows. Its last run says where they are."""
    with open_published(project.store) as published:
        last_runs = published.execute(
            "SELECT monitor, arg_max(configuration, run_id) FROM runs GROUP BY ALL ORDER BY ALL"
        ).fetchall()
    monitors = {}
    for name, text in last_runs:
        recorded = json.loads(text)
        keys = {key: recorded[key] for key in ("id", "person", "groups", "timezone", "master")}
        keys |= {key: recorded[key] and key for key in ("label", "decision")}
        keys["keep"] = (*recorded["keep"], *(recorded["retrain"] or {}).get("features", ()))
        monitors[name] = project.monitors.get(name) or Monitor(
            predictions="-", time="-", score="-", favorable=1, **keys
        )
    return monitors
