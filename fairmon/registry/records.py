"""The registry's tables in the store, and the files that follow from them."""

import getpass
import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import uuid4

import pyarrow as pa

from fairmon.monitor.spare import write_whole
from fairmon.registry.layout import CARD_FILE, pointer_file, version_folder
from fairmon.report.cards import card_data, card_page
from fairmon.store.private import Store
from fairmon.store.published import publish

# A row of `models`, `model_checks` or `model_events`.
ModelRecord = dict[str, Any]
CANDIDATE, REJECTED, PROMOTED, RETIRED = "candidate", "rejected", "promoted", "retired"
PASSED, UNDECIDED, FAILED = "passed", "undecided", "failed"
ROLLED_BACK = "rolled back"
TRAINED, WAITING, HELD = "trained", "waiting", "held"
# The actor of whatever no person asked for.
FAIRMON = "fairmon"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A row of the table `retrainings`."""

    started_at: datetime
    actor: str
    model_version: str
    incident_id: str | None
    settings: str
    newest_window: datetime
    n_since_onset: int
    outcome: str = TRAINED
    version: int | None = None
    broken_inputs: list[str] = field(default_factory=list)
    reason: str | None = None


def stored_attempts(store: Store) -> list[Attempt]:
    return store.read(Attempt, "retrainings")


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown user"


def stored_models(store: Store) -> dict[int, ModelRecord]:
    rows = store.records("FROM own(models) ORDER BY version")
    return {row["version"]: row | {"monitor": store.monitor} for row in rows}


def stored_events(store: Store) -> list[ModelRecord]:
    """In the order in which they were added, which a clock that is put back does not change."""
    return store.records("FROM own(model_events)")


def switches(store: Store) -> list[ModelRecord]:
    """The events that changed which model serves, oldest first."""
    return [event for event in stored_events(store) if event["kind"] in (PROMOTED, ROLLED_BACK)]


def add_rows(store: Store, table: str, rows: list[ModelRecord]) -> None:
    if rows:
        plain = [{k: None if value != value else value for k, value in row.items() if k != "monitor"} for row in rows]
        store.append(table, pa.Table.from_pylist(plain))


def put_model(store: Store, model: ModelRecord) -> None:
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
        write_whole(pointer, json.dumps({"version": promoted[0]}), 0o640)
    else:
        pointer.unlink(missing_ok=True)
    for version, model in models.items():
        if (folder := version_folder(store.folder, store.monitor, version)).is_dir():
            write_whole(folder / CARD_FILE, card_page(card_data(model, events)).markdown(), 0o640)
    publish(store.connection, store.folder)
