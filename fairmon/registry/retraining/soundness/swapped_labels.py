"""Stretches in which a group's labels run opposite to its scores.

A model that has decayed ranks outcomes no better than chance. One that ranks them clearly worse has been given the
wrong labels, or is the wrong way round. That needs no healthy period to compare with.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairmon.config import Monitor
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.delong import auc_with_influence
from fairmon.metrics.input_faults import FaultKind
from fairmon.metrics.people import number_people
from fairmon.monitor.broken_inputs import BrokenInput, largest_groups
from fairmon.registry.retraining.rows import column, effective_people

_HIGHEST_AUC = 0.45
# For one stretch in any group. It is small because the stretch is the worst of many.
_FALSE_FINDS = 1e-5
_EVIDENCE_OF_A_REPAIR = 3


def find_swapped_labels(rows: Sample, monitor: Monitor) -> list[BrokenInput]:
    """The clearest stretch of any group, or none. `rows` are labelled and in order of time."""
    assert monitor.label
    window, person = rows.logged["window_start"], number_people(rows.logged["person"])
    labels, weights = column(rows, "label"), column(rows, "weight")
    # Ranks within a window, since scores and outcomes can drift apart over time and still agree on every day.
    by_window = rows.logged.groupby(["window_start", "model_version"])["score"]
    ranks = np.asarray((by_window.rank() - 0.5) / by_window.transform("size"))
    part = np.asarray(by_window.ngroup())

    def ranking(index: Ints) -> tuple[float, float]:
        return _auc_and_evidence(ranks[index], labels[index], weights[index], person[index])

    groups = list(largest_groups(rows, monitor, person))
    least, found = ndtri(_FALSE_FINDS / max(len(groups), 1)), []
    for group, members in groups:
        start, stop = _most_discordant(ranks[members], labels[members], part[members])
        auc, evidence = ranking(members[start:stop])
        if auc < _HIGHEST_AUC and evidence < least:
            is_ongoing = ranking(members[stop:])[1] < _EVIDENCE_OF_A_REPAIR
            span = window[members[start : None if is_ongoing else stop]]
            least = evidence
            found = [BrokenInput(monitor.label, FaultKind.SWAPPED, [group], span.min(), span.max(), is_ongoing)]
    return found


def _most_discordant(ranks: Floats, labels: Floats, part: Ints) -> tuple[int, int]:
    """The run of rows whose ranks and labels have the most negative summed product, each less its part's mean."""
    table = pd.DataFrame({"rank": ranks, "label": labels})
    path = np.append(0, (table - table.groupby(part).transform("mean")).prod(axis=1).cumsum())
    stop = int((np.maximum.accumulate(path) - path).argmax())
    return int(path[: stop + 1].argmax()), stop


def _auc_and_evidence(ranks: Floats, labels: Floats, weights: Floats, person: Ints) -> tuple[float, float]:
    """The AUC, and its distance from chance as a z. A few people of one label prove little, whatever they show."""
    is_positive = labels == 1
    if is_positive.all() or not is_positive.any():
        return 0.5, 0.0
    auc, influence = auc_with_influence(ranks, is_positive, weights)
    by_chance = sum(1 / effective_people(person[side], weights[side]) for side in (is_positive, ~is_positive)) / 12
    return auc, float((auc - 0.5) / np.sqrt(max(by_chance, float(np.sum(np.bincount(person, influence) ** 2)))))
