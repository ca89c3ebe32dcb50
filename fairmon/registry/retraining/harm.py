"""Whether the rows show that a candidate leaves every other group's calibration unharmed.

How far it moves a group's scores needs no labels. A move within the tolerance can do no greater harm than that. A
larger one must be borne out by the group's outcomes, unless the group's ECCE is shown to fall.
"""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.groups import GroupKey
from fairmon.registry.retraining.comparison import ScoreComparison
from fairmon.registry.retraining.paired import ErrorRange, bound, calibration_gain, evidence_of_no_harm

EVIDENCE_NEEDED = 2.0
# The gate waits for a group with this share of the rows, or that would have rows enough at this many times the
# rows of the first look. Both are settled from the start, so that the wait ends however many small groups there are.
_LARGE_SHARE, _LARGE_SHARE_OF_CROSSING, _GROWTH_TO_WAIT_FOR = 0.02, 0.05, 10
# Other people's outcomes say nothing of a move that only one attribute's group gets, so that is worth a longer wait.
_GROWTH_IF_SINGLED_OUT, _FEWEST_ROWS = 50, 10


@dataclass(frozen=True)
class UnprovenGroups:
    """The names of groups whose scores move by more than their outcomes bear out so far."""

    awaited: list[str]
    too_small: list[str]


def unproven_groups(comparison: ScoreComparison, error_range: ErrorRange, growth: float) -> UnprovenGroups:
    """What one class gains, others lose. In those, the target group must bear out its move too."""
    found = [_unproven(comparison, error_range, growth, comparison.target)]
    opposite = ErrorRange(-1, 1, -error_range.sign)
    found += [_unproven(other, opposite, growth, None) for other in comparison.others if other.monitor.score]
    return UnprovenGroups([n for each in found for n in each.awaited], [n for each in found for n in each.too_small])


def _unproven(
    comparison: ScoreComparison, error_range: ErrorRange, growth: float, proven: GroupKey | None
) -> UnprovenGroups:
    groups, metrics = comparison.groups, comparison.before.metrics
    least_harm = float(np.fmax(comparison.before.checks["calibration"].tolerance[0], comparison.usual_tolerance))
    share = groups.total(np.bincount(comparison.grouped.cell, comparison.rows.logged["weight"]))
    share = share / share.max()
    is_crossing = groups.n_attributes > 1
    is_large = share >= np.where(is_crossing, _LARGE_SHARE_OF_CROSSING, _LARGE_SHARE)
    move = comparison.after.metrics["mean_score"].value - metrics["mean_score"].value
    is_singled_out = ~is_crossing & (np.abs(move - move[groups.is_everyone]) > least_harm)
    growth_left = np.where(is_singled_out, _GROWTH_IF_SINGLED_OUT, _GROWTH_TO_WAIT_FOR) / growth
    n_labelled = metrics["ecce"].n
    unproven = UnprovenGroups([], [])
    for group in np.flatnonzero((is_large & (n_labelled > 0)) | (n_labelled >= _FEWEST_ROWS)):
        if groups.keys[group] == proven:
            continue
        pairs = comparison.pairs(comparison.grouped.members(int(group)))
        evidence, if_harmless = evidence_of_no_harm(pairs, least_harm)
        if evidence < EVIDENCE_NEEDED and not calibration_gain(pairs, error_range) >= bound(growth):
            could_show = is_large[group] or if_harmless**2 * growth_left[group] >= EVIDENCE_NEEDED**2
            (unproven.awaited if could_show else unproven.too_small).append(comparison.in_class(groups.names[group]))
    return unproven
