"""One class against the rest, as a binary monitor. Windows, verdicts and detectors take these."""

from collections import Counter
from dataclasses import dataclass, replace

from fairmon.config.class_specs import ClassSpec, OverallSpec, class_options, overall_options
from fairmon.config.classes import audited_classes
from fairmon.config.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class ClassMonitor(ClassSpec, Monitor):
    model: Monitor


@dataclass(frozen=True, kw_only=True)
class OverallMonitor(OverallSpec, ClassMonitor):
    """It watches the accuracy over all classes, and does what is the same for all, such as looking for groups."""

    model: Monitor


def class_monitors(monitor: Monitor) -> list[Monitor]:
    """One for each class, and then the overall one. Any other monitor stands for itself."""
    if not monitor.is_multiclass:
        return [monitor]
    audited, watch = audited_classes(monitor), monitor.watch
    # The classes share the false alarms that each check, and the watch for shifts, may raise.
    shifts = watch.shift_false_alarms_per_year / len(audited)
    of_class = replace(watch, shift_false_alarms_per_year=shifts, group_vanished=False)
    found: list[Monitor] = [replace(ClassMonitor(**class_options(monitor, each)), watch=of_class) for each in audited]
    found.append(replace(OverallMonitor(**overall_options(monitor)), watch=replace(watch, prediction_shift=False)))
    n_sharing = max(Counter(check for each in found for check in each.tolerances).values(), default=1)
    return [replace(each, false_alarms_per_year=monitor.false_alarms_per_year / n_sharing) for each in found]


def monitor_of_class(monitor: Monitor, name: str | None) -> Monitor:
    """For the words about a stored result, whose class the settings may no longer have."""
    found = class_monitors(monitor)
    return next((each for each in found if each.class_name == name), found[-1])


def model_of(monitor: Monitor) -> Monitor:
    """The monitor as it was configured."""
    return monitor.model if isinstance(monitor, ClassMonitor) else monitor
