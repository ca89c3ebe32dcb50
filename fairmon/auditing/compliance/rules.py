"""New York City's Local Law 144, and adverse impact under the Uniform Guidelines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from fairmon.auditing.compliance import two_rates
from fairmon.auditing.compliance.counts import Counts
from fairmon.auditing.compliance.two_rates import FOUR_FIFTHS, Selected
from fairmon.config.spelling import value_key
from fairmon.errors import InputError, suggestion
from fairmon.exports import csv_text
from fairmon.metrics.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd

LOCAL_LAW_144, ADVERSE_IMPACT = "local_law_144", "adverse_impact"
SMALL_SHARE = Fraction(2, 100)
_RATIO_COLUMNS = ("n", "n_selected", "rate", "impact_ratio", "reference", "unknown", "under_2_percent")
_TEST_COLUMNS = (
    *("under_four_fifths", "z", "z_pvalue", "fisher_pvalue"),
    *("flip_flop", "shortfall", "shortfall_to_four_fifths"),
)
_KEY_COLUMNS = ("rule", "measure", "attributes", "group_values")
COLUMNS = {
    LOCAL_LAW_144: (*_KEY_COLUMNS, *_RATIO_COLUMNS),
    ADVERSE_IMPACT: (*_KEY_COLUMNS, *_RATIO_COLUMNS, *_TEST_COLUMNS),
}
Category = tuple[str | None, ...]


@dataclass(frozen=True)
class ComplianceTable:
    """One rule's rows, with the columns that docs/compliance.md lists. No category is withheld, however small."""

    rule: str
    counts: Counts
    rows: list[dict[str, Any]]
    excludes_small: bool = False

    def to_csv(self) -> str:
        columns = COLUMNS[self.rule]
        return csv_text(columns, ([row[column] for column in columns] for row in self.rows))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(COLUMNS[self.rule]))


def sex_and_race(attributes: Sequence[str]) -> tuple[str | None, str | None]:
    """The attributes that are named like the two that the law asks for."""
    words = {name: re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) for name in attributes}

    def named(*wanted: str) -> str | None:
        return next((name for word in wanted for name in attributes if word in words[name]), None)

    sex, race = named("sex", "gender"), named("race", "ethnicity", "ethnic", "raceethnicity")
    return sex, None if race == sex else race


def local_law_144(
    counts: Counts, *, sex: str | None = None, race: str | None = None, exclude_small: bool = False
) -> ComplianceTable:
    """Selection rates where there are decisions, and scoring rates where there are scores."""
    attributes = counts.spec.groups
    guesses = sex_and_race([name for name in attributes if name not in (sex, race)])
    sex, race = sex or guesses[0], race or guesses[1]
    if sex is None or race is None or sex == race:
        raise InputError(
            "Local Law 144 needs one group column for sex and another for race or ethnicity. "
            "Name them with --sex and --race (sex=..., race=...)."
        )
    for option, name in (("sex", sex), ("race", race)):
        if name not in attributes:
            raise InputError(f"{option}: {name!r} is not a group. {suggestion(name, attributes)}")
    positions = attributes.index(sex), attributes.index(race)
    measures = {"selection_rate": counts.selected, "scoring_rate": counts.scoring and counts.scoring.beyond}
    if counts.selected is None and counts.scoring is None:
        raise InputError("The scoring rate needs the rows in this process. Give a file or a table that is not Spark's.")
    rows = [
        row
        for measure, chosen in measures.items()
        if chosen is not None
        for family in (positions[:1], positions[1:], tuple(sorted(positions)))
        for row in _rows(LOCAL_LAW_144, measure, counts, chosen, family, exclude_small)
    ]
    return ComplianceTable(LOCAL_LAW_144, counts, rows, exclude_small)


def adverse_impact(counts: Counts) -> ComplianceTable:
    """Each audited group against the named reference, or the highest rate among peers with 2% of the data."""
    if counts.selected is None:
        raise InputError("Adverse impact needs decisions. Give a threshold or a decision column.")
    rows = [
        row
        for family in counts.spec.families[1:]
        for row in _rows(ADVERSE_IMPACT, "selection_rate", counts, counts.selected, family)
    ]
    return ComplianceTable(ADVERSE_IMPACT, counts, rows)


def _rows(
    rule: str, measure: str, counts: Counts, chosen: Ints, family: tuple[int, ...], exclude_small: bool = False
) -> list[dict[str, Any]]:
    spec, total = counts.spec, int(counts.n.sum())
    attributes = [spec.groups[k] for k in family]
    known, unknown = _categories(counts, chosen, family)
    small = {category for category, found in known.items() if found.of < SMALL_SHARE * total}
    candidates = list(known)
    # The law itself fixes its reference: it is the highest category.
    if rule == ADVERSE_IMPACT:
        named = {k: value_key(spec.reference[name]) for k, name in enumerate(attributes) if name in spec.reference}
        candidates = [category for category in known if all(value_key(category[k]) == v for k, v in named.items())]
    if rule == ADVERSE_IMPACT or exclude_small:
        candidates = [category for category in candidates if category not in small] or candidates
    best = max(candidates, key=lambda category: (known[category].rate, known[category].of), default=None)

    def row(values: list[str | None] | None, found: Selected) -> dict[str, Any]:
        key = {"rule": rule, "measure": measure, "attributes": attributes, "group_values": values}
        figures = {"n": found.of, "n_selected": found.chosen, "rate": float(found.rate) if found.of else None}
        return dict.fromkeys(COLUMNS[rule]) | key | figures | {"unknown": values is None}

    rows = []
    for category, found in sorted(known.items(), key=lambda item: -item[1].of):
        rows.append(row(list(category), found) | {"under_2_percent": category in small})
        if best is not None and (category == best or not (exclude_small and category in small)):
            reference = known[best]
            ratio = found.rate / reference.rate if reference.chosen else None
            rows[-1] |= {"reference": list(best), "impact_ratio": None if ratio is None else float(ratio)}
            if rule == ADVERSE_IMPACT and category != best:
                rows[-1] |= _tests(found, reference)
    return [*rows, row(None, unknown)] if unknown.of or rule == LOCAL_LAW_144 else rows


def _categories(counts: Counts, chosen: Ints, family: tuple[int, ...]) -> tuple[dict[Category, Selected], Selected]:
    """Each known category, and all the people with an unknown value in any of these attributes."""
    is_unknown = {v: v in counts.spec.unknown_values for v in {cell[k] for cell in counts.cells for k in family}}
    found: dict[Category, Selected] = {}
    for cell, selected, n in zip(counts.cells, chosen.tolist(), counts.n.tolist(), strict=True):
        if n:
            category = () if any(is_unknown[cell[k]] for k in family) else tuple(cell[k] for k in family)
            before = found.get(category, Selected(0, 0))
            found[category] = Selected(before.chosen + selected, before.of + n)
    unknown = found.pop((), Selected(0, 0))
    return found, unknown


def _tests(group: Selected, reference: Selected) -> dict[str, Any]:
    z = two_rates.z_score(group, reference)
    return {
        "under_four_fifths": group.rate < FOUR_FIFTHS * reference.rate if reference.chosen else None,
        "z": z,
        "z_pvalue": None if z is None else two_rates.two_sided(z),
        "fisher_pvalue": two_rates.fisher_pvalue(group, reference),
        "flip_flop": two_rates.flips(group, reference) if group.rate < reference.rate else None,
        "shortfall": two_rates.shortfall(group, reference),
        "shortfall_to_four_fifths": two_rates.shortfall_to_four_fifths(group, reference),
    }
