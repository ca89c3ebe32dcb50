"""From a measurement to its metrics and verdicts."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from fairmon.auditing.verdicts.amounts import amount_comparisons, judge_amounts, smd
from fairmon.auditing.verdicts.benefits import Decisions, OpenComparisons
from fairmon.auditing.verdicts.calibration import AmountScores, Scores
from fairmon.auditing.verdicts.comparable_amounts import AmountRivals, ComparableAmounts
from fairmon.auditing.verdicts.conditional import ConditionalJudge, Rivals
from fairmon.auditing.verdicts.error_rates import ALPHA, FailureBudget
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.parity import impact_ratio, judge_decisions
from fairmon.auditing.verdicts.peers import Peers
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS, Cause, Verdicts
from fairmon.config.checks import AMOUNT_CHECKS, CHECKS, CONDITIONAL_CHECKS, PARITY_CHECKS, RESERVE_CHECK, SCORE_CHECKS
from fairmon.config.options import AuditSpec
from fairmon.engines.references import allowed_references
from fairmon.errors import InputError
from fairmon.metrics.amounts.estimates import amount_estimates
from fairmon.metrics.amounts.sparsity import are_sparse
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.estimates import METRICS, Estimate, estimates, rate_estimate
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import MEAN_RANGE
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import unknowable_rates
from fairmon.metrics.rows import UNLABELLED
from fairmon.metrics.tolerance import DEFAULT_SHARE_OF_DEVIATION, default_tolerance
from fairmon.metrics.treatment import ERROR_RATES, TREATMENT_RATE, allowing_for_treatment

_RESERVE_LIMIT = PARITY_CHECKS[RESERVE_CHECK].tolerance(None, 1)


def score_tolerance(spec: AuditSpec, outcome_rate: Floats, mean_score: Floats) -> Floats:
    """The tolerance of calibration or predictive parity, given everyone's outcome rate and mean score."""
    stated = spec.tolerances.get(spec.score_check or "")
    if stated is not None:
        return np.full(len(outcome_rate), stated)
    is_probability = spec.score is not None and not spec.raw_score
    return default_tolerance(outcome_rate, mean_score if is_probability else np.full(len(mean_score), np.nan))


def default_tolerances(measured: Measurement, spec: AuditSpec) -> Floats:
    """The same for each part, from its own rows."""
    if measured.amounts and spec.tolerances.get("calibration") is None:
        return DEFAULT_SHARE_OF_DEVIATION * measured.amounts.labels.deviation[measured.groups.is_everyone]
    everyone = (measured.means[name].value[measured.groups.is_everyone] for name in ("base_rate", "mean_score"))
    return score_tolerance(spec, *everyone)


def as_share(measured: Measurement, tolerance: Floats) -> Floats:
    """Of rows, for each group. Missing amounts are taken to lie at most a standard deviation from their scores."""
    if measured.amounts is None:
        return tolerance
    return np.nan_to_num(divide(tolerance, measured.amounts.labels.deviation[measured.groups.everyone]))


def labels_incomplete(unlabelled_share: Floats, tolerance: Floats | float, complete: Bools | None) -> Bools:
    """Unless a delay says whether labels are `complete`, they are when too few are missing to matter."""
    if complete is not None:
        return ~complete
    return (unlabelled_share > 1e-12) & (unlabelled_share >= tolerance / 2)


def checks_with_controls(spec: AuditSpec) -> set[str]:
    return spec.tolerances.keys() & {*CONDITIONAL_CHECKS, "mean_gap"} if spec.controls else set()


