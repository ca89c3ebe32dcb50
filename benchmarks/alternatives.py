"""The search for alternatives against Fairlearn's reductions, on the same rows and with the same trees.

    OMP_NUM_THREADS=1 python -m benchmarks.alternatives DATA_FOLDER [--datasets NAME ...] [--rows N] [--seed N]

Each of Fairlearn's models has an approval rate of its own. The search's models are put at that rate on the test rows,
and their accuracy is read off at the lowest impact ratio that Fairlearn's model has there. Rows beyond --rows add to
the test rows.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
from xgboost import XGBClassifier

from fairmon.config.read_spec import ReadSpec
from fairmon.interventions import PlainXGBClassifier
from fairmon.interventions.features import Features
from fairmon.registry.alternatives.impact import threshold_for
from fairmon.study import search_alternatives
from fairmon.study.parity.display import frontier
from fairmon.study.rows import read_study_rows
from fairmon.study.trial import split

_COMPAS = ["age", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count", "c_charge_degree"]
# The attribute, the favourable decision, and the features if they are not all other columns.
DATASETS = {
    "adult": ("sex", 1, None),
    "compas": ("race", 0, _COMPAS),
    "hmda_2017": ("race", 1, None),
    "acs_income": ("race", 1, None),
    "acs_employment_ma_scored": ("race", 1, None),
}
NOT_FEATURES = ["race", "sex", "ethnicity", "split", "fnlwgt", "source_row", "score", "prediction"]
# Fairlearn's bounds, as shares of the plain model's largest distance between a group's rate and everyone's.
BOUNDS = (0.8, 0.6, 0.4, 0.2, 0.02)
SMALLEST_GROUP, RESAMPLES, MORE_TEST_ROWS = 0.05, 300, 30_000


def load(folder, name, n_rows, seed):
    """Both searches aim at the same groups: the known ones with 5% of the rows."""
    attribute, _, features = DATASETS[name]
    rows = pd.read_parquet(folder / f"{name}.parquet")
    shares = rows[attribute].value_counts(normalize=True).drop(["Not provided", "Not applicable"], errors="ignore")
    rows = rows[rows[attribute].isin(shares.index[shares >= SMALLEST_GROUP])]
    rows = rows.sample(min(n_rows, len(rows)), random_state=seed).assign(group=lambda frame: frame[attribute])
    return rows[[*features, "label", "group"]] if features else rows.drop(columns=NOT_FEATURES, errors="ignore")


def as_matrix(table):
    return table.apply(lambda x: x.cat.codes.where(x.notna()) if x.dtype == "category" else x).to_numpy(np.float32)


def timed(function):
    started = time.process_time()
    return function(), time.process_time() - started


def reductions(X, y, groups, trees, largest_gap):
    """For each reduction: its CPU seconds, and each of its models as classifiers with their weights."""

    def gradient():
        fitted = [
            ExponentiatedGradient(trees, DemographicParity(difference_bound=share * largest_gap)).fit(
                X, y, sensitive_features=groups
            )
            for share in BOUNDS
        ]
        return [[(each.predictors_[k], weight) for k, weight in each.weights_.items() if weight] for each in fitted]

    def grid():
        fitted = GridSearch(trees, DemographicParity()).fit(X, y, sensitive_features=groups)
        return [[(predictor, 1.0)] for predictor in fitted.predictors_]

    return {"ExponentiatedGradient": timed(gradient), "GridSearch": timed(grid)}


def compare(theirs, our_scores, labels, groups, favorable):
    """`theirs` is each row's chance of decision 1. The first of the resamples is the test rows themselves."""
    ones = np.ones(len(labels))
    ours = [scores > threshold_for(scores, ones, 1 - theirs.mean(), 0) for scores in our_scores]
    decisions = np.column_stack([theirs, *ours])
    weights = np.vstack([ones, np.random.default_rng(0).exponential(size=(RESAMPLES, len(labels)))])
    accuracy = weights @ np.where(labels[:, None] == 1, decisions, 1 - decisions) / weights.sum(axis=1)[:, None]
    approved = decisions if favorable else 1 - decisions
    members = [groups == group for group in np.unique(groups)]
    rates = np.array([weights[:, k] @ approved[k] / weights[:, k].sum(axis=1)[:, None] for k in members])
    ratio = rates.min(axis=0) / rates.max(axis=0).clip(1e-12)
    # Our models stand in their order on the validation rows, so the test rows pick none of them.
    reach = np.maximum.accumulate(ratio[:, 1:], axis=1)
    gain = [np.interp(r[0], x, a[1:]) - a[0] for r, x, a in zip(ratio, reach, accuracy, strict=True)]
    beyond = ratio[:, 0] - reach[:, -1]
    low, high = np.quantile(gain[1:], [0.025, 0.975])
    return {
        "rate": approved[:, 0].mean(),
        "ratio": ratio[0, 0],
        "accuracy": accuracy[0, 0],
        "our_gain": gain[0],
        "low": low,
        "high": high,
        "beyond_our_reach": max(beyond[0], 0),
        "clearly_worse": bool(high < 0 or np.quantile(beyond[1:], 0.025) > 0),
        "clearly_better": bool(low > 0 and beyond[0] <= 0),
    }


