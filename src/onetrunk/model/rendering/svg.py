"""Render a `TreeView` as SVG.

The layout runs from left to right, so that a split with many branches increases the height rather
than the width and every label stays horizontal. An edge's thickness is proportional to the weight
of its branch.
"""

from itertools import accumulate, zip_longest
from typing import TYPE_CHECKING

from onetrunk.model.rendering.tree_view import (
    NodeView,
    TargetView,
    TreeSelection,
    TreeView,
    ViewLimits,
)
from onetrunk.utils.svg_elements import (
    BACKGROUND_COLOR,
    GRID_COLOR,
    MUTED_COLOR,
    STROKE_COLOR,
    TEXT_COLOR,
    Svg,
    escape,
    estimate_text_width,
    make_element,
    make_legend,
    make_text,
    make_tooltip,
    truncate_text,
    wrap_text,
)

if TYPE_CHECKING:
    from onetrunk.model.tree import Tree

# All lengths are in pixels.
_MARGIN, _PADDING, _LINE_HEIGHT, _BAR_HEIGHT = 16, 10, 16, 7
_LEVEL_SPACING, _SIBLING_SPACING = 56, 10
_MIN_TEXT_WIDTH, _MAX_TEXT_WIDTH = 130, 230  # inside a node
_TARGET_INDENT = 46  # holds the short bar before each prediction of a multi-target node
_MAX_EDGE_THICKNESS = 44  # of an edge that carries the root's weight
_BOLD_FONT_SIZE = 13.7  # for measuring only: bold text is as wide as regular text of this size
_SMALL_FONT_SIZE = 11

# The top and bottom of a subtree at each of its levels, relative to its root's center.
type _Contour = list[tuple[float, float]]


def render_tree(tree: Tree) -> Svg:
    """Render `tree` with the default `ViewLimits`."""
    return render_tree_view(TreeView(TreeSelection.from_tree(tree), ViewLimits()))


def render_tree_view(view: TreeView) -> Svg:
    """Render the title, legends, edges, nodes and notes of `view`."""
    boxes = _compute_layout(view.nodes)
    width = max(420, max(box.right for box in boxes.values()) + _MARGIN)
    content_width = width - 2 * _MARGIN
    elements, header_height = _render_header(view, content_width)
    for box in boxes.values():
        box.center_y += header_height
    for node, box in boxes.items():
        child_boxes = [boxes[child] for child in node.children]
        elements.append(_render_edges(box, child_boxes, view.root.weight))
    elements += map(_render_node, boxes.values())
    notes = view.notes
    if any(node.expansion_order is not None for node in view.nodes):
        notes = [*notes, "Circles give the order in which the splits were added."]
    y = max(box.top + box.height for box in boxes.values()) + 6
    for note in notes:
        for line in wrap_text(note, content_width, 3, _SMALL_FONT_SIZE):
            y += _LINE_HEIGHT
            elements.append(_render_annotation(_MARGIN, y, line))
    return Svg.from_elements(width, y + 12, filter(None, elements), view.title)


class _NodeBox:
    """The position, size and wrapped heading of one node."""

    def __init__(self, node: NodeView, left: float, width: float) -> None:
        self.node, self.left, self.width, self.center_y = node, left, width, 0.0
        self.right, self.text_width = left + width, width - 2 * _PADDING
        self.heading = [(node.column_name, node.branch_label)]  # (regular, bold) for each line
        if _estimate_heading_width(node) > self.text_width + 1e-6:
            regular_lines = wrap_text(node.column_name, self.text_width, 2)
            bold_lines = wrap_text(node.branch_label, self.text_width, 2, _BOLD_FONT_SIZE)
            self.heading = [(line, "") for line in regular_lines]
            self.heading += [("", line) for line in bold_lines]
        line_count = len(self.heading) + len(node.predictions) + len(node.annotations)
        extra_height = _LINE_HEIGHT if node.is_multitarget else _BAR_HEIGHT + 4
        self.height = 14 + _LINE_HEIGHT * line_count + extra_height

    @property
    def top(self) -> float:
        return self.center_y - self.height / 2


def _estimate_heading_width(node: NodeView) -> float:
    branch_width = estimate_text_width(node.branch_label, _BOLD_FONT_SIZE)
    return estimate_text_width(node.column_name + " ") + branch_width


