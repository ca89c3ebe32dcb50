"""Fit the candidates, and choose one of each kind on validation rows. The test rows never come here."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from fairmon.config.options import AuditSpec
from fairmon.errors import InputError
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.delong import auc_with_influence
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.registry.alternatives.candidates import Candidate, Candidates
from fairmon.registry.alternatives.contest import Aim, Contest, Outcome, Standing
from fairmon.registry.alternatives.impact import ApprovalRows
from fairmon.registry.copies import about_copies, copies_of_groups

DROP_ATTEMPTS = 5
# A feature's promise is its gain in impact ratio over its loss of AUC plus this, so that a free gain stays finite.
_SMALL_LOSS = 0.01
_PROMISE = 1.0  # the least gain that is worth a test, in standard errors


class TooFewPeople(InputError):
    """The rows cannot tell one model's impact ratios from another's."""


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    spec: AuditSpec
    approval_rate: float
    max_accuracy_loss: float
    max_auc_loss: float
    min_group_rows: int
    has_scores: bool  # the rows' logged scores are the baseline, in place of XGBoost on all features
    tries_proxies: bool = True
    drop_attempts: int = DROP_ATTEMPTS
    target: str | None = None  # by default, the group whose low impact ratio is best proven
    params: dict[str, Any] = field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True)
class Tried:
    candidate: Candidate
    outcome: Outcome  # on the validation rows


@dataclass(frozen=True)
class Suspect:
    """What taking a feature's contribution out of the scores does, with no new fit."""

    feature: str
    ratio_change: float
    auc_change: float


@dataclass(frozen=True)
class Search:
    contest: Contest  # on the validation rows
    full: Candidate
    baseline: Outcome
    tried: list[Tried]
    suspects: list[Suspect]  # in the model with all features, the most promising first
    copies: dict[str, str]  # the features that no model reads, each with the attribute that it gives away

    def finalist(self, *, leans_on_proxies: bool) -> Tried | None:
        """Where no gain is clear, the most promising model gets the test. A gain need not be proven twice."""
        of_kind = [each for each in self.tried if each.candidate.leans_on_proxies == leans_on_proxies]

        def evidence(each: Tried) -> float:
            return float(each.outcome.impact.evidence[self.contest.target])

        unclear = (each for each in of_kind if each.outcome.standing is Standing.NO_CLEAR_GAIN)
        promising = (x for x in unclear if x.outcome.keeps_limits and not x.outcome.harmed and evidence(x) >= _PROMISE)
        return fairest(of_kind) or max(promising, key=evidence, default=None)


def fairest(tried: list[Tried]) -> Tried | None:
    """One that is proven to keep the limits comes first, since one at the very limit fails its test half the time."""
    fairer = (each for each in tried if each.outcome.is_fairer)
    return max(fairer, key=lambda x: (x.outcome.standing is Standing.FAIRER, x.outcome.lowest_ratio), default=None)


def count_standings(standings: Iterable[str]) -> str:
    counts = Counter(standings).most_common()
    return f"Their standings are: {'; '.join(f'{standing} ({n})' for standing, n in counts)}." if counts else ""


def search(
    rows: Sample, is_validation: Bools, settings: SearchSettings, progress: Callable[[str], None] = lambda _: None
) -> Search:
    """`rows` are the training and validation rows, all with labels."""
    known, validation = ApprovalRows(rows, settings.spec), ApprovalRows(rows[is_validation], settings.spec)
    groups = _large_groups(known, validation, settings.min_group_rows)
    if settings.target and settings.target not in validation.groups.names:
        raise TooFewPeople(f"The validation rows hold nobody of {settings.target}.")
    copies = copies_of_groups(rows, settings.spec)
    candidates = _blind_candidates(rows, is_validation, settings, copies)
    scores = rows.logged["score"].to_numpy(np.float64) if settings.has_scores else expit(candidates.margins)
    target = settings.target or _most_clearly_behind(known, scores, groups, settings.approval_rate)
    aim = Aim(target, groups, settings.approval_rate, settings.max_accuracy_loss, settings.max_auc_loss)
    contest = Contest(validation, scores[is_validation], aim)
    tried: list[Tried] = []

    def judge(candidate: Candidate) -> Outcome:
        tried.append(Tried(candidate, contest.judge(candidate.scores)))
        return tried[-1].outcome

    if settings.has_scores:
        judge(candidates.full)
    progress("Dropping features.")
    suspects = _suspects(candidates, candidates.full, contest)
    _drop_features(candidates, contest, suspects, judge, settings.drop_attempts)
    progress("Trying other settings.")
    for candidate in candidates.with_other_settings():
        judge(candidate)
    if settings.tries_proxies:
        progress("Trying models that lean on proxies.")
        for candidate in (candidates.reweighed(), *candidates.adjusted(known, [target, *groups], aim.approval_rate)):
            judge(candidate)
    return Search(contest, candidates.full, contest.judge(contest.baseline.scores), tried, suspects, copies)


