"""Feature tables with numbers, text, categories and gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.errors import InputError, listing
from fairmon.ingest.vocabulary import value_key

MAX_CATEGORIES = 1000


@dataclass(frozen=True)
class Features:
    """The columns that a model was fitted on. Those with no categories are numbers."""

    categories: dict[str, list[str] | None]

    @classmethod
    def learn(cls, X: Any) -> "Features":
        frame = _as_frame(X)
        return cls({name: _categories(frame[name]) for name in frame.columns})

    def encode(self, X: Any) -> pd.DataFrame:
        """Floats and categories in the fitted order. A category that training did not see is missing."""
        frame = _as_frame(X)
        if not hasattr(X, "columns") and frame.shape[1] == len(self.categories):
            frame.columns = list(self.categories)
        if missing := [name for name in self.categories if name not in frame.columns]:
            raise InputError(f"X lacks the feature(s) {listing(missing)}.")
        return pd.DataFrame({name: _encoded(frame[name], known) for name, known in self.categories.items()})


def _as_frame(X: Any) -> pd.DataFrame:
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if np.ndim(X) != 2 or not all(np.shape(X)):
        raise InputError(f"X must be a table with at least one row and one column, not of shape {np.shape(X)}.")
    frame = pd.DataFrame(X).infer_objects().rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f"X has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    return frame


def _categories(column: pd.Series) -> list[str] | None:
    if pd.api.types.is_numeric_dtype(column) or column.isna().all():
        return None
    counts = column.dropna().astype(str).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spellings: dict[str, str] = {}
    for text in counts.index[:MAX_CATEGORIES]:
        spellings.setdefault(value_key(text), text)
    return sorted(spellings.values())


def _encoded(column: pd.Series, categories: list[str] | None) -> Any:
    if categories is None:
        try:
            numbers = column.to_numpy(np.float32, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"Feature {column.name!r} held numbers in training. Now: {error}") from error
        return np.where(np.isinf(numbers), np.nan, numbers)
    code_of = {value_key(text): code for code, text in enumerate(categories)}
    index, distinct = pd.factorize(column)
    codes = np.array([*(code_of.get(value_key(value), -1) for value in distinct), -1])
    return pd.Categorical.from_codes(codes[index], categories)