def _compute_preferred_width(node: NodeView) -> float:
    heading_width = _estimate_heading_width(node)
    if heading_width > _MAX_TEXT_WIDTH:
        branch_width = estimate_text_width(node.branch_label, _BOLD_FONT_SIZE)
        heading_width = max(estimate_text_width(node.column_name), branch_width)
    if node.is_multitarget:
        widths = [
            _TARGET_INDENT + estimate_text_width(f"{prediction}   {prediction.target.name}")
            for prediction in node.predictions
        ]
    else:
        widths = [estimate_text_width(f"{node.predictions[0]}   {node.weight_text}")]
    widths += [estimate_text_width(text, _SMALL_FONT_SIZE) for text in node.annotations]
    return min(_MAX_TEXT_WIDTH, max(_MIN_TEXT_WIDTH, heading_width, *widths)) + 2 * _PADDING


def _compute_layout(nodes: list[NodeView]) -> dict[NodeView, _NodeBox]:
    """Position `nodes`, which list parents before children, with the topmost edge at y = 0."""
    widths = [0.0] * (1 + max(node.depth for node in nodes))
    for node in nodes:
        widths[node.depth] = max(widths[node.depth], _compute_preferred_width(node))
    lefts = list(accumulate((width + _LEVEL_SPACING for width in widths), initial=float(_MARGIN)))
    boxes = {node: _NodeBox(node, lefts[node.depth], widths[node.depth]) for node in nodes}
    contours: dict[NodeView, _Contour] = {}
    for node in reversed(nodes):
        subtrees = [(boxes[child], contours.pop(child)) for child in node.children]
        half_height = boxes[node].height / 2
        contours[node] = [(-half_height, half_height), *_pack_subtrees(subtrees)]
    boxes[nodes[0]].center_y = -min(top for top, _ in contours[nodes[0]])
    for node in nodes:
        for child in node.children:
            boxes[child].center_y += boxes[node].center_y
    return boxes


def _pack_subtrees(subtrees: list[tuple[_NodeBox, _Contour]]) -> _Contour:
    """Stack sibling subtrees as closely as their contours allow, centered on their parent.

    Set each `center_y` relative to the parent, and return the combined contour.
    """
    packed: _Contour = []
    offset = 0.0
    for box, contour in subtrees:
        overlaps = (above[1] - below[0] for above, below in zip(packed, contour, strict=False))
        box.center_y = offset = max(overlaps, default=-_SIBLING_SPACING) + _SIBLING_SPACING
        shifted = [(top + offset, bottom + offset) for top, bottom in contour]
        packed = [
            ((above or below)[0], (below or above)[1])
            for above, below in zip_longest(packed, shifted)
        ]
    center = offset / 2
    for box, _ in subtrees:
        box.center_y -= center
    return [(top - center, bottom - center) for top, bottom in packed]


def _render_header(view: TreeView, width: float) -> tuple[list[str], float]:
    """Return the title and a legend for each categorical target, and the height that they take."""
    y = _MARGIN + 22.0
    title = truncate_text(view.title, width, 15.5)
    elements = [make_text(_MARGIN, y - 10, title, font_size=14, font_weight=600)]
    for index, target in enumerate(view.targets):
        if target.has_categories:
            name = f"{truncate_text(target.name, 160)}: " if len(view.targets) > 1 else ""
            indent = estimate_text_width(name) + 4 * bool(name)
            entries = view.get_legend_entries(index)
            legend, height = make_legend(entries, _MARGIN + indent, y, width - indent)
            elements += [make_text(_MARGIN, y + 12, name, fill=MUTED_COLOR), legend]
            y += height
    return elements, y + 12


def _get_node_color(node: NodeView) -> str:
    return node.predictions[0].color if node.weight and not node.is_multitarget else MUTED_COLOR


def _render_edges(parent: _NodeBox, children: list[_NodeBox], root_weight: float) -> str:
    # A row with a missing value counts in several branches, so the total can exceed `root_weight`.
    total_weight = sum(child.node.weight for child in children)
    scale = _MAX_EDGE_THICKNESS / (max(root_weight, total_weight) or 1)
    y = parent.center_y - scale * total_weight / 2
    start_x, control_x = f"{parent.right:.1f}", f"{parent.right + _LEVEL_SPACING / 2:.1f}"
    elements = []
    for child in children:
        thickness = scale * child.node.weight
        top, bottom = child.center_y - thickness / 2, child.center_y + thickness / 2
        path = f"M{start_x} {y:.1f}"
        path += f"C{control_x} {y:.1f} {control_x} {top:.1f} {child.left:.1f} {top:.1f}"
        if thickness:
            y += thickness
            path += f"V{bottom:.1f}C{control_x} {bottom:.1f} {control_x} {y:.1f} {start_x} {y:.1f}Z"
        color = _get_node_color(child.node)
        fill, dashes = (color, None) if thickness else ("none", "3 3")
        elements.append(
            make_element(
                "path", d=path, fill=fill, stroke=color, stroke_dasharray=dashes, opacity=0.4
            )
        )
    return "".join(elements)


