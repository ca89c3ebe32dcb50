"""A measurement as sums that add up over windows, and back. The names are the columns of `group_totals`."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.rows import STATES
from fairmon.metrics.totals import BINS

_STATE_LISTS = ("state_rows", "state_weight", "state_squares")
_BIN_LISTS = ("bin_weight", "bin_positive", "bin_score")
_AVERAGED = ("score", "brier", "log_loss")
LIST_LENGTHS = {
    **dict.fromkeys(_STATE_LISTS, STATES),
    **{f"{quantity}_sums": 3 for quantity in _AVERAGED},
    **dict.fromkeys((*_BIN_LISTS, "bin_all_weight"), BINS),
}
SCALARS = ("n_rejected", "residual_squares", "forecast_variance")


def summed_lists(columns: Iterable[str]) -> str:
    """SQL that adds up these list columns, entry by entry."""
    return ", ".join(f"[{', '.join(f'sum({c}[{k + 1}])' for k in range(LIST_LENGTHS[c]))}] AS {c}" for c in columns)


def sums_of(measured: Measurement) -> dict[str, NDArray[Any]]:
    return GroupTotals.of(measured).columns
