"""Some steps of one input, set against each group's baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from fairmon.incidents.drift.block import Membership
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.inputs.shares import Shares
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.input_counts import InputCounts

_FEWEST_IN_A_BASELINE = 20


@dataclass(frozen=True)
class Excess:
    """Each group's shares over some steps. The axes are group and share, with any for time between them."""

    people: Floats
    effective: Floats  # fewer, since the baseline has noise too
    share: Floats
    expected: Floats  # what the baseline gives for this mix of cells

    @property
    def size(self) -> Floats:
        return self.share - self.expected

    @property
    def error(self) -> Floats:
        """The standard error, which is not 0 at a share of 0 or 1 either."""
        share = (self.share * self.effective + 2) / (self.effective + 4)
        return np.asarray(np.sqrt(share * (1 - share) / (self.effective + 4)))

    def evidence(self, margin: Floats | float) -> Floats:
        """The log likelihood ratio for a share that is more than `margin` above the expected one."""
        limit = self.expected + margin
        found, over = np.zeros(limit.shape), self.share > limit + 1e-9
        share, limit = np.minimum(self.share[over], 1), limit[over]
        found[over] = rel_entr(share, limit) + rel_entr(1 - share, 1 - limit)
        return found * self.effective


class Comparison:
    """Each cell is compared with its own past, so a change in the mix of cells moves nothing."""

    def __init__(
        self, counts: InputCounts, shares: Shares, baselines: Sequence[Bools], membership: Membership, fewest_steps: int
    ) -> None:
        """Each baseline is cell x step. A share is expected to be as in the first, or in another if that has more."""
        self.counts, self.baseline, self.membership = counts, baselines[0], membership
        sums = np.tensordot(counts.people, np.column_stack([shares.among, shares.surely]).astype(float), 1)
        self.people, self._found = sums[..., 0].copy(), sums[..., 1:]
        usual = [np.matmul(1.0 * baseline[:, None], counts.people)[:, 0] for baseline in baselines]
        self.usual, self._n_usual = usual[0], usual[0] @ shares.among
        self._rates = [ratio(each @ shares.possibly.astype(float), (each @ shares.among)[:, None]) for each in usual]
        has_begun = np.logical_or.accumulate(self.baseline & (self.people > 0), axis=1)
        is_long_enough = (self.baseline & has_begun).sum(axis=1) >= fewest_steps
        self.has_baseline = is_long_enough & (self._n_usual >= _FEWEST_IN_A_BASELINE)

    def excess(self, chosen: Bools, spans: Bools) -> Excess:
        """Group x span x share. `chosen` is cell x step, and `spans` is span x step."""
        total = self.membership.total
        weights = 1.0 * ((chosen & self.has_baseline[:, None])[:, None] & spans)
        of_cell = np.matmul(weights, self.people[..., None])
        people = total(of_cell)
        variance = people + total(ratio(of_cell**2, self._n_usual[:, None, None]))
        per_person = ratio(np.ones_like(people), people)
        expected = np.max([total(of_cell * rates[:, None]) for rates in self._rates], axis=0) * per_person
        return Excess(people, ratio(people**2, variance), total(weights @ self._found) * per_person, expected)

    def habit(self, length: int) -> Floats:
        """Group x 1 x share: the most by which so many steps in a row exceeded the baseline that they are part of."""
        steps = np.flatnonzero(self.baseline.any(axis=0))
        chosen, total = (self.baseline & self.has_baseline[:, None])[:, steps, None], self.membership.total
        people = self.people[:, steps, None] * chosen
        surplus = total(self._found[:, steps] * chosen - people * self._rates[0][:, None])
        runs = 1.0 * last_steps(len(steps), length)[length - 1 :]
        n_people = runs @ total(people)
        # A run that is mostly outside a group's baseline is a shorter one.
        is_whole = runs @ (total(1.0 * chosen) > 0) == length
        return np.asarray(((runs @ surplus) * ratio(1.0 * is_whole, n_people)).max(axis=1, keepdims=True, initial=0))


def last_steps(n_steps: int, length: int) -> Bools:
    """Step x step: for each, itself and those just before it."""
    return np.asarray(np.tri(n_steps) > np.tri(n_steps, k=-length))
