"""What changed: who applies, or what happens at the same score, and which features moved."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairmon.auditing.group_words import peers
from fairmon.config.class_specs import ClassSpec
from fairmon.explain.bins import Binned, binned, binned_features
from fairmon.explain.case import Case, Sides, Unanswerable
from fairmon.explain.finding import Finding, FindingTable, ShownColumns
from fairmon.explain.gaps import Gap, Matched, critical, plain_gap, score_strata
from fairmon.explain.suspects import Condition, SuspectInput
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.monitor.broken_inputs import find_broken_inputs
from fairmon.report.page.blocks import number_text
from fairmon.report.sections.words import percent
from fairmon.text import listing

# A feature has moved when this share of rows would have to change bins to undo it.
_LEAST_MOVE = 0.03
_LEAST_DECISION_CHANGE = 0.01
_LEAST_ERROR_CHANGE = 0.05  # as a share of the earlier mean absolute error
# The other comparisons use up nearly all of the chance of a false find.
_ERROR_TESTS = 40
_LEAST_COVERAGE = 0.5
_FEATURES_TRIED = 3
_SCORE_RANGES = 4
_UNMOVED = (
    "Outcomes at the same score are as before.",
    "The mean true amount at the same score has not clearly moved.",
)


@dataclass(frozen=True)
class _Split:
    """A rate's change, as the part that the new scores imply and the part at the same score."""

    figure: str
    total: Gap
    same_score: Gap
    coverage: float
    least: float
    tests: int = 4  # among which the chance of a false find is shared

    @property
    def at_same_score(self) -> float:
        return self.same_score.value * self.coverage

    @property
    def from_scores(self) -> float:
        return self.total.value - self.at_same_score

    @property
    def moved_at_same_score(self) -> bool:
        return self.same_score.stands_out(self.tests, self.least)

    def row(self) -> dict[str, Any]:
        return {
            "figure": self.figure,
            "before": self.total.other,
            "after": self.total.own,
            "change": self.total.value,
            "from_scores": self.from_scores,
            "at_same_score": self.at_same_score,
            **{name: limit * self.coverage for name, limit in self.same_score.limits.items()},
        }


@dataclass(frozen=True)
class _Change:
    """One kind of change, and how far it moves the calibration error and the rate of a decision."""

    kind: str
    sentence: str
    calibration: float = 0.0
    decisions: float = 0.0
    feature: str | None = None  # the one that it is put down to
    errors: float = 0.0  # for regression, how far it moves the mean absolute error


class _Movement(NamedTuple):
    feature: str
    distance: float
    moved: bool = False
    how: str | None = None
    condition: Condition | None = None  # whose share `how` tells of, unless it tells of the median


def periods(case: Case, since: pd.Timestamp, when: str, rows: str = "") -> Sides:
    later = case.since(since)
    return Sides(later, ~later, f"the rows since {when}", f"the rows before {when}").checked(case, rows)


def _shown_periods(case: Case, since: pd.Timestamp, when: str, rows: str = "") -> Sides:
    sides = periods(case, since, when, rows)
    if not case.may_show(sides.own, sides.other):
        raise Unanswerable("one person's amount would dominate its figures")
    return sides


