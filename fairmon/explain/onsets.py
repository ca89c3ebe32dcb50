"""When a calibration gap began. An incident's onset is where its evidence starts, which need not be a change."""

import numpy as np
import pandas as pd

from fairmon.explain.case import Case
from fairmon.explain.gaps import Gap, critical
from fairmon.explain.slices import residual
from fairmon.metrics.groups import GroupKey
from fairmon.metrics.steps import sharpest_rise


def later_step(case: Case, focus: GroupKey, onset: pd.Timestamp, sign: int) -> pd.Timestamp | None:
    """The window after `onset` in which the group's gap clearly grew, as when a drift adds to an older, small gap."""
    case = case.labelled
    own, time = case.rows.in_group(*focus), case.rows.logged["time"]
    starts, window = np.unique(time[own], return_inverse=True)
    if len(starts) < 2:
        return None
    first, _ = sharpest_rise(window, sign * (case.label - case.expected)[own], case.weight[own])
    step = pd.Timestamp(starts[first])
    between, since = own & case.since(onset) & ~case.since(step), own & case.since(step)
    if not case.has_enough(between, since):
        return None
    return step if _has_grown(residual(case, between), residual(case, since), sign, len(starts)) else None


def old_gap(case: Case, focus: GroupKey, since: pd.Timestamp, when: str, sign: int) -> str | None:
    """A sentence, if the group's gap was there before `since` and has not clearly grown."""
    case = case.labelled
    own, is_later = case.rows.in_group(*focus), case.since(since)
    version = case.rows.logged.get("model_version")
    if version is not None and not version[~is_later].isin(version[is_later].unique()).any() and not is_later.all():
        return "The gap came with this model version: the rows before it are the previous version's."
    if is_later.all():
        return "The gap goes back to this model's earliest stored rows, so the model may never have fitted this group."
    if not case.has_enough(own & ~is_later, own & is_later):
        return None
    old, new = residual(case, own & ~is_later), residual(case, own & is_later)
    was_there = sign * old.value > max(critical(1) * old.error, case.tolerance / 2)
    if not was_there or _has_grown(old, new, sign):
        return None
    return (
        f"The gap is not new: it was {case.units.signed(old.value)} points before {when}, and is "
        f"{case.units.signed(new.value)} since. Look at how the model fits this group, and not for a change."
    )


def _has_grown(old: Gap, new: Gap, sign: int, tests: int = 1) -> bool:
    return bool(sign * (new.value - old.value) > critical(tests) * np.hypot(old.error, new.error))
