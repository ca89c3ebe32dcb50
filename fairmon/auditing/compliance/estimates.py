"""Rows of adverse impact for groups that are known as probabilities. Every figure is the audit's own."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from fairmon.auditing.compliance.two_rates import FOUR_FIFTHS, SMALL_SHARE
from fairmon.auditing.estimated_groups import impact_reference
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.verdict import NO_GROUP
from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.membership.measurement import EstimatedMeasurement

ESTIMATE_COLUMNS = (
    *("estimated", "rate_low", "rate_high", "impact_ratio_low", "impact_ratio_high"),
    *("weighted_rate", "weighted_impact_ratio", "uncorrected_rate", "uncorrected_impact_ratio"),
)


@dataclass(frozen=True)
class EstimatedRates:
    measured: EstimatedMeasurement
    judgement: Judgement

    def rows(self) -> list[dict[str, Any]]:
        """Table by table, with the largest category first. They lack the columns that need real counts."""
        rows, groups = [], self.judgement.groups
        for _, some in groupby(self._listed, groups.peer_set.__getitem__):
            peers = sorted(some, key=lambda group: -self._n[group])
            key = {"attributes": groups.own_key(peers[0])[0], "segment": groups.segment_names[peers[0]]}
            rows += [key | self._row(group) for group in peers if not self._is_unknown(group)]
            if n_unknown := sum(int(self._n[group]) for group in peers if self._is_unknown(group)):
                rows.append(key | {"n": n_unknown, "unknown": True})
        return [row | {"estimated": True} for row in rows]

    def rests_on_blanks(self) -> bool:
        """Whether other ratios would be under four-fifths, had all rejected rows got one decision or the other."""
        known = [group for group in self._listed if not self._is_unknown(group) and self._reference[group] != NO_GROUP]
        rate, lost = self._figures["rate"], self.measured.rejected
        readings = [rate, *(divide(rate * self._n + decision * lost, self._n + lost) for decision in (0, 1))]
        left_out, *filled = (each[known] < float(FOUR_FIFTHS) * each[self._reference[known]] for each in readings)
        return any((adverse != left_out).any() for adverse in filled)

    @property
    def _n(self) -> Ints:
        return self.judgement.metrics["selection_rate"].n

    @cached_property
    def _listed(self) -> list[int]:
        """An estimated group in which nobody is expected has no row."""
        return list(map(int, np.flatnonzero(self.measured.is_estimated & (self._n > 0))))

    @cached_property
    def _reference(self) -> Ints:
        return impact_reference(self.measured, self.judgement.spec)

    @cached_property
    def _figures(self) -> dict[str, Floats]:
        """By column. Rates are of the favourable decision."""
        metrics, is_turned = self.judgement.metrics, not self.judgement.spec.favorable_decision
        rate, ratio = metrics["selection_rate"], metrics["impact_ratio"]
        low, high = (1 - rate.high, 1 - rate.low) if is_turned else (rate.low, rate.high)
        found = {"rate_low": low, "rate_high": high, "impact_ratio_low": ratio.low, "impact_ratio_high": ratio.high}
        for method in ("", "weighted_", "uncorrected_"):
            if own := metrics.get(f"{method}selection_rate"):
                found[f"{method}rate"] = 1 - own.value if is_turned else own.value
                found[f"{method}impact_ratio"] = metrics[f"{method}impact_ratio"].value
        return found

    def _is_unknown(self, group: int) -> bool:
        """A doubtful code, such as NA, keeps its row, so that it hides no ratio."""
        unknown = self.judgement.spec.unknown_values
        return any(v in unknown and not unknown.is_doubtful(v) for v in self.judgement.groups.own_key(group)[1])

    def _row(self, group: int) -> dict[str, Any]:
        groups, reference, n = self.judgement.groups, int(self._reference[group]), int(self._n[group])
        figures = {name: None if np.isnan(each[group]) else float(each[group]) for name, each in self._figures.items()}
        ratio = figures["impact_ratio"]
        return figures | {
            "group_values": groups.own_key(group)[1],
            "n": n,
            "unknown": False,
            "under_2_percent": n < SMALL_SHARE * int(self._n[groups.whole[group]]),
            "reference": None if reference == NO_GROUP else groups.own_key(reference)[1],
            "under_four_fifths": None if ratio is None or group == reference else ratio < float(FOUR_FIFTHS),
        }
