"""How much less a mean is worth when people have several rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Bools, Floats, Ints, Keys, blocks_of_sorted, divide, in_parallel, is_first, order_of
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import DEFINITIONS, LABELLED, RATES, Mean
from fairmon.metrics.rows import NOBODY, STATES, Rows
from fairmon.metrics.totals import QUANTITIES, quantities

# How many events' worth of doubt is given to "all of a person's rows agree".
_PRIOR_EVENTS = 2.0
# Multiplying by an odd number merges no two keys, and spreads small ones over the leading bits.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_WITH_AMOUNTS = DEFINITIONS | {"mean_label": ("amount", LABELLED, LABELLED), "mae": ("error", LABELLED, LABELLED)}
_COUNTED = {quantity: np.isin(range(STATES), counted) * 1.0 for quantity, counted, _ in _WITH_AMOUNTS.values()}
_Definitions = Mapping[str, tuple[str, list[int], list[int]]]

# By state for weights, and by name for the other quantities.
_Sums = dict[int | str, NDArray[Any]]


def person_sums(rows: Rows, groups: Groups, means: dict[str, Mean], probabilities: bool) -> Floats:
    """Mean x (squared weight, squared deviation, count) x group, over people. Separate people's sums add up."""
    definitions = _definitions(means)
    sums = np.zeros((len(groups), len(definitions), 3))
    if len(rows.score):
        values = np.nan_to_num([means[name].value for name in definitions])
        stratum = np.repeat(np.arange(len(rows.length), dtype=np.int32), rows.length)

        keys = _person_keys(rows, groups)

        def block_sums(index: Ints) -> list[tuple[Ints, Floats]]:
            index, first = _by_person(index, keys.take(index))
            strata, person = stratum.take(index), np.cumsum(first) - 1
            # A unit is one person within one cell. People seldom change cells, so the later sums are over few units.
            cell, person, unit = _pairs(rows.cell.take(strata), person)
            by_unit = _sums_by(
                unit, rows, index, 2 * rows.label.take(strata) + rows.decision.take(strata), probabilities
            )
            found = []
            for group_of_cell in groups.of_cell:
                group, _, member = _pairs(group_of_cell.take(cell), person)
                by_member = {key: np.bincount(member, x) for key, x in by_unit.items()}
                found.append(_squares(group, by_member, values, definitions))
            return found

        for found in in_parallel(block_sums, _blocks_of_whole_people(keys), len(keys)):
            for group, squares in found:
                sums[group] += squares
    return np.moveaxis(sums, 0, 2)


def _definitions(means: dict[str, Mean]) -> _Definitions:
    return {name: definition for name, definition in _WITH_AMOUNTS.items() if name in means}


def _person_keys(rows: Rows, groups: Groups) -> Keys:
    """A person in two parts counts as two."""
    assert rows.person is not None
    keys = rows.person.copy()
    nobody = np.flatnonzero(keys == NOBODY)
    keys[nobody] = NOBODY - nobody.view(np.uint64)
    keys *= _SCRAMBLE
    parts, part = np.unique(groups.part[groups.of_cell[0]], return_inverse=True)
    if part_bits := (len(parts) - 1).bit_length():
        keys >>= np.uint64(part_bits)
        keys |= rows.per_row(part[rows.cell]).view(np.uint64) << np.uint64(64 - part_bits)
    return keys


def _blocks_of_whole_people(keys: Keys) -> list[Ints]:
    """Row numbers, sorted beneath their keys' leading bits."""
    index_mask = np.uint64((1 << len(keys).bit_length()) - 1)
    packed = keys & ~index_mask
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    blocks = blocks_of_sorted(packed, index_mask)
    packed &= index_mask
    return [packed[block].view(np.int64) for block in blocks]


def _by_person(index: Ints, keys: Keys) -> tuple[Ints, Bools]:
    """One block's row numbers with each person's side by side, and where each person's begin."""
    if (keys[1:] < keys[:-1]).any():
        order = keys.argsort(kind="stable")
        index, keys = index[order], keys[order]
    return index, is_first(keys)


