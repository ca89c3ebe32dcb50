"""Read and check a whole fairmon.toml."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from math import inf
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from fairmon.config.alerts import Alerts
from fairmon.config.declaration import options_of
from fairmon.config.document import check_keys, naming, read_document, store_folder
from fairmon.config.inputs import watched_inputs
from fairmon.config.monitor import Monitor
from fairmon.config.python_values import with_written_numbers
from fairmon.config.sources import ROLES, Feed
from fairmon.config.spelling import fold
from fairmon.config.suite import SuiteFile
from fairmon.errors import InputError, suggestion

# A monitor's own table adds to these tables of [defaults]. Any other key replaces the default.
_MERGED_TABLES = ("retrain", "alerts", "watch")


@dataclass(frozen=True)
class Project:
    folder: Path
    store: Path
    monitors: dict[str, Monitor]
    publish_to: Feed | None = None
    mistakes: dict[str, InputError] = field(default_factory=dict)  # of the monitors that are left out
    config: Path | None = None  # the file that it was read from

    @property
    def names(self) -> list[str]:
        """Of every monitor in the file, with a mistake or without."""
        return [*self.monitors, *self.mistakes]

    def monitor(self, name: str) -> Monitor:
        if name in self.mistakes:
            raise self.mistakes[name]
        if name not in self.monitors:
            raise InputError(f"There is no monitor {name!r}. {suggestion(name, self.names)}")
        return self.monitors[name]

    def one_monitor(self, name: str | None) -> str:
        """The monitor that a command is about. It need not be named when there is only one."""
        if name is None and len(self.names) > 1:
            raise InputError(f"Say which monitor with --monitor. {suggestion('', self.names)}")
        name = next(iter(self.monitors)) if name is None else name
        self.monitor(name)
        return name


def load_project(path: Path | str) -> Project:
    """A mistake in one monitor's table leaves the others usable. It is raised when that monitor is asked for."""
    path, document = Path(path), read_document(Path(path))
    with naming(path):
        project = project_from(path.parent.resolve(), document)
    return replace(project, config=project.folder / path.name)


def project_from(folder: Path, document: dict[str, Any]) -> Project:
    store = store_folder(folder, document)
    defaults = _checked_table("defaults", document.get("defaults", {}), Monitor)
    tables = document.get("monitors")
    if not tables or not isinstance(tables, dict):
        raise InputError("there is no monitor. Add a table such as [monitors.loans].")
    monitors: dict[str, Monitor] = {}
    mistakes: dict[str, InputError] = {}
    for name, written in tables.items():
        try:
            check_monitor_name(name, taken=[*monitors, *mistakes])
            table = _checked_table(f"monitors.{name}", written, Monitor)
            monitor = _monitor(f"monitors.{name}", _with_defaults(table, defaults))
            if monitor.renamed_from in tables:
                raise InputError(f"monitors.{name}.renamed_from names a monitor that is still in the file.")
            monitors[name] = _with_suite(f"monitors.{name}", monitor, folder)
        except InputError as error:
            mistakes[name] = error
    if not monitors:
        raise next(iter(mistakes.values()))
    if (budget := document.get("false_alarms_per_year")) is not None:
        if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 < budget < inf:
            raise InputError(f"false_alarms_per_year must be a number above 0, not {budget!r}.")
        # A monitor with a mistake keeps its share, so that a typo there moves no other's thresholds.
        monitors = {name: _within_budget(monitor, budget / len(tables)) for name, monitor in monitors.items()}
    publish_to = _destination(document.get("publish_to"))
    return Project(folder, store, monitors, publish_to, mistakes)


def alerts_as_written(document: dict[str, Any]) -> dict[str, Alerts]:
    """Each monitor's table `alerts`, where that much can be read of a configuration that has mistakes."""
    found, tables = {}, document.get("monitors")
    for name, table in tables.items() if isinstance(tables, dict) else ():
        layers = [each.get("alerts", {}) for each in (document.get("defaults"), table) if isinstance(each, dict)]
        with suppress(InputError, ValidationError):
            check_monitor_name(name)
            keys = {key: value for layer in layers for key, value in _checked_table("alerts", layer, Alerts).items()}
            found[name] = TypeAdapter(Alerts).validate_python(keys)
    return found


def check_monitor_name(name: str, taken: Iterable[str] = ()) -> None:
    # The name becomes a table and a folder, and neither tells letter case apart everywhere.
    if not re.fullmatch(r"\w[\w .-]{0,79}", name) or fold(name) in map(fold, taken):
        raise InputError(f"monitor name {name!r} must be unique, and hold only letters, digits, ' ', _ . and -.")


