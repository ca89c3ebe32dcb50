"""Measure groups that are known as probabilities, from the strata of any engine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
import pyarrow as pa

from fairmon.config.options import AuditSpec
from fairmon.config.probabilities import OTHERS, EstimatedAttribute
from fairmon.config.spelling import value_key
from fairmon.engines.duckdb import Strata, groups_of
from fairmon.errors import InputError
from fairmon.ingest.typed import covariate_columns
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import Floats, Ints, as_numpy, distinct_rows, nulls_as_nan, positions_among, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.membership.known_sample import KnownSums
from fairmon.metrics.membership.measurement import EstimatedMeasurement, SplitGroups, measure_estimated
from fairmon.metrics.membership.regression import DesignSums, Regression
from fairmon.metrics.membership.rows import (
    BLANK,
    LEFT_OVER,
    NOT_KNOWN,
    UncertainInMemory,
    UncertainPasses,
    UncertainRows,
    completed,
)
from fairmon.text import listing, plural

# The United States has about 240,000 block groups.
MOST_PLACES = 500_000


@dataclass(frozen=True)
class MembershipCoding:
    """How strata become UncertainRows. It is the same for every piece of one input."""

    spec: AuditSpec
    vocabulary: Vocabulary
    cells: Ints  # the distinct `ordinary_keys`
    places: dict[str, int]  # by value_key

    @classmethod
    def of(
        cls, census: Strata, vocabulary: Vocabulary, places: Iterable[str | None], *, may_lack_places: bool = False
    ) -> "MembershipCoding":
        """`census` has every combination of group values."""
        keys = sorted(set(map(value_key, places)))
        if keys == [""] and not may_lack_places:
            raise InputError(f"The place column {census.spec.place!r} is empty in every row.")
        coding = cls(
            census.spec, vocabulary, np.empty(0, np.int64), {key: code for code, key in enumerate(keys or [""])}
        )
        coding._refuse_other_known_values()
        return replace(coding, cells=distinct_rows(coding._ordinary_keys(census))[0])

    @property
    def attribute(self) -> EstimatedAttribute:
        assert self.spec.estimated
        return self.spec.estimated

    @property
    def position(self) -> int:
        return self.spec.attributes.index(self.attribute.name)

    @cached_property
    def categories(self) -> list[str | None]:
        return self.attribute.categories

    @property
    def cell_codes(self) -> Ints:
        """Cell x ordinary attribute."""
        return np.delete(self.cells, [0, 1 + self.position], axis=1)

    def _refuse_other_known_values(self) -> None:
        named, unknown = set(map(value_key, self.categories)), self.spec.unknown_values
        recorded = self.vocabulary.spellings[self.position]
        if others := [text for key, text in recorded.items() if key not in named and text not in unknown]:
            raise InputError(
                f"group_probabilities: the column {self.attribute.name!r} holds {listing(others, most=5)}, but the "
                f"probabilities are for {listing(self.attribute.columns)}. Name the groups as that column does, "
                f"or write {OTHERS} there for people in none of them. Use --unknown only for a value that means "
                '"no answer": without a real group, the rest are no fair sample.'
            )

    def _ordinary_keys(self, strata: Strata) -> Ints:
        keys = strata.cell_keys(self.vocabulary)
        keys[:, 1 + self.position] = 0
        return keys

    def cell_of(self, strata: Strata) -> Ints:
        return positions_among(self.cells, self._ordinary_keys(strata))

    def uncertain_rows(self, strata: Strata) -> UncertainRows:
        rows, covariates = strata.rows(self.vocabulary, self.cell_of(strata)), strata.covariates(self.vocabulary)
        columns = [nulls_as_nan(covariates[name], np.float32, copy=False) for name in self.attribute.columns.values()]
        category = {value_key(name): k for k, name in enumerate(self.categories[:BLANK])}
        recorded = [category.get(key, NOT_KNOWN) for key in (*sorted(self.vocabulary.spellings[self.position]), "")]
        known = np.array(recorded)[strata.cell_keys(self.vocabulary)[:, 1 + self.position]]
        place = self._place_codes(covariates[self.spec.place]) if self.spec.place else None
        return UncertainRows(rows, columns, place, strata.rows(self.vocabulary, known).cell)

    def expected_rejected(self, strata: Strata) -> Floats:
        """Cell x category: the sums of the rejected rows' probabilities."""
        lost, alias = strata.rejected(self.vocabulary), covariate_columns(self.spec)
        if not lost.table.num_rows:
            return np.zeros((len(self.cells), len(self.categories)))
        lists = (lost.table[alias[name]].combine_chunks() for name in self.attribute.columns.values())
        shares = completed([nulls_as_nan(pa.chunked_array([each.flatten()]), np.float32) for each in lists])
        return sum_by(self.cell_of(lost).repeat(lost.length), shares.T, len(self.cells))

    def _place_codes(self, texts: pa.ChunkedArray) -> Ints:
        encoded = texts.dictionary_encode("encode")
        distinct = encoded.chunks[-1].dictionary.to_pylist() if encoded.num_chunks else []
        index = as_numpy(pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32()), np.int32)
        return np.array([self.places[value_key(text)] for text in distinct], np.int64).take(index)

    def groups(self, categories: Ints) -> SplitGroups:
        """With these categories in each cell."""
        names = [self.categories[k] for k in categories]
        spellings = list(self.vocabulary.spellings)
        spellings[self.position] = {value_key(name): name for name in names if name is not None}
        order = [*sorted(spellings[self.position]), ""]
        cells = self.cells.repeat(len(names), axis=0)
        cells[:, 1 + self.position] = [order.index(value_key(name)) for name in names] * len(self.cells)
        groups = groups_of(self.spec, replace(self.vocabulary, spellings=spellings), cells)
        return SplitGroups(groups, self.position, len(names))


