"""What an audit found, as data."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from fairmon.auditing.estimated_groups import known_sample_tests
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.tables import Columns, check_columns, control_columns, metric_columns
from fairmon.auditing.verdicts.verdict import run_fails
from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata
from fairmon.ingest.fates import Fate, RowCount
from fairmon.metrics.kernel import Measurement

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    spec: AuditSpec
    judgement: Judgement
    rows: list[RowCount]  # what became of each row of the input
    notes: Sequence[str]
    measured: Measurement
    strata: Strata | None = None  # the rows, unless Spark holds them

    @property
    def judgements(self) -> list[Judgement]:
        """A multiclass model has one for each class. All have the same groups."""
        return [self.judgement]

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self._frame(self._table(metric_columns))

    @cached_property
    def checks(self) -> "pd.DataFrame":
        return self._frame(self._table(check_columns))

    @cached_property
    def controls(self) -> "pd.DataFrame":
        """Each control's part in each group's raw gap, and how well it reveals the group."""
        return self._frame(self._table(control_columns))

    @property
    def failed(self) -> bool:
        """A check failed or, under `strict`, did not pass."""
        statuses = chain.from_iterable(verdicts.status for each in self.judgements for verdicts in each.checks.values())
        return run_fails(statuses, strict=self.spec.strict)

    @property
    def n_rejected(self) -> int:
        return sum(count.n for count in self.rows if count.fate == Fate.REJECTED)

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        """`metrics`, `checks` and `rows` as lists of records, with None for an undefined value.

        Where a known sample tested the probabilities of estimated groups, `known_sample` has those tests.
        """
        tables = {"metrics": metric_columns, "checks": check_columns}
        tables |= {"controls": control_columns} if self.spec.controls else {}
        found = {name: self._records(self._table(make)) for name, make in tables.items()}
        found["rows"] = list(map(asdict, self.rows))
        tests = known_sample_tests(self.judgement)
        return found | ({"known_sample": [test._asdict() for test in tests]} if tests else {})

    def _columns(self, make: Callable[[Judgement], Columns], judgement: Judgement) -> Columns:
        return make(judgement)

    def _table(self, make: Callable[[Judgement], Columns]) -> Columns:
        parts = [self._columns(make, each) for each in self.judgements]
        names = np.array([each.spec.class_name for each in self.judgements], object)
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._with_group_keys(columns) | {"class_name": names.repeat([len(part["group"]) for part in parts])}

    def _with_group_keys(self, columns: Columns) -> Columns:
        """The rows of one group share its lists."""
        groups = self.judgement.groups
        expanded, keys = Columns(), list(map(groups.own_key, range(len(groups))))
        for name, values in columns.items():
            if name == "group":
                for k, part in enumerate(("attributes", "group_values")):
                    expanded[part] = np.fromiter((key[k] for key in keys), object, len(keys))[values]
            else:
                expanded[name] = values
        if estimation := self.judgement.estimation:
            expanded["estimated"] = estimation.is_estimated[columns["group"]]
        return expanded | {"segment": np.array(groups.segment_names, object)[columns["group"]]}

    def _records(self, table: Columns) -> list[dict[str, Any]]:
        return [
            {name: None if value != value else value for name, value in zip(table, row, strict=True)}
            for row in zip(*(values.tolist() for values in table.values()), strict=True)
        ]

    def _frame(self, table: Columns) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(table)
