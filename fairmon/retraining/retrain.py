"""Decide whether an incident needs a new model, fit it, and record it."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from math import ceil
from typing import Any

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.incidents.update import Incident
from fairmon.monitoring.samples import Sample
from fairmon.retraining.gate import FAILED, PASSED, compare
from fairmon.retraining.rows import labelled_rows, mature_windows, split_by_time, training_weights
from fairmon.store.private import Store, shared_with_group

FEWEST_ROWS, FEWEST_OF_EACH_CLASS = 500, 20
# After a model that did not pass, the rows since the onset must grow by this much.
GROWTH_TO_RETRY = 1.5
logger = logging.getLogger("fairmon")


def retrain_for(
    store: Store, monitor: Monitor, incidents: Sequence[Incident], now: datetime
) -> Iterator[dict[str, Any]]:
    """The new rows of `models`: at most one for each model version, since one model serves all its groups."""
    for version in dict.fromkeys(incident.model_version for incident in incidents):
        concerned = [incident for incident in incidents if incident.model_version == version]
        if model := _retrain(store, monitor, concerned, now):
            store.append("models", pa.Table.from_pylist([{k: None if v != v else v for k, v in model.items()}]))
            yield model


def _retrain(store: Store, monitor: Monitor, incidents: Sequence[Incident], now: datetime) -> dict[str, Any] | None:
    # A model made for the latest incident has also seen the drift behind the earlier ones.
    incident = max(incidents, key=lambda incident: (incident.opened_window, incident.observed))
    windows = mature_windows(store, incident)
    n_since_onset = sum(count for start, count in windows.items() if start >= incident.onset_window)
    models = store.records("FROM models WHERE monitor = $monitor")
    assert monitor.retrain
    settings = json.dumps(asdict(monitor.retrain))
    tried = [m for m in models if (m["incident_id"], m["settings"]) == (incident.incident_id, settings)]
    if any(model["gate"] == PASSED for model in tried):
        return None

    def wait(cause: str) -> None:
        logger.info("%s: retraining waits for %s.", store.monitor, cause)

    needed = max([FEWEST_ROWS, *(ceil(GROWTH_TO_RETRY * model["n_since_onset"]) for model in tried)])
    if n_since_onset < needed:
        wait(f"{needed:,} rows with complete labels since the drift began; there are {n_since_onset:,}")
        return None
    rows = labelled_rows(store, monitor, incident.model_version)
    split = split_by_time(rows, incident.onset_window)
    if split is None:
        wait("later rows to judge a model on")
        return None
    training, judged = split
    if not FEWEST_OF_EACH_CLASS <= training.logged["label"].sum() <= len(training) - FEWEST_OF_EACH_CLASS:
        wait(f"{FEWEST_OF_EACH_CLASS} training rows of each label")
        return None
    logger.info("%s: retraining on %s rows.", store.monitor, f"{len(training):,}")
    version = 1 + max((model["version"] for model in models), default=0)
    record = {"version": version, "created_at": now, "n_since_onset": n_since_onset, "settings": settings}
    return record | _fit_and_judge(store, monitor, incident, training, judged, version)


def _fit_and_judge(
    store: Store, monitor: Monitor, incident: Incident, training: Sample, judged: Sample, version: int
) -> dict[str, Any]:
    from fairmon.interventions import GroupRobustMLPClassifier, GroupRobustXGBClassifier, save_model

    assert monitor.retrain
    model = (GroupRobustMLPClassifier if monitor.retrain.model == "mlp" else GroupRobustXGBClassifier)(random_state=0)
    weights = training_weights(training, incident.onset_window)
    model.fit(training.features, training.logged["label"], sensitive_features=training.groups, sample_weight=weights)
    comparison = compare(judged, model.predict_proba(judged.features)[:, 1], monitor, incident)
    artifact = f"models/{store.monitor}/v{version}/model.json"
    with shared_with_group():
        save_model(model, store.folder / artifact)
    return {
        "intervention": model.intervention,
        "status": "rejected" if comparison.gate == FAILED else "candidate",
        "artifact": artifact,
        "incident_id": incident.incident_id,
        "gate": comparison.gate,
        "reason": comparison.reason,
        "n_trained": len(training),
        "trained_until": training.logged["time"].max(),
        "n_judged": len(judged),
        "judged_from": judged.logged["time"].min(),
        "judged_until": judged.logged["time"].max(),
        **comparison.figures,
    }
