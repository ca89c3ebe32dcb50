"""The tables of further totals that are summed from the same rows as a window's metrics."""

from typing import Protocol

from fairmon.config import Monitor
from fairmon.config.class_monitors import class_monitors
from fairmon.monitor import confusion, score_totals, vintages
from fairmon.monitor.stored_rows import StoredRows
from fairmon.store.private import Store


class Tally(Protocol):
    TABLE: str

    def is_kept(self, monitor: Monitor) -> bool:
        """It is asked of a binary or regression monitor, or of each of `class_monitors`."""

    def save(self, store: Store, stored: StoredRows) -> None:
        """For one batch of windows, whose old rows are gone. See `cell_sums`."""


_TALLIES: tuple[Tally, ...] = (confusion, vintages, score_totals)


def tallies_of(monitor: Monitor) -> list[Tally]:
    return [tally for tally in _TALLIES if tally.is_kept(monitor)]


def forget_other_tallies(store: Store, monitor: Monitor) -> None:
    """Those that earlier settings kept."""
    for tally in _TALLIES:
        if not any(map(tally.is_kept, class_monitors(monitor))):
            store.clear(tally.TABLE)
