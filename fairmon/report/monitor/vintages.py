"""The section "Early outcomes"."""

from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Section


def vintages_section(reported: ReportedPeriod) -> Section:
    return Section("Early outcomes", [])
