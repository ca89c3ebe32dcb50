"""A parity check: each group's rates against those of its best peer, and of all its peers together.

Earlier windows choose the best peer, so a peer's luck in this window is no evidence against the others. The pooled
rate is never above the best peer's true one, and is precise where every single peer is small. Where groups take
turns, a peer's latest turn stands in for it.
"""

from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from fairmon.auditing.pooling.reading import with_treated_list
from fairmon.auditing.verdicts.judge import peers_of
from fairmon.auditing.verdicts.verdict import NO_GROUP
from fairmon.config import Monitor
from fairmon.config.checks import PARITY_CHECKS
from fairmon.incidents.drift import rates
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.drift.treatment import features_allowing_for_treatment
from fairmon.incidents.drift.turns import STRAYS, Turns
from fairmon.metrics.arrays import Floats, Ints, divide, offsets_of
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import Limits, clopper_pearson

# The standard errors by which a peer's rate in earlier windows is doubted.
_DOUBT = 2.0
# Minus the log of the chance that luck in one window makes any of a group's peers the best.
_LEAP_SURPRISE = 8.0
# A window's variance rests on its own rate, and on the recent rate as if that were this many rows.
_PRIOR_ROWS = 20
# A peer with no rows is gone, for that window, if its usual share would have been this many.
_MISSED_ROWS = 5
_STREAMS_PER_RATE = 2
# A rate has changed since a group's last turn if it has moved by this many standard errors.
_CHANGED = 3.0


@dataclass(frozen=True)
class Side:
    """One side of a comparison. Arrays are group x window x stream, and rows are effective rows."""

    rows: Floats
    rate: Floats
    smoothed_rate: Floats
    variance_factor: Floats
    usual_rows: Floats
    usual_rate: Floats


@dataclass(frozen=True)
class _AtTolerance:
    """The excess, at the nearest pair of rates that lies at the tolerance."""

    exposure: Floats
    variance: Floats
    skew: Floats
    upper_rate: Floats


