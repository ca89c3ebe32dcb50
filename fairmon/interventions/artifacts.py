"""Saved models: JSON and the boosting libraries' own formats. Loading one runs no code from it."""

import json
from dataclasses import fields, is_dataclass
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import xgboost as xgb
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from fairmon.errors import InputError
from fairmon.interventions.base import Intervention
from fairmon.interventions.booster import GroupRobustXGBClassifier
from fairmon.interventions.calibrated import CalibratedClassifier, GroupCalibrator, GroupRobustCalibrator
from fairmon.interventions.calibrators import Line, Sigmoid, Steps
from fairmon.interventions.external import LoggedScores, NativeModel, as_classifier, library_of
from fairmon.interventions.features import Design, Features
from fairmon.interventions.groups import FittedGroups
from fairmon.interventions.means import Link, Recalibration, Refit
from fairmon.interventions.multicalibration import LinearResidual, MulticalibratedClassifier, ScoreUpdate, TreeResidual
from fairmon.interventions.network import GroupRobustMLPClassifier, PlainMLPClassifier
from fairmon.interventions.preprocessing import GroupFeatureClassifier, ReweighedClassifier
from fairmon.interventions.thresholds import GroupThresholdClassifier
from fairmon.interventions.trees import BrierHeuristicXGBClassifier, PlainXGBClassifier, TreeModel
from fairmon.interventions.tuning import AccuracyTunedClassifier, WorstGroupTunedClassifier

FORMAT, OLDEST_FORMAT = 3, 2
# All that a file can ask to have built, by the name that it has in files. Renaming a class must not change that name.
_KINDS: dict[str, Any] = {
    "AccuracyTunedClassifier": AccuracyTunedClassifier,
    "BrierHeuristicXGBClassifier": BrierHeuristicXGBClassifier,
    "CalibratedClassifier": CalibratedClassifier,
    "Design": Design,
    "Features": Features,
    "GroupCalibrator": GroupCalibrator,
    "GroupFeatureClassifier": GroupFeatureClassifier,
    "GroupRobustCalibrator": GroupRobustCalibrator,
    "GroupRobustMLPClassifier": GroupRobustMLPClassifier,
    "GroupRobustXGBClassifier": GroupRobustXGBClassifier,
    "GroupThresholdClassifier": GroupThresholdClassifier,
    "Line": Line,
    "Link": Link,
    "LoggedScores": LoggedScores,
    "MulticalibratedClassifier": MulticalibratedClassifier,
    "NativeModel": NativeModel,
    "PlainMLPClassifier": PlainMLPClassifier,
    "PlainXGBClassifier": PlainXGBClassifier,
    "Recalibration": Recalibration,
    "Refit": Refit,
    "ReweighedClassifier": ReweighedClassifier,
    "Sigmoid": Sigmoid,
    "Steps": Steps,
    "WorstGroupTunedClassifier": WorstGroupTunedClassifier,
    "Groups": FittedGroups,
    "Linear": LinearResidual,
    "Tree": TreeResidual,
    "Update": ScoreUpdate,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def save_model(model: Any, path: Path | str) -> None:
    """Write `path`, and beside it NAME.fairmon.json and any base model.

    `model` is a fitted intervention, or a LightGBM or XGBoost model. Where it is nothing but trees, `path` loads in
    plain XGBoost or LightGBM. Otherwise `path` does not, so that no one serves a base model without its calibrator.
    """
    path, model = Path(path), model if isinstance(model, Recalibration | Refit) else as_classifier(model)
    if path.is_dir():
        raise InputError(f"{path}: name a file such as model.json.")
    _refuse_shared_manifest(path)
    if isinstance(model, Intervention):
        check_is_fitted(model, "classes_")
    files: dict[str, bytes] = {}
    core = model
    while getattr(core, "intervention", "") in ("tune_accuracy", "tune_worst_group", "reweighing"):
        core = core.estimator_
    is_native = isinstance(core, TreeModel | NativeModel)
    state = _encode(model, files, is_native)
    if not is_native:
        files[""] = json.dumps({"fairmon": FORMAT, "load_with": "fairmon.interventions.load_model"}).encode()
    digests = {suffix: sha256(content).hexdigest() for suffix, content in files.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    for suffix, content in files.items():
        _part(path, suffix).write_bytes(content)
    _manifest(path).write_text(json.dumps({"format": FORMAT, "files": digests, "model": state}), encoding="utf-8")


def load_model(path: Path | str) -> Any:
    """The fitted classifier that `save_model` wrote, such as an `artifact` of the table `models`."""
    path = Path(path)
    if not (path.is_file() and _manifest(path).is_file()):
        raise InputError(f"A saved model needs both {path} and {_manifest(path).name} beside it.")
    try:
        manifest = json.loads(_manifest(path).read_text(encoding="utf-8"))
        if not OLDEST_FORMAT <= manifest["format"] <= FORMAT:
            raise InputError(f"{path} has format {manifest['format']}, and this fairmon reads up to format {FORMAT}.")
        files = {}
        for suffix, digest in manifest["files"].items():
            part = _part(path, suffix)
            files[suffix] = part.read_bytes() if part.is_file() else b""
            if sha256(files[suffix]).hexdigest() != digest:
                raise InputError(f"{part} is missing, or is not the file that was saved with {_manifest(path).name}.")
        model = _decode(manifest["model"], files)
        if manifest["format"] == OLDEST_FORMAT and isinstance(model, Intervention):
            # Its base model was given dense copies of sparse rows in the fit, and so must be now.
            model.densifies_ = True
        return model
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{_manifest(path)} is damaged, or is not a fairmon model.") from error


def _manifest(path: Path) -> Path:
    return path.with_suffix(".fairmon.json")


def _refuse_shared_manifest(path: Path) -> None:
    """model.v1 and model.v2 would share model.fairmon.json, and the first would load as the second."""
    if _manifest(path).is_file():
        digests = _manifest(path).read_text(encoding="utf-8", errors="replace")
        for other in path.parent.iterdir():
            is_namesake = other.stem == path.stem and other.name != path.name and other.is_file()
            if is_namesake and sha256(other.read_bytes()).hexdigest() in digests:
                raise InputError(f"{path} would replace the model saved as {other.name}. Name it {path.name}.json.")


def _part(path: Path, suffix: str) -> Path:
    return path.with_suffix(suffix) if suffix else path


def _encode(value: Any, files: dict[str, bytes], is_native: bool) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, files, is_native) for name, item in items.items()}

    if value is None or isinstance(value, str | int | float | np.generic):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple):
        return [_encode(item, files, is_native) for item in value]
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist(), "dtype": value.dtype.str}
    if type(value).__name__ == "Booster":
        library = library_of(value)
        suffix = "" if is_native else {"xgboost": ".xgboost.json", "lightgbm": ".lightgbm.txt"}[library]
        files[suffix] = bytes(value.save_raw("json")) if library == "xgboost" else value.model_to_string().encode()
        return {library: suffix}
    if type(value) not in _NAMES:
        raise InputError(
            f"{type(value).__name__} cannot be saved without pickle. fairmon saves its own estimators, "
            "and LightGBM and XGBoost models."
        )
    if is_dataclass(value):
        return {"kind": _NAMES[type(value)], "params": each({f.name: getattr(value, f.name) for f in fields(value)})}
    params = {name: _as_setting(item) for name, item in value.get_params(deep=False).items()}
    fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
    return {"kind": _NAMES[type(value)], "params": each(params), "fitted": each(fitted)}


