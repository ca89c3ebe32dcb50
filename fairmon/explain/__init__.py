"""Look for the cause of a failed check or an incident. See docs/explain.md."""

from fairmon.explain.api import anti_classification, explain, hidden_slices, proxies, qdd, qpd, thresholds, what_changed
from fairmon.explain.explanation import Explanation
from fairmon.explain.finding import Finding
from fairmon.explain.incidents import explain_incidents

__all__ = [
    "Explanation",
    "Finding",
    "anti_classification",
    "explain",
    "explain_incidents",
    "hidden_slices",
    "proxies",
    "qdd",
    "qpd",
    "thresholds",
    "what_changed",
]
