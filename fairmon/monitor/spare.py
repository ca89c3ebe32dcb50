"""Small files for when the store cannot be used."""

import os
from pathlib import Path


def spare_folder(purpose: str) -> Path:
    """A folder beside Prefect's own files, which is found without importing Prefect."""
    return Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser() / f"fairmon-{purpose}"


def write_whole(path: Path, text: str, mode: int) -> None:
    """A reader finds the old text or the new, and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode)
        draft.chmod(mode)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
