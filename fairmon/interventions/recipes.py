"""How each name in the catalogue is put together."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from fairmon.config.methods import METHODS, allowed, check_model, method_named
from fairmon.errors import InputError, suggestion
from fairmon.interventions.base import Intervention
from fairmon.interventions.booster import GroupRobustXGBClassifier
from fairmon.interventions.calibrated import CalibratedClassifier, GroupCalibrator, GroupRobustCalibrator
from fairmon.interventions.calibrators import CALIBRATORS
from fairmon.interventions.external import LoggedScores
from fairmon.interventions.multicalibration import MulticalibratedClassifier
from fairmon.interventions.network import GroupRobustMLPClassifier, PlainMLPClassifier
from fairmon.interventions.preprocessing import GroupFeatureClassifier, ReweighedClassifier
from fairmon.interventions.thresholds import GroupThresholdClassifier
from fairmon.interventions.trees import BrierHeuristicXGBClassifier, PlainXGBClassifier
from fairmon.interventions.tuning import AccuracyTunedClassifier, WorstGroupTunedClassifier
from fairmon.text import listing

Params = dict[str, Any]

GRIDS: dict[str, list[Params]] = {
    "xgboost": [{"max_depth": depth} for depth in (3, 6, 9)],
    "mlp": [{"hidden_units": 64}, {"hidden_units": 16}, {"hidden_units": 64, "weight_decay": 1.0}],
}
_OWN_LOSS: dict[str, type[Intervention]] = {
    "group_robust_xgboost": GroupRobustXGBClassifier,
    "brier_heuristic": BrierHeuristicXGBClassifier,
    "group_dro_mlp": GroupRobustMLPClassifier,
}
_WRAPPERS: dict[str, tuple[type[Intervention], Params]] = {
    **{name: (CalibratedClassifier, {"method": name}) for name in CALIBRATORS},
    "multicalibration": (MulticalibratedClassifier, {"update": "additive"}),
    "multiaccuracy": (MulticalibratedClassifier, {"update": "multiplicative"}),
    "group_robust_calibrator": (GroupRobustCalibrator, {}),
    "reweighing": (ReweighedClassifier, {}),
    "group_feature": (GroupFeatureClassifier, {}),
    "per_group_calibrator": (GroupCalibrator, {}),
    "independence_thresholds": (GroupThresholdClassifier, {"constraint": "independence"}),
    "separation_thresholds": (GroupThresholdClassifier, {"constraint": "separation"}),
}


def build(
    name: str, *, model: Any = "xgboost", params: Mapping[str, Any] | None = None, random_state: int | None = 0
) -> Intervention:
    """An unfitted estimator.

    `model` is "xgboost", "mlp", "scores" (X is then the one column of logged scores) or any scikit-learn classifier.
    `params` set the base model: XGBoost's parameters, or the network's settings.
    """
    check_model(model)
    if not method_named(name).supports(model):
        base = repr(model) if isinstance(model, str) else "a classifier of your own"
        choices = listing((method.name for method in allowed("inference", model)), most=len(METHODS))
        raise InputError(f"The intervention {name!r} does not work with {base}. These do: {choices}.")
    return _assemble(name, model, dict(params or {}), random_state)


def set_tolerance(estimator: Intervention, tolerance: float | None) -> None:
    """Give a method that has ceilings, or its base model, this tolerance in place of the default one."""
    unset = [name for name, value in estimator.get_params().items() if name.endswith("tolerance") and value is None]
    estimator.set_params(**dict.fromkeys(unset, tolerance))


def _assemble(name: str, model: Any, params: Params, random_state: int | None) -> Intervention:
    estimator: Intervention
    if name in _OWN_LOSS:
        estimator = _configured(_OWN_LOSS[name](), params)
    elif name == "group_dro_mlp_temperature":
        estimator = CalibratedClassifier(_configured(GroupRobustMLPClassifier(), params), method="temperature")
    elif name.endswith("_loss"):
        estimator = base_model(model, params | {"loss": name.removesuffix("_loss")})
    elif name in _WRAPPERS:
        kind, settings = _WRAPPERS[name]
        estimator = kind(estimator=base_model(model, params), **settings)
    else:
        tuned = AccuracyTunedClassifier if name == "tune_accuracy" else WorstGroupTunedClassifier
        estimator = tuned(grid_of(model, params))
    estimator.random_state = random_state
    return estimator


def grid_of(model: Any, params: Params) -> list[Any]:
    """The candidates of a tuning method. What `params` fixes is not tuned."""
    points = [point | params for point in GRIDS[model]] if isinstance(model, str) else [params]
    return [base_model(model, point) for k, point in enumerate(points) if point not in points[:k]]


def base_model(model: Any, params: Params) -> Any:
    if not isinstance(model, str):
        return clone(model).set_params(**params) if params else model
    if model == "scores":
        if params:
            raise InputError("params: logged scores have no base model to set.")
        return LoggedScores()
    return _configured(PlainXGBClassifier() if model == "xgboost" else PlainMLPClassifier(), params)


def _configured(estimator: Intervention, params: Params) -> Any:
    known = estimator.get_params()
    others = {name: value for name, value in params.items() if name not in known}
    if others and "xgb_params" not in known:
        name = next(iter(others))
        raise InputError(f"params: the network has no setting {name!r}. {suggestion(name, known)}")
    estimator.set_params(**{name: value for name, value in params.items() if name in known})
    return estimator.set_params(xgb_params=params.get("xgb_params", {}) | others) if others else estimator
