"""One measurement of ordinary groups, which are exact, and of estimated ones.

Being in a cell is an outcome like any other. So one regression serves every crossing and segment, and the
probabilities need not be right within each.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.curves import Curves
from fairmon.metrics.groups import ANY, Groups
from fairmon.metrics.kernel import Measurement, measure_by, mixed
from fairmon.metrics.means import DEFINITIONS, RATES, Mean, SharedRows
from fairmon.metrics.membership.known_sample import KnownSums
from fairmon.metrics.membership.limits import FEWEST_EFFECTIVE
from fairmon.metrics.membership.regression import Regression
from fairmon.metrics.membership.rows import BLANK, UncertainPasses, UncertainRows
from fairmon.metrics.membership.siblings import Siblings
from fairmon.metrics.membership.totals import Memberships, MembershipSums, by_category
from fairmon.metrics.people import person_sums
from fairmon.metrics.rows import STATES, UNLABELLED
from fairmon.metrics.totals import Totals, residual_path

# A rate this many standard errors outside 0 to 1 is no chance.
_CLEARLY_OUTSIDE = 4


@dataclass(frozen=True)
class SplitGroups:
    """Groups whose cells are each ordinary cell's categories, side by side."""

    groups: Groups
    attribute: int  # the position of the estimated one
    n_categories: int

    @cached_property
    def is_estimated(self) -> Bools:
        return np.asarray(self.groups.codes[:, self.attribute] != ANY)

    def over_ordinary_cells(self, category: int | None = None) -> Groups:
        """The same groups, in which only one category's have cells, or by default only the ordinary ones."""
        of_cell = self.groups.of_cell[:, category or 0 :: self.n_categories]
        return replace(self.groups, of_cell=of_cell[self.is_estimated[of_cell[:, 0]] == (category is not None)])

    @cached_property
    def siblings(self) -> Ints:
        """Group x category: the estimated groups that share its rows. An ordinary group has only itself."""
        siblings = np.empty((len(self.groups), self.n_categories), np.int64)
        side_by_side = self.groups.of_cell.reshape(-1, self.n_categories)
        siblings[side_by_side] = side_by_side[:, None]
        return siblings

    @property
    def category(self) -> Ints:
        """Of each estimated group."""
        return np.asarray((self.siblings == np.arange(len(self.groups))[:, None]).argmax(axis=1))


@dataclass(frozen=True)
class Estimation:
    """What stands beside the estimates."""

    is_estimated: Bools  # for each group
    effective_rows: Floats  # for each group: how many rows of known members would tell as much
    is_impossible: Bools  # for each group: some rate came out clearly outside 0 to 1
    weighted: Floats  # group x state: the weight, if rows are shared out by their probabilities
    known: KnownSums
    known_pvalues: Floats
    categories: Ints  # for each group, its place in the arrays of `known`
    n_corrected: int  # the rows that the known sample stands for
    rests_on_sample: Bools  # for each group: among its rows, known ones stand for others
    rows_per_person: float
    has_blank_place: bool = False
    is_by_window: bool = False  # it is of a monitor's sums


class Behind(NamedTuple):
    """The sums that a measurement of rows was made from."""

    exact: Measurement  # of the ordinary groups
    signed: Measurement  # of the estimated ones, before any figure was left undefined
    sums: MembershipSums


@dataclass(frozen=True, kw_only=True)
class EstimatedMeasurement(Measurement):
    estimation: Estimation
    behind: Behind | None = None
    uncorrected: "EstimatedMeasurement | None" = None  # by regression alone, if a known sample corrects this one

    def unlabelled_share(self, decision: int | None = None) -> Floats:
        """Where signed weights say too little, rows are shared out by their probabilities."""
        weight = self.estimation.weighted.reshape(len(self.groups), -1, 2)
        weight = weight.sum(axis=2) if decision is None else weight[:, :, decision]
        is_blurred = self.is_estimated & (self.estimation.effective_rows < FEWEST_EFFECTIVE)
        return np.where(
            is_blurred, divide(weight[:, UNLABELLED], weight.sum(axis=1)), super().unlabelled_share(decision)
        )


