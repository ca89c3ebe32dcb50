"""A user's own training function."""

import inspect
import logging
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from fairmon.config.retrain import Retrain
from fairmon.errors import InputError, OperationalError, suggestion
from fairmon.interventions import as_classifier
from fairmon.metrics.arrays import Floats

logger = logging.getLogger("fairmon")


class TrainingFunction:
    """The function that `retrain.train` names. `folder` holds the configuration."""

    def __init__(self, retrain: Retrain, folder: Path) -> None:
        assert retrain.train
        self._retrain, self._name = retrain, retrain.train
        source, _, function = retrain.train.rpartition(":")
        path = folder / source if source.endswith(".py") else None
        if path and not path.is_file():
            raise InputError(f"retrain.train: there is no file {path}.")
        self._home = str(path.parent if path else folder)
        with self._as_users_code():
            names = runpy.run_path(str(path)) if path else vars(import_module(source))
        if not callable(names.get(function)):
            advice = suggestion(function, [key for key, value in names.items() if inspect.isfunction(value)], " ")
            raise InputError(f"retrain.train: {source} has no function {function}. {advice}".strip())
        self._function: Callable[..., Any] = names[function]
        self._wanted = inspect.signature(self._function).parameters
        if "sample_weight" not in self._wanted and not any(p.kind is p.VAR_KEYWORD for p in self._wanted.values()):
            raise InputError(f"retrain.train: {self._name} must take sample_weight, which favours recent rows.")

    @property
    def takes_groups(self) -> bool:
        return "sensitive_features" in self._wanted and self._retrain.group_data in ("training", "inference")

    def fit(self, X: pd.DataFrame, y: Floats, weights: Floats, groups: pd.DataFrame) -> Any:
        options = {"sample_weight": weights / weights.mean(), **self._retrain.params}
        if "sensitive_features" in self._wanted:
            options["sensitive_features"] = groups.copy() if self.takes_groups else None
        X = X.astype(dict.fromkeys(X.select_dtypes(["object", "string"]).columns, "category")).copy()
        with self._as_users_code():
            fitted = self._function(X, y.astype(int), **options)
        model = as_classifier(fitted, X)
        if getattr(model, "group_data", None) == "inference" and self._retrain.group_data != "inference":
            raise InputError(f"retrain.train: {self._name} returned a model that needs groups to predict.")
        return model

    @contextmanager
    def _as_users_code(self) -> Iterator[None]:
        """It can import its neighbours, what it prints is progress, and whatever it raises names its line."""
        sys.path.insert(0, self._home)
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if f.filename.startswith(self._home) and "site-packages" not in f.filename]
            place = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
            what = f"{self._name} raised {type(error).__name__}{place}"
            # The message can quote a row, so it goes to the log and no further.
            logger.error("%s: %s", what, error)
            raise OperationalError(f"{what}. The run's log has the message.") from None
        finally:
            sys.path.remove(self._home)
