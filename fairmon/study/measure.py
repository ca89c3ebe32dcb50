"""One method's figures on the test rows of one trial."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fairmon.errors import InputError
from fairmon.interventions.groups import partitions
from fairmon.interventions.scorers import group_rows
from fairmon.metrics.arrays import Floats, Ints, offsets_of
from fairmon.metrics.curves import Curves, pack, sorted_curves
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
        self.names = ["everyone", *members]
        self.index = np.concatenate([np.arange(len(test)), *members.values()])
        self.offsets = offsets_of([len(test), *map(len, members.values())])

    def outcome(self, model: str, method: str, trial: int, scores: Floats, seconds: float) -> Outcome:
        random, size = np.random.default_rng([self.seed, trial]), self.people.max() + 1
        # In order once, so that the sorts that follow have little to do.
        group = np.repeat(np.arange(len(self.names)), np.diff(self.offsets))
        index = self.index[np.lexsort((scores[self.index], group))]

        def curves(labels: Floats, weights: Floats) -> Curves:
            given = weights[index] if np.ptp(weights) else None
            return sorted_curves(pack(scores[index], labels[index]), given, self.offsets)

        def worst(labels: Floats, weights: Floats) -> float:
            return float(curves(labels, weights).ecce[1:].max())

        # Chance and resampling act on people, whose rows may be alike.
        redrawn = [(random.random(size)[self.people] < scores).astype(np.float64) for _ in range(_REDRAWS)]
        resamples = [self.weights * random.exponential(size=size)[self.people] for _ in range(_RESAMPLES)]
        found = curves(self.labels, self.weights)
        return Outcome(
            model,
            method,
            trial,
            ecce=float(found.ecce[1:].max()),
            msce=float(found.msce[1:].max()),
            kce=float(found.kce[1:].max()),
            worst_group=self.names[1 + int(found.ecce[1:].argmax())],
            noise_floor=float(np.mean([worst(labels, self.weights) for labels in redrawn])),
            overall_ecce=float(found.ecce[0]),
            accuracy=float(np.average((scores > 0.5) == self.labels, weights=self.weights)),
            auc=float(roc_auc_score(self.labels, scores, sample_weight=self.weights)),
            seconds=seconds,
            resampled=[worst(self.labels, weights) for weights in resamples],
        )
