"""Which predictions of a file that is gone do newer files hold again, when there is no id to say so?

Rows go only on evidence. Where there is none either way they stay, and the file is marked `may_be_replaced`.
If its times are too coarse to show that the newer rows are others, the run stops.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from fairmon.engines.stored.base import RowStorage, among, timestamp
from fairmon.ingest.layout import stored_group
from fairmon.ingest.locations import partition_values
from fairmon.monitor.loading.changes import Removals
from fairmon.monitor.loading.input_file import InputFile
from fairmon.sql import query

# Between unrelated logs, a row that is alone in its cells has a lone match at most 1/e of the time.
_SHARE_PAIRED, _FEWEST_PAIRS = 0.9, 10
_FEWEST_KINDS_OF_ROW = 100


@dataclass(frozen=True)
class _Pairing:
    """A row of paired_rows.sql."""

    n_earlier: int = 0
    n_later: int = 0
    n_paired: int = 0
    n_to_the_second: int = 0

    @property
    def is_telling(self) -> bool:
        return min(self.n_earlier, self.n_later) >= _FEWEST_PAIRS

    @property
    def is_proof(self) -> bool:
        return self.n_paired >= max(_FEWEST_PAIRS, _SHARE_PAIRED * min(self.n_earlier, self.n_later))


class _GoneAndNewer:
    """Gone files beside newer ones. A correction keeps a row's time, and either its score or its groups."""

    def __init__(self, rows: RowStorage, gone: Sequence[InputFile], newer: Sequence[InputFile]) -> None:
        self.rows, self.gone, self.newer = rows, gone, newer
        self.first = min(file.first_time for file in newer if file.first_time)
        self.last = max(file.last_time for file in newer if file.last_time)
        self._is_newer = among((file.file_id for file in newer), "newer.file_id")
        self.scored = ["time", "model_version", "score", "decision"]
        self.described = ["time", "model_version", "person", *map(stored_group, rows.monitor.attributes)]

    def pair(self, cells: Sequence[str]) -> dict[InputFile, _Pairing]:
        sql = query(
            "paired_rows",
            **self._fragments(cells),
            same_cells=_same(cells, "a", "b"),
            first=timestamp(self.first),
            last=timestamp(self.last),
        )
        found = {file_id: _Pairing(*counts) for file_id, *counts in self.rows.tuples(sql)}
        return {file: found.get(file.file_id, _Pairing()) for file in self.gone}

    def held_again(self, cells: Sequence[str]) -> str:
        newer = f"{self.rows.table('predictions')} AS newer WHERE {self._is_newer}"
        return f"EXISTS (SELECT 1 FROM {newer} AND {_same(cells, 'newer', 'stored')})"

    def are_merged(self) -> bool:
        """Whether the newer files hold every gone row, as often as it stood, and chance cannot explain that."""
        cells = dict.fromkeys([*self.scored, *self.described, "label"])
        ((n_earlier, n_later, n_kinds, n_lacking),) = self.rows.tuples(
            query("merged_rows", **self._fragments([*cells]))
        )
        is_close = n_later == n_earlier or (n_kinds >= _FEWEST_KINDS_OF_ROW and n_later <= 2 * n_earlier)
        return bool(n_kinds > 1 and not n_lacking and is_close)

    def _fragments(self, cells: Sequence[str]) -> dict[str, str]:
        files = among(file.file_id for file in (*self.gone, *self.newer))
        return {
            "rows": f"SELECT * FROM {self.rows.table('predictions')} WHERE {files} AND fault IS NULL",
            "gone": among(file.file_id for file in self.gone),
            "cells": ", ".join(cells),
        }


def compare_versions(rows: RowStorage, earlier: Sequence[InputFile], new: InputFile, removals: Removals) -> None:
    """Earlier versions of one path, whose times overlap the new one's."""
    comparison = _GoneAndNewer(rows, earlier, [new])
    first, last = comparison.first, comparison.last
    by_score, by_groups = comparison.pair(comparison.scored), comparison.pair(comparison.described)
    by_place = comparison.pair(["row_number", *comparison.described])
    start, end = _midnight(first), _midnight(last) + timedelta(days=1)
    on_its_days = f"time >= {timestamp(start)} AND time < {timestamp(end)}"
    for old in earlier:
        assert old.first_time and old.last_time
        scores, groups, places = by_score[old], by_groups[old], by_place[old]
        has_moved = (first > old.first_time and last >= old.last_time) or (
            first < old.first_time < last < old.last_time
        )
        is_in_place = places.n_paired >= max(_FEWEST_PAIRS, min(places.n_earlier, places.n_later))
        if is_in_place and new.n_read >= old.n_read:
            has_moved = False  # its first rows are now outside `where`
        if has_moved and (scores.is_proof or _is_exact(scores, rows) or (groups.is_proof and last != old.last_time)):
            # An export of a rolling period.
            cells = comparison.described if groups.is_proof else comparison.scored
            inside = f"time > {timestamp(first)} AND time < {timestamp(last)}"
            removals.add(old, f"({inside}) OR {comparison.held_again(cells)} OR time IS NULL")
            continue
        is_proved = scores.is_proof or groups.is_proof or is_in_place or _is_exact(scores, rows)
        if is_proved or _goes_back_over(rows, old, new, on_its_days, is_coarse=not scores.is_telling):
            if start <= old.first_time and old.last_time < end:
                removals.whole.add(old)
            else:
                removals.add(old, f"({on_its_days}) OR time IS NULL")
        elif _has_coarse_times(old) and _GoneAndNewer(rows, [old], [new]).are_merged():
            removals.whole.add(old)
        elif last <= old.last_time or (_has_coarse_times(old) and not scores.is_telling):
            _doubt(old, removals)


