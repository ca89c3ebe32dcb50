"""What a page says of groups that are estimated from probabilities."""

import numpy as np

from fairmon.auditing.disclosure.policy import Disclosure
from fairmon.auditing.estimated_groups import known_sample_tests, whole_estimated_groups
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.options import AuditSpec
from fairmon.config.probabilities import OTHERS
from fairmon.metrics.membership.known_sample import FEWEST_KNOWN
from fairmon.metrics.membership.rows import BLANK
from fairmon.report.page import Block, Cell, Figure, Items, Section, Table
from fairmon.report.sections import words
from fairmon.text import joined, listing

_MOST_NAMED = 5


def with_notice(lead: str, spec: AuditSpec) -> str:
    """For a page's first sentences."""
    return f"{lead} Groups of {spec.estimated.name} are estimated from probabilities." if spec.estimated else lead


def estimated_section(judgement: Judgement, shown: Disclosure, part: int = 0, of_part: str = "") -> Section:
    """`judgement` is the redacted one. The figures are those of one part, and `of_part` says which."""
    blocks: list[Block] = [*estimated_tables(judgement, shown, part), Items(estimation_notes(judgement))]
    return Section(f"Estimated groups{of_part}", blocks if judgement.estimation else [])


def estimated_tables(judgement: Judgement, shown: Disclosure | None = None, part: int = 0) -> list[Table]:
    """With no disclosure they are exact."""
    tables = [_methods_side_by_side(judgement, part), _known_sample(judgement, shown)] if judgement.estimation else []
    return [table for table in tables if table.rows]


def _methods_side_by_side(judgement: Judgement, part: int) -> Table:
    spec, metrics, estimation = judgement.spec, judgement.metrics, judgement.estimation
    assert estimation and spec.estimated
    methods = {"Estimated": "", "Weighted": "weighted_", "Uncorrected": "uncorrected_"} if spec.has_decision else {}
    methods = {name: prefix for name, prefix in methods.items() if f"{prefix}selection_rate" in metrics}
    listed = [group for group in whole_estimated_groups(judgement, part) if metrics["selection_rate"].n[group]]
    # A ratio would give away a reference that is withheld.
    has_reference = (metrics["impact_ratio"].value[listed] == 1).any()

    def row(group: int) -> list[Cell]:
        cells: list[Cell] = [
            words.values_name(judgement.groups.keys[group][1]),
            int(metrics["selection_rate"].n[group]),
        ]
        cells.append(round(estimation.effective_rows[group]))
        for prefix in methods.values():
            rate, ratio = metrics[f"{prefix}selection_rate"].value[group], metrics[f"{prefix}impact_ratio"]
            value, low, high = (float(values[group]) for values in (ratio.value, ratio.low, ratio.high))
            figure = f"{value:.3f}" if has_reference and np.isfinite(value) else words.DASH
            interval = f"{low:.3f} to {high:.3f}" if low < high else ""
            cells += [Figure(words.percent(rate if spec.favorable_decision else 1 - rate)), Figure(figure, interval)]
        return cells

    header = ["Group", "Expected rows", "Worth", *(f"{name} {of}" for name in methods for of in ("rate", "ratio"))]
    note = "Worth: how many rows of known members would tell as much."
    if methods:
        note += (
            " Rates are of the favourable decision, and a ratio has its 95% interval. Weighted: each row is shared out "
            "by its probabilities, as examiners often do. That hides part of any gap, so no verdict rests on it."
        )
    if "Uncorrected" in methods:
        note += " Uncorrected: by regression alone, without the known sample."
    return Table(header, [row(group) for group in listed], f"{spec.estimated.name}, estimated", note)


def _known_sample(judgement: Judgement, shown: Disclosure | None) -> Table:
    tests = known_sample_tests(judgement)
    has_counts = shown is None or _may_show_counts(judgement, shown)
    rows: list[list[Cell]] = []
    for test in tests:
        result = "too few to tell" if test.pvalue is None else "off" if test.is_off else "no sign of error"
        pvalue = words.DASH if test.pvalue is None else f"{test.pvalue:.3f}" if test.pvalue >= 0.001 else "< 0.001"
        counts: list[Cell] = [test.n_recorded, round(test.n_expected), Figure(pvalue)] if has_counts else []
        rows.append([test.group, *counts, result])
    header = ["Group", *(["Recorded", "Expected", "p-value"] if has_counts else []), "Probabilities"]
    note = "The test is of calibration: of the rows with a probability of 30%, about 30% should be in the group."
    return Table(header, rows, "The probabilities against the known sample", note)