def find_changes(case: Case, focus: GroupKey, since: pd.Timestamp, when: str) -> Finding:
    who, inside = peers(*focus), case.rows.in_group(*focus)
    if not inside.any():
        raise Unanswerable(f"there are no rows of {who}")
    case = case[inside]
    sides = _shown_periods(case, since, when)
    features = _features_and_groups(case)
    movements = {each.name: _movement(case, sides, each, len(features)) for each in features}
    moved = pd.DataFrame(movements.values(), columns=_Movement._fields).drop(columns="condition")
    moved = moved.astype({"moved": bool}).sort_values("distance", ascending=False, kind="stable", ignore_index=True)
    shifted = moved[moved["moved"]]
    scoring = _scoring_change(case, sides, shifted, who, since)
    changes, splits, notes = list[_Change](), [], []
    try:
        if not case.has_scores:
            raise Unanswerable("it needs scores")
        labelled = case.labelled
        labelled_sides = _shown_periods(labelled, since, when, " with a label")
        outcomes = _outcome_split(labelled, labelled_sides)
    except Unanswerable as lack:
        notes.append(f"Outcomes were not compared: {lack}.")
        changes += filter(None, [scoring])
    else:
        splits.append(outcomes)
        changes += _share_out_calibration(labelled, labelled_sides, outcomes, scoring, shifted, who)
        uneven = _uneven_change(labelled, labelled_sides, outcomes, who)
        if uneven is None:
            notes += [] if outcomes.moved_at_same_score else [_UNMOVED[case.spec.is_regression]]
        elif any(change.kind != "outcomes" and change.calibration > uneven.calibration / 2 for change in changes):
            # Scores that have gone wrong also change the outcomes at each score.
            notes.append(uneven.sentence)
        else:
            changes = [*(change for change in changes if change.kind != "outcomes"), uneven]
        if case.spec.is_regression:
            splits.append(errors := _error_split(labelled, labelled_sides))
            changes = _with_errors(labelled, changes, errors, who)
    # A regression model's decisions follow from its amounts alone.
    if case.spec.has_decision and case.has_scores and not case.spec.is_regression:
        with suppress(Unanswerable):
            splits.append(decisions := _decision_split(case, sides))
            if case.spec.decision and decisions.moved_at_same_score:
                favoured = case.spec.terms.get(case.spec.favorable_decision)
                sentence = (
                    f"{_decider(case)} changed for {who}: at the same scores, {percent(decisions.same_score.own)} "
                    f"{favoured}, against {percent(decisions.same_score.other)} before."
                )
                changes.append(_Change("decisions", sentence, decisions=abs(decisions.at_same_score)))
    if scoring is None:
        notes.append(f"The {case.mean_score} has not moved{', and nor has any feature' if case.features else ''}.")
    changes.sort(key=lambda change: (-change.calibration, -change.decisions))
    rate, signed = case.units.rate, case.units.signed
    shown: ShownColumns = {
        "figure": ("figure" if case.spec.is_regression else "rate", str),
        "before": ("before", rate),
        "after": ("after", rate),
        "change": (case.units.heading("change"), signed),
        "from_scores": ("= from scores", signed),
        "at_same_score": ("+ at the same score", signed),
    }
    tables = {
        "rates": FindingTable(pd.DataFrame([split.row() for split in splits]), shown),
        "features": FindingTable(moved),
        "moved": FindingTable(
            shifted, {"feature": ("feature", str), "distance": ("distance", percent), "how": ("how", str)}
        ),
    }
    sentences = [change.sentence for change in changes]
    gaps = ["calibration", "decisions", *(["errors"] if case.spec.is_regression else [])]
    figures = {
        "group": group_name(*focus),
        "since": since.isoformat(),
        "kinds": {change.kind: change.sentence for change in changes},
        "explained": {each.kind: {gap: getattr(each, gap) for gap in gaps} for each in changes},
    }
    blamed = next((each.feature for each in changes if each.feature), None)
    return Finding(
        "changes",
        f"What changed for {who} since {when}",
        [*sentences, *notes],
        " ".join(sentences) or None,
        figures,
        tables,
        SuspectInput(blamed, True, movements[blamed].condition) if blamed else None,
    )


def _decider(case: Case) -> str:
    """What, beside its own score, decides whether a row gets a class."""
    if not isinstance(case.spec, ClassSpec):
        return "The decision rule"
    return "The decision rule or the other classes' scores" if case.spec.model.decision else "The other classes' scores"


def _outcome_gap(matched: Matched, within: Bools | None = None) -> Gap:
    """The highest amounts share a wide stratum, so their residuals are compared, and not the amounts themselves."""
    case, gap = matched.case, matched.gap(matched.case.label, within)
    if not case.spec.is_regression:
        return gap
    errors = matched.gap(case.label - case.score, within)
    return Gap(gap.own, gap.own - errors.value, errors.error)


def _well_matched(case: Case, sides: Sides) -> Matched | None:
    with suppress(Unanswerable):
        matched = Matched.on(case, sides, score_strata(case, sides))
        if matched.coverage >= _LEAST_COVERAGE and case.may_show(matched.own > 0, matched.other > 0):
            return matched
    return None


