import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from scipy.special import expit, logit
from scipy.stats import betabinom
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from fairmon.interventions import GroupRobustCalibrator, LoggedScores, allowed, build, calibrators
from fairmon.interventions.calibrators import CALIBRATORS
from fairmon.interventions.near_isotonic import _path
from fairmon.interventions.trees import _focal_slope, _smoothed_residual

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.beta(2, 2, 4000)
TRUTH = expit(0.5 * logit(SCORES) - 0.6)
LABELS = (RANDOM.random(4000) < TRUTH) * 1.0
ONES, WEIGHTS = np.ones(4000), RANDOM.exponential(size=4000)


@pytest.mark.parametrize("name", sorted(set(CALIBRATORS) - {"temperature"}))
def test_it_comes_near_the_true_probability(name):
    calibrated = CALIBRATORS[name](SCORES, LABELS, ONES)(SCORES)
    assert np.abs(calibrated - TRUTH).mean() < 0.04 < 0.1 < np.abs(SCORES - TRUTH).mean()


@pytest.mark.parametrize("name", CALIBRATORS)
@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from([0, 1e-9, 0.1, 0.3, 0.5, 1]), st.booleans(), st.integers(1, 3)), min_size=1))
def test_ties_ends_and_one_class_give_probabilities_in_any_row_order(name, rows):
    scores, labels, weights = np.array(rows, float).T
    grid = np.linspace(0, 1, 21)
    found = CALIBRATORS[name](scores, labels, weights)(grid)
    assert np.all((found >= 0) & (found <= 1))
    assert CALIBRATORS[name](scores[::-1], labels[::-1], weights[::-1])(grid) == pytest.approx(found, abs=1e-3)


EXTREMES = [0, 5e-324, 1e-310, 1e-300, 1e-17, 1e-9, 0.1, 0.5, np.nextafter(0.5, 1), 1 - 1e-9, np.nextafter(1, 0), 1]


@pytest.mark.parametrize("method", allowed("inference", "scores"), ids=lambda method: method.name)
def test_any_valid_score_gives_a_probability(method):
    random = np.random.default_rng(0)
    new = np.concatenate([EXTREMES, [1e-320, 1e-305], np.linspace(0, 1, 101)])
    for _ in range(25):
        n = random.choice([4, 30, 200])
        scores = random.choice([*random.choice(EXTREMES, 4), *random.random(random.choice([0, 20]))], n)
        labels = random.random(n) < random.choice([np.full(n, 0.98), scores, scores > np.median(scores)])
        labels[:4] = [False, False, True, True]
        weights, groups = np.exp(random.normal(size=n) * random.choice([0, 1, 30])), random.integers(2, size=n)
        model = build(method.name, model="scores").fit(scores, labels, sensitive_features=groups, sample_weight=weights)
        arguments = {"sensitive_features": np.arange(len(new)) % 2} if method.group_data == "inference" else {}
        found = model.predict_proba(new, **arguments)
        assert np.all((found >= 0) & (found <= 1))


def true_errors_under_the_robust_calibrator(shares, shifts, intercept=0, **settings):
    """Each group's ECCE against the simulated truth, before and after."""
    random, n = np.random.default_rng(0), 20_000
    group, margins = random.choice(len(shares), n, p=shares), np.sort(random.normal(intercept, size=n))
    scores, truth = expit(margins), expit(margins + np.take(shifts, group))
    model = GroupRobustCalibrator(LoggedScores(), **settings)
    model.fit(scores, random.random(n) < truth, sensitive_features=group)
    return [
        np.array([np.ptp(np.cumsum((truth - each)[group == k])) / (group == k).sum() for k in range(len(shares))])
        for each in (scores, model.predict_proba(scores)[:, 1])
    ]


@pytest.mark.parametrize(("intercept", "tolerance"), [(0, 0.02), (-3, 0.007)])
@pytest.mark.parametrize("calibrated_share", [0.95, 0.7, 0.2])
def test_the_robust_calibrator_keeps_a_calibrated_group_within_the_tolerance(calibrated_share, intercept, tolerance):
    shape = ([calibrated_share, 1 - calibrated_share], [0, 1], intercept)
    before, after = true_errors_under_the_robust_calibrator(*shape)
    _, unlimited = true_errors_under_the_robust_calibrator(*shape, tolerance=np.inf)
    assert after[0] < tolerance < unlimited[0]
    assert after[1] < before[1]


def test_small_groups_do_not_stop_the_robust_calibrator_from_correcting_everyone():
    before, after = true_errors_under_the_robust_calibrator(np.full(100, 0.01), np.full(100, 0.4))
    assert after.max() < 0.02 < 0.07 < before.min()


@pytest.mark.parametrize("name", sorted(set(CALIBRATORS) - {"bbq"}))  # its numbers of bins follow the row count
def test_a_weight_of_two_is_a_repeated_row(name):
    counts = 1 + np.arange(4000) % 2
    repeated = CALIBRATORS[name](SCORES.repeat(counts), LABELS.repeat(counts), np.ones(counts.sum()))
    assert CALIBRATORS[name](SCORES, LABELS, counts * 1.0)(SCORES) == pytest.approx(repeated(SCORES), abs=1e-6)


