"""Rates and other weighted means, with the sample size that each is really worth."""

from dataclasses import dataclass, replace

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.groups import Groups
from fairmon.metrics.rows import STATES, Rows
from fairmon.metrics.totals import QUANTITIES, quantities

TN, FP, FN, TP, UNLABELLED_0, UNLABELLED_1 = range(STATES)
LABELLED = [TN, FP, FN, TP]
ALL = list(range(STATES))

# name: (quantity, the states where it counts, the states that it is averaged over)
DEFINITIONS = {
    "selection_rate": ("one", [FP, TP, UNLABELLED_1], ALL),
    "base_rate": ("one", [FN, TP], LABELLED),
    "tpr": ("one", [TP], [FN, TP]),
    "fpr": ("one", [FP], [TN, FP]),
    "fnr": ("one", [FN], [FN, TP]),
    "ppv": ("one", [TP], [FP, TP]),
    "fdr": ("one", [FP], [FP, TP]),
    "npv": ("one", [TN], [TN, FN]),
    "accuracy": ("one", [TN, TP], LABELLED),
    "mean_score": ("score", ALL, ALL),
    "residual": ("residual", LABELLED, LABELLED),
    "brier": ("brier", LABELLED, LABELLED),
    "log_loss": ("log_loss", LABELLED, LABELLED),
}
RATES = tuple(name for name, (quantity, _, _) in DEFINITIONS.items() if quantity == "one")
# How many events' worth of doubt is given to "all of a person's rows agree".
_PRIOR_EVENTS = 2.0


@dataclass(frozen=True)
class Mean:
    """One weighted mean for each group. Shares are of the group's total weight."""

    value: Floats
    count: Ints
    weight: Floats
    share_squares: Floats  # sum of squared row shares: 1 / count with equal weights
    row_variance: Floats  # of the mean, if rows were independent
    inflation: Floats  # how much repeated people multiply that variance
    people: Ints  # that its rows are about

    @property
    def effective_size(self) -> Floats:
        """For a rate: the number of independent, equally weighted rows that are as informative."""
        from_outcomes = divide(self.row_variance, self.value * (1 - self.value))
        return 1 / (np.fmax(self.share_squares, from_outcomes) * self.inflation)

    def complement(self) -> "Mean":
        return replace(self, value=1 - self.value)


def group_means(rows: Rows, groups: Groups, count: Ints, moments: Floats, probabilities: bool) -> dict[str, Mean]:
    means = means_of(count, moments)
    return means if rows.person is None else _allow_for_people(means, rows, groups, probabilities)


def means_of(count: Ints, moments: Floats) -> dict[str, Mean]:
    """From each group's totals, as if each row were a person of its own."""
    means = {}
    for name, (quantity, counted, over) in DEFINITIONS.items():
        first, cross, second = moments[:, counted, QUANTITIES.index(quantity)].sum(axis=1).T
        weight, squares, _ = moments[:, over, 0].sum(axis=1).T
        value = divide(first, weight)
        spread = np.maximum(second - 2 * value * cross + value**2 * squares, 0)
        means[name] = Mean(
            value=value.clip(0, 1) if name in RATES else value,
            count=count[:, over].sum(axis=1),
            weight=weight,
            share_squares=divide(squares, weight**2),
            row_variance=divide(spread, weight**2),
            inflation=np.ones(len(count)),
            people=count[:, over].sum(axis=1),
        )
    return means


def _allow_for_people(means: dict[str, Mean], rows: Rows, groups: Groups, probabilities: bool) -> dict[str, Mean]:
    """Sum deviations by person before squaring them."""
    assert rows.person is not None
    weights = np.ones(len(rows.score)) if rows.weight is None else rows.weight
    per_row = quantities(rows.score, (rows.per_row(rows.label) == 1).astype(np.float64), probabilities)
    weighted = dict(zip(QUANTITIES, [weights, *(weights * values for values in per_row)], strict=False))

    # A unit is one person within one cell. People seldom change cells, so the later sums are over few units.
    people, person = np.unique(rows.person, return_inverse=True)
    units, unit = np.unique(rows.per_row(rows.cell) * len(people) + person, return_inverse=True)
    unit_cell, unit_person = np.divmod(units, len(people))
    slot = rows.per_row(rows.state) * len(units) + unit
    per_unit = {q: np.bincount(slot, values, STATES * len(units)).reshape(STATES, -1) for q, values in weighted.items()}

    sums = {name: np.zeros((4, len(groups))) for name, (q, _, _) in DEFINITIONS.items() if q in weighted}
    for group_of_cell in groups.of_cell:
        group, by_state = group_of_cell[unit_cell], per_unit
        if len(units) > len(people):
            members, member = np.unique(group * len(people) + unit_person, return_inverse=True)
            group = members // len(people)
            by_state = {q: np.array([np.bincount(member, row) for row in table]) for q, table in per_unit.items()}
        for name, totals in sums.items():
            quantity, counted, over = DEFINITIONS[name]
            weight = by_state["one"][over].sum(axis=0)
            deviation = by_state[quantity][counted].sum(axis=0) - np.nan_to_num(means[name].value)[group] * weight
            terms = (weight, weight**2, deviation**2, weight > 0)
            totals += [np.bincount(group, values, len(groups)) for values in terms]

    adjusted = dict(means)
    for name, (weight, squares, spread, n_people) in sums.items():
        mean = means[name]
        person_squares = divide(squares, weight**2)
        if_identical = person_squares / mean.share_squares
        observed = np.nan_to_num(divide(divide(spread, weight**2), mean.row_variance))
        # With few people or few events the observed inflation says little, so it leans to the worst case.
        rate = mean.value if name in RATES else np.nan_to_num(means["base_rate"].value, nan=0.5)
        events = rate * (1 - rate) / person_squares
        inflation = (events * observed + _PRIOR_EVENTS * if_identical) / (events + _PRIOR_EVENTS)
        adjusted[name] = replace(mean, inflation=np.fmax(inflation, 1), people=n_people.astype(np.int64))
    return adjusted
