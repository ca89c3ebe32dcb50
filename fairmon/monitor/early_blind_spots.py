"""What the watch `early_calibration` cannot see. Complete labels still show it, so none of this blinds a monitor."""

from typing import TYPE_CHECKING

from fairmon.config import Monitor
from fairmon.config.watch import EARLY_CALIBRATION
from fairmon.incidents.early.state import MOST_CELLS, Limit, stored_state
from fairmon.incidents.early.steps import Steps, is_wanted, why_unsupported
from fairmon.monitor.blind_spots import BlindSpot
from fairmon.text import plural

if TYPE_CHECKING:
    from fairmon.store.private import Store

NO_EARLY_WARNING = "no early warning"
_WHY: dict[Limit, str] = {
    "no curve": "it has not yet learnt how labels arrive. That takes {history} of predictions with complete labels, "
    "and the times of those labels",
    "some groups": "it has not yet learnt how some groups' labels arrive. That takes {history} of their predictions "
    "with complete labels, and the times of those labels",
    "nothing early": "hardly any label comes before label_delay has passed",
    "too many cells": f"the groups and segments have over {MOST_CELLS} combinations",
}


def early_blind_spots(store: "Store", monitor: Monitor) -> list[BlindSpot]:
    if not (monitor.watch.early_calibration and is_wanted(monitor)):
        return []
    if why := why_unsupported(monitor):
        why += f". Set watch.{EARLY_CALIBRATION} = false to drop this note"
    elif (state := stored_state(store)) and state.limit:
        steps = Steps.of(monitor)
        why = _WHY[state.limit].format(history=plural(steps.fewest_vintages, steps.unit))
    else:
        return []
    return [BlindSpot(NO_EARLY_WARNING, [EARLY_CALIBRATION], False, f"{EARLY_CALIBRATION} cannot warn, as {why}.")]
