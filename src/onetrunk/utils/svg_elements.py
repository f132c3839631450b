"""SVG primitives: the palette, text escaping and measurement, elements and legends."""

import html
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Self

TEXT_COLOR = "#1c2530"
MUTED_COLOR = "#5b6775"
STROKE_COLOR = "#b4bdc8"
GRID_COLOR = "#e6eaef"
BACKGROUND_COLOR = "#ffffff"
FONT_FAMILY = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
FONT_SIZE = 12

# Okabe and Ito's palette, then Paul Tol's, both designed for color-blind readers. Twenty colors
# are hard to distinguish, so every use of a color also shows a label.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#332288"),
    *("#999933", "#882255", "#44aa99", "#ee8866", "#117733", "#aa4499", "#bbcc33", "#663333"),
    *("#99ddff", "#ffaabb", "#225555", "#ddcc77"),
)

# Characters that XML forbids, and bidirectional overrides, which would reverse adjacent text.
_INVALID_CHARACTER = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_END_OF_RIGHT_TO_LEFT = re.compile(f"({_RIGHT_TO_LEFT})(?![ _-]*{_RIGHT_TO_LEFT})")


class Svg(str):
    """An SVG document with its size in pixels. A notebook displays it as an image."""

    width: float
    height: float

    @classmethod
    def from_elements(
        cls, width: float, height: float, elements: Iterable[str], title: str
    ) -> Self:
        """Wrap `elements` in a document with a white background; `title` is its ARIA label."""
        background = make_element("rect", width=width, height=height, fill=BACKGROUND_COLOR)
        svg = cls(
            make_element(
                "svg",
                background + "\n".join(elements),
                xmlns="http://www.w3.org/2000/svg",
                width=width,
                height=height,
                viewBox=f"0 0 {format_coordinate(width)} {format_coordinate(height)}",
                role="img",
                aria_label=title,
                font_family=FONT_FAMILY,
                font_size=FONT_SIZE,
                fill=TEXT_COLOR,
            )
        )
        svg.width, svg.height = width, height
        return svg

    def _repr_svg_(self) -> str:
        return str(self)


def get_color(index: int) -> str:
    """Return the palette color of the class or data series at `index`; the palette repeats."""
    return PALETTE[index % len(PALETTE)]


def replace_invalid_characters(value: object) -> str:
    """Return `str(value)` with U+FFFD for each character that is unsafe in a document.

    A left-to-right mark follows each run of Arabic or Hebrew; without it, a condition such as
    `≤ 30` after a column name would be displayed in reverse.
    """
    return _END_OF_RIGHT_TO_LEFT.sub("\\1\u200e", _INVALID_CHARACTER.sub("\ufffd", str(value)))


def escape(value: object) -> str:
    """Escape `value` for SVG or HTML, as element content or as an attribute value."""
    return html.escape(replace_invalid_characters(value))


def format_coordinate(coordinate: float) -> str:
    """Format `coordinate` to a tenth of a pixel."""
    return f"{coordinate:.1f}".removesuffix(".0")


def make_element(tag: str, content: str = "", **attributes: str | float | None) -> str:
    """Return the markup of one element. `content` is markup, so `escape` any text in it.

    Underscores in attribute names become hyphens, and attributes that are None are omitted.
    """
    start_tag = tag
    for name, value in attributes.items():
        if value is not None:
            text = escape(value) if isinstance(value, str) else format_coordinate(value)
            start_tag += f' {name.replace("_", "-")}="{text}"'
    return f"<{start_tag}>{content}</{tag}>" if content else f"<{start_tag}/>"


def make_tooltip(text: str) -> str:
    """Return a `title` element, which gives its parent element a tooltip."""
    return make_element("title", escape(text))


def make_text(x: float, y: float, text: str, **attributes: str | float | None) -> str:
    """Return one line of escaped `text` with its baseline at `y`."""
    return make_element("text", escape(text), x=x, y=y, **attributes)


