"""Where a monitor's figures came from."""

from dataclasses import dataclass
from datetime import datetime

from fairmon.config.class_monitors import model_of
from fairmon.config.clock import local_now
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.multiclass.rules import settings as settings_of_classes
from fairmon.report.page import Cell, Details, Facts, Section, Table
from fairmon.report.sections.method import made_by, settings
from fairmon.text import plural

_MOST_FILES, _MOST_RUNS = 100, 20


@dataclass(frozen=True)
class _RecordedRun:
    run_id: int
    run_at: datetime
    fairmon_version: str
    configuration_sha256: str


@dataclass(frozen=True)
class _RecordedFile:
    path: str
    source: str
    sha256: str | None


def provenance_section(reported: ReportedPeriod) -> Section:
    monitor, tables = model_of(reported.monitor), reported.tables
    used = f"FROM own(provenance) WHERE {reported.inside}"
    runs = tables.read(_RecordedRun, "runs", f"WHERE run_id IN (SELECT run_id {used}) ORDER BY run_id DESC")
    files = tables.read(
        _RecordedFile, "input_files", f"WHERE file_id IN (SELECT file_id {used}) ORDER BY read_at DESC, path DESC"
    )
    facts = {"Monitor": reported.name, "Period": f"{reported.span}, in {monitor.window}s ({monitor.timezone})"}
    facts |= settings_of_classes(monitor) if monitor.is_multiclass else settings(monitor)
    if monitor.label_delay:
        facts["Labels are complete after"] = monitor.label_delay
    facts["Last run"] = f"{tables.value('SELECT max(run_at) FROM own(runs)'):%Y-%m-%d %H:%M}"
    facts |= made_by(f"{local_now(monitor):%Y-%m-%d %H:%M}")
    run_rows: list[list[Cell]] = [
        [f"{run.run_at:%Y-%m-%d %H:%M}", run.run_id, run.fairmon_version, run.configuration_sha256]
        for run in runs[:_MOST_RUNS]
    ]
    file_rows: list[list[Cell]] = [[file.path, file.source, file.sha256] for file in files[:_MOST_FILES]]
    folded = {
        f"{plural(len(runs), 'run')} computed these windows": Table(
            ["Time", "Run", "fairmon", "SHA-256 of the settings"], run_rows, note=_rest(len(runs), _MOST_RUNS, "runs")
        ),
        f"{plural(len(files), 'file')} gave their rows": Table(
            ["File", "Source", "SHA-256"], file_rows, note=_rest(len(files), _MOST_FILES, "input_files")
        ),
    }
    return Section("Provenance", [Facts(facts), *(Details(summary, [t]) for summary, t in folded.items() if t.rows)])


def _rest(count: int, most: int, table: str) -> str:
    return f"These are the latest {most}. The table {table} has them all." if count > most else ""
