"""Statistics of fitted trees: base tree sizes, trunk preservation and feature importances."""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from onetrunk.engine.tree.node_array import LEAF, NONE
from onetrunk.engine.tree.topology import compute_parents
from onetrunk.engine.tree.trunk_matching import match_trunk_splits
from onetrunk.model.tree import Tree
from onetrunk.utils.typing import Array

_BASE_TREE_MEASURES = (
    "NumLeaves",
    "NumRules",
    "NumInnerNodes",
    "ExplanationLength",
    "WeightedExplanationLength",
)


def _summarize_values(name: str, values: Array) -> dict[str, float]:
    """Return the mean, median, minimum, maximum and standard deviation, under Weka's names."""
    if not len(values):
        return {prefix + name: np.nan for prefix in ("Avg", "Mdn", "Min", "Max", "Dev")}
    return {
        "Avg" + name: float(values.mean()),
        "Mdn" + name: float(np.median(values)),
        "Min" + name: float(values.min()),
        "Max" + name: float(values.max()),
        "Dev" + name: float(values.std(ddof=1)) if len(values) > 1 else 0.0,
    }


def compute_base_tree_measures(trees: Sequence[Tree]) -> dict[str, float]:
    """Return the summary statistics and the sum of each size measure over `trees`."""
    tree_measures, summary = [tree.measures() for tree in trees], dict[str, float]()
    for name in _BASE_TREE_MEASURES:
        values = np.array([measures[name] for measures in tree_measures])
        summary |= _summarize_values(name, values) | {"Sum" + name: float(values.sum())}
    return summary


def compute_preservation_measures(trunk: Tree) -> dict[str, float]:
    """Summarize, over the splits of `trunk`, the percentage of base trees that retain each."""
    fractions = np.ones(len(trunk.nodes)) if trunk.kept is None else trunk.kept
    percentages = 100 * fractions[trunk.nodes["kind"] != LEAF]
    return _summarize_values("PercBaseTreesPreservingStructure", percentages)


def compute_preserved_fractions(trunk: Array, trees: Sequence[Array]) -> Array:
    """Return, for each node of `trunk`, the fraction of `trees` that retain its split."""
    matches = np.concatenate([match_trunk_splits(trunk, nodes) for nodes in trees])
    return np.bincount(matches[matches != NONE], minlength=len(trunk)) / len(trees)


def compute_importances(trees: Sequence[Tree], weights: Array) -> Array:
    """Return each feature's fraction of the decrease in entropy or variance on training rows."""
    schema = trees[0].schema
    feature_count = len(schema.columns)
    decreases = np.zeros((len(schema.targets), feature_count))
    for tree, tree_weight in zip(trees, weights, strict=True):
        parents, predictions = compute_parents(tree.nodes), tree.compute_predictions()
        for target, outputs, decrease in zip(
            schema.targets, schema.output_slices, decreases, strict=True
        ):
            child, parent = predictions[:, outputs], predictions[parents, outputs]
            if target.has_categories:
                divergences = xlogy(child, child / np.where(parent > 0, parent, 1))
            else:
                divergences = (child - parent) ** 2
            gains = tree_weight * tree.nodes["weight"] * np.maximum(divergences.sum(axis=1), 0)
            decrease += np.bincount(tree.nodes["feature"][parents], gains, feature_count)
    return normalize_gains(decreases.T)


def normalize_gains(gains: Array) -> Array:
    """Return each feature's fraction of the positive `gains` (features x targets).

    The gains are normalized per target, so that all targets have equal weight.
    """
    gains = np.maximum(gains, 0)
    totals = gains.sum(axis=0)
    importances = (gains / np.where(totals > 0, totals, 1)).sum(axis=1)
    return importances / (importances.sum() or 1)
