"""Whether an incident's figures may leave the store. Alerts, reports and explanations all ask here."""

from datetime import datetime

from fairmon.auditing.disclosure.classes import disclose_classes
from fairmon.auditing.disclosure.policy import Disclosure, disclose
from fairmon.auditing.pooling.periods import Pooled, pool_windows
from fairmon.config.checks import CHECKS
from fairmon.config.class_monitors import class_monitors
from fairmon.config.monitor import Monitor
from fairmon.config.watch import LABELS_STOPPED, LOGS_STOPPED
from fairmon.incidents.incident import Incident
from fairmon.store.classes import for_each_class
from fairmon.store.tables import MonitorTables


def may_show_figures(incident: Incident, tables: MonitorTables, monitor: Monitor) -> bool:
    """For a message about this incident alone, whose figures come from the windows since its onset."""
    if not _needs_totals(incident, monitor.min_cell):
        return _is_about_nobody(incident)
    found = pooled_and_shown(tables, monitor, incident.onset_window).get(incident.class_name)
    return found is not None and may_show_beside(incident, *found)


def pooled_and_shown(
    tables: MonitorTables, monitor: Monitor, start: datetime, end: datetime | None = None
) -> dict[str | None, tuple[Pooled, Disclosure]]:
    """For each class, if the windows have rows. Classes are judged together, or one could give another's figures."""
    of_each = for_each_class(tables, monitor, lambda one: pool_windows(tables, one, start=start, end=end))
    pooled = [each for each in of_each if each is not None]
    if len(pooled) < len(of_each):
        return {}
    if monitor.is_multiclass:
        joint = disclose_classes(monitor, [each.measured for each in pooled[:-1]], [each.judgement for each in pooled])
        shown = [*joint.by_class, joint.overall]
    else:
        shown = [disclose(pooled[0].measured, pooled[0].judgement, monitor.min_cell)]
    names = [one.class_name for one in class_monitors(monitor)]
    return dict(zip(names, zip(pooled, shown, strict=True), strict=True))


def may_show_beside(incident: Incident, pooled: Pooled, shown: Disclosure) -> bool:
    """For a document that also shows what `shown` allows of `pooled`. Its group and reference must be among that."""
    if not _needs_totals(incident, shown.min_cell):
        return _is_about_nobody(incident)
    groups = pooled.judgement.groups
    may = shown.metric(incident.check_name if incident.check_name in CHECKS else "selection_rate")
    own_parts = [k for k, period in enumerate(pooled.periods) if period.model_version in incident.model_versions]
    for name in {incident.group, incident.reference_group or incident.group}:
        found = [g for g, its_name in enumerate(groups.names) if its_name == name]
        found = [g for g in found if groups.part[g] in own_parts] or found
        if not found or not may[found].all():
            return False
    return True


def _is_about_nobody(incident: Incident) -> bool:
    """Logs or labels that stop have only times to show."""
    return incident.check_name in (LOGS_STOPPED, LABELS_STOPPED)


def _needs_totals(incident: Incident, min_cell: int) -> bool:
    return incident.n_people >= min_cell and not _is_about_nobody(incident)
