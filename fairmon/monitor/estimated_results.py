"""What the store's tables hold of estimated groups, beyond what they hold of any group."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.engines.window_membership import EstimatedWindows
from fairmon.metrics.kernel import mixed
from fairmon.metrics.means import LABELLED
from fairmon.metrics.totals import Moments


def totals_of_windows(measured: EstimatedWindows) -> GroupTotals:
    """An estimated group's are its signed sums as they came out, even where they are too few to give a rate."""
    assert measured.behind
    signed = measured.behind.signed
    moments = measured.groups.total(signed.totals.moments)
    scores = Moments.of(moments, "score", LABELLED)
    estimated = replace(
        GroupTotals.of(signed),
        residual_squares=Moments.of(moments, "residual", LABELLED).squares,
        forecast_variance=(scores.twice_weighted - scores.squares).clip(0),
    )
    totals = mixed(measured.is_estimated, estimated, GroupTotals.of(measured.behind.exact))
    return replace(totals, n_rejected=measured.rejected.astype(np.float64))


def with_estimates(
    tables: dict[str, pa.Table], measured: EstimatedWindows, judgement: Judgement
) -> dict[str, pa.Table]:
    """Estimated groups are marked, and those that nobody could be in are left out."""
    is_estimated = measured.is_estimated
    of_verdicts = np.concatenate([np.empty(0, np.int64), *(verdicts.group for verdicts in judgement.checks.values())])
    totals = tables["group_totals"]
    for name, sums in (("expected_rows", measured.expected_rows), ("estimate_sums", measured.estimate_sums.packed)):
        lists = pa.FixedSizeListArray.from_arrays(pa.array(sums.ravel()), sums.shape[1], mask=pa.array(~is_estimated))
        totals = totals.append_column(name, lists)
    has_rows = ~is_estimated | (measured.n_rows + measured.rejected > 0)
    has_sums = has_rows | (measured.expected_rows.sum(axis=1) > 0)
    return {
        "group_estimates": tables["group_estimates"].append_column("estimated", [is_estimated]).filter(has_rows),
        "check_results": tables["check_results"].append_column("estimated", [is_estimated[of_verdicts]]),
        "group_totals": totals.append_column("estimated", [is_estimated]).filter(has_sums),
    }
