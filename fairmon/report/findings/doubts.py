"""What the verdicts leave open, by its cause and in terms of groups."""

from collections.abc import Collection

import numpy as np

from fairmon.auditing.group_words import peers
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import specificity, worst_doubt, worst_first
from fairmon.auditing.verdicts.reasons import both_readings, reasons_in_parts, rows_to_settle, waits_for_peer
from fairmon.auditing.verdicts.verdict import BY_INTERVAL, FAIL, INCONCLUSIVE, Cause, Verdicts
from fairmon.config.checks import SCORE_CHECKS
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.segments import column_of
from fairmon.report.findings.problems import failures_at
from fairmon.report.findings.wording import Harm
from fairmon.text import joined, plural

_MOST_NAMED, _MOST_TRIED = 3, 5
# A group with several doubts is named under the first.
_OPENINGS = {Cause.CLOSE_TO_LIMIT: "Close to the limit", Cause.TOO_FEW: "Too few people to tell"}


def doubt_lines(
    exact: Judgement, shown: Judgement, parts: Collection[int] = (0,), told: Collection[str] = ()
) -> list[str]:
    """Causes come from `exact`, and figures from `shown`. Groups that fail or are in `told` have a finding already."""
    groups = exact.groups
    inside = np.isin(groups.part, list(parts))
    left = inside & ~exact.failing & ~np.isin(groups.names, list(told))
    lines = _suspect(shown, left)
    for cause, opening in _OPENINGS.items():
        if (chosen := left & _undecided(exact, cause)).any():
            needed = _rows_needed(shown, chosen) if cause is Cause.TOO_FEW else ""
            lines.append(f"{opening}: {_named(shown, chosen)}.{needed}")
            left &= ~chosen
    for cause in Cause:
        if cause not in (*BY_INTERVAL, Cause.DISPUTED) and (chosen := inside & _undecided(exact, cause)).any():
            lines += _obstacle(shown, cause, chosen)
    return [*_disputes(exact, shown), *lines]


def _disputes(exact: Judgement, shown: Judgement) -> list[str]:
    """For each check, the gravest verdict that a known sample leaves open. A failure's is told with its finding."""
    lines = []
    for name, (corrected, alone) in exact.disputes.items():
        ranked = worst_first(exact.groups, alone, corrected.status != FAIL)
        lines += both_readings(shown, name)[alone.group[ranked[:1]]].tolist()
    return lines


def _undecided(judgement: Judgement, cause: Cause) -> Bools:
    """A large group that only waits for a small peer is left out, since that peer is named."""
    found = np.zeros(len(judgement.groups), bool)
    for verdicts in judgement.checks.values():
        chosen = (verdicts.status == INCONCLUSIVE) & (verdicts.cause == cause) & ~waits_for_peer(judgement, verdicts)
        found[verdicts.group[chosen]] = True
    return found


def _named(judgement: Judgement, chosen: Bools) -> str:
    groups = judgement.groups
    order = np.lexsort((-judgement.metrics["selection_rate"].n, specificity(groups)))
    is_whole = groups.n_attributes < 2
    names = list(dict.fromkeys(peers(*groups.keys[group]) for group in order[(chosen & is_whole)[order]]))
    parts = [joined(names, _MOST_NAMED)] if names else []
    if crossings := {groups.names[group] for group in np.flatnonzero(chosen & ~is_whole)}:
        parts.append(f"{plural(len(crossings), 'combination')} of {joined(list(map(column_of, groups.attributes)))}")
    return "; also ".join(parts)


def _rows_needed(judgement: Judgement, chosen: Bools) -> str:
    """For the largest whole group, and the check that needs fewest."""
    groups = judgement.groups
    size = judgement.metrics["selection_rate"].n * (chosen & (groups.n_attributes < 2))
    group, needed, is_bounded = int(size.argmax()), list[float](), False
    for verdicts in judgement.checks.values():
        own = (verdicts.group == group) & (verdicts.cause == Cause.TOO_FEW) & ~waits_for_peer(judgement, verdicts)
        needed += filter(None, rows_to_settle(verdicts.only(own)).tolist())
        is_bounded |= bool(np.isfinite(verdicts.margin[own]).any())
    if not (size.any() and is_bounded):
        return ""
    if not needed:
        return f" For {peers(*groups.keys[group])}, the figure is on the tolerance, so more rows may not settle it."
    return f" For {peers(*groups.keys[group])}, about {min(needed):,.0f} more rows would settle a check."


def _obstacle(judgement: Judgement, cause: Cause, chosen: Bools) -> list[str]:
    """With the reason of the largest group. Small crossings alone are left to the tables."""
    groups, examples = judgement.groups, list[Verdicts]()
    for verdicts in judgement.checks.values():
        if (where := chosen[verdicts.group] & (verdicts.cause == cause)).any():
            size = np.where(where, judgement.metrics["selection_rate"].n[verdicts.group], -1)
            examples.append(verdicts.only(np.arange(len(where)) == size.argmax()))
    if not examples or (cause is Cause.NO_ROWS and (groups.n_attributes[chosen] > 1).all()):
        return []
    opening = "Waiting for labels:" if cause is Cause.LABELS_INCOMPLETE else "Some checks cannot judge"
    return [f"{opening} {_named(judgement, chosen)}. {reasons_in_parts(judgement, examples[0]).remarks[0]}"]


def _suspect(judgement: Judgement, among: Bools) -> list[str]:
    """The whole group that is most nearly proved to be beyond a tolerance."""
    groups, candidates = judgement.groups, []
    for verdicts in judgement.checks.values():
        is_telling = (among & (groups.n_attributes == 1))[verdicts.group] & (verdicts.n >= FEWEST_PEOPLE)
        chosen = verdicts.is_suspect & is_telling & np.isin(verdicts.cause, np.array(BY_INTERVAL, object))
        if verdicts.check.name in SCORE_CHECKS:
            chosen &= verdicts.excess > judgement.noise[verdicts.group]
        ranked = worst_first(groups, verdicts, chosen)[:_MOST_TRIED].tolist()
        candidates += [(verdicts, k) for k in ranked if not _rests_on_minor_peer(_harm(judgement, verdicts, k))][:1]
    if not candidates:
        return []
    size = _harm(judgement, *worst_doubt(groups, candidates)).size()
    return [f"Worth watching: {size} That is beyond the limit, but could be chance."]


def _harm(judgement: Judgement, verdicts: Verdicts, k: int) -> Harm:
    return Harm(judgement, failures_at(verdicts, [k])[0])


def _rests_on_minor_peer(harm: Harm) -> bool:
    group, rates = harm.failure.group, harm.rates
    largest = rates.largest_beside(group, harm.reference) if rates else None
    return rates is not None and largest is not None and rates.least_gap(group, largest) <= 0
