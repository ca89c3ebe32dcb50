"""The table `confusion_totals`: each window's rows by cell, true class and predicted class."""

from fairmon.config import Monitor
from fairmon.config.class_monitors import OverallMonitor
from fairmon.monitor.cell_sums import cell_sums
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literals
from fairmon.store.private import Store

TABLE = "confusion_totals"


def is_kept(monitor: Monitor) -> bool:
    return isinstance(monitor, OverallMonitor)


def save(store: Store, stored: StoredRows) -> None:
    model, by = stored.rows.monitor, {name: name for name in ("true_class", "predicted_class")}
    sums = cell_sums(store, stored, by, {"n_rows": "1", "weight": "weight" if model.weight else "1"})
    named = ", ".join(f"{literals(model.classes)}[{name} + 1] AS {name}" for name in by)
    store.append_query(TABLE, f"SELECT * REPLACE ({named}) FROM ({sums})")
