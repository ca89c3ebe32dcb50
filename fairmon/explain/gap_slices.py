"""Where in the features a regression model treats two groups differently: in its amounts, or in its errors."""

from typing import Any

import numpy as np
import pandas as pd

from fairmon.explain.case import Case, GroupPair
from fairmon.explain.finding import Finding, FindingTable, ShownColumns, interval_columns
from fairmon.explain.measures import amount_figure, amounts_compared
from fairmon.explain.slices import confirmed_slices, how_found
from fairmon.explain.suspects import SuspectSlices
from fairmon.metrics.arrays import Bools
from fairmon.report.sections.words import percent


def find_gap_slices(case: Case, check: str, pair: GroupPair, later: pd.Timestamp | None) -> Finding:
    """For `mean_gap` or `error_ratio`. With `later`, earlier rows only show how each slice used to be."""
    measure = amounts_compared(case, check, pair, later)
    case, name, figure = measure.case, f"{check}_slices", amount_figure(case, check)
    sides, now, units = pair.sides(case), case.since(later), case.units
    # Within a range of scores, two groups' scores cannot be far apart.
    found = confirmed_slices(measure, now, by_score=check != "mean_gap")

    def gap_on(rows: Bools) -> float:
        return measure.on(rows).value if case.may_show(sides.own & rows, sides.other & rows) else np.nan

    rows: list[dict[str, Any]] = [
        {"slice": each.words, "share_of_group": case.mean(each.inside, sides.own & now)}
        | {"group": each.gap.own, "others": each.gap.other, "gap": each.gap.value, **each.gap.limits}
        | {"gap_before": gap_on(each.inside & ~now)}
        for each in found
    ]
    columns = ["slice", "share_of_group", "group", "others", "gap", "ci_low", "ci_high", "gap_before"]
    frame, title = (
        pd.DataFrame(rows, columns=columns),
        f"Slices of the {figure}: {sides.name} against {sides.other_name}",
    )
    whole = gap_on(now)
    figures = {"group": sides.name, "against": sides.other_name, "gap": whole, "gap_elsewhere": np.nan}
    if not found:
        nothing = f"No slice of the features is confirmed to have a wider gap in the {figure} than the other rows."
        return Finding(name, title, [nothing], None, figures, {"slices": FindingTable(frame)})
    top = max(rows, key=lambda row: row["share_of_group"] * abs(row["gap"]))
    sentences = [
        f"Where {top['slice']} ({percent(top['share_of_group'])} of the group's rows), the {figure} is "
        f"{units.rate(top['group'])} for {sides.who} and {units.rate(top['others'])} for {sides.whom}."
    ]
    if not np.isnan(top["gap_before"]):
        sentences.append(f"That gap of {units.gap(top['gap'])} was {units.gap(top['gap_before'])} before.")
    figures["gap_elsewhere"] = left = gap_on(now & ~np.any([each.inside for each in found], axis=0))
    if not np.isnan(whole + left):
        slices = "this slice" if len(found) == 1 else "the slices found"
        sentences.append(f"The whole gap is {units.gap(whole)}, and {units.gap(left)} outside {slices}.")
    shown: ShownColumns = {
        "slice": ("slice", str),
        "share_of_group": ("of the group", percent),
        "group": (sides.name, units.rate),
        "others": (sides.other_name, units.rate),
        "gap": ("gap", units.signed),
        **interval_columns(units.signed),
    }
    if later is not None:
        shown["gap_before"] = ("before", units.signed)
    tables, suspect = {"slices": FindingTable(frame, shown)}, SuspectSlices([each.conditions for each in found])
    return Finding(name, title, [*sentences, how_found(len(found))], " ".join(sentences), figures, tables, suspect)
