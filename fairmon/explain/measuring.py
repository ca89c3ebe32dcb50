"""An audit's verdicts on a case's rows, by the same kernel, and the groups that they point to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.verdicts.judge import Judgement, judge, score_tolerance
from fairmon.auditing.verdicts.verdict import FAIL, NO_GROUP
from fairmon.config.checks import PARITY_CHECKS, SCORE_CHECKS, fails_under
from fairmon.config.options import AuditSpec
from fairmon.explain.case import Case, Contrast
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement, measure
from fairmon.metrics.rows import STATES, UNLABELLED, Rows


@dataclass(frozen=True)
class Worst:
    """The group with the strongest evidence against it, on one kind of check."""

    check: str
    contrast: Contrast
    fails: bool
    statement: str


class Audited:
    def __init__(self, case: Case, *, labels_complete: bool) -> None:
        self.case, self._complete = case, np.array([True]) if labels_complete else None
        coded = [pd.factorize(case.rows.groups[name], sort=True, use_na_sentinel=False) for name in case.spec.groups]
        self.cell: Ints = np.zeros(len(case), np.int64)
        for codes, values in coded:
            self.cell = pd.factorize(self.cell * len(values) + codes)[0]
        example = np.zeros(self.cell.max() + 1, np.int64)
        example[self.cell] = np.arange(len(case))
        shown = [[None if pd.isna(value) else str(value) for value in values] for _, values in coded]
        cell_codes = np.stack([codes[example] for codes, _ in coded], axis=1)
        self.groups = Groups.of_cells(case.spec.groups, shown, case.spec.families, example * 0, cell_codes)
        self.measured = self._measure(case.score, case.decision, probabilities=not case.spec.raw_score)

    def _measure(self, score: Floats, decision: Floats, *, probabilities: bool) -> Measurement:
        case, n_cells = self.case, self.groups.of_cell.shape[1]
        slot = STATES * self.cell + (2 * np.nan_to_num(case.label, nan=UNLABELLED) + decision).astype(np.int64)
        weight = case.weight if np.ptp(case.weight) else None
        person = case.person.astype(np.uint64) if case.person.max() + 1 < len(case) else None
        rows = Rows.in_runs(slot, score, weight, person)
        return measure(rows, self.groups, np.zeros(n_cells, np.int64), probabilities=probabilities)

    def _judge(self, measured: Measurement, spec: AuditSpec) -> Judgement:
        everyone = (measured.means[name].value[:1] for name in ("base_rate", "mean_score"))
        judgement = judge(
            measured, spec, score_tolerance(spec, *everyone), labels_complete=self._complete, immature_advice=""
        )
        return disclose(measured, judgement, spec.min_cell).redact(judgement)

    @cached_property
    def judgement(self) -> Judgement:
        """Without the figures that could reveal a few people."""
        return self._judge(self.measured, self.case.spec)

    @property
    def immature_rows(self) -> Bools:
        return self.judgement.immature[self.groups.cells[self.cell]]

    def with_decisions(self, decision: Floats, spec: AuditSpec) -> Judgement:
        """Only its rates and parity checks mean anything: scores are left out, which spares sorting them."""
        return self._judge(self._measure(np.full(len(decision), 0.5), decision, probabilities=True), spec)

    def worst(self, *, scores: bool, only: Contrast | None = None) -> Worst | None:
        """Failures come first; then groups large enough to study, single attributes, and the strength of evidence."""
        judgement, favorable = self.judgement, self.case.spec.favorable_decision
        people = self.measured.means["selection_rate"].people
        ranked = []
        for name in filter((SCORE_CHECKS if scores else PARITY_CHECKS).__contains__, judgement.checks):
            verdicts = judgement.checks[name]
            bound = -verdicts.high if fails_under(name, favorable) else verdicts.low
            # The figure itself ranks groups whose bounds all sit at "no harm".
            figure = -verdicts.observed if fails_under(name, favorable) else verdicts.observed
            for k, group in enumerate(verdicts.group.tolist()):
                key = judgement.groups.keys[group]
                if (only is None or key == only.focus) and (only or group != verdicts.reference[k]):
                    strength = np.nan_to_num([bound[k], figure[k]], nan=-np.inf).tolist()
                    depth = len(key[0]) or len(judgement.groups.attributes) + 1
                    order = (verdicts.status[k] == FAIL, people[group] >= self.case.fewest, -depth)
                    ranked.append(((*order, -list(judgement.checks).index(name), *strength), name, k))
        if not ranked:
            return None
        _, name, k = max(ranked)
        verdicts, groups = judgement.checks[name], judgement.groups
        group, reference, fails = verdicts.group[k], verdicts.reference[k], verdicts.status[k] == FAIL
        against = None if reference in (NO_GROUP, group) else groups.keys[reference]
        statement = f"{name} fails for {groups.names[group]}. {verdicts.reason[k]}"
        return Worst(name, Contrast(groups.keys[group], against), bool(fails), statement)
