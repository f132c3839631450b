"""The part of an exported module that all models share."""

import json
import math
from operator import mul
from typing import Any

from onetrunk.data.encoding_rule import EncodingRule


def apply_softmax(totals: list[float]) -> list[float]:
    max_total = max(totals)
    powers = [math.exp(total - max_total) for total in totals]
    divisor = sum(powers)
    return [power / divisor for power in powers]


def find_argmax(scores: list[float], tolerance: float) -> int:
    """Return the index of the first score within `tolerance` of the maximum."""
    max_score, index = max(scores), 0
    while max_score - scores[index] > tolerance:
        index += 1
    return index


class Model:
    """An encoding rule for each used column, a predictor, and a decision rule for each target."""

    def __init__(self, predictor_class: Any, json_text: str) -> None:
        self.spec = spec = json.loads(json_text)
        self.column_names, self.predictor = spec["columns"], predictor_class(spec)
        self.rules = {feature: EncodingRule(*fields) for feature, fields in spec["encoding_rules"]}

    def predict(self, row: Any) -> Any:
        """Return the predicted class or number, or a list of them for several targets."""
        result = self.score(row)
        predictions = [result[target["column_names"][0]] for target in self.spec["targets"]]
        return predictions if len(predictions) > 1 else predictions[0]

    def score(self, row: Any) -> dict[str, Any]:
        """Return `prediction` and each `p_<class>`. With several targets, keys name the target."""
        scores, result = self.predictor.compute_scores(self._encode_row(row)), dict[str, Any]()
        for target in self.spec["targets"]:
            values = scores[slice(*target["output_range"])]
            if target["classes"]:
                values = self._apply_decision_rule(target, values)
            result.update(zip(target["column_names"], values, strict=True))
        return result

    def _encode_row(self, row: Any) -> list[Any]:
        is_mapping = hasattr(row, "keys")
        encoded_row: list[Any] = [None] * len(self.column_names)
        if not is_mapping and len(row) != len(encoded_row):
            raise ValueError(f"row has {len(row)} values; expected {len(encoded_row)}")
        for feature, rule in self.rules.items():
            name = self.column_names[feature]
            try:
                encoded_row[feature] = rule.encode_value(row[name if is_mapping else feature])
            except KeyError:
                raise ValueError(f"row has no column {name!r}") from None
            except ValueError as error:
                raise ValueError(f"column {name!r} {error}") from None
        return encoded_row

    def _apply_decision_rule(self, target: dict[str, Any], scores: list[float]) -> list[Any]:
        """Return the predicted class, followed by the class probabilities."""
        scaled, present = list(map(mul, scores, target["class_scale"])), target["present_classes"]
        total, positive = sum(scaled), target["positive"]
        if target["cutoff"] is None:
            present_scores = [scores[code] for code in present]
            predicted = present[find_argmax(present_scores, self.spec["argmax_tolerance"])]
        elif scaled[positive] / total >= target["cutoff"]:
            predicted = positive
        else:
            predicted = next(code for code in present if code != positive)
        probabilities = (scaled[code] / total for code in target["class_order"])
        return [target["classes"][predicted], *probabilities]