def judge(
    measured: Measurement,
    spec: AuditSpec,
    tolerance: Floats | None = None,
    *,
    labels_complete: Bools | None = None,
    short_of_labels: Bools | None = None,
    held: Bools | None = None,
    immature_advice: str = "",
    only: Collection[str] | None = None,
    risk: float = ALPHA,
    hidden_ecce: Floats | float = 0.0,
) -> Judgement:
    """`tolerance`, `labels_complete` and `held` have one value for each part, and other arrays one for each group.

    By default, the part's own rows set its tolerance. `risk` is the chance that it has any false failure, in
    all of the checks or `only` these. `hidden_ecce` is how far under the exact ECCE the measured one may be.
    """
    groups = measured.groups
    if tolerance is None:
        tolerance = default_tolerances(measured, spec)
    tolerance = tolerance[groups.part]
    unlabelled = measured.unlabelled_share(spec.labels_for_decision)
    immature = labels_incomplete(
        unlabelled, as_share(measured, tolerance), None if labels_complete is None else labels_complete[groups.part]
    )
    if short_of_labels is not None:
        immature = immature | short_of_labels
    is_unexplained = spec.labels_for_decision is None and not spec.treated and not spec.is_regression
    if is_unexplained and (decision := labelled_decision(measured.totals.count)) is not None:
        immature_advice = f"If only decision {decision} ever gets a label, set labels_for_decision = {decision}."
    if spec.is_regression and spec.missing_label is None:
        immature_advice = f"{immature_advice} If a blank means an amount of 0, set missing_label = 0.".strip()
    measured, lacks_holdout = allowing_for_treatment(measured, random_holdout=spec.random_holdout)
    unknowable = unknowable_rates(spec.labels_for_decision)
    measured = measured.without(unknowable)
    decisions = Decisions(measured, peers_of(groups, spec), spec.favorable_decision, immature)

    rejected = np.nan_to_num(divide(measured.rejected, measured.rejected + measured.n_rows))
    is_held = np.zeros(len(groups), bool) if held is None else held[groups.part]
    bar_a_pass = {Cause.LOST_ROWS: are_too_many_lost(rejected, groups, spec), Cause.HELD: is_held}
    obstacles: dict[str, dict[Cause, Bools]] = {}

    asked = {name: limit for name, limit in spec.tolerances.items() if only is None or name in only}
    rivals = Rivals(decisions, decisions.peers, spec.tolerances) if measured.adjusted else None
    is_adjusted = bool(measured.amounts and measured.amounts.adjusted)
    for name in asked.keys() & checks_with_controls(spec):
        if not (is_adjusted if name in AMOUNT_CHECKS else rivals):
            raise InputError(f"checks: {name} compares people who are alike in their controls, which these rows lack.")
    gap = AMOUNT_CHECKS["mean_gap"].tolerance(spec.tolerances.get("mean_gap"), 1)
    amount_rivals = AmountRivals(decisions, decisions.peers, gap) if is_adjusted else None
    has_reserve = "independence" in asked and not (spec.purpose or spec.checks)
    limits = asked | ({RESERVE_CHECK: _RESERVE_LIMIT} if has_reserve else {})
    rules = {
        name: decisions.rule(PARITY_CHECKS[name], limit)
        for name, limit in limits.items()
        if name in PARITY_CHECKS and name not in CONDITIONAL_CHECKS and limit is not None
    }
    of_scores = measured, tolerance, immature, spec.raw_score, hidden_ecce
    is_stated = spec.tolerances.get("calibration") is not None
    scores = AmountScores(*of_scores, is_stated) if measured.amounts else Scores(*of_scores)
    comparisons = OpenComparisons.of(decisions, rules.values())
    of_amounts = {
        name: amount_comparisons(name, limit, decisions)
        for name, limit in limits.items()
        if name in AMOUNT_CHECKS and limit is not None and not (name == "mean_gap" and is_adjusted)
    }
    comparisons += of_amounts.values()
    claims = [each.claim for each in comparisons] + [scores.claim for name in limits if name in SCORE_CHECKS]
    conditional_claim = rivals.claim(asked.keys() & CONDITIONAL_CHECKS) if rivals else np.zeros(len(groups))
    amount_claim = amount_rivals.claim(asked.keys() & {"mean_gap"}) if amount_rivals else np.zeros(len(groups))
    budget = FailureBudget.shared(groups.part, risk * spec.budget_share, [*claims, conditional_claim, amount_claim])
    conditional = ConditionalJudge(rivals, budget, conditional_claim) if rivals else None
    comparable = ComparableAmounts(amount_rivals, budget, amount_claim) if amount_rivals else None
    rivalries = {each.benefit: each.rivalry(budget) for each in comparisons}

    def against(name: str, peers: Peers) -> Verdicts:
        if compared := of_amounts.get(name):
            return judge_amounts(compared, replace(rivalries[compared.benefit], peers=peers), measured)
        if name in AMOUNT_CHECKS:
            return ComparableAmounts(AmountRivals(decisions, peers, gap), budget, amount_claim).verdicts(name)
        if name in rules:
            return judge_decisions(
                rules[name], decisions, {b: replace(each, peers=peers) for b, each in rivalries.items()}
            )
        return ConditionalJudge(Rivals(decisions, peers, spec.tolerances), budget, conditional_claim).verdicts(name)

    def verdicts_of(name: str) -> Verdicts:
        check, obstacles[name] = CHECKS[name], dict(bar_a_pass)
        if name in SCORE_CHECKS:
            verdicts = scores.judge(check, budget)
        elif name in AMOUNT_CHECKS:
            verdicts = against(name, decisions.peers)
        else:
            verdicts = (
                conditional.verdicts(name)
                if conditional and name not in rules
                else judge_decisions(rules[name], decisions, rivalries)
            )
        if name not in SCORE_CHECKS:
            both = _under_both_readings(verdicts, partial(against, name), groups, spec)
            verdicts, obstacles[name][Cause.DOUBTFUL_CODE] = both
        if measured.amounts and name not in PARITY_CHECKS:
            obstacles[name][Cause.SPARSE_AMOUNTS] = is_sparse = are_sparse(measured, with_labels=check.needs_labels)
            is_decided = verdicts.status != INCONCLUSIVE
            verdicts = verdicts.undecided(is_sparse[verdicts.group] & is_decided, Cause.SPARSE_AMOUNTS)
        for cause, is_barred in bar_a_pass.items():
            verdicts = verdicts.undecided(is_barred[verdicts.group] & (verdicts.status == PASS), cause)
        if check.needs_labels:
            verdicts = verdicts.undecided(immature[verdicts.group], Cause.LABELS_INCOMPLETE)
        if set(check.metrics) & set(ERROR_RATES):
            verdicts = verdicts.undecided(lacks_holdout[verdicts.group], Cause.TREATED)
        if set(check.metrics) & set(unknowable):
            verdicts = verdicts.undecided(np.ones(len(verdicts.group), bool), Cause.SELECTIVE_LABELS)
        return verdicts

    checks = {name: verdicts_of(name) for name in asked}
    if has_reserve:
        checks |= _reserve(groups, checks["independence"], partial(verdicts_of, RESERVE_CHECK))
    metrics = _metrics(decisions, spec, tolerance, hidden_ecce)
    amount_controls = comparable.figures() if comparable else None
    if comparable and amount_controls:
        unmatched = Estimate.bare(amount_controls.unmatched_share, measured.n_rows)
        metrics |= comparable.metrics() | {"unmatched_share": unmatched}
    return Judgement(
        spec=spec,
        groups=groups,
        metrics=metrics | (conditional.metrics() if conditional else {}),
        controls=conditional.figures() if conditional else None,
        amount_controls=amount_controls,
        score_deviation=measured.amounts.scores.deviation[groups.whole] if measured.amounts else None,
        checks=checks,
        obstacles=obstacles,
        noise=MEAN_RANGE * measured.calibration.null_sigma,
        rejected_share=rejected,
        unlabelled_share=unlabelled,
        immature=immature,
        immature_advice=immature_advice,
    )