def compare_files(rows: RowStorage, gone: Sequence[InputFile], newer: Sequence[InputFile], removals: Removals) -> None:
    """Deleted files, and newer ones under other names that overlap them in time."""
    comparison = _GoneAndNewer(rows, gone, newer)
    by_score, by_groups = comparison.pair(comparison.scored), comparison.pair(comparison.described)
    folders, unpaired, jobs = {folder_of(file) for file in newer}, [], defaultdict(list)
    for file in (file for file in newer if PurePosixPath(file.path).name.startswith("part")):
        jobs[folder_of(file)].append(file)
    for old in gone:
        scores, is_beside = by_score[old], folder_of(old) in folders
        proofs = [comparison.scored] if scores.is_proof or _is_exact(scores, rows) else []
        proofs += [comparison.described] if is_beside and by_groups[old].is_proof else []
        if is_beside and is_in_partition(old) and (proofs or _is_written_again(old, jobs[folder_of(old)])):
            removals.whole.add(old)
        elif proofs:
            for cells in proofs:
                removals.add(old, comparison.held_again(cells))
            removals.unproved.add(old)
        else:
            unpaired.append(old)
    coarse = [old for old in unpaired if not by_score[old].is_telling]
    if coarse and _GoneAndNewer(rows, coarse, newer).are_merged():
        removals.whole.update(coarse)
    for old in unpaired:
        if folder_of(old) in folders and (
            is_in_partition(old) or (not by_score[old].is_telling and _has_coarse_times(old))
        ):
            _doubt(old, removals)


def holds_same_rows(rows: RowStorage, old: InputFile, new: InputFile) -> bool:
    """Whether the new version has every time and score of the old one, as an export that draws new ids does."""
    comparison = _GoneAndNewer(rows, [old], [new])
    pairing = comparison.pair(comparison.scored)[old]
    is_spanned = (old.first_time, old.last_time) == (new.first_time, new.last_time)
    return is_spanned and pairing.is_proof and pairing.n_paired == pairing.n_earlier


def is_in_partition(file: InputFile) -> bool:
    return bool(partition_values(f"{folder_of(file).rpartition('/')[2]}/"))


def _doubt(file: InputFile, removals: Removals) -> None:
    removals.unproved.add(file)
    if _has_coarse_times(file):
        removals.may_double.add(file)


def _goes_back_over(rows: RowStorage, old: InputFile, new: InputFile, on_its_days: str, *, is_coarse: bool) -> bool:
    """Whether the new version covers the old one's time again. A rotated log has only a few stragglers there."""
    assert old.first_time and old.last_time
    within = f"file_id = {new.file_id} AND time >= {timestamp(old.first_time)} AND time < {timestamp(old.last_time)}"
    ((n_within, n_covered),) = rows.tuples(
        f"SELECT count(CASE WHEN {within} THEN 1 END), "
        f"count(CASE WHEN file_id = {old.file_id} AND {on_its_days} THEN 1 END) "
        f"FROM {rows.table('predictions')} WHERE {among([old.file_id, new.file_id])} AND fault IS NULL"
    )
    is_most_of_new = 2 * n_within >= new.n_rows or (is_coarse and not _has_time_of_day(old))
    return bool(n_within and is_most_of_new and 4 * n_within >= n_covered)


def _is_written_again(old: InputFile, jobs: Sequence[InputFile]) -> bool:
    """Whether a batch job has written its partition for the same period again. Such jobs name their files part-*."""
    if not (jobs and old.first_time and old.last_time and PurePosixPath(old.path).name.startswith("part")):
        return False
    first = max(old.first_time, min(file.first_time for file in jobs if file.first_time))
    last = min(old.last_time, max(file.last_time for file in jobs if file.last_time))
    return 2 * (last - first) > old.last_time - old.first_time


def _is_exact(by_score: _Pairing, rows: RowStorage) -> bool:
    """A few rows are proof too when all agree in their score and to the second."""
    is_all = by_score.n_paired == by_score.n_earlier
    has_scores = rows.monitor.score or rows.monitor.class_scores
    return bool(has_scores and is_all and 2 * by_score.n_to_the_second > by_score.n_paired)


def _same(cells: Sequence[str], one: str, other: str) -> str:
    rest = (f"({one}.{name} IS NOT DISTINCT FROM {other}.{name})" for name in cells if name != "time")
    return " AND ".join([f"{one}.time = {other}.time", *rest])


def folder_of(file: InputFile) -> str:
    return file.path.rpartition("/")[0]


def _has_time_of_day(file: InputFile) -> bool:
    return any(time != _midnight(time) for time in (file.first_time, file.last_time) if time)


def _has_coarse_times(file: InputFile) -> bool:
    """Dates, whole hours, or one stamp for a whole batch."""
    is_one_stamp = file.first_time == file.last_time and file.n_stored >= _FEWEST_PAIRS
    return is_one_stamp or not any(time.minute or time.second for time in (file.first_time, file.last_time) if time)


def _midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)
