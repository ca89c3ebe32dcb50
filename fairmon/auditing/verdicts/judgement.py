"""All the metrics and verdicts of one measurement."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL, Cause, Verdicts
from fairmon.config.options import AuditSpec
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.groups import Groups
from fairmon.metrics.membership.measurement import Estimation


@dataclass(frozen=True, kw_only=True)
class ControlFigures:
    """What lies behind each group's `adjusted_gap`. Gaps are in the favourable decision, and against `reference`."""

    reference: Ints
    raw_gap: Floats
    accounted: Floats  # group x control: its part in the raw gap
    proxy_auc: Floats  # group x control
    unmatched_share: Floats
    most_unmatched: Floats  # the share with no comparable person, against the peer for which it is largest
    is_modelled: Bools  # the estimate is the doubly robust one
    read_as: tuple[str, ...]  # for each control
    matched_people: Floats  # on the side that has fewer
    unmatched_people: Floats


class Dispute(NamedTuple):
    """One check's two readings of the estimated groups on which they disagree: with the known sample, and without."""

    corrected: Verdicts
    uncorrected: Verdicts


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """Each array has one value for each group."""

    spec: AuditSpec
    groups: Groups
    metrics: dict[str, Estimate]
    checks: dict[str, Verdicts]
    noise: Floats  # the ECCE that perfect scores would show
    rejected_share: Floats
    unlabelled_share: Floats
    immature: Bools  # its labels may be incomplete
    immature_advice: str  # what the caller's user can do about that
    # By check: the groups that each cause would leave undecided, whatever their interval. The last one stands.
    obstacles: dict[str, dict[Cause, Bools]] = field(default_factory=dict)
    controls: ControlFigures | None = None
    amount_controls: ControlFigures | None = None  # behind `adjusted_smd`, with gaps in standard deviations
    score_deviation: Floats | None = None  # that standard deviation, in the amount's units
    retired_parts: frozenset[int] = frozenset()  # their model version gets no more rows
    is_by_window: bool = False  # each part is a monitor's window, which later rows do not join
    estimation: Estimation | None = None  # where some groups are known only as probabilities
    disputes: dict[str, Dispute] = field(default_factory=dict)  # by check

    @cached_property
    def failing(self) -> Bools:
        """The groups that fail any check."""
        failing = np.zeros(len(self.groups), bool)
        for verdicts in self.checks.values():
            failing[verdicts.group[verdicts.status == FAIL]] = True
        return failing
