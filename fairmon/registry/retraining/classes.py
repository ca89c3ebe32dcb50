"""A multiclass candidate, as one comparison for each class against the rest. It must improve one and harm none."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairmon.config import Monitor
from fairmon.config.class_monitors import ClassMonitor, class_monitors
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.groups import GroupKey
from fairmon.monitor.samples import against_rest, class_scores
from fairmon.registry.retraining.comparison import ScoreComparison, audit_scores, grouped_rows
from fairmon.registry.retraining.paired import MetricChange, accuracy_change, mean_auc_change
from fairmon.registry.retraining.rows import column
from fairmon.registry.serving import NO_RULE


@dataclass(frozen=True)
class ClassComparison(ScoreComparison):
    """`rows` are from `against_rest`. On both sides, the decision is the likeliest class."""

    monitor: ClassMonitor
    probabilities: Floats  # the candidate's: row x class

    @classmethod
    def of(cls, rows: Sample, probabilities: Floats, monitor: ClassMonitor, target: GroupKey) -> "ClassComparison":
        """From the rows of any class."""
        scores = probabilities[:, list(monitor.audited.members)].sum(axis=1).clip(max=1)
        return cls(
            _seen_as(rows, monitor, rows.logged["predicted_class"]), scores, monitor, NO_RULE, target, probabilities
        )

    def in_class(self, group: str) -> str:
        return f"{group} in the class {self.monitor.class_name}" if self.monitor.class_name else group

    @cached_property
    def others(self) -> list[ScoreComparison]:
        return [
            self.of(self.rows, self.probabilities, each, self.target)
            for each in class_monitors(self.monitor.model)
            if isinstance(each, ClassMonitor) and each.class_name != self.monitor.class_name and each.tolerances
        ]

    def logged_decisions(self, rows: Sample) -> Ints:
        return self._decided(rows, class_scores(rows))

    @property
    def decisions(self) -> Ints:
        return self._decided(self.rows, self.probabilities)

    def performance(self, z: float) -> dict[str, MetricChange]:
        """The accuracy over all classes, and the mean of their AUCs."""
        pairs, truth = self.pairs(self.labelled), column(self.rows, "true_class")[self.labelled]
        old, new = class_scores(self.rows)[self.labelled], self.probabilities[self.labelled]
        was_right, is_right = (1.0 * (scores.argmax(axis=1) == truth) for scores in (old, new))
        hits = replace(pairs, labels=np.ones(len(truth)), before=was_right, after=is_right)
        by_class = [
            replace(pairs, labels=1.0 * (truth == k), before=old[:, k], after=new[:, k]) for k in range(old.shape[1])
        ]
        return {"accuracy": accuracy_change(hits, 0.5, z), "auc": mean_auc_change(by_class, z)}

    def _decided(self, rows: Sample, probabilities: Floats) -> Ints:
        return np.asarray(_seen_as(rows, self.monitor, probabilities.argmax(axis=1)).logged["decision"], np.int64)


def least_calibrated_class(rows: Sample, model: Monitor, target: GroupKey | None) -> str | None:
    """The one whose ECCE is proven to be furthest beyond its tolerance, in the `target` group or else in any."""

    def excess(monitor: ClassMonitor) -> float:
        own = against_rest(rows, monitor.audited)
        grouped = grouped_rows(own, monitor)
        verdicts = audit_scores(grouped, column(own, "score"), monitor, NO_RULE)[1].checks["calibration"]
        counts = [target in (None, grouped.groups.keys[group]) for group in verdicts.group]
        # Where nothing is proven, the observed figure breaks the tie.
        found = np.nan_to_num(verdicts.proven_excess + 1e-3 * verdicts.excess, nan=-np.inf)
        return float(found.max(where=counts, initial=-np.inf))

    scored = [each for each in class_monitors(model) if isinstance(each, ClassMonitor) and each.score]
    return max(scored, key=excess).class_name


def _seen_as(rows: Sample, monitor: ClassMonitor, predicted: Ints) -> Sample:
    logged = rows.logged.assign(label=rows.logged["true_class"], decision=predicted)
    return against_rest(replace(rows, logged=logged), monitor.audited)
