"""Progress of long work, as log lines."""

import logging
from time import monotonic

_SECONDS_BETWEEN_LINES = 5
logger = logging.getLogger("fairmon")


class Progress:
    """Says nothing about work that is quick."""

    def __init__(self, work: str, total: int, unit: str) -> None:
        self._work, self._total, self._unit = work, total, unit
        self._said_at = monotonic()

    def reach(self, done: int) -> None:
        if done < self._total and monotonic() - self._said_at > _SECONDS_BETWEEN_LINES:
            logger.info("%s, %s of %s %s.", self._work, f"{done:,}", f"{self._total:,}", self._unit)
            self._said_at = monotonic()
