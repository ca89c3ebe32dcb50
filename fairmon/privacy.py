"""Which figures may travel: none for fewer than `min_cell` people, and no set that gives one by subtraction.

    shown = disclose(measured, judgement, spec.min_cell)     # a Pooled has both
    shown.metric("fpr")[group]                               # may this figure travel?
    safe = shown.redact(judgement)                           # the same judgement, without those that may not

`shown_groups` is the rule for one figure. Figures of a period and of its windows must be judged together, with
`disclose_within`. Where a group is hidden in a window, pool it over a longer period. Verdicts always travel.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from heapq import heapify, heappop, heappush

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.groups import ANY, Groups
from fairmon.metrics.kernel import Measurement
from fairmon.verdicts.judge import Judgement
from fairmon.verdicts.verdict import FAIL, NO_GROUP, Verdicts

# Each tier needs those before it, and enough people behind each of these means. Rates share a tier when one
# follows from another: with the selection and base rates known, the TPR gives the FPR.
_TIERS = {
    "rows": ("selection_rate",),
    "labelled": ("base_rate",),
    "by_label": ("tpr", "fpr"),
    "by_decision": ("ppv", "npv"),
}
_TIER_OF = {
    **dict.fromkeys(("selection_rate", "impact_ratio", "mean_score", "independence", "four_fifths"), "rows"),
    **dict.fromkeys(("base_rate", "brier", "log_loss", "ece", "ecce", "msce", "kce"), "labelled"),
    **dict.fromkeys(("calibration", "predictive_parity"), "labelled"),
    **dict.fromkeys(("tpr", "fpr", "fnr", "tnr", "accuracy", "auc", "separation"), "by_label"),
}
# When something must be hidden to cover a small group, everyone's figure yields to groups of this share or more.
_EVERYONE_YIELDS_TO = 0.1


@dataclass(frozen=True)
class Disclosure:
    """For each group, whether its figures may travel. Counts of rows are figures too."""

    min_cell: int
    tiers: dict[str, Bools]

    def metric(self, name: str) -> Bools:
        """For a metric or a check. Others' `impact_ratio` and verdicts also tell of their reference: see `redact`."""
        known = (tier for start, tier in _TIER_OF.items() if name == start or name.startswith(f"{start}_"))
        return self.tiers[next(known, "by_decision")]

    @property
    def withheld(self) -> str:
        return f"The figures are withheld, since they could reveal fewer than {self.min_cell} people."

    def redact(self, judgement: Judgement) -> Judgement:
        """Hidden figures are NaN, their `n` is 0, and their reason is `withheld`."""
        groups = judgement.groups
        metrics = {name: _blank(found, self.metric(name)) for name, found in judgement.metrics.items()}
        ratio = judgement.metrics["impact_ratio"]
        lost = np.bincount(groups.peer_set, _is_reference(ratio) & ~self.metric("impact_ratio")) > 0
        metrics["impact_ratio"] = _blank(metrics["impact_ratio"], ~lost[groups.peer_set])
        checks = {name: self._redact(name, verdicts, groups) for name, verdicts in judgement.checks.items()}
        return replace(judgement, metrics=metrics, checks=checks)

    def _redact(self, check: str, verdicts: Verdicts, groups: Groups) -> Verdicts:
        may = self.metric(check)
        own = may[verdicts.group]
        shown = own & (may[verdicts.reference] | (verdicts.reference == NO_GROUP))
        # A failure's reason quotes the peer that proves it, which need not be the reference.
        for k in np.flatnonzero(shown & (verdicts.status == FAIL) & (verdicts.reference != NO_GROUP)):
            hidden_peers = np.flatnonzero(~may & (groups.peer_set == groups.peer_set[verdicts.group[k]]))
            shown[k] = not any(f"{groups.names[peer]}:" in verdicts.reason[k] for peer in hidden_peers)
        observed, low, high = (np.where(shown, x, np.nan) for x in (verdicts.observed, verdicts.low, verdicts.high))
        reason, reference = np.where(shown, verdicts.reason, self.withheld), np.where(shown, verdicts.reference, -1)
        n = verdicts.n * own
        return replace(verdicts, observed=observed, low=low, high=high, reason=reason, reference=reference, n=n)


