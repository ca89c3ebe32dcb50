"""The confusion table of many windows, from stored totals."""

import json
from collections.abc import Iterator

import numpy as np

from fairmon.config.monitor import Monitor
from fairmon.metrics.confusion import NO_LABEL, Confusion
from fairmon.metrics.groups import Groups
from fairmon.sql import literal, query
from fairmon.store.tables import NO_CLASS, MonitorTables


def pooled_confusion(tables: MonitorTables, model: Monitor, groups: Groups, inside: str) -> Confusion:
    """For the windows that meet the condition `inside`, whose `groups` are of one part.

    As in that class's other figures, a group's rows with a true class count only from windows in which it is mature.
    """
    totals: dict[tuple[int, int, int], tuple[int, float]] = {}
    for label, name in enumerate(model.classes) if model.label else [(NO_LABEL, NO_CLASS)]:
        with tables.showing(name):
            for group, decision, n, weight in _entries(tables, model, groups, inside):
                n_before, weight_before = totals.get((group, label, decision), (0, 0.0))
                totals[group, label, decision] = n_before + n, weight_before + weight
    keys = np.array(sorted(totals), np.int64).reshape(-1, 3)
    sums = np.array([totals[key] for key in sorted(totals)], float).reshape(-1, 2)
    return Confusion(keys[:, 0], keys[:, 1], keys[:, 2], sums[:, 0].astype(np.int64), sums[:, 1])


def _entries(
    tables: MonitorTables, model: Monitor, groups: Groups, inside: str
) -> Iterator[tuple[int, int, int, float]]:
    """A group, a predicted class, rows and their weight, for the true class that `tables` show."""
    place = {json.dumps(key): group for group, key in enumerate(groups.keys)}
    cell = {tuple(groups.keys[group][1]): k for k, group in enumerate(groups.cells)}
    true_class = literal(tables.class_name) if model.label else "NULL"
    sql = query("pooled_confusion", inside=inside, true_class=true_class, has_labels=bool(model.label))
    for immature, tallies in tables.tuples(sql):
        waiting = {place[json.dumps(json.loads(key))] for key in immature}
        for values, predicted, n, weight in tallies:
            for group in set(groups.of_cell[:, cell[tuple(values)]].tolist()) - waiting:
                yield group, model.classes.index(predicted), n, weight
