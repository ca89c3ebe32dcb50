"""A fairness audit as one task of anyone's flow."""

from typing import Any

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from fairmon.api import AuditResult, audit
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.errors import FairmonError
from fairmon.flows.redaction import redacted_errors
from fairmon.report.artifacts import verdict_counts
from fairmon.report.page import Page


class CheckFailed(FairmonError):
    """An audit failed. The message names the checks, and `result` has the rest."""

    exit_status = 1
    result: AuditResult


# Neither the rows nor the exact figures may be written to Prefect's storage.
@task(name="fairmon-audit", cache_policy=NO_CACHE, persist_result=False)
def audit_task(data: Any, *, gate: bool = True, artifact_key: str = "fairmon-audit", **options: Any) -> AuditResult:
    """`fairmon.audit(data, **options)`, with its verdicts as an artifact. As a `gate`, it fails when the audit does."""
    with redacted_errors(options):
        result = audit(data, **options)
    verdicts = [
        (f"{check} (class {each.spec.class_name})" if each.spec.class_name else check, each.groups.names[group], status)
        for each in result.judgements
        for check, found in each.checks.items()
        for group, status in zip(found.group, found.status, strict=True)
    ]
    create_markdown_artifact(Page.of(verdict_counts(verdicts)).markdown(), key=artifact_key)
    if gate and result.failed:
        failed = ", ".join(dict.fromkeys(check for check, _, status in verdicts if status == FAIL))
        error = CheckFailed(f"The audit failed: {failed or 'under strict, every check must pass'}.")
        error.result = result
        raise error
    return result