def measure(folder, name, n_rows, seed):
    data, favorable = load(folder, name, n_rows + MORE_TEST_ROWS, seed), DATASETS[name][1]
    data, unseen = data[:n_rows], data[n_rows:]
    rows = read_study_rows(data, ReadSpec(label="label", groups=("group",)), (), (), n_rows, seed)
    training, validation, test = split(rows, seed, 0)
    known, groups = np.concatenate([training, validation]), rows.groups["group"].to_numpy(str)
    test = pd.concat([rows.features.assign(label=rows.labels, group=groups).iloc[test], unseen], ignore_index=True)
    plain = PlainXGBClassifier(random_state=seed).fit(
        rows.features.iloc[known], rows.labels[known], held_out=np.isin(known, validation)
    )
    approved = pd.Series(plain.predict(rows.features.iloc[training]) == favorable)
    options = {"label": "label", "groups": "group", "favorable": favorable, "max_rows": n_rows, "seed": seed}
    result, seconds = timed(lambda: search_alternatives(data, approval_rate=approved.mean(), **options))

    models = {each.candidate.name: each.candidate.model for each in result.search.tried}
    best = frontier(pd.concat([pd.DataFrame([result.baseline]), result.candidates]), "accuracy")
    ours = [models.get(each, result.search.full.model)() for each in best.name]
    our_scores = [model.predict_proba(test)[:, 1] for model in ours]

    features = Features.learn(rows.features.iloc[known])
    kinds = ["q" if categories is None else "c" for categories in features.categories.values()]
    X, test_X = (as_matrix(features.encode(frame)) for frame in (rows.features, test))
    trees = XGBClassifier(
        n_estimators=plain.booster_.num_boosted_rounds(),
        max_depth=6,
        learning_rate=0.1,
        min_child_weight=5,
        enable_categorical=True,
        feature_types=kinds,
    )
    largest_gap = (approved.groupby(groups[training]).mean() - approved.mean()).abs().max()
    found = reductions(X[training], rows.labels[training].astype(int), groups[training], trees, largest_gap)
    return [
        {"dataset": name, "reduction": reduction, "our_seconds": seconds, "their_seconds": their_seconds}
        | compare(theirs, our_scores, test.label.to_numpy(), test.group.to_numpy(str), favorable)
        for reduction, (mixtures, their_seconds) in found.items()
        for mixture in mixtures
        # A model that gives nearly everyone one decision has a perfect ratio, and is no alternative.
        if 0.01 < (theirs := sum(weight * each.predict(test_X) for each, weight in mixture)).mean() < 0.99
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.datasets:
        found = pd.DataFrame(measure(arguments.data, name, arguments.rows, arguments.seed))
        print(found.round(4).to_string(index=False))
        ours, theirs = found.our_seconds[0], found.groupby("reduction").their_seconds.first().sum()
        print(
            f"{name}: {len(found)} models, {found.clearly_worse.sum()} clearly ahead of the search and "
            f"{found.clearly_better.sum()} clearly behind. The search took {ours / theirs:.3f} of their time.\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
