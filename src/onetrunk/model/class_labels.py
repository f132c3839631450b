"""Convert scores in declared class order to labels and probabilities in scikit-learn's order."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from onetrunk.data.schema import Column, format_category
from onetrunk.model.decision_rule import DecisionRule
from onetrunk.utils.typing import Array


def sort_classes(target: Column, class_indices: Array) -> tuple[Array, Array]:
    """Return `class_indices` sorted by label, as scikit-learn requires, and those labels."""
    labels = target.categories
    indices = sorted(class_indices.tolist(), key=lambda i: (isinstance(labels[i], str), labels[i]))
    has_strings = any(isinstance(labels[index], str) for index in indices)
    sorted_labels = np.array([labels[index] for index in indices], object if has_strings else None)
    return np.array(indices), sorted_labels


def make_prediction_frame(
    labels: Array, probabilities: Array, classes: Array, index: Any, suffix: str = ""
) -> pd.DataFrame:
    """Return a frame with the columns `prediction<suffix>` and `p<suffix>_<class>`."""
    names = [f"p{suffix}_{format_category(label)}" for label in classes]
    frame = pd.DataFrame(probabilities, index, names)
    frame.insert(0, f"prediction{suffix}", labels)
    return frame


@dataclass(frozen=True, eq=False)
class ClassDecoder:
    """Decodes the scores of one categorical target, rows x declared classes."""

    decision_rule: DecisionRule
    should_normalize: bool  # False if the scores are the probabilities
    class_indices: Array  # the declared index of each of `classes`
    classes: Array  # the sorted labels of the classes that can be predicted

    @classmethod
    def from_target(cls, target: Column, decision_rule: DecisionRule | None) -> Self:
        """Create the decoder of `target`. Without `decision_rule`, it selects the highest score."""
        rule = decision_rule or DecisionRule.from_target(target)
        return cls(rule, decision_rule is not None, *sort_classes(target, rule.present_classes))

    def select_labels(self, scores: Array) -> Array:
        """Return the predicted label of each row."""
        sorted_indices = np.zeros(scores.shape[1], np.intp)
        sorted_indices[self.class_indices] = np.arange(len(self.class_indices))
        return self.classes[sorted_indices[self.decision_rule.select_classes(scores)]]

    def compute_probabilities(self, scores: Array, out: Array | None = None) -> Array:
        """Return the probabilities, rows x `classes`. `out` is a buffer that may be `scores`."""
        if self.should_normalize:
            scores = self.decision_rule.compute_probabilities(scores, out)
        # The declared order is usually the sorted order, which needs no copy.
        is_sorted = np.array_equal(self.class_indices, np.arange(scores.shape[1]))
        return scores if is_sorted else scores.take(self.class_indices, axis=1)
