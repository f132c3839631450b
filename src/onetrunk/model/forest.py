"""The predictor of every tree model: weighted trees, a per-tree step and a link function."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from onetrunk.engine.prediction.predictor import PackedTrees, pack_trees, sum_tree_predictions
from onetrunk.engine.tree.shrinkage import shrink_predictions
from onetrunk.model.tree import Tree
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array

type Link = Literal["mean", "softmax"]


@dataclass(frozen=True, eq=False)
class Forest:
    """One or more weighted trees.

    Each tree outputs its prediction (`step="answer"`) or a one-hot vote for its most probable
    class (`step="vote"`). `link` maps the weighted sum of these outputs to scores.
    """

    trees: list[Tree]
    weights: Array
    step: Literal["answer", "vote"] = "answer"
    link: Link = "mean"
    laplace: bool = False
    shrinkage: float = 0.0  # see `engine.tree.shrinkage`
    temperature: float = 1.0  # `weights` are the weights of the fit divided by this
    importances: Array | None = None  # of the features, if the fit measured them on held-out rows

    @classmethod
    def from_trees(cls, trees: list[Tree], **options: Any) -> Forest:
        """Create a forest in which every tree has weight 1."""
        return cls(trees, np.ones(len(trees)), **options)

    @property
    def uncalibrated_weights(self) -> Array:
        """The tree weights before the division by `temperature`."""
        return self.weights * self.temperature

    @cached_property
    def packed(self) -> PackedTrees:
        """The trees in the layout that the prediction kernels read."""
        node_arrays = [tree.nodes for tree in self.trees]
        ends = np.cumsum([len(nodes) for nodes in node_arrays])
        predictions = np.empty((ends[-1], self.trees[0].values.shape[1]))
        for tree, out in zip(self.trees, np.split(predictions, ends[:-1]), strict=True):
            tree_predictions = tree.compute_predictions(self.laplace)
            if self.shrinkage:
                shrink_predictions(tree.nodes, tree_predictions, self.shrinkage, out)
            else:
                out[:] = tree_predictions
        return pack_trees(node_arrays, predictions, self.weights, self.step == "vote")

    def sum_predictions(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the weighted sum of the trees' outputs (rows x outputs), before the link."""
        return sum_tree_predictions(self.packed, X_encoded, workers)

    def apply_link(self, totals: Array) -> Array:
        """Convert the result of `sum_predictions` to scores."""
        if self.link == "mean":
            return totals if (total_weight := self.weights.sum()) == 1 else totals / total_weight
        exponentials = np.exp(totals - totals.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def compute_scores(self, X_encoded: Array, workers: WorkerPool) -> Array:
        """Return the probabilities of the declared classes, or the means (rows x outputs)."""
        return self.apply_link(self.sum_predictions(X_encoded, workers))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "packed"}
