"""All the metrics and verdicts of one measurement."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fairmon.auditing.verdicts.calibration import default_tolerance, judge_scores
from fairmon.auditing.verdicts.parity import Decisions, impact_ratio, judge_decisions
from fairmon.auditing.verdicts.peers import Peers
from fairmon.auditing.verdicts.verdict import INCONCLUSIVE, PASS, Verdicts
from fairmon.config.checks import PARITY_CHECKS, SCORE_CHECKS, needs_labels
from fairmon.config.options import AuditSpec
from fairmon.config.spelling import value_key
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.estimates import METRICS, Estimate, estimates
from fairmon.metrics.groups import ANY, Groups
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.rows import UNLABELLED

ALPHA = 0.05
# For each decision that alone gets labels: the metrics that would need the other decision's labels too.
_UNKNOWABLE = {1: ("tpr", "fpr", "fnr", "accuracy", "npv"), 0: ("tpr", "fpr", "fnr", "accuracy", "ppv", "fdr")}


@dataclass(frozen=True)
class Judgement:
    groups: Groups
    metrics: dict[str, Estimate]
    checks: dict[str, Verdicts]
    immature: Bools


def score_tolerance(spec: AuditSpec, outcome_rate: Floats, mean_score: Floats) -> Floats:
    """The tolerance of calibration or predictive parity, given everyone's outcome rate and mean score."""
    stated = spec.tolerances.get(spec.score_check or "")
    if stated is not None:
        return np.full(len(outcome_rate), stated)
    is_probability = spec.score is not None and not spec.raw_score
    return default_tolerance(outcome_rate, mean_score if is_probability else np.full(len(mean_score), np.nan))


def labels_incomplete(unlabelled_share: Floats, tolerance: Floats | float, complete: Bools | None) -> Bools:
    """Unless a delay says whether labels are `complete`, they are when too few are missing to matter."""
    if complete is not None:
        return ~complete
    return (unlabelled_share > 1e-12) & (unlabelled_share >= tolerance / 2)


def judge(
    measured: Measurement,
    spec: AuditSpec,
    tolerance: Floats,
    *,
    labels_complete: Bools | None = None,
    immature_advice: str,
) -> Judgement:
    """`tolerance` (see score_tolerance) and `labels_complete` have one value for each part."""
    groups = measured.groups
    tolerance = tolerance[groups.part]
    unlabelled = measured.unlabelled_share(spec.labels_for_decision)
    if spec.labels_for_decision is not None:
        measured = measured.without(_UNKNOWABLE[spec.labels_for_decision])
    elif (decision := labelled_decision(measured.totals.count)) is not None:
        immature_advice = f"If only decision {decision} ever gets a label, set labels_for_decision = {decision}."
    complete = None if labels_complete is None else labels_complete[groups.part]
    immature = labels_incomplete(unlabelled, tolerance, complete)
    decisions = Decisions(measured, peers_of(groups, spec), spec.favorable_decision, immature)

    found = estimates(
        measured,
        tolerance,
        scores=spec.score is not None,
        probabilities=not spec.raw_score,
        decisions=spec.has_decision,
    )
    if spec.has_decision:
        found["impact_ratio"] = impact_ratio(decisions)
    undefined = Estimate.bare(np.full(len(groups), np.nan), measured.n_rows)

    checks = {}
    for name, limit in spec.tolerances.items():
        alpha = ALPHA / len(spec.tolerances)
        if name in SCORE_CHECKS:
            verdicts = judge_scores(measured, tolerance, alpha, raw=spec.raw_score)
        else:
            assert limit is not None
            verdicts = judge_decisions(name, decisions, limit, alpha)
        _withhold_passes_on_lost_rows(verdicts, measured, spec.max_rejected_share)
        if needs_labels(name):
            _withhold_until_labelled(verdicts, immature, unlabelled, immature_advice)
        if spec.labels_for_decision is not None:
            _explain_selective_labels(name, verdicts, spec)
        checks[name] = verdicts
    return Judgement(groups, {name: found.get(name, undefined) for name in METRICS}, checks, immature)


def _withhold_passes_on_lost_rows(verdicts: Verdicts, measured: Measurement, limit: float) -> None:
    shares = np.nan_to_num(divide(measured.rejected, measured.rejected + measured.n_rows))
    own, overall = shares[verdicts.group], shares[measured.groups.everyone[verdicts.group]]
    for k in np.flatnonzero((np.maximum(own, overall) > limit) & (verdicts.status == PASS)):
        lost = f"{own[k]:.1%} of the group's rows" if own[k] > limit else f"{overall[k]:.1%} of all rows"
        verdicts.status[k] = INCONCLUSIVE
        verdicts.reason[k] = f"It would pass, but {lost} could not be used, above the max_rejected_share of {limit:g}."


def labelled_decision(counts: Ints) -> int | None:
    """The decision whose rows get labels, if the other's hardly ever do. `counts` is anything x state."""
    count = counts.sum(axis=0).reshape(-1, 2)
    coverage = divide(count[:UNLABELLED].sum(axis=0), count.sum(axis=0))
    return next((d for d in (0, 1) if count[:, 1 - d].sum() >= 30 and coverage[1 - d] < coverage[d] / 10), None)


def _explain_selective_labels(check: str, verdicts: Verdicts, spec: AuditSpec) -> None:
    decision = spec.labels_for_decision
    assert decision is not None
    if check in PARITY_CHECKS and set(PARITY_CHECKS[check].metrics) & set(_UNKNOWABLE[decision]):
        verdicts.reason[:] = f"Only decision {decision} gets labels, so error rates are undefined."
    elif check in SCORE_CHECKS:
        scores = "" if spec.cutoff is None else f", whose scores are {'above' if decision else 'up to'} {spec.cutoff:g}"
        verdicts.reason[:] += f" This covers only rows with decision {decision}{scores}."


def _withhold_until_labelled(verdicts: Verdicts, immature: Bools, unlabelled: Floats, advice: str) -> None:
    for k in np.flatnonzero(immature[verdicts.group]):
        share = np.nan_to_num(unlabelled[verdicts.group[k]])
        verdicts.status[k] = INCONCLUSIVE
        verdicts.reason[k] = f"Labels may be incomplete: {share:.1%} of the group's rows have none. {advice}"


def peers_of(groups: Groups, spec: AuditSpec) -> Peers:
    eligible, named = ~groups.is_everyone, np.zeros(len(groups), bool)
    for k, attribute in enumerate(groups.attributes):
        fixed = groups.codes[:, k] != ANY
        if attribute in spec.reference:
            eligible &= ~fixed | _has_value(groups, k, [spec.reference[attribute]])
            named |= fixed
        else:
            eligible &= (
                ~fixed | ~np.array([value in spec.unknown_values for value in groups.values[k]])[groups.codes[:, k]]
            )
    return Peers(groups.peer_set, eligible, named)


def _has_value(groups: Groups, attribute: int, values: Iterable[object]) -> Bools:
    keys = set(map(value_key, values))
    matches: Bools = np.array([value_key(value) in keys for value in groups.values[attribute]])
    return matches[groups.codes[:, attribute]]
