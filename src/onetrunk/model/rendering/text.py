"""Format a tree as text, in J48's layout."""

import math
from collections.abc import Callable

from onetrunk.engine.tree.node_array import TOLERANCE
from onetrunk.model.conditions import Condition
from onetrunk.model.node import Node


def format_node_weight(weight: float) -> str:
    """Round `weight` half up to two decimals, and format it with at least one."""
    return repr(math.floor(weight * 100 + 0.5) / 100)


def format_leaf(node: Node) -> str:
    """Format the prediction and the weight of a leaf, such as `yes (14.0/5.0)`.

    The second number is the misclassified weight, shown for a single categorical target.
    """
    targets, weight_text = node.tree.schema.targets, format_node_weight(node.size)
    if len(targets) > 1:
        labels = [
            f"{target.name} = {label}" for target, label in zip(targets, node.labels, strict=True)
        ]
        return f"{', '.join(labels)} ({weight_text})"
    if targets[0].has_categories:
        error_weight = node.weights.sum() - node.weights[node.select_class()]
        weight_text += f"/{format_node_weight(error_weight)}" if error_weight > TOLERANCE else ""
    return f"{node.labels[0]} ({weight_text})"


def _format_annotations(node: Node) -> str:
    """Format a trunk node's expansion order and the percentage of base trees that retain it."""
    text = "" if node.order is None else f"[{node.order}]"
    if node.kept is not None:
        text += f"[Str: {format_node_weight(100 * node.kept).removesuffix('.0')}%]"
    return text


def format_tree(
    root: Node, formatter: Callable[[Condition], str] = str, *, show_segments: bool = False
) -> str:
    """Format one line per branch. `formatter` converts a condition to text.

    With `show_segments`, each leaf of a trunk ends in a comment with its segment number.
    """
    lines = []
    for node in root.walk():
        line = ""
        if node.parent and node.condition:
            indent = "|   " * (node.depth - 1)
            line = indent + _format_annotations(node.parent) + formatter(node.condition)
        if node.is_leaf:
            line += ": " + f"{_format_annotations(node)} {format_leaf(node)}".removeprefix(" ")
            if show_segments and node.segment:
                line += f"  # segment {node.segment}"
        if line:
            lines.append(line)
    return "\n".join(lines)
