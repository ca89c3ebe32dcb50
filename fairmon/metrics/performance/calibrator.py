"""Each cell's chance of a positive label at each score and decision, learned from labelled windows.

The log odds are everyone's curve, which has a Gaussian process prior, plus an effect of each group that holds the
cell. An effect has three terms: a level, a slope, and a step between the decisions.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from fairmon.metrics.arrays import Bools, Floats, Ints, divide, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.performance.habits import Labelling
from fairmon.metrics.performance.totals import BINS, SLOT_BIN, SLOT_DECISION, SLOT_POSITION, ScoreTotals

# Prior variances of the three terms, in log odds. The data soon outweigh the first two.
_BETWEEN_GROUPS = np.array([0.2, 0.1, 0.05]) ** 2
_BETWEEN_WINDOWS = np.array([0.1, 0.05, 0.03]) ** 2
# Intervals allow a group with few labels to be this unlike the others, however alike those are.
_OF_UNKNOWN_GROUP = np.array([0.3, 0.15, 0.1]) ** 2
# A squared z score. Beyond it, an effect or a trend is taken to be real.
CLEAR = 4
_BINS_BEYOND_SEEN = 2
# Extreme scores are seldom as sure as they claim.
_TAMED = 4 * np.arcsinh(SLOT_POSITION / 4)


@dataclass(frozen=True)
class Curve:
    """Everyone's log odds in each slot."""

    log_odds: Floats
    covariance: Floats
    information: Floats

    @classmethod
    def fit(cls, rows: Floats, events: Floats, *, probabilities: bool, logged_decisions: bool) -> "Curve":
        seen, mean, prior = np.flatnonzero(rows), _TAMED * probabilities, _PRIORS[logged_decisions]
        n, y, among_seen = rows[seen], events[seen], prior[np.ix_(seen, seen)]
        fitted = logit((y + 0.5) / (n + 1))
        for _ in range(30):
            chance = expit(fitted)
            information = np.maximum(n * chance * (1 - chance), 1e-9)
            noisy = among_seen + np.diag(1 / information)
            pull = np.linalg.solve(noisy, fitted - mean[seen] + (y - n * chance) / information)
            step = (mean[seen] + among_seen @ pull - fitted).clip(-2, 2)
            fitted += step
            if np.abs(step).max() < 1e-3:
                break
        covariance = prior - prior[:, seen] @ np.linalg.solve(noisy, prior[seen])
        return cls(mean + prior[:, seen] @ pull, covariance, sum_by(seen, information, len(rows)))

    def terms(self) -> Floats:
        """Slot x term. Over everyone's rows they are uncorrelated, and none has a mean square above 1."""
        share, terms = self.information / self.information.sum(), [np.ones(len(_TAMED))]
        for values in (_TAMED, SLOT_DECISION):
            rest = values - sum(term * (share @ (term * values)) / max(share @ term**2, 1e-9) for term in terms)
            terms.append(rest / np.sqrt(share @ rest**2 + 0.01))
        return np.column_stack(terms)


def _prior(*, logged_decisions: bool) -> Floats:
    """A line, smooth bends and a little roughness. A logged decision may know more than the score, a rule cannot."""
    line, bends = np.outer(_TAMED, _TAMED), np.exp(-((np.subtract.outer(_TAMED, _TAMED) / 1.5) ** 2) / 2)
    by_decision = np.equal.outer(SLOT_DECISION, SLOT_DECISION) * (1 + line / 25 + bends / 25)
    # The end bins take scores of exactly 0 and 1, which follow no curve.
    roughness = np.where(np.isin(SLOT_BIN, (0, BINS - 1)), 2, 0.05) ** 2
    return np.asarray(4 + line + bends / 4 + by_decision * (1 if logged_decisions else 0.005) + np.diag(roughness))


_PRIORS = {logged: _prior(logged_decisions=logged) for logged in (False, True)}


