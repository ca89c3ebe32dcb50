"""Saved models: two JSON files and no pickle."""

import json
from pathlib import Path

import numpy as np

from fairmon.errors import InputError
from fairmon.interventions.base import GroupRobustClassifier
from fairmon.interventions.booster import GroupRobustXGBClassifier
from fairmon.interventions.features import Features
from fairmon.interventions.network import GroupRobustMLPClassifier

FORMAT = 1
_ESTIMATORS = {kind.intervention: kind for kind in (GroupRobustXGBClassifier, GroupRobustMLPClassifier)}


def _manifest(path: Path) -> Path:
    return path.with_suffix(".fairmon.json")


def save_model(model: GroupRobustClassifier, path: Path | str) -> None:
    """Write `path` (for the booster, a plain XGBoost model), and beside it what fairmon needs to load it."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    model._write(path)
    manifest = {
        "format": FORMAT,
        "intervention": model.intervention,
        "parameters": model.get_params(),
        "classes": model.classes_.tolist(),
        "features": model.features_.categories,
    }
    _manifest(path).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def load_model(path: Path | str) -> GroupRobustClassifier:
    """The fitted estimator behind an `artifact` of the table `models`."""
    path = Path(path)
    if not (path.is_file() and _manifest(path).is_file()):
        raise InputError(f"A saved model needs both {path} and {_manifest(path).name} beside it.")
    manifest = json.loads(_manifest(path).read_text(encoding="utf-8"))
    if manifest["format"] > FORMAT:
        raise InputError(f"{path} was saved by a newer fairmon. Upgrade to load it.")
    model: GroupRobustClassifier = _ESTIMATORS[manifest["intervention"]](**manifest["parameters"])
    model.classes_, model.features_ = np.array(manifest["classes"]), Features(manifest["features"])
    model._read(path)
    return model
