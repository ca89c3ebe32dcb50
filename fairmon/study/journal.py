"""Finished fits, kept so that a study can go on where it stopped. It holds figures and group names, and no rows."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from fairmon.study.measure import FitFigures
from fairmon.study.rows import StudyRows

# Raise it when a method or a figure changes, so that no study mixes old fits with new.
_REVISION = 3


class Journal:
    """One file for each table and set of settings, so that a change to either starts afresh."""

    def __init__(self, folder: Path | None, rows: StudyRows, settings: list[float | None]) -> None:
        self.fits: dict[tuple[str, str, int], FitFigures] = {}
        self.path = None if folder is None else folder / f"{_fingerprint(rows, settings)}.jsonl"
        if self.path and self.path.exists():
            for line in self.path.read_text(encoding="utf-8", errors="replace").splitlines():
                # An interrupted write leaves part of a line. That fit is done again.
                with suppress(ValueError, TypeError):
                    self._remember(FitFigures(**json.loads(line)))

    def add(self, fit: FitFigures) -> None:
        self._remember(fit)
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(f"\n{json.dumps(asdict(fit))}")

    def _remember(self, fit: FitFigures) -> None:
        self.fits[fit.model, fit.method, fit.trial] = fit


def _fingerprint(rows: StudyRows, settings: list[float | None]) -> str:
    names = [*rows.features.columns, *rows.groups.columns]
    digest = sha256(json.dumps([version("fairmon"), _REVISION, settings, names]).encode())
    hashes = [pd.util.hash_pandas_object(frame).to_numpy() for frame in (rows.features, rows.groups)]
    for array in (*hashes, rows.labels, rows.weights, rows.people):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
