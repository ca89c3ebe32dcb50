"""Proxies: how well each feature reveals a group, on people that it was not fitted on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.spelling import loose
from fairmon.explain.attributions import fitting_rows
from fairmon.explain.bins import Binned, binned_features
from fairmon.explain.case import Case, Contrast, Sides, Unanswerable
from fairmon.explain.finding import Finding, Show, Table, joined
from fairmon.explain.gaps import critical, standard_error
from fairmon.explain.models import fit_trees
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.intervals import Z95

TOGETHER = "(all together)"
# A feature is a proxy when its AUC is clearly above this.
_WEAK = 0.55
_PRIOR_ROWS = 20


def rank_proxies(case: Case, contrasts: Sequence[Contrast]) -> Finding:
    features, held_out, rows = binned_features(case), ~case.draw(0.6), []
    for contrast in contrasts:
        try:
            rows += _ranked(case, contrast, features, held_out, len(contrasts))
        except Unanswerable:
            if len(contrasts) == 1:
                raise
    if not rows:
        raise Unanswerable(f"it needs a group with {case.fewest} people among the held-out rows")
    frame = pd.DataFrame(rows).sort_values("ci_low", ascending=False, kind="stable", ignore_index=True)
    told = []
    for group, found in frame[frame["is_proxy"]].groupby("group", sort=False):
        alone = found[found["feature"] != TOGETHER].head(3)
        names = [f"{row.feature} (AUC {row.auc:.2f})" for row in alone.itertuples()]
        names = names or [f"the features together (AUC {found['auc'].iloc[0]:.2f})"]
        told.append(f"{group} is revealed by {joined(names)}.")
    summary = [*told[:3], "An AUC of 0.5 is chance, and 1 is certainty."]
    if not told:
        summary.insert(0, f"No feature reveals the group: no AUC is clearly above {_WEAK} on held-out rows.")
    shown: dict[str, tuple[str, Show]] = {"group": ("group", str)} if len(contrasts) > 1 else {}
    shown["feature"] = ("feature", str)
    shown |= {
        k: (heading, "{:.3f}".format) for k, heading in (("auc", "AUC"), ("ci_low", "95% from"), ("ci_high", "to"))
    }
    table = Table(frame, shown)
    title = "Proxies" + (f": {rows[0]['group']} against {rows[0]['against']}" if len(contrasts) == 1 else "")
    return Finding("proxies", title, summary, " ".join(told[:3]) or None, {}, {"features": table})


def _ranked(case: Case, contrast: Contrast, features: list[Binned], held_out: Bools, sets: int) -> list[dict[str, Any]]:
    sides = contrast.sides(case)
    fitted, tested = ((sides.own | sides.other) & part for part in (~held_out, held_out))
    Sides(sides.own & tested, sides.other & tested, sides.name, sides.other_name).checked(case, " among held-out rows")
    features = [feature for feature in features if loose(feature.name) not in map(loose, contrast.focus[0])]
    weight, overall = case.weight * fitted, case.mean(sides.own, fitted)
    guesses = {}
    for feature in features:
        members, everyone = (np.bincount(feature.codes, w, feature.size) for w in (weight * sides.own, weight))
        guesses[feature.name] = ((members + _PRIOR_ROWS * overall) / (everyone + _PRIOR_ROWS))[feature.codes[tested]]
    if len(features) > 1:
        with suppress(Unanswerable):
            guesses[TOGETHER] = _together(case, sides, [feature.name for feature in features], held_out)[tested]
    rows = []
    for name, guess in guesses.items():
        auc, error = _auc(case, guess, sides.own, tested)
        rows.append(
            {"group": sides.name, "against": sides.other_name, "feature": name, "auc": auc}
            | {"ci_low": max(auc - Z95 * error, 0), "ci_high": min(auc + Z95 * error, 1)}
            | {"is_proxy": auc - critical(sets * len(guesses)) * error > _WEAK}
        )
    return rows


def _together(case: Case, sides: Sides, names: list[str], held_out: Bools) -> Floats:
    fitted = Sides(sides.own & ~held_out, sides.other & ~held_out, sides.name, sides.other_name)
    training, stopping = fitting_rows(case, fitted, share=0.45, most=10_000)
    trees = fit_trees(case.encoded[names], sides.own.astype(np.float64), case.weight, training, stopping)
    guess = np.zeros(len(case))
    guess[held_out] = trees.predict(held_out)
    return guess


def _auc(case: Case, guess: Floats, own: Bools, tested: Bools) -> tuple[float, float]:
    """With DeLong's standard error."""
    level, own, weight = np.unique(guess, return_inverse=True)[1], own[tested], case.weight[tested]
    share = weight / np.where(own, weight[own].sum(), weight[~own].sum())
    members, others = np.bincount(level, share * own), np.bincount(level, share * ~own)
    beats = np.where(own, (others.cumsum() - others / 2)[level], 1 - (members.cumsum() - members / 2)[level])
    auc = float(share[own] @ beats[own])
    return auc, standard_error(share * (beats - auc), case.person[tested])
