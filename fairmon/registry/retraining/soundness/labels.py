"""Stretches in which a group's labels are swapped, or one of their values is lost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtr

from fairmon.config import Monitor
from fairmon.config.class_monitors import ClassMonitor
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Bools, Floats, Ints, is_first
from fairmon.metrics.delong import auc_with_influence
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.metrics.people import number_people
from fairmon.monitor.broken_inputs import BrokenInput, largest_groups
from fairmon.monitor.samples import class_scores
from fairmon.registry.retraining.rows import calibration_tolerance, column, effective_people

_HIGHEST_AUC = 0.45
# A value is lost when its share falls to an eighth. The search looks for a fall to a twentieth.
_MOST_LEFT, _TYPICALLY_LEFT = 1 / 8, 1 / 20
# A real drift has stretches that are as empty by chance, so the share must also be clearly under this.
_LEFT_BY_A_DRIFT = 1 / 3
# The first is for any group. It is small because the stretch is the worst of many.
_FALSE_FAULT, _FALSE_REPAIR = 1e-5, 1e-3


@dataclass(frozen=True)
class _FaultyRows:
    pvalue: float
    kind: FaultKind
    rows: Ints
    is_ongoing: bool


def find_broken_labels(rows: Sample, monitor: Monitor) -> list[BrokenInput]:
    """The clearest stretch of any group, or none. `rows` are labelled and in order of time."""
    assert monitor.label
    groups = list(largest_groups(rows, monitor, number_people(rows.logged["person"])))
    n_tests = len(groups) * max(class_scores(rows).shape[1], 1)
    found = [
        (fault, group)
        for test in _tests(rows, monitor)
        for group, members in groups
        if (fault := test(members)) and fault.pvalue < _FALSE_FAULT / n_tests
    ]
    if not found:
        return []
    # Among p-values that are too small to tell apart, the group with the most faulty rows says most.
    fault, group = min(found, key=lambda each: (each[0].pvalue, -len(each[0].rows)))
    span = rows.logged["window_start"][fault.rows]
    return [BrokenInput(monitor.label, fault.kind, [group], span.min(), span.max(), fault.is_ongoing)]


def _tests(rows: Sample, monitor: Monitor) -> Iterator[Callable[[Ints], _FaultyRows | None]]:
    """Each takes a group's rows."""

    def history(**columns: Floats) -> _LabelHistory:
        seen = replace(rows, logged=rows.logged.assign(**columns))
        return _LabelHistory(seen, calibration_tolerance(seen, monitor))

    if monitor.is_regression:
        amounts = column(rows, "label")
        yield history(label=(amounts > np.median(amounts)).astype(np.float64)).swapped
        return
    labels = history()
    yield from (labels.swapped, partial(labels.lost, value=0))
    if not isinstance(monitor, ClassMonitor):
        yield partial(labels.lost, value=1)
        return
    # Against the rest, a class that takes in another's labels, or trades labels with it, only seems to drift.
    for k, scores in enumerate(class_scores(rows).T):
        is_true = column(rows, "true_class") == k
        yield partial(history(label=1.0 * is_true, score=scores).lost, value=1, kind=FaultKind.CLASS_LOST)
        if k not in monitor.audited.members:
            pair = history(score=labels.scores / np.maximum(labels.scores + scores, 1e-12))
            yield partial(pair.swapped_within, is_true | (labels.labels == 1))


