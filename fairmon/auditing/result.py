"""What an audit returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fairmon.auditing.summary import stated_rules, summary
from fairmon.spec import AuditSpec
from fairmon.verdicts.judge import Judgement
from fairmon.verdicts.tables import Columns, check_columns, metric_columns
from fairmon.verdicts.verdict import run_fails

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class AuditResult:
    """`metrics` and `checks` are DataFrames. Print the result for a summary in plain words."""

    spec: AuditSpec
    judgement: Judgement
    n_rejected: int
    notes: Sequence[str]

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
    def rules(self) -> list[str]:
        """How decisions were read, the tolerances, and what was left out."""
        return [*stated_rules(self.spec, self.judgement, self.n_rejected), *self.notes]

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """Both tables as lists of rows, with None for an undefined value."""
        tables = {"metrics": metric_columns(self.judgement), "checks": check_columns(self.judgement)}
        return {name: self._rows(columns) for name, columns in tables.items()}

    def __repr__(self) -> str:
        return summary(self.spec, self.judgement, self.rules)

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
