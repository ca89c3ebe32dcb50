"""Performance estimates from arrays, against the chances that the rows were drawn with."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fairmon.metrics.groups import Groups
from fairmon.metrics.performance.calibrator import fit_calibrator
from fairmon.metrics.performance.expected import expected_performance
from fairmon.metrics.performance.totals import BIN_WIDTH, BINS, ScoreTotals

METRICS = ["tpr", "fpr", "ppv", "npv", "accuracy", "auc"]
GROUPS = Groups.named(("race",), [(), (0,)], [("A",), ("B",), ("C",)])
EVERYONE, A, B, C = range(4)


def draw(random, sizes, n_windows, offsets=(0, 0, -1), shifts=None, mean=0.0):
    cell = np.tile(np.repeat(range(3), sizes), n_windows)
    window, x = np.repeat(range(n_windows), sum(sizes)), random.normal(mean, 1.3, len(cell))
    chance = expit(0.8 * x + np.array(offsets)[cell] + (0 if shifts is None else shifts[window]))
    slot = 2 * (np.floor(x / BIN_WIDTH).astype(int) + BINS // 2) + (x > 0.3)
    ones = np.ones(len(cell))
    return ScoreTotals(window, cell, slot, ones, ones, (random.random(len(cell)) < chance) * 1.0, ones), x, chance


def estimated(history, rows):
    days = np.zeros(max(history.window.max(), rows.window.max()) + 1)
    calibrator = fit_calibrator(history, GROUPS, days, probabilities=True, logged_decisions=False)
    wanted = np.ones((rows.window.max() + 1, len(GROUPS)), bool)
    return expected_performance(calibrator, rows, GROUPS, days, wanted, METRICS).reshape(3, *wanted.shape, -1)


def figures(x, positive):
    d, p, q = x > 0.3, positive, 1 - positive
    auc = roc_auc_score(np.repeat([1, 0], len(x)), np.tile(x, 2), sample_weight=np.append(p, q))
    return [p[d].sum() / p.sum(), q[d].sum() / q.sum(), p[d].mean(), q[~d].mean(), np.where(d, p, q).mean(), auc]


def test_each_group_is_calibrated_apart_and_follows_a_shift_in_scores():
    random = np.random.default_rng(0)
    history, *_ = draw(random, (4000, 3000, 3000), 10)
    rows, x, chance = draw(random, (3000, 3000, 6000), 1, mean=0.7)
    value = estimated(history, rows)[0, 0]
    for group, where in ((EVERYONE, rows.cell >= 0), (A, rows.cell == 0), (C, rows.cell == 2)):
        np.testing.assert_allclose(value[group], figures(x[where], chance[where]), atol=0.01)


@pytest.mark.parametrize(("wobble", "offset"), [(0, 0), (0, -1), (0.4, -1)])
def test_intervals_cover_with_a_small_group_and_with_windows_that_vary(wobble, offset):
    random, covered = np.random.default_rng(1), []
    for _ in range(15):
        history, *_ = draw(random, (300, 200, 8), 15, (0, 0, offset), random.normal(0, wobble, 15))
        rows, x, _ = draw(random, (600, 200, 200), 2, (0, 0, offset), random.normal(0, wobble, 2))
        _, low, high = estimated(history, rows)
        for window, group in ((0, A), (1, C)):
            where = (rows.window == window) & (rows.cell == group - 1)
            actual = figures(x[where], rows.positive[where])
            covered.append((low[window, group] <= actual) & (actual <= high[window, group]))
    assert 0.88 < np.mean(covered) < 0.995


def test_scores_and_groups_that_never_had_labels_get_no_estimate():
    random = np.random.default_rng(2)
    history, x, _ = draw(random, (1000, 1000, 0), 2)
    rows, *_ = draw(random, (500, 500, 40), 1)
    assert np.isnan(estimated(history, rows)[0, 0]).all(axis=1).tolist() == [False, False, False, True]
    # Only the rows with decision 0 are within the range that was seen.
    is_given = ~np.isnan(estimated(history.only(x < 0), rows)[0, 0, A])
    assert dict(zip(METRICS, is_given, strict=True)) == dict.fromkeys(METRICS, False) | {"npv": True}
