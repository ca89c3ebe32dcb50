"""One monitor's rows of each table, in the store or in the published file."""

from collections.abc import Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from fairmon.database import Connection, cursor_on, records
from fairmon.sql import literal, literals, query

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Row = TypeVar("Row", bound="DataclassInstance")
# The model version of a log that has none. The published tables alone show it as null.
NO_VERSION = ""


class MonitorTables:
    """In the SQL given to it, `own(incidents)` is this monitor's rows of that table, without the column `monitor`.

    Binding values makes DuckDB import pandas, so commands that must start quickly write theirs with `literal`.
    """

    def __init__(self, connection: Connection, monitor: str, versioned: Iterable[str] = ()) -> None:
        self.connection, self.monitor = connection, monitor
        connection.execute(query("own_rows", monitor=literal(monitor), versioned=literals(versioned)))

    @staticmethod
    def published(connection: Connection, monitor: str) -> "MonitorTables":
        """From an open audit.duckdb, which any number of these can share."""
        cursor = cursor_on(connection)
        return MonitorTables(cursor, monitor, versioned_tables(cursor))

    def records(self, sql: str, **values: Any) -> list[dict[str, Any]]:
        return records(self.connection, sql, values or None)

    def tuples(self, sql: str, **values: Any) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, values or None).fetchall()

    def value(self, sql: str, **values: Any) -> Any:
        """The first cell of a result, or None if it has no rows."""
        return next((row[0] for row in self.tuples(sql, **values)), None)

    def read(self, row_type: type[Row], table: str, clauses: str = "", **values: Any) -> list[Row]:
        """The columns that `row_type` has as fields. `clauses` are such as WHERE and ORDER BY."""
        columns = ", ".join(f'"{column.name}"' for column in fields(row_type))
        return [row_type(**row) for row in self.records(f"SELECT {columns} FROM own({table}) {clauses}", **values)]


def versioned_tables(connection: Connection) -> list[str]:
    """Those of the open database that have a model version."""
    sql = "SELECT table_name FROM duckdb_columns() WHERE column_name = 'model_version' AND schema_name = 'main'"
    return [name for (name,) in connection.execute(f"{sql} AND database_name = current_database()").fetchall()]
