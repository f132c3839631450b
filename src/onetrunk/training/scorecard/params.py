"""The resolved parameters of a scorecard's fit."""

from collections.abc import Mapping
from dataclasses import dataclass

from onetrunk.engine.tree.node_array import LEAF, allocate_nodes
from onetrunk.utils.typing import Array


@dataclass(frozen=True)
class ScorecardParams:
    """Columns are schema indices, and values are encoded."""

    trunk_size: int
    fixed_trunk: Array | None  # the result of `parse_trunk`
    max_lines: float
    max_interactions: float
    directions: Mapping[int, int]  # +1 or -1: the monotonic constraints on the raw score
    bin_edges: Mapping[int, list[float]]
    special_values: Mapping[int, list[float]]

    @property
    def fixed_splits(self) -> Array:
        """The inner nodes of `fixed_trunk`."""
        nodes = allocate_nodes(0) if self.fixed_trunk is None else self.fixed_trunk
        return nodes[nodes["kind"] != LEAF]
