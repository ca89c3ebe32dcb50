"""Retraining through a simulated outage on real rows. Run: python -m benchmarks.broken_inputs DATA_FOLDER

A model is fitted on 40,000 rows of the ACS income task, and scores 120,000 others, which are given 60 made-up days.
From day 30, one input breaks for women. The second table tests real changes over time, in which nothing broke.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from fairmon.config import load_project
from fairmon.config.options import spec_from
from fairmon.ingest.sample import Sample
from fairmon.monitor.broken_inputs import find_broken_inputs
from fairmon.registry.retraining.retrain import retrain
from tests.simulation.bank import NOT_FEATURES
from tests.support import Project

FEATURES = ["age", "COW", "SCHL", "MAR", "RELP", "WKHP"]
FAULTS: dict[str, tuple[str, Callable[[pd.Series], object]]] = {
    "null": ("WKHP", lambda values: np.nan),
    "another unit": ("WKHP", lambda values: values / 5),
    "stuck": ("WKHP", lambda values: 0),
    "new codes": ("SCHL", lambda values: values.str.upper()),
}


def outage_log(data: Path, fault: str) -> pd.DataFrame:
    rows = pd.read_parquet(data / "acs_income.parquet").sample(160_000, random_state=0).reset_index(drop=True)
    rows = rows.astype({name: "str" if rows[name].dtype.kind == "O" else float for name in FEATURES})
    text = {name: pd.Index(rows[name].unique()) for name in FEATURES if rows[name].dtype.kind == "O"}

    def inputs(some: pd.DataFrame) -> pd.DataFrame:
        coded = {name: pd.Categorical.from_codes(known.get_indexer(some[name]), known) for name, known in text.items()}
        return some[FEATURES].assign(**coded)

    model = XGBClassifier(n_estimators=80, max_depth=4, enable_categorical=True)
    model.fit(inputs(rows[:40_000]), rows["label"][:40_000])
    log = rows[40_000:].reset_index(drop=True)
    log = log.assign(id=log.index, ts=pd.Timestamp("2025-01-01") + pd.to_timedelta(log.index * 43.2, unit="s"))
    name, broken = FAULTS[fault]
    log[name] = log[name].mask((log["sex"] == "Female") & (log["ts"] >= "2025-01-31"), broken(log[name]))
    return log.assign(score=model.predict_proba(inputs(log))[:, 1])


def outages(data: Path) -> None:
    for fault in FAULTS:
        log = outage_log(data, fault)
        for settings in ({"features": FEATURES}, {"group_data": "inference"}):
            with tempfile.TemporaryDirectory() as folder:
                project = Project(Path(folder), groups=["sex", "race"], retrain=settings | {"promote": "auto"})
                project.write("log.parquet", log)
                project.refresh()
                retrain(load_project(project.config), "m")
                print(fault, json.dumps(settings), *project.sql("FROM model_events").text, sep="\n  ", flush=True)


def real_changes(data: Path) -> None:
    for dataset, time, groups in (
        ("bank_marketing", "period", ["age_group", "marital"]),
        ("acs_employment_ma_scored", "year", ["race", "sex"]),
        ("compas", "screening_date", ["race", "sex"]),
    ):
        rows = pd.read_parquet(data / f"{dataset}.parquet")
        window = pd.to_datetime(rows[time].astype(str)).dt.to_period("M").dt.start_time
        features = rows.drop(columns=[time, *groups, *NOT_FEATURES], errors="ignore")
        logged = pd.DataFrame({"time": window, "window_start": window, "person": None})
        sample, spec = Sample(logged, rows[groups], features), spec_from(score="score", groups=groups)
        onsets = sorted(window.unique())
        found = [find_broken_inputs(sample, list(features), spec, onset) for onset in onsets]
        held = sum(any(each.is_ongoing for each in broken) for broken in found)
        print(f"{dataset}: {len(features.columns)} inputs. Of {len(onsets)} onsets, {held} would hold retraining.")
        print("  Named:", sorted({(each.describe(), each.is_ongoing) for broken in found for each in broken}))


if __name__ == "__main__":
    outages(Path(sys.argv[1]))
    real_changes(Path(sys.argv[1]))
