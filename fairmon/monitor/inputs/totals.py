"""Bring the totals of the kept features up to date."""

from fairmon.monitor.class_windows import ClassWindows
from fairmon.monitor.stored_rows import StoredRows
from fairmon.store.private import Store


def update_input_totals(store: Store, stored: StoredRows, windows: ClassWindows, *, everything: bool) -> None:
    return
