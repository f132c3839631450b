"""Choose which tree of a fitted model to display."""

from onetrunk.exceptions import ParameterError
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.rendering.tree_view import TreeSelection
from onetrunk.model.tree import Tree
from onetrunk.utils.formatting import format_count
from onetrunk.utils.param_validation import integer_range, validate_parameter

NO_TRUNK_NOTE = "One card serves all rows: the trunk has no split."


def select_tree(source: FittedModel | Tree, base_tree: int | None = None) -> TreeSelection:
    """Select the base tree at index `base_tree`; for None, the trunk or else the first tree."""
    if isinstance(source, Tree):
        if base_tree is not None:
            raise ParameterError(f"base_tree must be None when model is a Tree; got {base_tree!r}")
        return TreeSelection.from_tree(source)
    if source.printed_scorecard and source.trunk:
        if base_tree is not None:
            kind = "trunk boosting" if source.boosting else "a scorecard"
            raise ParameterError(f"base_tree must be None for {kind}; got {base_tree!r}")
        return _select_scorecard_trunk(source.trunk, source.boosting)
    if (forest := source.forest) is None:
        raise ParameterError(
            f"model has no tree to draw: it is a {type(source.predictor).__name__}"
        )
    tree_count = len(forest.trees)
    if base_tree is None and (tree := source.trunk or source.tree):
        title = f"Trunk of {format_count(tree_count, 'tree')}" if source.trunk else "Decision tree"
        return TreeSelection(tree, title)
    index = 0 if base_tree is None else base_tree
    validate_parameter("base_tree", index, integer_range(0, tree_count - 1))
    return TreeSelection(forest.trees[index], f"Base tree {index + 1} of {tree_count}")


def _select_scorecard_trunk(trunk: Tree, boosting: BoostedModel | None) -> TreeSelection:
    notes = (NO_TRUNK_NOTE,) if trunk.root.is_leaf else ()
    if not boosting:
        return TreeSelection(trunk, "Trunk of a scorecard", notes)
    if not boosting.scorecard.terms:
        return TreeSelection(trunk, "Boosted trees", boosting.describe_remainder())
    return TreeSelection(
        trunk, "Trunk of a boosted model", (*boosting.describe_remainder(), *notes)
    )