def _error_split(case: Case, sides: Sides) -> _Split:
    """Errors grow with amounts, so larger scores alone can raise them."""
    errors = np.abs(case.label - case.score)
    total, matched = plain_gap(case, sides, errors), _well_matched(case, sides)
    same_score, coverage = (matched.gap(errors), matched.coverage) if matched else (Gap(0, 0, np.inf), np.nan)
    return _Split("mean absolute error", total, same_score, coverage, _LEAST_ERROR_CHANGE * total.other, _ERROR_TESTS)


def _with_errors(case: Case, changes: list[_Change], errors: _Split, who: str) -> list[_Change]:
    """Whatever moved scores or outcomes may have moved the errors, and so comes before the bare fact that they did."""
    if not (errors.moved_at_same_score or errors.total.stands_out(errors.tests, errors.least)):
        return changes
    gap = errors.same_score if errors.moved_at_same_score else errors.total
    changes = [replace(each, errors=abs(gap.value)) if each.calibration or each.decisions else each for each in changes]
    sentence = (
        f"Errors {'grew' if gap.value > 0 else 'shrank'} for {who}: "
        f"{'at the same scores, ' if errors.moved_at_same_score else ''}the mean absolute error went from "
        f"{case.units.size(gap.other)} to {case.units.size(gap.own)}."
    )
    return [*changes, _Change("errors", sentence, errors=abs(gap.value))]


def _outcome_split(case: Case, sides: Sides) -> _Split:
    total, least = plain_gap(case, sides, case.label), case.tolerance / 2
    if matched := _well_matched(case, sides):
        return _Split(case.outcome_rate, total, _outcome_gap(matched), matched.coverage, least)
    # Few earlier rows have such scores, as when scores stick. Those rows' mean error stands in for a match.
    errors = plain_gap(case, sides, case.label - case.expected)
    return _Split(case.outcome_rate, total, Gap(total.own, total.own - errors.value, errors.error), 1.0, least)


def _decision_split(case: Case, sides: Sides) -> _Split:
    favourable, strata = (case.decision == case.spec.favorable_decision).astype(np.float64), score_strata(case, sides)
    if not case.spec.decision:
        # The threshold makes the decision, so no stratum may straddle it.
        strata = np.where(strata < 0, -1, 2 * strata + case.decision.astype(np.int64))
    matched, total = Matched.on(case, sides, strata), plain_gap(case, sides, favourable)
    return _Split(case.favourable_rate, total, matched.gap(favourable), matched.coverage, _LEAST_DECISION_CHANGE)


def _share_out_calibration(
    case: Case, sides: Sides, outcomes: _Split, scoring: _Change | None, shifted: pd.DataFrame, who: str
) -> list[_Change]:
    """Outcomes at the same score move when outcomes do, and also when scores move and outcomes stay where they were."""
    new, old = case.ecce(sides.own), case.ecce(sides.other)
    gap = abs(outcomes.at_same_score) if outcomes.moved_at_same_score else 0.0
    scores_moved = scoring is not None and scoring.decisions > 0
    by_outcomes = (
        float(np.clip(np.sign(outcomes.at_same_score) * outcomes.total.value, 0, gap)) if scores_moved else gap
    )
    by_scores = max(gap, new - old) - by_outcomes if scores_moved else 0.0
    changes = []
    if outcomes.moved_at_same_score:
        is_broken = scoring is not None and scoring.kind == "input"
        cause = _outcome_cause(case, sides, outcomes, shifted.head(0) if is_broken else shifted, who)
        if cause.kind == "mix":
            changes.append(replace(cause, calibration=gap))
            return [*changes, scoring] if scoring and scores_moved else changes
        if not scores_moved or (by_outcomes > gap / 4 and outcomes.total.stands_out(4, outcomes.least)):
            changes.append(replace(cause, calibration=by_outcomes))
        elif scoring:
            rates = f"{case.units.rate(outcomes.total.other)} before, and {case.units.rate(outcomes.total.own)} since"
            unmoved = f"Outcomes did not follow: the {case.outcome_rate} was {rates}."
            scoring = replace(scoring, sentence=f"{scoring.sentence} {unmoved}")
    return [*changes, replace(scoring, calibration=by_scores)] if scoring else changes


