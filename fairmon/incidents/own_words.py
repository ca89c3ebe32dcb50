"""The kinds of incident that are put into words by a module of their own."""

from typing import Protocol

from fairmon.config import Monitor
from fairmon.incidents.early import wording as early
from fairmon.incidents.incident import Incident, Kind
from fairmon.incidents.inputs import wording as inputs
from fairmon.incidents.suite import wording as suite


class OwnWords(Protocol):
    """Without `figures`, they say nothing that was measured on the group."""

    def harm(self, incident: Incident, monitor: Monitor, *, figures: bool, past: bool) -> str:
        """A clause, such as "PAY_0 is missing for 100% of women"."""

    def details(self, incident: Incident, monitor: Monitor, *, figures: bool, interval: bool) -> str:
        """The sentences that follow it, if any."""

    def next_step(self, incident: Incident, monitor: Monitor) -> str: ...


OWN_WORDS: dict[Kind, OwnWords] = {"input": inputs, "suite": suite, "early": early}
