"""`mean_gap` with controls: a group's mean score, against a peer's with the same mix of controls."""

from dataclasses import dataclass, replace

import numpy as np

from fairmon.auditing.verdicts.amounts import mean_score
from fairmon.auditing.verdicts.benefits import Decisions, Rule
from fairmon.auditing.verdicts.conditional import ConditionalJudge, Rivals
from fairmon.auditing.verdicts.peers import Peers
from fairmon.auditing.verdicts.verdict import Verdicts
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.metrics.amounts.spread import DeviationDoubt, Tail, tail_margin
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.intervals import Z95, Limits


@dataclass(frozen=True)
class PairedAmounts:
    """For each pair, in standard deviations of its segment's scores, and turned so that higher is better."""

    own: Floats
    expected: Floats
    error: Floats  # of their difference
    tails: tuple[tuple[Tail, Tail], ...]  # those of the two sides that could make the gap smaller, and larger
    doubt: DeviationDoubt
    gap: float  # at which the doubt about the standard deviation is allowed for

    def limits(self, z: Floats | float, *, is_ratio: bool) -> Limits:
        """Of expected less own."""
        smaller, larger = self.doubt.margins(z)
        below, above = (tail_margin(self.error, np.hypot(*(each.unseen(z) for each in side)), z) for side in self.tails)
        gap = self.expected - self.own
        return gap - np.hypot(below, self.gap * larger), gap + np.hypot(above, self.gap * smaller)


class AmountRivals(Rivals):
    def __init__(self, decisions: Decisions, peers: Peers, tolerance: float) -> None:
        amounts, benefit = decisions.measured.amounts, mean_score(decisions, tolerance)
        assert amounts is not None and amounts.adjusted is not None
        self._pair_up(decisions, peers, amounts.adjusted, benefit.rate)
        self.rules = {"mean_gap": Rule(AMOUNT_CHECKS["mean_gap"], tolerance, fails_under=False)}
        pairs, whole, sign = self.pairs, self.groups.whole, 1 if self.favorable else -1
        # One standard deviation towards the better side, and the mean that it is counted from.
        self.step, self.centre = sign * benefit.unit, decisions.measured.means["mean_score"].value[whole]
        self._is_flat: Bools = amounts.scores.deviation[whole] == 0
        self._scale = amounts.scale
        (means, covariance, people), step = pairs.moments, self.step[pairs.group]
        own, expected = (means.T * amounts.scale.unit - amounts.scores.mean[whole[pairs.group]]) / step
        variance = np.maximum(covariance[:, 0, 0] + covariance[:, 1, 1] - 2 * covariance[:, 0, 1], 0)

        def tails(side: int) -> tuple[Tail, Tail]:
            """A gap is larger than it looks if the peer lacks high values, or the group low ones."""
            of_own, of_peer = (amounts.scores.tail(whole, way * side * sign) for way in (-1, 1))
            return (
                Tail(of_own.deviation[pairs.group] / np.abs(step), of_own.jump[pairs.group], people[:, 0]),
                Tail(of_peer.deviation[pairs.peer] / np.abs(step), of_peer.jump[pairs.peer], people[:, 1]),
            )

        error = np.sqrt(variance) * amounts.scale.unit / np.abs(step)
        doubt = amounts.scores.deviation_doubt(self.groups).take(pairs.group)
        self.rates = PairedAmounts(own, expected, error, (tails(-1), tails(1)), doubt, tolerance)

    @property
    def has_one_outcome(self) -> Bools:
        return self._is_flat

    @property
    def worst_outcome(self) -> float:
        return -np.inf

    @property
    def accounted(self) -> Floats:
        return self.pairs.accounted * self._scale.unit / self.step[self.pairs.group, None]


class ComparableAmounts(ConditionalJudge):
    _rivals: AmountRivals

    def metrics(self) -> dict[str, Estimate]:
        rivals, chosen = self._rivals, self._chosen(self._gravity)
        figures = rivals.rates.expected - rivals.rates.own, *rivals.rates.limits(Z95, is_ratio=False)
        value, low, high = (np.where(rivals.has_one_outcome, np.nan, self._at(chosen, x, 0)) for x in figures)
        return {"adjusted_smd": Estimate(value, low, high, rivals.raw.count)}

    def verdicts(self, name: str) -> Verdicts:
        """Its size is the whole group's, since that of the matched part would count the few who are left out."""
        found, rivals = super().verdicts(name), self._rivals
        centre, step = rivals.centre[found.group], rivals.step[found.group]
        own, expected = centre + step * found.own_rate, centre + step * found.peer_rate
        return replace(found, own_rate=own, peer_rate=expected, n=rivals.raw.count[found.group])
