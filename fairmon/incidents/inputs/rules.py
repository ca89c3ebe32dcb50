"""The settings of `input_shift`, counted in steps."""

from dataclasses import dataclass
from math import log

from fairmon.config import Monitor
from fairmon.config.inputs import input_step, step_length, watched_inputs
from fairmon.config.monitor import WINDOWS_PER_YEAR

# A feature has more shares than this, but most move together.
_SHARES = 10
_SHORTEST_FULL_BASELINE = 4


@dataclass(frozen=True)
class Rules:
    tolerance: float
    spans: tuple[int, ...]  # how many of the latest steps are tested together
    shortest_baseline: int
    longest_baseline: int
    chance: float  # of a false alarm, for one feature in one step

    @classmethod
    def of(cls, monitor: Monitor) -> "Rules":
        watch, step = monitor.watch, input_step(monitor)
        spans, shortest = ((1, 3, 7), 7) if step == "day" else ((1, 2), 2)
        longest = max(round(watch.baseline_length / step_length(monitor)), shortest, _SHORTEST_FULL_BASELINE)
        chance = watch.input_false_alarms_per_year / WINDOWS_PER_YEAR[step] / len(watched_inputs(monitor))
        return cls(watch.input_tolerance or 0, spans, shortest, longest, min(chance, 0.1))

    @property
    def block(self) -> int:
        """How many steps are compared with one baseline, before that moves on."""
        return self.spans[-1]

    def threshold(self, n_groups: int) -> float:
        """By Chernoff's bound, a share at its limit gives a log likelihood ratio h with a chance below exp(-h)."""
        return log(max(n_groups, 1) * len(self.spans) * _SHARES / self.chance)
