"""Folders on this machine and in fsspec stores, behind one interface. A folder that cannot be listed is an error."""

import os
import re
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from fairmon.config.secrets import expand_all, redact
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.timeouts import CONNECT_TIMEOUT

_URL = re.compile(r"[A-Za-z][\w+.-]+://")
# What stores call a mark of an object's content. Unlike its times, that survives a change of storage class.
_CONTENT_MARKS = ("md5Hash", "crc32c", "ETag", "etag", "Content-MD5", "Digest")
_MODIFIED = ("LastModified", "last_modified", "mtime", "Last-Modified", "modify", "modificationTime", "created")


@dataclass(frozen=True)
class FileStatus:
    signature: str  # changes whenever the content may have
    size: int
    modified: float | None  # seconds since 1970


class Folders(Protocol):
    def join(self, folder: str, name: str) -> str: ...

    def ancestors(self, address: str) -> list[str]:
        """The folders above an address, nearest first."""

    def is_folder(self, address: str) -> bool: ...

    def entries(self, folder: str, *, deep: bool = False) -> dict[str, bool]:
        """Each name in a folder, and whether it is a folder. `deep` says that all below will be asked for too."""

    def status(self, address: str) -> FileStatus | None:
        """None unless it is a file."""

    def real(self, address: str) -> str:
        """The address without links."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def is_http(text: str) -> bool:
    return text.startswith(("http://", "https://"))


@contextmanager
def filesystem(url: str, options: Mapping[str, Any]) -> Iterator[tuple[Any, str]]:
    """The fsspec store behind a URL, and the path in it. Its errors become ours."""
    import fsspec

    # A cached listing would hide new files from a process that keeps running.
    defaults: dict[str, Any] = {"skip_instance_cache": True}
    if is_http(url):
        import aiohttp

        # By default it gives up a download after five minutes, however well it is going.
        defaults["client_kwargs"] = {"timeout": aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT)}
        # Quoting a signed URL again would break its signature.
        defaults["encoded"] = "%" in url and url.isascii() and " " not in url
    try:
        yield fsspec.url_to_fs(url, **defaults | expand_all(options))
    except FairmonError:
        raise
    except (ImportError, ValueError, TypeError) as error:
        advice = " Install the s3 extra: pip install '.[s3]'" if url.startswith("s3") else ""
        if url.startswith(("postgres", "mysql", "sqlite", "mssql", "oracle")):
            advice = " For a database, give a table with a url and a query."
        raise InputError(redact(f"{url}: {error}.{advice}", url)) from None
    except Exception as error:  # Each store's client has errors of its own.
        raise OperationalError(redact(f"{url}: {type(error).__name__}: {error}", url)) from None


class LocalFolders:
    def join(self, folder: str, name: str) -> str:
        return str(Path(folder, name))

    def ancestors(self, address: str) -> list[str]:
        # Addresses stay as the user wrote them wherever they can.
        path = Path(address)
        written = [str(parent) for parent in path.parents if parent.resolve() in path.resolve().parents]
        seen = {Path(parent).resolve() for parent in written}
        return [*written, *(str(parent) for parent in path.resolve().parents if parent not in seen)]

    def is_folder(self, address: str) -> bool:
        return (found := self._stat(address)) is not None and stat.S_ISDIR(found.st_mode)

    def entries(self, folder: str, *, deep: bool = False) -> dict[str, bool]:
        try:
            with os.scandir(folder) as found:
                return {entry.name: entry.is_dir() for entry in found}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise _local_fault(folder, "listed", error) from None

    def status(self, address: str) -> FileStatus | None:
        if (found := self._stat(address)) is None or not stat.S_ISREG(found.st_mode):
            return None
        # Copying tools can keep a file's time of modification, but not its time of change.
        return FileStatus(f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}", found.st_size, found.st_mtime)

    def real(self, address: str) -> str:
        return os.path.realpath(address)

    def _stat(self, address: str) -> os.stat_result | None:
        try:
            return Path(address).stat()
        except (FileNotFoundError, NotADirectoryError, ValueError):  # rotated away just now, or a broken link
            return None
        except OSError as error:
            raise _local_fault(address, "read", error) from None


class RemoteFolders:
    """Addresses are whole URLs, since some stores leave the host out of their paths."""

    def __init__(self, system: Any):
        self._system = system
        self._details: dict[str, dict[str, Any]] = {}
        self._listed: dict[str, dict[str, bool]] = {}
        self.n_answers = 0

    def join(self, folder: str, name: str) -> str:
        return f"{folder.removesuffix('/')}/{name}"

    def ancestors(self, address: str) -> list[str]:
        scheme, _, path = address.partition("://")
        steps = [] if is_http(address) else path.rstrip("/").split("/")
        return [f"{scheme}://{'/'.join(steps[:n])}" for n in range(len(steps) - 1, 0, -1) if any(steps[:n])]

    def is_folder(self, address: str) -> bool:
        details = self._describe(address)
        is_index_page = details.get("mimetype") == "text/html" and "?" not in address
        return details.get("type") == "directory" or is_index_page

    def entries(self, folder: str, *, deep: bool = False) -> dict[str, bool]:
        if folder not in self._listed:
            path = self._system._strip_protocol(folder).rstrip("/")
            try:
                if deep and {"s3", "gs"} & set(self._system.protocol):
                    # One flat listing fills the store's cache for every folder below.
                    self._system.find(path)
                listing = self._system.ls(f"{path}/" if is_http(folder) else path or "/", detail=True)
            except (FileNotFoundError, NotADirectoryError):
                listing = []
            except OSError as error:
                raise OperationalError(redact(f"{folder}: cannot be listed. {error}", folder)) from None
            self.n_answers += 1
            self._listed[folder] = {}
            for details in listing:
                parent, _, name = details["name"].rstrip("/").rpartition("/")
                # S3 lists a folder's placeholder, and a web page links to other orders of itself.
                if parent.strip("/") == path.strip("/") and name and not (is_http(folder) and name[0] in "?#"):
                    self._listed[folder][name] = details["type"] == "directory"
                    if not is_http(folder):
                        self._details[self.join(folder, name)] = details
        return self._listed[folder]

    def status(self, address: str) -> FileStatus | None:
        details = self._describe(address)
        if details.get("type", "directory") == "directory":
            return None
        size, modified = details.get("size") or 0, next(filter(None, map(details.get, _MODIFIED)), None)
        # A server that gives no sign of change must be read every time.
        mark = next(filter(None, map(details.get, _CONTENT_MARKS)), modified or secrets.token_hex(8))
        seconds = modified.timestamp() if isinstance(modified, datetime) else modified
        return FileStatus(f"{size}:{mark}", size, seconds if isinstance(seconds, float) else None)

    def real(self, address: str) -> str:
        return address

    def _describe(self, address: str) -> dict[str, Any]:
        if address not in self._details:
            try:
                self._details[address] = self._system.info(self._system._strip_protocol(address))
            except FileNotFoundError as error:
                # Over HTTP, fsspec calls every failure a missing file.
                if is_http(address) and error.__cause__ and getattr(error.__cause__, "status", None) != 404:
                    raise error.__cause__ from None
                self._details[address] = {}
            self.n_answers += 1
        return self._details[address]


def _local_fault(address: str, action: str, error: OSError) -> FairmonError:
    kind = InputError if isinstance(error, PermissionError) else OperationalError
    return kind(f"{address}: cannot be {action}. {error.strerror}.")
