"""`fairmon erase`."""

from argparse import Namespace

from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.ingest.text import open_text
from fairmon.monitoring.clock import local_now
from fairmon.monitoring.erasure import erase
from fairmon.rows.engines import open_rows
from fairmon.store.private import open_store, rewrite_store
from fairmon.store.published import AUDIT_FILE, publish
from fairmon.terminal import plural


def execute(arguments: Namespace) -> int:
    project, role = load_project(arguments.config), "person" if arguments.person else "id"
    if arguments.file and not arguments.file.is_file():
        raise InputError(f"{arguments.file}: there is no such file.")
    written = [*arguments.keys, *(open_text(arguments.file) if arguments.file else ())]
    if not (keys := {key.strip() for key in written} - {""}):
        raise InputError("Give the ids to erase, or a file of them with --file.")
    names = [name for name in arguments.monitor or project.monitors if getattr(project.monitor(name), role)]
    if not names:
        raise InputError(f"No monitor has the key {role}, so no stored row has one.")
    if not (project.store / AUDIT_FILE).exists():
        raise InputError(f"There is no store in {project.store} yet.")
    for name in names:
        monitor = project.monitor(name)
        with open_store(project.store, name) as store:
            with store.transaction():
                rows = open_rows(store, monitor)
                n_rows = erase(store, rows, keys, by_person=arguments.person, now=local_now(monitor))
            rows.release()
            publish(store.connection, store.folder)
            backups = rewrite_store(store) if name == names[-1] else []
        print(f"{name}: erased {plural(n_rows, 'row')} of {plural(len(keys), role)}, which will never be read again.")
    if backups:
        print(f"Deleted {plural(len(backups), 'backup')} of the store, which held those rows too.")
    print("The published results stay. Your own source files are untouched.")
    return 0