def _reserve(groups: Groups, independence: Verdicts, judge_it: Callable[[], Verdicts]) -> dict[str, Verdicts]:
    """The reserve check, in the parts where it judges some group more harshly than `independence` does."""
    suspects = (independence.status != FAIL) & (
        1 - independence.own_rate > _RESERVE_LIMIT * (1 - independence.peer_rate)
    )
    if not suspects.any():
        return {}
    verdicts, part = judge_it(), groups.part[independence.group]
    is_harsher = suspects & ((verdicts.status == FAIL) | (independence.status == PASS))
    return {RESERVE_CHECK: verdicts.only(np.isin(part, part[is_harsher]))} if is_harsher.any() else {}


def _metrics(
    decisions: Decisions, spec: AuditSpec, tolerance: Floats, hidden_ecce: Floats | float
) -> dict[str, Estimate]:
    measured = decisions.measured
    found = estimates(
        measured,
        tolerance,
        scores=spec.score is not None and not measured.amounts,
        probabilities=not spec.raw_score,
        decisions=spec.has_decision,
    )
    if measured.amounts:
        found |= amount_estimates(measured) | {"smd": smd(decisions)}
        if not spec.has_decision:
            found["base_rate"] = Estimate.bare(np.full(len(measured.groups), np.nan), found["base_rate"].n)
    if ecce := found.get("ecce"):
        found["ecce"] = replace(ecce, high=np.minimum(ecce.high + hidden_ecce, np.inf if measured.amounts else 1))
    if spec.has_decision:
        found["impact_ratio"] = impact_ratio(decisions)
    undefined = Estimate.bare(np.full(len(measured.groups), np.nan), measured.n_rows)
    if spec.treated and spec.has_decision:
        found[TREATMENT_RATE] = rate_estimate(measured.means[TREATMENT_RATE])
    return dict.fromkeys(METRICS, undefined) | found


