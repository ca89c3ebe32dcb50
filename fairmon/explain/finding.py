"""What one analysis returns, and how its figures are written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairmon.config.terms import amount
from fairmon.report.page import Block, Page, Section, Table

if TYPE_CHECKING:
    from fairmon.explain.suspects import Suspect

Show = Callable[[Any], str]
ShownColumns = dict[str, tuple[str, Show]]  # each one's heading and format
_MOST_ROWS_IN_BRIEF = 12


def interval_columns(show: Show) -> ShownColumns:
    return {"ci_low": ("95% from", show), "ci_high": ("to", show)}


@dataclass(frozen=True)
class Units:
    """How outcome rates and their gaps are written. Rare outcomes need more decimals."""

    decimals: int = 1

    @classmethod
    def near(cls, rate: float) -> "Units":
        rarer = min(rate, 1 - rate)
        return cls(1 if not 0 < rarer < 0.05 else 2 if rarer > 0.005 else 3)

    def rate(self, share: float) -> str:
        return f"{share:.{self.decimals}%}"

    def size(self, gap: float) -> str:
        return f"{abs(100 * gap):.{self.decimals}f} points"

    def signed(self, gap: float) -> str:
        return f"{100 * gap:+z.{self.decimals}f}"

    def gap(self, gap: float) -> str:
        return f"{self.signed(gap)} points"

    def heading(self, figure: str) -> str:
        """Of a column of `signed` figures."""
        return f"{figure}, points"

    def score(self, value: float) -> str:
        return f"{value:.3g}"

    def ecce(self, value: float) -> str:
        return f"{value:.4f}"


@dataclass(frozen=True)
class AmountUnits(Units):
    """Every figure is in the amount's own units, with enough digits to show a difference of `step`."""

    step: float = 0.0

    def rate(self, share: float) -> str:
        return amount(share, self.step)

    def size(self, gap: float) -> str:
        return amount(abs(gap))

    def signed(self, gap: float) -> str:
        return f"{'-' if gap < 0 else '+'}{self.size(gap)}"

    def gap(self, gap: float) -> str:
        return self.signed(gap)

    def heading(self, figure: str) -> str:
        return figure

    def score(self, value: float) -> str:
        return self.rate(value)

    def ecce(self, value: float) -> str:
        return self.size(value)


@dataclass(frozen=True)
class FindingTable:
    """`shown` picks the columns that people see. Programs get all of `frame`."""

    frame: pd.DataFrame
    shown: ShownColumns = field(default_factory=dict)

    def block(self, most_rows: int) -> Table:
        rows = self.frame.head(most_rows).to_dict("records")
        cells = [[None if pd.isna(row[k]) else show(row[k]) for k, (_, show) in self.shown.items()] for row in rows]
        note = f"These are {most_rows} of {len(self.frame):,} rows: --format json lists them all."
        return Table(
            [heading for heading, _ in self.shown.values()],
            cells,
            note=note if len(self.frame) > most_rows else "",
            right=[k for k, (_, show) in enumerate(self.shown.values()) if show is not str],
        )


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """One analysis. Print it for plain words. `finding[name]` is one of its tables, as a DataFrame."""

    name: str
    title: str
    summary: Sequence[str]
    cause: str | None = None  # in one or two sentences, when something stands out from chance
    figures: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, FindingTable] = field(default_factory=dict)
    suspect: "Suspect | None" = None

    @property
    def found(self) -> bool:
        return self.cause is not None

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name].frame

    def table_blocks(self, most_rows: int) -> list[Block]:
        return [found.block(most_rows) for found in self.tables.values() if found.shown and len(found.frame)]

    @property
    def brief_section(self) -> Section:
        return Section(self.title, [" ".join(self.summary), *self.table_blocks(_MOST_ROWS_IN_BRIEF)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "title": self.title,
            "found": self.found,
            "cause": self.cause,
            "summary": " ".join(self.summary),
            "figures": {name: None if value != value else value for name, value in self.figures.items()},
            "tables": {
                name: self[name].astype(object).where(self[name].notna(), None).to_dict("records")
                for name in self.tables
            },
        }

    def __repr__(self) -> str:
        return Page("", "", [self.brief_section]).text()
