"""What a document is made of. All text is shown as text, whatever the format."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isfinite, nan
from numbers import Integral, Real
from typing import Any, Literal

Values = Collection[Any]  # a list or an array of numbers, times or categories; None and NaN leave a gap
Position = float | datetime
Tone = Literal["fail", "inconclusive", "pass", "neutral"]


@dataclass(frozen=True)
class Axis:
    title: str = ""
    format: str = ""  # d3-format, such as ".1%" or ",d"
    range: tuple[Position, Position] | None = None
    zero: bool = False  # always include 0
    log: bool = False


@dataclass(frozen=True)
class Series:
    """`low` and `high` bound y: a band around a line, and whiskers otherwise. A "band" is those bounds alone.

    Bars lie flat when `y` holds the categories, and the bounds then apply to x. A "guide" is a grey dashed line.
    """

    name: str
    x: Values
    y: Values = ()
    kind: Literal["line", "steps", "points", "bar", "band", "guide"] = "line"
    low: Values = ()
    high: Values = ()
    labels: Sequence[str] = ()  # for each point, shown on hover
    style: int | None = None  # series with one number share a colour, dash and marker; by default, their position
    faint: bool = False  # a line that is only context


@dataclass(frozen=True)
class Marker:
    """A labelled line across a chart, at one x or one y."""

    label: str
    x: Position | None = None
    y: float | None = None


@dataclass(frozen=True)
class Span:
    """A labelled, shaded stretch of x."""

    label: str
    start: Position
    end: Position


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    x: Axis = Axis()
    y: Axis = Axis()
    rules: Sequence[Marker] = ()
    spans: Sequence[Span] = ()
    note: str = ""


@dataclass(frozen=True)
class Badge:
    """A status as a word, a symbol and a colour."""

    tone: Tone
    text: str


@dataclass(frozen=True)
class Figure:
    """A table cell that is flush right, with an optional smaller line below."""

    text: str
    detail: str = ""
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Label:
    """A table cell that is flush left, with a smaller line below."""

    text: str
    detail: str


@dataclass(frozen=True)
class Gauge:
    """A table cell that draws a value, its interval and its limit on a scale."""

    value: float
    low: float
    high: float
    limit: float
    scale: tuple[float, float]
    tone: Tone = "neutral"


Cell = str | int | float | Badge | Figure | Label | Gauge | None


@dataclass(frozen=True)
class Table:
    """Numbers are formatted and flush right, and None or NaN is a dash. A row of one cell is a subheading."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    note: str = ""
    right: Collection[int] | None = None  # the columns that are flush right; by default those with a number or Figure
    empty: str = ""  # the one line that stands for a table with no rows

    @property
    def is_empty(self) -> bool:
        return all(map(self.is_subheading, self.rows))

    @property
    def as_line(self) -> str:
        """What is shown of an empty table."""
        line = self.empty or "Nothing to show."
        return f"{self.title.removesuffix('.')}. {line}" if self.title else line

    @property
    def flush_right(self) -> list[bool]:
        columns = range(len(self.header))
        if self.right is not None:
            return [k in self.right for k in columns]
        rows = [row for row in self.rows if not self.is_subheading(row)]
        return [any(isinstance(row[k], Real | Figure) for row in rows) for k in columns]

    def is_subheading(self, row: Sequence[Cell]) -> bool:
        return len(row) == 1 and len(self.header) > 1


def span(low: str, high: str) -> str:
    """As in "1.2 to 1.5 million"."""
    _, space, unit = high.partition(" ")
    return f"{low.removesuffix(space + unit)} to {high}"


def number_text(value: float | None) -> str:
    """A number in a table, for every format."""
    if value is None or value != value:
        return "-"
    return f"{value:,}" if isinstance(value, Integral) else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


@dataclass(frozen=True)
class Estimate:
    """One group's figure in a comparison, with its interval. NaN draws nothing."""

    name: str
    value: float
    low: float = nan
    high: float = nan
    tone: Tone = "neutral"
    remark: str = ""  # such as "1,204 people"
    text: str = ""  # stands in place of the formatted value

    @property
    def has_interval(self) -> bool:
        return self.low <= self.high


