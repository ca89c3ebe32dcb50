"""What the watch `input_shift` cannot see."""

from typing import TYPE_CHECKING

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.config.inputs import watched_inputs
from fairmon.config.watch import INPUT_SHIFT
from fairmon.incidents.inputs.coverage import Coverage, stored_coverage
from fairmon.incidents.inputs.waiting import LONGEST_WAIT, first_awaiting_features
from fairmon.monitor.blind_spots import LATE_ROWS, BlindSpot
from fairmon.text import joined

if TYPE_CHECKING:
    from fairmon.store.private import Store

_MOST_NAMED = 5
_SENTENCES = {
    Coverage.NO_BASELINE: "input_shift has too little history to watch {} yet.",
    Coverage.NOT_LOGGED: "input_shift cannot watch {}, which the current model has never logged.",
    Coverage.ONLY_SIZE: "input_shift sees only missing, halved or doubled values of {}, whose numbers hardly vary.",
    Coverage.ONLY_MISSING: "input_shift sees only missing values of {}, as with any id, date, counter or constant.",
}


def input_blind_spots(store: "Store", monitor: Monitor) -> list[BlindSpot]:
    if not watched_inputs(monitor):
        return []
    stored, spots = stored_coverage(store), []
    for coverage, sentence in _SENTENCES.items():
        if names := [each.feature for each in stored if each.coverage == coverage]:
            spots.append(BlindSpot(str(coverage), [INPUT_SHIFT], False, sentence.format(joined(names, _MOST_NAMED))))
    if first := first_awaiting_features(store, monitor):
        text = (
            f"The source `features` lacks rows from {show_window(first, monitor)} on. input_shift waits "
            f"{LONGEST_WAIT.days} days for them, and then counts them as missing."
        )
        spots.append(BlindSpot(LATE_ROWS, [INPUT_SHIFT], False, text))
    return spots
