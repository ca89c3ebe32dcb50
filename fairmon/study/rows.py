"""The rows that a study runs on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.read_spec import ReadSpec
from fairmon.config.spelling import loose
from fairmon.errors import InputError
from fairmon.ingest.fates import RowCount
from fairmon.ingest.sample import read_rows
from fairmon.interventions.features import Features
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.people import number_people
from fairmon.text import listing

FEWEST_ROWS, FEWEST_OF_EACH_CLASS = 200, 25


@dataclass(frozen=True)
class StudyRows:
    features: pd.DataFrame
    labels: Floats
    groups: pd.DataFrame
    weights: Floats
    people: Ints  # one person's rows stay on one side of every split
    counts: list[RowCount]
    notes: list[str]
    scores: Floats  # those of the model in use, or zeros


def read_study_rows(
    data: Any, spec: ReadSpec, features: Sequence[str], exclude: Sequence[str], max_rows: int, seed: int
) -> StudyRows:
    """With no `features`, every column that has no role and is no id is one."""
    if spec.covariates:
        raise InputError("A study compares whole, known groups. It takes no controls and no group probabilities.")
    roles = [loose(name) for name in (spec.label, *spec.groups, spec.weight, spec.person) if name]
    for name in features:
        if loose(name) in roles:
            raise InputError(f"feature: {name!r} is the label, a group, the weight or the person, so it cannot be one.")
        if spec.score and loose(name) == loose(spec.score):
            raise InputError(f"feature: {name!r} is the score that the models are compared with, so it cannot be one.")
    read = read_rows(
        data, spec, features, all_others=not features, exclude=exclude, needs_label=True, most=max_rows, seed=seed
    )
    logged, inputs, notes = read.sample.logged, read.sample.features, list(read.notes)
    labels, weights = (logged[name].to_numpy(np.float64) for name in ("label", "weight"))
    _check_size(labels)
    if not features and (ids := [name for name, column in inputs.items() if _is_id(column)]):
        inputs = inputs.drop(columns=ids)
        notes.append(f"Left out as ids, since no two rows share a value: {listing(ids)}.")
    if not inputs.shape[1]:
        raise InputError("No column is left to serve as a feature.")
    # Text as categories is several times quicker to encode, and it is encoded for every fit.
    text = [name for name, column in inputs.select_dtypes(["object", "string"]).items() if _is_words(column)]
    return StudyRows(
        features=inputs.astype(dict.fromkeys(text, "category")),
        labels=labels,
        groups=read.sample.groups,
        weights=weights / weights.mean(),
        people=number_people(logged["person"]),
        counts=read.rows,
        notes=notes,
        scores=logged["score"].to_numpy(np.float64),
    )


def _check_size(labels: Floats) -> None:
    if len(labels) < FEWEST_ROWS or min(labels.sum(), (1 - labels).sum()) < FEWEST_OF_EACH_CLASS:
        raise InputError(
            f"A study needs {FEWEST_ROWS} labelled rows and {FEWEST_OF_EACH_CLASS} of each label. "
            f"There are {len(labels):,}, of which {int(labels.sum()):,} are positive."
        )


def _is_id(column: pd.Series) -> bool:
    could_be = pd.api.types.is_integer_dtype(column) or pd.api.types.is_string_dtype(column)
    is_whole = pd.api.types.is_float_dtype(column) and bool((column % 1 == 0).all())
    return bool((could_be or is_whole) and column.is_unique)


def _is_words(column: pd.Series) -> bool:
    return Features.learn(column.to_frame("x")).categories["x"] is not None
