"""Iceberg tables. pyiceberg plans the scan, and reads each data file with its delete files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import fsspec
import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.fsspec import FsspecInputFile
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table.metadata import TableMetadata

from fairmon.config.secrets import expand_all
from fairmon.ingest.lakehouse.parts import TablePart, TableSnapshot, name_below
from fairmon.text import fingerprint


class _SourceIO(FileIO):
    """Reads with the source's own options. Iceberg's paths are absolute, so those of a copied table are redirected."""

    def __init__(self, root: str, written_root: str, options: Mapping[str, Any]):
        super().__init__()
        self._root, self._written_root, self._options = root.rstrip("/"), written_root.rstrip("/"), expand_all(options)

    def address(self, location: str) -> str:
        if location.startswith(f"{self._written_root}/"):
            return self._root + location.removeprefix(self._written_root)
        return location

    def new_input(self, location: str) -> InputFile:
        system, path = fsspec.url_to_fs(self.address(location), **self._options)
        return FsspecInputFile(path, system)

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("fairmon never writes to a source.")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError("fairmon never writes to a source.")


@dataclass(frozen=True)
class IcebergPart(TablePart):
    root: str
    metadata: TableMetadata
    task: FileScanTask

    def read(self, columns: Sequence[str], options: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        files, schema = _SourceIO(self.root, self.metadata.location, options), self.metadata.schema()
        chosen = type(schema)(*(field for field in schema.fields if field.name in columns))
        return ArrowScan(self.metadata, files, chosen, AlwaysTrue()).to_record_batches([self.task])


def iceberg_snapshot(root: str, metadata_file: str, options: Mapping[str, Any]) -> TableSnapshot:
    metadata = FromInputFile.table_metadata(_SourceIO(root, root, options).new_input(metadata_file))
    files = _SourceIO(root, metadata.location, options)
    table = StaticTable(("source",), metadata, metadata_file, files, NoopCatalog("source"))
    schema = schema_to_pyarrow(metadata.schema(), include_field_ids=False)
    # Each part may travel to an executor, and needs none of the table's history.
    brief = metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": [], "refs": {}})
    parts, schema_signature = [], fingerprint(metadata.table_uuid, metadata.schema().as_struct().model_dump_json())
    for task in table.scan().plan_files():
        if task.file.file_format == FileFormat.AVRO:
            raise ValueError("Its data files are Avro, which pyiceberg cannot read.")
        deletes = sorted(delete.file_path for delete in task.delete_files)
        parts.append(
            IcebergPart(
                name=name_below(root, files.address(task.file.file_path)),
                signature=fingerprint(schema_signature, task.file.file_size_in_bytes, *deletes),
                size=task.file.file_size_in_bytes,
                modified=metadata.last_updated_ms / 1000,
                schema=schema,
                root=root,
                metadata=brief,
                task=task,
            )
        )
    return TableSnapshot(schema, parts)
