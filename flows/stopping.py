"""How a run is stopped: by a signal, or by its time limit."""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread, current_thread, main_thread
from typing import Any

from fairmon.database import Connection
from fairmon.engines import spark
from fairmon.errors import OperationalError
from fairmon.monitor.run import MonitorRun

# After the limit: how long a cancelled query has to return, and then how long the run has to unwind.
CANCEL_SECONDS, UNWIND_SECONDS = 5.0, 60.0
_TIME_IS_UP = signal.SIGUSR1
logger = logging.getLogger("fairmon")


class _TimeIsUp(BaseException):
    """Not an Exception, which a reader would blame on the file at hand, and carry on."""


@contextmanager
def signals_kept(connection: Connection | None = None) -> Iterator[None]:
    """Raise what a signal's handler raised. DuckDB turns it into an error of its own, which would read as a failure."""
    raised: list[BaseException] = []

    def handle(handler: Callable[..., Any], *arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as stop:
            raised.append(stop)
            if connection:
                # DuckDB would first wait for its other threads to finish the query.
                connection.interrupt()
            raise

    numbers = (signal.SIGTERM, signal.SIGINT, _TIME_IS_UP)
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    try:
        with _handling({number: partial(handle, handler) for number, handler in handlers.items()}):
            yield
    finally:
        if raised:
            raise raised[0] from None


@contextmanager
def time_limit(run: MonitorRun, raise_alarm: Callable[[OperationalError], None]) -> Iterator[None]:
    """Stop the block when the monitor's time is up. If it cannot be stopped, raise the alarm and end the process."""
    error = OperationalError(
        f"The run was stopped at its time limit of {run.monitor.time_limit}. Look for a source or a Spark cluster "
        "that does not answer, or set a longer time_limit."
    )
    done, is_late, can_signal = Event(), Event(), current_thread() is main_thread()

    def watch() -> None:
        if done.wait(run.monitor.longest_run.total_seconds()):
            return
        is_late.set()
        # A thread of its own, since this can hang too.
        Thread(target=_cancel_queries, args=[run], daemon=True).start()
        if not done.wait(CANCEL_SECONDS) and can_signal:
            signal.pthread_kill(main_thread().ident or 0, _TIME_IS_UP)
        if not done.wait(UNWIND_SECONDS):
            # A driver's own code heeds no signal, and only the end of the process frees the store.
            logger.error("fairmon: %s: %s", run.store.monitor, error)
            with suppress(Exception):
                raise_alarm(error)
            os._exit(error.exit_status)

    def interrupt(*_: Any) -> None:
        if not done.is_set():
            raise _TimeIsUp

    watchdog = Thread(target=watch, daemon=True)
    with _handling({_TIME_IS_UP: interrupt}):
        watchdog.start()
        try:
            yield
        except (Exception, _TimeIsUp):
            if is_late.is_set():
                raise error from None
            raise
        finally:
            done.set()
            watchdog.join()


def _cancel_queries(run: MonitorRun) -> None:
    # The run may have ended meanwhile.
    with suppress(Exception):
        run.store.connection.interrupt()
        spark.cancel_jobs()


@contextmanager
def _handling(handlers: dict[signal.Signals, Callable[..., Any]]) -> Iterator[None]:
    """Python gives signals to the main thread alone."""
    is_main = current_thread() is main_thread()
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items() if is_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
