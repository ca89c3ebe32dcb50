"""How often explanations find something, with and without a planted cause. Run: python -m benchmarks.false_finds"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.options import AuditSpec
from fairmon.explain.case import Case, GroupPair, Unanswerable
from fairmon.explain.inquiry import Inquiry
from fairmon.ingest.sample import Sample
from tests.simulation.applicants import FEATURES, applicants, scored, with_amounts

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
# name: how amounts are drawn
SHAPES: dict[str, dict[str, float]] = {
    "log-normal, sigma 1": {},
    "log-normal, sigma 2": {"sigma": 2.0},
    "90% zeros": {"zeros": 0.9},
    "98% zeros": {"zeros": 0.98},
}
AMOUNT_ANALYSES = ("slices", "mean_gap_slices", "error_ratio_slices", "changes")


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


def false_finds_in_amounts(runs: int) -> None:
    """With no tolerance to shelter a slice. Runs take turns at being plain, weighted, repeated, and with a freak."""
    print("\n| Amounts | Runs | Calibration slices | Mean gap slices | Error ratio slices | What changed |")
    print("|---" * 6 + "|")
    checks = {"calibration": 0.0, "mean_gap": 0.0, "error_ratio": 1.0}
    for number, (name, shape) in enumerate(SHAPES.items()):
        found = np.zeros(len(AMOUNT_ANALYSES), int)
        for seed in range(number * runs, (number + 1) * runs):
            options = ({}, {"weight": "weight"}, {"person": "person"}, {})[seed % 4]
            rows = with_amounts(applicants(4000, seed, repeats=4 if "person" in options else 1), seed, **shape)
            if seed % 4 == 3:
                rows.loc[seed * 997 % len(rows), "label"] = 10.0 ** (6 + seed // 4 % 4)
            # Race B's amounts and predictions are both lower by the same sum everywhere, which is no slice.
            rows[["score", "label"]] -= 3000.0 * (rows[["race"]].to_numpy() == "B")
            whole, over_time = (
                inquiry(rows, FEATURES, at, task="regression", checks=checks, **options) for at in (None, SINCE)
            )
            for k, analysis in enumerate(AMOUNT_ANALYSES):
                with suppress(Unanswerable):
                    found[k] += (over_time if analysis == "changes" else whole).run(analysis).found
        print(f"| {name} | {runs} | {' | '.join(map(str, found))} |", flush=True)


def power_in_amounts(runs: int) -> None:
    print(
        "\n| Found in 20,000 rows | Runs | Calibration slices | Mean gap slices | Error ratio slices | What changed |"
    )
    print("|---" * 6 + "|")
    for name, shape in SHAPES.items():
        found = np.zeros(len(AMOUNT_ANALYSES), int)
        for seed in range(runs):
            rows = applicants(20_000, seed)
            islands, is_b = rows["region"] == "islands", rows["race"] == "B"
            plants = [{"label": 1 + islands}, {"score": 1 - 0.4 * islands * is_b}, {"noise": 1 + 2 * islands * is_b}]
            for k, plant in enumerate(plants):
                trial = inquiry(with_amounts(rows, seed, **shape, **plant), FEATURES, task="regression")
                found[k] += trial.run(AMOUNT_ANALYSES[k])["slices"]["slice"].str.contains("region = islands").any()
            risen = with_amounts(rows, seed, **shape, label=1 + 0.5 * (rows["ts"] >= SINCE))
            found[3] += "outcomes" in inquiry(risen, FEATURES, SINCE, task="regression").run("changes").figures["kinds"]
        print(f"| {name} | {runs} | {' | '.join(map(str, found))} |", flush=True)


if __name__ == "__main__":
    total = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    if "amounts" not in sys.argv:
        false_finds(total)
        power(total // 10)
    false_finds_in_amounts(total)
    power_in_amounts(total // 10)
