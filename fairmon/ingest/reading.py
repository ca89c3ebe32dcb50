"""Read one file or query into stored rows. Every engine runs this, each in its own processes."""

import hashlib
import json
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Role
from fairmon.database import Connection
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.formats.files import open_file, unreadable
from fairmon.ingest.locations import fetch, partition_values
from fairmon.ingest.selecting import select_rows, wanted_from
from fairmon.ingest.source import EmptyFileError
from fairmon.sql import literal

_BATCH_ROWS = 1 << 19


@dataclass(frozen=True)
class Delivery:
    """A file that is new or may have changed, or a query."""

    file_id: int
    role: Role
    name: str
    address: str | None  # None for a query
    size: int = 0
    known_sha256: str | None = None  # content that need not be read again
    cursor: str | None = None


@dataclass
class Receipt:
    """What reading a delivery found. If it has a fault, any rows that came before it are void."""

    file_id: int
    sha256: str = ""
    is_unchanged: bool = False
    n_rows: int = 0
    first_row: str = ""  # a digest, which a log shares with its copies however far each has grown
    columns: list[str] = field(default_factory=list)
    cursor: str | None = None
    notes: list[str] = field(default_factory=list)
    fault: str | None = None
    is_operational: bool = False

    @property
    def error(self) -> FairmonError:
        return (OperationalError if self.is_operational else InputError)(self.fault)


@dataclass(frozen=True)
class Erased:
    """Digests of the ids and people whose rows must never be stored again."""

    salt: str
    ids: frozenset[str]
    people: frozenset[str]

    def digest(self, key: str) -> str:
        return hashlib.sha256((self.salt + key).encode()).hexdigest()


@dataclass(frozen=True)
class Reader:
    monitor: Monitor
    base: Path
    erased: Erased

    def read(self, delivery: Delivery, receipt: Receipt, scratch: Connection) -> Generator[pa.RecordBatch]:
        """The rows, in the form of `row_schema`. The receipt is complete once they have all been taken.

        `scratch` is a database in memory, which many reads can share.
        """
        templates = self.monitor.feeds[delivery.role].templates
        try:
            try:
                yield from self._read(delivery, receipt, scratch)
            except (duckdb.Error, pa.ArrowException) as error:
                raise unreadable(delivery.name, error) from None
            except (FileNotFoundError, EmptyFileError):
                # A log that was rotated a moment ago, or that nothing has been written to yet.
                receipt.notes.append(f"{delivery.name}: the file is empty.")
            except PermissionError as error:
                raise InputError(f"{delivery.name}: cannot be read. {error.strerror}.") from None
            except OSError as error:
                raise (
                    OperationalError(f"{delivery.name}: {error}") if error.errno else unreadable(delivery.name, error)
                ) from None
        except FairmonError as error:
            receipt.fault, receipt.is_operational = redact(error, *templates), isinstance(error, OperationalError)

    def _read(self, delivery: Delivery, receipt: Receipt, scratch: Connection) -> Iterator[pa.RecordBatch]:
        with tempfile.TemporaryDirectory(prefix="fairmon-") as folder:
            path = self._fetch(delivery, Path(folder), receipt)
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
            receipt.sha256 = digest.hexdigest()
            receipt.is_unchanged = receipt.sha256 == delivery.known_sha256
            if receipt.is_unchanged or (delivery.address is None and not path.stat().st_size):
                return
            with scratch.cursor() as connection:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                source = open_file(connection, path, wanted_from(self.monitor, delivery.role), delivery.name)
                selection = select_rows(connection, source, self.monitor, delivery.role, delivery.file_id)
                receipt.columns, receipt.notes = selection.columns, selection.notes
                for batch in connection.sql(self._without_erased(connection, selection.sql)).to_arrow_reader(
                    _BATCH_ROWS
                ):
                    if batch.num_rows and not receipt.n_rows:
                        receipt.first_row = _fingerprint(batch, delivery)
                    receipt.n_rows += batch.num_rows
                    yield batch

    def _fetch(self, delivery: Delivery, folder: Path, receipt: Receipt) -> Path:
        feed = self.monitor.feeds[delivery.role]
        if delivery.address is not None:
            return fetch(delivery.address, folder, feed.options)
        from fairmon.ingest.databases import pull

        assert feed.url and feed.query
        path = folder / "rows.jsonl"
        try:
            url = expand(feed.url)
            receipt.cursor = pull(url, feed.query, self.base, path, feed.cursor, delivery.cursor, feed.overlap)
        except FairmonError as error:
            raise type(error)(f"{delivery.name}: {error}") from None
        return path

    def _without_erased(self, connection: Connection, rows: str) -> str:
        for column, digests in (("id", self.erased.ids), ("person", self.erased.people)):
            if digests:
                connection.register(f"erased_{column}", pa.table({"digest": list(digests)}))
                digest = f"sha256({literal(self.erased.salt)} || {column})"
                rows = f"FROM ({rows}) ANTI JOIN erased_{column} ON {digest} = digest"
        return rows


def _fingerprint(batch: pa.RecordBatch, delivery: Delivery) -> str:
    (row,) = batch.select(["id", "time", "score", "decision", "model_version"]).slice(0, 1).to_pylist()
    described = json.dumps([row, partition_values(delivery.name)], default=str)
    return hashlib.sha256(described.encode()).hexdigest()[:16]
