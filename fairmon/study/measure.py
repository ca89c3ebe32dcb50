"""One method's figures on the test rows of one trial."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fairmon.errors import InputError
from fairmon.interventions.groups import partitions
from fairmon.interventions.scorers import group_rows
from fairmon.metrics import ecce, kce, msce
from fairmon.metrics.arrays import Floats, Ints
from fairmon.study.table import Table

_REDRAWS, _RESAMPLES = 10, 20


@dataclass(frozen=True)
class Outcome:
    model: str
    method: str
    trial: int
    ecce: float  # of the worst group, like the next two
    msce: float
    kce: float
    worst_group: str
    noise_floor: float  # the worst group's ECCE if these scores were right
    overall_ecce: float
    accuracy: float
    auc: float
    seconds: float
    resampled: list[float]  # the worst ECCE in bootstrap samples that all of a trial's methods share


def measured_groups(table: Table, min_rows: int) -> dict[str, Ints]:
    """The rows of each group that is large enough, by each attribute and by their crossing."""
    found, names = {}, list(table.groups.columns)
    # With one attribute there is no crossing.
    for attributes, codes in zip([*([name] for name in names), names], partitions(table.groups), strict=False):
        for index in group_rows([codes], table.weights, min_rows)[1:]:
            values = table.groups[attributes].iloc[index[0]]
            found[", ".join(f"{k}={'(missing)' if pd.isna(v) else v}" for k, v in values.items())] = index
    if len(found) < 2:
        raise InputError(f"Fewer than two groups have {min_rows:,} rows. Lower --min-group-rows, or add rows.")
    return found


class Judge:
    def __init__(self, table: Table, test: Ints, groups: dict[str, Ints], min_cell: int, seed: int) -> None:
        self.labels, self.weights, self.seed = table.labels[test], table.weights[test], seed
        self.people = pd.factorize(table.people[test])[0]
        members = {name: np.flatnonzero(np.isin(test, index)) for name, index in groups.items()}
        members = {name: index for name, index in members.items() if len(set(self.people[index])) >= min_cell}
        if not members or len(set(self.labels)) < 2:
            raise InputError(f"The test rows must hold both labels, and a group of {min_cell} people. Add rows.")
        self.members = members

    def outcome(self, model: str, method: str, trial: int, scores: Floats, seconds: float) -> Outcome:
        random, size = np.random.default_rng([self.seed, trial]), self.people.max() + 1

        def by_group(metric: Callable[..., float], labels: Floats, weights: Floats) -> list[float]:
            is_weighted = np.ptp(weights) > 0
            return [metric(labels[k], scores[k], weights[k] if is_weighted else None) for k in self.members.values()]

        def worst(labels: Floats, weights: Floats) -> float:
            return max(by_group(ecce, labels, weights))

        # Chance and resampling act on people, whose rows may be alike.
        redrawn = [(random.random(size)[self.people] < scores).astype(np.float64) for _ in range(_REDRAWS)]
        resamples = [self.weights * random.exponential(size=size)[self.people] for _ in range(_RESAMPLES)]
        errors = by_group(ecce, self.labels, self.weights)
        return Outcome(
            model,
            method,
            trial,
            ecce=max(errors),
            msce=max(by_group(msce, self.labels, self.weights)),
            kce=max(by_group(kce, self.labels, self.weights)),
            worst_group=list(self.members)[int(np.argmax(errors))],
            noise_floor=float(np.mean([worst(labels, self.weights) for labels in redrawn])),
            overall_ecce=ecce(self.labels, scores, self.weights),
            accuracy=float(np.average((scores > 0.5) == self.labels, weights=self.weights)),
            auc=float(roc_auc_score(self.labels, scores, sample_weight=self.weights)),
            seconds=seconds,
            resampled=[worst(self.labels, weights) for weights in resamples],
        )