def disclose(measured: Measurement, judgement: Judgement, min_cell: int) -> Disclosure:
    """Each part on its own. Groups that fail, and references, are the last to be hidden as cover for others."""
    first = _telling(judgement)

    def rule(tier: str, mean: str, among: Bools) -> Bools:
        return shown_groups(measured.groups, measured.means[mean].people, min_cell, among=among, first=first)

    return _by_tier(measured, min_cell, rule)


def disclose_within(
    whole: Measurement, shown: Disclosure, measured: Measurement, whole_part: Ints, *, people_return: bool
) -> Disclosure:
    """For the windows in `measured`, when the figures in `shown` travel for the periods in `whole` too.

    `whole_part` gives each window's period. With `people_return`, all windows may be about the same people.
    """
    groups, periods = measured.groups, whole.groups
    position = {(int(periods.part[g]), *map(tuple, key)): g for g, key in enumerate(periods.keys)}
    keys = zip(whole_part[groups.part].tolist(), groups.keys, strict=True)
    in_whole = np.array([position[part, *map(tuple, key)] for part, key in keys])
    cells, members = groups.cells, _members(groups)
    whole_members: dict[int, list[int]] = {}
    for group, period in enumerate(in_whole.tolist()):
        whole_members.setdefault(period, []).extend(members[group])

    def rule(tier: str, mean: str, among: Bools) -> Bools:
        people, told = measured.means[mean].people, shown.tiers[tier]
        allowed = among & told[in_whole] & ~_is_small(people, shown.min_cell)
        if not _is_small(people[cells], shown.min_cell).any():
            return allowed
        known = _Knowledge(
            people[cells], groups.part[cells], shown.min_cell, in_whole[cells] if people_return else None
        )
        for period in np.flatnonzero(told).tolist():
            known.learn(whole_members[period], regardless=True)
        for group in _in_order(groups, people, allowed, np.zeros(len(groups), bool)):
            allowed[group] = known.learn(members[group])
        return allowed

    return _by_tier(measured, shown.min_cell, rule)


def shown_groups(
    groups: Groups, people: Ints, min_cell: int, *, among: Bools | None = None, first: Bools | None = None
) -> Bools:
    """The groups whose figure may travel, given the `people` behind each. A figure about nobody tells nothing.

    No sum or difference of the shown figures is about fewer than `min_cell` people. Only groups in `among` are shown.
    To cover a small group, the smallest others are hidden: crossings before single attributes, and `first` last.
    """
    shown = ~_is_small(people, min_cell) & (True if among is None else among)
    cells = groups.cells
    at_risk = np.isin(groups.part, groups.part[cells][_is_small(people[cells], min_cell)])
    if (shown & at_risk).any():
        known, members = _Knowledge(people[cells], groups.part[cells], min_cell, None), _members(groups)
        for group in _in_order(groups, people, shown & at_risk, shown if first is None else first):
            shown[group] = known.learn(members[group])
    return shown


