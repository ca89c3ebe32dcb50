"""A multiclass audit as a page sees it: a view of each class, and one of the accuracy over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fairmon.auditing.classes import MulticlassAudit
from fairmon.auditing.disclosure.classes import disclose_classes
from fairmon.auditing.disclosure.policy import Disclosure
from fairmon.auditing.result import Audit
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import groups_by_concern, specificity
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE
from fairmon.config.class_specs import ClassSpec
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import Groups
from fairmon.report.sections.view import View

_MOST_LISTED = 100


@dataclass(frozen=True, kw_only=True)
class ClassView(View):
    spec: ClassSpec
    disclosure: Disclosure | None  # None in a terminal, which is exact

    @cached_property
    def shown(self) -> Disclosure:
        assert self.disclosure
        return self.disclosure

    @cached_property
    def judgement(self) -> Judgement:
        return self.disclosure.redact(self.unredacted) if self.disclosure else self.unredacted

    @property
    def title(self) -> str:
        return "All classes" if self.spec.class_name is None else f"Class {self.spec.class_name}"


@dataclass(frozen=True)
class ModelView:
    audit: MulticlassAudit
    by_class: Sequence[ClassView]
    overall: ClassView
    shown_lines: Bools  # of the confusion table: group x true class, with the rows that have no label last

    @classmethod
    def of(cls, audit: MulticlassAudit, *, exact: bool) -> Self:
        def view(part: Audit, disclosure: Disclosure | None) -> ClassView:
            spec = part.judgement.spec
            assert isinstance(spec, ClassSpec)
            return ClassView(
                spec=spec,
                measured=part.measured,
                unredacted=part.judgement,
                row_counts=audit.rows,
                most_listed=_MOST_LISTED,
                disclosure=disclosure,
            )

        if exact:
            lines = np.ones((len(audit.measured.groups), len(audit.spec.classes) + 1), bool)
            return cls(audit, [view(part, None) for part in audit.by_class], view(audit, None), lines)
        shown = disclose_classes(audit.spec, [part.measured for part in audit.by_class], audit.judgements)
        return cls(audit, list(map(view, audit.by_class, shown.by_class)), view(audit, shown.overall), shown.lines)

    @property
    def is_exact(self) -> bool:
        return self.overall.disclosure is None

    @property
    def groups(self) -> Groups:
        return self.overall.groups

    @cached_property
    def worst_first(self) -> list[ClassView]:
        """The classes and the accuracy over all of them, by how many verdicts fail. Those that pass come last."""
        views = [self.overall, *self.by_class]
        return sorted(views, key=lambda view: (-view.count(FAIL), view is self.overall, not view.count(INCONCLUSIVE)))

    @cached_property
    def statuses(self) -> list[str]:
        return [status for view in self.worst_first for status in view.statuses(0)]

    @cached_property
    def n_failing(self) -> Ints:
        """For each group, in how many classes it fails."""
        return np.asarray(np.sum([view.unredacted.failing for view in self.worst_first], axis=0))

    @cached_property
    def by_concern(self) -> list[int]:
        """Groups that fail come first, and among those and the others, whole attributes."""
        place = np.argsort(groups_by_concern(self.worst_first[0].judgement))
        order: list[int] = np.lexsort((place, -self.n_failing, specificity(self.groups), self.n_failing == 0)).tolist()
        return order

    def confusion(self, group: int) -> tuple[Ints, Floats]:
        """As `Confusion.matrix`, with NaN for the shares that are withheld."""
        n, shares = self.audit.confusion_counts.matrix(group, len(self.audit.spec.classes))
        return n, np.where(self.shown_lines[group][:, None], shares, np.nan)
