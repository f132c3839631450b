"""Convert trees and forests to documents and back."""

import math
import sys

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.tree.node_array import allocate_nodes
from onetrunk.engine.tree.topology import concatenate_records
from onetrunk.model.forest import Forest
from onetrunk.model.serialization.document import (
    NUMBER,
    Document,
    get_array,
    get_value,
    require,
)
from onetrunk.model.serialization.tree_validation import (
    compute_first_children,
    validate_splits,
    validate_weights,
)
from onetrunk.model.tree import Tree
from onetrunk.utils.typing import Array

# File key -> field of `NODE`.
_NODE_FIELDS = {
    "kind": "kind",
    "feature": "feature",
    "threshold": "threshold",
    "gap_branch": "missing_branch",
    "n_children": "child_count",
    "branch": "branch",
    "size": "weight",
    "share": "missing_fraction",
    "order": "expansion_order",
}
_DEFAULT_NODE, _ZERO = allocate_nodes(1)[0], np.float64(0)
_MIN_SAVED_BYTES = 16_384  # by the sparse form of an array

# Fields of `Forest` that are stored only if they differ from these values.
_FOREST_DEFAULTS: Document = {"shrinkage": 0.0, "temperature": 1.0, "importances": None}


def _array_to_document(array: Array, default: np.generic) -> Document | Array:
    """Return the entries that differ from `default` and a bit mask, or `array` if that is small."""
    mask = array != default
    if array.nbytes - np.count_nonzero(mask) * array.itemsize - mask.size / 8 < _MIN_SAVED_BYTES:
        return array
    return {"mask": np.packbits(mask), "entries": array[mask]}


def _get_node_array(document: Document, key: str, default: np.generic, *shape: int) -> Array:
    """Return `document[key]`, a result of `_array_to_document`, as an array of `shape`."""
    sparse = get_value(document, key, dict | np.ndarray)
    if not isinstance(sparse, dict):
        return get_array(document, key, default.dtype, *shape)
    size = math.prod(shape)
    mask = np.unpackbits(get_array(sparse, "mask", np.uint8, (size + 7) // 8), count=size)
    array = np.full(size, default)
    array[mask.view(bool)] = get_array(
        sparse, "entries", default.dtype, int(np.count_nonzero(mask))
    )
    return array.reshape(shape)


def _get_node_fields(has_row_counts: bool) -> dict[str, str]:
    """Return the stored fields. Only shrinkage reads the row counts."""
    return _NODE_FIELDS | ({"rows": "row_count"} if has_row_counts else {})


def trees_to_document(trees: list[Tree], has_row_counts: bool = False) -> Document:
    """Return the document of `trees`, whose nodes are concatenated."""
    nodes = concatenate_records([tree.nodes for tree in trees])
    document: Document = {
        key: _array_to_document(nodes[field], _DEFAULT_NODE[field])
        for key, field in _get_node_fields(has_row_counts).items()
    }
    document["lengths"] = np.array([len(tree.nodes) for tree in trees], np.int64)
    document["values"] = _array_to_document(np.concatenate([tree.values for tree in trees]), _ZERO)
    if trees[0].kept is not None:
        document["kept"] = np.concatenate([np.asarray(tree.kept) for tree in trees])
    if any(tree.reported_thresholds is not None for tree in trees):
        thresholds = np.concatenate([tree.thresholds for tree in trees])
        document["reported"] = _array_to_document(thresholds, _ZERO)
    return document


def trees_from_document(document: Document, schema: Schema) -> list[Tree]:
    """Return the validated trees in `document`."""
    lengths = get_array(document, "lengths", np.int64, None)
    require(len(lengths) and lengths.min() >= 1, "tree lengths")
    node_count = sum(lengths.tolist())
    values = _get_node_array(document, "values", _ZERO, node_count, schema.output_slices[-1].stop)
    preserved = get_array(document, "kept", float, node_count) if "kept" in document else None
    require(preserved is None or ((preserved >= 0) & (preserved <= 1)).all(), "'kept'")

    nodes, root_indices = allocate_nodes(node_count), np.cumsum(lengths) - lengths
    fields = {
        field: _get_node_array(document, key, _DEFAULT_NODE[field], node_count)
        for key, field in _get_node_fields("rows" in document).items()
    }
    validate_splits(fields, schema)
    reported = None
    if "reported" in document:
        reported = _get_node_array(document, "reported", _ZERO, node_count)
        validate_splits(fields | {"threshold": reported}, schema)
    validate_weights(fields, values, root_indices, schema)
    fields["first_child"] = compute_first_children(fields, root_indices, lengths, schema)
    for field, array in fields.items():
        nodes[field] = array
    return [
        Tree(
            nodes[span],
            values[span],
            schema,
            None if preserved is None else preserved[span],
            reported_thresholds=None if reported is None else reported[span],
        )
        for span in map(slice, root_indices, root_indices + lengths, strict=True)
    ]


def forest_to_document(forest: Forest) -> Document:
    """Return the document of `forest`."""
    return {
        "trees": trees_to_document(forest.trees, has_row_counts=forest.shrinkage > 0),
        "weights": forest.weights,
        "step": forest.step,
        "link": forest.link,
        "laplace": bool(forest.laplace),
    } | {
        name: getattr(forest, name)
        for name, default in _FOREST_DEFAULTS.items()
        if not np.array_equal(getattr(forest, name), default)
    }


def forest_from_document(document: Document, schema: Schema) -> Forest:
    """Return the validated forest in `document`."""
    trees = trees_from_document(get_value(document, "trees", dict), schema)
    weights = get_array(document, "weights", float, len(trees))
    require(np.isfinite(weights).all() and weights.min() > 0, "tree weights")
    step, link = get_value(document, "step", str), get_value(document, "link", str)
    require(step in ("answer", "vote"), f"step {step!r}")
    require(link in ("mean", "softmax"), f"link {link!r}")
    document = _FOREST_DEFAULTS | document
    shrinkage, temperature = (get_value(document, k, NUMBER) for k in ("shrinkage", "temperature"))
    require(0 <= shrinkage <= sys.float_info.max, f"shrinkage {shrinkage}")
    require(0 < temperature <= sys.float_info.max, f"temperature {temperature}")
    importances = None
    if document["importances"] is not None:
        importances = get_array(document, "importances", float, len(schema.columns))
        require(((importances >= 0) & (importances <= 1)).all(), "'importances'")
    laplace = get_value(document, "laplace", bool)
    return Forest(
        trees, weights, step, link, laplace, float(shrinkage), float(temperature), importances
    )
