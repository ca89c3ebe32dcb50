"""What commands say on standard error: errors and progress."""

import logging
import os
import sys
import warnings

from fairmon.errors import FairmonError
from fairmon.text import printable


def print_error(error: FairmonError, prefix: str = "") -> int:
    """The result is the exit status that it calls for."""
    print(f"fairmon: {printable(prefix + str(error))}", file=sys.stderr)
    return error.exit_status


class _ToStandardError(logging.Handler):
    """It looks the stream up each time, since a caller may replace it between commands."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def show_progress() -> None:
    """Log fairmon's progress to standard error. Prefect's own log, tracebacks included, goes only to its server."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # Great Expectations imports Spark wherever it is installed, and Spark warns about features that go unused.
    warnings.filterwarnings("ignore", module="pyspark")
    # The same for the processes that `serve` starts.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:PySpark does not yet fully support")
    logger = logging.getLogger("fairmon")
    logger.handlers, logger.propagate = [_ToStandardError()], False
    logger.setLevel(logging.INFO)
