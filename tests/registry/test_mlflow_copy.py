import pytest

from tests.retraining_support import CALIBRATOR, drifted, fairmon, run

pytestmark = [pytest.mark.slow, pytest.mark.needs(module="mlflow")]


def test_a_copy_takes_nothing_from_the_working_folder_and_outlives_deletions(project, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_UV_AUTO_DETECT", "true")
    for name in ("pyproject.toml", "uv.lock", ".python-version"):
        (tmp_path / name).write_text("# a private index's password\n")
    drifted(project, CALIBRATOR | {"mlflow": "sqlite:///mlflow.db"})
    assert not run(project).faults
    uploaded = [path for path in (project.folder / "mlartifacts").rglob("*") if path.is_file()]
    assert {"MLmodel", "model.json"} <= {path.name for path in uploaded}
    assert not [path for path in uploaded if b"password" in path.read_bytes()]

    from mlflow import MlflowClient

    uri = f"sqlite:///{project.folder}/mlflow.db"
    client = MlflowClient(uri, uri)
    client.delete_experiment(client.get_experiment_by_name("fairmon-m").experiment_id)
    assert fairmon(project, "models", "promote", 1) == 0
    copy = client.get_model_version_by_alias("fairmon-m", "promoted")
    assert client.get_run(copy.run_id).info.lifecycle_stage == "active"

    # What `mlflow gc` does to a deleted run.
    client.delete_run(copy.run_id)
    client._tracking_client.store._hard_delete_run(copy.run_id)
    assert fairmon(project, "models", "rollback") == 0
    latest = max(client.search_model_versions(), key=lambda copy: int(copy.version))
    assert latest.tags["fairmon.status"] == "retired" and latest.run_id != copy.run_id
