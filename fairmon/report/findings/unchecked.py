"""Large gaps that none of the chosen checks would show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairmon.auditing.group_words import people
from fairmon.auditing.verdicts.judge import peers_of, score_tolerance
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.checks import AMOUNT_CHECKS, DEFAULT_GAP, DEFAULT_RATIO, PARITY_CHECKS, TREATMENT_CHECK
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.report.findings.amounts import amounts_of
from fairmon.report.findings.problems import harm_of_rate
from fairmon.report.findings.rates import GroupFigures, GroupRates
from fairmon.text import capitalized, plural

# The rates that are looked at: a check that has them, and their place in it.
_RATES = (("independence", 0), ("separation", 0), ("separation", 1), (TREATMENT_CHECK, 0))
# Calibration is large at this many times its default tolerance.
_TIMES_TOLERANCE = 1.5


class UncheckedGap(NamedTuple):
    rates: GroupFigures
    group: int
    peer: int


def unchecked_gaps(
    judgement: Judgement, part: int = 0, looked_at: Sequence[tuple[str, int]] = _RATES
) -> list[UncheckedGap]:
    """For each attribute, the gap in decisions that touches most people, or else one in errors.

    A gap is large if even the nearest ends of the two 95% intervals would fail a default tolerance.
    """
    groups, found = judgement.groups, dict[int, UncheckedGap]()
    single = (groups.part == part) & (groups.n_attributes == 1)
    for name, index in looked_at if judgement.spec.has_decision else ():
        check = PARITY_CHECKS[name]
        if check.metrics[index] not in judgement.metrics:
            continue
        rates, metric = GroupRates.of(judgement, check, index), check.metrics[index]
        usable = single & (rates.found.n >= FEWEST_PEOPLE) & ~np.isnan(rates.found.value)
        if check.needs_labels:
            usable &= ~judgement.immature
        for peers in np.unique(groups.peer_set[usable]).tolist():
            if peers not in found and (gap := _largest(rates, metric, usable & (groups.peer_set == peers))):
                found[peers] = gap
    if judgement.spec.is_regression and "mean_gap" not in judgement.checks:
        found = _gaps_in_amounts(judgement, single) | found
    # One gap in many segments is told once.
    first = {groups.own_names[gap.group]: gap for _, gap in sorted(found.items(), reverse=True)}
    return [gap for gap in found.values() if first[groups.own_names[gap.group]] is gap]


def _gaps_in_amounts(judgement: Judgement, single: Bools) -> dict[int, UncheckedGap]:
    """By peer set."""
    check, groups, found = AMOUNT_CHECKS["mean_gap"], judgement.groups, {}
    means, smd = amounts_of(judgement, check), judgement.metrics["smd"]
    is_large = single & (smd.low > check.default_tolerance) & (smd.n >= FEWEST_PEOPLE)
    for peers in np.unique(groups.peer_set[is_large]).tolist():
        is_peer = groups.peer_set == peers
        # The reference is at no distance from itself, unless it is withheld.
        for reference in np.flatnonzero(is_peer & (smd.low == 0) & (smd.high == 0))[:1].tolist():
            found[peers] = UncheckedGap(
                means, int(np.argmax(np.where(is_peer & is_large, smd.value * smd.n, -1))), reference
            )
    return found


def _largest(rates: GroupRates, metric: str, among: Bools) -> UncheckedGap | None:
    judgement, found = rates.judgement, rates.found
    # Each group's interval, on the scale on which more is better.
    least, most = (1 - found.high, 1 - found.low) if rates.high_is_harm else (found.low, found.high)
    eligible = among & peers_of(judgement.groups, judgement.spec).eligible
    if not eligible.any():
        return None
    peer = int(np.argmax(np.where(eligible, least, -1)))
    checks = [v for v in judgement.checks.values() if harm_of_rate(metric) in map(harm_of_rate, v.check.metrics)]
    is_large = np.zeros(len(among), bool)
    if not checks:
        is_large |= least[peer] - most > DEFAULT_GAP
    if metric == "selection_rate" or not checks:
        # A ratio of a common rate, such as 92% over 98%, is blind to that of the rare one.
        covered = {verdicts.fails_under for verdicts in checks if verdicts.check.is_ratio}
        if True not in covered:
            is_large |= most < DEFAULT_RATIO * least[peer]
        if False not in covered:
            is_large |= DEFAULT_RATIO * (1 - most) > 2 * (1 - least[peer])
    for verdicts in checks if metric == "selection_rate" else judgement.checks.values():
        is_large[verdicts.group[verdicts.status == FAIL]] = False
    if not (is_large := is_large & among).any():
        return None
    touched = np.abs(found.value - found.value[peer]) * found.n
    return UncheckedGap(rates, int(np.argmax(np.where(is_large, touched, -1))), peer)


def _unchecked_scores(judgement: Judgement, part: int = 0) -> int | None:
    """Where scores are not checked, the whole group whose scores are most clearly far off."""
    groups, metrics = judgement.groups, judgement.metrics
    if judgement.spec.score_check or judgement.spec.is_regression:
        return None
    limit = score_tolerance(judgement.spec, *(metrics[m].value[groups.everyone] for m in ("base_rate", "mean_score")))
    chosen = (groups.part == part) & (groups.n_attributes == 1) & ~judgement.immature
    excess = np.where(chosen, np.nan_to_num(metrics["ecce"].low - _TIMES_TOLERANCE * limit), 0)
    return int(np.argmax(excess)) if excess.max() > 0 else None


def left_out(n_gaps: int) -> str:
    """For a headline, which could else be read as an all-clear."""
    return f"The chosen checks leave out {plural(n_gaps, 'large gap')}." if n_gaps else ""


def unchecked_lines(
    judgement: Judgement, part: int = 0, *, past: bool = False, looked_at: Sequence[tuple[str, int]] = _RATES
) -> dict[str, str]:
    """By the name of the group that each is about."""
    groups = judgement.groups
    lines = {
        groups.names[g]: rates.size(g, peer, past=past) for rates, g, peer in unchecked_gaps(judgement, part, looked_at)
    }
    if (group := _unchecked_scores(judgement, part)) is not None:
        harm = capitalized(judgement.spec.terms.score_harm(people(*groups.keys[group]), None, past=past))
        lines[groups.names[group]] = f"{lines.get(groups.names[group], '')} {harm}.".strip()
    return lines
