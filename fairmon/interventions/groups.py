"""Each row's group, from one column or several."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.spelling import value_key
from fairmon.errors import InputError
from fairmon.metrics.arrays import Ints
from fairmon.text import listing


@dataclass(frozen=True)
class FittedGroups:
    """The groups that a fit saw. Missing values form a group of their own, whose key is empty."""

    values: dict[str, list[str]]  # for each attribute
    cells: list[list[int]]  # the crossings of all attributes, as positions in `values`

    @classmethod
    def learn(cls, sensitive_features: Any) -> "FittedGroups":
        frame = group_frame(sensitive_features)
        values = {name: sorted(set(_keys(column)[1])) for name, column in frame.items()}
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
            index, keys = _keys(column)
            codes.append(np.asarray(pd.Index(known).get_indexer(keys)[index], np.int64))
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
    columns = (_keys(column) for _, column in group_frame(sensitive_features).items())
    return np.any([(np.array(keys) != "")[index] for index, keys in columns], axis=0)


def group_frame(sensitive_features: Any) -> pd.DataFrame:
    given = sensitive_features.to_pandas() if hasattr(sensitive_features, "to_pandas") else sensitive_features
    frame = pd.DataFrame(given).rename(columns=str).reset_index(drop=True)
    if not frame.shape[1] or frame.columns.has_duplicates:
        raise InputError("sensitive_features must be one column, or several with different names.")
    return frame


def _is_unnamed(names: Any) -> bool:
    return all(name.isdigit() for name in names)


def _keys(column: pd.Series) -> tuple[Ints, list[str]]:
    index, distinct = pd.factorize(column)
    return index, [*map(value_key, distinct), *([""] if (index < 0).any() else [])]