def _as_setting(value: Any) -> Any:
    """A parameter as it is saved. A foreign or frozen base model is kept once, as the fitted `estimator_`."""
    if isinstance(value, list | tuple):
        return [item for item in map(_as_setting, value) if item is not None]
    is_foreign = isinstance(value, FrozenEstimator) or (hasattr(value, "fit") and type(value) not in _NAMES)
    if isinstance(value, Intervention):
        return clone(value)
    return None if is_foreign or isinstance(value, np.random.RandomState) else value


def _decode(value: Any, files: dict[str, bytes]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, files) for name, item in items.items()}

    if isinstance(value, list):
        return [_decode(item, files) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return each(value["dict"])
    if "array" in value:
        return np.array(value["array"], value["dtype"])
    if "xgboost" in value:
        return xgb.Booster(model_file=bytearray(files[value["xgboost"]]))
    if "lightgbm" in value:
        return import_module("lightgbm").Booster(model_str=files[value["lightgbm"]].decode())
    built = _KINDS[value["kind"]](**each(value["params"]))
    vars(built).update({name: item for name, item in each(value.get("fitted", {})).items() if name.endswith("_")})
    # A foreign or frozen base model was saved once, as the fitted one. None alone stands for the default trees.
    if getattr(built, "estimator", True) is None and not isinstance(
        getattr(built, "estimator_", None), TreeModel | None
    ):
        built.estimator = FrozenEstimator(built.estimator_)
    elif getattr(built, "candidates", None) == [] and hasattr(built, "estimator_"):
        built.candidates = [FrozenEstimator(built.estimator_)]
    return built
