"""Convert the predictor of trunk boosting to a document and back.

The file has the splits, the leaves and the mask bits of all trees end to end, without the padding
of `TreeArrays`. Kernels check no bounds, so the loader validates every index.
"""

import math
from collections.abc import Sequence

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.boosting.tree_format import MAX_BINS, NO_MASK, SPLIT, TreeArrays
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.boosting.trees import BoostedTrees, TreeFeature
from onetrunk.model.serialization.document import (
    Document,
    get_array,
    get_index,
    get_list,
    get_value,
    require,
)
from onetrunk.model.serialization.scorecard import scorecard_from_document, scorecard_to_document
from onetrunk.utils.typing import Array

_SPLIT_FIELDS = ("feature", "leaf", "first_bin", "last_bin")


def boosting_to_document(model: BoostedModel) -> Document:
    """Return the document of `model`."""
    return {
        "scorecard": scorecard_to_document(model.scorecard),
        "scorecard_weight": float(model.scorecard_weight),
        "scorecard_share": model.scorecard_share,
        "importances": model.importances,
        "intercept": model.trees.intercept,
        "features": list(map(_feature_to_document, model.trees.features)),
        "trees": _trees_to_document(model.trees),
    }


def boosting_from_document(document: Document, schema: Schema) -> BoostedModel:
    """Return the validated model in `document`."""
    card = scorecard_from_document(get_value(document, "scorecard", dict), schema)
    weight = get_value(document, "scorecard_weight", float)
    require(0 <= weight <= 1, f"scorecard weight {weight}")
    share = get_value(document, "scorecard_share", float)
    require(-math.inf < share <= 1, f"scorecard share {share}")
    importances = _get_finite_array(document, "importances", len(schema.columns))
    intercept = _get_finite_array(document, "intercept", len(card.intercept))
    features = [_feature_from_document(f, schema) for f in get_list(document, "features", dict)]
    arrays = _trees_from_document(get_value(document, "trees", dict), features)
    require(len(arrays.split_counts) % len(intercept) == 0, "tree count")
    trees = BoostedTrees(tuple(features), arrays, intercept)
    return BoostedModel(card, weight, trees, share, importances)


def _get_finite_array(document: Document, key: str, length: int) -> Array:
    array = get_array(document, key, float, length)
    require(np.isfinite(array).all(), repr(key))
    return array


def _feature_to_document(feature: TreeFeature) -> Document:
    column_index, _, bins = feature
    if bins.thresholds is None:
        return {"column": column_index, "codes": bins.values[[0, -1]].astype(int).tolist()}
    return {"column": column_index, "thresholds": bins.thresholds}


def _feature_from_document(document: Document, schema: Schema) -> TreeFeature:
    column_index = get_index(document, "column", len(schema.columns))
    column = schema.columns[column_index]
    subject = f"bins of {column.name!r}"
    if column.kind == "categorical":
        ends = get_list(document, "codes", int)
        require(len(ends) == 2 and 0 <= ends[0] <= ends[1] < column.code_count, subject)
        bins = FeatureBins(None, np.arange(ends[0], ends[1] + 1, dtype=np.float64))
    else:
        thresholds = get_array(document, "thresholds", float, None)
        require(np.isfinite(thresholds).all() and (thresholds[:-1] < thresholds[1:]).all(), subject)
        bins = FeatureBins.from_thresholds(thresholds)
    require(bins.bin_count <= MAX_BINS, subject)
    return TreeFeature(column_index, column, bins)


def _flag_prefixes(lengths: Array, width: int) -> Array:
    """Return a matrix of `width` columns whose row `i` starts with `lengths[i]` true values."""
    return np.arange(width) < lengths[:, None]


def _count_bins(features: Sequence[TreeFeature]) -> Array:
    return np.array([feature.bins.bin_count for feature in features], np.int64)


def _trees_to_document(trees: BoostedTrees) -> Document:
    arrays, split_counts = trees.arrays, trees.arrays.split_counts
    splits = arrays.splits[_flag_prefixes(split_counts, arrays.splits.shape[1])]
    is_leaf = _flag_prefixes(split_counts + 1, arrays.leaf_values.shape[1])
    has_mask = splits["mask"] != NO_MASK
    is_bin = _flag_prefixes(_count_bins(trees.features)[splits["feature"][has_mask]], MAX_BINS)
    return {field: splits[field] for field in _SPLIT_FIELDS} | {
        "split_counts": split_counts.astype(np.uint8),
        "mask_bits": np.packbits(arrays.masks[splits["mask"][has_mask]][is_bin]),
        "leaf_values": arrays.leaf_values[is_leaf],
        "leaf_weights": arrays.leaf_weights[is_leaf],
    }


def _trees_from_document(document: Document, features: Sequence[TreeFeature]) -> TreeArrays:
    split_counts = get_array(document, "split_counts", np.uint8, None).astype(np.int64)
    require(len(split_counts), "'split_counts'")
    split_count = int(split_counts.sum())
    fields = {key: get_array(document, key, SPLIT[key], split_count) for key in _SPLIT_FIELDS}
    require(((fields["feature"] >= 0) & (fields["feature"] < len(features))).all(), "feature index")
    is_leaf = _flag_prefixes(split_counts + 1, int(split_counts.max()) + 1)
    is_split = is_leaf[:, 1:]
    require((fields["leaf"] <= is_split.nonzero()[1]).all(), "leaf index")

    has_mask = np.array([f.bins.thresholds is None for f in features], bool)[fields["feature"]]
    fields["mask"] = np.where(has_mask, has_mask.cumsum() - 1, NO_MASK)
    first_bins, last_bins = fields["first_bin"][~has_mask], fields["last_bin"][~has_mask]
    missing_bins = _count_bins(features)[fields["feature"][~has_mask]] - 1
    require(((first_bins > 0) & (first_bins <= last_bins)).all(), "'first_bin'")
    require(np.isin(missing_bins - last_bins, (0, 1)).all(), "'last_bin'")

    splits = np.zeros(is_split.shape, SPLIT)
    leaf_values, leaf_weights = np.zeros(is_leaf.shape), np.zeros(is_leaf.shape)
    for field, values in fields.items():
        splits[field][is_split] = values
    for key, array in ("leaf_values", leaf_values), ("leaf_weights", leaf_weights):
        array[is_leaf] = _get_finite_array(document, key, split_count + len(split_counts))
    require(leaf_weights.min() >= 0, "'leaf_weights'")
    masks = _unpack_masks(document, features, fields["feature"][has_mask])
    return TreeArrays(splits, split_counts, leaf_values, leaf_weights, masks)


def _unpack_masks(document: Document, features: Sequence[TreeFeature], indices: Array) -> Array:
    """Return a mask for each of `indices` into `features`."""
    bin_counts = _count_bins(features)[indices]
    bit_count = int(bin_counts.sum())
    bits = get_array(document, "mask_bits", np.uint8, math.ceil(bit_count / 8))
    masks = np.zeros((len(bin_counts), MAX_BINS), bool)
    masks[_flag_prefixes(bin_counts, MAX_BINS)] = np.unpackbits(bits, count=bit_count)
    # If a feature has only some of its column's categories, its last bin has the others too.
    is_partial = np.array([f.column.code_count for f in features])[indices] >= bin_counts
    require(not masks[is_partial, bin_counts[is_partial] - 1].any(), "'mask_bits'")
    return masks
