"""Find files, and open each with the reader for its format."""

import glob
from collections.abc import Iterable
from pathlib import Path

import duckdb

from fairmon.database import Connection, headline
from fairmon.errors import InputError
from fairmon.ingest.delimited import read_delimited
from fairmon.ingest.json_lines import read_json_lines
from fairmon.ingest.source import Source, Wanted, described
from fairmon.ingest.workbooks import read_workbook
from fairmon.sql import literal

_COMPRESSIONS = (".gz", ".bz2", ".zst")


def find_files(patterns: Iterable[str | Path], base: Path = Path()) -> list[Path]:
    """The files that paths, globs and folders name, each once, in order of path."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        expanded = Path(pattern).expanduser()
        if (base / expanded).is_file():
            matches = [base / expanded]
        else:
            is_folder = (base / expanded).is_dir()
            search = f"{glob.escape(str(expanded))}/**" if is_folder else str(expanded)
            names = glob.glob(search, root_dir=base, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
            # Writers leave markers and lock files, such as _SUCCESS and ~$book.xlsx, beside their data.
            matches = [base / name for name in names if not Path(name).name.startswith(("_", "~$"))]
        found |= {path.resolve(): path for path in matches if path.is_file()}
    return sorted(found.values())


def open_file(connection: Connection, path: Path, wanted: Wanted) -> Source:
    suffix = (Path(path.stem) if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()
    try:
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty.")
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        if is_parquet or suffix in (".parquet", ".pq"):
            relation = f"read_parquet({literal(glob.escape(str(path.absolute())))})"
            return Source(str(path), relation, described(connection, relation), "file_row_number + 1")
        if suffix in (".jsonl", ".ndjson", ".json"):
            return read_json_lines(connection, path, wanted)
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return read_workbook(connection, path, wanted)
        return read_delimited(connection, path, wanted)
    except duckdb.Error as error:
        raise InputError(f"{path}: cannot be read. {headline(error)}") from error
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read. {error.strerror}.") from error