def _with_defaults(table: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    merged = defaults | table
    merged |= {key: defaults[key] | table[key] for key in _MERGED_TABLES if key in defaults and key in table}
    if "decision" in table and "threshold" not in table:
        merged.pop("threshold", None)
    if "top" not in table and table.keys() & {"decision", "threshold"}:
        merged.pop("top", None)
    for key in {"decision", "threshold"} - table.keys() if "top" in table else ():
        merged.pop(key, None)
    return merged


def _with_suite(place: str, monitor: Monitor, folder: Path) -> Monitor:
    try:
        return monitor if monitor.suite is None else replace(monitor, suite=SuiteFile.read(monitor.suite, folder))
    except InputError as error:
        raise InputError(f"{place}.{error}") from None


def _within_budget(monitor: Monitor, false_alarms_per_year: float) -> Monitor:
    """Lower what each of its checks and watches allow, in proportion, until they add up to no more."""
    watch, each_check = monitor.watch, monitor.false_alarms_per_year
    is_on = {
        "shift_false_alarms_per_year": watch.shift_tolerance,
        "input_false_alarms_per_year": watched_inputs(monitor),
        "early_false_alarms_per_year": watch.early_calibration and monitor.label_time and monitor.delay,
    }
    allowed: dict[str, Any] = {key: getattr(watch, key) for key in is_on if is_on[key]}
    if (total := each_check * len(monitor.tolerances) + sum(allowed.values())) <= false_alarms_per_year:
        return monitor
    scale = false_alarms_per_year / total
    watch = replace(watch, **{key: budget * scale for key, budget in allowed.items()})
    return replace(monitor, false_alarms_per_year=each_check * scale, watch=watch)


def _destination(written: Any) -> Feed | None:
    if written is None:
        return None
    table: Any = {"path": written} if isinstance(written, str) else written
    check_keys("publish_to.", table, ["path", "options"])
    if not isinstance(table.get("path"), str) or not isinstance(table.get("options", {}), dict):
        raise InputError("publish_to must be a folder or URL in quotes, or a table with a path and options.")
    return Feed(path=(table["path"],), options=table.get("options", {}))


def _checked_table(place: str, table: Any, shape: Any) -> dict[str, Any]:
    """A table whose keys, at any depth, are fields of the dataclass `shape`. One name may stand for a list."""
    kinds = {key.name: key.type for key in fields(shape)}
    check_keys(f"{place}.", table, list(kinds))
    checked = dict(table)
    for key, value in table.items():
        inner = next((kind for kind in (kinds[key], *get_args(kinds[key])) if is_dataclass(kind)), None)
        if inner and (isinstance(value, dict) or key in _MERGED_TABLES):
            checked[key] = _checked_table(f"{place}.{key}", value, inner)
        elif isinstance(value, str) and get_origin(kinds[key]) is tuple:
            checked[key] = [value]
    return checked


@cache
def monitor_adapter() -> TypeAdapter[Monitor]:
    return TypeAdapter(Monitor)


def _monitor(place: str, table: dict[str, Any]) -> Monitor:
    # The shorter forms that the command line takes.
    if isinstance(table.get("checks"), list):
        table["checks"] = dict.fromkeys(map(str, table["checks"]), "auto")
    if isinstance(table.get("reference"), str) and "=" in table["reference"]:
        table["reference"] = dict([table["reference"].split("=", 1)])
    # In full, so that a mistake inside a source is not reported as "should be a string".
    for role in ROLES:
        if role in table and not isinstance(table[role], dict):
            table[role] = {"path": [table[role]] if isinstance(table[role], str) else table[role]}
    try:
        return monitor_adapter().validate_python(with_written_numbers(options_of(Monitor), table))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except ValidationError as invalid:
        fault = next((e for e in invalid.errors() if "Feed" in e["loc"]), invalid.errors()[0])
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise InputError(f"{place}: {cause}") from None
        depth = 2 if fault["loc"][0] in (*_MERGED_TABLES, "checks", "reference", "bands") else 1
        steps = fault["loc"][:3:2] if "Feed" in fault["loc"] else fault["loc"][:depth]
        key = ".".join([place, *map(str, steps)])
        if fault["type"] == "missing":
            raise InputError(f"{key} is missing.") from None
        expected = fault["msg"].removeprefix("Input ").replace("tuple", "list").replace("dictionary", "table")
        # A table or a list may hold a URL with a secret in it.
        given = "" if isinstance(fault["input"], dict | list) else f", not {fault['input']!r}"
        raise InputError(f"{key} {expected}{given}.") from None
