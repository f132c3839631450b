"""The predictor of an exported scorecard."""

import math
from bisect import bisect_left
from operator import add
from typing import Any

from onetrunk.export.python.runtime import apply_softmax


class Predictor:
    """Lookup tables by bin. Each line with several conditions is a bit that a bin can clear."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec = spec

    def compute_scores(self, encoded_row: list[Any]) -> list[float]:
        return self._apply_link(self.compute_raw_scores(encoded_row))

    def compute_raw_scores(self, encoded_row: list[Any]) -> list[float]:
        totals, line_scores = self.spec["intercept"], self.spec["compound_scores"]
        matches = (1 << len(line_scores)) - 1
        for feature, thresholds, special_values, scores, masks in self.spec["tables"]:
            if (value := encoded_row[feature]) is None:
                index = -1
            elif thresholds is None:
                index = value
            elif value in special_values:
                index = len(thresholds) + 1 + special_values.index(value)
            else:
                index = bisect_left(thresholds, value)
            totals = list(map(add, totals, scores[index]))
            matches &= int(masks[index], 16)
        while matches:
            line = matches.bit_length() - 1
            totals, matches = list(map(add, totals, line_scores[line])), matches ^ (1 << line)
        return totals

    def _apply_link(self, totals: list[float]) -> list[float]:
        link, scores = self.spec["link"], [0.0] * self.spec["class_count"]
        if not scores:
            return [math.exp(totals[0])] if link == "log" else totals
        probabilities = apply_softmax([0.0, *totals] if link == "logit" else totals)
        for code, probability in zip(self.spec["classes"], probabilities, strict=True):
            scores[code] = probability
        return scores
