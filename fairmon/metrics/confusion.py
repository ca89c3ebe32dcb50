"""How many rows of each true class got each predicted class."""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, distinct_rows, divide, sum_by
from fairmon.metrics.groups import Groups

NO_LABEL = -1


@dataclass(frozen=True)
class Confusion:
    """One entry for each combination that has rows, in order of group, label and decision.

    Labels and decisions are places among the model's classes.
    """

    group: Ints
    label: Ints  # or NO_LABEL
    decision: Ints
    n: Ints
    weight: Floats

    @classmethod
    def of_cells(cls, groups: Groups, cell: Ints, label: Ints, decision: Ints, n: Ints, weight: Floats) -> "Confusion":
        """From sets of rows that share a cell, a label and a decision. Several may share all three."""
        if not len(cell):
            return cls(cell, label, decision, n, weight)
        times = len(groups.of_cell)
        keys, entry = distinct_rows(
            np.column_stack([groups.of_cell[:, cell].ravel(), np.tile(label, times), np.tile(decision, times)])
        )
        n, weight = (sum_by(entry, np.tile(values, times), len(keys)) for values in (n, weight))
        return cls(keys[:, 0], keys[:, 1], keys[:, 2], n, weight)

    @property
    def share(self) -> Floats:
        """Of the weight that the entry's group has with that label."""
        line = self.group * (self.label.max(initial=0) + 2) + self.label + 1
        return divide(self.weight, np.bincount(line, self.weight)[line])
