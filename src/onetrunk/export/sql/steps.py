"""A model's prediction as a sequence of SQL steps, each of which reads the previous step.

These are the steps that all models share. They use the columns `s<output>` (a score) and
`r<index>` (a result).
"""

from collections.abc import Iterable, Mapping

from onetrunk.data.schema import Column, Schema
from onetrunk.engine.tree.node_array import ARGMAX_TOLERANCE
from onetrunk.export.ir import OutputSpec, check_size_limit
from onetrunk.model.decision_rule import CUTOFF_TOLERANCE
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.inputs import build_input_steps
from onetrunk.sql.syntax import ROW_COLUMN, Step, join_operands

MAX_COLUMNS = 1600  # PostgreSQL's limit; SQLite's is 2,000
_MIN_EXPONENT = -200  # PostgreSQL raises an error if exp underflows


class StepBuilder:
    """Each `add_*` method appends one or more steps to `steps`."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        self.schema, self.dialect = schema, dialect
        self.steps: list[Step] = []
        self.score_columns = [f"s{output}" for output in range(schema.output_offsets[-1])]
        self.carried_columns: list[str] = []  # every later step forwards them

    def add_step(self, computed: dict[str, str], forwarded: Iterable[str] = ()) -> None:
        names = [name for name in (*forwarded, *self.carried_columns) if name not in computed]
        count = len(computed) + len(names)
        check_size_limit(count, MAX_COLUMNS, "columns", "SQL", "the ONNX or the Python export")
        if computed:
            self.steps.append(Step(computed, names))

    def add_inputs(self, columns: Mapping[str, Column], as_labels: bool) -> None:
        """Convert `columns` of the table. See `build_input_steps`."""
        for step in build_input_steps(columns, self.dialect, as_labels):
            self.add_step(step.computed)

    def add_named_inputs(self, features: Iterable[int]) -> dict[int, str]:
        """Convert `features` to labels and doubles under their own names, and return the names."""
        columns = {feature: self.schema.columns[feature] for feature in features}
        names = {feature: column.name for feature, column in columns.items()}
        for feature, name in names.items():
            if name.lower() == ROW_COLUMN:
                names[feature] = self.dialect.make_unique_name(name, names.values())
        names = {feature: self.dialect.quote_identifier(name) for feature, name in names.items()}
        self.add_inputs({names[feature]: columns[feature] for feature in names}, as_labels=True)
        return names

    def add_scores(self, expressions: Iterable[str], forwarded: Iterable[str] = ()) -> None:
        self.add_step(dict(zip(self.score_columns, expressions, strict=True)), forwarded)

    def add_softmax(self, totals: list[str]) -> None:
        """Set the scores to the softmax of the expressions `totals`."""
        names, format_max = self.score_columns, self.dialect.format_max
        self.add_step(dict(zip(names, totals, strict=True)) | {"max_total": format_max(totals)})
        self.add_scores(
            f"exp({format_max([f'{name} - max_total', str(_MIN_EXPONENT)])})" for name in names
        )
        self.add_step({"score_sum": join_operands(" + ", names)}, names)
        self.add_scores(f"{name} / score_sum" for name in names)

    def format_argmax(self, max_score: str, scores: dict[int, str]) -> str:
        """Return the SQL equivalent of `argmax_with_tolerance` for `scores` by class index."""
        tolerance = self.dialect.format_double(ARGMAX_TOLERANCE)
        clauses = (
            f"WHEN {max_score} - {score} <= {tolerance} THEN {code}"
            for code, score in scores.items()
        )
        return f"CASE {' '.join(clauses)} END"

    def add_results(self, specs: list[OutputSpec]) -> None:
        """Convert the scores to each target's prediction and probabilities.

        The last step has the columns of each `OutputSpec.column_names` in order, and then
        `carried_columns`. A predicted class is represented by its declared index.
        """
        intermediates: dict[str, str] = {}
        results = [result for spec in specs for result in self._format_results(spec, intermediates)]
        self.add_step(intermediates, self.score_columns)
        results += self.carried_columns
        self.carried_columns = []
        self.add_step({f"r{index}": result for index, result in enumerate(results)})

    def _format_results(self, spec: OutputSpec, intermediates: dict[str, str]) -> list[str]:
        """Return one target's results, and add the columns that they read to `intermediates`."""
        rule, start = spec.decision_rule, spec.output_indices.start
        if rule is None:
            return [f"s{start}"]
        scores = {code: f"s{start + code}" for code in rule.present_classes.tolist()}
        scaled = {
            code: score
            if (scale := rule.class_scale[code]) == 1
            else f"{score} * {self.dialect.format_double(scale)}"
            for code, score in scores.items()
        }
        intermediates[f"score_sum{start}"] = join_operands(" + ", [*scaled.values()])
        probabilities = {code: f"{score} / score_sum{start}" for code, score in scaled.items()}
        if rule.cutoff is None or rule.positive is None:
            intermediates[f"max_score{start}"] = self.dialect.format_max([*scores.values()])
            prediction = self.format_argmax(f"max_score{start}", scores)
        else:
            (negative,) = set(scores) - {rule.positive}
            cutoff = self.dialect.format_double(rule.cutoff - CUTOFF_TOLERANCE)
            is_positive = f"{probabilities[rule.positive]} >= {cutoff}"
            prediction = f"CASE WHEN {is_positive} THEN {rule.positive} ELSE {negative} END"
        return [prediction, *(probabilities[code] for code in spec.class_order)]
