"""Convert a `FittedModel` to a document and back."""

from typing import Any

import numpy as np

from onetrunk.data.schema import Column, Schema
from onetrunk.engine.tree.node_array import LEAF, MULTIWAY
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.model.fitted_model import PRUNE_LOG_WIDTH, FittedModel, ModelPart, make_prune_log
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.serialization.boosting import boosting_from_document, boosting_to_document
from onetrunk.model.serialization.document import (
    NUMBER,
    Document,
    get_array,
    get_value,
    require,
)
from onetrunk.model.serialization.intervals import intervals_from_document, intervals_to_document
from onetrunk.model.serialization.rules import rule_list_from_document, rule_list_to_document
from onetrunk.model.serialization.schema import schema_from_document, schema_to_document
from onetrunk.model.serialization.scorecard import scorecard_from_document, scorecard_to_document
from onetrunk.model.serialization.trees import (
    forest_from_document,
    forest_to_document,
    trees_from_document,
    trees_to_document,
)
from onetrunk.model.tree import Tree


def model_to_document(model: FittedModel, parts: ModelPart) -> Document:
    """Return the document of `model`, whose estimator class produces `parts`."""
    document: Document = {"schema": schema_to_document(model.schema)}
    if model.decision_rule:
        document["decision"] = decision_rule_to_document(model.decision_rule)
    if model.forest:
        document["forest"] = forest_to_document(model.forest)
    if model.rules:
        document["rules"] = rule_list_to_document(model.rules)
    if model.scorecard:
        document["scorecard"] = scorecard_to_document(model.scorecard)
    if model.boosting:
        document["boosting"] = boosting_to_document(model.boosting)
    if model.printed_scorecard and not model.printed_scorecard.classes:
        document["intervals"] = intervals_to_document(model.intervals)
    if model.trunk:
        document["trunk"] = trees_to_document([model.trunk])
    if ModelPart.METRICS in parts:
        document["measures"] = dict(model.metrics)
    if ModelPart.OOB_SCORE in parts:
        document["oob_score"] = model.oob_score
    if model.estimator_errors is not None:
        document["errors"] = model.estimator_errors
    if model.prune_log is not None:
        document["prune_log"] = model.prune_log.to_numpy(float)
    return document


def model_from_document(document: Document, parts: ModelPart, is_classifier: bool) -> FittedModel:
    """Return the validated model in `document`, which must contain `parts`."""
    schema = schema_from_document(get_value(document, "schema", dict))
    for target in schema.targets:
        has_classes = target.has_categories and target.categories
        is_valid = has_classes if is_classifier else target == Column(target.name)
        require(is_valid, f"type of the target {target.name!r}")
    has_scorecard = parts & (ModelPart.SCORECARD | ModelPart.BOOSTING)

    fields: dict[str, Any] = {"is_ensemble": ModelPart.ENSEMBLE in parts}
    if ModelPart.DECISION_RULE in parts:
        decision = get_value(document, "decision", dict)
        fields["decision_rule"] = _decision_rule_from_document(decision, schema)
    if ModelPart.RULES in parts:
        fields["predictor"] = rule_list_from_document(get_value(document, "rules", dict), schema)
    elif ModelPart.SCORECARD in parts:
        fields["predictor"] = scorecard_from_document(
            get_value(document, "scorecard", dict), schema
        )
    elif ModelPart.BOOSTING in parts:
        fields["predictor"] = boosting_from_document(get_value(document, "boosting", dict), schema)
    else:
        fields["predictor"] = forest_from_document(get_value(document, "forest", dict), schema)
    if has_scorecard and not is_classifier:
        fields["intervals"] = intervals_from_document(get_value(document, "intervals", dict | None))
    if ModelPart.TRUNK in parts:
        trunks = trees_from_document(get_value(document, "trunk", dict), schema)
        require(len(trunks) == 1, "tree count of 'trunk'")
        fields["trunk"] = trunks[0]
    if ModelPart.METRICS in parts:
        metrics = get_value(document, "measures", dict)
        fields["metrics"] = {name: float(get_value(metrics, name, NUMBER)) for name in metrics}
    if ModelPart.OOB_SCORE in parts:
        fields["oob_score"] = get_value(document, "oob_score", float | None)
    if ModelPart.ESTIMATOR_ERRORS in parts:
        tree_count = len(fields["predictor"].trees)
        fields["estimator_errors"] = get_array(document, "errors", float, tree_count)
    if ModelPart.PRUNE_LOG in parts and "prune_log" in document:
        steps = get_array(document, "prune_log", float, None, PRUNE_LOG_WIDTH)
        require(np.isfinite(steps).all(), "'prune_log'")
        fields["prune_log"] = make_prune_log(steps)
    model = FittedModel(schema, **fields)
    if model.printed_scorecard and model.trunk:
        _validate_scorecard_parts(model.printed_scorecard, model.trunk, model.decision_rule)
    return model


def _validate_scorecard_parts(card: Scorecard, trunk: Tree, rule: DecisionRule | None) -> None:
    """Validate that the trunk and the decision rule belong to `card`."""
    kinds = trunk.nodes["kind"]
    require(np.count_nonzero(kinds == LEAF) == card.segment_count, "leaf count of 'trunk'")
    require(MULTIWAY not in kinds, "multiway split in 'trunk'")
    require(rule is None or sorted(card.classes) == rule.present_classes.tolist(), "'classes'")


def decision_rule_to_document(rule: DecisionRule) -> Document:
    """Return the document of `rule`."""
    return {"class_scale": rule.class_scale, "positive": rule.positive, "cutoff": rule.cutoff}


def _decision_rule_from_document(document: Document, schema: Schema) -> DecisionRule:
    require(len(schema.targets) == 1, "target count")
    scale = get_array(document, "class_scale", float, len(schema.targets[0].categories))
    require(scale.any() and np.isfinite(scale).all() and scale.min() >= 0, "'class_scale'")
    present_classes = np.flatnonzero(scale).tolist()
    positive_index = get_value(document, "positive", int | None)
    require(positive_index in (None, *present_classes), f"positive class {positive_index}")
    cutoff = get_value(document, "cutoff", NUMBER | None)
    require(cutoff is None or (0 <= cutoff <= 1 and len(present_classes) == 2), f"cutoff {cutoff}")
    return DecisionRule(scale, positive_index, None if cutoff is None else float(cutoff))
