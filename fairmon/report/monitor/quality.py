"""What a monitor's rows lacked, and what was left out of them."""

from collections.abc import Sequence
from dataclasses import replace

from fairmon.config.class_monitors import model_of
from fairmon.ingest.fates import Fate
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Block, Cell, Facts, Figure, Items, Section, Table
from fairmon.report.sections import words
from fairmon.report.sections.quality import completeness, few_or, left_out
from fairmon.sql import query
from fairmon.text import joined, plural


def quality_section(reported: ReportedPeriod, volume: Sequence[Block]) -> Section:
    tables, min_cell = reported.tables, reported.monitor.min_cell
    facts = completeness(replace(reported.view, spec=model_of(reported.monitor)), "Without a complete label") | {
        "Windows": _windows(reported)
    }
    joins = "SELECT source, sum(n_rows), sum(n_matched) FROM own(join_coverage)"
    for source, n_rows, n_matched in tables.tuples(f"{joins} WHERE {reported.inside} GROUP BY 1 ORDER BY 1"):
        facts[f"Matched with {source}"] = _matched(n_matched, n_rows - n_matched, min_cell)
    if unread := tables.tuples("SELECT path FROM own(input_files) WHERE status = 'unreadable' ORDER BY 1"):
        facts["Could not be read"] = joined([path for (path,) in unread], 5)
    blocks: list[Block] = [Facts(facts), Items(_left_out(reported)), *volume]
    if reasons := tables.tuples(query("report_quarantine", inside=reported.inside)):
        rows: list[list[Cell]] = [[source, reason, Figure(few_or(n, min_cell))] for source, reason, n in reasons]
        note = "This includes rows with no usable time, which belong to no period. The table quarantine lists each row."
        blocks.append(Table(["Source", "Reason", "Count"], rows, "Rows in quarantine", note))
    return Section("Data quality", blocks)


def _left_out(reported: ReportedPeriod) -> list[str]:
    lines = left_out(reported.view)
    if not reported.view.row_counts:
        lines.append("Rows that were not used will be counted by the next run.")
    elif any(count.fate != Fate.USED for count in reported.view.row_counts):
        lines.append("Rows that were not used are counted over all that the monitor has read, whatever the period.")
    return lines


def _windows(reported: ReportedPeriod) -> str:
    ((n_windows, n_empty, n_immature, n_provisional),) = reported.tables.tuples(
        query("report_windows", inside=reported.inside)
    )
    states = {
        "with no rows": n_empty,
        "awaiting labels": n_immature if reported.monitor.label else 0,
        "not over when last read": n_provisional,
    }
    return ", ".join(
        [plural(n_windows, reported.monitor.window), *(f"{n:,} {state}" for state, n in states.items() if n)]
    )


def _matched(n_matched: int, n_missed: int, min_cell: int) -> str:
    if not n_missed or min(n_matched, n_missed) >= min_cell:
        return f"{words.percent(n_matched / (n_matched + n_missed))} of predictions"
    return f"all but {few_or(n_missed, min_cell)}" if n_missed < min_cell else few_or(n_matched, min_cell)
