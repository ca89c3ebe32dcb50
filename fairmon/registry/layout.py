"""Where a monitor's models stand in the store's folder."""

from pathlib import Path

MODEL_FILE, SERVING_FILE, CARD_FILE = "model.json", "serving.json", "card.md"


def version_folder(store: Path, monitor: str, version: int) -> Path:
    return store / "models" / monitor / f"v{version}"


def pointer_file(store: Path, monitor: str) -> Path:
    """Names the promoted version. It exists only while there is one."""
    return store / "models" / monitor / "promoted.json"


def replace_file(path: Path, text: str) -> None:
    """A reader sees the old text or the new, never a part."""
    draft = path.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.chmod(0o640)
    draft.replace(path)