class ParitySignal(Signal):
    """Within the tolerance means `slope * upper - lower <= gap`. The group's rate is the upper one if high is harm."""

    kind = "parity"
    sums_of: type[RateSums] = RateSums

    def __init__(self, check: str, monitor: Monitor, groups: Groups) -> None:
        super().__init__(check, monitor, monitor.false_alarms_per_year)
        tolerance = monitor.tolerances[check]
        assert tolerance is not None
        self._set_rule(monitor, groups)
        self._rates = range(len(self.metrics))
        self.tiers = np.zeros(_STREAMS_PER_RATE * len(self.metrics), np.int64)
        self.directions = np.ones_like(self.tiers)
        self.slope, self.gap = (1.0, tolerance)
        if self.is_ratio:
            self.slope, self.gap = (1 / tolerance if self.high_is_harm else tolerance), 0.0
        self.peers = peers_of(groups, monitor)
        self.peer_sets = [slice(*ends) for ends in pairwise(offsets_of(np.bincount(groups.peer_set)))]

    def _set_rule(self, monitor: Monitor, groups: Groups) -> None:
        parity = PARITY_CHECKS[self.check]
        self.lists, self._monitor = with_treated_list(monitor, rates.LISTS), monitor
        self.metrics, self.needs_labels, self.is_ratio = parity.metrics, parity.needs_labels, parity.is_ratio
        self.n_running = rates.N_FEATURES * len(self.metrics)
        self.complemented = parity.complemented(monitor.favorable_decision)
        self.high_is_harm = parity.high_is_harm(monitor.favorable_decision)

    def features(self, block: WindowBlock) -> Floats:
        return np.concatenate([self.rate_features(block, metric) for metric in self.metrics], axis=2)

    def rate_features(self, block: WindowBlock, metric: str) -> Floats:
        return features_allowing_for_treatment(block, metric, self._monitor, complement=self.complemented)

    def volume(self, running: Floats) -> Floats:
        return sum((RateSums(sums).weight for sums in self._split(running)), np.zeros(running.shape[:-1]))

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        now = self.usable(now, block)
        return WindowStatistics.joined([self._compare(*self._sides(k, now, running, block)) for k in self._rates])

    def usable(self, features: Floats, block: WindowBlock) -> Floats:
        """Each group's, without the windows that still wait for labels that it needs."""
        return features * block.mature[..., None] if self.needs_labels else features

    def reference(self, group: int, stream: int, now: Floats, running: Floats, block: WindowBlock) -> int | None:
        rate = stream // _STREAMS_PER_RATE
        peer = int(self._best_peer(*self._of_rate(rate, now, running), block)[group, -1])
        return None if peer == NO_GROUP else peer

    def is_out_of_reach(self, group: int, stream: int, now: Floats, running: Floats, block: WindowBlock) -> bool:
        peer = self._sides(stream // _STREAMS_PER_RATE, now, running, block)[1].smoothed_rate[group, 0]
        widest = self.slope - peer.min() if self.high_is_harm else self.slope * peer.max()
        return bool(widest <= self.gap)

    def figure_at(self, beyond: Floats, now: Floats, running: Floats, block: WindowBlock) -> Floats:
        """The mildest gap or ratio that takes each group this far (group x stream) beyond the tolerance, or NaN."""
        peer = np.concatenate([self._sides(k, now, running, block)[1].rate[:, 0] for k in self._rates], axis=1)
        own = (peer + self.gap + beyond) / self.slope if self.high_is_harm else self.slope * peer - self.gap - beyond
        own = np.where((own >= 0) & (own <= 1), own, np.nan)
        if not self.is_ratio:
            return np.asarray(np.fmin.reduce(np.abs(own - peer), axis=1))
        return np.asarray((np.fmin if self.high_is_harm else np.fmax).reduce(divide(own, peer), axis=1))

    def pooled_limits(self, sums: RateSums, groups: list[int], tail: float) -> tuple[Limits, Floats | float]:
        """Of the rates of everyone, a group and its peers. Also how that group's error goes with each peer's."""
        return clopper_pearson(sums.rate, np.maximum(sums.effective_rows, 1e-9), np.array(tail)), 0.0

    def _split(self, features: Floats) -> list[Floats]:
        return np.split(features, len(self.metrics), axis=-1)

    def _of_rate(self, rate: int, now: Floats, running: Floats) -> tuple[Floats, Floats]:
        return self._split(now)[rate], self._split(running)[rate]

    def _compare(self, own: Side, peer: Side) -> WindowStatistics:
        upper, lower = (own, peer) if self.high_is_harm else (peer, own)
        window = self._at_tolerance(upper.rows, upper.smoothed_rate, lower.rows, lower.smoothed_rate)
        usual = self._at_tolerance(upper.usual_rows, upper.usual_rate, lower.usual_rows, lower.usual_rate)
        return WindowStatistics(
            excess=window.exposure * (self.slope * upper.rate - lower.rate - self.gap),
            variance=window.variance * np.maximum(upper.variance_factor, lower.variance_factor),
            skew=window.skew,
            usual_variance=usual.variance,
            exposure=window.exposure,
            allowance=window.exposure * (self.gap + (1 - self.slope) * window.upper_rate),
        )

    def _sides(self, rate: int, now: Floats, running: Floats, block: WindowBlock) -> tuple[Side, Side]:
        """Each group itself, and what it is compared with: its best peer, and its peers pooled."""
        now, running = self._of_rate(rate, now, running)
        own = self._side(now, running, block)
        pooled = self._side(self._other_peers(now), self._other_peers(running), block)
        best, windows = self._best_peer(now, running, block), np.arange(len(block))

        def of_peers(name: str) -> Floats:
            streams = [getattr(own, name)[best, windows], getattr(pooled, name)]
            return np.asarray(np.concatenate(streams, axis=2) * (best != NO_GROUP)[..., None])

        peers = type(own)(*(of_peers(field.name) for field in fields(own)))
        return own, self._with_waiting_peers(own, peers, best, rate, block.turns) if block.turns else peers

    def _with_waiting_peers(self, own: Side, peers: Side, best: Ints, rate: int, turns: Turns) -> Side:
        """Where they are away, the best one's latest turn stands in, in proportion to the group's rows.

        That turn lies between two of the group's own. If those differ, everyone's rate may have changed since.
        """
        windows = np.arange(best.shape[1])
        both = (self._split(sums)[rate][:, :, None] for sums in (turns.latest, turns.previous))
        latest, previous = map(self.sums_of, both)
        spread = self._row_variance(own, previous)
        surprise = (own.rate - previous.rate) ** 2 * ratio(
            own.rows * previous.effective_rows, own.rows + previous.effective_rows
        )
        is_unchanged = (previous.rows > 0) & (surprise <= _CHANGED**2 * spread)

        matching_rows = own.rows * ratio(peers.usual_rows[..., :1], own.usual_rows)
        is_away = turns.is_waiting[best, windows][..., None] & (peers.rows < STRAYS * matching_rows)
        stands_in = is_away & is_unchanged & (own.rows > _MISSED_ROWS)
        rows, peer_rate = np.minimum(matching_rows, latest.effective_rows[best, windows]), latest.rate[best, windows]
        of_best = self.sums_of(latest.sums[best, windows])
        stand_in = {"rows": rows, "rate": peer_rate, **self._standing_in(of_best, rows, peers)}
        return replace(peers, **{name: np.where(stands_in, new, vars(peers)[name]) for name, new in stand_in.items()})

    def _row_variance(self, side: Side, previous: RateSums) -> Floats:
        return np.maximum(side.smoothed_rate * (1 - side.smoothed_rate), previous.rate * (1 - previous.rate))

    def _standing_in(self, latest: RateSums, rows: Floats, peers: Side) -> dict[str, Floats]:
        """The fields of a `Side` that give the noise of a turn which stands in."""
        return {"smoothed_rate": smoothed(rows, latest.rate, peers.usual_rate)}

    def _side(self, now: Floats, running: Floats, block: WindowBlock) -> Side:
        window, recent = RateSums(now[:, :, None]), RateSums(running[:, 1:, None])
        rows = window.weight * recent.rows_per_weight
        return Side(
            rows=rows,
            rate=window.rate,
            smoothed_rate=smoothed(rows, window.rate, recent.rate),
            variance_factor=window.variance_factor(recent),
            usual_rows=recent.effective_rows / self.effective_windows(block)[:, None],
            usual_rate=recent.rate,
        )

    def _at_tolerance(self, n_upper: Floats, upper: Floats, n_lower: Floats, lower: Floats) -> _AtTolerance:
        slope, gap = self.slope, self.gap
        upper = ratio(n_upper * upper + slope * n_lower * (lower + gap), n_upper + slope**2 * n_lower).clip(gap, 1)
        lower = slope * upper - gap
        # What one row of each side adds to the excess. Together they make 1.
        of_upper, of_lower = (ratio(rows, slope * n_lower + n_upper) for rows in (slope * n_lower, n_upper))
        from_upper = n_upper * of_upper**2 * upper * (1 - upper)
        from_lower = n_lower * of_lower**2 * lower * (1 - lower)
        third = from_upper * of_upper * (1 - 2 * upper) - from_lower * of_lower * (1 - 2 * lower)
        return _AtTolerance(n_lower * of_lower, from_upper + from_lower, ratio(third, from_upper + from_lower), upper)

    def _all_peers(self, sums: Floats) -> Floats:
        """For each group: the sum over the eligible groups among its peers."""
        pooled = np.empty_like(sums)
        for peers in self.peer_sets:
            pooled[peers] = sums[peers][self.peers.eligible[peers]].sum(axis=0)
        return pooled

    def _other_peers(self, sums: Floats) -> Floats:
        """The same without the group itself. Everyone has no peers, and stays as it is for `RateSums`."""
        others = self._all_peers(sums) - sums * self.peers.eligible[:, None, None]
        others[EVERYONE] = sums[EVERYONE]
        return others

    def _best_peer(self, sums: Floats, running: Floats, block: WindowBlock) -> Ints:
        """Group x window: the peer that was surely the best before, or one that this window shows to be better."""
        now, before, size = self.sums_of(sums), self.sums_of(running[:, :-1]), RateSums(running[:, 1:]).rows
        # With no past, the largest peer stands in.
        merit = np.where(before.rows > 0, self._lower_limit(before, _DOUBT), -1e3 + np.log1p(size))
        # A peer that is absent by chance keeps its place, or a worse one would stand in and hide the gap.
        is_gone = (now.rows == 0) & (ratio(size, size[EVERYONE]) * now.rows.max(axis=0) > _MISSED_ROWS)
        if block.turns:
            is_gone &= ~block.turns.is_waiting
        usable = self.peers.eligible[:, None] & (size > 0) & ~is_gone

        n_peers = np.maximum(self._all_peers((size > 0).astype(np.float64)), 1)
        sure = np.sqrt(2 * (_LEAP_SURPRISE + np.log(n_peers)))
        surely_now = self._lower_limit(now, sure)
        # A peer that has surely fallen loses its place, or gaps to the next best would seem to have closed.
        merit = np.where(now.rows > 0, np.minimum(merit, self._lower_limit(now, -sure)), merit)
        leaps = surely_now > self._lower_limit(self.sums_of(self._all_peers(sums)), 0.0)
        return self._best_other(np.where(usable, np.where(leaps, np.maximum(merit, surely_now), merit), -np.inf))

    def _lower_limit(self, sums: RateSums, standard_errors: Floats | float) -> Floats:
        """Of the rate, with higher as better. The arcsine scale keeps it true for few events."""
        good = 1 - sums.rate if self.high_is_harm else sums.rate
        return np.asarray(np.arcsin(np.sqrt(good)) - standard_errors / np.sqrt(4 * sums.effective_rows + 1e-4))

    def _best_other(self, merit: Floats) -> Ints:
        best, windows = np.empty(merit.shape, np.int64), np.arange(merit.shape[1])
        for peers in self.peer_sets:
            values = merit[peers].round(9)  # so that rounding errors break no ties
            first = values.argmax(axis=0)
            best[peers] = np.where(values[first, windows] > -np.inf, first + peers.start, NO_GROUP)
            values[first, windows] = -np.inf
            second = values.argmax(axis=0)
            best[first + peers.start, windows] = np.where(
                values[second, windows] > -np.inf, second + peers.start, NO_GROUP
            )
        return best


def smoothed(rows: Floats, rate: Floats, recent_rate: Floats) -> Floats:
    return (rows * rate + _PRIOR_ROWS * recent_rate) / (rows + _PRIOR_ROWS)
