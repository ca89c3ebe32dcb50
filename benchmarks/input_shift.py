"""The watch `input_shift` on simulated logs: python -m benchmarks.input_shift WHAT [ARGUMENT]

delays [TRIALS]     how soon each kind of fault is found, for a group of about 300 rows a day
years [N [SEED]]    false incidents, from totals that are counted here as a monitor counts them
product [DAYS]      false incidents through a whole monitor, and then what a daily run costs with and without the watch
peers PYTHON        default drift alarms on the same log. PYTHON has evidently and nannyml installed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import timedelta
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.runs import timed
from fairmon.config import Monitor
from fairmon.incidents.inputs.history import POOLED, InputGroups
from fairmon.incidents.inputs.rules import Rules
from fairmon.incidents.inputs.watcher import InputWatcher
from fairmon.incidents.wording import describe
from fairmon.metrics.input_counts import FEWEST_TO_STORE, BinKind, InputCounts, band_of, middle_of
from fairmon.monitor.inputs.summing import MOST_NUMBERS, MOST_WORDS, pooled_cells
from fairmon.report.page import Page, Table
from tests.simulation.inputs import FEATURES, GROUPS, START, InputLog
from tests.support import Project

MONITOR = Monitor(
    predictions="-", time="ts", score="score", label="label", groups=(*GROUPS,), keep=(*FEATURES,), favorable=1
)
CELLS = list(product(*GROUPS.values()))
FAULTS = {
    "missing": ("PAY_0", lambda x, _: x * np.nan),
    "missing for a third": ("amount_0", lambda x, luck: np.where(luck < 1 / 3, np.nan, x)),
    "unit, times 100": ("amount_1", lambda x, _: x * 100),
    "unit, a twelfth": ("income", lambda x, _: x / 12),
    "unit, times 2.2": ("amount_0", lambda x, _: x * 2.2),
    "filled with 0": ("PAY_1", lambda x, _: x * 0),
    "-999 for a third": ("bureau_score", lambda x, luck: np.where(luck < 1 / 3, -999, x)),
    "commonest category renamed": ("category_0", lambda x, _: np.where(x == "code 0", "renamed", x)),
    "shift of 1 SD": ("index_0", lambda x, _: x + 1),
    "shift of 0.5 SD": ("index_0", lambda x, _: x + 0.5),
}
_DAYS_TO_FIND = 14
_PEERS = """
import sys, warnings
warnings.simplefilter("ignore")
import nannyml, pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

rows = pd.read_parquet(sys.argv[1])
names, day = list(rows.columns.drop("ts")), (rows.ts - rows.ts.min().normalize()).dt.days
reference, later, alarms = rows[day < 28], rows[day >= 28], {}
for number, today in later.groupby(day):
    result = Report([DataDriftPreset()], include_tests=True).run(today[names], reference[names]).dict()
    failed = [test["metric_config"]["params"].get("column") for test in result["tests"] if test["status"] == "FAIL"]
    print("Evidently, day", number, failed, flush=True)
    alarms.setdefault("Evidently, DataDriftPreset", {})[number] = failed
words = [name for name in names if not pd.api.types.is_numeric_dtype(rows[name])]
reference, later = (part.astype(dict.fromkeys(words, object)) for part in (reference, later))
kinds = {"drift": nannyml.UnivariateDriftCalculator, "missing values": nannyml.MissingValuesCalculator}
for title, kind in kinds.items():
    table = kind(column_names=names, timestamp_column_name="ts", chunk_period="D").fit(reference).calculate(later)
    table = table.filter(period="analysis").to_df()
    flags = [column for column in table.columns if column[-1] == "alert"]
    alarms["NannyML, " + title] = {28 + k: [c[0] for c in flags if table[c].iloc[k]] for k in range(len(table))}
