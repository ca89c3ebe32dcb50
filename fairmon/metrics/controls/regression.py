"""Logistic or linear regression on curves of the controls and their products, as smooth as the rows call for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints, offsets_of
from fairmon.metrics.controls.sample import Control
from fairmon.metrics.distributions import ndtri

_KNOTS = ndtri(np.array([0.04, 0.15, 0.32, 0.5, 0.68, 0.85, 0.96]))
# A category with more levels than this has an effect for each, and no products.
_MOST_DENSE_LEVELS = 12
_MOST_PRODUCTS = 120
_LEAST_PENALTY, _FIRST_PENALTY, _MOST_PENALTY = 0.01, 1.0, 1e4
_TUNING_STEPS, _MOST_STEPS, _SETTLED = 8, 25, 0.5


@dataclass(frozen=True)
class Design:
    """Terms by rows. Those of categories with many levels come last, and are a SciPy sparse matrix."""

    dense: Floats
    sparse: Any = None

    def predict(self, coefficients: Floats) -> Floats:
        """From terms, or models x terms."""
        found = coefficients[..., : len(self.dense)] @ self.dense
        return np.asarray(found if self.sparse is None else found + coefficients[..., len(self.dense) :] @ self.sparse)

    def total(self, values: Floats) -> Floats:
        return np.append(self.dense @ values, [] if self.sparse is None else self.sparse @ values)

    def gram(self, weights: Floats) -> Floats:
        root = self.dense * np.sqrt(weights)
        if self.sparse is None:
            return np.asarray(root @ root.T)
        weighted = self.sparse.multiply(weights).tocsr()
        across = weighted @ self.dense.T
        return np.block([[root @ root.T, across.T], [across, (weighted @ self.sparse.T).toarray()]])


class Basis:
    """Numbers enter by their ranks, so that units, skew and outliers do not matter."""

    def __init__(self, controls: Sequence[Control]) -> None:
        is_wide = [not each.is_number and each.n_levels - 1 > _MOST_DENSE_LEVELS for each in controls]
        self._wide = [control for control, wide in zip(controls, is_wide, strict=True) if wide]
        self._narrow = [control for control, wide in zip(controls, is_wide, strict=True) if not wide]
        tables = [_terms(control) for control in self._narrow]
        self._tables = [np.concatenate(pair) for pair in tables]
        blocks = [1, *(len(table) for pair in tables for table in pair)]
        starts = offsets_of(blocks)[1::2]
        # The rows of `dense` that enter products: for a number its slope, and its middle bend if there is room.
        for n_bends in (1, 0):
            factors = [
                [*range(start, start + len(main)), *([start + len(main) + len(bends) // 2] * n_bends)[: len(bends)]]
                for start, (main, bends) in zip(starts.tolist(), tables, strict=False)
            ]
            products = [[(a, b) for a in first for b in second] for first, second in combinations(factors, 2)]
            if sum(map(len, products)) <= _MOST_PRODUCTS:
                break
        products.sort(key=len)
        products = products[: np.searchsorted(np.cumsum([len(each) for each in products]), _MOST_PRODUCTS, "right")]
        self._products = [pair for each in products for pair in each]
        self._n_main = sum(blocks)
        blocks += [*map(len, products), *(control.n_levels for control in self._wide)]
        # Terms in one block share a penalty. A block of one main term, such as a slope, is hardly penalised.
        self.block = np.repeat(np.arange(len(blocks)), blocks)
        self.is_free = np.isin(self.block, [0, *(1 + 2 * k for k, (main, _) in enumerate(tables) if len(main) == 1)])

    def design(self, index: Ints) -> Design:
        dense, row = np.ones((self._n_main + len(self._products), len(index))), 1
        for control, table in zip(self._narrow, self._tables, strict=True):
            table.take(control.level[index], axis=1, out=dense[row : row + len(table)], mode="clip")
            row += len(table)
        for row, (first, second) in enumerate(self._products, self._n_main):
            np.multiply(dense[first], dense[second], out=dense[row])
        if not self._wide:
            return Design(dense)
        from scipy.sparse import csc_array

        starts = offsets_of([control.n_levels for control in self._wide])
        terms = np.stack([control.level[index] for control in self._wide], axis=1) + starts[:-1]
        ends = np.arange(len(index) + 1) * len(self._wide)
        return Design(dense, csc_array((np.ones(terms.size), terms.ravel(), ends), (starts[-1], len(index))))


def _terms(control: Control) -> tuple[Floats, Floats]:
    """Term x level: the main terms, and a number's bends."""
    share = np.bincount(control.level, minlength=control.n_levels) / len(control.level)
    is_level, none = np.eye(control.n_levels) - share[:, None], np.empty((0, control.n_levels))
    if not control.is_number or control.n_levels <= 3:
        present = np.flatnonzero(share)
        return is_level[present if len(present) > 2 else present[1:]], none
    filled = share[1:] / share[1:].sum()
    score = ndtri(np.cumsum(filled) - filled / 2)
    # Each bend is what a straight line leaves of a hinge.
    lines = np.stack([np.ones(len(score)), score])
    hinges = np.abs(score - _KNOTS[:, None])
    hinges -= np.linalg.solve(lines * filled @ lines.T, lines * filled @ hinges.T).T @ lines
    slope, bends = (np.pad(terms, ((0, 0), (1, 0))) for terms in (score[None], hinges))
    # A blank, a common value such as 0, and each of a few codes may be a case of its own.
    is_special = share > (0.1 if control.is_continuous else 0)
    is_special[0] = False
    special = is_level[is_special]
    half = len(special) // 2
    return np.concatenate([slope, is_level[: int(share[0] > 0)]]), np.concatenate(
        [special[:half], bends, special[half:]]
    )


