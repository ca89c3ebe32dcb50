"""The table [monitors.NAME]."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal
from zoneinfo import available_timezones

from fairmon.config.alerts import Alerts
from fairmon.config.durations import duration
from fairmon.config.options import AuditSpec
from fairmon.config.retrain import Retrain
from fairmon.config.schedule import cron
from fairmon.config.sources import ROLES, Feed, Role, Source, as_feed
from fairmon.config.watch import Watch
from fairmon.errors import InputError, suggestion

Window = Literal["hour", "day", "week", "month", "quarter", "year"]
WINDOWS_PER_YEAR = {"hour": 8766.0, "day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0, "year": 1.0}


@dataclass(frozen=True, kw_only=True)
class Monitor(AuditSpec):
    """An audit that repeats for each window of a log. See docs/reference.md for each key."""

    predictions: Source
    labels: Source | None = None
    demographics: Source | None = None
    features: Source | None = None
    time: str
    id: str | None = None
    model_version: str | None = None
    window: Window = "day"
    timezone: str = "UTC"
    label_delay: str | None = None
    label_time: str | None = None
    missing_label: Literal[0, 1] | None = None
    retention: str | None = None
    keep: tuple[str, ...] = ()
    report: str | None = None
    schedule: str | None = None
    false_alarms_per_year: float = 1.0
    engine: Literal["duckdb", "spark"] = "duckdb"
    master: str = "local[*]"
    warehouse: str | None = None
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
        self._check_sources()
        self._check_labels()
        if not 0 < self.false_alarms_per_year <= 365:
            raise InputError("false_alarms_per_year must be above 0, and 365 at most.")
        if self.schedule is not None:
            cron(self.schedule)
        if self.retrain:
            self.retrain.check_against(self)

    def _check_sources(self) -> None:
        for role, feed in self.feeds.items():
            feed.check(role)
            if feed.person and not self.person:
                object.__setattr__(self, "person", feed.person)
            by_person = role == "demographics" and self.person and not feed.id
            if not (self.id or by_person) and (role != "predictions" or feed.cursor):
                raise InputError(f"{role}: its rows are matched by id, so name the predictions' id column with id.")
        if self.features and not self.feature_names:
            raise InputError("features: say which columns to read, in retrain.features or keep.")
        if self.engine == "spark" and not (self.warehouse or self.master.startswith("local")):
            raise InputError("warehouse is needed on a cluster: a folder or URL that every executor can write to.")

    def _check_labels(self) -> None:
        for key in ("labels", "label_time", "missing_label"):
            if getattr(self, key) is not None and not self.label:
                raise InputError(f"{key} needs label, the name of the label column.")
        delay = self.delay
        if self.missing_label is not None and delay is None:
            raise InputError('missing_label needs label_delay, such as "30d": how long an event can take to arrive.')
        if self.kept_for is not None and self.kept_for <= (delay or timedelta()):
            raise InputError("retention must be longer than label_delay, or rows would go before their labels came.")

    @property
    def feeds(self) -> dict[Role, Feed]:
        return {role: as_feed(source) for role in ROLES if (source := getattr(self, role)) is not None}

    @property
    def window_length(self) -> timedelta:
        """On average."""
        return timedelta(days=WINDOWS_PER_YEAR["day"] / WINDOWS_PER_YEAR[self.window])

    @property
    def kept_for(self) -> timedelta | None:
        return None if self.retention is None else duration(self.retention, "retention")

    @property
    def delay(self) -> timedelta | None:
        return None if self.label_delay is None else duration(self.label_delay, "label_delay")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The further columns that the store keeps."""
        return tuple(dict.fromkeys([*(self.retrain.features if self.retrain else ()), *self.keep]))
