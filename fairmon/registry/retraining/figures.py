"""What a candidate changes on the rows that judge it: exactly for the table `models`, and privately for its card."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing.disclosure.policy import shown_groups
from fairmon.auditing.result import AuditResult
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config import Monitor
from fairmon.config.checks import SCORE_CHECKS, needs_labels
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.groups import ANY, Groups, group_name
from fairmon.monitor.samples import Sample
from fairmon.registry.retraining.audits import audit_scores, by_group, compare_checks, favorable_side
from fairmon.registry.retraining.paired import Change, Pairs
from fairmon.registry.retraining.rows import column, has_label, labels_are_selective, people
from fairmon.registry.serving import Rule

Group = tuple[list[str], list[str | None]]
SIDES = ("before", "after")
# Below this, the largest raw ECCE would only name the smallest group.
FEWEST_ROWS_FOR_WORST = 100


@dataclass(frozen=True)
class Trial:
    """A candidate's `scores` on rows later than any that it saw, labelled or not."""

    rows: Sample
    scores: Floats
    monitor: Monitor
    rule: Rule
    target: Group

    @property
    def target_name(self) -> str:
        return group_name(*self.target)

    @cached_property
    def labelled(self) -> Bools:
        return has_label(self.rows)

    @cached_property
    def selective(self) -> bool:
        return labels_are_selective(self.rows, self.monitor)

    def pairs(self, among: Bools) -> Pairs:
        rows = self.rows[among]
        labels, logged, weights = (column(rows, name) for name in ("label", "score", "weight"))
        return Pairs(labels, logged, self.scores[among], weights, people(rows))

    @cached_property
    def audits(self) -> list[AuditResult]:
        """Of the labelled rows, before and after. With selective labels, error rates are undefined."""
        checks = [c for c in self.monitor.tolerances if c in SCORE_CHECKS or (needs_labels(c) and not self.selective)]
        rows = self.rows[self.labelled]
        sides = (column(rows, "score"), self.scores[self.labelled])
        return [audit_scores(rows, scores, self.monitor, self.rule, checks) for scores in sides]

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Every check before and after. Those that need no labels are taken over all rows."""
        compared = [compare_checks(*self.audits)]
        if checks := [name for name in self.monitor.tolerances if not needs_labels(name)]:
            sides = (column(self.rows, "score"), self.scores)
            results = (audit_scores(self.rows, s, self.monitor, self.rule, checks, labelled=False) for s in sides)
            compared.append(compare_checks(*results))
        return pd.concat(compared, ignore_index=True)


def exact_figures(trial: Trial, changes: dict[str, Change]) -> dict[str, Any]:
    """Columns of the table `models`."""
    times = trial.rows.logged["time"][trial.labelled]
    figures = {"n_judged": len(times), "judged_from": times.min(), "judged_until": times.max()}
    for side, result in zip(SIDES, trial.audits, strict=True):
        ecce, fewest = by_group(result, "ecce"), max(FEWEST_ROWS_FOR_WORST, trial.monitor.min_cell)
        worst = ecce["value"][ecce["n"] >= min(fewest, ecce["n"].max())].idxmax()
        found = {
            "incident_ecce": float(ecce["value"].get(trial.target_name, np.nan)),
            "worst_group": worst,
            "worst_ecce": float(ecce["value"][worst]),
            "worst_noise": float(by_group(result, "ecce_noise")["value"][worst]),
            **{name: getattr(change, side) for name, change in changes.items()},
        }
        figures |= {f"{name}_{side}": value for name, value in found.items()}
    return figures


def card_figures(trial: Trial, changes: dict[str, Change], limits: dict[str, float]) -> dict[str, Any]:
    """For everyone, each attribute's groups, the target and those that fail. A figure that may not travel is None."""
    monitor, census = trial.monitor, _Census(trial)
    side = favorable_side(monitor, trial.rule)
    before, after = ((scores > trial.rule.threshold) == side for scores in (column(trial.rows, "score"), trial.scores))
    everyone, gain, lose = np.ones(len(before), bool), after & ~before, before & ~after
    rows = census.shown(everyone, census.listed)
    labelled = census.shown(trial.labelled, rows)
    label = column(trial.rows, "label")
    by_label = census.shown(label == 0, census.shown(label == 1, labelled & census.groups.is_everyone)).any()

    def measured(side: int, metric: str) -> Floats:
        return np.asarray(by_group(trial.audits[side], metric)["value"].reindex(census.groups.names))

    columns = {
        "n_rows": (census.total(everyone).astype(int), rows),
        "n_labelled": (census.total(trial.labelled).astype(int), labelled),
        "ecce_before": (measured(0, "ecce"), labelled),
        "ecce_after": (measured(1, "ecce"), labelled),
        "noise": (measured(1, "ecce_noise"), labelled),
        "favourable_before": (census.share(before), rows),
        "favourable_after": (census.share(after), rows),
        "gain": (census.share(gain), rows),
        "lose": (census.share(lose), rows),
    }
    groups = [
        {"group": census.groups.names[k]}
        | {key: None if not may[k] or np.isnan(x[k]) else x[k].item() for key, (x, may) in columns.items()}
        for k in np.flatnonzero(census.listed)
    ]
    if not census.is_target.any():
        groups.append({"group": trial.target_name} | dict.fromkeys(columns))
    return {
        "target": trial.target_name,
        "groups": groups,
        **{
            name: asdict(change) | {"limit": limits[name]} if by_label and np.isfinite(change.margin) else None
            for name, change in changes.items()
        },
        **asdict(trial.rule),
        "threshold_is_implied": monitor.cutoff is None,
        "favorable": monitor.favorable_decision,
        "min_cell": monitor.min_cell,
    }


class _Census:
    """Counts a trial's rows and people by group."""

    def __init__(self, trial: Trial) -> None:
        monitor, table = trial.monitor, trial.rows.groups
        crossed = table.groupby(list(table.columns), dropna=False, observed=True).ngroup().to_numpy()
        cells = table.iloc[np.unique(crossed, return_index=True)[1]].astype(object)
        values = cells.where(cells.notna(), None).to_numpy().tolist()
        self.groups = Groups.named(monitor.groups, monitor.families, values)
        self.is_target = np.array(self.groups.names) == trial.target_name
        calibration = trial.checks[trial.checks["check_name"] == "calibration"]
        failing = calibration["group"][(calibration[["status_before", "status_after"]] == FAIL).any(axis=1)]
        is_whole = (self.groups.codes != ANY).sum(axis=1) <= 1
        self.listed = is_whole | self.is_target | np.isin(self.groups.names, failing.tolist())
        self._cell, self._person, self._weight = crossed, people(trial.rows), column(trial.rows, "weight")
        self._min_cell = monitor.min_cell

    def total(self, values: Bools | Floats) -> Floats:
        return self.groups.total(np.bincount(self._cell, values))

    def share(self, chosen: Bools) -> Floats:
        return divide(self.total(self._weight * chosen), self.total(self._weight))

    def shown(self, chosen: Bools, among: Bools) -> Bools:
        """The groups that may show a figure about their `chosen` rows."""
        return shown_groups(self.groups, self._people(chosen), self._min_cell, among=among, first=self.is_target)

    def _people(self, chosen: Bools) -> Ints:
        size = len(self._person)
        members = pd.unique(self._cell[chosen] * size + self._person[chosen])
        distinct = pd.unique((self.groups.of_cell[:, members // size] * size + members % size).ravel())
        return np.bincount(distinct // size, minlength=len(self.groups))