@dataclass(frozen=True)
class Variation:
    """How each group's terms moved between the labelled windows. The first three arrays are group x term."""

    variance: Floats
    squared_trend: Floats  # by day
    middle_day: Floats
    # For each term. Where windows differ by more than chance, the largest are no guide to a typical one.
    to_typical_window: Floats

    def on(self, day: Floats, group: Ints) -> Floats:
        ahead = day[:, None] - self.middle_day[group]
        return np.asarray(self.variance[group] + self.squared_trend[group] * ahead**2)

    @classmethod
    def of(cls, residual: Floats, information: Floats, days: Floats) -> "Variation":
        """From arrays of group x window x term. Everyone is the first group."""
        share = np.nan_to_num(divide(information, information.sum(axis=1, keepdims=True)))
        common = _variance(residual[0], information[0], 1 - share[0], _BETWEEN_WINDOWS, _BETWEEN_WINDOWS)
        variance = np.maximum(
            _variance(residual, information, 1 - share, np.maximum(common, _BETWEEN_WINDOWS), common), common
        )
        middle = (share * days[:, None]).sum(axis=1)
        offset, precision = days[:, None] - middle[:, None], 1 / (1 + information * variance[:, None])
        leverage = (information * precision * offset**2).sum(axis=1) + 1e-6
        squared_trend = ((residual * precision * offset).sum(axis=1) / leverage) ** 2 - CLEAR / leverage
        worth = (information * precision)[0]
        to_typical = (residual * precision)[0].sum(axis=0) / (worth.sum(axis=0) + 1)
        # The calibrator has taken in a share of each window's own departure.
        variance *= 1 + np.nan_to_num(divide((worth**2).sum(axis=0), worth.sum(axis=0) ** 2))
        middle[share[:, :, 0].sum(axis=1) == 0] = middle[0]
        return cls(variance, np.maximum(squared_trend, squared_trend[0].clip(0)), middle, to_typical)


def _variance(residual: Floats, information: Floats, freedom: Floats, scale: Floats, prior: Floats) -> Floats:
    """Of true effects along the last axis but one, by the method of moments. `prior` counts as one exact effect.

    An effect counts less where its noise is large beside `scale`.
    """
    weight = (scale / (1 + information * scale)) ** 2
    excess = (weight * (residual**2 - freedom * information)).sum(axis=-2).clip(0)
    return np.asarray((excess + prior) / ((weight * freedom * information**2).sum(axis=-2) + 1))


@dataclass(frozen=True)
class Calibrator:
    curve: Curve
    terms: Floats  # slot x term
    effects: Floats  # cell x term
    effect_covariance: Floats  # group x term x term
    variation: Variation
    is_slot_known: Bools  # within the range of scores that had labels
    is_cell_known: Bools  # each of its values had labels, though perhaps not together
    labelling: Labelling
    selected_share: Floats  # of each bin
    usual_lean: Floats | None  # of each cell, if decisions are logged

    def chance(self, cell: Ints, slot: Ints) -> Floats:
        own = np.einsum("ij,ij->i", self.effects[cell], self.terms[slot])
        return np.asarray(expit(self.curve.log_odds[slot] + own))

    def lean(self, cell: Ints, slot: Ints) -> Floats:
        """What a row's decision adds to its chance. It averages 0 while decisions are made as they were."""
        if self.usual_lean is None:
            return np.zeros(len(cell))
        step = self.chance(cell, slot | 1) - self.chance(cell, slot & ~1)
        return np.asarray(step * (SLOT_DECISION[slot] - self.selected_share[SLOT_BIN[slot]]) - self.usual_lean[cell])


