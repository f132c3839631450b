"""Export a tree in Graphviz's DOT language."""

from onetrunk.estimators.base import TabularEstimator, get_fitted_model
from onetrunk.model.rendering.tree_view import NodeView, TreeView, ViewLimits
from onetrunk.model.tree import Tree
from onetrunk.model.tree_selection import select_tree
from onetrunk.utils.svg_elements import (
    MUTED_COLOR,
    STROKE_COLOR,
    replace_invalid_characters,
    wrap_text,
)

_MAX_PEN_WIDTH = 12  # in points, for an edge that carries the root's weight
# Graphviz interprets both backslash escapes and HTML entities in a quoted string.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(
    model: TabularEstimator | Tree,
    *,
    base_tree: int | None = None,
    max_nodes: int | None = None,
    max_depth: int | None = None,
    max_branches: int | None = None,
) -> str:
    """Export the tree that `to_svg` draws as Graphviz DOT text, by default without limits.

    Parameters
    ----------
    model : fitted estimator or Tree
        For an estimator, the trunk is exported, or else the single tree, or else the first base
        tree.
    base_tree : int or None, default=None
        Index in `trees_` of a base tree to export instead.
    max_nodes : int or None, default=None
        Maximum number of nodes. Splits with the most weight are expanded first.
    max_depth : int or None, default=None
        Maximum number of splits on a path.
    max_branches : int or None, default=None
        Maximum number of non-empty branches of one split; the smallest are merged into one node.

    Returns
    -------
    str
        A DOT `digraph`.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.C45Classifier().fit(X, y)
    >>> print(onetrunk.to_dot(model, max_depth=1))
    digraph tree {
    ...
    }
    """
    source = model if isinstance(model, Tree) else get_fitted_model(model, "exported")
    view = TreeView(select_tree(source, base_tree), ViewLimits(max_nodes, max_depth, max_branches))
    node_ids = {node: node_id for node_id, node in enumerate(view.nodes)}
    statements = [
        f"graph [rankdir=LR, fontname=Helvetica, label={_quote_label([view.title, *view.notes])}]",
        f'node [shape=box, style="rounded,filled", fontname=Helvetica, color="{STROKE_COLOR}"]',
        f'edge [fontname=Helvetica, arrowhead=none, color="{MUTED_COLOR}80"]',
    ]
    for node, node_id in node_ids.items():
        fill = f"{node.predictions[0].color}40" if not node.children and node.weight else "white"
        statements.append(f'{node_id} [label={_format_node_label(node)}, fillcolor="{fill}"]')
        for child in node.children:
            pen_width = 1 + (_MAX_PEN_WIDTH - 1) * child.weight / (view.root.weight or 1)
            style = f"penwidth={pen_width:.2f}" if child.weight else "style=dashed"
            label = _quote_label([child.branch_label])
            statements.append(f"{node_id} -> {node_ids[child]} [label={label}, {style}]")
    return "digraph tree {\n" + "".join(f"    {statement};\n" for statement in statements) + "}\n"


def _format_node_label(node: NodeView) -> str:
    if node.children:
        order = "" if node.expansion_order is None else f"[{node.expansion_order}] "
        heading = [order + node.children[0].column_name]
    else:
        heading = [f"{view.target.name}: {view.label}" for view in node.predictions]
    distributions = [view.full_text for view in node.predictions if view.fraction_text]
    return _quote_label([*heading, *distributions, node.weight_text, *node.annotations])


def _quote_label(paragraphs: list[str]) -> str:
    """Wrap and escape `paragraphs` as one quoted DOT string."""
    lines = [
        line.translate(_ESCAPES)
        for paragraph in paragraphs
        for line in wrap_text(replace_invalid_characters(paragraph), 400, 20)
    ]
    return '"' + "\\n".join(lines) + '"'
