"""How often the gate passes a model that it should not, and how soon one that it should. All data is simulated.

Run: python -m benchmarks.gate [whole | tasks]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.metrics import ecce
from fairmon.registry.retraining.amounts import PairedAmounts, rmse_change
from fairmon.registry.retraining.paired import PairedScores, accuracy_change, auc_change
from tests.simulation.candidates import (
    CASES,
    LOOKS,
    draw_case,
    growing_looks,
    pass_rate,
    people_to_pass,
    sizes,
    whole_gate,
)
from tests.simulation.task_candidates import (
    SHAPES,
    amount_gate,
    amount_looks,
    class_gate,
    doubling,
    draw_amounts,
    rows_to_pass,
)

# The races that the candidate fixes and their error, then those that it harms and by how much, and the runs.
WHOLE_GATE = [
    ("D", 0.08, "", 0, 25),
    ("D", 0.08, "B", 0.05, 100),
    ("B", 0.08, "", 0, 25),
    ("B", 0.08, "C", 0.05, 50),
    ("ABCDE", 0.08, "", 0, 15),
    ("B", 0.08, "A", 0.03, 15),
    ("B", 0.08, "E", 0.05, 5),
    ("B", 0.08, "D", -0.05, 15),
]
# A repair, one as far off the other way, and a repair that harms another group.
_AMOUNT_CANDIDATES = [{}, {"fix": 1.4}, {"harm": 1.4}]
_CLASS_CANDIDATES = [{}, {"left": -0.08}, {"harm": 0.05}]


def naive_pass_rate(case: str, runs: int) -> float:
    """Of a gate that passes a model as soon as its ECCE is the lower."""
    draws = (draw_case(case, sizes(LOOKS)[-1], np.random.default_rng(seed)) for seed in range(runs))
    lower = [
        any(ecce(r.labels, r.after) < ecce(r.labels, r.before) for _, r, _ in growing_looks(d, sizes(LOOKS)))
        for d in draws
    ]
    return float(np.mean(lower))


def limit_pass_rates(runs: int) -> dict[str, float]:
    """How often a model whose true loss is exactly the limit is found to be within it."""

    def draw(n: int, seed: int) -> PairedScores:
        random = np.random.default_rng(seed)
        x, noise = random.normal(size=(2, n))
        return PairedScores(
            1.0 * (random.random(n) < expit(1.4 * x)), expit(x), expit(x + 0.3 * noise), np.ones(n), np.arange(n)
        )

    tests = {"accuracy": lambda rows, z: accuracy_change(rows, 0.5, z), "AUC": auc_change}
    everyone, rates = draw(4_000_000, runs), {}
    for name, test in tests.items():
        limit, draws = test(everyone, 0).loss, (draw(sizes(LOOKS)[-1], seed) for seed in range(runs))
        changes = ([test(rows, z) for _, rows, z in growing_looks(later, sizes(LOOKS))] for later in draws)
        rates[name] = float(np.mean([any(c.loss + c.margin <= limit for c in looks) for looks in changes]))
    return rates


def single_tests() -> None:
    for case in CASES:
        if case.startswith("fixed"):
            needed = people_to_pass(case, 200)
            print(f"{case}: passes {np.isfinite(needed).mean():.1%}, at a median of {np.median(needed):,.0f} rows")
        else:
            print(f"{case}: passes {pass_rate(case, 200):.1%}; naively {naive_pass_rate(case, 100):.0%}", flush=True)
    print("A loss at the limit passes:", limit_pass_rates(400), flush=True)


class AsIfNormal(PairedAmounts):
    """Without the allowance for skew."""

    def discounted(self, z: float) -> float:
        return z


def rmse_limit_pass_rate(shape: str, runs: int, counts: list[int]) -> float:
    """Of a candidate that is too low by 30%, where the limit is exactly its true loss."""
    many = draw_amounts(shape, 2_000_000, np.random.default_rng(runs), 1, 0.7)
    # The noise has a known variance, which even so many rows would not show.
    variance = {"normal": 0.49, "log-normal": np.e - 1, "very skewed": np.e**4 - 1, "90% zeros": 10 * np.e - 1}[shape]
    limit = np.sqrt(1 + np.sum((many.after - many.before) ** 2) / np.sum(variance * many.before**2)) - 1
    draws = (draw_amounts(shape, counts[-1], np.random.default_rng(seed), 1, 0.7) for seed in range(runs))
    changes = ([rmse_change(rows, z) for _, rows, z in amount_looks(later, counts)] for later in draws)
    return float(np.mean([any(c.loss + c.margin <= c.allowed(limit) for c in looks) for looks in changes]))


def amount_tests(runs: int = 100) -> None:
    counts = doubling(200, 10, growth=1.5)
    for shape in SHAPES:
        useless = [np.isfinite(rows_to_pass(shape, *case, runs, counts)).mean() for case in ((1.4, 0.6), (0.6, 1.4))]
        naive = np.isfinite(rows_to_pass(shape, 1.4, 0.6, runs, counts, AsIfNormal)).mean()
        needed = rows_to_pass(shape, 0.6, 1, runs, counts)
        print(
            f"{shape}: as far too low {useless[0]:.0%} (as if normal {naive:.0%}), too high {useless[1]:.0%}, at the "
            f"limit {rmse_limit_pass_rate(shape, runs, counts):.0%}; fixed {np.isfinite(needed).mean():.0%}, at a "
            f"median of {np.median(needed):,.0f} rows",
            flush=True,
        )


def whole_task_gates(runs: int = 8) -> None:
    amounts = [{"shape": shape} | case for shape in ("log-normal", "90% zeros") for case in _AMOUNT_CANDIDATES]
    for gate, case in [*((amount_gate, case) for case in amounts), *((class_gate, case) for case in _CLASS_CANDIDATES)]:
        found = (
            gate(seed, counts=doubling(4000, 4, growth=3 if gate is amount_gate else 2), **case) for seed in range(runs)
        )
        ends = pd.DataFrame([(result.gate, rows) for result, rows in found], columns=["gate", "rows"])
        print(case, ends.groupby("gate")["rows"].agg(["count", "median"]).to_dict("index"), flush=True)


if __name__ == "__main__" and sys.argv[1:] == ["tasks"]:
    amount_tests()
    whole_task_gates()
elif __name__ == "__main__":
    if sys.argv[1:] != ["whole"]:
        single_tests()
    for *case, runs in WHOLE_GATE:
        ends = pd.DataFrame([whole_gate(seed, *case) for seed in range(runs)], columns=["gate", "rows"])
        print(case, ends.groupby("gate")["rows"].agg(["count", "median"]).to_dict("index"), flush=True)
