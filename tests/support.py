"""Simulated logs, and short ways to call the product."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.config import load_project
from fairmon.incidents.update import update_incidents
from fairmon.monitor.run import open_run

COLUMNS = {"score": "score", "label": "label"}
OPTIONS = ["--score", "score", "--label", "label", "--group", "race"]


def simulated_log(n=3000, *, seed=0, day=0, days=1, shift=0.0):
    """Calibrated scores. `shift` moves the log odds of the segment that most of race C is in."""
    random = np.random.default_rng([seed, day])
    race = random.choice(["A", "B", "C"], n, p=[0.5, 0.3, 0.2])
    segment = np.where(random.random(n) < np.where(race == "C", 0.9, 0.01), "new", "old")
    x = random.normal(size=n)
    seconds = np.sort(random.integers(0, days * 86400, n))
    return pd.DataFrame(
        {
            "id": day * 10**6 + np.arange(n),
            "ts": pd.Timestamp("2025-01-06") + pd.to_timedelta(day * 86400 + seconds, unit="s"),
            "race": race,
            "sex": random.choice(["F", "M"], n),
            "x": x,
            "segment": segment,
            "score": expit(1.4 * x),
            "label": (random.random(n) < expit(1.4 * x + shift * (segment == "new"))).astype(int),
        }
    )


def from_counts(counts):
    """Rows from {group: (selected, total)}."""
    rows = [(group, int(k < chosen)) for group, (chosen, total) in counts.items() for k in range(total)]
    return pd.DataFrame(rows, columns=["race", "decision"])


def pick(table, values, **equal):
    """The one row of a metrics or checks table."""
    chosen = table[[list(found) == list(values) for found in table["group_values"]]]
    for column, value in equal.items():
        chosen = chosen[chosen[column] == value]
    assert len(chosen) == 1
    return chosen.iloc[0]


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=False, rtol=1e-9, atol=1e-9)


def command(*arguments, cwd=None, env=None):
    """The installed command, in a process of its own."""
    program = Path(sys.executable).with_name("fairmon")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=env)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def refresh(config, now=None, name="m"):
    """The data stages and the detector, without Prefect or the suite."""
    with open_run(load_project(config), name, now) as run:
        run.read_ahead()
        with run.store.transaction():
            run.load_logs()
            run.compute_windows()
            run.incidents = update_incidents(run.store, run.monitor, run.now, run.changed_from)
        run.publish()
        run.lines = run.describe()
    return run


class Project:
    def __init__(self, folder, **keys):
        self.folder, self.config, self.store = folder, folder / "fairmon.toml", folder / "store"
        self.store_file = self.store / "monitors/m/store.duckdb"
        (folder / "logs").mkdir(parents=True)
        self.keys = {"predictions": "logs/*", "id": "id", "time": "ts", "groups": ["race"], "favorable": 1, **COLUMNS}
        self.configure(**keys)

    def configure(self, **keys):
        self.keys = {key: value for key, value in (self.keys | keys).items() if value is not None}
        self.config.write_text("[monitors.m]\n" + "".join(f"{key} = {toml(v)}\n" for key, v in self.keys.items()))

    def add_monitors(self, *names, top=""):
        """Copies of m. `top` is for the keys of the project."""
        table = self.config.read_text()
        self.config.write_text("".join([f"{top}\n", table, *(table.replace(".m]", f".{name}]") for name in names)]))

    def write(self, name, rows):
        path = (self.folder / "logs" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        if ".csv" in name:
            rows.to_csv(path, index=False)
        elif ".jsonl" in name:
            # pandas would round scores.
            path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows.to_dict("records")))
        else:
            rows.to_parquet(path)
        return path

    def count(self, column="n_rows"):
        return self.sql(f"SELECT sum({column})::BIGINT AS n FROM windows").n[0]

    def fates(self, source="predictions", monitor="m"):
        counts = self.sql(f"SELECT fate, n FROM row_counts WHERE source = '{source}' AND monitor = '{monitor}'")
        return dict(counts.itertuples(index=False))

    def run(self):
        from fairmon.flows import audit_flow

        return audit_flow(self.config, "m")

    def refresh(self, now=None):
        return refresh(self.config, now)

    def sql(self, query):
        with duckdb.connect(self.store / "audit.duckdb", read_only=True) as connection:
            return connection.sql(query).df()

    def assert_publishes_the_same_as(self, other):
        for table in ("windows", "group_metrics", "check_results", "join_coverage"):
            assert_same(self.in_order(table), other.in_order(table))
        query = "(SELECT * EXCLUDE (incident_id) FROM incidents)"
        assert_same(self.in_order(query), other.in_order(query))

    def in_order(self, table):
        """Figures come last in the order, since two that are equal can differ in their last bit."""
        columns = self.sql(f"DESCRIBE FROM {table}").itertuples()
        order = sorted(enumerate(columns, 1), key=lambda numbered: "DOUBLE" in numbered[1].column_type)
        return self.sql(f"FROM {table} ORDER BY {', '.join(str(number) for number, _ in order)}")
