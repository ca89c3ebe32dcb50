"""How often explanations find something, with and without a planted cause. Run: python -m benchmarks.false_finds"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.options import AuditSpec
from fairmon.explain.case import Case, GroupPair
from fairmon.explain.inquiry import Inquiry
from fairmon.ingest.sample import Sample
from tests.simulation.applicants import FEATURES, applicants, scored

B = GroupPair((["race"], ["B"]))
SINCE = pd.Timestamp("2026-01-31")
# name: how rows are drawn, and how they are read
WORLDS: dict[str, tuple[int, dict[str, Any], dict[str, Any]]] = {
    "500 rows": (500, {}, {}),
    "5,000 rows": (5000, {}, {}),
    "50,000 rows": (50_000, {}, {}),
    "5,000 rows, tolerance 0": (5000, {}, {"checks": {"calibration": 0.0}}),
    "20,000 rows, 1% outcomes": (20_000, {"intercept": -5.2}, {}),
    "5,000 rows, uneven weights": (5000, {}, {"weight": "weight"}),
    "5,000 rows, ten alike a person": (5000, {"repeats": 10}, {"person": "person"}),
    "5,000 rows, raw scores": (5000, {}, {"raw_score": True}),
}


def inquiry(rows: pd.DataFrame, features: list[str], since: pd.Timestamp | None = None, **options: Any) -> Inquiry:
    """Past the readers, which would take most of the time."""
    spec = AuditSpec(groups=("race",), score="score", label="label", **options)
    logged = rows[["score", "label"]].assign(
        time=rows["ts"],
        decision=rows["score"] > 0.5,
        weight=rows["weight"] if spec.weight else 1.0,
        person=rows["person"] if spec.person else np.nan,
    )
    sample = Sample(logged, rows[["race"]].astype("category"), rows[features])
    return Inquiry(Case(sample, spec, features, []), scores=B, parity=B, since=since)


def false_finds(runs: int) -> None:
    print("| Calibrated scores on | Runs | Slices | QPD | QDD | What changed |\n|---|---|---|---|---|---|")
    for name, (n, world, options) in WORLDS.items():
        count, found = runs if n < 10_000 else runs // 4, np.zeros(4, int)
        for seed in range(count):
            rows = applicants(n, seed, **world)
            # For QPD, the groups' scores differ by a standard deviation, which must not count as a gap in outcomes.
            apart = scored(
                rows.assign(income=rows["income"] - 18 * (rows["race"] == "B")), intercept=world.get("intercept", 0)
            )
            trials = {
                "slices": inquiry(rows, FEATURES, **options),
                "qpd": inquiry(apart, [], **options),
                "qdd": inquiry(rows, [], **options),
                "changes": inquiry(rows, FEATURES, SINCE, **options),
            }
            found += [trial.run(analysis).found for analysis, trial in trials.items()]
        print(f"| {name} | {count} | {' | '.join(map(str, found))} |", flush=True)


def power(runs: int) -> None:
    planted: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
        "region = islands": lambda rows: rows["region"] == "islands",
        "region = islands and channel = broker": lambda rows: (
            (rows["region"] == "islands") & (rows["channel"] == "broker")
        ),
    }
    print("\n| Planted slice | Rows | Mean gap, points | Runs | Found | Named exactly |\n|---|---|---|---|---|---|")
    for words, inside in planted.items():
        for n, shift in ((5000, -1.0), (5000, -0.5), (50_000, -0.5)):
            named, gaps = [], []
            for seed in range(runs):
                rows = applicants(n, seed)
                rows = scored(rows, missed=shift * inside(rows))
                named.append(inquiry(rows, FEATURES).run("slices")["slices"]["slice"].tolist())
                gaps.append((rows["label"] - rows["score"])[inside(rows)].mean())
            counts = f"{sum(map(bool, named))} | {sum(found == [words] for found in named)}"
            print(f"| {words} | {n:,} | {100 * np.mean(gaps):.0f} | {runs} | {counts} |", flush=True)


if __name__ == "__main__":
    total = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    false_finds(total)
    power(total // 10)
