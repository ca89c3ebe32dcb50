"""Which figures among comparable people may travel. They rest on part of a group, and on part of its reference."""

from dataclasses import replace

import numpy as np

from fairmon.auditing.verdicts.judgement import ControlFigures, Judgement
from fairmon.config.checks import CONDITIONAL_CHECKS
from fairmon.metrics.arrays import Bools

_PAIRED = ("adjusted_gap", "adjusted_ratio")
# Under this share, the people who are left out move a rounded figure too little to be told from it.
_LEAST_TELLING_SHARE = 0.001
# A model nearly always leaves out a few, and no reader can say who they are.
_LEAST_TELLING_IN_A_MODEL = 0.01


def without_small_matches(
    judgement: Judgement, figures: ControlFigures, may: Bools, min_cell: int
) -> tuple[ControlFigures, dict[str, Bools]]:
    """Also, for each metric of controls, the groups that may show it. `may` has those whose own rates travel."""
    # NO_GROUP is -1, which picks the True at the end.
    may = may & np.append(may, True)[figures.reference]
    leaves_few = (figures.unmatched_people > 0) & (figures.unmatched_people < min_cell)
    # Beside the whole group's rate, that of the matched people gives that of the few who are left out.
    least = np.where(figures.is_modelled, _LEAST_TELLING_IN_A_MODEL, _LEAST_TELLING_SHARE)
    is_telling = leaves_few & (figures.unmatched_share >= least)
    is_small = is_telling | (figures.matched_people < min_cell)
    shown = dict.fromkeys(_PAIRED, may & ~is_small)
    shown["unmatched_share"] = may & ~leaves_few & ~(figures.matched_people < min_cell)
    most = figures.most_unmatched
    counts_few = np.minimum(most, np.where(most < 1, 1 - most, 1)) * judgement.metrics["selection_rate"].n < min_cell
    kept = replace(
        figures,
        unmatched_share=np.where(shown["unmatched_share"], figures.unmatched_share, np.nan),
        most_unmatched=np.where(may & ~counts_few, most, np.nan),
        raw_gap=np.where(may, figures.raw_gap, np.nan),
        accounted=np.where((may & ~is_small)[:, None], figures.accounted, np.nan),
        proxy_auc=np.where(may[:, None], figures.proxy_auc, np.nan),
    )
    return kept, shown


def with_safe_sizes(exact: Judgement, may_count: Bools) -> Judgement:
    """Beside a group's size, that of its matched part would count the few who are left out. So it gets the whole."""
    whole = exact.metrics["selection_rate"].n
    metrics = {
        name: replace(exact.metrics[name], n=np.where(may_count, exact.metrics[name].n, whole)) for name in _PAIRED
    }
    checks = {
        name: replace(found, n=np.where(may_count[found.group], found.n, whole[found.group]))
        for name, found in exact.checks.items()
        if name in CONDITIONAL_CHECKS
    }
    return replace(exact, metrics=exact.metrics | metrics, checks=exact.checks | checks)
