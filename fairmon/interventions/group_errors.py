"""What the labels say about each group's miscalibration under a fitted model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, expit

from fairmon.interventions.base import TrainingRows
from fairmon.interventions.calibrators import platt
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import FEWEST_PEOPLE

HALF_WEIGHT_ROWS = 1000  # a group of this size counts half as much as a very large one
# A model has partly learnt its training rows, so a group's error on new rows is about this much larger.
OPTIMISM = 1.1
_LEVEL = 0.05
_NARROWEST = 0.05  # a group's spread of scores, as a share of everyone's


@dataclass(frozen=True)
class Shapes:
    """For each group, three functions of the score that are orthogonal within it: a shift, a slope and a bend."""

    centres: Floats
    spreads: Floats
    skews: Floats

    def __call__(self, scores: Floats, group: Ints) -> Floats:
        unit = (scores - self.centres[group]) / self.spreads[group]
        return np.stack([np.ones_like(unit), unit, unit * (unit - self.skews[group]) - 1])

    def slopes(self, scores: Floats, group: Ints) -> Floats:
        unit = (scores - self.centres[group]) / self.spreads[group]
        return np.stack([np.zeros_like(unit), np.ones_like(unit), 2 * unit - self.skews[group]]) / self.spreads[group]


@dataclass(frozen=True)
class GroupErrors:
    group: Ints  # by attribute and row; the numbers run on from one attribute to the next
    sizes: Floats  # in rows, allowing for weights
    shapes: Shapes
    coefficients: Floats  # by shape and group, in log-odds, and shrunk towards 0
    stands_out: Bools  # whether a group's error is beyond noise, allowing for the number of groups

    @classmethod
    def measure(cls, rows: TrainingRows, scores: Floats, residuals: Floats, optimism: float = 1) -> "GroupErrors":
        counts = [int(codes.max()) + 1 for codes in rows.groups]
        group = np.array(rows.groups) + np.cumsum([0, *counts[:-1]])[:, None]
        summing = group_sum_matrix(group, rows.weights, sum(counts))

        def total(values: Floats) -> Floats:
            return np.asarray(summing @ np.broadcast_to(values, group.shape).ravel())

        variance = scores * (1 - scores)
        information = total(variance) + 1e-12
        centres = total(variance * scores) / information
        spreads = np.sqrt(total(variance * (scores - centres[group]) ** 2) / information)
        spreads = spreads.clip(_NARROWEST * scores.std() + 1e-9)
        skews = total(variance * ((scores - centres[group]) / spreads[group]) ** 3) / information
        shapes = Shapes(centres, spreads, skews)
        values = shapes(scores, group)
        # One row's worth of doubt keeps a shape that does not vary within a group from dividing by 0.
        doubt = variance.mean()
        norms = np.array([total(variance * shape**2) for shape in values]) + doubt
        found = np.array([total(residuals * shape) for shape in values]) / norms
        # The larger of the expected and the seen spread, so that one surprising row is no evidence.
        spread = [[total(rows.weights * part * shape**2) for shape in values] for part in (variance, residuals**2)]
        noise = (np.max(spread, axis=0) + doubt) / norms**2
        sizes = total(np.ones(1)) ** 2 / total(rows.weights).clip(1e-300)
        tested = sizes >= FEWEST_PEOPLE
        pvalues = np.minimum(chdtrc(1, found[0] ** 2 / noise[0]), chdtrc(3, (found**2 / noise).sum(0)))
        stands_out = tested & (2 * tested.sum() * pvalues < _LEVEL)
        return cls(group, sizes, shapes, optimism * _shrunk(found, noise, sizes), stands_out)

    @property
    def typical(self) -> Ints:
        """For each attribute, as a column: the group whose shift is the median over rows."""
        found = []
        for groups in map(np.unique, self.group):
            in_order = groups[np.argsort(self.coefficients[0, groups])]
            found.append(in_order[np.searchsorted(self.sizes[in_order].cumsum(), self.sizes[groups].sum() / 2)])
        return np.array(found)[:, None]

    def truth(self, scores: Floats, group: Ints) -> Floats:
        """The outcome rate at these scores in these groups."""
        error = (self.coefficients[:, group] * self.shapes(scores, group)).sum(0)
        return np.asarray(scores + scores * (1 - scores) * error)


def group_sum_matrix(group: Ints, weights: Floats, size: int) -> sparse.csr_array:
    """A matrix that takes a flattened value by attribute and row to each group's weighted sum."""
    entries = np.tile(weights, len(group))
    return sparse.csc_array((entries, group.ravel(), np.arange(group.size + 1)), shape=(size, group.size)).tocsr()


def recalibrated(rows: TrainingRows, margins: Floats) -> tuple[float, float, Floats]:
    """The scale and shift of the log-odds that calibrate everyone, and the residuals that remain.

    Scores look too timid on the rows they were trained on, so those rows get a scale of their own.
    """
    scores, held, weights = expit(margins), rows.held_out, rows.weights
    inside, outside = (platt(scores[part], rows.labels[part], weights[part]) for part in (~held, held))
    curvature = (weights * scores * (1 - scores))[held] + 1e-12
    centre = np.average(margins[held], weights=curvature)
    spread = curvature * (margins[held] - centre) ** 2
    change = outside.a - 1
    # A change within two standard errors is left out.
    noise = 4 * (spread @ weights[held]) / max(spread.sum() ** 2, 1e-12)
    scale = max(1 + change * (1 - noise / change**2), 0.1) if change**2 > noise > 0 else 1.0
    shift = 0.0
    for _ in range(0 if scale == 1 else 5):
        scores = expit(scale * margins + shift)
        shift += float(np.clip(weights @ (rows.labels - scores) / (weights @ (scores * (1 - scores)) + 1e-9), -1, 1))
    return scale, shift, rows.labels - np.where(held, scores, inside(expit(margins)))


def _shrunk(found: Floats, noise: Floats, sizes: Floats) -> Floats:
    """A wide prior, set by all groups' errors and by the group's own, so that a lone large error survives."""
    usual = np.average(found**2, axis=1, weights=sizes / (sizes + HALF_WEIGHT_ROWS), keepdims=True)
    prior = 1.5 * (usual + found**2)
    return np.asarray(found * prior / (prior + noise))
