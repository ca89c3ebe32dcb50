"""Simulated logged scores and candidates of regression and multiclass models, for the gate."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairmon.config import Monitor
from fairmon.config.class_monitors import monitor_of_class
from fairmon.config.retrain import Retrain
from fairmon.ingest.sample import Sample
from fairmon.monitor.samples import against_rest
from fairmon.registry.retraining.amounts import AmountComparison, PairedAmounts
from fairmon.registry.retraining.classes import ClassComparison
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.paired import ErrorRange, PairedScores, bound, calibration_gain, find_error_range
from fairmon.registry.serving import NO_RULE
from tests.simulation.candidates import FIRST_ROWS

# Each draws noise with a mean of 1, by which the true mean is multiplied.
SHAPES = {
    "normal": lambda random, n: random.normal(1, 0.7, n),
    "log-normal": lambda random, n: random.lognormal(-0.5, 1, n),
    "very skewed": lambda random, n: random.lognormal(-2, 2, n),
    "90% zeros": lambda random, n: (random.random(n) < 0.1) * random.lognormal(-0.5, 1, n) * 10,
}
CLASSES = ("low", "mid", "high")
_COMMON = {"label": "label", "predictions": "", "time": "ts", "groups": ("race",), "retrain": Retrain()}
_TARGET = (["race"], ["C"])


def doubling(first: int, looks: int, growth: float = 2) -> list[int]:
    return [round(first * growth**look) for look in range(looks)]


def draw_amounts(shape: str, n: int, random: np.random.Generator, logged: float, candidate: float) -> PairedScores:
    """The logged scores and the candidate's are these multiples of the true mean."""
    mean = 1000 * random.lognormal(0, 0.5, n)
    return PairedScores(mean * SHAPES[shape](random, n), logged * mean, candidate * mean, np.ones(n), np.arange(n))


def amount_looks(rows: PairedScores, counts: list[int], kind=PairedAmounts):
    for count in counts:
        pairs = kind.of_everyone(PairedScores(*(values[:count] for values in vars(rows).values())))
        yield count, pairs, bound(count / counts[0])


def rows_to_pass(shape: str, logged: float, candidate: float, runs: int, counts: list[int], kind=PairedAmounts):
    """For each run, the rows at the first look that passes the calibration test, or infinity."""
    found = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        training, later = (draw_amounts(shape, n, random, logged, candidate) for n in (3 * FIRST_ROWS, counts[-1]))
        error_range = find_error_range(training.labels, training.before, training.weights, np.inf)
        passes = (n for n, rows, z in amount_looks(later, counts, kind) if calibration_gain(rows, error_range) >= z)
        found.append(next(passes, np.inf))
    return np.array(found)


def _sample(race: np.ndarray, **logged: np.ndarray) -> Sample:
    start = pd.Timestamp("2025-01-06")
    frame = pd.DataFrame(logged).assign(time=start, window_start=start, weight=1.0, person=None)
    return Sample(frame, pd.DataFrame({"race": race}), frame[[]])


def _races(random: np.random.Generator, n: int) -> np.ndarray:
    return random.choice(["A", "B", "C"], n, p=[0.45, 0.25, 0.3])


def _last_word(compare, error_range: ErrorRange, counts: list[int]):
    for count in counts:
        if (result := judge_candidate(compare(count), error_range, count / counts[0])).gate != "undecided":
            break
    return result, count


def amount_gate(seed: int, shape: str, counts: list[int], fix: float = 1, harm: float = 1, noise: float = 0):
    """Race C's logged amounts are 60% of the true means. The candidate's are `fix` times them, and B's `harm` times."""
    monitor = Monitor(**_COMMON, task="regression", score="score", checks={"calibration": "auto"})
    random, n = np.random.default_rng(seed), counts[-1]
    race, drawn = _races(random, n), draw_amounts(shape, n, random, 1, 1)
    rows = _sample(race, label=drawn.labels, score=drawn.before * np.where(race == "C", 0.6, 1), decision=np.zeros(n))
    candidate = drawn.after * np.select([race == "C", race == "B"], [fix, harm], 1)
    candidate = candidate * random.lognormal(-(noise**2) / 2, noise, n)

    def compare(count: int) -> AmountComparison:
        return AmountComparison(rows[np.arange(n) < count], candidate[:count], monitor, NO_RULE, _TARGET)

    return _last_word(compare, ErrorRange(-np.inf, np.inf, 1), counts)


def class_gate(seed: int, counts: list[int], left: float = 0, harm: float = 0):
    """For race C, the logged scores give 0.08 of the class high to low, and the candidate `left` of it.

    For race B, the candidate gives `harm` of mid to low. That leaves the class high as it was.
    """
    model = Monitor(**_COMMON, class_scores={name: f"p_{name}" for name in CLASSES})
    monitor, random, n = monitor_of_class(model, "high"), np.random.default_rng(seed), counts[-1]
    race, truth = _races(random, n), 0.1 + 0.7 * softmax(1.5 * random.normal(size=(n, 3)), axis=1)
    label = 1.0 * (random.random((n, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)
    error = np.outer(race == "C", [1, 0, -1])
    logged, candidate = truth + 0.08 * error, truth + left * error + harm * np.outer(race == "B", [1, -1, 0])
    scores = {f"score_{k}": logged[:, k] for k in range(3)}
    rows = against_rest(_sample(race, label=label, decision=logged.argmax(axis=1), **scores), monitor.audited)

    def compare(count: int) -> ClassComparison:
        return ClassComparison.of(rows[np.arange(n) < count], candidate[:count], monitor, _TARGET)

    return _last_word(compare, ErrorRange(-1, 1, 1), counts)
