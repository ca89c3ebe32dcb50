"""The evidence that open episodes do not explain."""

from dataclasses import replace

import numpy as np

from fairmon.incidents.drift.block import Membership
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.episode import Episode, covered_cells
from fairmon.incidents.drift.observations import Observations
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.metrics.arrays import Bools, Floats, distinct_rows, sum_by
from fairmon.metrics.groups import ANY, Groups

# A group within an open episode gets one of its own when its gap is clearly this many times as large.
_MUCH_WORSE = 2.0


def unexplained_statistics(
    signal: Signal, membership: Membership, episodes: list[Episode], seen: Observations
) -> WindowStatistics:
    """Each group's rows outside the episodes. A group with none must be much worse than they are."""
    total, volume, all_rows = membership.total, seen.cell_volume, seen.statistics
    covered = covered_cells(episodes, membership)

    def without(cells: Bools) -> WindowStatistics:
        outside = ~cells[:, None, None]
        return signal.statistics(total(seen.cell_features * outside), total(seen.cell_running * outside), seen.block)

    statistics, groups = without(covered), membership.groups
    if signal.kind == "parity" and (inner := [each.group for each in episodes if groups.is_in_segment[each.group]]):
        # What is left of such a group lies in other segments, and so must what it is compared with.
        segments = np.logical_or.reduce([membership.cells_of(groups.whole[group]) for group in inner])
        is_wider = ~groups.is_in_segment & np.logical_or.reduce(
            [((groups.codes == groups.codes[group]) | (groups.codes == ANY)).all(axis=1) for group in inner]
        )
        statistics = statistics.replaced_where(
            np.broadcast_to(is_wider[:, None], (len(groups), volume.shape[1])), without(covered | segments)
        )
    if not signal.is_relative:
        # A group that shares no rows with them may still fall behind a peer that does.
        statistics = statistics.replaced_where(total(volume * covered[:, None]) == 0, all_rows)
    is_within: Bools = total(volume * ~covered[:, None]) == 0
    return statistics.replaced_where(is_within, _beyond_known_gaps(signal, membership, episodes, all_rows, volume))


def _beyond_known_gaps(
    signal: Signal, membership: Membership, episodes: list[Episode], all_rows: WindowStatistics, volume: Floats
) -> WindowStatistics:
    """With the tolerance raised to a multiple of the gap that overlapping episodes show in the same direction."""
    known_gap, groups = np.zeros(all_rows.excess.shape), membership.groups
    elsewhere = _gaps_in_other_segments(groups, all_rows) if signal.kind == "parity" and groups.n_segments else None
    for episode in episodes:
        own = all_rows.take(episode.group)
        gaps = ratio(own.excess + own.allowance, own.exposure)
        # When one part of its group mends, the others are no worse than they were.
        at_opening = episode.gap_at_opening + ratio(own.allowance, own.exposure)
        gaps = np.where(signal.directions == episode.direction, np.maximum(gaps, at_opening), gaps)
        for direction in np.unique(signal.directions):
            streams = signal.directions == direction
            gaps[:, streams] = gaps[:, streams].max(axis=1, keepdims=True)
        # With no rows of its own in a window, an episode cannot say how much is its doing.
        gaps[own.exposure.max(axis=1) == 0] = np.nan
        overlaps = membership.total(volume * episode.cells(membership)[:, None]) > 0
        touched = np.flatnonzero(overlaps.any(axis=1))
        explained = np.where(overlaps[touched, :, None], gaps, 0)
        if elsewhere is not None and not groups.is_in_segment[episode.group]:
            # A gap over all segments may come from their mix alone, and must not then excuse one within a segment.
            inside = groups.is_in_segment[touched]
            explained[inside] = np.minimum(explained[inside], elsewhere[touched[inside]])
        known_gap[touched] = np.maximum(known_gap[touched], explained)
    raised = np.maximum(_MUCH_WORSE * np.nan_to_num(known_gap) * all_rows.exposure - all_rows.allowance, 0)
    counts = ~np.isnan(known_gap)
    return replace(all_rows, excess=(all_rows.excess - raised) * counts, variance=all_rows.variance * counts)


def _gaps_in_other_segments(groups: Groups, all_rows: WindowStatistics) -> Floats:
    """For each group, the largest gap of its streams that the same group has in the other segments, or infinity."""
    kinds, kind = distinct_rows(np.column_stack([groups.family, groups.codes[:, : -groups.n_segments]]))
    gap, exposure = (
        sum_by(kind, x, len(kinds))[kind] - x for x in (all_rows.excess + all_rows.allowance, all_rows.exposure)
    )
    return np.asarray(np.where(exposure > 1e-9, ratio(gap, exposure), np.inf).max(axis=2, keepdims=True))
