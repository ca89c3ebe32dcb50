"""The watch `early_calibration`: its incidents, from the stored vintages and the incidents of calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from math import inf

from fairmon.auditing.pooling.reading import between
from fairmon.config import Monitor
from fairmon.config.declaration import Invalidates, settings_behind
from fairmon.config.watch import EARLY_CALIBRATION
from fairmon.incidents.calendar import window_of
from fairmon.incidents.checkpoints import digest
from fairmon.incidents.early.evidence import LEAST_SHARE
from fairmon.incidents.early.feed import USUAL_STEPS
from fairmon.incidents.early.replay import EarlyWarning, ProvenGap, Replay
from fairmon.incidents.early.state import MOST_CELLS, Limit, WatchState, save_state, stored_state
from fairmon.incidents.early.steps import Steps, has_vintages
from fairmon.incidents.early.vintage_curves import vintage_curves
from fairmon.incidents.early.vintages import Vintages, read_vintages
from fairmon.incidents.incident import MERGED, Incident
from fairmon.metrics.intervals import Z99
from fairmon.sql import literal, literals
from fairmon.store.private import Store

_CURVES = "vintage_curves"
_SIGNS = {"above": (1,), "below": (-1,)}
# It is worth saying when the groups with no curve have this share of the young rows.
_NOTABLE_SHARE = 0.05


def early_warnings(
    store: Store,
    monitor: Monitor,
    stored: Sequence[Incident],
    detected: Sequence[Incident],
    changed_from: datetime | None,
    now: datetime,
) -> list[Incident]:
    """`detected` are the other detectors' incidents. Steps before `changed_from` need not be judged again."""
    before = stored_state(store)
    if not (monitor.watch.early_calibration and has_vintages(monitor)):
        if before:
            store.clear(_CURVES)
            save_state(store, None)
        return []
    steps, stored = Steps.of(monitor), [incident for incident in stored if incident.resolution != MERGED]
    settings = digest([monitor.tolerances, settings_behind(Invalidates.DETECTORS, monitor)])
    own = f"own(vintage_totals) WHERE attributes = {literals(monitor.key_attributes)}"
    # Time goes by the labels, so that a log which is read as history is not taken for one whose labels have stopped.
    ((oldest, reach, n_cells),) = store.tuples(
        f"SELECT min(window_start), max(list_max([t FOR t IN known_at IF t <= {literal(now)}])), "
        f"count(DISTINCT group_values) FROM {own}"
    )
    if reach is None or n_cells > MOST_CELLS:
        store.clear(_CURVES)
        save_state(store, WatchState(settings, None, "no curve" if reach is None else "too many cells"))
        return []
    origin, last = steps.number(oldest), min(steps.number(reach), steps.number(now) - 1)
    start = origin
    if before and before.settings == settings and before.last_step is not None:
        if changed_from is None and before.last_step == last:
            return stored
        start = max(origin, min(before.last_step, last, steps.number(changed_from or now)))
    for incident in sorted(stored, key=lambda incident: incident.opened_window, reverse=True):
        if incident.resolved_window is None or steps.number(incident.resolved_window) >= start:
            start = min(start, steps.number(incident.opened_window))
    kept = [incident for incident in stored if steps.number(incident.opened_window) < start]

    # Far enough back for the curve in use at the start, and for the feed's habits behind that curve.
    first = max(origin, start - steps.fewest_vintages - steps.most_vintages - 2 * steps.n_ages - USUAL_STEPS)
    store.clear(_CURVES)
    if not store.value(f"SELECT 1 FROM {own} AND {between(steps.start(first), steps.start(last + 1))} LIMIT 1"):
        save_state(store, WatchState(settings, last, "no curve"))
        return kept
    vintages = read_vintages(store, monitor, first, last)
    earlier = list(_as_warnings(kept, vintages))
    event = None if monitor.missing_label is None else 1 - monitor.missing_label
    budget = monitor.watch.early_false_alarms_per_year
    replay = Replay(vintages, origin - first, event, budget, list(_proven(detected, vintages)), earlier)
    replay.run(max(start - first, 0))
    if replay.curve:
        store.write(_CURVES, vintage_curves(vintages, replay.curve, [warning.group for warning in replay.warnings]))
    save_state(store, WatchState(settings, last, _limit(replay)))
    return [*kept, *(_incident(store, monitor, vintages, warning) for warning in replay.warnings[len(earlier) :])]