def fit_calibrator(
    history: ScoreTotals, groups: Groups, days: Floats, *, probabilities: bool, logged_decisions: bool
) -> Calibrator:
    """`groups` are of one part, and `days` has each window's start. Some rows must have labels."""
    n_cells = groups.of_cell.shape[1]
    every_row, history = history, history.only(history.labelled > 0)
    cell, weight = history.cell, history.labelled
    per_row = divide(np.bincount(cell, weight * history.weight_per_effective_row), np.bincount(cell, weight))[cell]
    rows, events = weight / per_row, history.positive / per_row
    by_slot = [sum_by(history.slot, each, len(SLOT_BIN)) for each in (rows, events)]
    curve = Curve.fit(*by_slot, probabilities=probabilities, logged_decisions=logged_decisions)

    seen, terms = np.flatnonzero(by_slot[0]), curve.terms()
    place = cell * len(seen) + (np.cumsum(by_slot[0] > 0) - 1)[history.slot]
    cell_rows, cell_events = (sum_by(place, v, n_cells * len(seen)).reshape(n_cells, -1) for v in (rows, events))
    fit = _GroupEffects(cell_rows, cell_events, curve.log_odds[seen], terms[seen])
    depth = groups.depth[groups.of_cell[:, 0]]
    spreads = [fit.add(groups.of_cell[family]) for family in np.argsort(depth, kind="stable")[1:]]
    information = groups.total(fit.information)
    covariance = np.linalg.inv(information + np.diag(1 / np.maximum(sum(spreads), _OF_UNKNOWN_GROUP)))
    # The curve's own uncertainty stands for a group as far as the group is everyone.
    covariance *= (1 - information[:, 0, 0] / information[0, 0, 0])[:, None, None]

    chance = fit.chance.ravel()[place]
    residual, noise = events - rows * chance, rows * chance * (1 - chance)
    windows = np.flatnonzero(is_used := np.bincount(history.window) > 0)
    place = cell * len(windows) + (np.cumsum(is_used) - 1)[history.window]

    def by_window(values: Floats) -> Floats:
        by_cell = (np.bincount(place, each, n_cells * len(windows)).reshape(n_cells, -1) for each in values)
        return np.stack([groups.total(each) for each in by_cell]).transpose(1, 2, 0)

    of_entry = terms.T[:, history.slot]
    variation = Variation.of(by_window(residual * of_entry), by_window(noise * of_entry**2), days[windows])
    is_cell_known = (information[groups.of_cell[depth <= 1], 0, 0] > 0).all(axis=0)
    is_slot_known = _within_range(seen, by_decision=logged_decisions)
    effects = fit.effects + variation.to_typical_window
    in_slot = sum_by(every_row.slot, every_row.weight, len(SLOT_BIN)).reshape(-1, 2)
    habits = Labelling.fit(every_row, n_cells), np.nan_to_num(divide(in_slot[:, 1], in_slot.sum(axis=1)), nan=0.5)
    fitted = Calibrator(
        curve, terms, effects, covariance, variation, is_slot_known, is_cell_known, *habits, np.zeros(n_cells)
    )
    if not logged_decisions:
        return replace(fitted, usual_lean=None)
    leaning = every_row.weight * fitted.lean(every_row.cell, every_row.slot)
    usual = divide(*(sum_by(every_row.cell, each, n_cells) for each in (leaning, every_row.weight)))
    return replace(fitted, usual_lean=np.nan_to_num(usual))


class _GroupEffects:
    """Fitted one family of groups after another, each to what those before it left. Arrays are by cell and slot."""

    def __init__(self, rows: Floats, events: Floats, log_odds: Floats, terms: Floats) -> None:
        self._rows, self._events, self._log_odds, self._terms = rows, events, log_odds, terms
        self._products = (terms[:, :, None] * terms[:, None]).reshape(len(terms), -1)
        self.effects = np.zeros((len(rows), terms.shape[1]))
        self._update()

    def _update(self) -> None:
        self.chance = expit(self._log_odds + self.effects @ self._terms.T)
        expected = self._rows * self.chance
        self._residual = (self._events - expected) @ self._terms
        self.information = ((expected * (1 - self.chance)) @ self._products).reshape(*self.effects.shape, -1)

    def add(self, group_of_cell: Ints) -> Floats:
        """The result is the variance of each term between these groups."""
        member = group_of_cell - group_of_cell.min()
        size = int(member.max()) + 1
        residual, information = (sum_by(member, each, size) for each in (self._residual, self.information))
        own = np.diagonal(information, axis1=1, axis2=2)
        spread = _variance(residual, own, 1 - own / (own.sum(axis=0) + 1e-9), _BETWEEN_GROUPS, _BETWEEN_GROUPS)
        # One group that is clearly unlike many alike ones must not be pulled to them.
        precision = 1 / np.maximum(spread, (residual**2 - CLEAR * own) / (own + 1) ** 2)
        effect, penalty = np.zeros_like(residual), precision[:, :, None] * np.eye(len(spread))
        for _ in range(12):
            step = np.linalg.solve(information + penalty, (residual - precision * effect)[..., None])[..., 0]
            step /= np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
            effect += step
            self.effects += step[member]
            self._update()
            if np.abs(step).max() < 0.1:
                break
            residual, information = (sum_by(member, each, size) for each in (self._residual, self.information))
        return spread


def _within_range(seen: Ints, *, by_decision: bool) -> Bools:
    known = np.zeros(len(SLOT_BIN), bool)
    for decision in (0, 1):
        if len(bins := SLOT_BIN[seen[(SLOT_DECISION[seen] == decision) | (not by_decision)]]):
            is_near = np.abs(SLOT_BIN - SLOT_BIN.clip(bins[0], bins[-1])) <= _BINS_BEYOND_SEEN
            known |= is_near & np.equal(SLOT_DECISION, decision)
    return known