def _blind_candidates(
    rows: Sample, is_validation: Bools, settings: SearchSettings, copies: dict[str, str]
) -> Candidates:
    features, params = rows.features.drop(columns=list(copies)), dict(settings.params)
    if not features.shape[1]:
        raise InputError(" ".join([*about_copies(copies), "No other feature is left."]))
    if isinstance(signs := params.get("monotone_constraints"), dict):
        params["monotone_constraints"] = {name: sign for name, sign in signs.items() if name not in copies}
    return Candidates(Sample(rows.logged, rows.groups, features), is_validation, params, settings.seed)


def _drop_features(
    candidates: Candidates,
    contest: Contest,
    suspects: list[Suspect],
    judge: Callable[[Candidate], Outcome],
    attempts: int,
) -> None:
    """One after another. Another feature may take a dropped one's place, so the rest are then screened again.

    A feature is put back if the model loses too much without it, or is clearly less fair.
    """
    dropped: list[str] = []
    needed: list[str] = []
    for _ in range(attempts):
        left = [each.feature for each in suspects if each.feature not in needed]
        if not left or len(suspects) == 1:
            return
        candidate = candidates.without([*dropped, left[0]])
        outcome = judge(candidate)
        if outcome.keeps_limits and not outcome.impact.high[contest.target] < 0:
            dropped.append(left[0])
            suspects = _suspects(candidates, candidate, contest)
        else:
            needed.append(left[0])


def _large_groups(known: ApprovalRows, validation: ApprovalRows, min_rows: int) -> list[str]:
    is_large = known.is_known & (known.n_rows >= min_rows) & np.isin(known.groups.names, validation.can_be_judged)
    peer_set = known.groups.peer_set
    has_peer = np.bincount(peer_set, is_large | known.may_be_reference)[peer_set] > 1
    names = [known.groups.names[k] for k in np.flatnonzero(is_large & has_peer)]
    if len(names) < 2 or validation.n_people[0] < FEWEST_PEOPLE or len(np.unique(validation.labels)) < 2:
        raise TooFewPeople(
            f"A search for alternatives needs two known groups with {min_rows:,} training and validation rows each, "
            f"and validation rows of {FEWEST_PEOPLE} people with both labels, of whom the reference group has "
            f"{validation.spec.min_cell}. Lower --min-group-rows, or add rows."
        )
    return names


def _most_clearly_behind(rows: ApprovalRows, scores: Floats, groups: list[str], rate: float) -> str:
    """By the upper limit of its ratio, since the lowest figure is mostly the smallest group's noise."""
    _, judgement = rows.grouped.audit(
        rows.spec, None, (rows.at_rate(scores, rate).approved == rows.spec.favorable_decision) * 1
    )
    ratio = judgement.metrics["impact_ratio"]
    is_behind = np.isin(rows.groups.names, groups) & (ratio.value < 1)
    return rows.groups.names[int(np.where(is_behind, ratio.high, np.inf).argmin())] if is_behind.any() else groups[0]


def _suspects(candidates: Candidates, model: Candidate, contest: Contest) -> list[Suspect]:
    rows = contest.rows

    def figures(scores: Floats) -> Floats:
        ratio = rows.ratios(rows.rates(rows.at_rate(scores, contest.baseline.rate).approved))[contest.target]
        return np.nan_to_num([ratio, auc_with_influence(scores, rows.labels == 1, rows.weights)[0]])

    now, reduced = figures(model.scores), candidates.scores_without_each_feature(model)
    found = [Suspect(name, *(figures(scores) - now).tolist()) for name, scores in reduced]
    return sorted(found, key=lambda each: -each.ratio_change / (max(-each.auc_change, 0) + _SMALL_LOSS))
