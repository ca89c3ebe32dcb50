"""When a calibration gap began. An incident's onset is where its evidence starts, which need not be a change."""

import numpy as np
import pandas as pd

from fairmon.explain.case import Case
from fairmon.explain.gaps import critical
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
    between, since = own & np.asarray((time >= onset) & (time < step)), own & np.asarray(time >= step)
    if min(case.people(between), case.people(since)) < case.fewest:
        return None
    old, new = residual(case, between), residual(case, since)
    return step if sign * (new.value - old.value) > critical(len(starts)) * np.hypot(old.error, new.error) else None


def old_gap(case: Case, focus: GroupKey, since: pd.Timestamp, when: str, sign: int) -> str | None:
    """A sentence, if the group's gap was there before `since` and has not clearly grown."""
    case = case.labelled
    own, is_later = case.rows.in_group(*focus), np.asarray(case.rows.logged["time"] >= since)
    version = case.rows.logged.get("model_version")
    if version is not None and not version[~is_later].isin(version[is_later].unique()).any() and not is_later.all():
        return "The gap came with this model version: the rows before it are the previous version's."
    if is_later.all():
        return "The gap goes back to this model's earliest stored rows, so the model may never have fitted this group."
    if min(case.people(own & ~is_later), case.people(own & is_later)) < case.fewest:
        return None
    old, new = residual(case, own & ~is_later), residual(case, own & is_later)
    was_there = sign * old.value > max(critical(1) * old.error, case.tolerance / 2)
    if not was_there or sign * (new.value - old.value) > critical(1) * np.hypot(old.error, new.error):
        return None
    return (
        f"The gap is not new: it was {case.units.signed(old.value)} points before {when}, and is "
        f"{case.units.signed(new.value)} since. Look at how the model fits this group, and not for a change."
    )
