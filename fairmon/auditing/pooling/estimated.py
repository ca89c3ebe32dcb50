"""The measurement of a monitor with estimated groups, from its stored sums over any windows."""

from dataclasses import replace

import numpy as np

from fairmon.auditing.pooling.reading import ReturningPeople
from fairmon.auditing.pooling.totals import GroupTotals, measurement_from
from fairmon.config.options import AuditSpec
from fairmon.metrics.arrays import Floats, Ints, divide, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import UNLABELLED_0
from fairmon.metrics.membership.estimate_sums import EstimateSums
from fairmon.metrics.membership.known_sample import KnownSums
from fairmon.metrics.membership.limits import MOST_UNSEEN
from fairmon.metrics.membership.measurement import EstimatedMeasurement, Estimation, SignedEvidence
from fairmon.metrics.membership.siblings import Siblings
from fairmon.metrics.membership.totals import whole_rows
from fairmon.metrics.rows import STATES


def siblings_in(groups: Groups, spec: AuditSpec) -> Siblings:
    assert spec.estimated
    return Siblings.among(groups, spec.attributes.index(spec.estimated.name), spec.estimated.categories)


def estimated_from(
    groups: Groups, everything: GroupTotals, mature: GroupTotals, returning: ReturningPeople, spec: AuditSpec
) -> EstimatedMeasurement:
    """As `measurement_from`."""
    assert everything.estimate_sums is not None
    assert mature.estimate_sums is not None
    siblings, has_bins = siblings_in(groups, spec), not spec.raw_score
    sums, mature_sums = EstimateSums(everything.estimate_sums), EstimateSums(mature.estimate_sums)
    rows = _whole_rows(groups, siblings, everything.state_rows)
    states = {
        "state_rows": _with_labels_of(
            (rows * np.nan_to_num(divide(mature.state_rows, everything.state_rows))).round(), rows
        ),
        "state_weight": _with_labels_of(mature.state_weight, everything.state_weight),
        "state_squares": _with_labels_of(mature.state_squares, everything.state_squares),
    }
    cell_rows, n_rows = everything.n_rows[groups.cells], rows.sum(axis=1)
    fewest = np.maximum(returning.fewest_people(groups, cell_rows), everything.n_people).clip(1)
    people = (np.minimum(fewest, n_rows) if spec.person else n_rows).astype(np.int64)
    inflation = returning.inflation_of(groups, cell_rows)
    everything, mature = replace(everything, **states), replace(mature, **states)
    found = measurement_from(groups, everything, mature, inflation, people, probabilities=has_bins)

    is_unseen = sums.unseen_rows > MOST_UNSEEN * groups.total(cell_rows)
    products = _with_labels_of(mature_sums.products, sums.products)
    evidence = SignedEvidence(found, states["state_weight"], products, siblings, is_unseen, has_bins)
    known, n_corrected = _known_sample(groups, siblings, sums, n_rows)
    rows_per_person = float(returning.most_rows.max())
    estimation = Estimation(
        is_estimated=siblings.is_estimated,
        effective_rows=evidence.effective_rows,
        is_impossible=evidence.is_impossible,
        weighted=_with_labels_of(mature_sums.weighted, sums.weighted),
        known=known,
        known_pvalues=known.pvalues(rows_per_person),
        categories=siblings.category,
        n_corrected=n_corrected,
        rests_on_sample=np.zeros(len(groups), bool),
        rows_per_person=rows_per_person,
        is_by_window=True,
        has_blank_place=bool(sums.rows_without_place.any()),
    )
    return EstimatedMeasurement(**vars(evidence.beside(found)), estimation=estimation)


def _known_sample(groups: Groups, siblings: Siblings, sums: EstimateSums, n_rows: Floats) -> tuple[KnownSums, int]:
    """Over all parts, in one slot, and the rows that it stands for."""
    cells = groups.cells
    tests = sum_by(siblings.category[cells], sums.tests[cells], siblings.n_categories)
    in_all, n_known = (np.array([round(counts.sum())]) for counts in (n_rows[cells], tests[:, 0]))
    return KnownSums.from_tests(in_all, n_known, tests), round(sums.corrected_rows[cells].sum())


def _whole_rows(groups: Groups, siblings: Siblings, state_rows: Floats) -> Floats:
    """Group x state. Expected rows are rounded in the cells, so that they add up to every group."""
    cells = groups.cells
    _, ordinary = np.unique(siblings.first[cells], return_inverse=True)
    expected = np.zeros((ordinary.max() + 1, STATES, siblings.n_categories))
    expected[ordinary, :, siblings.category[cells]] = state_rows[cells]
    part: Ints = np.zeros(len(expected), np.int64)
    part[ordinary] = groups.part[cells]
    by_slot = expected.reshape(-1, siblings.n_categories)
    whole = whole_rows(by_slot, by_slot.sum(axis=1).round().astype(np.int64), part.repeat(STATES))
    return groups.total(whole.reshape(expected.shape)[ordinary, :, siblings.category[cells]])


def _with_labels_of(mature: Floats, everything: Floats) -> Floats:
    """As for ordinary totals, but what waits for labels may weigh less than nothing."""
    states = mature.copy()
    states[:, UNLABELLED_0:] += (everything - mature).reshape(len(states), -1, 2, *states.shape[2:]).sum(axis=1)
    return states
