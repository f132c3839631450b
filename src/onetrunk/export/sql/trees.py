"""One output of one tree as a SQL expression over the encoded features `x0`, `x1` and so on.

The single-path form is valid for rows in which no missing value takes several branches. The
weighted form sums over every branch that a row reaches, and is valid for any row. The nesting
depth of both forms is bounded, whatever the depth of the tree.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from onetrunk.data.schema import Schema
from onetrunk.export.split_nodes import SplitNode, TreeIR
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import join_operands

_NEGATED_OPERATORS = {"<=": ">", ">": "<=", "=": "<>", "<>": "="}


class _Expression(NamedTuple):
    """The SQL of a subtree whose value is not constant, and its CASE nesting depth."""

    sql: str
    depth: int


type _Value = float | _Expression


def _get_depth(value: _Value) -> int:
    return value.depth if isinstance(value, _Expression) else 0


def _get_comparison(split: SplitNode, branch: int) -> tuple[str, float]:
    """Return the operator and operand of `branch`, unless it is a multiway split's default."""
    operator = "<=" if split.is_threshold else "="
    if branch < len(split.values):
        return operator, split.values[branch]
    return _NEGATED_OPERATORS[operator], split.values[0]


def _resolve_references(
    references: list[int], split_values: list[_Value], leaf_values: Sequence[float]
) -> list[_Value]:
    """Look up `references`, which are encoded like `SplitNode.children`."""
    return [split_values[index] if index >= 0 else leaf_values[~index] for index in references]


