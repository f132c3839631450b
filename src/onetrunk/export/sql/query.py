"""Export a model as one SELECT statement for DuckDB, SQLite or PostgreSQL."""

from collections.abc import Sequence

import numpy as np

from onetrunk.data.schema import Category
from onetrunk.engine.tree.node_array import LEAF
from onetrunk.engine.tree.topology import compute_depths
from onetrunk.estimators.base import TabularEstimator
from onetrunk.exceptions import ParameterError
from onetrunk.export.ir import (
    ModelIR,
    SegmentNode,
    check_size_limit,
    convert_trunk,
    get_exportable_model,
    get_trunk,
    make_output_specs,
)
from onetrunk.export.scorecard_ir import ScorecardIR, convert_model
from onetrunk.export.sql.boosting import build_boosting_steps
from onetrunk.export.sql.conditions import ConditionWriter
from onetrunk.export.sql.scorecard import build_scorecard_steps
from onetrunk.export.sql.steps import StepBuilder
from onetrunk.export.sql.tree_steps import build_tree_steps
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.tree import Tree
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.duckdb import DuckDBDialect
from onetrunk.sql.postgres import PostgresDialect
from onetrunk.sql.sqlite import SQLiteDialect
from onetrunk.sql.syntax import QueryParts, Step, format_lookup

_DIALECTS = (DuckDBDialect(), SQLiteDialect(), PostgresDialect())
_MAX_NODE_VALUES = 100_000  # near this limit, DuckDB needs gigabytes to plan the query
_MAX_TRUNK_DEPTH = 12  # a deeper CASE is unreadable, and overflows older SQLite parsers


def to_sql(
    model: TabularEstimator,
    table: str | Sequence[str] = "t",
    dialect: str = "duckdb",
    *,
    keep: str | Sequence[str] | None = None,
    prefix: str = "",
    trunk: bool = False,
) -> str:
    """Export a fitted estimator as one SQL SELECT statement.

    Parameters
    ----------
    model : estimator
        A fitted onetrunk estimator for tabular data.
    table : str or sequence of str, default="t"
        The table or view to score, such as "customers" or "sales.customers". If a part of the
        name contains a dot, pass a list of the parts.
    dialect : {"duckdb", "sqlite", "postgres"}, default="duckdb"
        The database that runs the query.
    keep : str or sequence of str, default=None
        The columns of `table` to include in the result. None includes all columns.
    prefix : str, default=""
        A prefix for the name of each new column. A new name that collides with one in `keep`
        (or with one of the model's columns, if `keep` is None) gets a numeric suffix.
    trunk : bool, default=False
        Whether to export only the trunk, or a single-tree model's tree, as a readable CASE
        expression. The new columns are then the trunk's `prediction` and `segment`.

    Returns
    -------
    str
        A query that returns the columns of `table`, followed by those of `predict_frame`, and
        by `points` for a scorecard of two classes.

    Examples
    --------
    >>> import sqlite3
    >>> import pandas as pd
    >>> from onetrunk import C45Classifier, to_sql
    >>> X = pd.DataFrame({"age": [20, 25, 30, 40, 45, 50]})
    >>> model = C45Classifier().fit(X, ["no"] * 3 + ["yes"] * 3)
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE customers AS SELECT 42 AS age")
    >>> database.execute(to_sql(model, "customers", "sqlite")).fetchall()
    [(42, 'yes', 0.0, 1.0)]
    >>> database.close()
    """
    fitted_model, sql_dialect = get_exportable_model(model), _find_dialect(dialect)
    specs, quote = make_output_specs(fitted_model), sql_dialect.quote_identifier
    sql_dialect.validate_column_names(fitted_model.schema.names)
    table_parts = table.split(".") if isinstance(table, str) else table
    aliased_table = f"{'.'.join(map(quote, table_parts))} AS t"
    if trunk:
        names = [*(spec.column_names[0] for spec in specs), "segment"]
        query = _build_trunk_query(get_trunk(model), fitted_model, sql_dialect, aliased_table)
    else:
        ir = convert_model(fitted_model)
        names = [name for spec in specs for name in spec.column_names]
        names += ["points"] if isinstance(ir, ScorecardIR) and ir.card.point_scale else []
        query = _build_model_query(ir, sql_dialect, aliased_table)
    if keep is None:
        used_names, columns = [*fitted_model.schema.names], [f"{query.row_alias}.*"]
    else:
        used_names = [keep] if isinstance(keep, str) else [*map(str, keep)]
        columns = [f"{query.row_alias}.{quote(name)}" for name in used_names]
    for name, result in zip(names, query.results, strict=True):
        used_names.append(sql_dialect.make_unique_name(prefix + name, used_names))
        columns.append(f"{result} AS {quote(used_names[-1])}")
    select_list = ",\n  ".join(columns)
    return f"{query.with_clause}SELECT\n  {select_list}\nFROM {query.from_clause}"


