"""Write released_models.zip from simulated rows. Run it with a Python that has the first release installed."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
import xgboost as xgb
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from fairmon.interventions import allowed, build, load_model, save_model
from fairmon.registry.serving import Rule, ServedModel

QUICK = {"xgboost": {"n_estimators": 2, "max_depth": 2, "learning_rate": 1}, "mlp": {"hidden_units": 3}}


def simulated(n=3000):
    random = np.random.default_rng(0)
    race = random.choice(["A", "Am. Ind.", "Am. Ind", "B"], n)
    x, count = random.normal(size=n).round(3), random.integers(0, 3, n)
    kind = np.where(random.random(n) < 0.8, race, "none")
    score = 1 / (1 + np.exp(-x))
    label = random.random(n) < 1 / (1 + np.exp(-x - 2 * (race == "Am. Ind.") + 2 * (count == 0)))
    return pd.DataFrame({"x": x, "count": count, "kind": kind, "score": score.round(4), "race": race}), label


def models(rows, label):
    """Each model with its name, and the name of its input."""
    for base, source in (("xgboost", "features"), ("scores", "scores"), ("mlp", "features")):
        for method in allowed("inference", base):
            is_covered = method.wraps_scores if base == "xgboost" else base == "mlp" and "mlp" not in method.name
            if not is_covered or method.name in ("platt", "brier_loss"):
                yield f"{method.name}-{base}", build(method.name, model=base, params=QUICK.get(base)), source
    for learner in ("ridge", "tree"):
        model = build("multicalibration", params=QUICK["xgboost"]).set_params(options={"learner": [learner]})
        yield f"multicalibration-{learner}", model, "features"
    for own in (xgb.XGBClassifier(**QUICK["xgboost"]), lightgbm.LGBMClassifier(n_estimators=2, num_leaves=4)):
        yield f"platt-{type(own).__name__}-sparse", build("platt", model=own), "sparse"
        own.fit(rows[["x", "count"]], label)
        yield type(own).__name__, own, "numbers"
        yield f"beta-frozen-{type(own).__name__}", build("beta", model=FrozenEstimator(own)), "numbers"


def main():
    rows, label = simulated()
    inputs = {"features": rows[["x", "count", "kind"]], "numbers": rows[["x", "count"]], "scores": rows[["score"]]}
    inputs["sparse"] = sparse.csr_matrix(inputs["numbers"])
    expected = {}
    with TemporaryDirectory() as folder:
        for name, model, source in models(rows, label):
            if hasattr(model, "intervention"):
                model.fit(inputs[source], label, sensitive_features=rows.race)
            save_model(model, path := Path(folder, name, "model.json"))
            model = load_model(path)
            groups = {"sensitive_features": rows.race[:40]} if model.group_data == "inference" else {}
            expected[name] = {
                "input": source,
                "scores": model.predict_proba(inputs[source][:40], **groups)[:, 1].tolist(),
            }
        served = load_model(Path(folder, "group_feature-xgboost", "model.json"))
        ServedModel(1, served, list(inputs["features"]), ["race"], Rule(0.4), {}).save(Path(folder, "served"))
        rows[:40].to_csv(Path(folder, "rows.csv"), index=False)
        Path(folder, "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(str(Path(__file__).with_name("released_models")), "zip", folder)


if __name__ == "__main__":
    main()
