"""The table `vintage_curves`: the latest vintages' events by age, beside those that were expected."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np

from fairmon.incidents.early.curve import ArrivalCurve
from fairmon.incidents.early.vintages import Vintages

# Short vintages are pooled, so that about this many are young. A few mature ones are kept beside them.
_YOUNG, _KEPT = 6, 8
_MOST_AGES = 30


def vintage_curves(vintages: Vintages, curve: ArrivalCurve, warned: Sequence[int]) -> Iterator[dict[str, Any]]:
    """For everyone, each group of one attribute, each segment, and the groups that have had a warning."""
    steps, total, groups = vintages.steps, vintages.membership.total, vintages.membership.groups
    chosen = sorted({*np.flatnonzero(groups.depth <= 1).tolist(), *warned})
    length = ceil(steps.n_ages / _YOUNG)
    if steps.unit == "day" and length > 3:
        length = 7 * round(length / 7)
    # Step 4 of days is a Monday.
    end = len(vintages) - (vintages.first + len(vintages) - 4) % length
    for stop in range(end, max(end - _KEPT * length, 0), -length):
        span = slice(max(stop - length, 0), stop)
        # Only the ages that all of it has reached, so that each point is about the same rows.
        n_ages = min(len(vintages) + 1 - stop, steps.n_ages)
        came = vintages.arrivals[curve.event].so_far(len(curve.is_known), span.start, stop, n_ages).sum(axis=1)
        forecast = vintages.forecast(curve.event, span).sum(axis=2) * curve.labelled
        observed, expected = total(came), total(np.einsum("cb,cba->ca", forecast, curve.share))
        weight, n_rows = (total(sums[..., span].sum(axis=(1, 2))) for sums in (vintages.weight, vintages.n_rows))
        times = {
            "vintage_start": steps.start(vintages.first + span.start),
            "vintage_end": steps.start(vintages.first + stop),
        }
        for group in (group for group in chosen if weight[group] > 0):
            key = dict(zip(("attributes", "group_values"), groups.keys[group], strict=True))
            for age in sorted({*range(0, n_ages, ceil(steps.n_ages / _MOST_AGES)), n_ages - 1}):
                yield {
                    **key,
                    **times,
                    "n_rows": int(n_rows[group]),
                    "event_label": curve.event,
                    "age_days": (age + 0.5) * steps.days,
                    "observed": float(observed[group, age] / weight[group]),
                    "expected": float(expected[group, age] / weight[group]),
                }
