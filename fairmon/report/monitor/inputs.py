"""The section "Inputs"."""

from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Section


def inputs_section(reported: ReportedPeriod) -> Section:
    return Section("Inputs", [])
