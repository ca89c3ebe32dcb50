"""A copy of the registry in MLflow. fairmon's own stays the record: nothing is read back."""

import json
import os
from pathlib import Path
from typing import Any

from fairmon.config import Project
from fairmon.config.extras import require
from fairmon.config.secrets import expand, redact
from fairmon.errors import InputError, OperationalError
from fairmon.registry.layout import CARD_FILE, version_folder
from fairmon.registry.records import PROMOTED, StoredModel, stored_models
from fairmon.scratch import scratch_folder
from fairmon.store.locks import holding_lock
from fairmon.store.private import Store, open_store
from fairmon.text import fingerprint

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # MLflow's own default tries a dead server for four minutes. The next run tries again anyway.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}
# MLflow adds files of the working folder to a model if the environment tells it to. Only these are uploaded.
_MODEL_FILES = ("MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt")
_SECONDS_TO_WAIT = 600  # for another command that is making the same copy
_PARAMETERS = ("intervention", "base_model", "group_data", "incident_id", "n_trained", "trained_from", "trained_until")
_TAGS = ("status", "gate", "reason")


def copy_is_stale(store: Store, uri: str) -> bool:
    models = stored_models(store)
    return bool(models) and store.setting("mlflow") != _state(models, uri)


def update_copy(project: Project, name: str) -> None:
    """Bring MLflow up to date, if the monitor names one. The store is not locked meanwhile."""
    retrain = project.monitor(name).retrain
    if retrain is None or retrain.mlflow is None:
        return
    require("mlflow", "retrain.mlflow")
    with open_store(project.store, name) as store:
        if not copy_is_stale(store, retrain.mlflow):
            return
        models = stored_models(store)
    for variable, value in _ENVIRONMENT.items():
        os.environ.setdefault(variable, value)
    try:
        with holding_lock(project.store / f"mlflow-{name}.lock", _SECONDS_TO_WAIT):
            _copy(project, name, expand(retrain.mlflow), models)
    except InputError:
        raise
    except Exception as error:  # MLflow passes on the errors of every database and file store that it can use
        cause = redact(str(error).partition("\n")[0], retrain.mlflow)
        raise OperationalError(f"MLflow was not updated, and the next run will try again. {cause}") from None
    with open_store(project.store, name) as store:
        store.replace_setting("mlflow", _state(models, retrain.mlflow))


def _state(models: dict[int, StoredModel], uri: str) -> str:
    changing = [[getattr(model, key) for key in ("version", "n_looks", *_TAGS)] for model in models.values()]
    return fingerprint(json.dumps([uri, changing]), length=64)


def _copy(project: Project, monitor: str, uri: str, models: dict[int, StoredModel]) -> None:
    from mlflow import MlflowClient

    name, location = f"fairmon-{monitor}", None
    if uri.startswith("sqlite:///"):
        # Left to MLflow, both the database and the artifacts would go wherever the command was run.
        database = project.folder / uri.removeprefix("sqlite:///")
        uri, location = f"sqlite:///{database}", (database.parent / "mlartifacts").as_uri()
    client = MlflowClient(uri, uri)
    experiment = _active_experiment(client, name, location)
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    oldest_first = sorted(client.search_model_versions(f"name = '{name}'"), key=lambda copy: int(copy.version))
    copies = {copy.tags.get("fairmon.id"): copy for copy in oldest_first}
    promoted = None
    for version, model in models.items():
        folder = version_folder(project.store, monitor, version)
        # A store that starts afresh reuses version numbers.
        identity = f"v{version} {model.created_at}"
        copy = copies.get(identity)
        if not folder.is_dir():
            continue
        if copy is None or not _restore_run(client, str(copy.run_id)):
            copy = _register(client, experiment, name, identity, model, folder)
        _update(client, copy, model, folder)
        promoted = copy.version if model.status == PROMOTED else promoted
    if promoted:
        client.set_registered_model_alias(name, PROMOTED, promoted)
    elif PROMOTED in client.get_registered_model(name).aliases:
        client.delete_registered_model_alias(name, PROMOTED)


def _active_experiment(client: Any, name: str, location: str | None) -> str:
    """A deleted experiment keeps its name and takes no runs, so it is restored."""
    known = client.get_experiment_by_name(name)
    if known is None:
        return str(client.create_experiment(name, location))
    if known.lifecycle_stage == "deleted":
        client.restore_experiment(known.experiment_id)
    return str(known.experiment_id)


def _restore_run(client: Any, run_id: str) -> bool:
    """Make sure that a run can be written to. False if it is gone for good."""
    from mlflow.exceptions import MlflowException

    try:
        is_deleted = client.get_run(run_id).info.lifecycle_stage == "deleted"
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
    if is_deleted:
        client.restore_run(run_id)
    return True


def _register(client: Any, experiment: str, name: str, identity: str, model: StoredModel, folder: Path) -> Any:
    from mlflow.entities import Param
    from mlflow.pyfunc import save_model

    run = client.create_run(experiment, run_name=f"v{model.version}").info
    keys = (*_PARAMETERS, "task", *(["class_name"] if model.class_name else []))
    client.log_batch(run.run_id, params=[Param(key, str(getattr(model, key))) for key in keys])
    with scratch_folder() as draft:
        # A loader module and plain files, so no pickle. fairmon is not on PyPI, so pip must not be told to fetch it.
        save_model(f"{draft}/model", loader_module=__name__, data_path=str(folder), pip_requirements=["mlflow"])
        client.log_artifacts(run.run_id, f"{draft}/model/data", "model/data")
        for file in _MODEL_FILES:
            client.log_artifact(run.run_id, f"{draft}/model/{file}", "model")
    client.set_terminated(run.run_id)
    tags = {"fairmon.id": identity, "fairmon.version": str(model.version)}
    return client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags)


def _update(client: Any, copy: Any, model: StoredModel, folder: Path) -> None:
    tags = {f"fairmon.{key}": str(getattr(model, key)) for key in (*_TAGS, "n_looks")}
    if tags.items() <= copy.tags.items():
        return
    card = json.loads(model.card)
    target = next(group for group in card["groups"] if group["group"] == card["target"])
    for side in ("before", "after"):
        figures = {"incident_ecce": target[f"ecce_{side}"]} | {
            k: (card.get(k) or {}).get(side) for k in ("accuracy", "rmse", "auc")
        }
        for key, value in figures.items():
            if value is not None:
                client.log_metric(copy.run_id, f"{key}_{side}", value, step=model.n_looks)
    client.log_artifact(copy.run_id, str(folder / CARD_FILE))
    for key, text in tags.items():
        client.set_model_version_tag(copy.name, copy.version, key, text)


class _Scorer:
    def __init__(self, folder: str) -> None:
        from fairmon.registry.serving import ServedModel

        self._model = ServedModel.load(folder)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self._model.scores(model_input)


def _load_pyfunc(folder: str) -> _Scorer:
    """What `mlflow.pyfunc.load_model` calls."""
    return _Scorer(folder)
