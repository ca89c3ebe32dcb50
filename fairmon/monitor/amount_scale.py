"""A regression monitor's score bins: fitted at its first load, and widened when its scores have left them."""

from datetime import timedelta

import numpy as np

from fairmon.auditing.pooling.amounts import stored_scale
from fairmon.engines.stored.base import RowStorage, timestamp
from fairmon.metrics.amounts.scale import LEVELS, AmountScale
from fairmon.metrics.arrays import Floats, as_numpy
from fairmon.monitor.loading.ledger import Ledger
from fairmon.store.private import Store

_SAMPLE, _LATEST, _RECENT = 20_000, 500, timedelta(days=100)
# Scores have left the bins when this many of a model version's latest have this share in one. A bin is made for 5%.
_FEWEST, _CROWDED = 100, 0.25
# Sums need an origin of their own once scores lie this many times their range from 0.
_FAR = 10
# Both engines shuffle alike by this, so that they find the same bins.
_SHUFFLED = "(row_number % 1000003 * 618034 + file_id * 414214) % 1000003, file_id, row_number"
_USABLE = "fault IS NULL AND score IS NOT NULL AND time IS NOT NULL"


def follow_scores(store: Store, rows: RowStorage, ledger: Ledger, *, has_news: bool, afresh: bool) -> bool:
    """Give `rows` its scale. The result is whether stored windows have another, and must be computed again."""
    stored = rows.amount_scale = stored_scale(store) if rows.monitor.is_regression else None
    if not (afresh or (rows.monitor.is_regression and (has_news or not stored))):
        return False
    store.clear("amount_scales")
    if not rows.monitor.is_regression:
        return False
    # Windows whose rows are gone cannot be binned again.
    is_fixed = bool(stored and store.value("SELECT bool_or(expired) FROM own(window_totals)"))
    scale = stored if stored and (is_fixed or not afresh) else _first_scale(rows)
    is_outgrown = False
    for scores in _latest_scores(rows, ledger):
        wider = _widened(scale, scores)
        if _crowding(scale, scores) > max(_CROWDED, 1.5 * _crowding(wider, scores)):
            scale, is_outgrown = (scale, True) if is_fixed else (wider, False)
    # From an origin of 0, sums read as amounts, and the detectors can tell a bin whose outcomes are all 0.
    is_far = abs(scale.origin) > _FAR * (scale.edges[-1] - scale.edges[0]) > 0
    origin = scale.origin if is_far else 0.0
    store.write("amount_scales", [{"origin": origin, "edges": list(scale.edges), "is_outgrown": is_outgrown}])
    rows.amount_scale = stored_scale(store)
    return stored is not None and stored != rows.amount_scale


def _first_scale(rows: RowStorage) -> AmountScale:
    sample = rows.fetch(f"SELECT score FROM {rows.inside} WHERE {_USABLE} ORDER BY {_SHUFFLED} LIMIT {_SAMPLE}")
    return AmountScale.of(as_numpy(sample["score"], np.float64))


def _latest_scores(rows: RowStorage, ledger: Ledger) -> list[Floats]:
    """For each model version that has enough among the latest rows."""
    if not (ends := [file.last_time for file in ledger.live("predictions") if file.last_time]):
        return []
    latest = rows.fetch(
        f"SELECT model_version, score FROM {rows.inside} WHERE {_USABLE} AND time >= {timestamp(max(ends) - _RECENT)} "
        f"ORDER BY {rows.window_start} DESC, {_SHUFFLED} LIMIT {_SAMPLE}"
    )
    versions, scores = np.array(latest["model_version"].to_pylist()), as_numpy(latest["score"], np.float64)
    # A version that has stopped is not among the very latest rows.
    of_each = (scores[versions == version][:_LATEST] for version in np.unique(versions[:_LATEST]))
    return [own for own in of_each if len(own) >= _FEWEST]


def _crowding(scale: AmountScale, scores: Floats) -> float:
    """The largest share in one bin, without the commonest score, since no bins could part its rows."""
    values, counts = np.unique(scores, return_counts=True)
    others = scores[scores != values[counts.argmax()]]
    return float(np.bincount(scale.bin_of(others), minlength=1).max() / max(len(others), 2 * _FEWEST))


def _widened(scale: AmountScale, scores: Floats) -> AmountScale:
    """Half of its bins are for the scores that the old one was made for."""
    earlier = np.interp((np.arange(len(scores)) + 0.5) / len(scores), LEVELS, scale.edges)
    return AmountScale.of(np.concatenate([earlier, scores]))
