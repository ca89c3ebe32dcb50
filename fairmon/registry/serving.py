"""A registered model in a serving process. Nothing here opens a database, takes a lock or loads Prefect."""

import json
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from fairmon.config import load_project
from fairmon.config.bands import band_names, band_of_range, code_name
from fairmon.errors import InputError
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.decisions import is_above
from fairmon.registry.layout import MODEL_FILE, SERVING_FILE, pointer_file, version_folder
from fairmon.text import listing


@dataclass(frozen=True)
class DecisionRule:
    """How scores become decisions: 1 above `threshold` or, if not `rising`, 1 up to it."""

    threshold: float
    rising: bool = True

    def as_json(self) -> dict[str, Any]:
        return {"threshold": None if self == NO_RULE else self.threshold, "rising": self.rising}

    def decide(self, scores: Floats) -> Ints:
        return np.asarray(is_above(scores, self.threshold) == self.rising, np.int64)


# For amounts with no threshold, and for classes, of which the likeliest is the decision.
NO_RULE = DecisionRule(np.inf)


@dataclass(frozen=True)
class ServedModel:
    """A fitted estimator with the columns that it reads. `groups` is empty unless it needs them to predict."""

    version: int
    estimator: Any
    features: list[str]
    groups: list[str]
    rule: DecisionRule
    bands: dict[str, list[float]]  # the edges of those groups that the monitor cuts from a number
    task: str = "binary"
    classes: tuple[str, ...] = ()  # of a multiclass model, in the order of its probabilities

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """`X` is a table that holds `features` and `groups`, by name. A calibrator also takes the scores alone."""
        if self.task == "regression":
            raise InputError("A regression model has no probabilities. Its `predict` gives amounts.")
        return self._outputs(X, sensitive_features)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Decisions at the monitor's threshold. A regression model gives amounts, and a multiclass one its classes."""
        scores = self.scores(X, sensitive_features=sensitive_features)
        if self.task == "multiclass":
            return np.asarray(np.array(self.classes, object)[scores.argmax(axis=1)])
        return scores if self.task == "regression" else self.rule.decide(scores)

    def scores(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        """What to log: the probability of a 1, the amount, or a row of each class's probability."""
        outputs = self._outputs(X, sensitive_features)
        return outputs if self.task == "multiclass" else outputs[:, -1]

    def _outputs(self, X: Any, sensitive_features: Any) -> Floats:
        from fairmon.interventions.base import count_rows

        predict = self.estimator.predict_proba if self.task == "binary" else self.estimator.means
        X, sensitive_features = _as_rows(X, self.features), _as_rows(sensitive_features, self.groups)
        count_rows(X=X, sensitive_features=sensitive_features)
        table = _table(X, self.features)
        inputs = _columns(table, self.features)
        if not self.groups:
            return np.asarray(predict(inputs))
        groups = _columns(table if sensitive_features is None else _table(sensitive_features, self.groups), self.groups)
        fitted = {value for values in self.estimator.groups_.values.values() for value in values}
        groups = groups.assign(**{name: _in_bands(groups[name], self.bands[name], fitted) for name in self.bands})
        return np.asarray(predict(inputs, sensitive_features=groups))

    def save(self, folder: Path) -> None:
        from fairmon.interventions import save_model

        save_model(self.estimator, folder / MODEL_FILE)
        inputs = {"version": self.version, "features": self.features, "groups": self.groups, "bands": self.bands}
        outputs = self.rule.as_json() | {"task": self.task, "classes": self.classes}
        (folder / SERVING_FILE).write_text(json.dumps(inputs | outputs, indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> "ServedModel":
        """From a version's folder, wherever it was copied to."""
        from fairmon.interventions import load_model

        estimator, path = load_model(Path(folder, MODEL_FILE)), Path(folder, SERVING_FILE)
        try:
            saved = json.loads(path.read_text(encoding="utf-8"))
            rule = NO_RULE if saved["threshold"] is None else DecisionRule(saved["threshold"], saved["rising"])
            task, classes = saved.get("task", "binary"), tuple(saved.get("classes", ()))
            inputs = saved["features"], saved["groups"]
            return cls(saved["version"], estimator, *inputs, rule, saved["bands"], task, classes)
        except (FileNotFoundError, KeyError, ValueError) as error:
            raise InputError(f"{path} is missing or damaged.") from error


def load_promoted(project: Path | str = "fairmon.toml", monitor: str | None = None) -> ServedModel:
    """The promoted model. `project` is the configuration file, or the store's folder."""
    store, name = _locate(Path(project), monitor)
    version = promoted_version(store, name)
    if version is None:
        raise InputError(f"Monitor {name!r} has no promoted model. See `fairmon models`.")
    return ServedModel.load(version_folder(store, name, version))


def promoted_version(project: Path | str = "fairmon.toml", monitor: str | None = None) -> int | None:
    """The version that `load_promoted` would load, or None. It is cheap enough to poll."""
    try:
        return int(json.loads(pointer_file(*_locate(Path(project), monitor)).read_bytes())["version"])
    except FileNotFoundError:
        return None


def _locate(path: Path, monitor: str | None) -> tuple[Path, str]:
    if not path.is_dir():
        project = load_project(path)
        return project.store, project.one_monitor(monitor)
    names = sorted(folder.name for folder in (path / "models").glob("*/"))
    if monitor in names or (monitor is None and len(names) == 1):
        return path, monitor or names[0]
    if not names:
        raise InputError(f"{path} holds no models. Name a store's folder, or the configuration file.")
    raise InputError(f"Name the monitor. {path} holds models of {listing(names)}.")


def _as_rows(X: Any, names: list[str]) -> Any:
    """A dict with one value for each of `names` is one row. In a dict of columns, a lone value holds for every row."""
    if not isinstance(X, Mapping) or hasattr(X, "shape"):
        return X
    lengths = [len(X[name]) for name in names if is_list_like(X.get(name))]
    if not lengths and any(name in X for name in names):
        return [X]
    return {name: value if is_list_like(value) else [value] * max(lengths, default=1) for name, value in X.items()}


def _table(X: Any, names: list[str]) -> pd.DataFrame:
    """Columns without names are taken to be `names`, in that order. The model was fitted on dense rows."""
    from fairmon.interventions.features import as_dense
    from fairmon.interventions.groups import as_frame

    table = as_frame(as_dense(X))
    is_unnamed = len(getattr(X, "shape", ())) == 1 or isinstance(table.columns, pd.RangeIndex)
    return table.set_axis(names, axis=1) if is_unnamed and table.shape[1] == len(names) else table.rename(columns=str)


def _in_bands(values: pd.Series, edges: list[float], fitted_groups: set[str]) -> pd.Series:
    """As a monitor reads them. A code such as 8888 is one if the fit saw it as one, and a word stays as it is."""
    names = band_names(edges)
    index, distinct = pd.factorize(values)

    def group(value: Any, number: float) -> Any:
        if np.isnan(number):
            band = band_of_range(str(value), edges, starts=edges)
            return value if band is None else names[band]
        return code_name(number) if code_name(number) in fitted_groups else names[bisect_right(edges, number)]

    numbers = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").astype(float)
    return pd.Series(np.array([*map(group, distinct, numbers), None], object)[index], values.index)


def _columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    if missing := [name for name in names if name not in table.columns]:
        raise InputError(f"The model needs the column(s) {listing(missing)}.")
    return table[names]
