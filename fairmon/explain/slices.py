"""Hidden slices: found on half of the people, and reported only if the other half confirms them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairmon.auditing.group_words import people
from fairmon.explain.bins import Binned, binned, binned_features
from fairmon.explain.case import Case, Unanswerable
from fairmon.explain.finding import Finding, FindingTable, ShownColumns, interval_columns
from fairmon.explain.gaps import Gap, critical
from fairmon.explain.measures import ScoreError, Sliceable, residual
from fairmon.explain.search import Slice, SliceSearch
from fairmon.explain.suspects import Condition, SuspectSlices
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import GroupKey
from fairmon.report.sections.words import percent

_MOST_SLICES, _SEARCHED_ROWS = 4, 150_000


class Confirmed(NamedTuple):
    words: str
    conditions: list[Condition]
    inside: Bools  # without the rows of earlier slices
    gap: Gap  # on the people whom the search did not see


def confirmed_slices(measure: Sliceable, now: Bools, *, by_score: bool = True) -> list[Confirmed]:
    case, measure = measure.case, replace(measure, peers=now)
    features = binned_features(case)
    if by_score:
        features.append(replace(binned("score", pd.Series(case.score), case.fewest), is_score=True))
    searched = case.draw(min(0.5, _SEARCHED_ROWS / max((now & np.any(measure.sides, axis=0)).sum(), 1)))
    if (
        min(case.people(side & now & half) for side in measure.sides for half in (searched, ~searched))
        < 2 * case.fewest
    ):
        whose = "with a label" if len(measure.sides) == 1 else "in each group"
        raise Unanswerable(f"it needs about {4 * case.fewest} people {whose}")
    proposed = _proposed(measure, features, now & searched)
    free, confirmed = np.ones(len(case), bool), []
    for candidate in proposed:
        inside = np.zeros(len(case), bool)
        inside[candidate.holds(features, np.flatnonzero(free))] = True
        if gap := _confirmed(measure, inside, now & ~searched & free, len(proposed)):
            free &= ~inside
            conditions = [Condition.of(features[k], bins) for k, bins in sorted(candidate.conditions.items())]
            confirmed.append(Confirmed(candidate.words(features), conditions, inside, gap))
    return confirmed


def how_found(n_slices: int) -> str:
    method = "Slices were found on some of the people, and their gaps come from the others."
    return f"{method} Each leaves out the slices above it." if n_slices > 1 else method


def find_slices(case: Case, focus: GroupKey | None = None, later: pd.Timestamp | None = None) -> Finding:
    """With `later`, only rows from that time on are searched, and earlier ones show how each slice used to be."""
    case = case.labelled
    now = case.since(later)
    # The spread of amounts can change a lot, and the tolerance follows it.
    tolerance = (case[now] if case.spec.is_regression and now.any() else case).tolerance
    found = confirmed_slices(replace(ScoreError.of(case, "", np.ones(len(case), bool)), tolerance=tolerance), now)
    group = now & case.rows.in_group(*focus) if focus and focus[0] else None
    rows = [{"slice": each.words, **_figures(case, each.gap, each.inside, now, group)} for each in found]
    columns = ["slice", "share", "outcome", "expected", "gap", "ci_low", "ci_high", "gap_before", "share_of_group"]
    frame = pd.DataFrame(rows, columns=columns)
    shown: ShownColumns = {
        "slice": ("slice", str),
        "share": ("of rows", percent),
        "outcome": (case.spec.outcome_name or "outcome", case.units.rate),
        "expected": ("expected", case.units.rate),
        "gap": (case.units.heading("gap"), case.units.signed),
        **interval_columns(case.units.signed),
    }
    if later is not None:
        shown["gap_before"] = ("before", case.units.signed)
    figures: dict[str, Any] = {"tolerance": tolerance, "explains_group": None}
    if not rows:
        nothing = f"No slice of the features is confirmed to be over {case.units.size(tolerance)} off its scores."
        return Finding("slices", "Hidden slices", [nothing], None, figures, {"slices": FindingTable(frame)})

    # The slice that adds most to the group's gap, or else to everyone's.
    share = frame["share_of_group"].fillna(0) if frame["share_of_group"].notna().any() else frame["share"]
    sentences = [_described(case, rows[(share * frame["gap"].abs()).argmax()])]
    sliced = np.asarray(np.any([each.inside for each in found], axis=0))
    if focus and group is not None and (part := _part_in_group(case, group, sliced, tolerance)):
        figures["explains_group"], sizes = part
        slices = "this slice" if len(rows) == 1 else "the slices found"
        amount = percent(case.mean(sliced, group)) if sizes else "Nearly all" if part[0] else "Hardly any"
        sentences.append(f"{amount} of {people(*focus)} are in {slices}. {sizes}".rstrip())
    return Finding(
        "slices",
        "Hidden slices",
        [*sentences, how_found(len(rows))],
        " ".join(sentences),
        figures,
        {"slices": FindingTable(frame, shown)},
        SuspectSlices([each.conditions for each in found]),
    )


def _described(case: Case, row: dict[str, Any]) -> str:
    units = case.units
    expected = "{} for everyone at those scores" if case.spec.raw_score else "a predicted {}"
    before = ""
    if not np.isnan(row["gap_before"]):
        before = f" That gap of {units.gap(row['gap'])} was {units.signed(row['gap_before'])} before."
    return (
        f"Where {row['slice']} ({percent(row['share'])} of rows), the {case.outcome_rate} is "
        f"{units.rate(row['outcome'])} against {expected.format(units.rate(row['expected']))}.{before}"
    )


def _part_in_group(case: Case, group: Bools, sliced: Bools, tolerance: float) -> tuple[bool, str] | None:
    """For a miscalibrated group: whether most of its error goes with the sliced rows, and the figures that say so."""
    rest = group & ~sliced
    if not case.may_show(group):
        return None
    whole = case.ecce(group)
    if whole <= tolerance:
        return None
    if not case.has_enough(group & sliced):
        return False, ""
    if not case.has_enough(rest):
        return True, ""
    if not case.may_show(group & sliced, rest):
        return None
    gap, left = residual(case, group), residual(case, rest)
    outside = case.ecce(rest)
    inside = f"There, their gap is {case.units.gap(residual(case, group & sliced).value)}."
    sizes = f"ECCE is {case.units.ecce(whole)}, and {case.units.ecce(outside)}"
    if abs(gap.value) > whole / 2:
        sizes = f"gap is {case.units.gap(gap.value)}, and {case.units.signed(left.value)}"
    return bool(outside - left.error < whole / 2), f"{inside} Their whole {sizes} without those rows."


def _proposed(measure: Sliceable, features: list[Binned], searched: Bools) -> list[Slice]:
    case, (values, variance) = measure.case, measure.searched_values(searched)
    variance = case.weight**2 * variance * len(case) / (case.person.max() + 1)
    of_rows = np.stack([np.ones(len(case)), case.weight, case.weight * values, variance])
    sums = np.vstack([of_rows * side for side in measure.sides])
    rows, found = np.flatnonzero(searched & np.any(measure.sides, axis=0)), list[Slice]()
    while len(found) < _MOST_SLICES:
        best = SliceSearch(features, sums, rows, measure.tolerance, case.fewest, measure.harm).best()
        if not best.conditions:
            break
        found.append(best)
        rows = np.setdiff1d(rows, best.holds(features, rows), assume_unique=True)
    return found


def _confirmed(measure: Sliceable, inside: Bools, unseen: Bools, tests: int) -> Gap | None:
    """Clearly beyond the tolerance, and clearly unlike the other rows."""
    case, within, outside = measure.case, unseen & inside, unseen & ~inside
    if not all(case.may_show(side & within) and case.has_enough(side & outside) for side in measure.sides):
        return None
    gap, rest, needed = measure.on(within), measure.on(outside), critical(tests)
    sign = measure.harm or np.sign(gap.value)
    is_wide = sign * gap.value - measure.tolerance_of(gap) > needed * gap.error
    is_apart = sign * (gap.value - rest.value) > needed * np.hypot(gap.error, rest.widest_error)
    return gap if is_wide and is_apart else None


def _figures(case: Case, gap: Gap, inside: Bools, now: Bools, group: Bools | None) -> dict[str, float]:
    figures = {"share": case.mean(inside, now), "outcome": gap.own, "expected": gap.other, "gap": gap.value}
    figures |= gap.limits | {"gap_before": np.nan, "share_of_group": np.nan}
    if case.may_show(inside & ~now):
        figures["gap_before"] = residual(case, inside & ~now).value
    if group is not None and case.has_enough(group & inside):
        figures["share_of_group"] = case.mean(inside, group)
    return figures
