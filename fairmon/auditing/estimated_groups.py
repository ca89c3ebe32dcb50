"""Verdicts on groups that are estimated from probabilities, and the figures that stand beside them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairmon.auditing.known_sample import allowing_for, dispute_of
from fairmon.auditing.pooling.binning import hidden_ecce
from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.auditing.verdicts.error_rates import ALPHA
from fairmon.auditing.verdicts.judge import judge, peers_of
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import NO_GROUP, Cause, Verdicts
from fairmon.config.options import AuditSpec
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.measurement import EstimatedMeasurement, rate_from

_RATES_BESIDE = ("selection_rate", "tpr", "fpr")
_ABOUT_LABELS = np.array([Cause.SELECTIVE_LABELS, Cause.LABELS_INCOMPLETE], object)


class KnownSampleTest(NamedTuple):
    """Whether one group's probabilities match the recorded group, among the rows that have both."""

    group: str
    n_recorded: int
    n_expected: float
    pvalue: float | None  # None with too few people
    is_off: bool  # allowing for the number of groups that were tested


def judge_estimated(measured: EstimatedMeasurement, spec: AuditSpec, immature_advice: str) -> Judgement:
    judgement = _judge(measured, spec, immature_advice)
    if measured.uncorrected is None or spec.fair_sample:
        return judgement
    checks, alone = dict(judgement.checks), _judge(measured.uncorrected, spec, immature_advice).checks
    disputes = {}
    for name in checks | alone:
        # The reserve check runs only where it matters, which may be in one of the readings.
        corrected = checks.get(name) or _only_check(name, measured, spec)
        dispute = dispute_of(corrected, alone.get(name) or _only_check(name, measured.uncorrected, spec), measured)
        if len(dispute.corrected.group):
            checks[name], disputes[name] = allowing_for(dispute, corrected), dispute
    return replace(judgement, checks=checks, disputes=disputes)


def _only_check(name: str, measured: EstimatedMeasurement, spec: AuditSpec) -> Verdicts:
    return _judge(measured, replace(spec, checks={name: "auto"}), "").checks[name]


def _judge(measured: EstimatedMeasurement, spec: AuditSpec, immature_advice: str) -> Judgement:
    judgement = judge(measured, spec, immature_advice=immature_advice, hidden_ecce=hidden_in_bins(measured, spec))
    return on_expected_groups(with_estimation(judgement, measured), measured)


def hidden_in_bins(measured: Measurement, spec: AuditSpec) -> Floats | float:
    """How far under the exact ECCE each group's may be. An estimated one's is taken at the edges of the score bins."""
    if not isinstance(measured, EstimatedMeasurement):
        return 0.0
    inflation = measured.calibration.residual.inflation
    return hidden_ecce(GroupTotals.of(measured), inflation, probabilities=not spec.raw_score) * measured.is_estimated


def with_estimation(judgement: Judgement, measured: Measurement) -> Judgement:
    """If groups are estimated: with the other methods' figures, and the cause where one cannot be told apart."""
    if not isinstance(measured, EstimatedMeasurement):
        return judgement
    return replace(
        judgement,
        metrics=judgement.metrics | _figures_beside(measured, judgement),
        checks={name: _naming_the_indistinct(each, measured.is_estimated) for name, each in judgement.checks.items()},
        estimation=measured.estimation,
    )


def on_expected_groups(judgement: Judgement, measured: Measurement) -> Judgement:
    """Every cell has every estimated group, but one in which nobody is expected gets no verdict."""
    exists = ~measured.is_estimated | (measured.n_rows > 0)
    return replace(judgement, checks={name: each.only(exists[each.group]) for name, each in judgement.checks.items()})


def _naming_the_indistinct(verdicts: Verdicts, is_estimated: Bools) -> Verdicts:
    has_no_rate = np.isnan(verdicts.own_rate) & (verdicts.n > 0) & ~np.isin(verdicts.cause, _ABOUT_LABELS)
    return verdicts.undecided(is_estimated[verdicts.group] & has_no_rate, Cause.INDISTINCT)


def _figures_beside(measured: EstimatedMeasurement, judgement: Judgement) -> dict[str, Estimate]:
    """Each other method's rates, and its impact ratio against the same reference."""
    spec, found = judgement.spec, {}
    methods = {"weighted": {name: rate_from(name, measured.estimation.weighted) for name in _RATES_BESIDE}}
    if measured.uncorrected:
        methods["uncorrected"] = {name: measured.uncorrected.means[name].value for name in _RATES_BESIDE}
    for method, rates in methods.items() if spec.has_decision else ():
        reference = impact_reference(measured, spec)
        rates["impact_ratio"] = _ratio(rates["selection_rate"], reference, spec.favorable_decision)
        for name, value in rates.items():
            n = judgement.metrics[name].n
            found[f"{method}_{name}"] = Estimate.bare(np.where(measured.is_estimated & (n > 0), value, np.nan), n)
    return found


def impact_reference(measured: EstimatedMeasurement, spec: AuditSpec) -> Ints:
    rate = measured.means["selection_rate"]
    return peers_of(measured.groups, spec).reference(rate if spec.favorable_decision else rate.complement())


def _ratio(selection_rate: Floats, reference: Ints, favorable: int) -> Floats:
    rate = selection_rate if favorable else 1 - selection_rate
    return np.where(reference == NO_GROUP, np.nan, divide(rate, rate[reference]))


def whole_estimated_groups(judgement: Judgement, part: int = 0) -> list[int]:
    """Those that cross no other attribute or segment, the largest first."""
    if judgement.estimation is None:
        return []
    groups = judgement.groups
    whole = np.flatnonzero(judgement.estimation.is_estimated & (groups.depth == 1) & (groups.part == part))
    return sorted(whole.tolist(), key=lambda group: -judgement.metrics["selection_rate"].n[group])


def are_off(pvalues: Floats) -> Bools:
    """For each category, from the tests against a known sample, which share their chance of a false alarm."""
    return np.asarray(pvalues * np.count_nonzero(~np.isnan(pvalues)) < ALPHA)


def known_sample_tests(judgement: Judgement) -> list[KnownSampleTest]:
    """Nothing, unless some rows have a recorded group."""
    estimation, tests = judgement.estimation, []
    if estimation is None or not estimation.known.found.any():
        return []
    is_off = are_off(estimation.known_pvalues)
    for group in whole_estimated_groups(judgement):
        k, (name,) = estimation.categories[group], judgement.groups.keys[group][1]
        if name is not None:
            pvalue, known = float(estimation.known_pvalues[k]), estimation.known
            counts = int(known.found[k]), float(known.expected[k])
            tests.append(KnownSampleTest(name, *counts, None if np.isnan(pvalue) else pvalue, bool(is_off[k])))
    return tests
