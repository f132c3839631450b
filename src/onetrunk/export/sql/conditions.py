"""Readable SQL for rule lists and trunk segments, over the columns of `add_named_inputs`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from onetrunk.export.ir import SegmentNode
from onetrunk.model.conditions import Condition
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import format_membership, join_operands


class ConditionWriter:
    """Formats conditions on the columns that `names` gives by feature."""

    def __init__(self, dialect: Dialect, names: Mapping[int, str]) -> None:
        self.dialect, self.names = dialect, names

    def format_rule_index(self, rules: Sequence[Sequence[Condition]]) -> str:
        """Return the SQL equivalent of `RuleList.match_rows`, given each rule's conditions."""
        predicates = (join_operands(" AND ", [*map(self._format_predicate, r)]) for r in rules)
        clauses = "".join(f"\n    WHEN {sql} THEN {index}" for index, sql in enumerate(predicates))
        return f"CASE{clauses}\n    ELSE {len(rules)} END" if clauses else "0"

    def format_segment_case(
        self, node: SegmentNode, format_result: Callable[[SegmentNode], str], depth: int = 0
    ) -> str:
        """Return a nested CASE that evaluates to `format_result` of the node where a row ends."""
        indent, default = "\n" + "  " * (depth + 1), format_result(node)
        clauses = [
            f"{indent}  WHEN {self._format_predicate(condition)} THEN {result}"
            for condition, child in node.branches
            if (result := self.format_segment_case(child, format_result, depth + 1)) != default
        ]
        return f"CASE{''.join(clauses)}{indent}  ELSE {default}{indent}END" if clauses else default

    def _format_predicate(self, condition: Condition) -> str:
        """Return a predicate that is true for exactly the values that satisfy `condition`."""
        column, name = condition.column, self.names[condition.feature]
        if condition.operator in ("is missing", "is known"):
            return (
                f"{name} IS NULL" if condition.operator == "is missing" else f"{name} IS NOT NULL"
            )
        if column.has_categories:
            codes = np.flatnonzero(
                condition.match_values(np.arange(column.code_count, dtype=float))
            )
            literals = [self.dialect.format_string(column.labels[code]) for code in codes]
            predicate = format_membership(name, literals) if literals else "1 = 0"
        else:
            threshold = self.dialect.format_value(column, condition.operand)
            predicate = f"{name} {condition.operator} {threshold}"
        return f"({predicate} OR {name} IS NULL)" if condition.or_missing else predicate
