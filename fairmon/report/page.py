"""A page in the report's look, written as one offline file. All text is shown as text.

curve = Series("Moment penalty", x=[0.81, 0.80], y=[0.03, 0.02], kind="points", labels=["weak", "strong"])
chart = Chart("The frontier", [curve], x=Axis("Accuracy", ".1%"), y=Axis("Worst-group ECCE"))
table = Table(["Strength", "ECCE"], [["weak", 0.03], ["strong", 0.02]])
Page("Study", "What fairness costs.", [Section("Results", ["A paragraph.", chart, table])]).write("study.html")
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Real
from os import PathLike
from typing import Any, Literal

from numpy.typing import NDArray

Values = Sequence[Any] | NDArray[Any]  # numbers, times or categories; None and NaN leave a gap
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
class Rule:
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
    rules: Sequence[Rule] = ()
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

    @property
    def flush_right(self) -> list[bool]:
        rows = [row for row in self.rows if len(row) == len(self.header)]
        return [any(isinstance(row[k], Real | Figure) for row in rows) for k in range(len(self.header))]


@dataclass(frozen=True)
class Items:
    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class Facts:
    facts: Mapping[str, str]
    title: str = ""


@dataclass(frozen=True)
class Finding:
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


Block = str | Chart | Table | Items | Facts | Finding | Download | Grid | Choice | Details  # a str is a paragraph


@dataclass(frozen=True)
class Section:
    """Without a title, it continues the page's lead. Titles are listed for navigation, under `part` if given."""

    title: str
    blocks: Sequence[Block]
    part: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    lead: str
    sections: Sequence[Section]
    subtitle: str = ""
    badge: Badge | None = None

    def html(self) -> str:
        from fairmon.report.render import document

        return document(self)

    def fragment(self) -> str:
        """For a notebook: no scripts, so no charts or menus, and styles that touch nothing else."""
        from fairmon.report.render import fragment

        return fragment(self)

    def write(self, path: str | PathLike[str]) -> None:
        from fairmon.report.render import write_text

        write_text(path, self.html())
