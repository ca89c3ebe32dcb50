"""From arrays to verdicts, for callers that hold typed rows already. It is `audit` without the reading."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairmon.auditing.verdicts.judge import checks_with_controls, judge
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.options import AuditSpec
from fairmon.metrics.amounts.measurement import measure_amounts
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import Bools, Floats, Ints, distinct_rows
from fairmon.metrics.decisions import is_above, lowest_selected, usable_labels
from fairmon.metrics.estimates import Estimate, estimates
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import InMemory, Measurement, measure
from fairmon.metrics.raw_scores import ranked
from fairmon.metrics.rows import STATES, UNLABELLED, Rows
from fairmon.metrics.treatment import sums_of_treated, with_treated


@dataclass(frozen=True)
class GroupedRows:
    """Rows that have been placed in their groups, so that any number of scores or decisions can be audited on them."""

    groups: Groups
    cell: Ints  # of each row
    label: Floats  # NaN where there is none. For a regression model, the true amount.
    weight: Floats | None
    person: Ints | None
    treated: Bools | None = None  # such rows have no label

    @classmethod
    def of(
        cls,
        spec: AuditSpec,
        attributes: pd.DataFrame,
        label: Floats | None = None,
        weight: Floats | None = None,
        person: Ints | None = None,
        treated: Bools | None = None,
    ) -> "GroupedRows":
        """`attributes` has a column for each of the spec's attributes, and `person` comes from `number_people`."""
        coded = [pd.factorize(attributes[name], sort=True, use_na_sentinel=False) for name in spec.attributes]
        cells, cell = distinct_rows(np.stack([codes for codes, _ in coded], axis=1))
        values = [[None if pd.isna(value) else str(value) for value in distinct] for _, distinct in coded]
        return cls(
            groups=Groups.of_cells(spec.key_attributes, values, spec.families, np.zeros(len(cells), np.int64), cells),
            cell=cell,
            label=np.full(len(cell), np.nan) if label is None else np.asarray(label, np.float64),
            weight=weight if weight is not None and np.ptp(weight) else None,
            person=person if person is not None and np.bincount(person).max() > 1 else None,
            treated=treated,
        )

    def members(self, group: int) -> Bools:
        return np.asarray(self.groups.cells_of(group)[self.cell])

    def auc(self, scores: Floats) -> Estimate:
        """Each group's, for scores on any scale."""
        rows = self._in_strata(2 * np.nan_to_num(self.label, nan=UNLABELLED).astype(np.int64), scores)
        rows = replace(rows, score=ranked(rows).score)
        measured = measure(rows, self.groups, np.zeros(self.groups.of_cell.shape[1], np.int64), probabilities=True)
        return estimates(measured, np.zeros(len(self.groups)), scores=True, probabilities=True, decisions=False)["auc"]

    def _in_strata(self, state: Ints, scores: Floats, amount: Floats | None = None) -> Rows:
        person = None if self.person is None else self.person.astype(np.uint64)
        return Rows.in_strata(STATES * self.cell + state, scores, self.weight, person, amount)

    def audit(
        self,
        spec: AuditSpec,
        score: Floats | None,
        decision: Floats | Ints | None = None,
        *,
        labels_complete: bool = False,
    ) -> tuple[Measurement, Judgement]:
        """Decisions follow the spec's rule unless they are given. With no score, nothing needs sorting.

        With `labels_complete`, rows that have no label will never get one, and hold no verdict up. These rows hold no
        controls, so the checks that need those are left out.
        """
        scores = np.zeros(len(self.cell)) if score is None else np.asarray(score, np.float64)
        if decision is None and spec.top:
            decision = (scores >= lowest_selected(scores, self.weight, spec.top)).astype(np.int64)
        # Without a threshold, no amount is above it.
        cutoff = np.inf if spec.is_regression and spec.cutoff is None else spec.cutoff or 0
        decided = np.asarray(is_above(scores, cutoff) if decision is None else decision, np.int64)
        outcome, amount = self.label, None
        if spec.is_regression:
            amount = np.where(np.isnan(self.label), scores, self.label)
            outcome = np.where(np.isnan(self.label), np.nan, is_above(amount, cutoff))
        label = np.nan_to_num(usable_labels(outcome, decided, spec.labels_for_decision), nan=UNLABELLED)
        rows = self._in_strata(2 * label.astype(np.int64) + decided, scores, amount)
        none_rejected = np.zeros(self.groups.of_cell.shape[1], np.int64)
        if spec.is_regression:
            passes = InMemory(rows, self.groups)
            measured = measure_amounts(passes, self.groups, none_rejected, AmountScale.of(scores))
        else:
            measured = measure(rows, self.groups, none_rejected, probabilities=score is None or not spec.raw_score)
        if (treated := self.treated) is not None:
            weight = np.ones(len(scores)) if self.weight is None else self.weight
            sums = sums_of_treated(self.cell[treated], decided[treated], weight[treated], len(none_rejected))
            measured = with_treated(measured, self.groups.total(sums))
        only = spec.tolerances.keys() - checks_with_controls(spec)
        return measured, judge(measured, spec, labels_complete=np.array([True]) if labels_complete else None, only=only)
