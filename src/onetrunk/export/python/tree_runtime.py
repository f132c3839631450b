"""The predictor of exported trees and rule lists."""

from operator import mul
from typing import Any

from onetrunk.export.python.runtime import apply_softmax, find_argmax


def _build_tree(splits: list[Any], root: int, predictions: list[list[float]]) -> Any:
    """Return the root node. A leaf is a list of outputs, and a split is one of these tuples:

    (feature, threshold, left child, right child, weighted children for a missing value)
    (feature, None, children by category code, default child, weighted children for a missing value)
    """
    nodes: list[Any] = []
    for feature, is_threshold, values, references, fractions in splits:
        children = [nodes[index] if index >= 0 else predictions[~index] for index in references]
        weighted_children = [pair for pair in zip(fractions, children, strict=True) if pair[0]]
        if is_threshold:
            nodes.append((feature, values[0], *children, weighted_children))
        else:
            children_by_code = dict(zip(values, children, strict=False))
            nodes.append((feature, None, children_by_code, children[-1], weighted_children))
    return nodes[root] if splits else predictions[~root]


def _traverse_tree(node: Any, encoded_row: list[Any]) -> Any:
    """Return the row's leaf, or the first split whose feature is missing."""
    while type(node) is tuple:
        feature, threshold, left, right, _ = node
        value = encoded_row[feature]
        if value is None:
            break
        node = left.get(value, right) if threshold is None else right if value > threshold else left
    return node


def _predict_missing_weighted(split: Any, encoded_row: list[Any]) -> list[float]:
    """Return the weighted sum of all leaves that the row reaches from a split it cannot resolve."""
    queue, weights, leaves = list(split[-1]), [], []
    for weight, start in queue:  # the loop appends to `queue`
        node = _traverse_tree(start, encoded_row)
        if type(node) is tuple:
            queue += [(weight * fraction, child) for fraction, child in node[-1]]
        else:
            weights.append(weight)
            leaves.append(node)
    return _compute_weighted_sum(weights, leaves)


def _compute_weighted_sum(weights: list[float], predictions: list[list[float]]) -> list[float]:
    return [sum(map(mul, weights, outputs)) for outputs in zip(*predictions, strict=True)]


class Predictor:
    """Weighted trees and a link function."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec = spec
        self.roots = [
            _build_tree(splits, root, spec["predictions"]) for splits, root in spec["trees"]
        ]

    def compute_scores(self, encoded_row: list[Any]) -> list[float]:
        tree_weights = self.spec["tree_weights"]
        terminal_nodes = [_traverse_tree(root, encoded_row) for root in self.roots]
        predictions = [
            _predict_missing_weighted(node, encoded_row) if type(node) is tuple else node
            for node in terminal_nodes
        ]
        if self.spec["is_voting"]:
            totals = [0.0] * len(predictions[0])
            for weight, prediction in zip(tree_weights, predictions, strict=True):
                totals[find_argmax(prediction, self.spec["argmax_tolerance"])] += weight
        else:
            totals = _compute_weighted_sum(tree_weights, predictions)
        if self.spec["link"] == "softmax":
            return apply_softmax(totals)
        divisor = sum(tree_weights)
        return [total / divisor for total in totals]
