"""Find the rows that files share, from hashes of their rows.

Rows with few possible values are often equal by chance. So equal rows count as evidence only by their information:
a value that one row in eight has gives three bits.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import log2, prod, sqrt

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints, is_first, offsets_of

Hashes = NDArray[np.uint64]
# What a proof needs beyond the bits that the number of comparisons calls for.
_MARGIN_BITS = 12
# Equal files that fall short of proof by no more than this leave the question open.
_DOUBTFUL_BITS = 7
_LONGEST_START, _MOST_PLACES = 1 << 14, 10
# How much rarer than by chance differences under one key must be, or how much commoner equal rows.
_TIMES_CHANCE = 10
# By chance a count's square root varies by a half, so this is four standard deviations.
_ROOT_MARGIN = 2


@dataclass(frozen=True)
class Overlap:
    """Two files, and the positions in each of the rows that the other seems to have too."""

    earlier: int
    later: int
    in_earlier: Ints
    in_later: Ints
    is_proved: bool


@dataclass
class HashedFile:
    """`keys` hashes each row's ids and times, if there are any. Its other cells are read only when they are needed."""

    keys: Hashes | None
    read_cells: Callable[[], Hashes]

    @cached_property
    def cells(self) -> Hashes:
        return self.read_cells()

    @cached_property
    def rows(self) -> Hashes:
        return self.cells if self.keys is None else self.cells + 3 * self.keys

    @property
    def marks(self) -> Hashes:
        """What two files' rows are matched by."""
        return self.cells if self.keys is None else self.keys

    @cached_property
    def distinct_marks(self) -> Hashes:
        ordered = np.sort(self.marks)
        return ordered[is_first(ordered)]

    @property
    def n_alike(self) -> int:
        """How many rows have the mark of an earlier one."""
        return len(self.marks) - len(self.distinct_marks)

    def cells_by_mark(self) -> Hashes:
        """For each distinct mark, a hash of all its rows in any order."""
        order = np.argsort(self.marks)
        sums: Hashes = np.add.reduceat(self.cells[order], np.flatnonzero(is_first(self.marks[order])))
        return sums


def find_overlaps(files: Sequence[HashedFile], *, has_ids: bool, may_be_counts: bool) -> list[Overlap]:
    """Of files that have rows. `has_ids` says that the keys hold an id, and not just times or people.

    Rows that `may_be_counts` stand once in each file by design, so that their rarity proves nothing.
    """
    if len(files) < 2 or is_first(np.sort(np.concatenate([file.distinct_marks for file in files]))).all():
        return []
    bits = _MARGIN_BITS + log2(len(files) * (len(files) - 1) / 2)
    has_keys = files[0].keys is not None
    by_keys = _by_pair(_same_under_keys(files, bits, has_ids) if has_keys else ())
    # Under a key such as a weekday, each file also has rows of its own.
    may_share_rare_rows = not has_keys or any(file.n_alike for file in files)
    by_rarity = _by_pair(_rare_rows(files, may_be_counts) if may_share_rare_rows else ())
    return list(_by_pair([*_runs(files), *_equal_files(files, bits), *(by_rarity | by_keys).values()]).values())


def find_hidden_overlap(files: Sequence[HashedFile]) -> tuple[int, int] | None:
    """Two files that share rows in any order, though chance matches hide which. Here `keys` may hash any columns.

    Take the rows that stand just twice. However two unrelated files differ, those that are split between them are on
    average at most twice the geometric mean of those within each.
    """
    holder = np.repeat(np.arange(len(files)), [len(file.rows) for file in files])
    rows = np.concatenate([file.rows for file in files])
    if copied := _filtered_copy(files, rows, holder):
        return copied
    equal = Counter(zip(*holder[_standing_twice(rows)].tolist(), strict=True))
    for (one, other), n in equal.items():
        by_chance = 2 * prod(sqrt(equal[k, k]) + _ROOT_MARGIN for k in (one, other))
        if sqrt(n) > sqrt(by_chance) + _ROOT_MARGIN and not _share_only_keys(files[one], files[other], n):
            return one, other
    return None


