"""What a small `fairmon run` costs, beside a Prefect flow that does nothing: python -m benchmarks.runs [REPEATS]"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from fairmon.flows import prefect_server
from fairmon.report.page import Page, Table
from tests.support import Project, simulated_log

EMPTY_FLOW = """
from prefect import flow, task
step = task(lambda: None, name="step")
flow(lambda: [step() for _ in range(6)], name="empty")()
"""


def timed(command: list[str], folder: Path, env: dict[str, str]) -> tuple[float, float]:
    """Wall seconds, and CPU seconds of the process and those that it waited for."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, used = time.perf_counter(), cpu()
    subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, check=True)
    return time.perf_counter() - started, cpu() - used


def main(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PREFECT_HOME"] = f"{folder}/prefect"
        project, fairmon = Project(Path(folder, "project")), [sys.executable, "-m", "fairmon"]
        project.write("0.parquet", simulated_log(90_000, days=30))
        times: dict[str, list[tuple[float, float]]] = {}

        def measure(name: str, command: list[str], env: dict[str, str]) -> None:
            times.setdefault(name, []).append(timed(command, project.folder, env))

        timed([*fairmon, "run"], project.folder, {})
        with prefect_server():
            from prefect.settings import get_current_settings

            running = get_current_settings().to_environment_variables(exclude_unset=True)
            for repeat in range(repeats):
                for k, (server, env) in enumerate({"own server": {}, "running server": running}.items()):
                    measure(f"empty Prefect flow, {server}", [sys.executable, "-c", EMPTY_FLOW], env)
                    measure(f"run, nothing new, {server}", [*fairmon, "run"], env)
                    day = 30 + 2 * repeat + k
                    project.write(f"{day}.parquet", simulated_log(day=day))
                    measure(f"run, a new day, {server}", [*fairmon, "run"], env)
                measure("status", [*fairmon, "status"], {})
    rows = [[name, *(f"{median(each):.1f}" for each in zip(*found, strict=True))] for name, found in times.items()]
    print(Page.of(Table(["", "wall s", "CPU s"], rows, right=[1, 2])).text())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
