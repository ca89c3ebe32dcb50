"""Measure groups that are known as probabilities in the strata of whole windows, on any engine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairmon.engines.duckdb import Strata
from fairmon.engines.membership import MembershipCoding, rejected_by_category
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import Floats, Ints, sum_by
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.estimate_sums import EstimateSums
from fairmon.metrics.membership.known_sample import KnownSums, sums_for_tests
from fairmon.metrics.membership.measurement import EstimatedMeasurement, SplitGroups, measure_estimated
from fairmon.metrics.membership.rows import UncertainInMemory, UncertainRows
from fairmon.metrics.membership.totals import Memberships, by_category
from fairmon.metrics.membership.window_fits import WindowDesigns, WindowFit, WindowKeys, regression_of
from fairmon.metrics.rows import STATES, UNLABELLED
from fairmon.metrics.totals import BINS, score_bin

# A group in a cell with rows is never quite without any, so that its signed sums are never passed over.
_TRACE = 1e-9


@dataclass(frozen=True, kw_only=True)
class EstimatedWindows(EstimatedMeasurement):
    """With what a monitor stores of each estimated group."""

    expected_rows: Floats  # group x state
    estimate_sums: EstimateSums


def _coded(strata: Strata, vocabulary: Vocabulary) -> tuple[MembershipCoding, UncertainRows, WindowKeys]:
    """Each window's places are numbered apart. Without a place column, a window is one place."""
    spec = strata.spec
    texts = strata.covariates(vocabulary)[spec.place].unique().to_pylist() if spec.place else []
    coding = MembershipCoding.of(strata, vocabulary, texts, may_lack_places=True)
    uncertain, names = coding.uncertain_rows(strata), np.array(list(coding.places))
    window = uncertain.rows.per_row(coding.cells[uncertain.rows.cell, 0])
    pairs, place = np.unique(
        window * len(names) + (0 if uncertain.place is None else uncertain.place), return_inverse=True
    )
    keys = WindowKeys(coding.cells[:, 0], coding.cell_codes, pairs // len(names), names[pairs % len(names)])
    return coding, replace(uncertain, place=place), keys


def window_designs(strata: Strata, vocabulary: Vocabulary) -> WindowDesigns:
    return WindowDesigns.of(*_coded(strata, vocabulary)[1:])


def measure_windows(strata: Strata, vocabulary: Vocabulary, fits: Mapping[int, WindowFit]) -> Measurement:
    """Every cell gets every category, so that a window's figures do not depend on which others come with it."""
    coding, uncertain, keys = _coded(strata, vocabulary)
    regression, known = regression_of(uncertain, keys, fits), KnownSums.of(uncertain, len(coding.cells))
    split, has_bins = coding.groups(regression.categories), not strata.spec.raw_score
    rejected = rejected_by_category(coding, strata, known, coding.expected_rejected(strata))
    passes = UncertainInMemory(uncertain.rows, split.over_ordinary_cells(), uncertain)
    # Stored sums hold one reading, so a sample corrects them only if it is said to be fair.
    stands_for = known.stands_for(keys.cell_window.repeat(STATES)) * strata.spec.fair_sample
    measured = measure_estimated(
        passes, split, regression, known, rejected, probabilities=has_bins, stands_for=stands_for
    )
    assert measured.behind
    sums, total = measured.behind.sums, split.groups.total
    expected = by_category(np.maximum(sums.expected, _TRACE * _is_kept(split, known, sums.products)))
    is_corrected, n_cells = (stands_for > 0).reshape(-1, STATES).repeat(split.n_categories, axis=0), len(coding.cells)
    lacks_place = (keys.place_names == "")[uncertain.place] & bool(strata.spec.place)
    cell = uncertain.rows.per_row(uncertain.rows.cell)
    share_without_place = np.bincount(cell, lacks_place, n_cells) / np.bincount(cell, minlength=n_cells).clip(1)
    squares = _squares_by_bin(uncertain, Memberships(regression, stands_for), cell, n_cells, has_bins=has_bins)
    stored = EstimateSums.of(
        unseen_rows=(expected * ~is_corrected).sum(axis=1) * regression.is_unseen.ravel(),
        rows_without_place=expected.sum(axis=1) * share_without_place.repeat(split.n_categories),
        corrected_rows=(expected * is_corrected).sum(axis=1),
        tests=np.vstack(list(sums_for_tests(uncertain, np.arange(n_cells)))),
        weighted=by_category(sums.weighted),
        bin_squares=squares,
        products=by_category(sums.products),
    )
    return EstimatedWindows(
        **vars(measured), expected_rows=total(expected), estimate_sums=EstimateSums(total(stored.packed))
    )


def _is_kept(split: SplitGroups, known: KnownSums, products: Floats) -> Floats:
    """Cell x state x category. The first category is kept wherever there are rows, and the others if they weigh."""
    has_weight = np.diagonal(products, axis1=2, axis2=3) > 0
    has_rows = known.n_rows.reshape(*products.shape[:2], 1) > 0
    return np.asarray((has_weight | (has_rows & (np.arange(split.n_categories) == 0))) * 1.0)


def _squares_by_bin(
    uncertain: UncertainRows, memberships: Memberships, cell: Ints, n_cells: int, *, has_bins: bool
) -> Floats:
    """(Cell and category) x bin."""
    rows, size = uncertain.rows, uncertain.n_categories
    is_labelled = rows.per_row(rows.label) != UNLABELLED
    if not (has_bins and is_labelled.any()):
        return np.zeros((n_cells * size, BINS))
    index = cell * BINS + score_bin(rows.score)
    squares = [sum_by(index, weight**2 * is_labelled, n_cells * BINS) for weight in memberships.of_rows(uncertain)]
    return np.stack(squares).reshape(size, n_cells, BINS).swapaxes(0, 1).reshape(-1, BINS)
