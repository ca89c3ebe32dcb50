"""The rule that all checks share."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
Texts = NDArray[np.object_]
NO_GROUP = -1


@dataclass(frozen=True)
class Verdicts:
    """One check's result for each group in `group`."""

    group: Ints
    observed: Floats
    low: Floats
    high: Floats
    tolerance: Floats
    status: Texts
    reason: Texts
    reference: Ints
    n: Ints


def status_of(low: Floats, high: Floats, tolerance: Floats) -> Texts:
    """For a figure where larger is worse. An undefined limit decides nothing."""
    status = np.full(len(low), INCONCLUSIVE, object)
    status[high <= tolerance] = PASS
    status[low > tolerance] = FAIL
    return status


def what_would_settle(observed: float, low: float, high: float, tolerance: float, rows: int) -> str:
    """How many more rows would shrink the interval to one side, if the observed figure held."""
    distance = abs(observed - tolerance)
    margin = observed - low if observed > tolerance else high - observed
    if not isfinite(margin):
        return "There are too few rows to bound it."
    if distance * 1000 <= margin:
        return "It is too near the tolerance for more rows to settle it."
    more = max(rows * ((margin / distance) ** 2 - 1), 1)
    step = 10 ** max(floor(log10(more)) - 1, 0)
    return f"About {ceil(more / step) * step:,} more rows would settle it."


def run_fails(statuses: Iterable[str], *, strict: bool) -> bool:
    """Whether these verdicts fail a run. Under `strict`, having checked nothing fails it too."""
    found = set(statuses)
    return found != {PASS} if strict else FAIL in found
