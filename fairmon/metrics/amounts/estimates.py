"""The published metrics of amounts, each with its own 95% interval."""

import numpy as np

from fairmon.metrics.amounts.measurement import AMOUNT_MEANS
from fairmon.metrics.amounts.spread import Tail, tail_margin
from fairmon.metrics.arrays import Floats
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.intervals import MEAN_RANGE, Z95, range_quantile
from fairmon.metrics.kernel import Measurement


def ecce_margin(measured: Measurement, z: Floats | float) -> Floats:
    """How far noise may move the sum of residuals over a range of scores, in either direction."""
    assert measured.amounts is not None
    sigma = np.sqrt(measured.calibration.squared_residuals * measured.calibration.residual.inflation)
    return np.maximum(*measured.amounts.residuals.margins(measured.groups.whole, z, sigma))


def amount_estimates(measured: Measurement) -> dict[str, Estimate]:
    """Other than `smd`, which needs a reference."""
    amounts, means, whole = measured.amounts, measured.means, measured.groups.whole
    assert amounts is not None
    found = {}
    for name, field in AMOUNT_MEANS.items():
        mean, (below, above) = means[name], getattr(amounts, field).margins(whole, Z95)
        low = np.maximum(mean.value - below, 0 if name == "mae" else -np.inf)
        found[name] = Estimate(mean.value, low, mean.value + above, mean.count)
    residual, curves = found.pop("residual"), measured.calibration.curves
    n, margin = residual.n, ecce_margin(measured, range_quantile(0.05))
    return found | {
        "bias": Estimate(0.0 - residual.value, -residual.high, -residual.low, n),
        "rmse": _rmse(measured),
        "ecce": Estimate.around(curves.ecce, margin, n, high=np.inf),
        "ecce_mad": Estimate.around(curves.ecce_mad, margin, n, high=np.inf),
        "ecce_noise": Estimate.bare(MEAN_RANGE * measured.calibration.null_sigma, n),
    }


def _rmse(measured: Measurement) -> Estimate:
    amounts, whole = measured.amounts, measured.groups.whole
    assert amounts is not None
    residual, size = measured.means["residual"], amounts.errors.size
    second, fourth = (amounts.totals.errors[:, k] / np.where(residual.weight, residual.weight, np.nan) for k in (2, 4))
    deviation = np.sqrt(np.maximum(fourth - second**2, 0))
    error = deviation / np.sqrt(size)
    tail = Tail(np.fmax(deviation, deviation[whole]), np.full(len(size), np.inf), size)
    above = tail_margin(error, tail.unseen(Z95), Z95)
    value, low, high = np.sqrt([second, np.maximum(second - Z95 * error, 0), second + above]) * amounts.scale.unit
    return Estimate(value, low, high, residual.count)
