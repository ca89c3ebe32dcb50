"""An incident, as it is stored and published. This module is light on imports."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from fairmon.errors import InputError, suggestion
from fairmon.metrics.groups import group_name
from fairmon.metrics.segments import in_segment, segment_name
from fairmon.store.tables import NO_VERSION, MonitorTables

Kind = Literal["scores", "parity", "silence", "shift", "input", "suite", "early"]
# The order in which to tell them. A log that has stopped hides everything else, a broken input causes the rest,
# and a shift shows no harm by itself.
KIND_ORDER: dict[Kind, int] = {"silence": 0, "input": 1, "suite": 2, "scores": 3, "parity": 3, "early": 4, "shift": 5}
# Why an open incident has no current evidence either way.
Awaited = Literal["new version", "no rows", "lost rows", "held rows", "no labels"]

# The resolutions that rest on evidence that the problem has gone.
RECOVERED, RETURNED, RESUMED = "recovered", "returned", "resumed"
# Those that are no all-clear.
SUPERSEDED, MERGED, MODEL_REPLACED, NO_LONGER_WATCHED = "superseded", "merged", "model replaced", "no longer watched"
OUT_OF_REACH, MOVED_AGAIN = "out of reach", "moved again"
# How an early warning ends once the labels are in: an incident of calibration goes on, or they show no such gap.
CONFIRMED, NOT_CONFIRMED = "confirmed", "not confirmed"
UNPROVEN = "unproven"  # or they show neither, which is no all-clear
# How the first release ended an incident whose model version had stopped, with no evidence.
VERSION_STOPPED = "version stopped"

_SHORTEST_PREFIX = 4


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A row of the table `incidents`. See docs/reference/tables.md for each column."""

    incident_id: str = ""
    model_version: str = NO_VERSION  # the one under which it opened
    model_versions: list[str] = field(default_factory=list)  # all that it spans, oldest first
    kind: Kind
    check_name: str
    attributes: list[str] = field(default_factory=list)
    group_values: list[str | None] = field(default_factory=list)
    onset_window: datetime
    opened_window: datetime
    resolved_window: datetime | None = None
    resolution: str | None = None
    awaiting_evidence: Awaited | None = None
    metric: str | None = None
    direction: str | None = None
    score_low: float | None = None
    score_high: float | None = None
    reference: str | None = None
    # The size of the gap over recent evidence, with its 99% interval. Silence has none.
    observed: float | None = None
    observed_low: float | None = None
    observed_high: float | None = None
    # The two rates behind it: the group's, and its reference's, its baseline's or the one that its scores predict.
    group_rate: float | None = None
    compared_rate: float | None = None
    is_ratio: bool = False
    tolerance: float | None = None
    n_people: int = 0  # behind the figures; with a reference, the smaller side
    explains: list[str] = field(default_factory=list)
    class_name: str | None = None  # None too for what does not depend on the class, such as a log that has stopped
    column_name: str | None = None  # of the log, where the incident is about one
    part_of: str | None = None  # see same_fault.py

    def __post_init__(self) -> None:
        # The first release's published file has no such column.
        if not self.model_versions:
            object.__setattr__(self, "model_versions", [] if self.kind == "silence" else [self.model_version])

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)

    @property
    def segment(self) -> str | None:
        return segment_name(self.attributes, self.group_values)

    @property
    def reference_group(self) -> str | None:
        """The reference as `group` would name it."""
        return self.reference and in_segment(self.reference, self.attributes, self.group_values)

    @property
    def is_all_clear(self) -> bool:
        """Whether it has ended on evidence that the problem has gone."""
        return self.resolution in (RECOVERED, RETURNED, RESUMED, NOT_CONFIRMED)

    @property
    def fault_id(self) -> str:
        """The id that people are told, and answer."""
        return self.part_of or self.incident_id

    @property
    def is_of_data(self) -> bool:
        """Whether it is about what the model was given, and not about what it did."""
        return self.kind in ("input", "suite")

    @property
    def watch(self) -> tuple[str, str | None]:
        return self.check_name, self.column_name

    @property
    def smaller_is_worse(self) -> bool:
        """True of a ratio such as four-fifths. Where a high rate is the harm, a larger ratio is worse."""
        return self.is_ratio and self.direction == "below"

    @property
    def is_within_tolerance(self) -> bool:
        """Whether the current figure is, with or without the evidence to resolve the incident."""
        if self.observed is None or self.tolerance is None:
            return False
        return self.observed >= self.tolerance if self.smaller_is_worse else self.observed <= self.tolerance

    @property
    def severity(self) -> float:
        """How many times its tolerance the gap is. Silence comes first, since it hides everything else."""
        if self.observed is None or self.tolerance is None:
            return float("inf")
        no_gap = float(self.is_ratio)
        return abs(self.observed - no_gap) / max(abs(self.tolerance - no_gap), 1e-9)

    def overlaps(self, other: "Incident") -> bool:
        return self.class_name == other.class_name and self.is_on_same_rows(other)

    def is_on_same_rows(self, other: "Incident") -> bool:
        """Whether both are of one check, and could be about the same rows."""
        return (
            self.watch == other.watch
            and self.shares_people(other)
            and self.onset_window <= (other.resolved_window or datetime.max)
            and other.onset_window <= (self.resolved_window or datetime.max)
        )

    def shares_people(self, other: "Incident") -> bool:
        """Whether someone could be in both groups."""
        values = dict(zip(self.attributes, self.group_values, strict=True))
        return all(values.get(k, v) == v for k, v in zip(other.attributes, other.group_values, strict=True))

    def is_same_problem(self, other: "Incident") -> bool:
        return self.overlaps(other) and self.direction == other.direction

    def is_within(self, other: "Incident") -> bool:
        """Whether its group is the other's, or a part of that."""
        own, wider = (set(zip(i.attributes, i.group_values, strict=True)) for i in (self, other))
        return own >= wider

    def clearly_worse_than(self, level: float) -> bool:
        """Whether the whole interval of the current gap is worse than `level`, which is on the scale of `observed`."""
        if self.observed_low is None or self.observed_high is None:
            return False
        return self.observed_high < level if self.smaller_is_worse else self.observed_low > level


def stored_incidents(tables: MonitorTables, table: str = "incidents") -> list[Incident]:
    """The rows of `incidents` or `withdrawn_incidents`, oldest first."""
    return tables.read(Incident, table, "ORDER BY opened_window, incident_id")


def whole_id(given: str, known: Collection[str], otherwise: str) -> str:
    """The one incident id that starts with `given`."""
    matches = [key for key in known if key.startswith(given.lower()) and len(given) >= _SHORTEST_PREFIX]
    if len(matches) != 1:
        advice = suggestion(given, matches or known, otherwise)
        raise InputError(f"There is no {'single ' if matches else ''}incident {given!r}. {advice}")
    return matches[0]
