"""Delta tables. deltalake replays the log and decodes deletion vectors; each live file is then read by itself."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from fairmon.config.secrets import expand_all
from fairmon.ingest.filesystems import is_url
from fairmon.ingest.lakehouse.parts import TablePart, TableSnapshot, name_below
from fairmon.text import fingerprint

# Any other feature may change what a file's rows mean.
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_S3_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "profile": "aws_profile",
    "anon": "aws_skip_signature",
    "endpoint_url": "aws_endpoint_url",
    "region_name": "aws_region",
}


@dataclass(frozen=True)
class DeltaPart(TablePart):
    address: str
    partition: Mapping[str, Any]
    live_rows: bytes | None  # one bit for each row, compressed. Rows past its end are live.
    n_marked: int

    def read(self, columns: Sequence[str], options: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        system, path = fsspec.url_to_fs(self.address, **expand_all(options))
        fields = [self.schema.field(name) for name in columns]
        with system.open(path, "rb") as stream:
            file, start = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us"), 0
            stored = {field.name: _stored_name(field, file.schema_arrow) for field in fields}
            is_live = np.ones(file.metadata.num_rows, bool)
            if self.live_rows:
                bits = np.frombuffer(zlib.decompress(self.live_rows), np.uint8)
                is_live[: self.n_marked] = np.unpackbits(bits, count=self.n_marked)
            for batch in file.iter_batches(columns=[*filter(None, stored.values())] or None):
                arrays = [
                    _in_table_form(batch.column(name), field.type)
                    if (name := stored[field.name]) and field.name not in self.partition
                    else pa.repeat(pa.scalar(self.partition.get(field.name), field.type), len(batch))
                    for field in fields
                ]
                yield pa.record_batch(arrays, names=columns).filter(is_live[start : start + len(batch)])
                start += len(batch)


def delta_snapshot(root: str, options: Mapping[str, Any]) -> TableSnapshot:
    table = DeltaTable(root, storage_options=_storage_options(root, options))
    features = set(table.protocol().reader_features or ())
    if unknown := features - _READER_FEATURES:
        raise ValueError(f"It uses {', '.join(sorted(unknown))}, which fairmon does not support.")
    schema, table_id, actions = (
        pa.schema(table.schema().to_arrow()),
        table.metadata().id,
        pa.table(table.get_add_actions()),
    )
    masks = _live_rows(table) if "deletionVectors" in features else {}
    facts = [name for name in ("path", "size_bytes", "modification_time", "partition") if name in actions.column_names]
    parts, schema_signature = [], fingerprint(table_id, table.schema().to_json())
    for action in actions.select(facts).to_pylist():
        path = unquote(action["path"])
        address = path if is_url(path) or path.startswith("file:/") else f"{root.rstrip('/')}/{path}"
        live_rows, n_marked = masks.pop(action["path"] if address == path else path, (None, 0))
        parts.append(
            DeltaPart(
                name=name_below(root, address),
                signature=fingerprint(schema_signature, action["size_bytes"], action["modification_time"], live_rows),
                size=action["size_bytes"],
                modified=action["modification_time"] / 1000,
                schema=schema,
                address=address,
                partition=action.get("partition") or {},
                live_rows=live_rows,
                n_marked=n_marked,
            )
        )
    if masks:
        raise ValueError(f"The deletion vector of {min(masks)} belongs to none of its files.")
    return TableSnapshot(schema, parts)


def _live_rows(table: DeltaTable) -> dict[str, tuple[bytes, int]]:
    """For each file with a deletion vector: its packed bits, and how many there are."""
    masks, root = {}, table.table_uri.rstrip("/") + "/"
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, mask in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            bits = mask.values.to_numpy(zero_copy_only=False)
            path = unquote(uri.removeprefix(root)) if uri.startswith(root) else uri
            masks[path] = zlib.compress(np.packbits(bits).tobytes()), len(bits)
    return masks


def _stored_name(field: pa.Field, stored: Any) -> str | None:
    """A column's name among a file's fields. Under column mapping, a renamed column keeps its id and stored name."""
    mapping = field.metadata or {}
    by_id = {(other.metadata or {}).get(b"PARQUET:field_id"): other.name for other in stored}
    name = mapping.get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
    by_name = next((other.name for other in stored if other.name.lower() == name.lower()), None)
    return by_name or by_id.get(mapping.get(b"delta.columnMapping.id", b""))


def _in_table_form(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Files keep the types and nested names that they were written with."""
    if not pa.types.is_struct(kind):
        return array if pa.types.is_nested(kind) else array.cast(kind, safe=not pa.types.is_timestamp(kind))
    children = [
        _in_table_form(array.field(name), field.type)
        if (name := _stored_name(field, array.type))
        else pa.nulls(len(array), field.type)
        for field in kind
    ]
    return pa.StructArray.from_arrays(children, [field.name for field in kind], mask=array.is_null())


def _storage_options(root: str, options: Mapping[str, Any]) -> dict[str, str]:
    """A source's fsspec options, under the names that deltalake has for them."""
    given = expand_all(options)
    given |= given.pop("client_kwargs", {})
    names = _S3_OPTIONS if root.startswith("s3") else {}
    found = {
        names.get(key, key): str(value).lower() if isinstance(value, bool) else value
        for key, value in given.items()
        if isinstance(value, str | bool)
    }
    # As with s3fs, an endpoint that the user names may be plain HTTP.
    return found | {"aws_allow_http": "true"} if names else found
