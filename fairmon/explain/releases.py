"""The disclosure policy, for the sets of rows that an explanation has figures about."""

from collections.abc import Sequence

import numpy as np

from fairmon.auditing.disclosure.differencing import DifferencingGuard
from fairmon.explain.case import Case
from fairmon.metrics.arrays import Bools, Ints


class Releases:
    """Ask for the most wanted figures first. Each must be about rows that the `sets` and periods tell apart."""

    def __init__(self, case: Case, sets: Sequence[Bools], period: Ints) -> None:
        n_cells, n_people = 2 ** len(sets), case.person.max() + 1
        cell = sum((inside.astype(np.int64) << k for k, inside in enumerate(sets)), np.zeros(len(case), np.int64))
        self._case, self._piece = case, period * n_cells + cell
        n_pieces = (period.max() + 1) * n_cells

        def people(part: Ints, n_parts: int) -> Ints:
            return np.bincount(np.unique(part * n_people + case.person) // n_people, minlength=n_parts)

        self._guard = DifferencingGuard(
            people(self._piece, n_pieces),
            np.arange(n_pieces) % n_cells,
            people(cell, n_cells),
            case.fewest,
            people_return=case.spec.person is not None,
        )

    def allow(self, *chosen: Bools) -> bool:
        """Whether each of these sets of rows may have a figure, beside all that were allowed before."""
        return self._case.may_show(*chosen) and all(
            self._guard.try_release(np.flatnonzero(np.bincount(self._piece[rows])).tolist()) for rows in chosen
        )
