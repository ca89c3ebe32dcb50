"""A line on the terminal that says what a long audit is doing."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from fairmon.database import Connection

_QUIET_SECONDS, _REFRESH_SECONDS = 1.5, 0.25


class StatusLine:
    def __init__(self) -> None:
        self.describe: Callable[[], str] = lambda: "Reading"

    def stage(self, text: str) -> None:
        self.describe = lambda: text

    @contextmanager
    def query(self, text: str, connection: Connection) -> Iterator[None]:
        """A stage that is one query, with DuckDB's estimate of how far it is."""
        connection.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
        self.describe = lambda: f"{text}, {max(connection.query_progress(), 0):.0f}%"
        try:
            yield
        finally:
            self.stage(text)


@contextmanager
def showing_progress() -> Iterator[StatusLine]:
    """Short work shows nothing, nor does a standard error that is no terminal. The line is erased at the end."""
    progress, done, start = StatusLine(), Event(), time.monotonic()

    def show() -> None:
        width = 0
        while not done.wait(_REFRESH_SECONDS if width else _QUIET_SECONDS):
            line = f"{progress.describe()} ({time.monotonic() - start:.0f} s)"
            width = max(width, len(line))
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)

    if not (sys.stderr and sys.stderr.isatty()):
        yield progress
        return
    thread = Thread(target=show, daemon=True)
    thread.start()
    try:
        yield progress
    finally:
        done.set()
        thread.join()
