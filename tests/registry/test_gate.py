import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fairmon.config import Monitor
from fairmon.config.retrain import Retrain
from fairmon.registry.retraining.comparison import ScoreComparison
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.paired import (
    ErrorRange,
    PairedScores,
    accuracy_change,
    auc_change,
    bound,
    calibration_gain,
    evidence_of_no_harm,
    find_error_range,
)
from fairmon.registry.serving import DecisionRule
from tests.simulation.candidates import pass_rate, sample_of, whole_gate
from tests.support import simulated_log

UPWARDS = ErrorRange(-1, 1, 1)


def pairs(n, seed=0, people=None):
    random = np.random.default_rng(seed)
    x = random.normal(size=n)
    labels = 1.0 * (random.random(n) < expit(x + 0.6))
    after = expit(x + 0.6 + random.normal(size=n) / 2).round(1)
    return PairedScores(labels, expit(x), after, random.uniform(0.5, 2, n), np.arange(n) % (people or n))


def judged(rows, scores, checks=None, target="C", **keys):
    names = {"score": "score", "label": "label", "predictions": "", "time": "ts", "groups": ("race",), "favorable": 1}
    monitor = Monitor(**names | keys, checks=checks or {"calibration": 0.02}, retrain=Retrain())
    comparison = ScoreComparison(
        sample_of(rows, monitor.groups), np.asarray(scores), monitor, DecisionRule(0.5), (["race"], [target])
    )
    return judge_candidate(comparison, UPWARDS)


def truth(rows, shift=1.2):
    return expit(1.4 * rows.x + shift * (rows.segment == "new"))


def test_the_evidence_is_the_weakest_of_all_paired_sums():
    p, error_range = pairs(600, people=200), ErrorRange(0.2, 0.8, 1)
    inside, middle = (p.before > 0.2) & (p.before <= 0.8), (p.before + p.after) / 2
    edges, found = [-1, *np.unique(np.quantile(p.after, np.arange(1, 50) / 50)), 1], []
    for low in edges:
        for high in edges:
            sign = 1.0 * (p.after <= high) - (p.after <= low)
            terms = p.weights * (inside * (p.labels - p.before) + sign * (p.labels - p.after))
            predicted = np.sum((p.weights * (inside + sign)) ** 2 * middle * (1 - middle))
            found.append(terms.sum() / np.sqrt(max(np.sum(np.bincount(p.person, terms) ** 2), predicted)))
    assert calibration_gain(p, error_range) == pytest.approx(min(found))


def test_the_error_range_is_where_the_scores_are_off():
    scores = np.linspace(0, 1, 2001)
    error_range = find_error_range(np.where(scores > 0.6, scores - 0.2, scores + 0.01), scores, np.ones(2001))
    assert (error_range.low, error_range.high, error_range.sign) == (pytest.approx(0.6), 1, -1)


def test_noise_seldom_crosses_the_bound_however_often_it_is_watched():
    assert norm.sf(bound(1)) + bound(1) * norm.pdf(bound(1)) == pytest.approx(0.05, abs=1e-4)
    times = 1.05 ** np.arange(150)
    steps = np.random.default_rng(0).normal(size=(4000, 150)) * np.sqrt(np.diff(times, prepend=0))
    z = steps.cumsum(axis=1) / np.sqrt(times)
    assert (z > [bound(time) for time in times]).any(axis=1).mean() < 0.05 < 0.25 < (z > 1.645).any(axis=1).mean()


def test_accuracy_and_auc_match_scikit_learn_and_their_margins_match_the_spread():
    p = pairs(1500)
    auc = auc_change(p, 1)
    expected = [roc_auc_score(p.labels, scores, sample_weight=p.weights) for scores in (p.before, p.after)]
    assert [auc.before, auc.after] == pytest.approx(expected)
    accuracy = accuracy_change(p, 0.5, 1)
    assert accuracy.after == pytest.approx(np.average((p.after > 0.5) == p.labels, weights=p.weights))
    others = [pairs(1500, seed) for seed in range(200)]
    assert auc.margin == pytest.approx(np.std([auc_change(q, 1).loss for q in others]), rel=0.2)
    assert accuracy.margin == pytest.approx(np.std([accuracy_change(q, 0.5, 1).loss for q in others]), rel=0.2)


def test_repeating_people_adds_no_evidence():
    p = pairs(300)
    repeated = PairedScores(*(np.repeat(values, 10) for values in vars(p).values()))
    assert calibration_gain(repeated, UPWARDS) == pytest.approx(calibration_gain(p, UPWARDS), abs=0.3)
    assert auc_change(repeated, 1).margin == pytest.approx(auc_change(p, 1).margin)
    assert accuracy_change(repeated, 0.5, 2).margin == pytest.approx(accuracy_change(p, 0.5, 2).margin)


@pytest.mark.slow
def test_a_candidate_that_is_as_far_off_the_other_way_seldom_passes():
    assert pass_rate("as far off the other way", runs=60, looks=8) <= 0.05
    assert pass_rate("fixed", runs=20, looks=30) >= 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_the_evidence_of_no_harm_by_hand(sign):
    labels, half = np.arange(400) < 200 + sign * 40, np.full(400, 0.5)
    moved = PairedScores(1.0 * labels, half, half + sign * 0.1, np.ones(400), np.arange(400))
    error = np.sqrt(0.55 * 0.45 / 400)
    assert evidence_of_no_harm(moved, 0.02) == pytest.approx(((0.1 - 0.04) / error, 0.06 / error), rel=0.02)
    assert evidence_of_no_harm(moved, 0.11) == (np.inf, np.inf)


