"""Windows and groups that lack more labels than they usually do. The labels that are lost may all be of one class."""

import json
from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np

from fairmon.config import Monitor
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import FEWEST_PEOPLE, Groups
from fairmon.sql import query
from fairmon.store.private import Store

# With this part of a window's labels missing, all of one class, a perfect model reaches the usual tolerance.
_HARMLESS_LOSS = 0.04
_GROSS_LOSS = 0.2
_STANDARD_ERRORS = 3
# The usual share is that of the last eight weeks and two delays, so that a stall, which shows slowly, cannot move it.
_SPAN, _FEWEST_WINDOWS = timedelta(weeks=8), 20
_FEWEST_ROWS, _ROWS_NEVER_FORGOTTEN = 100, 1000
# Log likelihood ratios. A group is short from the first on, and the second bounds how long it stays so afterwards.
_EVIDENCE_OF_LOSS, _MOST_EVIDENCE = 6.0, 12.0


class Shortage(NamedTuple):
    """A row of the table `label_shortages`."""

    window_start: datetime
    group_key: str | None = None  # its attributes and values as JSON, or None for the window as a whole


def are_short(shortages: set[Shortage], groups: Groups, starts: Sequence[datetime]) -> Bools:
    """For each group. `starts` has each part's window."""
    short = {(start, str(json.loads(key))) for start, key in shortages if key}
    if not short:
        return np.zeros(len(groups), bool)
    return np.array(
        [
            (starts[k], str([list(key[0]), list(key[1])])) in short
            for k, key in zip(groups.part, groups.keys, strict=True)
        ]
    )


def treated_rows(monitor: Monitor) -> str:
    """SQL over `group_totals` for the rows that could have had a label, had they not been treated."""
    decisions = (0, 1) if monitor.labels_for_decision is None else (monitor.labels_for_decision,)
    return f"coalesce({' + '.join(f'treated_sums[{d + 1}]' for d in decisions)}, 0)" if monitor.treated else "0"


def stored_shortages(store: Store) -> set[Shortage]:
    return {Shortage(*row) for row in store.tuples("SELECT window_start, group_key FROM own(label_shortages)")}


