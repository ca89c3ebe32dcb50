"""Where a monitor's models stand in the store's folder."""

from pathlib import Path

MODEL_FILE, SERVING_FILE, CARD_FILE = "model.json", "serving.json", "card.md"


def version_folder(store: Path, monitor: str, version: int) -> Path:
    return store / "models" / monitor / f"v{version}"


def pointer_file(store: Path, monitor: str) -> Path:
    """Names the promoted version. It exists only while there is one."""
    return store / "models" / monitor / "promoted.json"
