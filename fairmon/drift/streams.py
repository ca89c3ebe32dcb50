"""One window's evidence, for each group and each way in which it could have drifted.

ECCE passes the tolerance exactly when the residuals in some range of scores do. So there is one stream for each
direction, size of drift and range of scores. Its evidence is the log-likelihood ratio of a shift in log odds.
"""

import numpy as np

from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.totals import BIN_EDGES

SHIFTS = np.array([0.03, 0.08, 0.2, 0.5, 1.2])
_CUTS = (0.0, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1.0)
RANGE_SCORES: list[tuple[float, float]] = [(low, high) for low in _CUTS for high in _CUTS if low < high]
RANGE_SCORES.sort(key=lambda scores: scores[0] - scores[1])  # widest first
SHAPE = (2, len(SHIFTS), len(RANGE_SCORES))  # direction (outcomes above, below the scores) x shift x range
IN_RANGE = np.array([(low < BIN_EDGES) & (high >= BIN_EDGES) for low, high in RANGE_SCORES], float).T


class WindowEvidence:
    def __init__(self, bins: Floats, tolerance: float) -> None:
        """`bins` is group x bin x (rows, positives, sum of scores), in effective rows."""
        rows, positives, expected = np.moveaxis(bins, 2, 0)
        score = np.nan_to_num(divide(expected, rows)).clip(0, 1)
        # Outcomes below the scores are non-outcomes above their complement.
        events = np.stack([positives, rows - positives], axis=1)[:, :, None]
        chance = np.stack([score, 1 - score], axis=1)[:, :, None]
        shifts = SHIFTS[:, None]
        per_bin = shifts * events - rows[:, None, None] * np.log1p(chance * np.expm1(shifts))
        self._against_calibrated = (per_bin.reshape(-1, len(BIN_EDGES)) @ IN_RANGE).reshape(len(bins), *SHAPE)
        self._allowance = tolerance * rows.sum(axis=1)

    def beyond_tolerance(self) -> Floats:
        """Group x SHAPE. The allowance is charged where it would add the most: at scores near 0."""
        charge = self._allowance[:, None, None, None] * np.expm1(SHIFTS)[:, None]
        return np.asarray(self._against_calibrated - charge)

    def within_tolerance(self, group: int) -> Floats:
        """SHAPE: the evidence that one group is off by less than the tolerance, in each direction and range."""
        credit: Floats = self._allowance[group] * (2 * SHIFTS - np.expm1(SHIFTS))
        return np.asarray(self._against_calibrated[group, ::-1] + credit[:, None])
