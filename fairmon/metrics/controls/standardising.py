"""Direct standardisation: the peer's rate in each stratum, averaged over the group's own strata."""

import numpy as np

from fairmon.metrics.arrays import Ints, divide
from fairmon.metrics.controls.matching import Matches, PeerSet, StandIns
from fairmon.metrics.controls.sample import FEW_VALUES, Sample, renumbered

_ROWS_PER_STRATUM = 50


def few_strata(sample: Sample) -> Ints | None:
    """Each row's combination of controls, unless those are so many that few people would share one."""
    if any(control.is_continuous for control in sample.controls):
        return None
    most = max(FEW_VALUES + 1, int(sample.n_rows.sum()) // _ROWS_PER_STRATUM)
    stratum = sample.controls[0].level.astype(np.int64)
    for control in sample.controls[1:]:
        stratum, n_strata = renumbered(stratum * control.n_levels + control.level)
        if n_strata > most:
            return None
    return stratum


class Standardisation:
    def __init__(self, peer_set: PeerSet, stratum: Ints) -> None:
        sample, size = peer_set.sample, int(stratum.max()) + 1
        self._sample, self._stratum, self._peers = sample, stratum, peer_set.peers
        self._weight = peer_set.table(stratum, size, sample.weight)
        self._selected = peer_set.table(stratum, size, sample.weight * sample.outcome)
        self._rate = np.nan_to_num(divide(self._selected, self._weight))

    def match(self, group: int, index: Ints) -> Matches:
        stratum = self._stratum[index]
        stand_ins = self._stand_ins(group, index) if group in self._peers else None
        return Matches(self._rate[self._peers][:, stratum], (self._weight[self._peers] > 0)[:, stratum], stand_ins)

    def _stand_ins(self, peer: int, index: Ints) -> StandIns:
        stratum, decision = self._stratum[index], self._sample.outcome[index]
        weight, selected = self._weight[peer, stratum], self._selected[peer, stratum]
        # A row that is alone in its stratum has no residual. So each is replaced by one at the peer's overall rate.
        own = self._sample.weight[index] / self._sample.n_rows[index]
        overall = self._selected[peer].sum() / self._weight[peer].sum()
        held_out = decision - (selected + own * (overall - decision)) / weight
        return StandIns(self._weight[:, stratum] / weight, decision - selected / weight, held_out)