def _pairs(major: Ints, person: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs in order, and which of them each item is."""
    code = (major << 32) | person
    order = order_of(code.view(np.uint64))
    code = code.take(order)
    first = is_first(code)
    which = np.empty(len(code), np.int64)
    which[order] = np.cumsum(first) - 1
    code = code.take(np.flatnonzero(first))
    return code >> 32, code & (2**32 - 1), which


def _sums_by(unit: Ints, rows: Rows, index: Ints, state: Ints, probabilities: bool) -> _Sums:
    """Each unit's weight in each state, and its weighted sum of each quantity over the states where that counts."""
    size, weights = int(unit.max()) + 1, None if rows.weight is None else rows.weight.take(index)
    sums: _Sums = dict(enumerate(np.bincount(state * size + unit, weights, STATES * size).reshape(STATES, size) * 1.0))
    found = quantities(rows.score.take(index), (state // 2 == 1) * 1.0, probabilities)
    per_row = dict(zip(QUANTITIES[1:], found, strict=False))
    if rows.amount is not None:
        residual = (amount := rows.amount.take(index)) - per_row["score"]
        per_row |= {"amount": amount, "residual": residual, "error": np.abs(residual)}
    for quantity, values in per_row.items():
        counted = _COUNTED[quantity].take(state)
        sums[quantity] = np.bincount(unit, values * (counted if weights is None else counted * weights))
    return sums


def _squares(group: Ints, sums: _Sums, values: Floats, definitions: _Definitions) -> tuple[Ints, Floats]:
    """From each person's sums within a group, in order of group."""
    starts = np.flatnonzero(is_first(group))
    present, sizes = group[starts], np.diff(starts, append=len(group))

    @cache
    def weight_in(*states: int) -> Floats:
        return reduce(add, (sums[state] for state in states))

    @cache
    def squares_and_count(*states: int) -> tuple[Floats, Floats]:
        weight = weight_in(*states)
        return np.add.reduceat(weight * weight, starts), np.add.reduceat((weight > 0) * 1.0, starts)

    found = np.zeros((len(present), len(definitions), 3))
    for k, (quantity, counted, over) in enumerate(definitions.values()):
        if quantity == "one" or quantity in sums:
            deviation = np.repeat(values[k, present], sizes)
            deviation *= weight_in(*over)
            deviation -= weight_in(*counted) if quantity == "one" else sums[quantity]
            found[:, k, 1] = np.add.reduceat(np.square(deviation, out=deviation), starts)
            found[:, k, 0], found[:, k, 2] = squares_and_count(*over)
    return present, found


def allowing_for_people(
    means: dict[str, Mean], sums: Floats, events_per_person: Mapping[str, Floats] | None = None
) -> dict[str, Mean]:
    """Deviations are summed by person before they are squared. For a rate p, `events_per_person` is p (1 - p)."""
    adjusted = {}
    for name, (squares, spread, n_people) in zip(_definitions(means), sums, strict=True):
        mean = means[name]
        person_squares = divide(squares, mean.weight**2)
        if_identical = person_squares / mean.share_squares
        observed = np.nan_to_num(divide(divide(spread, mean.weight**2), mean.row_variance))
        # With few people or few events the observed inflation says little, so it leans to the worst case.
        rate = mean.value if name in RATES else np.nan_to_num(means["base_rate"].value, nan=0.5)
        events = divide((events_per_person or {}).get(name, rate * (1 - rate)), person_squares)
        inflation = (events * observed + _PRIOR_EVENTS * if_identical) / (events + _PRIOR_EVENTS)
        adjusted[name] = replace(mean, inflation=np.fmax(inflation, 1), people=n_people.round().astype(np.int64))
    return adjusted


def number_people(people: Any) -> Ints:
    """A number from 0 for each person in a pandas Series. A row that names nobody is a person of its own."""
    numbers = np.asarray(people.factorize()[0], np.int64)
    nobody = numbers < 0
    return np.where(nobody, numbers.max(initial=-1) + nobody.cumsum(), numbers)
