"""The size of a report on a simulated year of 70 groups, and the time that it takes to write.

python -m benchmarks.report FOLDER [--window hour] [--rows 2000000]
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from tests.simulation.year import simulated_year
from tests.support import refresh

_CONFIG = """[monitors.year]
predictions = "log.parquet"
time = "ts"
score = "score"
label = "label"
groups = ["race", "sex", "age"]
favorable = 1
window = "{}"
"""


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
        pq.write_table(simulated_year(arguments.rows), folder / "log.parquet")
        pq.write_table(simulated_year(10_000), folder / "small.parquet")
        (folder / "fairmon.toml").write_text(_CONFIG.format(arguments.window))
        refresh(folder / "fairmon.toml", name="year")

    def size(name: str) -> str:
        return f"{(folder / name).stat().st_size / 1e6:.2f} MB"

    print(f"fairmon report: {cpu_seconds(folder, 'report'):.2f} s of CPU, {size('report.html')}")
    audit = ["--score", "score", "--label", "label", "--group", "race", "--group", "sex", "--group", "age"]
    for name in ("small.parquet", "log.parquet"):
        alone, both = (cpu_seconds(folder, "audit", name, *audit, *more) for more in ([], ["--report", "audit.html"]))
        print(f"fairmon audit {name}: {alone:.2f} s, and {both:.2f} s with --report, {size('audit.html')}")


if __name__ == "__main__":
    main()
