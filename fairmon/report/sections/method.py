"""How a report's figures were made."""

from datetime import UTC, datetime
from importlib.metadata import version

from fairmon.config.options import AuditSpec
from fairmon.report.findings.controls import control_rules
from fairmon.report.page import Items
from fairmon.report.programme import programme_notes
from fairmon.report.sections import words
from fairmon.report.sections.view import View
from fairmon.text import joined

_OF_AMOUNTS = {
    "calibration": "The calibration error and its tolerance are in the amount's own units.",
    "mean_gap": "The mean gap is how much worse a group's average prediction is than its reference's, in standard "
    "deviations of the predictions of all the groups that are compared.",
    "error_ratio": "The error ratio is a group's mean absolute error over its reference's.",
}


def method(view: View, *more: str) -> Items:
    spec, checks = view.spec, view.judgement.checks
    items = [
        "Verdicts have three values. Fail: the whole interval is beyond the tolerance. Pass: it is wholly within. "
        "Inconclusive: anything else, which is no evidence of fairness. The chance of any false failure under one "
        "model version is at most 5%, and so is that of each false pass. So a verdict's interval is lopsided."
    ]
    if spec.score_check:
        against = "everyone's outcome rate at that score" if spec.raw_score else "the score"
        items.append(
            f"The calibration error (ECCE) sorts rows by score, keeps a running total of the outcome minus {against}, "
            "and takes that total's range, per row. Perfect scores show some error by chance alone: the noise level. "
            "They stay inside a chart's noise band 95 times in 100. Charts draw the total at the edges of score bins."
        )
    if spec.is_regression:
        items += [text for check, text in _OF_AMOUNTS.items() if check in checks]
    if set(checks) - {spec.score_check}:
        items.append(
            "A group is compared with peers that have the same attributes. Unless one is named, the reference is the "
            "best peer with at least 30 rows and a fiftieth of the largest peer's. Missing and unknown values get "
            "verdicts, but are never a reference."
        )
    if spec.segments:
        items.append(segment_rule(spec))
    items += control_rules(view.unredacted)
    if spec.weight:
        items.append(
            f"{words.figures_name(spec)} use sampling weights, and intervals allow for them. Counts are of rows."
        )
    if spec.person:
        items.append("One person can have many rows, and intervals allow for that.")
    privacy = (
        f"No figure is shown for fewer than {spec.min_cell} people. Where subtraction would give such a figure away, "
        "those of some larger groups are withheld too. Verdicts are always given."
    )
    limits = "The checks show differences between groups. They do not show the cause, or whether it is lawful."
    return Items([*items, *programme_notes(spec, view.judgement), *more, privacy, limits])


def segment_rule(spec: AuditSpec) -> str:
    return (
        f"Groups are compared over all rows, and again within each {joined(spec.segments)}. A gap that shows only over "
        "all rows comes from which segments the groups are in, or from too few people in each."
    )


def settings(spec: AuditSpec) -> dict[str, str]:
    """Only names of columns and plain values: never a source's address, which may hold a password."""
    kind = "a predicted amount" if spec.is_regression else "not a probability" if spec.raw_score else "a probability"
    facts = {
        "Score": spec.score and f"{spec.score} ({kind})",
        "Label": spec.label and spec.label + ("" if spec.positive is None else f" (positive: {spec.positive})"),
        "Decision": spec.decision_source if spec.has_decision else None,
        "Favourable decision": str(spec.favorable_decision) if spec.has_decision else None,
        "Favourable": words.wanted_amounts(spec) if spec.is_regression else None,
        "Labels exist for": None if spec.labels_for_decision is None else f"decision {spec.labels_for_decision} only",
        "Treated": spec.treated and spec.treated + (" (with a random holdout)" if spec.random_holdout else ""),
        "Groups": ", ".join(spec.compared),
        "Segments": ", ".join(spec.segments),
        "Controls": ", ".join(spec.controls),
        "Named reference": ", ".join(f"{name}={value}" for name, value in spec.reference.items()),
        "Purpose": spec.purpose,
        "Weight": spec.weight,
        "Person": spec.person,
        "Only rows where": spec.where,
    }
    return {name: text for name, text in facts.items() if text}


def made_by(when: str) -> dict[str, str]:
    return {"This report": f"Written {when} by fairmon {version('fairmon')}"}


def utc_now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
