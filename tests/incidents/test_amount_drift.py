"""The detectors of regression monitors, on simulated logs."""

from dataclasses import replace

import numpy as np
import pytest

from tests.simulation.amount_logs import OUTCOMES, AmountShape, Drift, Outcome, biased, freak, lowered, noisier

SKEWED = OUTCOMES["log-normal, sigma 1"]
SHAPE = AmountShape(outcome=SKEWED, rows_per_day={"A": 300, "B": 200, "C": 100})
DRIFTS = {"calibration": biased(SKEWED, 0.3), "mean_gap": lowered(SKEWED, 0.6, 1 / 6), "error_ratio": noisier(2)}


@pytest.mark.parametrize("check", DRIFTS)
def test_a_freak_opens_nothing_and_hides_no_drift_which_then_resolves(check):
    freaks = [Drift("race=C", freak(1e9), 0, 1), Drift("race=C", freak(of_score=True), 15, 16)]
    drift = Drift("race=C", DRIFTS[check], 20, 45)
    (episode,) = SHAPE.episodes(90, [drift, *freaks], np.random.default_rng(0), check)
    assert SHAPE.name(episode) == "race=C"
    assert 20 <= episode.opened < 35
    assert episode.resolved >= 45


def test_a_gap_to_the_second_best_peer_stays_open_when_the_best_one_falls():
    def times(factor):
        return lambda scores, labels, _: (scores * factor, labels * factor)

    shape = AmountShape(outcome=Outcome(1.0, score_spread=0.8), rows_per_day={"A": 600, "B": 50, "C": 100})
    drifts = [Drift("race=A", times(1.6), 0, 20), Drift("race=A", times(0.6), 20), Drift("race=C", times(0.6))]
    first, *_ = shape.episodes(45, drifts, np.random.default_rng(0), "mean_gap")
    assert (shape.name(first), first.resolved) == ("race=C", None)


def test_a_drift_in_one_row_of_200_is_found():
    drift = Drift("race=B", biased(SKEWED, 0.4, "tail"), 20)
    (episode,) = SHAPE.episodes(60, [drift], np.random.default_rng(0))
    assert (SHAPE.name(episode), episode.opened >= 20) == ("race=B", True)


@pytest.mark.parametrize("check", DRIFTS)
def test_windows_fed_in_pieces_give_the_same_episodes(check):
    (block,) = SHAPE.blocks(30, [Drift("race=C", DRIFTS[check], 10)], np.random.default_rng(1))
    (whole,), (pieces,) = SHAPE.detectors([check]), SHAPE.detectors([check])
    whole.feed(block)
    for first in range(0, 30, 7):
        pieces.feed(block.part(first, first + 7))
    assert [(e.group, e.onset, e.opened) for e in pieces.episodes] == [
        (e.group, e.onset, e.opened) for e in whole.episodes
    ]
    assert whole.episodes
    np.testing.assert_allclose(pieces.running, whole.running)


def test_a_run_of_zeros_before_the_first_rare_amount_is_no_evidence():
    shape = AmountShape(outcome=OUTCOMES["99% zeros"], rows_per_day={"A": 6, "B": 4})
    (detector,) = shape.detectors(["calibration"])
    (zeros,) = shape.blocks(25, [Drift("", lambda scores, labels, _: (scores, labels * 0))], np.random.default_rng(0))
    detector.feed(replace(zeros, tolerance=zeros.tolerance / 100))
    assert not detector.episodes
