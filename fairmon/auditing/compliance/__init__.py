"""Tables that rules on hiring ask for. They are evidence, not legal advice."""

from fairmon.auditing.compliance.counts import SelectionCounts
from fairmon.auditing.compliance.estimates import EstimatedRates
from fairmon.auditing.compliance.rules import ComplianceTable, adverse_impact, local_law_144

__all__ = ["ComplianceTable", "EstimatedRates", "SelectionCounts", "adverse_impact", "local_law_144"]
