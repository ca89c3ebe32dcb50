"""What a study found: each method's means, the Pareto frontier, and a method for each regime."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairmon.config.methods import GROUP_DATA, METHODS
from fairmon.study.measure import Outcome
from fairmon.study.trial import BASELINE

_MEANS = ("noise_floor", "overall_ecce", "accuracy", "auc", "msce", "kce", "seconds")
Key = tuple[str, str]  # base model and method


@dataclass(frozen=True)
class Recommendation:
    group_data: str
    model: str
    method: str
    ecce: float
    accuracy: float
    reason: str


@dataclass(frozen=True)
class StudyResult:
    outcomes: list[Outcome]
    n_planned: int
    n_rows: int
    label: str
    features: list[str]
    groups: list[str]
    min_group_rows: int
    max_accuracy_loss: float
    notes: list[str]

    @property
    def is_complete(self) -> bool:
        return len(self.outcomes) == self.n_planned

    @cached_property
    def runs(self) -> dict[Key, list[Outcome]]:
        """Only the trials that every method has finished count, so that all are compared on the same rows."""
        runs: dict[Key, list[Outcome]] = {}
        for outcome in self.outcomes:
            runs.setdefault((outcome.model, outcome.method), []).append(outcome)
        shared = set.intersection(*({outcome.trial for outcome in run} for run in runs.values()))
        return {key: [outcome for outcome in run if outcome.trial in shared] for key, run in runs.items()}

    @cached_property
    def methods(self) -> pd.DataFrame:
        """One row for each base model and method, with means over the trials."""
        frame = pd.DataFrame(map(_summary, self.runs.values()))
        frame["pareto"] = frame.index.isin(frontier(frame[[METHODS[m].aim == "calibration" for m in frame.method]]))
        order = {"model": list(dict.fromkeys(frame.model)), "group_data": GROUP_DATA}
        return frame.sort_values(
            ["model", "group_data", "ecce"],
            key=lambda column: column.map(order[column.name].index) if column.name in order else column,
            ignore_index=True,
        )

    @cached_property
    def recommendations(self) -> list[Recommendation]:
        """Start from the most accurate plain model. Change method, or use more group data, only for a clear gain."""
        rows = self.methods.set_index(["model", "method"])
        current: Key = rows.xs(BASELINE, level="method", drop_level=False).accuracy.idxmax()
        eligible = rows[
            (rows.accuracy >= rows.accuracy[current] - self.max_accuracy_loss)
            & np.array([METHODS[method].aim == "calibration" for _, method in rows.index])
        ]
        found = []
        for regime in GROUP_DATA:
            rivals = [
                key for key in eligible[eligible.group_data == regime].sort_values("ecce").index if key != current
            ]
            # The best of several is partly lucky, so the margin grows with their number.
            margin = float(ndtri(1 - 0.05 / max(len(rivals), 1)))
            gains = {key: self._gain(current, key) for key in rivals}
            if clear := [key for key, (gain, error) in gains.items() if gain > max(margin * error, 1e-9)]:
                gain, error = gains[clear[0]]
                reason = f"Lowers ECCE by {gain:.4f} (standard error {error:.4f}) against {_named(current)}."
                current = clear[0]
            elif rivals:
                reason = f"Nothing at this level is clearly better. The closest is {_named(rivals[0])}."
            else:
                reason = "No other method at this level was fitted within the limit on accuracy."
            found.append(Recommendation(regime, *current, rows.ecce[current], rows.accuracy[current], reason))
        return found

    def to_dict(self) -> dict[str, Any]:
        return {
            "complete": self.is_complete,
            "n_rows": self.n_rows,
            "features": self.features,
            "groups": self.groups,
            "notes": self.notes,
            "recommendations": [asdict(recommendation) for recommendation in self.recommendations],
            "methods": self.methods.to_dict("records"),
            "trials": [{k: v for k, v in asdict(outcome).items() if k != "resampled"} for outcome in self.outcomes],
        }

    def report(self, path: str | Path) -> None:
        """Write one offline HTML file."""
        from fairmon.study.display import page

        page(self).write(path)

    def __str__(self) -> str:
        from fairmon.study.display import text

        return text(self)

    def _gain(self, old: Key, new: Key) -> tuple[float, float]:
        """The mean fall in ECCE and its standard error: from the paired bootstrap, or the trials if they vary more."""
        pairs = list(zip(self.runs[old], self.runs[new], strict=True))
        # Binned scores show less noise without being better calibrated, so a fall in the floor is no gain.
        discount = np.mean([before.noise_floor - after.noise_floor for before, after in pairs]).clip(0)
        gains = np.array([before.ecce - after.ecce - discount for before, after in pairs])
        within = np.mean([np.var(np.subtract(before.resampled, after.resampled), ddof=1) for before, after in pairs])
        between = gains.var(ddof=1) if len(gains) > 1 else within
        return float(gains.mean()), float(np.sqrt(max(within, between) / len(gains)))


def frontier(methods: pd.DataFrame, metric: str = "ecce") -> list[Any]:
    """For each base model, the best row of each regime that beats all regimes with less group data."""
    optimal = []
    for _, rows in methods.groupby("model"):
        lowest = np.inf
        for regime in GROUP_DATA:
            errors = rows.loc[rows.group_data == regime, metric]
            if len(errors) and errors.min() < lowest:
                lowest = errors.min()
                optimal.append(errors.idxmin())
    return optimal


def _summary(run: list[Outcome]) -> dict[str, Any]:
    method, errors = METHODS[run[0].method], [outcome.ecce for outcome in run]
    return {
        "model": run[0].model,
        "group_data": method.group_data,
        "method": method.name,
        "stage": method.stage,
        "trials": len(run),
        "ecce": np.mean(errors),
        "ecce_sd": np.std(errors, ddof=1) if len(run) > 1 else np.nan,
        **{name: np.mean([getattr(outcome, name) for outcome in run]) for name in _MEANS},
        "worst_group": Counter(outcome.worst_group for outcome in run).most_common(1)[0][0],
    }


def _named(key: Key) -> str:
    return f"{key[1]} ({key[0]})"
