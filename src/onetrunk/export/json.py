"""Export a tree or a whole model as JSON."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from onetrunk.engine.tree.node_array import NONE
from onetrunk.estimators.base import TabularEstimator
from onetrunk.export.boosting_ir import BoostedTreesIR
from onetrunk.export.ir import get_exportable_model
from onetrunk.model.boosting.model import BoostedModel
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.forest import Forest
from onetrunk.model.rule_list import RuleList
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.terms import Line, Term, ValueSet
from onetrunk.model.serialization.schema import column_to_document
from onetrunk.model.tree import Tree


def to_json(model: TabularEstimator | Tree) -> str:
    """Export a fitted estimator or a tree as JSON.

    `onetrunk.load` does not read this format. To store a model, use its `save` method.

    Parameters
    ----------
    model : estimator or Tree
        A fitted onetrunk estimator for tabular data, or one of its trees.

    Returns
    -------
    str
        For a tree, its `to_dict()`. For an estimator, an object with `learner`, `columns`,
        `targets` and `named`; `decision` for a single-target classifier; `trunk` if there is one;
        and either `scorecard` with any `boosting`, or `rules` and `scores`, or `trees`,
        `tree_weights`, `step`, `link` and `laplace`. In a forest with shrinkage, each node has
        `probabilities`, which replace its normalized `weights`. Infinity is written as `1e999`.

    Examples
    --------
    >>> import json
    >>> import pandas as pd
    >>> from onetrunk import C45Classifier, to_json
    >>> X = pd.DataFrame({"age": [20, 25, 30, 40, 45, 50]})
    >>> model = C45Classifier().fit(X, ["no"] * 3 + ["yes"] * 3)
    >>> json.loads(to_json(model))["learner"]
    'C45Classifier'
    >>> json.loads(to_json(model.tree_))["children"][0]
    {'weights': [3.0, 0.0], 'size': 3.0, 'condition': 'age <= 30'}
    """
    if isinstance(model, Tree):
        return "".join(_encode_json(model))
    document = {"learner": type(model).__name__} | _convert_model(get_exportable_model(model))
    return "".join(_encode_json(document))


def _convert_model(model: FittedModel) -> dict[str, Any]:
    document: dict[str, Any] = {
        "columns": list(map(column_to_document, model.schema.columns)),
        "targets": list(map(column_to_document, model.schema.targets)),
        "named": model.schema.has_names,
    }
    if rule := model.decision_rule:
        document["decision"] = {
            "class_scale": rule.class_scale,
            "positive": rule.positive,
            "cutoff": rule.cutoff,
        }
    if model.trunk:
        document["trunk"] = model.trunk
    match model.predictor:
        case Forest() as forest:
            return document | {
                "step": forest.step,
                "link": forest.link,
                "laplace": forest.laplace,
                "tree_weights": forest.weights,
                "trees": _convert_shrunk_trees(forest) if forest.shrinkage else forest.trees,
            }
        case RuleList() as rules:
            return document | {"rules": _convert_rules(rules), "scores": rules.scores}
        case Scorecard() as card:
            return document | {"scorecard": _convert_scorecard(card)}
        case BoostedModel() as boosting:
            return document | {
                "scorecard": _convert_scorecard(boosting.scorecard),
                "boosting": _convert_boosting(boosting),
            }


def _convert_boosting(model: BoostedModel) -> dict[str, Any]:
    ir, trees = BoostedTreesIR(model.trees), []
    for tree, (splits, root) in enumerate(ir.linked_trees):
        nodes: list[dict[str, Any]] = []
        for condition, *references in splits:
            true, false = (
                nodes[i] if i >= 0 else {"value": ir.leaf_values[~i]} for i in references
            )
            nodes.append({"condition": condition, "true": true, "false": false})
        root_node = nodes[root] if splits else {"value": ir.leaf_values[~root]}
        trees.append({"output": tree % ir.output_count, "root": root_node})
    return {
        "scorecard_weight": model.scorecard_weight,
        "intercept": model.trees.intercept,
        "conditions": list(map(_convert_value_set, ir.conditions)),
        "trees": trees,
    }


def _convert_shrunk_trees(forest: Forest) -> list[dict[str, Any]]:
    """Return each tree's `to_dict()`, with the shrunk `probabilities` of each node."""
    roots = [tree.to_dict() for tree in forest.trees]
    for tree, root, offset in zip(forest.trees, roots, forest.packed.roots, strict=True):
        stack = [root]
        for node in tree.root.walk():
            entry = stack.pop()
            index = node.parent.index if node.parent and node.index == NONE else node.index
            entry["probabilities"] = forest.packed.node_predictions[offset + index]
            stack += reversed(entry.get("children", []))
    return roots


