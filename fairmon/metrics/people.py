"""How much less a mean is worth when people have several rows."""

from dataclasses import replace

import numpy as np

from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import DEFINITIONS, RATES, Mean
from fairmon.metrics.rows import NOBODY, STATES, Rows
from fairmon.metrics.totals import QUANTITIES, quantities

# How many events' worth of doubt is given to "all of a person's rows agree".
_PRIOR_EVENTS = 2.0


def person_sums(rows: Rows, groups: Groups, means: dict[str, Mean], probabilities: bool) -> Floats:
    """Mean x (squared weight, squared deviation, count) x group, over people. Separate people's sums add up."""
    assert rows.person is not None
    weights = np.ones(len(rows.score)) if rows.weight is None else rows.weight
    per_row = quantities(rows.score, (rows.per_row(rows.label) == 1).astype(np.float64), probabilities)
    weighted = dict(zip(QUANTITIES, [weights, *(weights * values for values in per_row)], strict=False))

    # A unit is one person within one cell. People seldom change cells, so the later sums are over few units.
    named = np.where(rows.person == NOBODY, np.arange(len(weights), dtype=np.uint64), rows.person)
    people, person = np.unique(named, return_inverse=True)
    units, unit = np.unique(rows.per_row(rows.cell) * len(people) + person, return_inverse=True)
    unit_cell, unit_person = np.divmod(units, len(people))
    slot = rows.per_row(rows.state) * len(units) + unit
    per_unit = {q: np.bincount(slot, values, STATES * len(units)).reshape(STATES, -1) for q, values in weighted.items()}

    sums = np.zeros((len(DEFINITIONS), 3, len(groups)))
    for group_of_cell in groups.of_cell:
        group, by_state = group_of_cell[unit_cell], per_unit
        if len(units) > len(people):
            members, member = np.unique(group * len(people) + unit_person, return_inverse=True)
            group = members // len(people)
            by_state = {q: np.array([np.bincount(member, row) for row in table]) for q, table in per_unit.items()}
        for totals, (name, (quantity, counted, over)) in zip(sums, DEFINITIONS.items(), strict=True):
            if quantity in weighted:
                weight = by_state["one"][over].sum(axis=0)
                deviation = by_state[quantity][counted].sum(axis=0) - np.nan_to_num(means[name].value)[group] * weight
                totals += [np.bincount(group, values, len(groups)) for values in (weight**2, deviation**2, weight > 0)]
    return sums


def allowing_for_people(means: dict[str, Mean], sums: Floats) -> dict[str, Mean]:
    """Deviations are summed by person before they are squared."""
    adjusted = {}
    for name, (squares, spread, n_people) in zip(DEFINITIONS, sums, strict=True):
        mean = means[name]
        person_squares = divide(squares, mean.weight**2)
        if_identical = person_squares / mean.share_squares
        observed = np.nan_to_num(divide(divide(spread, mean.weight**2), mean.row_variance))
        # With few people or few events the observed inflation says little, so it leans to the worst case.
        rate = mean.value if name in RATES else np.nan_to_num(means["base_rate"].value, nan=0.5)
        events = divide(rate * (1 - rate), person_squares)
        inflation = (events * observed + _PRIOR_EVENTS * if_identical) / (events + _PRIOR_EVENTS)
        adjusted[name] = replace(mean, inflation=np.fmax(inflation, 1), people=n_people.round().astype(np.int64))
    return adjusted
