"""What a document is made of. All text is shown as text, whatever the format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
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

    @property
    def flush_right(self) -> list[bool]:
        columns = range(len(self.header))
        if self.right is not None:
            return [k in self.right for k in columns]
        rows = [row for row in self.rows if not self.is_subheading(row)]
        return [any(isinstance(row[k], Real | Figure) for row in rows) for k in columns]

    def is_subheading(self, row: Sequence[Cell]) -> bool:
        return len(row) == 1 and len(self.header) > 1


def number_text(value: float | None) -> str:
    """A number in a table, for every format."""
    if value is None or value != value:
        return "-"
    return f"{value:,}" if isinstance(value, Integral) else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"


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
    """Something that the reader must not miss."""

    badge: Badge
    title: str
    lines: Sequence[str] = ()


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
    """Folded on screen, and open on paper."""

    summary: str
    blocks: Sequence["Block"]


Block = str | Chart | Table | Items | Facts | Callout | Download | Grid | Choice | Details  # a str is a paragraph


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
