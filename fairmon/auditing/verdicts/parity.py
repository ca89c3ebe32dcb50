"""The checks on decisions: each compares a group's rates with its peers'.

1. Each rate is turned so that higher is better, and gets exact binomial limits.
2. Those limits are combined into limits on the group's harm against its peers (see peers.py).
3. The check's figure and limits are those of its worst rate, and the shared rule gives the verdict.
"""

from dataclasses import dataclass, field

import numpy as np

from fairmon.auditing.verdicts.peers import COMPLEMENT_RATIO, GAP, RATIO, Peers, compare
from fairmon.auditing.verdicts.verdict import FAIL, NO_GROUP, PASS, Cause, Verdicts, decided_by_intervals, status_of
from fairmon.config.checks import PARITY_CHECKS, ParityCheck
from fairmon.metrics.arrays import Bools, divide
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.intervals import Limits, clopper_pearson, ratio_limits, wilson
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import Mean


@dataclass(frozen=True)
class Decisions:
    """What the parity checks work from."""

    measured: Measurement
    peers: Peers
    favorable: int
    immature: Bools
    # Several checks rest on one rate's limits, which are costly.
    _limits: dict[tuple[str, bool, float], Limits] = field(default_factory=dict, init=False)

    def benefits(self, check: ParityCheck) -> list[Mean]:
        """The check's rates, turned so that higher is better."""
        means = [self.measured.means[name] for name in check.metrics]
        return [mean.complement() for mean in means] if self._is_turned(check) else means

    def limits(self, check: ParityCheck, alpha: float) -> list[Limits]:
        """Of each benefit. Both tails of every pair of peers in a part, for every rate, share `alpha` equally."""
        part = self.measured.groups.part
        n_pairs = np.bincount(part, self.peers.pairs_in_set())[part]
        alpha /= len(check.metrics)
        keys = [(name, self._is_turned(check), alpha) for name in check.metrics]
        for key, rate in zip(keys, self.benefits(check), strict=True):
            if key not in self._limits:
                low, high = clopper_pearson(rate.value, rate.effective_size, alpha / (2 * np.maximum(n_pairs, 1)))
                # A peer whose labels are still arriving could end up anywhere.
                waits = self.immature & (key[0] != "selection_rate")
                self._limits[key] = np.where(waits, 0, low), np.where(waits, 1, high)
        return [self._limits[key] for key in keys]

    def _is_turned(self, check: ParityCheck) -> bool:
        return check.complemented(self.favorable) != check.high_is_harm(self.favorable)


def impact_ratio(decisions: Decisions) -> Estimate:
    (rate,) = decisions.benefits(PARITY_CHECKS["four_fifths"])
    reference = decisions.peers.reference(rate)
    defined = (reference != NO_GROUP) & ~decisions.measured.groups.is_everyone
    ratio = np.where(defined, divide(rate.value, rate.value[reference]), np.nan)
    low, high = wilson(rate.value, rate.effective_size)
    limits = ratio_limits(rate.value, (low, high), rate.value[reference], (low[reference], high[reference]))
    exact = (reference == np.arange(len(ratio))) | np.isnan(ratio)
    return Estimate(ratio, np.where(exact, ratio, limits[0]), np.where(exact, ratio, limits[1]), rate.count)


def judge_decisions(check: ParityCheck, decisions: Decisions, tolerance: float, alpha: float) -> Verdicts:
    fails_under = check.fails_under(decisions.favorable)
    # Harm is always larger when it is worse, so a ratio that fails under its tolerance is negated.
    scale = RATIO if fails_under else COMPLEMENT_RATIO if check.is_ratio else GAP
    most_harm = -tolerance if fails_under else tolerance
    rates = decisions.benefits(check)
    comparisons = [
        compare(rate, limits, decisions.peers, scale, most_harm)
        for rate, limits in zip(rates, decisions.limits(check, alpha), strict=True)
    ]

    group = np.flatnonzero(~decisions.measured.groups.is_everyone)
    # Each of these is rate x group.
    harms, lows, highs, references, provers = (
        np.array([getattr(comparison, name)[group] for comparison in comparisons])
        for name in ("harm", "low", "high", "reference", "prover")
    )
    benefits = np.array([rate.value for rate in rates])
    has_one_decision = _everyone_gets_one_decision(decisions.measured, check)[group]

    # One rate can fail a group whose other rate is undefined. A pass needs them all.
    low, high = np.fmax.reduce(lows), highs.max(axis=0)
    status = status_of(low, high, most_harm)
    fails = (status == FAIL) & ~has_one_decision
    harm = np.where(fails, np.fmax.reduce(harms), harms.max(axis=0))
    worst = np.where(fails, np.nan_to_num(lows, nan=-np.inf).argmax(axis=0), harms.argmax(axis=0))
    reference = np.choose(worst, references)
    peer = np.where(fails, np.choose(worst, provers), reference)

    low, high = (np.where(has_one_decision | np.isnan(harm), np.nan, limit) for limit in (low, high))
    with np.errstate(invalid="ignore"):  # a ratio and its limit can both be infinite
        margin = np.where(harm > most_harm, harm - low, high - harm)
    # Adding 0 turns -0 into 0.
    observed, low, high = (0.0 - harm, 0.0 - high, 0.0 - low) if fails_under else (harm + 0.0, low + 0.0, high + 0.0)
    shown_rates = 1 - benefits if check.high_is_harm(decisions.favorable) else benefits
    verdicts = Verdicts(
        check=check,
        fails_under=fails_under,
        group=group,
        observed=observed,
        low=low,
        high=high,
        margin=margin,
        tolerance=np.full(len(group), tolerance),
        status=status,
        cause=decided_by_intervals(len(group)),
        reference=reference,
        n=np.sum([rate.count for rate in rates], axis=0)[group],
        rate=worst,
        peer=peer,
        own_rate=shown_rates[worst, group],
        peer_rate=np.where(peer == NO_GROUP, np.nan, shown_rates[worst, peer]),
    )
    reference_benefits = np.take_along_axis(benefits, references, axis=1)
    harm_if_excluded = scale.harm(np.zeros_like(reference_benefits), reference_benefits).max(axis=0)
    # Where several causes hold, the last one stands.
    for where, cause in (
        ((status == PASS) & (harm_if_excluded <= most_harm), Cause.OUT_OF_REACH),
        (np.isnan(harm) & ~fails, Cause.ZERO_REFERENCE),
        (np.isnan(np.choose(worst, lows)), Cause.NO_PEER),
        (has_one_decision, Cause.ONE_DECISION),
        (np.isnan(verdicts.own_rate), Cause.NO_ROWS),
    ):
        verdicts = verdicts.undecided(where, cause)
    return verdicts


def _everyone_gets_one_decision(measured: Measurement, check: ParityCheck) -> Bools:
    """Among the rows that the check reads."""
    everyone = measured.groups.everyone
    overall = measured.means["selection_rate"].value[everyone]
    lowest = highest = overall
    if check.needs_labels:
        by_label = [measured.means[name].value[everyone] for name in ("tpr", "fpr")]
        lowest, highest = np.fmin(*by_label), np.fmax(*by_label)
    return np.asarray((lowest == 1) | (highest == 0) | (overall == 1) | (overall == 0))
