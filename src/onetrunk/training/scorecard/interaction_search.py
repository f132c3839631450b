"""Add the pair effects and rules for which the data give enough evidence."""

import math

import numpy as np

from onetrunk.training.scorecard.backfitting import Effect
from onetrunk.training.scorecard.binned_table import BinCondition
from onetrunk.training.scorecard.rule_search import find_rule
from onetrunk.training.scorecard.screening import PairScreen, refine_split

# Candidates that are examined in each round: always, and at most.
MIN_CANDIDATES, MAX_CANDIDATES = 8, 12
# The evidence in nats that an interaction needs, beyond the log odds against its pair of features.
PAIR_MARGIN, RULE_MARGIN = -1.0, 4.0
EVIDENCE_PER_LINE = 2.0  # in line costs: with less evidence, the lines would not be kept
STRONG_EVIDENCE, INTERACTIONS_PER_MAIN_EFFECT = 3.0, 0.15
_PAIR_LINE_COUNT = 3


def add_interactions(screen: PairScreen, line_cost: float, max_count: float) -> int:
    """Examine the pairs of features with the best scores, and return the number of effects added.

    Afterward the model has at most `max_count` interactions.
    """
    fitter, added_count = screen.fitter, 0
    free_count = max_count - sum(effect.is_interaction for effect in fitter.effects)
    if free_count <= 0:
        return 0
    scores = screen.score_splits(fitter.table.rows)
    best_scores, examined = scores.max(axis=1), set[tuple[int, int]]()
    for flat_index in np.argsort(-best_scores.ravel(), kind="stable").tolist():
        first, second = divmod(flat_index, len(best_scores))
        log_odds = _compute_log_odds(screen)
        min_score = log_odds if len(examined) >= MIN_CANDIDATES else 0
        if best_scores[first, second] <= min_score or len(examined) == MAX_CANDIDATES:
            break
        if (second, first) in examined:
            continue
        examined.add((first, second))
        condition = screen.get_condition(first, int(scores[first, :, second].argmax()))
        feature = int(screen.features[second])
        if effect := _select_interaction(screen, condition, feature, log_odds, line_cost):
            fitter.add(effect)
            added_count += 1
            if added_count == free_count:
                break
    return added_count


def _compute_log_odds(screen: PairScreen) -> float:
    """Return the prior log odds against an interaction, of a pair of features.

    They fall as more are found, and are highest in a table with no strong main effect either.
    """
    found = {
        (effect.feature, *(condition.feature for condition in effect.region))
        for effect in screen.fitter.effects
        if effect.region
    }
    strong_count = sum(not e.region and e.evidence > STRONG_EVIDENCE for e in screen.fitter.effects)
    expected_count = len(found) + min(1.0, INTERACTIONS_PER_MAIN_EFFECT * (strong_count + 0.3))
    return math.log(max(1, math.comb(len(screen.features), 2) / expected_count))


def _select_interaction(
    screen: PairScreen, condition: BinCondition, feature: int, log_odds: float, line_cost: float
) -> Effect | None:
    """Return a rule, or an effect of `feature` on one side of `condition`, or neither."""
    fitter, table = screen.fitter, screen.fitter.table
    condition, rows = table.select_smaller_side(condition, table.rows)
    pair = fitter.create_effect(feature, (condition,), rows)
    values = fitter.estimate_contrast(pair, table.rows)
    min_evidence = EVIDENCE_PER_LINE * line_cost
    pair_margin = pair.evidence - max(log_odds + PAIR_MARGIN, _PAIR_LINE_COUNT * min_evidence)
    if rule := find_rule(screen, condition, feature):
        rule_margin = rule.evidence - max(log_odds + RULE_MARGIN, min_evidence)
        if rule_margin >= max(0, pair_margin):
            return rule
    if pair_margin < 0:
        return None
    condition = refine_split(fitter, condition, table.rows, [(pair, values)])
    condition, rows = table.select_smaller_side(condition, table.rows)
    return fitter.create_effect(feature, (condition,), rows) if len(rows) else None
