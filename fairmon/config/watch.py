"""The table [monitors.NAME.watch]: what opens incidents, beyond the checks."""

from dataclasses import dataclass
from datetime import timedelta

from fairmon.config.durations import duration
from fairmon.errors import InputError

# These are both keys of the table and the check names of incidents.
PREDICTION_SHIFT = "prediction_shift"
LOGS_STOPPED, LABELS_STOPPED, GROUP_VANISHED = "logs_stopped", "labels_stopped", "group_vanished"
_DEFAULT_SHIFT = 0.1


@dataclass(frozen=True, kw_only=True)
class Watch:
    """See docs/incidents.md for each key. True means the default, and false turns a watch off."""

    prediction_shift: float | bool = True
    shift_false_alarms_per_year: float = 0.1
    baseline: str = "28d"
    logs_stopped: str | bool = True
    labels_stopped: str | bool = True
    group_vanished: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.prediction_shift, bool) and not 0 < self.prediction_shift < 1:
            raise InputError(
                f"watch.prediction_shift is a share of rows between 0 and 1, or false, not {self.prediction_shift:g}."
            )
        if not 0 < self.shift_false_alarms_per_year <= 365:
            raise InputError("watch.shift_false_alarms_per_year must be above 0, and 365 at most.")
        for key in ("baseline", LOGS_STOPPED, LABELS_STOPPED):
            if self.limit(key) == timedelta(0):
                raise InputError(f"watch.{key} must be longer than {getattr(self, key)!r}.")

    @property
    def shift_tolerance(self) -> float | None:
        return _DEFAULT_SHIFT if self.prediction_shift is True else self.prediction_shift or None

    @property
    def baseline_length(self) -> timedelta:
        return duration(self.baseline, "watch.baseline")

    def limit(self, key: str) -> timedelta | None:
        """The length of time that a key states, if it states one."""
        value = getattr(self, key)
        return duration(value, f"watch.{key}") if isinstance(value, str) else None
