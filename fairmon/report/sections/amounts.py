"""A regression model's groups: how their predictions are spread, their errors, and true against predicted amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairmon.auditing.amount_words import subject
from fairmon.auditing.disclosure.policy import shown_bins
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.metrics.amounts.spread import Tail, tail_margin
from fairmon.metrics.amounts.summary import Amounts
from fairmon.metrics.arrays import Floats
from fairmon.metrics.intervals import Z95
from fairmon.metrics.totals import residual_path
from fairmon.report.findings.amounts import GroupErrors
from fairmon.report.findings.charts import by_attributes, figure_chart
from fairmon.report.page import Axis, Block, Chart, Choice, Grid, Marker, Section, Series
from fairmon.report.sections import words
from fairmon.report.sections.findings import drawable
from fairmon.report.sections.scores import NOISE_BAND, GroupMenu
from fairmon.report.sections.view import View
from fairmon.text import plural

_MOST_LINES, _MOST_SIDE_BY_SIDE, _MOST_ATTRIBUTES = 6, 3, 20
_POINTS, _FEWEST_ROWS_A_POINT = 10, 30
# An axis is logarithmic where amounts reach this many times as far above their median as below it.
_SKEWED = 6
_TAIL = 0.03
# One error dominates when it holds this share of the sum of squares.
_DOMINANT = 0.95
_UNITS = {1e12: "trillions", 1e9: "billions", 1e6: "millions"}


@dataclass(frozen=True)
class _AmountAxis:
    """Chosen from figures that are drawn, and from no others."""

    unit: float
    is_log: bool

    @classmethod
    def of(cls, values: Floats) -> "_AmountAxis":
        low, middle, high = np.quantile(values, [0, 0.5, 1])
        is_log = bool(low > 0 and high - middle > _SKEWED * (middle - low) and high > 2 * _SKEWED * low)
        return cls(next((unit for unit in _UNITS if (middle if is_log else high - low) >= unit), 1), is_log)

    def titled(self, title: str) -> Axis:
        notes = filter(None, [_UNITS.get(self.unit), "log scale" if self.is_log else ""])
        return Axis(f"{title} ({note})" if (note := ", ".join(notes)) else title, ",~r", log=self.is_log)


def _without_long_tails(lines: Sequence[Series]) -> tuple[float, float] | None:
    """The stretch in which the shares rise, if the few people outside it would take up most of the axis."""
    points = [(np.array(line.x), np.array(line.y)) for line in lines]
    low, high = (
        pick(float(np.interp(share, y, x)) for x, y in points) for pick, share in ((min, _TAIL), (max, 1 - _TAIL))
    )
    whole = np.ptp(np.concatenate([x for x, _ in points]))
    return (low - (high - low) / 20, high) if 0 < 2 * (high - low) < whole else None


def amount_sections(view: View, leading: Sequence[int] = ()) -> list[Section]:
    """`leading` groups come first in the menu."""
    assert view.measured.amounts is not None
    charts = _Charts(view, view.measured.amounts, GroupMenu.of(view, leading))
    return [Section("Distributions", charts.distributions()), Section("Calibration", charts.calibration())]


@dataclass(frozen=True)
class _Charts:
    view: View
    amounts: Amounts
    menu: GroupMenu

    @cached_property
    def _peer_sets(self) -> list[list[int]]:
        """For each attribute, the groups that get a line: those of most concern, and then the largest."""
        view, groups, found = self.view, self.view.groups, dict[int, list[int]]()
        size, failing = view.judgement.metrics["selection_rate"].n, view.judgement.failing
        for group in view.by_concern:
            if groups.n_attributes[group] == 1 and groups.part[group] in view.detailed and size[group]:
                found.setdefault(int(groups.peer_set[group]), []).append(group)
        kept = (
            sorted(peers, key=lambda g: (size[g] < size[peers].max(), not failing[g], -size[g]))
            for peers in found.values()
        )
        return [sorted(peers[:_MOST_LINES]) for peers in kept][:_MOST_ATTRIBUTES]

    def _starts(self, mean: str, bin_weight: Floats) -> dict[int, list[int]]:
        """Where each group's runs of bins start. Every chart takes them from here, so that none refines another's."""
        view, lines = self.view, [group for peers in self._peer_sets for group in peers]
        wanted = list(dict.fromkeys([*lines, *self.menu.charted]))
        return shown_bins(view.measured, view.unredacted, mean, view.shown, bin_weight, wanted)

    @cached_property
    def _labelled_starts(self) -> dict[int, list[int]]:
        return self._starts("base_rate", self.amounts.totals.bin_weight)

    def _runs(self, group: int) -> list[int]:
        """Runs of labelled rows are joined further where one error outweighs all others, since it could be read off."""
        totals, starts = self.amounts.totals, list(self._labelled_starts.get(group, ()))
        while len(starts) > 1:
            squares, cubes = (
                np.add.reduceat(sums[group], starts)
                for sums in (totals.bin_residual_squares, totals.bin_residual_cubes)
            )
            if not (is_dominated := np.abs(cubes) > (_DOMINANT * squares) ** 1.5).any():
                break
            del starts[max(int(is_dominated.argmax()), 1)]
        return starts

    def distributions(self) -> list[Block]:
        view, totals = self.view, self.amounts.totals
        is_all_labelled = np.array_equal(totals.bin_weight, totals.bin_all_weight)
        starts = self._labelled_starts if is_all_labelled else self._starts("selection_rate", totals.bin_all_weight)
        errors, options = (
            GroupErrors.of(view.judgement, AMOUNT_CHECKS["error_ratio"]),
            list[tuple[str, Sequence[Block]]](),
        )
        verdicts = view.judgement.checks.get("error_ratio")
        failing = verdicts.group[view.failures("error_ratio")] if verdicts else ()
        for peers in self._peer_sets:
            under = view.under_model(view.groups.part[peers[0]])
            by = by_attributes(view.judgement, peers[0]) + under
            blocks = [
                *self._distribution(peers, starts, by),
                *drawable(figure_chart(errors, peers[:1], failing, under)),
            ]
            if blocks:
                options.append((by.removeprefix("by "), [Grid(blocks)] if len(blocks) > 1 else blocks))
        if not options:
            return ["No group has enough people for a chart of its predictions."]
        note = (
            "Each line gives the share of a group whose prediction is at most that amount, so a line further right "
            f"means higher amounts. At least {view.spec.min_cell} people lie between two points and beyond each end."
        )
        if len(options) > _MOST_SIDE_BY_SIDE:
            return [note, Choice("Attribute", options, _MOST_SIDE_BY_SIDE)]
        return [note, *(block for _, blocks in options for block in blocks)]

    def _distribution(self, peers: list[int], starts: dict[int, list[int]], by: str) -> list[Block]:
        view, edges = self.view, np.array(self.amounts.scale.edges)
        # A cut at the start of bin k lies on the upper edge of the bin before it.
        cuts = {group: np.array(starts[group][1:]) - 1 for group in peers if len(starts.get(group, ())) > 1}
        if not cuts:
            return []
        axis, series = _AmountAxis.of(edges[np.unique(np.concatenate(list(cuts.values())))]), []
        for group, at in cuts.items():
            below = self.amounts.totals.bin_all_weight[group].cumsum()
            series.append(Series(words.row_name(view.groups, group), edges[at] / axis.unit, below[at] / below[-1]))
        threshold = view.spec.cutoff
        is_marked = threshold is not None and (threshold > 0 or not axis.is_log)
        rules = [Marker("threshold", x=threshold / axis.unit)] if threshold is not None and is_marked else []
        n_left = int((view.groups.peer_set == view.groups.peer_set[peers[0]]).sum()) - len(series)
        x, y = axis.titled(f"Predicted {subject(view.spec)}"), Axis("Share at or below", ".0%", range=(0, 1))
        note = f"Not drawn: {plural(n_left, 'more group')}." if n_left else ""
        if not axis.is_log and (body := _without_long_tails(series)):
            x, note = (
                replace(x, range=body),
                f"{note} The axis stops short of the extremes, which the table has.".strip(),
            )
        return [Chart(f"The predicted {subject(view.spec)}, {by}", series, x, y, rules, note=note)]

    def calibration(self) -> list[Block]:
        if self.view.spec.label is None:
            return []
        options = [
            (self.view.name(group), [Grid([self._true_by_predicted(group, runs), self._cumulative(group, runs)])])
            for group in self.menu.charted
            if len(runs := self._runs(group)) > 1
        ]
        return self.menu.blocks(options)

    def _true_by_predicted(self, group: int, fine: list[int]) -> Chart:
        totals, scale, what = self.amounts.totals, self.amounts.scale, subject(self.view.spec)
        residuals = self.amounts.residuals
        # Bins are joined further, until each point stands for about as many rows.
        n_points = np.clip(residuals.size[group] // _FEWEST_ROWS_A_POINT, 2, _POINTS)
        below = np.append(0, totals.bin_weight[group].cumsum())[fine] / totals.bin_weight[group].sum()
        nearest = np.abs(below[1:, None] - np.arange(1, n_points) / n_points).argmin(axis=0) + 1
        starts = [0, *(fine[k] for k in np.unique(nearest))]
        by_bin = (totals.bin_weight, totals.bin_label, totals.bin_score, totals.bin_residual_squares)
        weight, label, score, squares = (np.add.reduceat(values[group], starts) for values in by_bin)
        size, true, predicted = residuals.size[group] * weight / weight.sum(), label / weight, score / weight
        inflation = self.view.measured.means["residual"].inflation[group]
        error = np.sqrt(np.maximum(inflation * squares / weight**2 - (true - predicted) ** 2 / size, 0)) * scale.unit
        # Each point's errors are taken to be as skewed as the group's.
        jumps = (residuals.tail(self.view.groups.whole, side).jump[group] for side in (-1, 1))
        tails = (Tail(error * np.sqrt(size), np.full(len(size), jump), size) for jump in jumps)
        under, over = (tail_margin(error, tail.unseen(Z95), Z95) for tail in tails)
        true, predicted = scale.amounts(true), scale.amounts(predicted)
        axis = _AmountAxis.of(predicted)
        axis = axis if (true - under).min() > 0 or not axis.is_log else replace(axis, is_log=False)
        x, y, low, high = np.array([predicted, true, true - under, true + over]) / axis.unit
        series = [
            Series("Average, with 95% interval", x, y, "points", low, high),
            Series("Perfect calibration", x[[0, -1]], x[[0, -1]], "guide"),
        ]
        note = "Each point is people with similar predictions. Below the diagonal, the predictions are too high."
        return Chart(
            "True against predicted", series, axis.titled(f"Predicted {what}"), axis.titled(f"True {what}"), note=note
        )

    def _cumulative(self, group: int, starts: list[int]) -> Chart:
        """Along shares of rows, since the amounts at the two ends would be single people's."""
        totals, at = self.amounts.totals, [*starts, -1]
        weight = totals.bin_weight[group]
        path = residual_path(weight, totals.bin_label[group], totals.bin_score[group])[at] * self.amounts.scale.unit
        noise = np.full(2, NOISE_BAND * self.view.measured.calibration.null_sigma[group])
        axis = replace(_AmountAxis.of(np.append(path, noise)), is_log=False)
        series = [
            Series("True minus predicted", np.append(0, weight.cumsum())[at] / weight.sum(), path / axis.unit),
            Series(
                "Noise band (95%)", np.array([0.0, 1.0]), kind="band", low=-noise / axis.unit, high=noise / axis.unit
            ),
        ]
        note = (
            "A falling stretch means that those predictions are too high, and a rising one too low. "
            "The height from the lowest point to the highest is the calibration error."
        )
        if self.view.judgement.immature[group]:
            note += " Labels are incomplete, which can bend this line."
        x = Axis("Rows, lowest predictions first", ".0%", range=(0, 1))
        return Chart("Cumulative calibration", series, x, axis.titled("Running total, per row"), note=note)
