"""The regression of any outcome on the probabilities, with an effect for each place, as signed weights of rows.

For probabilities p whose mean in the row's place is q, the weights are q + A S⁻¹ (p - q). S is the scatter of the
probabilities within places, and A is the scatter that true memberships would have there. So differences that the
probabilities blur are stretched back. Summing any outcome with these weights gives each group's regression estimate,
averaged over its own mix of places. Probabilities of 0 and 1 stay as they are. Rows without probabilities take no part.
"""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import BLOCK, Bools, Floats, Ints, distinct_rows, divide, sum_by
from fairmon.metrics.membership.rows import BLANK, UncertainRows
from fairmon.metrics.totals import Additive

# Directions in which the probabilities have less than this share of the scatter of true memberships show nothing.
_LEAST_INFORMATION = 1e-9
# A category is given up if such directions could move its rates by more than this.
_MOST_UNSEEN_ERROR = 0.0101


@dataclass(frozen=True)
class DesignSums(Additive):
    """All that the regression needs."""

    products: Floats  # cell x category x category: the sum of w p pᵀ
    by_place: Floats  # category x place: the sum of w p
    place_codes: Floats  # (rows, sum of codes, sum of squared codes) x ordinary attribute x place

    @classmethod
    def of(cls, uncertain: UncertainRows, cell_codes: Ints, n_places: int) -> "DesignSums":
        rows, size, place = uncertain.rows, uncertain.n_categories, uncertain.place
        products = np.zeros((len(cell_codes), size, size))
        by_place, place_codes = np.zeros((size, n_places)), np.zeros((3, cell_codes.shape[1], n_places))
        powers = (cell_codes[:, None] ** np.arange(3.0)[:, None])[..., None]
        for stratum, block in uncertain.blocks():
            some, cell = uncertain.probabilities(block), rows.cell[stratum]
            weighted = uncertain.weighted(some, block)
            products[cell] += weighted @ some.T
            if place is not None:
                here, local = _distinct(place[block], n_places)
                place_codes[:, :, here] += powers[cell] * np.bincount(local)
                for k in np.flatnonzero(products[cell].diagonal()):
                    by_place[k, here] += np.bincount(local, weighted[k])
        if place is None:
            by_place[:, 0] = products.sum(axis=(0, 2))
        return cls(products, by_place, place_codes)


def _distinct(place: Ints, n_places: int) -> tuple[Ints, Ints]:
    """Place numbers that cover these rows, and each row's position among them. Few places need no sort."""
    if n_places <= min(len(place), BLOCK):
        return np.arange(place.max() + 1), place
    return np.unique(place, return_inverse=True)


@dataclass(frozen=True)
class Regression:
    """One fit for each region. An ordinary attribute that never varies within a place, such as the state of a tract,
    makes regions, since one region's probabilities may blur more than another's. Otherwise there is just one."""

    categories: Ints  # those that are fitted
    region: Ints  # of each cell
    stretch: Floats  # region x category x category
    shift: Floats  # category x place
    is_unseen: Bools  # region x category: the probabilities do not vary in a way that could tell it from the others

    @classmethod
    def fit(cls, sums: DesignSums, cell_codes: Ints, categories: Ints) -> "Regression":
        region, place_region = _regions(sums.place_codes, cell_codes)
        n_regions, takes_part = region.max() + 1, (categories != len(sums.by_place) + BLANK)[:, None]
        by_place = sums.by_place[categories] * takes_part
        products = sum_by(region, sums.products[:, categories][:, :, categories], n_regions) * takes_part
        mean = np.nan_to_num(divide(by_place, by_place.sum(axis=0)))
        stretch, shift = np.zeros_like(products), np.zeros_like(mean)
        is_unseen = np.zeros((n_regions, len(categories)), bool)
        for each in range(n_regions):
            inside = place_region == each
            between, size = by_place[:, inside] @ mean[:, inside].T, by_place[:, inside].sum(axis=1)
            stretch[each], is_unseen[each] = _stretch(np.diag(size) - between, products[each] - between, size)
            shift[:, inside] = mean[:, inside] - stretch[each] @ mean[:, inside]
        return cls(categories, region, stretch, shift, is_unseen)

    def memberships(self, probabilities: Floats, cell: int, place: Ints | None, is_blank: Bools) -> Floats:
        """Category x row, from the probabilities of `categories`. `is_blank` marks the rows that have none."""
        found: Floats = self.stretch[self.region[cell]] @ probabilities
        found += self.shift if place is None else self.shift.take(place, axis=1)
        found[:, is_blank] = probabilities[:, is_blank]
        return found


def _regions(place_codes: Floats, cell_codes: Ints) -> tuple[Ints, Ints]:
    """The region of each cell, and of each place."""
    n_rows, total, squares = place_codes
    code = np.nan_to_num(divide(total, n_rows)).round()
    is_geography = ((code * n_rows == total) & (code * total == squares)).all(axis=1) & n_rows.any(axis=1)
    keys = np.vstack([cell_codes, code.T.astype(np.int64)])[:, is_geography]
    _, region = distinct_rows(np.column_stack([np.zeros(len(keys), np.int64), keys]))
    return region[: len(cell_codes)], region[len(cell_codes) :]


def _stretch(true_scatter: Floats, scatter: Floats, size: Floats) -> tuple[Floats, Bools]:
    """A S⁻¹, and the categories for which it does not exist. Each category is scaled by its size, however small."""
    scale = np.sqrt(np.where(size > 0, size, 1))
    information, directions = np.linalg.eigh(scatter / np.outer(scale, scale))
    is_seen = information > _LEAST_INFORMATION
    seen = directions[:, is_seen] / scale[:, None]
    stretch = true_scatter @ (seen / information[is_seen]) @ seen.T
    return stretch, np.abs(true_scatter - stretch @ scatter).sum(axis=1) / 2 > _MOST_UNSEEN_ERROR * scale**2
