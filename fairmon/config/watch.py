"""The table [monitors.NAME.watch]: what opens incidents, beyond the checks."""

from dataclasses import dataclass
from datetime import timedelta

from fairmon.config.declaration import Invalidates, option
from fairmon.config.durations import DURATION, duration
from fairmon.errors import InputError

# These are both keys of the table and the check names of incidents.
PREDICTION_SHIFT = "prediction_shift"
LOGS_STOPPED, LABELS_STOPPED, GROUP_VANISHED = "logs_stopped", "labels_stopped", "group_vanished"
INPUT_SHIFT, EARLY_CALIBRATION = "input_shift", "early_calibration"
SUITE = "suite"  # a key of the monitor itself
_DEFAULT_SHIFT = 0.1


@dataclass(frozen=True, kw_only=True)
class Watch:
    """What opens incidents, beyond the checks. True means the default, and false turns a watch off."""

    prediction_shift: float | bool = option(
        True,
        "The share of a group's rows by which its scores or decisions may leave its baseline. The default is 0.1.",
        invalidates=Invalidates.DETECTORS,
        schema={"exclusiveMinimum": 0, "exclusiveMaximum": 1},
    )
    shift_false_alarms_per_year: float = option(
        0.1, "How many false incidents a year that watch may open.", invalidates=Invalidates.DETECTORS, gt=0, le=365
    )
    baseline: str = option(
        "28d",
        "How much of each group's first rows that watch compares with. For input_shift, how much of its recent rows.",
        invalidates=Invalidates.DETECTORS,
        schema=DURATION,
    )
    input_shift: float | bool = option(
        True,
        "The share of a group's people for whom a kept feature may go missing or change. The default is 0.1.",
        schema={"exclusiveMinimum": 0, "exclusiveMaximum": 1},
    )
    input_false_alarms_per_year: float = option(
        0.1, "How many false incidents a year that watch may open, over all features and groups.", gt=0, le=365
    )
    early_calibration: bool = option(
        True,
        "Whether to test windows that await labels against the outcomes that should have come by now. It needs "
        "label_time and label_delay.",
        invalidates=Invalidates.DETECTORS,
    )
    early_false_alarms_per_year: float = option(
        0.5,
        "How many false early warnings a year to allow, with every group right at the tolerance.",
        invalidates=Invalidates.DETECTORS,
        gt=0,
        le=365,
    )
    logs_stopped: str | bool = option(
        True, "How long nothing new may arrive. The default follows the log's habits.", schema=DURATION
    )
    labels_stopped: str | bool = option(
        True,
        "How long no new labels may arrive. The default follows label_delay, or the labels' pace.",
        schema=DURATION,
    )
    group_vanished: bool = option(
        True, "Whether a group that stops having rows is an incident.", invalidates=Invalidates.DETECTORS
    )

    def __post_init__(self) -> None:
        for key in (PREDICTION_SHIFT, INPUT_SHIFT):
            if not isinstance(share := getattr(self, key), bool) and not 0 < share < 1:
                raise InputError(f"watch.{key} is a share of rows between 0 and 1, or false, not {share:g}.")
        for key in ("baseline", LOGS_STOPPED, LABELS_STOPPED):
            if self.limit(key) == timedelta(0):
                raise InputError(f"watch.{key} must be longer than {getattr(self, key)!r}.")

    @property
    def shift_tolerance(self) -> float | None:
        return _DEFAULT_SHIFT if self.prediction_shift is True else self.prediction_shift or None

    @property
    def input_tolerance(self) -> float | None:
        return _DEFAULT_SHIFT if self.input_shift is True else self.input_shift or None

    @property
    def baseline_length(self) -> timedelta:
        return duration(self.baseline, "watch.baseline")

    def limit(self, key: str) -> timedelta | None:
        """The length of time that a key states, if it states one."""
        value = getattr(self, key)
        return duration(value, f"watch.{key}") if isinstance(value, str) else None
