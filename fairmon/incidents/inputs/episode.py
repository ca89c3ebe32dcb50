"""One fault of one input for one group."""

from dataclasses import dataclass

from fairmon.metrics.fault_kinds import FaultKind
from fairmon.metrics.groups import GroupKey


@dataclass(frozen=True)
class Figures:
    share: float
    expected: float
    error: float
    n_people: int

    @property
    def size(self) -> float:
        return self.share - self.expected


@dataclass
class InputEpisode:
    """Its times are positions among the steps."""

    attributes: list[str]
    group_values: list[str | None]
    kind: FaultKind
    block: int  # the first step that had the baseline which it left
    onset: int
    opened: int
    figures: Figures  # as it began
    resolved: int | None = None

    @property
    def group(self) -> GroupKey:
        return self.attributes, self.group_values

    @property
    def is_about_values(self) -> bool:
        return self.kind != FaultKind.MISSING

    def was_open(self, step: int) -> bool:
        """As that step came."""
        return self.opened < step and (self.resolved is None or step <= self.resolved)