pd.to_pickle(alarms, sys.argv[2])
"""


class CountedHistory:
    """As `InputHistory`, from totals in memory."""

    def __init__(self) -> None:
        # Race has most values, so a cell loses it first.
        pools = {(*cell[:1], *rest) for cell in CELLS for rest in (cell[1:], (POOLED, cell[2]), (POOLED,) * 2)} | {
            (POOLED,) * 3
        }
        self.groups = InputGroups(list(pools), MONITOR)
        self.totals: dict[str, dict[int, tuple[np.ndarray, InputCounts]]] = {name: {} for name in FEATURES}
        self._number = {cell: k for k, cell in enumerate(self.groups.cells)}

    def add(self, day: int, person: np.ndarray, codes: np.ndarray, features: dict[str, np.ndarray]) -> None:
        rows = np.unique(person, return_index=True)[1]
        cell = np.ravel_multi_index(codes[:, rows], list(map(len, GROUPS.values())))
        pooled = pooled_cells(Counter({CELLS[k]: n for k, n in enumerate(np.bincount(cell)) if n}))
        cell = np.array([self._number[pooled[values]] if values in pooled else 0 for values in CELLS])[cell]
        is_kept = np.bincount(cell)[cell] >= FEWEST_TO_STORE
        cells, place = np.unique(cell[is_kept], return_inverse=True)
        for name, values in features.items():
            self.totals[name][day] = cells, _counted(values[rows[is_kept]], place, len(cells), name)

    def counts(self, feature: str, steps: np.ndarray) -> InputCounts:
        pieces = [(k, *self.totals[feature][step]) for k, step in enumerate(steps.tolist())]
        return InputCounts.stacked(pieces, len(self.groups.cells), len(steps))


def _counted(values: np.ndarray, cells: np.ndarray, n_cells: int, name: str) -> InputCounts:
    is_text = values.dtype == object
    code, distinct = pd.factorize(values)
    sizes = np.bincount(code + 1, minlength=len(distinct) + 1)[1:]
    frequent = np.flatnonzero(sizes >= FEWEST_TO_STORE) if name != "date" else np.zeros(0, int)
    frequent = frequent[np.argsort(-sizes[frequent], kind="stable")][: MOST_WORDS if is_text else MOST_NUMBERS]
    kinds = np.full(len(distinct), BinKind.RARE if is_text else BinKind.BAND)
    kinds[frequent] = BinKind.WORD if is_text else BinKind.NUMBER
    keys = np.zeros(len(distinct)) if is_text else middle_of(band_of(distinct))
    keys[frequent] = (
        [int.from_bytes(word.encode()[-6:]) for word in distinct[frequent]] if is_text else distinct[frequent]
    )
    bins, found = pd.factorize(np.append(kinds + 1j * keys, BinKind.MISSING))
    people = np.bincount(cells * len(found) + bins[code], minlength=n_cells * len(found))
    (entries,) = people.nonzero()
    keys = found[entries % len(found)]
    counts = InputCounts.of(keys.real, keys.imag, entries // len(found), people[entries], n_cells)
    return counts.without_rare_bands()


def years(n_years: int = 30, seed: int = 0) -> None:
    """Each year is judged, and then its oldest totals are dropped."""
    log, history, rules = InputLog(seed), CountedHistory(), Rules.of(MONITOR)
    watchers = [InputWatcher(history, name, rules, []) for name in FEATURES]
    for year in range(n_years):
        first, stop = 365 * year, 365 * (year + 1)
        for day in range(first, stop):
            history.add(day, *log.columns(day))
        for watcher in watchers:
            watcher.advance(first, stop)
            if all(episode.resolved and episode.resolved < stop - 100 for episode in watcher.episodes):
                history.totals[watcher.feature] = {
                    day: history.totals[watcher.feature][day] for day in range(stop - 100, stop)
                }
        found = [(watcher.feature, episode) for watcher in watchers for episode in watcher.episodes]
        print(f"After {year + 1} years: {len(found)} false incidents", *found, flush=True)


def delays(n_trials: int = 20) -> None:
    """A fault begins at any time of day. One that is found in that day's rows has a delay of 1."""
    found: dict[str, list[tuple[float, bool, str]]] = {title: [] for title in FAULTS}
    sizes = []
    for trial in range(n_trials):
        log, random, onset = InputLog(100 + trial), np.random.default_rng(trial), 35 + trial % 7
        days, start = [log.columns(day) for day in range(onset + _DAYS_TO_FIND)], onset + random.random()
        sizes += [(codes[1] == 3).sum() for _, codes, _ in days]
        for title, (name, broken) in FAULTS.items():
            history = CountedHistory()
            for day, (person, codes, features) in enumerate(days):
                is_hit = (codes[1] == 3) & (day + random.random(len(person)) >= start)
                values = np.where(is_hit, broken(features[name], random.random(len(person))), features[name])
                history.add(day, person, codes, {name: values})
            watcher = InputWatcher(history, name, Rules.of(MONITOR), [])
            watcher.advance(0, len(days))
            is_named = [episode.group for episode in watcher.episodes] == [(["race"], ["D"])]
            first = watcher.episodes[0] if watcher.episodes else None
            found[title].append(
                (first.opened - onset + 1, is_named, first.kind.name.lower()) if first else (np.inf, False, "")
            )
    rows = [
        [
            title,
            median(delay for delay, *_ in each),
            *(sum(delay <= limit for delay, *_ in each) for limit in (2, _DAYS_TO_FIND)),
            sum(is_named for _, is_named, _ in each),
            ", ".join(f"{kind} {n}" for kind, n in Counter(kind for *_, kind in each if kind).most_common()),
        ]
        for title, each in found.items()
    ]
    header = ["Fault", "Median days", "Within 2", f"Within {_DAYS_TO_FIND}", "Named alone", "Called"]
    print(Page.of(Table(header, rows, f"{n_trials} trials, {np.mean(sizes):.0f} rows a day")).text())


