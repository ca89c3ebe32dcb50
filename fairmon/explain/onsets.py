"""When a calibration gap began. An incident's onset is where its evidence starts, which need not be a change."""

import numpy as np
import pandas as pd

from fairmon.explain.case import Case, Sides
from fairmon.explain.gaps import critical, plain_gap
from fairmon.explain.measures import residual
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import GroupKey
from fairmon.metrics.steps import sharpest_rise


def later_step(case: Case, focus: GroupKey, onset: pd.Timestamp, sign: int) -> pd.Timestamp | None:
    """The window after `onset` in which the group's gap clearly grew, as when a drift adds to an older, small gap."""
    case = case.labelled
    own, time = case.rows.in_group(*focus), case.rows.logged["time"]
    starts, window = np.unique(time[own], return_inverse=True)
    if len(starts) < 2:
        return None
    errors = (sign * (case.label - case.expected), _overconfidence(case, own))
    first, _ = max((sharpest_rise(window, each[own], case.weight[own]) for each in errors), key=lambda rise: rise[1])
    step = pd.Timestamp(starts[first])
    between, since = own & case.since(onset) & ~case.since(step), own & case.since(step)
    return step if case.has_enough(between, since) and _has_grown(case, between, since, sign, len(starts)) else None


def old_gap(case: Case, focus: GroupKey, since: pd.Timestamp, when: str, sign: int) -> str | None:
    """A sentence, if the group's gap was there before `since` and has not clearly grown."""
    case = case.labelled
    own, is_later = case.rows.in_group(*focus), case.since(since)
    version = case.rows.logged.get("model_version")
    if version is not None and not version[~is_later].isin(version[is_later].unique()).any() and not is_later.all():
        return "The gap came with this model version: the rows before it are the previous version's."
    if is_later.all():
        return "The gap goes back to this model's earliest stored rows, so the model may never have fitted this group."
    if not case.may_show(own & ~is_later, own & is_later):
        return None
    old, new = residual(case, own & ~is_later), residual(case, own & is_later)
    was_there = sign * old.value > max(critical(1) * old.error, case.tolerance / 2)
    if not was_there or _has_grown(case, own & ~is_later, own & is_later, sign):
        return None
    return (
        f"The gap is not new: it was {case.units.gap(old.value)} before {when}, and is "
        f"{case.units.signed(new.value)} since. Look at how the model fits this group, and not for a change."
    )


def _has_grown(case: Case, earlier: Bools, later: Bools, sign: int, tests: int = 1) -> bool:
    old, new = residual(case, earlier), residual(case, later)
    slope = plain_gap(case, Sides(later, earlier, "later rows", "earlier rows"), _overconfidence(case, earlier | later))
    needed = critical(2 * tests)
    error = np.hypot(old.widest_error, new.error)
    return sign * (new.value - old.value) > needed * error or slope.value > needed * slope.error


def _overconfidence(case: Case, among: Bools) -> Floats:
    """Positive on average when high scores are too high and low ones too low, which the mean error does not show."""
    return np.asarray((case.label - case.expected) * (case.mean(case.expected, among) - case.expected))
