"""One regression for each of a monitor's windows, fitted to the probabilities of a span of windows.

A day's rows alone would give wild weights, or none at all where each place has one row. The regression needs no
outcome, so a span can fix the weights, and each window's own outcomes are summed with them. Those sums add up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Bools, Floats, Ints, distinct_rows, positions_among, sum_by
from fairmon.metrics.membership.regression import DesignSums, Regression
from fairmon.metrics.membership.rows import UncertainRows

Texts = NDArray[np.str_]


@dataclass(frozen=True)
class WindowKeys:
    """The cells and places of some windows. Each is listed once for every window that has it, in order of window."""

    cell_window: Ints
    cell_codes: Ints  # cell x ordinary attribute
    place_window: Ints
    place_names: Texts


@dataclass(frozen=True)
class WindowFit:
    """One window's regression, for its own cells and places."""

    cell_codes: Ints
    place_names: Texts  # in order
    stretch: Floats  # cell x category x category
    is_unseen: Bools  # cell x category
    shift: Floats  # place x category


@dataclass(frozen=True)
class WindowDesigns(WindowKeys):
    """The fields of DesignSums, with cells and places on the first axis."""

    products: Floats
    by_place: Floats
    place_codes: Floats

    @classmethod
    def of(cls, uncertain: UncertainRows, keys: WindowKeys) -> "WindowDesigns":
        sums = DesignSums.of(uncertain, keys.cell_codes, len(keys.place_names))
        return cls(**vars(keys), products=sums.products, by_place=sums.by_place.T, place_codes=sums.place_codes.T)

    @classmethod
    def joined(cls, pieces: Sequence["WindowDesigns"]) -> "WindowDesigns":
        """Of pieces that each hold a run of whole windows."""
        ordered = sorted(pieces, key=lambda piece: piece.cell_window[0])
        return cls(*(np.concatenate([getattr(piece, each.name) for piece in ordered]) for each in fields(cls)))

    @cached_property
    def _place_numbers(self) -> Ints:
        return np.unique(self.place_names, return_inverse=True)[1]

    def fit(self, window: int, span: range) -> WindowFit:
        cells, places = _of_windows(self.cell_window, span), _of_windows(self.place_window, span)
        keys, cell = distinct_rows(np.column_stack([0 * self.cell_window[cells], self.cell_codes[cells]]))
        numbers, place = np.unique(self._place_numbers[places], return_inverse=True)
        by_place, place_codes = (sum_by(place, sums[places], len(numbers)).T for sums in self._of_places)
        sums = DesignSums(sum_by(cell, self.products[cells], len(keys)), by_place, place_codes)
        found = Regression.fit(sums, keys[:, 1:], np.arange(len(by_place)))
        own_cells, own_places = self.cell_window[cells] == window, self.place_window[places] == window
        region = found.region[cell[own_cells]]
        return WindowFit(
            self.cell_codes[cells][own_cells],
            self.place_names[places][own_places],
            found.stretch[region],
            found.is_unseen[region],
            found.shift.T[place[own_places]],
        )

    @property
    def _of_places(self) -> tuple[Floats, Floats]:
        return self.by_place, self.place_codes


def _of_windows(window: Ints, span: range) -> slice:
    return slice(*np.searchsorted(window, [span.start, span.stop]))


def regression_of(uncertain: UncertainRows, keys: WindowKeys, fits: Mapping[int, WindowFit]) -> Regression:
    """For the rows of several windows at once. One that has none of `fits` is fitted to its own rows."""
    windows, own, stretch, is_unseen, shift = np.unique(keys.cell_window).tolist(), None, [], [], []
    for window in windows:
        alone = range(window, window + 1)
        if (fit := fits.get(window)) is None:
            own = own or WindowDesigns.of(uncertain, keys)
            fit = own.fit(window, alone)
        codes = keys.cell_codes[_of_windows(keys.cell_window, alone)]
        cell = positions_among(*(np.pad(each, ((0, 0), (1, 0))) for each in (fit.cell_codes, codes)))
        place = np.searchsorted(fit.place_names, keys.place_names[_of_windows(keys.place_window, alone)])
        stretch.append(fit.stretch[cell])
        is_unseen.append(fit.is_unseen[cell])
        shift.append(fit.shift[place])
    categories, region = np.arange(uncertain.n_categories), np.arange(len(keys.cell_window))
    return Regression(categories, region, np.vstack(stretch), np.vstack(shift).T.copy(), np.vstack(is_unseen))
