"""The section "Estimates before labels"."""

from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Section


def performance_section(reported: ReportedPeriod) -> Section:
    return Section("Estimates before labels", [])
