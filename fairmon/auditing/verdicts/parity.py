"""The checks on decisions: each compares a group's rates with its peers'.

1. Each rate is turned so that higher is better, and gets binomial limits (see benefits.py).
2. Those limits are combined into limits on the group's harm against its peers (see peers.py).
3. The check's figure and limits are those of its worst rate, and the shared rule gives the verdict.
"""

from collections.abc import Mapping

import numpy as np

from fairmon.auditing.verdicts.benefits import Benefit, Decisions, Rule
from fairmon.auditing.verdicts.peers import Rivalry
from fairmon.auditing.verdicts.verdict import FAIL, NO_GROUP, PASS, Cause, Verdicts, interval_causes, status_of
from fairmon.config.checks import PARITY_CHECKS, ParityCheck
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.estimates import Estimate, rate_estimate
from fairmon.metrics.intervals import ratio_limits
from fairmon.metrics.kernel import Measurement


def impact_ratio(decisions: Decisions) -> Estimate:
    rate = decisions.benefits(PARITY_CHECKS["four_fifths"])[0].rate
    reference = decisions.peers.reference(rate)
    defined = (reference != NO_GROUP) & ~decisions.measured.groups.is_whole
    ratio = np.where(defined, divide(rate.value, rate.value[reference]), np.nan)
    own, correlation = rate_estimate(rate), rate.correlation(np.arange(len(ratio)), reference)
    theirs = own.low[reference], own.high[reference]
    limits = ratio_limits(rate.value, (own.low, own.high), rate.value[reference], theirs, correlation)
    exact = (reference == np.arange(len(ratio))) | np.isnan(ratio)
    return Estimate(ratio, np.where(exact, ratio, limits[0]), np.where(exact, ratio, limits[1]), rate.count)


def judge_decisions(rule: Rule, decisions: Decisions, rivalries: Mapping[Benefit, Rivalry]) -> Verdicts:
    check, fails_under, scale, most_harm = rule.check, rule.fails_under, rule.scale, rule.most_harm
    assert isinstance(check, ParityCheck)
    compared = decisions.benefits(check)
    rates = [benefit.rate for benefit in compared]
    comparisons = [rivalries[benefit].compare(scale, most_harm) for benefit in compared]

    group = np.flatnonzero(~decisions.measured.groups.is_whole)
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
    worst = np.where(fails, np.nan_to_num(harms, nan=-np.inf).argmax(axis=0), harms.argmax(axis=0))
    reference = np.choose(worst, references)
    prover = np.where(fails, np.choose(np.nan_to_num(lows, nan=-np.inf).argmax(axis=0), provers), reference)

    low, high = (np.where(has_one_decision | np.isnan(harm), np.nan, limit) for limit in (low, high))
    margin = rule.margin(harm, low, high)
    observed, low, high = rule.figures(harm, low, high)
    shown_rates = 1 - benefits if check.high_is_harm(decisions.favorable) else benefits
    n = np.sum([rate.count for rate in rates], axis=0)[group]
    verdicts = Verdicts(
        check=check,
        fails_under=fails_under,
        group=group,
        observed=observed,
        low=low,
        high=high,
        margin=margin,
        tolerance=np.full(len(group), rule.tolerance),
        status=status,
        cause=interval_causes(check, status, observed, low if fails_under else high, rule.tolerance, n),
        reference=reference,
        n=n,
        rate=worst,
        peer=reference,
        own_rate=shown_rates[worst, group],
        peer_rate=np.where(reference == NO_GROUP, np.nan, shown_rates[worst, reference]),
        prover=prover,
        precision=np.minimum.reduce([_precision(rule, benefit, rivalries[benefit]) for benefit in compared])[group],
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


def _precision(rule: Rule, benefit: Benefit, rivalry: Rivalry) -> Floats:
    """Against the smallest peer that qualifies, since a pass needs them all."""
    smallest = -rivalry.peers.most_in_set(np.where(rivalry.qualifying, -benefit.size, -np.inf))
    return benefit.precision(rule, smallest)


def _everyone_gets_one_decision(measured: Measurement, check: ParityCheck) -> Bools:
    """Among the rows that the check reads."""
    everyone = measured.groups.whole
    overall = measured.means["selection_rate"].value[everyone]
    lowest = highest = overall
    if check.needs_labels:
        by_label = [measured.means[name].value[everyone] for name in ("tpr", "fpr")]
        lowest, highest = np.fmin(*by_label), np.fmax(*by_label)
    return np.asarray((lowest == 1) | (highest == 0) | (overall == 1) | (overall == 0))
