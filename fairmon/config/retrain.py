"""The table [monitors.NAME.retrain]."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from fairmon.config.class_specs import checks_in_use
from fairmon.config.declaration import option
from fairmon.config.durations import DURATION, duration
from fairmon.config.extras import require
from fairmon.config.methods import GROUP_DATA, MEAN_METHODS, METHODS, GroupData, allowed
from fairmon.config.options import AuditSpec
from fairmon.config.programme import refuse_programme
from fairmon.config.spelling import loose
from fairmon.config.tasks import refuse_task
from fairmon.errors import InputError, suggestion
from fairmon.text import listing

FEWEST_ROWS = 100
_USUAL_LOSS = 0.01
# A refit chooses these, so that it predicts means.
_FIXED_PARAMS = ("objective", "base_score", "num_class", "eval_metric", "booster")
# These can move a score against the order of the base model's scores.
_NOT_MONOTONE = ("multicalibration", "multiaccuracy", "histogram", "bbq", "enir", "platt_binner")
# The checks on how often groups are approved. A search for an alternative answers their incidents.
APPROVAL_CHECKS = ("four_fifths", "independence", "unfavorable_ratio")


@dataclass(frozen=True, kw_only=True)
class Retrain:
    """How a monitor trains a new model."""

    features: tuple[str, ...] = option((), "The columns that a new model reads. No label and no group.")
    model: Literal["xgboost", "mlp", "scores"] | None = option(
        None, "The base model. The default is xgboost, or scores when there are no features. mlp needs the torch extra."
    )
    train: str | None = option(
        None, 'Your own training function, as "FILE.py:FUNCTION" or "MODULE:FUNCTION", in place of model.'
    )
    params: dict[str, Any] = option(
        {}, "XGBoost's parameters, the network's settings, or keyword arguments for your function."
    )
    group_data: GroupData = option("training", "The latest stage at which a model may see people's groups.")
    intervention: str = option(
        "auto",
        "The method. auto tries those that group_data allows, and picks one.",
        schema={"enum": ["auto", "custom", *METHODS, *MEAN_METHODS]},
    )
    alternatives: Literal["off", "no_proxies", "proxies"] = option(
        "off",
        "Whether an incident of four_fifths, independence or unfavorable_ratio starts a search for a less "
        "discriminatory model. no_proxies drops features and changes settings. proxies also trains models to lean on "
        "proxies for groups.",
    )
    min_rows: int = option(500, "How many complete labels since the onset retraining waits for.", ge=FEWEST_ROWS)
    cooldown: str = option(
        "7d", "The wait before another attempt, counted on the log's mature windows.", schema=DURATION
    )
    max_accuracy_loss: float = option(
        _USUAL_LOSS, "The most accuracy that a new model may lose. One point is 0.01.", gt=0, le=1
    )
    max_rmse_rise: float = option(
        _USUAL_LOSS,
        "For a regression model, in place of max_accuracy_loss: the most that the root mean squared error may rise, "
        "as a share of the logged scores' error.",
        gt=0,
        le=1,
    )
    max_auc_loss: float = option(0.01, "The most AUC that it may lose.", gt=0, le=1)
    promote: Literal["manual", "auto"] = option("manual", "auto promotes a model that passes the gate.")
    mlflow: str | None = option(None, "An MLflow tracking URI, to copy the registry to.")

    @property
    def base_model(self) -> str:
        """One of the values of `model`, or "custom" for a training function."""
        return "custom" if self.train else self.model or ("xgboost" if self.features else "scores")

    @property
    def pause(self) -> timedelta:
        return duration(self.cooldown, "retrain.cooldown")

    @property
    def methods(self) -> list[str]:
        """The interventions that these settings allow."""
        if self.train:
            found = [m for m in allowed(self.group_data, "xgboost") if m.stage == "post-processing"]
        else:
            found = allowed(self.group_data, self.base_model)
        barred = _NOT_MONOTONE if self.params.get("monotone_constraints") else ()
        names = [method.name for method in found if method.name not in barred]
        return ["custom", *names] if self.train else names

    @property
    def mean_methods(self) -> list[str]:
        """The same for a regression or multiclass model. The first is the default."""
        return [
            name
            for name, method in MEAN_METHODS.items()
            if method.supports(self.base_model) and method.group_data in ("none", self.group_data)
        ]

    def check_against(self, spec: AuditSpec) -> None:
        refuse_programme("retrain", vars(spec))
        duration(self.cooldown, "retrain.cooldown")
        if self.max_rmse_rise != _USUAL_LOSS and not spec.is_regression:
            raise InputError("retrain.max_rmse_rise is for a regression model. Set max_accuracy_loss.")
        if spec.task != "binary":
            self._check_means(spec)
            return
        if self.alternatives != "off":
            self._check_alternatives(spec)
        elif "calibration" not in spec.tolerances:
            raise InputError(
                "retrain: it starts on a calibration incident, so it needs the calibration check. "
                'To answer parity incidents, set alternatives = "no_proxies".'
            )
        self._check_model()
        self._check_features(spec)
        if self.intervention != "auto" and self.intervention not in self.methods:
            raise InputError(f"retrain.intervention: {self._why_not(self.intervention)}")

    def check_installed(self) -> None:
        if self.model == "mlp":
            require("torch", 'model = "mlp"')
        if self.mlflow:
            require("mlflow", "retrain.mlflow")

    def _check_means(self, spec: AuditSpec) -> None:
        """For a regression or multiclass model."""
        binary_only = {
            "retrain.alternatives": self.alternatives != "off",
            'retrain.model = "mlp"': self.model == "mlp",
            "retrain.train": self.train is not None,
            "retrain.params.monotone_constraints": spec.is_multiclass and "monotone_constraints" in self.params,
        }
        for what in (what for what, is_set in binary_only.items() if is_set):
            refuse_task(spec, what)
        if "calibration" not in checks_in_use(spec):
            raise InputError(
                "retrain: it starts on a calibration incident, so it needs scores, a label and the calibration check."
            )
        if spec.is_regression and self.max_accuracy_loss != _USUAL_LOSS:
            raise InputError("retrain.max_accuracy_loss cannot go with a regression model. Set max_rmse_rise.")
        if fixed := [name for name in _FIXED_PARAMS if name in self.params]:
            raise InputError(f"retrain.params: {listing(fixed)} cannot be set, since the refit must predict means.")
        self._check_model(len(spec.classes) or 1)
        self._check_features(spec)
        if self.intervention not in ("auto", *self.mean_methods):
            raise InputError(
                f"retrain.intervention: {self.intervention!r} cannot go with a {spec.task} model, model = "
                f"{self.base_model!r} and group_data = {self.group_data!r}. These can: {listing(self.mean_methods)}."
            )

    def _check_alternatives(self, spec: AuditSpec) -> None:
        group_data = "training" if self.alternatives == "proxies" else "validation"
        needs = {
            f"one of the checks {listing(APPROVAL_CHECKS)}": set(APPROVAL_CHECKS) & set(spec.tolerances),
            "a label, and scores that are probabilities": spec.label and spec.score and not spec.raw_score,
            'features, and model = "xgboost"': self.base_model == "xgboost",
            f"group_data = {group_data!r} or more": GROUP_DATA.index(self.group_data) >= GROUP_DATA.index(group_data),
            "labels for both decisions, so it cannot go with labels_for_decision": spec.labels_for_decision is None,
            "whole groups, so it cannot go with segments, controls or group probabilities": not (
                spec.segments or spec.covariates
            ),
        }
        for need, is_met in needs.items():
            if not is_met:
                raise InputError(f"retrain.alternatives: the search needs {need}.")

    def _check_model(self, n_scores: int = 1) -> None:
        if self.train is not None:
            if not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", self.train):
                raise InputError(f'retrain.train: write "FILE.py:FUNCTION" or "MODULE:FUNCTION", not {self.train!r}.')
            if self.model:
                raise InputError("retrain: give a model or a train function, not both.")
        if self.base_model != "scores" and not self.features:
            raise InputError('retrain.features: list at least one column, or set model = "scores".')
        if self.base_model == "scores" and len(self.features) not in (0, n_scores):
            wanted = (
                "at most the one column" if n_scores == 1 else "none, or each class's column in the classes' order,"
            )
            raise InputError(f'retrain.features: with model = "scores", name {wanted} to calibrate.')
        if self.base_model == "scores" and self.params:
            raise InputError("retrain.params: logged scores have no model to set. List features to train one.")
        signs = self.params.get("monotone_constraints")
        for name in signs if isinstance(signs, dict) else ():
            if name not in self.features:
                advice = suggestion(name, self.features)
                raise InputError(f"retrain.params.monotone_constraints: {name!r} is not a feature. {advice}")

    def _check_features(self, spec: AuditSpec) -> None:
        for k, feature in enumerate(self.features):
            if loose(feature) == loose(spec.label or ""):
                raise InputError(f"retrain.features: {feature!r} is the label.")
            if loose(feature) in map(loose, self.features[:k]):
                raise InputError(f"retrain.features: {feature!r} is listed twice.")
            if loose(feature) in map(loose, spec.groups):
                advice = (
                    'intervention = "group_feature" adds the groups itself'
                    if self.group_data == "inference" and spec.task == "binary"
                    else 'only model = "scores" predicts by group'
                    if self.group_data == "inference"
                    else f"with group_data = {self.group_data!r} the model must not need one to predict"
                )
                raise InputError(f"retrain.features: {feature!r} is a group, and {advice}.")

    def _why_not(self, name: str) -> str:
        if name in MEAN_METHODS:
            return f"{name!r} is for a regression or multiclass model."
        if name not in METHODS:
            return f"there is no intervention {name!r}. {suggestion(name, ['auto', *self.methods])}"
        if METHODS[name] not in allowed(self.group_data, "xgboost") + allowed(self.group_data, "mlp"):
            return f"{name!r} needs group_data = {METHODS[name].group_data!r}, and it is {self.group_data!r}."
        if name in _NOT_MONOTONE and self.params.get("monotone_constraints"):
            return f"{name!r} would break the monotone constraints."
        base = "a train function" if self.train else f"model = {self.base_model!r}"
        return f"{name!r} does not work with {base}. These do: {listing(self.methods, most=len(METHODS))}."


def is_name_of(model_version: str, number: int) -> bool:
    """Whether a log's model version gives a retrained model's number."""
    return model_version.lower() in (f"{number}", f"v{number}")


def retrained_model(number: int) -> str:
    """What a model of the registry is called. A "model version" is always a value of the log's own column."""
    return f"retrained model {number}"
