"""Maps from a score to a calibrated probability. Each takes weights, pools tied scores and is plain data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import betaln, expit, softmax

from fairmon.interventions.near_isotonic import near_isotonic_ensemble
from fairmon.metrics.arrays import Floats, Ints, divide

BINS = 10
_FEW_EDGES = 32
_EDGE = 1e-7  # a score of exactly 0 or 1 counts as this far inside
_RIDGE = 1e-3  # towards no change; keeps a fit on separable labels finite


@dataclass(frozen=True)
class Steps:
    """Constant between edges. A score on an edge belongs to the step above."""

    edges: Floats
    values: Floats

    def __call__(self, scores: Floats) -> Floats:
        return self.values.clip(0, 1).take(step_of(scores, self.edges))


@dataclass(frozen=True)
class Line:
    """Straight between knots, and constant beyond them."""

    knots: Floats
    values: Floats

    def __call__(self, scores: Floats) -> Floats:
        # Rounding, or a slope that overflows between two close knots, must not take a value beyond the ends.
        return np.asarray(np.interp(scores, self.knots, self.values).clip(self.values.min(), self.values.max()))


@dataclass(frozen=True)
class Sigmoid:
    """expit(a log(s) - b log(1 - s) + c): Platt scaling when a = b, and temperature scaling when c = 0 as well."""

    a: float
    b: float
    c: float

    def __call__(self, scores: Floats) -> Floats:
        low, high = _logs(scores)
        return np.asarray(expit(self.a * low + self.b * high + self.c))


ScoreMap = Steps | Line | Sigmoid


def log_odds(scores: Floats) -> Floats:
    inside = np.clip(scores, _EDGE, 1 - _EDGE)
    return np.asarray(np.log(inside / (1 - inside)))


def histogram(scores: Floats, labels: Floats, weights: Floats) -> Steps:
    """Equal-width bins. An empty bin gives its midpoint."""
    edges = np.arange(1, BINS) / BINS
    index = step_of(scores, edges)
    rates = divide(np.bincount(index, weights * labels, BINS), np.bincount(index, weights, BINS))
    return Steps(edges, np.where(np.isnan(rates), (np.arange(BINS) + 0.5) / BINS, rates))


def isotonic(scores: Floats, labels: Floats, weights: Floats) -> Line:
    distinct, events, mass = _pooled(scores, labels, weights)
    fit = isotonic_regression(events / mass, weights=mass)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return Line(distinct[ends], fit.x[ends].clip(0, 1))


def platt(scores: Floats, labels: Floats, weights: Floats) -> Sigmoid:
    slope, shift = _logistic([log_odds(scores), np.ones(len(scores))], labels, weights, [1, 0])
    return Sigmoid(slope, slope, shift)


def temperature(scores: Floats, labels: Floats, weights: Floats) -> Sigmoid:
    slope = max(_logistic([log_odds(scores)], labels, weights, [1])[0], 0.0)
    return Sigmoid(slope, slope, 0.0)


def beta(scores: Floats, labels: Floats, weights: Floats) -> Sigmoid:
    """Kull et al. 2017. A negative coefficient would bend the map back, so it is set to 0."""
    columns, kept = [*_logs(scores), np.ones(len(scores))], [0, 1, 2]
    while True:
        found = np.zeros(3)
        found[kept] = _logistic([columns[k] for k in kept], labels, weights, [int(k < 2) for k in kept])
        if found[:2].min() >= 0:
            return Sigmoid(*found.tolist())
        kept.remove(int(found[:2].argmin()))


def platt_binner(scores: Floats, labels: Floats, weights: Floats) -> Steps:
    """Kumar et al. 2019: the mean Platt-scaled score in each equal-mass bin."""
    distinct, _, mass = _pooled(scores, labels, weights)
    starts = _equal_mass_starts(np.cumsum(mass), BINS)
    scaled = platt(scores, labels, weights)(distinct)
    return Steps(_edges(distinct, starts), np.add.reduceat(mass * scaled, starts) / np.add.reduceat(mass, starts))


def bbq(scores: Floats, labels: Floats, weights: Floats) -> Steps:
    """Naeini et al. 2015: equal-mass binnings of many sizes, averaged by their marginal likelihood."""
    distinct, events, mass = _pooled(scores, labels, weights)
    totals = np.pad(np.cumsum([mass, events, mass * distinct], axis=1), ((0, 0), (1, 0)))
    root, binnings, evidence = np.cbrt(len(scores)), [], []
    for size in range(max(int(root / 10), 1), int(np.ceil(min(10 * root, len(scores) / 5))) + 1):
        starts = _equal_mass_starts(totals[0, 1:], size)
        count, hits, expected = np.diff(totals[:, np.append(starts, len(mass))]).clip(0)
        # The prior is worth two rows in all, and centred on each bin's mean score.
        centre = np.nan_to_num(divide(expected, count), nan=0.5).clip(1e-3, 1 - 1e-3)
        ones, zeros = 2 / len(starts) * centre, 2 / len(starts) * (1 - centre)
        evidence.append(np.sum(betaln(ones + hits, zeros + (count - hits).clip(0)) - betaln(ones, zeros)))
        binnings.append(Steps(_edges(distinct, starts), (ones + hits) / (ones + zeros + count)))
    likely = [(share, steps) for share, steps in zip(softmax(evidence), binnings, strict=True) if share > 1e-9]
    edges = np.unique(np.concatenate([steps.edges for _, steps in likely]))
    values = np.average([steps(np.append(0, edges)) for _, steps in likely], 0, [share for share, _ in likely])
    return Steps(edges, values)


def enir(scores: Floats, labels: Floats, weights: Floats) -> Steps:
    """Naeini and Cooper 2016: the whole path of near-isotonic fits, averaged by BIC."""
    distinct, events, mass = _pooled(scores, labels, weights)
    starts, values = near_isotonic_ensemble(events, mass)
    return Steps(_edges(distinct, starts), values)


CALIBRATORS: dict[str, Callable[[Floats, Floats, Floats], ScoreMap]] = {
    fit.__name__: fit for fit in (histogram, isotonic, platt, beta, temperature, bbq, enir, platt_binner)
}


def step_of(scores: Floats, edges: Floats) -> Ints:
    if len(edges) > _FEW_EDGES:
        return np.searchsorted(edges, scores, side="right")
    # Counting is several times quicker than a binary search, whose branches cannot be predicted.
    return np.asarray((scores >= edges[:, None]).sum(0, dtype=np.uint8), np.int64)


def _logs(scores: Floats) -> tuple[Floats, Floats]:
    inside = np.clip(scores, _EDGE, 1 - _EDGE)
    return np.log(inside), -np.log1p(-inside)


def _pooled(scores: Floats, labels: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct scores in order, with the weight of their events and of all their rows."""
    order = np.argsort(scores)
    ordered = scores[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return ordered[starts], np.add.reduceat((weights * labels)[order], starts), np.add.reduceat(weights[order], starts)


def _equal_mass_starts(cumulative: Floats, size: int) -> Ints:
    starts = np.unique(np.searchsorted(cumulative, np.arange(size) * (cumulative[-1] / size), side="right"))
    return starts[starts < len(cumulative)]


def _edges(distinct: Floats, starts: Ints) -> Floats:
    below, above = distinct[starts[1:] - 1], distinct[starts[1:]]
    return np.asarray(np.maximum((below + above) / 2, np.nextafter(below, 1)))


def _logistic(columns: list[Floats], labels: Floats, weights: Floats, unchanged: list[int]) -> list[float]:
    """Logistic regression by Newton's method, with a step that is halved until it helps."""
    design, prior = np.array(columns), np.array(unchanged, np.float64)

    def state(coefficients: Floats) -> tuple[Floats, Floats]:
        fitted = 0.5 + 0.5 * np.tanh(0.5 * (coefficients @ design))
        return fitted, design @ (weights * (labels - fitted)) - _RIDGE * (coefficients - prior)

    found = prior
    fitted, gradient = state(found)
    for _ in range(100):
        hessian = (design * (weights * fitted * (1 - fitted))) @ design.T + _RIDGE * np.eye(len(prior))
        step = np.linalg.solve(hessian, gradient)
        if (gain := step @ gradient) < 1e-6:
            return list((found + step).tolist())
        for _ in range(60):
            fitted, gradient = state(found + step)
            if step @ gradient > -gain / 2:
                break
            step, gain = step / 2, gain / 2
        found = found + step
    return list(found.tolist())
