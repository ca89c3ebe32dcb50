"""What a detector finds, and what it carries from one run to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.metrics.arrays import Bools, Ints


@dataclass
class Episode:
    """One problem, as one detector sees it. Windows are positions, and groups are numbers.

    Every field can be written as JSON.
    """

    group: int
    onset: int
    opened: int
    resolved: int | None = None
    resolution: str | None = None
    explains: list[int] = field(default_factory=list)
    stream: int = 0  # the one with the most evidence when the group was named
    direction: int = 1  # of that stream
    gap_at_opening: float = 0.0  # how far that stream was beyond the tolerance
    opposite_streams: list[int] = field(default_factory=list)  # evidence in these would be a new fault
    peak: int = 0  # where the evidence was strongest
    peak_margin: float = 0.0
    alternatives: list[int] = field(default_factory=list)  # groups that may yet prove to be the one that drifted
    leading_peer: int | None = None  # a reference that has pulled away from most of its peers
    large_peer: int | None = None  # its reference, if that is large: without its rows the gap is unseen, not gone
    running_at_opening: list[float] = field(default_factory=list)  # the group's running sums just before
    seasons_at_opening: list[Any] = field(default_factory=list)  # season x feature: a shift's weekly pattern
    recovery_cusum: list[Any] = field(default_factory=list)  # size x stream: the evidence that the gap is gone
    reversal_cusum: list[Any] = field(default_factory=list)  # likewise: that of drift, since the gap began to go
    is_over_threshold: bool = True
    last_evidence_day: float = 0.0  # when the evidence of drift last passed its threshold or its peak
    baseline_changed: int = 0  # the last window at which another model took over
    continues: list[str] = field(default_factory=list)  # the episodes of other detectors that it has taken over

    @property
    def needs_rows_of(self) -> list[int]:
        """The groups without which it cannot be shown to be over."""
        return [self.group] if self.large_peer is None else [self.group, self.large_peer]

    def cells(self, membership: Membership) -> Bools:
        """Those whose evidence it explains."""
        if self.leading_peer is None:
            return membership.cells_of(self.group)
        return ~membership.cells_of(self.leading_peer)

    def explained_by(self, others: list["Episode"], membership: Membership) -> "Episode | None":
        """Among other detectors' episodes, the one that shows the same problem.

        There is none unless they go the same way, and touch every group that this one has found beyond the tolerance.
        """
        alike = [other for other in others if other.direction == self.direction]
        if not membership.touching(covered_cells(alike, membership))[[self.group, *self.explains]].all():
            return None
        own = membership.cells_of(self.group)
        touching = [other for other in alike if (other.cells(membership) & own).any()]
        return next((other for other in touching if other.group == self.group), touching[0])

    def resolve(self, position: int, resolution: str) -> None:
        self.resolved, self.resolution = position, resolution
        self.alternatives, self.recovery_cusum, self.reversal_cusum = [], [], []

    def renumbered(self, number: Ints) -> "Episode":
        return replace(
            self,
            group=int(number[self.group]),
            explains=number[self.explains].tolist(),
            alternatives=number[self.alternatives].tolist(),
            large_peer=None if self.large_peer is None else int(number[self.large_peer]),
            leading_peer=None if self.leading_peer is None else int(number[self.leading_peer]),
        )


def covered_cells(episodes: list[Episode], membership: Membership) -> Bools:
    covered = np.zeros(membership.n_cells, bool)
    for episode in episodes:
        covered |= episode.cells(membership)
    return covered


def still_open(episodes: list[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.resolved is None]


@dataclass(frozen=True)
class WatcherState:
    """The first axis of each array runs over cells or groups. One that has had no rows yet is all zeros."""

    by_cell: Mapping[str, NDArray[Any]]
    by_group: Mapping[str, NDArray[Any]]


class Watcher(Protocol):
    """Anything that finds episodes window by window."""

    check: str
    lists: tuple[str, ...]  # the list columns of group_totals that it reads
    episodes: list[Episode]

    def feed(self, block: WindowBlock) -> None: ...

    def state(self) -> WatcherState: ...

    def restore(self, state: WatcherState, episodes: list[Episode]) -> None: ...
