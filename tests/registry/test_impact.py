from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairmon.config.options import AuditSpec
from fairmon.ingest.sample import Sample
from fairmon.registry.alternatives.contest import Aim, Contest, Standing
from fairmon.registry.alternatives.impact import ApprovalRows, threshold_for
from fairmon.registry.copies import copies_of_groups

SPEC = AuditSpec(groups=("race",), decision="decision", label="label")


def people(n, seed=0, repeats=1, weighted=False):
    """The rows, and scores that are lower for race B and higher for race C."""
    random = np.random.default_rng(seed)
    race, x = random.choice(["A", "B", "C"], n, p=[0.4, 0.3, 0.3]), random.normal(size=n)
    weight = random.lognormal(0, 0.5, n) if weighted else 1.0
    frame = pd.DataFrame({"race": race, "label": (x + random.normal(size=n) > 0) * 1.0, "weight": weight})
    frame = frame.assign(person=range(n), x=x, noise=random.normal(size=n), b=race == "B", c=race == "C")
    frame = pd.concat([frame] * repeats, ignore_index=True)
    return ApprovalRows(Sample(frame, frame[["race"]], frame[[]]), SPEC), frame


def change(rows, frame):
    before, after = frame.x - 0.6 * frame.b + 0.3 * frame.c, frame.x - 0.3 * frame.b + 0.3 * (frame.c + frame.noise)
    return rows.impact_change(*(rows.at_rate(scores.to_numpy(), 0.4) for scores in (before, after)))


def test_a_threshold_keeps_ties_together_and_counts_weights():
    scores, weights = np.array([1.0, 2, 2, 3]), np.array([1.0, 1, 1, 7])
    assert threshold_for(scores, np.ones(4), 0.7, 1) == 1.5 and threshold_for(scores, np.ones(4), 0.7, 0) == 2.5
    assert threshold_for(scores, weights, 0.7, 1) == 2.5


def test_repeating_each_person_narrows_no_interval():
    once, thrice = change(*people(900)), change(*people(900, repeats=3))
    assert (thrice.high - thrice.low)[1:] == pytest.approx((once.high - once.low)[1:], rel=0.1)


@pytest.mark.slow
def test_paired_intervals_hold_the_truth_and_are_no_wider_than_they_must_be():
    truth = change(*people(200_000, seed=999))
    found = [change(*people(1500, seed, repeats=2, weighted=True)) for seed in range(100)]
    low, high, seen = np.transpose([(x.low[2], x.high[2], x.after[2] - x.before[2]) for x in found])
    true_change = truth.after[2] - truth.before[2]
    assert np.mean((low <= true_change) & (true_change <= high)) >= 0.9
    assert np.mean(high - low) == pytest.approx(2 * 1.96 * seen.std(), rel=0.15)


@pytest.mark.parametrize(
    ("scores", "standing"),
    [
        ("x", Standing.FAIRER),
        ("x - 0.6 * b", Standing.NO_CLEAR_GAIN),
        ("x - 0.6 * c", Standing.HARMS_ANOTHER),
        ("x + noise", Standing.TOO_COSTLY),
        ("x + (0.35 - x) * (x > 0.17) * (x < 0.35)", Standing.FAIRER),
        ("(x > -0.5) * 1.0", Standing.OTHER_RATE),
    ],
)
def test_standings(scores, standing):
    rows, frame = people(4000)
    contest = Contest(rows, (frame.x - 0.6 * frame.b).to_numpy(), Aim("race=B", ["race=B", "race=C"], 0.4, 0.02, 0.02))
    assert contest.judge(frame.eval(scores).to_numpy(float)).standing is standing


@pytest.mark.parametrize(
    ("before", "after", "harmed"), [(-0.6, 0, []), (-0.2, 0.6, ["race=A"]), (0.3, 0.6, ["race=A"])]
)
def test_to_overtake_a_named_reference_is_not_fairer(before, after, harmed):
    _, frame = people(4000)
    rows = ApprovalRows(Sample(frame, frame[["race"]], frame[[]]), replace(SPEC, reference={"race": "A"}))
    contest = Contest(rows, (frame.x + before * frame.b).to_numpy(), Aim("race=B", ["race=B"], 0.4, 1, 1))
    outcome = contest.judge((frame.x + after * frame.b).to_numpy())
    assert outcome.harmed == harmed and outcome.is_fairer == (not harmed)


def test_copies_of_a_group_are_found_and_mere_proxies_are_not():
    frame = people(1200)[1].sort_values("race", ignore_index=True)
    code = frame.race.map({"A": 7, "B": 2, "C": 4})
    copies = {
        "code": code,
        "word": frame.race.str.lower(),
        "flag": frame.b,
        "number": 10 * code + frame.x,
        "gappy": code.where(frame.x > 0),
        "blank for some": frame.x.where(frame.c),
    }
    others = {"x": frame.x, "same": 1, "empty": np.nan, "proxy": frame.b ^ (frame.noise > 1.5)}
    frame = pd.concat([frame.assign(**copies, **others)] * 60, ignore_index=True)
    rows = Sample(frame, frame[["race"]], frame[[*copies, *others]])
    assert copies_of_groups(rows, SPEC) == dict.fromkeys(copies, "race")