def _render_node(box: _NodeBox) -> str:
    node, x, y, width = box.node, box.left + _PADDING, box.top + 4, box.text_width
    details = [f"{view.target.name}: {view.full_text}" for view in node.predictions]
    tooltip = "\n".join([node.condition, node.weight_text, *details])
    elements = [make_tooltip(tooltip), _render_border(box)]
    for regular, bold in box.heading:
        y += _LINE_HEIGHT
        content = f"{escape(regular)} {make_element('tspan', escape(bold), font_weight=600)}"
        elements.append(make_element("text", content.strip(), x=x, y=y))
    if node.is_multitarget:
        text_x, text_width = x + _TARGET_INDENT, width - _TARGET_INDENT
        for prediction in node.predictions:
            y += _LINE_HEIGHT
            elements += [
                _render_bar(prediction, x, y - _BAR_HEIGHT, _TARGET_INDENT - 6),
                _render_prediction(prediction, prediction.target.name, text_x, y, text_width),
            ]
        annotations = [node.weight_text, *node.annotations]
    else:
        elements.append(_render_bar(node.predictions[0], x, y + 6, width))
        y += _LINE_HEIGHT + _BAR_HEIGHT + 4
        elements.append(_render_prediction(node.predictions[0], node.weight_text, x, y, width))
        annotations = node.annotations
    for annotation in annotations:
        y += _LINE_HEIGHT
        elements.append(_render_annotation(x, y, annotation))
    if node.expansion_order is not None:
        elements.append(_render_badge(box.right, box.center_y, str(node.expansion_order)))
    return make_element("g", "".join(elements))


def _render_border(box: _NodeBox) -> str:
    """Render a node's rectangle: tinted for a leaf, and dashed for an empty branch."""
    node = box.node
    geometry = {"x": box.left, "y": box.top, "width": box.width, "height": box.height, "rx": 6}
    if node.weight and not node.children:
        color = _get_node_color(node)
        return make_element("rect", "", **geometry, fill=color, fill_opacity=0.1, stroke=color)
    dashes = None if node.weight else "3 3"
    return make_element(
        "rect", "", **geometry, fill=BACKGROUND_COLOR, stroke=STROKE_COLOR, stroke_dasharray=dashes
    )


def _render_bar(prediction: TargetView, x: float, y: float, width: float) -> str:
    elements = [make_element("rect", x=x, y=y, width=width, height=_BAR_HEIGHT, fill=GRID_COLOR)]
    for _, color, fraction in prediction.bar:
        if (section_width := fraction * width) > 0.1:
            elements.append(
                make_element("rect", x=x, y=y, width=section_width, height=_BAR_HEIGHT, fill=color)
            )
        x += section_width
    return "".join(elements)


def _render_prediction(
    prediction: TargetView, caption: str, x: float, y: float, width: float
) -> str:
    """Render `prediction` left-aligned and `caption` right-aligned, truncated to fit `width`."""
    max_caption_width = max(0.45 * width, width - estimate_text_width(f"{prediction}  "))
    caption = truncate_text(caption, max_caption_width, _SMALL_FONT_SIZE)
    remaining_width = width - estimate_text_width(caption, _SMALL_FONT_SIZE)
    # Truncation keeps the end of a text, which is the percentage.
    text = truncate_text(str(prediction), remaining_width - estimate_text_width("  "))
    return make_text(x, y, text) + _render_annotation(x + width, y, caption, "end")


def _render_annotation(x: float, y: float, text: str, anchor: str | None = None) -> str:
    return make_text(x, y, text, text_anchor=anchor, fill=MUTED_COLOR, font_size=_SMALL_FONT_SIZE)


def _render_badge(x: float, y: float, text: str) -> str:
    """Render `text` in a circle centered on (`x`, `y`)."""
    radius = max(8.5, estimate_text_width(text, 10) / 2 + 2)
    label = make_text(x, y + 3.5, text, text_anchor="middle", fill=BACKGROUND_COLOR, font_size=10)
    return make_element("circle", cx=x, cy=y, r=radius, fill=TEXT_COLOR) + label