def _under_both_readings(
    verdicts: Verdicts, against: Callable[[Peers], Verdicts], groups: Groups, spec: AuditSpec
) -> tuple[Verdicts, Bools]:
    """A code such as NA is taken as unknown, but no pass may rest on that guess. The groups that it helps follow."""
    doubtful = [
        value for values in groups.values for value in values if value and spec.unknown_values.is_doubtful(value)
    ]
    is_helped = np.zeros(len(groups), bool)
    if not doubtful:
        return verdicts, is_helped
    if_real = against(peers_of(groups, replace(spec, known=(*spec.known, *doubtful))))
    in_doubt = (verdicts.status == PASS) & (if_real.status != PASS) & (if_real.excess > 0)
    is_helped[verdicts.group] = if_real.excess > verdicts.excess
    peer = np.where(in_doubt, if_real.peer, verdicts.peer)
    return replace(verdicts.undecided(in_doubt, Cause.DOUBTFUL_CODE), peer=peer), is_helped


def labelled_decision(counts: Ints) -> int | None:
    """The decision whose rows get labels, if the other's hardly ever do. `counts` is anything x state."""
    count = counts.sum(axis=0).reshape(-1, 2)
    coverage = divide(count[:UNLABELLED].sum(axis=0), count.sum(axis=0))
    return next((d for d in (0, 1) if count[:, 1 - d].sum() >= 30 and coverage[1 - d] < coverage[d] / 10), None)


def are_too_many_lost(share: Floats, groups: Groups, spec: AuditSpec) -> Bools:
    """Of rejected rows, a group's own share counts, and so do its segment's and everyone's."""
    return np.asarray(np.maximum.reduce([share, share[groups.whole], share[groups.everyone]]) > spec.max_rejected_share)


def peers_of(groups: Groups, spec: AuditSpec) -> Peers:
    return Peers(groups.peer_set, *allowed_references(groups, spec.reference, spec.unknown_values))
