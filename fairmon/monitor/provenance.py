"""Record each run, so that any published number can be traced to it."""

import hashlib
import json
from dataclasses import asdict, fields
from datetime import datetime
from importlib.metadata import version

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.options import AuditSpec
from fairmon.config.secrets import redact
from fairmon.errors import InputError
from fairmon.monitor.loading.vocabulary import Meanings
from fairmon.store.private import Store

# Expired windows cannot be computed again, and results under two values of these cannot stand side by side.
_FIXED_BY_EXPIRY = ("groups", "crossings", "bands", "window", "timezone", "raw_score")


def next_run_id(store: Store) -> int:
    return int(store.records("SELECT coalesce(max(run_id), 0) + 1 AS n FROM runs WHERE monitor = $monitor")[0]["n"])


def record_run(store: Store, monitor: Monitor, run_id: int, now: datetime, **counts: int) -> None:
    configuration = json.dumps(_without_secrets(monitor), sort_keys=True, default=str)
    record = {
        "run_id": run_id,
        "run_at": now,
        "fairmon_version": version("fairmon"),
        "configuration": configuration,
        "configuration_sha256": hashlib.sha256(configuration.encode()).hexdigest(),
    }
    store.append("runs", pa.Table.from_pylist([record | counts]))


def what_changed(store: Store, monitor: Monitor, meanings: Meanings) -> list[str]:
    """The settings that have changed since the stored windows were computed."""
    keys = [key.name for key in fields(AuditSpec) if key.name != "min_cell"]
    keys += ["window", "timezone", "label_delay", "missing_label"]
    settings = json.dumps({key: getattr(monitor, key) for key in keys} | {"the sources": list(monitor.feeds)})
    before, words = store.replace_setting("auditing", settings), store.replace_setting("meanings", meanings.as_text())
    if before is None or words is None:
        return []
    old, new = json.loads(before), json.loads(settings)
    changed = [key for key in new if old.get(key) != new[key]]
    fixed = [key for key in changed if key in _FIXED_BY_EXPIRY]
    if fixed and store.records("FROM window_totals WHERE monitor = $monitor AND expired LIMIT 1"):
        raise InputError(
            f"{fixed[0]} changed, but retention has removed the rows of earlier windows, so they cannot be computed "
            "again. Make the change under a new monitor name."
        )
    return changed or (["the commonest spelling of a value"] if meanings.differs_from(words) else [])


def _without_secrets(monitor: Monitor) -> dict[str, object]:
    """A URL or a store's option may hold a secret as it is, so none is recorded."""
    settings = {key: value for key, value in asdict(monitor).items() if key != "alerts"}
    for role, feed in monitor.feeds.items():
        paths = [redact(path.partition("?")[0] if "://" in path else path) for path in feed.path]
        source = {key: value for key, value in asdict(feed).items() if key not in ("url", "options") and value}
        settings[role] = source | ({"path": paths} if paths else {})
    return json.loads(redact(json.dumps(settings, default=str)))  # type: ignore[no-any-return]
