"""Decide whether a candidate is better than the logged scores, on rows that it never saw."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.checks import AMOUNT_CHECKS, PARITY_CHECKS
from fairmon.ingest.sample import Sample
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.registry.records import FAILED, PASSED, UNDECIDED
from fairmon.registry.retraining.comparison import ScoreComparison
from fairmon.registry.retraining.figures import card_figures, exact_figures
from fairmon.registry.retraining.harm import unproven_groups
from fairmon.registry.retraining.healthy import HealthyPeriod
from fairmon.registry.retraining.paired import ErrorRange, bound, calibration_gain
from fairmon.report.model_summary import from_to
from fairmon.store.model_rows import GateFigures
from fairmon.text import listing

_NAMES = {"accuracy": "accuracy", "rmse": "RMSE", "auc": "AUC"}


@dataclass(frozen=True)
class GateResult:
    gate: str
    reason: str  # follows the privacy rule
    figures: GateFigures
    card: dict[str, Any]
    checks: list[dict[str, Any]]  # rows of the table `model_checks`


def judge_candidate(
    comparison: ScoreComparison, error_range: ErrorRange, growth: float = 1, healthy_rows: Sample | None = None
) -> GateResult:
    """`growth` is how many times the labelled rows of the first look there are now."""
    gate = Gate(comparison, healthy_rows, growth)
    target = comparison.pairs(comparison.rows.in_group(*comparison.target))
    evidence = calibration_gain(target, error_range)
    if faults := gate.faults(pulling_apart={*PARITY_CHECKS, *AMOUNT_CHECKS}):
        return gate.result(FAILED, " ".join(faults), evidence)
    return gate.result(*gate.weigh(error_range, improves=evidence >= gate.needed), evidence)


class Gate:
    """What any candidate must keep, whatever it is meant to improve."""

    def __init__(self, comparison: ScoreComparison, healthy_rows: Sample | None, growth: float) -> None:
        healthy = None if healthy_rows is None else HealthyPeriod(healthy_rows, comparison)
        retrain = comparison.monitor.retrain
        assert retrain
        self.comparison, self.healthy, self.growth, self.needed = comparison, healthy, growth, bound(growth)
        self.changes = comparison.performance(self.needed)
        self.limits = {
            "accuracy": retrain.max_accuracy_loss,
            "rmse": retrain.max_rmse_rise,
            "auc": retrain.max_auc_loss,
        }
        self.card = card_figures(comparison, healthy, self.changes, self.limits)
        self.below_healthy = _for_whom(healthy.shortfalls[healthy.shortfalls["is_clear"]]) if healthy else []

    def result(self, outcome: str, reason: str, evidence: float) -> GateResult:
        figures = exact_figures(self.comparison, self.changes, evidence, self.needed)
        card = self.card | {"is_below_healthy": bool(self.below_healthy)}
        checks = self.comparison.all_checks.drop(columns="group").to_dict("records")
        return GateResult(outcome, reason, figures, card, checks)

    def faults(self, pulling_apart: Collection[str]) -> list[str]:
        """The clear harms, each of which rejects the candidate. Its very aim may harm the checks `pulling_apart`."""
        faults = [
            self._clear_loss(name)
            for name, change in self.changes.items()
            if change.loss - change.margin > change.allowed(self.limits[name])
        ]
        worse = self.comparison.all_checks[self.comparison.all_checks["clearly_worse"]]
        faults += [f"It makes {check} clearly worse for {groups}." for check, groups in _groups_by_check(worse)]
        if len(worse) and worse["check_name"].isin(pulling_apart).all():
            differ = "true amounts" if self.comparison.monitor.is_regression else "outcome rates"
            faults.append(f"Where {differ} differ, calibration and parity can pull apart, so a person must weigh them.")
        if self.below_healthy and self._may_have_learnt_a_fault:
            faults.append(
                f"{self.shortfall} The logged scores of {self.comparison.target_name} moved while its outcomes did "
                "not, so look for a broken input."
            )
        elif self.healthy and self.healthy.unranked:
            faults.append(
                f"It ranks the outcomes of {some_groups(self.healthy.unranked)} about as well as chance, and clearly "
                "worse than the model did before the onset. Check that rows are joined to their own features and "
                "labels."
            )
        return faults

    def _clear_loss(self, name: str) -> str:
        is_error = name == "rmse"
        moves = f"{'rises' if is_error else 'falls'}{_from_to(self.card[name], is_amount=is_error)}"
        limit = f"{100 * self.limits[name]:g}%" if is_error else f"{self.limits[name]:g}"
        return f"Its {_NAMES[name]} {moves}, clearly more than the limit of {limit}."

    def weigh(self, error_range: ErrorRange, *, improves: bool) -> tuple[str, str]:
        """The gate of a candidate that does no clear harm."""
        name, checks = self.comparison.in_class(self.comparison.target_name), self.comparison.all_checks
        shown = next(group for group in self.card["groups"] if group["group"] == self.comparison.target_name)
        ecce = shown["ecce_before"] is not None and {side: shown[f"ecce_{side}"] for side in ("before", "after")}
        figures = _from_to(ecce, is_amount=self.comparison.monitor.is_regression)
        failing = checks[(checks["check_name"] == "calibration") & (checks["status_after"] == FAIL)]
        still_fails = failing[failing["group"] == name]
        if not improves:
            if (still_fails["observed_after"] >= still_fails["observed_before"]).any():
                return FAILED, f"ECCE for {name} does not fall{figures and f' (it goes{figures})'}, and clearly fails."
            if not figures or shown["n_labelled"] < FEWEST_PEOPLE:
                return UNDECIDED, f"There are too few later rows of {name} to judge by."
            return UNDECIDED, f"ECCE for {name} goes{figures}, which does not yet show a gain beyond noise."
        gain = f"ECCE for {name} falls{figures}, beyond noise"
        if doubt := self.doubt():
            return UNDECIDED, f"{gain}, but {doubt}."
        unproven = unproven_groups(self.comparison, error_range, self.growth)
        if unproven.awaited:
            return (
                UNDECIDED,
                f"{gain}, but more rows must show that it does no harm to {some_groups(unproven.awaited)}.",
            )
        reason = [f"{gain}{', though it stays above the tolerance' if len(still_fails) else ''}."]
        if self.below_healthy:
            reason.append(self.shortfall)
        if unproven.too_small:
            reason.append(
                f"It also moves the scores of {some_groups(unproven.too_small)}, with too few rows to judge by."
            )
        if others := failing["group"][failing["group"] != name].tolist():
            reason.append(f"Calibration still fails for {some_groups(others)}.")
        return PASSED, " ".join(reason)

    def doubt(self) -> str | None:
        if unsure := [
            _NAMES[name]
            for name, change in self.changes.items()
            if not change.loss + change.margin <= change.allowed(self.limits[name])
        ]:
            return f"the rows do not yet show that it keeps its {' and '.join(unsure)}"
        if suspects := _for_whom(self.comparison.all_checks[self.comparison.all_checks["may_be_worse"]]):
            return f"more rows must show whether it harms {', or '.join(suspects)}"
        if self.healthy and len(self.healthy.shortfalls) and self._may_have_learnt_a_fault:
            return "more rows must show whether it is as good as the model was before the onset"
        return None

    @property
    def _may_have_learnt_a_fault(self) -> bool:
        return self.healthy is not None and self.healthy.scores_moved_alone

    @property
    def shortfall(self) -> str:
        return f"It is clearly worse than the model was before the onset, in {', and '.join(self.below_healthy)}."


def _groups_by_check(checks: pd.DataFrame) -> list[tuple[str, str]]:
    """Groups are named without figures, since a crossing may be small. The table `model_checks` has those."""
    return [(check, some_groups(groups)) for check, groups in checks.groupby("check_name", sort=False)["group"]]


def _for_whom(checks: pd.DataFrame) -> list[str]:
    return [f"{check} for {groups}" for check, groups in _groups_by_check(checks)]


def some_groups(groups: Iterable[str]) -> str:
    return listing(groups, most=3, show=str, separator="; ")


def _from_to(figures: Any, *, is_amount: bool) -> str:
    return f" from {from_to(figures['before'], figures['after'], None if is_amount else '.4f')}" if figures else ""
