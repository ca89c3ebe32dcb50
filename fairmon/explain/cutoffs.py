"""How the parity checks and accuracy move with the decision threshold."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing.verdicts.judge import Judgement
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.checks import DEFAULT_CHECKS, PARITY_CHECKS, fails_under
from fairmon.config.options import AuditSpec
from fairmon.explain.case import Case, Unanswerable
from fairmon.explain.finding import Finding, Show, Table, joined, percent
from fairmon.explain.measuring import Audited

_MARKS = {PASS: "  ok", FAIL: "FAIL", INCONCLUSIVE: "   ?"}


def sweep_thresholds(audited: Audited, at: Sequence[float] | None = None) -> Finding:
    case = audited.case
    spec, current = _sweeping_spec(case), case.spec.cutoff
    rates, checks = [], []
    for threshold in _grid(case) if at is None else sorted(set(at)):
        # As in the audit, a single-precision score at the threshold is not above it.
        above = (case.score > threshold) & (case.score != np.float64(np.float32(threshold)))
        judgement = audited.with_decisions(above.astype(np.float64), spec)
        selected, accuracy = (float(judgement.metrics[name].value[0]) for name in ("selection_rate", "accuracy"))
        rates.append(
            {"threshold": threshold, "current": threshold == current}
            | {"favourable": selected if spec.favorable_decision else 1 - selected}
            | {"accuracy": accuracy if spec.label else np.nan}
        )
        checks += [
            {"threshold": threshold, **_worst(judgement, name, spec)}
            for name in judgement.checks
            if name in PARITY_CHECKS
        ]
    by_check, wide = pd.DataFrame(checks), pd.DataFrame(rates)
    failing = by_check[by_check["status"] == FAIL].groupby("threshold")["check_name"].agg(list)
    wide["failing"] = [", ".join(failing.get(threshold, [])) for threshold in wide["threshold"]]
    shown: dict[str, tuple[str, Show]] = {
        "threshold": ("threshold", lambda value: f"{'(now) ' * (value == current)}{value:.10g}"),
        "favourable": ("favourable", percent),
        **({"accuracy": ("accuracy", percent)} if wide["accuracy"].notna().any() else {}),
    }
    overview = wide.copy()
    for name, rows in by_check.groupby("check_name", sort=False):
        figures = ("-" if np.isnan(value) else f"{value:.3f}" for value in rows["observed"])
        overview[name] = [f"{figure} {_MARKS[status]}" for figure, status in zip(figures, rows["status"], strict=True)]
        shown[name] = (name, "{}".format)
    tables = {"thresholds": Table(wide), "checks": Table(by_check), "overview": Table(overview, shown)}
    nearest, advice = _advice(wide, by_check, current)
    summary = [
        advice,
        "Each figure is for the group with the strongest evidence of harm. No threshold moves calibration.",
    ]
    if case.spec.labels_for_decision is not None:
        summary.append("Only one decision gets labels, so error rates at other thresholds are unknown.")
    return Finding("thresholds", "Thresholds", summary, None, {"current": current, "nearest_clear": nearest}, tables)


def _sweeping_spec(case: Case) -> AuditSpec:
    """The case's parity checks, or else the default ones, with decisions made by a threshold."""
    spec = case.spec
    labelled = spec.labels_for_decision is None and not np.isnan(case.label).all()
    stated = {name: limit for name, limit in spec.tolerances.items() if name in PARITY_CHECKS}
    checks: dict[str, Any] = stated or {name: "auto" for name in DEFAULT_CHECKS if name in PARITY_CHECKS}
    checks = {name: limit for name, limit in checks.items() if labelled or not PARITY_CHECKS[name].needs_labels}
    if not checks:
        raise Unanswerable("its checks need labels for both decisions")
    options: dict[str, Any] = {option.name: getattr(spec, option.name) for option in fields(AuditSpec)}
    options |= {"decision": None, "threshold": 0.5, "purpose": None, "labels_for_decision": None}
    if labelled and spec.score_check:
        # It is not shown, but it takes its share of the 5%, so that verdicts at the current threshold are the audit's.
        checks[spec.score_check] = "auto"
    options |= {"checks": checks, "label": spec.label if labelled else None}
    return AuditSpec(**options)


def _grid(case: Case) -> list[float]:
    """Round thresholds that cover the scores, and the current one."""
    raw = np.quantile(case.score, [0.05, *np.arange(1, 10) / 10, 0.95], weights=case.weight, method="inverted_cdf")
    if len(distinct := np.unique(case.score)) <= len(raw):
        raw = distinct
    raw = np.unique(raw[raw < case.score.max()])
    if not len(raw):
        raise Unanswerable("nearly all scores are the same")
    steps = np.diff(raw, append=case.score.max())
    grid = {round(float(value), int(np.ceil(-np.log10(step / 2)))) for value, step in zip(raw, steps, strict=True)}
    return sorted(grid if case.spec.cutoff is None else grid | {case.spec.cutoff})


def _worst(judgement: Judgement, name: str, spec: AuditSpec) -> dict[str, Any]:
    verdicts = judgement.checks[name]
    low_is_harm = fails_under(name, spec.favorable_decision)
    bound, figure = (-verdicts.high, -verdicts.observed) if low_is_harm else (verdicts.low, verdicts.observed)
    k = np.lexsort((np.nan_to_num(figure, nan=-np.inf), np.nan_to_num(bound, nan=-np.inf)))[-1]
    statuses = set(verdicts.status)
    return {
        "check_name": name,
        "status": FAIL if FAIL in statuses else PASS if statuses == {PASS} else INCONCLUSIVE,
        "n_fail": int((verdicts.status == FAIL).sum()),
        "group": judgement.groups.names[verdicts.group[k]],
        "observed": verdicts.observed[k],
        "ci_low": verdicts.low[k],
        "ci_high": verdicts.high[k],
        "tolerance": verdicts.tolerance[k],
        "within": bool(figure[k] <= (-1 if low_is_harm else 1) * verdicts.tolerance[k] and not np.isnan(bound[k])),
    }


def _advice(wide: pd.DataFrame, by_check: pd.DataFrame, current: float | None) -> tuple[float | None, str]:
    """A threshold is clear when nothing fails and no shown figure is beyond its tolerance, not for lack of rows."""
    now = wide[wide["current"]]
    if len(now) and not now["failing"].iloc[0]:
        return current, f"No parity check fails at the current threshold of {current:g}."
    clear = wide[(wide["failing"] == "") & by_check.groupby("threshold")["within"].all().to_numpy()]
    if not len(clear):
        always = [name for name, rows in by_check.groupby("check_name", sort=False) if (rows["status"] == FAIL).all()]
        everywhere = f": {joined(always)} fail{'s' * (len(always) == 1)} at every one" if always else ""
        return None, f"None of these thresholds brings every check within its tolerance{everywhere}."
    if not len(now):
        return None, f"Every check is within its tolerance at {joined([f'{t:g}' for t in clear['threshold']])}."
    old = now.iloc[0]
    new = clear.iloc[(clear["threshold"] - old["threshold"]).abs().argmin()]
    effects = [
        f"{words} from {percent(old[name])} to {percent(new[name])}"
        for name, words in (("favourable", "favourable decisions"), ("accuracy", "accuracy"))
        if not np.isnan(old[name] + new[name])
    ]
    nearest = f"The nearest threshold with every check within its tolerance is {new['threshold']:g}."
    return float(new["threshold"]), f"{nearest} It takes {joined(effects)}." if effects else nearest
