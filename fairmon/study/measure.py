"""One method's figures on the test rows of one trial."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairmon.auditing.arrays import GroupedRows
from fairmon.config.options import AuditSpec
from fairmon.errors import InputError
from fairmon.metrics import ecce
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.people import number_people
from fairmon.study.rows import StudyRows

_REDRAWS, _RESAMPLES = 10, 20


@dataclass(frozen=True)
class FitFigures:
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


def measured_groups(rows: StudyRows, min_rows: int) -> list[str]:
    """The names of the groups that are large enough, by each attribute and by their crossing."""
    grouped = GroupedRows.of(_audit_spec(rows), rows.groups)
    is_large = ~grouped.groups.is_everyone & (grouped.groups.total(np.bincount(grouped.cell)) >= min_rows)
    names = [grouped.groups.names[group] for group in np.flatnonzero(is_large)]
    if len(names) < 2:
        raise InputError(f"Fewer than two groups have {min_rows:,} rows. Lower --min-group-rows, or add rows.")
    return names


class Evaluation:
    """The test rows of one trial, on which each method's scores are audited."""

    def __init__(self, rows: StudyRows, test: Ints, group_names: list[str], seed: int) -> None:
        self.spec, self.seed = _audit_spec(rows), seed
        self.labels, self.weights = rows.labels[test], rows.weights[test]
        self.people = number_people(pd.Series(rows.people[test]))
        self.grouped = GroupedRows.of(self.spec, rows.groups.iloc[test], self.labels, self.weights)
        measured = np.flatnonzero(np.isin(self.grouped.groups.names, group_names)).tolist()
        members = {group: np.flatnonzero(self.grouped.members(group)) for group in measured}
        self.members = {group: k for group, k in members.items() if len(set(self.people[k])) >= self.spec.min_cell}
        if not self.members or len(set(self.labels)) < 2:
            raise InputError(
                f"The test rows must hold both labels, and a group of {self.spec.min_cell} people. Add rows."
            )

    def figures(self, model: str, method: str, trial: int, scores: Floats, seconds: float) -> FitFigures:
        measured, _ = self.grouped.audit(self.spec, scores)
        curves, groups, everyone = measured.calibration.curves, list(self.members), measured.groups.everyone[0]
        # Chance and resampling act on people, whose rows may be alike.
        random, n_people = np.random.default_rng([self.seed, trial]), self.people.max() + 1
        redrawn = [(random.random(n_people)[self.people] < scores).astype(np.float64) for _ in range(_REDRAWS)]
        resamples = [self.weights * random.exponential(size=n_people)[self.people] for _ in range(_RESAMPLES)]
        return FitFigures(
            model,
            method,
            trial,
            ecce=float(curves.ecce[groups].max()),
            msce=float(curves.msce[groups].max()),
            kce=float(curves.kce[groups].max()),
            worst_group=measured.groups.names[groups[curves.ecce[groups].argmax()]],
            noise_floor=float(np.mean([self._largest_ecce(labels, scores, self.grouped.weight) for labels in redrawn])),
            overall_ecce=float(curves.ecce[everyone]),
            accuracy=float(measured.means["accuracy"].value[everyone]),
            auc=float(measured.auc[everyone]),
            seconds=seconds,
            resampled=[self._largest_ecce(self.labels, scores, weights) for weights in resamples],
        )

    def _largest_ecce(self, labels: Floats, scores: Floats, weights: Floats | None) -> float:
        return max(ecce(labels[k], scores[k], None if weights is None else weights[k]) for k in self.members.values())


def _audit_spec(rows: StudyRows) -> AuditSpec:
    return AuditSpec(groups=tuple(rows.groups.columns), score="score", label="label", checks={"calibration": "auto"})