def test_a_move_in_another_groups_scores_waits_for_that_groups_outcomes():
    rows = simulated_log(1500, shift=2)
    # Its labels so far happen to fit the move, as they often do on a few hundred rows.
    lucky = rows.assign(label=rows.label.mask((rows.race == "B") & (rows.index % 14 == 0), 1))
    assert judged(lucky, truth(rows, 2)).gate == "passed"
    moved = judged(lucky, expit(logit(truth(rows, 2)) + 0.3 * (rows.race == "B")))
    assert (moved.gate, moved.reason.endswith("does no harm to race=B.")) == ("undecided", True)


def test_a_group_whose_error_is_shown_to_fall_is_not_harmed():
    random, rows = np.random.default_rng(1), simulated_log(3000)
    chance = 0.4 + 0.2 * expit(3 * rows.x)
    # The candidate raises most scores by 0.4, and lowers a few by more than their outcomes bear out.
    rows = rows.assign(label=1 * (random.random(3000) < chance), score=np.where(rows.x < -1, 0.5, 0.1))
    candidate = np.where(rows.x < -1, 0.2, chance)
    b = (rows.race == "B").to_numpy()
    moves = PairedScores(
        1.0 * rows.label.values[b], rows.score.values[b], candidate[b], np.ones(b.sum()), np.arange(b.sum())
    )
    assert evidence_of_no_harm(moves, 0.02)[0] < 2
    verdict = judged(rows, candidate)
    assert verdict.gate == "passed", verdict.reason


@pytest.mark.slow
def test_the_whole_gate_passes_a_fix_and_not_one_that_harms():
    assert whole_gate(0, "B", 0.08)[0] == "passed" != whole_gate(0, "B", 0.08, "C", 0.05)[0]


def test_the_true_chances_pass_and_the_logged_scores_do_not():
    rows = simulated_log(5000, shift=1.2)
    assert judged(rows, truth(rows)).gate == "passed"
    same = judged(rows, rows.score)
    assert (same.gate, "does not fall" in same.reason) == ("failed", True)
    assert "stays above the tolerance" in judged(rows, truth(rows, 0.5)).reason


def test_a_loss_of_accuracy_rejects_only_when_it_is_clear():
    rows = simulated_log(20_000, shift=1.2)
    noisy = expit(logit(truth(rows)) + np.random.default_rng(0).normal(size=len(rows)) * 0.9 * (rows.race != "C"))
    assert "Its AUC falls" in judged(rows, noisy, {"calibration": 0.2}).reason
    few = judged(rows[:900], noisy[:900], {"calibration": 0.2})
    assert few.figures.auc_before - few.figures.auc_after > 0.01
    assert few.gate == "undecided"


def test_another_group_that_gets_clearly_worse_rejects_and_one_that_was_as_bad_does_not():
    rows = simulated_log(20_000, shift=1.2)
    harmed = expit(logit(truth(rows)) + 0.5 * (rows.race == "B"))
    verdict = judged(rows, harmed)
    assert (verdict.gate, verdict.reason) == ("failed", "It makes calibration clearly worse for race=B.")
    early = judged(rows[:2500], expit(logit(truth(rows)) + 0.25 * (rows.race == "B"))[:2500])
    assert (early.gate, early.reason.endswith("whether it harms calibration for race=B.")) == ("undecided", True)
    low = expit(logit(truth(rows)) - 0.5 * (rows.race == "B"))
    assert judged(rows.assign(score=rows.score.where(rows.race != "B", low)), low).gate == "passed"


@pytest.mark.parametrize(("favorable", "harmed"), [(1, "race=A; race=B"), (0, "race=C")])
@pytest.mark.parametrize("check", [{"independence": 0.1}, {"four_fifths": 0.8}, {"fpr_ratio": 0.8}])
def test_parity_that_gets_clearly_worse_rejects(check, favorable, harmed):
    rows = simulated_log(20_000, shift=1.2)
    verdict = judged(rows, truth(rows), {"calibration": 0.02} | check, favorable=favorable)
    assert (verdict.gate, f"{next(iter(check))} clearly worse for {harmed}." in verdict.reason) == ("failed", True)


def test_the_card_counts_unlabelled_rows_and_hides_what_would_reveal_a_few_people():
    rows = simulated_log(6000, shift=1.2)
    rows.loc[rows.index[:4], "race"] = "tiny"
    rows.loc[rows.index[4:64], ["race", "person"]] = ["returning", "one person"]
    rows["label"] = rows.label.where(rows.score > 0.5)
    verdict = judged(rows, truth(rows), labels_for_decision=1, person="person")
    card = pd.DataFrame(json.loads(json.dumps(verdict.card))["groups"]).set_index("group")
    assert card.loc[["race=tiny", "race=returning"]].isna().all(axis=None)
    # Everyone less the large groups would be five people.
    assert card.loc[["everyone", "race=A", "race=B"]].n_rows.isna().any()
    c, now = rows[rows.race == "C"], truth(rows)[rows.race == "C"] > 0.5
    assert card.loc["race=C", ["n_rows", "n_labelled"]].tolist() == [len(c), c.label.count()]
    assert card.loc["race=C", "gain"] == pytest.approx((now & (c.score <= 0.5)).mean())
    assert verdict.figures.selective_labels
    assert not any(character.isdigit() for character in judged(rows, truth(rows), target="tiny").reason)


def test_odd_later_rows_leave_a_candidate_undecided():
    rows = simulated_log(300)
    for odd in (rows.assign(race=None), rows[rows.race != "C"], rows[:1], rows[:20].assign(label=1)):
        assert judged(odd, odd.score, reference={"race": "C"}).gate == "undecided"
