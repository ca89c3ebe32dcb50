"""New York City's Local Law 144, and adverse impact under the Uniform Guidelines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from fairmon.auditing.compliance import two_rates
from fairmon.auditing.compliance.categories import (
    HISPANIC,
    Dimension,
    ethnicity_among,
    race_with_ethnicity,
    sex_and_race,
)
from fairmon.auditing.compliance.counts import SelectionCounts
from fairmon.auditing.compliance.estimates import ESTIMATE_COLUMNS, EstimatedRates
from fairmon.auditing.compliance.two_rates import FOUR_FIFTHS, SMALL_SHARE, Selected
from fairmon.config.spelling import value_key
from fairmon.errors import InputError, suggestion
from fairmon.exports import csv_text
from fairmon.metrics.arrays import Ints
from fairmon.text import listing, plural

if TYPE_CHECKING:
    import pandas as pd

LOCAL_LAW_144, ADVERSE_IMPACT = "local_law_144", "adverse_impact"
NO_INFERRED_GROUPS = (
    "Local Law 144's tables cannot go with group_probabilities. The city's guidance on the law says that a bias audit "
    "may not use imputed or inferred demographic data."
)
_BLANKS_DECIDE = "which ratios are under four-fifths depends on what they mean."
_RATIO_COLUMNS = ("n", "n_selected", "rate", "impact_ratio", "reference", "unknown", "under_2_percent")
_TEST_COLUMNS = (
    *("under_four_fifths", "z", "z_pvalue", "fisher_pvalue"),
    *("flip_flop", "shortfall", "shortfall_to_four_fifths"),
)
_KEY_COLUMNS = ("rule", "measure", "attributes", "group_values")
COLUMNS = {
    LOCAL_LAW_144: (*_KEY_COLUMNS, *_RATIO_COLUMNS, "segment"),
    ADVERSE_IMPACT: (*_KEY_COLUMNS, *_RATIO_COLUMNS, *_TEST_COLUMNS, "segment"),
}
Category = tuple[str | None, ...]


class Note(NamedTuple):
    """`advice` is for whoever makes the tables, and is never published."""

    text: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.advice}".strip()


@dataclass(frozen=True)
class ComplianceTable:
    """One rule's rows, with the columns in docs/reference/outputs.md. No category is withheld, however small."""

    rule: str
    counts: SelectionCounts
    rows: list[dict[str, Any]]
    excludes_small: bool = False
    members: Sequence[Sequence[int]] = ()  # for each row, the cells of `counts` that it adds up
    readings: Sequence[Note] = ()  # how group values were read. They hold no figures.
    rests_on_blanks: bool = False  # a finding would differ if blank decisions were read as either decision
    unknown_values: Mapping[str, Sequence[str | None]] = field(default_factory=dict)  # for each attribute
    estimates: EstimatedRates | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return (*COLUMNS[self.rule], *(ESTIMATE_COLUMNS if self.estimates else ()))

    @property
    def notes(self) -> list[str]:
        return list(map(str, self.readings))

    @property
    def has_exclusions(self) -> bool:
        return self.excludes_small and any(row["under_2_percent"] and not row["reference"] for row in self.rows)

    def refuse_if_in_doubt(self) -> None:
        if self.rests_on_blanks and self.counts.blank is not None:
            raise InputError(
                f"The decision column {self.counts.spec.decision!r} has {plural(int(self.counts.blank.sum()), 'blank')}"
                f", and {_BLANKS_DECIDE} Say which decision a blank stands for, 0 or 1, with --missing-decision "
                "(missing_decision = 0). If they stand for neither, leave their rows out with --where."
            )

    def to_csv(self) -> str:
        return csv_text(self.columns, ([row[column] for column in self.columns] for row in self.rows))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(self.columns))


def refuse_inferred_groups(probabilities: Mapping[str, object] | None) -> None:
    if probabilities:
        raise InputError(
            f"{NO_INFERRED_GROUPS} Give only what applicants said of themselves. Those who did not say are then "
            "counted in the unknown category. For estimates, ask for adverse impact (--rule adverse-impact)."
        )


