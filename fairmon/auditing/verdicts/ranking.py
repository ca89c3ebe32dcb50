"""Worst first. A small group's raw figure is mostly noise, so groups are ranked on evidence."""

from collections.abc import Iterable

import numpy as np

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, Verdicts
from fairmon.metrics.arrays import Bools, Ints, divide
from fairmon.metrics.groups import ANY, Groups


def specificity(groups: Groups) -> Ints:
    """0 for one attribute's group, which says more than everyone (1) does, or than its many crossings (2 and up)."""
    n_attributes = (groups.codes != ANY).sum(axis=1)
    return np.asarray(np.where(n_attributes == 0, 1, np.where(n_attributes == 1, 0, n_attributes)))


def worst_first(groups: Groups, verdicts: Verdicts, chosen: Bools | None = None) -> Ints:
    """The positions of the chosen verdicts, or of all.

    Failures come first, then undecided figures that are past the tolerance, then the rest. Within each of those,
    figures that may be shown come first, then whole attributes, then the interval that lies furthest towards harm.
    """
    with np.errstate(invalid="ignore"):
        margin = np.fmax(verdicts.high - verdicts.observed, verdicts.observed - verdicts.low)
        # It settles the ties of intervals that all end at "no harm".
        excess_in_margins = np.nan_to_num(divide(verdicts.excess, margin), nan=-np.inf)
    proven = np.nan_to_num(verdicts.proven_excess, nan=-np.inf)
    # The last key sorts first.
    keys = (-verdicts.n, -excess_in_margins, -proven, specificity(groups)[verdicts.group], np.isnan(verdicts.observed))
    order = np.lexsort((*keys, _gravity(verdicts)))
    return order if chosen is None else order[chosen[order]]


def worst_of_checks(
    judgement: Judgement, checks: Iterable[str] | None = None, among: Bools | None = None
) -> list[tuple[Verdicts, int]]:
    """Each check's worst verdict on the groups in `among`, the gravest first, and otherwise in the checks' order."""
    groups, found = judgement.groups, []
    for name in judgement.checks if checks is None else checks:
        verdicts = judgement.checks[name]
        order = worst_first(groups, verdicts, None if among is None else among[verdicts.group])
        found += [(verdicts, int(k)) for k in order[:1]]
    return sorted(found, key=lambda each: (_gravity(each[0])[each[1]], specificity(groups)[each[0].group[each[1]]]))


def _gravity(verdicts: Verdicts) -> Ints:
    is_suspect = (verdicts.status == INCONCLUSIVE) & (verdicts.excess > 0)
    return np.where(verdicts.status == FAIL, 0, np.where(is_suspect, 1, 2))