def refuse_many_places(spec: AuditSpec, count: int) -> None:
    if count > MOST_PLACES:
        raise InputError(f"place: {spec.place!r} has over {MOST_PLACES:,} places, which is the limit. Is it an id?")


def _first_sums(uncertain: UncertainRows, cell_codes: Ints, n_places: int) -> tuple[DesignSums, KnownSums, int]:
    design = DesignSums.of(uncertain, cell_codes, n_places)
    return design, KnownSums.of(uncertain, len(cell_codes)), uncertain.n_overlapping()


def _categories_in_use(attribute: EstimatedAttribute, design: DesignSums, known: KnownSums, n_overlapping: int) -> Ints:
    columns, has_rows = listing(attribute.columns.values()), design.by_place.any(axis=1) | (known.found > 0)
    if n_overlapping:
        raise InputError(
            f"group_probabilities: {columns} add up to more than 1 in {plural(n_overlapping, 'row')}. The groups "
            "must not overlap, as Hispanic and White can, and probabilities need at least two decimals."
        )
    if has_rows[BLANK] and not has_rows[:BLANK].any():
        raise InputError(f"group_probabilities: no row has probabilities in {columns}.")
    has_rows[:LEFT_OVER] = True
    return np.flatnonzero(has_rows)


def rejected_by_category(
    coding: MembershipCoding, census: Strata, known: KnownSums, expected_rejected: Floats | float
) -> Floats:
    """Cell x category. The last has all the rejected rows that the others leave."""
    n_cells = len(coding.cells)
    n_rejected = sum_by(coding.cell_of(census), census.length, n_cells) - known.n_rows.reshape(n_cells, -1).sum(axis=1)
    rejected = np.zeros((n_cells, len(coding.categories))) + expected_rejected
    rejected[:, BLANK] = n_rejected - rejected[:, :BLANK].sum(axis=1)
    return rejected


def measure_with(
    passes_over: Callable[[Groups], UncertainPasses],
    coding: MembershipCoding,
    census: Strata,
    expected_rejected: Floats | float,
) -> EstimatedMeasurement:
    """`passes_over` gives the passes for some groups of the ordinary cells."""
    spec, named = coding.spec, np.arange(len(coding.attribute.columns))
    cell_codes = coding.cell_codes
    task = partial(_first_sums, cell_codes=cell_codes, n_places=len(coding.places))
    found = passes_over(coding.groups(named).over_ordinary_cells()).each(task)
    design, known, n_overlapping = reduce(lambda a, b: tuple(map(add, a, b)), found)
    categories = _categories_in_use(coding.attribute, design, known, n_overlapping)
    split, rejected = coding.groups(categories), rejected_by_category(coding, census, known, expected_rejected)
    if value_key(spec.reference.get(coding.attribute.name)) == OTHERS and len(named) not in categories:
        raise InputError(f"reference: nobody is in {OTHERS}, since the probabilities add up to 1.")
    passes, regression = passes_over(split.over_ordinary_cells()), Regression.fit(design, cell_codes, categories)
    measured = measure_estimated(passes, split, regression, known, rejected, probabilities=not spec.raw_score)
    has_blank_place = bool(spec.place) and "" in coding.places
    return replace(measured, estimation=replace(measured.estimation, has_blank_place=has_blank_place))


def measure_strata(strata: Strata, vocabulary: Vocabulary) -> EstimatedMeasurement:
    """In this process."""
    places: list[str | None] = []
    if strata.spec.place:
        distinct = strata.covariates(vocabulary)[strata.spec.place].unique()
        refuse_many_places(strata.spec, len(distinct))
        places = distinct.to_pylist()
    coding = MembershipCoding.of(strata, vocabulary, places)
    uncertain = coding.uncertain_rows(strata)
    rows = uncertain.rows.rescaled()
    return measure_with(
        lambda groups: UncertainInMemory(rows, groups, uncertain), coding, strata, coding.expected_rejected(strata)
    )
