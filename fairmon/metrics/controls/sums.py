"""Comparisons as sums that add up over windows, and the rates and limits that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.intervals import Limits, binomial_limits, difference_limits, ratio_limits

WEIGHT, SELECTED, EXPECTED = range(3)
# A group cannot pass if more than this share of it has no comparable peer.
MOST_UNMATCHED = 0.1
_MOST_CORRELATION = 0.995


@dataclass(frozen=True, kw_only=True)
class PairSums:
    """One entry for each group and peer. A group's row is matched if the peer has people who are comparable to it."""

    group: Ints
    peer: Ints
    all_weight: Floats
    n_matched: Floats  # rows
    matched_people: Floats
    unmatched_people: Floats
    # Over the matched rows: their weight, that with decision 1, and what the peer's rates would make of the latter.
    totals: Floats  # pair x 3
    products: Floats  # pair x 3 x 3: of each person's part in those totals, with each other
    peer_squares: Floats  # of the weights with which the peer's people stand in for the group
    # These two are pair x control, and are multiplied by `all_weight`.
    accounted: Floats  # how much of the peer's lead in decision 1 goes with the control
    proxy_auc: Floats  # how well the control tells the group from the peer
    modelled_weight: Floats  # `all_weight` where the estimate is the doubly robust one, and otherwise 0

    @classmethod
    def joined(cls, parts: Sequence["PairSums"], n_controls: int) -> "PairSums":
        shapes = sum_shapes(n_controls)
        columns: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            none = np.empty((0, *shapes.get(name, ())), np.int64 if name in ("group", "peer") else np.float64)
            columns[name] = np.concatenate([none, *(getattr(part, name) for part in parts)])
        return cls(**columns)

    def map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "PairSums":
        return PairSums(**{field.name: change(getattr(self, field.name)) for field in fields(self)})

    def with_unmatched(self, weight: Floats, n_rows: Floats) -> "PairSums":
        """With further rows of each group, which could be compared with nobody."""
        growth = 1 + weight[self.group] / self.all_weight
        return replace(
            self,
            all_weight=self.all_weight * growth,
            unmatched_people=self.unmatched_people + n_rows[self.group],
            accounted=self.accounted * growth[:, None],
            proxy_auc=self.proxy_auc * growth[:, None],
        )

    @property
    def unmatched_share(self) -> Floats:
        share = 1 - divide(self.totals[:, WEIGHT], self.all_weight)
        return np.where(self.unmatched_people == 0, 0, share.clip(0, 1))

    @property
    def peer_size(self) -> Floats:
        """How many equally weighted people the peer's side is worth."""
        return divide(self.totals[:, WEIGHT] ** 2, self.peer_squares)

    @property
    def moments(self) -> tuple[Floats, Floats, Floats]:
        """For the group and for the peer: their means, the covariance of those, and the people that they are worth."""
        weight = self.totals[:, WEIGHT]
        rates = divide(self.totals[:, [SELECTED, EXPECTED]], weight[:, None])
        # Each rate's error is its total's, less the rate times that of the weight.
        slopes = np.concatenate([-rates[:, :, None], np.broadcast_to(np.eye(2), (len(rates), 2, 2))], axis=2)
        covariance = divide(slopes @ self.products @ slopes.swapaxes(1, 2), weight[:, None, None] ** 2)
        people = np.stack([divide(weight**2, self.products[:, WEIGHT, WEIGHT]), self.peer_size], axis=1)
        return rates, covariance, people

    @cached_property
    def rates(self) -> "PairedRates":
        rates, covariance, people = self.moments
        # Half a person is taken to have gone the other way, so that a rate of 0 or 1 is not certain.
        rates = rates.round(14).clip(0, 1)
        smoothed = (rates * people + 0.5) / (people + 1)
        variance = np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 0) + 0.5 / people**2
        size = smoothed * (1 - smoothed) / variance
        correlation = (covariance[:, 0, 1] / np.sqrt(variance.prod(axis=1))).clip(-1, _MOST_CORRELATION)
        return PairedRates(rates[:, 0], rates[:, 1], size[:, 0], size[:, 1], correlation)


def sum_shapes(n_controls: int) -> dict[str, tuple[int, ...]]:
    """Of one pair's entry, in each field that is a sum."""
    lists = {"totals": (3,), "products": (3, 3), "accounted": (n_controls,), "proxy_auc": (n_controls,)}
    return {field.name: lists.get(field.name, ()) for field in fields(PairSums) if field.name not in ("group", "peer")}


@dataclass(frozen=True)
class PairedRates:
    """Both rates follow the group's mix of controls, so their errors are correlated."""

    own: Floats
    expected: Floats
    own_size: Floats  # the independent rows that would give a rate as precisely
    expected_size: Floats
    correlation: Floats

    def complement(self) -> "PairedRates":
        return PairedRates(1 - self.own, 1 - self.expected, self.own_size, self.expected_size, self.correlation)

    def limits(self, z: Floats | float, *, is_ratio: bool) -> Limits:
        """Of own over expected, or of expected less own."""
        own = self.own, binomial_limits(self.own, self.own_size, z)
        expected = self.expected, binomial_limits(self.expected, self.expected_size, z)
        if is_ratio:
            return ratio_limits(*own, *expected, self.correlation)
        return difference_limits(*expected, *own, self.correlation)


@dataclass(frozen=True)
class Adjusted:
    """What the controls add to a measurement."""

    pairs: PairSums
    read_as: tuple[str, ...] = ()  # in words for each control, where the rows were at hand