def _convert_scorecard(card: Scorecard) -> dict[str, Any]:
    classes, scale = card.schema.targets[0].categories, card.point_scale
    document: dict[str, Any] = {
        "link": card.link,
        "classes": [classes[code] for code in card.classes],
        "intercept": card.intercept,
    }
    points: dict[Line, int] = {}
    if scale:
        pairs = zip(card.lines, card.points_card.lines, strict=True)
        points = {line: int(points_line.scores[0]) for line, points_line in pairs}
        document["point_scale"] = scale._asdict() | {"positive": classes[scale.positive]}
        document["intercept_points"] = int(card.points_card.intercept[0])
    return document | {"terms": [_convert_term(term, points) for term in card.terms]}


def _convert_term(term: Term, points: dict[Line, int]) -> dict[str, Any]:
    lines = [
        {
            "conditions": list(map(_convert_value_set, line.conditions)),
            "scores": line.scores,
            "row_count": line.row_count,
        }
        | ({"points": points[line]} if points else {})
        for line in term.lines
    ]
    segments = list(term.segments) if term.segments else None
    return {"name": term.name, "kind": term.kind, "segments": segments, "lines": lines}


def _convert_value_set(condition: ValueSet) -> dict[str, Any]:
    column, values = condition.column, condition.values
    document: dict[str, Any] = {"feature": column.name}
    if column.has_categories:
        codes = [int(code) for code in values if code < len(column.categories)]
        document["categories"] = [column.categories[code] for code in codes]
        document["or_other"] = len(codes) < len(values)
    else:
        document["interval"] = list(condition.interval) if condition.interval else None
        document |= {"excluded": list(condition.excluded), "values": list(values)}
    return document | {"or_missing": condition.includes_missing, "text": str(condition)}


def _convert_rules(rules: RuleList) -> list[dict[str, Any]]:
    """Convert the rules, followed by the default class as a rule with no conditions."""
    classes, (*labels, default) = rules.schema.targets[0].categories, rules.predicted_classes
    confidences = rules.to_frame()["confidence"].tolist()
    entries = [
        {
            "conditions": [
                {
                    "feature": condition.column.name,
                    "operator": condition.operator,
                    "value": condition.operand,
                    "or_missing": condition.or_missing,
                    "text": str(condition),
                }
                for condition in rule.conditions
            ],
            "prediction": classes[label],
            "confidence": confidence,
        }
        for rule, label, confidence in zip(rules.rules, labels, confidences, strict=True)
    ]
    return [*entries, {"conditions": [], "prediction": classes[default]}]


def _encode_json(document: object) -> Iterator[str]:
    """Yield the JSON text in chunks.

    This uses a stack because `json.dumps` recurses, and a tree can be thousands of levels deep.
    """
    stack: list[tuple[str, Any]] = [("", document)]  # literal text, then a value or `...` for none
    while stack:
        text, value = stack.pop()
        yield text
        if isinstance(value, Tree):
            value = value.to_dict()
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, dict | list):
            if isinstance(value, dict):
                brackets, items = "{}", [(f'"{key}": ', item) for key, item in value.items()]
            else:
                brackets, items = "[]", [("", item) for item in value]
            yield brackets[0]
            items[1:] = [(f", {key}", item) for key, item in items[1:]]
            stack += [(brackets[1], ...), *reversed(items)]
        elif isinstance(value, float) and math.isinf(value):
            yield "1e999" if value > 0 else "-1e999"  # JSON has no literal for infinity
        elif value is not ...:
            yield json.dumps(value)
