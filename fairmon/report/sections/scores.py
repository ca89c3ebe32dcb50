"""Each group's scores: the cumulative calibration plot, the reliability diagram and the distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from fairmon.auditing.disclosure.policy import shown_bins
from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.intervals import wilson
from fairmon.metrics.totals import BIN_EDGES
from fairmon.report.page import Axis, Block, Chart, Choice, Grid, Marker, Section, Series
from fairmon.report.sections import words
from fairmon.report.sections.view import MOST_CHARTED, View

# A standard Brownian motion stays this near to 0 with chance 95%.
NOISE_BAND = 2.2414
_RELIABILITY_POINTS, _FEWEST_ROWS_A_POINT = 10, 30
_MOST_PRINTED = 3
_LOWER_EDGES = np.append(0, BIN_EDGES)


@dataclass(frozen=True)
class _JoinedBins:
    """Score bins, with neighbours joined until each holds enough people."""

    starts: Sequence[int]

    @property
    def edges(self) -> Floats:
        return np.append(_LOWER_EDGES[self.starts], 1)

    def sums(self, by_bin: Floats) -> Floats:
        return np.add.reduceat(by_bin, self.starts)


class _Histogram(NamedTuple):
    edges: Floats
    weight: Floats


@dataclass(frozen=True)
class GroupMenu:
    """The groups that get charts of their own."""

    view: View
    charted: list[int]
    n_groups: int
    n_printed: int

    @classmethod
    def of(cls, view: View, leading: Sequence[int]) -> "GroupMenu":
        groups, failing = view.groups, [g for g in view.by_concern if _fails_on_scores(view, g)]
        order = [g for g in dict.fromkeys([*leading, *failing, *view.by_concern]) if groups.part[g] in view.detailed]
        # Signed weights make no distribution to draw.
        order = [group for group in order if not view.measured.is_estimated[group]]
        names = set(view.charted(groups.names[group] for group in (*leading, *failing)))
        charted = [group for group in order if groups.names[group] in names][:MOST_CHARTED]
        return cls(view, charted, len(order), min(max(len({*leading, *failing}), 1), _MOST_PRINTED))

    def blocks(self, options: Sequence[tuple[str, Sequence[Block]]]) -> list[Block]:
        if not options:
            return ["No group has enough people for a chart of its scores."]
        note = f"Neighbouring score bins are joined until each holds at least {self.view.spec.min_cell} people."
        if len(options) < self.n_groups:
            note += words.menu_note(len(options), self.n_groups)
        return [note, Choice("Group", options, self.n_printed)]


def scores_section(view: View, leading: Sequence[int] = ()) -> Section:
    """`leading` groups come first in the menu."""
    spec, measured, groups = view.spec, view.measured, view.groups
    if spec.score is None or (spec.raw_score and spec.label is None):
        return Section("Scores", [])
    menu = GroupMenu.of(view, leading)
    charted = menu.charted
    wanted = list(dict.fromkeys([*groups.whole[charted].tolist(), *charted]))
    totals = GroupTotals.of(measured)
    labelled = shown_bins(measured, view.unredacted, "base_rate", view.shown, totals.bin_weight, wanted)
    weights, spread = totals.bin_weight, labelled
    if not spec.raw_score and (totals.n_rows != totals.n_labelled).any():
        weights = totals.bin_all_weight
        spread = shown_bins(measured, view.unredacted, "selection_rate", view.shown, weights, wanted)

    options: list[tuple[str, Sequence[Block]]] = []
    for group in charted:
        everyone, charts = groups.whole[group], list[Block]()
        # Two distributions can be compared only over the same bins.
        starts = spread.get(group, [0])
        common = [start for start in starts if start in spread.get(everyone, ())]
        starts, drawn = (common, (group, everyone)) if 2 * len(common) > max(len(starts), 2) else (starts, (group,))
        bins = _JoinedBins(starts)
        shapes = {groups.names[g]: _Histogram(bins.edges, bins.sums(weights[g])) for g in drawn if len(starts) > 1}
        x = _score_axis(view, list(shapes.values()))
        if len(labelled.get(group, ())) > 1:
            bins, own = _JoinedBins(labelled[group]), totals.map(itemgetter(group))
            charts += [_cumulative(view, group, own, bins, x), _reliability(view, group, own, bins, x)]
        blocks: list[Block] = [Grid(charts)] if charts else []
        if groups.names[group] in shapes:
            blocks.append(_distribution(view, shapes, x))
        if blocks:
            options.append((view.name(group), blocks))
    return Section("Scores", menu.blocks(options))


def _fails_on_scores(view: View, group: int) -> bool:
    check = view.spec.score_check
    k = view.position[check][group] if check else -1
    return bool(check and k >= 0 and view.judgement.checks[check].status[k] == FAIL)


def _score_axis(view: View, shapes: list[_Histogram]) -> Axis:
    """Where an outcome is rare, scores crowd into one end, and the axis stops short of the other."""
    tops = [shape.edges[1:][np.cumsum(shape.weight) >= 0.98 * shape.weight.sum()][0] for shape in shapes]
    top = max(tops, default=1.0)
    title = "Score, as everyone's outcome rate at it" if view.spec.raw_score else "Score"
    return Axis(title, range=(0, float(top) if top <= 0.3 else 1))


def _cumulative(view: View, group: int, totals: GroupTotals, bins: _JoinedBins, x: Axis) -> Chart:
    path = totals.residual_path[[*bins.starts, -1]]
    noise = np.full(2, NOISE_BAND * view.measured.calibration.null_sigma[group])
    series = [
        Series("Outcomes minus scores", bins.edges, path),
        Series("Noise band (95%)", np.array([0.0, 1.0]), kind="band", low=-noise, high=noise),
    ]
    note = (
        "A falling stretch means fewer outcomes than those scores promise, and a rising one more. "
        "The height from the lowest point to the highest is the calibration error."
    )
    if view.judgement.immature[group]:
        note += " Labels are incomplete, which can bend this line."
    return Chart("Cumulative calibration", series, x, Axis("Running total, per row"), note=note)


def _reliability(view: View, group: int, totals: GroupTotals, bins: _JoinedBins, x: Axis) -> Chart:
    outcomes = view.measured.means["base_rate"]
    share = bins.sums(totals.bin_weight) / totals.bin_weight.sum()
    points = np.clip(outcomes.count[group] // _FEWEST_ROWS_A_POINT, 2, 2 * _RELIABILITY_POINTS)
    # Bins are joined while they share a tenth of the axis, and further where the group is small.
    top = x.range[1] if x.range else 1
    assert isinstance(top, float | int)
    tenth = np.minimum(bins.edges[:-1] / top * _RELIABILITY_POINTS + 1e-9, _RELIABILITY_POINTS).astype(int)
    enough = min(1 / points, _FEWEST_ROWS_A_POINT / outcomes.count[group])
    starts = [0]
    for k in range(1, len(share)):
        if tenth[k] > tenth[starts[-1]] and min(share[starts[-1] : k].sum(), share[k:].sum()) >= enough:
            starts.append(k)
    coarse = _JoinedBins([bins.starts[k] for k in starts])
    weight, positive, expected = map(coarse.sums, (totals.bin_weight, totals.bin_positive, totals.bin_score))
    rate = divide(positive, weight).clip(0, 1)
    low, high = wilson(rate, outcomes.effective_size[group] * weight / weight.sum())
    ends = np.array([0.0, top])
    series = [
        Series("Outcome rate, with 95% interval", expected / weight, rate, "points", low, high),
        Series("Everyone" if view.spec.raw_score else "Perfect calibration", ends, ends, "guide"),
    ]
    note = "Points below the diagonal have fewer outcomes than their scores promise."
    return Chart("Reliability", series, x, Axis("Outcome rate", ".0%", zero=True), note=note)


def _distribution(view: View, shapes: dict[str, _Histogram], x: Axis) -> Chart:
    assert x.range
    step = 0.05 if x.range[1] == 1 else 0.01
    series = []
    for name, shape in shapes.items():
        # The fine bins at either end would draw noise on a whole axis.
        wide = (step < 0.05) | np.isclose(shape.edges[:-1] / step, np.round(shape.edges[:-1] / step))
        edges, totals = np.append(shape.edges[:-1][wide], 1), np.add.reduceat(shape.weight, np.flatnonzero(wide))
        height = totals / totals.sum() / np.diff(edges) * step
        series.append(Series(name, edges, np.append(height, height[-1]), "steps"))
    cutoff = None if view.spec.raw_score else view.spec.cutoff
    rules = [] if cutoff is None else [Marker(f"threshold {cutoff:g}", x=cutoff)]
    return Chart("Score distribution", series, x, Axis(f"Share of rows per {step:g}", ".0%", zero=True), rules)
