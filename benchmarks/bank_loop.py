"""The whole loop on real drift. Run: python -m benchmarks.bank_loop DATA_FOLDER

A model fitted on the bank's 2008 campaigns scores those of 2009 and 2010 (Moro, Cortez and Rita 2014).
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from xgboost import XGBClassifier

# Call duration is known only afterwards, and age is the protected attribute.
NOT_FEATURES = ("duration", "period", "label", "age", "age_group", "marital")


def write_project(data: Path, folder: Path) -> Path:
    rows = pd.read_parquet(data / "bank_marketing.parquet")
    features = rows.drop(columns=list(NOT_FEATURES))
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    early = rows["period"] < "2009-01-01"
    model = XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, enable_categorical=True)
    model.fit(features[early], rows["label"][early])
    rows.assign(id=rows.index, score=model.predict_proba(features)[:, 1])[~early].to_parquet(folder / "log.parquet")
    config = folder / "fairmon.toml"
    config.write_text(
        '[monitors.bank]\npredictions = "log.parquet"\nid = "id"\ntime = "period"\nscore = "score"\nlabel = "label"\n'
        f'groups = ["age_group"]\nfavorable = 1\nwindow = "month"\nretrain.features = {json.dumps(list(features))}\n'
    )
    return config


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        config = write_project(Path(sys.argv[1]), Path(folder))
        for command in (["run"], ["models", "show"]):
            subprocess.run([sys.executable, "-m", "fairmon", *command, "-c", config], check=False)
