"""Convert a rule list to a document and back."""

from typing import Any, get_args

import numpy as np

from onetrunk.data.schema import Schema
from onetrunk.model.conditions import Condition, Operator
from onetrunk.model.rule_list import Rule, RuleList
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


def rule_list_to_document(rule_list: RuleList) -> Document:
    """Return the document of `rule_list`."""
    rules = [
        {
            "conditions": list(map(_condition_to_document, rule.conditions)),
            "label": rule.label,
            "confidence": rule.confidence,
            "number": rule.number,
        }
        for rule in rule_list.rules
    ]
    return {
        "rules": rules,
        "default": rule_list.default,
        "decided": rule_list.matched_weights,
        "advantages": rule_list.advantages,
    }


def _condition_to_document(condition: Condition) -> list[Any]:
    items = [condition.feature, condition.operator, condition.value, condition.or_missing]
    return items if condition.comparison_threshold is None else [*items, condition.operand]


def rule_list_from_document(document: Document, schema: Schema) -> RuleList:
    """Return the validated rule list in `document`."""
    class_count = len(schema.targets[0].categories)
    rules = [
        Rule(
            tuple(_condition_from_document(c, schema) for c in get_list(rule, "conditions", list)),
            get_index(rule, "label", class_count),
            float(get_value(rule, "confidence", NUMBER)),
            get_value(rule, "number", int),
        )
        for rule in get_list(document, "rules", dict)
    ]
    require(all(rule.conditions for rule in rules), "rule without conditions")
    decided = get_array(document, "decided", float, len(rules) + 1, class_count)
    require(decided.min() >= 0 and 0 < decided.sum() < np.inf, "'decided'")
    advantages = get_array(document, "advantages", float, len(rules), 2)
    return RuleList(rules, get_index(document, "default", class_count), decided, advantages, schema)


def _condition_from_document(items: list[Any], schema: Schema) -> Condition:
    item_types: list[Any] = [int, str, NUMBER, bool, NUMBER]
    subject = f"condition {items}"
    require(len(items) in (4, 5) and all(map(is_of_type, items, item_types, strict=False)), subject)
    feature, operator, value, or_missing, *comparison = items
    require(0 <= feature < len(schema.columns) and operator in get_args(Operator), subject)
    column = schema.columns[feature]
    require(not column.has_categories or 0 <= value < len(column.categories), subject)
    require(not comparison or (column.kind == "numeric" and operator in ("<=", ">")), subject)
    return Condition(feature, column, operator, float(value), or_missing, *map(float, comparison))
