"""A naive reference implementation of C4.5, with exact logarithms and no shared state."""

import math
from itertools import pairwise
from statistics import NormalDist

import numpy as np

TOLERANCE = 1e-6


def sum_xlog2x(weights):
    weights = np.atleast_1d(weights)
    return sum(w * math.log2(w) for w in weights.ravel() if w >= TOLERANCE)


def score_split(contingency, node_weight):
    """Return the gain and split information of `contingency`, of shape (branches, classes)."""
    scored_weight = contingency.sum()
    class_terms, branch_terms = (sum_xlog2x(contingency.sum(axis=axis)) for axis in (0, 1))
    gain = sum_xlog2x(scored_weight) - class_terms - branch_terms + sum_xlog2x(contingency)
    split_info = sum_xlog2x(node_weight) - branch_terms - sum_xlog2x(node_weight - scored_weight)
    return gain / node_weight, split_info / node_weight


def count_errors(class_weights):
    return class_weights.sum() - class_weights.max()


def estimate_extra_errors(weight, errors):
    if errors < 1:
        extra_at_zero = weight * (1 - 0.25 ** (1 / weight))
        return extra_at_zero + errors * (estimate_extra_errors(weight, 1) - extra_at_zero)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0)
    z, p = NormalDist().inv_cdf(0.75), (errors + 0.5) / weight
    root = math.sqrt(p / weight - p * p / weight + z * z / (4 * weight * weight))
    return weight * (p + z * z / (2 * weight) + z * root) / (1 + z * z / weight) - errors


def collect_leaf_weights(node):
    leaves = [leaf for child in node.get("children", []) for leaf in collect_leaf_weights(child)]
    return leaves or [node["weights"]]


def estimate_errors(node):
    return sum(
        count_errors(leaf) + estimate_extra_errors(leaf.sum(), count_errors(leaf))
        for leaf in collect_leaf_weights(node)
        if leaf.sum() >= TOLERANCE
    )


def collapse_tree(node):
    subtree_errors = sum(map(count_errors, collect_leaf_weights(node)))
    if subtree_errors >= count_errors(node["weights"]) - 1e-3:
        return {"weights": node["weights"]}
    return node | {"children": [collapse_tree(child) for child in node["children"]]}


