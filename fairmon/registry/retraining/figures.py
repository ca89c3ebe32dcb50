"""What a candidate changes on the rows that judge it: exactly for the table `models`, and privately for its card."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fairmon.auditing.disclosure.policy import Disclosure, disclose
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.class_monitors import model_of
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.kernel import Measurement
from fairmon.registry.retraining.comparison import ScoreComparison
from fairmon.registry.retraining.healthy import HealthyPeriod
from fairmon.registry.retraining.paired import MetricChange
from fairmon.registry.retraining.rows import column, has_label
from fairmon.store.model_rows import GateFigures

# Below this, the largest raw ECCE would only name the smallest group.
FEWEST_ROWS_FOR_WORST = 100
_CALIBRATION = ("n_labelled", "ecce_before", "ecce_after", "noise")


def exact_figures(
    comparison: ScoreComparison, changes: dict[str, MetricChange], evidence: float, evidence_needed: float
) -> GateFigures:
    times, names = comparison.rows.logged["time"][comparison.labelled], comparison.groups.names
    figures: dict[str, Any] = {}
    for side, judgement in (("before", comparison.before), ("after", comparison.after)):
        ecce = judgement.metrics["ecce"]
        fewest = min(max(FEWEST_ROWS_FOR_WORST, comparison.monitor.min_cell), ecce.n.max())
        worst = int(np.where(ecce.n >= fewest, ecce.value, -1).argmax())
        found = {
            "incident_ecce": dict(zip(names, ecce.value.tolist(), strict=True)).get(comparison.target_name, np.nan),
            "worst_group": names[worst],
            "worst_ecce": float(ecce.value[worst]),
            "worst_noise": float(judgement.noise[worst]),
            **{name: getattr(change, side) for name, change in changes.items()},
        }
        figures |= {f"{name}_{side}": value for name, value in found.items()}
    return GateFigures(
        n_judged=len(times),
        judged_from=times.min(),
        judged_until=times.max(),
        selective_labels=comparison.selective,
        evidence=evidence,
        evidence_needed=evidence_needed,
        **figures,
    )


def card_figures(
    comparison: ScoreComparison,
    healthy: HealthyPeriod | None,
    changes: dict[str, MetricChange],
    limits: dict[str, float],
) -> dict[str, Any]:
    """For everyone, each attribute's groups, the target and those that fail. A figure that is withheld is None."""
    monitor, groups, listed = comparison.monitor, comparison.groups, _listed_groups(comparison)
    disclosure = _disclosure(comparison.audit, comparison, listed)
    of_labels = "mae" if monitor.is_regression else "auc"
    rows, labelled, by_label = map(disclosure.metric, ("selection_rate", "ecce", of_labels))
    before, after = comparison.before.metrics, comparison.after.metrics
    was_favoured, is_favoured = (
        decisions == monitor.favorable_decision
        for decisions in (comparison.logged_decisions(comparison.rows), comparison.decisions)
    )
    columns: dict[str, tuple[Any, Bools]] = {
        "n_rows": (after["selection_rate"].n, rows),
        "n_labelled": (after["ecce"].n, labelled),
        "ecce_before": (before["ecce"].value, labelled),
        "ecce_after": (after["ecce"].value, labelled),
        "noise": (comparison.after.noise, labelled),
        "favourable_before": (_share(comparison, was_favoured), rows),
        "favourable_after": (_share(comparison, is_favoured), rows),
        "gain": (_share(comparison, is_favoured & ~was_favoured), rows),
        "lose": (_share(comparison, was_favoured & ~is_favoured), rows),
    }
    for side, judgement in (("before", comparison.before), ("after", comparison.after)):
        columns[f"impact_ratio_{side}"] = (disclosure.redact(judgement).metrics["impact_ratio"].value, rows)
    if monitor.is_regression:
        shown = disclosure.metric("mean_score")
        sides = {"before": before, "after": after}
        means: dict[str, Any] = {f"mean_score_{side}": found["mean_score"].value for side, found in sides.items()}
        means |= {} if monitor.has_decision else {"n_rows": after["mean_score"].n}
        columns = {key: each for key, each in columns.items() if monitor.has_decision or key in _CALIBRATION}
        columns |= {key: (values, shown) for key, values in means.items()}
    for metric in ("mae", "rmse") if monitor.is_regression else ("auc", "fpr", "fnr"):
        shown = by_label & (metric not in ("fpr", "fnr") or not comparison.selective)
        columns[f"{metric}_healthy"] = (_healthy_figure(comparison, healthy, metric), shown)
        columns[f"{metric}_before"] = (before[metric].value, shown)
        columns[f"{metric}_after"] = (after[metric].value, shown)
    by_group = [
        {"group": groups.names[k]}
        | {key: x[k].item() if shown[k] and not np.isnan(x[k]) else None for key, (x, shown) in columns.items()}
        for k in np.flatnonzero(listed)
    ]
    if comparison.target not in groups.keys:
        by_group.append({"group": comparison.target_name} | dict.fromkeys(columns))
    shows_overall = _disclosure(comparison.audit, comparison, labelled & groups.is_everyone).metric(of_labels).any()
    return {
        "target": comparison.target_name,
        "groups": by_group,
        **{
            name: asdict(change) | {"limit": limits[name]} if shows_overall and np.isfinite(change.margin) else None
            for name, change in changes.items()
        },
        "healthy": healthy and _extent(healthy),
        **comparison.rule.as_json(),
        "threshold_is_implied": model_of(monitor).task == "binary" and monitor.cutoff is None,
        "favorable": monitor.favorable_decision,
        "outcome_name": monitor.outcome_name,
        "decision_names": monitor.decision_names,
        "min_cell": monitor.min_cell,
    }


def _listed_groups(comparison: ScoreComparison) -> Bools:
    groups, checks = comparison.groups, comparison.checks
    fails = (checks["check_name"] == "calibration") & (checks[["status_before", "status_after"]] == FAIL).any(axis=1)
    is_named = np.isin(groups.names, [comparison.target_name, *checks["group"][fails]])
    return np.asarray((groups.n_attributes <= 1) | is_named)


def _disclosure(audit: tuple[Measurement, Judgement], comparison: ScoreComparison, among: Bools) -> Disclosure:
    is_target = np.array(audit[0].groups.names) == comparison.target_name
    return disclose(*audit, comparison.monitor.min_cell, among=among, first=is_target)


def _share(comparison: ScoreComparison, chosen: Bools) -> Floats:
    weight, cell = column(comparison.rows, "weight"), comparison.grouped.cell
    return divide(*(comparison.groups.total(np.bincount(cell, values)) for values in (weight * chosen, weight)))


def _healthy_figure(comparison: ScoreComparison, healthy: HealthyPeriod | None, metric: str) -> Floats:
    if healthy is None:
        return np.full(len(comparison.groups), np.nan)
    measured, judgement = healthy.audit
    listed = np.array(comparison.groups.names)[_listed_groups(comparison)]
    shown = _disclosure(healthy.audit, comparison, np.isin(measured.groups.names, listed)).metric(metric)
    return healthy.aligned(np.where(shown, judgement.metrics[metric].value, np.nan))


def _extent(healthy: HealthyPeriod) -> dict[str, Any]:
    windows = healthy.rows.logged["window_start"][has_label(healthy.rows)]
    return {"n_rows": len(windows), "first_window": windows.min().isoformat(), "last_window": windows.max().isoformat()}
