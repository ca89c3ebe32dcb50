"""Every version of every file that a monitor has read."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Literal

import pyarrow as pa

from fairmon.config.sources import ROLES, Role
from fairmon.engines.stored.base import Rows
from fairmon.store.private import Store

# current: the latest version of its path. rotated: an earlier one, some of whose rows stay.
Status = Literal["current", "rotated", "replaced", "unreadable"]


@dataclass
class InputFile:
    """A row of the table `input_files`."""

    file_id: int
    source: Role
    path: str  # relative to the configuration, and with no secret in it
    status: Status
    run_id: int
    read_at: datetime
    reading: str  # a digest of the settings that it was read with
    size: int = 0
    signature: str = ""
    modified: float | None = None
    sha256: str = ""
    n_rows: int = 0
    first_row: str = ""
    columns: list[str] = field(default_factory=list)
    cursor: str | None = None
    is_repeat: bool = False


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        rows = store.records("SELECT * EXCLUDE (monitor) FROM input_files WHERE monitor = $monitor ORDER BY file_id")
        # What could not be read is tried again by each run.
        self.files = [InputFile(**row) for row in rows if row["status"] != "unreadable"]
        self.unreadable = {
            role: {row["path"] for row in rows if (row["source"], row["status"]) == (role, "unreadable")}
            for role in ROLES
        }
        self._last_id = max((row["file_id"] for row in rows), default=0)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def live(self, role: Role | None = None) -> list[InputFile]:
        """The files whose rows are stored, in rising order of precedence: by path, then by version."""
        files = (f for f in self.files if f.status in ("current", "rotated") and role in (None, f.source))
        return sorted(files, key=lambda file: (file.path, file.file_id))

    def current(self, role: Role) -> dict[str, InputFile]:
        return {file.path: file for file in self.files if (file.source, file.status) == (role, "current")}

    def register(self, rows: Rows) -> None:
        """Give the engine the table `live_files`. Versions of one path share a slot."""
        live, slots = self.live(), dict[tuple[str, str], int]()
        columns = {
            "file_id": [file.file_id for file in live],
            "file_rank": range(len(live)),
            "slot": [slots.setdefault((file.source, file.path), len(slots)) for file in live],
        }
        rows.register("live_files", pa.table({name: pa.array(v, pa.int64()) for name, v in columns.items()}))

    def save(self) -> None:
        self._store.clear("input_files")
        if self.files:
            self._store.append("input_files", pa.Table.from_pylist([asdict(file) for file in self.files]))
