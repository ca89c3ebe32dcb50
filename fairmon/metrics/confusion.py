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

    def matrix(self, group: int, n_classes: int) -> tuple[Ints, Floats]:
        """One group's rows by label, and its shares by label and decision. Rows with no label come last."""
        own = slice(*np.searchsorted(self.group, [group, group + 1]))
        n, weight = np.zeros(n_classes + 1, np.int64), np.zeros((n_classes + 1, n_classes))
        np.add.at(n, self.label[own], self.n[own])
        weight[self.label[own], self.decision[own]] = self.weight[own]
        return n, divide(weight, weight.sum(axis=1, keepdims=True))


def as_two_classes(label: Ints, decision: Ints) -> tuple[Ints, Ints]:
    """Labels and decisions of 0 or 1 that agree just where the classes do. A negative place stays as it is."""
    label_bit = np.where(label < 0, label, label % 2)
    decision_bit = np.where(label < 0, decision % 2, (label + (label != decision)) % 2)
    return label_bit, np.where(decision < 0, decision, decision_bit)
