"""Whole-process time and memory, side by side. Run: python -m benchmarks.speed LOG.parquet PEER_PYTHON

The log needs the columns score, label, race, sex and age. PEER_PYTHON has mcgrad, fairlearn, pyarrow and duckdb.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

GROUPS = ["race", "sex", "age"]
_LOAD = f"import sys, pandas; rows = pandas.read_parquet(sys.argv[1], columns={['score', 'label', *GROUPS]})\n"
_FAMILIES = [*([name] for name in GROUPS), GROUPS]
MCGRAD = f"""{_LOAD}from mcgrad.metrics import ecce
for part in [rows, *(part for family in {_FAMILIES} for _, part in rows.groupby(family))]:
    ecce(part.label.to_numpy(), part.score.to_numpy())
"""
FAIRLEARN = f"""{_LOAD}from fairlearn import metrics as m
rates = {{f.__name__: f for f in (m.selection_rate, m.true_positive_rate, m.false_positive_rate)}}
for family in {_FAMILIES}:
    m.MetricFrame(metrics=rates, y_true=rows.label, y_pred=(rows.score > 0.5) * 1, sensitive_features=rows[family])
"""
SCAN = (
    "import sys, duckdb; "
    "duckdb.read_parquet(sys.argv[1]).aggregate('race, sex, age, label, count(*), sum(score)').fetchall()"
)


def run(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{command} ended with status {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def compare(log: str, peer_python: str, peers: dict[str, str], repeats: int) -> None:
    audit = [sys.executable, "-m", "fairmon", "audit", log, "--score", "score", "--label", "label"]
    commands = {"`fairmon audit`": audit + [f"--group={name}" for name in GROUPS]}
    commands |= {name: [peer_python, "-c", program, log] for name, program in peers.items()}
    rounds = [{name: run(command) for name, command in commands.items()} for _ in range(repeats)]
    seconds = {name: statistics.median(found[name][0] for found in rounds) for name in commands}
    n_rows = duckdb.read_parquet(log).shape[0]
    for name, taken in seconds.items():
        memory = max(found[name][1] for found in rounds)
        print(f"| {n_rows:,} | {name} | {taken:.2f} | {taken / seconds['`fairmon audit`']:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    log, peer_python = sys.argv[1:]
    mcgrad = {"pandas `groupby` with MCGrad's `ecce`": MCGRAD}
    print("| Rows | Program | Seconds | Times fairmon's | Peak GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in (10_000, 1_000_000):
            duckdb.read_parquet(log).limit(n_rows).write_parquet(part := str(Path(folder, "part.parquet")))
            compare(part, peer_python, mcgrad | {"Fairlearn `MetricFrame`, three rates": FAIRLEARN}, repeats=3)
    compare(log, peer_python, mcgrad | {"one DuckDB scan with group sums": SCAN}, repeats=5)