class TreeWriter:
    """Formats trees over one schema. `leaf_values` has a value per row of `ModelIR.predictions`."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        self._columns, self._max_case_depth = schema.columns, dialect.max_case_depth
        self._format_double = cache(dialect.format_double)
        self._format_threshold = cache(dialect.format_threshold)

    def format_single_path(self, tree: TreeIR, leaf_values: Sequence[float]) -> str:
        """Return the single-path form, or the weighted form if that would be nested too deeply."""
        split_values: list[_Value] = []  # each `sql` is the body of a CASE
        for split in tree.splits:
            children = _resolve_references(split.children, split_values, leaf_values)
            split_values.append(self._build_case_body(split, children))
        (root,) = _resolve_references([tree.root], split_values, leaf_values)
        if _get_depth(root) > self._max_case_depth:
            return self.format_weighted(tree, leaf_values)
        return self._format_case(root)

    def format_weighted(self, tree: TreeIR, leaf_values: Sequence[float]) -> str:
        """Return the weighted form."""
        max_depth = self._max_case_depth - 2  # a guard adds a level, and sums use parser stack too
        split_values: list[_Value] = []
        hoisted: dict[int, str] = {}  # subtrees at `max_depth`, which become top-level terms
        for index, split in enumerate(tree.splits):
            children = _resolve_references(split.children, split_values, leaf_values)
            value = self._build_weighted_sum(split, children)
            if _get_depth(value) == max_depth and index != tree.root:
                hoisted[index], value = self._format_value(value), 0.0
            split_values.append(value)
        (root,) = _resolve_references([tree.root], split_values, leaf_values)
        terms = [self._format_value(root)]
        if hoisted:
            parent_edges = {
                child: (parent, branch)
                for parent, split in enumerate(tree.splits)
                for branch, child in enumerate(split.children)
            }
            for index, sql in hoisted.items():
                path = []
                while index != tree.root:
                    index, branch = parent_edges[index]
                    path.append((tree.splits[index], branch))
                terms.append(self._format_guarded(path, sql))
        return join_operands(" + ", terms)

    def _format_value(self, value: _Value) -> str:
        return value.sql if isinstance(value, _Expression) else self._format_double(value)

    def _format_case(self, body: _Value) -> str:
        if isinstance(body, _Expression):
            return f"CASE {body.sql} END"
        return self._format_double(body)

    def _format_comparison(self, feature: int, operator: str, value: float) -> str:
        if category_count := self._columns[feature].code_count:
            value = min(value, category_count) // 1
        return f"x{feature}{operator}{self._format_threshold(value)}"

    def _build_case_body(self, split: SplitNode, children: list[_Value]) -> _Value:
        """Return the WHEN and ELSE clauses of `split`, or a constant if all children are equal.

        The deepest child continues its parent's CASE, so nesting is logarithmic in the tree size.
        """
        deepest = max(reversed(range(len(children))), key=lambda i: _get_depth(children[i]))
        default, missing_branch, clauses = children[deepest], split.missing_branch, []
        depth = max(1, _get_depth(default))
        for branch, child in enumerate(children):
            if branch == deepest or (child == default and not isinstance(default, _Expression)):
                continue
            if branch == len(split.values) > 1:  # the default branch of a multiway split
                predicate = self._format_comparison(split.feature, "<>", split.values[deepest])
            else:
                predicate = self._format_comparison(split.feature, *_get_comparison(split, branch))
            if branch == missing_branch:
                predicate += f" OR x{split.feature} IS NULL"
            clauses.append(f"WHEN {predicate} THEN {self._format_case(child)}")
            depth = max(depth, _get_depth(child) + 1)
        if not clauses:
            return default
        prefix = "" if isinstance(default, _Expression) else "ELSE "
        return _Expression(" ".join([*clauses, prefix + self._format_value(default)]), depth)

    def _build_weighted_sum(self, split: SplitNode, children: list[_Value]) -> _Value:
        """Return a guarded term for each non-constant child, plus one CASE for the constants."""
        constants = [0.0 if isinstance(child, _Expression) else child for child in children]
        terms = [
            self._format_guarded([(split, branch)], child.sql)
            for branch, child in enumerate(children)
            if isinstance(child, _Expression)
        ]
        if any(constants):
            pairs = zip(split.missing_fractions, constants, strict=True)
            weighted_mean = sum(fraction * constant for fraction, constant in pairs)
            clauses = [f"WHEN x{split.feature} IS NULL THEN {self._format_double(weighted_mean)}"]
            clauses += [
                f"WHEN {self._format_comparison(split.feature, *_get_comparison(split, branch))} "
                f"THEN {self._format_double(constant)}"
                for branch, constant in enumerate(constants)
                if constant != constants[-1]
            ]
            terms.append(f"CASE {' '.join(clauses)} ELSE {self._format_double(constants[-1])} END")
        if not terms:
            return 0.0
        return _Expression(join_operands(" + ", terms), 1 + max(map(_get_depth, children)))

    def _format_guarded(self, path: list[tuple[SplitNode, int]], sql: str) -> str:
        """Multiply `sql` by the fraction of the row that takes each (split, branch) of `path`."""
        bounds: dict[tuple[int, str, float | None], float] = {}
        fractions: dict[int, float] = {}  # by feature, for a missing value
        for split, branch in path:
            operator, value = _get_comparison(split, branch)
            key = (split.feature, operator, None if split.is_threshold else value)
            bounds[key] = (min if operator == "<=" else max)(value, bounds.get(key, value))
            fraction = split.missing_fractions[branch]
            fractions[split.feature] = fractions.get(split.feature, 1.0) * fraction
        exclusions = [
            self._format_comparison(feature, _NEGATED_OPERATORS[operator], value)
            for (feature, operator, _), value in bounds.items()
        ]
        exclusions += [f"x{feature} IS NULL" for feature in fractions if not fractions[feature]]
        factors = [
            f"CASE WHEN x{feature} IS NULL THEN {self._format_double(fraction)} ELSE 1 END"
            for feature, fraction in fractions.items()
            if fraction not in (0, 1)
        ]
        product = f"({sql})*{join_operands('*', factors)}" if factors else sql
        return f"CASE WHEN {join_operands(' OR ', exclusions)} THEN 0 ELSE {product} END"
