"""Scores that jumped away from their outcomes, and the input that jumped with them.

A rescaled or recoded input can look like any other population. It gives itself away by what it does: under one model
version a group's scores move at once, its outcomes do not, and its calibration breaks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from fairmon.auditing.verdicts.judge import score_tolerance
from fairmon.config import Monitor
from fairmon.ingest.sample import Sample
from fairmon.metrics import ecce
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.metrics.input_faults import FaultKind
from fairmon.metrics.people import number_people
from fairmon.metrics.steps import sharpest_rise
from fairmon.monitor.broken_inputs import BrokenInput, bins_of
from fairmon.registry.retraining.healthy import EVIDENCE_OF_A_STEP, LEAST_SCORE_MOVE
from fairmon.registry.retraining.rows import column, has_label

_MOST_VALUES, _FEWEST_PEOPLE = 20, 100
_LEAST_INPUT_MOVE, _FALSE_FINDS = 0.1, 1e-4
# A jump shows this much of its size between the windows on either side of it. Drift shows a quarter.
_AT_ONCE = 0.6


@dataclass(frozen=True)
class ScoreJump:
    group: GroupKey
    first_window: datetime
    last_window: datetime
    is_ongoing: bool
    size: float  # how far the input moved or, with none, the scores, as a Kolmogorov-Smirnov distance
    input: str | None


class _JumpedInput(BrokenInput):
    """A change of unit or coding that is known only by its effect."""

    def describe(self, everyone: str = "everyone") -> str:
        whom = group_name(*self.groups[0]) if self.groups[0][0] else everyone
        return f"{self.name} has jumped for {whom}, and moved the scores but not the outcomes"


def find_score_jumps(rows: Sample, names: Sequence[str], monitor: Monitor) -> list[ScoreJump]:
    """The largest first. `rows` are of one model version, and `names` are the inputs to look at."""
    if not len(rows := rows[has_label(rows)]):
        return []
    outcome_rate = column(rows, "label").mean(keepdims=True)
    tolerance = float(score_tolerance(monitor, outcome_rate, np.array([np.nan]))[0])
    by_time = np.argsort(rows.logged["time"].to_numpy(), kind="stable")
    # An input such as the month or an interest rate is always on the move.
    names = [n for n in names if not bins_of(rows.features[n].iloc[by_time]).follows_the_clock(has_label(rows))]
    found = (_jump(rows[rows.in_group(*group)], group, names, tolerance) for group in _groups(rows))
    return sorted(filter(None, found), key=lambda jump: -jump.size)


def as_broken_inputs(jumps: Sequence[ScoreJump]) -> list[BrokenInput]:
    """Each input once, for the group in which it moved most."""
    largest = {jump.input: jump for jump in reversed(jumps) if jump.input}
    return [
        _JumpedInput(name, FaultKind.UNIT, [jump.group], jump.first_window, jump.last_window, jump.is_ongoing)
        for name, jump in largest.items()
    ]


def _groups(rows: Sample) -> Iterator[GroupKey]:
    yield [], []
    for attribute, values in rows.groups.items():
        yield from (([attribute], [value]) for value in values.value_counts().index[:_MOST_VALUES])


def _jump(rows: Sample, group: GroupKey, names: Sequence[str], tolerance: float) -> ScoreJump | None:
    period, windows = pd.factorize(rows.logged["window_start"], sort=True)
    if len(windows) < 2:
        return None
    labels, scores, weights = (column(rows, name) for name in ("label", "score", "weight"))
    residuals, person = labels - scores, number_people(rows.logged["person"])
    slopes = residuals * (scores - scores.mean())
    for errors in (residuals, -residuals, slopes, -slopes, residuals**2):
        start, stop = _raised_periods(period, errors, weights)
        old, new = period < start, (start <= period) & (period < stop)
        if any(len(pd.unique(person[part])) < _FEWEST_PEOPLE for part in (old, new)):
            continue
        error_before, error_now = (ecce(labels[part], scores[part], weights[part]) for part in (old, new))
        # Outcomes are flat if they moved by no more than noise, or account for under half of the new gap.
        outcome_move, gap_move = (abs(_mean(v, weights, new) - _mean(v, weights, old)) for v in (labels, residuals))
        noise = labels.std() * np.sqrt(1 / old.sum() + 1 / new.sum())
        if error_now - error_before <= tolerance or outcome_move > max(gap_move / 2, min(2 * noise, error_now / 2)):
            continue
        if (size := _distance(scores, old, new)) > LEAST_SCORE_MOVE:
            near = (period >= start - 1 - start // 4) & (period <= start + (stop - start) // 4)
            moves = {name: _input_move(rows, name, old, new, near) for name in names}
            moved = max(
                (name for name in names if moves[name] > _LEAST_INPUT_MOVE), key=moves.__getitem__, default=None
            )
            return ScoreJump(
                group, windows[start], windows[stop - 1], stop == len(windows), moves[moved] if moved else size, moved
            )
    return None


def _raised_periods(period: Ints, errors: Floats, weights: Floats) -> tuple[int, int]:
    """From a step up to the step back, or to the end. With no step they are empty."""
    start, evidence = sharpest_rise(period, errors, weights)
    if not evidence > EVIDENCE_OF_A_STEP:
        return 0, 0
    later, end = period >= start, int(period.max()) + 1
    if end - start < 2:
        return start, end
    length, evidence = sharpest_rise(period[later] - start, -errors[later], weights[later])
    stop = start + length
    before, during, after = (_mean(errors, weights, p) for p in (~later, later & (period < stop), period >= stop))
    return start, stop if evidence > EVIDENCE_OF_A_STEP and after - before < (during - before) / 4 else end


def _input_move(rows: Sample, name: str, old: Bools, new: Bools, near: Bools) -> float:
    """How far an input moved at once."""
    bins = bins_of(rows.features[name])
    ordered = np.where(np.isnan(bins.value), np.arange(len(bins)) * (not bins.is_numeric), bins.value)[bins.of_row]
    size = _distance(ordered, old, new)
    return size if _distance(ordered, old & near, new & near) >= _AT_ONCE * size else 0


def _distance(values: Floats, old: Bools, new: Bools) -> float:
    """0 unless it is beyond chance."""
    found = ks_2samp(values[old], values[new], method="asymp")
    return float(found.statistic) if found.pvalue < _FALSE_FINDS else 0


def _mean(values: Floats, weights: Floats, among: Bools) -> float:
    return float(np.average(values[among], weights=weights[among]))
