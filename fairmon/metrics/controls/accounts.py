"""What each control does by itself: its part in a gap, and how well it reveals the group."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fairmon.metrics.arrays import Floats, divide, offsets_of
from fairmon.metrics.controls.matching import PeerSet
from fairmon.metrics.controls.sample import Control
from fairmon.metrics.proxies import held_out_auc

# In rows. It settles what the rows leave open, such as the parts of two controls that say the same.
_RIDGE = 1e-3


def accounts(peer_set: PeerSet, banded: Sequence[Control]) -> tuple[Floats, Floats]:
    """Group x peer x control, twice: the peer's lead in decision 1 that goes with the control, and the control's AUC.

    The first is the Oaxaca-Blinder decomposition: the difference in mix, times the effects within the peer.
    """
    sample, peers = peer_set.sample, peer_set.peers
    weights = [peer_set.table(control.level, control.n_levels, sample.weight) for control in banded]
    counts = [peer_set.table(control.level, control.n_levels, sample.n_rows) for control in banded]
    mix = np.hstack([divide(weight, weight.sum(axis=1, keepdims=True)) for weight in weights])
    effects = np.array([_effects(peer_set, banded, peer) for peer in peers.tolist()])
    starts = offsets_of([control.n_levels for control in banded])[:-1]
    accounted = np.stack(
        [np.add.reduceat((mix[p] - mix) * e, starts, axis=1) for p, e in zip(peers, effects, strict=True)], 1
    )
    auc = [
        held_out_auc(weight, count.round().astype(np.int64), peers)
        for weight, count in zip(weights, counts, strict=True)
    ]
    return accounted, np.stack(auc, axis=2)


def _effects(peer_set: PeerSet, banded: Sequence[Control], peer: int) -> Floats:
    """Each level's effect on the peer's rate, by least squares with no products."""
    sample, index = peer_set.sample, peer_set.members[peer]
    weight, decision = sample.weight[index], sample.outcome[index]
    weight = weight * (sample.n_rows[index].sum() / weight.sum())
    deviation = weight * (decision - np.average(decision, weights=weight))
    levels = [(control.level[index].astype(np.int64), control.n_levels) for control in banded]
    starts = offsets_of([size for _, size in levels])
    gram = np.diag(np.concatenate([np.bincount(level, weight, size) for level, size in levels]) + _RIDGE)
    for (a, (first, height)), (b, (second, width)) in combinations(enumerate(levels), 2):
        rows, columns = slice(starts[a], starts[a + 1]), slice(starts[b], starts[b + 1])
        gram[rows, columns] = np.bincount(first * width + second, weight, height * width).reshape(height, width)
        gram[columns, rows] = gram[rows, columns].T
    return np.linalg.solve(gram, np.concatenate([np.bincount(level, deviation, size) for level, size in levels]))
