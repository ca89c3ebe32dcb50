from itertools import combinations, product

import numpy as np
import pytest

from fairmon.metrics.groups import Groups
from fairmon.privacy import shown_groups

MIN_CELL = 11


def table(*sizes):
    names = tuple("abc"[: len(sizes)])
    families = list(dict.fromkeys([(), *((k,) for k in range(len(sizes))), tuple(range(len(sizes)))]))
    return Groups.named(names, families, list(product(*[[str(v) for v in range(size)] for size in sizes])))


def membership(groups):
    return groups.total(np.eye(groups.of_cell.shape[1]))


def exposes(sums, people):
    """By brute force: whether some combination of the rows of `sums` is about a few people alone."""
    sums, people = sums[:, people > 0], people[people > 0]
    if not sums.size:
        return False
    rank, small = np.linalg.matrix_rank(sums), np.flatnonzero(people < MIN_CELL)
    sets = (list(s) for n in range(1, len(small) + 1) for s in combinations(small, n))
    return any(np.linalg.matrix_rank(np.delete(sums, s, axis=1)) < rank for s in sets if people[s].sum() < MIN_CELL)


@pytest.mark.parametrize("sizes", [(5,), (2, 3), (3, 4), (2, 2, 3)])
def test_no_combination_of_shown_figures_is_about_a_few_people(sizes):
    groups, rng = table(*sizes), np.random.default_rng(0)
    sums, naive_leaks, hidden, could_show = membership(groups), 0, 0, 0
    for _ in range(40):
        people = rng.choice([0, 2, 4, 7, 9, 12, 40, 300, 900], sums.shape[1])
        totals = groups.total(people)
        shown = shown_groups(groups, totals, MIN_CELL, first=rng.random(len(groups)) < 0.2)
        assert not exposes(sums[shown], people)
        naive_leaks += exposes(sums[totals >= MIN_CELL], people)
        for group in np.flatnonzero(~shown):
            hidden += 1
            could_show += not exposes(sums[shown | (np.arange(len(groups)) == group)], people)
    assert naive_leaks > 5
    assert could_show <= hidden / 5


def test_the_smallest_neighbour_is_the_cover_and_margins_stay():
    groups = table(3, 2)
    shown = shown_groups(groups, groups.total(np.array([900, 800, 300, 200, 40, 3])), MIN_CELL)
    hidden = [name for name, may in zip(groups.names, shown, strict=True) if not may]
    assert hidden == ["a=1, b=0", "a=1, b=1", "a=2, b=0", "a=2, b=1"]


def test_a_few_missing_values_hide_everyone_and_not_half_of_the_people():
    groups = table(3)
    shown = shown_groups(groups, groups.total(np.array([5000, 4000, 3])), MIN_CELL)
    assert shown.tolist() == [False, True, True, False]
