"""Grow the trunk where the two sides of a split need different effects, and add those effects."""

import numpy as np

from onetrunk.engine.histogram.splitter import find_best_subsets
from onetrunk.training.scorecard.backfitting import Effect
from onetrunk.training.scorecard.interaction_search import EVIDENCE_PER_LINE
from onetrunk.training.scorecard.rule_search import find_rule
from onetrunk.training.scorecard.screening import PairScreen, refine_split
from onetrunk.training.scorecard.trunk import Split, TrunkNode
from onetrunk.utils.typing import Array

# Log Bayes factors. A split is the best of thousands, so it needs far more than one effect does.
MIN_SPLIT_EVIDENCE = 14.0
MIN_EFFECT_EVIDENCE = 3.0
_EFFECT_COST = 2.0
# A rule takes one line, so it is preferred to a split if it has this fraction of the evidence.
RULE_PREFERENCE = 0.6


def extend_trunk(screen: PairScreen, root: TrunkNode, line_cost: float, allow_rule: bool) -> bool:
    """Split the best leaf, or add a rule that explains nearly as much. Return whether it did."""
    fitter, table = screen.fitter, screen.fitter.table
    proposals = [(*found, leaf) for leaf in root.leaves if (found := _propose_split(screen, leaf))]
    if not proposals:
        return False
    _, split, features, leaf = max(proposals, key=lambda proposal: proposal[0])
    trial, estimates = _estimate_split(screen, leaf, split, features)
    if estimates and table.shapes[split.feature, 0]:
        side = estimates[0][0].region[-1]
        side = refine_split(fitter, side, table.select_rows(leaf.region), estimates)
        split = Split.from_condition(table, side) or split
        trial, estimates = _estimate_split(screen, leaf, split, features)
    effects = sorted((effect for effect, _ in estimates), key=lambda effect: -effect.evidence)
    evidence = sum(effect.evidence - _EFFECT_COST for effect in effects)
    if evidence < max(MIN_SPLIT_EVIDENCE, 3 * EVIDENCE_PER_LINE * line_cost):
        return False
    for effect in effects[:2] if allow_rule else ():
        assert effect.feature is not None
        rule = find_rule(screen, effect.region[-1], effect.feature)
        if rule and rule.evidence > RULE_PREFERENCE * evidence:
            fitter.add(rule)
            return True
    leaf.split, leaf.children = trial.split, trial.children
    for effect in (fitter.create_effect(None, effects[0].region, effects[0].rows, True), *effects):
        fitter.add(effect)
    return True


def _propose_split(screen: PairScreen, leaf: TrunkNode) -> tuple[float, Split, Array] | None:
    """Return the screen's score, the best split of `leaf` and the features that it affects."""
    table = screen.fitter.table
    scores = screen.score_splits(table.select_rows(leaf.region))
    totals = np.maximum(scores - MIN_EFFECT_EVIDENCE, 0).sum(axis=2)
    while totals.max() >= MIN_SPLIT_EVIDENCE / 2:
        index, position = divmod(int(totals.argmax()), totals.shape[1])
        if split := Split.from_condition(table, screen.get_condition(index, position)):
            features = screen.features[scores[index, position] > _EFFECT_COST]
            return totals[index, position], split, features
        totals[index, position] = 0
    return None


def _estimate_split(
    screen: PairScreen, leaf: TrunkNode, split: Split, features: Array
) -> tuple[TrunkNode, list[tuple[Effect, Array]]]:
    """Split a copy of `leaf`, and estimate the effects of `features` in the smaller child."""
    fitter, table, trial = screen.fitter, screen.fitter.table, TrunkNode(leaf.region)
    trial.apply_split(table, split)
    parent_rows = table.select_rows(leaf.region)
    sides = [(c.region, table.select_rows(c.region[-1:], parent_rows)) for c in trial.children]
    region, rows = min(sides, key=lambda side: len(side[1]))
    effects = [fitter.create_effect(feature, region, rows, True) for feature in features.tolist()]
    estimates = [(effect, fitter.estimate_contrast(effect, parent_rows)) for effect in effects]
    return trial, [pair for pair in estimates if pair[0].evidence > MIN_EFFECT_EVIDENCE]


def add_segment_effects(screen: PairScreen, root: TrunkNode, line_cost: float) -> int:
    """Add an effect for each node and feature with enough evidence, and return their number."""
    fitter, table, added_count = screen.fitter, screen.fitter.table, 0
    present = {(id(effect.region), effect.feature) for effect in fitter.effects}
    features = np.arange(len(table.bins))
    for node in list(root.walk())[1:]:
        rows = table.select_rows(node.region)
        gains, _ = find_best_subsets(
            table.bins, table.shapes, features, rows, fitter.derivatives, True
        )
        # A feature outside the screen is one of many, and needs more evidence.
        min_evidence = np.full(len(features), MIN_EFFECT_EVIDENCE + np.log(len(features)))
        min_evidence[screen.features] = MIN_EFFECT_EVIDENCE
        for feature in np.flatnonzero(gains > min_evidence).tolist():
            is_main_effect = {condition.feature for condition in node.region} == {feature}
            if is_main_effect or (id(node.region), feature) in present:
                continue
            effect = fitter.create_effect(feature, node.region, rows, True)
            fitter.estimate(effect, fitter.build_histogram(effect))
            if effect.evidence > max(min_evidence[feature], EVIDENCE_PER_LINE * line_cost):
                fitter.add(effect)
                added_count += 1
    return added_count


def prune_trunk(root: TrunkNode, effects: list[Effect]) -> list[Effect]:
    """Remove the splits below which no segment effect is left, and return their offsets."""
    has_effect = {id(effect.region) for effect in effects if effect.feature is not None}
    for node in reversed(list(root.walk())):
        if not any(child.children or id(child.region) in has_effect for child in node.children):
            node.split, node.children = None, []
    remaining = {id(node.region) for node in root.walk()}
    return [effect for effect in effects if effect.is_offset and id(effect.region) not in remaining]
