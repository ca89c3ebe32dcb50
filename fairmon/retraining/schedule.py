"""What an audit run needs to know about retraining. It imports no learning library."""

from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.retrain import Retrain
from fairmon.extras import require
from fairmon.store.private import Store


def check_retraining_installed(retrain: Retrain) -> None:
    if retrain.model == "mlp":
        require("torch", 'model = "mlp"')


def retraining_is_due(store: Store, monitor: Monitor, now: datetime) -> bool:
    """Whether the retraining flow has anything to do."""
    return bool(
        monitor.retrain and store.records("FROM incidents WHERE monitor = $monitor AND resolved_window IS NULL")
    )