def _outcome_cause(case: Case, sides: Sides, outcomes: _Split, shifted: pd.DataFrame, who: str) -> _Change:
    """Outcomes at one score also move when people arrive whom the model has always misjudged."""
    gap = outcomes.same_score
    rates = f"from {case.units.rate(gap.other)} to {case.units.rate(gap.own)}"
    stated = f"at the same scores, the {case.outcome_rate} went {rates}"
    features = {feature.name: feature for feature in _features_and_groups(case)} if len(shifted) else {}
    strata = score_strata(case, sides, most=20)
    for row in shifted.head(_FEATURES_TRIED).itertuples():
        feature = features[row.feature]
        with suppress(Unanswerable):
            matched = Matched.on(case, sides, np.where(strata < 0, -1, strata * feature.size + feature.codes))
            # Wide strata leave some difference in scores, which the residuals take out.
            left = matched.gap(case.label - case.expected)
            if matched.coverage > 0.9 and abs(left.value) + left.error < abs(gap.value) / 2:
                sentence = (
                    f"Who applies changed for {who}, in a way that the scores miss: {row.how}. So {stated}. At the "
                    f"same {row.feature} too, it moved by only {case.units.size(left.value)}."
                )
                return _Change("mix", sentence, feature=str(row.feature))
    return _Change("outcomes", f"Outcomes changed for {who}: {stated}.")


def _uneven_change(case: Case, sides: Sides, outcomes: _Split, who: str) -> _Change | None:
    """A change in outcomes that their mean hides, because it lies in a few scores, or differs in sign between them."""
    try:
        matched = Matched.on(case, sides, score_strata(case, sides))
    except Unanswerable:
        return None
    number = matched.stratum * _SCORE_RANGES // (matched.stratum.max() + 1)
    ranges = [number == k for k in np.unique(number[matched.own > 0])]
    if not all(case.may_show(inside & (matched.own > 0), inside & (matched.other > 0)) for inside in ranges):
        return None
    gaps = [_outcome_gap(matched, inside) for inside in ranges]
    # A range can hold few events, so its test is stricter than the mean's.
    clear = [k for k, gap in enumerate(gaps) if gap.stands_out(40 * len(gaps), case.tolerance)]
    directions = {gaps[k].value > 0 for k in clear}
    if len(directions) < (2 if outcomes.moved_at_same_score else 1):
        return None
    # The largest fall and the largest rise, or two of a kind.
    ends = sorted({pick(clear, key=lambda k: gaps[k].value) for pick in (min, max)})
    stated = ", and ".join(
        f"from {case.units.rate(gaps[k].other)} to {case.units.rate(gaps[k].own)} at scores around "
        f"{case.units.score(case.mean(case.score, ranges[k] & (matched.own > 0)))}"
        for k in ends
    )
    sentence = f"Outcomes changed for {who} at the same scores: the {case.outcome_rate} went {stated}."
    if len(directions) == 2 and abs(gaps[-1].own - gaps[0].own) < abs(gaps[-1].other - gaps[0].other):
        sentence += (
            " Scores tell outcomes apart less well. Check that rows are joined to their own features and labels."
        )
    shifts = np.cumsum([0, *(gap.value * matched.own[inside].sum() for gap, inside in zip(gaps, ranges, strict=True))])
    return _Change("outcomes", sentence, calibration=float(np.ptp(shifts) / case.weight[sides.own].sum()))


