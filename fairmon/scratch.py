"""Private temporary space that does not outlive the process, however it ends."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "fairmon-scratch-"
_OPEN_FILES = Path("/proc/self/fd")
# Its input ends when this process does, even by SIGKILL.
_CLEANER = "import sys; sys.stdin.read(); import shutil; shutil.rmtree(sys.argv[1], ignore_errors=True)"

_roots: dict[tuple[int, str], Path] = {}
_lock = threading.Lock()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that only this user can enter."""
    with tempfile.TemporaryDirectory(prefix="", dir=_root(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def scratch_file(suffix: str = "") -> Iterator[Path]:
    """An empty file to write in place. On Linux it links to a file with no name, which ends with the process."""
    with scratch_folder() as folder, tempfile.TemporaryFile(dir=folder) as nameless:
        path = folder / f"rows{suffix}"
        if _OPEN_FILES.is_dir():
            path.symlink_to(_OPEN_FILES / str(nameless.fileno()))
        else:
            path.touch()
        yield path


def _root() -> Path:
    """This process's folder. A system's own cleaner may have removed it from under a server."""
    key = os.getpid(), tempfile.gettempdir()
    with _lock:
        if key not in _roots or not _roots[key].is_dir():
            _remove_abandoned(Path(key[1]))
            _roots[key] = _new_root()
        return _roots[key]


def _new_root() -> Path:
    root = Path(tempfile.mkdtemp(prefix=_PREFIX))
    held = _hold(root)
    cleaner = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANER, root],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=root.anchor,
        start_new_session=True,
    )
    if held is not None:
        (root / "held").touch()
    atexit.register(_remove_own, os.getpid(), root, cleaner)
    return root


def _remove_own(owner: int, root: Path, cleaner: "subprocess.Popen[bytes]") -> None:
    if os.getpid() == owner:
        shutil.rmtree(root, ignore_errors=True)
        cleaner.kill()
        cleaner.communicate()


def _remove_abandoned(temp: Path) -> None:
    """Folders whose cleaners died with them, as when the machine lost power."""
    for folder in temp.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (folder / "held").exists() and (held := _hold(folder)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(held)


def _hold(folder: Path) -> int | None:
    """A descriptor that locks the folder until it is closed. None if it is in use, or cannot be locked."""
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor
