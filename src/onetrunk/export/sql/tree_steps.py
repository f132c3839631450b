"""Trees and rule lists as SQL steps.

The steps use these columns: `x<feature>` (an encoded value), `has_missing` (whether any value is
distributed over several branches), `p<tree>_<class>` and `m<tree>` (a tree's probabilities and
their maximum), and `v<tree>` (its vote).
"""

from collections.abc import Callable, Sequence
from typing import assert_never

import numpy as np

from onetrunk.engine.prediction.predictor import argmax_rows_with_tolerance
from onetrunk.export.ir import ModelIR
from onetrunk.export.split_nodes import TreeIR
from onetrunk.export.sql.conditions import ConditionWriter
from onetrunk.export.sql.steps import MAX_COLUMNS, StepBuilder
from onetrunk.export.sql.trees import TreeWriter
from onetrunk.model.conditions import Condition
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import Step, format_lookup, join_operands

_SUM_TOLERANCE = 1e-14  # for fractions or probabilities that should sum to 1


def build_tree_steps(ir: ModelIR, dialect: Dialect) -> list[Step]:
    """Return the steps from the table `t` to the results of `StepBuilder.add_results`."""
    builder = _TreeStepBuilder(ir, dialect)
    if ir.rules is not None:
        builder.add_rule_scores(ir.rules)
    else:
        builder.add_encoded_features()
        builder.add_link(builder.add_vote_sums() if ir.is_voting else builder.add_prediction_sums())
    builder.add_results(ir.output_specs)
    return builder.steps


def _find_implied_outputs(ir: ModelIR) -> dict[int, list[int]]:
    """Map each target's class with the most nonzero values to its other outputs.

    That class's probability is 1 minus the others, so its trees need not be written.
    """
    # A nearly empty branch has a missing fraction of 0, so a weighted prediction can sum below 1.
    fraction_sums = (sum(split.missing_fractions) for split in ir.iterate_splits())
    if any(total and abs(total - 1) > _SUM_TOLERANCE for total in fraction_sums):
        return {}
    implied = {}
    for spec in ir.output_specs:
        outputs, predictions = spec.output_indices, ir.predictions[:, spec.output_indices]
        if spec.decision_rule and np.abs(predictions.sum(axis=1) - 1).max() <= _SUM_TOLERANCE:
            densest = outputs[np.count_nonzero(predictions, axis=0).argmax()]
            implied[densest] = [output for output in outputs if output != densest]
    return implied


def _format_missing_case(weighted: str, single_path: str) -> str:
    return f"CASE WHEN has_missing THEN\n    {weighted}\n  ELSE\n    {single_path}\n  END"


