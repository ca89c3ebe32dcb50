"""Write a small project on simulated loans with the installed fairmon, and pack it for test_released.py.

    python write_project.py NEW_FOLDER ARCHIVE.tar.xz

Run it once for each release, with that release installed. The archive of a release never changes.
"""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd

from fairmon.registry import load_promoted

CONFIG = """
[defaults]
predictions = "logs/*.csv"
time = "ts"
id = "id"
person = "person"
score = "score"
groups = ["race"]
favorable = 1
window = "week"
model_version = "model"
watch = { logs_stopped = false, labels_stopped = false }

[monitors.loans]
label = "repaid"
labels = "labels/*.csv"
checks = ["calibration"]
retrain = { features = ["x", "segment"], intervention = "group_robust_xgboost", params = { n_estimators = 10 } }

[monitors.approvals]
checks = ["four_fifths"]
unknown = ["Withheld"]
"""
WEEKS, WEEKLY_ROWS = 6, 1500


def week_of_loans(week):
    """Race B scores lower throughout. From the third week, the segment that most of race C is in repays less."""
    random, n = np.random.default_rng(week), WEEKLY_ROWS
    race = random.choice(["A", "B", "C"], n)
    segment = np.where(random.random(n) < np.where(race == "C", 0.95, 0.01), "new", "old")
    x = (random.normal(size=n) - 0.7 * (race == "B")).round(1)
    chance = 1 / (1 + np.exp(-1.4 * x + 2.0 * (segment == "new") * (week >= 2)))
    number = week * n + np.arange(n)
    return pd.DataFrame(
        {
            "id": [f"L{k}" for k in number],
            "person": [f"P{k}" for k in number],
            "ts": pd.Timestamp("2025-01-06") + pd.to_timedelta(7 * week + np.arange(n) * 7 // n, unit="D"),
            "model": "2.0",
            "race": race,
            "x": x,
            "segment": segment,
            "score": (1 / (1 + np.exp(-1.4 * x))).round(3),
            "repaid": (random.random(n) < chance).astype(int),
        }
    )


def main(folder, archive):
    def fairmon(*arguments):
        done = subprocess.run([Path(sys.executable).with_name("fairmon"), *arguments], cwd=folder, capture_output=True)
        assert done.returncode < 2, done.stderr
        return done.stdout

    for name in ("logs", "labels"):
        (folder / name).mkdir(parents=True)
    (folder / "fairmon.toml").write_text(CONFIG.lstrip())
    for week in range(WEEKS):
        rows = week_of_loans(week)
        rows.drop(columns="repaid").to_csv(folder / f"logs/{week}.csv", index=False)
        rows[["id", "repaid"]].to_csv(folder / f"labels/{week}.csv", index=False)
    fairmon("run")
    for incident in json.loads(fairmon("incidents", "--format", "json")):
        verb = "ack" if incident["monitor"] == "loans" else "accept"
        fairmon("incidents", verb, incident["incident_id"], "--by", "tester", "--reason", "On record.")
    fairmon("models", "promote", "1", "--monitor", "loans", "--by", "tester", "--force", "--reason", "On record.")
    fairmon("erase", "--person", f"P{WEEKS * WEEKLY_ROWS - 1}")
    for week in range(WEEKS - 2):
        (folder / f"logs/{week}.csv").unlink()
        (folder / f"labels/{week}.csv").unlink()
    fairmon("run")
    served = load_promoted(folder / "fairmon.toml", "loans")
    rows[:50][["x", "segment"]].assign(served=served.predict_proba(rows[:50])[:, 1]).to_json(
        folder / "served.json", double_precision=15
    )
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(folder, ".")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
