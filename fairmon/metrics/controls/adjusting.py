"""From rows and their controls to the sums of every comparison."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Bools, Floats, Ints, ranges, sum_by
from fairmon.metrics.controls.accounts import accounts
from fairmon.metrics.controls.doubly_robust import DoublyRobust
from fairmon.metrics.controls.matching import Estimator, PeerSet, matched_sums
from fairmon.metrics.controls.regression import Basis
from fairmon.metrics.controls.sample import Control, Sample
from fairmon.metrics.controls.standardising import Standardisation, few_strata
from fairmon.metrics.controls.sums import PairSums
from fairmon.metrics.groups import Groups
from fairmon.metrics.rows import Rows

# From the places of some rows to each control's values in them, as `Control.of` takes those.
ControlReader = Callable[[Ints | slice], Sequence[NDArray[Any]]]


class Tallies(NamedTuple):
    """For rows that each stand for several, and have the sum of their weights."""

    squares: Floats
    n_rows: Floats


class NeedsRowsError(Exception):
    """The controls call for models, which cannot be fitted to tallies."""


def pair_sums(
    rows: Rows,
    groups: Groups,
    controls: ControlReader,
    is_peer: Bools,
    tallies: Tallies | None = None,
    amounts: Floats | None = None,
) -> list[PairSums]:
    """Each group against those of its peer set in `is_peer`, in its decisions or else in these `amounts`.

    A peer set's result rests on its own rows alone, whatever other windows or segments are measured with it.
    """
    found: list[PairSums] = []
    for cells, families in _populations(groups):
        if (sample := _sample(rows, cells, controls, tallies, amounts)) is not None:
            if (stratum := few_strata(sample)) is None and tallies:
                raise NeedsRowsError
            found += _compare(sample, stratum, [groups.of_cell[family, cells] for family in families], is_peer)
    return found


def _populations(groups: Groups) -> list[tuple[Ints, list[int]]]:
    """The cells of each peer set, with the families that divide just those cells."""
    found: dict[bytes, tuple[Ints, list[int]]] = {}
    for family, group in enumerate(groups.of_cell):
        order = groups.peer_set[group].argsort(kind="stable")
        for cells in np.split(order, np.flatnonzero(np.diff(groups.peer_set[group[order]])) + 1):
            if np.ptp(group[cells]):
                found.setdefault(cells.tobytes(), (cells, []))[1].append(family)
    return list(found.values())


def _sample(
    rows: Rows, cells: Ints, controls: ControlReader, tallies: Tallies | None, amounts: Floats | None
) -> Sample | None:
    strata = np.flatnonzero(np.isin(rows.cell, cells))
    length = rows.length[strata]
    index: Ints | slice = slice(None) if len(strata) == len(rows.cell) else ranges(rows.offsets[strata], length)
    cell = np.repeat(np.searchsorted(cells, rows.cell[strata]), length)
    decision = np.repeat(rows.decision[strata].astype(np.int8), length)
    if rows.weight is not None and not (counts := rows.weight[index] > 0).all():
        index, cell, decision = np.arange(len(rows.weight))[index][counts], cell[counts], decision[counts]
    if not len(cell):
        return None
    ones = np.broadcast_to(1.0, len(cell))
    weight, squares = (ones, ones) if rows.weight is None else (rows.weight[index], rows.weight[index] ** 2)
    squares, n_rows = (tallies.squares[index], tallies.n_rows[index]) if tallies else (squares, ones)
    person = None if rows.person is None else rows.person[index]
    found = list(map(Control.of, controls(index)))
    # With nothing known of anyone, the raw gap would pass for the one among comparable people.
    is_blank = all(control.n_levels == 1 for control in found)
    return (
        None
        if is_blank
        else Sample(cell, decision if amounts is None else amounts[index], found, weight, squares, n_rows, person)
    )


def _compare(sample: Sample, stratum: Ints | None, families: list[Ints], is_peer: Bools) -> Iterator[PairSums]:
    """`families` have each cell's group."""
    if stratum is None:
        basis, draws = Basis(sample.controls), sample.draws()
    elif sample.person is None and not sample.has_amounts:
        sample, stratum = sample.collapsed(stratum)
    banded = [control.in_bands() for control in sample.controls]
    for group_of_cell in families:
        groups, place = np.unique(group_of_cell, return_inverse=True)
        weight = sum_by(place, np.bincount(sample.cell, sample.weight, len(place)), len(groups))
        peers = np.flatnonzero(is_peer[groups] & (weight > 0))
        if not len(peers):
            continue
        peer_set = PeerSet.of(sample, place, peers)
        estimator: Estimator = (
            DoublyRobust(peer_set, basis, draws) if stratum is None else Standardisation(peer_set, stratum)
        )
        sums, (accounted, auc) = matched_sums(peer_set, estimator), accounts(peer_set, banded)
        own, peer = np.nonzero((np.arange(len(groups))[:, None] != peers) & (weight > 0)[:, None])
        yield PairSums(
            group=groups[own],
            peer=groups[peers[peer]],
            all_weight=weight[own],
            **{name: values[own, peer] for name, values in sums._asdict().items()},
            accounted=accounted[own, peer] * weight[own, None],
            proxy_auc=auc[own, peer] * weight[own, None],
            modelled_weight=weight[own] * (stratum is None),
        )
