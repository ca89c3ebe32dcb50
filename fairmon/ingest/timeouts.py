"""A time limit on sources, whatever their drivers offer."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from fairmon.errors import OperationalError

DEFAULT_TIMEOUT = 600.0
CONNECT_TIMEOUT = 30.0

Result = TypeVar("Result")


def within(timeout: float, work: Callable[[], Result], progress: Callable[[], object] = lambda: None) -> Result:
    """The result of `work`, which is abandoned once `progress()` has stood still for `timeout` seconds."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    last = progress()
    # A pool's threads would keep the process from exiting.
    threading.Thread(target=run, daemon=True).start()
    while not wait([future], timeout).done:
        if last == (last := progress()):
            raise OperationalError(f"no answer in {timeout:g} seconds. A source's `timeout` sets that limit.")
    return future.result()
