"""Proxies: how well each feature reveals a group, on people that it was not fitted on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.spelling import loose
from fairmon.explain.attributions import fitting_rows
from fairmon.explain.bins import Binned, binned_features
from fairmon.explain.case import Case, GroupPair, Sides, Unanswerable
from fairmon.explain.finding import Finding, FindingTable, ShownColumns, interval_columns
from fairmon.explain.gaps import critical, standard_error
from fairmon.explain.models import fit_trees
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.delong import auc_with_influence
from fairmon.metrics.intervals import Z95
from fairmon.metrics.proxies import membership_by_bin
from fairmon.text import joined

TOGETHER = "(all together)"
# A feature is a proxy when its AUC is clearly above this.
_WEAK = 0.55


def rank_proxies(case: Case, pairs: Sequence[GroupPair]) -> Finding:
    features, held_out, rows = binned_features(case), ~case.draw(0.6), []
    for pair in pairs:
        try:
            rows += _ranked(case, pair, features, held_out, len(pairs))
        except Unanswerable:
            if len(pairs) == 1:
                raise
    if not rows:
        raise Unanswerable(f"it needs a group with {case.fewest} people among the held-out rows")
    frame = pd.DataFrame(rows).sort_values("ci_low", ascending=False, kind="stable", ignore_index=True)
    sentences = []
    for group, found in frame[frame["is_proxy"]].groupby("group", sort=False):
        alone = found[found["feature"] != TOGETHER].head(3)
        names = [f"{row.feature} (AUC {row.auc:.2f})" for row in alone.itertuples()]
        names = names or [f"the features together (AUC {found['auc'].iloc[0]:.2f})"]
        sentences.append(f"{group} is revealed by {joined(names)}.")
    summary = [*sentences[:3], "An AUC of 0.5 is chance, and 1 is certainty."]
    if not sentences:
        summary.insert(0, f"No feature reveals the group: no AUC is clearly above {_WEAK} on held-out rows.")
    shown: ShownColumns = {"group": ("group", str)} if len(pairs) > 1 else {}
    shown["feature"] = ("feature", str)
    shown |= {"auc": ("AUC", "{:.3f}".format), **interval_columns("{:.3f}".format)}
    table = FindingTable(frame, shown)
    title = "Proxies" + (f": {rows[0]['group']} against {rows[0]['against']}" if len(pairs) == 1 else "")
    return Finding("proxies", title, summary, " ".join(sentences[:3]) or None, {}, {"features": table})


def _ranked(case: Case, pair: GroupPair, features: list[Binned], held_out: Bools, sets: int) -> list[dict[str, Any]]:
    sides = pair.sides(case)
    fitted, tested = ((sides.own | sides.other) & part for part in (~held_out, held_out))
    Sides(sides.own & tested, sides.other & tested, sides.name, sides.other_name).checked(case, " among held-out rows")
    features = [feature for feature in features if loose(feature.name) not in map(loose, pair.focus[0])]
    weight = case.weight * fitted
    guesses = {
        each.name: membership_by_bin(each.codes.astype(np.int64), sides.own, weight)[tested] for each in features
    }
    if len(features) > 1:
        with suppress(Unanswerable):
            guesses[TOGETHER] = _together(case, sides, [feature.name for feature in features], held_out)[tested]
    rows = []
    for name, guess in guesses.items():
        auc, influence = auc_with_influence(guess, sides.own[tested], case.weight[tested])
        error = standard_error(influence, case.person[tested])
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
