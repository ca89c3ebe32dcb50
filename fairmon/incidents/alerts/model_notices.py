"""Alerts about retrained models."""

from collections.abc import Sequence

from fairmon.config.retrain import retrained_model
from fairmon.incidents.alerts.faults import queue_failure, queue_recovery
from fairmon.incidents.alerts.message import Alert, compose
from fairmon.incidents.alerts.outbox import Outbox

# Events that show that retraining works.
_JUDGED = ("passed", "undecided", "rejected")


def queue_model_alerts(outbox: Outbox, causes: Sequence[str] = ()) -> None:
    """One alert for each thing that happened to a model, and the alarm if retraining ended with these `causes`."""
    failure: Alert | None = None
    judgement: Alert | None = None
    for event_id, version, kind, text in outbox.store.tuples(
        "SELECT event_id, version, kind, text FROM own(model_events) "
        "WHERE 'model ' || event_id NOT IN (SELECT subject FROM own(alerts)) ORDER BY occurred_at, row_number() OVER ()"
    ):
        headline = f"{'retraining' if version is None else retrained_model(version)} {kind}"
        alert = compose(outbox.store.monitor, f"model {event_id}", f"model {kind}", headline, [text], outbox.now)
        outbox.add(alert)
        if kind == "failed":
            failure, causes = alert, causes or [text]
        elif kind in _JUDGED:
            judgement = alert
    if causes:
        queue_failure(outbox, "retraining", "failed", causes, said_by=failure.alert_id if failure else None)
    elif judgement:
        queue_recovery(outbox, "retraining", said_by=judgement.alert_id)
