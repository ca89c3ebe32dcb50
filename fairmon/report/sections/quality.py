"""What was missing from the data, or left out of it."""

import numpy as np

from fairmon.ingest.fates import describe_fates
from fairmon.report.sections import words
from fairmon.report.sections.view import View
from fairmon.text import plural


def few_or(count: int, min_cell: int, noun: str = "row") -> str:
    return "none" if not count else f"fewer than {min_cell} {noun}s" if count < min_cell else plural(count, noun)


def left_out(view: View) -> list[str]:
    """What became of the rows that were not used, and which group values were taken as unknown."""
    return [*describe_fates(view.row_counts, view.spec.min_cell), *words.unknown_values(view.spec, view.groups)]


def completeness(view: View, unlabelled: str = "Without a label") -> dict[str, str]:
    spec, measured, groups = view.spec, view.measured, view.groups
    everyone = groups.is_everyone
    total = int(measured.n_rows[everyone].sum())
    has_total = bool(view.shown.metric("selection_rate")[everyone].all())

    def share(count: int, exact: bool) -> str:
        if count < spec.min_cell:
            return few_or(count, spec.min_cell)
        if not exact:
            return "not shown"
        return plural(count, "row") + (f" ({words.percent(count / total)})" if has_total else "")

    rejected = few_or(int(measured.rejected[everyone].sum()), spec.min_cell)
    cause = "" if rejected == "none" else f", with no value in {' or '.join(spec.required_columns)}"
    facts = {"Audited": view.rows_in_all(), "Rejected": rejected + cause}
    if spec.label:
        missing = total - int(measured.means["base_rate"].count[everyone].sum())
        facts[f"Treated, or {unlabelled.lower()}" if spec.treated else unlabelled] = share(
            missing, has_total and bool(view.shown.metric("base_rate")[everyone].all())
        )
    unknown = spec.unknown_values
    for attribute in spec.compared:
        chosen = [g for g, (names, values) in enumerate(groups.keys) if names == [attribute] and values[0] in unknown]
        exact = bool(view.shown.metric("selection_rate")[chosen].all())
        facts[f"Unknown {attribute}"] = share(int(measured.n_rows[chosen].sum()), exact)
    if hidden := {groups.names[g] for g in np.flatnonzero(~view.shown.metric("selection_rate"))}:
        facts["Not shown, for privacy"] = f"all figures of {plural(len(hidden), 'group')}"
    return facts
