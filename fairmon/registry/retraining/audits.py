"""Audit any scores on sampled rows, by a monitor's own rules."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairmon.auditing.api import audit
from fairmon.auditing.result import AuditResult
from fairmon.config import Monitor
from fairmon.config.checks import fails_under
from fairmon.config.spelling import value_key
from fairmon.metrics.arrays import Floats
from fairmon.monitor.samples import Sample
from fairmon.registry.serving import Rule

# As `group_name` shows it. An audit refuses a column that is empty throughout, as a short period's may be.
_MISSING = "(missing)"


def audit_scores(
    rows: Sample, scores: Floats, monitor: Monitor, rule: Rule, checks: Iterable[str], *, labelled: bool = True
) -> AuditResult:
    groups = rows.groups.astype(object).fillna(_MISSING)
    columns = {"score": scores, "label": rows.logged["label"] if labelled else None}
    columns |= {name: rows.logged[name] for name in ("weight", "person") if rows.logged[name].nunique() > 1}
    # The prefix keeps these apart from a group that is named "score" or "label".
    names = {role: f"fairmon {role}" for role, values in columns.items() if values is not None}
    present = {name: set(map(value_key, groups[name].unique())) for name in monitor.reference}
    # A ratio's tolerance is stated from below, whichever decision is favourable.
    limits = {name: 1 / limit if limit and limit > 1 else limit for name, limit in monitor.tolerances.items()}
    return audit(
        groups.assign(**{name: columns[role] for role, name in names.items()}),
        groups=monitor.groups,
        crossings=monitor.crossings,
        unknown=monitor.unknown,
        known=monitor.known,
        reference={name: value for name, value in monitor.reference.items() if value_key(value) in present[name]},
        threshold=rule.threshold,
        favorable=favorable_side(monitor, rule),
        checks={name: "auto" if (limit := limits[name]) is None else limit for name in checks},
        **names,
    )


def logged_values(values: Iterable[str | None]) -> list[str | None]:
    """The `group_values` of one of these audits, as the monitor has them."""
    return [None if value == _MISSING else value for value in values]


def favorable_side(monitor: Monitor, rule: Rule) -> int:
    """1 if people want a score above the threshold, and 0 if they want one up to it."""
    return monitor.favorable_decision if rule.rising else 1 - monitor.favorable_decision


def by_group(result: AuditResult, metric: str) -> pd.DataFrame:
    """One metric's `value`, `low` and `n`, by the name of the group."""
    found = result.judgement.metrics[metric]
    return pd.DataFrame({"value": found.value, "low": found.low, "n": found.n}, result.judgement.groups.names)


def compare_checks(before: AuditResult, after: AuditResult) -> pd.DataFrame:
    """Rows of the table `model_checks`, and each one's `group`.

    A check is clearly worse when it ends beyond its tolerance, with an interval that leaves out the former figure.
    It may be worse when it ends beyond its tolerance, and has moved by half of its interval's margin.
    """
    old, new = before.checks, after.checks
    direction = np.array([-1 if fails_under(name, after.spec.favorable_decision) else 1 for name in new["check_name"]])
    kindest = np.where(direction > 0, new["ci_low"], new["ci_high"])
    # A figure that was undefined, as when everyone got one decision, is taken to have been at the tolerance.
    former = old["observed"].fillna(new["tolerance"])
    beyond = direction * (new["observed"] - new["tolerance"]) > 0
    margin = np.fmax(new["ci_high"] - new["observed"], new["observed"] - new["ci_low"])
    groups = after.judgement.groups
    return pd.DataFrame(
        {
            "group": [groups.names[k] for verdicts in after.judgement.checks.values() for k in verdicts.group],
            "check_name": new["check_name"],
            "attributes": new["attributes"],
            "group_values": list(map(logged_values, new["group_values"])),
            "observed_before": old["observed"],
            "observed_after": new["observed"],
            "ci_low_after": new["ci_low"],
            "ci_high_after": new["ci_high"],
            "tolerance": new["tolerance"],
            "status_before": old["status"],
            "status_after": new["status"],
            "clearly_worse": beyond & (direction * (kindest - former) > 0),
            "may_be_worse": beyond & (direction * (new["observed"] - former) > margin / 2),
            "n": new["n"],
        }
    )
