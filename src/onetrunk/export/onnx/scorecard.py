"""A scorecard's scores as ONNX operators: bin each feature, and look its bin up."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.export.onnx.boosting import add_boosted_trees
from onetrunk.export.onnx.graph import GraphBuilder
from onetrunk.export.scorecard_ir import ScorecardIR


def add_scorecard_scores(graph: GraphBuilder, ir: ScorecardIR, vectors: Mapping[int, str]) -> str:
    """Return the equivalent of `FittedModel.compute_scores`, given each used feature's vector."""
    card, row_count = ir.card, graph("Shape", ir.schema.columns[0].name)
    totals = graph("Expand", card.intercept, graph("Concat", row_count, [1], axis=0))
    masks = []
    for feature, bins, scores, line_masks in ir.tables:
        indices = _add_bins(graph, bins, vectors[feature])
        totals = graph("Add", totals, graph("Gather", scores, indices))
        if not line_masks.all():
            masks.append(graph("Gather", line_masks, indices))
    if masks:
        matches = graph.cast(reduce(partial(graph, "And"), masks), float)
        line_scores = np.array([line.scores for line in ir.compound_lines])
        totals = graph("Add", totals, graph("MatMul", matches, line_scores))
    if ir.boosted_trees:
        totals = add_boosted_trees(graph, ir.boosted_trees, vectors, totals)
    if not card.classes:
        return graph("Exp", totals) if card.link == "log" else totals
    if card.link == "logit":  # the softmax of 0 and the log odds
        totals = graph("Mul", totals, [0.0, 1.0])
    class_indicators = np.equal.outer(card.classes, range(len(ir.schema.targets[0].categories)))
    return graph("MatMul", graph("Softmax", totals, axis=1), class_indicators.astype(float))


def _add_bins(graph: GraphBuilder, bins: FeatureBins, vector: str) -> str:
    """Add the equivalent of `FeatureBins.assign`."""
    is_missing, missing_bin = graph("IsNaN", vector), bins.bin_count - 1
    if bins.thresholds is None:
        return graph.cast(graph("Where", is_missing, float(missing_bin), vector), int)
    thresholds = np.append(bins.thresholds, np.inf)
    is_within = graph("LessOrEqual", graph("Unsqueeze", vector, [1]), thresholds)
    indices = graph("ArgMax", graph.cast(is_within, np.int32), axis=1, keepdims=0)
    for index, value in enumerate(bins.values, bins.range_count):
        indices = graph("Where", graph("Equal", vector, value), index, indices)
    return graph("Where", is_missing, missing_bin, indices)
