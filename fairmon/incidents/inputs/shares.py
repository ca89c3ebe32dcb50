"""The shares of people by which an input is watched: those without a value, below a cut, with one code, and so on."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.inputs.coverage import Coverage
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.input_counts import BinKind, InputCounts, band_of
from fairmon.metrics.input_faults import BINS_PER_DOUBLING, MISSING_BIN, RARE_BIN

_CUTS = np.array([0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98, 1])
_NEARLY_ALL, _ALL = 0.9, 0.999
_MOST_NOVELTY, _COMMON = 0.3, 0.25


@dataclass(frozen=True)
class Shares:
    """A value may have a bin of its own on a busy day, and be rare on a quiet one. So a share has two sets of bins."""

    among: Bools  # for each bin: its people are those whom the shares are of
    surely: Bools  # bin x share: what counts for it now
    possibly: Bools  # bin x share: what counts for it in the baseline

    @classmethod
    def of_missing(cls, counts: InputCounts) -> "Shares":
        is_missing = (counts.kinds == BinKind.MISSING)[:, None]
        return cls(np.ones(len(is_missing), bool), is_missing, is_missing)

    @classmethod
    def of_values(cls, counts: InputCounts, usual: Floats, tolerance: float) -> "Shares":
        """`usual` has the baseline's people in each bin."""
        kinds, is_number = counts.kinds[:, None], counts.is_number[:, None]
        is_present, is_rare = kinds != BinKind.MISSING, kinds == BinKind.RARE
        band = band_of(counts.values * counts.is_number)[:, None]
        cuts = _cuts(counts, usual, _CUTS)
        is_new = (kinds == BinKind.WORD) & (usual[:, None] == 0)
        plain = np.hstack([is_number & (band <= cuts), is_number & (band > cuts), is_number & (band < cuts[:1])])
        plain = np.hstack([plain, is_number, is_present & ~is_number, is_new])
        # A value that never has this much of any cell can neither gain nor lose it.
        exact = np.flatnonzero(counts.is_exact)
        least = tolerance * (counts.people @ is_present.astype(float))
        exact = exact[(counts.people > least).any(axis=(0, 1))[exact]]
        is_it = np.arange(len(kinds))[:, None] == exact
        may_be_it = is_it | is_rare | ((kinds == BinKind.BAND) & (band == band[exact, 0]) & is_number[exact, 0])
        # Only the commonest values are sure not to be rare on a quiet day.
        may_be_rare = is_rare | (is_present & (usual < _COMMON * usual[RARE_BIN:].sum())[:, None])
        surely = np.hstack([plain, is_it, is_present & ~may_be_it, is_rare])
        return cls(is_present[:, 0], surely, np.hstack([plain | is_rare, may_be_it, is_present & ~is_it, may_be_rare]))

    @classmethod
    def of_sizes(cls, counts: InputCounts, usual: Floats) -> "Shares":
        """Those with under half the usual value, and with over twice it."""
        band, middle = band_of(counts.values * counts.is_number)[:, None], _cuts(counts, usual, np.array([0.5]))
        is_far = np.hstack([band <= middle - BINS_PER_DOUBLING, band >= middle + BINS_PER_DOUBLING])
        is_far &= counts.is_number[:, None]
        return cls(counts.kinds != BinKind.MISSING, is_far, is_far | (counts.kinds == BinKind.RARE)[:, None])


def _cuts(counts: InputCounts, usual: Floats, levels: Floats) -> Ints:
    """The distinct bands of these quantiles."""
    if not (seen := counts.is_number & (usual > 0)).any():
        return np.zeros(0, np.int64)
    return np.unique(np.quantile(band_of(counts.values[seen]), levels, weights=usual[seen], method="inverted_cdf"))


def coverage_of(counts: InputCounts, baseline: Bools) -> Coverage:
    """How far its values can be watched. `baseline` is cell x step.

    Ids and free text are all rare. Dates and months follow the clock. Numbers of one size may be a counter.
    """
    is_late = 2 * np.cumsum(baseline, axis=1) > baseline.sum(axis=1, keepdims=True)
    early, late = (
        np.einsum("cs,csb->sb", 1.0 * half, counts.people) for half in (baseline & ~is_late, baseline & is_late)
    )
    early[:, MISSING_BIN] = late[:, MISSING_BIN] = 0
    by_step = (early + late)[(early + late).any(axis=1)]
    if not len(by_step) or by_step[:, RARE_BIN].sum() >= _NEARLY_ALL * by_step.sum():
        return Coverage.ONLY_MISSING
    by_step /= by_step.sum(axis=1, keepdims=True)
    band = band_of(counts.values * counts.is_number)
    in_one_band = (by_step @ ((band[:, None] == np.unique(band)) & counts.is_number[:, None])).max(axis=1)
    on_one_value = (by_step * counts.is_exact).max(axis=1)
    is_narrow = (in_one_band >= _NEARLY_ALL) & (on_one_value < in_one_band - 0.05)
    is_novel = early.any() and late[:, ~early.any(axis=0)].sum() > _MOST_NOVELTY * late.sum()
    if is_novel or np.mean(on_one_value >= _ALL) >= 0.5:
        return Coverage.ONLY_MISSING
    return Coverage.ONLY_SIZE if np.mean(is_narrow | (on_one_value >= _ALL)) >= 0.5 else Coverage.WATCHED
