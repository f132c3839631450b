"""Export a model as an ONNX graph in double precision."""

from itertools import count
from typing import TYPE_CHECKING, assert_never

import numpy as np
from numpy.typing import DTypeLike

import onetrunk
from onetrunk.engine.tree.node_array import ARGMAX_TOLERANCE
from onetrunk.estimators.base import TabularEstimator
from onetrunk.exceptions import ParameterError
from onetrunk.export.ir import ModelIR, OutputSpec, check_size_limit, get_exportable_model
from onetrunk.export.onnx.graph import ML_DOMAIN, GraphBuilder, Shape
from onetrunk.export.onnx.inputs import add_encoded_column
from onetrunk.export.onnx.scorecard import add_scorecard_scores
from onetrunk.export.onnx.trees import add_tree_predictions
from onetrunk.export.scorecard_ir import ScorecardIR, convert_model
from onetrunk.io.column_names import make_unique_name
from onetrunk.model.decision_rule import CUTOFF_TOLERANCE, DecisionRule

if TYPE_CHECKING:
    from onnx import ModelProto

_MAX_BYTES = 2_000_000_000  # a protocol buffer is limited to 2 GiB
_MAX_BYTES_PER_NODE = 150  # excluding the node's prediction
_OPSETS = {"": 21, ML_DOMAIN: 5}
_ROW_DIMENSION = "rows"


def to_onnx(model: TabularEstimator) -> "ModelProto":  # noqa: UP037 (for inspect.signature)
    """Export a fitted estimator as an ONNX graph in double precision.

    This requires the `onnx` extra.

    Parameters
    ----------
    model : estimator
        A fitted onetrunk estimator for tabular data.

    Returns
    -------
    onnx.ModelProto
        A graph with one input vector per column, named after the column. Categories are strings,
        with "" for a missing value. Other columns are doubles, with NaN for a missing value and
        dates in seconds since 1970 (UTC). The outputs are `label` and `probabilities`, or
        `prediction` for a numeric target. With several targets, each name ends in `_<target>`.
        `make_onnx_feed` converts a table to the inputs.

    Examples
    --------
    >>> import pandas as pd
    >>> from onetrunk import C45Classifier, to_onnx
    >>> X = pd.DataFrame({"age": [20, 25, 30, 40, 45, 50]})
    >>> graph = to_onnx(C45Classifier().fit(X, ["no"] * 3 + ["yes"] * 3)).graph
    >>> [tensor.name for tensor in graph.input], [tensor.name for tensor in graph.output]
    (['age'], ['label', 'probabilities'])
    """
    return _build_model(convert_model(get_exportable_model(model)), type(model).__name__)