@cache
def _estimate_character_width(character: str) -> float:
    """Return the width in ems. It overestimates, because the viewer's font is unknown."""
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25 if unicodedata.category(character) == "So" else 1.02  # an emoji is wider
    if character in "iIjl.,:;'|! ":
        return 0.3
    if character in "frt()[]/-":
        return 0.4
    if character in "mwMW@%…жмшщыюфЖМШЩЫЮФ\ufffd":
        return 1.0
    return 0.72 if character.isupper() or character in "<>=≤≥≠+&#" else 0.62


def estimate_text_width(text: str, font_size: float = FONT_SIZE) -> float:
    """Estimate the width of `text` in pixels."""
    return font_size * sum(map(_estimate_character_width, text))


def _count_fitting_characters(text: str, width: float, font_size: float) -> int:
    """Return the length of the longest prefix of `text` that fits in `width` pixels."""
    for index, character in enumerate(text):
        width -= font_size * _estimate_character_width(character)
        if width < -1e-6:
            return index
    return len(text)


def truncate_text(text: str, width: float, font_size: float = FONT_SIZE) -> str:
    """Fit `text` in `width` pixels by replacing its middle with an ellipsis.

    Both ends are kept because long names often differ at only one of them.
    """
    if _count_fitting_characters(text, width, font_size) == len(text):
        return text
    available_width = width - estimate_text_width("…", font_size)
    prefix_length = _count_fitting_characters(text, 0.65 * available_width, font_size)
    suffix_length = _count_fitting_characters(text[::-1], 0.35 * available_width, font_size)
    return f"{text[:prefix_length]}…{text[len(text) - suffix_length :]}"


def wrap_text(text: str, width: float, max_lines: int, font_size: float = FONT_SIZE) -> list[str]:
    """Wrap `text` to `width` pixels, at word boundaries if possible; truncate the last line."""
    lines: list[str] = []
    remainder = " ".join(text.split())
    while len(lines) < max_lines - 1:
        length = _count_fitting_characters(remainder, width, font_size)
        if length == len(remainder):
            break
        separator_indices = (remainder.rfind(separator, 0, length) for separator in "_-/")
        word_boundary = 1 + max(remainder.rfind(" ", 0, length + 1), *separator_indices)
        length = word_boundary if word_boundary > length / 3 else max(length, 1)
        lines.append(remainder[:length].rstrip())
        remainder = remainder[length:]
    return [*lines, truncate_text(remainder, width, font_size)]


def make_legend(
    entries: Iterable[tuple[str, str]], x: float, y: float, width: float
) -> tuple[str, float]:
    """Lay out (name, color) `entries` in rows from (`x`, `y`); return the markup and its height."""
    elements, x_offset, y_offset = [], 0.0, 0.0
    for name, color in entries:
        label = truncate_text(name, min(width - 16, 260))
        if x_offset and x_offset + 15 + estimate_text_width(label) > width:
            x_offset, y_offset = 0.0, y_offset + 18
        left, top = x + x_offset, y + y_offset
        elements += [
            make_element("rect", x=left, y=top + 3, width=10, height=10, rx=2, fill=color),
            make_text(left + 15, top + 12, label),
        ]
        x_offset += 30 + estimate_text_width(label)
    return "".join(elements), y_offset + 18 if elements else 0.0


def arrange_in_grid(panels: Sequence[Svg], column_count: int, title: str) -> Svg:
    """Combine `panels` into one document, in row-major order."""
    width, height = max(panel.width for panel in panels), max(panel.height for panel in panels)
    elements = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        transform = f"translate({column * width} {row * height})"
        elements.append(make_element("g", panel, transform=transform))
    total_width = min(column_count, len(panels)) * width
    total_height = math.ceil(len(panels) / column_count) * height
    return Svg.from_elements(total_width, total_height, elements, title)