@dataclass(frozen=True)
class SignedEvidence:
    """What sums with signed weights can tell of each estimated group. They may be of one table, or of many windows."""

    signed: Measurement
    state_weight: Floats  # group x state
    products: Floats  # group x state x category
    siblings: Siblings
    is_unseen: Bools
    probabilities: bool

    def _value(self, name: str) -> Floats:
        mean = self.signed.means[name]
        is_told = _can_be_told(mean) & ~self.is_unseen
        return np.where(is_told, _within_range(name, mean.value, self.probabilities), np.nan)

    @property
    def effective_rows(self) -> Floats:
        return np.asarray(np.nan_to_num(_effective_rows(self.signed.means["selection_rate"])) * ~self.is_unseen)

    @property
    def is_impossible(self) -> Bools:
        found = np.zeros(len(self.is_unseen), bool)
        for name in RATES:
            mean, outside = self.signed.means[name], np.abs(rate_from(name, self.state_weight) - self._value(name))
            found |= outside > _CLEARLY_OUTSIDE * np.sqrt(mean.row_variance * mean.inflation) + 1e-9
        return found & self.siblings.is_estimated

    def beside(self, exact: Measurement) -> Measurement:
        """With the ordinary groups of `exact`."""
        is_estimated, means = self.siblings.is_estimated, {}
        for name, mean in self.signed.means.items():
            means[name] = mixed(is_estimated, replace(mean, value=self._value(name)), exact.means[name])
            if name in RATES:
                correlation = _correlation(name, rate_from(name, self.state_weight), self.products, self.siblings)
                shared = SharedRows(is_estimated, self.siblings.of_group, correlation * is_estimated[:, None])
                means[name] = replace(means[name], shared=shared)
        calibration, has_outcomes = self.signed.calibration, ~np.isnan(means["base_rate"].value)
        calibration = replace(
            calibration,
            curves=Curves(*(np.where(has_outcomes, each, np.nan) for each in vars(calibration.curves).values())),
            bins=calibration.bins * has_outcomes[:, None, None],
            forecast_variance=np.where(has_outcomes, calibration.forecast_variance, np.nan),
        )
        calibration = mixed(is_estimated, calibration, exact.calibration)
        return replace(self.signed, means=means, auc=exact.auc, calibration=calibration)


def measure_estimated(
    passes: UncertainPasses,
    split: SplitGroups,
    regression: Regression,
    known: KnownSums,
    rejected: Floats,
    *,
    probabilities: bool,
    stands_for: Floats | None = None,
) -> EstimatedMeasurement:
    """The groups of `passes` are the ordinary ones. `rejected` is ordinary cell x category: see `_rejected_rows`.

    With `stands_for`, there is that one reading of the known sample.
    """
    rejected_per_cell = rejected.sum(axis=1).round().astype(np.int64)
    exact = measure_by(passes, split.over_ordinary_cells(), rejected_per_cell, probabilities=probabilities)
    measure = partial(_measure, passes, split, regression, known, rejected, exact, probabilities)
    if stands_for is not None:
        return measure(stands_for)
    stands_for = known.stands_for()
    return replace(measure(stands_for), uncorrected=measure(0 * stands_for) if stands_for.any() else None)


