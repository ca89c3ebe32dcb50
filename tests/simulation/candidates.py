"""Simulated logged scores and candidates, for the gate."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.config import Monitor
from fairmon.config.retrain import Retrain
from fairmon.ingest.sample import Sample
from fairmon.registry.retraining.comparison import ScoreComparison
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.paired import ErrorRange, PairedScores, bound, calibration_gain, find_error_range
from fairmon.registry.retraining.schedule import GROWTH_TO_LOOK_AGAIN
from fairmon.registry.serving import DecisionRule

RACES = {"A": 0.6, "B": 0.25, "C": 0.09, "D": 0.05, "E": 0.01}
FIRST_ROWS, LOOKS = 200, 40
Scores = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def _middling(x: np.ndarray) -> np.ndarray:
    return 0.1 + 0.8 * expit(1.4 * x)


def _rare(x: np.ndarray) -> np.ndarray:
    return 0.01 + 0.02 * expit(x)


# From a normal feature: the true chance, the logged score and the candidate's. Then the rows of each person.
CASES: dict[str, tuple[Scores, int]] = {
    "as far off the other way": (lambda x: (p := _middling(x), p - 0.06, p + 0.06), 1),
    "as far off, in another order": (lambda x: (p := _middling(x), p - 0.06, 0 * p + 0.44), 1),
    "both calibrated, the candidate coarser": (lambda x: (p := _middling(x), p, 0 * p + 0.5), 1),
    "as far off the other way, 2% outcomes": (lambda x: (p := _rare(x), p * 1.9, p * 0.1), 1),
    "as far off the other way, ten rows a person": (lambda x: (p := _middling(x), p - 0.06, p + 0.06), 10),
    "fixed": (lambda x: (p := _middling(x), p - 0.08, p), 1),
    "fixed, from half as far": (lambda x: (p := _middling(x), p - 0.04, p), 1),
}


def sizes(looks: int, first: int = FIRST_ROWS) -> list[int]:
    return [round(first * GROWTH_TO_LOOK_AGAIN**look) for look in range(looks)]


def draw_case(case: str, n: int, random: np.random.Generator) -> PairedScores:
    scores, repeats = CASES[case]
    chance, logged, candidate = scores(random.normal(size=n))
    columns = (1.0 * (random.random(n) < chance), logged, candidate, np.ones(n), np.arange(n))
    return PairedScores(*(np.repeat(values, repeats) for values in columns))


def growing_looks(rows: PairedScores, counts: list[int]) -> Iterator[tuple[int, PairedScores, float]]:
    for count in counts:
        yield (
            count,
            PairedScores(*(values[rows.person < count] for values in vars(rows).values())),
            bound(count / counts[0]),
        )


def people_to_pass(case: str, runs: int, looks: int = LOOKS) -> np.ndarray:
    """For each run, the people at the first look that passes the calibration test, or infinity."""
    found = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        training, later = draw_case(case, 3 * FIRST_ROWS, random), draw_case(case, sizes(looks)[-1], random)
        error_range = find_error_range(training.labels, training.before, training.weights)
        passes = (n for n, rows, z in growing_looks(later, sizes(looks)) if calibration_gain(rows, error_range) >= z)
        found.append(next(passes, np.inf))
    return np.array(found)


def pass_rate(case: str, runs: int, looks: int = LOOKS) -> float:
    return float(np.isfinite(people_to_pass(case, runs, looks)).mean())


def sample_of(rows: pd.DataFrame, groups: Sequence[str]) -> Sample:
    rows = rows.reset_index(drop=True)
    logged = rows[["score", "label"]].assign(time=rows["ts"], window_start=rows["ts"].dt.floor("D"), weight=1.0)
    logged = logged.assign(decision=1 * (rows["score"] > 0.5), person=rows.get("person"))
    return Sample(logged, rows[list(groups)], rows[[]])


def whole_gate(seed: int, fixed: str, error: float, harmed: str = "", harm: float = 0) -> tuple[str, int]:
    """The gate's last word, and the later rows that it took, with the default checks.

    The logged scores of the races in `fixed` are too low by `error`. The candidate puts that right, and puts the races
    in `harmed` off by `harm`.
    """
    names = {"score": "score", "label": "label", "predictions": "", "time": "ts", "groups": ("race", "sex")}
    monitor, counts = Monitor(**names, favorable=1, retrain=Retrain()), sizes(LOOKS, 2000)
    random, n = np.random.default_rng(seed), counts[-1]
    race, chance = random.choice(list(RACES), n, p=list(RACES.values())), _middling(random.normal(size=n))
    rows = pd.DataFrame({"race": race, "sex": random.choice(["F", "M"], n), "ts": pd.Timestamp("2025-01-06")})
    rows = rows.assign(score=chance - error * np.isin(race, list(fixed)), label=1.0 * (random.random(n) < chance))
    candidate = chance + harm * np.isin(race, list(harmed))
    target = (["race"], [fixed]) if len(fixed) == 1 else ([], [])
    for count in counts:
        later = sample_of(rows[:count], monitor.groups)
        comparison = ScoreComparison(later, candidate[:count], monitor, DecisionRule(0.5), target)
        if (gate := judge_candidate(comparison, ErrorRange(-1, 1, 1), count / counts[0]).gate) != "undecided":
            break
    return gate, count
