"""A user's model, and XGBoost's SHAP values from it or from trees fitted here."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import expit

from fairmon.config.spelling import value_key
from fairmon.errors import InputError
from fairmon.interventions.artifacts import load_model
from fairmon.interventions.base import Intervention, NeedsGroupsToPredict
from fairmon.interventions.external import (
    NativeModel,
    as_classifier,
    is_intact,
    scores_of,
    stored_categories,
    up_to_best_round,
)
from fairmon.interventions.features import with_ascii_categories
from fairmon.interventions.trees import TreeModel
from fairmon.metrics.arrays import Bools, Floats


@dataclass(frozen=True)
class Trees:
    """A booster, with its input for each of a case's rows."""

    booster: xgb.Booster
    inputs: pd.DataFrame
    logistic: bool = True
    start: Floats | None = None  # log-odds that the trees add to
    options: dict[str, Any] | None = None  # of every prediction, such as `missing`

    def _matrix(self, rows: Any) -> xgb.DMatrix:
        start = None if self.start is None else self.start[rows]
        inputs = self.inputs.iloc[rows].set_axis(self.booster.feature_names or range(self.inputs.shape[1]), axis=1)
        return xgb.DMatrix(inputs, base_margin=start, enable_categorical=True, **(self.options or {}))

    def predict(self, rows: Any) -> Floats:
        return np.asarray(self.booster.predict(self._matrix(rows), validate_features=False), np.float64)

    def attributions(self, rows: Any) -> Floats:
        """Row x feature. A row's values add up to its prediction minus a baseline, on the prediction's own scale."""
        found = self.booster.predict(self._matrix(rows), pred_contribs=True, validate_features=False)
        values, baseline = found[:, :-1].astype(np.float64), found[:, -1].astype(np.float64)
        if not self.logistic:
            return values
        # SHAP values are log-odds. The slope of the chord from the baseline turns them into probabilities.
        rise = values.sum(axis=1)
        rise = np.where(np.abs(rise) < 1e-6, 1e-6, rise)
        return np.asarray(values * ((expit(baseline + rise) - expit(baseline)) / rise)[:, None])

    @property
    def affordable_rows(self) -> int:
        """Exact SHAP values cost about 10 microseconds for each row and tree."""
        return int(np.clip(400_000 // max(self.booster.num_boosted_rounds(), 1), 1000, 10_000))


def fit_trees(
    inputs: pd.DataFrame,
    target: Floats,
    weight: Floats,
    training: Bools,
    stopping: Bools,
    *,
    logistic: bool = True,
    start: Floats | None = None,
) -> Trees:
    inputs = with_ascii_categories(inputs)
    plain = inputs.set_axis([f"f{k}" for k in range(inputs.shape[1])], axis=1)

    def matrix(rows: Bools, reference: xgb.DMatrix | None = None) -> xgb.DMatrix:
        further = {"weight": weight[rows], "base_margin": None if start is None else start[rows], "ref": reference}
        return xgb.QuantileDMatrix(plain[rows], target[rows], enable_categorical=True, **further)

    loss = {"objective": "binary:logistic", "eval_metric": "logloss"} if logistic else {}
    fitted = matrix(training)
    booster = xgb.train(
        {"max_depth": 4, "learning_rate": 0.25, "min_child_weight": 5, "lambda": 10, **loss},
        fitted,
        120,
        evals=[(matrix(stopping, fitted), "stopping")],
        callbacks=[xgb.callback.EarlyStopping(rounds=6, save_best=True, min_delta=1e-5 if logistic else 0)],
        verbose_eval=False,
    )
    return Trees(booster, inputs, logistic, start)


@dataclass(frozen=True)
class Model:
    classifier: Any
    features: list[str]
    gave_scores: bool = True  # false when the logged scores are not its own

    @classmethod
    def open(cls, model: Any, features: Sequence[str]) -> "Model":
        """`model` is a path or a fitted classifier. `features` serve when it does not name its own."""
        classifier = _load(Path(model)) if isinstance(model, str | PathLike) else as_classifier(model)
        names = getattr(classifier, "feature_names_in_", None)
        if isinstance(native := _core(classifier), NativeModel) and names is None:
            booster = native.booster
            names = booster.feature_names if isinstance(booster, xgb.Booster) else booster.feature_name()
        if names is None or names[0] == "Column_0":
            if not features:
                raise InputError("The model does not name its inputs. List them, in its order, with --feature.")
            return cls(_Unnamed(classifier), list(features))
        return cls(classifier, [str(name) for name in names])

    @property
    def takes_groups(self) -> bool:
        return isinstance(self.classifier, NeedsGroupsToPredict)

    def scores(self, features: pd.DataFrame, groups: pd.DataFrame) -> Floats:
        further = {"sensitive_features": groups} if self.takes_groups else {}
        try:
            return scores_of(self.classifier, self._prepared(features), **further)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"The model cannot score these rows: {str(error).splitlines()[0]}") from error

    @property
    def own_threshold(self) -> float:
        return float(getattr(self.classifier, "threshold", 0.5)) if isinstance(self.classifier, Intervention) else 0.5

    def trees(self, features: pd.DataFrame) -> Trees | None:
        """The XGBoost trees at the model's core, if it has them and they read these features."""
        core, features = _core(self.classifier), self._prepared(features)
        if isinstance(core, TreeModel) and list(core.features_.categories) == self.features:
            return Trees(core.booster_, with_ascii_categories(core.features_.encode(features)))
        if (booster := self._booster) is not None and booster.num_features() == len(self.features):
            settings = booster.save_config()
            if ":logistic" in settings and '"gblinear"' not in settings:
                return Trees(booster, core.prepared(features), options=core.options)
        return None

    @property
    def _booster(self) -> xgb.Booster | None:
        booster = getattr(_core(self.classifier), "booster", None)
        return booster if isinstance(booster, xgb.Booster) else None

    def _prepared(self, features: pd.DataFrame) -> pd.DataFrame:
        """A file's 7 is the model's category, whether that was 7 or "7"."""
        features = features[self.features]
        if (booster := self._booster) is None:
            return features
        for position, stored in stored_categories(booster).items():
            name = (booster.feature_names or self.features)[position]
            if name in features and is_intact(stored) and (known := stored.to_pylist()):
                code_of = {value_key(value): code for code, value in enumerate(known)}
                index, written = pd.factorize(features[name])
                codes = np.array([*(code_of.get(value_key(value), -1) for value in written), -1])
                features = features.assign(**{name: pd.Categorical.from_codes(codes[index], known)})
        return features


@dataclass(frozen=True)
class _Unnamed:
    """A classifier that was fitted on an array."""

    estimator_: Any

    def predict_proba(self, features: pd.DataFrame) -> Any:
        return self.estimator_.predict_proba(features.to_numpy(na_value=np.nan))


def _core(classifier: Any) -> Any:
    while isinstance(classifier, Intervention | _Unnamed) and hasattr(classifier, "estimator_"):
        classifier = classifier.estimator_
    return classifier


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if path.with_suffix(".fairmon.json").is_file():
        return load_model(path)
    content = path.read_bytes()
    if b"learner" not in content[:200] or not content.lstrip().startswith(b"{"):
        raise InputError(
            f"{path} is neither an XGBoost JSON model nor a saved fairmon model with its .fairmon.json beside it. "
            'Pickles are never loaded, since they can run code: use the model\'s save_model("model.json").'
        )
    try:
        booster = xgb.Booster(model_file=bytearray(content))
    except xgb.core.XGBoostError as error:
        raise InputError(f"{path} is damaged: XGBoost cannot load it.") from error
    return as_classifier(up_to_best_round(booster))