class _TreeStepBuilder(StepBuilder):
    def __init__(self, ir: ModelIR, dialect: Dialect) -> None:
        super().__init__(ir.schema, dialect)
        self.ir, self.writer = ir, TreeWriter(ir.schema, dialect)
        self.feature_columns: list[str] = []

    def add_rule_scores(self, rules: Sequence[Sequence[Condition]]) -> None:
        """Find the first matching rule, and look up its scores."""
        writer = ConditionWriter(self.dialect, self.add_named_inputs(self.ir.used_features))
        self.add_step({"rule_index": writer.format_rule_index(rules)})
        self.add_scores(
            format_lookup("rule_index", map(self.dialect.format_double, scores))
            for scores in self.ir.predictions.T.tolist()
        )

    def add_encoded_features(self) -> None:
        """Encode the features that the trees use, and compute `has_missing`."""
        ir = self.ir
        encoded = {f"x{index}": ir.schema.columns[index] for index in ir.used_features}
        self.add_inputs(encoded, as_labels=False)
        null_checks = [f"x{feature} IS NULL" for feature in ir.distributed_features]
        self.add_step({"has_missing": join_operands(" OR ", null_checks) or "1 = 0"}, encoded)
        self.feature_columns = [*encoded, "has_missing"]

    def add_prediction_sums(self) -> list[str]:
        """Sum the trees' weighted predictions, and return an expression for each output's sum."""
        implied, names = _find_implied_outputs(self.ir), self.score_columns
        explicit = [output for output in range(len(names)) if output not in implied]
        self.add_step({names[output]: self._format_prediction_sum(output) for output in explicit})
        total_weight = sum(self.ir.tree_weights)
        return [
            self._format_remainder(total_weight, [names[other] for other in implied[output]])
            if output in implied
            else name
            for output, name in enumerate(names)
        ]

    def _format_prediction_sum(self, output: int) -> str:
        ir, leaf_values = self.ir, self.ir.predictions[:, output].tolist()
        factors = [
            "" if weight == 1 else f"{self.dialect.format_double(weight)}*"
            for weight in ir.tree_weights
        ]

        def format_sum(format_tree: Callable[[TreeIR, list[float]], str]) -> str:
            terms = [
                f"{factor}({format_tree(tree, leaf_values)})"
                for factor, tree in zip(factors, ir.trees, strict=True)
            ]
            return join_operands("\n    + ", terms)

        single_path = format_sum(self.writer.format_single_path)
        if not ir.distributed_features:
            return single_path
        return _format_missing_case(format_sum(self.writer.format_weighted), single_path)

    def _format_remainder(self, total: float, terms: list[str]) -> str:
        """Return `total` minus the sum of `terms`, clipped at 0."""
        difference = f"{self.dialect.format_double(total)} - ({join_operands(' + ', terms) or 0})"
        return self.dialect.format_max([difference, self.dialect.format_double(0)])

    def add_vote_sums(self) -> list[str]:
        """Sum the trees' votes in batches that fit `MAX_COLUMNS`, and return the sums' columns."""
        ir, class_count, implied = self.ir, self.ir.output_count, _find_implied_outputs(self.ir)
        leaf_votes = argmax_rows_with_tolerance(ir.predictions).tolist()
        free_column_count = MAX_COLUMNS - len(self.feature_columns) - class_count
        batch_size = max(1, free_column_count // (class_count + 1))
        for start in range(0, len(ir.trees), batch_size):
            batch = range(start, min(start + batch_size, len(ir.trees)))
            forwarded = self.feature_columns + self.score_columns * bool(start)
            votes = {i: self.writer.format_single_path(ir.trees[i], leaf_votes) for i in batch}
            if ir.distributed_features:
                weighted = self._add_weighted_probabilities(batch, implied, forwarded)
                votes = {i: _format_missing_case(weighted[i], votes[i]) for i in batch}
            self.add_step({f"v{i}": vote for i, vote in votes.items()}, forwarded)
            weights = {i: self.dialect.format_double(ir.tree_weights[i]) for i in batch}
            terms_by_class = [
                [name] * bool(start)
                + [f"CASE WHEN v{i}={code} THEN {weights[i]} ELSE 0 END" for i in batch]
                for code, name in enumerate(self.score_columns)
            ]
            sums = (join_operands(" + ", terms) for terms in terms_by_class)
            self.add_scores(sums, self.feature_columns)
        return self.score_columns

    def _add_weighted_probabilities(
        self, tree_indices: range, implied: dict[int, list[int]], forwarded: list[str]
    ) -> dict[int, str]:
        """Compute each tree's probabilities where `has_missing`, and return its vote expression."""
        codes, columns = range(self.ir.output_count), {}
        for code in sorted(set(codes) - set(implied)):
            leaf_values = self.ir.predictions[:, code].tolist()
            for i in tree_indices:
                probability = self.writer.format_weighted(self.ir.trees[i], leaf_values)
                columns[f"p{i}_{code}"] = f"CASE WHEN has_missing THEN {probability} END"
        self.add_step(columns, forwarded)
        maxima, votes = {}, {}
        for i in tree_indices:
            probabilities = {
                code: self._format_remainder(1, [f"p{i}_{other}" for other in implied[code]])
                if code in implied
                else f"p{i}_{code}"
                for code in codes
            }
            maximum = self.dialect.format_max([*probabilities.values()])
            maxima[f"m{i}"] = f"CASE WHEN has_missing THEN {maximum} END"
            votes[i] = self.format_argmax(f"m{i}", probabilities)
        self.add_step(maxima, [*forwarded, *columns])
        return votes

    def add_link(self, totals: list[str]) -> None:
        """Convert `totals`, the weighted sum of each output, to scores."""
        match self.ir.link:
            case "mean":
                total_weight = self.dialect.format_double(sum(self.ir.tree_weights))
                self.add_scores(f"{total} / {total_weight}" for total in totals)
            case "softmax":
                self.add_softmax(totals)
            case link:
                assert_never(link)
