import numpy as np
import pytest
from scipy.special import expit, logit

from fairmon.drift.detector import Evidence, detect
from fairmon.drift.streams import WindowEvidence
from fairmon.metrics.groups import Groups
from fairmon.metrics.totals import BIN_EDGES

SCORES = BIN_EDGES - np.diff(BIN_EDGES, prepend=0) / 2
SHARES = np.diff(BIN_EDGES, prepend=0)
CELLS = np.array([(race, sex) for race in range(3) for sex in range(2)])
GROUPS = Groups.of_cells(("race", "sex"), ["ABC", "FM"], [(), (0,), (1,), (0, 1)], np.zeros(6, int), CELLS)
SIZES = np.array([3000, 3000, 500, 500, 150, 150])
DAILY = 1 / 365


def days(count, random, shifts=(0, 0, 0), slope=1.0, mature=True):
    """`shifts` are added to each race's log odds."""
    chance = expit(slope * logit(SCORES) + np.repeat(shifts, 2)[:, None])
    for _ in range(count):
        rows = random.multinomial(SIZES, SHARES)
        bins = np.stack([rows, random.binomial(rows, chance), rows * SCORES], axis=2)
        yield Evidence(bins, np.ones(6), np.full(len(GROUPS), mature), 0.02)


def found(*stretches):
    return detect(GROUPS, (day for stretch in stretches for day in stretch), DAILY)


@pytest.mark.parametrize("shift", [0.12, -0.12])
def test_five_years_at_the_tolerance_stay_within_the_budget(shift):
    assert SHARES @ np.abs(expit(logit(SCORES) + shift) - SCORES) == pytest.approx(0.02, abs=2e-4)
    assert len(found(days(5 * 365, np.random.default_rng(0), [shift] * 3))) <= 5


def test_evidence_at_the_tolerance_does_not_grow_even_for_rare_outcomes():
    random, bins = np.random.default_rng(0), np.zeros((20_000, len(BIN_EDGES), 3))
    bins[:, 2] = np.column_stack([np.full(20_000, 200), random.binomial(200, 0.0055, 20_000), np.full(20_000, 1.0)])
    assert np.exp(WindowEvidence(bins, 0.0005).beyond_tolerance()[:, :, :4]).mean(axis=0).max() <= 1.02


@pytest.mark.parametrize("seed", range(5))
def test_one_drift_is_one_episode_that_names_the_group_and_resolves(seed):
    random = np.random.default_rng(seed)
    (drift,) = found(days(30, random), days(60, random, (0, 0, -0.6)), days(120, random))
    episode = drift.episode
    assert GROUPS.names[episode.group] == "race=C"
    assert abs(episode.onset - 30) <= 10 and 30 <= episode.opened <= 38 and episode.resolved >= 90
    assert drift.residual == pytest.approx(-0.1, abs=0.02)
    assert "race=C, sex=F" in {GROUPS.names[group] for group in episode.explains}


def test_a_drift_of_everyone_is_one_episode():
    random = np.random.default_rng(0)
    (drift,) = found(days(10, random), days(60, random, (0.4, 0.4, 0.4)))
    assert GROUPS.names[drift.episode.group] == "everyone"


def test_a_second_problem_gets_an_episode_of_its_own():
    random = np.random.default_rng(0)
    drifts = found(days(40, random, (0, 0, 0.8)), days(40, random, (0, 0.5, 0.8)))
    assert [GROUPS.names[drift.episode.group] for drift in drifts] == ["race=C", "race=B"]


def test_a_drift_that_changes_its_shape_is_not_called_recovered():
    random = np.random.default_rng(0)
    (drift,) = found(days(10, random, [0.8] * 3), days(10, random, [-0.8] * 3), days(10, random, slope=0.4))
    assert drift.episode.resolved is None


def test_a_wrong_slope_is_seen_although_the_mean_is_right():
    (drift,) = found(days(20, np.random.default_rng(0), slope=0.5))
    assert (drift.score_low >= 0.3) if drift.residual < 0 else (drift.score_high <= 0.7)


def test_immature_windows_give_no_evidence():
    assert found(days(30, np.random.default_rng(0), [1] * 3, mature=False)) == []
