"""Compare a source with the ledger, to find what must be read."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from fairmon.config import Monitor
from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Feed, Role
from fairmon.errors import InputError
from fairmon.ingest.layout import layout_of
from fairmon.ingest.locations import Located, is_url, locate
from fairmon.ingest.reading import Delivery
from fairmon.monitor.loading.ledger import InputFile, Ledger
from fairmon.store.private import Store
from fairmon.text import listing


@dataclass
class Survey:
    reading: str
    deliveries: list[Delivery] = field(default_factory=list)
    located: dict[str, Located] = field(default_factory=dict)
    taken_out: list[InputFile] = field(default_factory=list)
    settings_changed: bool = False
    notes: list[str] = field(default_factory=list)


def query_name(role: Role) -> str:
    return f"the {role} query"


def survey(store: Store, monitor: Monitor, role: Role, ledger: Ledger, base: Path) -> Survey:
    feed, known, settings = monitor.feeds[role], ledger.current(role), _reading_settings(monitor, role)
    found = Survey(hashlib.sha256(settings.encode()).hexdigest()[:16])
    if feed.query:
        last = known.get(query_name(role))
        place = (last.sha256, last.cursor) if last and last.reading == found.reading else ()
        found.deliveries = [Delivery(ledger.new_id(), role, query_name(role), None, 0, *place)]
    else:
        found.located = locate_all(feed, base, store.folder)
    for name, file in found.located.items():
        same = known[name] if name in known and known[name].reading == found.reading else None
        if same is None or same.signature != file.signature:
            sha256 = same.sha256 if same else None
            found.deliveries.append(Delivery(ledger.new_id(), role, name, file.address, file.size, sha256))

    patterns = redact(listing(feed.path, most=len(feed.path)), *feed.path)
    is_new = store.replace_setting(f"{role} paths", patterns) != patterns
    if feed.path and not found.located:
        if is_new and role == "predictions":
            raise InputError(f"predictions: no file matches {patterns} in {base}.")
        found.notes.append(f"{role}: no file matches {patterns} {'any more' if known else 'yet'}.")
    if is_new:
        # A file that is there but no longer matches was taken out of the monitor on purpose.
        unmatched = (file for file in ledger.live(role) if file.path not in found.located)
        found.taken_out = [file for file in unmatched if _still_exists(file.path, feed, base)]
    if (before := store.replace_setting(f"{role} reading", settings)) not in (None, settings):
        found.settings_changed = True
        found.notes += _explain_change(role, json.loads(before or ""), json.loads(settings), ledger, found)
    return found


def locate_all(feed: Feed, base: Path, store: Path) -> dict[str, Located]:
    found: dict[str, tuple[str, Located]] = {}
    for template in feed.path:
        pattern = expand(template)
        try:
            files = locate(pattern, base, feed.options)
        except Exception as error:
            error.args = (redact(error, *feed.templates),)
            raise
        for file in files:
            if is_url(pattern):
                found[file.address] = redact(file.address, template), file
            elif not file.address.startswith(f"{store}{os.sep}"):
                name = Path(os.path.relpath(file.address, base)).as_posix()
                if pattern != template:
                    written = (
                        file.address if Path(pattern).is_absolute() else file.address.removeprefix(f"{base}{os.sep}")
                    )
                    name = redact(written, template)
                found[os.path.realpath(file.address)] = name, file
    return dict(sorted(found.values(), key=lambda named: named[0]))


def _still_exists(name: str, feed: Feed, base: Path) -> bool:
    if not is_url(name):
        return (base / os.path.expandvars(name)).is_file()
    # The options belong to the store that is configured now.
    same_store = any(name.partition("://")[0] == pattern.partition("://")[0] for pattern in feed.path)
    return same_store and bool(locate(os.path.expandvars(name), base, feed.options))


def _reading_settings(monitor: Monitor, role: Role) -> str:
    """A change to any of these changes what a file's rows are."""
    columns = layout_of(monitor, role).columns
    keys = ["decimal", "date_order", "bands"]
    keys += {"predictions": ["where", "raw_score"], "labels": ["missing_label", "positive"]}.get(role, [])
    keys += ["timezone"] if "label_time" in columns else []
    settings = {key: getattr(monitor, key) for key in keys}
    feed = monitor.feeds[role]
    return json.dumps({"columns": columns, "query": feed.query, "cursor": feed.cursor, **settings}, sort_keys=True)


def _explain_change(
    role: Role, before: dict[str, object], now: dict[str, object], ledger: Ledger, found: Survey
) -> list[str]:
    changed = ", ".join(key for key in now if before.get(key) != now[key]).replace("columns", "the columns to read")
    notes = [f"{role}: {changed} changed, so everything is read again."]
    names = {delivery.name for delivery in found.deliveries} | {file.path for file in found.taken_out}
    if gone := [f for f in ledger.live(role) if f.path not in names or (f.status == "rotated" and f.cursor is None)]:
        old, new = before["columns"], now["columns"]
        assert isinstance(old, dict) and isinstance(new, dict)
        lacking = [key for key in ("score", "decision", "weight") if key in new and key not in old]
        if lacking or (before.get("raw_score") and not now["raw_score"]):
            raise InputError(
                f"{(lacking or ['raw_score'])[0]} changed, but {len(gone)} file(s) are gone and cannot be read again, "
                "so their results would be lost. Restore them, or make the change under a new monitor name."
            )
        notes.append(f"{role}: {len(gone)} file(s) are gone, and their rows stay as they were first read.")
    return notes
