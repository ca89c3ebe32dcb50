"""A project on real drift: a model fitted on a bank's 2008 campaigns scores those of 2009 and 2010.

The data is Moro, Cortez and Rita's (2014). Only the scores are made here.
"""

import json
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
