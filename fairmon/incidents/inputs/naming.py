"""For whom an input has changed."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.block import EVERYONE
from fairmon.incidents.inputs.comparison import Comparison
from fairmon.incidents.inputs.history import InputGroups
from fairmon.metrics.arrays import Bools, Floats

_MOST_NAMED = 3
# Keeps the evidence finite where the baseline has nobody.
_LEAST_EXPECTED = 0.005


@dataclass(frozen=True)
class Alarm:
    """A span of steps in which some group's evidence passes the threshold."""

    comparison: Comparison
    tested: Bools  # cell x step
    span: Bools  # for each step
    habit: Floats  # group x 1 x share
    tolerance: float
    threshold: float


def affected_groups(alarm: Alarm, groups: InputGroups) -> list[int]:
    """Those whose change explains most. If that takes many, such as every race but one, the group that holds them."""
    named = _explaining(alarm, groups, narrow=True)
    return named if len(named) <= _MOST_NAMED else _explaining(alarm, groups, narrow=False)


def _explaining(alarm: Alarm, groups: InputGroups, *, narrow: bool) -> list[int]:
    """One after another, each among the people who are in none of those before."""
    named, tested, is_within = list[int](), alarm.tested, groups.groups.is_within
    n_people = groups.membership.total(alarm.comparison.people @ alarm.span)
    while True:
        excess = alarm.comparison.excess(tested, alarm.span[None])
        if excess.evidence(alarm.tolerance + alarm.habit)[groups.has_name].max() <= alarm.threshold:
            return named
        evidence = excess.evidence(min(_LEAST_EXPECTED, alarm.tolerance) + alarm.habit).max(axis=(1, 2))
        size = (excess.size - alarm.habit).max(axis=(1, 2))
        at_most = (excess.size - alarm.habit[EVERYONE] + 3 * excess.error).max(axis=(1, 2))
        is_known = groups.has_name & (excess.people[:, 0, 0] > 0)
        # Of groups with the same tested people, the one with no others is named, by as few attributes as it takes.
        order = np.lexsort((groups.groups.depth, n_people, -evidence.round(6)))
        candidates = [int(group) for group in order if is_known[group] and evidence[group] > alarm.threshold]
        # When an input is gone for all women, it is gone for half of each race too, but for none of its men.
        whole = (
            group
            for group in candidates
            if size[group] >= size[candidates[0]] / 2
            and not any(is_within(int(k), group) for k in np.flatnonzero(is_known & (at_most < size[group] / 2)))
        )
        named.append(next(whole, candidates[0]) if narrow else candidates[0])
        tested = tested & ~groups.may_hold(groups.groups.keys[named[-1]])[:, None]