def local_law_144(
    counts: SelectionCounts,
    *,
    sex: str | None = None,
    race: str | None = None,
    ethnicity: str | None = None,
    exclude_small: bool = False,
) -> ComplianceTable:
    """Selection rates where there are decisions, and scoring rates where there are scores."""
    refuse_inferred_groups(counts.spec.group_probabilities)
    attributes = counts.spec.groups
    for option, name in (("sex", sex), ("race", race), ("ethnicity", ethnicity)):
        if name is not None and name not in attributes:
            raise InputError(f"{option}: {name!r} is not a group. {suggestion(name, attributes)}")
    guesses = sex_and_race([name for name in attributes if name not in (sex, race, ethnicity)])
    sex, race = sex or guesses[0], race or guesses[1] or ethnicity
    if sex is None or race is None or sex == race:
        raise InputError(
            "Local Law 144 needs one group column for sex and another for race or ethnicity. "
            "Name them with --sex and --race (sex=..., race=...)."
        )
    if counts.selected is None and counts.scoring is None:
        raise InputError("The scoring rate needs the rows in this process. Give a file or a table that is not Spark's.")
    ethnicity = ethnicity or ethnicity_among([name for name in attributes if name not in (sex, race)])
    by_sex = Dimension.of(counts, sex)
    by_race, notes = _race_dimensions(counts, race, None if ethnicity == race else ethnicity)
    families = [[by_sex], *([dimension] for dimension in by_race)]
    step = 1 if attributes.index(sex) < attributes.index(race) else -1
    families += [[by_sex, dimension][::step] for dimension in by_race]
    comparisons = [
        _CategoryRates(LOCAL_LAW_144, measure, some, chosen, family, exclude_small)
        for some in counts.with_segments
        for measure, chosen in (
            ("selection_rate", some.selected),
            ("scoring_rate", some.scoring and some.scoring.beyond),
        )
        if chosen is not None
        for family in families
    ]
    return _table(comparisons, notes)


def _race_dimensions(counts: SelectionCounts, race: str, ethnicity: str | None) -> tuple[list[Dimension], list[Note]]:
    """The law's categories of race and ethnicity, and a note on how they were made."""
    by_race = Dimension.of(counts, race)
    if ethnicity is None:
        return [by_race], []
    by_ethnicity = Dimension.of(counts, ethnicity)
    if combined := race_with_ethnicity(by_race, by_ethnicity, counts.spec.unknown_values):
        how = (
            f"The categories combine {race} and {ethnicity}, as the rule does: {HISPANIC} of any race, and each race "
            f"for those who are not. Anyone whose {ethnicity} does not tell is in the unknown category."
        )
        return [combined], [Note(how)]
    apart = Note(
        f"The values of {ethnicity} do not say who is {HISPANIC}, so it has tables of its own.",
        f"For the rule's combined categories, write them as '{HISPANIC}' and 'Not {HISPANIC}'.",
    )
    return [by_race, by_ethnicity], [apart]


def adverse_impact(counts: SelectionCounts, estimates: EstimatedRates | None = None) -> ComplianceTable:
    """Each audited group against the named reference, or the highest rate among peers with 2% of the data."""
    if counts.selected is None:
        raise InputError("Adverse impact needs decisions. Give a threshold or a decision column.")
    dimensions = [Dimension.of(counts, attribute) for attribute in counts.spec.groups]
    estimated = counts.spec.estimated and counts.spec.estimated.name
    counted = {k for k, dimension in enumerate(dimensions) if dimension.name != estimated}
    comparisons = [
        _CategoryRates(ADVERSE_IMPACT, "selection_rate", some, some.selected, [dimensions[k] for k in family])
        for some in counts.with_segments
        for family in counts.spec.families[1:]
        if some.selected is not None and counted.issuperset(family)
    ]
    table = _table(comparisons) if comparisons else ComplianceTable(ADVERSE_IMPACT, counts, [])
    return _with_estimates(table, estimates) if estimates else table


