"""What a user's own suite adds to a backfill and to a daily run, in CPU seconds: python -m benchmarks.suites"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

from fairmon.checks.data_docs import update_data_docs
from fairmon.config import load_project
from fairmon.flows import audit
from fairmon.monitor.run import open_run
from fairmon.monitor.suite.folder import keep_validation_results
from tests.support import Project, simulated_log

DAYS, ROWS_A_DAY = 365, 1000
SUITE = [
    *(("column_values_to_not_be_null", {"column": name}) for name in ("x", "segment", "score", "income")),
    ("column_values_to_be_between", {"column": "score", "min_value": 0, "max_value": 1}),
    ("column_values_to_be_between", {"column": "x", "min_value": -3, "max_value": 3, "mostly": 0.98}),
    ("column_values_to_be_in_set", {"column": "segment", "value_set": ["old", "new"]}),
    ("column_values_to_match_regex", {"column": "sex", "regex": "^[FM]$"}),
    ("column_mean_to_be_between", {"column": "income", "min_value": 40_000, "max_value": 60_000}),
    ("table_row_count_to_be_between", {"min_value": 500}),
]


@contextmanager
def timed(times: dict[str, float], name: str) -> Iterator[None]:
    start = process_time()
    yield
    times[name] = round(process_time() - start, 3)


def run(project: Project, first: int, days: int) -> dict[str, float]:
    rows, times = simulated_log(ROWS_A_DAY * days, day=first, days=days), dict[str, float]()
    project.write(f"{first}.parquet", rows.assign(income=np.round(50_000 + 9000 * rows.x)))
    with open_run(load_project(project.config), "m") as running:
        with timed(times, "stages"), running.store.transaction():
            for stage in (audit.load_logs, audit.compute_windows, audit.run_suite, audit.detect_drift):
                stage.fn(running)
        with timed(times, "results"):
            keep_validation_results(running.store, running.monitor)
        with timed(times, "publishing"):
            running.publish()
        with timed(times, "data docs"):
            if running.monitor.suite:
                update_data_docs(running.store.own_folder / "gx")
    return times


def main() -> None:
    found = {}
    for suite in (None, "suite.json"):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder), suite=suite, groups=["race", "sex"])
            listed = [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in SUITE]
            (project.folder / "suite.json").write_text(json.dumps({"expectations": listed}))
            found[bool(suite), "backfill"] = run(project, 0, DAYS)
            found[bool(suite), "daily"] = pd.DataFrame([run(project, DAYS + k, 1) for k in range(3)]).median().to_dict()
    print(pd.DataFrame(found).T.rename_axis(["suite", "run"]))


if __name__ == "__main__":
    main()
