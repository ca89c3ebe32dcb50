"""Help for the worst group takes no other past the tolerance. Errors are against a simulated truth."""

import math

import numpy as np
import pytest
from scipy.special import logit

from fairmon.interventions import build, network, trees
from tests.simulation.minority import Population

NETWORK = pytest.param("group_dro_mlp", "mlp", network, marks=pytest.mark.needs(module="torch"))


@pytest.mark.parametrize(
    ("method", "n", "population"),
    [
        ("group_robust_xgboost", 4000, Population(proxy=1.5, intercept=-2)),
        ("group_robust_xgboost", 20_000, Population(proxy=0.3, intercept=-1)),
        ("brier_heuristic", 10_000, Population(proxy=1, intercept=-2, share=0.04)),
    ],
)
def test_a_group_within_the_tolerance_stays_within_it(method, n, population):
    plain = population.true_errors("group_robust_xgboost", n, robust_rounds=0)
    unlimited, limited = (population.true_errors(method, n, tolerance=tolerance) for tolerance in (math.inf, None))
    assert limited[plain < 1].max() < 1 < unlimited[plain < 1].max()


@pytest.mark.slow
@pytest.mark.parametrize(("method", "model", "module"), [("brier_heuristic", "xgboost", trees), NETWORK])
def test_the_blend_is_one_model_between_the_plain_one_and_the_papers(monkeypatch, method, model, module):
    X, y, group, _ = Population(proxy=1).draw(600, 0)

    def log_odds(**params):
        fitted = build(method, model=model, params=params).fit(X, y, sensitive_features=group)
        return logit(fitted.predict_proba(X)[:, 1])

    papers, plain = log_odds(tolerance=math.inf), log_odds(tolerance=math.inf, strength=0)
    monkeypatch.setattr(module, "share_of_robust_model", lambda *_: 0.3)
    assert np.abs(papers - plain).max() > 0.01
    assert log_odds() == pytest.approx(0.3 * papers + 0.7 * plain, abs=1e-3)
