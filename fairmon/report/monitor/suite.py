"""The section "Your own expectations"."""

from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Section


def suite_section(reported: ReportedPeriod) -> Section:
    return Section("Your own expectations", [])
