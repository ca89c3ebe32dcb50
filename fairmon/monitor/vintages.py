"""The table `vintage_totals`: each window's rows by cell, band of scores and label, and when the labels came."""

from fairmon.config import Monitor
from fairmon.incidents.early.steps import BAND_EDGES, Steps, has_vintages
from fairmon.ingest.decisions import can_have_label
from fairmon.monitor.cell_sums import cell_sums
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import query
from fairmon.store.private import Store

TABLE = "vintage_totals"


def is_kept(monitor: Monitor) -> bool:
    """Even while the watch is off, so that turning it on computes no window again."""
    return has_vintages(monitor)


def save(store: Store, stored: StoredRows) -> None:
    monitor = stored.monitor
    weight = "weight" if monitor.weight else "1"
    by = {
        "band": " + ".join(f"CAST(score >= {edge} AS INTEGER)" for edge in BAND_EDGES),
        "label": "label",
        "known_at": f"CAST(date_trunc('{Steps.of(monitor).unit}', label_time) AS TIMESTAMP)",
        "can_have_label": f"({can_have_label(monitor, 'decision')}{' AND treated = 0' if monitor.treated else ''})",
    }
    sums = {"n_rows": "1", "weight": weight, "squares": f"{weight} * {weight}", "score": f"{weight} * score"}
    store.append_query(TABLE, query("vintage_totals", sums=cell_sums(store, stored, by, sums)))
