"""Find the files that paths, globs, folders and fsspec URLs name."""

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fairmon.config.secrets import expand_all, redact
from fairmon.errors import FairmonError, InputError, OperationalError

_URL = re.compile(r"[A-Za-z][\w+.-]+://")
# Writers leave markers, lock files and unfinished work, such as _SUCCESS, ~$book.xlsx and _temporary/, beside data.
_NOT_DATA = re.compile(r"(^|/)([._][^/=]*|~\$[^/]*)(/|$)|\.(crc|tmp|part|partial|inprogress|crdownload)$|\$folder\$$")
_PARTITION = re.compile(r"(?:^|/)([^/=]+)=([^/]*)(?=/)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Located:
    address: str  # a path on this machine, or a URL
    signature: str  # changes whenever the content may have
    size: int
    modified: float | None  # seconds since 1970


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def locate(pattern: str, base: Path = Path(), options: Mapping[str, Any] | None = None) -> list[Located]:
    """In order of address."""
    found = _remote(pattern, options or {}) if is_url(pattern) else _local(pattern, base)
    return sorted(found, key=lambda file: file.address)


def partition_values(address: str) -> dict[str, str | None]:
    """The columns that folders such as day=2024-01-31/ give to a file."""
    pairs = _PARTITION.findall(address)
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def fetch(address: str, folder: Path, options: Mapping[str, Any] | None = None) -> Path:
    """The file itself if it is on this machine, or else a copy in `folder`."""
    if not is_url(address):
        return Path(address)
    copy = folder / address.partition("?")[0].rpartition("/")[2]
    with filesystem(address, options or {}) as (system, path):
        system.get_file(path, str(copy))
    return copy


@contextmanager
def filesystem(url: str, options: Mapping[str, Any]) -> Iterator[tuple[Any, str]]:
    """The fsspec store behind a URL, and the path in it. Its errors become ours."""
    import fsspec

    try:
        # A cached listing would hide new files from a process that keeps running.
        yield fsspec.url_to_fs(url, **{"skip_instance_cache": True, **expand_all(options)})
    except FairmonError:
        raise
    except (ImportError, ValueError, TypeError) as error:
        advice = " Install the s3 extra: pip install '.[s3]'" if url.startswith("s3") else ""
        if url.startswith(("postgres", "mysql", "sqlite", "mssql", "oracle")):
            advice = " For a database, give a table with a url and a query."
        raise InputError(redact(f"{url}: {error}.{advice}", url)) from None
    except Exception as error:  # Each store's client has errors of its own.
        raise OperationalError(redact(f"{url}: {type(error).__name__}: {error}", url)) from None


def _local(pattern: str, base: Path) -> Iterator[Located]:
    expanded = Path(pattern).expanduser()
    if (base / expanded).is_file():
        names = [str(expanded)]
    else:
        search = f"{glob.escape(str(expanded))}/**" if (base / expanded).is_dir() else str(expanded)
        names = glob.glob(search, root_dir=base, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
        names = [name for name in names if _is_data(name, search)]
    for name in names:
        try:
            status = (base / name).stat()
        except FileNotFoundError:  # rotated away just now, or a broken link
            continue
        if (base / name).is_file():
            # Copying tools can keep a file's time of modification, but not its time of change.
            signature = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
            yield Located(str(base / name), signature, status.st_size, status.st_mtime)


def _remote(pattern: str, options: Mapping[str, Any]) -> list[Located]:
    from fsspec.utils import tokenize

    with filesystem(pattern, options) as (system, search):
        if not re.search(r"[*?\[]", search) and system.isdir(search):
            search = f"{search.rstrip('/')}/**"
        listed = system.glob(search, detail=True)
    # Some stores leave the host out of their paths.
    prefix = pattern[: pattern.index(search.removesuffix("/**"))]
    return [
        Located(prefix + path, tokenize(sorted(info.items())), info.get("size") or 0, _modified(info))
        for path, info in listed.items()
        if info["type"] == "file" and _is_data(path, search)
    ]


def _is_data(path: str, pattern: str) -> bool:
    """The part of a path that the user spelled out is never held against it."""
    spelled = re.split(r"[*?\[]", pattern)[0]
    below = path[spelled.rfind("/") + 1 :]
    if spelled == pattern or pattern.rpartition("/")[2].startswith(("_", ".")):
        return True
    return not _NOT_DATA.search(below) or (pattern.endswith(Path(path).suffix) and not _NOT_DATA.search(f"{below}/"))


def _modified(info: Mapping[str, Any]) -> float | None:
    moment = next((info[key] for key in ("LastModified", "last_modified", "mtime") if info.get(key)), None)
    return moment.timestamp() if isinstance(moment, datetime) else moment if isinstance(moment, float) else None
