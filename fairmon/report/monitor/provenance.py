"""A monitor's data quality, and where its figures came from."""

from collections.abc import Sequence

from fairmon.config.clock import local_now
from fairmon.report.monitor.record import Record
from fairmon.report.page import Block, Cell, Details, Facts, Figure, Section, Table
from fairmon.report.sections import words
from fairmon.report.sections.method import made_by, settings
from fairmon.report.sections.quality import completeness, few_or
from fairmon.sql import query
from fairmon.text import plural

_MOST_FILES, _MOST_RUNS = 100, 20


def quality_section(record: Record, volume: Sequence[Block]) -> Section:
    monitor, min_cell = record.monitor, record.monitor.min_cell
    (found,) = record.rows(query("report_windows", inside=record.inside))
    facts = completeness(record.view, "Without a complete label")
    facts["Windows"] = plural(found["n_windows"], monitor.window) + "".join(
        f", {count:,} {state}"
        for count, state in (
            (found["n_empty"], "with no rows"),
            (found["n_immature"] if monitor.label else 0, "awaiting labels"),
            (found["n_provisional"], "not over when last read"),
        )
        if count
    )
    sql = "SELECT source, sum(n_rows) AS n, sum(n_matched) AS matched FROM join_coverage"
    for join in record.rows(f"{sql} WHERE {record.inside} GROUP BY 1 ORDER BY 1"):
        matched, missed = join["matched"], join["n"] - join["matched"]
        facts[f"Matched with {join['source']}"] = (
            f"{words.percent(matched / join['n'])} of predictions"
            if min(matched, missed) >= min_cell or not missed
            else f"all but {few_or(missed, min_cell)}"
            if missed < min_cell
            else few_or(matched, min_cell)
        )
    if unread := record.rows(f"SELECT path FROM input_files WHERE {record.own} AND status = 'unreadable' ORDER BY 1"):
        facts["Could not be read"] = words.listed([file["path"] for file in unread], 5)
    blocks: list[Block] = [Facts(facts), *volume]
    if reasons := record.rows(query("report_quarantine", own=record.own, inside=record.inside)):
        rows: list[list[Cell]] = [[r["source"], r["reason"], Figure(few_or(r["n"], min_cell))] for r in reasons]
        note = "This includes rows with no usable time, which belong to no period. The table quarantine lists each row."
        blocks.append(Table(["Source", "Reason", "Count"], rows, "Rows in quarantine", note))
    return Section("Data quality", blocks)


def provenance_section(record: Record) -> Section:
    monitor = record.monitor
    used = f"FROM provenance WHERE {record.inside}"
    runs = record.rows(f"FROM runs WHERE {record.own} AND run_id IN (SELECT run_id {used}) ORDER BY run_id DESC")
    files = record.rows(
        f"FROM input_files WHERE {record.own} AND file_id IN (SELECT file_id {used}) ORDER BY read_at DESC, path DESC"
    )
    (last,) = record.rows(f"SELECT max(run_at) AS run_at FROM runs WHERE {record.own}")
    facts = {"Monitor": record.name, "Period": f"{record.span}, in {monitor.window}s ({monitor.timezone})"} | settings(
        monitor
    )
    if monitor.label_delay:
        facts["Labels are complete after"] = monitor.label_delay
    facts["Last run"] = f"{last['run_at']:%Y-%m-%d %H:%M}"
    facts |= made_by(f"{local_now(monitor):%Y-%m-%d %H:%M}")
    run_rows: list[list[Cell]] = [
        [f"{run['run_at']:%Y-%m-%d %H:%M}", run["run_id"], run["fairmon_version"], run["configuration_sha256"]]
        for run in runs[:_MOST_RUNS]
    ]
    file_rows: list[list[Cell]] = [[file["path"], file["source"], file["sha256"]] for file in files[:_MOST_FILES]]
    tables = {
        f"{plural(len(runs), 'run')} computed these windows": Table(
            ["Time", "Run", "fairmon", "SHA-256 of the settings"], run_rows, note=_rest(len(runs), _MOST_RUNS, "runs")
        ),
        f"{plural(len(files), 'file')} gave their rows": Table(
            ["File", "Source", "SHA-256"], file_rows, note=_rest(len(files), _MOST_FILES, "input_files")
        ),
    }
    return Section("Provenance", [Facts(facts), *(Details(summary, [t]) for summary, t in tables.items() if t.rows)])


def _rest(count: int, most: int, table: str) -> str:
    return f"These are the latest {most}. The table {table} has them all." * (count > most)
