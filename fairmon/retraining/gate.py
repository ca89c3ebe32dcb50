"""Compare a candidate's scores with the logged ones, on rows that neither model saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing import AuditResult, audit
from fairmon.config import Monitor
from fairmon.errors import listing
from fairmon.incidents.update import Incident
from fairmon.metrics import ecce
from fairmon.metrics.arrays import Floats
from fairmon.metrics.groups import group_name
from fairmon.monitoring.samples import Sample
from fairmon.verdicts.verdict import FAIL

PASSED, UNDECIDED, FAILED = "passed", "undecided", "failed"
LARGEST_LOSS = {"accuracy": 0.01, "auc": 0.01}
# Below this, the largest raw ECCE would only name the smallest group.
FEWEST_ROWS_FOR_WORST = 100
_FEWEST_PEOPLE, _RESAMPLES, _Z_ONE_SIDED = 30, 100, 1.645


@dataclass(frozen=True)
class Comparison:
    gate: str
    reason: str
    figures: dict[str, Any]  # columns of the table `models`


def compare(rows: Sample, scores: Floats, monitor: Monitor, incident: Incident) -> Comparison:
    logged, inside = rows.logged["score"].to_numpy(), rows.in_group(incident.attributes, incident.group_values)
    figures: dict[str, Any] = {}
    failing = {}
    for side, values in (("before", logged), ("after", scores)):
        result = _audit(rows, values, monitor, incident.tolerance)
        figures |= {f"{name}_{side}": value for name, value in _figures(result, monitor, incident).items()}
        failing[side] = {_name(row, monitor) for row in result.checks.itertuples() if row.status == FAIL}

    def change(name: str) -> str:
        return f"from {figures[f'{name}_before']:.4f} to {figures[f'{name}_after']:.4f}"

    for name, limit in LARGEST_LOSS.items():
        if figures[f"{name}_before"] - figures[f"{name}_after"] > limit:
            return Comparison(FAILED, f"Its {name} falls {change(name)}, more than the limit of {limit}.", figures)
    if newly := sorted(failing["after"] - failing["before"]):
        return Comparison(FAILED, f"It fails calibration for {listing(newly, 3)}; the logged scores do not.", figures)
    gain = _gain_in_sigmas(rows[inside], scores[inside])
    if gain is None:
        return Comparison(UNDECIDED, f"Too few later rows of {incident.group} to judge by: {inside.sum()}.", figures)
    moved = f"ECCE for {incident.group} goes {change('incident_ecce')}"
    if abs(gain) < _Z_ONE_SIDED:
        return Comparison(UNDECIDED, f"{moved}, which is within noise.", figures)
    return Comparison(PASSED if gain > 0 else FAILED, f"{moved}, beyond noise.", figures)


def _audit(rows: Sample, scores: Floats, monitor: Monitor, tolerance: float) -> AuditResult:
    # Groups go by position here, so that one named "score" or "label" cannot clash.
    groups = {f"g{k}": rows.groups[name] for k, name in enumerate(monitor.groups)}
    return audit(
        rows.logged.assign(score=scores, **groups),
        score="score",
        label="label",
        groups=list(groups),
        crossings=[[f"g{k}" for k in family] for family in monitor.families if family],
        weight="weight",
        person="person" if monitor.person else None,
        threshold=monitor.threshold,
        checks={"calibration": tolerance},
    )


def _name(row: Any, monitor: Monitor) -> str:
    return group_name([monitor.groups[int(position[1:])] for position in row.attributes], row.group_values)


def _figures(result: AuditResult, monitor: Monitor, incident: Incident) -> dict[str, Any]:
    metrics = result.metrics.assign(group=[_name(row, monitor) for row in result.metrics.itertuples()])
    value = metrics.pivot_table(index="group", columns="metric", values="value", dropna=False)
    size = metrics[metrics["metric"] == "ecce"].set_index("group")["n"]
    worst = value["ecce"][size >= min(FEWEST_ROWS_FOR_WORST, size.max())].idxmax()
    return {
        "incident_ecce": float(value["ecce"].get(incident.group, np.nan)),
        "worst_group": worst,
        "worst_ecce": float(value["ecce"][worst]),
        "worst_noise": float(value["ecce_noise"][worst]),
        "accuracy": float(value["accuracy"]["everyone"]),
        "auc": float(value["auc"]["everyone"]),
    }


def _gain_in_sigmas(rows: Sample, scores: Floats) -> float | None:
    """The fall in ECCE over its standard error, from a paired Bayesian bootstrap of people."""
    person = pd.factorize(rows.logged["person"])[0]
    person = np.unique(np.where(person < 0, -1 - np.arange(len(person)), person), return_inverse=True)[1]
    if len(np.unique(person)) < _FEWEST_PEOPLE:
        return None
    labels, logged, weights = (rows.logged[name].to_numpy() for name in ("label", "score", "weight"))

    def gain(weights: Floats) -> float:
        return ecce(labels, logged, weights) - ecce(labels, scores, weights)

    random = np.random.default_rng(0)
    resampled = [gain(weights * random.exponential(size=len(person))[person]) for _ in range(_RESAMPLES)]
    return gain(weights) / max(float(np.std(resampled, ddof=1)), 1e-12)
