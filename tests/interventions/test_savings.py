"""The blend of two models, against simulated log-odds whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from fairmon.interventions.base import TrainingRows
from fairmon.interventions.savings import best_blend

N = 60_000


@pytest.fixture(scope="module")
def simulated():
    """Rows, their true log-odds, and two independent sets of mistakes."""
    random = np.random.default_rng(0)
    truth, *mistakes = random.normal(size=(3, N)) * [[1.5], [0.4], [0.4]]
    labels, weights = (random.random(N) < expit(truth)) * 1.0, random.uniform(0.5, 1.5, N)
    return TrainingRows(None, labels, weights, pd.DataFrame(), np.arange(N) % 2 == 0, np.arange(N), 0), truth, mistakes


def test_two_equally_wrong_models_share_the_blend_and_save_what_it_says(simulated):
    rows, truth, mistakes = simulated
    plain, shallow = truth + mistakes
    blend = best_blend(rows, plain, shallow)
    assert blend.share == pytest.approx(0.5, abs=0.1)
    both, held = (plain, plain + blend.share * (shallow - plain)), rows.held_out
    before, after = (log_loss(rows.labels[held], expit(each[held]), sample_weight=rows.weights[held]) for each in both)
    assert blend.savings[0] == pytest.approx(before - after, rel=0.2) and blend.savings[0] < before - after
    before, after = (expit(np.sign(each) * truth).mean() for each in both)
    assert blend.savings[1] == pytest.approx(after - before, rel=0.3)


def test_a_model_that_adds_nothing_is_left_out(simulated):
    rows, truth, mistakes = simulated
    assert best_blend(rows, truth, truth + mistakes[0]) is None
    assert best_blend(rows, truth, truth) is None
