"""One audit of one set of rows."""

from fairmon.auditing.api import audit
from fairmon.auditing.result import AuditResult

__all__ = ["AuditResult", "audit"]