def _measure(
    passes: UncertainPasses,
    split: SplitGroups,
    regression: Regression,
    known: KnownSums,
    rejected: Floats,
    exact: Measurement,
    probabilities: bool,
    stands_for: Floats,
) -> EstimatedMeasurement:
    groups, is_estimated = split.groups, split.is_estimated
    signed = _SignedPasses(passes, split, Memberships(regression, stands_for), known.n_rows, exact.means, probabilities)
    found = measure_by(signed, groups, np.zeros(groups.of_cell.shape[1], np.int64), probabilities=probabilities)

    is_unseen = regression.is_unseen[regression.region, :, None] & _lacks_correction(known, stands_for)[:, None]
    is_unseen = groups.total(is_unseen.any(axis=2).ravel() * 1) > 0
    state_weight, products = groups.total(found.totals.state_weight), groups.total(by_category(signed.sums.products))
    siblings = Siblings(is_estimated, split.category, split.siblings)
    evidence = SignedEvidence(found, state_weight, products, siblings, is_unseen, probabilities)
    rejected_rows = _rejected_rows(rejected, split, regression.categories, known, found.n_rows)
    measured = replace(evidence.beside(exact), rejected=np.where(is_estimated, rejected_rows, exact.rejected))
    estimation = Estimation(
        is_estimated=is_estimated,
        effective_rows=evidence.effective_rows,
        is_impossible=evidence.is_impossible,
        weighted=groups.total(by_category(signed.sums.weighted)),
        known=known,
        rows_per_person=signed.rows_per_person,
        categories=regression.categories[split.category],
        known_pvalues=known.pvalues(signed.rows_per_person),
        n_corrected=int(known.n_rows[stands_for > 0].sum()),
        rests_on_sample=is_estimated & (_of_cells(split, _by_cell((stands_for > 1) * 1)) > 0),
    )
    return EstimatedMeasurement(**vars(measured), estimation=estimation, behind=Behind(exact, found, signed.sums))


@dataclass(frozen=True)
class _SignedPasses:
    """Only what these give for estimated groups means anything. Tasks must not refer to `self`."""

    passes: UncertainPasses
    split: SplitGroups
    memberships: Memberships
    n_rows: Ints  # of each slot
    exact_means: dict[str, Mean]
    probabilities: bool

    @cached_property
    def sums(self) -> MembershipSums:
        task = partial(MembershipSums.of, memberships=self.memberships, probabilities=self.probabilities)
        return reduce(add, self.passes.each(task))

    @cached_property
    def _totals(self) -> Totals:
        groups = self.split.groups
        return self.sums.totals(self.n_rows, groups.part[groups.cells[:: self.split.n_categories]].repeat(STATES))

    def totals(self, probabilities: bool) -> Totals:
        return self._totals

    @cached_property
    def _head_counts(self) -> Floats | None:
        """As `person_sums`, with every row of a cell counted wholly in each of its categories."""
        task = partial(_unweighted_person_sums, groups=self.split.over_ordinary_cells(0), means=self.exact_means)
        found = list(self.passes.each(task, whole_people=True)) if self.passes.names_people else []
        return reduce(add, found)[..., self.split.siblings[:, 0]] if found else None

    @property
    def rows_per_person(self) -> float:
        """As the average row sees it."""
        if self._head_counts is None:
            return 1.0
        return float(self._head_counts[list(DEFINITIONS).index("selection_rate"), 0].max() / self.n_rows.sum())

    def person_sums(self, means: dict[str, Mean], probabilities: bool) -> Floats | None:
        if self._head_counts is None:
            return None
        views = [self.split.over_ordinary_cells(category) for category in range(self.split.n_categories)]
        task = partial(
            _signed_person_sums, memberships=self.memberships, views=views, means=means, probabilities=probabilities
        )
        sums: Floats = reduce(add, self.passes.each(task, whole_people=True))
        for k, name in enumerate(DEFINITIONS):
            count, around = means[name].count, means[name].count[self.split.siblings]
            people = np.floor(np.nan_to_num(divide(count, around.sum(axis=1))) * self._head_counts[k, 2] + 1e-9)
            # Rounding down must not make a cell of a few people look empty.
            sums[k, 2] = np.maximum(people, (count > 0) & (count == around.max(axis=1)))
        return sums

    def curves(self, probabilities: bool) -> Curves:
        """ECCE at the edges of the score bins. The other curves have no estimate."""
        path = residual_path(*np.moveaxis(self.split.groups.total(self._totals.bins), -1, 0))
        undefined = np.full((4, len(path)), np.nan)
        return Curves(np.ptp(path, axis=1).clip(0, 1), np.abs(path).max(axis=1).clip(0, 1), *undefined)

    def at_pooled_rates(self, family: int) -> "_SignedPasses":
        return replace(self, passes=self.passes.at_pooled_rates(family), probabilities=True)


