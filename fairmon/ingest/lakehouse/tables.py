"""Recognise a lakehouse table by its folder, and read its snapshot or refuse it by name."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fairmon.config.extras import require
from fairmon.config.secrets import redact
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.filesystems import Folders
from fairmon.ingest.lakehouse.parts import TableSnapshot

_ICEBERG_METADATA = re.compile(r"v?(\d+)(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?")
_DUCKLAKE_FILE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.parquet")


def table_format(folders: Folders, folder: str, entries: Mapping[str, bool]) -> str | None:
    """The name of the table format of a folder with these entries, if it has one."""

    def holds(subfolder: str, pattern: str | re.Pattern[str]) -> bool:
        inside = folders.entries(folders.join(folder, subfolder)) if entries.get(subfolder) else ()
        return any(re.fullmatch(pattern, name) for name in inside)

    if entries.get(".hoodie"):
        return "Hudi"
    if entries.get("_delta_log"):
        return "Delta"
    if holds("schema", r"schema-\d+"):
        return "Paimon"
    if holds("metadata", _ICEBERG_METADATA):
        return "Iceberg"
    if holds("_versions", r".*\.manifest"):
        return "Lance"
    return "DuckLake" if any(map(_DUCKLAKE_FILE.fullmatch, entries)) else None


def enclosing_table(folders: Folders, address: str) -> tuple[str, str] | None:
    """The folder and format of the table that an address lies in."""
    for folder in folders.ancestors(address):
        # Nobody needs the right to list what lies above their data, and it may be vast.
        markers = {}
        for name in (".hoodie", "_delta_log", "schema", "metadata", "_versions"):
            with suppress(InputError, PermissionError):
                markers[name] = folders.is_folder(folders.join(folder, name))
        with suppress(InputError):
            if kind := table_format(folders, folder, markers):
                return folder, kind
    return None


def read_snapshot(
    folders: Folders, root: str, kind: str, options: Mapping[str, Any], metadata: str | None = None
) -> TableSnapshot:
    """The table as it is now, or as the Iceberg file `metadata` describes it."""
    name = redact(root, root)
    if kind not in ("Delta", "Iceberg"):
        raise InputError(
            f"{name}: this is a {kind} table, which fairmon cannot read: its files also hold rows that were updated "
            "or deleted. Export it as Parquet, Delta or Iceberg, or read it with a query."
        )
    require(kind.lower(), f"{name}: this {kind} table")
    try:
        if kind == "Delta":
            from fairmon.ingest.lakehouse.delta import delta_snapshot

            return delta_snapshot(folders.real(root), options)
        from fairmon.ingest.lakehouse.iceberg import iceberg_snapshot

        return iceberg_snapshot(folders.real(root), metadata or _latest_metadata(folders, root), options)
    except FairmonError:
        raise
    except Exception as error:  # Each library has errors of its own.
        raise table_fault(name, kind, error) from None


def table_fault(name: str, kind: str, error: Exception) -> FairmonError:
    is_passing = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
    cause = " ".join(str(error).split())[:300]
    return (OperationalError if is_passing else InputError)(
        redact(f"{name}: this {kind} table cannot be read. {cause}")
    )


def _latest_metadata(folders: Folders, root: str) -> str:
    """With no catalog to ask, the file with the highest version is current, provided that history has not forked."""
    folder, by_version = folders.join(root, "metadata"), dict[int, list[str]]()
    for name in folders.entries(folder):
        if match := _ICEBERG_METADATA.fullmatch(name):
            by_version.setdefault(int(match[1]), []).append(name)
    # Two first versions mean a table that was dropped and made again. Two last ones mean a commit that failed.
    if rivals := next((names for v in (max(by_version), 0) if len(names := by_version.get(v, [])) > 1), None):
        raise InputError(
            f"{redact(root, root)}: only its catalog knows which metadata of this Iceberg table is current, since "
            f"{' and '.join(sorted(rivals)[:2])} have one version. Remove the orphaned files, or give the current "
            ".metadata.json file as the path."
        )
    return folders.join(folder, by_version[max(by_version)][0])
