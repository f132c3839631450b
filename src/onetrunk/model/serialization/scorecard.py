"""Convert a scorecard to a document and back. Lines share one list of distinct conditions."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.model.scorecard.card import PointScale, Scorecard
from onetrunk.model.scorecard.terms import Line, Term, TermKind, ValueSet
from onetrunk.model.serialization.document import (
    NUMBER,
    Document,
    get_array,
    get_index,
    get_list,
    get_value,
    is_of_type,
    require,
)
from onetrunk.utils.typing import Array

_POINT_SCALE_KEYS = ("base_points", "base_odds", "points_to_double_odds")
_MAX_EXPONENT = 709  # of a finite `exp`


def scorecard_to_document(card: Scorecard) -> Document:
    """Return the document of `card`."""
    conditions = dict.fromkeys(c for line in card.lines for c in line.conditions)
    indices = {condition: index for index, condition in enumerate(conditions)}
    terms = [
        {
            "kind": term.kind,
            "feature": term.feature,
            "segments": [term.segments[0], term.segments[-1]] if term.segments else None,
            "lines": [[indices[c] for c in line.conditions] for line in term.lines],
        }
        for term in card.terms
    ]
    scores = np.array([line.scores for line in card.lines], float)
    row_counts = np.array([line.row_counts for line in card.lines], float)
    scale_keys, scale = (*_POINT_SCALE_KEYS, "positive"), card.point_scale
    return {
        "link": card.link,
        "intercept": card.intercept,
        "classes": card.classes,
        "conditions": list(map(_condition_to_document, conditions)),
        "terms": terms,
        "scores": scores.reshape(-1, len(card.intercept)),
        "row_counts": row_counts.reshape(-1, card.segment_count),
        "segment_row_counts": card.segment_row_counts.astype(float),
        "bin_row_counts": {str(f): n.astype(float) for f, n in card.bin_row_counts.items()},
        "point_scale": dict(zip(scale_keys, scale, strict=True)) if scale else None,
        "directions": [card.directions.get(f, 0) for f in range(len(card.schema.columns))],
    }


def _condition_to_document(condition: ValueSet) -> Document:
    interval = condition.interval
    return {
        "feature": condition.feature,
        "interval": interval and [end if math.isfinite(end) else None for end in interval],
        "values": condition.values,
        "excluded": condition.excluded,
        "includes_missing": condition.includes_missing,
        "fraction": condition.fraction,
    }


def scorecard_from_document(document: Document, schema: Schema) -> Scorecard:
    """Return the validated scorecard in `document`."""
    require(len(schema.targets) == 1, "target count")
    link, classes = get_value(document, "link", str), tuple(get_list(document, "classes", int))
    require(set(classes) <= set(range(len(schema.targets[0].categories))), "'classes'")
    links = {0: ("identity", "log"), 2: ("logit",)}.get(len(classes), ("softmax",))
    require(link in links, f"link {link!r} for {len(classes)} classes")
    intercept = get_array(document, "intercept", float, len(classes) if link == "softmax" else 1)
    require((abs(intercept) < (_MAX_EXPONENT if link == "log" else np.inf)).all(), "'intercept'")
    segment_row_counts = _get_row_counts(document, "segment_row_counts", None)
    require(segment_row_counts.any(), "'segment_row_counts'")
    directions = get_list(document, "directions", int)
    require(len(directions) == len(schema.columns) and {*directions} <= {-1, 0, 1}, "'directions'")
    card = Scorecard(
        schema,
        link,
        intercept,
        _terms_from_document(document, schema, len(intercept), len(segment_row_counts)),
        segment_row_counts,
        classes,
        _point_scale_from_document(get_value(document, "point_scale", dict | None), classes),
        {feature: direction for feature, direction in enumerate(directions) if direction},
    )
    counts = get_value(document, "bin_row_counts", dict)
    features = {term.feature for term in card.terms if term.segments}
    bin_row_counts = {
        feature: _get_row_counts(counts, str(feature), card.segment_count, bins.bin_count)
        for feature, bins in card.feature_bins.items()
        if feature in features
    }
    return replace(card, bin_row_counts=bin_row_counts)


def _get_row_counts(document: Document, key: str, *shape: int | None) -> Array:
    counts = get_array(document, key, float, *shape)
    require(((counts >= 0) & np.isfinite(counts)).all(), f"row counts in {key!r}")
    return counts


def _point_scale_from_document(
    document: Document | None, classes: tuple[int, ...]
) -> PointScale | None:
    if document is None:
        return None
    base_points, base_odds, step = (get_value(document, key, NUMBER) for key in _POINT_SCALE_KEYS)
    positive = get_value(document, "positive", int)
    require(len(classes) == 2 and positive in classes, f"positive class {positive}")
    is_valid = abs(base_points) < math.inf and 0 < base_odds < math.inf and 0 < step < math.inf
    require(is_valid, "'point_scale'")
    return PointScale(base_points, base_odds, step, positive)


def _terms_from_document(
    document: Document, schema: Schema, output_count: int, segment_count: int
) -> tuple[Term, ...]:
    conditions = {
        index: _condition_from_document(condition, schema)
        for index, condition in enumerate(get_list(document, "conditions", dict))
    }
    term_documents = get_list(document, "terms", dict)
    line_count = sum(len(get_list(term, "lines", list)) for term in term_documents)
    scores = get_array(document, "scores", float, line_count, output_count)
    require(np.isfinite(scores).all(), "'scores'")
    row_counts = _get_row_counts(document, "row_counts", line_count, segment_count)
    line_arrays = zip(scores, row_counts, strict=True)

    def create_line(indices: list[int]) -> Line:
        require(all(is_of_type(i, int) and i in conditions for i in indices), f"line {indices}")
        require(
            0 < len(indices) == len({conditions[i].feature for i in indices}), f"line {indices}"
        )
        return Line(tuple(conditions[index] for index in indices), *next(line_arrays))

    terms = tuple(
        _term_from_document(term, tuple(map(create_line, term["lines"])), segment_count)
        for term in term_documents
    )
    offsets = [(i, len(t.lines)) for i, t in enumerate(terms) if t.kind == "segment_offset"]
    require(offsets == ([(0, segment_count)] if segment_count > 1 else []), "segment offsets")
    return terms


def _term_from_document(document: Document, lines: tuple[Line, ...], segment_count: int) -> Term:
    kind, feature = get_value(document, "kind", str), get_value(document, "feature", int | None)
    require(kind in get_args(TermKind) and lines, f"term of kind {kind!r}")
    has_feature = all(any(c.feature == feature for c in line.conditions) for line in lines)
    require(has_feature if kind.endswith("_effect") else feature is None, f"feature {feature}")
    if kind != "segment_effect":
        return Term(kind, lines, feature)
    ends = get_list(document, "segments", int)
    require(len(ends) == 2 and 1 <= ends[0] <= ends[1] <= segment_count, f"segments {ends}")
    return Term(kind, lines, feature, range(ends[0], ends[1] + 1))


def _condition_from_document(document: Document, schema: Schema) -> ValueSet:
    feature = get_index(document, "feature", len(schema.columns))
    column, interval = schema.columns[feature], None
    subject = f"condition on {column.name!r}"
    if get_value(document, "interval", list | None) is not None:
        ends = get_list(document, "interval", float | None)
        require(len(ends) == 2 and not column.has_categories, subject)
        interval = (
            -math.inf if ends[0] is None else ends[0],
            math.inf if ends[1] is None else ends[1],
        )
        require(interval[0] <= interval[1], subject)
    values, excluded = (tuple(get_list(document, key, float)) for key in ("values", "excluded"))
    require(all(map(math.isfinite, values + excluded)) and (interval or not excluded), subject)
    if column.has_categories:
        require(all(v.is_integer() and 0 <= v < column.code_count for v in values), subject)
    fraction = get_value(document, "fraction", float)
    require(0 <= fraction <= 1 + 1e-9, subject)
    includes_missing = get_value(document, "includes_missing", bool)
    return ValueSet(feature, column, interval, values, excluded, includes_missing, fraction)
