"""The table [monitors.NAME]."""

from dataclasses import MISSING, dataclass
from datetime import timedelta
from typing import Literal

from fairmon.config.alerts import Alerts
from fairmon.config.declaration import Invalidates, option
from fairmon.config.durations import DURATION, duration
from fairmon.config.options import AuditSpec
from fairmon.config.probabilities import check_monitored
from fairmon.config.retrain import Retrain
from fairmon.config.schedule import cron
from fairmon.config.sources import ROLES, Feed, LogLayout, Role, Source, as_feed
from fairmon.config.suite import SuiteFile
from fairmon.config.watch import Watch
from fairmon.errors import InputError

Window = Literal["hour", "day", "week", "month", "quarter", "year"]
WINDOWS_PER_YEAR = {"hour": 8766.0, "day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0, "year": 1.0}


@dataclass(frozen=True, kw_only=True)
class Monitor(AuditSpec):
    """An audit that repeats for each window of a log."""

    predictions: Source = option(MISSING, "The log: files, or a query.")
    labels: Source | None = option(None, "A source of labels, joined by id.")
    demographics: Source | None = option(None, "A source of group values, joined by id or by person.")
    features: Source | None = option(None, "A source of the model's inputs, joined by id.")
    time: str = option(
        MISSING,
        "When each prediction was made. A time with no zone is on the monitor's clock.",
        metavar="COL",
        invalidates=Invalidates.RESULTS,
    )
    id: str | None = option(
        None,
        "What identifies a prediction, not a person, so that repeats count once.",
        metavar="COL",
        invalidates=Invalidates.RESULTS,
    )
    model_version: str | None = option(
        None,
        "Which model made a prediction. Each version is audited apart, and letter case counts.",
        metavar="COL",
        invalidates=Invalidates.RESULTS,
    )
    window: Window = option(
        "day",
        "The period that is audited at a time. Weeks start on Monday.",
        invalidates=Invalidates.RESULTS | Invalidates.HISTORY,
    )
    label_delay: str | None = option(
        None,
        "How long a label can take to arrive, such as 30d.",
        metavar="TIME",
        invalidates=Invalidates.RESULTS,
        schema=DURATION,
    )
    min_labelled_share: float | None = option(
        None,
        "The share of a window's rows that must have labels once label_delay has passed. The default follows earlier "
        "windows.",
        metavar="SHARE",
        ge=0,
        le=1,
    )
    label_time: str | None = option(
        None, "When each label became known. The latest label wins.", metavar="COL", invalidates=Invalidates.RESULTS
    )
    missing_label: Literal[0, 1] | None = option(
        None,
        "The label of a row that a list of events lacks, once label_delay has passed.",
        invalidates=Invalidates.RESULTS | Invalidates.LABEL_ROWS,
    )
    retention: str | None = option(
        None, "How long rows are kept, such as 400d. By default they are kept for ever.", schema=DURATION
    )
    keep: tuple[str, ...] = option((), "Columns to store for explanations, beside retrain.features.")
    suite: str | None = option(
        None, "The JSON file of a Great Expectations suite, to run on each window's rows. A failure holds the window."
    )
    report: str | None = option(None, "An HTML file to write the report to after each run.")
    schedule: str | None = option(None, 'When `fairmon serve` runs it, in cron\'s five fields, such as "0 6 * * *".')
    time_limit: str = option(
        "2h", "How long a run may hold the store. A longer one fails, and changes nothing.", schema=DURATION
    )
    renamed_from: str | None = option(
        None, "The monitor's earlier name. The next run takes over its history, answers and models."
    )
    false_alarms_per_year: float = option(
        1.0,
        "How many false incidents a year to allow, with every group right at the tolerance.",
        invalidates=Invalidates.DETECTORS,
        gt=0,
        le=365,
    )
    engine: Literal["duckdb", "spark"] = option("duckdb", "What keeps and joins the rows.")
    master: str = option("local[*]", "The Spark master.")
    warehouse: str | None = option(
        None, "Where Spark keeps the rows: a folder or URL that every executor can write to."
    )
    watch: Watch = option(Watch(), "What opens incidents, beyond the checks.")
    alerts: Alerts = option(Alerts(), "Where alerts go.")
    retrain: Retrain | None = option(None, "How to train a new model for an incident. Without this table, none is.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_monitored(self.estimated, self.tolerances, retrains=bool(self.retrain))
        if self.favorable is None and self.needs_favorable:
            raise InputError(
                "favorable is needed for parity checks. Set favorable = 1 if people want a decision of 1, "
                "such as an approval, or favorable = 0 if it harms them, such as a risk flag."
            )
        if not self.tolerances:
            raise InputError("nothing can be checked. Add a label, a threshold or a decision column.")
        if self.segments and "predictive_parity" in self.tolerances:
            raise InputError(
                "segments cannot go with the check predictive_parity in a monitor. List the other checks under "
                "`checks`, or give each segment a monitor of its own with `where`."
            )
        self._check_classes()
        self._check_amounts()
        self._check_sources()
        self._check_labels()
        if self.schedule is not None:
            cron(self.schedule)
        if not self.longest_run:
            raise InputError('time_limit must be longer than nothing, such as "2h".')
        if self.retrain and self.controls:
            raise InputError(
                "controls cannot go with retrain, whose gate does not compare like with like. Give the controls a "
                "monitor of their own."
            )
        if self.retrain:
            self.retrain.check_against(self)

    def _check_classes(self) -> None:
        if not self.is_multiclass:
            return
        if not self.classes:
            raise InputError(
                'classes is needed, as in classes = ["low", "medium", "high"]. A monitor cannot take them from its '
                "rows, since a rare class may first appear later."
            )
        from fairmon.config.class_monitors import class_monitors  # which builds on this class

        if not any(each.tolerances for each in class_monitors(self)):
            raise InputError("nothing can be checked. Add a label, favorable_classes or unfavorable_classes.")

    def _check_amounts(self) -> None:
        if not self.is_regression:
            return
        if self.controls and "mean_gap" in self.tolerances:
            raise InputError(
                "controls cannot go with the check mean_gap in a monitor. List the other checks under `checks`, name "
                "the controls as segments, or compare like with like in `fairmon audit`."
            )

    def _check_sources(self) -> None:
        for role, feed in self.feeds.items():
            feed.check(role)
            if feed.person and not self.person:
                object.__setattr__(self, "person", feed.person)
            by_person = role == "demographics" and self.person and not feed.id
            if not (self.id or by_person) and (role != "predictions" or feed.cursor):
                raise InputError(f"{role}: its rows are matched by id, so name the predictions' id column with id.")
        if self.features and not (self.feature_names or self.suite):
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
        if self.min_labelled_share is not None and (delay is None or self.missing_label is not None):
            raise InputError("min_labelled_share needs label_delay, and cannot go with missing_label.")
        if self.kept_for is not None and self.kept_for <= (delay or timedelta()):
            raise InputError("retention must be longer than label_delay, or rows would go before their labels came.")

    @property
    def decision_source(self) -> str:
        within = f", within each {self.window}{' and model version' if self.model_version else ''}"
        return super().decision_source + (within if self.top else "")

    @property
    def feeds(self) -> dict[Role, Feed]:
        return {role: as_feed(source) for role in ROLES if (source := getattr(self, role)) is not None}

    def log_layout(self, role: Role) -> LogLayout:
        """For the predictions, the monitor's own `explode` and `log_format` serve too."""
        feed, is_log = self.feeds[role], role == "predictions"
        return LogLayout(
            format=feed.format or (self.log_format if is_log else None),
            explode=feed.explode or (self.explode if is_log else ()),
            position=feed.position,
            names=feed.names,
            ids=tuple(filter(None, [feed.id or self.id])),
            numbers_single_rows=any(each.position for each in self.feeds.values()),
        )

    @property
    def window_days(self) -> float:
        """On average."""
        return WINDOWS_PER_YEAR["day"] / WINDOWS_PER_YEAR[self.window]

    @property
    def window_length(self) -> timedelta:
        return timedelta(days=self.window_days)

    @property
    def kept_for(self) -> timedelta | None:
        return None if self.retention is None else duration(self.retention, "retention")

    @property
    def longest_run(self) -> timedelta:
        return duration(self.time_limit, "time_limit")

    @property
    def delay(self) -> timedelta | None:
        return None if self.label_delay is None else duration(self.label_delay, "label_delay")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The further columns that the store keeps."""
        return tuple(
            dict.fromkeys(
                [*(self.retrain.features if self.retrain else ()), *self.keep, *self.controls, *self.estimating]
            )
        )

    @property
    def own_suite(self) -> SuiteFile | None:
        """What the file that `suite` names held when the project was loaded."""
        return self.suite if isinstance(self.suite, SuiteFile) else None

    @property
    def estimating(self) -> tuple[str, ...]:
        """The columns of the group probabilities, and their place."""
        return (*self.estimated.columns.values(), *filter(None, [self.place])) if self.estimated else ()