def _may_show_counts(judgement: Judgement, shown: Disclosure) -> bool:
    """Those of the known sample. One small count would follow from the others and their total, so all go with it."""
    assert judgement.estimation
    known, fewest = judgement.estimation.known, shown.min_cell * judgement.estimation.rows_per_person
    counts = np.concatenate([known.found, known.expected.round()])
    is_any_withheld = not shown.metric("selection_rate")[whole_estimated_groups(judgement)].all()
    return not (is_any_withheld or ((counts > 0) & (counts < fewest)).any())


def estimation_notes(judgement: Judgement) -> list[str]:
    """How the groups were estimated, and what that rests on. They hold no count of people."""
    spec, estimation, groups = judgement.spec, judgement.estimation, judgement.groups
    if not (estimation and spec.estimated):
        return []
    name, known = spec.estimated.name, estimation.known
    notes = [
        f"Groups of {name} are estimated from {listing(spec.estimated.columns.values())}. Their counts are expected "
        "rows, and no row is assigned to a group."
    ]
    if estimation.n_corrected:
        notes.append(_on_correction(judgement, name))
    elif known.n_known.any() and estimation.is_by_window:
        notes.append(
            f"The rows with a recorded {name} test the probabilities. They correct a window's estimates only with "
            f"fair_sample = true, and if there are {FEWEST_KNOWN} of them or they are half of its rows."
        )
    elif known.n_known.any():
        notes.append(f"Under {FEWEST_KNOWN} rows have a recorded {name}, which is too few to correct the estimates.")
    if estimation.n_corrected < known.n_rows.sum():
        notes.append(_assumptions(spec, name, is_partial=estimation.n_corrected > 0))
    if off := [test.group for test in known_sample_tests(judgement) if test.is_off]:
        notes.append(
            f"In the known sample the probabilities are off for {joined(off)}. Either they are wrong, or the "
            "sample is no fair one."
        )
    if estimation.is_impossible.any():
        # To name a withheld group would give its rate away.
        named = np.flatnonzero(estimation.is_impossible & (judgement.metrics["selection_rate"].n > 0))
        impossible = [groups.names[group] for group in named] or ["a withheld group"]
        notes.append(
            f"A rate came out clearly below 0 or above 1 for {joined(impossible, _MOST_NAMED)}, and was moved to that "
            "limit. So these assumptions do not quite hold, and gaps may be overstated."
        )
    if estimation.has_blank_place:
        notes.append(
            f"Rows with a blank {spec.place} count as one place. If their probabilities still rest on where they live, "
            "differences between those places are read as differences between groups."
        )
    whole = whole_estimated_groups(judgement)
    if any(groups.keys[group][1] == [OTHERS] for group in whole):
        notes.append(f"Where the probabilities add up to less than 1, the rest is the group {OTHERS}.")
    if len(known.found) + BLANK in estimation.categories[whole]:
        notes.append(f"Rows whose probabilities are blank or all 0 have a missing {name}, unless a sample covers them.")
    return notes


def _on_correction(judgement: Judgement, name: str) -> str:
    start = (
        f"The rows with a recorded {name} correct the estimates. That assumes that they are a fair sample of the "
        "rows with the same label, decision and other attributes"
    )
    if judgement.spec.fair_sample:
        return f"{start}, as fair_sample says."
    disputed = sorted({group for dispute in judgement.disputes.values() for group in dispute.corrected.group.tolist()})
    if not disputed:
        return f"{start}. If not, leave {name} out of the groups."
    names = joined([judgement.groups.names[group] for group in disputed], _MOST_NAMED)
    return (
        f"{start}. The regression alone disagrees beyond chance about a verdict on {names}, and no such verdict "
        f"passes. If the sample is fair, say so with --fair-sample. If not, leave {name} out of the groups."
    )


def _assumptions(spec: AuditSpec, name: str, *, is_partial: bool) -> str:
    start = "Where that sample does not reach, rates" if is_partial else "Their rates"
    method = f"{start} come from a regression on the probabilities"
    if spec.place:
        method += f", with an effect for each {spec.place}"
    given = f"{name} and {spec.place} are" if spec.place else f"{name} is"
    advice = "" if spec.place else " If geography went into them, name it with --place (place = ...)."
    return (
        f"{method}. It assumes that the probabilities are right on average, and that they say nothing more of a row "
        f"once its {given} known.{advice}"
    )