@dataclass(frozen=True)
class Comparison:
    """Groups side by side, as bars with intervals. A str among the rows is a subheading. Without drawing, a table."""

    title: str
    rows: Sequence[Estimate | str]
    figure: str = "Rate"  # what the values are
    format: str | Callable[[float], str] = ".1%"  # as for Python's format(), or a function in its place
    rules: Sequence[Marker] = ()  # each at an x
    note: str = ""
    subject: str = "Group"  # what the names are

    @property
    def estimates(self) -> list[Estimate]:
        return [row for row in self.rows if isinstance(row, Estimate)]

    @property
    def marks(self) -> list[tuple[str, float]]:
        return [(rule.label, rule.x) for rule in self.rules if isinstance(rule.x, float | int)]

    @property
    def scale(self) -> tuple[float, float]:
        """It holds 0, every value and every rule. A vast interval is cut short, so that the bars stay readable."""
        values = [0, *filter(isfinite, (row.value for row in self.estimates)), *(x for _, x in self.marks)]
        ends = [*values, *filter(isfinite, (end for row in self.estimates for end in (row.low, row.high)))]
        room = max(values) - min(values) or max(ends) - min(ends) or 1
        start, end = max(min(ends), min(values) - room), min(max(ends), max(values) + room)
        return start, end if end > start else start + room

    def show(self, value: float) -> str:
        if value != value:
            return "-"
        return format(value, self.format) if isinstance(self.format, str) else self.format(value)

    def cell(self, row: Estimate) -> Figure:
        interval = span(self.show(row.low), self.show(row.high)) if row.has_interval else ""
        return Figure(row.text or self.show(row.value), interval, row.tone)

    @property
    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [row] if isinstance(row, str) else [Label(row.name, row.remark), self.cell(row)] for row in self.rows
        ]
        notes = [*(f"{label}: {self.show(x)}." for label, x in self.marks if label), self.note]
        return Table([self.subject, self.figure], rows, self.title, " ".join(notes).strip(), empty="Nothing to show.")


@dataclass(frozen=True)
class Item:
    """An entry of a list, with further lines under it."""

    text: str
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Items:
    """A list. A terminal indents it under its title, and sets dashes only if asked to."""

    items: Sequence[str | Item]
    title: str = ""
    dashes: bool = False

    @property
    def entries(self) -> list[Item]:
        return [Item(item) if isinstance(item, str) else item for item in self.items]


@dataclass(frozen=True)
class Facts:
    facts: Mapping[str, str]
    title: str = ""

    @property
    def as_items(self) -> Items:
        return Items([f"{name}: {value}" for name, value in self.facts.items()], self.title)


@dataclass(frozen=True)
class Callout:
    """Something that the reader must not miss, such as a finding, with whatever belongs under it."""

    badge: Badge
    title: str
    lines: Sequence[str] = ()
    blocks: Sequence["Block"] = ()


@dataclass(frozen=True)
class Download:
    """A button that saves `text` as a CSV file."""

    label: str
    filename: str
    text: str


@dataclass(frozen=True)
class Grid:
    """Side by side, where there is room."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Choice:
    """A menu that shows one option's blocks at a time. The first `printed` options also go on paper."""

    label: str
    options: Sequence[tuple[str, Sequence["Block"]]]
    printed: int = 1


@dataclass(frozen=True)
class Details:
    """Folded on screen, and open on paper and in a terminal. Unless `printed`, those show only the summary."""

    summary: str
    blocks: Sequence["Block"]
    printed: bool = True


# A str is a paragraph.
Block = str | Chart | Comparison | Table | Items | Facts | Callout | Download | Grid | Choice | Details


@dataclass(frozen=True)
class Section:
    """Without a title, it continues the page's lead. Titles are listed for navigation, under `part` if given."""

    title: str
    blocks: Sequence[Block]
    part: str = ""

    @property
    def heading(self) -> str:
        return f"{self.part}: {self.title}" if self.part else self.title


@dataclass(frozen=True)
class Document:
    """What a renderer is given. It leaves out whatever is empty."""

    title: str
    lead: str
    sections: Sequence[Section]
    subtitle: str = ""
    badge: Badge | None = None
