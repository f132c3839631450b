"""Draw a fitted estimator or a `Tree` as SVG."""

from onetrunk.estimators.base import TabularEstimator, get_fitted_model
from onetrunk.model.rendering.svg import render_tree_view
from onetrunk.model.rendering.tree_view import TreeView, ViewLimits
from onetrunk.model.tree import Tree
from onetrunk.model.tree_selection import select_tree
from onetrunk.utils.svg_elements import Svg


def to_svg(
    model: TabularEstimator | Tree,
    *,
    base_tree: int | None = None,
    max_nodes: int | None = ViewLimits.max_nodes,
    max_depth: int | None = ViewLimits.max_depth,
    max_branches: int | None = ViewLimits.max_branches,
) -> Svg:
    """Draw a tree as SVG. The diagram states what the limits omit.

    Parameters
    ----------
    model : fitted estimator or Tree
        For an estimator, the trunk is drawn, or else the single tree, or else the first base tree.
        A scorecard's trunk may be a single leaf. Trunk boosting gives its scorecard's trunk.
    base_tree : int or None, default=None
        Index in `trees_` of a base tree to draw instead.
    max_nodes : int or None, default=60
        Maximum number of nodes. Splits with the most weight are expanded first. None is no limit.
    max_depth : int or None, default=6
        Maximum number of splits on a path. None is no limit.
    max_branches : int or None, default=12
        Maximum number of non-empty branches of one split; the smallest are merged into one node.
        None is no limit.

    Returns
    -------
    str
        An SVG document. A notebook displays it as an image.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.C45Classifier().fit(X, y)
    >>> onetrunk.to_svg(model, max_depth=2)
    '<svg ...checking_status...</svg>'
    """
    source = model if isinstance(model, Tree) else get_fitted_model(model, "drawn")
    limits = ViewLimits(max_nodes, max_depth, max_branches)
    return render_tree_view(TreeView(select_tree(source, base_tree), limits))
