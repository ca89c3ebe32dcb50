"""Load a user's own suite, and try it on the rows that `fairmon check` has read."""

from collections.abc import Collection, Mapping
from datetime import datetime

from fairmon.cli.onboarding.diagnostics import Diagnostics
from fairmon.config.sources import Role
from fairmon.config.suite import SuiteFile
from fairmon.engines.stored.base import RowStorage
from fairmon.errors import InputError
from fairmon.incidents.suite.causes import ERROR
from fairmon.ingest.layout import stored_for_suite
from fairmon.monitor.suite.context import own_context
from fairmon.monitor.suite.validation import SuiteValidator, WindowCells, refuse_unloadable
from fairmon.text import plural

_MOST_ROWS = 20_000


def check_suite(suite: SuiteFile, rows: RowStorage, columns: Mapping[Role, Collection[str]]) -> Diagnostics:
    """`columns` has the stored ones of each source. Whether an expectation is met is left to a run's windows."""
    found, broken = Diagnostics(), set()
    with found.trying(), own_context() as context:
        refuse_unloadable(suite)
        for role, stored in columns.items():
            selected = ", ".join(["file_id", *map(stored_for_suite, suite.columns)])
            cells = rows.fetch(f"SELECT {selected} FROM {rows.table(role)} WHERE NOT is_broken LIMIT {_MOST_ROWS}")
            cells, n_rows = cells.drop_columns("file_id").rename_columns(suite.columns), len(cells)
            lacking = [name for name in suite.columns if stored_for_suite(name) not in stored]
            sample = WindowCells(datetime.min, cells, n_rows, {}, lacking, is_filling=False, usual_rows=None)
            outcomes = SuiteValidator(context, rows.monitor, suite).validate([sample])
            broken |= {number for (_, number), outcome in outcomes.items() if outcome.cause == ERROR}
        for number in sorted(broken):
            each = suite.expectations[number - 1]
            about = f"expectation {number}, {each.type} of {each.column_name or 'the table'},"
            found.fault(InputError(f"suite: {about} {ERROR}. Its columns may hold text where it needs numbers."))
        if not broken:
            found.ok(f"suite: {suite} has {plural(len(suite.expectations), 'expectation')}.")
    return found
