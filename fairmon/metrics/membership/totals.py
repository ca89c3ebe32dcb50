"""The kernel's totals for each category within each cell, from the signed weights of rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, in_parallel
from fairmon.metrics.membership.known_sample import corrected
from fairmon.metrics.membership.regression import Regression
from fairmon.metrics.membership.rows import BLANK, UncertainRows
from fairmon.metrics.rows import STATES, UNLABELLED
from fairmon.metrics.totals import BINS, QUANTITIES, Additive, Totals, quantities, score_bin


class BlockWeights(NamedTuple):
    """Each is category x row, before sampling weights."""

    signed: Floats
    expected: Floats  # the recorded category where that is used, and otherwise the probabilities
    probabilities: Floats


@dataclass(frozen=True)
class Memberships:
    """How much each row counts towards each category."""

    regression: Regression
    stands_for: Floats  # for each slot: see KnownSums

    def of_block(self, uncertain: UncertainRows, stratum: int, block: slice) -> BlockWeights:
        rows, categories = uncertain.rows, self.regression.categories
        cell, place = int(rows.cell[stratum]), None if uncertain.place is None else uncertain.place[block]
        every = uncertain.probabilities(block)
        probabilities = every[: len(categories)] if categories[-1] < len(categories) else every[categories]
        if not (stands_for := self.stands_for[rows.slot[stratum]]):
            signed = self.regression.memberships(probabilities, cell, place, every[BLANK] > 0)
            return BlockWeights(signed, probabilities, probabilities)
        # The known rows stand for those without probabilities too.
        guess = probabilities * (1 - every[BLANK])
        is_known = (categories == uncertain.known[stratum])[:, None] * 1.0
        return BlockWeights(corrected(guess, is_known, stands_for), corrected(guess, is_known, 1), probabilities)

    def of_rows(self, uncertain: UncertainRows) -> Floats:
        """Category x row, with sampling weights."""
        found = np.empty((len(self.regression.categories), len(uncertain.rows.score)))
        for stratum, block in uncertain.blocks():
            found[:, block] = uncertain.weighted(self.of_block(uncertain, stratum, block).signed, block)
        return found


@dataclass(frozen=True)
class MembershipSums(Additive):
    """Each is cell x state x category, and then the axes that are named."""

    moments: Floats  # quantity x the fields of Moments
    bins: Floats  # bin x (weight, sum of w s)
    products: Floats  # category: the sum of the products of two categories' weights
    expected: Floats  # rows
    weighted: Floats  # the weight, if rows are shared out by their probabilities

    @classmethod
    def of(cls, uncertain: UncertainRows, memberships: Memberships, probabilities: bool) -> "MembershipSums":
        rows, size = uncertain.rows, len(memberships.regression.categories)

        def block_sums(job: tuple[int, slice]) -> list[Floats]:
            stratum, block = job
            found, scores = memberships.of_block(uncertain, stratum, block), rows.score[block]
            weight, label = uncertain.weighted(found.signed, block), np.array(rows.label[stratum] == 1, np.float64)
            values = np.array([np.ones(len(scores)), *quantities(scores, label, probabilities)])
            squares, moments, bins = weight * weight, np.zeros((size, len(QUANTITIES), 3)), np.zeros((size, BINS, 2))
            moments[:, : len(values)] = np.dstack([weight @ values.T, squares @ values.T, squares @ (values**2).T])
            if probabilities:
                index = score_bin(scores)
                for k, own in enumerate(weight):
                    bins[k, :, 0], bins[k, :, 1] = np.bincount(index, own, BINS), np.bincount(index, own * scores, BINS)
            sampling = uncertain.weighted(values[0], block)
            sides = [found.expected @ values[0], found.probabilities @ sampling]
            return [moments, bins, weight @ weight.T, *sides]

        shapes = [(len(QUANTITIES), 3), (BINS, 2), (size,), (), ()]
        totals = [np.zeros((len(memberships.regression.region), STATES, size, *shape)) for shape in shapes]
        jobs, state = list(uncertain.blocks()), rows.state
        for (stratum, _), sums in zip(jobs, in_parallel(block_sums, jobs, len(rows.score)), strict=True):
            for total, found in zip(totals, sums, strict=True):
                total[rows.cell[stratum], state[stratum]] += found
        return cls(*totals)

    def totals(self, n_rows: Ints, part: Ints) -> Totals:
        """For each category within each cell, given each slot's rows and part. Counts are expected rows."""
        by_label = by_category(self.bins).reshape(-1, UNLABELLED + 1, 2, BINS, 2).sum(axis=2)
        labelled = by_label[:, :UNLABELLED].sum(axis=1)
        count = whole_rows(self.expected.reshape(len(n_rows), -1), n_rows, part).reshape(self.expected.shape)
        return Totals(
            count=by_category(count).astype(np.int64),
            moments=by_category(self.moments),
            bins=np.stack([labelled[..., 0], by_label[:, 1, :, 0], labelled[..., 1]], axis=-1),
            histogram=by_label[..., 0].sum(axis=1),
        )


def by_category(sums: Floats) -> Floats:
    """From cell x state x category to (cell and category) x state."""
    return sums.swapaxes(1, 2).reshape(-1, STATES, *sums.shape[3:])


def whole_rows(expected: Floats, n_rows: Ints, part: Ints) -> Floats:
    """Slot x category, rounded so that each slot keeps its rows, and each category stays near its expected total.

    The disclosure policy needs counts that add up. Each slot's `part` is rounded by itself.
    """
    shares = expected + 1e-12
    shares *= (n_rows / shares.sum(axis=1))[:, None]
    whole, owed_in = np.floor(shares + 1e-6), np.zeros((part.max() + 1, expected.shape[1]))
    for slot in np.flatnonzero(n_rows):
        owed = owed_in[part[slot]]
        owed += shares[slot] - whole[slot]
        order = np.lexsort((-owed, shares[slot] - whole[slot] < 1e-6))
        raised = order[: n_rows[slot] - int(whole[slot].sum())]
        whole[slot, raised] += 1
        owed[raised] -= 1
    return whole