def _share_only_keys(one: HashedFile, other: HashedFile, n_equal: int) -> bool:
    """Files that share only their people, or a counter that restarts, have unequal rows under those keys too."""
    twice, cells = _standing_twice(np.concatenate([one.marks, other.marks])), np.concatenate([one.cells, other.cells])
    n_in_other = (twice >= len(one.cells)).sum(axis=0)
    within_one, split, within_other = np.bincount(n_in_other[cells[twice[0]] != cells[twice[1]]], minlength=3)
    n_unequal = max(split - 4 * sqrt(within_one * within_other), 0)
    # Equal cells prove little where they are sorted, or nearly all alike.
    bits = n_equal * max(_bits_of_order(file.cells) / len(file.cells) for file in (one, other))
    return bool(bits < _MARGIN_BITS + _TIMES_CHANCE * n_unequal)


def _filtered_copy(files: Sequence[HashedFile], rows: Hashes, holder: Ints) -> tuple[int, int] | None:
    """A file each of whose rows stands exactly as often in the others, and one of those."""
    values, totals = np.unique(rows, return_counts=True)
    for own, file in enumerate(files):
        its_values, counts = np.unique(file.rows, return_counts=True)
        is_copy = np.array_equal(totals[np.searchsorted(values, its_values)], 2 * counts)
        if is_copy and _bits_of_counts(file.rows) >= 2 * _MARGIN_BITS and file.n_alike:
            return int(holder[(rows == its_values[0]) & (holder != own)][0]), own
    return None


def _standing_twice(values: Hashes) -> Ints:
    """The first and the second position of each value that has just two."""
    order = np.argsort(values, kind="stable")
    starts = np.flatnonzero(is_first(values[order]))
    starts = starts[np.diff(starts, append=len(values)) == 2]
    positions: Ints = order[np.stack([starts, starts + 1])]
    return positions


def _by_pair(overlaps: Iterable[Overlap]) -> dict[tuple[int, int], Overlap]:
    """The strongest for each two files."""
    ranked = sorted(overlaps, key=lambda overlap: (overlap.is_proved, len(overlap.in_earlier)))
    return {(overlap.earlier, overlap.later): overlap for overlap in ranked}


def _runs(files: Sequence[HashedFile]) -> Iterator[Overlap]:
    """Where a file's first rows stand in another, in one place alone. It is proof if they agree until either ends."""
    offsets = offsets_of(np.array([len(file.rows) for file in files]))
    # One byte of each row is enough to search by.
    everything = b"".join(file.rows.astype(np.uint8).tobytes() for file in files)
    needed = _MARGIN_BITS + log2(len(files) * len(everything))
    for own, file in enumerate(files):
        start, cells = file.rows[:_LONGEST_START], file.cells[:_LONGEST_START]
        # Sorted rows stand in runs, which say little. Keys may run alike in every file, and say nothing.
        length = int(np.searchsorted(np.cumsum(_bits(cells) * is_first(cells)), needed)) + 1
        found = _places(everything, start[:length].astype(np.uint8).tobytes()) if length <= len(start) else iter(())
        places = np.fromiter(islice(found, _MOST_PLACES * len(files)), np.int64)
        holders = np.searchsorted(offsets, places, "right") - 1
        for other, place in zip(holders.tolist(), places - offsets[holders], strict=True):
            if other == own or np.count_nonzero(holders == other) > 1:
                continue
            n_rows = min(len(file.rows), len(files[other].rows) - place)
            is_same = file.rows[:n_rows] == files[other].rows[place : place + n_rows]
            # The first rows of sorted files are often alike, so a match that breaks off must be much longer.
            n_needed = length if is_same.all() else 4 * length
            if (
                is_same[:length].all()
                and is_same.sum() >= n_needed
                and (is_same[:n_needed].all() or is_same.mean() > 0.9)
            ):
                positions = {own: np.flatnonzero(is_same), other: np.flatnonzero(is_same) + place}
                earlier, later = sorted(positions)
                yield Overlap(earlier, later, positions[earlier], positions[later], is_proved=bool(is_same.all()))


def _places(text: bytes, part: bytes) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) >= 0:
        yield place


def _equal_files(files: Sequence[HashedFile], needed: float) -> Iterator[Overlap]:
    """Files with just the same rows. Tiny ones are let be, since those of different days are often equal."""
    originals: dict[int, int] = {}
    for later, file in enumerate(files):
        if (earlier := originals.setdefault(int(file.rows.sum()), later)) != later:
            bits, everything = _bits_of_counts(file.cells), np.arange(len(file.rows))
            if is_in_order := np.array_equal(file.rows, files[earlier].rows):
                bits = max(bits, _bits_of_order(file.cells))
            if bits >= needed - (_DOUBTFUL_BITS if is_in_order else 0):
                yield Overlap(earlier, later, everything, everything, is_proved=is_in_order and bits >= needed)


