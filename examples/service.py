"""A serving process: it logs each prediction for the monitor, and switches to whichever model is promoted."""

import json
import os
import socket
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from fairmon.registry import ServedModel, load_promoted, promoted_version

Features = dict[str, float]


class Service:
    def __init__(self, config: Path, own_model: Callable[[Features], float]) -> None:
        self.config, self.own_model = config, own_model
        self.promoted: ServedModel | None = None
        self.logs = config.parent / "logs"
        self.logs.mkdir(exist_ok=True)
        self.poll()

    def poll(self) -> None:
        """Call this every minute or so. After a rollback of the first promotion, your own model serves again."""
        version = promoted_version(self.config)
        if version != (self.promoted and self.promoted.version):
            self.promoted = None if version is None else load_promoted(self.config)

    def score(self, loan_id: str, features: Features) -> float:
        model, now = self.promoted, datetime.now(UTC)
        score = float(model.predict_proba(features)[0, 1] if model else self.own_model(features))
        version = f"v{model.version}" if model else "original"
        record = {"loan_id": loan_id, "scored_at": now.isoformat(), "model": version, "score": score, **features}
        # A file for each day and process: lines never interleave, and a run reads only the files that changed.
        with (self.logs / f"{now:%F}-{socket.gethostname()}-{os.getpid()}.jsonl").open("a") as log:
            log.write(json.dumps(record) + "\n")
        return score
