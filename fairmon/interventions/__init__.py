"""Estimators that make a model fairer. Each declares its stage and the group data that it needs."""

from fairmon.config.methods import GROUP_DATA, METHODS, Method, allowed
from fairmon.interventions.artifacts import load_model, save_model
from fairmon.interventions.booster import GroupRobustXGBClassifier
from fairmon.interventions.calibrated import CalibratedClassifier, GroupCalibrator, GroupRobustCalibrator
from fairmon.interventions.external import LoggedScores, as_classifier
from fairmon.interventions.multicalibration import MulticalibratedClassifier
from fairmon.interventions.network import GroupRobustMLPClassifier, PlainMLPClassifier
from fairmon.interventions.preprocessing import GroupFeatureClassifier, ReweighedClassifier
from fairmon.interventions.recipes import build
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
