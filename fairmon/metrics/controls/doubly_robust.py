"""A cross-fitted doubly robust estimate: it is right if either of two models is.

One model gives each peer's rate at any controls. The other gives how much likelier those controls are in one group than
in another. A row's predictions come from models that were fitted on other people.
"""

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints, Keys
from fairmon.metrics.controls.matching import Matches, PeerSet, StandIns
from fairmon.metrics.controls.regression import Basis, cross_fitted, expit
from fairmon.metrics.controls.sample import Control

_FOLDS = 4
# A row has no comparable peer if one person of the peer would stand for more than this share of its group,
_MOST_SHARE_OF_ONE = 0.02
# but the limit on how much likelier its controls are in its own group stays in this range.
_ODDS_LIMITS = (10, 100)


class DoublyRobust:
    def __init__(self, peer_set: PeerSet, basis: Basis, draws: Keys) -> None:
        sample, members, peers = peer_set.sample, peer_set.members, peer_set.peers
        self._sample, self._peers, self._basis = sample, peers, basis
        self._fold = (draws % np.uint64(_FOLDS)).astype(np.int64)
        fitted = [_for_fitting(index, draws) for index in members]
        weights = [_in_rows(sample.weight[index]) for index in fitted]

        def fit(groups: list[int], outcome: Bools | Floats) -> Floats:
            index, weight = np.concatenate([fitted[g] for g in groups]), np.concatenate([weights[g] for g in groups])
            return cross_fitted(basis, index, outcome, weight, self._fold[index], _FOLDS)

        # Fold x model x term. Each group's odds are against the largest group, as if the two were of one size.
        self._rates = np.stack([fit([peer], sample.outcome[fitted[peer]]) for peer in peers.tolist()], axis=1)
        self._odds = np.zeros((_FOLDS, len(members), len(basis.block)))
        sizes = np.array(list(map(len, members)))
        largest = int(sizes.argmax())
        for group in np.flatnonzero(sizes).tolist():
            if group != largest:
                is_member = np.repeat([True, False], [len(fitted[group]), len(fitted[largest])])
                self._odds[:, group] = fit([group, largest], is_member)
                self._odds[:, group, 0] -= np.log(weights[group].sum() / weights[largest].sum())
        self._most_log_odds = np.log((_MOST_SHARE_OF_ONE * sizes[peers]).clip(*_ODDS_LIMITS))
        self._covered = [_covered(control, [members[peer] for peer in peers]) for control in sample.controls]

    def match(self, group: int, index: Ints) -> Matches:
        margin, log_odds = np.empty((len(self._peers), len(index))), np.empty((self._odds.shape[1], len(index)))
        folds = self._fold[index]
        for fold in range(_FOLDS):
            chosen = np.flatnonzero(folds == fold)
            design = self._basis.design(index[chosen])
            margin[:, chosen] = design.predict(self._rates[fold])
            log_odds[:, chosen] = design.predict(self._odds[fold] - self._odds[fold, group])
        rate = margin if self._sample.has_amounts else expit(margin)
        is_matched = -log_odds[self._peers] <= self._most_log_odds[:, None]
        for control, covered in zip(self._sample.controls, self._covered, strict=True):
            if not covered.all():
                is_matched &= covered[:, control.level[index]]
        if group not in self._peers:
            return Matches(rate, is_matched, None)
        place = self._peers.tolist().index(group)
        most, residual = self._most_log_odds[place], self._sample.outcome[index] - rate[place]
        factor = np.exp(np.minimum(log_odds, most)) * (log_odds <= most)
        return Matches(rate, is_matched, StandIns(factor, residual, residual))


def _for_fitting(index: Ints, draws: Keys) -> Ints:
    """A model's error enters the estimate squared, so a large group needs rows only as the root of its size grows."""
    if len(index) <= (most := max(5000, int(30 * np.sqrt(len(index))))):
        return index
    own = draws[index]
    return np.asarray(index[own <= np.partition(own, most)[most]])


def _in_rows(weight: Floats) -> Floats:
    """Scaled to add up to the rows that they are worth."""
    return weight * weight.sum() / (weight @ weight) if len(weight) else weight


def _covered(control: Control, members: list[Ints]) -> Bools:
    """Peer x level: the categories that it has, or the range of its numbers. No model may reach outside them."""
    seen = np.array([np.bincount(control.level[index], minlength=control.n_levels) > 0 for index in members])
    if control.is_number:
        filled = seen[:, 1:]
        seen[:, 1:] = (
            np.logical_or.accumulate(filled, axis=1) & np.logical_or.accumulate(filled[:, ::-1], axis=1)[:, ::-1]
        )
    return seen
