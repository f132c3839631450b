"""The parameters with which a modeler shapes a scorecard, and their resolution for a table."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from onetrunk.data.encoding import encode_column
from onetrunk.data.schema import Column, Schema
from onetrunk.engine.tree.node_array import LEAF
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.model.tree import Tree
from onetrunk.model.trunk_parser import parse_trunk
from onetrunk.training.scorecard.params import ScorecardParams
from onetrunk.utils.param_validation import (
    BOOLEAN,
    instance_of,
    integer_range,
    parameter,
    with_parameters,
)

_MAX_LISTED_VALUES = 1000
_BY_COLUMN = instance_of("a dict of lists by column", Mapping)


@with_parameters
class ScorecardParameters:
    """The parameters of both scorecards."""

    trunk_size: int = parameter(
        3,
        integer_range(0, 100),
        doc="""The maximum number of splits in the trunk. A split is made only where its two sides
        need different effects, so the trunk can be empty.""",
    )
    trunk: str | Tree | None = parameter(
        None,
        None,
        instance_of("the text of a trunk, a Tree", str, Tree),
        doc="""Fixed splits for the trunk, as a `Tree` or in the text format that a trunk prints.
        Missing values take the larger side of a split that does not name them. A multiway split
        becomes a sequence of binary ones.""",
    )
    max_lines: int | None = parameter(
        300,
        None,
        integer_range(1),
        doc="The maximum number of lines, the intercept included. None is no limit.",
    )
    max_interactions: int | None = parameter(
        None,
        None,
        integer_range(0),
        doc="The maximum number of interaction terms. Segment effects do not count.",
    )
    monotonic_cst: dict | list | None = parameter(
        None,
        None,
        instance_of("a dict by column, a list", Mapping, list, tuple, np.ndarray),
        doc="""1 if the prediction must never fall as a column rises, and -1 if it must never rise:
        by column name, or a list with 1, -1 or 0 for every column. For two classes, it refers to
        the probability of `positive_class` if that is given, and otherwise of `classes_[1]`.
        Missing and special values are outside the order.""",
    )
    bin_edges: dict | None = parameter(
        None,
        None,
        _BY_COLUMN,
        doc="""Your own thresholds, by column, such as `{"age": [25, 40]}`. Each range gets a line,
        and includes its upper edge.""",
    )
    special_values: dict | None = parameter(
        None,
        None,
        _BY_COLUMN,
        doc="""Codes in a numeric column that each get a line outside the column's order, such as
        `{"months": [-1, 999]}`.""",
    )
    weights_are_counts: bool = parameter(
        False,
        BOOLEAN,
        doc="""Whether a sample weight acts like that many copies of the row. Otherwise weights are
        relative, and multiplying all by a constant changes nothing.""",
    )


def resolve_parameters(params: ScorecardParameters, schema: Schema, sign: int) -> ScorecardParams:
    """Check `params` against `schema`. `sign` multiplies the monotonic constraints."""
    directions = _resolve_directions(params.monotonic_cst, schema)
    fixed_trunk = None if params.trunk is None else parse_trunk(str(params.trunk), schema)
    for split in () if fixed_trunk is None else fixed_trunk:
        if split["kind"] != LEAF and split["feature"] in directions:
            raise ParameterError(
                f"trunk splits on {schema.names[split['feature']]!r}, which has a monotonic "
                "constraint: the segments could break it, so remove one of the two"
            )
    return ScorecardParams(
        trunk_size=int(params.trunk_size),
        fixed_trunk=fixed_trunk,
        max_lines=params.max_lines or math.inf,
        max_interactions=math.inf if params.max_interactions is None else params.max_interactions,
        directions={index: sign * direction for index, direction in directions.items()},
        bin_edges=_resolve_values("bin_edges", params.bin_edges, schema),
        special_values=_resolve_values("special_values", params.special_values, schema),
    )


def _find_ordered_column(parameter_name: str, key: Any, schema: Schema) -> int:
    """Return the index of the column with the name or index `key`, which must have an order."""
    indices = {key: index for index, name in enumerate(schema.names) for key in (index, name)}
    if key not in indices:
        raise ParameterError(f"{parameter_name} names {key!r}, which is not an input column")
    column = schema.columns[indices[key]]
    if column.kind == "categorical" or (
        column.has_categories and parameter_name == "special_values"
    ):
        raise ParameterError(
            f"{parameter_name} does not apply to {column.name!r}, which is {column.kind}"
        )
    return indices[key]


def _resolve_directions(constraints: Any, schema: Schema) -> dict[int, int]:
    if constraints is None:
        return {}
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (len(schema.columns),):
            raise ParameterError(
                f"monotonic_cst has shape {np.shape(constraints)}, but the table has "
                f"{len(schema.columns)} columns"
            )
        constraints = dict(enumerate(constraints))
    for key, value in constraints.items():
        if np.ndim(value) or value not in (-1, 0, 1):
            raise ParameterError(f"monotonic_cst of {key!r} must be 1, -1 or 0, not {value!r}")
    return {
        _find_ordered_column("monotonic_cst", key, schema): int(value)
        for key, value in constraints.items()
        if value
    }


def _resolve_values(name: str, by_column: Any, schema: Schema) -> dict[int, list[float]]:
    indices = {key: _find_ordered_column(name, key, schema) for key in by_column or ()}
    return {
        i: _encode_values(name, by_column[key], schema.columns[i]) for key, i in indices.items()
    }


def _encode_values(parameter_name: str, values: Any, column: Column) -> list[float]:
    """Return the distinct `values`, such as numbers or dates, encoded and sorted."""
    series = pd.Series(
        list(values) if pd.api.types.is_list_like(values) else [values], dtype=object
    )
    try:
        encoded = encode_column(column, series)
    except DataError as error:
        raise ParameterError(f"in {parameter_name}, {error}") from None
    if not np.isfinite(encoded).all():
        value = series[~np.isfinite(encoded)].iloc[0]
        raise ParameterError(f"{parameter_name} of {column.name!r} has the invalid value {value!r}")
    if len(encoded) > _MAX_LISTED_VALUES:
        raise ParameterError(
            f"{parameter_name} of {column.name!r} has {len(encoded):,} values; the limit is "
            f"{_MAX_LISTED_VALUES:,}"
        )
    return np.unique(encoded).tolist()
