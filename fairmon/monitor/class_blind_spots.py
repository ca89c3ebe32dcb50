"""The blind spots of all classes together, with each said once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fairmon.auditing.verdicts.verdict import Cause
from fairmon.incidents.wording import class_words
from fairmon.monitor.blind_spots import NO_BASELINE, NO_LABELS, ONE_GROUP, STALE_LABELS, BlindSpot
from fairmon.text import joined

_OF_ALL_CLASSES = (NO_BASELINE, NO_LABELS, ONE_GROUP, STALE_LABELS, Cause.DOUBTFUL_CODE, Cause.LOST_ROWS, Cause.HELD)
_MOST_NAMED = 5


def together(by_class: Mapping[str | None, Sequence[BlindSpot]]) -> list[BlindSpot]:
    """`by_class` has the classes that have checks. A rare one that cannot be judged does not blind the monitor."""
    spots = []
    for cause in _OF_ALL_CLASSES:
        of_cause = ([spot for spot in own if spot.cause == cause] for own in by_class.values())
        spots += max(of_cause, key=lambda found: [(s.is_blinding, len(s.checks)) for s in found], default=[])
    are_all_blind = all(any(spot.is_blinding for spot in own) for own in by_class.values())
    alike: dict[str, dict[str | None, BlindSpot]] = {}
    for name, own in by_class.items():
        for spot in (each for each in own if each.cause not in _OF_ALL_CLASSES):
            alike.setdefault(spot.text, {})[name] = spot
    for text, found in alike.items():
        names, (spot, *others) = list(found), found.values()
        which = f"For {joined(list(map(class_words, names)), _MOST_NAMED)}: "
        is_blinding = are_all_blind and any(each.is_blinding for each in found.values())
        spots.append(replace(spot, text=which + text, is_blinding=is_blinding, class_name=None if others else names[0]))
    return sorted(spots, key=lambda spot: not spot.is_blinding)
