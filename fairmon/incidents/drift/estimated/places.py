"""Windows that lack their places. There, differences between places would be read as differences between groups."""

from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.metrics.arrays import Bools
from fairmon.metrics.membership.estimate_sums import EstimateSums
from fairmon.metrics.membership.limits import MOST_WITHOUT_PLACE


def only_with_places(found: WindowStatistics, is_estimated: Bools, block: WindowBlock) -> WindowStatistics:
    """Such a window gives no evidence on estimated groups, for a drift or for a recovery."""
    assert block.totals.estimate_sums is not None
    without_place = EstimateSums(block.totals.estimate_sums).rows_without_place.sum(axis=0)
    has_places = without_place <= MOST_WITHOUT_PLACE * block.totals.n_rows.sum(axis=0)
    counts = (has_places | ~is_estimated[:, None])[..., None]
    return WindowStatistics(**{name: values * counts for name, values in vars(found).items()})
