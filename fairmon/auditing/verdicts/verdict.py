"""Verdicts as data, and the rule that all checks share."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.config.checks import Check
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import FEWEST_PEOPLE

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"
Texts = NDArray[np.object_]
NO_GROUP = -1
# With the tolerance this many standard errors wide, a fair group among ten passes more than four times in five.
ENOUGH_PRECISION = 4


class Cause(StrEnum):
    """Why a verdict is what it is. All but the first and the last make it inconclusive."""

    INTERVAL = "interval"  # it lies on one side of the tolerance
    TOO_FEW = "too few people"  # the interval is so wide that a fair group would often not pass either
    CLOSE_TO_LIMIT = "close to the limit"  # the interval is narrow, and holds the tolerance
    NO_ROWS = "no rows"
    INDISTINCT = "indistinct"  # the probabilities cannot tell an estimated group from the others
    DISPUTED = "disputed"  # a known sample and the regression alone disagree about an estimated group
    NO_PEER = "no peer"
    FEW_COMPARABLE = "few comparable"  # too much of the group has nobody like it among a peer
    ONE_DECISION = "one decision"
    SPARSE_AMOUNTS = "sparse amounts"  # too few rows differ from 0, or from their group's usual amount
    ZERO_REFERENCE = "zero reference"
    OUT_OF_REACH = "out of reach"  # not even the worst possible figure would pass the tolerance
    DOUBTFUL_CODE = "doubtful code"  # it passes only if a value such as NA is no group
    LOST_ROWS = "lost rows"
    HELD = "held by the suite"  # some of its rows failed a critical expectation
    LABELS_INCOMPLETE = "labels incomplete"
    SELECTIVE_LABELS = "selective labels"
    TREATED = "treated rows"
    WITHHELD = "withheld"  # the status stands, and its figures may not be shown


# With these causes nothing stands in the way of the comparison, and the interval alone gives the status.
BY_INTERVAL = (Cause.INTERVAL, Cause.TOO_FEW, Cause.CLOSE_TO_LIMIT)
# These leave a failure as it is.
BAR_ONLY_A_PASS = (Cause.LOST_ROWS, Cause.HELD, Cause.DOUBTFUL_CODE, Cause.OUT_OF_REACH, Cause.FEW_COMPARABLE)
NO_OBSTACLE = "none"


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    """One check's result for each group in `group`.

    The interval is lopsided. Its harmful end decides a pass, and is a one-sided 95% limit. Its mild end decides a
    failure, and lies further out, since failures share their chance of error.
    """

    check: Check
    fails_under: bool  # a low figure is the harm
    group: Ints
    observed: Floats
    low: Floats
    high: Floats
    margin: Floats  # from the figure to the interval's end on the tolerance's side, even if that end is cut off
    tolerance: Floats
    status: Texts
    cause: Texts
    reference: Ints
    n: Ints
    # The comparison behind the figure. A parity check compares `rates[rate]` with that of `peer`, who is the reference
    # unless a doubtful code is the cause. A check of scores compares outcomes with those expected.
    rate: Ints
    peer: Ints
    own_rate: Floats
    peer_rate: Floats
    prover: Ints  # in a failure, the peer that gives the interval's mild end
    precision: Floats  # the tolerance in standard errors. It follows from sizes, whatever the figure is

    @property
    def towards_harm(self) -> int:
        """The sign that makes a larger figure the worse one."""
        return -1 if self.fails_under else 1

    @property
    def excess(self) -> Floats:
        """How far the figure is past the tolerance, clearly or not."""
        return self.towards_harm * (self.observed - self.tolerance)

    @property
    def proven_excess(self) -> Floats:
        """The same for the mildest end of the interval."""
        return self.towards_harm * ((self.high if self.fails_under else self.low) - self.tolerance)

    @property
    def could_be_fair(self) -> Bools:
        """The interval reaches no gap at all, or a ratio of 1."""
        return self.high >= 1 if self.fails_under else self.low <= int(self.check.is_ratio)

    @property
    def is_suspect(self) -> Bools:
        """Past the tolerance, but not clearly."""
        return np.asarray((self.status == INCONCLUSIVE) & (self.excess > 0))

    @property
    def widest_margin(self) -> Floats:
        """From the figure to the further end of its interval."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.fmax(self.high - self.observed, self.observed - self.low))

    @property
    def overall_status(self) -> str:
        statuses = set(self.status)
        return FAIL if FAIL in statuses else PASS if statuses == {PASS} else INCONCLUSIVE

    def only(self, where: Bools) -> "Verdicts":
        columns = ((field.name, getattr(self, field.name)) for field in fields(self))
        kept: dict[str, Any] = {name: column[where] for name, column in columns if isinstance(column, np.ndarray)}
        return replace(self, **kept)

    def joined(self, *others: "Verdicts") -> "Verdicts":
        """With the same check's verdicts on other groups."""
        names = [field.name for field in fields(self) if isinstance(getattr(self, field.name), np.ndarray)]
        columns: dict[str, Any] = {name: np.concatenate([getattr(v, name) for v in (self, *others)]) for name in names}
        return replace(self, **columns)

    def undecided(self, where: Bools, cause: Cause) -> "Verdicts":
        status, causes = self.status.copy(), self.cause.copy()
        status[where], causes[where] = INCONCLUSIVE, cause
        return replace(self, status=status, cause=causes)


def status_of(low: Floats, high: Floats, tolerance: Floats | float) -> Texts:
    """For a figure where larger is worse. An undefined limit decides nothing."""
    status = np.full(len(low), INCONCLUSIVE, object)
    status[high <= tolerance] = PASS
    status[low > tolerance] = FAIL
    return status


def interval_causes(
    check: Check, status: Texts, observed: Floats, end: Floats, tolerance: Floats | float, n: Ints
) -> Texts:
    """Each verdict's cause if nothing else stands in its way. `end` is the harmful end of its interval.

    A doubt is close to the limit when that end is within half the tolerance of the figure. If none of a few people
    is selected, the end has no room to lie further off. So the figure must also be under twice the tolerance.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if check.is_ratio:
            is_narrow = np.abs(np.log(end / observed)) <= np.abs(np.log(tolerance)) / 2
            is_narrow &= np.log(observed) / np.log(tolerance) <= 2
        else:
            is_narrow = (end - observed <= tolerance / 2) & (observed <= 2 * tolerance)
    is_narrow &= n >= FEWEST_PEOPLE
    return np.asarray(np.array(BY_INTERVAL, object).take((status == INCONCLUSIVE) * (1 + is_narrow)))


def run_fails(statuses: Iterable[str], *, strict: bool) -> bool:
    """Whether these verdicts fail a run. Under `strict`, having checked nothing fails it too."""
    found = set(statuses)
    return found != {PASS} if strict else FAIL in found