class _Knowledge:
    """The sums over cells that a reader can form, in echelon form.

    Each row has a guard: cells with at least `min_cell` people, in which it is non-zero and all later rows are zero.
    Any combination of rows therefore covers the whole guard of the earliest row that it uses.
    """

    def __init__(self, people: Ints, part: Ints, min_cell: int, same_people: Ints | None) -> None:
        self._people: list[int] = people.tolist()
        self._pivot_order = list(zip(part.tolist(), self._people, strict=True))
        self._min_cell = min_cell
        self._same_people = None if same_people is None else same_people.tolist()
        self._rows: list[dict[int, float]] = []
        self._guards: list[list[int]] = []
        self._owner: dict[int, int] = {}

    def learn(self, cells: Iterable[int], *, regardless: bool = False) -> bool:
        """Add the sum over `cells`, unless it would expose a few people."""
        row = {cell: 1.0 for cell in cells if self._people[cell]}
        waiting = [self._owner[cell] for cell in row if cell in self._owner]
        heapify(waiting)
        narrowed: dict[int, list[int]] = {}
        while waiting:
            k = heappop(waiting)
            if k in narrowed:
                continue
            by_factor: dict[float, list[int]] = {}
            for cell in self._guards[k]:
                by_factor.setdefault(round(row.get(cell, 0) / self._rows[k][cell], 12), []).append(cell)
            factor, narrowed[k] = max(by_factor.items(), key=lambda item: self._count(item[1]))
            if self._count(narrowed[k]) < self._min_cell and not regardless:
                return False
            for cell, value in self._rows[k].items() if factor else ():
                row[cell] = row.get(cell, 0) - factor * value
                if abs(row[cell]) < 1e-9:
                    del row[cell]
                elif self._owner.get(cell, k) > k:
                    heappush(waiting, self._owner[cell])
        if not row:
            return True
        large = [cell for cell in row if self._people[cell] >= self._min_cell]
        guard = [min(large, key=self._pivot_order.__getitem__)] if large else list(row)
        if self._count(guard) < self._min_cell and not regardless:
            return False
        for k, kept in narrowed.items():
            for cell in set(self._guards[k]).difference(kept):
                del self._owner[cell]
            self._guards[k] = kept
        self._owner.update(dict.fromkeys(guard, len(self._rows)))
        self._rows.append(row)
        self._guards.append(guard)
        return True

    def _count(self, cells: list[int]) -> int:
        if self._same_people is None:
            return sum(self._people[cell] for cell in cells)
        most: dict[int, int] = {}
        for cell in cells:
            most[self._same_people[cell]] = max(most.get(self._same_people[cell], 0), self._people[cell])
        return sum(most.values())


def _by_tier(measured: Measurement, min_cell: int, rule: Callable[[str, str, Bools], Bools]) -> Disclosure:
    tiers, shown = {}, np.ones(len(measured.groups), bool)
    for tier, means in _TIERS.items():
        for mean in means:
            shown = rule(tier, mean, shown)
        tiers[tier] = shown
    return Disclosure(min_cell, tiers)


def _is_small(people: Ints, min_cell: int) -> Bools:
    return (people > 0) & (people < min_cell)


def _members(groups: Groups) -> list[list[int]]:
    members: list[list[int]] = [[] for _ in range(len(groups))]
    for family in groups.of_cell.tolist():
        for cell, group in enumerate(family):
            members[group].append(cell)
    return members


def _in_order(groups: Groups, people: Ints, chosen: Bools, first: Bools) -> list[int]:
    depth = np.maximum((groups.codes != ANY).sum(axis=1), 1)
    order = np.lexsort((-people * np.where(groups.is_everyone, _EVERYONE_YIELDS_TO, 1), ~first, depth))
    return [int(group) for group in order[chosen[order]]]


def _is_reference(ratio: Estimate) -> Bools:
    return np.asarray((ratio.low == 1) & (ratio.high == 1))


def _telling(judgement: Judgement) -> Bools:
    telling = _is_reference(judgement.metrics["impact_ratio"])
    for verdicts in judgement.checks.values():
        telling[verdicts.group[verdicts.status == FAIL]] = True
        telling[verdicts.reference[verdicts.reference != NO_GROUP]] = True
    return telling


def _blank(found: Estimate, shown: Bools) -> Estimate:
    def kept(values: Floats) -> Floats:
        return np.where(shown, values, np.nan)

    return Estimate(kept(found.value), kept(found.low), kept(found.high), found.n * shown)