def _build_model(ir: ModelIR | ScorecardIR, graph_name: str) -> ModelProto:
    used_names = set(ir.schema.names)
    graph = GraphBuilder(name for number in count() if (name := f"_{number}") not in used_names)
    for column in ir.schema.columns:
        if not column.name:
            raise ParameterError("an ONNX input needs a name: name every column and refit")
        graph.add_input(object if column.has_categories else float, [_ROW_DIMENSION], column.name)
    if isinstance(ir, ScorecardIR):
        if ir.boosted_trees:
            _check_node_count(ir.boosted_trees.node_count, 1)
        scores = add_scorecard_scores(graph, ir, _add_used_columns(graph, ir))
    else:
        scores = _add_tree_scores(graph, ir)
    for spec in ir.output_specs:
        for name, tensor, dtype, shape in _add_results(graph, spec, scores):
            name = make_unique_name(name, used_names) if name in used_names else name
            used_names.add(name)
            graph.add_output(tensor, dtype, shape, name)
    return graph.onnx.helper.make_model_gen_version(
        graph.build_graph(graph_name),
        opset_imports=[graph.onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="onetrunk",
        producer_version=onetrunk.__version__,
    )


def _add_used_columns(graph: GraphBuilder, ir: ModelIR | ScorecardIR) -> dict[int, str]:
    """Return the encoded vector of each used feature."""
    return {
        index: add_encoded_column(graph, ir.schema.columns[index]) for index in ir.used_features
    }


def _check_node_count(node_count: int, values_per_node: int) -> None:
    size = node_count * (8 * values_per_node + _MAX_BYTES_PER_NODE)
    check_size_limit(size, _MAX_BYTES, "bytes", "ONNX", "the saved model with 'onetrunk predict'")


def _add_tree_scores(graph: GraphBuilder, ir: ModelIR) -> str:
    _check_node_count(*ir.predictions.shape)
    vectors = [*_add_used_columns(graph, ir).values()]
    vectors = vectors or [graph("Expand", 0.0, graph("Shape", ir.schema.columns[0].name))]
    stacked = graph("Concat", *(graph("Unsqueeze", vector, [0]) for vector in vectors), axis=0)
    predictions = add_tree_predictions(graph, ir, graph("Transpose", stacked))
    return _add_link(graph, ir, _add_weighted_sum(graph, ir, predictions))


def _add_argmax(graph: GraphBuilder, scores: str, axis: int) -> str:
    """Add the equivalent of `argmax_with_tolerance` along `axis`."""
    differences = graph("Sub", graph("ReduceMax", scores, [axis]), scores)
    is_max = graph("LessOrEqual", differences, ARGMAX_TOLERANCE)
    return graph("ArgMax", graph.cast(is_max, np.int32), axis=axis, keepdims=0)


def _add_weighted_sum(graph: GraphBuilder, ir: ModelIR, predictions: str) -> str:
    """Reduce rows x trees x outputs to the weighted sum of the trees' predictions or votes."""
    if ir.is_voting:
        votes = graph("Unsqueeze", _add_argmax(graph, predictions, axis=2), [2])
        predictions = graph.cast(graph("Equal", votes, np.arange(ir.output_count)), float)
    return graph("Squeeze", graph("MatMul", np.array([ir.tree_weights], float), predictions), [1])


def _add_link(graph: GraphBuilder, ir: ModelIR, totals: str) -> str:
    """Convert `totals` (rows x outputs) to scores."""
    match ir.link:
        case "mean":
            return graph("Div", totals, float(sum(ir.tree_weights)))
        case "softmax":
            return graph("Softmax", totals, axis=1)
        case link:
            assert_never(link)


def _add_results(
    graph: GraphBuilder, spec: OutputSpec, scores: str
) -> list[tuple[str, str, DTypeLike, Shape]]:
    """Return the name, tensor, dtype and shape of each graph output of one target."""
    rule, outputs = spec.decision_rule, spec.output_indices
    if rule is None:
        means = graph("Gather", scores, outputs.start, axis=1)
        return [(f"prediction{spec.suffix}", means, float, [_ROW_DIMENSION])]
    scores = graph("Slice", scores, [outputs.start], [outputs.stop], [1])
    scaled = graph("Mul", scores, rule.class_scale)
    probabilities = graph("Div", scaled, graph("ReduceSum", scaled, [1]))
    labels = np.array(spec.labels, object if isinstance(spec.labels[0], str) else None)
    predictions = graph("Gather", labels, _select_classes(graph, rule, scores, probabilities))
    ordered = graph("Gather", probabilities, spec.class_order, axis=1)
    return [
        (f"label{spec.suffix}", predictions, labels.dtype, [_ROW_DIMENSION]),
        (f"probabilities{spec.suffix}", ordered, float, [_ROW_DIMENSION, len(spec.class_order)]),
    ]


def _select_classes(
    graph: GraphBuilder, rule: DecisionRule, scores: str, probabilities: str
) -> str:
    """Add the equivalent of `DecisionRule.select_classes`."""
    present, positive = rule.present_classes, rule.positive
    if rule.cutoff is None or positive is None:
        present_scores = graph("Gather", scores, present, axis=1)
        return graph("Gather", present, _add_argmax(graph, present_scores, axis=1))
    positive_probabilities = graph("Gather", probabilities, positive, axis=1)
    is_positive = graph("GreaterOrEqual", positive_probabilities, rule.cutoff - CUTOFF_TOLERANCE)
    return graph("Where", is_positive, positive, present[present != positive][0])
