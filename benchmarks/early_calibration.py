"""Days until an early warning, and false warnings, on simulated vintages.

python -m benchmarks.early_calibration [TABLE ...] [--effort 1.0]

The tables are delays, quiet, undelivered, runs and cost.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.alarms import header, show
from fairmon.incidents import update
from tests.simulation.vintages import DESIGN, FIRST_DAY, MIX, Book, gamma_curve, loans
from tests.support import Project

ONSET, FIRST_JUDGED = 240, 119
CURVES = {
    "gamma, mean 26 days": DESIGN,
    "fast, mean 7 days": gamma_curve(7, 1),
    "uniform": np.full(90, 1 / 90),
    "late-heavy, mean 64 days": DESIGN[::-1],
    "all at the end": np.eye(91)[90],
}
SLOW, FAST = gamma_curve(38, 5), gamma_curve(16, 2)


def weekly(cell, day):
    return day + (4 - day) % 7


def monthly(cell, day):
    return day + -day % 30


def paused(cell, day):
    """Twice for three weeks, so that a later curve is learnt over the first pause."""
    return next((start + 21 for start in (150, 380) if start <= day < start + 21), day)


def catching_up(cell, day):
    """After each pause, the backlog is cleared in order, at twice the usual speed."""
    return next((start + 21 + (day - start) // 2 for start in (150, 380) if start <= day < start + 42), day)


def only(key, value, stamp):
    return lambda cell, day: stamp(cell, day) if cell[key] == value else day


def by_group(cell, band, day):
    return {"B": SLOW, "C": FAST}.get(cell["race"], DESIGN)


PRODUCTS = {"products": ("card", "loan")}
QUIET = {
    "steady feed": {},
    "steady feed, fast curve": {"curve": lambda *_: CURVES["fast, mean 7 days"]},
    "weekly batches": {"stamp": weekly},
    "monthly batches": {"stamp": monthly},
    "no labels at weekends": {"stamp": lambda cell, day: day + (7 - day % 7) * (day % 7 > 4)},
    "pauses of three weeks": {"stamp": paused},
    "pauses, then a slow catch-up": {"stamp": catching_up},
    "ten days late from some day on": {"stamp": lambda cell, day: day + 10 * (day > 300)},
    "one day late from some day on": {"stamp": lambda cell, day: day + (day > 300)},
    "a day later every ten days": {"stamp": lambda cell, day: day + max(day - 300, 0) // 10},
    "one segment pauses and catches up": {"stamp": only("product", "card", catching_up), **PRODUCTS},
    "one segment has monthly batches": {"stamp": only("product", "card", monthly), **PRODUCTS},
    "one small group has monthly batches": {"stamp": only("race", "D", monthly)},
    "one group pauses and catches up": {"stamp": only("race", "B", catching_up)},
    "timing differs by group": {"curve": by_group},
    "timing differs by group, with pauses": {"curve": by_group, "stamp": catching_up},
    "timing differs by score, and scores rise": {
        "curve": lambda cell, band, day: (SLOW, DESIGN, FAST)[band],
        "mix": lambda day: MIX if day < 300 else MIX[::-1],
    },
}


def days_to_warn(n_runs, gap, race="B", onset=ONSET, **book):
    """The median, how often the group is named, the median error of the onset, and how many runs missed it."""
    book = Book(onset + 90, gap=lambda cell, day: gap * (day >= onset and race in (None, cell["race"])), **book)
    firsts = [next(iter(book.warnings(seed, onset)), None) for seed in range(n_runs)]
    found = [warning for warning in firsts if warning]
    days = np.median([warning.opened + 1 - onset if warning else np.inf for warning in firsts])
    if not found:
        return "none", "", "", f"{n_runs} of {n_runs}"
    named = book.named(found).count((f"race={race}" if race else "everyone", np.sign(gap)))
    error = np.median([abs(warning.onset - onset) for warning in found])
    return f"{days:g}", f"{named} of {len(found)}", f"{error:g}", f"{n_runs - len(found)} of {n_runs}"


def delays(effort):
    n_runs = max(round(20 * effort), 1)
    header("Case", "Gap", "Median days", "Right group", "Onset's error, days", "Missed")
    for name, curve in CURVES.items():
        for gap in (0.05, 0.1, -0.05)[: 3 if curve is DESIGN else 1]:
            show(name, gap, *days_to_warn(n_runs, gap, curve=lambda *_, curve=curve: curve))
    for name in ("weekly batches", "monthly batches"):
        show(name, 0.05, *days_to_warn(n_runs, 0.05, **QUIET[name]))
    show("after a slow catch-up", 0.05, *days_to_warn(n_runs, 0.05, onset=300, stamp=catching_up))
    show("from the first curve on", 0.05, *days_to_warn(n_runs, 0.05, onset=FIRST_JUDGED))
    show("200 rows a day", 0.1, *days_to_warn(n_runs, 0.1, "D"))
    for gap in (0.05, -0.05):
        show("everyone", gap, *days_to_warn(n_runs, gap, None))


def quiet(effort):
    n_runs, gaps = max(round(3 * effort), 1), {"A": 0.02, "B": -0.02, "C": 0.02, "D": -0.02}
    levels = (lambda *_: 0.0, lambda *_: 0.02, lambda *_: -0.02, lambda cell, day: gaps[cell["race"]] * (day >= ONSET))
    header(
        f"False warnings in {n_runs} years",
        "Right scores",
        "All at +0.02",
        "All at -0.02",
        "Groups move to +0.02 or -0.02",
    )
    for name, case in QUIET.items():
        books = [Book(FIRST_JUDGED + 365, gap=level, **case) for level in levels]
        show(name, *(sum(len(book.warnings([k, seed])) for seed in range(n_runs)) for k, book in enumerate(books)))


def undelivered(effort):
    """Labels with true times that come late leave no trace in history, so each run is simulated as it saw them."""
    cases = {
        "all labels take 0 to 10 days": lambda cell, days: min((days + 1) / 11, 1),
        "a third of the labels take 20 days": lambda cell, days: 1 if days > 20 else 2 / 3,
        "one segment's take 7 days": lambda cell, days: cell["product"] == "loan" or days >= 7,
        "one segment's take 0 to 10 days": lambda cell, days: cell["product"] == "loan" or min((days + 1) / 11, 1),
        "one group's take 0 to 4 days": lambda cell, days: cell["race"] != "B" or min((days + 1) / 5, 1),
    }
    days, n_logs = range(130, 330, 20), max(round(2 * effort), 1)
    header(f"Of {n_logs * len(days)} runs, those with a warning", "Right scores", "All at -0.02")
    books = [Book(330, gap=lambda *_, gap=gap: gap, **PRODUCTS) for gap in (0, -0.02)]
    logs = [[book.vintages(seed) for seed in range(n_logs)] for book in books]
    for name, delivered in cases.items():
        warned = ([bool(books[0].warnings_on(day, log, delivered)) for log in each for day in days] for each in logs)
        show(name, *map(sum, warned))


def project_of(folder, rows, until, **keys):
    project = Project(Path(folder), labels="events/*", label_time="at", label_delay="90d", missing_label=0)
    project.configure(**{"groups": ["race", "sex"], "checks": {"calibration": 0.02}} | keys)
    deliver(project, rows, 0, until)
    return project


def deliver(project, rows, first, stop):
    start, end = (FIRST_DAY + pd.Timedelta(days=day) for day in (first, stop))
    project.write(f"{first}.parquet", rows[rows.ts.between(start, end, "left")].drop(columns=["label", "at"]))
    events = rows[(rows.label == 1) & rows["at"].between(start, end, "left")]
    project.write(f"../events/{first}.parquet", events[["id", "label", "at"]])
    return end.to_pydatetime()


def runs(effort):
    """Through the whole product, with a gap of 0.05 in 2,000 of 4,000 rows a day."""
    header("Seed", "Group", "Days to the warning", "Days to the incident", "The warning's end")
    for seed in range(max(round(2 * effort), 1)):
        rows = loans(290, 4000, seed=seed, gap=0.05, start=180, races={"A": 0.35, "B": 0.5, "C": 0.15})
        with tempfile.TemporaryDirectory() as folder:
            found = project_of(folder, rows, 290).refresh((FIRST_DAY + pd.Timedelta(days=290)).to_pydatetime())
        early, proven = ([i for i in found.incidents.current if i.kind == kind] for kind in ("early", "scores"))
        days = [
            [(i.opened_window - FIRST_DAY).days + 1 - 180 + wait for i in each]
            for each, wait in ((early, 0), (proven, 90))
        ]
        show(seed, [i.group for i in early], *days, [i.resolution for i in early])


def cost(effort):
    """The CPU seconds of a daily run after 450 days, with 71 groups, and the watch's part of them."""
    from fairmon.monitor import vintages

    rows, spent = loans(453, 4000, races={f"R{k}": 1 / 23 for k in range(23)}), {}

    def timed(module, name):
        original = getattr(module, name)

        def call(*arguments):
            start, result = time.process_time(), original(*arguments)
            spent[name] = spent.get(name, 0) + time.process_time() - start
            return result

        setattr(module, name, call)

    timed(update, "early_warnings")
    timed(vintages, "save")
    header("Run", "All", "Summing vintages", "Judging them")
    with tempfile.TemporaryDirectory() as folder:
        project = project_of(folder, rows, 450)
        for day in range(450, 453):
            now, start = deliver(project, rows, day, day + 1), time.process_time()
            spent.clear()
            project.refresh(now)
            seconds = (time.process_time() - start, spent["save"], spent["early_warnings"])
            show("first" if day == 450 else "daily", *(f"{each:.2f}" for each in seconds))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (delays, quiet, undelivered, runs, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--effort", type=float, default=1.0)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.effort)
