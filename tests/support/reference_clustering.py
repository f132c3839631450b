"""A naive reference implementation of clustering trees, and synthetic multi-target data."""

from itertools import combinations

import numpy as np
import pandas as pd
from support.helpers import make_table

TOLERANCE = 1e-9


def make_multi_target_table(
    seed=0, row_count=60, numeric=False, missing_fraction=0.0, missing_target_fraction=0.0
):
    """Return a synthetic table and three targets: classes, or numbers of very different scales."""
    X, first = make_table(seed, row_count, numeric_count=3, categorical_count=2)
    rng = np.random.default_rng(seed)
    signals = [first.cat.codes, X["n0"] + X["c1"].cat.codes / 2, X["n1"] - X["n2"]]
    Y = pd.DataFrame(dict(zip("abc", signals, strict=True))) + rng.normal(size=(row_count, 3)) / 2
    if numeric:
        Y = Y * [1, 1000, 0.001] + [0, 1e6, 0]
    else:
        Y = Y.apply(lambda y: pd.cut(y, 2 + (y.name == "a") * 2, labels=False).map("k{}".format))
    X = X.mask(rng.random(X.shape) < missing_fraction)
    return X, Y.mask(rng.random(Y.shape) < missing_target_fraction)


def encode_targets(Y, weights, method):
    """Return the targets with shape (rows, dimensions). Missing targets are NaN."""
    blocks = []
    for _, y in Y.items():
        numeric = y.dtype.kind == "f"
        block = np.array(y.to_frame() if numeric else pd.get_dummies(y), float)
        block[y.isna()] = np.nan
        if numeric or method == "variance":
            variance = compute_scatter(block, weights) / weights[y.notna()].sum()
            block = (block - compute_centroid(block, weights)) / (np.sqrt(variance) or 1)
        blocks.append(block)
    return np.hstack(blocks)


def compute_centroid(points, weights, default=0.0):
    totals = weights @ ~np.isnan(points)
    return np.where(
        totals > 0, weights @ np.nan_to_num(points) / np.maximum(totals, 1e-99), default
    )


def compute_scatter(points, weights):
    return weights @ np.nansum((points - compute_centroid(points, weights)) ** 2, axis=1)


def compute_silhouette(point, own_branch, centroids):
    distances = [np.sqrt(np.nansum((point - centroid) ** 2)) for centroid in centroids]
    a, b = distances.pop(own_branch), min(distances)
    return (b - a) / max(a, b) if max(a, b) > 1e-12 else 0.0


def score_split(method, points, weights, branches):
    """Score the row masks `branches`. Rows in no branch have a missing feature value."""
    is_present = np.any(branches, axis=0)
    if method in ("variance", "intra_distance", "gini_index"):
        return compute_scatter(points, weights * is_present) - sum(
            compute_scatter(points, weights * b) for b in branches
        )
    node_centroid = compute_centroid(points, weights * is_present)
    centroids = [compute_centroid(points, weights * branch, node_centroid) for branch in branches]
    if method == "inter_distance":
        squares = [((a - b) ** 2).sum() for a, b in combinations(centroids, 2)]
        return np.mean(squares) * weights[is_present].sum()
    return sum(
        weights[row] * compute_silhouette(points[row], own_branch, centroids)
        for own_branch, branch in enumerate(branches)
        for row in np.flatnonzero(branch & (weights > 0))
    )


def list_valid_splits(column, weights, model):
    """Return the name and the branch masks of each valid split of `column`."""
    min_weight = model.min_samples_leaf - 1e-6
    is_present = column.notna().to_numpy() & (weights > 0)
    feature_values = (column.cat.codes if column.dtype == "category" else column).to_numpy()
    values = np.unique(feature_values[is_present])

    def is_valid(branches):
        return len(branches) > 1 and all(weights[branch].sum() >= min_weight for branch in branches)

    if column.dtype == "category":
        masks = [is_present & (feature_values == value) for value in values]
        if is_valid(masks) and not model.binary_splits:
            return [("multiway", masks)]
        candidates = zip(column.cat.categories[values], masks, strict=True)
    else:
        thresholds = (values[:-1] + values[1:]) / 2
        candidates = [(round(t, 9), is_present & (feature_values <= t)) for t in thresholds]
    splits = [(name, [mask, is_present & ~mask]) for name, mask in candidates]
    splits = [split for split in splits if is_valid(split[1])]
    if model.method == "silhouette" and column.dtype != "category":
        # Keep the highest threshold in each of 32 weight quantiles.
        fractions = [weights[above].sum() / weights[is_present].sum() for _, (_, above) in splits]
        quantiles = [int(32 * fraction + 1e-9) for fraction in fractions]
        return dict(zip(quantiles, splits, strict=True)).values()
    return splits


def is_pure(y, weights, root_weights, model):
    is_present = y.notna().to_numpy()
    if not weights[is_present].any():
        return True
    if y.dtype.kind != "f":
        class_weights = pd.Series(weights).groupby(y.to_numpy()).sum()
        return class_weights.max() >= (model.min_majority - TOLERANCE) * class_weights.sum()
    node_variance, total_variance = (
        np.cov(y[is_present], aweights=w[is_present], ddof=0) for w in (weights, root_weights)
    )
    return node_variance <= model.min_mse * total_variance


def grow_reference_tree(model, X, Y, root_weights):
    """Return the weight and the (feature, split) or None of each nonempty node, depth first."""
    points = encode_targets(Y, root_weights, model.method)

    def grow_subtree(weights, depth):
        best, best_score = None, 0.0 if model.method == "variance" else -np.inf
        tolerance = TOLERANCE * (
            weights.sum() if model.method == "silhouette" else compute_scatter(points, weights)
        )
        pure = all(is_pure(y, weights, root_weights, model) for _, y in Y.items())
        for name in [] if pure or depth == model.max_depth else X:
            for split, branches in list_valid_splits(X[name], weights, model):
                score = score_split(model.method, points, weights, branches)
                if score > best_score + tolerance:
                    best, best_score = ((name, split), branches), score
        yield round(weights.sum(), 6), best and best[0]
        for branch in best[1] if best else []:
            is_missing = X[best[0][0]].isna().to_numpy()
            fraction = weights[branch].sum() / weights[~is_missing].sum()
            yield from grow_subtree(weights * (branch + is_missing * fraction), depth + 1)

    return list(grow_subtree(root_weights, 0))
