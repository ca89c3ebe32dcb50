"""A cause as figures: the gap with and without it, and both of them over time."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pandas as pd

from fairmon.config.terms import amount
from fairmon.explain.finding import Units

Role = Literal["before", "with", "only", "without"]
_AMOUNTS = {"Most": 0.5, "Part": 0.85}  # by the share of the gap that may be left


@dataclass(frozen=True)
class Contrast:
    """The gap on some of the rows. "with" is the gap as it is, and "only" that of the suspect rows alone."""

    role: Role
    name: str
    value: float
    ci_low: float
    ci_high: float


@dataclass(frozen=True)
class Line:
    """One figure for each period. It is NaN where the period has too few people."""

    name: str
    values: list[float]
    ci_low: list[float]
    ci_high: list[float]


@dataclass(frozen=True)
class Trace:
    measure: str
    units: Units | None  # None unless the gap is in points
    contrasts: Sequence[Contrast]
    suspect: str = ""
    since: pd.Timestamp | None = None
    periods: Sequence[pd.Timestamp] = ()  # when each starts
    gap_lines: Sequence[Line] = ()
    suspect_measure: str = ""
    suspect_is_share: bool = True
    suspect_lines: Sequence[Line] = ()
    is_amount: bool = False

    def show(self, value: float) -> str:
        if self.is_amount:
            return amount(value)
        return self.units.gap(value) if self.units else f"{value:.3g}"

    @property
    def headline(self) -> str | None:
        """If a fair part of the gap, or of its change, goes with the suspect."""
        gaps = {each.role: each for each in self.contrasts}
        if "without" not in gaps:
            return None
        whole, left, usual = gaps["with"].value, gaps["without"], gaps["before"].value if "before" in gaps else 0
        sizes = f"{left.name}, it is {self.show(left.value)} instead of {self.show(whole)}."
        for part, most_left in _AMOUNTS.items():
            if any(abs(left.value - base) < most_left * abs(whole - base) for base in (0, usual)):
                return f"{part} of the gap goes with {self.suspect}. {sizes}"
        return None

    def to_dict(self) -> dict[str, Any]:
        def plain(found: dict[str, Any]) -> dict[str, Any]:
            return {name: None if value != value else value for name, value in found.items()}

        def points(lines: Sequence[Line]) -> list[dict[str, Any]]:
            return [
                plain({"name": line.name, "start": start.isoformat(), "value": value, "ci_low": low, "ci_high": high})
                for line in lines
                for start, value, low, high in zip(self.periods, line.values, line.ci_low, line.ci_high, strict=True)
            ]

        return {
            "measure": self.measure,
            "suspect": self.suspect or None,
            "contrasts": [plain(asdict(each)) for each in self.contrasts],
            "gap_over_time": points(self.gap_lines),
            "suspect_measure": self.suspect_measure or None,
            "suspect_over_time": points(self.suspect_lines),
        }
