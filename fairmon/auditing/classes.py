"""The audit of a multiclass model: each class against the rest, and the accuracy over all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fairmon.auditing.result import Audit
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.tables import Columns, metric_columns
from fairmon.metrics.confusion import Confusion

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MulticlassAudit(Audit):
    """`spec` is the model's. `judgement` and `measured` are about the accuracy over all classes."""

    by_class: Sequence[Audit]  # in the order of `class_specs`
    confusion_counts: Confusion

    @property
    def judgements(self) -> list[Judgement]:
        return [*(each.judgement for each in self.by_class), self.judgement]

    @cached_property
    def confusion(self) -> "pd.DataFrame":
        """Each group's rows by true and predicted class: their number, and their share of that true class."""
        return self._frame(self._confusion_table())

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """With `confusion` too."""
        return super().to_dict() | {"confusion": self._records(self._confusion_table())}

    def _columns(self, make: Callable[[Judgement], Columns], judgement: Judgement) -> Columns:
        columns = make(judgement)
        if make is metric_columns and judgement is self.judgement:
            kept = (columns["metric"] == "accuracy") & bool(self.spec.label)
            return {name: values[kept] for name, values in columns.items()}
        return columns

    def _confusion_table(self) -> Columns:
        # NO_LABEL is -1, which picks the None at the end.
        counts, names = self.confusion_counts, np.array([*self.spec.classes, None], object)
        columns = {"true_class": names[counts.label], "predicted_class": names[counts.decision]}
        return self._with_group_keys({"group": counts.group, **columns, "n": counts.n, "share": counts.share})
