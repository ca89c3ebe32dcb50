"""Run the study on the ten public datasets, and rebuild tables 1 to 6 of Hsu et al. 2023.

python -m benchmarks.paper_tables DATA_FOLDER [--max-rows 20000] [--cache .fairmon-study]
"""

import argparse
import math
import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from fairmon.interventions import GROUP_DATA
from fairmon.study import run_study
from fairmon.study.comparison import frontier

# For each dataset: its group, and the columns that are not features.
DATASETS = {
    "acs_income": ("race", ["source_row"]),
    "acs_public_coverage": ("race", ["source_row"]),
    "acs_mobility": ("race", ["source_row"]),
    "acs_employment_ma_scored": ("race", ["source_row", "score", "prediction"]),
    "acs_travel_time": ("race", []),
    "acs_income_poverty_ratio": ("race", []),
    "adult": ("race", ["split", "fnlwgt"]),
    "compas": (
        "race",
        ["screening_date", "decile_score", "score_text", "v_decile_score", "v_score_text", "propublica_filter"],
    ),
    "german_credit": ("sex", ["personal_status_sex"]),
    "bank_marketing": ("age_group", ["age", "duration"]),
}
NOT_IN_THE_PAPER = {("xgboost", "group_robust_xgboost"), ("xgboost", "focal_loss"), ("xgboost", "mmce_loss")}


def pareto_table(methods: pd.DataFrame, metric: str) -> pd.DataFrame:
    optimal = methods.loc[[row for _, rows in methods.groupby("dataset") for row in frontier(rows, metric)]]
    rows = []
    for regime in reversed(GROUP_DATA):
        winners = Counter(optimal.method[optimal.group_data == regime])
        best = ", ".join(f"{name} ({count})" for name, count in winners.most_common(3))
        rows.append((regime, methods.method[methods.group_data == regime].nunique(), winners.total(), best))
    return pd.DataFrame(rows, columns=["group data", "methods", "times optimal", "most often"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--max-rows", type=int, default=100_000)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=Path(".fairmon-study"))
    arguments = parser.parse_args()
    frames = []
    for name, (group, exclude) in DATASETS.items():
        options = {"max_rows": arguments.max_rows, "trials": arguments.trials, "cache": arguments.cache}
        options["tolerance"] = math.inf  # the paper's methods have no ceilings
        result = run_study(arguments.data / f"{name}.parquet", label="label", groups=group, exclude=exclude, **options)
        print(name, [f"{r.method} ({r.model})" for r in result.recommendations], file=sys.stderr, flush=True)
        frames.append(result.methods.assign(dataset=name))
    methods = pd.concat(frames, ignore_index=True)
    papers = methods[[key not in NOT_IN_THE_PAPER for key in zip(methods.model, methods.method, strict=True)]]
    tables = [(metric, model) for metric in ("ecce", "msce", "kce") for model in ("xgboost", "mlp")]
    for number, (metric, model) in enumerate(tables, 1):
        print(f"\nTable {number}: {model}, {metric}")
        print(pareto_table(papers[papers.model == model], metric).to_string(index=False))
    print("\nTable 1 with fairmon's booster")
    print(pareto_table(methods[methods.model == "xgboost"], "ecce").to_string(index=False))
    above = methods.assign(above=methods.ecce - methods.noise_floor)
    for model in ("xgboost", "mlp"):
        print(f"\nAll methods by ECCE above their own noise floor: {model}")
        print(pareto_table(above[above.model == model], "above").to_string(index=False))
    print("\nMeans over the datasets")
    means = methods.groupby(["model", "group_data", "method"])[["ecce", "noise_floor", "overall_ecce", "accuracy"]]
    print(means.mean().round(4).to_string())
    print("\nTuned for accuracy")
    plain = methods[methods.method == "tune_accuracy"]
    print(
        plain.pivot(index="dataset", columns="model", values=["ecce", "noise_floor", "accuracy"]).round(4).to_string()
    )


if __name__ == "__main__":
    main()
