"""Any located file as a plain file on this machine."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairmon.config.secrets import redact
from fairmon.errors import FairmonError, OperationalError
from fairmon.ingest.filesystems import filesystem, is_http, is_url
from fairmon.ingest.lakehouse.parts import TablePart
from fairmon.ingest.lakehouse.tables import table_fault
from fairmon.ingest.locations import Located
from fairmon.ingest.source import Wanted
from fairmon.ingest.timeouts import DEFAULT_TIMEOUT, within
from fairmon.scratch import scratch_file


@contextmanager
def fetched(
    file: Located, wanted: Wanted, options: Mapping[str, Any] | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Iterator[Path]:
    """The file itself if it is here, or else a private copy. A part of a table becomes Parquet of its live rows."""
    if file.part is None and not is_url(file.address):
        yield Path(file.address)
        return
    name = file.address.partition("?")[0] if is_http(file.address) else file.address
    # The suffixes say the format and the compression.
    with scratch_file(".parquet" if file.part else "".join(Path(name).suffixes[-3:])) as copy:

        def fill() -> None:
            if file.part:
                _write_part(file.address, file.part, wanted, options if is_url(file.address) else None, copy)
            else:
                _download(file.address, options or {}, copy)

        try:
            within(timeout, fill, lambda: copy.stat().st_size)
        except OperationalError as error:
            message = error if "://" in str(error) else f"{file.address}: {error}"
            raise OperationalError(redact(message, file.address)) from None
        yield copy


def _download(address: str, options: Mapping[str, Any], copy: Path) -> None:
    with filesystem(address, options) as (system, path):
        system.get_file(path, str(copy))


def _write_part(address: str, part: TablePart, wanted: Wanted, options: Mapping[str, Any] | None, copy: Path) -> None:
    """Columns that are not wanted keep their names, for messages that suggest one, and hold nothing."""
    import pyarrow.parquet as pq

    columns = [name for name in part.schema.names if wanted.within(name)] or part.schema.names[:1]

    def padded(batch: pa.RecordBatch) -> pa.Table:
        return pa.table({name: batch[name] if name in columns else pa.nulls(len(batch)) for name in part.schema.names})

    try:
        tables = map(padded, part.read(columns, options or {}))
        first = next(tables, part.schema.empty_table())
        with copy.open("wb") as file, pq.ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table.cast(first.schema))
    except FairmonError:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise table_fault(address, "lakehouse", error) from None
