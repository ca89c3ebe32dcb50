"""What a detector finds, and what it carries from one run to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from numpy.typing import NDArray

from fairmon.incidents.drift.block import Block
from fairmon.metrics.arrays import Ints


@dataclass
class Episode:
    """One problem. Windows are positions, and groups are numbers. Every field can be written as JSON."""

    group: int
    onset: int
    opened: int
    resolved: int | None = None
    explains: list[int] = field(default_factory=list)
    peak: int = 0  # where the evidence was strongest
    peak_strength: float = 0.0
    rivals: list[int] = field(default_factory=list)  # groups that may yet prove to be the one that drifted
    ahead: int | None = None  # a reference that has pulled away from most of its peers
    memory: list[float] = field(default_factory=list)  # the signal's memory of the group, just before the opening
    credit: list[Any] = field(default_factory=list)  # size x stream: the evidence that the group has recovered
    is_beyond: bool = True  # whether the evidence of drift is above its threshold
    stirred: float = 0.0  # the day on which that evidence last passed its threshold or its peak

    def renumbered(self, number: Ints) -> "Episode":
        return replace(
            self,
            group=int(number[self.group]),
            explains=number[self.explains].tolist(),
            rivals=number[self.rivals].tolist(),
            ahead=None if self.ahead is None else int(number[self.ahead]),
        )


@dataclass(frozen=True)
class State:
    """The first axis of each array runs over cells or groups. One that has had no rows yet is all zeros."""

    by_cell: Mapping[str, NDArray[Any]]
    by_group: Mapping[str, NDArray[Any]]
    episodes: list[Episode]  # the open ones


class Watcher(Protocol):
    """Anything that finds episodes window by window."""

    check: str
    columns: tuple[str, ...]  # of group_totals
    episodes: list[Episode]

    def feed(self, block: Block) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...
