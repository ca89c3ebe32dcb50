"""Which figures a monitor estimates before their labels come."""

from fairmon.config.class_monitors import model_of
from fairmon.config.monitor import Monitor
from fairmon.metrics.means import unknowable_rates
from fairmon.metrics.performance import ESTIMATED_RATES


def estimable_metrics(monitor: Monitor) -> list[str]:
    """Only those that labels will later give for the same rows."""
    if model_of(monitor).task != "binary" or monitor.estimated or not (monitor.score and monitor.label):
        return []
    unknowable = unknowable_rates(monitor.labels_for_decision)
    if monitor.treated and not monitor.random_holdout:
        unknowable += unknowable_rates(0)
    rates = [name for name in ESTIMATED_RATES if monitor.has_decision and name not in unknowable]
    return rates if monitor.treated or monitor.labels_for_decision is not None else [*rates, "auc"]
