"""Stored verdicts at another tolerance. Their intervals stay, and the shared rule judges them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairmon.auditing.verdicts.error_rates import PASS_Z
from fairmon.auditing.verdicts.verdict import (
    BAR_ONLY_A_PASS,
    FAIL,
    INCONCLUSIVE,
    NO_OBSTACLE,
    PASS,
    Texts,
    status_of,
)
from fairmon.config.checks import CONDITIONAL_CHECKS, SCORE_CHECKS, Check
from fairmon.errors import InputError
from fairmon.metrics.arrays import Bools, Floats

NEEDED_COLUMNS = ("check_name", "observed", "ci_low", "ci_high", "tolerance", "status", "n")


def statuses_at(check: Check, tolerance: float | None, rows: Mapping[str, Any]) -> Texts:
    """`rows` has columns of `check_results`, for one check. Without a tolerance, each row's own serves."""
    observed, low, high, stored_limit, n = (
        np.asarray(rows[name], np.float64) for name in ("observed", "ci_low", "ci_high", "tolerance", "n")
    )
    stored = np.asarray(rows["status"], object)
    obstacle = np.asarray(rows["obstacle"], object) if "obstacle" in rows else np.full(len(n), None)
    is_known = np.array([isinstance(each, str) for each in obstacle], bool)
    obstacle = np.where(is_known, obstacle, "")
    fails_under = check.is_ratio & (stored_limit < 1)
    limit = stored_limit if tolerance is None else _as_limit(check, tolerance, stored_limit, fails_under)
    is_same = np.isclose(limit, stored_limit, rtol=1e-9, atol=0, equal_nan=True)
    limit = np.where(is_same, stored_limit, limit)
    if check.name in CONDITIONAL_CHECKS and not is_same.all():
        raise InputError(
            f"The stored intervals of {check.name} hold only at the tolerance that they were computed for, since it "
            "decides which peers are compared. Change the monitor's tolerance, or run the expectation on rows."
        )
    sign = np.where(fails_under, -1, 1)
    mild, harmful = np.where(fails_under, -high, low), np.where(fails_under, -low, high)
    is_looser = sign * limit > sign * stored_limit
    if check.name in SCORE_CHECKS:
        growth = np.where(is_looser, _growth_of_margins(harmful - observed, limit - stored_limit, n), 1)
        mild, harmful = (np.where(growth > 1, observed + growth * (end - observed), end) for end in (mild, harmful))
    status = status_of(mild, harmful, sign * limit)
    # A verdict whose figures are withheld, or infinite, still implies one at a tolerance further away.
    status[(stored == FAIL) & np.isnan(mild) & ~is_looser] = FAIL
    status[(stored == PASS) & (is_looser | (is_same & np.isnan(harmful)))] = PASS

    # Without the column `obstacle`, only a pass shows that nothing stood in the way.
    is_clear = np.where(is_known, obstacle == NO_OBSTACLE, stored == PASS)
    was_overruled = (mild > sign * stored_limit) & (stored != FAIL)
    may_fail = is_clear | (stored == FAIL) | (np.isin(obstacle, np.array(BAR_ONLY_A_PASS, object)) & ~was_overruled)
    if (~is_known & ~may_fail & ~was_overruled & (status == FAIL)).any():
        raise InputError(
            "Some of these verdicts were stored without the column obstacle, so nothing shows whether they may fail at "
            "another tolerance. Leave out the windows that an earlier release computed, or run the expectation on rows."
        )
    status[((status == PASS) & ~is_clear) | ((status == FAIL) & ~may_fail)] = INCONCLUSIVE
    # A ratio's tolerance of 1 does not show which side of it is the harm.
    return np.where(check.is_ratio & (stored_limit == 1), stored, status)


def _as_limit(check: Check, tolerance: float, stored_limit: Floats, fails_under: Bools) -> Floats:
    """Where a high ratio is the harm, 0.8 means 1.25. The stored tolerance shows whether it is."""
    if not 0 <= tolerance < np.inf or (check.is_ratio and not tolerance and not fails_under.all()):
        raise InputError(f"The tolerance of {check.name} must be a number above 0, not {tolerance!r}.")
    if not check.is_ratio:
        return np.full(len(stored_limit), float(tolerance))
    if tolerance > 1 and fails_under.any():
        raise InputError(f"{check.name} fails under its tolerance, which must be at most 1, and not {tolerance:g}.")
    if (stored_limit == 1).any() and tolerance != 1:
        raise InputError(f"Verdicts of {check.name} at a tolerance of 1 do not show which side of it is the harm.")
    return np.where(fails_under, tolerance, max(tolerance, 1 / tolerance) if tolerance else 0)


def _growth_of_margins(margin: Floats, further: Floats, n: Floats) -> Floats:
    """Outcomes vary more at a wider tolerance: see `Scores`. It adds that much, over the rows, to their variance."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.sqrt(1 + PASS_Z**2 * further / n / np.maximum(margin, 1e-12) ** 2))
