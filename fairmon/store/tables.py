"""One monitor's rows of each table, in the store or in the published file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import duckdb

from fairmon.database import Connection, cursor_on, records
from fairmon.metrics.segments import SEGMENT_MARK
from fairmon.sql import literal, literals, query

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Row = TypeVar("Row", bound="DataclassInstance")
# The model version of a log that has none. The published tables alone show it as null.
NO_VERSION = ""
# By query and monitor.
_Fetched = defaultdict[str, defaultdict[str, list[list[Any]]]]
# What a multiclass monitor has for each class, and works out again when its classes change.
CLASS_RESULTS = (
    *("window_totals", "group_totals", "pair_totals", "group_estimates", "check_results", "returning_people"),
    *("label_shortages", "detector_states", "missing_baselines", "recent_verdicts", "detectable_drifts"),
)
CLASS_TABLES = (*CLASS_RESULTS, "group_metrics", "suite_results", "incidents", "withdrawn_incidents")
_SEGMENT_IN_KEY = (
    "SELECT * EXCLUDE (segment, segment_columns, segment_values) REPLACE ("
    f"if(segment IS NULL, attributes, attributes || [{literal(SEGMENT_MARK)} || c FOR c IN segment_columns]) "
    "AS attributes, if(segment IS NULL, group_values, group_values || segment_values) AS group_values)"
)


class Reshaped(NamedTuple):
    """The tables that are published in another form than they are stored in."""

    versioned: Sequence[str] = ()  # they have a model version
    keyed: Sequence[str] = ()  # they have groups' keys, and so segments

    @classmethod
    def among(cls, connection: Connection) -> "Reshaped":
        """Of the open database."""
        sql = (
            "SELECT table_name, column_name FROM duckdb_columns() WHERE column_name IN ('model_version', 'attributes') "
            "AND schema_name = 'main' AND database_name = current_database()"
        )
        found = connection.execute(sql).fetchall()
        return cls(*([table for table, has in found if has == column] for column in ("model_version", "attributes")))


_AS_STORED = Reshaped()


class MonitorTables:
    """In the SQL given to it, `own(incidents)` is this monitor's rows of that table, without the column `monitor`.

    While they are `showing` a class, it has only that class's rows of the `CLASS_TABLES`. Otherwise it has all classes'
    rows, except that `window_totals` has each window once, since its rows and labels are the same for every class.

    Binding values makes DuckDB import pandas, so commands that must start quickly write theirs with `literal`.
    """

    def __init__(self, connection: Connection, monitor: str, reshaped: Reshaped = _AS_STORED) -> None:
        self.connection, self.monitor, self._reshaped = connection, monitor, reshaped
        self._show(None)

    def _show(self, class_name: str | None) -> None:
        self.class_name, monitor = class_name, literal(self.monitor)
        narrowed: Sequence[str] = ["window_totals"]
        chosen = f"(SELECT min(class_name) FROM window_totals WHERE monitor = {monitor})"
        if class_name is not None:
            narrowed, chosen = CLASS_TABLES, literal(class_name)
        lists = {name: literals(tables) for name, tables in (self._reshaped._asdict() | {"narrowed": narrowed}).items()}
        texts = {"segment_in_key": _SEGMENT_IN_KEY, "of_class": f"class_name IS NOT DISTINCT FROM {chosen}"}
        self.connection.execute(
            query("own_rows", monitor=monitor, **lists, **{k: literal(v) for k, v in texts.items()})
        )

    @contextmanager
    def showing(self, class_name: str | None) -> Iterator[None]:
        """Meanwhile the tables read, and are written, as those of a binary monitor for this class."""
        if (before := self.class_name) == class_name:
            yield
            return
        self._show(class_name)
        try:
            yield
        except BaseException:
            # A transaction that has failed runs nothing more, and its rollback restores the macro.
            with suppress(duckdb.Error):
                self._show(before)
            raise
        self._show(before)

    @staticmethod
    def published(connection: Connection, monitor: str) -> "MonitorTables":
        """From an open audit.duckdb, which any number of these can share."""
        cursor = cursor_on(connection)
        return MonitorTables(cursor, monitor, Reshaped.among(cursor))

    def records(self, sql: str, **values: Any) -> list[dict[str, Any]]:
        return records(self.connection, sql, values or None)

    def tuples(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, values or None).fetchall()

    def value(self, sql: str, **values: Any) -> Any:
        """The first cell of a result, or None if it has no rows."""
        return next((row[0] for row in self.tuples(sql, **values)), None)

    def read(self, row_type: type[Row], table: str, clauses: str = "", **values: Any) -> list[Row]:
        """The columns that `row_type` has as fields. `clauses` are such as WHERE and ORDER BY."""
        columns = _columns(row_type)
        return [row_type(**row) for row in self.records(f"SELECT {columns} FROM own({table}) {clauses}", **values)]


class _OneOfMany(MonitorTables):
    """A query costs the same for one monitor as for all, so `read` fetches everyone's rows, and keeps them."""

    def __init__(self, connection: Connection, monitor: str, reshaped: Reshaped, fetched: _Fetched) -> None:
        super().__init__(cursor_on(connection), monitor, reshaped)
        self._fetched = fetched

    def read(self, row_type: type[Row], table: str, clauses: str = "", **values: Any) -> list[Row]:
        if values or "LIMIT" in clauses or self.class_name is not None:
            return super().read(row_type, table, clauses, **values)
        filled = " REPLACE (coalesce(model_version, '') AS model_version)" if table in self._reshaped.versioned else ""
        rows = f"({_SEGMENT_IN_KEY} FROM {table})" if table in self._reshaped.keyed else table
        sql = f"SELECT monitor, {_columns(row_type)} FROM (SELECT *{filled} FROM {rows}) {clauses}"
        if sql not in self._fetched:
            for monitor, *row in self.tuples(sql):
                self._fetched[sql][monitor].append(row)
        names = [column.name for column in fields(row_type)]
        return [row_type(**dict(zip(names, row, strict=True))) for row in self._fetched[sql][self.monitor]]


def tables_of_each(published: Connection, monitors: Iterable[str]) -> dict[str, MonitorTables]:
    """From an open audit.duckdb, for a reader that asks the same of every monitor."""
    reshaped, fetched = Reshaped.among(published), _Fetched(lambda: defaultdict(list))
    return {monitor: _OneOfMany(published, monitor, reshaped, fetched) for monitor in monitors}


def _columns(row_type: type["DataclassInstance"]) -> str:
    return ", ".join(f'"{column.name}"' for column in fields(row_type))
