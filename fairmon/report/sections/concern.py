"""The order in which a reader needs the groups, over all checks."""

import numpy as np

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import specificity, worst_first
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE
from fairmon.metrics.arrays import Bools


def groups_by_concern(judgement: Judgement) -> list[int]:
    """Each check's worst failure, the other failures, each check's worst doubt, everyone, then the largest first."""
    groups = judgement.groups
    worst: list[int] = []
    other_failures: list[int] = []
    doubts: list[int] = []
    for verdicts in judgement.checks.values():
        failures = verdicts.group[worst_first(groups, verdicts, verdicts.status == FAIL)].tolist()
        worst += failures[:1]
        other_failures += failures[1:]
        is_suspect = (verdicts.status == INCONCLUSIVE) & (verdicts.excess > 0)
        doubts += verdicts.group[worst_first(groups, verdicts, is_suspect)[:1]].tolist()
    everyone = np.flatnonzero(groups.is_everyone).tolist()
    by_size = np.lexsort((-judgement.metrics["selection_rate"].n, specificity(groups))).tolist()
    return list(dict.fromkeys([*worst, *other_failures, *doubts, *everyone, *by_size]))


def failing_groups(judgement: Judgement) -> Bools:
    failing = np.zeros(len(judgement.groups), bool)
    for verdicts in judgement.checks.values():
        failing[verdicts.group[verdicts.status == FAIL]] = True
    return failing
