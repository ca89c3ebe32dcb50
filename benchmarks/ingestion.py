"""What a monitor's loading costs: one new day on a short and a long history, and a first load at ten times the size.

python -m benchmarks.ingestion MAKE_LOG.py [daily] [first]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

FAIRMON = Path(sys.executable).with_name("fairmon")
CONFIG = """[monitors.m]
predictions = "logs/*.parquet"
labels = "labels/*.parquet"
id = "id"
time = "ts"
score = "score"
label = "label"
groups = ["race", "sex", "age"]
favorable = 1
"""
REPEATS = 3


def write_days(make_log: str, folder: Path, days: int, daily_rows: int) -> None:
    """One file of predictions and one of labels for each day, not yet delivered."""
    folder.mkdir()
    (folder / "fairmon.toml").write_text(CONFIG)
    log = folder / "all.parquet"
    subprocess.run([sys.executable, make_log, log, "--days", str(days), "--rows", str(days * daily_rows)], check=True)
    for name, columns in (("logs", "* EXCLUDE (label)"), ("labels", "id, label")):
        (folder / name).mkdir()
        rows = f"SELECT {columns}, ts::DATE AS day FROM '{log}'"
        duckdb.sql(f"COPY ({rows}) TO '{folder}/waiting-{name}' (FORMAT parquet, PARTITION_BY day)")
    log.unlink()


def deliver(folder: Path, days: int) -> None:
    for name in ("logs", "labels"):
        for day in sorted((folder / f"waiting-{name}").iterdir())[:days]:
            for file in day.iterdir():
                file.rename(folder / name / f"{day.name.partition('=')[2]}-{file.name}")
            day.rmdir()


def run(folder: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes of one `fairmon run`."""
    began = time.perf_counter()
    process = subprocess.Popen([FAIRMON, "run"], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def daily(make_log: str, root: Path) -> None:
    seconds: dict[int, list[float]] = {30: [], 365: []}
    for days in seconds:
        write_days(make_log, root / str(days), days + REPEATS, 20_000)
        deliver(root / str(days), days)
        print(f"First load of {days} days, {20_000 * days:,} rows: %.1f s, %.2f GB" % run(root / str(days)), flush=True)
    for _ in range(REPEATS):
        for days, times in seconds.items():
            deliver(root / str(days), 1)
            times.append(run(root / str(days))[0])
    short, long = map(statistics.median, seconds.values())
    print(f"One new day: {short:.1f} s on 30 days, {long:.1f} s on 365 days, ratio {long / short:.2f}", flush=True)


def first(make_log: str, root: Path) -> None:
    write_days(make_log, root / "large", 365, 200_000)
    deliver(root / "large", 365)
    print(f"First load of 365 days, {200_000 * 365:,} rows: %.1f s, %.2f GB" % run(root / "large"), flush=True)


if __name__ == "__main__":
    for case in sys.argv[2:] or ["daily", "first"]:
        with tempfile.TemporaryDirectory() as root:
            {"daily": daily, "first": first}[case](sys.argv[1], Path(root))
