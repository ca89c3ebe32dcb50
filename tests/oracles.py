"""The calibration metrics from their definitions, in quadratic time, sharing nothing with the kernel."""

import numpy as np


def _residual_path(y, s, w):
    return [0.0, *(np.sum((w * (y - s))[s <= cut]) / w.sum() for cut in set(s))]


def ecce(y, s, w):
    return np.ptp(_residual_path(y, s, w))


def ecce_mad(y, s, w):
    return np.abs(_residual_path(y, s, w)).max()


def kce(y, s, w):
    residual = w * (y - s) / w.sum()
    return np.sqrt(max(residual @ np.exp(-np.abs(s[:, None] - s)) @ residual, 0))


def msce(y, s, w):
    share = w / w.sum()
    # Each row is spread evenly over the stretch of the mass axis that its tie covers.
    begin, end = (np.array([share[below(s, value)].sum() for value in s]) for below in (np.less, np.less_equal))
    density = np.divide(share, end - begin, out=np.zeros(len(s)), where=end > begin)
    error = 0.0
    for bins in range(1, 1001):
        edges = np.arange(bins + 1)[:, None] / bins
        inside = (np.minimum(edges[1:], end) - np.maximum(edges[:-1], begin)).clip(0) * density * bins
        if (np.diff(inside @ y) < -1e-9).any():
            break
        error = np.sqrt(np.mean((inside @ (y - s)) ** 2))
    return error
