"""`fairmon.audit()`, and a result that can draw itself."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from fairmon.auditing.api import run_audit
from fairmon.auditing.classes import MulticlassAudit
from fairmon.auditing.result import Audit
from fairmon.config.options import Tolerance, spec_from
from fairmon.config.tasks import refuse_task
from fairmon.metrics.membership.measurement import EstimatedMeasurement
from fairmon.report.audit_summary import stated_rules, summary_page
from fairmon.report.findings.controls import control_warnings

if TYPE_CHECKING:
    from fairmon.auditing.compliance import SelectionCounts
    from fairmon.auditing.compliance.rules import ComplianceTable
    from fairmon.report.compliance import PrintableTable
    from fairmon.report.multiclass.view import ModelView
    from fairmon.report.page import Page
    from fairmon.report.sections.view import View


class AuditResult(Audit):
    """`metrics` and `checks` are DataFrames. Print the result for a summary in plain words."""

    @property
    def rules(self) -> list[str]:
        """How decisions were read, the tolerances, and what was left out."""
        return [*stated_rules(self.spec, self.judgement, self.rows), *control_warnings(self.judgement), *self.notes]

    def write_report(self, path: str | PathLike[str]) -> None:
        """One HTML file that works offline. Like `to_markdown` and the notebook's display, it follows `min_cell`."""
        from fairmon.report.audit import audit_page

        audit_page(self._view, None if self.spec.estimated else self._counts, self.notes).write(path)

    def to_markdown(self) -> str:
        """What failed and what is uncertain, for a pull request or a CI job's summary."""
        return self.page("markdown").markdown()

    def page(self, form: str = "table") -> "Page":
        """What `fairmon audit` prints. Only a terminal's is exact: other forms get passed on, and follow `min_cell`."""
        if form == "table":
            return summary_page(self.spec, self.judgement, self.rules)
        from fairmon.report.audit import brief_page

        return brief_page(self._view, every_verdict=form == "html")

    def adverse_impact(self) -> "PrintableTable":
        """Impact ratios with the z-test, Fisher's test, the flip-flop rule and the shortfall.

        Estimated groups have intervals in place of those, and the weighted figures beside them.
        """
        from fairmon.auditing.compliance import EstimatedRates, adverse_impact

        self._refuse_bare_amounts()
        measured = self.measured
        estimates = EstimatedRates(measured, self.judgement) if isinstance(measured, EstimatedMeasurement) else None
        return _printable(adverse_impact(self._counts, estimates))

    def local_law_144(
        self,
        *,
        sex: str | None = None,
        race: str | None = None,
        ethnicity: str | None = None,
        exclude_small: bool = False,
    ) -> "PrintableTable":
        """New York City's bias audit tables. Name the groups, unless they are named like sex, race and ethnicity."""
        from fairmon.auditing.compliance import local_law_144

        self._refuse_bare_amounts()
        table = local_law_144(self._counts, sex=sex, race=race, ethnicity=ethnicity, exclude_small=exclude_small)
        return _printable(table)

    def _refuse_bare_amounts(self) -> None:
        if self.spec.is_regression and not self.spec.has_decision:
            refuse_task(self.spec, "Without a threshold, the compliance tables")

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.page("html").fragment()

    @cached_property
    def _view(self) -> "View":
        from fairmon.report.sections.view import View

        return View(self.spec, self.measured, self.judgement, row_counts=self.rows)

    @cached_property
    def _counts(self) -> "SelectionCounts":
        from fairmon.auditing.compliance import SelectionCounts

        return replace(SelectionCounts.of(self.spec, self.measured, strata=self.strata), rows=self.rows)


class MulticlassResult(AuditResult, MulticlassAudit):
    """`metrics` and `checks` name each row's class in `class_name`, and `confusion` is a DataFrame too."""

    @property
    def rules(self) -> list[str]:
        from fairmon.report.multiclass.rules import class_rules

        return class_rules(self)

    def write_report(self, path: str | PathLike[str]) -> None:
        from fairmon.report.multiclass.pages import audit_page

        audit_page(self._model_view).write(path)

    def page(self, form: str = "table") -> "Page":
        from fairmon.report.multiclass.pages import brief_page, summary_page
        from fairmon.report.multiclass.view import ModelView

        if form == "table":
            return summary_page(ModelView.of(self, exact=True), self.rules)
        return brief_page(self._model_view, every_verdict=form == "html")

    @cached_property
    def _counts(self) -> "SelectionCounts":
        refuse_task(self.spec, "The compliance tables")
        return super()._counts

    @cached_property
    def _model_view(self) -> "ModelView":
        from fairmon.report.multiclass.view import ModelView

        return ModelView.of(self, exact=False)


def audit(
    data: Any,
    *,
    groups: Hashable | Sequence[Hashable] = (),
    score: Hashable = None,
    label: Hashable = None,
    checks: Mapping[str, Tolerance] | Sequence[str] | None = None,
    **options: Any,
) -> AuditResult:
    """Measure and check a model's scores or decisions, for everyone and for each group.

    `data` is a table in memory, a Spark DataFrame, or one or more paths, globs or folders. `checks` lists
    checks, or maps them to tolerances. The other options are those of `fairmon audit`: see docs/reference/options.md.
    """
    spec = spec_from(groups=groups, score=score, label=label, checks=checks, **options)
    return (MulticlassResult if spec.is_multiclass else AuditResult)(**vars(run_audit(data, spec)))


def _printable(table: "ComplianceTable") -> "PrintableTable":
    from fairmon.report.compliance import PrintableTable

    table.refuse_if_in_doubt()
    return PrintableTable(**vars(table))
