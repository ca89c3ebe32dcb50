"""Every intervention by name. Importing this loads no modelling library."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from fairmon.config.programme import TREATMENT_OPTIONS
from fairmon.errors import InputError, suggestion

GroupData = Literal["none", "validation", "training", "inference"]
Goal = Literal["calibration", "parity"]
Stage = Literal["pre-processing", "in-processing", "post-processing"]
# From the least group data to the most.
GROUP_DATA: tuple[GroupData, ...] = get_args(GroupData)
MODELS = ("xgboost", "mlp")
# A study trains its own models, so it has no logged scores or decisions to read.
NOT_FOR_STUDIES = (
    *("score", "raw_score", "threshold", "decision", "selected", "missing_decision", "labels_for_decision"),
    *("segments", "group_probabilities", "place", "fair_sample"),
    *("top", *TREATMENT_OPTIONS),
    *("task", "class_scores", "classes"),
)
# The audit options that a search for alternatives adds. It may compare its models with logged scores.
PARITY_STUDY_OPTIONS = ("favorable", "reference", "score", "raw_score", "threshold", "decision_names", "min_cell")


@dataclass(frozen=True)
class Method:
    name: str
    stage: Stage
    group_data: GroupData
    description: str
    models: tuple[str, ...] = MODELS
    wraps_scores: bool = False  # runs on a logged score, with no features and no base model
    wraps_classifier: bool = True  # takes any scikit-learn classifier as its base model
    aim: Literal["calibration", "independence", "separation"] = "calibration"

    def supports(self, model: Any) -> bool:
        """`model` is "xgboost", "mlp", "scores" or a scikit-learn classifier."""
        if not isinstance(model, str):
            return self.wraps_classifier
        return self.wraps_scores if model == "scores" else model in self.models


def _loss(name: str, group_data: GroupData, description: str, models: tuple[str, ...] = MODELS) -> Method:
    return Method(name, "in-processing", group_data, description, models, wraps_classifier=False)


def _score_map(name: str, group_data: GroupData, description: str, aim: Any = "calibration") -> Method:
    return Method(name, "post-processing", group_data, description, wraps_scores=True, aim=aim)


METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        Method("tune_accuracy", "in-processing", "none", "tune for accuracy"),
        _loss("brier_loss", "none", "train on the Brier loss"),
        _loss("focal_loss", "none", "train on the focal loss"),
        _loss("mmce_loss", "none", "train on log loss plus MMCE"),
        Method("multicalibration", "post-processing", "none", "multicalibration"),
        Method("multiaccuracy", "post-processing", "none", "multiaccuracy"),
        _score_map("histogram", "none", "histogram binning"),
        _score_map("isotonic", "none", "isotonic regression"),
        _score_map("platt", "none", "Platt scaling"),
        _score_map("beta", "none", "beta calibration"),
        _score_map("temperature", "none", "temperature scaling"),
        _score_map("bbq", "none", "Bayesian binning into quantiles"),
        _score_map("enir", "none", "ensemble of near-isotonic regressions"),
        _score_map("platt_binner", "none", "Platt scaling, then binning"),
        Method("tune_worst_group", "in-processing", "validation", "tune for worst-group calibration"),
        _score_map("group_robust_calibrator", "validation", "one calibrator, fitted for the worst groups"),
        _loss("group_robust_xgboost", "training", "fairmon's group-robust booster", ("xgboost",)),
        _loss("brier_heuristic", "training", "up-weight the groups with the worst Brier score", ("xgboost",)),
        _loss("group_dro_mlp", "training", "group DRO on MMCE", ("mlp",)),
        _loss("group_dro_mlp_temperature", "training", "group DRO on MMCE, then temperature scaling", ("mlp",)),
        Method("reweighing", "pre-processing", "training", "make label and group independent", aim="independence"),
        Method("group_feature", "in-processing", "inference", "the group as a feature"),
        _score_map("per_group_calibrator", "inference", "a calibrator for each group"),
        _score_map("independence_thresholds", "inference", "thresholds that equalise selection rates", "independence"),
        _score_map("separation_thresholds", "inference", "thresholds that equalise error rates", "separation"),
    )
}


@dataclass(frozen=True)
class Alternative:
    """A way to look for a less discriminatory model. One that uses groups in training leans on their proxies."""

    group_data: GroupData
    description: str


ALTERNATIVES = {
    "all_features": Alternative("validation", "plain training on all features"),
    "dropped_features": Alternative("validation", "plain training on fewer features"),
    "other_settings": Alternative("validation", "plain training with other settings"),
    "reweighed_rows": Alternative("training", "training on rows weighted to make label and group independent"),
    "adjusted_scores": Alternative("training", "scores adjusted by estimates of group membership from the features"),
}


# All that retraining offers for a regression or multiclass model, in order of preference.
MEAN_METHODS = {
    method.name: method
    for method in (
        Method("refit", "in-processing", "none", "plain training on the features", ("xgboost",)),
        Method("per_group_recalibration", "post-processing", "inference", "a level and slope for each group", (), True),
        Method("recalibration", "post-processing", "none", "one new level and slope for everyone", (), True),
    )
}


def leans_on_proxies(method: str) -> bool:
    return method in ALTERNATIVES and ALTERNATIVES[method].group_data == "training"


def allowed(group_data: str, model: Any = "xgboost") -> list[Method]:
    """The methods for `model` that need no more group data than this."""
    if group_data not in GROUP_DATA:
        raise InputError(f"group_data: {group_data!r} is not known. {suggestion(group_data, GROUP_DATA)}")
    check_model(model)
    levels = GROUP_DATA[: GROUP_DATA.index(group_data) + 1]
    return [method for method in METHODS.values() if method.group_data in levels and method.supports(model)]


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no intervention {name!r}. {suggestion(name, METHODS)}")
    return METHODS[name]


def check_model(model: Any) -> None:
    if isinstance(model, str) and model not in (*MODELS, "scores"):
        raise InputError(f"model: {model!r} is not known. {suggestion(model, (*MODELS, 'scores'))}")
