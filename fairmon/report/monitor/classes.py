"""A multiclass monitor's published tables over one period: each class's, and all classes together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fairmon.auditing.classes import MulticlassAudit
from fairmon.auditing.disclosure.classes import disclose_classes
from fairmon.auditing.pooling.confusion import pooled_confusion
from fairmon.auditing.pooling.periods import Pooled, Summed
from fairmon.auditing.pooling.reading import read_totals
from fairmon.auditing.result import Audit
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config import Monitor
from fairmon.incidents.alerts.actions import Standing
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.multiclass.pages import confusion_section
from fairmon.report.multiclass.tables import class_table, group_table
from fairmon.report.multiclass.view import ModelView
from fairmon.report.page import Section
from fairmon.report.sections import words
from fairmon.sql import literal
from fairmon.store.classes import class_shown, for_each_class
from fairmon.store.tables import MonitorTables

_MOST_DETAILED = 6  # which keeps a report's size within its limit


@dataclass(frozen=True)
class ReportedClasses:
    """A period reads its tables only while they show its class: see `class_shown`. Its view has been read."""

    model: Monitor
    periods: Sequence[ReportedPeriod]  # in the order of `class_monitors`

    @classmethod
    def read(
        cls, tables: MonitorTables, model: Monitor, start: datetime | None, end: datetime | None
    ) -> "ReportedClasses":
        def read(monitor: Monitor) -> tuple[ReportedPeriod, Pooled]:
            period = ReportedPeriod.read(tables, monitor, start, end)
            return period, period.as_stored(period.pooled)

        periods, pooled = zip(*for_each_class(tables, model, read), strict=True)
        shown = disclose_classes(model, [each.measured for each in pooled[:-1]], [each.judgement for each in pooled])
        disclosures = zip(periods, [*shown.by_class, shown.overall], strict=True)
        found = [replace(period, disclosure=disclosure) for period, disclosure in disclosures]
        for period in found:
            with class_shown(tables, period.monitor):
                period.view  # noqa: B018, since it reads the tables once, and they must show its class
        return cls(model, found)

    @property
    def overall(self) -> ReportedPeriod:
        return self.periods[-1]

    def of_most_concern(self, faults: Sequence[Standing]) -> list[ReportedPeriod]:
        """The classes under which open incidents are told, then those that fail most, and last the overall part."""
        told = {fault.incident.class_name for fault in faults if not fault.incident.resolved_window}
        ranked = sorted(self.periods[:-1], key=lambda p: (p.monitor.class_name not in told, -p.view.count(FAIL)))
        return [*ranked[:_MOST_DETAILED], self.overall]

    def sections(self) -> Iterator[Section]:
        """Every class and group at a glance, and the confusion table, for each model version apart."""
        view = self.overall.view
        for part in view.detailed:
            model, under = self.under(view.versions[part]), view.under_model(part)
            errors = confusion_section(model)
            yield Section(f"Classes{under}", [class_table(model, words.BADGES)])
            yield Section(f"Groups{under}", [group_table(model, words.BADGES)])
            yield replace(errors, title=errors.title + under)

    def under(self, version: str) -> ModelView:
        tables, inside = self.overall.tables, f"{self.overall.inside} AND model_version = {literal(version)}"
        audits = []
        for period in self.periods:
            with class_shown(tables, period.monitor):
                pooled = period.pooled
                if len(pooled.periods) > 1:
                    pooled = Summed.of(tables, period.monitor, read_totals(tables, inside, by=None)).judged()
                audits.append(Audit(period.monitor, period.as_stored(pooled).judgement, [], (), pooled.measured))
        *by_class, overall = audits
        counts = pooled_confusion(tables, self.model, overall.measured.groups, inside)
        audit = MulticlassAudit(
            self.model, overall.judgement, [], (), overall.measured, by_class=by_class, confusion_counts=counts
        )
        return ModelView.of(audit, exact=False)
