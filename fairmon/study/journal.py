"""Finished fits, kept so that a study can go on where it stopped. It holds figures and group names, and no rows."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from fairmon.study.measure import Outcome
from fairmon.study.table import Table


class Journal:
    """One file for each table and set of settings, so that a change to either starts afresh."""

    def __init__(self, folder: Path | None, table: Table, settings: list[int]) -> None:
        self.outcomes: dict[tuple[str, str, int], Outcome] = {}
        self.path = None if folder is None else folder / f"{_fingerprint(table, settings)}.jsonl"
        if self.path and self.path.exists():
            for line in self.path.read_text(encoding="utf-8", errors="replace").splitlines():
                # An interrupted write leaves part of a line. That fit is done again.
                with suppress(ValueError, TypeError):
                    self._remember(Outcome(**json.loads(line)))

    def add(self, outcome: Outcome) -> None:
        self._remember(outcome)
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(f"\n{json.dumps(asdict(outcome))}")

    def _remember(self, outcome: Outcome) -> None:
        self.outcomes[outcome.model, outcome.method, outcome.trial] = outcome


def _fingerprint(table: Table, settings: list[int]) -> str:
    names = [*table.features.columns, *table.groups.columns]
    digest = sha256(json.dumps([version("fairmon"), settings, names]).encode())
    hashes = [pd.util.hash_pandas_object(frame).to_numpy() for frame in (table.features, table.groups)]
    for array in (*hashes, table.labels, table.weights, table.people):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
