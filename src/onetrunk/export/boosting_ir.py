"""Trunk boosting as one weighted scorecard plus trees of `SplitNode`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onetrunk.engine.boosting.tree_format import NO_MASK
from onetrunk.export.split_nodes import SplitNode, TreeIR, make_one_hot_fractions
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.boosting.trees import BoostedTrees
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.terms import ValueSet

type LinkedSplit = tuple[int, int, int]  # a condition's index, its true child and its false child


def weight_scorecard(model: BoostedModel) -> Scorecard:
    """Return the card whose raw score is that of `model` without the values of its trees."""
    card, weight = model.scorecard, model.scorecard_weight
    terms = tuple(
        replace(term, lines=tuple(replace(n, scores=weight * n.scores) for n in term.lines))
        for term in (card.terms if weight else ())
    )
    intercept = weight * card.intercept + model.trees.intercept
    return replace(card, intercept=intercept, terms=terms, point_scale=None)


@dataclass(frozen=True, eq=False)
class BoostedTreesIR:
    """Tree `t` adds to the raw score `t % output_count`.

    Conversion is slow for a large model, so it is deferred until size limits have been checked.
    """

    source: BoostedTrees

    @property
    def output_count(self) -> int:
        return len(self.source.intercept)

    @property
    def used_features(self) -> set[int]:
        return {feature.column_index for feature in self.source.features}

    @property
    def node_count(self) -> int:
        return int(np.sum(2 * self.source.arrays.split_counts + 1))

    @cached_property
    def leaf_values(self) -> list[float]:
        """The values of all leaves. The child `~index` refers to one of them."""
        arrays = self.source.arrays
        is_leaf = np.arange(arrays.leaf_values.shape[1]) <= arrays.split_counts[:, None]
        return arrays.leaf_values[is_leaf].tolist()

    @property
    def conditions(self) -> list[ValueSet]:
        """The distinct conditions of the splits."""
        return self._linked[0]

    @property
    def linked_trees(self) -> list[tuple[list[LinkedSplit], int]]:
        """Each tree's splits and its root, ordered and referred to as in `TreeIR`."""
        return self._linked[1]

    @cached_property
    def _linked(self) -> tuple[list[ValueSet], list[tuple[list[LinkedSplit], int]]]:
        source, conditions, trees, leaf_count = self.source, list[ValueSet](), [], 0
        indices: dict[tuple[int, int, int, bytes], int] = {}
        for tree in range(source.tree_count):
            records, splits = source.get_splits(tree), list[LinkedSplit]()
            subtrees = [~(leaf_count + leaf) for leaf in range(len(records) + 1)]
            leaf_count += len(subtrees)
            for feature, mask, leaf, first_bin, last_bin in reversed(records.tolist()):
                mask_bytes = b"" if mask == NO_MASK else source.arrays.masks[mask].tobytes()
                index = indices.setdefault((feature, first_bin, last_bin, mask_bytes), len(indices))
                if index == len(conditions):
                    conditions.append(source.get_condition(records[~len(splits)]))
                splits.append((index, subtrees.pop(), subtrees[leaf]))
                subtrees[leaf] = len(splits) - 1
            trees.append((splits, subtrees[0]))
        return conditions, trees

    @cached_property
    def trees(self) -> list[TreeIR]:
        """A split without a threshold tests membership in `conditions[split.values[0]].values`."""
        return [
            TreeIR([self._convert_split(*split) for split in splits], root)
            for splits, root in self.linked_trees
        ]

    def _convert_split(self, index: int, true_child: int, false_child: int) -> SplitNode:
        condition = self.conditions[index]
        threshold = get_threshold(condition)
        fractions = make_one_hot_fractions(condition.includes_missing == (threshold is not None))
        if threshold is None:
            return SplitNode(
                condition.feature, False, [index], [true_child, false_child], fractions
            )
        return SplitNode(condition.feature, True, [threshold], [false_child, true_child], fractions)


def get_threshold(condition: ValueSet) -> float | None:
    """Return the value above which a tree's `condition` is true, or None for a category set."""
    if condition.interval:
        return condition.interval[0]
    if not condition.values:
        return math.inf
    return condition.values[0] - 1 if condition.column.kind == "ordered" else None