def _limit(replay: Replay) -> Limit | None:
    if (curve := replay.curve) is None:
        return "no curve"
    young = replay.vintages.weight[..., -replay.vintages.steps.n_ages :].sum(axis=(1, 2))
    if (curve.share * curve.n_events).sum() < LEAST_SHARE * curve.n_events.sum():
        return "nothing early"
    return "some groups" if young[~curve.is_known].sum() > _NOTABLE_SHARE * young.sum() else None


def _group_numbers(vintages: Vintages) -> dict[str, int]:
    return {name: group for group, name in enumerate(vintages.membership.groups.names)}


def _proven(detected: Sequence[Incident], vintages: Vintages) -> Iterator[ProvenGap]:
    steps, number = vintages.steps, _group_numbers(vintages)
    offset = steps.n_ages - vintages.first
    for incident in detected:
        if incident.check_name == "calibration" and incident.group in number:
            yield ProvenGap(
                group=number[incident.group],
                signs=_SIGNS.get(incident.direction or "", (1, -1)),
                shown=steps.number(incident.opened_window) + offset,
                over=steps.number(incident.resolved_window) + offset if incident.resolved_window else inf,
                explains=[number[name] for name in incident.explains if name in number],
            )


def _as_warnings(ended: Sequence[Incident], vintages: Vintages) -> Iterator[EarlyWarning]:
    number = _group_numbers(vintages)
    for incident in ended:
        if incident.group in number and incident.resolved_window:
            times = (incident.onset_window, incident.opened_window, incident.resolved_window)
            onset, opened, over = (vintages.steps.number(time) - vintages.first for time in times)
            sign = 1 if incident.direction == "above" else -1
            yield EarlyWarning(number[incident.group], sign, onset, opened, over, incident.resolution)


def _incident(store: Store, monitor: Monitor, vintages: Vintages, warning: EarlyWarning) -> Incident:
    steps, groups, figures = vintages.steps, vintages.membership.groups, warning.figures

    def start(position: int) -> datetime:
        return steps.start(vintages.first + position)

    def last_window(position: int) -> datetime:
        return window_of(start(position + 1) - datetime.resolution, monitor)

    # Most of the evidence is from the older vintages.
    older = between(start(warning.onset), start((warning.onset + warning.opened) // 2 + 1))
    version = store.value(
        f"SELECT model_version FROM own(window_totals) WHERE {older} GROUP BY 1 ORDER BY sum(n_rows) DESC, 1 LIMIT 1"
    )
    attributes, values = groups.keys[warning.group]
    # Labels that come sooner can project a rate beyond 0 or 1.
    widest = 1 - figures.mean_score if warning.sign > 0 else figures.mean_score
    low, gap, high = (min(max(figures.gap + z * figures.error, 0), widest) for z in (-Z99, 0, Z99))
    incident = Incident(
        kind="early",
        check_name=EARLY_CALIBRATION,
        attributes=attributes,
        group_values=values,
        onset_window=window_of(start(warning.onset), monitor),
        opened_window=last_window(warning.opened),
        resolved_window=None if warning.ended is None else last_window(warning.ended),
        resolution=warning.resolution,
        direction="above" if warning.sign > 0 else "below",
        observed=gap,
        observed_low=low,
        observed_high=high,
        group_rate=min(max(figures.mean_score + warning.sign * figures.gap, 0), 1),
        compared_rate=figures.mean_score,
        tolerance=figures.tolerance,
        n_people=figures.n_people,
        explains=[groups.names[group] for group in sorted(warning.explains - {warning.group})],
    )
    return replace(incident, model_version=version, model_versions=[version]) if version else incident
