"""The registry's tables in the store, and the files that follow from them."""

import getpass
import json
from datetime import datetime
from typing import Any
from uuid import uuid4

import pyarrow as pa

from fairmon.registry.layout import CARD_FILE, pointer_file, replace_file, version_folder
from fairmon.report.cards import markdown
from fairmon.store.private import Store
from fairmon.store.published import publish

Row = dict[str, Any]
CANDIDATE, REJECTED, PROMOTED, RETIRED = "candidate", "rejected", "promoted", "retired"
PASSED, UNDECIDED, FAILED = "passed", "undecided", "failed"
ROLLED_BACK = "rolled back"
# The actor of whatever no person asked for.
FAIRMON = "fairmon"


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown user"


def stored_models(store: Store) -> dict[int, Row]:
    return {row["version"]: row for row in store.records("FROM models WHERE monitor = $monitor ORDER BY version")}


def stored_events(store: Store) -> list[Row]:
    return store.records("FROM model_events WHERE monitor = $monitor ORDER BY rowid")


def switches(store: Store) -> list[Row]:
    """The events that changed which model serves, oldest first."""
    return [event for event in stored_events(store) if event["kind"] in (PROMOTED, ROLLED_BACK)]


def add_rows(store: Store, table: str, rows: list[Row]) -> None:
    if rows:
        plain = [{k: None if value != value else value for k, value in row.items() if k != "monitor"} for row in rows]
        store.append(table, pa.Table.from_pylist(plain))


def put_model(store: Store, model: Row) -> None:
    store.clear("models", "version = $version", version=model["version"])
    add_rows(store, "models", [model])


def add_event(store: Store, now: datetime, kind: str, version: int | None, text: str, **more: Any) -> None:
    """Each event is sent as an alert, so `text` must follow the privacy rule."""
    event = {"event_id": uuid4().hex[:12], "occurred_at": now, "kind": kind, "version": version, "text": text}
    add_rows(store, "model_events", [event | {"actor": FAIRMON} | more])


def publish_registry(store: Store) -> None:
    """Bring the pointer, the cards and audit.duckdb in line with the store. Doing it again changes nothing."""
    models, events, pointer = stored_models(store), stored_events(store), pointer_file(store.folder, store.monitor)
    promoted = [version for version, model in models.items() if model["status"] == PROMOTED]
    if promoted:
        replace_file(pointer, json.dumps({"version": promoted[0]}))
    else:
        pointer.unlink(missing_ok=True)
    for version, model in models.items():
        if (folder := version_folder(store.folder, store.monitor, version)).is_dir():
            replace_file(folder / CARD_FILE, markdown(model, events))
    publish(store.connection, store.folder)
