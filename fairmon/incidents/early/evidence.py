"""The evidence that the young vintages have more or fewer events than their scores say.

Each depth is one guess at the onset: depth d takes the d + 1 youngest vintages together.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from fairmon.incidents.drift.block import EVERYONE
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.early.curve import ArrivalCurve
from fairmon.incidents.early.feed import vouched_depths
from fairmon.incidents.early.vintages import Vintages
from fairmon.metrics.arrays import Bools, Floats

MORE, FEWER = 0, 1
# Vintages are judged once this share of their events is due, and this many.
LEAST_SHARE, _FEWEST_DUE = 0.01, 3
# The others share a group's excess if theirs is this part of it, and this many standard errors beyond the tolerance.
_SHARED_PART, _SHARED_ERRORS = 0.5, 3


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
    face_value: Floats  # the same, were the feed known to be on time, and without what a wider group has taken over
    gap: Floats  # that the vintages are heading for, in this direction
    error: Floats  # its standard error
    sums: Sums


class YoungVintages:
    """As they stand at the end of one step."""

    def __init__(self, vintages: Vintages, curve: ArrivalCurve, at: int, came: Floats, delivers: Bools) -> None:
        """`came` is cell x young vintage x age: the events so far. `delivers` is cell x step."""
        self._curve, self._membership = curve, vintages.membership
        young, share = slice(at + 1 - vintages.steps.n_ages, at + 1), curve.share
        forecast, weight = (
            sums[..., ::-1] * curve.labelled[..., None]
            for sums in (vintages.forecast(curve.event, young), vintages.weight[..., young])
        )
        self._came, self._delivered, self._forecast = came[:, ::-1], delivers[:, young][:, ::-1], forecast
        due = forecast * share
        expected, per_row = due.sum(axis=1), ratio(vintages.squares[..., young], vintages.weight[..., young])
        scale = np.maximum(per_row[..., ::-1] * vintages.inflation[:, None, None], curve.noise_scale[:, None, None])
        # A gap's events may be spread as the forecast is, or evenly over the rows.
        exposure = np.maximum(weight.sum(axis=1) * ratio(expected, forecast.sum(axis=1)), (weight * share).sum(axis=1))
        had, were_forecast, _ = curve.recent
        prior = _FEWEST_DUE * curve.noise_scale
        by_age = Sums(
            events=self._came.diagonal(axis1=1, axis2=2),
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

    def evidence(self, direction: int, cells: Bools, threshold: float) -> Evidence:
        """From these cells alone. A gap that mature labels show already is no news, so it widens the tolerance.

        A late feed cannot add events, but it looks just like fewer. So a shortfall is taken at face value only where
        older vintages vouch for the feed, which is asked of the groups that would pass `threshold`.
        """
        cells = cells & self._curve.is_known
        sums, sign = self._sums(cells), 1 if direction == MORE else -1
        had, forecast, weight = self._membership.total((self._curve.recent * cells).T).T
        allowed = sign * np.maximum(self._curve.tolerance, sign * ratio(had - forecast, weight))[:, None]
        plain = (np.maximum(sums.expected + allowed * sums.exposure, 0), np.ones(1), np.zeros(1))
        evidence = self._against(direction, sums, *plain)
        if direction == MORE:
            return self._credited_to_all_who_share_it(evidence, plain[0])
        if not (short := np.flatnonzero(evidence.strength.max(axis=1) > threshold)).size:
            return evidence
        vouched, whole = np.zeros(sums.events.shape, bool), self._membership.groups.whole
        of_whole = {group: self._vouched(group, cells) for group in set(whole[short].tolist())}
        for group in (group for group in short.tolist() if of_whole[whole[group]].any()):
            vouched[group] = of_whole[whole[group]] & self._vouched(group, cells)
        paced = self._at_pace_of_peers(cells, allowed)
        safe = (np.where(vouched, *pair) for pair in zip(plain, paced, strict=True))
        return replace(self._against(direction, sums, *safe), face_value=evidence.strength)

    def _against(self, direction: int, sums: Sums, limit: Floats, pace: Floats, pace_variance: Floats) -> Evidence:
        """`limit` is the events that would have come at the tolerance."""
        sign = 1 if direction == MORE else -1
        level, unsteadiness = ratio(limit, sums.expected), self._curve.unsteadiness[direction]
        variance = sums.variance * level + sums.curve_variance * level**2 + unsteadiness * limit**2 + pace_variance
        beyond = np.maximum(sign * (sums.events - limit), 0)
        # Few events have a long upper tail, which Poisson's deviance allows for.
        deviance = (xlogy(sums.events, np.maximum(ratio(sums.events, limit), 1)) - beyond) * limit
        strength = ratio(np.where(beyond > 0, deviance if direction == MORE else beyond**2 / 2, 0), variance)
        is_due = (sums.expected >= LEAST_SHARE * sums.forecast) & (sums.expected**2 > _FEWEST_DUE * sums.variance)
        exposure, spread = sums.exposure * pace, variance * np.maximum(ratio(sums.events, limit), 1)
        gap = ratio(sign * (sums.events - sums.expected * pace), exposure)
        return Evidence(strength * is_due, strength * is_due, gap, ratio(np.sqrt(spread), exposure), sums)

    def _credited_to_all_who_share_it(self, evidence: Evidence, limit: Floats) -> Evidence:
        """A group's evidence goes to its segment, or to everyone, where the others there have too many events too.

        After an unsteady past, it is chance which group passes the threshold first, and each would be blamed in turn.
        """
        sums, own, whole = evidence.sums, evidence.strength, self._membership.groups.whole
        for wider in (whole, np.full_like(whole, EVERYONE)):
            rest = Sums(*(values[wider] - values for values in sums))
            beyond, noise = rest.events - (limit[wider] - limit), np.abs(rest.variance + rest.curve_variance)
            is_shared = (rest.n_people >= 1) & (beyond > _SHARED_ERRORS * np.sqrt(noise))
            is_shared &= rest.events - rest.expected >= _SHARED_PART * evidence.gap * rest.exposure
            shared, own = own * is_shared, own * ~is_shared
            np.maximum.at(own, wider, shared)
        return replace(evidence, strength=np.maximum(evidence.strength, own), face_value=own)

    def _vouched(self, group: int, cells: Bools) -> Bools:
        own, n_ages = cells & self._membership.cells_of(group), self._came.shape[1]
        due = self._forecast[own].reshape(-1, n_ages).T @ self._curve.share[own].reshape(-1, n_ages)
        scale = float(self._curve.noise_scale[own].max(initial=0))
        return vouched_depths(self._came[own].sum(axis=0), due, np.asarray(self._delivered[own].all(axis=0)), scale)

    def _at_pace_of_peers(self, cells: Bools, allowed: Floats) -> tuple[Floats, Floats, Floats]:
        """The fewest events within the tolerance, the pace of the feed, and the variance which that adds.

        A group is expected to be as far behind as the rest of its segment, and further, since the same delay costs a
        slow group more. With no others to go by, any shortfall may be delay.
        """
        limit, paced, expected, variance = np.zeros((4, len(allowed), self._cells.shape[2]))
        for segment in np.unique(self._segment[cells]):
            own = self._sums(cells & (self._segment == segment))
            rest = Sums(*(np.maximum(values[segment] - values, 0) for values in own))
            noise = ratio(rest.variance + rest.curve_variance, rest.usual**2)
            pace = np.minimum(ratio(rest.events, rest.usual), 1) * (rest.usual > 1e-9 * own.usual)
            # The others may be at their own tolerance, which would hide some of the delay.
            slowest = np.minimum(ratio(rest.events, rest.expected + self._curve.tolerance * rest.exposure), pace)
            fewest = np.maximum(own.expected + allowed * own.exposure, 0)
            limit += fewest * slowest * pace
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