def cross_fitted(basis: Basis, index: Ints, outcome: NDArray[Any], weight: Floats, fold: Ints, n_folds: int) -> Floats:
    """Fold x term: coefficients from the rows of the other folds. `weight` counts rows.

    An outcome in floating point is an amount, and gets a linear model.
    """
    if outcome.dtype.kind == "f":
        return _linear(basis, basis.design(index), outcome, weight, fold, n_folds)
    fit = _Logistic(basis.design(index), outcome.astype(np.float64))
    coefficients, penalty = np.zeros(len(basis.block)), np.where(basis.is_free, _LEAST_PENALTY, _FIRST_PENALTY)
    for _ in range(_TUNING_STEPS):
        coefficients, hessian, _ = fit.step(coefficients, weight, penalty)
        penalty = _tuned(basis, penalty, coefficients, hessian)
    return np.array([fit.settled(coefficients, weight * (fold != k), penalty) for k in range(n_folds)])


def _tuned(basis: Basis, penalty: Floats, coefficients: Floats, hessian: Floats) -> Floats:
    """Each block's penalty is the one that makes the rows likeliest (empirical Bayes)."""
    freedom = np.bincount(basis.block, 1 - penalty * np.diagonal(np.linalg.inv(hessian)))
    tuned = (freedom + 0.01) / (np.bincount(basis.block, coefficients**2) + 1e-6)
    return np.where(basis.is_free, penalty, tuned.clip(_LEAST_PENALTY, _MOST_PENALTY)[basis.block])


def _linear(basis: Basis, design: Design, amounts: Floats, weight: Floats, fold: Ints, n_folds: int) -> Floats:
    centre = np.average(amounts, weights=weight)
    grams = np.array([design.gram(weight * (fold == k)) for k in range(n_folds)])
    totals = np.array([design.total(weight * (fold == k) * (amounts - centre)) for k in range(n_folds)])
    gram, total, squares = grams.sum(axis=0), totals.sum(axis=0), weight @ (amounts - centre) ** 2
    penalty = np.where(basis.is_free, _LEAST_PENALTY, _FIRST_PENALTY)
    for _ in range(_TUNING_STEPS if squares else 0):
        coefficients = np.linalg.solve(hessian := gram + np.diag(penalty), total)
        noise = np.sqrt(max(squares - coefficients @ total, 1e-6 * squares) / weight.sum())
        penalty = _tuned(basis, penalty, coefficients / noise, hessian)
    found = np.array([np.linalg.solve(gram - grams[k] + np.diag(penalty), total - totals[k]) for k in range(n_folds)])
    found[:, 0] += centre
    return found


def expit(margin: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-margin.clip(-40, 40))))


@dataclass(frozen=True)
class _Logistic:
    design: Design
    outcome: Floats

    def settled(self, coefficients: Floats, weight: Floats, penalty: Floats) -> Floats:
        for _ in range(_MOST_STEPS):
            coefficients, _, gain = self.step(coefficients, weight, penalty)
            if gain < _SETTLED * np.sqrt(len(penalty)):
                break
        return coefficients

    def step(self, coefficients: Floats, weight: Floats, penalty: Floats) -> tuple[Floats, Floats, float]:
        """One of Newton's, halved until it does no harm. Also the Hessian, and twice the gain that was foreseen."""
        margin = self.design.predict(coefficients)
        rate = expit(margin)
        hessian = self.design.gram(weight * rate * (1 - rate)) + np.diag(penalty)
        gradient = self.design.total(weight * (self.outcome - rate)) - penalty * coefficients
        move = np.asarray(np.linalg.solve(hessian, gradient), np.float64)
        change = self.design.predict(move)

        def loss(length: float) -> float:
            at = margin + length * change
            each = np.maximum(at, 0) + np.log1p(np.exp(-np.abs(at))) - self.outcome * at
            return float(weight @ each + penalty @ (coefficients + length * move) ** 2 / 2)

        length, before = 1.0, loss(0) + 1e-6
        while length > 1e-3 and loss(length) > before:
            length /= 2
        return coefficients + length * move, hessian, float(gradient @ move)
