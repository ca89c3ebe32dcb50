"""One version of one file that a monitor has read."""

from bisect import bisect, bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from operator import itemgetter
from typing import Any, Literal

from fairmon.config.sources import Role
from fairmon.ingest.fates import Fate

# current: the latest version of its path. rotated: an earlier one, some of whose rows stay.
Status = Literal["current", "rotated", "replaced", "unreadable"]


@dataclass(eq=False)
class InputFile:
    """A row of the table `input_files`."""

    file_id: int
    source: Role
    path: str  # relative to the configuration, and with no secret or erased id in it
    status: Status
    run_id: int
    read_at: datetime
    reading: str  # a digest of the settings that it was read with
    shown_path: str = ""  # with no id in it
    size: int = 0
    signature: str = ""  # changes when the content may have. A query's stands for its database.
    modified: float | None = None
    written: float = 0  # when it had been modified as it was read, which a later touch does not change
    dated: float = 0  # its place in the order of files
    sha256: str = ""
    n_read: int = 0
    n_rows: int = 0  # of those, the ones that were neither outside `where` nor erased
    first_row: str = ""
    last_row: int = 0  # the number of its last row, if reading can go on from its end
    columns: list[str] = field(default_factory=list)
    header: list[str] | None = None  # see Selection
    cursor: str | None = None
    is_repeat: bool = False  # another file begins with all its rows
    is_deleted: bool = False
    renamed: str | None = None  # a group that it seems to hold under another name, in words
    may_be_replaced: bool = False  # it is gone, and the data do not show whether newer files took its place
    has_corrections: bool = False  # it was overwritten, and its rows that stay correct another file's
    # The times of its usable stored rows.
    first_time: datetime | None = None
    last_time: datetime | None = None
    is_counted: bool = True  # otherwise it is read again: its rows or their counts are incomplete
    n_stored: int = 0
    fates: list[dict[str, Any]] = field(default_factory=list)  # of the stored rows that are not used
    conflicts: list[dict[str, int]] = field(default_factory=list)  # rows that lose to a file by its name alone

    @property
    def is_gone(self) -> bool:
        """Whether the source no longer holds this version."""
        return self.is_deleted or self.status != "current"

    @property
    def stands(self) -> bool:
        """Whether its rows beat those of files that are gone."""
        return not self.is_deleted and (self.status == "current" or self.has_corrections)

    @property
    def stored_fates(self) -> Counter[str]:
        return Counter({count["fate"]: count["n"] for count in self.fates})

    @property
    def has_outranked_rows(self) -> bool:
        """Whether some of its rows give way to others with their key."""
        return any(count["fate"] in _OUTRANKED for count in self.fates)

    def overlaps(self, other: "InputFile") -> bool:
        if not (self.first_time and self.last_time and other.first_time and other.last_time):
            return False
        return self.first_time <= other.last_time and other.first_time <= self.last_time


class Spans:
    """Files in order of time, so that those which overlap another are found without trying all."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        timed = ((file.first_time, file.last_time, file) for file in files if file.first_time and file.last_time)
        self._spans = sorted(timed, key=itemgetter(0))
        self._reach = list(accumulate(map(itemgetter(1), self._spans), max))

    def overlapping(self, other: InputFile) -> list[InputFile]:
        if not (other.first_time and other.last_time):
            return []
        start, end = bisect_left(self._reach, other.first_time), bisect(self._spans, other.last_time, key=itemgetter(0))
        return [file for _, last_time, file in self._spans[start:end] if last_time >= other.first_time]


# Beside the fates: rejected because another prediction has their id, and used for the blanks of another row.
SHARED_ID, COMBINED = "shared id", "combined"
_OUTRANKED = (Fate.REPEAT, Fate.SUPERSEDED, SHARED_ID, COMBINED)