class _LabelHistory:
    """Its methods take rows by their positions, in order of time."""

    def __init__(self, rows: Sample, tolerance: float) -> None:
        self.tolerance = tolerance
        self.labels, self.scores, self.weights = (column(rows, name) for name in ("label", "score", "weight"))
        self.person = number_people(rows.logged["person"])
        # Ranks within a window, since scores and outcomes can drift apart over time and still agree on every day.
        by_window = rows.logged.groupby(["window_start", "model_version"])["score"]
        self.ranks = np.asarray((by_window.rank() - 0.5) / by_window.transform("size"))
        self.window, self.time = np.asarray(by_window.ngroup()), rows.logged["time"].to_numpy()

    def swapped(self, members: Ints) -> _FaultyRows | None:
        """A model that has decayed ranks outcomes no better than chance. Ranking them worse takes a fault."""
        table = pd.DataFrame({"rank": self.ranks[members], "label": self.labels[members]})
        discord = -(table - table.groupby(self.window[members]).transform("mean")).prod(axis=1)
        _, inside, later = self._around_largest_sum(members, discord.to_numpy())
        auc, z = self._auc(inside)
        if auc >= _HIGHEST_AUC:
            return None
        return _faulty(ndtr(z), FaultKind.SWAPPED, inside, later, ndtr(-self._auc(later)[1]))

    def swapped_within(self, two_classes: Bools, members: Ints) -> _FaultyRows | None:
        fault = self.swapped(members[two_classes[members]]) if two_classes[members].any() else None
        return fault and replace(fault, kind=FaultKind.CLASSES_SWAPPED)

    def lost(self, members: Ints, value: int, kind: FaultKind = FaultKind.ONE_SIDED) -> _FaultyRows | None:
        """Where few rows have this label any more, though the scores expect it as before. Or where none ever had it."""
        has_it, expected = self.labels == value, self.scores if value else 1 - self.scores
        # The log-likelihood ratio of a Poisson count.
        ratio = has_it[members].mean() * (1 - _TYPICALLY_LEFT) + has_it[members] * np.log(_TYPICALLY_LEFT)
        usual, inside, later = self._around_largest_sum(members, ratio + 1e-12)
        if not has_it[usual].any() and not has_it[inside].any():
            usual = np.setdiff1d(np.arange(len(has_it)), inside, assume_unique=True)
        if not len(inside) or not has_it[usual].any():
            return None
        expected_left = min(self._mean(expected, inside) / max(self._mean(expected, usual), 1e-12), 1)
        share, due = self._mean(has_it, inside), expected_left * self._mean(has_it, usual)
        if share >= _MOST_LEFT * due or due - share <= self.tolerance:
            return None
        pvalue = self._chance_of_so_few(has_it, inside, usual, _LEFT_BY_A_DRIFT * expected_left)
        return _faulty(pvalue, kind, inside, later, self._chance_of_so_few(has_it, inside, later))

    def _around_largest_sum(self, rows: Ints, values: Floats) -> list[Ints]:
        """The rows before, within and after the run whose `values` have the largest sum.

        Rows of one time stay together, since their order may be that of their labels or scores.
        """
        edges = np.append(np.flatnonzero(is_first(self.time[rows])), len(rows))
        path = np.append(0, values.cumsum())[edges]
        stop = int((path - np.minimum.accumulate(path)).argmax())
        return np.split(rows, edges[[path[: stop + 1].argmin(), stop]])

    def _auc(self, rows: Ints) -> tuple[float, float]:
        """With its distance from chance as a z. A few people of one label prove little, whatever they show."""
        is_positive = self.labels[rows] == 1
        if is_positive.all() or not is_positive.any():
            return 0.5, 0.0
        auc, influence = auc_with_influence(self.ranks[rows], is_positive, self.weights[rows])
        by_chance = sum(1 / self._people(rows[side]) for side in (is_positive, ~is_positive)) / 12
        observed = float(np.sum(np.bincount(self.person[rows], influence) ** 2))
        return auc, float((auc - 0.5) / np.sqrt(max(by_chance, observed)))

    def _chance_of_so_few(self, has_it: Bools, rows: Ints, others: Ints, relative_rate: float = 1) -> float:
        """The binomial chance that, of all the people with a label, so few are in `rows` and not in `others`."""
        if not has_it[others].any():
            return 1.0
        n, n_others = self._people(rows), self._people(others)
        count, other_count = n * self._mean(has_it, rows), n_others * self._mean(has_it, others)
        return float(betainc(other_count, count + 1, n_others / (n * relative_rate + n_others)))

    def _people(self, rows: Ints) -> float:
        return effective_people(self.person[rows], self.weights[rows])

    def _mean(self, values: Floats | Bools, rows: Ints) -> float:
        return float(np.average(values[rows], weights=self.weights[rows]))


def _faulty(pvalue: float, kind: FaultKind, inside: Ints, later: Ints, pvalue_of_repair: float) -> _FaultyRows:
    is_ongoing = bool(pvalue_of_repair > _FALSE_REPAIR)
    return _FaultyRows(pvalue, kind, np.append(inside, later) if is_ongoing else inside, is_ongoing)