def whole_product(n_days: int = 365) -> None:
    """In the timed runs, each day brings a file of predictions. Every other one brings labels for 90 old days too."""
    with tempfile.TemporaryDirectory() as folder:
        log = InputLog(1)
        keys = {"groups": [*GROUPS], "keep": FEATURES, "person": "person", "labels": "labels/*"}
        project, labels = Project(Path(folder, "on"), **keys), []
        for first in range(0, n_days, 30):
            rows = log.days(first, min(first + 30, n_days))
            project.write(f"{first}.parquet", rows.drop(columns="label"))
            labels.append(rows[["id", "label"]])
        labels = pd.concat(labels)
        batch = np.where(labels.id >= (n_days - 90) * 10**6, labels.id % 10, 9)
        project.write("../labels/old.parquet", labels[batch > 3])
        run = project.refresh()
        found = [describe(each, run.monitor) for each in run.incidents.current if each.kind == "input"]
        print(f"{n_days} days: {len(found)} false incidents", *found, flush=True)
        unwatched = Project(Path(folder, "off"), **keys, watch={"input_shift": False})
        shutil.copytree(project.folder, unwatched.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.toml"))
        unwatched.refresh()
        times: dict[tuple[str, str], list[list[float]]] = {}
        timers = {"stages alone": _stage_seconds, "fairmon run": partial(_command_seconds, home=f"{folder}/prefect")}
        for k, (timer, _, case) in enumerate(product(timers, range(2), ["a new day", "and labels for 90 days"])):
            pair = []
            for each in (project, unwatched):
                each.write(f"day {k}.parquet", log.day(n_days + k).drop(columns="label"))
                if "labels" in case:
                    each.write(f"../labels/{k}.parquet", labels[batch == k // 2])
                pair.append(timers[timer](each))
            times.setdefault((timer, case), []).append(pair)
            print(timer, case, np.round(pair, 2), flush=True)
    best = {case: np.min(pairs, axis=0) for case, pairs in times.items()}
    rows = [[*case, *pair.round(2), round(pair[0] / pair[1], 2)] for case, pair in best.items()]
    print(Page.of(Table(["Timed", "Run", "CPU s with", "CPU s without", "Ratio"], rows)).text())


def _stage_seconds(project: Project) -> float:
    """Loading, computing, detecting and publishing, with no imports, Prefect or suite."""
    started = time.process_time()
    project.refresh()
    return time.process_time() - started


def _command_seconds(project: Project, home: str) -> float:
    """An exit status of 1 is for an open incident."""
    command = ["sh", "-c", '"$0" -m fairmon run || [ $? = 1 ]', sys.executable]
    return timed(command, project.folder, {"PREFECT_HOME": home})[1]


def peers(python: str) -> None:
    """28 days of reference, 7 with nothing wrong, and 1 with two faults for race D. Ids and clocks are left out."""
    rows, names = InputLog(1).days(0, 36), FEATURES[: FEATURES.index("serial")]
    is_hit = (rows.race == "D") & (rows.ts >= START + timedelta(35))
    rows.loc[is_hit, "PAY_0"] = np.nan
    rows.loc[is_hit, "amount_1"] *= 100
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), groups=[*GROUPS], keep=names, person="person")
        project.write("log.parquet", rows)
        found = [each for each in project.refresh().incidents.current if each.kind == "input"]
        rows.sort_values("ts")[["ts", *names]].to_parquet(f"{folder}/features.parquet", index=False)
        quiet = os.environ | {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
        subprocess.run([python, "-c", _PEERS, "features.parquet", "alarms"], cwd=folder, env=quiet, check=True)
        alarms = pd.read_pickle(f"{folder}/alarms")
    alarms["fairmon"] = {
        day: [i.column_name for i in found if (i.opened_window - START).days == day] for day in range(28, 36)
    }
    table = [
        [
            tool,
            sum(bool(by_day[day]) for day in range(28, 35)),
            sum(len(by_day[day]) for day in range(28, 35)),
            *(
                sum(name in by_day[day] for day in days)
                for name in ("PAY_0", "amount_1")
                for days in (range(28, 35), [35])
            ),
        ]
        for tool, by_day in alarms.items()
    ]
    header = [
        "Tool",
        "Sound days with an alarm",
        "False alarms",
        "PAY_0 sound",
        "missing",
        "amount_1 sound",
        "in cents",
    ]
    print(Page.of(Table(header, table)).text())


if __name__ == "__main__":
    what, *arguments = sys.argv[1:]
    if what == "peers":
        peers(*arguments)
    else:
        {"delays": delays, "years": years, "product": whole_product}[what](*map(int, arguments))
