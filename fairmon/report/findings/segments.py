"""How a group that fails over all rows fares in each segment."""

import numpy as np

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import worst_first
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.checks import SCORE_CHECKS
from fairmon.report.findings.problems import Failure, failures_at
from fairmon.text import joined

_MOST_NAMED = 3


def describe_segments(judgement: Judgement, failure: Failure, *, past: bool = False) -> str:
    """It gives verdicts alone, which may always be shown."""
    groups, verdicts = judgement.groups, judgement.checks[failure.check]
    order = worst_first(groups, verdicts, np.isin(verdicts.group, groups.in_each_segment(failure.group)))
    # A failure the other way is a finding of its own.
    is_opposite = np.array(list(map(failure.is_opposite, failures_at(verdicts, order.tolist()))), bool)
    order = order[~(is_opposite & (verdicts.status[order] == FAIL))]
    verbs = {FAIL: "fails", INCONCLUSIVE: "is inconclusive", PASS: "passes"}
    if past:
        verbs = {FAIL: "failed", INCONCLUSIVE: "was inconclusive", PASS: "passed"}
    clauses = []
    for status, verb in verbs.items():
        chosen = verdicts.group[order[verdicts.status[order] == status]]
        if names := [groups.segment_names[group] or "" for group in chosen]:
            clauses.append(f"{verb} in {joined(names, _MOST_NAMED)}")
    if not clauses:
        return ""
    is_mix = failure.check not in SCORE_CHECKS and set(verdicts.status[order]) == {PASS}
    is_mix &= not judgement.failing[verdicts.group[order]].any()
    cause = " So part or all of the gap comes from which segments the groups are in." if is_mix else ""
    return f"Within segments, the same check {'; it '.join(clauses)}.{cause}"