def _with_estimates(table: ComplianceTable, estimates: EstimatedRates) -> ComplianceTable:
    table = replace(table, estimates=estimates, members=())
    blank = dict.fromkeys(table.columns) | {"rule": table.rule, "measure": "selection_rate", "estimated": False}
    rows: list[dict[str, Any]] = [blank | row for row in (*table.rows, *estimates.rows())]
    rows.sort(key=lambda row: (row["segment"] or "", len(row["attributes"])))
    has_blanks = table.counts.blank is not None and bool(table.counts.blank.any())
    return replace(
        table, rows=rows, rests_on_blanks=table.rests_on_blanks or (has_blanks and estimates.rests_on_blanks())
    )


def _table(comparisons: Sequence["_CategoryRates"], notes: Sequence[Note] = ()) -> ComplianceTable:
    """A doubtful code, such as NA, is unknown unless that would hide a ratio under four-fifths."""
    first, unknown = comparisons[0], comparisons[0].counts.spec.unknown_values
    as_unknown = [comparison.lines(doubtful_is_known=False) for comparison in comparisons]
    doubtful = {value for comparison in comparisons for value in comparison.doubtful}
    lines, known = as_unknown, unknown.known
    if doubtful:
        as_known = [comparison.lines(doubtful_is_known=True) for comparison in comparisons]
        if any(_adverse(real) - _adverse(taken) for real, taken in zip(as_known, as_unknown, strict=True)):
            lines, known = as_known, (*known, *map(str, doubtful))
            doubt = (
                f"{listing(sorted(map(str, doubtful)))} may mean unknown, but is shown as a category, since leaving it "
                "out would hide a ratio under four-fifths."
            )
            notes = [*notes, Note(doubt, "Say which it is with --known or --unknown.")]
    values = [*zip(*first.counts.cells, strict=True)][: len(first.counts.spec.groups)]
    described = replace(unknown, known=known).describe(first.counts.spec.groups, values)
    notes = [*notes, *(Note("", advice) for advice in described)]
    rows, members = [line.row for some in lines for line in some], [line.members for some in lines for line in some]
    rests_on_blanks = any(comparison.rests_on_blanks(lines is not as_unknown) for comparison in comparisons)
    if rests_on_blanks:
        notes = [
            *notes,
            Note(f"Rows with no usable decision are left out, and {_BLANKS_DECIDE}", "Set missing_decision."),
        ]
    taken = _taken_as_unknown(comparisons, doubtful if lines is as_unknown else set())
    return ComplianceTable(first.rule, first.counts, rows, first.exclude_small, members, notes, rests_on_blanks, taken)


def _taken_as_unknown(
    comparisons: Sequence["_CategoryRates"], doubtful: set[str | None]
) -> dict[str, list[str | None]]:
    taken: dict[str, set[str | None]] = {}
    for dimension in (each for comparison in comparisons for each in comparison.dimensions):
        taken |= dimension.unknown
        taken[dimension.name] = taken.get(dimension.name, set()) | doubtful.intersection(dimension.values)
    return {name: sorted(values, key=lambda value: (value is None, value)) for name, values in taken.items()}


def _adverse(lines: Sequence["_TableRow"]) -> set[Category]:
    ratios = {tuple(line.row["group_values"] or ()): line.row["impact_ratio"] for line in lines}
    return {category for category, ratio in ratios.items() if ratio is not None and ratio < float(FOUR_FIFTHS)}


class _TableRow(NamedTuple):
    row: dict[str, Any]
    members: list[int]


