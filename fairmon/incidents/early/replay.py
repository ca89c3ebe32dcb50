"""Early warnings, step by step: when one opens, whom it names, and how mature labels end it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairmon.incidents.early.curve import ArrivalCurve, event_label
from fairmon.incidents.early.evidence import FEWER, MORE, Evidence, YoungVintages
from fairmon.incidents.early.feed import Feed
from fairmon.incidents.early.vintages import Vintages
from fairmon.incidents.incident import CONFIRMED, NOT_CONFIRMED, UNPROVEN
from fairmon.metrics.arrays import Bools, Floats

# The further evidence that another group needs to take a warning's name.
_RENAMING_LEAD = 1.0
# Onsets this part of the delay apart may be the same one.
_SAME_ONSET = 0.1
# As for a pass: one-sided, at 5%.
_ALL_CLEAR = 1.645
_LARGEST_CHANCE = 0.01


@dataclass(frozen=True)
class Figures:
    gap: float = 0.0
    error: float = 0.0
    mean_score: float = 0.0
    tolerance: float = 0.0
    n_people: int = 0


@dataclass
class EarlyWarning:
    group: int
    sign: int  # 1 where outcomes run above the scores
    onset: int  # a vintage
    opened: int  # a step
    ended: int | None = None
    resolution: str | None = None
    figures: Figures = Figures()
    explains: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class ProvenGap:
    """An incident of calibration, from the step at which labels showed it until they showed its end."""

    group: int
    signs: tuple[int, ...]
    shown: int
    over: float
    explains: Sequence[int] = ()


class Replay:
    """`origin` is the log's first vintage, and `event` the label that a feed of events lists."""

    def __init__(
        self,
        vintages: Vintages,
        origin: int,
        event: int | None,
        false_alarms_per_year: float,
        proven: Sequence[ProvenGap] = (),
        earlier: Sequence[EarlyWarning] = (),
    ) -> None:
        self.vintages, self._origin, self._event, self._proven = vintages, origin, event, proven
        self._steps, self._membership = vintages.steps, vintages.membership
        self._chance = min(false_alarms_per_year / self._steps.per_year, _LARGEST_CHANCE)
        self.warnings = list(earlier)
        self.curve: ArrivalCurve | None = None
        self._learnt_at, self._is_curve_stale = 0, True
        self._feeds: dict[int, Feed] = {}

    def run(self, start: int) -> None:
        """From a step at which no warning is open, to the last."""
        for step in range(start, len(self.vintages)):
            for warning in self._open():
                self._end_if_settled(warning, step)
            self._learn(step)
            if self.curve and (delivers := self._feeds[self.curve.event].delivers)[:, step].any():
                came = self._so_far[:, step - self._learnt_at :][:, : self._steps.n_ages]
                self._judge(YoungVintages(self.vintages, self.curve, step, came, delivers), step)

    def _open(self) -> list[EarlyWarning]:
        return [warning for warning in self.warnings if warning.ended is None]

    def _learn(self, step: int) -> None:
        vintages, steps = self.vintages, self._steps
        first = self._origin + steps.n_ages + steps.fewest_vintages - 1
        at = step - (step - first) % steps.fewest_vintages
        if step < first or (at == self._learnt_at and not self._is_curve_stale):
            return
        event = event_label(vintages, at) if self._event is None else self._event
        if event not in self._feeds:
            self._feeds[event] = Feed.of(vintages, event)
        # Where labels did not bear a warning out, the timing may have changed. The old curve would warn again.
        since = np.zeros(self._membership.n_cells, np.int64)
        for warning in self.warnings:
            if warning.resolution in (NOT_CONFIRMED, UNPROVEN):
                cells = self._membership.cells_of(warning.group)
                since[cells] = np.maximum(since[cells], (warning.onset + warning.opened) // 2)
        self.curve = ArrivalCurve.learn(vintages, at, event, self._feeds[event].delivers, since)
        self._learnt_at, self._is_curve_stale = at, False
        young = (at + 1 - steps.n_ages, at + steps.fewest_vintages)
        self._so_far = vintages.arrivals[event].so_far(len(since), *young, steps.n_ages)

    def _judge(self, young: YoungVintages, step: int) -> None:
        # At the tolerance, a group's strongest depth passes a level h in fewer than exp(-h) of its steps.
        threshold = float(np.log(max(young.n_groups, 1) / self._chance))
        for warning in self._open():
            if step - warning.onset < self._steps.n_ages:
                self._follow(warning, self._evidence(young, warning.sign, step, threshold, warning), threshold, step)
        for sign in (1, -1):
            while (evidence := self._evidence(young, sign, step, threshold)).strength.max() > threshold:
                group = self._strongest(evidence.strength.max(axis=1))
                depth = int(evidence.strength[group].argmax())
                warning = EarlyWarning(group, sign, step - depth, step)
                if joined := self._joined_to_its_other_half(warning, evidence.gap[group, depth]):
                    self._measure(joined, self._evidence(young, sign, step, threshold, joined), threshold, step)
                else:
                    self.warnings.append(warning)
                    self._follow(warning, evidence, threshold, step)

    def _joined_to_its_other_half(self, new: EarlyWarning, gap: float) -> EarlyWarning | None:
        """Two groups that began to drift together and alike, and make up a wider group, are one warning about that."""
        membership = self._membership
        for warning in self._open():
            is_alike = warning.sign == new.sign and gap / 2 <= warning.figures.gap <= 2 * gap
            if is_alike and abs(warning.onset - new.onset) <= self._steps.n_ages * _SAME_ONSET:
                both = membership.cells_of(warning.group) | membership.cells_of(new.group)
                n_cells, n_among = (membership.total(cells.astype(np.float64)) for cells in (np.ones_like(both), both))
                is_both = (n_cells == both.sum()) & (n_among == both.sum())
                if is_both.any():
                    warning.explains |= {warning.group, new.group}
                    warning.group = self._strongest(is_both.astype(np.float64))
                    return warning
        return None

    def _evidence(
        self, young: YoungVintages, sign: int, step: int, threshold: float, but: EarlyWarning | None = None
    ) -> Evidence:
        """From the cells that no incident and no other warning accounts for."""
        assert self.curve
        direction = MORE if (sign > 0) == bool(self.curve.event) else FEWER
        known = [(gap.group, gap.signs) for gap in self._proven if gap.shown <= step < gap.over]
        known += [(warning.group, (warning.sign,)) for warning in self._open() if warning is not but]
        # The incident that confirms a warning may at first name only a part of its group.
        lately = range(step - self._steps.n_ages, step + 1)
        known += [(w.group, (w.sign,)) for w in self.warnings if w.resolution == CONFIRMED and w.ended in lately]
        feed = self._feeds[self.curve.event]
        cells = feed.delivers[:, step].copy()
        for group, signs in known:
            # Nor can such cells show the pace of the feed.
            if sign in signs or direction == FEWER:
                cells &= ~self._membership.cells_of(group)
        if direction == FEWER:
            cells &= ~feed.held_up[:, step]
        return young.evidence(direction, cells, threshold)

    def _follow(self, warning: EarlyWarning, evidence: Evidence, threshold: float, step: int) -> None:
        """The first group to pass the threshold may be only a part of the one that drifted, or hold it."""
        strength = evidence.strength.max(axis=1)
        is_shown = self._membership.touching(self._membership.cells_of(warning.group)) & (strength > threshold)
        if not is_shown.any():
            return
        best = self._strongest(np.where(is_shown, strength, 0))
        own = evidence.face_value[warning.group].max()
        if strength[best] > own + _RENAMING_LEAD and self._are_nested(best, warning.group):
            warning.group = best
        warning.explains |= set(np.flatnonzero(is_shown).tolist())
        self._measure(warning, evidence, threshold, step)

    def _measure(self, warning: EarlyWarning, evidence: Evidence, threshold: float, step: int) -> None:
        assert self.curve
        is_new = step == warning.opened
        depth = int((evidence.strength if is_new else evidence.face_value)[warning.group].argmax())
        if evidence.strength[warning.group, depth] > threshold and step - depth <= warning.opened:
            at, sums = (warning.group, depth), evidence.sums
            rate = float(sums.forecast[at] / sums.weight[at])
            warning.onset, warning.figures = (
                step - depth,
                Figures(
                    gap=float(evidence.gap[at]),
                    error=float(evidence.error[at]),
                    mean_score=rate if self.curve.event else 1 - rate,
                    tolerance=self.curve.tolerance,
                    n_people=int(sums.n_people[at]),
                ),
            )

    def _strongest(self, strength: Floats) -> int:
        """Of groups with the very same rows, the one with the shortest name."""
        return int(np.lexsort((self._membership.depth, -strength.round(6)))[0])

    def _are_nested(self, one: int, other: int) -> bool:
        groups = self._membership.groups
        return groups.is_within(one, other) or groups.is_within(other, one)

    def _end_if_settled(self, warning: EarlyWarning, step: int) -> None:
        steps, is_last = self._steps, step == len(self.vintages) - 1
        since_mature = step - steps.n_ages - warning.opened
        if any(self._confirms(gap, warning) and (gap.shown <= step or is_last) for gap in self._proven):
            warning.resolution = CONFIRMED
        elif since_mature >= 0 and self._shows_no_gap(warning, step):
            warning.resolution = NOT_CONFIRMED
        elif since_mature >= max(steps.n_ages, 4 * steps.fewest_vintages):
            warning.resolution = UNPROVEN
        else:
            return
        warning.ended, self._is_curve_stale = step, True

    def _confirms(self, gap: ProvenGap, warning: EarlyWarning) -> bool:
        is_related = self._are_nested(gap.group, warning.group) or warning.group in gap.explains
        return is_related and warning.sign in gap.signs and gap.shown > warning.opened

    def _shows_no_gap(self, warning: EarlyWarning, step: int) -> bool:
        """Over the mature vintages since its onset. The later half must agree, in case that onset was too early.

        A gap the other way is no all-clear, since labels that go missing give one.
        """
        opposite = (gap for gap in self._proven if warning.sign not in gap.signs and gap.shown <= step < gap.over)
        if any(self._are_nested(gap.group, warning.group) for gap in opposite):
            return False
        vintages, span = self.vintages, slice(warning.onset, step - self._steps.n_ages + 1)
        cells: Bools = self._membership.cells_of(warning.group)
        weight, share = vintages.weight[cells, :, span], vintages.labelled_share(span)[cells]
        share *= vintages.mature[cells, None, span]
        labelled, score = weight * share, vintages.score[cells, :, span] * share
        if labelled.sum() < weight.sum() * self._usual_labelled(cells) / 2:
            return False
        positive = vintages.label_weight[1][cells, :, span] * (share > 0)
        beyond = (warning.sign * (positive - score) - warning.figures.tolerance * labelled).sum(axis=(0, 1))
        spread = score * (1 - score / np.where(labelled > 0, labelled, 1)) + warning.figures.tolerance * labelled
        scale = np.maximum(vintages.noise_scale(0, span), vintages.noise_scale(1, span))[cells]
        error = np.sqrt(spread.sum(axis=(1, 2)) @ scale)
        lowest = -2 * warning.figures.tolerance * labelled.sum()
        return bool(lowest < beyond.sum() < -_ALL_CLEAR * error and beyond[len(beyond) // 2 :].sum() <= 0)

    def _usual_labelled(self, cells: Bools) -> float:
        return float(self.curve.labelled[cells].mean()) if self.curve else 1.0
