"""The alarm for a run that fails, or that had to leave something out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.secrets import redact
from fairmon.errors import FairmonError
from fairmon.incidents.alerts.message import Alert, compose
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.text import fingerprint

_QUOTED = re.compile(r"""(?<!\w)(['"])(.*?)\1(?!\w)""")
_LONGEST_CAUSE = 500
_MOST_CAUSES = 10
# For each stage and outcome: the headline, and what it means.
_WORDING = {
    ("run", "failed"): ("run failed", "Until this is fixed, nothing is being watched."),
    ("run", "partial"): ("run left something out", "The rest was read, checked and published."),
    ("retraining", "failed"): ("retraining failed", "The audit itself ran, and its results are published."),
}


def cause_of(error: BaseException, monitor: Monitor) -> str:
    """An error in text that may travel. A quoted value may come from a row, unless the configuration has it too."""
    if not isinstance(error, FairmonError | OSError):
        return f"An unexpected {type(error).__name__}. The run's log has the traceback."
    settings = repr(monitor)
    text = redact(error, *monitor.alerts.urls, *re.findall(r"\$\{\w+\}", settings))
    if isinstance(error, FairmonError):
        text = _QUOTED.sub(lambda quoted: quoted[0] if repr(quoted[2]) in settings else "'...'", text)
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:_LONGEST_CAUSE]}..."


def fault_alert(name: str, stage: str, outcome: str, causes: Sequence[str], now: datetime) -> Alert:
    headline, meaning = _WORDING[stage, outcome]
    lines = [*causes[:_MOST_CAUSES]]
    if len(causes) > _MOST_CAUSES:
        lines.append(f"And {len(causes) - _MOST_CAUSES:,} more.")
    # Counts and times change from run to run while the fault stays the same.
    keys = [fingerprint(outcome, re.sub(r"(?<![\w./-])\d[\d,.:]*(?![\w./-])", "", cause)) for cause in causes]
    return compose(name, stage, "failed", headline, [*lines, meaning], now, keys)


def queue_faults(outbox: Outbox, stage: str, outcome: str, causes: Sequence[str], said_by: str | None = None) -> None:
    """Alert once for each cause, and once more when the stage works again, unless the alert `said_by` tells it."""
    name, told = outbox.store.monitor, set[str]()
    for earlier in outbox.history().get(stage, []):
        told = told | set(earlier.causes) if earlier.causes else set()
    if causes:
        alert = fault_alert(name, stage, outcome, causes, outbox.now)
        if not told.issuperset(alert.causes or ()):
            outbox.add(replace(alert, summary_id=said_by))
    elif told:
        lines = [f"The latest {stage} got through."]
        alert = compose(name, stage, "recovered", f"{stage} works again", lines, outbox.now)
        outbox.add(replace(alert, summary_id=said_by))
