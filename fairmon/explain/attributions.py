"""Share a gap out among features, so that the shares add up to it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from fairmon.explain.case import Case, Sides, Unanswerable
from fairmon.explain.finding import FindingTable, Show
from fairmon.explain.models import Trees, fit_trees
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.text import joined

REST = "(not attributed)"
_TRAINING_ROWS, _FEWEST_ROWS = 40_000, 200
_SHOWN_FEATURES = 8
# Takes some rows of one side, their weights and a value for each row and feature. Gives means by bin and feature.
BinMeans = Callable[[Ints, Floats, Floats], Floats]


@dataclass(frozen=True)
class Attributions:
    by_bin: pd.DataFrame  # bin x feature, with REST last, so that each row adds up to that bin's gap
    share: Floats  # of each bin in the overall gap

    @property
    def overall(self) -> pd.Series:
        return self.share @ self.by_bin

    @property
    def explained(self) -> pd.Series:
        """Each feature's part of the gaps, largest first. Gaps of opposite sign in two bins do not cancel."""
        gaps = self.by_bin.sum(axis=1).to_numpy()
        parts = (self.share * gaps) @ self.by_bin / max(float(self.share @ gaps**2), 1e-300)
        return parts.drop(REST).sort_values(ascending=False, kind="stable")

    def origin(self, show: Show) -> str:
        """In words: the features that account for most of the gaps."""
        explained = self.explained
        top = explained[explained >= max(0.05, explained.iloc[0] / 4)].index[:3]
        if not len(top):
            return "is not traced to any of the features"
        leaders = joined([f"{name} ({show(self.overall[name])})" for name in top])
        if explained.sum() < 0.8:
            return f"is {max(explained.sum(), 0):.0%} traced to the features, mostly to {leaders}"
        return f"comes mostly from {leaders}"

    def tables(self, show: Show, candidates: list[str], *, worth_showing: bool) -> dict[str, FindingTable]:
        overall = self.overall
        order = [*overall.drop(REST).abs().sort_values(ascending=False, kind="stable").index, REST]
        frame = pd.DataFrame({"feature": order, "attribution": overall[order].to_numpy()})
        frame["explained"] = frame["feature"].map(self.explained)
        frame["in_model"] = [None if name == REST else name not in candidates for name in order]
        shown = {"feature": ("feature", str), "attribution": ("part of the gap", show)}
        if candidates:
            shown["in_model"] = ("in the model", lambda present: "yes" if present else "no")
        by_bin = self.by_bin.set_axis(range(1, len(self.share) + 1)).stack().rename_axis(["quantile", "feature"])
        largest, smaller = frame.iloc[:-1].iloc[:_SHOWN_FEATURES], frame.iloc[:-1].iloc[_SHOWN_FEATURES:]
        rows = largest.to_dict("records")
        if len(smaller):
            rows.append({"feature": f"({len(smaller)} more)", "attribution": smaller["attribution"].sum()})
        brief = pd.DataFrame([*rows, frame.iloc[-1].to_dict()])
        return {
            "attributions": FindingTable(frame),
            "largest_attributions": FindingTable(brief, shown if worth_showing else {}),
            "quantile_attributions": FindingTable(by_bin.rename("attribution").reset_index()),
        }


def attribute(
    case: Case, trees: Trees, weights: tuple[Floats, Floats], means: BinMeans, gaps: Floats, share: Floats
) -> Attributions:
    sides = []
    for weight in weights:
        rows, weight = _representatives(case, weight, trees.affordable_rows)
        sides.append(means(rows, weight, trees.attributions(rows)))
    by_bin = pd.DataFrame(np.nan_to_num(sides[0] - sides[1]), columns=trees.inputs.columns)
    return Attributions(by_bin.assign(**{REST: gaps - by_bin.sum(axis=1)}), share)


def _representatives(case: Case, weight: Floats, most: int) -> tuple[Ints, Floats]:
    """All rows with weight, or `most` of them at even steps through the scores, which keeps the gap almost exact."""
    rows = np.flatnonzero(weight)
    if len(rows) <= most:
        return rows, weight[rows]
    rows = case.random("ties").permutation(rows)
    rows = rows[np.argsort(case.score[rows], kind="stable")]
    running = np.cumsum(weight[rows])
    picked, times = np.unique(
        np.searchsorted(running, (np.arange(most) + 0.5) / most * running[-1]), return_counts=True
    )
    return rows[picked], times.astype(np.float64)


def fitting_rows(case: Case, sides: Sides, share: float = 0.75, most: int = _TRAINING_ROWS) -> tuple[Bools, Bools]:
    """Rows to train on and other people's rows to stop on. A small side is not thinned with a large one."""
    draw, kept = case.random("training").random(len(case)), np.zeros(len(case), bool)
    for side in (sides.own, sides.other):
        kept |= side & (draw * side.sum() < most)
    training = case.draw(share)
    if min((kept & training).sum(), 3 * (kept & ~training).sum()) < _FEWEST_ROWS:
        raise Unanswerable(f"it needs about {4 * _FEWEST_ROWS // 3} rows to fit trees on")
    return kept & training, kept & ~training


def _balanced_weights(case: Case, sides: Sides) -> Floats:
    """Weights under which rows count alike on both sides, apart from their sampling weights within a side."""
    means = [case.weight[side].mean() for side in (sides.own, sides.other)]
    return np.asarray(case.weight / np.where(sides.own, *means))


def score_trees(case: Case, sides: Sides) -> tuple[Trees, str]:
    """Trees that give the scores, and a sentence on what they are."""
    probabilities = case.has_scores and not case.spec.raw_score
    if probabilities and case.model and case.model.gave_scores and (trees := case.model.trees(case.rows.features)):
        return trees, "The attributions are the model's own SHAP values."
    if not case.inputs:
        raise Unanswerable("it needs the model's features")
    training, stopping = fitting_rows(case, sides)
    inputs, score = case.encoded[list(case.inputs)], case.score
    trees = fit_trees(
        inputs, score, _balanced_weights(case, sides), training, stopping, logistic=not case.spec.raw_score
    )
    fit = max(1 - np.mean((trees.predict(stopping) - score[stopping]) ** 2) / max(score[stopping].var(), 1e-300), 0)
    return trees, (
        f"The attributions are from a surrogate fitted to the {'scores' if case.has_scores else 'decisions'}, which "
        f"reproduces {int(100 * fit)}% of their variance on held-out rows. It shows which features go with them. "
        "It cannot show which ones the model uses, and may credit a correlated feature instead."
    )


def outcome_trees(case: Case, sides: Sides) -> Trees:
    """The paper's stronger model. It starts from the scores, so its trees hold only what the scores miss."""
    training, stopping = fitting_rows(case, sides)
    start = logit(case.expected.clip(1e-4, 1 - 1e-4))
    return fit_trees(case.encoded, case.label, _balanced_weights(case, sides), training, stopping, start=start)
