"""How often the gate passes a model that it should not, and how soon one that it should. All data is simulated.

Run: python -m benchmarks.gate
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.config import Monitor
from fairmon.config.retrain import Retrain
from fairmon.metrics import ecce
from fairmon.monitor.samples import Sample
from fairmon.registry.retraining.figures import Trial
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.paired import (
    Pairs,
    Witness,
    accuracy_change,
    auc_change,
    bound,
    calibration_gain,
    find_witness,
)
from fairmon.registry.retraining.schedule import GROWTH_TO_LOOK_AGAIN
from fairmon.registry.serving import Rule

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


def _draw(case: str, n: int, random: np.random.Generator) -> Pairs:
    scores, repeats = CASES[case]
    chance, logged, candidate = scores(random.normal(size=n))
    columns = (1.0 * (random.random(n) < chance), logged, candidate, np.ones(n), np.arange(n))
    return Pairs(*(np.repeat(values, repeats) for values in columns))


def _looks(rows: Pairs, counts: list[int]) -> Iterator[tuple[int, Pairs, float]]:
    for count in counts:
        yield count, Pairs(*(values[rows.person < count] for values in vars(rows).values())), bound(count / counts[0])


def people_to_pass(case: str, runs: int, looks: int = LOOKS) -> np.ndarray:
    """For each run, the people at the first look that passes the calibration test, or infinity."""
    found = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        training, later = _draw(case, 3 * FIRST_ROWS, random), _draw(case, sizes(looks)[-1], random)
        witness = find_witness(training.labels, training.before, training.weights)
        passes = (n for n, rows, z in _looks(later, sizes(looks)) if calibration_gain(rows, witness) >= z)
        found.append(next(passes, np.inf))
    return np.array(found)


def pass_rate(case: str, runs: int, looks: int = LOOKS) -> float:
    return float(np.isfinite(people_to_pass(case, runs, looks)).mean())


def naive_pass_rate(case: str, runs: int) -> float:
    """Of a gate that passes a model as soon as its ECCE is the lower."""
    draws = (_draw(case, sizes(LOOKS)[-1], np.random.default_rng(seed)) for seed in range(runs))
    lower = [
        any(ecce(r.labels, r.after) < ecce(r.labels, r.before) for _, r, _ in _looks(d, sizes(LOOKS))) for d in draws
    ]
    return float(np.mean(lower))


def limit_pass_rates(runs: int) -> dict[str, float]:
    """How often a model whose true loss is exactly the limit is found to be within it."""

    def draw(n: int, seed: int) -> Pairs:
        random = np.random.default_rng(seed)
        x, noise = random.normal(size=(2, n))
        return Pairs(
            1.0 * (random.random(n) < expit(1.4 * x)), expit(x), expit(x + 0.3 * noise), np.ones(n), np.arange(n)
        )

    tests = {"accuracy": lambda rows, z: accuracy_change(rows, 0.5, z), "AUC": auc_change}
    everyone, rates = draw(4_000_000, runs), {}
    for name, test in tests.items():
        limit, draws = test(everyone, 0).loss, (draw(sizes(LOOKS)[-1], seed) for seed in range(runs))
        changes = ([test(rows, z) for _, rows, z in _looks(later, sizes(LOOKS))] for later in draws)
        rates[name] = float(np.mean([any(c.loss + c.margin <= limit for c in looks) for looks in changes]))
    return rates


def sample_of(rows: pd.DataFrame, groups: Sequence[str]) -> Sample:
    rows = rows.reset_index(drop=True)
    logged = rows[["score", "label"]].assign(time=rows["ts"], window_start=rows["ts"].dt.floor("D"), weight=1.0)
    logged = logged.assign(decision=1 * (rows["score"] > 0.5), person=rows.get("person"))
    return Sample(logged, rows[list(groups)], rows[[]])


def whole_gate(runs: int, harm: float) -> pd.DataFrame:
    """Verdicts on a true fix for a group of 5% that puts a group of 25% off by `harm`, with the default checks."""
    names = {"score": "score", "label": "label", "predictions": "", "time": "ts", "groups": ("race", "sex")}
    monitor, counts, found = Monitor(**names, favorable=1, retrain=Retrain()), sizes(LOOKS, 2000), []
    for seed in range(runs):
        random, n = np.random.default_rng(seed), counts[-1]
        race = random.choice(list("ABCDE"), n, p=[0.6, 0.25, 0.09, 0.05, 0.01])
        chance = _middling(random.normal(size=n))
        rows = pd.DataFrame({"race": race, "sex": random.choice(["F", "M"], n), "ts": pd.Timestamp("2025-01-06")})
        rows = rows.assign(score=chance - 0.08 * (race == "D"), label=1.0 * (random.random(n) < chance))
        candidate = chance + harm * (race == "B")
        for count in counts:
            trial = Trial(
                sample_of(rows[:count], monitor.groups), candidate[:count], monitor, Rule(0.5), (["race"], ["D"])
            )
            if (gate := judge_candidate(trial, Witness(-1, 1, 1), count / counts[0]).gate) != "undecided":
                break
        found.append((gate, (race[:count] == "D").sum()))
    return pd.DataFrame(found, columns=["gate", "rows"]).groupby("gate")["rows"].agg(["count", "median"])


if __name__ == "__main__":
    for case in CASES:
        if case.startswith("fixed"):
            needed = people_to_pass(case, 200)
            print(f"{case}: passes {np.isfinite(needed).mean():.1%}, at a median of {np.median(needed):,.0f} rows")
        else:
            print(f"{case}: passes {pass_rate(case, 200):.1%}; naively {naive_pass_rate(case, 100):.0%}", flush=True)
    print("A loss at the limit passes:", limit_pass_rates(400), flush=True)
    for harm in (0, 0.05):
        print(f"The whole gate, with a harm of {harm}:", whole_gate(25, harm), sep="\n")
