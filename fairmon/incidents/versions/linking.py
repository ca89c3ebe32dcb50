"""One problem from the episodes that show it in several lanes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.replay import Replay
from fairmon.incidents.versions.handover import episode_key
from fairmon.incidents.versions.lanes import VersionWindow

# A version's lane with no more windows than this only saw one version hand over to the next.
_HANDOVER_WINDOWS = 2


@dataclass(frozen=True, eq=False)
class Sighting:
    """An episode, with the times of its lane."""

    episode: Episode
    replay: Replay
    is_main: bool
    key: str
    handed_over: datetime | None

    @property
    def onset(self) -> datetime:
        return self.replay.lane.starts[self.episode.onset]

    @property
    def opened(self) -> datetime:
        return self.replay.lane.starts[self.episode.opened]

    @property
    def ended(self) -> datetime:
        """`datetime.max` while it is open."""
        if self.episode.resolved is None:
            return self.handed_over or datetime.max
        return self.replay.lane.starts[self.episode.resolved]

    @property
    def windows(self) -> list[list[VersionWindow]]:
        """From its onset to its height, or to the end while it is open."""
        stop = None if self.episode.resolved is None else max(self.episode.peak, self.episode.baseline_changed) + 1
        return self.replay.lane.windows[self.episode.onset : stop]


@dataclass(frozen=True)
class LinkedEpisodes:
    sightings: list[Sighting]  # in the order in which they opened

    @property
    def last(self) -> Sighting:
        """The one whose end is the problem's."""
        return max(self.sightings, key=lambda s: (s.ended, s.handed_over is None, s.is_main))

    @property
    def clearest(self) -> Sighting:
        """The one to take figures from. A version's own rows show its fault undiluted."""
        current = [sighting for sighting in self.sightings if sighting.ended == datetime.max] or self.sightings
        undiluted = (s for s in current if not s.is_main and len(s.replay.lane.starts) > _HANDOVER_WINDOWS)
        return next(undiluted, current[0])

    def versions_by_window(self) -> dict[datetime, list[str]]:
        """In order of time, and each window's largest first. Where lanes of single versions show it, only those."""
        pooled: dict[datetime, list[str]] = {}
        single: dict[datetime, list[str]] = {}
        for sighting in self.sightings:
            for window in sighting.windows:
                found = (pooled if sighting.is_main else single).setdefault(window[0].window_start, [])
                found += [part.model_version for part in window]
        return dict(sorted((pooled | single).items()))


def problems(check: str, main: Replay, versions: Sequence[Replay]) -> list[LinkedEpisodes]:
    sightings = []
    for replay in [main, *versions]:
        following = main.lane.position(replay.lane.starts[-1] + datetime.resolution)
        handed_over = main.lane.starts[following] if following < len(main.lane.starts) else None
        for number, episode in enumerate(replay.episodes.get(check, [])):
            key = episode_key(replay.lane, number)
            sightings.append(Sighting(episode, replay, replay is main, key, None if episode.resolved else handed_over))

    linked: list[list[Sighting]] = []
    for sighting in sorted(sightings, key=lambda sighting: sighting.opened):
        same = [members for members in linked if any(_hands_over(sighting, other) for other in members)]
        same = same or _showing_the_same(sighting, linked)
        linked = [members for members in linked if members not in same]
        linked.append(sorted([*(other for members in same for other in members), sighting], key=lambda s: s.opened))
    return [LinkedEpisodes(members) for members in linked]


def _hands_over(one: Sighting, other: Sighting) -> bool:
    return one.key in other.episode.continues or other.key in one.episode.continues


def _showing_the_same(new: Sighting, linked: list[list[Sighting]]) -> list[list[Sighting]]:
    """The open problem that explains it, if any. Two episodes of one lane are two problems."""
    candidates = []
    for members in linked:
        ongoing = [sighting for sighting in members if sighting.ended >= new.opened]
        if all(sighting.replay is not new.replay for sighting in ongoing):
            candidates += [(sighting.episode, members) for sighting in ongoing]
    cause = new.episode.explained_by([episode for episode, _ in candidates], new.replay.history.membership)
    return [members for episode, members in candidates if episode is cause]