@dataclass(frozen=True)
class _CategoryRates:
    """One measure, compared across the crossing of some dimensions."""

    rule: str
    measure: str
    counts: SelectionCounts
    chosen: Ints
    dimensions: Sequence[Dimension]
    exclude_small: bool = False

    def lines(self, *, doubtful_is_known: bool) -> list[_TableRow]:
        members, unknown = self._members(doubtful_is_known)
        known = {category: self._selected(cells) for category, cells in members.items()}
        total = int(self.counts.n.sum())
        small = {category for category, found in known.items() if found.of < SMALL_SHARE * total}
        best = self._reference(known, small)
        lines = []
        for category, found in sorted(known.items(), key=lambda item: -item[1].of):
            row = self._row(list(category), found) | {"under_2_percent": category in small}
            if best is not None and (category == best or not (self.exclude_small and category in small)):
                reference = known[best]
                ratio = float(found.rate / reference.rate) if reference.chosen else None
                row |= {"reference": list(best), "impact_ratio": ratio}
                if self.rule == ADVERSE_IMPACT and category != best:
                    row |= _tests(found, reference)
            lines.append(_TableRow(row, members[category]))
        if unknown or self.rule == LOCAL_LAW_144:
            lines.append(_TableRow(self._row(None, self._selected(unknown)), unknown))
        return lines

    def rests_on_blanks(self, doubtful_is_known: bool) -> bool:
        if self.counts.blank is None or self.measure != "selection_rate":
            return False
        readings = [self.counts, *(self.counts.with_blanks(as_selected=each) for each in (False, True))]
        left_out, *filled = (
            _adverse(replace(self, counts=counts, chosen=counts.selected).lines(doubtful_is_known=doubtful_is_known))
            for counts in readings
            if counts.selected is not None
        )
        return any(adverse != left_out for adverse in filled)

    def _members(self, doubtful_is_known: bool) -> tuple[dict[Category, list[int]], list[int]]:
        """The cells of each known category, and those with an unknown value in any dimension."""
        unknown = {None} if doubtful_is_known else {None, *self.doubtful}
        members: dict[Category, list[int]] = {}
        for cell, category in enumerate(zip(*(dimension.values for dimension in self.dimensions), strict=True)):
            if self.counts.n[cell]:
                members.setdefault(category if unknown.isdisjoint(category) else (), []).append(cell)
        return members, members.pop((), [])

    @cached_property
    def doubtful(self) -> set[str | None]:
        values = {value for dimension in self.dimensions for value in dimension.values}
        return set(filter(self.counts.spec.unknown_values.is_doubtful, values))

    def _selected(self, cells: list[int]) -> Selected:
        return Selected(int(self.chosen[cells].sum()), int(self.counts.n[cells].sum()))

    def _reference(self, known: dict[Category, Selected], small: set[Category]) -> Category | None:
        # A handful of rows with a doubtful code are more likely missing values than a category.
        candidates = [category for category in known if category not in small or self.doubtful.isdisjoint(category)]
        # The law itself fixes its reference: it is the highest category.
        if self.rule == ADVERSE_IMPACT:
            reference = self.counts.spec.reference
            named = {k: value_key(reference[d.name]) for k, d in enumerate(self.dimensions) if d.name in reference}
            matching = [each for each in candidates if all(value_key(each[k]) == v for k, v in named.items())]
            candidates = matching if matching or not self.counts.segment else candidates
        if self.rule == ADVERSE_IMPACT or self.exclude_small:
            candidates = [category for category in candidates if category not in small] or candidates
        return max(candidates, key=lambda category: (known[category].rate, known[category].of), default=None)

    def _row(self, values: list[str | None] | None, found: Selected) -> dict[str, Any]:
        attributes = [dimension.name for dimension in self.dimensions]
        key = {"rule": self.rule, "measure": self.measure, "attributes": attributes, "group_values": values}
        figures = {"n": found.of, "n_selected": found.chosen, "rate": float(found.rate) if found.of else None}
        return (
            dict.fromkeys(COLUMNS[self.rule])
            | key
            | figures
            | {"unknown": values is None, "segment": self.counts.segment}
        )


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