def _same_under_keys(files: Sequence[HashedFile], needed: float, has_ids: bool) -> Iterator[Overlap]:
    """Where the rows under the keys that two files share are nearly always the same. Ids that restart are not so."""
    contents = [file.cells_by_mark() for file in files]
    for earlier, later, n_passed, n_same in _shared_marks(files, contents):
        if 2 * n_same < n_passed:
            continue
        one, other = files[earlier], files[later]
        shared, of_one, of_other = np.intersect1d(one.distinct_marks, other.distinct_marks, True, True)
        n_differing = np.count_nonzero(contents[earlier][of_one] != contents[later][of_other])
        in_one, in_other = _positions_of_shared_marks(one, other)
        is_one_row_each = len(in_other) < 2 * len(shared)
        bits = _bits_of_order(other.cells[in_other]) if is_one_row_each else _bits_of_counts(other.rows[in_other])
        # Ids that restart would be shared throughout.
        are_ids = (
            has_ids and not one.n_alike + other.n_alike and len(shared) < 0.9 * min(len(one.rows), len(other.rows))
        )
        if (are_ids or bits >= needed) and n_differing * _TIMES_CHANCE <= min(bits, len(shared)):
            yield Overlap(earlier, later, in_one, in_other, is_proved=not n_differing)


def _rare_rows(files: Sequence[HashedFile], may_be_counts: bool) -> Iterator[Overlap]:
    """Where rows are equal between two files far more often than their cells are within either."""
    by_cells = [file if file.keys is None else HashedFile(None, file.cells.copy) for file in files]
    if 2 * sum(file.n_alike for file in by_cells) > sum(len(file.rows) for file in files):
        return
    by_rows = [file if file.keys is None else HashedFile(None, file.rows.copy) for file in files]
    for earlier, later, n_shared, _ in _shared_marks(by_rows, [file.distinct_marks for file in by_rows]):
        one, other = by_rows[earlier], by_rows[later]
        n, m = len(one.marks), len(other.marks)
        by_chance = (by_cells[earlier].n_alike + by_cells[later].n_alike + 1) * 2 * n * m / (n**2 + m**2)
        if n_shared >= _TIMES_CHANCE * (by_chance + 1):
            is_proved = not (one.n_alike or other.n_alike or may_be_counts)
            yield Overlap(earlier, later, *_positions_of_shared_marks(one, other), is_proved)


def _shared_marks(files: Sequence[HashedFile], contents: Sequence[Hashes]) -> Iterator[tuple[int, int, int, int]]:
    """Two files, how many marks pass straight from one to the other, and how many with the same content."""
    marks = np.concatenate([file.distinct_marks for file in files])
    order = np.argsort(marks, kind="stable")
    holder = np.repeat(np.arange(len(files)), [len(file.distinct_marks) for file in files])[order]
    again = np.flatnonzero(~is_first(marks[order]))
    pairs, pair = np.unique(holder[again - 1] * len(files) + holder[again], return_inverse=True)
    is_same = ~is_first(np.concatenate(contents)[order])[again]
    for code, n_shared, n_same in zip(pairs.tolist(), np.bincount(pair), np.bincount(pair, is_same), strict=True):
        yield code // len(files), code % len(files), int(n_shared), int(n_same)


def _positions_of_shared_marks(one: HashedFile, other: HashedFile) -> tuple[Ints, Ints]:
    return np.flatnonzero(np.isin(one.marks, other.marks)), np.flatnonzero(np.isin(other.marks, one.marks))


def _bits(values: Hashes) -> Floats:
    """The information in each value, by how common it is among these."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    bits: Floats = np.log2(len(values) / counts[index])
    return bits


def _bits_of_order(values: Hashes) -> float:
    """At least one for each change of value. Sorted rows, and those that are nearly all alike, have few."""
    return float(is_first(values).sum() - 1)


def _bits_of_counts(values: Hashes) -> float:
    """By chance a value's count varies by about its square root. The largest count follows from the others."""
    counts = np.sort(np.unique(values, return_counts=True)[1])[:-1]
    return float(np.log2(2 * counts).sum() / 2)
