"""Hand the columns of controls to the kernel, and say which groups serve as peers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.config.options import AuditSpec
from fairmon.engines.control_values import read_control, without_absent
from fairmon.engines.references import allowed_references
from fairmon.errors import InputError
from fairmon.metrics.arrays import Bools, Floats, Ints, sum_by
from fairmon.metrics.controls.adjusting import Tallies, pair_sums
from fairmon.metrics.controls.sums import Adjusted, PairSums
from fairmon.metrics.groups import FEWEST_PEOPLE, Groups
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.means import Mean
from fairmon.metrics.rows import Rows

MAX_PEER_SET, MOST_PEERS = 500, 16


def with_controls(
    measured: Measurement,
    rows: Rows,
    columns: Mapping[str, pa.ChunkedArray],
    spec: AuditSpec,
    tallies: Tallies | None = None,
) -> Measurement:
    """`columns` are in the order of `rows`."""
    groups = measured.groups
    if (size := np.bincount(groups.peer_set)).max() > MAX_PEER_SET:
        attributes = groups.own_key(int(np.argmax(groups.peer_set == size.argmax())))[0]
        raise InputError(
            f"controls: there are {size.max():,} groups by {' and '.join(attributes)}, and the limit with controls is "
            f"{MAX_PEER_SET}. Name fewer groups, or cut numbers into bands with --band."
        )
    is_waiting, held = np.zeros(len(rows.score), bool), {}
    for name in spec.controls:
        held[name], is_absent = without_absent(columns[name])
        is_waiting |= is_absent
    readings: dict[int, tuple[str, ...]] = {}

    def read(index: Ints | slice) -> list[NDArray[Any]]:
        """Each window's own rows say what a control is in it, so the windows measured beside it change nothing."""
        found = [read_control(name, column, index) for name, column in held.items()]
        readings[len(found[0].values)] = tuple(each.read_as for each in found)
        return [each.values for each in found]

    weight = np.ones(len(rows.score)) if rows.weight is None and is_waiting.any() else rows.weight
    known = rows if weight is None else replace(rows, weight=weight * ~is_waiting)

    def adjusted(mean: str, amounts: Floats | None = None) -> Adjusted:
        is_peer = _serving_as_peers(groups, measured.means[mean], spec)
        pairs = PairSums.joined(pair_sums(known, groups, read, is_peer, tallies, amounts), len(held))
        if weight is not None and is_waiting.any():
            cell, size = rows.per_row(rows.cell), groups.of_cell.shape[1]
            counts = (weight, (weight > 0) * (tallies.n_rows if tallies else 1.0))
            pairs = pairs.with_unmatched(*(groups.total(sum_by(cell, each * is_waiting, size)) for each in counts))
        return Adjusted(pairs, readings[max(readings)] if readings else ())

    if amounts := measured.amounts:
        of_scores = adjusted("mean_score", amounts.scale.scaled(rows.score))
        measured = replace(measured, amounts=replace(amounts, adjusted=of_scores))
    return replace(measured, adjusted=adjusted("selection_rate")) if spec.has_decision else measured


def _serving_as_peers(groups: Groups, rate: Mean, spec: AuditSpec) -> Bools:
    """The largest groups of each peer set, and any other that is likely to be its reference."""
    # Unknown values serve too, since verdicts also read a doubtful code, such as NA, as a real group.
    as_stated, as_real = (allowed_references(groups, spec.reference, each) for each in (spec.unknown_values, ()))
    is_allowed = as_stated.eligible | as_real.eligible
    is_large = is_allowed & (rate.count >= FEWEST_PEOPLE)
    by_size = _rank(groups, np.where(is_allowed, -rate.count, 1.0))
    by_rate = np.minimum(*(_rank(groups, np.where(is_large, sign * rate.value, np.inf)) for sign in (1, -1)))
    return np.asarray((is_allowed & (by_size < MOST_PEERS)) | (is_large & (by_rate < 2)))


def _rank(groups: Groups, key: Floats) -> NDArray[np.int64]:
    """Within each peer set, from 0 for the least."""
    rank = np.empty(len(key), np.int64)
    rank[np.lexsort((key, groups.peer_set))] = np.arange(len(key)) - np.searchsorted(groups.peer_set, groups.peer_set)
    return rank
