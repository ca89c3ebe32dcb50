"""Decide whether a candidate is better than the logged scores, on rows that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.checks import PARITY_CHECKS
from fairmon.registry.records import FAILED, PASSED, UNDECIDED
from fairmon.registry.retraining.figures import Trial, card_figures, exact_figures
from fairmon.registry.retraining.paired import Change, Witness, accuracy_change, auc_change, bound, calibration_gain

FEWEST_PEOPLE = 30
_NAMES = {"accuracy": "accuracy", "auc": "AUC"}
_MOST_NAMED = 3


@dataclass(frozen=True)
class Verdict:
    gate: str
    reason: str  # follows the privacy rule
    figures: dict[str, Any]  # columns of the table `models`
    card: dict[str, Any]
    checks: list[dict[str, Any]]  # rows of the table `model_checks`


def judge_candidate(trial: Trial, witness: Witness, growth: float = 1) -> Verdict:
    """`growth` is how many times the labelled rows of the first look there are now."""
    retrain, needed = trial.monitor.retrain, bound(growth)
    assert retrain
    everyone, target = trial.pairs(trial.labelled), trial.pairs(trial.labelled & trial.rows.in_group(*trial.target))
    changes = {"accuracy": accuracy_change(everyone, trial.rule.threshold, needed), "auc": auc_change(everyone, needed)}
    limits = {"accuracy": retrain.max_accuracy_loss, "auc": retrain.max_auc_loss}
    evidence = calibration_gain(target, witness) if target.person.max(initial=0) + 1 >= FEWEST_PEOPLE else np.nan
    card = card_figures(trial, changes, limits)

    faults = [
        f"Its {_NAMES[name]} falls{_from_to(card[name])}, clearly more than the limit of {limits[name]:g}."
        for name, change in changes.items()
        if change.loss - change.margin > limits[name]
    ]
    faults += _harms(trial)
    if faults:
        gate, reason = FAILED, " ".join(faults)
    else:
        gate, reason = _weigh(trial, card, evidence >= needed, changes, limits)
    figures = exact_figures(trial, changes)
    figures |= {"evidence": evidence, "evidence_needed": needed, "selective_labels": trial.selective}
    return Verdict(gate, reason, figures, card, trial.checks.drop(columns="group").to_dict("records"))


def _harms(trial: Trial) -> list[str]:
    worse = trial.checks[trial.checks["clearly_worse"]]
    harms = [f"It makes {check} clearly worse for {groups}." for check, groups in _groups_by_check(worse)]
    if len(worse) and worse["check_name"].isin(PARITY_CHECKS).all():
        harms.append("Where outcome rates differ, calibration and parity can pull apart, so a person must weigh them.")
    return harms


def _groups_by_check(checks: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Groups are named without figures, since a crossing may be small. The table `model_checks` has those."""
    for check, found in checks.groupby("check_name", sort=False)["group"]:
        rest = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
        yield check, "; ".join(found.iloc[:_MOST_NAMED]) + rest


def _weigh(
    trial: Trial, card: dict[str, Any], improves: bool, changes: dict[str, Change], limits: dict[str, float]
) -> tuple[str, str]:
    """The gate of a candidate that does no clear harm."""
    name, checks = trial.target_name, trial.checks
    shown = next(group for group in card["groups"] if group["group"] == name)
    figures = _from_to(shown["ecce_before"] is not None and {s: shown[f"ecce_{s}"] for s in ("before", "after")})
    failing = checks[(checks["check_name"] == "calibration") & (checks["status_after"] == FAIL)]
    still_fails = failing[failing["group"] == name]
    if not improves:
        if (still_fails["observed_after"] >= still_fails["observed_before"]).any():
            return FAILED, f"ECCE for {name} does not fall{figures and f' (it goes{figures})'}, and clearly fails."
        if not figures or shown["n_labelled"] < FEWEST_PEOPLE:
            return UNDECIDED, f"There are too few later rows of {name} to judge by."
        return UNDECIDED, f"ECCE for {name} goes{figures}, which does not yet show a gain beyond noise."
    gain = f"ECCE for {name} falls{figures}, beyond noise"
    if doubts := [_NAMES[key] for key, change in changes.items() if not change.loss + change.margin <= limits[key]]:
        return UNDECIDED, f"{gain}, but the rows do not yet show that it keeps its {' and '.join(doubts)}."
    if suspects := [f"{check} for {groups}" for check, groups in _groups_by_check(checks[checks["may_be_worse"]])]:
        return UNDECIDED, f"{gain}, but more rows must show whether it harms {', or '.join(suspects)}."
    reason = f"{gain}{', though it stays above the tolerance' if len(still_fails) else ''}."
    others = failing[failing["group"] != name]
    return PASSED, " ".join([reason, *(f"Calibration still fails for {who}." for _, who in _groups_by_check(others))])


def _from_to(figures: Any) -> str:
    return f" from {figures['before']:.4f} to {figures['after']:.4f}" if figures else ""
