"""How far the watch has judged, and what it cannot see. This module is light on imports."""

import json
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fairmon.store.private import Store

Limit = Literal["no curve", "some groups", "nothing early", "too many cells"]
MOST_CELLS = 500
_SETTING = "early calibration"


@dataclass(frozen=True)
class WatchState:
    settings: str  # a digest of the monitor's
    last_step: int | None
    limit: Limit | None


def stored_state(store: "Store") -> WatchState | None:
    saved = store.setting(_SETTING)
    return WatchState(**json.loads(saved)) if saved else None


def save_state(store: "Store", state: WatchState | None) -> None:
    store.replace_setting(_SETTING, json.dumps(asdict(state)) if state else "")
