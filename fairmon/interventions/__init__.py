"""Estimators that use groups in training to be calibrated for each, and need none to predict."""

from fairmon.interventions.artifacts import load_model, save_model
from fairmon.interventions.booster import GroupRobustXGBClassifier
from fairmon.interventions.network import GroupRobustMLPClassifier

__all__ = ["GroupRobustMLPClassifier", "GroupRobustXGBClassifier", "load_model", "save_model"]
