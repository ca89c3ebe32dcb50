"""The stored rows around an incident, which may span several model versions."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from fairmon.config import Monitor
from fairmon.ingest.sample import MOST_ROWS, Sample
from fairmon.monitor.samples import sample_rows
from fairmon.store.private import Store


def with_predecessor(store: Store, versions: Sequence[str], onset: datetime) -> list[str]:
    """The versions, led by the one that served before `onset` if none of them did. A release may be what broke."""
    last_before = store.value(
        "SELECT model_version FROM own(window_totals) WHERE window_start < $onset "
        "ORDER BY list_contains($versions, model_version) DESC, window_start DESC, n_rows DESC",
        onset=onset,
        versions=list(versions),
    )
    return list(versions) if last_before in (None, *versions) else [last_before, *versions]


def sample_versions(
    store: Store,
    monitor: Monitor,
    versions: Sequence[str],
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    most: int = MOST_ROWS,
    with_held: bool = True,
) -> Sample:
    """As `sample_rows`, with `model_version` among the logged columns."""
    samples = []
    for version in versions:
        samples.append(
            sample_rows(store, monitor, version, start=start, end=end, most=most // len(versions), with_held=with_held)
        )
        samples[-1].logged["model_version"] = version
    return concatenated(samples)


def concatenated(samples: Sequence[Sample]) -> Sample:
    """In order of time."""
    filled = [sample for sample in samples if len(sample)] or samples[:1]
    if len(filled) == 1:
        return filled[0]
    parts = zip(*((sample.logged, sample.groups, sample.features) for sample in filled), strict=True)
    logged, groups, features = (pd.concat(frames, ignore_index=True) for frames in parts)
    order = np.argsort(logged["time"].to_numpy(), kind="stable")
    return Sample(*(frame.iloc[order].reset_index(drop=True) for frame in (logged, groups, features)))