def _unweighted_person_sums(uncertain: UncertainRows, groups: Groups, means: dict[str, Mean]) -> Floats:
    return person_sums(replace(uncertain.rows, weight=None), groups, means, probabilities=True)


def _signed_person_sums(
    uncertain: UncertainRows, memberships: Memberships, views: list[Groups], means: dict[str, Mean], probabilities: bool
) -> Floats:
    pairs = zip(memberships.of_rows(uncertain), views, strict=True)
    return reduce(add, (person_sums(replace(uncertain.rows, weight=w), v, means, probabilities) for w, v in pairs))


def _by_cell(per_slot: Ints) -> Ints:
    return np.asarray(per_slot.reshape(-1, STATES).sum(axis=1))


def _of_cells(split: SplitGroups, per_ordinary_cell: Ints) -> Ints:
    """For each estimated group, the sum over the ordinary cells that it draws on."""
    return split.groups.total(per_ordinary_cell.repeat(split.n_categories))


def _rejected_rows(rejected: Floats, split: SplitGroups, categories: Ints, known: KnownSums, n_rows: Ints) -> Ints:
    """Each estimated group's, by their probabilities. Those without any are shared out as the used rows are."""
    told = rejected * (np.arange(rejected.shape[1]) != rejected.shape[1] + BLANK)
    untold, used = (
        _of_cells(split, each) for each in (rejected[:, BLANK].round().astype(np.int64), _by_cell(known.n_rows))
    )
    expected = split.groups.total(told[:, categories].ravel()) + np.nan_to_num(divide(untold, used)) * n_rows
    return np.asarray(expected + 1e-6).astype(np.int64)


def _lacks_correction(known: KnownSums, stands_for: Floats) -> Bools:
    """Cell x state: its rows rest on the regression."""
    return np.asarray((known.n_rows > 0) & (stands_for == 0)).reshape(-1, STATES)


def _effective_rows(mean: Mean) -> Floats:
    return np.where(mean.weight > 0, divide(1, mean.share_squares), 0)


def _can_be_told(mean: Mean) -> Bools:
    """A group that is small, but certain, is as defined as any small group."""
    is_certain = np.isclose(_effective_rows(mean), mean.count, rtol=1e-9)
    return np.asarray(((_effective_rows(mean) >= FEWEST_EFFECTIVE) | is_certain) & (mean.people > 0))


def _within_range(name: str, value: Floats, probabilities: bool) -> Floats:
    if name == "log_loss":
        return value.clip(0)
    return value.clip(0, 1) if name == "brier" or (name == "mean_score" and probabilities) else value


def rate_from(name: str, state_weight: Floats) -> Floats:
    """From group x state. With signed weights, it can lie outside 0 to 1."""
    _, counted, over = DEFINITIONS[name]
    return divide(state_weight[:, counted].sum(axis=1), state_weight[:, over].sum(axis=1))


def _correlation(name: str, rate: Floats, products: Floats, siblings: Siblings) -> Floats:
    """Group x category: of the errors in its rate and each sibling's. `products` is group x state x category."""
    of_group, (_, counted, over) = siblings.of_group, DEFINITIONS[name]
    deviation = (np.isin(range(STATES), counted) - np.nan_to_num(rate)[:, None]) * np.isin(range(STATES), over)
    covariance = np.einsum("gsk,gs,gks->gk", products, deviation, deviation[of_group])
    spread = np.sqrt(covariance[np.arange(len(rate)), siblings.category].clip(0))
    return np.nan_to_num(divide(covariance, spread[:, None] * spread[of_group])).clip(-1, 1)
