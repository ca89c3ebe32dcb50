"""Estimated groups that draw on the same rows, since they differ in the estimated attribute alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Bools, Ints, distinct_rows
from fairmon.metrics.groups import ANY, Groups


@dataclass(frozen=True)
class Siblings:
    is_estimated: Bools
    category: Ints  # of each estimated group
    of_group: Ints  # group x category. A group stands in for any sibling that does not exist.

    @classmethod
    def among(cls, groups: Groups, attribute: int, categories: Sequence[str | None]) -> "Siblings":
        """`attribute` is the position of the estimated one."""
        code, every = groups.codes[:, attribute], np.arange(len(groups))
        is_estimated = np.asarray(code != ANY)
        category = np.array([categories.index(value) for value in groups.values[attribute]])[code] * is_estimated
        others = np.delete(groups.codes, attribute, axis=1)
        keys, rows = distinct_rows(np.column_stack([groups.part, groups.family, others]))
        found = np.full((len(keys), len(categories)), -1)
        found[rows, category] = every
        return cls(is_estimated, category, np.where(found[rows] < 0, every[:, None], found[rows]))

    @property
    def n_categories(self) -> int:
        return int(self.of_group.shape[1])

    @property
    def first(self) -> Ints:
        """The lowest-numbered of each group's siblings, which is the same for all of them."""
        return np.asarray(self.of_group.min(axis=1))
