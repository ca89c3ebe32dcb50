"""Features that are a group, or the label, under another name."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.options import AuditSpec
from fairmon.ingest.sample import Sample
from fairmon.interventions.features import Features
from fairmon.metrics.arrays import Ints
from fairmon.metrics.people import number_people
from fairmon.monitor.samples import class_scores

_MOST_PEOPLE, _FEWEST_ON_EACH_SIDE = 20_000, 50
# Each person on the wrong side makes two borders, so about one in fifty may be.
_BORDERS_PER_MEMBER = 0.04


def copies_of_groups(rows: Sample, spec: AuditSpec) -> dict[str, str]:
    """Each feature that by itself tells who is in some group, with that group's attribute."""
    return dict(_copies(rows, rows.features, rows.groups, lambda value: value not in spec.unknown_values))


def copies_of_label(rows: Sample, names: Sequence[str], spec: AuditSpec) -> list[str]:
    """Of labelled rows. If the logged scores tell the label too, the task is that easy."""
    label = rows.logged["label"]
    classes = (label > label.median() if spec.is_regression else label).to_frame()
    if not (found := [name for name, _ in _copies(rows, rows.features[list(names)], classes)]):
        return []
    scores = pd.DataFrame(class_scores(rows)) if spec.is_multiclass else rows.logged[["score"]]
    return [] if any(_copies(rows, scores.rename(columns=str), classes)) else found


def _copies(
    rows: Sample, features: pd.DataFrame, columns: pd.DataFrame, counts: Callable[[Any], bool] = lambda _: True
) -> Iterator[tuple[str, str]]:
    """In the order of a copy, rows of one value stand together. That finds codes, flags, and a band's number."""
    one_row_each = np.unique(number_people(rows.logged["person"]), return_index=True)[1]
    # Shuffled, since a table that is sorted by group would keep members together wherever a feature ties.
    chosen = np.random.default_rng(0).permutation(one_row_each)[:_MOST_PEOPLE]
    table = Features.learn(features).encode(features.iloc[chosen])
    for attribute, column in columns.iloc[chosen].items():
        group, values = pd.factorize(column)
        is_known = np.isin(group, [k for k, value in enumerate(values) if counts(value)])
        for name, feature in table[is_known].items():
            rank = pd.factorize(feature, sort=True)[0]
            ordered, n_blank = group[is_known][np.argsort(rank, kind="stable")], int(np.sum(rank < 0))
            if _stands_apart(ordered) or _stands_apart(ordered[n_blank:]):
                yield str(name), str(attribute)


def about_copies(copies: dict[str, str]) -> list[str]:
    return [
        f"No model of the search reads {feature!r}, since it tells people's {attribute!r} almost exactly."
        for feature, attribute in copies.items()
    ]


def _stands_apart(group: Ints) -> bool:
    """Whether some group's members are hardly ever next to anyone else."""
    sizes, at = np.bincount(group), np.flatnonzero(np.diff(group))
    borders = np.bincount(np.concatenate([group[at], group[at + 1]]), minlength=len(sizes))
    fewer = np.minimum(sizes, len(group) - sizes)
    return bool(np.any((fewer >= _FEWEST_ON_EACH_SIDE) & (borders <= _BORDERS_PER_MEMBER * fewer)))
