"""A judgement as long tables of columns. `group` indexes the judgement's groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.reasons import reasons_of
from fairmon.auditing.verdicts.verdict import BY_INTERVAL, NO_OBSTACLE, PASS, Cause, Texts, Verdicts

Columns = dict[str, NDArray[Any]]


def metric_columns(judgement: Judgement) -> Columns:
    found = judgement.metrics

    def across(field: str) -> NDArray[Any]:
        return np.stack([getattr(estimate, field) for estimate in found.values()], axis=1).ravel()

    return {
        "group": np.repeat(np.arange(len(judgement.groups)), len(found)),
        "metric": np.tile(np.array(list(found), object), len(judgement.groups)),
        "value": _finite(across("value")),
        "ci_low": _finite(across("low")),
        "ci_high": _finite(across("high")),
        "n": across("n"),
    }


def check_columns(judgement: Judgement) -> Columns:
    checks = judgement.checks

    def along(field: str, dtype: type) -> NDArray[Any]:
        return np.concatenate([np.empty(0, dtype), *(getattr(verdicts, field) for verdicts in checks.values())])

    # NO_GROUP is -1, which picks the None at the end.
    names = np.array([*judgement.groups.own_names, None], object)
    return {
        "check_name": np.repeat(np.array(list(checks), object), [len(v.group) for v in checks.values()]),
        "group": along("group", int),
        "observed": _finite(along("observed", float)),
        "ci_low": _finite(along("low", float)),
        "ci_high": _finite(along("high", float)),
        "tolerance": along("tolerance", float),
        "status": along("status", object),
        "reason": np.concatenate([np.empty(0, object), *(reasons_of(judgement, v) for v in checks.values())]),
        "reference": names[along("reference", int)],
        "n": along("n", int),
        "obstacle": np.concatenate([np.empty(0, object), *(_obstacles(judgement, v) for v in checks.values())]),
    }


def _obstacles(judgement: Judgement, verdicts: Verdicts) -> Texts:
    """What keeps each verdict from following its interval, or would at another tolerance."""
    found = np.full(len(verdicts.group), NO_OBSTACLE, object)
    for cause, applies in judgement.obstacles.get(verdicts.check.name, {}).items():
        found[applies[verdicts.group]] = cause.value
    for cause in set(verdicts.cause.tolist()) - {*BY_INTERVAL, Cause.WITHHELD}:
        found[verdicts.cause == cause] = str(cause)
    found[verdicts.status == PASS] = NO_OBSTACLE
    return found


def control_columns(judgement: Judgement) -> Columns:
    """One row for each control and each group that is compared with another."""
    figures, controls = judgement.controls or judgement.amount_controls, judgement.spec.controls
    if figures is None:
        return {name: np.empty(0, int) for name in ("group", "reference", "control", "accounts_for", "proxy_auc")}
    group = np.flatnonzero(~np.isnan(figures.proxy_auc[:, 0]))
    return {
        "group": np.repeat(group, len(controls)),
        "reference": np.repeat(np.array(judgement.groups.own_names, object)[figures.reference[group]], len(controls)),
        "control": np.tile(np.array(controls, object), len(group)),
        "accounts_for": figures.accounted[group].ravel(),
        "proxy_auc": figures.proxy_auc[group].ravel(),
    }


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isfinite(values), values, np.nan)
