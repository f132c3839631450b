"""A scorecard's trunk during the fit: splits over bins, and their conversion to a `Tree`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.engine.tree.node_array import (
    ALL_BRANCHES,
    EQUALS,
    LEAF,
    MULTIWAY,
    NON_MISSING,
    THRESHOLD,
    allocate_nodes,
)
from onetrunk.model.tree import Tree
from onetrunk.training.scorecard.binned_table import BinCondition, BinnedTable, Region
from onetrunk.utils.typing import Array


class Split(NamedTuple):
    """The fields of a tree node's binary split, with a feature of the binned table."""

    kind: int
    feature: int
    threshold: float
    missing_branch: int  # ALL_BRANCHES stands for the larger side

    def assign_branches(self, table: BinnedTable) -> Array:
        """Return the branch of each bin."""
        values = table.feature_bins[self.feature].representatives
        branches = values != self.threshold if self.kind == EQUALS else values > self.threshold
        return np.append(branches[:-1] & (self.kind != NON_MISSING), self.missing_branch)

    @classmethod
    def from_condition(cls, table: BinnedTable, condition: BinCondition) -> Split | None:
        """Return the split of which `condition` is one side, or None if no node can state it."""
        feature, mask = condition
        bins, has_rows = table.feature_bins[feature], table.bin_weights[feature] > 0
        if bins.thresholds is not None:
            is_first_side = mask == mask[0]
            count = np.count_nonzero(is_first_side[: bins.range_count])
            kind, index = (THRESHOLD, count - 1) if count < bins.range_count else (NON_MISSING, 0)
        else:
            sides = [np.flatnonzero((side & has_rows)[:-1]) for side in (mask, ~mask)]
            category_count = len(table.columns[feature].categories)
            singles = [side[0] for side in sides if len(side) == 1 and side[0] < category_count]
            if not singles and all(map(len, sides)):
                return None
            kind, index = (EQUALS, min(singles)) if all(map(len, sides)) else (NON_MISSING, 0)
            is_first_side = mask == mask[index]
        if kind == NON_MISSING:
            return cls(kind, feature, 0.0, 1)
        missing_branch = int(not is_first_side[-1]) if has_rows[-1] else ALL_BRANCHES
        operands = bins.values if bins.thresholds is None else bins.thresholds
        return cls(kind, feature, float(operands[index]), missing_branch)


@dataclass(eq=False)
class TrunkNode:
    """A node and its subtree. The effects of a node share its `region` object."""

    region: Region = ()
    split: Split | None = None
    children: list[TrunkNode] = field(default_factory=list)

    def walk(self) -> Iterator[TrunkNode]:
        """Yield this node and those below it, depth first."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children)

    @property
    def leaves(self) -> list[TrunkNode]:
        return [node for node in self.walk() if not node.children]

    def apply_split(self, table: BinnedTable, split: Split) -> None:
        """Give this leaf a child for each branch of `split`."""
        if split.missing_branch == ALL_BRANCHES:
            rows = table.select_rows(self.region)
            row_branches = split.assign_branches(table)[table.bins[split.feature, rows]]
            weights = [table.weights[rows] @ (row_branches == branch) for branch in (0, 1)]
            split = split._replace(missing_branch=int(weights[1] > weights[0]))
        branches = split.assign_branches(table)
        self.split = split
        self.children = [
            TrunkNode((*self.region, BinCondition(split.feature, branches == branch)))
            for branch in (0, 1)
        ]


def create_fixed_trunk(table: BinnedTable, fixed_nodes: Array) -> TrunkNode:
    """Return the trunk of `fixed_nodes`, which list every branch breadth first."""
    queue = [root := TrunkNode()]
    for node, record in zip(queue, fixed_nodes, strict=True):  # The queue grows meanwhile.
        if record["kind"] == LEAF:
            continue
        feature, missing_branch = (
            table.column_indices.index(record["feature"]),
            int(record["missing_branch"]),
        )
        if record["kind"] == MULTIWAY:
            queue += _split_by_category(table, node, feature, missing_branch != ALL_BRANCHES)
        else:
            threshold = float(record["threshold"])
            node.apply_split(table, Split(int(record["kind"]), feature, threshold, missing_branch))
            queue += node.children
    return root


def _split_by_category(
    table: BinnedTable, node: TrunkNode, feature: int, has_missing_branch: bool
) -> list[TrunkNode]:
    """Split off one category at a time. Return the named categories' nodes, then any missing one.

    Unlike one multiway split, this gives "other" a segment, and missing values an existing side.
    """
    column, branches = table.columns[feature], []
    for code in range(column.code_count - 1):
        node.apply_split(
            table, Split(EQUALS, feature, code, 1 if has_missing_branch else ALL_BRANCHES)
        )
        named, node = node.children
        branches.append(named)
    if not has_missing_branch:
        return [*branches, node][: len(column.categories)]
    node.apply_split(table, Split(NON_MISSING, feature, 0.0, 1))
    return [*[*branches, node.children[0]][: len(column.categories)], node.children[1]]


def convert_trunk(root: TrunkNode, table: BinnedTable, y: Array, schema: Schema) -> Tree:
    """Return the trunk as a tree. `y` has a row for each declared class, or for a number."""
    queue = [root]
    for node in queue:  # The queue grows meanwhile.
        queue += node.children
    nodes, values, next_child = allocate_nodes(len(queue)), np.zeros((len(queue), len(y))), 1
    nodes["missing_fraction"][0] = 1
    for index, node in enumerate(queue):
        rows, record = table.select_rows(node.region), nodes[index]
        record["weight"] = table.row_counts[rows].sum()
        if len(rows):
            values[index] = np.average(y[:, rows], axis=1, weights=table.weights[rows])
        if node.split:
            record["kind"], feature, record["threshold"], record["missing_branch"] = node.split
            record["feature"] = table.column_indices[feature]
            record["first_child"], record["child_count"] = next_child, len(node.children)
            nodes["branch"][next_child:][: len(node.children)] = range(len(node.children))
            next_child += len(node.children)
    if schema.targets[0].has_categories:
        values *= nodes["weight"][:, None]
    return Tree(nodes, values, schema)
