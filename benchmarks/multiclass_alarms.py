"""False incidents, days to detect and pages for one fault, on simulated multiclass logs.

python -m benchmarks.multiclass_alarms [TABLE ...] [--effort 1.0]

The tables are calibration, checks, delays and pages.
"""

import tempfile
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.alarms import DRIFTS, QUIET_DAYS, days_to_find, header, median, print_tables, rate, scores_at, show
from fairmon.config import Monitor
from fairmon.config.class_monitors import class_monitors
from tests.simulation.totals import FIRST_DAY, ROWS_PER_DAY, Change, Scores, Shape
from tests.support import Project


@dataclass(frozen=True)
class ClassShape(Shape):
    """One class's rows against the rest, watched as a monitor of `n_classes` watches them. All have a direction."""

    n_classes: int = 3

    @cached_property
    def monitor(self):
        names = tuple(f"c{k}" for k in range(self.n_classes))
        keys = {"predictions": "*", "time": "ts", "label": "label", "groups": self.groups, "window": self.window}
        return class_monitors(Monitor(**keys, class_scores={n: n for n in names}, favorable_classes=names))[0]


def probabilities(n_rows, n_classes, random):
    return softmax(1.2 * random.normal(size=(n_rows, n_classes)), axis=1)


@cache
def class_shape(n_classes, **keys):
    scores = Scores.of(probabilities(20_000, n_classes, np.random.default_rng(0))[:, 0])
    return ClassShape(n_classes=n_classes, scores=scores, **keys)


def incidents_a_year(shape, changes, random, years, check="calibration"):
    """Of all classes together, before those of one fault are counted as one. Means add up however classes depend."""
    return rate(
        [sum(len(shape.episodes(365, changes, random, check)) for _ in range(shape.n_classes)) for _ in range(years)]
    )


def calibration(effort, random):
    """Every group of every class is at the tolerance."""
    header("Classes", "Windows", "Years", "Outcomes above", "Outcomes below", "Wrong slope", "Perfect model")
    for n_classes, window, years in [(3, "day", 100), (5, "day", 60), (10, "week", 60)]:
        shape, years = class_shape(n_classes, window=window), max(round(years * effort), 2)
        changes = [Change(ecce=0.02), Change(ecce=-0.02), Change(ecce=0.02, form="slope"), Change()]
        show(n_classes, window, years, *(incidents_a_year(shape, [change], random, years) for change in changes))


def checks(effort, random):
    """In each of three classes, every group but the first is at the tolerance."""
    shape, years = ClassShape(), max(round(100 * effort), 2)
    header("Check", "At the tolerance", "Years", "False incidents a year")
    for check, limit in {"independence": 0.1, "separation": 0.1, "four_fifths": 0.8, "prediction_shift": 0.1}.items():
        day, scores = QUIET_DAYS if check == "prediction_shift" else 0, scores_at(check, limit)
        changes = [Change(f"race={race}", scores=scores, day=day) for race in list(ROWS_PER_DAY)[1:]]
        show(check, limit, years, incidents_a_year(shape, changes, random, years, check))


def delays(effort, random):
    """Median days until one class's own detector finds its drift, with the binary benchmark's scores."""
    header("Classes", *DRIFTS)
    for name, shape in {"binary": Shape(), **{n: ClassShape(n_classes=n) for n in (3, 10)}}.items():
        cells = []
        for drift in DRIFTS.values():
            runs = (shape.episodes(90, [replace(drift, day=QUIET_DAYS)], random) for _ in range(round(200 * effort)))
            cells.append(median([days_to_find(shape, drift.who, episodes) for episodes in runs]))
        show(name, *cells)


def pages(effort, random):
    """Whole runs of 60 days. From day 20, a part of the first class's probability is in truth other classes'."""
    header("Classes", "Moved", "To", "Logs", "Rows in incidents", "Exactly one incident", "Median days")
    for n_classes, moved, n_gaining in [(3, 0.4, 1), (3, 0.15, 1), (5, 0.8, 4)]:
        found = [_faults(n_classes, moved, n_gaining, random) for _ in range(max(round(10 * effort), 2))]
        n_rows, n_faults, days = np.array(found).T
        gaining = f"{n_gaining} of the others"
        show(n_classes, f"{moved:.0%}", gaining, len(found), n_rows.mean(), np.sum(n_faults == 1), median(days))


def _faults(n_classes, moved, n_gaining, random, n=90_000):
    names, day, race = [f"c{k}" for k in range(n_classes)], random.integers(0, 60, n), random.choice(list("ABC"), n)
    scores, flow = probabilities(n, n_classes, random), np.zeros(n_classes)
    flow[0], flow[1 : 1 + n_gaining] = -1, 1 / n_gaining
    truth = scores + np.outer(moved * scores[:, 0] * (race == "C") * (day >= 20), flow)
    label = np.array(names)[(random.random((n, 1)) > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)]
    log = pd.DataFrame(scores, columns=names).assign(ts=pd.Timestamp(FIRST_DAY) + pd.to_timedelta(day, unit="D"))
    with tempfile.TemporaryDirectory() as folder:
        keys = {"id": None, "score": None, "favorable": None, "class_scores": {name: name for name in names}}
        project = Project(Path(folder) / "project", **keys, checks={"calibration": 0.02})
        project.write("a.parquet", log.assign(race=race, label=label))
        faults = project.refresh().incidents.current
        delay = (faults[0].opened_window - FIRST_DAY).days - 19 if faults else np.inf
        return len(project.sql("FROM incidents")), len(faults), delay


TABLES = {"calibration": calibration, "checks": checks, "delays": delays, "pages": pages}


if __name__ == "__main__":
    print_tables(TABLES, __doc__)
