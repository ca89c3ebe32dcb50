"""One class against the rest, as a binary monitor. Windows, verdicts and detectors take these."""

from dataclasses import dataclass, replace

from fairmon.config.class_specs import ClassSpec, class_options
from fairmon.config.classes import AuditedClass, audited_classes
from fairmon.config.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class ClassMonitor(ClassSpec, Monitor):
    model: Monitor

    @property
    def is_first(self) -> bool:
        """The first class also does what is the same for all."""
        return self.audited.members == (0,)


def class_monitors(monitor: Monitor) -> list[Monitor]:
    """One for each class. Any other monitor stands for itself, with the class None."""
    if not monitor.is_multiclass:
        return [monitor]
    return [_class_monitor(monitor, audited) for audited in audited_classes(monitor)]


def monitor_of_class(monitor: Monitor, name: str | None) -> Monitor:
    """For the words about a stored result, whose class the settings may no longer have."""
    if name is None or not monitor.is_multiclass:
        return monitor
    known = {audited.name: audited for audited in audited_classes(monitor)}
    return _class_monitor(monitor, known.get(name) or AuditedClass(name, (), None))


def model_of(monitor: Monitor) -> Monitor:
    """The monitor as it was configured."""
    return monitor.model if isinstance(monitor, ClassMonitor) else monitor


def _class_monitor(model: Monitor, audited: AuditedClass) -> ClassMonitor:
    """The classes share the false alarms that the monitor allows."""
    whole = ClassMonitor(**class_options(model, audited))
    watch = replace(
        model.watch,
        shift_false_alarms_per_year=model.watch.shift_false_alarms_per_year * whole.budget_share,
        group_vanished=model.watch.group_vanished and whole.is_first,
    )
    return replace(whole, false_alarms_per_year=model.false_alarms_per_year * whole.budget_share, watch=watch)
