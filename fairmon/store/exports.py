"""The audit tables as Parquet, in a folder or any fsspec store."""

from pathlib import Path

from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Feed
from fairmon.errors import FairmonError
from fairmon.ingest.filesystems import filesystem, is_url
from fairmon.scratch import scratch_folder
from fairmon.sql import identifier, literal
from fairmon.store.published import open_published


def export_parquet(store: Path, destination: Feed, base: Path) -> None:
    """One file for each table, each replaced whole."""
    target = expand(destination.path[0])
    target = target if is_url(target) else str(base / Path(target).expanduser())
    with scratch_folder() as folder:
        with open_published(store) as published:
            for (table,) in published.execute("SELECT table_name FROM duckdb_tables()").fetchall():
                path = Path(folder, f"{table}.parquet")
                published.execute(f"COPY {identifier(table)} TO {literal(path)} (COMPRESSION zstd)")
        try:
            _upload(sorted(Path(folder).iterdir()), target, destination)
        except FairmonError as error:
            raise type(error)(f"publish_to: {redact(error, *destination.templates)}") from None


def _upload(files: list[Path], target: str, destination: Feed) -> None:
    with filesystem(target, destination.options) as (system, root):
        is_local = "file" in system.protocol
        if is_local:
            _make_readable_folder(Path(root))
        for file in files:
            # A reader never sees a file half written.
            draft, final = f"{root}/.{file.name}.draft", f"{root}/{file.name}"
            system.put_file(str(file), draft)
            if is_local:
                Path(draft).chmod(0o640)
            system.mv(draft, final)


def _make_readable_folder(folder: Path) -> None:
    """Whatever is made while the store is open is its owner's alone, yet auditors must get into this."""
    if not folder.exists():
        _make_readable_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(folder.stat().st_mode | 0o750)
