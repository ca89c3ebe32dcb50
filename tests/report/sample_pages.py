"""One page of each kind, made by the command from simulated rows."""

from contextlib import redirect_stdout

import numpy as np
import pandas as pd

from fairmon.cli.main import dispatch
from tests import retraining_support as retraining
from tests.simulation.classes import CLASSES, triage
from tests.support import OPTIONS, Project, simulated_log

KINDS = ("audit", "monitor", "explain", "study", "alternatives", "card", "compliance", "summary", "multiclass")
_STATEMENTS = {
    "employer": "Example Stores",
    "tool": "Screener 4",
    "auditor": "Example Audits",
    "distribution-date": "1 March 2024",
    "audit-date": "2 June 2025",
    "data-source": "Simulated applications",
    "data-period": "January 2025",
}


def write_pages(folder):
    def fairmon(*arguments):
        assert dispatch(list(map(str, arguments))) in (0, 1)

    pages = {kind: folder / f"{kind}.html" for kind in KINDS}
    names = {"outcome_name": "repaid", "decision_names": ["approved", "declined"]}
    project = Project(folder / "project", groups=["race", "sex"], **names)
    rows = retraining.drifted(project, retraining.FEATURES, checks=["calibration", "four_fifths"])
    retraining.run(project)
    fairmon("report", "-c", project.config, "-o", pages["monitor"])
    fairmon("explain", "-c", project.config, "--report", pages["explain"])
    with pages["card"].open("w", encoding="utf-8") as file, redirect_stdout(file):
        fairmon("models", "show", 1, "-c", project.config, "--format", "html")

    log = folder / "log.parquet"
    rows.to_parquet(log)
    fairmon("audit", log, *OPTIONS, "--group", "sex", "--report", pages["audit"])
    methods = ["--model", "xgboost", "--method", "per_group_calibrator", "--trials", 1, "--max-rows", 4000]
    columns = ["--label", "label", "--group", "race", "--feature", "x"]
    fairmon("study", log, *columns, *methods, "--cache", folder / "fits", "--report", pages["study"])
    search = ["--goal", "parity", "--feature", "segment", "--max-rows", 6000, "--max-accuracy-loss", 0.1]
    fairmon("study", log, *columns, *search, "--max-auc-loss", 0.1, "--report", pages["alternatives"])

    races = ["White", "Black", "Hispanic", "Asian", "Pacific Islander", "Native American", "Two or more", "Declined"]
    applicants = simulated_log(3000)
    pd.DataFrame(
        {"race": np.resize(races, len(applicants)), "sex": applicants.sex, "score": applicants.score}
    ).to_parquet(log)
    compliance = ["compliance", log, "--score", "score", "--threshold", 0.5, "--sex", "sex", "--race", "race"]
    fairmon(*compliance, "--report", pages["compliance"])
    fairmon(*compliance, *(f"--{key}={text}" for key, text in _STATEMENTS.items()), "--report", pages["summary"])

    triage(shift=2).to_parquet(log)
    scores = ["--class-score", *(f"{name}=p_{name}" for name in CLASSES), "--class-order", *CLASSES]
    fairmon("audit", log, "--group", "race", "--label", "y", *scores, "--report", pages["multiclass"])
    return pages
