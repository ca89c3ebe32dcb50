"""The table [monitors.NAME]."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal
from zoneinfo import available_timezones

from fairmon.config.alerts import Alerts
from fairmon.config.durations import duration
from fairmon.config.retrain import Retrain
from fairmon.config.watch import Watch
from fairmon.errors import InputError, suggestion
from fairmon.spec import AuditSpec

Window = Literal["hour", "day", "week", "month", "quarter", "year"]
WINDOWS_PER_YEAR = {"hour": 8766.0, "day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0, "year": 1.0}


@dataclass(frozen=True, kw_only=True)
class Monitor(AuditSpec):
    """An audit that repeats for each window of a log. See docs/reference.md for each key."""

    predictions: str | tuple[str, ...]
    time: str
    id: str | None = None
    model_version: str | None = None
    window: Window = "day"
    timezone: str = "UTC"
    label_delay: str | None = None
    keep: tuple[str, ...] = ()
    schedule: str | None = None
    false_alarms_per_year: float = 1.0
    engine: Literal["duckdb", "spark"] = "duckdb"
    master: str = "local[*]"
    watch: Watch = Watch()  # noqa: RUF009 (frozen)
    alerts: Alerts = Alerts()  # noqa: RUF009 (frozen)
    retrain: Retrain | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.favorable is None and self.needs_favorable:
            raise InputError(
                "favorable is needed for parity checks. Set favorable = 1 if people want a decision of 1, "
                "such as an approval, or favorable = 0 if it harms them, such as a risk flag."
            )
        if not self.tolerances:
            raise InputError("nothing can be checked. Add a label, a threshold or a decision column.")
        if self.timezone != "UTC" and self.timezone not in (zones := available_timezones()):
            advice = suggestion(self.timezone, zones, otherwise='Name one such as "America/New_York".')
            raise InputError(f"timezone: there is no zone {self.timezone!r}. {advice}")
        if self.label_delay is not None:
            duration(self.label_delay, "label_delay")
        if not 0 < self.false_alarms_per_year <= 365:
            raise InputError("false_alarms_per_year must be above 0, and 365 at most.")
        if self.retrain:
            self.retrain.check_against(self)

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.predictions,) if isinstance(self.predictions, str) else self.predictions

    @property
    def delay(self) -> timedelta | None:
        return None if self.label_delay is None else duration(self.label_delay, "label_delay")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The further columns that the store keeps."""
        return tuple(dict.fromkeys([*(self.retrain.features if self.retrain else ()), *self.keep]))
