"""The next audit.duckdb, while it is written."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import duckdb

from fairmon.config.checks import CHECKS
from fairmon.database import Connection, first_row, small_cache
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.membership.limits import FEWEST_EFFECTIVE, MOST_UNSEEN
from fairmon.metrics.performance import ESTIMATED_RATES
from fairmon.metrics.segments import SEGMENT_MARK
from fairmon.sql import identifier, literal, literals, migrations, names_in, query
from fairmon.store.idle_runs import add_idle_runs, every_idle_run
from fairmon.store.run_notes import add_noted_failures
from fairmon.store.tables import Reshaped

# These are brought up to date window by window. Writing them afresh would make each run as slow as its history is long.
LARGE_TABLES = ("group_metrics", "check_results", "group_totals", "pair_totals", "confusion_totals")
_EVERY_WINDOW_IS_STALE = (
    "CREATE OR REPLACE TEMP TABLE stale_windows AS SELECT monitor, model_version, window_start FROM window_totals"
)


class OtherLayoutError(Exception):
    """The last published file was written by another fairmon."""


class Draft:
    """For each monitor, `stage` and `take` the session's current database. Then `finish`, and always `close`."""

    def __init__(self, session: Connection, path: Path) -> None:
        self.session, self.path, self.is_new = session, path, not path.exists()
        self.monitors: list[str] = []

    def open(self) -> None:
        # The default storage format would shut out DuckDB 1.x clients.
        self.session.execute(f"ATTACH {literal(self.path)} AS draft (STORAGE_VERSION 'v1.0.0')")
        self.session.execute("ATTACH ':memory:' AS gathered")
        if not self.is_new and not has_this_layout(self.session, "draft"):
            raise OtherLayoutError

    def stage(self) -> None:
        """This only reads, so an error in it is the store's."""
        self.session.execute("DETACH DATABASE IF EXISTS published")
        stage_small_tables(self.session, self.path.parent)

    def take(self, monitor: str) -> None:
        session, name = self.session, literal(monitor)
        session.execute(_EVERY_WINDOW_IS_STALE if self.is_new else query("publish_changes", monitor=name))
        (earliest,) = first_row(session, "SELECT min(window_start) FROM stale_windows")
        with small_cache(session):
            for table in LARGE_TABLES if earliest or self.is_new else ():
                since = literal(earliest or "infinity")
                session.execute(query("publish_windows", table=table, monitor=name, earliest=since))
        gather = "INSERT INTO gathered.{0}" if self.monitors else "CREATE TABLE gathered.{0} AS"
        session.execute(";".join(f"{gather} FROM published.{{0}}".format(t) for t in tables_in(session, "published")))
        self.monitors.append(monitor)

    def finish(self, earlier: Path) -> None:
        session = self.session
        for table in tables_in(session, "gathered"):
            session.execute(query("publish_table", table=table, monitors=literals(self.monitors)))
        session.execute(f"USE draft; COMMENT ON TABLE runs IS {literal(_layout())}")
        if self.is_new:
            self._carry_over(earlier)
            session.execute(auditor_views())
        newest = dict(session.execute("SELECT monitor, max(run_at) FROM runs GROUP BY ALL").fetchall())
        noted = every_idle_run(self.path.parent)
        add_idle_runs(session, {name: [t for t in noted[name] if t > newest[name]] for name in noted.keys() & newest})
        add_noted_failures(session, self.path.parent)
        session.execute("CHECKPOINT draft")

    def close(self, home: str) -> None:
        for statement in (f"USE {identifier(home)}", "DETACH draft", "DETACH gathered", "DETACH published"):
            with suppress(duckdb.Error):
                self.session.execute(statement)

    def _carry_over(self, earlier: Path) -> None:
        """Monitors whose stores are in use, or broken, stay as they were published, as far as that can be read."""
        session = self.session
        try:
            session.execute(f"ATTACH {literal(earlier)} AS earlier (READ_ONLY)")
        except duckdb.Error:
            return
        shared = "SELECT table_name, list(column_name) FROM ({0} 'earlier' INTERSECT {0} 'draft') GROUP BY ALL".format(
            "SELECT table_name, column_name FROM duckdb_columns() WHERE database_name ="
        )
        for table, columns in session.execute(shared).fetchall():
            with suppress(duckdb.Error):
                session.execute(
                    f"INSERT INTO draft.{table} BY NAME SELECT {', '.join(map(identifier, columns))} "
                    f"FROM earlier.{table} WHERE NOT list_contains({literals(self.monitors)}, monitor)"
                )
        session.execute("DETACH earlier")


def stage_small_tables(session: Connection, folder: Path) -> None:
    """From the current database to `published`, in memory."""
    session.execute("ATTACH ':memory:' AS published")
    tables = Reshaped.among(session)._asdict() | {"unsegmented": () if _has_segments(session) else LARGE_TABLES}
    lists = {name: literals(listed) for name, listed in tables.items()}
    session.execute(
        query("shown_rows", segment_apart=literal(query("segment_apart", mark=literal(SEGMENT_MARK))), **lists)
    )
    for name in names_in("published"):
        session.execute(query(name, folder=literal(f"{folder.resolve()}{os.sep}")))


def _has_segments(session: Connection) -> bool:
    """A change to a monitor's segments computes every window again, so the latest tells for all."""
    latest = "window_start = (SELECT max(window_start) FROM window_totals)"
    marked = f"starts_with(attributes[-1], {literal(SEGMENT_MARK)})"
    return bool(first_row(session, f"SELECT 1 FROM group_totals WHERE {latest} AND {marked} LIMIT 1"))


def tables_in(session: Connection, database: str) -> list[str]:
    listed = f"SELECT table_name FROM duckdb_tables() WHERE database_name = {literal(database)}"
    return [table for (table,) in session.execute(listed).fetchall()]


def has_this_layout(session: Connection, database: str) -> bool:
    listed = f"SELECT comment FROM duckdb_tables() WHERE database_name = {literal(database)} AND table_name = 'runs'"
    return first_row(session, listed) == (_layout(),)


@cache
def _layout() -> str:
    """It changes whenever the published tables' columns or views may have."""
    scripts = [*migrations().values(), *(query(name, folder="") for name in names_in("published")), auditor_views()]
    return f"layout {hashlib.sha256(''.join(scripts).encode()).hexdigest()[:16]}"


def auditor_views() -> str:
    return query(
        "auditor_views",
        fewest_effective=str(FEWEST_EFFECTIVE),
        estimable=", ".join(map(literal, (*ESTIMATED_RATES, "auc"))),
        fewest_people=str(FEWEST_PEOPLE),
        most_unseen=str(MOST_UNSEEN),
        ratio_checks=literals(name for name, check in CHECKS.items() if check.is_ratio),
        checks_without_labels=literals(name for name, check in CHECKS.items() if not check.needs_labels),
    )
