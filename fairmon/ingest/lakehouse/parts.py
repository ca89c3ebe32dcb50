"""A table's snapshot, as parts that can be read one at a time and in other processes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from fairmon.text import fingerprint


@dataclass(frozen=True)
class TablePart(ABC):
    """One live data file."""

    name: str  # its path below the table's folder
    signature: str  # changes with its deletes, and with the table's schema
    size: int
    modified: float | None
    schema: pa.Schema  # the table's

    @abstractmethod
    def read(self, columns: Sequence[str], options: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        """Its rows that are not deleted, with these columns of the table."""


@dataclass(frozen=True)
class EmptyPart(TablePart):
    """Stands for a table with no rows, so that its emptiness is seen."""

    @classmethod
    def of(cls, schema: pa.Schema) -> Self:
        return cls("(no rows)", fingerprint(schema), 0, None, schema)

    def read(self, columns: Sequence[str], options: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        return iter(())


@dataclass(frozen=True)
class TableSnapshot:
    schema: pa.Schema
    parts: Sequence[TablePart]


def name_below(root: str, address: str) -> str:
    """A clone, or a table with a data path of its own, has files outside its folder."""
    prefix = root.rstrip("/") + "/"
    if address.startswith(prefix):
        return address.removeprefix(prefix)
    folder, _, name = address.rpartition("/")
    return f"(elsewhere {fingerprint(folder, length=8)})/{name}"
