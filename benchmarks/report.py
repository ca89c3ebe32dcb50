"""The size of a report on a simulated year of 70 groups, and the time that it takes to write.

python -m benchmarks.report FOLDER [--window hour] [--rows 2000000]
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from fairmon.config import load_project
from fairmon.incidents.update import update_incidents
from fairmon.monitor.run import open_run

_RACES = {"A": 0.6, "B": 0.15, "C": 0.12, "D": 0.07, "E": 0.04, "F": 0.015, "G": 0.005}
_CONFIG = """[monitors.year]
predictions = "log.parquet"
time = "ts"
score = "score"
label = "label"
groups = ["race", "sex", "age"]
favorable = 1
window = "{}"
"""


def simulate(n: int) -> pa.Table:
    """Race E drifts from September on."""
    random = np.random.default_rng(0)
    second, x = np.sort(random.integers(0, 365 * 86400, n)), random.normal(-0.5, 1.4, n)
    race = random.choice(list(_RACES), n, p=list(_RACES.values()))
    columns = {
        "ts": np.datetime64("2025-01-01", "s") + second,
        "race": race,
        "sex": random.choice(["F", "M"], n),
        "age": random.choice(["18-29", "30-44", "45-59", "60+"], n),
        "score": expit(x),
        "label": random.random(n) < expit(x - 0.5 * (race == "E") * (second > 243 * 86400)),
    }
    return pa.table(columns)


def cpu_seconds(folder: Path, *arguments: str) -> float:
    """The least of three runs of the whole command."""
    times = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        status = subprocess.run([sys.executable, "-m", "fairmon", *arguments], cwd=folder, capture_output=True)
        assert status.returncode in (0, 1), status.stderr
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="is made, or used again")
    parser.add_argument("--window", default="day")
    parser.add_argument("--rows", type=int, default=2_000_000)
    arguments = parser.parse_args()
    folder = arguments.folder
    if not folder.exists():
        folder.mkdir(parents=True)
        pq.write_table(simulate(arguments.rows), folder / "log.parquet")
        pq.write_table(simulate(10_000), folder / "small.parquet")
        (folder / "fairmon.toml").write_text(_CONFIG.format(arguments.window))
        with open_run(load_project(folder / "fairmon.toml"), "year") as run:
            with run.store.transaction():
                run.load_logs()
                run.compute_windows()
                update_incidents(run.store, run.monitor, run.now, run.changed_from)
            run.publish()

    def size(name: str) -> str:
        return f"{(folder / name).stat().st_size / 1e6:.2f} MB"

    print(f"fairmon report: {cpu_seconds(folder, 'report'):.2f} s of CPU, {size('report.html')}")
    audit = ["--score", "score", "--label", "label", "--group", "race", "--group", "sex", "--group", "age"]
    for name in ("small.parquet", "log.parquet"):
        alone, both = (cpu_seconds(folder, "audit", name, *audit, *more) for more in ([], ["--report", "audit.html"]))
        print(f"fairmon audit {name}: {alone:.2f} s, and {both:.2f} s with --report, {size('audit.html')}")


if __name__ == "__main__":
    main()
