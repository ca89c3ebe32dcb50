"""The section "Your own expectations"."""

from fairmon.incidents.suite.wording import HOLDING
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Cell, Section, Table
from fairmon.sql import query
from fairmon.store.held_windows import held_windows
from fairmon.text import joined, plural

_TITLE = "Your own expectations"
_HEADER = ["Expectation", "Column", "Severity", "Met", "Failed", "Undecided", "Last failure"]


def suite_section(reported: ReportedPeriod) -> Section:
    """It counts windows, and has no figure about people."""
    if not reported.monitor.suite:
        return Section(_TITLE, [])
    rows: list[list[Cell]] = [
        [expectation, column or "the table", severity, *counts, f"{reported.when(last)}: {cause}" if last else ""]
        for expectation, column, severity, *counts, last, cause in reported.tables.tuples(
            query("report_expectations", inside=reported.inside)
        )
    ]
    held = [reported.when(start) for start in held_windows(reported.tables) if reported.start <= start < reported.end]
    window = reported.monitor.window
    note = f"{HOLDING} That holds {plural(len(held), window)}: {joined(held, 10)}." if held else "No window is held."
    title, empty = f"How many {window}s met each expectation", "The suite has not run on these windows."
    return Section(_TITLE, [Table(_HEADER, rows, title, note, empty=empty)])
