"""The last step of fitting trees or rules: adjust the thresholds, and drop unused categories."""

from dataclasses import replace

import numpy as np

from onetrunk.engine.exact.ranked_dataset import RankedDataset
from onetrunk.engine.tree.node_array import LEAF
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.rule_list import RuleList
from onetrunk.model.used_features import get_used_features
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.categories import drop_unused_categories
from onetrunk.training.thresholds import adjust_thresholds


def finalize_tree_model(
    model: FittedModel,
    dataset: RankedDataset,
    workers: WorkerPool,
    should_round: bool = False,
    has_fixed_trunk: bool = False,
) -> FittedModel:
    """Return `model` after `adjust_thresholds`, without the categories of unused columns."""
    forest, trunk, schema = model.forest, model.trunk, model.schema
    assert forest is not None
    trees = [*forest.trees, trunk] if trunk else forest.trees
    trees = adjust_thresholds(
        trees, dataset, workers, should_round, trunk if has_fixed_trunk else None
    )
    unused_features = {i for i, column in enumerate(schema.columns) if column.has_categories}
    for tree in trees:
        if not unused_features:
            break
        features = tree.nodes["feature"][tree.nodes["kind"] != LEAF]
        unused_features.difference_update(np.flatnonzero(np.bincount(features)).tolist())
    if unused_features:
        schema = drop_unused_categories(schema, set(range(len(schema.columns))) - unused_features)
        trees = [replace(tree, schema=schema) for tree in trees]
    trunk = trees.pop() if trunk else None
    return replace(model, schema=schema, predictor=replace(forest, trees=trees), trunk=trunk)


def finalize_rule_model(model: FittedModel) -> FittedModel:
    """Return `model` without the categories of the columns that no rule uses."""
    assert isinstance(model.predictor, RuleList)
    schema = drop_unused_categories(model.schema, get_used_features(model))
    return replace(model, schema=schema, predictor=replace(model.predictor, schema=schema))
