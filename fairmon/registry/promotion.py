"""Change which model serves. Call these inside a transaction, and `publish_registry` after it."""

from dataclasses import replace
from datetime import datetime

from fairmon.config.retrain import retrained_model
from fairmon.errors import InputError
from fairmon.registry.layout import version_folder
from fairmon.registry.records import (
    CANDIDATE,
    PASSED,
    PROMOTED,
    RETIRED,
    ROLLED_BACK,
    StoredModel,
    add_event,
    put_model,
    stored_models,
    switches,
)
from fairmon.registry.serving import ServedModel
from fairmon.store.private import Store


def promote(store: Store, version: int, now: datetime, *, actor: str, reason: str | None, force: bool = False) -> str:
    """Make `version` the promoted model, and say what happened."""
    models, name = stored_models(store), retrained_model(version)
    if version not in models:
        raise InputError(f"There is no {name}. See `fairmon models`.")
    model = models[version]
    if model.status == PROMOTED:
        return f"{name.capitalize()} is already promoted."
    if model.gate != PASSED and not (force and reason):
        raise InputError(
            f"{name.capitalize()} did not pass the gate ({model.gate}). {model.reason} "
            "To promote it all the same, give --force and --reason."
        )
    former = next((f" in place of {retrained_model(old)}" for old in models if models[old].status == PROMOTED), "")
    override = "" if model.gate == PASSED else f", though its gate is {model.gate}"
    _switch(store, models, version)
    text = f"{name.capitalize()} was promoted{former} by {actor}{override}."
    return _record(store, now, PROMOTED, version, text, actor, reason)


def roll_back(store: Store, now: datetime, *, actor: str, reason: str | None) -> str:
    """Undo the latest promotion that still stands, and say what happened."""
    standing: list[int] = []
    for event in switches(store):
        standing = [*standing, event.version] if event.kind == PROMOTED and event.version else _without_last(standing)
    if not standing:
        raise InputError("No model is promoted, so there is nothing to roll back.")
    earlier = _without_last(standing)
    _switch(store, stored_models(store), earlier[-1] if earlier else None)
    state = (
        f"{retrained_model(earlier[-1]).capitalize()} is promoted again"
        if earlier
        else "No model is promoted now: serve your own"
    )
    text = f"{retrained_model(standing[-1]).capitalize()} was rolled back by {actor}. {state}."
    return _record(store, now, ROLLED_BACK, standing[-1], text, actor, reason)


def _without_last(standing: list[int]) -> list[int]:
    """A model that was promoted twice must not come back through its first promotion."""
    return [version for version in standing if version != standing[-1]]


def _switch(store: Store, models: dict[int, StoredModel], version: int | None) -> None:
    if version is not None:
        # Serving processes will follow the pointer at once, so it must lead to a model that loads.
        ServedModel.load(version_folder(store.folder, store.monitor, version))
        put_model(store, replace(models[version], status=PROMOTED))
    for other, model in models.items():
        # The other candidates were compared with scores that no longer serve.
        if other != version and model.status in (PROMOTED, CANDIDATE):
            put_model(store, replace(model, status=RETIRED))


def _record(store: Store, now: datetime, kind: str, version: int, text: str, actor: str, reason: str | None) -> str:
    text += f" Reason: {reason}" if reason else ""
    add_event(store, now, kind, version, text, actor=actor, reason=reason)
    return text
