"""The watch `input_shift`: its incidents."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.inputs import watched_inputs
from fairmon.config.watch import INPUT_SHIFT
from fairmon.incidents.incident import MERGED, NO_LONGER_WATCHED, RECOVERED, Incident
from fairmon.incidents.inputs.coverage import Coverage, InputCoverage
from fairmon.incidents.inputs.episode import InputEpisode
from fairmon.incidents.inputs.history import InputHistory
from fairmon.incidents.inputs.memory import recall, remember
from fairmon.incidents.inputs.rules import Rules
from fairmon.incidents.inputs.waiting import FeatureArrivals, first_unfinished
from fairmon.incidents.inputs.watcher import InputWatcher
from fairmon.metrics.intervals import Z99
from fairmon.store.private import Store


def input_shifts(store: Store, monitor: Monitor, stored: Sequence[Incident], now: datetime) -> list[Incident]:
    names = watched_inputs(monitor)
    found = [_unwatched(old, store) for old in stored if old.column_name not in names and old.resolution != MERGED]
    coverage = dict.fromkeys(names, Coverage.NO_BASELINE)
    if names and (history := InputHistory(store, monitor)).starts:
        rules, arrivals = Rules.of(monitor), FeatureArrivals.of(store, monitor)
        arrivals.remember(store)
        stop = history.position(min(first_unfinished(monitor, now), arrivals.first_awaited or datetime.max))
        true_until, episodes = recall(store, settings := repr((rules, names, monitor.families)))
        for name in names if stop else ():
            watcher = InputWatcher(history, name, rules, episodes.get(name, []))
            watcher.advance(history.position(true_until), stop)
            episodes[name] = watcher.episodes
            found += [_incident(store, history, watcher, episode, stop - 1) for episode in watcher.episodes]
            coverage[name] = watcher.coverage if history.is_logged(name, stop - 1) else Coverage.NOT_LOGGED
        remember(store, settings, history.starts[stop - 1] + datetime.resolution if stop else datetime.min, episodes)
    store.clear("input_coverage")
    store.write("input_coverage", [InputCoverage(name, str(each)) for name, each in coverage.items()])
    # Two faults of one input can overlap, and each must keep its own id.
    ids = {_identity(old): old.incident_id for old in stored}
    return [replace(new, incident_id=new.incident_id or ids.get(_identity(new), "")) for new in found]


def _incident(store: Store, history: InputHistory, watcher: InputWatcher, episode: InputEpisode, last: int) -> Incident:
    current = watcher.current_figures(episode, last) if episode.resolved is None else episode.figures
    figures, starts = current or episode.figures, history.starts
    versions = store.tuples(
        f"SELECT model_version FROM own(input_cells) WHERE window_start BETWEEN '{starts[episode.opened]}' "
        f"AND '{starts[episode.resolved or last]}' GROUP BY 1 ORDER BY min(window_start), 1"
    )
    return Incident(
        model_version=versions[0][0],
        model_versions=[version for (version,) in versions],
        kind="input",
        check_name=INPUT_SHIFT,
        column_name=watcher.feature,
        metric=episode.kind.name.lower(),
        attributes=episode.attributes,
        group_values=episode.group_values,
        onset_window=starts[episode.onset],
        opened_window=starts[episode.opened],
        resolved_window=None if episode.resolved is None else starts[episode.resolved],
        resolution=None if episode.resolved is None else RECOVERED,
        awaiting_evidence=None if current else "no rows",
        direction="above",
        observed=figures.size,
        observed_low=figures.size - Z99 * figures.error,
        observed_high=min(figures.size + Z99 * figures.error, 1),
        group_rate=figures.share,
        compared_rate=figures.expected,
        tolerance=watcher.rules.tolerance,
        n_people=figures.n_people,
    )


def _unwatched(old: Incident, store: Store) -> Incident:
    if old.resolved_window:
        return old
    newest = store.value("SELECT max(window_start) FROM own(window_totals)")
    return replace(old, resolved_window=newest, resolution=NO_LONGER_WATCHED, awaiting_evidence=None)


def _identity(incident: Incident) -> tuple[object, ...]:
    return incident.column_name, incident.group, incident.opened_window, incident.metric == "missing"
