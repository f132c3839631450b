"""Trunk boosting as SQL steps: each raw score is the scorecard's sum plus a CASE for each tree."""

from typing import override

from onetrunk.data.schema import Schema
from onetrunk.export.boosting_ir import BoostedTreesIR
from onetrunk.export.scorecard_ir import ScorecardIR
from onetrunk.export.sql.scorecard import add_linked_results, format_predicates, format_totals
from onetrunk.export.sql.steps import StepBuilder
from onetrunk.export.sql.trees import TreeWriter
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import Step, format_lookup, format_membership, join_operands

_MAX_LISTED_CODES = 4  # DuckDB plans a longer IN list as a join, and thousands of them are slow


def build_boosting_steps(ir: ScorecardIR, trees: BoostedTreesIR, dialect: Dialect) -> list[Step]:
    """Return the steps from the table `t` to the results."""
    builder, columns = StepBuilder(ir.schema, dialect), ir.schema.columns
    encoded = {f"x{feature}": columns[feature] for feature in ir.used_features}
    builder.add_inputs(encoded, as_labels=False)
    names, labels = {feature: f"x{feature}" for feature in ir.card.feature_bins}, {}
    for feature in (feature for feature in names if columns[feature].has_categories):
        literals = map(dialect.format_string, columns[feature].labels)
        labels[f"label{feature}"] = format_lookup(names[feature], literals)
        names[feature] = f"label{feature}"
    builder.add_step(labels, encoded)

    writer = _BoostedTreeWriter(ir.schema, dialect, trees)
    terms = [f"({writer.format_single_path(tree, trees.leaf_values)})" for tree in trees.trees]
    totals = format_totals(ir.card, format_predicates(ir.card, names, dialect), dialect)
    for output, name in enumerate(totals):
        totals[name] += "\n    + " + join_operands("\n    + ", terms[output :: len(totals)])
    builder.add_step(totals)
    add_linked_results(builder, ir, [*totals])
    return builder.steps


class _BoostedTreeWriter(TreeWriter):
    """Writes an equality as membership in a category set. See `BoostedTreesIR.trees`."""

    def __init__(self, schema: Schema, dialect: Dialect, trees: BoostedTreesIR) -> None:
        super().__init__(schema, dialect)
        self._conditions = trees.conditions

    @override
    def _format_comparison(self, feature: int, operator: str, value: float) -> str:
        if operator not in ("=", "<>"):
            return super()._format_comparison(feature, operator, value)
        name, codes = f"x{feature}", set(map(int, self._conditions[int(value)].values))
        if len(codes) <= _MAX_LISTED_CODES:
            return format_membership(name, map(str, sorted(codes)), operator == "=")
        first = min(codes)
        flags = "".join("01"[code in codes] for code in range(first, max(codes) + 1))
        is_member = f"{name}>={first} AND substr('{flags}', {name}{1 - first:+}, 1)='1'"
        return is_member if operator == "=" else f"NOT ({is_member})"