def _find_dialect(name: str) -> Dialect:
    """Return the dialect with this name or display name, ignoring case."""
    for dialect in _DIALECTS:
        if str(name).lower() in (dialect.name, dialect.display_name.lower()):
            return dialect
    valid_names = ", ".join(dialect.name for dialect in _DIALECTS)
    raise ParameterError(f"dialect must be one of {valid_names}, not {name!r}")


def _count_node_values(ir: ModelIR) -> int:
    """Count the nonzero predictions, except those of each target's implied class."""
    counts = np.count_nonzero(ir.predictions, axis=0)
    implied = (counts[spec.output_indices].max() for spec in ir.output_specs if spec.decision_rule)
    return int(counts.sum() - sum(implied))


def _build_model_query(ir: ModelIR | ScorecardIR, dialect: Dialect, table: str) -> QueryParts:
    if isinstance(ir, ScorecardIR) and (trees := ir.boosted_trees):
        name, count = dialect.display_name, trees.node_count
        check_size_limit(count, _MAX_NODE_VALUES, "node values", name, "the ONNX export")
        steps = build_boosting_steps(ir, trees, dialect)
    elif isinstance(ir, ScorecardIR):
        steps = build_scorecard_steps(ir, dialect)
    else:
        alternative = "the ONNX or the Python export"
        count = _count_node_values(ir)
        check_size_limit(count, _MAX_NODE_VALUES, "node values", dialect.display_name, alternative)
        steps = build_tree_steps(ir, dialect)
    columns = [ir.schema.columns[feature] for feature in ir.used_features]
    query, index = dialect.build_query(steps, table, columns), 0
    for spec in ir.output_specs:
        if spec.decision_rule:  # convert the class index to its label
            labels = map(dialect.format_literal, spec.labels)
            query.results[index] = format_lookup(query.results[index], labels)
        index += len(spec.column_names)
    return query


def _build_trunk_query(tree: Tree, model: FittedModel, dialect: Dialect, table: str) -> QueryParts:
    """The results are the trunk's prediction for each target, and then the segment."""
    depth = int(compute_depths(tree.nodes)[-1])
    check_size_limit(depth, _MAX_TRUNK_DEPTH, "levels", "trunk=True", "trunk=False")
    features = np.unique(tree.nodes["feature"][tree.nodes["kind"] != LEAF]).tolist()
    builder, root = StepBuilder(model.schema, dialect), convert_trunk(tree, model)
    writer = ConditionWriter(dialect, builder.add_named_inputs(features))

    def format_target(index: int, labels: list[Category]) -> str:
        def format_prediction(node: SegmentNode) -> str:
            prediction = node.predictions[index]
            if labels:
                return dialect.format_literal(labels[int(prediction)])
            return dialect.format_double(prediction)

        return writer.format_segment_case(root, format_prediction)

    results, text_columns = {}, ["segment"]
    for index, spec in enumerate(make_output_specs(model)):
        results[f"prediction{index}"] = format_target(index, spec.labels)
        text_columns += [f"prediction{index}"] * any(isinstance(n, str) for n in spec.labels)
    results["segment"] = writer.format_segment_case(root, lambda n: dialect.format_string(n.path))
    columns = [model.schema.columns[feature] for feature in features]
    return dialect.build_query([*builder.steps, Step(results, [], text_columns)], table, columns)
