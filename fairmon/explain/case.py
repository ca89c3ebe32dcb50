"""The rows that are being explained, and the two sets of them that a comparison is between."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from fairmon.auditing.arrays import GroupedRows
from fairmon.auditing.disclosure.dominance import dominant
from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.group_words import peers
from fairmon.auditing.verdicts.judge import score_tolerance
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.options import AuditSpec
from fairmon.explain.finding import AmountUnits, Units
from fairmon.ingest.sample import Sample
from fairmon.metrics import ecce
from fairmon.metrics.amounts.curves import amount_ecce
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.decisions import is_above
from fairmon.metrics.groups import FEWEST_PEOPLE, GroupKey, group_name
from fairmon.metrics.people import number_people
from fairmon.metrics.raw_scores import pooled_outcome_rates
from fairmon.metrics.rows import Rows
from fairmon.metrics.tolerance import DEFAULT_SHARE_OF_DEVIATION

if TYPE_CHECKING:
    from fairmon.explain.models import Model

# The name of a score column that is not in the data: a model supplies the scores, or nothing needs them.
UNLOGGED = "the model's score"


def fewest_people(spec: AuditSpec) -> int:
    """No figure of an explanation is about fewer people than this."""
    return max(spec.min_cell, FEWEST_PEOPLE)


class Unanswerable(Exception):
    """These rows cannot answer one analysis. The message says what they lack."""


@dataclass(frozen=True, eq=False)
class Case:
    rows: Sample
    spec: AuditSpec
    inputs: Sequence[str]  # the features that the model has
    candidates: Sequence[str]  # and those that it lacks
    model: "Model | None" = None
    seed: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Bools) -> "Case":
        return self if chosen.all() else replace(self, rows=self.rows[chosen])

    def with_logged(self, **columns: Any) -> "Case":
        return replace(self, rows=replace(self.rows, logged=self.rows.logged.assign(**columns)))

    def _column(self, name: str) -> Floats:
        return np.asarray(self.rows.logged[name].to_numpy(np.float64, na_value=np.nan))

    @cached_property
    def score(self) -> Floats:
        return self._column("score")

    @cached_property
    def label(self) -> Floats:
        return self._column("label")

    @cached_property
    def event(self) -> Floats:
        """The label that rates count. For regression, it is whether the true amount is above the threshold."""
        if not self.spec.is_regression:
            return self.label
        return np.where(np.isnan(self.label), np.nan, is_above(self.label, self.spec.cutoff or 0))

    @cached_property
    def decision(self) -> Floats:
        return self._column("decision")

    @cached_property
    def weight(self) -> Floats:
        weight = self._column("weight")
        return np.asarray(weight / weight.mean())

    @cached_property
    def person(self) -> Ints:
        return number_people(self.rows.logged["person"])

    @cached_property
    def treated(self) -> Bools | None:
        return self.rows.logged["treated"].to_numpy(bool) if self.spec.treated else None

    @cached_property
    def grouped(self) -> GroupedRows:
        return GroupedRows.of(self.spec, self.rows.groups, self.label, self.weight, self.person, self.treated)

    def audit(self, spec: AuditSpec, decision: Floats, *, labels_complete: bool) -> Judgement:
        """Without the figures that are about too few people."""
        spec = replace(spec, min_cell=self.fewest)
        measured, judgement = self.grouped.audit(spec, self.score, decision, labels_complete=labels_complete)
        return disclose(measured, judgement, self.fewest).redact(judgement)

    @cached_property
    def judgement(self) -> Judgement:
        """What `audit` says of these rows."""
        return self.audit(self.spec, self.decision, labels_complete=False)

    @property
    def has_immature_label(self) -> Bools:
        """The rows of cells whose labels `audit` takes as incomplete."""
        return np.asarray(self.judgement.immature[self.grouped.groups.cells[self.grouped.cell]])

    @cached_property
    def labelled(self) -> "Case":
        if np.isnan(self.label).all():
            raise Unanswerable("it needs complete labels")
        return self[~np.isnan(self.label)]

    @cached_property
    def expected(self) -> Floats:
        """For labelled rows: the score or, if scores are not probabilities, everyone's outcome rate at that score."""
        if not self.spec.raw_score:
            return self.score
        zeros = np.zeros(len(self), np.int64)
        rows = Rows(zeros, self.label.astype(np.int64), zeros, zeros + 1, self.score, self.weight)
        return pooled_outcome_rates(rows, zeros[:1]).score

    @cached_property
    def tolerance(self) -> float:
        """For labelled rows: how far outcomes may be from scores."""
        if self.spec.is_regression and self.spec.tolerances.get("calibration") is None:
            return DEFAULT_SHARE_OF_DEVIATION * self.deviation(self.label)
        means = (np.average(values, weights=self.weight, keepdims=True) for values in (self.label, self.score))
        return float(score_tolerance(self.spec, *means)[0])

    @cached_property
    def units(self) -> Units:
        if self.spec.is_regression:
            return AmountUnits(step=self.deviation(self.score) / 2)
        return Units.near(self.mean(self.label, ~np.isnan(self.label)))

    @property
    def has_scores(self) -> bool:
        return self.spec.score is not None and (self.spec.score != UNLOGGED or self.model is not None)

    @property
    def mean_score(self) -> str:
        """In words. Where only decisions are logged, they stand in for scores."""
        if self.spec.is_regression:
            return "mean predicted amount"
        if self.has_scores:
            return f"mean score of class {self.spec.class_name}" if self.spec.class_name else "mean score"
        return f"share who {self.spec.terms.get(1)}" if self.spec.decision_names else "rate of decision 1"

    @property
    def outcome_rate(self) -> str:
        """In words, such as "share who repaid"."""
        if self.spec.is_regression:
            return "mean true amount"
        if self.spec.class_name:
            return f"share whose true class is {self.spec.class_name}"
        return f"share who {self.spec.terms.had(1)}" if self.spec.outcome_name else "outcome rate"

    @property
    def favourable_rate(self) -> str:
        """In words, such as "share who are approved"."""
        if self.spec.decision_names:
            return f"share who {self.spec.terms.get(self.spec.favorable_decision)}"
        return "favourable decisions"

    @property
    def features(self) -> list[str]:
        return [*self.inputs, *self.candidates]

    @cached_property
    def encoded(self) -> pd.DataFrame:
        """All features, as floats and categories."""
        if not self.features:
            raise Unanswerable("it needs features")
        # It takes a second to import.
        from fairmon.interventions.features import Features

        found = self.rows.features[self.features]
        return Features.learn(found).encode(found)

    @property
    def fewest(self) -> int:
        return fewest_people(self.spec)

    def has_enough(self, *chosen: Bools) -> bool:
        """Whether each of these sets of rows is about enough people to show a figure."""
        return all(self.people(rows) >= self.fewest for rows in chosen)

    def may_show(self, *chosen: Bools) -> bool:
        """The same for a mean of scores or outcomes, which one person's amount must not dominate."""
        if not self.has_enough(*chosen):
            return False
        return not self.spec.is_regression or not any(
            self.dominating(rows, of).any() for rows in chosen for of in ("score", "label", "error")
        )

    def dominating(self, chosen: Bools, of: Literal["score", "label", "error"]) -> Bools:
        """The rows of a person who holds nearly all of these rows' amounts or errors, if there is one."""
        values = np.abs(self.label - self.score) if of == "error" else self.score if of == "score" else self.label
        by_person = np.bincount(self.person[chosen], np.nan_to_num(values[chosen]) * self.weight[chosen])
        person = dominant(by_person.astype(np.float64), in_total=of != "error")
        return np.zeros(len(self), bool) if person is None else chosen & (self.person == person)

    def with_enough_people(self) -> "Case":
        if self.person.max() + 1 < self.fewest:
            raise Unanswerable(f"it needs {self.fewest} people")
        return self

    def people(self, chosen: Bools) -> int:
        return int(np.count_nonzero(np.bincount(self.person[chosen])))

    def mean(self, values: Floats | Bools, chosen: Bools) -> float:
        return float(np.average(values[chosen], weights=self.weight[chosen])) if chosen.any() else np.nan

    def deviation(self, values: Floats) -> float:
        centred = values - np.average(values, weights=self.weight)
        return float(np.sqrt(np.average(centred**2, weights=self.weight)))

    def ecce(self, chosen: Bools, weight: Floats | None = None) -> float:
        label, expected = self.label[chosen], self.expected[chosen]
        weight = (self.weight if weight is None else weight)[chosen]
        return (amount_ecce if self.spec.is_regression else ecce)(label, expected, weight)

    def since(self, moment: pd.Timestamp | None) -> Bools:
        """With no moment, every row."""
        return np.ones(len(self), bool) if moment is None else np.asarray(self.rows.logged["time"] >= moment)

    def random(self, use: str) -> np.random.Generator:
        """A stream for each use, unlike any that simulated data may have been drawn from with the same seed."""
        return np.random.default_rng([self.seed, *use.encode()])

    def draw(self, share: float) -> Bools:
        """About this share of the people, each with all their rows."""
        return np.asarray(self.random("people").random(self.person.max() + 1)[self.person] < share)

    def at_most(self, rows: int) -> "Case":
        return self[self.random("rows").random(len(self)) < rows / len(self)]


@dataclass(frozen=True)
class Sides:
    """Two sets of a case's rows. Gaps are `own` minus `other`."""

    own: Bools
    other: Bools
    name: str
    other_name: str
    who: str = ""  # for two groups: as a sentence names each after "for"
    whom: str = ""

    def checked(self, case: Case, rows: str = "") -> "Sides":
        for chosen, name in ((self.own, self.name), (self.other, self.other_name)):
            if not case.has_enough(chosen):
                raise Unanswerable(f"it needs {case.fewest} people{rows} in {name}")
        return self


@dataclass(frozen=True)
class GroupPair:
    """A group, and whom it is compared with: another group, or everyone else."""

    focus: GroupKey
    against: GroupKey | None = None

    def sides(self, case: Case, rows: str = "") -> Sides:
        own = case.rows.in_group(*self.focus)
        other = ~own & (True if self.against is None else case.rows.in_group(*self.against))
        other_name = "everyone else" if self.against is None else group_name(*self.against)
        whom = other_name if self.against is None else peers(*self.against)
        return Sides(own, other, group_name(*self.focus), other_name, peers(*self.focus), whom).checked(case, rows)
