"""False incidents and delays of monitors with estimated groups, beside the same simulated logs with race recorded.

Run: python -m benchmarks.estimated_monitors [false | delay] [WORD ...]
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fairmon.config import load_project
from fairmon.incidents.detection import detect
from fairmon.incidents.incident import Incident
from fairmon.monitor.run import MonitorRun, open_run
from tests.simulation.probabilities import FIRST_DAY, PROBABILITIES, World
from tests.support import Project

FAIR, AT_TOLERANCE = World(ratio=1, ecce=0, place_effect=0.3), World(place_effect=0.3)
CHECKS = {"four_fifths": AT_TOLERANCE.ratio, "calibration": AT_TOLERANCE.ecce}
KINDS = {"estimated": {**PROBABILITIES, "place": "place", "groups": ["sex"]}, "recorded": {"groups": ["race", "sex"]}}
BUDGETS = (1, 12)
# Each has its world, its rows a day, and a number of years.
QUIET = {
    "fair, 30 rows a day": (FAIR, 30, 10),
    "fair, 500 rows a day": (FAIR, 500, 10),
    "at the tolerance, 30 rows a day": (AT_TOLERANCE, 30, 20),
    "at the tolerance, 500 rows a day": (AT_TOLERANCE, 500, 20),
}
# Each has its world from day 60 on, the check that should find it, and its rows a day.
DRIFTS = {
    "impact ratio from 1 to 0.6, 500 rows a day": (replace(FAIR, ratio=0.6), "four_fifths", 500),
    "outcomes 0.1 above scores, 500 rows a day": (replace(FAIR, ecce=0.1), "calibration", 500),
}
_ONSET, _DAYS_AFTER, _N_LOGS, _YEARS_A_LOG = 60, 120, 12, 5


@contextmanager
def computed(log: pd.DataFrame, kind: str) -> Iterator[MonitorRun]:
    with TemporaryDirectory() as folder:
        project = Project(Path(folder), checks=CHECKS, **KINDS[kind])
        project.write("log.parquet", log)
        with open_run(load_project(project.config), "m") as run, run.store.transaction():
            run.load_logs()
            run.compute_windows()
            yield run


def incidents(run: MonitorRun, budget: float = 1) -> list[Incident]:
    return detect(run.store, replace(run.monitor, false_alarms_per_year=budget), [], FIRST_DAY, run.now)


def false_incidents(names: Sequence[str]) -> None:
    columns = [(budget, check) for budget in BUDGETS for check in CHECKS]
    print(f"| Model | Race | Years | {' | '.join(f'{check}, budget {n}' for n, check in columns)} | Other |")
    for name in names:
        world, n_rows, n_years = QUIET[name]
        for kind in KINDS:
            counts = Counter[tuple[float, str]]()
            for seed in range(n_years // _YEARS_A_LOG):
                with computed(world.log(365 * _YEARS_A_LOG, n_rows, seed), kind) as run:
                    counts.update((n, found.check_name) for n in BUDGETS for found in incidents(run, n))
            other = sum(n for (budget, check), n in counts.items() if budget == 1 and check not in CHECKS)
            rates = (f"{n / n_years:.2f}" for n in (*(counts[column] for column in columns), other))
            print(f"| {name} | {kind} | {n_years} | {' | '.join(rates)} |", flush=True)


def delays(names: Sequence[str]) -> None:
    print("| Drift | Race | Found | Median days | Longest | Names Black | Incidents a log |")
    for name in names:
        world, check, n_rows = DRIFTS[name]
        for kind in KINDS:
            days, n_named, n_incidents = [], 0, 0
            for seed in range(_N_LOGS):
                log = pd.concat([FAIR.log(_ONSET, n_rows, seed), world.log(_DAYS_AFTER, n_rows, 100 + seed, _ONSET)])
                with computed(log, kind) as run:
                    found = [incident for incident in incidents(run) if incident.check_name == check]
                if first := min(found, key=lambda incident: incident.opened_window, default=None):
                    days.append((first.opened_window - FIRST_DAY).days + 1 - _ONSET)
                    n_named, n_incidents = n_named + ("Black" in first.group_values), n_incidents + len(found)
            cells = [f"{len(days)} of {_N_LOGS}", f"{np.median(days):g}", max(days), n_named, n_incidents / _N_LOGS]
            print(
                f"| {name} | {kind} | {' | '.join(f'{c:.2f}' if type(c) is float else str(c) for c in cells)} |",
                flush=True,
            )


def main(words: list[str]) -> None:
    """With further words, only the settings whose name holds them all."""
    for table, settings, measure in (("false", QUIET, false_incidents), ("delay", DRIFTS, delays)):
        if words[:1] in ([], [table]):
            measure([name for name in settings if all(word in name for word in words[1:])])


if __name__ == "__main__":
    main(sys.argv[1:])