def test_weighted_fits_equal_scikit_learns():
    expected = IsotonicRegression(out_of_bounds="clip").fit(SCORES.round(2), LABELS, WEIGHTS).predict(SCORES)
    assert calibrators.isotonic(SCORES.round(2), LABELS, WEIGHTS)(SCORES) == pytest.approx(expected)
    for name, columns in (
        ("platt", [logit(SCORES)]),
        ("temperature", [logit(SCORES)]),
        ("beta", [np.log(SCORES), np.log1p(-SCORES)]),
    ):
        oracle = LogisticRegression(C=np.inf, fit_intercept=name != "temperature", tol=1e-9)
        expected = oracle.fit(np.transpose(columns), LABELS, WEIGHTS).predict_proba(np.transpose(columns))[:, 1]
        assert CALIBRATORS[name](SCORES, LABELS, WEIGHTS)(SCORES) == pytest.approx(expected, abs=1e-4)


@pytest.mark.needs(module="netcal")
def test_fits_agree_with_netcal_where_it_is_right():
    from netcal import binning, scaling

    scores, labels = SCORES[:1000], LABELS[:1000]
    for name, oracle, largest, mean in (
        ("histogram", binning.HistogramBinning(10), 1e-9, 1e-9),
        ("isotonic", binning.IsotonicRegression(), 1e-6, 1e-6),
        ("platt", scaling.LogisticCalibration(), 1e-3, 1e-3),
        ("beta", scaling.BetaCalibration(), 1e-2, 1e-3),
        ("temperature", scaling.TemperatureScaling(), 1e-3, 1e-3),
        ("enir", binning.ENIR(), 1, 0.02),
    ):
        expected = oracle.fit(scores, labels.astype(int)).transform(scores)
        gaps = np.abs(CALIBRATORS[name](scores, labels, ONES[:1000])(scores) - expected)
        assert gaps.max() < largest and gaps.mean() < mean, name


def test_a_score_on_a_bins_edge_is_in_one_bin_when_fitted_and_used():
    scores, labels = np.repeat([0.25, 0.3], 10), np.array([1] * 2 + [0] * 8 + [1] * 5 + [0] * 5, float)
    assert calibrators.histogram(scores, labels, np.ones(20))(np.array([0.25, 0.3, 0.99])).tolist() == [0.2, 0.5, 0.95]


def test_bbq_by_hand():
    scores, labels = np.linspace(0.05, 0.95, 10), np.array([0, 0, 1, 0, 0, 1, 1, 0, 1, 1.0])
    # One bin or two. Dividing by the number of orders turns the beta-binomial into the chance of this very sequence.
    one = betabinom.pmf(5, 10, 1, 1) / 252
    two = betabinom.pmf(1, 5, 0.25, 0.75) / 5 * betabinom.pmf(4, 5, 0.75, 0.25) / 5
    expected = (one * 0.5 + two * np.array([1.25, 4.75]) / 6) / (one + two)
    assert calibrators.bbq(scores, labels, np.ones(10))(np.array([0.2, 0.8])) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_near_isotonic_path_solves_the_penalised_problem(seed):
    random = np.random.default_rng(seed)
    mass, rates = random.uniform(1, 5, 25), random.random(25)
    falls = np.concatenate([[0], np.diff(rates) < 0, [0]])
    merges, penalties, _ = _path(rates * mass, mass, falls)
    differences = -np.diff(np.eye(25), axis=0)
    for step in range(1, len(merges) + 1):
        bounds = np.setdiff1d(np.arange(26), merges[:step])
        totals = np.add.reduceat([rates * mass, mass], bounds[:-1], axis=1)
        found = ((totals[0] - penalties[step] * np.diff(falls[bounds])) / totals[1]).repeat(np.diff(bounds))
        root = np.sqrt(mass)
        dual = lsq_linear(differences.T / root[:, None], rates * root, (0, penalties[step]), method="bvls").x
        assert found == pytest.approx(rates - differences.T @ dual / mass, abs=1e-8)
    assert found == pytest.approx(IsotonicRegression().fit_transform(np.arange(25), rates, sample_weight=mass))


def test_the_tree_losses_slopes():
    scores, labels = SCORES[:200].round(2), LABELS[:200]
    kernel = np.exp(-np.abs(scores - scores[:, None]))
    assert _smoothed_residual(scores, labels - scores) == pytest.approx(kernel @ (labels - scores))

    def focal(margins):
        right = np.where(labels, expit(margins), expit(-margins))
        return -(1 - right) * np.log(right)

    numeric = (focal(logit(scores) + 1e-6) - focal(logit(scores) - 1e-6)) / 2e-6
    assert _focal_slope(scores, labels) == pytest.approx(numeric, abs=1e-6)
