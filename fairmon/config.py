"""fairmon.toml."""

import re
import tomllib
from dataclasses import dataclass, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal
from zoneinfo import available_timezones

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from fairmon.errors import InputError, suggestion
from fairmon.spec import PARITY_CHECKS, AuditSpec, fold, loose

Window = Literal["hour", "day", "week", "month", "quarter", "year"]
WINDOWS_PER_YEAR = {"hour": 8766.0, "day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0, "year": 1.0}
_NO_EXTRA_KEYS = ConfigDict(extra="forbid")


@with_config(_NO_EXTRA_KEYS)
@dataclass(frozen=True, kw_only=True)
class Retrain:
    features: tuple[str, ...]
    model: Literal["xgboost", "mlp"] = "xgboost"
    group_data: Literal["training"] = "training"
    intervention: Literal["auto"] = "auto"


@with_config(_NO_EXTRA_KEYS)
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
    false_alarms_per_year: float = 1.0
    engine: Literal["duckdb", "spark"] = "duckdb"
    master: str = "local[*]"
    retrain: Retrain | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.favorable is None and set(self.tolerances) & set(PARITY_CHECKS):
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
            _duration(self.label_delay)
        if not 0 < self.false_alarms_per_year <= 365:
            raise InputError("false_alarms_per_year must be above 0, and 365 at most.")
        if self.retrain:
            self._check_retrain(self.retrain)

    def _check_retrain(self, retrain: Retrain) -> None:
        if "calibration" not in self.tolerances:
            raise InputError("retrain: it starts on a calibration incident, so it needs the calibration check.")
        if not retrain.features:
            raise InputError("retrain.features: list at least one column.")
        for feature in retrain.features:
            if loose(feature) == loose(self.label or ""):
                raise InputError(f"retrain.features: {feature!r} is the label.")
            if loose(feature) in map(loose, self.groups):
                raise InputError(
                    f"retrain.features: {feature!r} is a group, and with group_data = {retrain.group_data!r} "
                    "the model must not need one to predict."
                )

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.predictions,) if isinstance(self.predictions, str) else self.predictions

    @property
    def delay(self) -> timedelta | None:
        return None if self.label_delay is None else _duration(self.label_delay)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.retrain.features)) if self.retrain else ()


@dataclass(frozen=True)
class Project:
    folder: Path
    store: Path
    monitors: dict[str, Monitor]

    def monitor(self, name: str) -> Monitor:
        if name not in self.monitors:
            raise InputError(f"There is no monitor {name!r}. {suggestion(name, self.monitors)}")
        return self.monitors[name]


def load_project(path: Path | str) -> Project:
    path = Path(path)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError as error:
        raise InputError(f"{path}: there is no such file. Name the configuration with -c.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, IsADirectoryError) as error:
        raise InputError(f"{path}: this is not valid TOML in UTF-8. {error}") from error
    try:
        return _project(path.parent.resolve(), document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _project(folder: Path, document: dict[str, Any]) -> Project:
    _check_keys("", document, ["store", "defaults", "monitors"])
    store, defaults = document.get("store", "store"), document.get("defaults", {})
    if not isinstance(store, str) or not store:
        raise InputError("store must be the name of a folder, in quotes.")
    _check_monitor_keys("defaults", defaults)
    tables = document.get("monitors")
    if not tables or not isinstance(tables, dict):
        raise InputError("there is no monitor. Add a table such as [monitors.loans].")
    monitors: dict[str, Monitor] = {}
    for name, table in tables.items():
        _check_monitor_keys(f"monitors.{name}", table)
        # The name becomes a table and a folder, and neither tells letter case apart everywhere.
        if not re.fullmatch(r"\w[\w .-]{0,79}", name) or fold(name) in map(fold, monitors):
            raise InputError(f"monitor name {name!r} must be unique, and hold only letters, digits, ' ', _ . and -.")
        merged = defaults | table
        if "retrain" in defaults and "retrain" in table:
            merged["retrain"] = defaults["retrain"] | table["retrain"]
        if "decision" in table and "threshold" not in table:
            merged.pop("threshold", None)
        monitors[name] = _monitor(f"monitors.{name}", merged)
    return Project(folder, folder / Path(store).expanduser(), monitors)


def _check_monitor_keys(place: str, table: Any) -> None:
    _check_keys(f"{place}.", table, [key.name for key in fields(Monitor)])
    _check_keys(f"{place}.retrain.", table.get("retrain", {}), [key.name for key in fields(Retrain)])


def _check_keys(place: str, table: Any, known: list[str]) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{place[:-1]} must be a table, as in [{place[:-1]}].")
    for key in table:
        if key not in known:
            raise InputError(f"unknown key {place}{key}. {suggestion(key, known)}")


def _monitor(place: str, table: dict[str, Any]) -> Monitor:
    # The shorter forms that the command line takes.
    for key in ("groups", "unknown"):
        if isinstance(table.get(key), str):
            table[key] = [table[key]]
    if isinstance(table.get("checks"), list):
        table["checks"] = dict.fromkeys(map(str, table["checks"]), "auto")
    if isinstance(table.get("reference"), str) and "=" in table["reference"]:
        table["reference"] = dict([table["reference"].split("=", 1)])
    try:
        return TypeAdapter(Monitor).validate_python(table)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise InputError(f"{place}: {cause}") from invalid
        depth = 2 if fault["loc"][0] in ("retrain", "checks", "reference") else 1
        key = ".".join([place, *map(str, fault["loc"][:depth])])
        if fault["type"] == "missing":
            raise InputError(f"{key} is missing.") from invalid
        expected = fault["msg"].removeprefix("Input ").replace("tuple", "list").replace("dictionary", "table")
        raise InputError(f"{key} {expected}, not {fault['input']!r}.") from invalid


def _duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,5}) ?(h|d|w|hours?|days?|weeks?)", text.strip().lower())
    if not match:
        raise InputError(f'label_delay: write hours, days or weeks, as in "36h", "30d" or "8w", not {text!r}.')
    return int(match[1]) * {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}[match[2][0]]