class ReferenceC45:
    """Nodes and splits are dicts. A node's rows are a weight vector over all rows."""

    def __init__(self, X, y, min_leaf_weight=2, missing_as_branch=False):
        self.labels, self.class_count = y.cat.codes.to_numpy(), len(y.cat.categories)
        self.category_counts = [
            len(column.cat.categories) if column.dtype == "category" else 0
            for _, column in X.items()
        ]
        columns = [
            column.cat.codes.replace(-1, np.nan) if column.dtype == "category" else column
            for _, column in X.items()
        ]
        self.feature_values = np.array(columns, float)  # (features, rows)
        self.min_leaf_weight, self.missing_as_branch = min_leaf_weight, missing_as_branch

    def fit(self, weights, prune=True):
        self.training_mask, self.total_weight = weights > 0, weights.sum()
        tree = collapse_tree(self.grow_tree(weights))
        return self.prune_tree(tree, weights) if prune else tree

    def sum_class_weights(self, weights):
        return np.bincount(self.labels, weights, self.class_count)

    def compute_branch_masks(self, split):
        """Return, for each branch, a mask of the rows that take only that branch."""
        values = self.feature_values[split["feature"]]
        is_missing = np.isnan(values)
        if "threshold" in split:
            masks = [values <= split["threshold"], values > split["threshold"]]
        elif split.get("non_missing"):
            masks = [~is_missing, is_missing]
        else:
            masks = [values == code for code in range(self.category_counts[split["feature"]])]
            masks += [is_missing] * ("missing_branch" in split)
        missing_branch = split.get("missing_branch")
        return [mask | is_missing & (branch == missing_branch) for branch, mask in enumerate(masks)]

    def compute_contingency(self, split, weights):
        masks = self.compute_branch_masks(split)
        return np.array([self.sum_class_weights(weights * mask) for mask in masks])

    def compute_child_weights(self, split, weights):
        masks = self.compute_branch_masks(split)
        totals = self.compute_contingency(split, weights).sum(axis=1)
        has_weight = totals.sum() >= TOLERANCE
        fractions = totals / totals.sum() if has_weight else np.full(len(totals), 1 / len(totals))
        takes_all_branches = ~np.any(masks, axis=0)
        return [
            weights * (mask + takes_all_branches * fraction * (fraction > TOLERANCE))
            for mask, fraction in zip(masks, fractions, strict=True)
        ]

    def find_feature_split(self, feature, weights):
        """Return the best split of `feature` with its gain and split information, or None."""
        node_weight, min_weight = weights.sum(), self.min_leaf_weight - TOLERANCE
        missing_weight = weights[np.isnan(self.feature_values[feature])].sum()
        has_missing_branch = self.missing_as_branch and missing_weight > 0
        split = {"feature": feature}
        if self.category_counts[feature]:
            if has_missing_branch:
                split["missing_branch"] = self.category_counts[feature]
            contingency = self.compute_contingency(split, weights)
            is_valid = (contingency.sum(axis=1) > min_weight).sum() >= 2
            return (split, *score_split(contingency, node_weight)) if is_valid else None
        best = None
        variants = [{"missing_branch": 0}, {"missing_branch": 1}] if has_missing_branch else [{}]
        for variant in variants:
            candidate = self.find_best_threshold(split | variant, weights)
            if candidate and candidate[1] - (best[1] if best else 0) >= TOLERANCE:
                best = candidate
        split |= {"non_missing": True, "missing_branch": 1}
        contingency = self.compute_contingency(split, weights)
        if has_missing_branch and contingency.sum(axis=1).min() > min_weight:
            gain, split_info = score_split(contingency, node_weight)
            if gain > TOLERANCE and gain > (best[1] if best else 0) - TOLERANCE:
                best = split, gain, split_info
        return best

    def find_best_threshold(self, split, weights):
        values, node_weight = self.feature_values[split["feature"]], weights.sum()
        midpoint, best_gain, best_info, threshold_count = None, 0, 0, 0
        for low, high in pairwise(np.unique(values[(weights > 0) & ~np.isnan(values)])):
            contingency = self.compute_contingency(split | {"threshold": low}, weights)
            min_side_weight = min(25, 0.1 * contingency.sum() / self.class_count)
            min_weight = max(self.min_leaf_weight, min_side_weight)
            if contingency.sum(axis=1).min() > min_weight - TOLERANCE:
                threshold_count += 1
                gain, split_info = score_split(contingency, node_weight)
                if gain - best_gain > TOLERANCE:
                    midpoint, best_gain, best_info = (low + high) / 2, gain, split_info
        if midpoint is None:
            return None
        threshold = values[self.training_mask & (values <= midpoint)].max()
        mdl_penalty = math.log2(threshold_count) / node_weight
        return split | {"threshold": threshold}, best_gain - mdl_penalty, best_info

    def find_best_split(self, weights):
        is_too_small = 2 * self.min_leaf_weight - weights.sum() > TOLERANCE
        if is_too_small or weights.sum() - self.sum_class_weights(weights).max() < TOLERANCE:
            return None
        features = range(len(self.feature_values))
        candidates = [c for feature in features if (c := self.find_feature_split(feature, weights))]
        is_high_cardinality = np.array(self.category_counts) > 0.3 * self.total_weight - TOLERANCE
        is_averaged = ~is_high_cardinality | is_high_cardinality.all()
        gains = [gain for split, gain, _ in candidates if is_averaged[split["feature"]]]
        best, best_ratio = None, 0
        for split, gain, split_info in candidates if gains else []:
            if gain >= np.mean(gains) - 1e-3 and gain / split_info - best_ratio > TOLERANCE:
                best, best_ratio = split, gain / split_info
        return best

    def grow_tree(self, weights):
        node = {"weights": self.sum_class_weights(weights)}
        if split := self.find_best_split(weights):
            children = map(self.grow_tree, self.compute_child_weights(split, weights))
            node |= {"split": split, "children": list(children)}
        return node

    def map_children(self, function, node, weights):
        child_weights = self.compute_child_weights(node["split"], weights)
        return list(map(function, node["children"], child_weights, strict=True))

    def recount_weights(self, node, weights):
        node = node | {"weights": self.sum_class_weights(weights)}
        if "split" in node:
            node["children"] = self.map_children(self.recount_weights, node, weights)
        return node

    def prune_tree(self, node, weights):
        if "split" not in node:
            return node
        node = node | {"children": self.map_children(self.prune_tree, node, weights)}
        largest = node["children"][0]
        for child in node["children"]:
            if largest["weights"].sum() - child["weights"].sum() < TOLERANCE:
                largest = child
        leaf, raised = {"weights": node["weights"]}, self.recount_weights(largest, weights)
        leaf_errors, subtree_errors, raised_errors = map(estimate_errors, (leaf, node, raised))
        if leaf_errors - min(subtree_errors, raised_errors) < 0.1 + TOLERANCE:
            return leaf
        if raised_errors - subtree_errors < 0.1 + TOLERANCE:
            return self.prune_tree(raised, weights)
        return node
