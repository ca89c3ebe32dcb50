"""The alarm for a run or a retraining that fails, or that had to leave something out, and for a watch gone blind."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from fairmon.config.secrets import redact
from fairmon.errors import FairmonError
from fairmon.incidents.alerts.message import Alert, compose
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.text import fingerprint
from fairmon.text import listing

# Up to the end of the text, if the closing quote was cut off.
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|.)*?)(?:\1(?!\w)|\Z)""", re.DOTALL)
_LONGEST_CAUSE = 500
_MOST_CAUSES = 10
# For each stage and outcome: the headline, and what it means.
_WORDING = {
    ("run", "failed"): ("run failed", "Until this is fixed, nothing is being watched."),
    ("run", "partial"): ("run left something out", "The rest was read, checked and published."),
    ("watch", "blind"): ("it cannot see", "Until this is fixed, having no incident proves nothing."),
    ("retraining", "failed"): ("retraining failed", "The audit itself ran, and its results are published."),
}


def cause_of(error: BaseException, settings: object = None) -> str:
    """An error in text that may travel. A quoted value may come from a row, unless the `settings` have it too."""
    if not isinstance(error, FairmonError | OSError):
        return f"An unexpected {type(error).__name__}. `fairmon run` prints the traceback."
    written = repr(settings)
    text = redact(error, *re.findall(r"\$\{\w+\}", written))
    text = _QUOTED.sub(lambda quoted: quoted[0] if repr(quoted[2]) in written else "'...'", text)
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:_LONGEST_CAUSE]}..."


def fault_alert(name: str, stage: str, outcome: str, causes: Sequence[str], now: datetime) -> Alert:
    headline, meaning = _WORDING[stage, outcome]
    # Counts and times change from run to run while the fault stays the same.
    keys = [fingerprint(outcome, re.sub(r"(?<![\w./-])\d[\d,.:]*(?![\w./-])", "", cause)) for cause in causes]
    return compose(name, stage, "failed", headline, [listing(causes, _MOST_CAUSES, str, " "), meaning], now, keys)


def queue_failure(outbox: Outbox, stage: str, outcome: str, causes: Sequence[str], said_by: str | None = None) -> None:
    """Alert once for each cause. `said_by` is the id of an alert that tells the same, and is sent in its place."""
    alert = fault_alert(outbox.store.monitor, stage, outcome, causes, outbox.now)
    keys, told = set(alert.causes or ()), _standing_alarms(outbox, stage)
    if keys.difference(*(earlier.causes or () for earlier in told)):
        outbox.add(replace(alert, summary_id=said_by))
    elif same := [earlier for earlier in told if keys.intersection(earlier.causes or ()) and not earlier.summary_id]:
        # A URL that was added or corrected since has not heard.
        outbox.address(same[-1], outbox.receivers)


def queue_recovery(outbox: Outbox, stage: str, said_by: str | None = None, *, is_moot: bool = False) -> None:
    """Follow the stage's alarm, if one stands, with its all-clear. It `is_moot` if the stage is not needed any more."""
    if not _standing_alarms(outbox, stage):
        return
    if is_moot:
        kind, headline, line = (
            "closed",
            f"{stage} is no longer due",
            "Nothing calls for it now. It may still be broken.",
        )
    else:
        kind, headline = "recovered", f"{stage} works again"
        line = "It is no longer blind." if stage == "watch" else f"The latest {stage} got through."
    outbox.add(replace(compose(outbox.store.monitor, stage, kind, headline, [line], outbox.now), summary_id=said_by))


def _standing_alarms(outbox: Outbox, stage: str) -> list[Alert]:
    """Since the stage last worked."""
    told: list[Alert] = []
    for earlier in outbox.store.read(Alert, "alerts", "WHERE subject = $stage ORDER BY number", stage=stage):
        told = [*told, earlier] if earlier.causes else []
    return told
