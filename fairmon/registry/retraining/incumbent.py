"""Whether the scores that a candidate had to beat are the promoted model's."""

from fairmon.config import Monitor
from fairmon.config.retrain import is_name_of
from fairmon.registry.records import PROMOTED, StoredModel, stored_models, switches
from fairmon.store.private import Store


def promoted_but_not_compared(store: Store, monitor: Monitor, candidate: StoredModel) -> int | None:
    """The promoted model's number, unless the log shows that the gate compared `candidate` with it."""
    promoted = next((model for model in stored_models(store).values() if model.status == PROMOTED), None)
    # A log without versions is taken to hold the scores of whichever model is promoted.
    if promoted is None or not monitor.model_version or _logged_names(store, promoted) == [candidate.model_version]:
        return None
    return promoted.version


def _logged_names(store: Store, model: StoredModel) -> list[str]:
    """The log's versions that may be this model: those with its number or, failing that, all since its promotion."""
    # A version that served before this model existed is another one, even if it has the same number.
    first_windows = store.tuples(
        "SELECT model_version, min(window_start) AS first FROM own(window_totals) "
        "WHERE model_version <> $beaten GROUP BY model_version HAVING first >= $start",
        beaten=model.model_version,
        start=model.trial.first_window,
    )
    promotion = next(event.newest_window for event in switches(store) if event.version == model.version)
    numbered = [name for name, _ in first_windows if is_name_of(name, model.version)]
    return numbered or [name for name, first in first_windows if promotion is None or first >= promotion]
