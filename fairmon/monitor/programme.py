"""What a monitor with `top` or `treated` cannot see, though its verdicts over past months may still pass."""

from collections.abc import Iterator

from fairmon.auditing.pooling.headline import month_start
from fairmon.config import Monitor
from fairmon.config.checks import PARITY_CHECKS, TREATMENT_CHECK
from fairmon.config.programme import describe_unsplit
from fairmon.ingest.vocabulary import outcome_key, ranked_values
from fairmon.metrics.treatment import TREATMENT_RATE
from fairmon.monitor.blind_spots import BlindSpot
from fairmon.store.private import Store
from fairmon.text import listing

TIED_SCORES, NOBODY_TREATED, TREATMENT_UNCHECKED = "tied scores", "nobody treated", "treatment unchecked"
# With fewer places, or fewer selected rows, chance could leave nobody selected or treated.
_FEWEST_PLACES = 30
_EVERYONE = "own(group_metrics) WHERE attributes = [] AND value NOT NULL"


def programme_blind_spots(store: Store, monitor: Monitor) -> Iterator[BlindSpot]:
    if monitor.top:
        yield from _tied_scores(store, monitor, monitor.top)
    if other_mark := _other_mark(store, monitor):
        yield other_mark
    if monitor.treated and monitor.has_decision:
        yield from () if other_mark else _nobody_treated(store, monitor)
        if not monitor.checks and TREATMENT_CHECK not in monitor.tolerances:
            text = f"No check compares who is treated. Set favorable, and {TREATMENT_CHECK} does."
            yield BlindSpot(TREATMENT_UNCHECKED, [TREATMENT_CHECK], False, text)


def _tied_scores(store: Store, monitor: Monitor, top: float) -> Iterator[BlindSpot]:
    checks = [name for name in monitor.tolerances if name in PARITY_CHECKS]
    shares = store.tuples(
        f"SELECT value FROM {_EVERYONE} AND metric = 'selection_rate' AND n >= $fewest "
        "QUALIFY window_start = max(window_start) OVER ()",
        fewest=max(_FEWEST_PLACES / min(top, 1 - top), monitor.min_cell),
    )
    if checks and (why := describe_unsplit([share for (share,) in shares])):
        yield BlindSpot(TIED_SCORES, checks, True, f"Decisions in the latest {monitor.window} show nothing. {why}")


def _other_mark(store: Store, monitor: Monitor) -> BlindSpot | None:
    """No row has `treated_value`. That may be yet to come, so a monitor goes on where an audit would stop."""
    if monitor.treated_value is None:
        return None
    words = dict(store.tuples("SELECT word, sum(n)::BIGINT FROM own(words) WHERE stored = 'treated' GROUP BY word"))
    _, n_rows, shown = ranked_values(words)
    # A rare word may be anything, such as a name, and this text travels.
    marks = [word for key, word in shown.items() if key != "0" and n_rows[key] >= monitor.min_cell]
    if not marks or outcome_key(monitor.treated_value) in shown:
        return None
    # Among blanks, which mean untreated, a lone word marks the treated.
    has_blanks = n_rows.total() < (store.value("SELECT sum(n_rows) FROM own(window_totals)") or 0)
    text = (
        f"The treated column {monitor.treated!r} has no {monitor.treated_value!r}. It holds {listing(marks)}"
        f"{' and blanks' if has_blanks else ''}, so every outcome counts as that of an untreated row. "
        "If that word marks the treated, make it the treated_value."
    )
    return BlindSpot(NOBODY_TREATED, list(monitor.tolerances), has_blanks, text)


def _nobody_treated(store: Store, monitor: Monitor) -> Iterator[BlindSpot]:
    if (newest := store.value(f"SELECT max(window_start) FROM {_EVERYONE}")) is None:
        return
    ((highest, n_selected),) = store.tuples(
        f"SELECT max(value), sum(n) FROM {_EVERYONE} AND metric = $metric AND window_start >= $since",
        metric=TREATMENT_RATE,
        since=month_start(monitor, newest),
    )
    if highest == 0 and n_selected >= max(_FEWEST_PLACES, monitor.min_cell):
        text = (
            f"No selected row of the last month is marked as treated. If the programme still runs, check how "
            f"{monitor.treated!r} is recorded, since every outcome counts as that of an untreated row."
        )
        yield BlindSpot(NOBODY_TREATED, [TREATMENT_CHECK], False, text)
