"""What `input_shift` keeps between runs, so that it need not judge every step again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime

from fairmon.incidents.inputs.episode import Figures, InputEpisode
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.store.private import Store

# Raise this whenever the watch would judge differently.
_FORMAT = 1
_EPISODES, _TRUE_UNTIL = "input episodes", "input episodes true until"


def note_changed_totals(store: Store, start: datetime) -> None:
    store.replace_setting(_TRUE_UNTIL, min(start, _true_until(store)).isoformat())


def recall(store: Store, settings: str) -> tuple[datetime, dict[str, list[InputEpisode]]]:
    """Each feature's episodes, and the time before which they are still true."""
    saved = json.loads(store.setting(_EPISODES) or "{}")
    if saved.get("settings") != [_FORMAT, settings]:
        return datetime.min, {}
    return _true_until(store), {
        feature: [InputEpisode(**e | {"kind": FaultKind[e["kind"]], "figures": Figures(**e["figures"])}) for e in found]
        for feature, found in saved["episodes"].items()
    }


def remember(store: Store, settings: str, until: datetime, episodes: Mapping[str, Sequence[InputEpisode]]) -> None:
    listed = {feature: [asdict(e) | {"kind": e.kind.name} for e in found] for feature, found in episodes.items()}
    store.replace_setting(_EPISODES, json.dumps({"settings": [_FORMAT, settings], "episodes": listed}))
    store.replace_setting(_TRUE_UNTIL, until.isoformat())


def _true_until(store: Store) -> datetime:
    return datetime.fromisoformat(store.setting(_TRUE_UNTIL) or datetime.min.isoformat())