def find_shortages(store: Store, monitor: Monitor) -> set[Shortage]:
    """From the stored totals. Each window's depend only on the windows before it."""
    is_partly_labelled = "n_labelled BETWEEN 1 AND n_rows - coalesce(n_treated, 0) - 1"
    if monitor.missing_label is not None or not store.value(
        f"SELECT 1 FROM own(window_totals) WHERE {is_partly_labelled}"
    ):
        return set()
    n_remembered = max((_SPAN + 2 * (monitor.delay or timedelta())) // monitor.window_length, _FEWEST_WINDOWS)
    windows = set() if monitor.delay is None else _short_windows(store, monitor, n_remembered)
    return set(map(Shortage, windows)) | _short_groups(store, monitor, n_remembered, windows)


def _short_windows(store: Store, monitor: Monitor, n_remembered: int) -> set[datetime]:
    """Those with a labelled share far below that of the mature windows before them, or below the stated one."""
    is_selective = monitor.labels_for_decision is not None or bool(monitor.treated)
    windows = store.tuples(query("labelled_shares", is_selective=is_selective))
    if monitor.min_labelled_share is not None:
        return {start for start, _, share, _ in windows if share < monitor.min_labelled_share}
    mature: deque[tuple[float, float]] = deque()
    short, usual_rows, usual_labels = set(), 0.0, 0.0
    for start, n_rows, share, is_due in windows:
        least = float(_least_share(np.array(usual_labels / max(usual_rows, 1)), _HARMLESS_LOSS))
        error = sqrt(least * (1 - least) * (1 / n_rows + 1 / max(usual_rows, 1)))
        if usual_rows >= _FEWEST_ROWS and share < least - _STANDARD_ERRORS * error:
            short.add(start)
        elif is_due:
            mature.append((n_rows, share * n_rows))
            old_rows, old_labels = mature.popleft() if len(mature) > n_remembered else (0, 0)
            usual_rows += n_rows - old_rows
            usual_labels += share * n_rows - old_labels
    return short


def _short_groups(store: Store, monitor: Monitor, n_remembered: int, short_windows: set[datetime]) -> set[Shortage]:
    """A CUSUM of each group's unlabelled rows, against the most that its usual share allows.

    It runs across windows, because those in which a small group happened to lose no label are just as skewed.
    """
    decisions = (0, 1) if monitor.labels_for_decision is None else (monitor.labels_for_decision,)
    labelled, unlabelled = (" + ".join(f"state_rows[{k + d}]" for k in ks for d in decisions) for ks in ((1, 3), (5,)))
    unlabelled += f" - {treated_rows(monitor)}"
    # The tolerance for amounts is no share of rows.
    tolerated = "NULL" if monitor.is_regression else "min(due.tolerance)"
    sql = query(
        "unlabelled_by_group", labelled=labelled, unlabelled=unlabelled, harmless=_HARMLESS_LOSS, tolerance=tolerated
    )
    table = store.connection.sql(sql).to_arrow_table()
    keys = table["group_key"].combine_chunks().dictionary_encode()
    names, group = keys.dictionary.to_pylist(), keys.indices.to_numpy()
    start, n_rows, n_labels, tolerance = (table[name].to_numpy() for name in table.column_names[1:])
    evidence, (usual_rows, usual_labels) = np.zeros((2, 2, len(names)))
    edges = [*np.flatnonzero(np.diff(start.view(np.int64), prepend=0)), len(start)]
    short = set()
    for first, end in pairwise(edges):
        if (window := start[first].item()) in short_windows:
            continue
        g, rows, labels = group[first:end], n_rows[first:end], n_labels[first:end]
        step = _log_likelihood_ratio(rows, labels, usual_rows[g], usual_labels[g], tolerance[first], monitor)
        evidence[:, g] = np.clip(evidence[:, g] + step * (usual_rows[g] >= FEWEST_PEOPLE), 0, _MOST_EVIDENCE)
        strongest = evidence[:, g].max(axis=0)
        short |= {Shortage(window, names[k]) for k in g[strongest >= _EVIDENCE_OF_LOSS]}
        is_usual = strongest < _EVIDENCE_OF_LOSS / 6
        kept = 1 - (is_usual & (usual_rows[g] > _ROWS_NEVER_FORGOTTEN)) / n_remembered
        usual_rows[g], usual_labels[g] = (
            kept * usual_rows[g] + is_usual * rows,
            kept * usual_labels[g] + is_usual * labels,
        )
    return short


def _log_likelihood_ratio(
    n_rows: Floats, n_labels: Floats, usual_rows: Floats, usual_labels: Floats, tolerance: float, monitor: Monitor
) -> Floats:
    """Against the least share that is still usual: of a loss of about the tolerance, and of a gross one."""
    chance = 2 * np.sqrt((usual_rows - usual_labels).clip(0) + 1)
    usual = (usual_labels - chance) / usual_rows.clip(1)
    stated = 1 if monitor.min_labelled_share is None else monitor.min_labelled_share
    least = np.minimum(_least_share(usual, tolerance / 4), stated).clip(1e-9)
    losses = np.stack([np.maximum(0.75 * tolerance, np.minimum(least, 1 - least) / 5), _GROSS_LOSS * least])
    after_loss = np.maximum(least - losses, least / 2)
    ratio: Floats = n_labels * np.log(after_loss / least) + (n_rows - n_labels) * np.log((1 - after_loss) / (1 - least))
    return ratio


def _least_share(usual: Floats, harmless: float) -> Floats:
    """Labels that are always partial also vary more. So the unlabelled share may double, or the labelled one halve."""
    return np.maximum(usual - (1 - usual) - harmless, usual / 2)
