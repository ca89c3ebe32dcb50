"""Each group's estimated error rates, for windows that await labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.clock import window_step
from fairmon.config.performance import estimable_metrics
from fairmon.engines.stored.parts import PART_COLUMNS, Part, numbered
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.performance import PREFIX
from fairmon.metrics.performance.calibrator import fit_calibrator
from fairmon.metrics.performance.expected import expected_performance
from fairmon.metrics.performance.habits import order_within_bins
from fairmon.monitor import score_totals
from fairmon.monitor.performance_history import History, Window, histories
from fairmon.monitor.provenance import next_run_id
from fairmon.monitor.score_totals import StoredScores, clear_windows
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literals, query
from fairmon.store.held_windows import HELD_WINDOWS
from fairmon.store.private import Store
from fairmon.text import fingerprint

_TABLES = ("performance_windows", "performance_estimates")
_WINDOWS_AT_ONCE = 100
# More would be noise, and would take several times the space.
_DECIMALS = 5
_Fit = tuple[History, list[Window]]


def update_performance_estimates(store: Store, stored: StoredRows, changed: Collection[Part]) -> None:
    """After a run has computed or removed these windows. Estimates whose rows and history are as they were stay."""
    if not changed:
        return
    monitor, made_from = stored.monitor, _stored_bases(store)
    if not score_totals.is_kept(monitor):
        clear_windows(store, score_totals.TABLE, changed)
    plan, digests = _plan(store, stored) if _may_await_labels(store, monitor) else ({}, {})
    bases = {w.part: fingerprint(digests.get(w.part), h.identity) if h else "" for w, h in plan.items()}
    for table in _TABLES:
        clear_windows(store, table, [part for part, basis in made_from.items() if bases.get(part) != basis])
    if not (due := {w: history for w, history in plan.items() if made_from.get(w.part) != bases[w.part]}):
        return
    run_id = next_run_id(store)
    rows = (w.part._asdict() | _described(h) | {"run_id": run_id, "basis": bases[w.part]} for w, h in due.items())
    store.write("performance_windows", rows)
    names = literals(PREFIX + name for name in estimable_metrics(monitor))
    for fits in _in_batches(due):
        if found := list(_estimates(store, monitor, fits)):
            store.register("new_estimates", pa.concat_tables(found))
            store.append_query("performance_estimates", f"SELECT *, {names} AS metric FROM new_estimates")
    store.unregister("new_estimates")


def _stored_bases(store: Store) -> dict[Part, str]:
    found = store.tuples(f"SELECT {PART_COLUMNS}, basis FROM own(performance_windows)")
    return {Part(*part): basis for *part, basis in found}


def _may_await_labels(store: Store, monitor: Monitor) -> bool:
    waiting = "SELECT 1 FROM own(window_totals) WHERE NOT mature LIMIT 1"
    return bool(estimable_metrics(monitor) and (monitor.delay is not None or store.value(waiting)))


def _plan(store: Store, stored: StoredRows) -> tuple[dict[Window, History | None], dict[Part, int]]:
    """Each window's history, and the digests of the score totals. Any that these need and lack are summed first."""
    if (monitor := stored.monitor).raw_score:
        score_totals.follow_scales(store)
    digests = score_totals.digests(store)
    listed = store.tuples(query("windows_to_estimate", step=window_step(monitor), held=HELD_WINDOWS))
    windows = [Window(part, *row[2:-1]) for row in listed if (part := Part(*row[:2])) in digests or not row[-1]]
    plan: dict[Window, History | None] = {}
    for _, of_version in groupby(windows, lambda window: window.part.model_version):
        plan.update(histories(list(of_version), monitor))
    distinct = {id(history): history for history in plan.values() if history}.values()
    needed = {window for window in plan if plan[window]}.union(*(history.windows for history in distinct))
    if lacking := [window for window in needed if window.part not in digests]:
        n_rows, complete = {w.part: w.n_rows for w in lacking}, {w.part: w.labels_complete for w in lacking}
        score_totals.fill(store, stored, n_rows, complete)
        digests = score_totals.digests(store)
    return plan, digests


def _described(history: History | None) -> dict[str, object]:
    return {
        "first_window": history and history.windows[0].part.window_start,
        "last_window": history and history.windows[-1].part.window_start,
        "n_labelled": history and history.n_labelled,
    }


def _in_batches(plan: Mapping[Window, History | None]) -> Iterator[Sequence[_Fit]]:
    """Each batch is of one model version, and reads not much more than twice the windows of one history."""
    batch: list[_Fit] = []
    for (version, history), planned in groupby(plan.items(), lambda item: (item[0].part.model_version, item[1])):
        if history is None:
            continue
        is_full = sum(len(windows) for _, windows in batch) >= max(len(history.windows), _WINDOWS_AT_ONCE)
        if batch and (is_full or batch[0][1][0].part.model_version != version):
            yield batch
            batch = []
        batch.append((history, [window for window, _ in planned]))
    if batch:
        yield batch


def _estimates(store: Store, monitor: Monitor, fits: Sequence[_Fit]) -> Iterator[pa.Table]:
    parts = sorted({window.part for history, windows in fits for window in (*history.windows, *windows)})
    scores = StoredScores.read(store, monitor, parts[0].model_version, [part.window_start for part in parts])
    groups, days, metrics = scores.groups, scores.days, estimable_metrics(monitor)
    number, keys = {part: k for k, part in enumerate(parts)}, numbered(parts, [None] * len(parts))
    attributes, values = (pa.array(each, pa.list_(pa.string())) for each in zip(*groups.keys, strict=True))
    kinds = {"probabilities": monitor.has_probabilities, "logged_decisions": monitor.decision is not None}
    for history, windows in fits:
        earlier, own = (np.array([number[window.part] for window in each]) for each in (history.windows, windows))
        wanted, labelled = np.zeros(scores.n_people.shape, bool), scores.of_windows(earlier, mature=True)
        wanted[own] = scores.n_people[own] >= FEWEST_PEOPLE
        if not (wanted.any() and labelled.labelled.any()):
            continue
        calibrator = fit_calibrator(labelled, groups, days, **kinds)
        rows, within_bins = scores.of_windows(own), order_within_bins(scores.of_windows(earlier), scores.real_auc)
        value, low, high = expected_performance(
            calibrator, rows, groups, days, wanted, metrics, within_bins=within_bins, reweighted=bool(monitor.treated)
        )
        window, group = np.nonzero(wanted)
        columns = {name: keys[name].take(window) for name in Part._fields}
        columns |= {"attributes": attributes.take(group), "group_values": values.take(group)}
        for name, figures in {"value": value, "ci_low": low, "ci_high": high}.items():
            flat = pa.array(figures.round(_DECIMALS).ravel(), from_pandas=True)
            columns[name] = pa.FixedSizeListArray.from_arrays(flat, len(metrics))
        yield pa.table(columns | {"n": scores.n_rows[wanted]})
