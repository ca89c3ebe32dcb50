"""Which mature windows each window's performance estimates are learned from."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from fairmon.config import Monitor
from fairmon.engines.stored.parts import Part
from fairmon.metrics.performance import FEWEST_LABELS, FEWEST_OF_RARER_OUTCOME

# A history goes back this far, and further until it has this many windows and this many of the rarer outcome.
_SPAN, _WANTED_WINDOWS, _WANTED_OF_RARER_OUTCOME = timedelta(weeks=13), 12, 1000
# Windows share a history, and so one fit, until it has grown by this share or by a week.
_GROWTH, _LONGEST_STEP = 1 / 16, timedelta(weeks=1)


class Window(NamedTuple):
    part: Part
    end: datetime
    n_rows: int
    n_labelled: int
    n_positive: float
    labels_complete: bool | None
    mature: bool
    run_id: int  # that computed it


class History(NamedTuple):
    windows: Sequence[Window]
    n_labelled: int
    identity: str  # it changes whenever the windows or their totals do


def histories(windows: Sequence[Window], monitor: Monitor) -> Iterator[tuple[Window, History | None]]:
    """For the windows of one model version, in order of time, that get estimates or would with more labels.

    A window takes those whose labels were due by its end. If they are too few, it takes the first earlier ones that
    suffice, which is the first history that it could have had. Without a label_delay, nothing says when labels were
    due, so a window has estimates only while it waits.
    """
    mature, delay = [window for window in windows if window.mature and window.n_labelled], monitor.delay
    ends = [window.end for window in mature]
    labels = [0, *accumulate(window.n_labelled for window in mature)]
    positives = [0, *accumulate(round(window.n_positive) for window in mature)]
    negatives = [n - n_positive for n, n_positive in zip(labels, positives, strict=True)]
    fewest = max(
        bisect_left(labels, FEWEST_LABELS), *(bisect_left(n, FEWEST_OF_RARER_OUTCOME) for n in (positives, negatives))
    )
    longest_step = max(_LONGEST_STEP // monitor.window_length, 1)

    @cache
    def up_to(stop: int) -> History:
        enough = (bisect_right(n, n[stop] - _WANTED_OF_RARER_OUTCOME) - 1 for n in (positives, negatives))
        first = max(min(bisect_right(ends, ends[stop - 1] - _SPAN), stop - _WANTED_WINDOWS, *enough), 0)
        chosen = mature[first:stop]
        identity = ends[first], ends[stop - 1], len(chosen), max(window.run_id for window in chosen)
        return History(chosen, labels[stop] - labels[first], " ".join(map(str, identity)))

    for window in windows:
        if delay is None and window.mature:
            continue
        n_earlier = bisect_left(ends, window.end)
        n_due = min(bisect_right(ends, window.end - (delay or timedelta())), n_earlier)
        step = min(2 ** max(int(n_due * _GROWTH).bit_length() - 1, 0), longest_step)
        yield window, up_to(max(n_due - n_due % step, fewest)) if n_earlier >= fewest else None
