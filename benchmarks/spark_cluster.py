"""A monitor on a standalone Spark cluster of two executors on loopback, one of which is killed in mid-run.

    python -m benchmarks.spark_cluster MAKE_LOG.py [ROWS]

It checks the tables against the DuckDB engine's, and prints the executors' time and the bytes shuffled and stored.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyspark

from benchmarks.ingestion import CONFIG, FAIRMON, deliver, run, write_days

DAYS = 8
SPARK_CLASS = Path(pyspark.__file__).parent / "bin" / "spark-class"


@contextmanager
def cluster(root: Path) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (root / "events").mkdir()
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": root / "events",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.master.rest.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.executor.memory": "3g",
        "spark.sql.shuffle.partitions": "4",
    }
    (root / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    os.environ |= {"SPARK_CONF_DIR": str(root), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(role: str, *options: object) -> subprocess.Popen[bytes]:
            options = ("--host", "127.0.0.1", "--webui-port", 0, *options)
            command = [SPARK_CLASS, f"org.apache.spark.deploy.{role}", *options]
            process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        start("master.Master", "--port", port)
        yield url, [start("worker.Worker", "-c", 1, "-m", "3g", "-d", root / f"work{k}", url) for k in range(2)]


def events(root: Path, kind: str) -> list[dict[str, Any]]:
    lines = (line for log in (root / "events").glob("app-*") for line in log.read_text().splitlines(keepends=True))
    return [
        json.loads(line) for line in lines if line.startswith(f'{{"Event":"SparkListener{kind}"') and line[-1] == "\n"
    ]


def shuffled_bytes(tasks: list[dict[str, Any]]) -> int:
    return sum(task["Task Metrics"]["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)


def finished_tasks(root: Path) -> list[dict[str, Any]]:
    return [task for task in events(root, "TaskEnd") if task["Task End Reason"]["Reason"] == "Success"]


def table(folder: Path, name: str) -> pd.DataFrame:
    with duckdb.connect(folder / "store" / "audit.duckdb", read_only=True) as connection:
        return connection.sql(f"FROM {name} ORDER BY ALL").df()


def main(make_log: str, n_rows: int, root: Path) -> None:
    local = root / "local"
    write_days(make_log, local, DAYS, n_rows // DAYS)
    deliver(local, DAYS)
    print(f"DuckDB engine, {n_rows:,} predictions and as many labels: {run(local)[0]:.0f} s", flush=True)
    with cluster(root) as (url, workers):
        for name in ("whole", "killed"):
            (folder := root / name).mkdir()
            config = (
                CONFIG.replace('s = "l', 's = "../local/l')
                + f'engine = "spark"\nmaster = "{url}"\nwarehouse = "lake"\n'
            )
            (folder / "fairmon.toml").write_text(config)
            began, process = (
                time.perf_counter(),
                subprocess.Popen([FAIRMON, "run"], cwd=folder, stdout=subprocess.DEVNULL),
            )
            if name == "killed":
                # By then it holds cached rows and shuffle files, which must be made again.
                while shuffled_bytes(finished_tasks(root)) < 5 * n_rows:
                    assert process.poll() is None
                    time.sleep(0.5)
                executor = subprocess.check_output(["pgrep", "-n", "-P", str(workers[0].pid)])
                os.kill(int(executor), signal.SIGKILL)
            assert process.wait() in (0, 1)
            seconds, tasks = time.perf_counter() - began, finished_tasks(root)
            for published in ("windows", "group_metrics", "check_results"):
                pd.testing.assert_frame_equal(table(folder, published), table(local, published), rtol=1e-9, atol=1e-9)
            busy = sum(task["Task Metrics"]["Executor Run Time"] for task in tasks) / 1000
            stored = sum(file.stat().st_size for file in (folder / "lake").rglob("*.parquet"))
            print(
                f"Spark, {name}: {seconds:.0f} s, {len(events(root, 'ExecutorRemoved'))} executor(s) lost, the same "
                f"tables. For each prediction: {1e6 * busy / n_rows:.1f} µs of executor time, "
                f"{shuffled_bytes(tasks) / n_rows:.0f} bytes shuffled, {stored / n_rows:.0f} bytes stored.",
                flush=True,
            )
            for log in (root / "events").iterdir():
                log.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 16_000_000, Path(scratch))
