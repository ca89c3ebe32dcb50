"""The account of rows: each row that was read has exactly one fate."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from fairmon.text import plural


class Fate(StrEnum):
    USED = "used"
    REPEAT = "repeat"
    SUPERSEDED = "superseded"
    OUTSIDE_WHERE = "outside where"
    REJECTED = "rejected"
    ERASED = "erased"
    EXPIRED = "expired"


_WHY = {
    Fate.REPEAT: "repeating another row",
    Fate.SUPERSEDED: "superseded by a correction",
    Fate.OUTSIDE_WHERE: "outside `where`",
    Fate.REJECTED: "rejected as unusable",
    Fate.ERASED: "erased on request",
    Fate.EXPIRED: "expired under the retention",
}


@dataclass(frozen=True)
class RowCount:
    """A row of the table `row_counts`, and of `rows` in an audit's JSON. `source` is a role, such as labels."""

    source: str
    fate: str
    n: int


def describe_fates(counts: Iterable[RowCount]) -> list[str]:
    """One sentence for each source that has rows which were not used."""
    by_source: dict[str, Counter[str]] = {}
    for count in counts:
        by_source.setdefault(count.source, Counter())[count.fate] += count.n
    return [
        f"{source.capitalize()}: {fates[Fate.USED]:,} of {plural(fates.total(), 'row')} used, "
        + ", ".join(f"{fates[fate]:,} {why}" for fate, why in _WHY.items() if fates[fate])
        + "."
        for source, fates in by_source.items()
        if fates[Fate.USED] < fates.total()
    ]
