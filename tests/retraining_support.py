"""Short ways to retrain without Prefect."""

import pandas as pd

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.registry.retraining.retrain import retrain
from fairmon.registry.retraining.schedule import retraining_is_due
from fairmon.store.private import open_store
from tests.support import simulated_log

FEATURES = {"features": ["x", "segment"], "intervention": "group_robust_xgboost", "params": {"max_depth": 2}}
CALIBRATOR = {"group_data": "inference", "intervention": "per_group_calibrator"}


def drifted(project, retrain, n=12_000, **keys):
    """Two healthy days, and four on which race C's outcomes run above its scores."""
    rows = pd.concat([simulated_log(4000, days=2), simulated_log(n, day=2, days=4, shift=1.2)], ignore_index=True)
    project.configure(**{"retrain": retrain, "checks": {"calibration": 0.02}} | keys)
    project.write("a.parquet", rows)
    return rows


def add_days(project, n, day, days=1, shift=1.2):
    project.write(f"day{day}.parquet", simulated_log(n, day=day, days=days, shift=shift))


def is_due(project):
    with open_store(project.store, "m") as store:
        return retraining_is_due(store, load_project(project.config).monitor("m"), None)


def run(project):
    """What `fairmon run` does. Retraining must have been due exactly when it had something to do."""
    project.refresh()
    was_due = is_due(project)
    attempts = len(project.sql("FROM retrainings"))
    outcome = retrain(load_project(project.config), "m")
    assert was_due == bool(outcome.models or outcome.faults or len(project.sql("FROM retrainings")) > attempts)
    return outcome


def fairmon(project, *arguments):
    return dispatch([*map(str, arguments), "-c", str(project.config)])


def events(project):
    return list(project.sql("SELECT kind FROM model_events").kind)


def statuses(project):
    return list(project.sql("SELECT status FROM models").status)
