"""Models that fairmon did not train: logged scores, and LightGBM or XGBoost models."""

from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost as xgb
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from fairmon.errors import InputError
from fairmon.interventions.features import as_table
from fairmon.metrics.arrays import Floats
from fairmon.metrics.inputs import as_probabilities
from fairmon.text import listing


class LoggedScores(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for a model that cannot be loaded: X is the one column of its scores."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def predict_proba(self, X: Any) -> Floats:
        scores = as_score_column(X)[:, 0]
        return np.column_stack([1 - scores, scores])


class NativeModel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted LightGBM or XGBoost `Booster`. Columns are found by name, and text is read as categories."""

    group_data = "none"

    def __init__(self, booster: Any, classes: Any = (0, 1)) -> None:
        self.booster = booster
        self.classes = classes

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self.classes)

    def predict_proba(self, X: Any) -> Floats:
        X = with_categories(self.booster, self._in_order(as_table(X)))
        found = self.booster.inplace_predict(X) if library_of(self.booster) == "xgboost" else self.booster.predict(X)
        if found.ndim != 1 or not np.all((found >= 0) & (found <= 1)):
            raise InputError("The model must give one probability for each row. Train it with a binary objective.")
        return np.column_stack([1 - found.astype(np.float64), found])

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.classes_[(self.predict_proba(X)[:, 1] > 0.5).astype(int)])

    def _in_order(self, X: Any) -> Any:
        is_xgboost = library_of(self.booster) == "xgboost"
        names = self.booster.feature_names if is_xgboost else self.booster.feature_name()
        if not isinstance(X, pd.DataFrame) or not names or names[0] == "Column_0":
            return X
        # LightGBM stores a space in a name as an underscore.
        columns = {str(name) if is_xgboost else str(name).replace(" ", "_"): name for name in X.columns}
        if missing := [name for name in names if name not in columns]:
            raise InputError(f"X lacks the feature(s) {listing(missing)}.")
        return X[[columns[name] for name in names]]


def as_classifier(model: Any) -> Any:
    """A fitted model as something with `predict_proba`. LightGBM's and XGBoost's also become fit to save."""
    library = library_of(model)
    if library not in ("lightgbm", "xgboost"):
        if not hasattr(model, "predict_proba"):
            raise InputError(f"Expected a fitted classifier with predict_proba, not {type(model).__name__}.")
        return model
    if not hasattr(model, "fit"):
        return NativeModel(model)
    if library == "lightgbm":
        return NativeModel(model.booster_, model.classes_.tolist())
    booster = model.get_booster()
    best = booster.attr("best_iteration")
    return NativeModel(booster if best is None else booster[: int(best) + 1], model.classes_.tolist())


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def with_categories(model: Any, X: Any) -> Any:
    """LightGBM and XGBoost take text only as categories. Any other model gets X as it is."""
    if not isinstance(X, pd.DataFrame) or library_of(model) not in ("lightgbm", "xgboost"):
        return X
    X = X.astype(dict.fromkeys(X.select_dtypes(["object", "string"]).columns, "category"))
    if isinstance(model, xgb.Booster):
        # XGBoost refuses a category that it has not seen.
        for name, known in model.get_categories(export_to_arrow=True).to_arrow() or ():
            if known is not None:
                X[name] = X[name].astype("category").cat.set_categories(known.to_pylist())
    return X


def as_score_column(X: Any) -> Floats:
    array = np.asarray(X)
    if array.ndim == 2 and array.shape[1] != 1:
        raise InputError(f"X must be the one column of logged scores, and has {array.shape[1]} columns.")
    return as_probabilities(array.ravel())[:, None]
