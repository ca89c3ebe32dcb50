"""Each row's group, from one column or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.spelling import fold, value_key
from fairmon.errors import InputError
from fairmon.metrics.arrays import Ints
from fairmon.text import listing

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True)
class FittedGroups:
    """The groups that a fit saw. Missing values form a group of their own, whose key is empty."""

    values: dict[str, list[str]]  # for each attribute
    cells: list[list[int]]  # the crossings of all attributes, as positions in `values`

    @classmethod
    def learn(cls, sensitive_features: Any) -> "FittedGroups":
        frame = group_frame(sensitive_features)
        values = {name: sorted(set(map(value_key, _texts(column)[1]))) for name, column in frame.items()}
        codes = cls(values, []).by_attribute(frame)
        return cls(values, pd.DataFrame(dict(enumerate(codes))).drop_duplicates().to_numpy().tolist())

    def by_attribute(self, sensitive_features: Any) -> list[Ints]:
        """For each attribute, each row's position in `values`, or -1 for a value that the fit did not see."""
        frame = group_frame(sensitive_features)
        if set(self.values) <= set(frame.columns):
            frame = frame[list(self.values)]
        elif frame.shape[1] != len(self.values) or not (_is_unnamed(frame.columns) or _is_unnamed(self.values)):
            raise InputError(f"sensitive_features must hold {listing(self.values)}, not {listing(frame.columns)}.")
        codes = []
        for known, (_, column) in zip(self.values.values(), frame.items(), strict=True):
            index, texts = _texts(column)
            # A saved model may keep apart spellings that are one value today, so its own come first.
            code_of = {form(key): code for form in (value_key, str) for code, key in enumerate(known)}
            found = [code_of.get(fold(text), code_of.get(value_key(text), -1)) for text in texts]
            codes.append(np.array(found, np.int64)[index])
        return codes

    def crossed(self, sensitive_features: Any) -> Ints:
        """Each row's position in `cells`, or -1."""
        cells = pd.MultiIndex.from_arrays(np.transpose(self.cells))
        return np.asarray(cells.get_indexer(pd.MultiIndex.from_arrays(self.by_attribute(sensitive_features))), np.int64)


def partitions(sensitive_features: Any) -> list[Ints]:
    """Each row's group by each attribute and, last, by their crossing."""
    groups = FittedGroups.learn(sensitive_features)
    codes = groups.by_attribute(sensitive_features)
    return codes if len(codes) == 1 else [*codes, groups.crossed(sensitive_features)]


def rows_by_group(codes: Ints) -> dict[int, Ints]:
    return dict(pd.Series(codes).groupby(codes).indices)


def is_known(sensitive_features: Any) -> Any:
    """Whether a row has a value for any attribute."""
    columns = (_texts(column) for _, column in group_frame(sensitive_features).items())
    return np.any([np.array([value_key(text) != "" for text in texts])[index] for index, texts in columns], axis=0)


def as_frame(columns: Any) -> pd.DataFrame:
    """One column or several, from any library, with rows by position."""
    if isinstance(columns, Mapping):
        return pd.DataFrame({name: as_frame(column).iloc[:, 0] for name, column in columns.items()})
    if hasattr(columns, "to_pandas"):
        columns = columns.to_pandas()
    elif isinstance(columns, list | tuple) and not _is_rectangular(columns):
        columns = pd.Series(columns, dtype=object)
    return pd.DataFrame(list(columns) if isinstance(columns, tuple) else columns).reset_index(drop=True)


def _is_rectangular(rows: Sequence[Any]) -> bool:
    """Lists of different lengths, and sets, are each one value and not a row of several."""
    kinds = set(map(type, rows))
    if not any(issubclass(kind, _COLLECTIONS) for kind in kinds):
        return True
    return all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds) and len(set(map(len, rows))) == 1


def group_frame(sensitive_features: Any) -> pd.DataFrame:
    frame = as_frame(sensitive_features).rename(columns=str)
    if not frame.shape[1] or frame.columns.has_duplicates:
        raise InputError("sensitive_features must be one column, or several with different names.")
    return frame


def _is_unnamed(names: Any) -> bool:
    return all(name.isdigit() for name in names)


def _texts(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each row's position among the column's distinct values, as text. A gap is the empty text."""
    try:
        index, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists cannot be hashed
        index, distinct = pd.factorize(column.astype(object).map(_as_text, na_action="ignore"))
    return index, [*map(_as_text, distinct), *([""] if (index < 0).any() else [])]


def _as_text(value: Any) -> str:
    if isinstance(value, _COLLECTIONS):
        return str([str(item) for item in value if not pd.isna([item]).all()])
    return str(value)
