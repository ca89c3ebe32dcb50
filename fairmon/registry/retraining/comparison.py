"""The logged scores and a candidate's, audited on the same rows by the monitor's own rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from fairmon.auditing.arrays import GroupedRows
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import INCONCLUSIVE, Verdicts
from fairmon.config import Monitor
from fairmon.config.checks import SCORE_CHECKS
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import GroupKey, Groups, group_name
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.people import number_people
from fairmon.metrics.tolerance import default_tolerance
from fairmon.registry.retraining.paired import MetricChange, PairedScores, accuracy_change, auc_change
from fairmon.registry.retraining.rows import column, has_label, labels_are_selective
from fairmon.registry.serving import DecisionRule


def grouped_rows(rows: Sample, monitor: Monitor) -> GroupedRows:
    person = number_people(rows.logged["person"])
    return GroupedRows.of(monitor, rows.attributes, column(rows, "label"), column(rows, "weight"), person)


def audit_scores(
    rows: GroupedRows, scores: Floats, monitor: Monitor, rule: DecisionRule
) -> tuple[Measurement, Judgement]:
    return audit_decisions(rows, scores, rule.decide(scores), monitor)


def audit_decisions(
    rows: GroupedRows, scores: Floats, decisions: Ints, monitor: Monitor
) -> tuple[Measurement, Judgement]:
    # Which rows have labels follows from the logged decisions, and not from these.
    spec = replace(monitor, labels_for_decision=None)
    return rows.audit(spec, scores, decisions, labels_complete=True)


@dataclass(frozen=True)
class ScoreComparison:
    """A candidate's `scores` on rows later than any that it saw, labelled or not.

    This is for a binary model. See amounts.py and classes.py for the others.
    """

    mean_outcome: ClassVar[str] = "base_rate"  # the metric

    rows: Sample
    scores: Floats
    monitor: Monitor
    rule: DecisionRule
    target: GroupKey

    @property
    def target_name(self) -> str:
        return group_name(*self.target)

    def in_class(self, group: str) -> str:
        """A group's name in a sentence."""
        return group

    @property
    def others(self) -> list["ScoreComparison"]:
        """The candidate's other outcomes, none of which it may harm."""
        return []

    def logged_decisions(self, rows: Sample) -> Ints:
        """Those that the rule gives the logged scores of these rows, or of earlier ones."""
        return self.rule.decide(column(rows, "score"))

    @property
    def decisions(self) -> Ints:
        return self.rule.decide(self.scores)

    def audited(self, rows: GroupedRows, scores: Floats, decisions: Ints) -> tuple[Measurement, Judgement]:
        return audit_decisions(rows, scores, decisions, self.monitor)

    def performance(self, z: float) -> dict[str, MetricChange]:
        """What the settings limit the loss of, for everyone."""
        everyone = self.pairs(self.labelled)
        return {"accuracy": accuracy_change(everyone, self.rule.threshold, z), "auc": auc_change(everyone, z)}

    @property
    def usual_tolerance(self) -> float:
        """Of calibration, if the settings state none."""
        return float(default_tolerance(*(self.before.metrics[n].value[:1] for n in ("base_rate", "mean_score")))[0])

    @cached_property
    def labelled(self) -> Bools:
        return has_label(self.rows)

    @cached_property
    def selective(self) -> bool:
        return labels_are_selective(self.rows, self.monitor)

    @cached_property
    def grouped(self) -> GroupedRows:
        return grouped_rows(self.rows, self.monitor)

    @property
    def groups(self) -> Groups:
        return self.grouped.groups

    @cached_property
    def before(self) -> Judgement:
        return self.audited(self.grouped, column(self.rows, "score"), self.logged_decisions(self.rows))[1]

    @cached_property
    def audit(self) -> tuple[Measurement, Judgement]:
        return self.audited(self.grouped, self.scores, self.decisions)

    @property
    def after(self) -> Judgement:
        return self.audit[1]

    @property
    def check_names(self) -> list[str]:
        """With selective labels, error rates are undefined."""
        return [
            name
            for name, verdicts in self.after.checks.items()
            if name in SCORE_CHECKS or not (self.selective and verdicts.check.needs_labels)
        ]

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Rows of the table `model_checks`, and each one's `group`."""
        compared = [_compare(self.groups, self.before.checks.get(n), self.after.checks[n]) for n in self.check_names]
        return pd.concat(compared, ignore_index=True).assign(class_name=self.monitor.class_name)

    @cached_property
    def all_checks(self) -> pd.DataFrame:
        """With those of the `others`, and with each group named as in a sentence."""
        each = (c.checks.assign(group=c.checks["group"].map(c.in_class)) for c in (self, *self.others))
        return pd.concat(each, ignore_index=True)

    def pairs(self, among: Bools) -> PairedScores:
        """Of the labelled rows among these."""
        among = among & self.labelled
        labels, logged, weights = (column(self.rows, name)[among] for name in ("label", "score", "weight"))
        return PairedScores(
            labels, logged, self.scores[among], weights, number_people(self.rows.logged["person"][among])
        )


def _compare(groups: Groups, old: Verdicts | None, new: Verdicts) -> pd.DataFrame:
    """A check is clearly worse when it ends beyond its tolerance, with an interval that leaves out the former figure.

    It may be worse when it ends beyond its tolerance, and has moved by half of its interval's margin.
    """
    # The reserve check joins an audit only where it sees something, which may be for the candidate alone.
    old = old or replace(new, observed=np.full(len(new.group), np.nan), status=np.full(len(new.group), INCONCLUSIVE))
    # A figure that was undefined, as when everyone got one decision, is taken to have been at the tolerance.
    former_excess = np.where(np.isnan(old.observed), 0, new.towards_harm * (old.observed - new.tolerance))
    with np.errstate(invalid="ignore"):
        has_moved = new.excess - former_excess > new.margin / 2
    return pd.DataFrame(
        {
            "group": [groups.names[group] for group in new.group],
            "check_name": new.check.name,
            "attributes": [groups.keys[group][0] for group in new.group],
            "group_values": [groups.keys[group][1] for group in new.group],
            "observed_before": old.observed,
            "observed_after": new.observed,
            "ci_low_after": new.low,
            "ci_high_after": new.high,
            "tolerance": new.tolerance,
            "status_before": old.status,
            "status_after": new.status,
            "clearly_worse": (new.excess > 0) & (new.proven_excess > former_excess),
            "may_be_worse": (new.excess > 0) & has_moved,
            "n": new.n,
        }
    )
