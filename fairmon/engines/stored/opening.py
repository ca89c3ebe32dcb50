"""Open a monitor's rows in the engine that holds them, and move them when the configuration names another."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairmon.config import Monitor
from fairmon.config.sources import ROLES
from fairmon.engines.stored.base import RowStorage, among
from fairmon.engines.stored.local import DuckDBStorage
from fairmon.ingest.layout import row_schema
from fairmon.metrics.arrays import batches
from fairmon.store.private import Store

_ROWS_TO_MOVE = 2_000_000
logger = logging.getLogger("fairmon")


def open_rows(store: Store, monitor: Monitor) -> RowStorage:
    holder = replace(monitor, **json.loads(store.setting("engine") or "{}"))
    if holder.engine == "duckdb":
        return DuckDBStorage(store, holder)
    from fairmon.engines.stored.spark import SparkStorage

    return SparkStorage(store, holder)


def follow_engine(store: Store, monitor: Monitor, sizes: Mapping[int, int], base: Path) -> list[RowStorage]:
    """The rows in the configured engine, and then the engine that they have left, if any.

    `sizes` has the rows of each stored file.
    """
    warehouse = monitor.warehouse if monitor.engine == "spark" else None
    if warehouse and "://" not in warehouse and "${" not in warehouse:
        warehouse = str(base / Path(warehouse).expanduser())
    setting = json.dumps({"engine": monitor.engine, "warehouse": warehouse})
    old = open_rows(store, monitor) if sizes and store.setting("engine") != setting else None
    store.replace_setting("engine", setting)
    new = open_rows(store, monitor)
    # A warehouse that is named anew has been moved by its owner.
    if old is None or type(old) is type(new):
        return [new]
    logger.info("%s: moving its rows to %s.", store.monitor, monitor.engine)
    file_ids, columns = list(sizes), ", ".join(row_schema(monitor).names)
    for role in ROLES:
        for batch in batches(np.array(list(sizes.values()), np.int64), _ROWS_TO_MOVE):
            if len(table := old.fetch(f"SELECT {columns} FROM {old.table(role)} WHERE {among(file_ids[batch])}")):
                new.put(role, table)
        old.delete(role, "true")
    return [new, old]
