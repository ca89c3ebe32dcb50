"""What an audit returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.tables import Columns, check_columns, metric_columns
from fairmon.auditing.verdicts.verdict import run_fails
from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata
from fairmon.ingest.fates import Fate, RowCount
from fairmon.metrics.kernel import Measurement
from fairmon.report.audit_summary import stated_rules, summary_page

if TYPE_CHECKING:
    import pandas as pd

    from fairmon.auditing.compliance import Counts
    from fairmon.auditing.compliance.rules import ComplianceTable
    from fairmon.report.compliance import PrintableTable
    from fairmon.report.page import Page
    from fairmon.report.sections.view import View


@dataclass(frozen=True, repr=False, eq=False)
class AuditResult:
    """`metrics` and `checks` are DataFrames. Print the result for a summary in plain words."""

    spec: AuditSpec
    judgement: Judgement
    rows: list[RowCount]  # what became of each row of the input
    notes: Sequence[str]
    measured: Measurement
    strata: Strata | None = None  # the rows, unless Spark holds them

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self._frame(metric_columns(self.judgement))

    @cached_property
    def checks(self) -> "pd.DataFrame":
        return self._frame(check_columns(self.judgement))

    @property
    def failed(self) -> bool:
        """A check failed or, under `strict`, did not pass."""
        return run_fails(check_columns(self.judgement)["status"], strict=self.spec.strict)

    @property
    def n_rejected(self) -> int:
        return sum(count.n for count in self.rows if count.fate == Fate.REJECTED)

    @property
    def rules(self) -> list[str]:
        """How decisions were read, the tolerances, and what was left out."""
        return [*stated_rules(self.spec, self.judgement, self.rows), *self.notes]

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """`metrics`, `checks` and `rows` as lists of records, with None for an undefined value."""
        tables = {"metrics": metric_columns(self.judgement), "checks": check_columns(self.judgement)}
        return {name: self._rows(columns) for name, columns in tables.items()} | {"rows": list(map(asdict, self.rows))}

    def write_report(self, path: str | PathLike[str]) -> None:
        """One HTML file that works offline. Like `to_markdown` and the notebook's display, it follows `min_cell`."""
        from fairmon.report.audit import audit_page

        audit_page(self._view, self._counts, self.notes).write(path)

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
        """Impact ratios with the z-test, Fisher's test, the flip-flop rule and the shortfall."""
        from fairmon.auditing.compliance import adverse_impact

        return _printable(adverse_impact(self._counts))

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

        table = local_law_144(self._counts, sex=sex, race=race, ethnicity=ethnicity, exclude_small=exclude_small)
        return _printable(table)

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.page("html").fragment()

    @cached_property
    def _view(self) -> "View":
        from fairmon.report.sections.view import View

        return View(self.spec, self.measured, self.judgement, row_counts=self.rows)

    @cached_property
    def _counts(self) -> "Counts":
        from fairmon.auditing.compliance import Counts

        return replace(Counts.of(self.spec, self.measured, strata=self.strata), rows=self.rows)

    def _with_group_keys(self, columns: Columns) -> dict[str, Any]:
        expanded: dict[str, Any] = {}
        for name, values in columns.items():
            if name == "group":
                keys = [self.judgement.groups.keys[group] for group in values.tolist()]
                expanded["attributes"] = [list(attributes) for attributes, _ in keys]
                expanded["group_values"] = [list(group_values) for _, group_values in keys]
            else:
                expanded[name] = values.tolist()
        return expanded

    def _rows(self, columns: Columns) -> list[dict[str, Any]]:
        expanded = self._with_group_keys(columns)
        return [
            {name: None if value != value else value for name, value in zip(expanded, row, strict=True)}
            for row in zip(*expanded.values(), strict=True)
        ]

    def _frame(self, columns: Columns) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._with_group_keys(columns))


def _printable(table: "ComplianceTable") -> "PrintableTable":
    from fairmon.report.compliance import PrintableTable

    table.refuse_if_in_doubt()
    return PrintableTable(**vars(table))
