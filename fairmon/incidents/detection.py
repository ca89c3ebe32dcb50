"""The incidents that the stored totals show. The order of arrival can delay one, but never changes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial

import numpy as np

from fairmon.config import Monitor
from fairmon.config.watch import GROUP_VANISHED, PREDICTION_SHIFT
from fairmon.incidents.accepted_shifts import accepted_shifts, cut_short, lane_during, new_within
from fairmon.incidents.baselines import MissingBaseline
from fairmon.incidents.checkpoints import Checkpoints
from fairmon.incidents.drift.absence import Absence
from fairmon.incidents.drift.block import EVERYONE
from fairmon.incidents.drift.detector import Detector
from fairmon.incidents.drift.episode import Watcher
from fairmon.incidents.drift.shift import ShiftSignal
from fairmon.incidents.drift.shift_detector import ShiftDetector
from fairmon.incidents.drift.watchers import detector_of, signals_of
from fairmon.incidents.figures import with_current_figures, with_figures_at_height
from fairmon.incidents.history import History, Population, stored_cells
from fairmon.incidents.incident import MERGED, Incident
from fairmon.incidents.late_rows import LateRows
from fairmon.incidents.replay import Event, Replay
from fairmon.incidents.versions.handover import handovers, model_changes
from fairmon.incidents.versions.lanes import (
    MAIN_LANE,
    Lane,
    Stretch,
    canary_series,
    main_lane,
    series_lane,
    version_lanes,
)
from fairmon.incidents.versions.linking import LinkedEpisodes, problems
from fairmon.incidents.versions.models import ModelChange, leading_model_lane
from fairmon.incidents.versions.remedies import remedies
from fairmon.sql import literal
from fairmon.store.private import Store
from fairmon.store.tables import NO_VERSION


def detect(
    store: Store, monitor: Monitor, stored: Sequence[Incident], changed_from: datetime | None, now: datetime
) -> list[Incident]:
    """`stored` are those that it found last time. Unless nothing has changed, the result has no ids."""
    checkpoints, main = Checkpoints(store, monitor, changed_from), main_lane(store)
    late_rows, accepted = LateRows(store, monitor, main, now), accepted_shifts(store, stored)
    ids = " ".join(shift.incident_id for shift in accepted)
    is_newly_accepted = ids and store.replace_setting(store.of_class("accepted shifts"), ids) != ids
    if checkpoints.are_current and not late_rows.is_holding and not is_newly_accepted:
        return [incident for incident in stored if incident.resolution != MERGED]
    store.clear("missing_baselines")

    @cache
    def found_before(end: datetime) -> list[Incident]:
        lane = main.narrowed(MAIN_LANE, [Stretch(datetime.min, end - datetime.resolution)])
        return _Detection(store, monitor, checkpoints, lane, stored).incidents(accepted) if lane.windows else []

    found = late_rows.settled(found_before(datetime.max), stored, found_before) if main.windows else []
    checkpoints.drop_the_rest()
    return found


class _Detection:
    def __init__(
        self, store: Store, monitor: Monitor, checkpoints: Checkpoints, main: Lane, stored: Sequence[Incident]
    ) -> None:
        self.store, self.monitor, self.checkpoints, self.main = store, monitor, checkpoints, main
        self.past = {_identity(incident): incident for incident in stored if incident.resolved_window}
        seen = checkpoints.latest(MAIN_LANE)
        unseen = f"window_start > {literal(seen.window_start)}" if seen else "true"
        cells = [*(checkpoints.cells(seen) if seen else []), *stored_cells(store, monitor, unseen)]
        self.population = Population.of(cells, monitor)
        self.signals = {signal.check: signal for signal in signals_of(monitor, self.population.membership.groups)}
        self.versions = [self._replay(self._history(lane), checks) for lane, checks in self._lanes() if checks]

    def _lanes(self) -> Iterator[tuple[Lane, list[str]]]:
        """A canary that is rebuilt under new names keeps one lane, but each build may be a model with other scores."""
        lanes = list(version_lanes(self.main))
        rebuilt = canary_series(self.main, lanes)
        builds = {lane.name for series in rebuilt for lane in series}
        for lane in lanes:
            yield lane, [check for check in self.signals if check == PREDICTION_SHIFT or lane.name not in builds]
        for series in rebuilt:
            yield series_lane(self.main, series), [check for check in self.signals if check != PREDICTION_SHIFT]

    def incidents(self, accepted: Sequence[Incident]) -> list[Incident]:
        checks = [*self.signals, *([GROUP_VANISHED] if self.monitor.watch.group_vanished else [])]
        shift, history = self.signals.get(PREDICTION_SHIFT), self._history(self.main)
        changes: list[ModelChange] = []
        if isinstance(shift, ShiftSignal) and len(self.main.last_positions) > 1:
            checks.remove(PREDICTION_SHIFT)
            main = self._following_versions(history, checks)
            lane, changes = leading_model_lane(self.store, self.main, shift)
            history = self._history(lane)
            events = [*model_changes(history, changes), *remedies(history, main)]
            replay_of = dict.fromkeys(checks, main)
            replay_of[PREDICTION_SHIFT] = self._following_versions(history, [PREDICTION_SHIFT], events)
        else:
            replay_of = dict.fromkeys(checks, self._following_versions(history, checks))
        found = [
            self._incident(check, problem)
            for check, replay in replay_of.items()
            for problem in problems(check, replay, self.versions)
        ]
        if shift:
            self._note_missing_baselines(replay_of[PREDICTION_SHIFT].watchers[PREDICTION_SHIFT])
            for old in accepted:
                if same := [new for new in found if new.overlaps(old) and new.group == old.group]:
                    current = replace(same[-1], incident_id=old.incident_id)
                    found += new_within(current, list(self._since(current, history.lane, changes)), found)
        return found

    def _since(self, shift: Incident, lane: Lane, changes: list[ModelChange]) -> Iterator[Incident]:
        """The shifts away from a shift's own level. Whenever its whole group moves again, that is the level."""
        first: datetime | None = shift.opened_window
        while first and (during := lane_during(shift, lane, first)).starts:
            history, checks = self._history(during), [PREDICTION_SHIFT]
            later = [change for change in changes if first < change.window <= during.starts[-1]]
            replay = self._replay(history, checks, list(model_changes(history, later)))
            found = [self._incident(PREDICTION_SHIFT, problem) for problem in problems(PREDICTION_SHIFT, replay, [])]
            first = min((new.opened_window for new in found if shift.is_within(new)), default=None)
            yield from (cut_short(new, first) for new in found if new.opened_window < (first or datetime.max))

    def _history(self, lane: Lane) -> History:
        return History(self.store, self.monitor, lane, self.population)

    def _replay(self, history: History, checks: list[str], events: Sequence[Event] = ()) -> Replay:
        return Replay(history, self.checkpoints, checks, partial(self._watchers, checks), events)

    def _following_versions(self, history: History, checks: list[str], events: Sequence[Event] = ()) -> Replay:
        """A lane that takes over what the lanes of single versions leave open."""
        taken_over = [event for version in self.versions for event in handovers(version, history.lane, checks)]
        return self._replay(history, checks, [*events, *taken_over])

    def _watchers(self, checks: list[str]) -> list[Watcher]:
        membership = self.population.membership
        detectors = [detector_of(self.signals[check], membership) for check in checks if check in self.signals]
        return [*detectors, Absence(self.monitor, membership)] if GROUP_VANISHED in checks else [*detectors]

    def _incident(self, check: str, problem: LinkedEpisodes) -> Incident:
        clearest, last, signal = problem.clearest, problem.last, self.signals.get(check)
        episode, replay, groups = clearest.episode, clearest.replay, self.population.membership.groups
        opened, versions = problem.sightings[0].opened, problem.versions_by_window() if signal else {}
        attributes, values = groups.keys[episode.group]
        incident = Incident(
            model_version=versions[opened][0] if signal else NO_VERSION,
            model_versions=list(dict.fromkeys(version for found in versions.values() for version in found)),
            kind=signal.kind if signal else "silence",
            check_name=check,
            class_name=self.monitor.class_name,
            attributes=attributes,
            group_values=values,
            onset_window=min(sighting.onset for sighting in problem.sightings),
            opened_window=opened,
            resolved_window=None if last.ended == datetime.max else last.ended,
            resolution=last.episode.resolution,
            explains=[groups.names[group] for group in episode.explains if group != episode.group],
        )
        if signal is None:
            return incident
        if incident.resolved_window is None:
            detector = replay.watchers[check]
            assert isinstance(detector, Detector)
            return with_current_figures(incident, episode, detector, replay.history)
        is_unchanged = (episode.resolved or episode.peak) < replay.first_unseen
        if is_unchanged and (past := self.past.get(_identity(incident))):
            return replace(past, incident_id="")
        return with_figures_at_height(incident, episode, signal, replay.history)

    def _note_missing_baselines(self, detector: Watcher) -> None:
        assert isinstance(detector, ShiftDetector)
        membership = self.population.membership
        is_missing = detector.signal.lacks_baseline(membership.total(detector.running))
        is_missing[EVERYONE] |= detector.signal.is_in_first_week(detector.running)
        missing = [MissingBaseline(*membership.groups.keys[group]) for group in np.flatnonzero(is_missing)]
        self.store.clear("missing_baselines")
        self.store.write("missing_baselines", missing)


def _identity(incident: Incident) -> tuple[object, ...]:
    times = (incident.onset_window, incident.opened_window, incident.resolved_window)
    return (incident.check_name, incident.group, incident.resolution, *incident.model_versions, *times)
