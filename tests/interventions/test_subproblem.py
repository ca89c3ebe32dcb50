import numpy as np
import pytest

from fairmon.interventions.subproblem import LinearRanges, Quadratic, Subproblem

UNIT = 0.02


def solved(budgets=(10, 10), aim=np.inf, is_hard=False, lowest=-np.inf):
    """Minimise x² / 2 + 3 (x - 1)² / 2. Accuracy costs x², and the one error is 0.01 + 0.1 x."""

    def quadratic(value, slope, curvature):
        return Quadratic(value, np.array([slope]), np.array([[curvature]]))

    step, cost_prices, bin_prices = Subproblem(
        penalty=quadratic(1.5, -3.0, 3.0),
        costs=(quadratic(0, 0.0, 1.0), quadratic(0, 0.0, 2.0)),
        budgets=np.array(budgets, float),
        errors=LinearRanges(np.array([[0, 0.01]]), np.array([[[0], [0.1]]]), UNIT),
        aims=np.array([aim]),
        is_hard=np.array([is_hard]),
        soft_weights=np.array([0.0 if is_hard else 400.0]),
        lowest=np.array([lowest]),
    ).solve(np.zeros(2))
    return [*step, *cost_prices, bin_prices[0, 1]]


@pytest.mark.parametrize(
    ("limits", "by_hand"),
    [
        ({}, [0.75, 0, 0, 0]),
        ({"budgets": (0.125, 10)}, [0.5, 2, 0, 0]),
        ({"budgets": (10, 0.25)}, [0.5, 0, 1, 0]),
        ({"aim": 0.06, "is_hard": True}, [0.5, 0, 0, 10]),
        ({"aim": 0.06}, [0.625, 0, 0, 5]),
        ({"lowest": 0.9}, [0.9, 0, 0, 0]),
    ],
    ids=["free", "log loss", "accuracy", "ceiling", "soft aim", "bound"],
)
def test_the_step_and_the_prices_of_the_limits(limits, by_hand):
    assert solved(**limits) == pytest.approx(by_hand, rel=0.03, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_rounded_ranges_start_exact_stay_close_and_have_the_slopes_they_report(seed):
    random = np.random.default_rng(seed)
    cumulative, slopes = random.normal(0, 0.002, (4, 33)).cumsum(1), random.normal(0, 0.002, (4, 33, 3)).cumsum(1)
    ranges, (step, nudge) = LinearRanges(cumulative, slopes, UNIT), random.normal(size=(2, 3))
    assert ranges.at(0 * step)[0] == pytest.approx(np.ptp(cumulative, axis=1))
    found, by_bin = ranges.at(step)
    assert found == pytest.approx(np.ptp(cumulative + slopes @ step, axis=1), abs=0.1 * UNIT)
    change = (ranges.at(step + 1e-7 * nudge)[0] - found) / 1e-7
    assert change == pytest.approx((by_bin * (slopes @ nudge)).sum(1), abs=1e-6)
