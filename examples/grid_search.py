"""Tune a Pipeline for its worst group's calibration, with accuracy alongside."""

import numpy as np
import sklearn
from simulated import loans
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from fairmon.interventions import GroupRobustXGBClassifier, worst_group_scorer

rows = loans()
X, y = rows[["income", "debt_ratio"]], rows["repaid"]
prepare = make_column_transformer((FunctionTransformer(np.log), ["income"]), remainder="passthrough")
pipeline = Pipeline([("prepare", prepare), ("model", GroupRobustXGBClassifier(random_state=0))])
scoring = {"worst_group": worst_group_scorer(), "accuracy": "accuracy"}

# Routing hands each fold's groups to the model and to the scorer.
with sklearn.config_context(enable_metadata_routing=True):
    search = GridSearchCV(pipeline, {"model__max_depth": [2, 4]}, scoring=scoring, refit="worst_group", cv=2)
    search.fit(X, y, sensitive_features=rows["race"])

print(search.best_params_, f"has a worst-group ECCE of {-search.best_score_:.3f} above its noise level")
print(search.predict_proba(X[:3])[:, 1])  # with no groups
