"""Estimators that make a model fairer. Each declares its stage and the group data that it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairmon.interventions.catalog import GROUP_DATA, METHODS, Method, allowed, build

if TYPE_CHECKING:
    from fairmon.interventions.artifacts import load_model, save_model
    from fairmon.interventions.booster import GroupRobustXGBClassifier
    from fairmon.interventions.calibrated import CalibratedClassifier, GroupCalibrator, GroupRobustCalibrator
    from fairmon.interventions.external import LoggedScores, as_classifier
    from fairmon.interventions.multicalibration import MulticalibratedClassifier
    from fairmon.interventions.network import GroupRobustMLPClassifier, PlainMLPClassifier
    from fairmon.interventions.preprocessing import GroupFeatureClassifier, ReweighedClassifier
    from fairmon.interventions.scorers import worst_group_ecce, worst_group_scorer
    from fairmon.interventions.thresholds import GroupThresholdClassifier
    from fairmon.interventions.trees import BrierHeuristicXGBClassifier, PlainXGBClassifier
    from fairmon.interventions.tuning import AccuracyTunedClassifier, WorstGroupTunedClassifier

__all__ = [
    "GROUP_DATA",
    "METHODS",
    "AccuracyTunedClassifier",
    "BrierHeuristicXGBClassifier",
    "CalibratedClassifier",
    "GroupCalibrator",
    "GroupFeatureClassifier",
    "GroupRobustCalibrator",
    "GroupRobustMLPClassifier",
    "GroupRobustXGBClassifier",
    "GroupThresholdClassifier",
    "LoggedScores",
    "Method",
    "MulticalibratedClassifier",
    "PlainMLPClassifier",
    "PlainXGBClassifier",
    "ReweighedClassifier",
    "WorstGroupTunedClassifier",
    "allowed",
    "as_classifier",
    "build",
    "load_model",
    "save_model",
    "worst_group_ecce",
    "worst_group_scorer",
]

_MODULES = {
    "artifacts": ("load_model", "save_model"),
    "booster": ("GroupRobustXGBClassifier",),
    "calibrated": ("CalibratedClassifier", "GroupCalibrator", "GroupRobustCalibrator"),
    "external": ("LoggedScores", "as_classifier"),
    "multicalibration": ("MulticalibratedClassifier",),
    "network": ("GroupRobustMLPClassifier", "PlainMLPClassifier"),
    "preprocessing": ("GroupFeatureClassifier", "ReweighedClassifier"),
    "scorers": ("worst_group_ecce", "worst_group_scorer"),
    "thresholds": ("GroupThresholdClassifier",),
    "trees": ("BrierHeuristicXGBClassifier", "PlainXGBClassifier"),
    "tuning": ("AccuracyTunedClassifier", "WorstGroupTunedClassifier"),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that checking a configuration against the catalogue needs no scikit-learn.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