def _scoring_change(case: Case, sides: Sides, shifted: pd.DataFrame, who: str, since: pd.Timestamp) -> _Change | None:
    """Whatever moved the features or the scores. It moves decisions as far as it could at any one threshold."""
    mean = plain_gap(case, sides, case.score)
    mean_moved = mean.stands_out(4, max(0.05 * float(case.score.std()), 1e-12))
    # It gets a feature's share of the chance of a false find.
    scores = binned("", pd.Series(case.score), case.fewest)
    _, distance, spread_moved, *_ = _movement(case, sides, scores, len(case.features) + 4)
    reach = distance if mean_moved or spread_moved else 0.0
    stated = f"the {case.mean_score} went from {case.units.score(mean.other)} to {case.units.score(mean.own)}"
    if spread_moved and not mean_moved:
        stated = "the scores are spread differently"
    features = shifted[shifted["feature"].isin(case.features)]
    if broken := find_broken_inputs(case.rows, features["feature"].tolist(), case.spec, since):
        faults = listing((each.describe(who) for each in broken), most=3, show=str, separator=", and ")
        faulty = features[features["feature"].isin([each.name for each in broken])]
        effect = f"With it, {stated}." if reach else "The scores did not move with it."
        sentence = f"An input broke: {faults}. For {who}, {_examples(faulty)}. {effect}"
        return _Change("input", sentence, decisions=reach, feature=faulty["feature"].iloc[0] if reach else None)
    if len(shifted) and reach:
        sentence = f"Who applies changed for {who}, or their inputs did: {_examples(shifted)}. With them, {stated}."
        return _Change("applicants", sentence, decisions=reach, feature=shifted["feature"].iloc[0])
    if len(shifted):
        sentence = f"Who applies changed for {who}, though the {case.mean_score} did not: {_examples(shifted)}."
        return _Change("applicants", sentence)
    if not reach:
        return None
    if case.features:
        sentence = (
            f"Scoring changed for {who}: {stated}, though no feature moved. Look for a release, or another input."
        )
        return _Change("scores", sentence, decisions=reach)
    sentence = f"For {who}, {stated}. Either who applies changed, or the model did: features would tell which."
    return _Change("applicants", sentence, decisions=reach)


def _examples(shifted: pd.DataFrame) -> str:
    return listing(shifted["how"], most=2, show=str, separator="; ")


def _features_and_groups(case: Case) -> list[Binned]:
    """The features, and the protected attributes, since a change in who applies may show only in those."""
    groups = case.rows.groups.drop(columns=case.features, errors="ignore")
    attributes = [
        binned(name, column.astype("category"), case.fewest)
        for name, column in groups.items()
        if column.nunique(dropna=False) > 1
    ]
    return [*(binned_features(case) if case.features else []), *attributes]


def most_changed(case: Case, sides: Sides, feature: Binned) -> tuple[Bools, float]:
    """The bins whose share differs most, and by how much: one value of text, the numbers to an edge, or the missing."""
    sets: Bools = np.eye(feature.size, dtype=bool)
    if feature.categories is None:
        sets[:-1] = np.tri(feature.size - 1, feature.size, dtype=bool)
    after, before = (
        sets @ np.bincount(feature.codes[side], case.weight[side], feature.size) / case.weight[side].sum()
        for side in (sides.own, sides.other)
    )
    change = np.abs(after - before).round(12)
    # Of equal changes, name what went missing or what grew. Values that go missing also leave every range.
    k = len(sets) - 1 if change[-1] >= 0.8 * change.max() else int(np.lexsort((after > before, change))[-1])
    return sets[k], float(change[k])


def _movement(case: Case, sides: Sides, feature: Binned, n_features: int) -> _Movement:
    chosen, distance = most_changed(case, sides, feature)
    gap = plain_gap(case, sides, chosen[feature.codes].astype(np.float64))
    if abs(gap.value) <= max(critical(2 * n_features * feature.size) * gap.error, _LEAST_MOVE):
        return _Movement(feature.name, distance)
    if feature.categories is None and not feature.exact and not chosen[-1] and feature.name in case.features:
        values = case.encoded[feature.name].to_numpy()
        new, old = (median(case, values, side & ~np.isnan(values)) for side in (sides.own, sides.other))
        if abs(new - old) > np.nanstd(values) / 20:
            how = f"the median {feature.name} went from {number_text(old)} to {number_text(new)}"
            return _Movement(feature.name, distance, True, how)
    how = f"the share where {feature.condition(chosen)} went from {percent(gap.other)} to {percent(gap.own)}"
    return _Movement(feature.name, distance, True, how, Condition.of(feature, chosen))


def median(case: Case, values: Floats, chosen: Bools) -> float:
    if not case.has_enough(chosen):
        return np.nan
    return float(np.quantile(values[chosen], 0.5, weights=case.weight[chosen], method="inverted_cdf"))
