"""Map the values of a feature to a few bins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from onetrunk.engine.jit.decorators import kernel
from onetrunk.utils.typing import Array

_TILE_ROWS = 1024


@dataclass(frozen=True, eq=False)
class FeatureBins:
    """The bins of one feature: ordered ranges, then single values, then the missing values.

    A numeric feature has ranges, and its single values are special codes outside their order.
    A categorical feature has no ranges, and its single values are consecutive codes. Any other code
    falls in the last bin.
    """

    thresholds: Array | None  # ascending; range i ends at, and includes, thresholds[i]
    values: Array  # ascending

    @classmethod
    def from_thresholds(
        cls, thresholds: Array | Sequence[float], special_values: Iterable[float] = ()
    ) -> FeatureBins:
        return cls(np.asarray(thresholds, np.float64), np.array(sorted(special_values), np.float64))

    @classmethod
    def from_categories(cls, category_count: int) -> FeatureBins:
        return cls(None, np.arange(category_count, dtype=np.float64))

    @property
    def range_count(self) -> int:
        return 0 if self.thresholds is None else len(self.thresholds) + 1

    @property
    def bin_count(self) -> int:
        return self.range_count + len(self.values) + 1

    @property
    def representatives(self) -> Array:
        """One value from each bin: of a range, the largest that is not a special value."""
        ends = np.empty(0) if self.thresholds is None else np.append(self.thresholds, np.inf)
        for value in self.values[::-1] if len(ends) else ():
            ends[ends == value] = np.nextafter(value, -np.inf)
        return np.concatenate([ends, self.values, [np.nan]])

    def assign(self, feature_values: Array) -> Array:
        """Return the bin of each of `feature_values`, as uint8 unless there are too many bins."""
        bins = np.empty(len(feature_values), np.min_scalar_type(self.bin_count - 1))
        if self.thresholds is None:
            if len(self.values) and (first := self.values[0]):
                feature_values = np.where(feature_values < first, np.nan, feature_values - first)
            return np.fmin(feature_values, len(self.values), out=bins, casting="unsafe")
        padded = np.full(1 << len(self.thresholds).bit_length(), np.inf)
        padded[: len(self.thresholds)] = self.thresholds + 0.0  # not -0.0
        feature_values = np.require(feature_values, None, ["C", "W"])
        _search_ranges(feature_values, padded, len(self.thresholds), self.bin_count - 1, bins)
        for index, value in enumerate(self.values, self.range_count):
            bins[feature_values == value] = index
        return bins


@kernel
def _search_ranges(
    feature_values: Array, thresholds: Array, last_range: int, missing_bin: int, out: Array
) -> None:
    """Binary search without branches. `thresholds` is padded with inf to a power of two."""
    for start in range(0, len(out), _TILE_ROWS):
        values, bins = feature_values[start : start + _TILE_ROWS], out[start:]
        for row in range(len(values)):
            bins[row] = 0
        step = len(thresholds) >> 1
        while step:  # One step for all rows, so that their loads overlap.
            probes = thresholds[step - 1 :]
            for row in range(len(values)):
                # The sign of a difference: LLVM would turn a comparison into a branch.
                bins[row] |= step & np.float64(probes[bins[row]] - values[row]).view(np.int64) >> 63
            step >>= 1
        for row in range(len(values)):
            bins[row] = missing_bin if np.isnan(values[row]) else min(bins[row], last_range)
