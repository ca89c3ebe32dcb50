"""Feature tables with numbers, text, categories and gaps."""

import logging
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairmon.config.spelling import value_key
from fairmon.errors import InputError
from fairmon.text import listing

MAX_CATEGORIES = 1000
_MAX_INDICATORS = 100
_FEW_VALUES, _STRAY_SHARE = 20, 0.2
logger = logging.getLogger("fairmon")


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


@dataclass(frozen=True)
class Design:
    """Features as a dense matrix: standardised numbers with a flag for each gap, and a column for each category."""

    features: Features
    centres: NDArray[np.float32]
    scales: NDArray[np.float32]
    gappy: NDArray[np.bool_]
    indicators: dict[str, list[int]]  # the commonest categories of each text column

    @classmethod
    def learn(cls, X: Any) -> "Design":
        features = Features.learn(X)
        frame = features.encode(X)
        numbers = frame.select_dtypes("number").astype(np.float64)
        codes = {name: column.cat.codes for name, column in frame.select_dtypes("category").items()}
        return cls(
            features,
            numbers.mean().fillna(0).to_numpy(np.float32),
            numbers.std().replace(0, 1).fillna(1).to_numpy(np.float32),
            numbers.isna().any().to_numpy(bool),
            {name: code[code >= 0].value_counts().index[:_MAX_INDICATORS].tolist() for name, code in codes.items()},
        )

    def encode(self, X: Any) -> NDArray[np.float32]:
        frame = self.features.encode(X)
        numbers = (frame.select_dtypes("number").to_numpy(np.float32) - self.centres) / self.scales
        flags = [frame[name].cat.codes.to_numpy()[:, None] == common for name, common in self.indicators.items()]
        parts = [np.nan_to_num(numbers).clip(-10, 10), np.isnan(numbers[:, self.gappy]), *flags]
        return np.hstack(parts, dtype=np.float32)


def with_ascii_categories(encoded: pd.DataFrame) -> pd.DataFrame:
    """XGBoost cuts other names short, and then takes one category for another."""
    encoded = encoded.copy(deep=False)
    for name, dtype in encoded.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and not "".join(dtype.categories).isascii():
            encoded[name] = encoded[name].cat.rename_categories(lambda x: x.encode("ascii", "namereplace").decode())
    return encoded


def as_table(X: Any) -> Any:
    """A pandas frame, a two-dimensional array or sparse rows."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif sparse.issparse(X):
        X = sparse.csr_matrix(X)
    elif not isinstance(X, pd.DataFrame):
        X = np.asarray(X)
    if X.ndim != 2:
        raise InputError(f"X must be a table, not of shape {X.shape}. Reshape your data to rows and columns.")
    if not all(X.shape):
        empty = "feature(s)" if X.shape[0] else "sample(s)"
        raise InputError(f"X has 0 {empty} (shape={X.shape}) while a minimum of 1 is required.")
    if any(dtype.kind == "c" for dtype in (X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype])):
        raise InputError("Complex data not supported.")
    return X


def as_dense(X: Any) -> Any:
    return X.toarray() if sparse.issparse(X) else X


def _as_frame(X: Any) -> pd.DataFrame:
    frame = pd.DataFrame(as_dense(X)).infer_objects().rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f"X has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    return frame


def _as_numbers(column: pd.Series) -> NDArray[np.float32]:
    """Numbers, true and false as 1 and 0, and times as days. Anything else is missing."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(np.float32, na_value=np.nan))
    index, distinct = pd.factorize(column)
    text = pd.Series(distinct.astype(str), dtype=object).str.strip()
    numbers = pd.to_numeric(text.str.lower().replace({"true": "1", "false": "0"}), errors="coerce")
    times = pd.to_datetime(text.where(numbers.isna()), errors="coerce", format="ISO8601", utc=True)
    days = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return np.asarray(np.append(numbers.fillna(days), np.nan)[index], np.float32)


def _is_numeric(column: pd.Series) -> bool:
    """Text counts when it is true and false, or many numbers or times with a stray word at most."""
    values = column.dropna()
    if not len(values):
        return True
    kind = pd.api.types.infer_dtype(values)
    if kind not in ("string", "mixed", "mixed-integer"):
        return kind not in ("categorical", "period", "interval", "time", "timedelta64", "bytes")
    words = {str(value).strip().lower() for value in values.unique()}
    if words & {"true", "false"}:
        return words <= {"true", "false", "0", "1", "0.0", "1.0"}
    is_code = any(re.match(r"0\d", word) for word in words)
    return len(words) > _FEW_VALUES and not is_code and bool(np.isnan(_as_numbers(values)).mean() <= _STRAY_SHARE)


def _categories(column: pd.Series) -> list[str] | None:
    if _is_numeric(column):
        return None
    seen = column.value_counts()
    counts = seen[seen > 0].groupby(str).sum().sort_values(ascending=False, kind="stable")
    if len(counts) > MAX_CATEGORIES:
        message = "Feature %r has %d different texts. Only the commonest %d are used, as categories."
        logger.warning(message, column.name, len(counts), MAX_CATEGORIES)
    spellings: dict[str, str] = {}
    for text in counts.index[:MAX_CATEGORIES]:
        spellings.setdefault(value_key(text), text)
    return sorted(spellings.values())


def _encoded(column: pd.Series, categories: list[str] | None) -> Any:
    if categories is None:
        numbers, n_given = _as_numbers(column), column.count()
        if n_given > _FEW_VALUES and np.isnan(numbers).all():
            raise InputError(f"Feature {column.name!r} held numbers in training, and holds none now.")
        return np.where(np.isinf(numbers), np.nan, numbers)
    index, distinct = pd.factorize(column)
    values, code_of = list(map(str, distinct.tolist())), {text: code for code, text in enumerate(categories)}
    if respelled := [value for value in values if value not in code_of]:
        by_key = {value_key(text): code for text, code in code_of.items()}
        code_of |= {value: by_key.get(value_key(value), -1) for value in respelled}
    return pd.Categorical.from_codes(np.array([*map(code_of.get, values), -1])[index], categories)
