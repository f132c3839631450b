"""The content model of a report. All text is unescaped: the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from onetrunk.model.rendering.display_format import format_percent
from onetrunk.model.rendering.tree_view import BarSection, TreeView
from onetrunk.utils.formatting import format_count
from onetrunk.utils.svg_elements import PALETTE, Svg

CHART_SIZE = (325, 290)  # three charts fit the page's width, and one fits a phone's
MAX_TABLE_ROWS = 200  # keeps the file small and printable
_MAX_BAR_ROWS = 15


class RowSource(StrEnum):
    """The rows that a section's numbers are computed on. The value is the text of its badge."""

    HELD_OUT = "held-out rows"
    TRAINING = "training rows"
    GIVEN = "given rows"


@dataclass(frozen=True)
class Cell:
    """A table cell with more than plain text."""

    text: str = ""
    conditions: Sequence[str] = ()  # of a rule, one on each line
    swatch_color: str = ""
    bar: Sequence[BarSection] = ()
    caption: str = ""
    warning: str = ""  # highlights the text, and is its tooltip
    background_color: str = ""

    @classmethod
    def from_fraction(cls, text: str, fraction: float, color: str = PALETTE[0]) -> Self:
        """Return a cell with `text` beside a bar that is filled to `fraction`."""
        return cls(text, bar=[BarSection("", color, fraction)])


type Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    """A table. Columns after the first `text_column_count` are numeric, and right-aligned."""

    headers: Sequence[str]
    rows: Sequence[Row]
    title: str = ""
    note: str = ""
    text_column_count: int = 1
    # A CSS class. On a narrow screen, "cards" stacks the cells of each row.
    style: Literal["plain", "bars", "cards", "matrix", "wide", "lines"] = "plain"


@dataclass(frozen=True)
class Figure:
    """An SVG image. One that `is_wide` is hidden on a narrow screen, so it needs a fallback."""

    svg: Svg
    title: str = ""
    note: str = ""
    is_wide: bool = False


@dataclass(frozen=True)
class TreeList:
    """A tree as a nested list with collapsible branches."""

    view: TreeView
    title: str
    is_fallback: bool = False  # shown only on a narrow screen, in place of a wide `Figure`


@dataclass(frozen=True)
class Preformatted:
    """Text whose line breaks are preserved."""

    text: str


@dataclass(frozen=True)
class SideBySide:
    """Blocks that share a row if the page is wide enough."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Panel:
    """A table under a title, with an optional chart of the same values."""

    title: str
    table: Table
    svg: Svg | None = None
    caption: str = ""
    legend: Sequence[tuple[str, str]] = ()  # the name and color of each series of `svg`


@dataclass(frozen=True)
class PanelGrid:
    """Panels in two columns. A single panel has its chart beside its table."""

    panels: Sequence[Panel]


type Block = str | Table | Figure | TreeList | Preformatted | SideBySide | PanelGrid


class Tile(NamedTuple):
    """A headline metric in the summary."""

    label: str
    value: str
    caption: str


@dataclass
class Section:
    """One section of the report. Its `findings`, `warnings` and `tiles` appear in the summary."""

    title: str
    row_source: RowSource | None
    blocks: list[Block]
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)


def split_table(table: Table, max_rows: int) -> SideBySide:
    """Split a narrow `table` into two halves if it has more than `max_rows` rows."""
    if len(table.rows) <= max_rows:
        return SideBySide([table])
    middle = (len(table.rows) + 1) // 2
    first_half = replace(table, rows=table.rows[:middle], note="")
    return SideBySide([first_half, replace(table, rows=table.rows[middle:])])


def make_bar_table(fractions: Mapping[str, float], name_header: str, value_header: str) -> Table:
    """Return a table of the largest `fractions` in descending order, each with a bar."""
    ranked = sorted(fractions.items(), key=lambda item: -item[1])
    max_fraction = ranked[0][1]
    rows: list[Row] = [
        [name, Cell.from_fraction(format_percent(fraction, 1), fraction / max_fraction)]
        for name, fraction in ranked[:_MAX_BAR_ROWS]
    ]
    note = format_truncation_note(len(ranked), name_header.lower(), _MAX_BAR_ROWS)
    return Table([name_header, value_header], rows, note=note, style="bars")


def format_truncation_note(total: int, noun: str, limit: int = MAX_TABLE_ROWS) -> str:
    """Return a sentence, with a leading space, if `total` exceeds `limit`; otherwise ""."""
    return f" This shows {limit:,} of the {format_count(total, noun)}." if total > limit else ""
