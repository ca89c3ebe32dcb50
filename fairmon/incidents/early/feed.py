"""What the calendar shows of a feed of labels: the steps at which it delivers, and whose labels it has held up."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.block import EVERYONE
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.early.vintages import Vintages
from fairmon.metrics.arrays import Bools, Floats

# A step is compared with this many before it, which is enough to hold a monthly batch.
USUAL_STEPS = 32
# A delivery brings at least this share of a usual step's events.
_LEAST_DELIVERY = 0.3
# A group's labels are held up when, over any of these numbers of steps, it gets under this part of its usual share.
_PAUSES, _HELD_UP = (1, 2, 4, 8, 16), 0.6
_STANDARD_ERRORS = 3.5
_HARDLY_ANY = 0.02  # of the events that the scores forecast
# Older vintages vouch for the feed while they are within this many standard errors of their curve. They have too few
# events left to do so for a depth by which more than this share has come.
_USUAL_WITHIN, _MOST_COME = 2.8, 0.6


@dataclass(frozen=True)
class Feed:
    """No step's entry depends on a later step."""

    delivers: Bools  # cell x step. Between batches, at weekends and in a pause, it does not.
    held_up: Bools  # cell x step: within the last delay, its events suddenly fell behind the others'

    @classmethod
    def of(cls, vintages: Vintages, event: int) -> "Feed":
        membership, n_ages, came = vintages.membership, vintages.steps.n_ages, vintages.arrivals[event]
        came = came.only((came.age <= n_ages) & (came.vintage + came.age < len(vintages)))
        flow = membership.total(came.summed((came.cell, came.vintage + came.age), (membership.n_cells, len(vintages))))
        squares, weight = (_over_last(s.sum(axis=(0, 1)), n_ages) for s in (vintages.squares, vintages.weight))
        per_row, usual = ratio(squares, weight), _over_last(flow, USUAL_STEPS) / USUAL_STEPS
        # A small group has steps with no event by chance.
        is_beyond_chance = usual - flow > _STANDARD_ERRORS * np.sqrt(np.abs(usual * per_row))
        # Before its first batch, only its scores tell that it lacks events.
        forecast = _over_last(membership.total(vintages.forecast(event, slice(None)).sum(axis=1)), USUAL_STEPS)
        is_beyond_chance |= (usual * USUAL_STEPS < _HARDLY_ANY * forecast) & (_HARDLY_ANY * forecast > per_row)
        is_beyond_chance[EVERYONE] = True
        is_idle = (flow <= _LEAST_DELIVERY * usual) & is_beyond_chance
        before, is_short = _over_last(flow, USUAL_STEPS // 2), np.zeros(flow.shape, bool)
        for length in (length for length in _PAUSES if length <= max(n_ages // 4, 1)):
            own, earlier = _over_last(flow, length), _shifted(before, length)
            due = (own[EVERYONE] - own) * ratio(earlier, earlier[EVERYONE] - earlier)
            variance = due * (1 + ratio(due, earlier) + ratio(due, own[EVERYONE] - own)) * per_row
            is_short |= (own < _HELD_UP * due) & (due - own > _STANDARD_ERRORS * np.sqrt(np.abs(variance)))
        lately = _over_last(is_short.astype(np.float64), n_ages) > 0
        of_cell = membership.groups.of_cell
        return cls(~is_idle[of_cell].max(axis=0), lately[of_cell].max(axis=0))


def _over_last(values: Floats, length: int) -> Floats:
    running = np.cumsum(values, axis=-1)
    return running - _shifted(running, length)


def _shifted(values: Floats, by: int) -> Floats:
    shifted = np.zeros_like(values)
    shifted[..., by:] = values[..., :-by]
    return shifted


def vouched_depths(came: Floats, due: Floats, delivered: Bools, noise_scale: float) -> Bools:
    """For each depth: whether the older vintages show that the feed is on time.

    A late feed holds up old vintages too, and a drift in young ones does not. So however far back one looks, the
    older vintages must have had their usual share of their events since then. `came` and `due` are vintage x age,
    youngest vintage first, and `delivered` is for each step, latest first.
    """
    ages = np.arange(len(came))
    then = ages[:, None] - (np.flatnonzero(delivered[1:]) + 1)
    n_events, was_there = came[ages, ages, None], then >= 0
    had_come = np.minimum(ratio(np.take_along_axis(due, then.clip(0), axis=1), due[ages, ages, None]), 1)
    departure = (np.take_along_axis(came, then.clip(0), axis=1) - n_events * had_come) * was_there
    variance = n_events * had_come * (1 - had_come) * was_there
    departure, variance = (values.sum(axis=0) - np.cumsum(values, axis=0) for values in (departure, variance))
    is_usual = departure**2 <= _USUAL_WITHIN**2 * noise_scale * (variance + noise_scale)
    can_tell = (due[ages, ages] <= _MOST_COME * due[:, -1]) & (variance.max(axis=1, initial=0) > noise_scale)
    return np.asarray(is_usual.all(axis=1) & np.minimum.accumulate(can_tell | (due[:, -1] == 0)))
