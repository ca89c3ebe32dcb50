"""The evidence that the young vintages have more or fewer events than their scores say.

Each depth is one guess at the onset: depth d takes the d + 1 youngest vintages together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.early.curve import ArrivalCurve
from fairmon.incidents.early.vintages import Vintages
from fairmon.metrics.arrays import Bools, Floats

MORE, FEWER = 0, 1
# Vintages are judged once this share of their events is due, and this many.
LEAST_SHARE, _FEWEST_DUE = 0.01, 3


class Sums(NamedTuple):
    """Cell or group x depth."""

    events: Floats
    expected: Floats  # by now, were the scores right
    usual: Floats  # by now, were they as right as in the mature vintages
    exposure: Floats  # what a gap of 1 would have added by now
    variance: Floats  # of the events
    curve_variance: Floats  # of `expected`
    forecast: Floats  # the events in the end
    weight: Floats  # of the rows that will have a label
    n_people: Floats


@dataclass(frozen=True)
class Evidence:
    """Group x depth, for one direction."""

    strength: Floats  # a log-likelihood ratio against the tolerance
    gap: Floats  # that the vintages are heading for, in this direction
    error: Floats  # its standard error
    sums: Sums


class YoungVintages:
    """As they stand at the end of one step. `events` is cell x age."""

    def __init__(self, vintages: Vintages, curve: ArrivalCurve, at: int, events: Floats) -> None:
        self._curve, self._membership = curve, vintages.membership
        young, share = slice(at + 1 - vintages.steps.n_ages, at + 1), curve.share
        forecast, weight = (
            sums[..., ::-1] * curve.labelled[..., None]
            for sums in (vintages.forecast(curve.event, young), vintages.weight[..., young])
        )
        due = forecast * share
        expected, per_row = due.sum(axis=1), ratio(vintages.squares[..., young], vintages.weight[..., young])
        scale = np.maximum(per_row[..., ::-1] * vintages.inflation[:, None, None], curve.noise_scale[:, None, None])
        # A gap's events may be spread as the forecast is, or evenly over the rows.
        exposure = np.maximum(weight.sum(axis=1) * ratio(expected, forecast.sum(axis=1)), (weight * share).sum(axis=1))
        had, were_forecast, _ = curve.recent
        prior = _FEWEST_DUE * curve.noise_scale
        by_age = Sums(
            events=events,
            expected=expected,
            usual=expected * ((had + prior) / (were_forecast + prior))[:, None],
            exposure=exposure,
            variance=(due * (1 - ratio(due, weight) * curve.labelled[..., None]) * scale).sum(axis=1),
            curve_variance=_curve_variance(curve, forecast),
            forecast=forecast.sum(axis=1),
            weight=weight.sum(axis=1),
            n_people=vintages.n_rows[..., young].sum(axis=1)[:, ::-1] / vintages.most_rows[:, None],
        )
        self._cells = np.cumsum(np.stack(by_age, axis=1), axis=2)
        groups = self._membership.groups
        self._segment = groups.whole[groups.cells]

    @property
    def n_groups(self) -> int:
        """Of those with young rows."""
        return int(np.count_nonzero(self._sums(self._curve.is_known).weight[:, -1]))

    def evidence(self, direction: int, cells: Bools) -> Evidence:
        """From these cells alone. A gap that mature labels show already is no news, so it widens the tolerance."""
        cells = cells & self._curve.is_known
        sums, sign = self._sums(cells), 1 if direction == MORE else -1
        had, forecast, weight = self._membership.total((self._curve.recent * cells).T).T
        allowed = sign * np.maximum(self._curve.tolerance, sign * ratio(had - forecast, weight))[:, None]
        if direction == MORE:
            limit, pace, pace_variance = sums.expected + allowed * sums.exposure, np.ones(1), np.zeros(1)
        else:
            limit, pace, pace_variance = self._at_pace_of_peers(cells, allowed)
        level, unsteadiness = ratio(limit, sums.expected), self._curve.unsteadiness[direction]
        variance = sums.variance * level + sums.curve_variance * level**2 + unsteadiness * limit**2 + pace_variance
        beyond = np.maximum(sign * (sums.events - limit), 0)
        # Few events have a long upper tail, which Poisson's deviance allows for.
        deviance = (xlogy(sums.events, np.maximum(ratio(sums.events, limit), 1)) - beyond) * limit
        strength = ratio(np.where(beyond > 0, deviance if direction == MORE else beyond**2 / 2, 0), variance)
        is_due = (sums.expected >= LEAST_SHARE * sums.forecast) & (sums.expected**2 > _FEWEST_DUE * sums.variance)
        exposure, spread = sums.exposure * pace, variance * np.maximum(ratio(sums.events, limit), 1)
        gap = ratio(sign * (sums.events - sums.expected * pace), exposure)
        return Evidence(strength * is_due, gap, ratio(np.sqrt(spread), exposure), sums)

    def _at_pace_of_peers(self, cells: Bools, allowed: Floats) -> tuple[Floats, Floats, Floats]:
        """The fewest events within the tolerance, the pace of the feed, and the variance which that adds.

        A late feed looks like fewer events. So a group is expected to be as far behind as the rest of its segment,
        and further, since the same delay costs a slow group more. With no others to go by, any shortfall may be delay.
        """
        limit, paced, expected, variance = np.zeros((4, len(allowed), self._cells.shape[2]))
        for segment in np.unique(self._segment[cells]):
            own = self._sums(cells & (self._segment == segment))
            rest = Sums(*(np.maximum(values[segment] - values, 0) for values in own))
            noise = ratio(rest.variance + rest.curve_variance, rest.usual**2)
            pace = np.minimum(ratio(rest.events, rest.usual), 1) * (rest.usual > 1e-9 * own.usual)
            fewest = np.maximum(own.expected + allowed * own.exposure, 0)
            limit += fewest * pace**2
            paced += own.expected * pace
            expected += own.expected
            variance += fewest**2 * noise * (pace > 0)
        return limit, ratio(paced, expected), variance

    def _sums(self, cells: Bools) -> Sums:
        return Sums(*self._membership.total(self._cells * cells[:, None, None]).transpose(1, 0, 2))


def _curve_variance(curve: ArrivalCurve, forecast: Floats) -> Floats:
    """Cell x age: what each vintage adds. One curve's error is shared by all vintages, so it adds up fast."""
    share, due = curve.share, forecast * curve.share
    younger = np.cumsum(due, axis=2) - due
    shared = 2 * forecast * (1 - share) * younger / (curve.n_events.max(axis=2, keepdims=True) + 1)
    return np.asarray((shared + forecast * due * (1 - share) / (curve.n_events + 1)).sum(axis=1))
