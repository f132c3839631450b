"""Bin a training table, and put it in an order that does not depend on the order given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onetrunk.data.schema import Column
from onetrunk.engine.histogram.binning import FeatureBins
from onetrunk.engine.histogram.hashing import extend_hashes, hash_feature
from onetrunk.engine.histogram.histogram import filter_rows
from onetrunk.utils.typing import Array

VALUE_SPACING = 0.3  # the weight of distances in values, beside those in quantiles


class BinnedColumn(NamedTuple):
    """One input column, binned."""

    column: Column
    feature_bins: FeatureBins
    bins: Array  # by row


class BinCondition(NamedTuple):
    """The condition that a feature's bin is set in `mask`."""

    feature: int
    mask: Array

    def negate(self) -> BinCondition:
        return BinCondition(self.feature, ~self.mask)


type Region = tuple[BinCondition, ...]


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """Distinct rows of bins, with their targets and weights. Constant columns are left out."""

    column_indices: list[int]  # each feature's index in the schema
    columns: list[Column]
    feature_bins: list[FeatureBins]
    bins: Array  # (features, rows)
    y: Array  # (outputs, rows)
    weights: Array  # a weight of 1 is the evidence of one row
    row_counts: Array  # the input rows that each row stands for

    @cached_property
    def rows(self) -> Array:
        return np.arange(len(self.weights), dtype=np.uint32)

    @cached_property
    def shapes(self) -> Array:
        """The numbers of ranges and of bins, by feature."""
        shapes = [(bins.range_count, bins.bin_count) for bins in self.feature_bins]
        return np.array(shapes, np.int64).reshape(-1, 2)

    @cached_property
    def bin_weights(self) -> list[Array]:
        pairs = zip(self.bins, self.feature_bins, strict=True)
        return [np.bincount(bins, self.weights, feature.bin_count) for bins, feature in pairs]

    @cached_property
    def spacings(self) -> list[Array]:
        """By feature, the distance of each range from the one before. They add up to 1."""
        return list(map(_compute_spacings, self.feature_bins, self.bin_weights, strict=True))

    def select_rows(self, region: Sequence[BinCondition], rows: Array | None = None) -> Array:
        """Return those of `rows`, by default all, that meet the conditions of `region`."""
        rows = self.rows if rows is None else rows
        for feature, mask in region:
            rows = filter_rows(self.bins[feature], mask, rows)
        return rows

    def select_smaller_side(
        self, condition: BinCondition, rows: Array
    ) -> tuple[BinCondition, Array]:
        """Return `condition` or its negation, whichever fewer of `rows` meet, and those rows."""
        inside = self.select_rows([condition], rows)
        if 2 * len(inside) <= len(rows):
            return condition, inside
        return condition.negate(), self.select_rows([condition.negate()], rows)

    def take_rows(self, rows: Array) -> BinnedTable:
        """Return a table of `rows`. Any range of rows is a sample, as their order is a hash's."""
        names = "bins", "y", "weights", "row_counts"
        return replace(self, **{name: getattr(self, name).take(rows, axis=-1) for name in names})


def _compute_spacings(feature_bins: FeatureBins, bin_weights: Array) -> Array:
    """Blend distances in quantiles with distances in values, which keep a linear effect linear."""
    if feature_bins.thresholds is None or not len(feature_bins.thresholds):
        return np.zeros(feature_bins.range_count)
    weights = bin_weights[: feature_bins.range_count]
    spacings = np.zeros((2, len(weights)))
    spacings[0, 1:] = weights[1:] + weights[:-1] + 1e-9
    spacings[1, 1:] = 1
    if len(weights) > 2:
        inner = np.diff(feature_bins.thresholds.clip(-1e300, 1e300)) + 1e-300
        widths = np.concatenate([inner[:1], inner, inner[-1:]])
        spacings[1, 1:] = widths[1:] + widths[:-1]
    return ([1 - VALUE_SPACING, VALUE_SPACING] / spacings.sum(axis=1)) @ spacings


def create_binned_table(
    columns: Sequence[BinnedColumn],
    y: Array,
    weights: Array,
    row_counts: Array,
    required_columns: Collection[int],
) -> BinnedTable:
    """Sort the columns and rows by hashes of their contents, and merge equal rows.

    Every later sum and tie then comes out the same for any order of the input.
    """
    hashes = np.zeros(len(weights), np.uint64)
    for output in y:
        extend_hashes(hashes, (output + 1.0).view(np.uint64))
    multipliers = np.rint(row_counts).astype(np.uint64)
    keys = [
        (hash_feature(hashes, bins, multipliers), column.name, index)
        for index, (column, _, bins) in enumerate(columns)
        if index in required_columns or bins.min() < bins.max()
    ]
    indices = [index for _, _, index in sorted(keys)]
    features = [columns[index] for index in indices]
    for feature in features:
        extend_hashes(hashes, feature.bins)
    order = hashes.argsort()
    starts = np.flatnonzero(np.concatenate([[True], np.diff(hashes[order]) != 0]))
    distinct_rows = order[starts]
    dtype = np.result_type(np.uint8, *{feature.bins.dtype for feature in features})
    bins = np.empty((len(features), len(starts)), dtype)
    for index, feature in enumerate(features):
        bins[index] = feature.bins.take(distinct_rows)
    # Rounding to float32 hides the order in which equal rows were added.
    weights = np.add.reduceat(weights[order], starts).astype(np.float32).astype(np.float64)
    return BinnedTable(
        indices,
        [feature.column for feature in features],
        [feature.feature_bins for feature in features],
        bins,
        y.take(distinct_rows, axis=1),
        weights,
        np.add.reduceat(row_counts[order], starts),
    )
